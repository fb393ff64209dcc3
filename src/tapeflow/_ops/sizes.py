"""Ops that report a tensor's shape, and `dims`, which serves code for known and unknown sizes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, INDICES, INDICES_32, DType
from tapeflow._core.op import op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import broadcast_dims, known_shape, known_sizes, partly_known
from tapeflow._core.tensor import Array, Dims, EagerTensor, Tensor
from tapeflow._ops import joining, reductions, reshaping

Size = int | Tensor
# A tuple of sizes. Only where a trace does not know even the rank is it a vector tensor.
Sizes = Any


@op("Shape(input: T) -> output: out_type", T=ANY, out_type=INDICES, differentiable=False)
def shape_op(input: Array, *, out_type: DType = dtypes.int32) -> Array:
    return np.array(input.shape, out_type._numpy)


@shape_op.shape
def _shape_shape(input: Tensor, **_: Any) -> Dims:
    return (input.ndim,)


@shape_op.static_value
def _shape_value(input: Tensor, **_: Any) -> Array | None:
    return None if input._dims is None else partly_known(input._dims)


@op("Size(input: T) -> output: out_type", T=ANY, out_type=INDICES, differentiable=False)
def size_op(input: Array, *, out_type: DType = dtypes.int32) -> Array:
    return np.array(input.size, out_type._numpy)


@size_op.static_value
def _size_value(input: Tensor, **_: Any) -> Array:
    return np.array(input.shape.num_elements(), object)


@op("Rank(input: T) -> output: int32", T=ANY, differentiable=False)
def rank_op(input: Array) -> int:
    return input.ndim


@rank_op.static_value
def _rank_value(input: Tensor) -> Array:
    return np.array(input.ndim, object)


@size_op.shape
@rank_op.shape
def _scalar_shape(input: Tensor, **_: Any) -> Dims:
    return ()


@op("BroadcastArgs(s0: T, s1: T) -> r0: T", T=INDICES_32, check_eagerly=True)
def broadcast_args_op(s0: Array, s1: Array) -> Any:
    return np.broadcast_shapes(tuple(s0), tuple(s1))


@broadcast_args_op.shape
def _broadcast_args_shape(s0: Tensor, s1: Tensor) -> Dims:
    shapes = known_shape("BroadcastArgs", "s0", s0), known_shape("BroadcastArgs", "s1", s1)
    result = broadcast_dims("BroadcastArgs", *shapes)
    return (None if result is None else len(result),)


@op("BroadcastGradientArgs(s0: T, s1: T) -> r0: T, r1: T", T=INDICES_32, check_eagerly=True)
def broadcast_gradient_args_op(s0: Array, s1: Array) -> list[list[int]]:
    """Returns, for each of two shapes, the axes of their broadcast along which it has size 1."""
    if np.array_equal(s0, s1):
        return [[], []]
    rank = max(len(s0), len(s1))
    padded = ([1] * (rank - len(sizes)) + sizes.tolist() for sizes in (s0, s1))
    return [[axis for axis, size in enumerate(sizes) if size == 1] for sizes in padded]


@broadcast_gradient_args_op.shape
def _broadcast_gradient_args_shape(s0: Tensor, s1: Tensor) -> list[Dims]:
    name = "BroadcastGradientArgs"
    broadcast_dims(name, known_sizes(name, "s0", s0), known_sizes(name, "s1", s1))
    return [(None,), (None,)]


@overloadable
def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """Returns a tensor's shape as a vector, which has a value also where `.shape` has None."""
    return shape_op(input, out_type=out_type)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """Returns the shape of each tensor in a list."""
    return [shape(tensor, out_type) for tensor in input]


@overloadable
def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """Returns how many elements a tensor has."""
    return size_op(input, out_type=out_type)


@overloadable
def rank(input: Any, name: str | None = None) -> Tensor:
    """Returns how many axes a tensor has."""
    return rank_op(input)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """Returns the shape that two shapes, given as vectors, broadcast to."""
    return broadcast_args_op(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> Any:
    """Returns the TensorShape that two TensorShapes broadcast to."""
    try:
        return type(shape_x)(broadcast_dims("broadcast_static_shape", shape_x._dims, shape_y._dims))
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def dims(x: Tensor) -> Sizes:
    """Returns a tensor's sizes: an int for each that is known, and a scalar tensor for the rest.

    Python arithmetic works on both, and any op takes a sequence of them as a shape.
    """
    if type(x) is EagerTensor:
        return x._array.shape
    known = x._dims
    if known is None:
        return shape_op(x)
    if None not in known:
        return known
    measured = joining.unstack(shape_op(x), len(known))
    return tuple(actual if size is None else size for size, actual in zip(known, measured))


def is_static(sizes: Sizes) -> bool:
    """Says whether all of these sizes are plain ints."""
    return not isinstance(sizes, Tensor) and all(type(size) is int for size in sizes)


def count(sizes: Sizes) -> Size:
    """Returns the product of sizes."""
    return reductions.reduce_prod(sizes) if isinstance(sizes, Tensor) else math.prod(sizes)


def unbroadcast(grad: Tensor, sizes: Sizes) -> Tensor:
    """Sums a gradient over the axes that broadcasting added to, or stretched in, `sizes`."""
    wide = grad._dims
    if wide is None or not is_static(sizes):
        # An unknown size may turn out to be 1.
        axes, _ = broadcast_gradient_args_op(as_tensor(sizes, dtypes.int32), shape_op(grad))
        return reshaping.reshape(reductions.reduce_sum(grad, axes), sizes)
    if wide == sizes:
        return grad
    added = len(wide) - len(sizes)
    stretched = [added + axis for axis, size in enumerate(sizes) if size == 1 != wide[added + axis]]
    total = reductions.reduce_sum(grad, [*range(added), *stretched])
    return reshaping.reshape(total, sizes) if total._dims != sizes else total
