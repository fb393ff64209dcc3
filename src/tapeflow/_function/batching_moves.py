"""Batching rules for the ops that measure, rearrange, pick and scatter."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.shapes import TensorShape
from tapeflow._core.static import known_sizes
from tapeflow._core.tensor import Tensor
from tapeflow._function.batches import Batch, Call, NoRuleError, batches, moved, prefixed, shifted
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    gathering,
    joining,
    reductions,
    reshaping,
    sizes,
)


@batches("Shape")
def _shape(call: Call, x: Batch) -> Batch:
    return call.sharing(call(x.tensor)[1:])


@batches("Size")
def _size(call: Call, x: Batch) -> Batch:
    return call.sharing(reductions.reduce_prod(sizes.shape_op(x.tensor, **call.attrs)[1:]))


@batches("Rank")
def _rank(call: Call, x: Batch) -> Batch:
    return call.sharing(call(x.tensor) - 1)


@batches("EnsureShape")
def _ensure_shape(call: Call, x: Batch) -> Tensor:
    return call(x.tensor, shape=TensorShape([None]).concatenate(call.attrs["shape"]))


@batches("Reshape")
def _reshape(call: Call, x: Batch, shape: Batch) -> Tensor:
    wanted, known = shape.shared, call.traced_outputs[0].shape
    # An empty batch could not work out a -1.
    return call(x.tensor, prefixed(call.size, known._dims if known.is_fully_defined() else wanted))


@batches("Squeeze")
def _squeeze(call: Call, x: Batch) -> Tensor:
    if axes := call.attrs["squeeze_dims"]:
        return call(x.tensor, squeeze_dims=tuple(map(shifted, axes)))
    if not sizes.is_static(dims := x.dims):
        raise NoRuleError
    return reshaping.reshape(x.tensor, (call.size, *(size for size in dims if size != 1)))


@batches("Transpose ConjugateTranspose")
def _transpose(call: Call, x: Batch, perm: Batch) -> Tensor:
    return call(x.stacked, prefixed(0, shifted(perm.shared)))


@batches("BroadcastTo")
def _broadcast_to(call: Call, x: Batch, shape: Batch) -> Tensor:
    rank = shape.shared.shape.num_elements()
    if rank is None:
        raise NoRuleError
    return reshaping.broadcast_to(x.aligned(rank), prefixed(call.size, shape.shared))


@batches("Fill")
def _fill(call: Call, dims: Batch, value: Batch) -> Tensor:
    return _broadcast_to(call, value, dims)


@batches("Tile")
def _tile(call: Call, x: Batch, multiples: Batch) -> Tensor:
    return call(x.stacked, prefixed(1, multiples.shared))


@batches("Roll SplitV")
def _by_amounts_along_axis(call: Call, x: Batch, amounts: Batch, axis: Batch) -> Any:
    return call(x.stacked, amounts.shared, shifted(axis.shared))


@batches("ReverseSequence")
def _reverse_sequence(call: Call, x: Batch, lengths: Batch) -> Tensor:
    axis, steps = (call.attrs[name] % x.rank for name in ("batch_dim", "seq_dim"))
    result = call(x.folded(axis), lengths.folded(0), batch_dim=axis, seq_dim=steps)
    return call.unfolded(result, axis, x.dims[axis])


@batches("Pad PadV2 MirrorPad MirrorPadGrad")
def _pad(call: Call, x: Batch, paddings: Batch, *fill: Batch) -> Tensor:
    margins = joining.concat([creation.zeros([1, 2], paddings.tensor.dtype), paddings.shared], 0)
    return call(x.stacked, margins, *(value.shared for value in fill))


@batches("Pack")
def _pack(call: Call, values: list[Batch]) -> Tensor:
    return call([x.stacked for x in values], axis=shifted(call.attrs["axis"]))


@batches("Unpack OneHot")
def _along_attribute(call: Call, x: Batch, *settings: Batch) -> Any:
    return call(x.stacked, *(s.shared for s in settings), axis=shifted(call.attrs["axis"]))


@batches("ConcatV2")
def _concat(call: Call, values: list[Batch], axis: Batch) -> Tensor:
    return call([x.stacked for x in values], shifted(axis.shared))


@batches("Split")
def _split(call: Call, axis: Batch, x: Batch) -> list[Tensor]:
    return call(shifted(axis.shared), x.stacked)


@batches("Slice")
def _slice(call: Call, x: Batch, begin: Batch, size: Batch) -> Tensor:
    return call(x.stacked, prefixed(0, begin.shared), prefixed(-1, size.shared))


def _behind_colon(masks: Any, bounds: Any) -> tuple[list[Any], dict[str, int]]:
    """Returns the bounds and masks of a subscript with `:` put in front of it."""
    masks = {name: mask << 1 | (name in ("begin_mask", "end_mask")) for name, mask in masks.items()}
    return list(map(prefixed, (0, 0, 1), bounds)), masks


@batches("StridedSlice")
def _strided_slice(call: Call, x: Batch, *bounds: Batch) -> Tensor:
    if any(bound.is_stacked for bound in bounds):
        return _indexed_apart(call, x, *bounds)
    wider, masks = _behind_colon(call.attrs, [bound.shared for bound in bounds])
    return call(x.tensor, *wider, **masks)


def _indexed_apart(call: Call, x: Batch, *bounds: Batch) -> Tensor:
    """For a subscript in which only single indices vary: keeps their axes whole, then gathers."""
    known: Any = [known_sizes("StridedSlice", "bounds", bound) for bound in call.traced_inputs[1:]]
    if None in known:
        raise NoRuleError
    masks, items = dict(call.attrs), list(zip(*known))
    varying = [index for index, item in enumerate(items) if None in item]
    bits = sum(1 << index for index in varying)
    if bits & ~masks["shrink_axis_mask"] or bits & (
        masks["ellipsis_mask"] | masks["new_axis_mask"]
    ):
        raise NoRuleError
    masks["shrink_axis_mask"] &= ~bits
    masks["begin_mask"] |= bits
    masks["end_mask"] |= bits
    fixed = zip(*((0, 0, 1) if None in item else item for item in items))
    if x.is_stacked:
        wider, wider_masks = _behind_colon(masks, fixed)
        part = x._replace(tensor=call(x.tensor, *wider, **wider_masks))
    else:
        part = x._replace(tensor=call(x.tensor, *fixed, **masks))
    spanned = x.rank - (len(items) - 1 - masks["new_axis_mask"].bit_count())  # by an ellipsis
    for index in reversed(varying):
        earlier = (1 << index) - 1
        axis = index - (masks["shrink_axis_mask"] & earlier).bit_count()
        axis += spanned - 1 if masks["ellipsis_mask"] & earlier else 0
        picks = casting.cast(bounds[0].stacked[:, index], dtypes.int64)
        picks = comparisons.select(picks < 0, picks + _wide(part.dims[axis]), picks)
        picked = _gathered(part, bounds[0]._replace(tensor=picks, is_stacked=True), axis, 0)
        part = part._replace(tensor=picked, is_stacked=True)
    return part.stacked


@batches("StridedSliceGrad")
def _strided_slice_gradient(call: Call, shape: Batch, *others: Batch) -> Tensor:
    *bounds, grad = others
    wider, masks = _behind_colon(call.attrs, [bound.shared for bound in bounds])
    return call(prefixed(call.size, shape.shared), *wider, grad.stacked, **masks)


def _wide(size: sizes.Size) -> Tensor:
    return casting.cast(as_tensor(size, dtypes.int64), dtypes.int64)


@batches("GatherV2")
def _gather(call: Call, params: Batch, indices: Batch, axis: Batch) -> Tensor:
    batch_dims = call.attrs["batch_dims"]
    if not indices.is_stacked and batch_dims == 0:
        return call(params.stacked, indices.shared, shifted(axis.shared))
    batch_dims += indices.rank if batch_dims < 0 else 0
    return _gathered(params, indices, axis.integer % params.rank, batch_dims)


def _gathered(params: Batch, indices: Batch, axis: int, batch_dims: int) -> Tensor:
    if params.is_stacked or batch_dims:
        operands = params.stacked, indices.stacked, axis + 1
        return gathering.gather_op(*operands, batch_dims=batch_dims + 1)
    return moved(gathering.gather_op(params.shared, indices.stacked, axis), axis, 0)


@batches("ResourceGather ResourceGatherNd")
def _resource_gather(call: Call, resource: Batch, indices: Batch) -> Tensor:
    if call.attrs.get("batch_dims"):
        raise NoRuleError
    return call(resource.shared, indices.stacked)


def _coordinates(indices: Batch) -> Tensor:
    """Returns coordinates into stacked elements, each led by the number of its own element."""
    if indices.rank == 0:
        raise NoRuleError
    return gathering.with_batch_coordinates(casting.cast(indices.stacked, dtypes.int64), 1)


@batches("GatherNd")
def _gather_nd(call: Call, params: Batch, indices: Batch) -> Tensor:
    return call(params.tensor, _coordinates(indices) if params.is_stacked else indices.stacked)


def _scattered_coordinates(indices: Batch) -> Tensor:
    if indices.rank == 1:  # a scatter reads a vector as a list of rows, not as one coordinate
        indices = indices._replace(tensor=reshaping.expand_dims(indices.tensor, -1))
    return _coordinates(indices)


@batches("ScatterNd")
def _scatter_nd(call: Call, indices: Batch, updates: Batch, shape: Batch) -> Tensor:
    whole = casting.cast(prefixed(call.size, shape.shared), dtypes.int64)
    return call(_scattered_coordinates(indices), updates.stacked, whole)


@batches("TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin TensorScatterUpdate")
def _tensor_scatter(call: Call, tensor: Batch, indices: Batch, updates: Batch) -> Tensor:
    return call(tensor.stacked, _scattered_coordinates(indices), updates.stacked)


@batches("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin DynamicPartition")
def _by_shared_ids(call: Call, data: Batch, ids: Batch, *count: Batch) -> Any:
    """The ids number slices, and the batch rides along as the first axis of each slice."""
    settings = [x.shared for x in (ids, *count)]
    return call.each(lambda y: moved(y, 1, 0), call(moved(data.stacked, 0, ids.rank), *settings))


@batches("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(call: Call, data: Batch, ids: Batch, count: Batch) -> Tensor:
    if not ids.is_stacked:
        return _by_shared_ids(call, data, ids, count)
    own, each = casting.cast(ids.tensor, dtypes.int64), casting.cast(count.shared, dtypes.int64)
    total = each * _wide(call.size)
    starts = creation.range(_wide(call.size)) * each
    numbers = own + reshaping.reshape(starts, (call.size, *[1] * ids.rank))
    # An id that is dropped or refused must not land among another element's segments.
    numbers = comparisons.select(own < 0, own, comparisons.select(own < each, numbers, own + total))
    length = casting.cast(count.shared, dtypes.int32)
    return call.unfolded(call(data.stacked, numbers, total), 0, length)


@batches("DynamicStitch")
def _dynamic_stitch(call: Call, indices: list[Batch], data: list[Batch]) -> Tensor:
    slices = [moved(part.stacked, 0, ids.rank) for ids, part in zip(indices, data)]
    return moved(call([ids.shared for ids in indices], slices), 1, 0)
