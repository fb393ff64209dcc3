"""Picking slices of a tensor by index."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, INDICES
from tapeflow._core.op import op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import checked_axis, fixed_ints, fixed_shape, get_static_value, known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    indexed_slices,
    joining,
    primitives,
    reshaping,
    rows,
    scattering,
    segments,
    sizes,
)


def _checked_axes(
    op_name: str,
    params: tuple[int | None, ...],
    indices: tuple[int | None, ...],
    axis: int,
    batch_dims: int,
) -> tuple[int, int]:
    """Returns `axis` and `batch_dims`, counted from the front."""
    axis = checked_axis(op_name, axis, len(params))
    if batch_dims == 0:
        return axis, 0
    batch = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, len(indices)):
        raise errors.invalid(
            f"{op_name}: `batch_dims` is {batch_dims}, but may pass neither `axis`, {axis}, nor "
            f"the rank of `indices`, {len(indices)}."
        )
    if not rows.fit(params[:batch], indices[:batch]):
        raise errors.invalid(
            f"{op_name}: `params` and `indices` must agree on {batch} batch axes, but have shapes "
            f"{list(params)} and {list(indices)}."
        )
    return axis, batch


def _row_numbers(slabs: Tensor, size: Any, indices: Tensor, batch: Any, outer: Any) -> Tensor:
    """Returns the [batch, outer, count] rows to pick from `slabs`, of `size` rows each."""
    count = sizes.count(sizes.dims(indices)) // _at_least_one(batch)
    picks = reshaping.reshape(casting.cast(indices, dtypes.int64), [batch, 1, count])
    stride = size if isinstance(size, int) else casting.cast(size, dtypes.int64)
    return reshaping.reshape(slabs, [batch, outer, 1]) * stride + picks


def _at_least_one(size: Any) -> Any:
    return max(size, 1) if isinstance(size, int) else comparisons.select(size > 0, size, 1)


def gather_array(op_name: str, params: Array, indices: Array, axis: int, batch_dims: int) -> Any:
    axis, batch_dims = _checked_axes(op_name, params.shape, indices.shape, axis, batch_dims)
    rows.check_range(op_name, "indices", indices, params.shape[axis])
    if batch_dims == 0:
        # `take` is the faster, but would first copy all of a strided array.
        if params.flags.c_contiguous:
            return params.take(indices, axis)
        return params[(slice(None),) * axis + (indices,)]
    picks = indices.shape[batch_dims:]
    shape = params.shape[:axis] + (1,) * len(picks)
    grid = np.indices(shape, sparse=True)[:axis]
    return params[(*grid, np.expand_dims(indices, tuple(range(batch_dims, axis))))]


def gather_dims(op_name: str, params: Dims, indices: Dims, axis: int, batch_dims: int) -> Dims:
    if params is None or indices is None:
        return None
    axis, batch_dims = _checked_axes(op_name, params, indices, axis, batch_dims)
    batch = [own if own is not None else other for own, other in zip(params, indices[:batch_dims])]
    return (*batch, *params[batch_dims:axis], *indices[batch_dims:], *params[axis + 1 :])


def gather_gradient(grad: Tensor, shape: Any, indices: Tensor, axis: Any, batch_dims: int) -> Any:
    """Returns the gradient for `params` of this shape, as IndexedSlices if whole rows were read."""
    if isinstance(axis, Tensor) or (isinstance(shape, Tensor) and axis < 0):
        shape = as_tensor(shape, dtypes.int32)
        axis = casting.cast(axis, dtypes.int32) % sizes.size(shape)
    elif axis < 0:
        axis += len(shape)
    if isinstance(axis, int) and axis == 0:
        count = sizes.count(sizes.dims(indices))
        tail = shape[1:]
        flat = joining.concat([[count], tail], 0) if isinstance(tail, Tensor) else (count, *tail)
        return indexed_slices.IndexedSlices(
            reshaping.reshape(grad, flat),
            reshaping.reshape(indices, [count]),
            as_tensor(shape, dtypes.int32),
        )
    batch = sizes.count(sizes.dims(indices)[:batch_dims])
    slabs, size, inner = sizes.count(shape[:axis]), shape[axis], sizes.count(shape[axis + 1 :])
    starts = casting.cast(creation.range(slabs), dtypes.int64)
    numbers = _row_numbers(starts, size, indices, batch, slabs // _at_least_one(batch))
    slices = reshaping.reshape(grad, (*sizes.dims(numbers), inner))
    return reshaping.reshape(segments.unsorted_segment_sum(slices, numbers, slabs * size), shape)


def lower_gather(params: Tensor, indices: Tensor, axis: int, batch_dims: int) -> Tensor:
    shape, picks = fixed_shape(params), fixed_shape(indices)
    axis, batch_dims = _checked_axes("GatherV2", shape, picks, axis, batch_dims)
    numbers = rows.in_range(indices, shape[axis])
    if axis:
        batch, outer = math.prod(shape[:batch_dims]), math.prod(shape[batch_dims:axis])
        slabs = primitives.iota(size=batch * outer)
        numbers = _row_numbers(slabs, shape[axis], numbers, batch, outer)
    taken = rows.take(params, axis + 1, numbers)
    return primitives.reshape(taken, shape[:axis] + picks[batch_dims:] + shape[axis + 1 :])


@op(
    "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> output: Tparams",
    Tparams=ANY,
    Tindices=INDICES | dtypes.int16,
    Taxis=INDICES,
    moves_data=True,
)
def gather_op(params: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Any:
    return gather_array("GatherV2", params, indices, axis.item(), batch_dims)


@gather_op.shape
def _gather_shape(params: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Dims:
    along = known_int("GatherV2", "axis", axis)
    if along is not None:
        return gather_dims("GatherV2", params._dims, indices._dims, along, batch_dims)
    dims = gather_dims("GatherV2", params._dims, indices._dims, -1, batch_dims)
    return None if dims is None else (None,) * len(dims)


@gather_op.gradient("params")
def _gather_gradient(
    grad: Tensor, params_shape: Any, indices: Tensor, axis: Tensor, batch_dims: int
) -> Any:
    along = known_int("GatherV2", "axis", axis)
    return gather_gradient(
        grad, params_shape, indices, axis if along is None else along, batch_dims
    )


@gather_op.lowering
def _gather_lowering(params: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Tensor:
    return lower_gather(params, indices, fixed_ints(axis)[0], batch_dims)


@overloadable
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """Returns params[..., indices, ...] along `axis`, separately for each of a batch.

    The shape is params.shape[:axis] + indices.shape[batch_dims:] + params.shape[axis + 1:].
    Indices are always checked.
    """
    axis = batch_dims if axis is None else axis
    if get_static_value(axis) != 0:
        return gather_op(params, indices, axis, batch_dims=batch_dims)
    # TensorFlow disregards `batch_dims` when the axis is 0.
    if hasattr(params, "sparse_read"):
        return params.sparse_read(indices)
    return gather_op(params, indices, axis)


def gather_nd_array(op_name: str, params: Array, indices: Array, policy: str) -> Array:
    tail = rows.slice_dims(op_name, params.shape, indices.shape)
    numbers = rows.numbered(op_name, indices, params.shape, policy)
    found = numbers >= 0
    if indices.shape[-1] and found.all():
        return params[(*np.moveaxis(indices, -1, 0), ...)]
    result = rows.blank(numbers.shape + tail, params.dtype)
    result[found] = params[(*indices[found].T, ...)]
    return result


def gather_nd_dims(op_name: str, params: Dims, indices: Dims) -> Dims:
    tail = rows.slice_dims(op_name, params, indices)
    return None if tail is None or indices is None else indices[:-1] + tail


def gather_nd_gradient(grad: Tensor, shape: Any, indices: Tensor, policy: str) -> Any:
    if indices.ndim == 2 and indices.shape[1] == 1 and policy != "IGNORE":
        numbers = reshaping.squeeze(indices, [1])
        return indexed_slices.IndexedSlices(grad, numbers, as_tensor(shape, dtypes.int32))
    if (indices.ndim or 0) < 2:  # a scatter needs a list of indices
        indices, grad = reshaping.expand_dims(indices, 0), reshaping.expand_dims(grad, 0)
    if indices.dtype is dtypes.int16:  # too narrow for the shape
        indices = casting.cast(indices, dtypes.int32)
    shape = casting.cast(as_tensor(shape, indices.dtype), indices.dtype)
    return scattering.scatter_nd(indices, grad, shape, policy)


def lower_gather_nd(params: Tensor, indices: Tensor, policy: str) -> Tensor:
    shape, depth = fixed_shape(params), fixed_shape(indices)[-1]
    numbers = rows.lowered_numbers(indices, shape, policy)
    taken = rows.take(params, depth, numbers)
    if policy != "IGNORE":
        return taken
    found = primitives.reshape(numbers >= 0, fixed_shape(numbers) + (1,) * (len(shape) - depth))
    return comparisons.select(found, taken, rows.filled((), 0, params.dtype))


@op(
    "GatherNd(params: Tparams, indices: Tindices) -> output: Tparams",
    Tparams=ANY,
    Tindices=INDICES | dtypes.int16,
)
def gather_nd_op(params: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    return gather_nd_array("GatherNd", params, indices, bad_indices_policy)


@gather_nd_op.shape
def _gather_nd_shape(params: Tensor, indices: Tensor, *, bad_indices_policy: str) -> Dims:
    rows.ignores_bad_indices("GatherNd", bad_indices_policy)
    return gather_nd_dims("GatherNd", params._dims, indices._dims)


@gather_nd_op.gradient("params")
def _gather_nd_gradient(
    grad: Tensor, params_shape: Any, indices: Tensor, bad_indices_policy: str
) -> Any:
    return gather_nd_gradient(grad, params_shape, indices, bad_indices_policy)


@gather_nd_op.lowering
def _gather_nd_lowering(params: Tensor, indices: Tensor, *, bad_indices_policy: str) -> Tensor:
    return lower_gather_nd(params, indices, bad_indices_policy)


def with_batch_coordinates(indices: Tensor, batch_dims: int) -> Tensor:
    """Puts each tuple of coordinates behind its own position along the first `batch_dims` axes."""
    if indices.ndim is None:
        raise ValueError("Indexing with batch axes needs to know the rank of `indices`.")
    shape = (*sizes.dims(indices)[:-1], 1)
    columns = []
    for axis, size in enumerate(shape[:batch_dims]):
        counted = casting.cast(creation.range(size), indices.dtype)
        upright = reshaping.reshape(counted, (size, *[1] * (len(shape) - axis - 1)))
        columns.append(reshaping.broadcast_to(upright, shape))
    return joining.concat([*columns, indices], -1)


@overloadable
def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """Returns the slices of `params` at the coordinates along the last axis of `indices`.

    With the policy "IGNORE", coordinates outside the tensor give zeros.
    """
    batch_dims = int(batch_dims)
    if batch_dims:
        params, indices = as_tensor(params), as_tensor(indices)
        ranks = [tensor.ndim for tensor in (params, indices) if tensor.ndim is not None]
        if batch_dims < 0 or any(batch_dims >= rank for rank in ranks):
            raise ValueError(
                f"gather_nd: `batch_dims` is {batch_dims}, but must lie from 0 to below the ranks "
                f"of `params` and `indices`, of shapes {params.shape} and {indices.shape}."
            )
        if not params.shape[:batch_dims].is_compatible_with(indices.shape[:batch_dims]):
            raise errors.invalid(
                f"gather_nd: `params` and `indices` must agree on {batch_dims} batch axes, but "
                f"have shapes {params.shape} and {indices.shape}."
            )
        indices = with_batch_coordinates(indices, batch_dims)
    elif hasattr(params, "gather_nd") and not bad_indices_policy:
        return params.gather_nd(indices)
    return gather_nd_op(params, indices, bad_indices_policy=bad_indices_policy)
