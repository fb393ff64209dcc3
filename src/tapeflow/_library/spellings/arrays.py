"""Older spellings of the ops that make, join, index and rearrange tensors."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, INDICES, INDICES_32, INDICES_64, NUMBERS, DType, int32
from tapeflow._core.op import Op, composed_op, op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.static import checked_axis, known_ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._library.spellings import check_dims
from tapeflow._ops import (
    blocks,
    casting,
    comparisons,
    counting,
    creation,
    diagonals,
    gathering,
    joining,
    masking,
    partitions,
    reshaping,
    scattering,
    sizes,
    slicing,
    windows,
)


@composed_op("Empty(shape: int32) -> output: dtype", stateful=True, hints={"init": False})
def _empty(shape: Tensor, *, dtype: DType) -> Tensor:
    return creation.zeros(shape, dtype)


@composed_op("ShapeN(input: N*T) -> output: N*out_type", T=ANY, out_type=INDICES)
def _shape_n(input: list[Tensor], *, out_type: DType = int32) -> list[Tensor]:
    return sizes.shape_n(input, out_type)


@composed_op("Concat(concat_dim: int32, values: N*T) -> output: T", T=ANY)
def _concat(concat_dim: Tensor, values: list[Tensor]) -> Tensor:
    return joining.concat(values, concat_dim)


@composed_op(
    "ConcatOffset(concat_dim: int32, shape: N*shape_type) -> offset: N*shape_type",
    shape_type=INDICES_32,
)
def _concat_offset(concat_dim: Tensor, shape: list[Tensor]) -> list[Tensor]:
    rank = sizes.size(shape[0])
    along = casting.cast(comparisons.equal(creation.range(rank), concat_dim % rank), shape[0].dtype)
    steps = (own * along for own in shape[:-1])
    return list(itertools.accumulate(steps, initial=along * 0))


@composed_op("ParallelConcat(values: N*T) -> output: T", T=ANY)
def _parallel_concat(values: list[Tensor], *, shape: TensorShape) -> Tensor:
    return reshaping.ensure_shape(joining.concat(values, 0), shape)


composed_op("ParallelDynamicStitch(indices: N*int32, data: N*T) -> merged: T", T=ANY)(
    lambda indices, data: partitions.stitch_op(indices, data)
)
composed_op(
    "Gather(params: Tparams, indices: Tindices) -> output: Tparams",
    Tparams=ANY,
    Tindices=INDICES,
    hints={"validate_indices": True},  # they are always checked
)(lambda params, indices: gathering.gather_op(params, indices, 0))


@composed_op("Reverse(tensor: T, dims: bool) -> output: T", T=NUMBERS | dtypes.bool | dtypes.string)
def _reverse(tensor: Tensor, dims: Tensor) -> Tensor:
    check_dims((tensor.ndim,), dims=dims)
    return reshaping.reverse(tensor, masking.where_op(dims)[:, 0])


@composed_op(
    "TensorStridedSliceUpdate(input: T, begin: Index, end: Index, strides: Index, value: T)"
    " -> output: T",
    T=ANY,
    Index=INDICES,
)
@windows.attributes_of(slicing.strided_slice_op.kernel)
def _updated_slice(input: Tensor, *inputs: Tensor, **masks: int) -> Tensor:
    *bounds, value = inputs
    numbers = reshaping.reshape(creation.range(sizes.size(input, dtypes.int64)), sizes.dims(input))
    chosen = slicing.strided_slice_op(numbers, *bounds, **masks)
    value = reshaping.reshape(reshaping.broadcast_to(value, sizes.dims(chosen)), [-1])
    flat = reshaping.reshape(input, [-1]), reshaping.reshape(chosen, [-1, 1])
    return reshaping.reshape(scattering.update_op(*flat, value), sizes.dims(input))


@composed_op(
    "ScatterNdNonAliasingAdd(input: T, indices: Tindices, updates: T) -> output: T",
    T=NUMBERS | dtypes.bool,
    Tindices=INDICES,
)
def _scatter_add(*inputs: Tensor, bad_indices_policy: str = "") -> Tensor:
    return scattering.add_op(*inputs, bad_indices_policy=bad_indices_policy)


def _on_rows(how: str) -> Op:
    return composed_op(f"Inplace{how}(x: T, i: int32, v: T) -> y: T", T=ANY)(
        lambda x, i, v: getattr(scattering, f"{how.lower()}_op")(x, i[:, None], v)
    )


_on_rows("Add")
_on_rows("Sub")
_on_rows("Update")

composed_op("MatrixDiag(diagonal: T) -> output: T", T=ANY)(
    lambda diagonal: diagonals.diag_op(diagonal, 0, -1, -1, creation.zeros((), diagonal.dtype))
)
composed_op("MatrixDiagPart(input: T) -> diagonal: T", T=ANY)(
    lambda input: diagonals.diag_part_op(input, 0, creation.zeros((), input.dtype))
)
composed_op("MatrixSetDiag(input: T, diagonal: T) -> output: T", T=ANY)(
    lambda input, diagonal: diagonals.set_diag_op(input, diagonal, 0)
)
composed_op(
    "MatrixDiagV2(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T)"
    " -> output: T",
    T=ANY,
)(lambda *inputs: diagonals.diag_op(*inputs, align="LEFT_LEFT"))
composed_op("MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> diagonal: T", T=ANY)(
    lambda *inputs: diagonals.diag_part_op(*inputs, align="LEFT_LEFT")
)
composed_op("MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> output: T", T=ANY)(
    lambda *inputs: diagonals.set_diag_op(*inputs, align="LEFT_LEFT")
)


@composed_op(
    "SpaceToBatch(input: T, paddings: Tpaddings) -> output: T", T=ANY, Tpaddings=INDICES_32
)
def _space_to_batch(input: Tensor, paddings: Tensor, *, block_size: int) -> Tensor:
    check_dims((None,) * 4, input=input)
    return blocks.space_to_batch_op(input, [block_size] * 2, paddings)


@composed_op("BatchToSpace(input: T, crops: Tidx) -> output: T", T=ANY, Tidx=INDICES_32)
def _batch_to_space(input: Tensor, crops: Tensor, *, block_size: int) -> Tensor:
    check_dims((None,) * 4, input=input)
    return blocks.batch_to_space_op(input, [block_size] * 2, crops)


def _places(axes: str, among: str) -> Tensor:
    if sorted(axes) != sorted(among) or len(set(axes)) < len(axes):
        raise errors.invalid(f"the formats {axes!r} and {among!r} must name the same axes once.")
    return as_tensor([among.index(axis) for axis in axes])


@composed_op("DataFormatDimMap(x: T) -> y: T", T=INDICES_32)
def _map_axes(x: Tensor, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Tensor:
    places = casting.cast(_places(src_format, dst_format), x.dtype)
    return gathering.gather(places, x % len(src_format))


@composed_op("DataFormatVecPermute(x: T) -> y: T", T=INDICES_32)
def _permute_sizes(x: Tensor, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Tensor:
    formats = [dst_format, src_format]
    if x.shape[0] == len(src_format) - 2:  # only the spatial sizes
        formats = [name.replace("N", "").replace("C", "") for name in formats]
    check_dims((len(formats[0]), 2)[: x.ndim], x=x)
    return gathering.gather(x, _places(*formats))


@composed_op("ListDiff(x: T, y: T) -> out: T, idx: out_idx", T=ANY, out_idx=INDICES)
def _list_diff(x: Tensor, y: Tensor, *, out_idx: DType = int32) -> list[Tensor]:
    check_dims((None,), x=x, y=y)
    numbers = counting.unique(joining.concat([y, x], 0)).idx[sizes.size(y) :]
    kept = masking.where_op(numbers >= sizes.size(counting.unique(y).y))[:, 0]
    return [gathering.gather(x, kept), casting.cast(kept, out_idx)]


@op(
    "UniqueWithCountsV2(x: T, axis: Taxis) -> y: T, idx: out_idx, count: out_idx",
    T=ANY,
    Taxis=INDICES_64,
    out_idx=INDICES,
    check_eagerly=True,
    differentiable=False,
)
def unique_slices_op(x: Array, axis: Array, *, out_idx: DType = int32) -> list[Array]:
    along = axis.item() if axis.size else 0
    slices = np.moveaxis(x, along, 0)
    codes = counting.unique_op.kernel(slices.ravel())[1].reshape(slices.shape)
    seen: dict[bytes, int] = {}
    idx = np.array([seen.setdefault(code.tobytes(), len(seen)) for code in codes], int)
    _, first, count = np.unique(idx, return_index=True, return_counts=True)
    return [x.take(first, along), idx, count]


@unique_slices_op.shape
def _unique_slices_shape(x: Tensor, axis: Tensor, **_: Any) -> list[Dims]:
    name, axes, dims = "UniqueV2", known_ints(axis), x._dims
    if axes is None or dims is None:
        return [dims and (None,) * len(dims), (None,), (None,)]
    if axis.ndim != 1 or len(axes) > 1 or (not axes and len(dims) != 1):
        raise errors.invalid(f"{name}: `axis` is {axes}, but must list one axis of {x.shape}.")
    along = checked_axis(name, axes[0] if axes else 0, len(dims))
    return [(*dims[:along], None, *dims[along + 1 :]), (dims[along],), (None,)]


@composed_op(
    "UniqueV2(x: T, axis: Taxis) -> y: T, idx: out_idx", T=ANY, Taxis=INDICES_64, out_idx=INDICES
)
def _unique_slices(x: Tensor, axis: Tensor, *, out_idx: DType = int32) -> list[Tensor]:
    return unique_slices_op(x, axis, out_idx=out_idx)[:2]
