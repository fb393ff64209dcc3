"""Ops that move a sparse tensor's entries. Its parts are `indices`, `values` and a dense shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY, INDICES
from tapeflow._core.op import op
from tapeflow._core.static import checked_axis, known_shape, known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import creation, gathering, joining, reductions, reshaping, segments, sizes


def check_entries(op_name: str, indices: Array, values: Array | None, shape: Array) -> None:
    """Refuses parts that do not fit each other, and an index outside the shape."""
    count = indices.shape[:1] if values is None else values.shape
    if shape.ndim != 1 or len(count) != 1 or indices.shape != (*count, len(shape)):
        raise errors.invalid(
            f"{op_name}: indices of shape {list(indices.shape)} do not fit values of shape "
            f"{list(count)} and the dense shape {shape.tolist()}."
        )
    outside = (indices < 0) | (indices >= shape)
    if outside.any():
        at = outside.any(1).argmax()
        raise errors.invalid(
            f"{op_name}: indices[{at}] = {indices[at].tolist()} is out of bounds for the shape "
            f"{shape.tolist()}."
        )


def sort_keys(indices: Array) -> Array:
    """Returns a number for each index, which sorts as the indices do in row-major order."""
    if indices.size == 0:
        return np.zeros(len(indices), np.int64)
    extents = [int(column.max()) + 1 for column in indices.T]
    if math.prod(extents) < 2**63 and indices.min() >= 0:
        return np.ravel_multi_index(tuple(indices.T), extents)
    return np.unique(indices, axis=0, return_inverse=True)[1]


def row_major_order(indices: Array) -> Array:
    return np.argsort(sort_keys(indices), kind="stable")


def entry_dims(indices: Tensor, shape: Tensor, count: int | None = None) -> list[Dims]:
    """Returns the shapes of the three parts of a result whose rank is that of an input."""
    rank = indices.shape[1] if indices.ndim == 2 else None
    rank = shape.shape.num_elements() if rank is None else rank
    return [(count, rank), (count,), (rank,)]


def numbered(indices: Tensor) -> Tensor:
    """Returns values from which an op's result shows where each entry went."""
    return creation.range(sizes.dims(indices)[0])


def returned(grad: Tensor, origins: Tensor, indices: Tensor) -> Tensor:
    """Hands each entry's gradient back to the entry that it came from."""
    return segments.unsorted_segment_sum(grad, origins, sizes.dims(indices)[0])


@op(
    """SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T,
    default_value: T) -> dense: T""",
    T=ANY,
    Tindices=INDICES,
    check_eagerly=True,
)
def to_dense_op(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool = True
) -> Array:
    indices = indices if indices.ndim == 2 else indices.reshape(-1, 1)
    check_entries("SparseToDense", indices, values if values.ndim else None, shape)
    dense = np.full(shape, default, values.dtype)
    keys = indices @ (np.array(dense.strides, np.int64) // dense.itemsize)
    if validate_indices and (wrong := keys[1:] <= keys[:-1]).any():
        at = wrong.argmax() + 1
        fault = "repeated" if keys[at] == keys[at - 1] else "out of order. Use tf.sparse.reorder"
        raise errors.invalid(f"SparseToDense: indices[{at}] = {indices[at].tolist()} is {fault}.")
    dense.reshape(-1)[keys] = values
    return dense


@to_dense_op.shape
def _to_dense_shape(
    indices: Tensor, shape: Tensor, values: Tensor, default: Tensor, **_: Any
) -> Dims:
    if default.ndim:
        raise errors.invalid(f"SparseToDense: `default_value` has shape {default.shape}, not ().")
    return known_shape("SparseToDense", "output_shape", shape)


def _at_entries(grad: Tensor, indices: Tensor) -> Tensor:
    is_matrix = indices.ndim in (2, None)
    return gathering.gather_nd(grad, indices if is_matrix else reshaping.reshape(indices, [-1, 1]))


@to_dense_op.gradient("sparse_values")
def _to_dense_gradient(grad: Tensor, sparse_indices: Tensor, sparse_values_shape: Any) -> Tensor:
    return sizes.unbroadcast(_at_entries(grad, sparse_indices), sparse_values_shape)


@to_dense_op.gradient("default_value")
def _default_gradient(grad: Tensor, sparse_indices: Tensor) -> Tensor:
    return reductions.reduce_sum(grad) - reductions.reduce_sum(_at_entries(grad, sparse_indices))


@op(
    """SparseReorder(input_indices: int64, input_values: T, input_shape: int64) ->
    output_indices: int64, output_values: T""",
    T=ANY,
)
def reorder_op(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    if values.shape != indices.shape[:1] or shape.shape != indices.shape[1:]:
        check_entries("SparseReorder", indices, values, shape)
    order = row_major_order(indices)
    return indices[order], values[order]


@reorder_op.shape
def _reorder_shape(indices: Tensor, values: Tensor, shape: Tensor) -> list[Dims]:
    return [indices._dims, values._dims]


@reorder_op.gradient("input_values")
def _reorder_gradient(grads: list[Tensor], input_indices: Tensor, input_shape: Tensor) -> Tensor:
    _, origins = reorder_op(input_indices, numbered(input_indices), input_shape)
    return returned(grads[1], origins, input_indices)


def resolved(old: Sequence[int], new: Sequence[int]) -> list[int]:
    """Returns a new shape with its -1 worked out."""
    total, rest = math.prod(old), math.prod(size for size in new if size != -1)
    found = [total // max(rest, 1) if size == -1 else size for size in new]
    if list(new).count(-1) > 1 or min(found, default=0) < 0 or math.prod(found) != total:
        raise errors.invalid(f"SparseReshape: the shape {list(old)} cannot become {list(new)}.")
    return found


@op(
    """SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) ->
    output_indices: int64, output_shape: int64""",
    differentiable=False,
)
def reshape_op(indices: Array, shape: Array, new_shape: Array) -> Any:
    check_entries("SparseReshape", indices, None, shape)
    found = resolved(shape.tolist(), new_shape.tolist())
    if not (indices.size and found):
        return np.zeros((len(indices), len(found))), found
    return np.stack(
        np.unravel_index(np.ravel_multi_index(tuple(indices.T), shape), found), 1
    ), found


@reshape_op.shape
def _reshape_shape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> list[Dims]:
    rank = new_shape.shape.num_elements()
    return [(indices.shape[0], rank), (rank,)]


@op(
    """SparseConcat(indices: N*int64, values: N*T, shapes: N*int64) -> output_indices: int64,
    output_values: T, output_shape: int64""",
    T=ANY,
)
def concat_op(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> Any:
    for parts in zip(indices, values, shapes):
        check_entries("SparseConcat", *parts)
    axis = checked_axis("SparseConcat", concat_dim, len(shapes[0]))
    is_joined = np.arange(len(shapes[0])) == axis
    if any(x.shape != is_joined.shape or ((x != shapes[0]) & ~is_joined).any() for x in shapes):
        listed = [x.tolist() for x in shapes]
        raise errors.invalid(f"SparseConcat: the shapes {listed} differ outside axis {axis}.")
    ends = np.cumsum(shapes, 0) * is_joined
    moved = np.concatenate([x + start for x, start in zip(indices, [0, *ends])])
    order = row_major_order(moved)
    return moved[order], np.concatenate(values)[order], np.maximum(shapes[0], ends[-1])


@concat_op.shape
def _concat_shape(indices: list[Tensor], values: Any, shapes: list[Tensor], **_: Any) -> list[Dims]:
    return entry_dims(indices[0], shapes[0])


@concat_op.gradient("values")
def _concat_gradient(
    grads: list[Tensor], indices: list[Tensor], shapes: list[Tensor], attrs: Any
) -> list[Tensor]:
    counts, together = [sizes.dims(x)[0] for x in indices], joining.concat(indices, 0)
    _, origins, _ = concat_op(indices, joining.split(numbered(together), counts), shapes, **attrs)
    return joining.split(returned(grads[1], origins, together), counts)


@op(
    """SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) ->
    output_indices: int64, output_values: T, output_shape: int64""",
    T=ANY,
)
def slice_op(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Any:
    check_entries("SparseSlice", indices, values, shape)
    if not start.shape == size.shape == shape.shape or (start < 0).any() or (size < 0).any():
        raise errors.invalid(
            f"SparseSlice: `start` and `size` need {len(shape)} numbers each, none negative, but "
            f"are {start.tolist()} and {size.tolist()}."
        )
    moved = indices - start
    inside = ((moved >= 0) & (moved < size)).all(1)
    return moved[inside], values[inside], np.clip(shape - start, 0, size)


@slice_op.shape
def _slice_shape(indices: Tensor, values: Tensor, shape: Tensor, *_: Tensor) -> list[Dims]:
    return entry_dims(indices, shape)


@slice_op.gradient("values")
def _slice_gradient(
    grads: list[Tensor], indices: Tensor, shape: Tensor, start: Tensor, size: Tensor
) -> Tensor:
    return returned(grads[1], slice_op(indices, numbered(indices), shape, start, size)[1], indices)


@op(
    """SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) ->
    output_indices: num_split*int64, output_values: num_split*T, output_shape: num_split*int64""",
    T=ANY,
)
def split_op(
    split_dim: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> Any:
    axis = checked_axis("SparseSplit", split_dim.item(), len(shape))
    if not 1 <= num_split <= shape[axis]:
        raise errors.invalid(f"SparseSplit: {shape[axis]} rows do not make {num_split} parts.")
    share, spare = divmod(shape[axis], num_split)
    is_cut, parts = np.arange(len(shape)) == axis, []
    for part in range(num_split):
        start, size = part * share + min(part, spare), share + (part < spare)
        window = start * is_cut, np.where(is_cut, size, shape)
        parts.append(slice_op.kernel(indices, values, shape, *window))
    return [item for column in zip(*parts) for item in column]


@split_op.shape
def _split_shape(
    _: Tensor, indices: Tensor, values: Tensor, shape: Tensor, *, num_split: int
) -> Any:
    return [dims for dims in entry_dims(indices, shape) for _part in range(num_split)]


@split_op.gradient("values")
def _split_gradient(
    grads: list[Tensor], split_dim: Tensor, indices: Tensor, shape: Tensor, num_split: int
) -> Tensor:
    origins = split_op(split_dim, indices, numbered(indices), shape, num_split=num_split)
    pieces = (joining.concat(x[num_split : 2 * num_split], 0) for x in (grads, origins))
    return returned(next(pieces), next(pieces), indices)


@op(
    """SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) ->
    output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64""",
    T=ANY,
    check_eagerly=True,
)
def fill_empty_rows_op(indices: Array, values: Array, dense_shape: Array, default: Array) -> Any:
    check_entries("SparseFillEmptyRows", indices[:, :1], values, dense_shape[:1])
    is_empty = np.bincount(indices[:, 0], minlength=dense_shape[0]) == 0
    added = np.outer(np.flatnonzero(is_empty), np.arange(indices.shape[1]) == 0)
    every = np.concatenate([indices, added])
    order = np.argsort(every[:, 0], kind="stable")
    filled = np.concatenate([values, np.full(len(added), default, values.dtype)])
    return every[order], filled[order], is_empty, np.argsort(order)[: len(values)]


@fill_empty_rows_op.shape
def _fill_shape(indices: Tensor, values: Tensor, dense_shape: Tensor, default: Tensor) -> Any:
    name = "SparseFillEmptyRows"
    if default.ndim:
        raise errors.invalid(f"{name}: `default_value` has shape {default.shape}, not ().")
    count = (known_sizes(name, "dense_shape", dense_shape) or (None,))[0]
    return [*entry_dims(indices, dense_shape)[:2], (count,), values._dims]


@fill_empty_rows_op.gradient("values")
def _fill_gradient(grads: list[Tensor], outputs: list[Tensor]) -> Tensor:
    return gathering.gather(grads[1], outputs[3])


@fill_empty_rows_op.gradient("default_value")
def _filler_gradient(grads: list[Tensor], outputs: list[Tensor]) -> Tensor:
    return reductions.reduce_sum(grads[1]) - reductions.reduce_sum(_fill_gradient(grads, outputs))
