"""Fixed-width vectors that live in registers.

numba keeps an array accumulator in memory, and stores it on every turn of a loop. These
values are LLVM vectors, which LLVM splits into whatever registers the CPU has, so the same
code is right with SSE2, AVX2, AVX-512 and NEON. Arrays must be 1-D and contiguous.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from dask_apm.kernels.records import Array

#: Lanes of a float32 vector: the words whose gradients are summed at once.
WORD_LANES = 16
#: Lanes of a float64 vector: the topics or features whose curvatures are summed at once.
DOUBLE_LANES = 8
#: Topics whose float32 vectors are held at once: 10 of AVX2's 16 registers.
TOPIC_GROUP = 5
CACHE_LINE = 64


def aligned_zeros(size: int, dtype: type) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare: Array = np.zeros(size + CACHE_LINE, dtype)
    skip = -spare.ctypes.data % CACHE_LINE // spare.itemsize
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


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def zeros_like(_typing: Any, array: Any) -> Any:
    """A vector of zeros with the array's element type."""

    def generate(context: Any, _builder: Any, signature: Any, _arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Vector(array.dtype)(array), generate


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """``array[start : start + lanes]``."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """``array[start : start + lanes] = vector``."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, _Vector(array.dtype)), generate


@intrinsic
def multiply_add(_typing: Any, scalar: Any, vector: Any, total: Any) -> Any:
    """``scalar * vector + total``, fused where the CPU can."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = arguments[1].type
        first = builder.insert_element(kind(None), arguments[0], ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), vector.lanes)(None)
        fused = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(kind, [kind] * 3),
            f"llvm.fmuladd.v{vector.lanes}f{vector.dtype.bitwidth}",
        )
        return builder.call(
            fused, [builder.shuffle_vector(first, first, everywhere), *arguments[1:]]
        )

    return vector(vector.dtype, vector, vector), generate
