"""Hot loops: how they are compiled, and how they are spread over the cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

from xaikit.aliases import Floats

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

most_threads: ContextVar[int | None] = ContextVar("most_threads", default=None)


def kernel(function: Kernel) -> Kernel:
    """Compile a function with numba on first use, cached on disk and free of the GIL."""
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast("Kernel", compiler(cache=True))
    except RuntimeError:  # neither the install folder nor the user's cache can be written to
        return cast("Kernel", compiler())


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


@kernel
def count_below(edges: Floats, value: float) -> int:
    """Count the sorted edges that are less than a value, by bisection without branches."""
    if len(edges) == 0:
        return 0
    start, width = 0, len(edges)
    while width > 1:
        half = width >> 1
        start += half * (edges[np.uint64(start + half - 1)] < value)
        width -= half
    return int(start + (edges[np.uint64(start)] < value))


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(_typing_context: Any, word: Any) -> Any:
    """Return the position of a word's lowest set bit, or its width if it is 0. For kernels only."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.types.boolean, False))

    return word(word), generate


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def count_bits(_typing_context: Any, word: Any) -> Any:
    """Return how many of a word's bits are set. For kernels only."""
    return word(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])
