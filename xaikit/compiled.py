"""Compiling hot loops, and the small steps that several of them take."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

from xaikit.aliases import Floats

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def kernel(function: Kernel) -> Kernel:
    """Compile a function with numba on first use, cached on disk and free of the GIL."""
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast("Kernel", compiler(cache=True))
    except RuntimeError:  # neither the install folder nor the user's cache can be written to
        return cast("Kernel", compiler())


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
