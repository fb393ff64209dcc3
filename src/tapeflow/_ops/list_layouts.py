"""The list ops that change a list's length, or cut and join its items."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, INDICES, DType
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, list_outline, outline_of
from tapeflow._core.static import known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._core.tensor_list import TensorList
from tapeflow._ops import joining, lists, sizes


@op("TensorListResize(input_handle: variant, size: int32) -> output_handle: variant")
def resize_op(input_handle: Array, size: Array) -> Array:
    if size.ndim or size < 0:
        raise errors.invalid(f"TensorListResize: a list cannot have {size} elements.")
    return input_handle.item().resized(int(size)).boxed()


@resize_op.shape
def _resize_shape(input_handle: Tensor, size: Tensor) -> Outline:
    return list_outline(known_int("TensorListResize", "size", size), outline_of(input_handle).item)


@resize_op.gradient("input_handle")
def _resize_gradient(grad: Tensor, size: Tensor) -> Tensor:
    return resize_op(grad, size)


@op(
    "TensorListElementShape(input_handle: variant) -> element_shape: shape_type",
    shape_type=INDICES,
    differentiable=False,
)
def element_shape_op(input_handle: Array, *, shape_type: DType) -> Any:
    item = input_handle.item().item
    return lists.encoded_shape(item and item.dims)


@element_shape_op.shape
def _element_shape_shape(input_handle: Tensor, **_: Any) -> Dims:
    item = outline_of(input_handle).item
    return None if item is None or item.dims is None else (len(item.dims),)


@element_shape_op.lowering
def _element_shape_lowering(input_handle: Tensor, *, shape_type: DType) -> Tensor:
    item = outline_of(input_handle).item
    return as_tensor(np.asarray(lists.encoded_shape(item and item.dims), shape_type._numpy))


@op(
    "TensorListConcatV2(input_handle: variant, element_shape: shape_type, leading_dims: int64)"
    " -> tensor: element_dtype, lengths: int64",
    shape_type=INDICES,
)
def concat_op(
    input_handle: Array, element_shape: Array, leading_dims: Array, *, element_dtype: DType
) -> list[Any]:
    """An item that was never written is zeros, with as many rows as `leading_dims` says."""
    name, items = "TensorListConcatV2", input_handle.item()
    dims, written = lists.item_dims(name, items.item, element_shape, element_dtype), items.items()
    if dims == ():
        raise errors.invalid(f"{name}: the elements are scalars, which have no rows to join.")
    first, *tail = dims or (None, None)
    heights = [*leading_dims.tolist(), *[first] * items.length][: items.length or None]
    parts = [
        written[index] if index in written else lists.blank(name, (rows, *tail), element_dtype)
        for index, rows in enumerate(heights)
    ]
    joined = np.concatenate(parts) if parts else lists.blank(name, (0, *tail), element_dtype)
    return [joined, list(map(len, parts))]


@concat_op.shape
def _concat_shape(
    input_handle: Tensor, element_shape: Tensor, leading_dims: Tensor, *, element_dtype: DType
) -> list[Dims]:
    item = outline_of(input_handle).item
    dims = lists.item_dims("TensorListConcatV2", item, element_shape._value, element_dtype)
    return [(None, *dims[1:]) if dims else None, (None,)]


@concat_op.gradient("input_handle")
def _concat_gradient(grads: list[Tensor], outputs: list[Tensor]) -> Tensor:
    return split_op(grads[0], -1, outputs[1])


@op(
    "TensorListSplit(tensor: element_dtype, element_shape: shape_type, lengths: int64)"
    " -> output_handle: variant",
    element_dtype=ANY,
    shape_type=INDICES,
)
def split_op(tensor: Array, element_shape: Array, lengths: Array) -> Array:
    if lengths.ndim != 1 or (lengths < 0).any() or lengths.sum() != len(tensor):
        raise errors.invalid(
            f"TensorListSplit: `lengths` is {lengths}, but must share out {len(tensor)} rows."
        )
    parts = np.split(tensor, lengths.cumsum())[:-1]
    return TensorList(
        len(parts), _piece(tensor.dtype, tensor.shape), dict(enumerate(parts))
    ).boxed()


def _piece(dtype: Any, dims: Dims) -> Outline:
    return Outline(dtypes.as_dtype(dtype), dims and (None, *dims[1:]))


@split_op.shape
def _split_shape(tensor: Tensor, element_shape: Tensor, lengths: Tensor) -> Outline:
    if tensor.ndim == 0:
        raise errors.invalid("TensorListSplit: a scalar has no rows to share out.")
    return list_outline(lengths.shape.num_elements(), _piece(tensor.dtype, tensor._dims))


@split_op.gradient("tensor")
def _split_gradient(grad: Tensor, tensor: Tensor, lengths: Tensor) -> Tensor:
    shape = joining.concat([[-1], sizes.shape(tensor)[1:]], 0)
    whole = resize_op(grad, sizes.size(lengths))
    return concat_op(whole, shape, lengths, element_dtype=tensor.dtype)[0]
