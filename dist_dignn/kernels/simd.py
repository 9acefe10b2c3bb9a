"""Explicit SIMD values for Numba.

A loop over a run-time number of channels makes LLVM keep its sums in memory. So a matrix is viewed as rows of
*tiles*, 8 to 64 channels each, whose width is part of the array's type. ``load`` turns a tile into one LLVM vector,
which stays in registers across a row's edges and is lowered to whatever instructions the processor has.

Numba's cache does not see this file: after changing it, touch the files of loops.
"""

import functools
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

NARROWEST_TILE = 8
CACHE_LINE = 64
# Only fused multiply-adds: NaN must stay visible, and an edge must round alike wherever a thread's span begins.
FAST_MATH = ("contract",)


@functools.cache
def _tile_dtype(dtype: np.dtype, channels: int) -> np.dtype:
    return np.dtype([("lanes", dtype, next(lanes for lanes in (64, 32, 16, NARROWEST_TILE) if channels % lanes == 0))])


def as_tiles(matrix: np.ndarray) -> np.ndarray:
    """View a C-contiguous matrix, whose width is a multiple of ``NARROWEST_TILE``, as rows of tiles."""
    return matrix.view(_tile_dtype(matrix.dtype, matrix.shape[-1]))


class Vector(types.Type):
    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar = scalar
        self.lanes = lanes
        super().__init__(f"Vector({scalar} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.scalar).get_value_type(), vector.lanes))


def _vector_of(tiles: Any) -> Vector:
    lanes = tiles.dtype.typeof("lanes")
    return Vector(lanes.dtype, lanes.shape[0])


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """A pointer to the tile ``args[0][args[1], args[2]]``, computed in 64 bits."""
    tiles = signature.args[0]
    array = context.make_array(tiles)(context, builder, args[0])
    index = [context.cast(builder, args[k], signature.args[k], types.intp) for k in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, tiles, array, index)
    return builder.bitcast(pointer, context.get_value_type(_vector_of(tiles)).as_pointer())


@intrinsic
def load(typing: Any, tiles: Any, row: Any, tile: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _vector_of(tiles)(tiles, row, tile), build


@intrinsic
def store(typing: Any, tiles: Any, row: Any, tile: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(tiles, row, tile, value), build


def _prefetch(builder: Any, start: Any, offset: Any) -> None:
    word = ir.IntType(32)
    start = builder.bitcast(start, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # For reading, into all levels, as data.
    builder.call(hint, [builder.gep(start, [offset]), word(0), word(3), word(1)])


@intrinsic
def prefetch(typing: Any, tiles: Any, row: Any, tile: Any) -> Any:
    """Start bringing a tile into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, signature, args)
        for offset in range(0, tiles.dtype.size, CACHE_LINE):
            _prefetch(builder, start, cgutils.intp_t(offset))
        return context.get_dummy_value()

    return types.none(tiles, row, tile), build


@intrinsic
def prefetch_row(typing: Any, matrix: Any, row: Any) -> Any:
    """Start bringing a row of a plain C-contiguous matrix into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        length = builder.extract_value(array.strides, 0)
        first = builder.mul(context.cast(builder, args[1], row, types.intp), length)
        with cgutils.for_range_slice(builder, first, builder.add(first, length), cgutils.intp_t(CACHE_LINE)) as loop:
            _prefetch(builder, array.data, loop[0])
        return context.get_dummy_value()

    return types.none(matrix, row), build


@intrinsic
def zeros(typing: Any, tiles: Any) -> Any:
    """A zero vector as wide as a tile of ``tiles``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _vector_of(tiles)(tiles), build


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        half = vector.lanes // 2
        while half:
            halves = _shuffle(builder, value, range(half)), _shuffle(builder, value, range(half, 2 * half))
            value = builder.fadd(*halves, flags=FAST_MATH)
            half = half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.scalar(vector), build


@intrinsic
def clamp(typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """Each lane, kept between two numbers. NaN stays."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for beyond, bound, kind in (("<", args[1], low), (">", args[2], high)):
            bound = _spread(context, builder, bound, kind, vector, value)
            value = builder.select(builder.fcmp_ordered(beyond, value, bound), bound, value)
        return value

    return vector(vector, low, high), build


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f{vector.scalar.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), build


def _spread(context: Any, builder: Any, number: Any, kind: Any, vector: Vector, like: Any) -> Any:
    """The ``number`` in every lane."""
    scalar = context.cast(builder, number, kind, vector.scalar)
    return _shuffle(builder, builder.insert_element(like, scalar, ir.IntType(32)(0)), [0] * vector.lanes)


def _define(python_operator: Any, instruction: str) -> None:
    """Define ``vector ∘ vector`` and ``scalar ∘ vector``."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0] if isinstance(left, Vector) else _spread(context, builder, args[0], left, right, args[1])
            return getattr(builder, instruction)(value, args[1], flags=FAST_MATH)

        return right(left, right), build

    @overload(python_operator)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's.
        return (lambda left, right: apply(left, right)) if isinstance(right, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
