"""The two innermost loops of the transport solver, written as LLVM vector code, which compiles for any processor.

Numba's own vectoriser can neither hold a tile of sums in registers nor prefetch, and is several times slower here.

A cost is stored as a 16-bit *code*: the float32 `cost + FLOOR`, cut to 4 bits of exponent and 12 of mantissa.
Cutting rounds down, and a cost over 256 gets the top code, so a code stands for a lower bound.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64  # columns that are handled together
TILE_ROWS = 6
FLOOR = 2.0**-8
_SHIFT = 11
_BASE = int(np.float32(FLOOR).view(np.int32))
_INFINITY = int(np.float32(np.inf).view(np.int32))
_SHORT, _WORD, _FLOAT = ir.IntType(16), ir.IntType(32), ir.FloatType()


@njit(inline="always")
def decode(code: np.uint16) -> np.float32:
    return np.int32((np.int32(code) << _SHIFT) + _BASE).view(np.float32) - np.float32(FLOOR)


@intrinsic
def encode_tile(_context: Any, a: Any, b: Any, shrink: Any, out: Any, starts: Any) -> Any:
    """Write the codes of the distances from the points `a` (d, TILE_ROWS) to `b` (d, LANES), times `shrink`.

    Each row goes to `out` at its flat index in `starts`. Subtracting before squaring avoids the cancellation of a
    matrix product, whatever the points' offset.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, out, starts = _arrays(context, builder, signature, values, 0, 1, 3, 4)
        # A tile's sums must fit in the registers.
        width = LANES if "+avx512f" in context.codegen().magic_tuple()[2] else LANES // 4
        shorts, words, floats = (ir.VectorType(kind, width) for kind in (_SHORT, _WORD, _FLOAT))
        for part in range(LANES // width):
            sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in range(TILE_ROWS)]
            with cgutils.for_range(builder, builder.extract_value(a.shape, 0)) as loop:
                column = builder.load(_address(builder, b, floats, loop.index, LANES // width, part), align=4)
                for row, total in enumerate(sums):
                    coordinate = builder.load(_address(builder, a, _FLOAT, loop.index, TILE_ROWS, row))
                    difference = builder.fsub(column, _broadcast(builder, coordinate, width))
                    square = builder.fmul(difference, difference, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
            for row, total in enumerate(sums):
                cost = _call(builder, f"sqrt.v{width}f32", floats, builder.load(total))
                cost = builder.fadd(builder.fmul(cost, _broadcast(builder, values[2], width)), floats(FLOOR))
                # The step back by one bit undoes that sum's rounding, which may have been upward.
                bits = builder.sub(builder.bitcast(cost, words), words(_BASE + 1))
                code = builder.ashr(_call(builder, f"smax.v{width}i32", words, bits, words(0)), words(_SHIFT))
                code = builder.trunc(_call(builder, f"smin.v{width}i32", words, code, words(0xFFFF)), shorts)
                start = builder.load(builder.gep(starts.data, [_WORD(row)]))
                address = _address(builder, out, _SHORT, start, 1, part * width)
                builder.store(code, builder.bitcast(address, shorts.as_pointer()), align=2)

    return types.void(a, b, types.float32, out, starts), generate


@intrinsic
def cheapest(_context: Any, codes: Any, upcoming: Any, prices: Any, mask: Any, out: Any) -> Any:
    """Find a row's cheapest columns: deal `cost + FLOOR + price` round the lanes, and keep each lane's three least.

    Writes the least of each lane, then the second least, to `out`, and returns the least third: no other column is
    cheaper than that. All are float32 bits with the column's round in place of the bits of `mask`. Prices must not be
    negative, and their number is a multiple of LANES. The `upcoming` row is fetched into the cache meanwhile.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes, upcoming, prices, out = _arrays(context, builder, signature, values, 0, 1, 2, 4)
        shorts, words, floats = (ir.VectorType(kind, LANES) for kind in (_SHORT, _WORD, _FLOAT))
        ranks = [cgutils.alloca_once_value(builder, words(_INFINITY)) for _ in range(3)]
        with cgutils.for_range(builder, builder.udiv(prices.nitems, prices.nitems.type(LANES))) as loop:
            _prefetch(builder, _address(builder, upcoming, shorts, loop.index), 2 * LANES)
            code = builder.zext(builder.load(_address(builder, codes, shorts, loop.index), align=2), words)
            cost = builder.bitcast(builder.add(builder.shl(code, words(_SHIFT)), words(_BASE)), floats)
            value = builder.fadd(cost, builder.load(_address(builder, prices, floats, loop.index), align=4))
            value = builder.and_(builder.bitcast(value, words), _broadcast(builder, builder.not_(values[3]), LANES))
            value = builder.or_(value, _broadcast(builder, builder.trunc(loop.index, _WORD), LANES))
            for rank in ranks:
                held = builder.load(rank)
                builder.store(_call(builder, f"smin.v{LANES}i32", words, value, held), rank)
                value = _call(builder, f"smax.v{LANES}i32", words, value, held)
        for k in range(2):
            builder.store(builder.load(ranks[k]), _address(builder, out, words, _WORD(k)), align=4)
        return _call(builder, f"vector.reduce.smin.v{LANES}i32", _WORD, builder.load(ranks[2]))

    return types.int32(codes, upcoming, prices, types.int32, out), generate


@intrinsic
def prefetch(_context: Any, array: Any) -> Any:
    """Start to fetch the first 256 bytes of an array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _prefetch(builder, _arrays(context, builder, signature, values, 0)[0].data, 256)

    return types.void(array), generate


def _prefetch(builder: Any, address: Any, size: int) -> None:
    for offset in range(0, size, 64):
        line = builder.gep(builder.bitcast(address, cgutils.voidptr_t), [_WORD(offset)])
        _call(builder, "prefetch.p0", ir.VoidType(), line, _WORD(0), _WORD(2), _WORD(1))  # to read, level 2, data


def _arrays(context: Any, builder: Any, signature: Any, values: Any, *places: int) -> list:
    return [context.make_array(signature.args[k])(context, builder, values[k]) for k in places]


def _address(builder: Any, array: Any, kind: Any, index: Any, stride: int = 1, offset: int = 0) -> Any:
    """The address of element `index * stride + offset` of a contiguous array, taken as one of `kind`."""
    index = builder.add(builder.mul(index, index.type(stride)), index.type(offset))
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, width)(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)
