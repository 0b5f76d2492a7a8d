"""What a check is, and how it fails."""

from collections.abc import Callable
from dataclasses import dataclass, field

from xaikit.errors import NotApplicable, describe


class CheckFailed(AssertionError):
    """A plugin does not do as it should. The message says what was expected, and how to mend it."""


@dataclass(frozen=True)
class Check:
    """One check of one plugin. Call it to run it.

    Attributes
    ----------
    subject, name : str
        The plugin's name, and the check's.
    exemption : str or None
        The plugin's reason why this check does not hold for it.

    Raises
    ------
    CheckFailed
    NotApplicable
        If the plugin has nothing for this check to judge.
    """

    subject: str
    name: str
    exemption: str | None
    _cure: str = field(repr=False)
    _run: Callable[[], None] = field(repr=False)

    def __call__(self) -> None:
        """Run the check."""
        try:
            self._run()
        except NotApplicable:
            raise
        except CheckFailed as failure:
            raise CheckFailed(f"{failure} {self._cure}") from None
        except Exception as error:
            raise CheckFailed(
                f"Expected a result, but got: {describe(error).rstrip('.')}. {self._cure}"
            ) from error


def expect(holds: object, otherwise: str) -> None:
    """Fail, saying what was expected, unless something holds."""
    if not holds:
        raise CheckFailed(otherwise)


Listed = dict[str, tuple[Callable[..., None], str]]


def listed_in(checks: Listed, cure: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that lists a function as a check, with how to mend a failure."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        checks[function.__name__] = function, cure
        return function

    return register
