"""Run deepchecks on a Parquet file of rows, and write its weak segments beside it as JSON.

This script is for an environment that has deepchecks, and need not have xaikit.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def main(path):
    """Write the features and the row numbers of each of the three weakest segments."""
    os.environ["DISABLE_LATEST_VERSION_CHECK"] = "True"  # or importing it uses the network
    os.environ["DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY"] = "True"
    from deepchecks.core.errors import DeepchecksProcessError
    from deepchecks.tabular import Dataset
    from deepchecks.tabular.checks import WeakSegmentsPerformance

    data = pd.read_parquet(path)
    X = data.drop(columns=["y", "mu", "loss"])
    labelled = list(X.select_dtypes("category"))
    X = X.astype(dict.fromkeys(labelled, str))
    rows = Dataset(X, data["y"], cat_features=labelled, label_type="regression")
    check = WeakSegmentsPerformance(
        score_per_sample=-data["loss"],
        n_top_features=X.shape[1],
        segment_minimum_size_ratio=0.01,
    )
    try:
        table = check.run(rows, y_pred=data["mu"].to_numpy(), with_display=False).value
    except DeepchecksProcessError:  # this is how it says that it found no segment
        table = {}
    found = []
    for _, segment in table.get("weak_segments_list", pd.DataFrame())[:3].iterrows():
        inside, names = np.ones(len(X), bool), []
        for key in ("Feature1", "Feature2"):
            if name := segment[key]:
                values, column = segment[f"{key} Range"], X[name]
                inside &= column.isin(values) if name in labelled else column.between(*values)
                names.append(name)
        found.append([names, np.flatnonzero(inside).tolist()])
    path.with_suffix(".json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
