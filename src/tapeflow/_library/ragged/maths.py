"""Reductions, scans and products of ragged tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import layout
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.selection import leading_axes
from tapeflow._library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, positive_axis
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    creation,
    gathering,
    products,
    reductions,
    reshaping,
    scans,
    segments,
    transcendental,
)

Function = Callable[..., Any]


def _by_segment(reduce: Function, data: Any, ids: Tensor, count: Any) -> Any:
    """Combines the rows that share an id, column by column. The longest sets the length."""
    if not isinstance(data, RaggedTensor):
        return reduce(data, ids, count)
    own = data._partition
    longest = segments.unsorted_segment_max(own.lengths(), ids, count)
    rows = Partition.from_lengths(arithmetic.maximum(longest, 0))
    places = own.counting_from(gathering.gather(rows.splits, arithmetic.maximum(ids, 0)))
    places = comparisons.select(gathering.gather(ids, own.ids()) < 0, -1, places)
    return RaggedTensor(_by_segment(reduce, data.values, places, rows.splits[-1]), rows)


def segment_reduction(reduce: Function) -> Function:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: Any = None) -> Any:
        data, ids = as_ragged_or_tensor(data), as_ragged_or_tensor(segment_ids)
        _, data, ids = leading_axes(reduce.__name__, data, ids)
        return _by_segment(reduce, data, ids, num_segments)

    return function


def _along(dense: Function, segmented: Function, x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return dense(x, axis)
    if axis > 1:
        return RaggedTensor(_along(dense, segmented, x.values, axis - 1), x._partition)
    if axis == 1:
        return _by_segment(segmented, x.values, x.value_rowids(), x.nrows())
    return _by_segment(segmented, x, creation.zeros_like(x.row_starts()), 1).values


def _reduction(dense: Function, segmented: Function) -> Function:
    def function(
        input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None
    ) -> Any:
        x, rank = input_tensor, input_tensor.shape.rank
        if axis is None:
            total = dense(x.flat_values)
            return reshaping.reshape(total, [1] * len(x.shape)) if keepdims else total
        given = axis if isinstance(axis, (list, tuple)) else [axis]
        known: list[Any] = [as_tensor(each)._value for each in given]
        if any(each is None for each in known):
            raise ValueError("The axes along which to reduce must be known while tracing.")
        axes = {positive_axis(i, rank) for each in known for i in each.flat}
        for each in sorted(axes, reverse=True):
            x = _along(dense, segmented, x, each)
        return functools.reduce(layout.expand_dims, sorted(axes) if keepdims else (), x)

    return function


reduce_sum = _reduction(reductions.reduce_sum, segments.unsorted_segment_sum)
reduce_prod = _reduction(reductions.reduce_prod, segments.unsorted_segment_prod)
reduce_max = _reduction(reductions.reduce_max, segments.unsorted_segment_max)
reduce_min = _reduction(reductions.reduce_min, segments.unsorted_segment_min)


def reduce_any(input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None) -> Any:
    return reduce_sum(casting.cast(input_tensor, dtypes.int64), axis, keepdims) > 0


def reduce_all(input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None) -> Any:
    return ~reduce_any(~casting.cast(input_tensor, dtypes.bool), axis, keepdims)


def reduce_mean(
    input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Any:
    count = reduce_sum(creation.ones_like(input_tensor), axis, keepdims)
    return reduce_sum(input_tensor, axis, keepdims) / count


def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Any:
    dtype = input_tensor.dtype
    if dtype.is_complex:
        raise ValueError("reduce_variance: a ragged tensor must be real.")
    x = casting.cast(input_tensor, dtypes.float64)  # the difference below cancels digits
    spread = reduce_mean(x * x, axis, keepdims) - reduce_mean(x, axis, keepdims) ** 2
    return casting.cast(arithmetic.maximum(spread, 0), dtype if dtype.is_floating else x.dtype)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None) -> Any:
    return transcendental.sqrt(reduce_variance(input_tensor, axis, keepdims))


def _shifted(logits: RaggedTensor, axis: int) -> Any:
    return logits - reshaping.stop_gradient(reduce_max(logits, axis, True))


def softmax(logits: RaggedTensor, axis: Any = None, name: str | None = None) -> Any:
    axis = -1 if axis is None else axis
    weights: Any = transcendental.exp(_shifted(logits, axis))
    return weights / reduce_sum(weights, axis, True)


def log_softmax(logits: RaggedTensor, axis: Any = None, name: str | None = None) -> Any:
    axis = -1 if axis is None else axis
    shifted = _shifted(logits, axis)
    return shifted - transcendental.log(reduce_sum(transcendental.exp(shifted), axis, True))


def cumsum(
    x: RaggedTensor, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: Any = None
) -> RaggedTensor:
    axis = positive_axis(axis, x.shape.rank)
    if axis > 1:
        return x.with_values(scans.cumsum(x.values, axis - 1, exclusive, reverse))
    totals = scans.cumsum(x.to_tensor(), axis, exclusive, reverse)
    places = x.with_flat_values(creation.range(layout.row_count(x.flat_values, dtypes.int64)))
    return x.with_flat_values(gathering.gather_nd(totals, places.to_sparse().indices))


def _padded_matrices(x: Any, is_flipped: Any, dtype: dtypes.DType) -> tuple[Tensor, Tensor, Tensor]:
    """Returns a batch of matrices as one tensor, and the height and width of each."""
    levels = layout.partitioned(x, 2, dtype)
    owners, lengths = levels.value_rowids(), levels.values.row_lengths()
    widths = segments.unsorted_segment_max(lengths, owners, levels.nrows())
    require(lengths == gathering.gather(widths, owners), "matmul: a matrix has uneven rows.")
    dense = x.to_tensor() if isinstance(x, RaggedTensor) else x
    if (known := levels.values.uniform_row_length) is not None:
        widths = creation.zeros_like(widths) + known
    heights, widths = levels.row_lengths(), arithmetic.maximum(widths, 0)
    return (dense, widths, heights) if is_flipped else (dense, heights, widths)


def matmul(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    flags = dict(zip(("transpose_a", "transpose_b", "adjoint_a", "adjoint_b"), args), **kwargs)
    flip_a, flip_b = (flags.get(f"transpose_{x}") or flags.get(f"adjoint_{x}") for x in "ab")
    a, b = as_ragged_or_tensor(a), as_ragged_or_tensor(b, getattr(a, "dtype", None))
    rank, dtype = a.shape.rank, layout.splits_dtype([a, b])
    if isinstance(b, Tensor) and b.ndim == 2 and (a.flat_values.ndim or 0) > 1 and not flip_a:
        return a.with_flat_values(products.matmul(a.flat_values, b, *args, **kwargs))
    if rank is None or rank < 2 or rank != b.shape.rank:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} need one rank of at least 2.")
    if rank == 2:
        a, b = (_padded_matrices(layout.expand_dims(x, 0), False, dtype)[0][0] for x in (a, b))
        return products.matmul(a, b, *args, **kwargs)
    if rank > 3:
        a, b = (layout.partitioned(x, 1, dtype) for x in (a, b))
        a._partition.require_same(b._partition, "matmul: the batch dimensions differ.")
        return a.with_values(products.matmul(a.values, b.values, *args, **kwargs))
    left, heights, inner = _padded_matrices(a, flip_a, dtype)
    right, other_inner, widths = _padded_matrices(b, flip_b, dtype)
    require((inner == other_inner) | (heights == 0), "matmul: the matrices' inner sizes differ.")
    product = products.matmul(left, right, *args, **kwargs)
    rows = RaggedTensor.from_tensor(product, heights, row_splits_dtype=dtype)
    if b.shape[1 if flip_b else 2] is not None:
        return rows
    lengths = gathering.gather(widths, rows.value_rowids())
    return rows.with_values(RaggedTensor.from_tensor(rows.values, lengths))
