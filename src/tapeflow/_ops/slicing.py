"""Slices of tensors and variables, and `x[...]`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.dtypes import ANY, INDICES
from tapeflow._core.op import NoLoweringError, op
from tapeflow._core.state import thread
from tapeflow._core.static import fixed_ints, fixed_shape, known_shape, known_sizes
from tapeflow._core.tensor import Array, Dims, EagerTensor, Tensor, wrap
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    masking,
    primitives,
    resources,
    sizes,
    slice_keys,
    subscripts,
)

newaxis = None


@op(
    "Slice(input: T, begin: Index, size: Index) -> output: T",
    T=ANY,
    Index=INDICES,
    check_eagerly=True,
    moves_data=True,
)
def slice_op(input: Array, begin: Array, size: Array) -> Array:
    spans = zip(begin.tolist(), size.tolist())
    key: list[Any] = [np.s_[at : None if count == -1 else at + count] for at, count in spans]
    return input[(*key, ...)]


@slice_op.shape
def _slice_shape(input: Tensor, begin: Tensor, size: Tensor) -> Dims:
    given = input._dims, known_sizes("Slice", "begin", begin), known_sizes("Slice", "size", size)
    ranks = {len(items) for items in given if items is not None}
    if not ranks:
        return None
    own, starts, counts = (items or (None,) * max(ranks) for items in given)
    fits, result = len(ranks) == 1, []
    for whole, start, count in zip(own, starts, counts):
        if count == -1:
            count = None if whole is None or start is None else whole - start
        least = (start or 0, count or 0)
        fits &= min(least) >= 0 and (whole is None or sum(least) <= whole)
        result.append(count)
    if not fits:
        raise errors.invalid(
            f"Slice: `begin` {list(starts)} and `size` {list(counts)} do not describe a part of "
            f"the shape {input.shape}."
        )
    return tuple(result)


@slice_op.gradient("input")
def _slice_gradient(grad: Tensor, input_shape: sizes.Sizes, begin: Tensor) -> Tensor:
    end = begin + sizes.shape(grad, begin.dtype)
    whole = as_index(input_shape, begin)
    return strided_slice_grad_op(whole, begin, end, creation.ones_like(begin), grad)


def as_index(shape: sizes.Sizes, like: Tensor) -> Tensor:
    """Returns sizes as a vector of the same dtype as `like`."""
    return casting.cast(as_tensor(shape, like.dtype), like.dtype)


@slice_op.lowering
def _slice_lowering(input: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    shape: Any = _slice_shape(input, begin, size)
    if None in shape or 0 in shape:
        raise NoLoweringError
    starts: Any = known_sizes("Slice", "begin", begin)
    for axis, whole in enumerate(fixed_shape(input)):
        if starts[axis] is None:
            start = slice_keys.element(begin, axis)
            start = primitives.checked(start, (start >= 0) & (start <= whole - shape[axis]))
            input = slice_keys.run_from(input, axis, start, shape[axis])
    return primitives.window(input, [start or 0 for start in starts], shape)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """Returns the block of shape `size` that starts at `begin`. A size of -1 reaches the end."""
    return slice_op(input_, begin, size)


@op(
    "StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> output: T",
    T=ANY,
    Index=INDICES | dtypes.int16,
    moves_data=True,
)
def strided_slice_op(
    input: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return input[_key("StridedSlice", begin, end, strides, masks)]


def _key(op_name: str, begin: Array, end: Array, strides: Array, masks: Any) -> slice_keys.Key:
    return slice_keys.key_of(
        op_name, begin.tolist(), end.tolist(), strides.tolist(), **_named(masks)
    )


def _named(masks: Any) -> dict[str, int]:
    return dict(zip(slice_keys.MASKS, masks))


@strided_slice_op.shape
def _strided_slice_shape(
    input: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int
) -> Dims:
    key = slice_keys.known_key("StridedSlice", begin, end, strides, masks)
    return slice_keys.sliced_dims("StridedSlice", input._dims, key)


@strided_slice_op.gradient("input")
def _strided_slice_gradient(
    grad: Tensor,
    input_shape: sizes.Sizes,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    if begin.dtype is dtypes.int16:
        begin, end, strides = (casting.cast(x, dtypes.int32) for x in (begin, end, strides))
    whole = as_index(input_shape, begin)
    return strided_slice_grad_op(whole, begin, end, strides, grad, **_named(masks))


@strided_slice_op.lowering
def _strided_slice_lowering(
    input: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int
) -> Tensor:
    key: Any = slice_keys.known_key("StridedSlice", begin, end, strides, masks)
    return slice_keys.lowered_slice(input, key, begin)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Returns `input_[begin[0]:end[0]:strides[0], ...]`.

    Bit i of a mask changes item i: it leaves out the start or the end, or makes the item `...`,
    `tf.newaxis` or the single index `begin[i]`. With `var`, the result has an `assign` method that
    writes to the same slice of that variable.
    """
    if strides is None:
        strides = creation.ones_like(as_tensor(begin, getattr(end, "dtype", None)))
    masks = _named((begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask))
    return _sliced(input_, (begin, end, strides), masks, var)


def _sliced(x: Any, bounds: Any, masks: dict[str, int], variable: Any) -> Tensor:
    result = strided_slice_op(x, *bounds, **masks)
    if variable is not None:
        if type(result) is EagerTensor:
            # A view would make the next update in place copy the whole variable.
            result._array = result._array.copy()
        result.assign = functools.partial(_assign, variable, bounds, masks)
    return result


@op(
    "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> output: T",
    T=ANY,
    Index=INDICES,
)
def strided_slice_grad_op(
    shape: Array,
    begin: Array,
    end: Array,
    strides: Array,
    dy: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """Returns zeros of `shape`, with `dy` in the slice."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    result = np.zeros(shape.tolist(), dy.dtype)
    part = result[_key("StridedSliceGrad", begin, end, strides, masks)]
    if part.shape != dy.shape:
        raise ValueError(f"`dy` must have the slice's shape, {list(part.shape)}")
    part[...] = dy
    return result


@strided_slice_grad_op.shape
def _strided_slice_grad_shape(shape: Tensor, *others: Tensor, **_: int) -> Dims:
    return known_shape("StridedSliceGrad", "shape", shape)


@strided_slice_grad_op.gradient("dy")
def _strided_slice_grad_gradient(
    grad: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return strided_slice(grad, begin, end, strides, *masks)


@strided_slice_grad_op.lowering
def _strided_slice_grad_lowering(
    shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor, **masks: int
) -> Tensor:
    key: Any = slice_keys.known_key("StridedSliceGrad", begin, end, strides, masks)
    zero = constant(creation.zero_of(dy.dtype), dy.dtype)
    return slice_keys.lowered_spread(dy, zero, fixed_ints(shape), key, begin)


@op(
    "ResourceStridedSliceAssign(ref: resource, begin: Index, end: Index, strides: Index, value: T)",
    T=ANY,
    Index=INDICES,
    stateful=True,
    check_eagerly=True,
)
def assign_slice_op(
    ref: Array,
    begin: Array,
    end: Array,
    strides: Array,
    value: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> None:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    key, cell = _key("ResourceStridedSliceAssign", begin, end, strides, masks), ref.item()
    with cell.lock:
        cell.writable()[key] = value


@assign_slice_op.shape
def _assign_slice_shape(
    ref: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor, **masks: int
) -> list[Dims]:
    name = "ResourceStridedSliceAssign"
    resources.check_held_dtype(name, ref, value.dtype)
    key = slice_keys.known_key(name, begin, end, strides, masks)
    part, own = slice_keys.sliced_dims(name, held_spec(ref).shape._dims, key), value._dims
    if part is not None and own is not None:
        pairs = zip(own[::-1], part[::-1] + (1,) * len(own))
        if any(new is not None and old not in (1, None, new) for old, new in pairs):
            raise errors.invalid(
                f"{name}: a value of shape {list(own)} does not fill a slice of shape {list(part)}."
            )
    return []


@assign_slice_op.lowering
def _assign_slice_lowering(
    ref: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor, **masks: int
) -> list[Tensor]:
    old = resources.read(ref)
    key: Any = slice_keys.known_key("ResourceStridedSliceAssign", begin, end, strides, masks)
    part: Any = slice_keys.sliced_dims("ResourceStridedSliceAssign", old._dims, key)
    if part is None or None in part or len(fixed_shape(value)) > len(part):
        raise NoLoweringError

    def spread(x: Tensor) -> Tensor:
        zero = constant(creation.zero_of(x.dtype), x.dtype)
        x = primitives.broadcast(x, part)
        return slice_keys.lowered_spread(x, zero, fixed_shape(old), key, begin)

    return resources.assign_op(ref, comparisons.select(spread(constant(True)), spread(value), old))


def _assign(
    variable: Any, bounds: Any, masks: dict[str, int], val: Any, name: str | None = None
) -> Any:
    return variable._update(lambda ref, x: assign_slice_op(ref, *bounds, x, **masks), val, True)


def getitem(x: Any, key: Any) -> Tensor:
    """Returns `x[key]` for a tensor or a variable. A slice of a variable can be assigned."""
    items = tuple(key) if isinstance(key, (tuple, list)) else (key,)
    if type(x) is EagerTensor and thread.target is None and subscripts.is_plain(items):
        try:
            result = wrap(x._array[items if ... in items else (*items, ...)], x.dtype)
        except (IndexError, ValueError):
            pass  # the op says what is wrong
        else:
            for recorder in thread.recorders:
                bounds, masks = subscripts.encoded_plain(items)
                recorder.record(strided_slice_op, (x, *bounds), masks, (result,))
            return result
    if type(key) is bool or (isinstance(key, (Tensor, np.ndarray)) and key.dtype == np.bool_):
        return masking.boolean_mask(x, key)
    bounds, masks = subscripts.encoded(items)
    return _sliced(x, bounds, masks, None if isinstance(x, Tensor) else x)
