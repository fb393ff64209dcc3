"""Ops that give one tensor's elements another shape or order, or pass them on as they are."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dispatch import plain_indices
from tapeflow._core.dtypes import ANY, INDICES_32, NUMBERS
from tapeflow._core.fast_paths import NO_ATTRS, call_checked
from tapeflow._core.op import Op, op
from tapeflow._core.outline import outline_of
from tapeflow._core.overloads import or_raise, overloadable, overloaded
from tapeflow._core.schema import Ints
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.static import (
    checked_axes,
    checked_axis,
    fixed_ints,
    fixed_shape,
    known_int,
    known_ints,
    known_shape,
    known_sizes,
)
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import creation, joining, primitives, reductions, reordering, sizes


@op("Identity(input: T) -> output: T", T=ANY, moves_data=True)
def identity_op(input: Array) -> Array:
    return input


@op("StopGradient(input: T) -> output: T", T=ANY, differentiable=False)
def stop_gradient_op(input: Array) -> Array:
    return input


@identity_op.shape
@stop_gradient_op.shape
def _same_shape(input: Tensor) -> Any:
    return outline_of(input) if input.dtype is dtypes.variant else input._dims


@op("EnsureShape(input: T) -> output: T", T=ANY, check_eagerly=True)
def ensure_shape_op(input: Array, *, shape: TensorShape) -> Array:
    return input


@ensure_shape_op.shape
def _ensure_shape_shape(input: Tensor, *, shape: TensorShape) -> Dims:
    if not shape.is_compatible_with(input.shape):
        raise errors.invalid(f"EnsureShape: expected the shape {shape}, but got {input.shape}.")
    return shape.merge_with(input.shape)._dims


@identity_op.gradient("input", sparse=True)
@ensure_shape_op.gradient("input")
def _same_gradient(grad: Any) -> Any:
    return grad


@identity_op.lowering
@stop_gradient_op.lowering
@ensure_shape_op.lowering
def _same_lowering(input: Tensor, **_: Any) -> Tensor:
    return input


def identity(input: Any, name: str | None = None) -> Any:
    """Returns a new tensor, or composite tensor, of the same value."""
    return _on_components(identity_op, input)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """Returns the same value, as a constant as far as derivatives are concerned."""
    return _on_components(stop_gradient_op, input)


def _on_components(function: Op, value: Any) -> Any:
    if isinstance(value, CompositeTensor):
        return nest.map_structure(function, value, expand_composites=True)
    return function(value)


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Returns `x`, and fails, at run time if not before, unless it fits `shape`."""
    return ensure_shape_op(x, shape=as_shape(shape))


@op("Reshape(tensor: T, shape: Tshape) -> output: T", T=ANY, Tshape=INDICES_32, moves_data=True)
def reshape_op(tensor: Array, shape: Array) -> Array:
    wanted = tuple(shape.tolist())
    if not tensor.size or (wanted and min(wanted) < -1):
        wanted = _resolved(tensor.shape, wanted)
    return tensor.reshape(wanted)


@reshape_op.shape
def _reshape_shape(tensor: Tensor, shape: Tensor) -> Dims:
    if shape.ndim == 0:
        raise ValueError("Reshape: `shape` must be a vector, such as [-1], not a scalar.")
    wanted = known_sizes("Reshape", "shape", shape)
    return None if wanted is None else _resolved(tensor._dims, wanted)


def _resolved(own: Any, wanted: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns `wanted` with its open size worked out, or with None where that cannot be done."""
    given = [size for size in wanted if size not in (None, -1)]
    if wanted.count(-1) > 1 or min(given, default=0) < 0:
        raise errors.invalid(
            f"Reshape: `shape` is {list(wanted)}, but may hold one -1 and no other negative size."
        )
    missing, inferred = len(wanted) - len(given), None
    if own is not None and None not in own and missing < 2:
        count, part = math.prod(own), math.prod(given)
        if missing and part:
            inferred = count // part
        elif count == 0 and -1 in wanted:  # zeros on both sides cancel
            inferred = math.prod(filter(None, own)) // math.prod(filter(None, given))
        if count != part * (1 if inferred is None else inferred):
            raise errors.invalid(
                f"Reshape: the {count} elements of a tensor of shape {list(own)} "
                f"do not make the shape {list(wanted)}."
            )
    return tuple(inferred if size in (None, -1) else size for size in wanted)


@reshape_op.gradient("tensor")
def _reshape_gradient(grad: Tensor, tensor_shape: sizes.Sizes) -> Tensor:
    return reshape(grad, tensor_shape)


@reshape_op.lowering
def _reshape_lowering(tensor: Tensor, shape: Tensor) -> Tensor:
    return primitives.reshape(tensor, _resolved(tensor._dims, tuple(fixed_ints(shape))))


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """Returns the same elements, in row-major order, in `shape`. One size may be left as -1."""
    try:
        return reshape_op(tensor, shape)
    except ValueError as error:
        return or_raise(overloaded("reshape", tensor, shape), error)


@op("ExpandDims(input: T, dim: Tdim) -> output: T", T=ANY, Tdim=INDICES_32, moves_data=True)
def expand_dims_op(input: Array, dim: Array) -> Array:
    return input.reshape(_expanded(input.shape, dim.item()))


@expand_dims_op.shape
def _expand_dims_shape(input: Tensor, dim: Tensor) -> Dims:
    axis, own = known_int("ExpandDims", "axis", dim), input._dims
    if own is None:
        return None
    return (None,) * (len(own) + 1) if axis is None else _expanded(own, axis)


def _expanded(own: tuple[Any, ...], axis: int) -> tuple[Any, ...]:
    axis = checked_axis("ExpandDims", axis, len(own) + 1)
    return (*own[:axis], 1, *own[axis:])


@expand_dims_op.lowering
def _expand_dims_lowering(input: Tensor, dim: Tensor) -> Tensor:
    return primitives.reshape(input, _expanded(fixed_shape(input), *fixed_ints(dim)))


@overloadable
def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """Inserts an axis of size one, which is the result's axis number `axis`."""
    if axis is None:
        raise ValueError("tf.expand_dims needs an `axis`, not None.")
    return expand_dims_op(input, axis)


@op("Squeeze(input: T) -> output: T", T=ANY, moves_data=True)
def squeeze_op(input: Array, *, squeeze_dims: Ints = ()) -> Array:
    return input.reshape(_squeezed(input.shape, squeeze_dims))


@squeeze_op.shape
def _squeeze_shape(input: Tensor, *, squeeze_dims: Ints) -> Dims:
    own = input._dims
    if own is None or (None in own and not squeeze_dims):
        return None
    return _squeezed(own, squeeze_dims)


def _squeezed(own: tuple[Any, ...], axes: Ints) -> tuple[Any, ...]:
    if not axes:
        return tuple(size for size in own if size != 1)
    dropped = {checked_axis("Squeeze", axis, len(own)) for axis in axes}
    for axis in dropped:
        if own[axis] not in (1, None):
            raise errors.invalid(
                f"Squeeze: axis {axis} of the shape {list(own)} has size {own[axis]}, not 1."
            )
    return tuple(size for axis, size in enumerate(own) if axis not in dropped)


@expand_dims_op.gradient("input")
@squeeze_op.gradient("input")
def _restore_shape(grad: Tensor, input_shape: sizes.Sizes) -> Tensor:
    return reshape(grad, input_shape)


@squeeze_op.lowering
def _squeeze_lowering(input: Tensor, *, squeeze_dims: Ints) -> Tensor:
    return primitives.reshape(input, _squeezed(fixed_shape(input), squeeze_dims))


@overloadable
def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Drops the given axes, which must have size one, or else all axes of that size."""
    return squeeze_op(input, squeeze_dims=[axis] if np.isscalar(axis) else axis)


def _transpose_op(name: str, finish: Callable[[Array], Array]) -> Op:
    @op(f"{name}(x: T, perm: Tperm) -> y: T", T=ANY, Tperm=INDICES_32)
    def permute(x: Array, perm: Array) -> Array:
        return finish(x.transpose(list(perm.tolist())))

    @permute.shape
    def permute_shape(x: Tensor, perm: Tensor) -> Dims:
        order, own = known_sizes(name, "perm", perm), x._dims
        if order is None:
            return None if own is None else (None,) * len(own)
        own = (None,) * len(order) if own is None else own
        if len(order) != len(own):
            raise errors.invalid(
                f"{name}: `perm` is {list(order)}, but must name each axis of the shape {x.shape}."
            )
        checked_axes(name, (axis for axis in order if axis is not None), len(own))
        return tuple(None if axis is None else own[axis] for axis in order)

    @permute.gradient("x")
    def permute_gradient(grad: Tensor, perm: Tensor) -> Tensor:
        order = known_ints(perm)
        if order is None:
            return permute(grad, reordering.invert_permutation(perm % sizes.size(perm, perm.dtype)))
        return permute(grad, sorted(range(len(order)), key=lambda axis: order[axis] % len(order)))

    return permute


transpose_op = _transpose_op("Transpose", lambda x: x)
conjugate_transpose_op = _transpose_op(
    "ConjugateTranspose", lambda x: x.conj() if x.dtype.kind == "c" else x
)


@transpose_op.lowering
def _transpose_lowering(x: Tensor, perm: Tensor) -> Tensor:
    return primitives.transpose(x, fixed_ints(perm))


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """Returns a tensor whose axis i is axis `perm[i]` of `a`. By default the axes are reversed."""
    a = as_tensor(a)
    if perm is None and a.ndim is None:
        perm = creation.range(sizes.rank(a) - 1, -1, -1)
    elif perm is None:
        perm = list(range(a.ndim))[::-1]
    return (conjugate_transpose_op if conjugate and a.dtype.is_complex else transpose_op)(a, perm)


_FEW = 1024  # elements, which NumPy writes in less time than it takes to make a view


@op("BroadcastTo(input: T, shape: Tidx) -> output: T", T=ANY, Tidx=INDICES_32)
def broadcast_to_op(input: Array, shape: Array) -> Array:
    sizes = list(shape.tolist())
    if not input.ndim and 0 < math.prod(sizes) < _FEW and not input.dtype.hasobject:
        filled = np.empty(sizes, input.dtype)
        filled[...] = input
        return filled
    return np.broadcast_to(input, sizes)


@broadcast_to_op.shape
def _broadcast_to_shape(input: Tensor, shape: Tensor) -> Dims:
    wanted, own = known_shape("BroadcastTo", "shape", shape), input._dims
    if wanted is None or own is None:
        return wanted
    pairs = list(zip((1,) * (len(wanted) - len(own)) + own, wanted))
    if len(own) > len(wanted) or any(
        new is not None and old not in (1, None, new) for old, new in pairs
    ):
        raise errors.invalid(
            f"BroadcastTo: the shape {list(own)} does not stretch to {list(wanted)}."
        )
    return tuple(old if new is None and old != 1 else new for old, new in pairs)


@broadcast_to_op.gradient("input")
def _broadcast_to_gradient(grad: Tensor, input_shape: sizes.Sizes) -> Tensor:
    return sizes.unbroadcast(grad, input_shape)


@broadcast_to_op.lowering
def _broadcast_to_lowering(input: Tensor, shape: Tensor) -> Tensor:
    return primitives.broadcast(input, fixed_ints(shape))


@overloadable
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Repeats a tensor along new leading axes, and along axes of size one, to fill `shape`."""
    if type(input) in ON_HOST and (sizes := plain_indices(shape)) is not None:
        return call_checked(broadcast_to_op, (input, sizes), NO_ATTRS, input.dtype)
    return broadcast_to_op(input, shape)


@op(
    "Tile(input: T, multiples: Tmultiples) -> output: T",
    T=ANY,
    Tmultiples=INDICES_32,
    check_eagerly=True,
)
def tile_op(input: Array, multiples: Array) -> Array:
    return np.tile(input, list(multiples.tolist()))


@tile_op.shape
def _tile_shape(input: Tensor, multiples: Tensor) -> Dims:
    counts, own = known_shape("Tile", "multiples", multiples), input._dims
    if counts is None or own is None:
        known = own if counts is None else counts
        return None if known is None else (None,) * len(known)
    if len(counts) != len(own):
        raise errors.invalid(
            f"Tile: `multiples` is {list(counts)}, but needs one count for each axis of the "
            f"shape {list(own)}."
        )
    return tuple(None if a is None or b is None else a * b for a, b in zip(counts, own))


@tile_op.gradient("input")
def _tile_gradient(grad: Tensor, multiples: Tensor, input_shape: sizes.Sizes) -> Tensor:
    counts = joining.entries(multiples, like=input_shape)
    apart = _interleaved(counts, joining.entries(input_shape, like=counts))
    return reductions.reduce_sum(reshape(grad, apart), list(range(0, len(apart), 2)))


@tile_op.lowering
def _tile_lowering(input: Tensor, multiples: Tensor) -> Tensor:
    counts, own = fixed_ints(multiples), fixed_shape(input)
    strides = _interleaved([0] * len(own), primitives.strides_of(own))
    apart = primitives.view(input, shape=_interleaved(counts, own), strides=strides)
    return primitives.reshape(apart, [count * size for count, size in zip(counts, own)])


def _interleaved(first: Any, second: Any) -> list[Any]:
    return [item for pair in zip(first, second) for item in pair]


@overloadable
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Lays `multiples[i]` copies of a tensor end to end along each axis i."""
    return tile_op(input, multiples)


@op(
    "ReverseV2(tensor: T, axis: Tidx) -> output: T",
    T=NUMBERS | dtypes.bool | dtypes.string,
    Tidx=INDICES_32,
)
def reverse_op(tensor: Array, axis: Array) -> Array:
    return np.flip(tensor, tuple(axis.tolist()))


@reverse_op.shape
def _reverse_shape(tensor: Tensor, axis: Tensor) -> Dims:
    if axis.ndim not in (None, 1):
        raise errors.invalid(f"ReverseV2: `axis` must be a vector, but has shape {axis.shape}.")
    if tensor.ndim is not None:
        checked_axes("ReverseV2", known_ints(axis) or (), tensor.ndim)
    return tensor._dims


@reverse_op.gradient("tensor")
def _reverse_gradient(grad: Tensor, axis: Tensor) -> Tensor:
    return reverse(grad, axis)


@reverse_op.lowering
def _reverse_lowering(tensor: Tensor, axis: Tensor) -> Tensor:
    own = fixed_shape(tensor)
    begin, steps = [0] * len(own), [1] * len(own)
    for flipped in fixed_ints(axis):
        begin[flipped], steps[flipped] = own[flipped] - 1, -1
    return primitives.window(tensor, begin, own, steps)


@overloadable
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverses the order of the elements along each axis in the vector `axis`."""
    return reverse_op(tensor, axis)
