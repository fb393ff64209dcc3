"""XLA's update of a slice, and products of two sparse matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.creation import range as ragged_range
from tapeflow._library.sparse import layout
from tapeflow._library.sparse.tensor import SparseTensor
from tapeflow._ops import (
    arithmetic,
    casting,
    counting,
    creation,
    gathering,
    joining,
    reshaping,
    scattering,
    segments,
    sizes,
    sorting,
)


def dynamic_update_slice(input: Any, update: Any, indices: Any, name: str | None = None) -> Tensor:
    """Returns `input` with `update` written from `indices` on, moved back until it fits."""
    input = as_tensor(input)
    update, rank = as_tensor(update, input.dtype), input.shape.rank
    if rank is None or update.shape.rank != rank:
        raise errors.invalid(
            f"dynamic_update_slice: `input` and `update` need one known rank, but have the shapes "
            f"{input.shape} and {update.shape}."
        )
    whole, part = sizes.shape(input), sizes.shape(update)
    starts = arithmetic.maximum(casting.cast(as_tensor(indices), dtypes.int32), 0)
    starts, places = arithmetic.minimum(starts, whole - part), as_tensor(0)
    for axis in range(rank):
        places = places[..., None] * whole[axis] + starts[axis] + creation.range(part[axis])
    flat = scattering.tensor_scatter_nd_update(
        reshaping.reshape(input, [-1]),
        reshaping.reshape(places, [-1, 1]),
        reshaping.reshape(update, [-1]),
    )
    return reshaping.reshape(flat, whole)


class SparseParts(NamedTuple):
    """Stands for a matrix in CSR form, and for its way back."""

    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def to_csr(indices: Any, values: Any, dense_shape: Any, name: str | None = None) -> SparseParts:
    matrix = layout.reorder(SparseTensor(indices, values, dense_shape))
    return SparseParts(matrix.indices, matrix.values, matrix.dense_shape)


def from_csr(sparse_matrix: SparseParts, type: Any, name: str | None = None) -> SparseParts:
    if sparse_matrix.values.dtype != type:
        raise errors.invalid(f"The matrix holds {sparse_matrix.values.dtype.name}, not {type}.")
    return sparse_matrix


def sparse_product(a: SparseParts, b: SparseParts, type: Any, name: str | None = None) -> Any:
    """Multiplies matrices, or batches of them. Each entry of `a` meets a row of `b`."""
    a, b, depth = from_csr(a, type), from_csr(b, type), b.dense_shape[-2]
    is_batched = a.indices.shape[1] == 3
    batch_a, batch_b = (x.indices[:, 0] * is_batched for x in (a, b))
    rows_of_b, wanted = batch_b * depth + b.indices[:, -2], batch_a * depth + a.indices[:, -1]
    first, last = (sorting.searchsorted(rows_of_b, wanted, side) for side in ("left", "right"))
    meetings = ragged_range(first, last)
    in_a, in_b = meetings.value_rowids(), meetings.values
    places = joining.concat(
        [gathering.gather(a.indices[:, :-1], in_a), gathering.gather(b.indices[:, -1:], in_b)], 1
    )
    shape = joining.concat([a.dense_shape[:-1], b.dense_shape[-1:]], 0)
    keys = (places[:, 0] * is_batched * shape[-2] + places[:, -2]) * shape[-1] + places[:, -1]
    distinct, groups = counting.unique(keys)
    terms, count = (
        gathering.gather(a.values, in_a) * gathering.gather(b.values, in_b),
        sizes.size(distinct),
    )
    return to_csr(
        segments.unsorted_segment_max(places, groups, count),
        segments.unsorted_segment_sum(terms, groups, count),
        shape,
    )
