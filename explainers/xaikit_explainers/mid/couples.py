"""Adding to two neighbouring sums in one instruction, where numba would take two."""

from typing import Any

import numba.extending
from llvmlite import ir


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def add_couple(_typing: Any, array: Any, at: Any, factor: Any, lower: Any, upper: Any) -> Any:
    """Add a multiple of two numbers to a flat array, at `at` and after it. For kernels only."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def vector(*numbers: Any) -> Any:
            made = ir.Constant(ir.VectorType(ir.DoubleType(), 2), None)
            for lane, number in enumerate(numbers):
                made = builder.insert_element(made, number, ir.IntType(32)(lane))
            return made

        array, at, factor, lower, upper = arguments
        product = builder.fmul(vector(factor, factor), vector(lower, upper))
        data = context.make_array(signature.args[0])(context, builder, array).data
        place = builder.bitcast(builder.gep(data, [at]), product.type.as_pointer())
        builder.store(builder.fadd(builder.load(place, align=8), product), place, align=8)

    return numba.types.void(array, at, factor, lower, upper), generate
