"""Cutting work into blocks, and spreading those over this process's threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

VALUES_PER_BATCH = 2**22  # of floats in one working array: 32 MB

most_threads: ContextVar[int | None] = ContextVar("most_threads", default=None)


def thread_count() -> int:
    """Return how many threads to use: ``n_jobs``, ``NUMBA_NUM_THREADS``, or one for each core."""
    return most_threads.get() or int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(task: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Run a task on each item, in threads, and return the outcomes in order.

    Plain threads, unlike numba's own, survive a fork and let Ctrl-C through. They start no more.
    """
    items = list(items)
    if len(items) < 2 or thread_count() < 2:
        return [task(item) for item in items]
    return list(_pool(thread_count(), os.getpid()).map(task, items))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return threads that last: a small job is quicker than starting them. A fork gets its own."""
    return ThreadPoolExecutor(threads, "xaikit", initializer=most_threads.set, initargs=(1,))


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """Give linear algebra so many threads inside this block; None leaves it as it is.

    After each product, idle BLAS threads spin for a while, and take the cores from `in_parallel`.
    The setting is the whole process's, so only the main thread changes it.
    """
    is_ours = count is not None and threading.current_thread() is threading.main_thread()
    with _blas().limit(limits=count) if is_ours else nullcontext():
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blocks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most `size`."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def thread_blocks(count: int, most: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most `most`, enough to occupy every thread."""
    return blocks(count, min(most, -(-count // thread_count())))
