"""Progress on long work: a live bar on a terminal, a line per step in a log."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_shown: ContextVar[bool] = ContextVar("shown", default=False)
_advance: ContextVar[Callable[[float], None] | None] = ContextVar("advance", default=None)


@contextmanager
def _setting(variable: ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def showing(shown: bool) -> Iterator[None]:
    """Show the steps taken inside this block on standard error, or hide them."""
    with _setting(_shown, shown):
        yield


@contextmanager
def step(description: str) -> Iterator[None]:
    """Name the work done inside this block."""
    if not _shown.get():
        yield
    elif not sys.stderr.isatty():
        print(f"{description} ...", file=sys.stderr, flush=True)
        yield
    else:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        ) as bar:
            task = bar.add_task(description, total=None)
            with _setting(_advance, lambda done: bar.update(task, total=1, completed=done)):
                yield


def track(items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, moving the progress bar if one is shown. Use it on the outermost loop."""
    advance = _advance.get()
    for done, item in enumerate(items, start=1):
        yield item
        if advance is not None:
            advance(done / len(items))
