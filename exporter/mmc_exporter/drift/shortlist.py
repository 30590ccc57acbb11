"""The auction's innermost step, in vector instructions: find the cheapest columns of one row of costs.

A cost is stored as a 16-bit *code*: the float32 `cost + FLOOR`, cut to 4 bits of exponent and 12 of mantissa.
Cutting rounds down, so a code stands for a lower bound.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
FLOOR = 2.0**-8
_SHIFT = 11
_BASE = int(np.float32(FLOOR).view(np.int32))
_INFINITY = int(np.float32(np.inf).view(np.int32))


@njit(inline="always")
def encode(cost: np.float32) -> np.uint16:
    # The step back by one bit undoes the sum's rounding, which may have been upward.
    bits = np.float32(cost + np.float32(FLOOR)).view(np.int32)
    return np.uint16(min(max(np.int32(bits - (_BASE + 1)), np.int32(0)) >> _SHIFT, np.int32(0xFFFF)))


@njit(inline="always")
def decode(code: np.uint16) -> np.float32:
    return np.int32((np.int32(code) << _SHIFT) + _BASE).view(np.float32) - np.float32(FLOOR)


@intrinsic
def cheapest(_context: Any, codes: Any, prices: Any, mask: Any, out: Any) -> Any:
    """Deal a row's values, `cost + FLOOR + price`, round the lanes, and keep each lane's three least.

    Writes the least of each lane, then the second least, to `out`, and returns the least third: no other column is
    cheaper than that. All are float32 bits with the column's round in place of the bits of `mask`. Prices must not be
    negative, and their number is a multiple of LANES. Numba's own vectoriser cannot keep the lanes in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        shorts, words, floats = (ir.VectorType(kind, LANES) for kind in (ir.IntType(16), word, ir.FloatType()))
        codes, prices, out = (context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1, 3))

        def at(array: Any, kind: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        def spread(value: Any) -> Any:
            first = builder.insert_element(words(None), value, word(0))
            return builder.shuffle_vector(first, first, words(None))

        ranks = [cgutils.alloca_once_value(builder, spread(word(_INFINITY))) for _ in range(3)]
        with cgutils.for_range(builder, builder.udiv(prices.nitems, prices.nitems.type(LANES))) as loop:
            code = builder.zext(builder.load(at(codes, shorts, loop.index), align=2), words)
            cost = builder.bitcast(builder.add(builder.shl(code, spread(word(_SHIFT))), spread(word(_BASE))), floats)
            value = builder.bitcast(builder.fadd(cost, builder.load(at(prices, floats, loop.index), align=4)), words)
            value = builder.and_(value, builder.not_(spread(arguments[2])))
            value = builder.or_(value, spread(builder.trunc(loop.index, word)))
            for rank in ranks:
                held = builder.load(rank)
                less = builder.icmp_signed("<", value, held)
                builder.store(builder.select(less, value, held), rank)
                value = builder.select(less, held, value)
        for k in range(2):
            builder.store(builder.load(ranks[k]), at(out, words, word(k)), align=4)
        name = f"llvm.vector.reduce.smin.v{LANES}i32"
        least = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [words]), name)
        return builder.call(least, [builder.load(ranks[2])])

    return types.int32(codes, prices, types.int32, out), generate
