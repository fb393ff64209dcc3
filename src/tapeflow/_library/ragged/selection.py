"""Choosing rows and values of ragged tensors by index or by mask."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library import ordering
from tapeflow._library.ragged import broadcasting, layout
from tapeflow._library.ragged.partition import Partition, length_of, require
from tapeflow._library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, nested, positive_axis
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    gathering,
    joining,
    masking,
    ragged,
    reshaping,
    sizes,
)


def take(x: Any, indices: Any) -> Any:
    """Returns the rows of `x` at `indices`. Either may be ragged."""
    if isinstance(indices, RaggedTensor):
        return indices.with_flat_values(take(x, indices.flat_values))
    if not isinstance(x, RaggedTensor):
        return gathering.gather(x, indices)
    if indices.ndim is None:
        raise ValueError("gather: the rank of indices into a ragged tensor must be known.")
    if indices.ndim == 0:
        return take(x, indices[None]).values
    if indices.ndim > 1:
        return take(x, layout.partitioned(indices, indices.ndim - 1, x.row_splits.dtype))
    *splits, values = ragged.gather_op(
        x.nested_row_splits, x.flat_values, indices, OUTPUT_RAGGED_RANK=x.ragged_rank
    )
    return nested(values, [Partition(new, old.width) for new, old in zip(splits, x._partitions)])


def _located(rows: Partition, which: Any, columns: Any) -> Any:
    """Returns the positions among all the values of these columns of the rows `which`."""
    starts, lengths = (gathering.gather(x, which) for x in (rows.splits[:-1], rows.lengths()))
    columns = casting.cast(columns, rows.dtype)
    fits = (columns >= 0) & (columns < lengths)
    require(getattr(fits, "flat_values", fits), "gather: an index lies outside its row.")
    return columns + starts


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Any:
    indices = as_ragged_or_tensor(indices)
    if batch_dims != indices.shape.rank:
        batch_dims = positive_axis(batch_dims, indices.shape.rank)
    axis = batch_dims if axis is None else axis
    if not (isinstance(axis, int) and axis == 0):
        params = as_ragged_or_tensor(params)
        axis = positive_axis(axis, params.shape.rank)
    if axis < batch_dims:
        raise ValueError(f"gather: `axis`, {axis}, must be at least `batch_dims`, {batch_dims}.")
    keeps_widths = isinstance(indices, RaggedTensor)
    if axis == 0:
        found = take(params, indices)
        return found if keeps_widths else layout.loosened(found)
    if not batch_dims and axis > layout.depth_of(params) and isinstance(indices, Tensor):
        inner = gathering.gather(params.flat_values, indices, axis=axis - params.ragged_rank)
        return params.with_flat_values(inner)
    dtype = layout.splits_dtype([params, indices])
    params = layout.partitioned(params, axis, dtype)
    *outer, rows = params._partitions[:axis]
    if batch_dims:
        problem = "gather: `params` and `indices` differ in their batch dimensions."
        indices = layout.partitioned(indices, batch_dims - 1, dtype)
        require(params.nrows() == layout.row_count(indices, dtype), problem)
        for own in outer[: batch_dims - 1]:
            own.require_same(indices._partition, problem)
            indices = indices.values
    else:
        indices = layout.expand_dims(indices, 0)
        indices = take(indices, creation.zeros([params.nrows()], dtype))
    for own in outer[max(batch_dims - 1, 0) :]:
        indices = take(indices, own.ids())
    which = reshaping.reshape(creation.range(rows.count()), [-1, *[1] * (indices.shape.rank - 1)])
    found = take(layout.merged(params, 0, axis), _located(rows, which, indices))
    found = nested(layout.partitioned(found, 0, dtype), outer)
    return found if keeps_widths else layout.loosened(found)


def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: Any = None, bad_indices_policy: str = ""
) -> Any:
    if batch_dims or bad_indices_policy not in ("", "DEFAULT", "ERROR"):
        raise ValueError("gather_nd: ragged tensors allow no `batch_dims` or `bad_indices_policy`.")
    indices = as_ragged_or_tensor(indices)
    flat = getattr(indices, "flat_values", indices)
    if not indices.shape.rank or flat.shape[-1] is None or indices.shape[-1] is None:
        raise ValueError(f"gather_nd: the last size of `indices`, {indices.shape}, must be known.")
    if isinstance(indices, RaggedTensor):
        flat = reshaping.reshape(flat, [-1, indices.shape[-1]]) if flat.ndim == 1 else flat
        outer = indices._partitions[: indices.shape.rank - 2]
        return nested(gathering.gather_nd(params, flat), outer)
    if indices.shape[-1] > (params.shape.rank or indices.shape[-1]):
        raise ValueError(f"gather_nd: {indices.shape[-1]} coordinates into shape {params.shape}.")
    dtype, params = params.row_splits.dtype, layout.expand_dims(params, 0)
    places = creation.zeros(sizes.dims(indices)[:-1], dtype)
    for column in joining.unstack(indices, axis=-1):
        params = layout.partitioned(params, 1, dtype)
        places, params = _located(params._partition, places, column), params.values
    return take(params, places)


def _chosen(mask: Tensor) -> Tensor:
    return masking.where_op(mask)[:, 0]


def leading_axes(caller: str, data: Any, other: Any) -> tuple[list[Partition], Any, Tensor]:
    """Returns the rows of `other`, whose shape starts that of `data`, and the values of both."""
    if not other.shape.rank or other.shape.rank > (data.shape.rank or other.shape.rank):
        raise ValueError(
            f"{caller}: the shape {other.shape} must have a known rank of at least 1, and be the "
            f"start of the data's shape, {data.shape}."
        )
    problem = f"{caller}: the shape {other.shape} is not the start of the data's, {data.shape}."
    dtype, outer = layout.splits_dtype([data, other]), []
    for _ in range(other.shape.rank - 1):
        data, other = (layout.partitioned(x, 1, dtype) for x in (data, other))
        data._partition.require_same(other._partition, problem)
        outer.append(Partition(data.row_splits))
        data, other = data.values, other.values
    require(layout.row_count(data, dtype) == length_of(other, dtype), problem)
    return outer, data, other


def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Any:
    """Drops the items where `mask` is false. Unlike in `tf.boolean_mask`, every axis remains."""
    data, mask = as_ragged_or_tensor(data), as_ragged_or_tensor(mask, dtypes.bool)
    if not mask.dtype.is_bool:
        raise TypeError(f"boolean_mask: `mask` must have dtype bool, not {mask.dtype.name}.")
    outer, data, mask = leading_axes("boolean_mask", data, mask)
    if outer:
        kept_before = Partition.from_lengths(casting.cast(mask, outer[-1].dtype)).splits
        outer[-1] = Partition(gathering.gather(kept_before, outer[-1].splits))
    return nested(take(data, _chosen(mask)), outer)


def flattening_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Any:
    if axis:
        raise ValueError("boolean_mask: a ragged tensor is masked from axis 0 on.")
    mask = as_ragged_or_tensor(mask, dtypes.bool)
    return layout.merged(boolean_mask(tensor, mask), 0, mask.shape.rank - 1)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("tf.where needs both of `x` and `y`, or neither.")
    if x is None:
        entries = condition.to_sparse()
        return gathering.gather(entries.indices, _chosen(entries.values))
    hint = getattr(x, "dtype", getattr(y, "dtype", None))
    hint = hint if isinstance(hint, dtypes.DType) else None
    operands = [as_ragged_or_tensor(condition), *(as_ragged_or_tensor(z, hint) for z in (x, y))]
    return broadcasting.apply("where", comparisons.select, operands)


def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: Any, name: str | None = None
) -> RaggedTensor:
    """Returns a row for each partition, which holds the slices of `data` that have its number."""
    data, partitions = as_ragged_or_tensor(data), as_ragged_or_tensor(partitions)
    if partitions.shape.rank == 0:
        data, partitions = layout.expand_dims(data, 0), partitions[None]
    is_ragged = isinstance(data, RaggedTensor) or isinstance(partitions, RaggedTensor)
    dtype = layout.splits_dtype([data, partitions]) if is_ragged else partitions.dtype
    _, data, numbers = leading_axes("stack_dynamic_partitions", data, partitions)
    count = casting.cast(num_partitions, numbers.dtype)
    require((numbers >= 0) & (numbers < count), "`partitions` must lie in [0, num_partitions).")
    order = ordering.argsort(numbers, stable=True)
    rows = Partition.from_ids(casting.cast(gathering.gather(numbers, order), dtype), count)
    return RaggedTensor(layout.partitioned(take(data, order), 0, dtype), rows)


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: Any = None) -> Any:
    return list(stack_dynamic_partitions(data, partitions, num_partitions))
