"""Fixed-width vectors that live in registers, and the dense arithmetic that is built on them.

numba keeps an array accumulator in memory, and stores it on every turn of a loop. These
values are LLVM vectors, which LLVM splits into whatever registers the CPU has, so the same
code is right with SSE2, AVX2, AVX-512 and NEON. Arrays must be C-contiguous, and
are indexed as if flat.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from dask_apm.kernels.jit import inlined, kernel, reduction, routine
from dask_apm.kernels.records import Array

#: Lanes of a float32 vector: the words whose gradients are summed at once.
WORD_LANES = 16
#: Lanes of a float64 vector: the words, topics or features that are worked on at once.
DOUBLE_LANES = 8
#: Topics whose float32 vectors are held at once: 10 of AVX2's 16 registers.
TOPIC_GROUP = 5
CACHE_LINE = 64
#: `exp` gives 0 below -EXP_LIMIT and stays flat above EXP_LIMIT. Rates in that range can be
#: multiplied and summed without an overflow or a slow subnormal number.
EXP_LIMIT = 300.0

# So many columns of a matrix stay in the cache while all rows of another are multiplied by them.
_STRETCH = 128
# Smaller values decide nothing in float32, and their products would be slow subnormal numbers.
_NEGLIGIBLE = 1e-20
_LN2_HIGH = float(np.float32(math.log(2)))  # Short, so that its multiples are exact.
_LN2_LOW = -1.904654299957768e-09  # ln 2 − _LN2_HIGH
# Adding this rounds to an integer and leaves that integer's biased exponent in the low bits.
_ROUND = 1.5 * 2.0**52 + 1023


@inlined
def aligned_zeros(size: int, dtype: type) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare: Array = np.zeros(size + CACHE_LINE, dtype)
    skip = -np.int64(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[skip : skip + size]


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = WORD_LANES if dtype == types.float32 else DOUBLE_LANES
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, kind: Any, array_type: Any, array: Any, start: Any) -> Any:
    """Of a vector of this `kind`. Like an index, it is checked under ``NUMBA_BOUNDSCHECK=1``."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for at in (start, builder.add(start, start.type(kind.count - 1))):
            cgutils.do_boundscheck(context, builder, at, fields.nitems)
    return builder.bitcast(builder.gep(fields.data, [start]), kind.as_pointer())


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(None)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _call(builder: Any, name: str, vector: _Vector, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def spread(_typing: Any, scalar: Any) -> Any:
    """A vector with `scalar` in every lane."""

    def generate(_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0], signature.return_type.lanes)

    return _Vector(scalar)(scalar), generate


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """``array[start : start + lanes]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, kind, array, *arguments), align=4)

    return _Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """``array[start : start + lanes] = vector``."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, arguments[2].type, array, *arguments[:2])
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, _Vector(array.dtype)), generate


@intrinsic
def store_narrow(_typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store float64 lanes in an array of float32, with 0 for those that are negligible."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide, narrow = arguments[2], ir.VectorType(ir.FloatType(), vector.lanes)
        least = wide.type([_NEGLIGIBLE] * vector.lanes)
        counts = builder.fcmp_ordered(">", _call(builder, "fabs", vector, wide), least)
        values = builder.fptrunc(builder.select(counts, wide, wide.type(None)), narrow)
        builder.store(values, _address(context, builder, narrow, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def multiply_add(_typing: Any, factor: Any, vector: Any, total: Any) -> Any:
    """``factor * vector + total``, fused where the CPU can. `factor` is a scalar or a vector."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        left = arguments[0] if factor == vector else _spread(builder, arguments[0], vector.lanes)
        return _call(builder, "fmuladd", vector, left, *arguments[1:])

    return vector(vector if factor == vector else vector.dtype, vector, vector), generate


@intrinsic
def divide(_typing: Any, vector: Any, divisors: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return vector(vector, vector), generate


@intrinsic
def exp(_typing: Any, vector: Any) -> Any:
    """Of float64: exp(x) = 2ⁿ·exp(r) with |r| ≤ ½·ln 2, to a relative error below 1e-15.

    numba does not vectorise numpy's `exp`.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        given, integers = arguments[0], ir.VectorType(ir.IntType(64), vector.lanes)

        def constant(value: float) -> Any:
            return given.type([value] * vector.lanes)

        def fused(left: Any, right: Any, add: Any) -> Any:
            return _call(builder, "fmuladd", vector, left, right, add)

        def series(first: int) -> Any:
            """Every second term of Taylor's, in powers of r²."""
            terms = [constant(1 / math.factorial(degree)) for degree in range(first, 13, 2)]
            result = terms.pop()
            while terms:
                result = fused(result, square, terms.pop())
            return result

        low, high = constant(-EXP_LIMIT), constant(EXP_LIMIT)
        x = builder.select(builder.fcmp_ordered(">", given, high), high, given)
        rounded = fused(x, constant(math.log2(math.e)), constant(_ROUND))
        n = builder.fsub(rounded, constant(_ROUND))
        r = fused(n, constant(-_LN2_LOW), fused(n, constant(-_LN2_HIGH), x))
        square = builder.fmul(r, r)
        # Two short chains of multiply-adds overlap, where one long chain would wait on itself.
        near = builder.fadd(constant(1.0), fused(r, series(1), builder.fmul(square, series(2))))
        power = builder.shl(builder.bitcast(rounded, integers), integers([52] * vector.lanes))
        result = builder.fmul(near, builder.bitcast(power, given.type))
        return builder.select(builder.fcmp_ordered(">", x, low), result, constant(0.0))

    return vector(vector), generate


@intrinsic
def add_lanes(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, size = arguments[0], vector.lanes
        while size := size // 2:
            places = ir.VectorType(ir.IntType(32), size)
            halves = (places(list(range(first, first + size))) for first in (0, size))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def first_lane(_typing: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def any_beyond(_typing: Any, vector: Any, limits: Any) -> Any:
    """``any(abs(vector) > limits)``."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sizes, bits = _call(builder, "fabs", vector, arguments[0]), ir.IntType(vector.lanes)
        beyond = builder.bitcast(builder.fcmp_ordered(">", sizes, arguments[1]), bits)
        return builder.icmp_unsigned("!=", beyond, bits(0))

    return types.boolean(vector, vector), generate


@kernel
def exp_in_place(values: Array) -> None:
    whole = values.size - values.size % DOUBLE_LANES
    for i in range(0, whole, DOUBLE_LANES):
        store(values, i, exp(load(values, i)))
    for i in range(whole, values.size):
        values[i] = first_lane(exp(spread(values[i])))


@reduction
def total(values: Array) -> float:
    result = 0.0
    for i in range(values.size):
        result += values[i]
    return result


@reduction
def dot(left: Array, right: Array) -> float:
    result = 0.0
    for i in range(left.size):
        result += left[i] * right[i]
    return result


@routine
def add_scaled(out: Array, scale: float, values: Array) -> None:
    for i in range(out.size):
        out[i] += scale * values[i]


@routine
def copy(out: Array, values: Array) -> None:
    """``out[:] = values``, which numba compiles slowly and does not vectorise."""
    for i in range(out.size):
        out[i] = values[i]


def row_products(left: Array, right: Array) -> Array:
    """``left @ right.T``, in the precision of `left`.

    BLAS would start threads of its own, and round by their number.
    """
    return product(left, whole_vectors(right.T, left.dtype))[:, : len(right)]


def product(left: Array, right: Array) -> Array:
    """``left @ right``, where `right` is in `whole_vectors`."""
    out = np.empty((len(left), right.shape[1]), right.dtype)
    _multiply(np.require(left, right.dtype, ["C", "W"]), right, out)
    return out


def whole_vectors(rows: Array, dtype: Any) -> Array:
    """A copy, with zeros to fill the last vector of each row."""
    lanes = CACHE_LINE // np.dtype(dtype).itemsize
    width = -(-rows.shape[1] // lanes) * lanes
    padded = aligned_zeros(len(rows) * width, dtype).reshape(len(rows), width)
    padded[:, : rows.shape[1]] = rows
    return padded


@kernel
def _multiply(left: Array, right: Array, out: Array) -> None:
    """Four rows at a time, so that no sum waits for itself. The last row may be worked again."""
    last, width = len(left) - 1, right.shape[1]
    for start in range(0, width, _STRETCH):
        for i in range(0, len(left), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            for first in range(start, min(start + _STRETCH, width), CACHE_LINE // out.itemsize):
                a = b = c = d = spread(out.dtype.type(0))
                for inner in range(np.uint32(len(right))):
                    row = load(right, inner * width + first)
                    a = multiply_add(left[i, inner], row, a)
                    b = multiply_add(left[j, inner], row, b)
                    c = multiply_add(left[k, inner], row, c)
                    d = multiply_add(left[m, inner], row, d)
                store(out, i * width + first, a)
                store(out, j * width + first, b)
                store(out, k * width + first, c)
                store(out, m * width + first, d)
