"""The errors that xaikit raises on purpose. Each message names the cause and the cure."""

import difflib
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any


class XaikitError(Exception):
    """Base of every error that xaikit raises on purpose."""


class InputError(XaikitError, ValueError):
    """The data, the model or a setting cannot be used as given."""


class ModelError(InputError):
    """The model raised an error, or returned something that is not a usable prediction."""


class SeveralOutputs(InputError):
    """The model has several classes or outputs, and none was chosen."""


class NotApplicable(XaikitError):
    """An explanation method, check or fast algorithm does not apply. The message says why."""


class Interrupted(UserWarning):
    """A warning that a comparison was interrupted, and holds only the results that had finished."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items, for a message."""
    shown = [repr(item) if type(item) is str else str(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 round" or "1,200 rounds".

    Parameters
    ----------
    count : int
        The number to show.
    noun : str
        The singular form. Its plural is formed by adding "s".
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def choices(wrong: object, known: Iterable[object]) -> str:
    """Return the end of an error message: the known name nearest to `wrong`, or a list of them."""
    known = list(known)
    by_spelling = {str(name).casefold(): name for name in known}
    near = difflib.get_close_matches(str(wrong).casefold(), by_spelling, n=1, cutoff=0.75)
    if near:
        return f"did you mean {by_spelling[near[0]]!r}?"
    return f"choose from {listing(known)}."


def describe(error: BaseException) -> str:
    """Format an error as one line, with its type unless it is an `XaikitError`."""
    first_line = next(iter(str(error).strip().splitlines()), "")
    if isinstance(error, XaikitError):
        return first_line
    return f"{type(error).__name__}: {first_line}"


def require_count(setting: str, value: object, least: int = 1) -> None:
    """Raise `InputError` unless a setting is a whole number of at least `least`.

    Parameters
    ----------
    setting : str
        The name of the setting, for the message.
    value : object
        The value to check.
    least : int
        The smallest value allowed.
    """
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{setting} must be a whole number of at least {least}, not {value!r}.")


def require_known(kind: str, name: object, known: Collection[Any]) -> None:
    """Raise `InputError` unless `name` is in `known`. The message suggests the nearest name."""
    if name not in known:
        raise InputError(f"There is no {kind} called {name!r}; {choices(name, known)}")
