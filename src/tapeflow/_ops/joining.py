"""Ops that join tensors into one, and those that take one apart again."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import ANY, INDICES_32, INDICES_64, DType, TypeSet
from tapeflow._core.op import op
from tapeflow._core.overloads import overloadable
from tapeflow._core.shapes import Dimension
from tapeflow._core.static import (
    checked_axis,
    fixed_ints,
    fixed_shape,
    known_int,
    known_sizes,
    partial_value,
)
from tapeflow._core.tensor import Array, Dims, Operand, Tensor
from tapeflow._ops import casting, primitives, reshaping, sizes


def _common_dims(op_name: str, values: list[Tensor], free_axis: int | None = None) -> Dims:
    """Returns the shape that all have. They may differ along `free_axis`, whose size is None."""
    shapes = [value._dims for value in values if value._dims is not None]
    if not shapes:
        return None
    columns = [set(column) - {None} for column in zip(*shapes)]
    if free_axis is not None:
        columns[checked_axis(op_name, free_axis, len(columns))].clear()
    if len(set(map(len, shapes))) > 1 or any(len(column) > 1 for column in columns):
        listed = ", ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
        exception = "" if free_axis is None else f" except along axis {free_axis}"
        raise errors.invalid(f"{op_name}: the shapes must be equal{exception}, but are {listed}.")
    return tuple(column.pop() if column else None for column in columns)


def with_size(own: Sequence[Any], axis: int, size: Any) -> tuple[Any, ...]:
    """Returns a shape with one size replaced."""
    changed = list(own)
    changed[axis] = size
    return tuple(changed)


@op("Pack(values: N*T) -> output: T", T=ANY, moves_data=True)
def pack_op(values: list[Array], *, axis: int = 0) -> Array:
    if axis == 0 and not values[0].dtype.hasobject:
        return np.array(values)  # several times quicker than np.stack, on small arrays
    return np.stack(values, axis)


@pack_op.shape
def _pack_shape(values: list[Tensor], *, axis: int) -> Dims:
    own = _common_dims("Pack", values)
    if own is None:
        return None
    axis = checked_axis("Pack", axis, len(own) + 1)
    return (*own[:axis], len(values), *own[axis:])


@pack_op.gradient("values")
def _pack_gradient(grad: Tensor, values_dtype: list[DType], axis: int) -> list[Tensor]:
    return unpack_op(grad, num=len(values_dtype), axis=axis)


@pack_op.lowering
def _pack_lowering(values: list[Tensor], *, axis: int) -> Tensor:
    own = fixed_shape(values[0])
    axis %= len(own) + 1
    layer = (*own[:axis], 1, *own[axis:])
    return primitives.concat([primitives.reshape(value, layer) for value in values], axis=axis)


@overloadable
def stack(values: Any, axis: int = 0, name: str = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis, which is the result's axis number `axis`."""
    if axis == 0:
        return as_tensor(values)
    if isinstance(values, Operand):
        raise TypeError(f"tf.stack: `values` must be a list of tensors, not {values!r}.")
    values = _layers(values, _first_dtype(values), cast=False)
    _check_axis("tf.stack", axis, None if values[0].ndim is None else values[0].ndim + 1)
    return pack_op(values, axis=axis)


def _check_axis(function: str, axis: int, rank: int | None) -> None:
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(f"{function}: `axis` is {axis}, but must be in [{-rank}, {rank}).")


def pack_sequence(value: Any, dtype: DType | None) -> Tensor:
    """Stacks nested sequences with tensors in them. The first tensor's dtype is the default.

    As in TensorFlow, asking for another dtype casts the tensors.
    """
    own = _first_dtype(value)
    return pack_op(_layers(value, dtype or own, cast=dtype not in (None, own)))


def _layers(items: Any, dtype: DType | None, cast: bool) -> list[Tensor]:
    """Returns a tensor for each item of a sequence."""
    if not cast and all(isinstance(item, Tensor) for item in items):
        return list(items)  # the op compares their dtypes
    layers = []
    for item in items:
        if isinstance(item, (list, tuple)) and _first_dtype(item) is not None:
            item = pack_op(_layers(item, dtype, cast))
        elif not isinstance(item, Operand):
            item = convert_to_tensor(item, dtype)
        item = casting.cast(item, dtype) if cast else as_tensor(item)
        dtype = dtype or item.dtype
        if item.dtype is not dtype:
            raise TypeError(f"Pack: cannot stack {item.dtype.name} with {dtype.name}. Use tf.cast.")
        layers.append(item)
    return layers


def _first_dtype(items: Any) -> DType | None:
    for item in items:
        if isinstance(item, Operand):
            return item.dtype  # type: ignore[attr-defined]
        if isinstance(item, (list, tuple)) and (found := _first_dtype(item)):
            return found
    return None


@op("Unpack(value: T) -> output: num*T", T=ANY, moves_data=True)
def unpack_op(value: Array, *, num: int, axis: int = 0) -> list[Array]:
    if value.shape[axis] != num:
        raise ValueError(f"`num` is {num}")
    before: Any = (slice(None),) * (axis % value.ndim)
    return [value[(*before, index, ...)] for index in range(num)]


@unpack_op.shape
def _unpack_shape(value: Tensor, *, num: int, axis: int) -> list[Dims]:
    own = value._dims
    if own is None:
        return [None] * num
    axis = checked_axis("Unpack", axis, len(own))
    if own[axis] not in (None, num):
        raise errors.invalid(
            f"Unpack: `num` is {num}, but axis {axis} of shape {list(own)} has size {own[axis]}."
        )
    return [own[:axis] + own[axis + 1 :]] * num


@unpack_op.gradient("value")
def _unpack_gradient(grads: list[Tensor], axis: int) -> Tensor:
    return pack_op(grads, axis=axis)


@unpack_op.lowering
def _unpack_lowering(value: Tensor, *, num: int, axis: int) -> list[Tensor]:
    shape = list(fixed_shape(value))
    strides = list(primitives.strides_of(shape))
    del shape[axis]
    step = strides.pop(axis)
    return [
        primitives.view(value, shape=shape, strides=strides, offset=index * step)
        for index in range(num)
    ]


def unstack(
    value: Any, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    """Returns the slices along `axis`. `num` says how many there are, where the shape does not."""
    value = as_tensor(value)
    if num is None:
        _check_axis("tf.unstack", axis, value.ndim)
        num = None if value._dims is None else value._dims[axis]
    if num is None:
        raise ValueError(f"tf.unstack needs `num`, as the shape {value.shape} does not give it.")
    return unpack_op(value, num=num, axis=axis)


def entries(vector: Any, like: Any = None) -> list[Any]:
    """Returns a vector of sizes as `sizes.dims` would: ints where known, else int32 scalars.

    If its length is unknown, it is taken to be that of `like`.
    """
    if not isinstance(vector, Tensor):
        return list(vector)
    partial = partial_value(vector)
    if partial is not None:
        known = partial.ravel().tolist()
    else:
        known = [None] * len(like if vector.shape.num_elements() is None else vector)
    if None not in known:
        return known
    measured = unstack(casting.cast(vector, dtypes.int32), len(known))
    return [actual if size is None else size for size, actual in zip(known, measured)]


@op("ConcatV2(values: N*T, axis: Tidx) -> output: T", T=ANY, Tidx=INDICES_32, moves_data=True)
def concat_op(values: list[Array], axis: Array) -> Array:
    return np.concatenate(values, axis.item())


@concat_op.shape
def _concat_shape(values: list[Tensor], axis: Tensor) -> Dims:
    along = known_int("ConcatV2", "axis", axis)
    if any(value._dims == () for value in values):
        raise errors.invalid("ConcatV2: scalars have no axis to be joined along. Use tf.stack.")
    if along is None:
        return next(((None,) * value.ndim for value in values if value.ndim), None)
    own = _common_dims("ConcatV2", values, along)
    if own is None:
        return None
    lengths: list[Any] = [value._dims and value._dims[along] for value in values]
    return own if None in lengths else with_size(own, along, sum(lengths))


@concat_op.gradient("values")
def _concat_gradient(grad: Tensor, values_shape: list[sizes.Sizes], axis: Tensor) -> list[Tensor]:
    along = known_int("ConcatV2", "axis", axis)
    if along is not None:
        return split(grad, [shape[along] for shape in values_shape], along)
    scalar = casting.cast(reshaping.reshape(axis, []), dtypes.int32)
    return split(grad, [as_tensor(shape)[scalar] for shape in values_shape], scalar)


@concat_op.lowering
def _concat_lowering(values: list[Tensor], axis: Tensor) -> Tensor:
    along = fixed_ints(axis)[0] % len(fixed_shape(values[0]))
    filled = [value for value in values if fixed_shape(value)[along]] or values[:1]
    return primitives.concat(filled, axis=along) if len(filled) > 1 else filled[0]


@overloadable
def concat(values: Any, axis: Any, name: str = "concat") -> Tensor:
    """Joins tensors end to end along `axis`. Their other sizes must be equal."""
    if not isinstance(values, (list, tuple)):
        values = [values]
    return reshaping.identity(values[0]) if len(values) == 1 else concat_op(values, axis)


@op("Split(split_dim: int32, value: T) -> output: num_split*T", T=ANY)
def split_op(split_dim: Array, value: Array, *, num_split: int) -> list[Array]:
    axis = split_dim.item()
    return _pieces(value, axis, _even_lengths(value.shape[axis], num_split))


@op(
    "SplitV(value: T, size_splits: Tlen, split_dim: int32) -> output: num_split*T",
    T=ANY,
    Tlen=TypeSet(dtypes.int8, INDICES_64, default=dtypes.int64),
)
def split_v_op(
    value: Array, size_splits: Array, split_dim: Array, *, num_split: int
) -> list[Array]:
    axis = split_dim.item()
    return _pieces(value, axis, _given_lengths(value.shape[axis], size_splits.tolist(), num_split))


def _pieces(value: Array, axis: int, lengths: list[int]) -> list[Array]:
    before = (slice(None),) * (axis % value.ndim)
    spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [value[(*before, slice(start, stop))] for start, stop in spans]


def _even_lengths(size: int | None, count: int) -> list[Any]:
    if count < 1 or (size or 0) % count:
        raise errors.invalid(f"Split: an axis of size {size} does not divide into {count} pieces.")
    return [size and size // count] * count


def _given_lengths(size: int | None, lengths: Sequence[Any], count: int) -> list[Any]:
    """Returns the pieces' lengths, with a -1 worked out. None is an unknown size or length."""
    given = [length for length in lengths if length not in (None, -1)]
    if not 0 < len(lengths) == count or lengths.count(-1) > 1 or min(given, default=0) < 0:
        raise errors.invalid(
            f"SplitV: `size_splits` is {list(lengths)}, but must be {count} sizes, "
            "of which one may be -1 and no other negative."
        )
    missing = count - len(given)
    rest = None if size is None else size - sum(given)
    if rest is not None and (rest < 0 or (rest and not missing)):
        raise errors.invalid(f"SplitV: the sizes {list(lengths)} do not add up to {size}.")
    inferred = rest if missing == 1 else None
    return [inferred if length in (None, -1) else length for length in lengths]


@split_op.shape
def _split_shape(split_dim: Tensor, value: Tensor, *, num_split: int) -> list[Dims]:
    axis, own = known_int("Split", "axis", split_dim), value._dims
    if own is None or axis is None:
        return [own and (None,) * len(own)] * num_split
    size = own[checked_axis("Split", axis, len(own))]
    return [with_size(own, axis, length) for length in _even_lengths(size, num_split)]


@split_v_op.shape
def _split_v_shape(
    value: Tensor, size_splits: Tensor, split_dim: Tensor, *, num_split: int
) -> list[Dims]:
    axis, own = known_int("SplitV", "axis", split_dim), value._dims
    if own is None or axis is None:
        return [own and (None,) * len(own)] * num_split
    size = own[checked_axis("SplitV", axis, len(own))]
    lengths = known_sizes("SplitV", "size_splits", size_splits) or (None,) * num_split
    return [with_size(own, axis, length) for length in _given_lengths(size, lengths, num_split)]


@split_op.gradient("value")
@split_v_op.gradient("value")
def _split_gradient(grads: list[Tensor], split_dim: Tensor) -> Tensor:
    return concat(grads, split_dim)


@split_op.lowering
def _split_lowering(split_dim: Tensor, value: Tensor, *, num_split: int) -> list[Tensor]:
    (axis,) = fixed_ints(split_dim)
    return _lowered_pieces(value, axis, _even_lengths(fixed_shape(value)[axis], num_split))


@split_v_op.lowering
def _split_v_lowering(
    value: Tensor, size_splits: Tensor, split_dim: Tensor, *, num_split: int
) -> list[Tensor]:
    (axis,) = fixed_ints(split_dim)
    lengths = _given_lengths(fixed_shape(value)[axis], fixed_ints(size_splits), num_split)
    return _lowered_pieces(value, axis, lengths)


def _lowered_pieces(value: Tensor, axis: int, lengths: list[int]) -> list[Tensor]:
    starts = itertools.accumulate(lengths, initial=0)
    return [piece(value, axis, start, length) for start, length in zip(starts, lengths)]


def piece(x: Tensor, axis: int, start: int, length: int, step: int = 1) -> Tensor:
    """For a lowering: returns a run of slices along one axis."""
    own = fixed_shape(x)
    begin, steps = with_size([0] * len(own), axis, start), with_size([1] * len(own), axis, step)
    return primitives.window(x, begin, with_size(own, axis, length), steps)


@overloadable
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str = "split"
) -> list[Tensor]:
    """Cuts a tensor along `axis`: into so many equal pieces, or into pieces of the given sizes.

    One size may be -1, for all that is left. `num` counts the sizes where their shape does not.
    """
    if isinstance(num_or_size_splits, (int, numbers.Integral, Dimension)):
        return split_op(axis, value, num_split=num_or_size_splits)
    lengths = as_tensor(num_or_size_splits)
    if lengths.ndim == 0:
        raise ValueError(
            "tf.split: `num_or_size_splits` must be a Python int or a vector, not a scalar tensor."
        )
    if num is None:
        num = None if lengths._dims is None else lengths._dims[0]
    if num is None:
        raise ValueError(f"tf.split needs `num`, as the sizes have the shape {lengths.shape}.")
    return split_v_op(value, lengths, axis, num_split=num)
