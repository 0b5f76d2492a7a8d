"""Opening a saved study, of one output or of several."""

from typing import Any

from xaikit.comparison import saving
from xaikit.comparison.comparison import Comparison, PathLike
from xaikit.comparison.outputs import OutputComparisons


def load(path: PathLike) -> Any:
    """Read a study that `Comparison.save` or `Shift.save` wrote.

    Loading needs no model, and never runs code from the file.

    Parameters
    ----------
    path : path
        The saved study.

    Returns
    -------
    Comparison, OutputComparisons or Shift
        What was saved, with its tables, charts and findings.

    Raises
    ------
    InputError
        If the file is missing or damaged, or was written by a newer xaikit.

    Examples
    --------
    >>> import pandas as pd
    >>> import xaikit as xk
    >>> data = pd.DataFrame({"age": [20, 40, 60], "power": [1, 1, 4]})
    >>> problem = xk.Problem(lambda X: X["age"] + 10 * X["power"], data)
    >>> path = xk.Comparison([xk.explain(problem, "pdp")]).save("pricing.xaikit")
    >>> list(xk.load(path))
    ['pdp']
    """
    return saving.read(path, _restored)


def _restored(**fields: Any) -> Any:
    if "shift" in fields:
        return fields["shift"]
    if "outputs" not in fields:
        return Comparison(**fields)
    studies = {name: Comparison(**own) for name, own in fields.pop("outputs").items()}
    return OutputComparisons(studies, **fields)
