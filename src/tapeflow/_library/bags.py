"""Rows of ids, in sparse or ragged tensors: their combined embeddings and their counts."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.tensor import Tensor
from tapeflow._library import embeddings, tallies
from tapeflow._library.ragged import RaggedTensor
from tapeflow._library.ragged.partition import require, rows_needed
from tapeflow._library.sparse import SparseTensor, layout, maths
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    creation,
    division,
    joining,
    reductions,
    reshaping,
    segments,
    sizes,
    sparse_maths,
    sparse_reductions,
    transcendental,
)


def _as_entries(name: str, x: Any) -> SparseTensor:
    if not isinstance(x, (SparseTensor, RaggedTensor)):
        raise TypeError(f"`{name}` must be a SparseTensor or a RaggedTensor, not {x!r}.")
    return x.to_sparse() if isinstance(x, RaggedTensor) else x


def _weights_of(ids: SparseTensor, weights: Any) -> Tensor:
    weights = _as_entries("weights", weights)
    ids.values.shape.assert_is_compatible_with(weights.values.shape)
    require(ids.indices == weights.indices, "The weights must be laid out like the ids.")
    return weights.values


def _per_row(vector: Tensor, like: Tensor) -> Tensor:
    """Shapes a vector to broadcast along the first axis of `like`."""
    ones = creation.ones([sizes.rank(like) - 1], dtypes.int32)
    return reshaping.reshape(vector, joining.concat([[-1], ones], 0))


def _weighted_sums(found: Tensor, weights: Tensor, rows: Tensor) -> Tensor:
    if found.ndim != 2:
        return segments.segment_sum(found * _per_row(weights, found), rows)
    # A sparse product spares the weighted copy, and is faster than a scatter.
    count = sizes.size(rows, rows.dtype)
    places = joining.stack([rows, creation.range(count)], 1)
    return sparse_maths.mat_mul_op(places, weights, [rows_needed(rows), count], found)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Returns, for each row of ids up to the last that has any, its embeddings combined.

    The `combiner` "sum" is their weighted sum. "mean", the default, divides that by the sum of the
    weights, and "sqrtn" by the root of the sum of their squares.
    """
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f'`combiner` must be "mean", "sqrtn" or "sum", not {combiner!r}.')
    ids = _as_entries("sp_ids", sp_ids)
    rows, found = ids.indices[:, 0], embeddings.embedding_lookup(params, ids.values, max_norm)
    dtype = found.dtype
    if dtype in (dtypes.float16, dtypes.bfloat16):
        found = casting.cast(found, dtypes.float32)
    if sp_weights is None:
        weights = creation.ones_like(rows, found.dtype)
    else:
        weights = casting.cast(_weights_of(ids, sp_weights), found.dtype)
    total = _weighted_sums(found, weights, rows)
    if combiner != "sum":
        scale = segments.segment_sum(weights * weights if combiner == "sqrtn" else weights, rows)
        scale = transcendental.sqrt(scale) if combiner == "sqrtn" else scale
        total = division.divide_no_nan(total, _per_row(scale, total))
    return casting.cast(total, dtype)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As `embedding_lookup_sparse`, along the last axis of ids of any rank.

    Negative ids are dropped, and so are those whose weight is not positive unless `combiner` is
    "sum". An empty row gets the embedding of `default_id`, or else zeros.
    """
    given = _as_entries("sparse_ids", sparse_ids)
    outer = given.dense_shape[:-1]
    ids = layout.reshape(given, [reductions.reduce_prod(outer), given.dense_shape[-1]])
    keep, weights = ids.values >= 0, None
    if sparse_weights is not None:
        weights = ids.with_values(_weights_of(given, sparse_weights))
        keep = keep if combiner == "sum" else keep & (weights.values > 0)
        weights, _ = layout.fill_empty_rows(layout.retain(weights, keep), 1)
    filler = 0 if default_id is None else default_id
    ids, was_empty = layout.fill_empty_rows(layout.retain(ids, keep), filler)
    found = embedding_lookup_sparse(embedding_weights, ids, weights, combiner, max_norm)
    if default_id is None:
        found = comparisons.select(_per_row(was_empty, found), 0, found)
    result = reshaping.reshape(
        found, joining.concat([outer, sizes.shape(found, outer.dtype)[1:]], 0)
    )
    result.set_shape(sparse_ids.shape[:-1].concatenate(found.shape[1:]))
    return result


def _counting(values: Any, weights: Any, axis: Any, is_binary: bool) -> tuple[SparseTensor, Any]:
    """Returns the integers to count as entries, and their weights if they have any."""
    if axis not in (None, 0, -1):
        raise ValueError(f"bincount: `axis` must be None, 0 or -1, not {axis}.")
    if is_binary and weights is not None:
        raise ValueError("bincount: `binary_output` and `weights` exclude each other.")
    if weights is not None and isinstance(weights, SparseTensor) != isinstance(
        values, SparseTensor
    ):
        raise ValueError("bincount: `weights` must be the same kind of tensor as the values.")
    entries = _as_entries("values", values)
    if axis == -1 and (entries.shape.rank or 0) > 2:
        raise ValueError(f"bincount: with axis=-1 the rank is at most 2, not {entries.shape.rank}.")
    if entries.dtype not in dtypes.INDICES:
        entries = casting.cast(entries, dtypes.int32)
    return entries, None if weights is None else _weights_of(entries, weights)


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    entries, weights = _counting(arr, weights, axis, binary_output)
    size = tallies.bin_count(entries.values, minlength, maxlength)
    if axis != -1:
        counts = tallies.bincount(
            entries.values, weights, size, size, dtype, None, 0, binary_output
        )
    else:
        given = constant([], dtype) if weights is None else weights
        counts = sparse_reductions.bincount_op(
            *entries._parts, size, given, binary_output=binary_output
        )
    return counts


def sparse_bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: int | None = None,
    maxlength: int | None = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """As `tf.math.bincount`, with a sparse result. The values may be dense, sparse or ragged."""
    if not isinstance(values, (SparseTensor, RaggedTensor)):
        values = as_tensor(values)
        places = layout.from_dense(creation.ones_like(values, dtypes.bool))
        values = places.with_values(reshaping.reshape(values, [-1]))
        weights = (
            weights if weights is None else places.with_values(reshaping.reshape(weights, [-1]))
        )
    entries, weights = _counting(values, weights, axis, binary_output)
    ids = casting.cast(entries.values, dtypes.int64)
    require(ids >= 0, "bincount: cannot count a negative value.")
    size = arithmetic.maximum(rows_needed(ids), minlength or 0) if maxlength is None else maxlength
    batch = slice(-1 if axis == -1 else 0)
    counts = SparseTensor(
        joining.concat([entries.indices[:, batch], ids[:, None]], 1),
        creation.ones_like(entries.values) if weights is None else weights,
        joining.concat([entries.dense_shape[batch], [size]], 0),
    )
    counts = maths.reduce_sum(layout.retain(counts, ids < size), [], output_is_sparse=True)
    return counts.with_values(creation.ones_like(counts.values)) if binary_output else counts
