"""A sparse row times a float64 block, with the sums held in vector registers.

Numba keeps an array's sums in memory, which makes the solvers' products three times slower.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hopscale.kernels.jit import Array, kernel

WIDTH = 32


def _row_product(_typing: Any, indices: Any, values: Any, dense: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        indices, values, dense, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        row = ir.VectorType(ir.DoubleType(), WIDTH)
        rows = builder.bitcast(dense.data, row.as_pointer())
        total = cgutils.alloca_once_value(builder, row(None))
        everywhere = ir.VectorType(ir.IntType(32), WIDTH)(None)
        with cgutils.for_range(builder, indices.nitems) as loop:
            column, value = (
                builder.load(builder.gep(a.data, [loop.index])) for a in (indices, values)
            )
            value = context.cast(builder, value, signature.args[1].dtype, numba.float64)
            weight = builder.insert_element(row(None), value, ir.IntType(32)(0))
            weight = builder.shuffle_vector(weight, weight, everywhere)
            term = builder.load(builder.gep(rows, [builder.zext(column, ir.IntType(64))]), align=8)
            term = builder.fmul(weight, term, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(out.data, row.as_pointer()), align=8)

    return numba.void(indices, values, dense, out), generate


_multiply: Callable[[Array, Array, Array, Array], None] = cast(Any, intrinsic(_row_product))


@kernel
def gather_wide(indptr: Array, indices: Array, values: Array, dense: Array, out: Array) -> None:
    """All arrays are contiguous, and `dense` and `out` are `WIDTH` wide."""
    for row in range(indptr.size - 1):
        start, stop = indptr[row], indptr[row + 1]
        _multiply(indices[start:stop], values[start:stop], dense, out[row])
