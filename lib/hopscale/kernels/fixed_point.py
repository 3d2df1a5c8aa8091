"""Products of unit vectors in 16-bit integers: two to four times float32's speed, right to 10⁻⁴."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hopscale.kernels.jit import Array

# The products of so many queries with one panel of candidates stay in registers.
GROUP, PANEL = 4, 32
_ONE = 2**15 - 1
_LANES = 16
_VECTOR = ir.VectorType(ir.IntType(32), _LANES)


def fixed(vectors: Array) -> Array:
    """Each two coordinates in one 32-bit word."""
    shorts = np.zeros((len(vectors), vectors.shape[1] + vectors.shape[1] % 2), np.int16)
    shorts[:, : vectors.shape[1]] = np.rint(vectors.clip(-1, 1) * _ONE)
    return shorts.view(np.int32)


def as_panels(vectors: Array) -> Array:
    """Indexed by panel, word and candidate. The rows fill whole panels."""
    return fixed(vectors).reshape(len(vectors) // PANEL, PANEL, -1).transpose(0, 2, 1)


def _panel_products(_typing: Any, group: Any, panel: Any, least: Any, products: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        group, panel, least, products = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        words, index = builder.extract_value(panel.shape, 0), context.get_value_type(numba.intp)
        places = [(query, first) for query in range(GROUP) for first in range(0, PANEL, _LANES)]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in places]
        with cgutils.for_range(builder, words) as loop:
            for (query, first), total in zip(places, sums, strict=True):
                mine = builder.add(builder.mul(words, index(query)), loop.index)
                theirs = builder.add(builder.mul(loop.index, index(PANEL)), index(first))
                terms = _paired_products(
                    builder,
                    _repeated(builder, group, mine),
                    builder.load(_vector_at(builder, panel, theirs), align=4),
                )
                builder.store(builder.add(builder.load(total), terms), total)
        above = ir.VectorType(ir.IntType(1), _LANES)(None)
        for (query, first), total in zip(places, map(builder.load, sums), strict=True):
            builder.store(
                total, _vector_at(builder, products, index(query * PANEL + first)), align=4
            )
            bar = _repeated(builder, least, index(query))
            above = builder.or_(above, builder.icmp_signed(">", total, bar))
        return cgutils.is_true(builder, builder.bitcast(above, ir.IntType(_LANES)))

    return numba.boolean(group, panel, least, products), generate


def _vector_at(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), _VECTOR.as_pointer())


def _repeated(builder: Any, array: Any, index: Any) -> Any:
    word = builder.load(builder.gep(array.data, [index]))
    first = builder.insert_element(_VECTOR(None), word, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _paired_products(builder: Any, left: Any, right: Any) -> Any:
    """Written so that LLVM makes one instruction of it, where the processor has one."""
    shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * _LANES) for bits in (16, 32))
    terms = builder.mul(
        *(builder.sext(builder.bitcast(own, shorts), wide) for own in (left, right))
    )
    halves = (_VECTOR(list(range(start, 2 * _LANES, 2))) for start in (0, 1))
    return builder.add(*(builder.shuffle_vector(terms, terms, own) for own in halves))


# panel_products(group, panel, least, products) fills products[query, candidate], and says whether
# any is above least[query]. All are contiguous int32. Numba can't keep such a block in registers.
panel_products: Callable[[Array, Array, Array, Array], bool] = cast(Any, intrinsic(_panel_products))
