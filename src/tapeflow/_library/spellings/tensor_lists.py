"""The list ops that are made of reads and writes, and optionals, which are lists of one or none."""

from __future__ import annotations

from typing import Any

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY, INDICES, DType, int64, variant
from tapeflow._core.op import composed_op
from tapeflow._core.schema import DTypes, Shapes
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._library.spellings import check_dims
from tapeflow._library.tensor_arrays import repeated, require_equal
from tapeflow._ops import arithmetic, checks, creation, list_layouts, lists, reductions, sizes

_UNKNOWN = TensorShape(None)
_SCATTERED = "tensor: element_dtype, indices: int32, element_shape: shape_type"


@composed_op(
    "EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> handle: variant",
    shape_type=INDICES,
)
def _empty(element_shape: Tensor, most: Tensor, *, element_dtype: DType) -> Tensor:
    """Lists grow as they need to, so their greatest length is only a hint."""
    return lists.reserve_op(element_shape, 0, element_dtype=element_dtype)


@composed_op(
    "TensorListPushBack(input_handle: variant, tensor: element_dtype) -> output_handle: variant",
    element_dtype=ANY,
)
def _push(items: Tensor, tensor: Tensor) -> Tensor:
    return lists.set_item(items, lists.length(items), tensor, grows=True)


@composed_op(
    "TensorListPopBack(input_handle: variant, element_shape: int32)"
    " -> output_handle: variant, tensor: element_dtype"
)
def _pop(items: Tensor, element_shape: Tensor, *, element_dtype: DType) -> list[Tensor]:
    last = lists.length(items) - 1
    item = lists.get_item_op(items, last, element_shape, element_dtype=element_dtype)
    return [list_layouts.resize_op(items, last), item]


@composed_op(
    "TensorListGather(input_handle: variant, indices: int32, element_shape: int32)"
    " -> values: element_dtype"
)
def _gather(items: Tensor, indices: Tensor, shape: Tensor, *, element_dtype: DType) -> Tensor:
    check_dims((None,), indices=indices)

    def copy(place: Tensor, chosen: Tensor) -> Tensor:
        item = lists.get_item_op(items, indices[place], shape, element_dtype=element_dtype)
        return lists.set_item(chosen, place, item)

    count = sizes.size(indices)
    chosen = repeated(count, copy, lists.reserve_op(shape, count, element_dtype=element_dtype))
    return lists.stack_op(chosen, shape, element_dtype=element_dtype)


@composed_op(
    "TensorListScatterIntoExistingList(input_handle: variant, tensor: element_dtype,"
    " indices: int32) -> output_handle: variant",
    element_dtype=ANY,
)
def _scatter_into(items: Tensor, tensor: Tensor, indices: Tensor) -> Tensor:
    check_dims((None,), indices=indices)
    count, rows = sizes.dims(indices)[0], lists.from_tensor(tensor)
    require_equal(count, sizes.dims(tensor)[0], "`indices` and `tensor` differ in length:")

    def copy(place: Tensor, items: Tensor) -> Tensor:
        row = lists.get_item(rows, place, tensor.dtype, None)
        return lists.set_item(items, indices[place], row, grows=True)

    return repeated(count, copy, items)


@composed_op(
    f"TensorListScatterV2({_SCATTERED}, num_elements: int32) -> output_handle: variant",
    element_dtype=ANY,
    shape_type=INDICES,
)
def _scatter(tensor: Tensor, indices: Tensor, element_shape: Tensor, count: Tensor) -> Tensor:
    fits = (count < 0) | (reductions.reduce_max(indices) < count)
    checks.assert_op(fits, ["TensorListScatterV2: `indices` go beyond a list of", count])
    blank = lists.reserve_op(
        element_shape, arithmetic.maximum(count, 0), element_dtype=tensor.dtype
    )
    return _scatter_into(blank, tensor, indices)


composed_op(
    f"TensorListScatter({_SCATTERED}) -> output_handle: variant",
    element_dtype=ANY,
    shape_type=INDICES,
)(lambda *inputs: _scatter(*inputs, -1))


@composed_op("TensorListConcat(input_handle: variant) -> tensor: element_dtype, lengths: int64")
def _concat(items: Tensor, *, element_dtype: DType, element_shape: TensorShape = _UNKNOWN) -> Any:
    shape, no_lengths = lists.encoded_shape(element_shape), creation.zeros([0], int64)
    return list_layouts.concat_op(items, shape, no_lengths, element_dtype=element_dtype)


def _only(name: str, components: Any) -> Any:
    if len(components) != 1:
        message = f"{name}: an optional can hold only one tensor, not {len(components)}."
        raise errors.UnimplementedError(None, None, message)
    return components[0]


composed_op("OptionalNone() -> optional: variant")(lambda: lists.empty())
composed_op("OptionalHasValue(optional: variant) -> has_value: bool")(
    lambda optional: lists.length(optional) > 0
)


@composed_op(
    "OptionalFromValue(components: *Toutput_types) -> optional: variant", Toutput_types=ANY
)
def _optional(components: list[Tensor]) -> Tensor:
    value = _only("OptionalFromValue", components)
    return lists.set_item(lists.reserve(1, value.dtype), 0, value)


@composed_op("OptionalGetValue(optional: variant) -> components: *output_types")
def _value(optional: Tensor, *, output_types: DTypes, output_shapes: Shapes) -> list[Tensor]:
    dtype, shape = (_only("OptionalGetValue", given) for given in (output_types, output_shapes))
    return [lists.get_item(optional, 0, dtype, shape)]


@composed_op("FakeParam() -> output: dtype")
def _filler(*, dtype: DType, shape: TensorShape) -> Tensor:
    """Takes the place, in one branch, of a residual that only the other branch has."""
    return (
        lists.empty()
        if dtype is variant
        else creation.zeros([n or 0 for n in shape._dims or ()], dtype)
    )
