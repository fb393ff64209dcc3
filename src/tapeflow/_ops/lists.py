"""Tensor lists, which hold a TensorArray's items and a loop's residuals.

A list's gradient is a list too, in which anything that is missing, however far along, is zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, INDICES, INDICES_32, DType
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, list_outline, opaque_outline, outline_of
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import thread
from tapeflow._core.static import known_int, known_shape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._core.tensor_list import TensorList
from tapeflow._ops import creation, sizes


class ItemGradient:
    """The gradient of a list that was read at one index. Adding it to another costs O(1)."""

    dtype = dtypes.variant

    def __init__(self, index: Tensor, value: Tensor) -> None:
        self.index, self.value = index, value

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Tensor:
        return add_item_op(empty(), self.index, self.value)


class _Cleared:
    """A list's gradient without that of one item.

    It is made only when it is used, after that item has been read, and so needs no copy.
    """

    dtype = dtypes.variant

    def __init__(self, grad: Tensor, index: Tensor, zeros: Tensor) -> None:
        self._parts = grad, index, zeros

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> Tensor:
        return set_item(*self._parts, grows=True)


def add_gradients(total: Any, grad: Any) -> Tensor:
    if type(total) is ItemGradient:
        total, grad = grad, total
    if type(grad) is ItemGradient:
        return add_item_op(as_tensor(total), grad.index, grad.value)
    return add_op(total, grad)


def _outline(array: Array) -> Outline:
    if array.dtype.hasobject and array.ndim == 0 and hasattr(array.item(), "outline"):
        return array.item().outline
    return Outline(dtypes.BY_NUMPY[array.dtype], array.shape)


def encoded_shape(shape: Any) -> Any:
    dims = TensorShape(shape)._dims
    return -1 if dims is None else np.array([-1 if n is None else n for n in dims], np.int32)


def item_dims(name: str, item: Outline | None, encoded: Any, dtype: DType) -> Dims:
    """Merges what was written to a list with what its reader expects."""
    wanted = TensorShape(None)
    if encoded is not None and np.ndim(encoded):
        wanted = TensorShape([None if size < 0 else size for size in np.asarray(encoded).tolist()])
    if item is None:
        return wanted._dims
    if item.dtype is not dtype or not wanted.is_compatible_with(item.dims):
        raise errors.invalid(
            f"{name}: the list holds {item.dtype.name} of shape {TensorShape(item.dims)}, "
            f"not {dtype.name} of shape {wanted}."
        )
    return wanted.merge_with(item.dims)._dims


def blank(name: str, dims: Any, dtype: DType) -> Array:
    if dtype is dtypes.variant:
        return np.full(dims or (), TensorList(0, None, {}).boxed())
    if dims is None or None in dims:
        raise errors.invalid(
            f"{name}: an element that was never written has no value, since its shape "
            f"{TensorShape(dims)} is not fully known. Give the TensorArray an `element_shape`."
        )
    return np.full(dims, creation.zero_of(dtype), dtype._numpy)


def _check_index(name: str, index: Array, limit: float) -> int:
    if index.ndim or not 0 <= index < limit:
        raise errors.invalid(f"{name}: the index {index} is not in a list of {limit} elements.")
    return int(index)


@op(
    "TensorListReserve(element_shape: shape_type, num_elements: int32) -> handle: variant",
    shape_type=INDICES,
)
def reserve_op(element_shape: Array, num_elements: Array, *, element_dtype: DType) -> Array:
    if num_elements.ndim or num_elements < 0:
        raise errors.invalid(f"TensorListReserve: a list cannot have {num_elements} elements.")
    return TensorList(int(num_elements), _declared(element_shape, element_dtype), {}).boxed()


def _declared(shape: Array | None, dtype: DType) -> Outline | None:
    """Returns what a new list's items will be, if that is known in full."""
    if shape is None or not shape.ndim or (shape < 0).any() or dtype is dtypes.variant:
        return None
    return Outline(dtype, tuple(shape.tolist()))


@reserve_op.shape
def _reserve_shape(element_shape: Tensor, num_elements: Tensor, *, element_dtype: DType) -> Outline:
    count = known_int("TensorListReserve", "num_elements", num_elements)
    return list_outline(count, _declared(element_shape._value, element_dtype))


def reserve(size: Any, dtype: DType) -> Tensor:
    return reserve_op(-1, size, element_dtype=dtype)


def empty() -> Tensor:
    return reserve(0, dtypes.float32)


@op("TensorListLength(input_handle: variant) -> length: int32", differentiable=False)
def length(input_handle: Array) -> int:
    return input_handle.item().length


@length.shape
def _length_shape(input_handle: Tensor) -> Dims:
    return ()


@length.static_value
def _length_value(input_handle: Tensor) -> Array:
    return np.array(outline_of(input_handle).length, object)


@op(
    "TensorListSetItem(input_handle: variant, index: int32, item: element_dtype)"
    " -> output_handle: variant",
    element_dtype=ANY,
)
def set_item_op(
    input_handle: Array, index: Array, item: Array, *, resize_if_index_out_of_bounds: bool = False
) -> Array:
    items = input_handle.item()
    limit = np.inf if resize_if_index_out_of_bounds else items.length
    return items.with_item(
        _check_index("TensorListSetItem", index, limit), item, _outline(item)
    ).boxed()


@set_item_op.shape
def _set_item_shape(
    input_handle: Tensor, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool
) -> Outline:
    before = outline_of(input_handle)
    count, position = before.length, known_int("TensorListSetItem", "index", index)
    if resize_if_index_out_of_bounds:
        count = None if count is None or position is None else max(count, position + 1)
    return list_outline(count, outline_of(item).varying().join(before.item))


@set_item_op.gradient("input_handle")
def _overwritten_gradient(
    grad: Tensor, index: Tensor, item_shape: Any, item_dtype: DType
) -> _Cleared:
    zeros = empty() if item_dtype is dtypes.variant else creation.zeros(item_shape, item_dtype)
    return _Cleared(grad, index, zeros)


@set_item_op.gradient("item")
def _item_gradient(grad: Tensor, index: Tensor, item_shape: Any, item_dtype: DType) -> Tensor:
    return item_or_zeros_op(grad, index, as_tensor(item_shape, dtypes.int32), dtype=item_dtype)


def set_item(items: Tensor, index: Any, item: Any, grows: bool = False) -> Tensor:
    return set_item_op(items, index, item, resize_if_index_out_of_bounds=grows)


@op("_ListRecord(items: variant, index: int32, item: T) -> output: variant", T=ANY)
def record_op(items: Array, index: Array, item: Array) -> Array:
    """Appends a residual. With no gaps in the list, a size that it records is known when read."""
    return items.item().with_item(int(index), item, _outline(item)).boxed()


@record_op.shape
def _record_shape(items: Tensor, index: Tensor, item: Tensor) -> Outline:
    return list_outline(None, outline_of(item).join(outline_of(items).item))


@record_op.gradient("item")
def _recorded_gradient(grad: Tensor, index: Tensor, item: Tensor) -> Tensor:
    return _item_gradient(grad, index, sizes.dims(item), item.dtype)


@op(
    "TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape)"
    " -> item: element_dtype",
    Tshape=INDICES_32,
)
def get_item_op(
    input_handle: Array, index: Array, element_shape: Array, *, element_dtype: DType
) -> Array:
    name, items = "TensorListGetItem", input_handle.item()
    found = items.get(_check_index(name, index, items.length))
    if found is not None and items.item.dtype is element_dtype:
        return found
    item = items.item
    if item is not None and element_shape.ndim and (element_shape >= 0).all():
        item = item._replace(dims=None)  # the items of a gradient may differ in shape
    return blank(name, item_dims(name, item, element_shape, element_dtype), element_dtype)


@get_item_op.shape
def _get_item_shape(
    input_handle: Tensor, index: Tensor, element_shape: Tensor, *, element_dtype: DType
) -> Outline:
    item = outline_of(input_handle).item
    dims = item_dims("TensorListGetItem", item, element_shape._value, element_dtype)
    return Outline(element_dtype, dims) if item is None else item._replace(dims=dims)


def get_item(items: Tensor, index: Any, dtype: DType, element_shape: Any) -> Tensor:
    return get_item_op(items, index, encoded_shape(element_shape), element_dtype=dtype)


@op("_ListItemOrZeros(items: variant, index: int32, shape: int32) -> item: dtype")
def item_or_zeros_op(items: Array, index: Array, shape: Array, *, dtype: DType) -> Array:
    found = items.item().get(int(index))
    return blank("_ListItemOrZeros", tuple(shape.tolist()), dtype) if found is None else found


@item_or_zeros_op.shape
def _item_or_zeros_shape(items: Tensor, index: Tensor, shape: Tensor, *, dtype: DType) -> Any:
    if dtype is dtypes.variant:
        return list_outline(None, None).join(outline_of(items).item)
    return known_shape("_ListItemOrZeros", "shape", shape)


@get_item_op.gradient("input_handle")
@item_or_zeros_op.gradient("items")
def _read_gradient(grad: Tensor, index: Tensor) -> ItemGradient:
    return ItemGradient(index, grad)


def _sum(a: Array | None, b: Array) -> Array:
    if a is None:
        return b
    return add_op.kernel(a, b) if b.dtype.hasobject else np.asarray(a + b)


def zeroed(items: Array) -> Array:
    """For a kernel: returns a list like this one, with zeros for its items."""
    own = items.item()
    zeros = {index: creation.zeros_like_op.kernel(item) for index, item in own.items().items()}
    return TensorList(own.length, own.item and own.item.varying(), zeros).boxed()


@op("_ListAddItem(items: variant, index: int32, item: T) -> output: variant", T=ANY)
def add_item_op(items: Array, index: Array, item: Array) -> Array:
    total = _sum(items.item().get(int(index)), item)
    return items.item().with_item(int(index), total, _outline(total)).boxed()


@add_item_op.shape
def _add_item_shape(items: Tensor, index: Tensor, item: Tensor) -> Outline:
    return list_outline(None, outline_of(item).varying().join(outline_of(items).item))


add_item_op.gradient("item")(_item_gradient)


@add_item_op.lowering
def _add_item_lowering(items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    old = item_or_zeros_op(items, index, np.array(item._dims, np.int32), dtype=item.dtype)
    return set_item(
        items, index, (add_op if item.dtype is dtypes.variant else _plus)(old, item), True
    )


def _plus(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@op("_ListAdd(a: variant, b: variant) -> output: variant")
def add_op(a: Array, b: Array) -> Array:
    fewer, more = sorted([a, b], key=lambda box: box.item().count())
    for index, item in fewer.item().items().items():
        more = add_item_op.kernel(more, index, item)
    return more


@add_op.shape
def _add_shape(a: Tensor, b: Tensor) -> Outline:
    return outline_of(a).join(outline_of(b))._replace(length=None)


@add_op.lowering
def _add_lowering(a: Tensor, b: Tensor) -> Tensor:
    lowering: Any = thread.target
    item = outline_of(b).item
    if item is None:
        return lowering.relabelled(a, _add_shape(a, b))

    def step(index: Tensor, total: Tensor, b: Tensor) -> list[Tensor]:
        value = item_or_zeros_op(b, index, np.array(item.dims, np.int32), dtype=item.dtype)
        return [index + 1, add_item_op(total, index, value)]

    outlines = [Outline(dtypes.int32, ()), _add_shape(a, b)]
    return lowering.loop(
        lambda index, _, b: [index < length(b)], step, [as_tensor(0), a], outlines, [b]
    )[1]


@add_op.gradient("a")
@add_op.gradient("b")
@add_item_op.gradient("items")
@record_op.gradient("items")
def _passed_on(grad: Tensor) -> Tensor:
    return grad


@op("TensorListStack(input_handle: variant, element_shape: int32) -> tensor: element_dtype")
def stack_op(
    input_handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int = -1
) -> Array:
    name, items = "TensorListStack", input_handle.item()
    if num_elements not in (-1, items.length):
        raise errors.invalid(f"{name}: the list has {items.length} elements, not {num_elements}.")
    dims, written = item_dims(name, items.item, element_shape, element_dtype), items.items()
    if len(shapes := {array.shape for array in written.values()}) > 1:
        raise errors.invalid(f"{name}: the elements' shapes differ: {sorted(shapes)}.")
    dims = next(iter(shapes), dims)
    if items.length == 0:
        dims = tuple(size or 0 for size in dims or ())
    return _stacked(written, (items.length, *blank(name, dims, element_dtype).shape), element_dtype)


def _stacked(items: dict[int, Array], shape: tuple[int, ...], dtype: DType) -> Array:
    result = blank("TensorListStack", shape, dtype)
    for index, array in items.items():
        if index < shape[0]:
            result[index, ...] = array
    return result


@stack_op.shape
def _stack_shape(
    input_handle: Tensor, element_shape: Tensor, *, element_dtype: DType, num_elements: int
) -> Dims | Outline:
    outline = outline_of(input_handle)
    dims = item_dims("TensorListStack", outline.item, element_shape._value, element_dtype)
    dims = None if dims is None else (outline.length if num_elements < 0 else num_elements, *dims)
    return opaque_outline(dims) if element_dtype is dtypes.variant else dims


def stack(items: Tensor, dtype: DType, element_shape: Any) -> Tensor:
    return stack_op(items, encoded_shape(element_shape), element_dtype=dtype)


@op("_ListAsTensor(items: variant, shape: int32) -> tensor: dtype")
def as_tensor_op(items: Array, shape: Array, *, dtype: DType) -> Array:
    return _stacked(items.item().items(), tuple(shape.tolist()), dtype)


@as_tensor_op.shape
def _as_tensor_shape(items: Tensor, shape: Tensor, **_: Any) -> Dims:
    return known_shape("_ListAsTensor", "shape", shape)


@op(
    "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type)"
    " -> output_handle: variant",
    element_dtype=ANY,
    shape_type=INDICES,
    check_eagerly=True,
)
def from_tensor_op(tensor: Array, element_shape: Array) -> Array:
    rows = {index: tensor[index, ...] for index in range(len(tensor))}
    item = _outline(rows[0]) if rows else Outline(dtypes.BY_NUMPY[tensor.dtype], tensor.shape[1:])
    return TensorList(len(tensor), item, rows).boxed()


@from_tensor_op.shape
def _from_tensor_shape(tensor: Tensor, element_shape: Tensor) -> Outline:
    dims, name = tensor._dims, "TensorListFromTensor"
    if dims == ():
        raise errors.invalid(f"{name}: a scalar has no rows to make a list of.")
    item = Outline(tensor.dtype, dims and dims[1:])
    if tensor.dtype is dtypes.variant:
        item = opaque_outline(item.dims)
    item_dims(name, item, element_shape._value, tensor.dtype)
    return list_outline(dims[0] if dims else None, item)


@from_tensor_op.gradient("tensor")
def _from_tensor_gradient(grad: Tensor, tensor_shape: Any, tensor_dtype: DType) -> Tensor:
    return as_tensor_op(grad, as_tensor(tensor_shape, dtypes.int32), dtype=tensor_dtype)


@stack_op.gradient("input_handle")
@as_tensor_op.gradient("items")
def from_tensor(tensor: Any) -> Tensor:
    return from_tensor_op(tensor, -1)
