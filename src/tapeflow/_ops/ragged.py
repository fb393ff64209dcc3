"""Ops on the parts of ragged tensors: nested row splits, outermost first, and flat values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY, INDICES, INDICES_64, DType, TypeSet
from tapeflow._core.op import op
from tapeflow._core.static import broadcast_dims, known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import creation, lengths, reshaping, rows, segments, sequences, sizes


def splits_of(row_lengths: Any) -> Array:
    splits = np.zeros(len(row_lengths) + 1, np.int64)
    np.cumsum(row_lengths, out=splits[1:])
    return splits


def uniform_splits(shape: Sequence[int]) -> list[Array]:
    """Returns the nested splits that describe a dense shape."""
    return [np.arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]


def offsets_in_rows(splits: Array) -> Array:
    """Returns each value's position in its row."""
    return np.arange(splits[-1]) - np.repeat(splits[:-1], np.diff(splits))


def check_splits(op_name: str, nested_splits: Sequence[Array], values: Array) -> None:
    """Refuses splits that do not cut the level below them into rows."""
    if values.ndim == 0:
        raise errors.invalid(f"{op_name}: a ragged tensor's values cannot be a scalar.")
    count = len(values)
    for splits in reversed(nested_splits):
        sequences.check_splits(op_name, splits, count)
        count = len(splits) - 1


def _with_rows(values: Tensor) -> Dims:
    """Returns the shape of some rows of `values`."""
    return None if values._dims is None else (None, *values._dims[1:])


_STEPPED = TypeSet(dtypes.bfloat16, dtypes.float32, dtypes.float64, INDICES, default=dtypes.int32)


@op(
    "RaggedRange(starts: T, limits: T, deltas: T) -> rt_nested_splits: Tsplits, rt_dense_values: T",
    T=_STEPPED,
    Tsplits=INDICES_64,
    check_eagerly=True,
    differentiable=False,
)
def range_op(starts: Array, limits: Array, deltas: Array, *, Tsplits: DType = dtypes.int64) -> Any:
    if not deltas.all():
        raise errors.invalid("RaggedRange: `deltas` must not hold 0.")
    starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
    if starts.dtype.kind == "i":
        counts = np.maximum(-((starts.astype(np.int64) - limits) // deltas), 0)
    else:
        counts = np.maximum(np.ceil((limits - starts) / deltas), 0)
    if not counts.sum(dtype=np.float64) <= Tsplits.max:
        raise errors.invalid(
            f"RaggedRange: the ranges hold more values than {Tsplits.name} counts."
        )
    counts = counts.astype(np.int64)
    splits = splits_of(counts)
    return splits, np.repeat(starts, counts) + offsets_in_rows(splits) * np.repeat(deltas, counts)


@range_op.shape
def _range_shape(starts: Tensor, limits: Tensor, deltas: Tensor, **_: Any) -> list[Dims]:
    shapes = [x._dims for x in (starts, limits, deltas)]
    if any(len(dims or ()) > 1 for dims in shapes) or len(set(shapes) - {None, (), (None,)}) > 1:
        raise errors.invalid(
            f"RaggedRange: the inputs must be scalars or vectors of one length, not {shapes}."
        )
    common = broadcast_dims("RaggedRange", *shapes)
    count = None if common is None else (*common, 1)[0]
    return [(None if count is None else count + 1,), (None,)]


@op(
    """RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues,
    indices: Tindices) -> output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits,
    output_dense_values: Tvalues""",
    Tvalues=ANY,
    Tindices=INDICES,
    Tsplits=INDICES_64,
    check_eagerly=True,
)
def gather_op(
    nested: list[Array], values: Array, indices: Array, *, OUTPUT_RAGGED_RANK: int
) -> Any:
    check_splits("RaggedGather", nested, values)
    rows.check_range("RaggedGather", "indices", indices, len(nested[0]) - 1)
    shape, chosen = indices.shape, indices.ravel()
    found = uniform_splits(shape)
    for splits in nested:
        starts = splits[chosen]
        counts = splits[chosen + 1] - starts
        found.append(splits_of(counts))
        chosen = np.arange(found[-1][-1]) + np.repeat(starts - found[-1][:-1], counts)
    return *found[not shape :], values.take(chosen, 0)


@gather_op.shape
def _gather_shape(
    nested: list[Tensor], values: Tensor, indices: Tensor, *, OUTPUT_RAGGED_RANK: int
) -> list[Dims]:
    if indices.ndim not in (None, OUTPUT_RAGGED_RANK - len(nested) + 1):
        raise errors.invalid(
            f"RaggedGather: indices of shape {indices.shape} into {len(nested)} ragged dimensions "
            f"do not give {OUTPUT_RAGGED_RANK}."
        )
    count = indices.shape[0] if indices.ndim else None
    splits: list[Dims] = [(None if count is None else count + 1,), *[(None,)] * OUTPUT_RAGGED_RANK]
    return [*splits[:OUTPUT_RAGGED_RANK], _with_rows(values)]


@gather_op.gradient("params_dense_values")
def _gather_gradient(
    grads: list[Tensor],
    params_nested_splits: list[Tensor],
    params_dense_values_shape: Any,
    indices: Tensor,
    attrs: Any,
) -> Tensor:
    count = params_dense_values_shape[0]
    origins = gather_op(params_nested_splits, creation.range(count), indices, **attrs)[-1]
    return segments.unsorted_segment_sum(grads[-1], origins, count)


def _as_splits(partitions: list[Array], kinds: tuple[str, ...]) -> list[Array]:
    """Returns nested row splits, given those or a first size and then nested row ids."""
    if set(kinds) == {"ROW_SPLITS"}:
        return partitions
    count, nested = int(partitions[0]), []
    for kind, part in zip(kinds[1:], partitions[1:]):
        if kind == "VALUE_ROWIDS":
            if (part[1:] < part[:-1]).any():
                raise errors.invalid(f"RaggedTensorToTensor: the row ids {part} are not sorted.")
            rows.check_range("RaggedTensorToTensor", "row ids", part, count)
            part = splits_of(np.bincount(part, minlength=count))
        nested.append(part)
        count = int(part[-1])
    return nested


def coordinates(nested: Sequence[Array]) -> list[Array]:
    """Returns, for each partitioned axis and the first, where every flat value lies on it."""
    found = [np.arange(len(nested[0]) - 1)]
    for splits in nested:
        counts = np.diff(splits)
        found = [*(np.repeat(column, counts) for column in found), offsets_in_rows(splits)]
    return found


def _bounds(nested: Sequence[Array], values: Array) -> list[int]:
    widest = [int(np.diff(splits).max(initial=0)) for splits in nested]
    return [len(nested[0]) - 1, *widest, *values.shape[1:]]


@op(
    """RaggedTensorToTensor(shape: Tshape, values: T, default_value: T,
    row_partition_tensors: num_row_partition_tensors*Tindex) -> result: T""",
    T=ANY,
    Tindex=INDICES,
    Tshape=INDICES,
    check_eagerly=True,
)
def to_tensor_op(
    shape: Array,
    values: Array,
    default_value: Array,
    partitions: list[Array],
    *,
    row_partition_types: tuple[str, ...],
) -> Array:
    nested = _as_splits(partitions, row_partition_types)
    check_splits("RaggedTensorToTensor", nested, values)
    bounds, depth = _bounds(nested, values), len(nested) + 1
    wanted = np.where(shape < 0, bounds, shape).tolist()
    result = np.full(wanted, default_value, values.dtype)
    kept: Any = [slice(min(sizes)) for sizes in zip(bounds, wanted)]
    if depth == 2 and wanted[0] == bounds[0] and wanted[1] >= bounds[1]:  # the usual padding
        is_value = np.arange(wanted[1]) < np.diff(nested[0])[:, None]
        result[(is_value, *kept[2:])] = values[(slice(None), *kept[2:])]
        return result
    places = coordinates(nested)
    fits = np.all([place < size for place, size in zip(places, wanted)], 0)
    result[(*(place[fits] for place in places), *kept[depth:])] = values[(fits, *kept[depth:])]
    return result


@to_tensor_op.shape
def _to_tensor_shape(
    shape: Tensor,
    values: Tensor,
    default_value: Tensor,
    partitions: list[Tensor],
    *,
    row_partition_types: tuple[str, ...],
) -> Dims:
    name, kinds = "RaggedTensorToTensor", row_partition_types
    by_ids = kinds[:1] == ("FIRST_DIM_SIZE",) and len(kinds) > 1
    allowed = {"ROW_SPLITS", "VALUE_ROWIDS"} if by_ids else {"ROW_SPLITS"}
    if len(kinds) != len(partitions) or not set(kinds[by_ids:]) <= allowed:
        raise errors.invalid(f"{name}: {kinds} does not describe {len(partitions)} row partitions.")
    wanted = None if shape.ndim in (0, None) else known_sizes(name, "shape", shape)
    if values._dims is None:
        return wanted and tuple(None if size == -1 else size for size in wanted)
    if (default_value.ndim or 0) >= len(values._dims):
        raise errors.invalid(
            f"{name}: a `default_value` of shape {default_value.shape} does not broadcast to the "
            f"shape of a value, {values.shape[1:]}."
        )
    count = None if by_ids or partitions[0].ndim != 1 else partitions[0].shape[0]
    own = (count and count - 1, *[None] * (len(kinds) - by_ids), *values._dims[1:])
    if wanted is None:
        return own if shape.ndim == 0 else (None,) * len(own)
    if len(wanted) != len(own):
        raise errors.invalid(f"{name}: `shape` is {list(wanted)}, but the rank is {len(own)}.")
    return tuple(mine if size == -1 else size for mine, size in zip(own, wanted))


@to_tensor_op.gradient("values")
def _to_tensor_gradient(
    grad: Tensor, values_shape: Any, row_partition_tensors: list[Tensor], attrs: Any
) -> Tensor:
    kinds, count = attrs["row_partition_types"], values_shape[0]
    outer = sizes.shape(grad)[: len(kinds) + (kinds[0] != "FIRST_DIM_SIZE")]
    origins = to_tensor_op(outer, creation.range(count), -1, row_partition_tensors, **attrs)
    found = segments.unsorted_segment_sum(grad, origins, count)
    if isinstance(values_shape, Tensor) or len(values_shape) == 1:
        return reshaping.reshape(found, values_shape)
    return lengths.resized(found, values_shape[1:])


@to_tensor_op.gradient("default_value")
def _no_gradient(grad: Tensor) -> None:
    return None


@op(
    """RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T) ->
    sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64""",
    T=ANY,
    Tsplits=INDICES_64,
)
def to_sparse_op(nested: list[Array], values: Array) -> Any:
    check_splits("RaggedTensorToSparse", nested, values)
    first, *inner = np.indices(values.shape).reshape(values.ndim, -1)
    columns = [*(column[first] for column in coordinates(nested)), *inner]
    return np.stack(columns, 1), values.ravel(), _bounds(nested, values)


@to_sparse_op.shape
def _to_sparse_shape(nested: list[Tensor], values: Tensor) -> list[Dims]:
    rank = None if values.ndim is None else values.ndim + len(nested)
    count = values.shape.num_elements()
    return [(count, rank), (count,), (rank,)]


@to_sparse_op.gradient("rt_dense_values")
def _to_sparse_gradient(grads: list[Tensor], rt_dense_values_shape: Any) -> Tensor:
    return reshaping.reshape(grads[1], rt_dense_values_shape)
