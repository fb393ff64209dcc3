"""Reductions over the entries of sparse tensors, and over chosen rows of dense ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, INDICES, INDICES_32, NUMBERS, REALS, TypeSet
from tapeflow._core.op import Op, op
from tapeflow._core.static import checked_axis, known_int, known_ints, known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    counting,
    creation,
    gathering,
    indexed_slices,
    masking,
    padding,
    ragged,
    reductions,
    reordering,
    reshaping,
    rows,
    scans,
    segments,
    sizes,
    sparse,
    sparse_maths,
)

_REDUCED = "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32"


def _remaining(name: str, rank: int, axes: list[int]) -> Array:
    """Says for each axis whether a reduction leaves it."""
    return ~np.isin(np.arange(rank), [checked_axis(name, axis, rank) for axis in axes])


def reduced_dims(name: str, dims: Dims, axes: list[int] | None, keep_dims: bool) -> Dims:
    if dims is None or axes is None:
        return (None,) * len(dims) if dims is not None and keep_dims else None
    stays = _remaining(name, len(dims), axes)
    return tuple(size if kept else 1 for size, kept in zip(dims, stays) if kept or keep_dims)


def _projected(indices: Tensor, shape: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
    """Returns the index in the result to which each entry contributes."""
    rank = sizes.size(shape)
    is_reduced = creation.range(rank)[:, None] == reshaping.reshape(axes, [-1]) % rank
    stays = ~reductions.reduce_any(is_reduced, 1)
    if keep_dims:
        return indices * casting.cast(stays, indices.dtype)
    return masking.boolean_mask(indices, stays, axis=1)


def _groups(places: Tensor, results: Tensor) -> Tensor:
    """Returns which of a reduction's indices each of `places` is.

    TensorFlow's kernels, which run an exported graph, search only for distinct indices in order.
    """
    places, results = (padding.pad(x, [[0, 0], [1, 0]]) for x in (places, results))
    numbers = sparse.numbered(places)
    extent = arithmetic.maximum(reductions.reduce_max(places, 0), 0) + 1
    ordered, origins = sparse.reorder_op(places, numbers, extent)
    starts = reductions.reduce_any(ordered != reordering.roll(ordered, 1, 0), 1) | (numbers == 0)
    found = sparse_maths.positions(masking.boolean_mask(ordered, starts), results)
    runs = scans.cumsum(casting.cast(starts, dtypes.int32)) - 1
    return gathering.gather(found, gathering.gather(runs, reordering.invert_permutation(origins)))


def _reduction_ops(name: str, types: TypeSet, combine: Op) -> tuple[Op, Op]:
    """Defines a reduction with a dense result, and its twin with a sparse one."""

    @op(
        f"{name}Sparse({_REDUCED}) -> output_indices: int64, output_values: T, output_shape: int64",
        T=types,
    )
    def to_sparse(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False
    ) -> Any:
        sparse.check_entries(name, indices, values, shape)
        stays = _remaining(name, len(shape), axes.ravel().tolist())
        places, groups = sparse_maths.grouped(indices * stays if keep_dims else indices[:, stays])
        found = combine.kernel(values, groups, np.array(len(places)))
        return places, found, np.where(stays, shape, 1) if keep_dims else shape[stays]

    @op(f"{name}({_REDUCED}) -> output: T", T=types)
    def to_dense(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool = False
    ) -> Array:
        places, found, dims = to_sparse.kernel(indices, values, shape, axes, keep_dims=keep_dims)
        return sparse.to_dense_op.kernel(places, dims, found, 0, validate_indices=False)

    @to_dense.shape
    def dense_shape(_: Any, values: Any, shape: Tensor, axes: Tensor, *, keep_dims: bool) -> Dims:
        dims = known_sizes(name, "input_shape", shape)
        return reduced_dims(name, dims, known_ints(axes), keep_dims)

    @to_sparse.shape
    def sparse_shape(*inputs: Tensor, keep_dims: bool) -> list[Dims]:
        dims = dense_shape(*inputs, keep_dims=keep_dims)
        rank = None if dims is None else len(dims)
        return [(None, rank), (None,), (rank,)]

    def shared(grad: Tensor, values: Tensor, results: Tensor, groups: Tensor) -> Tensor:
        """Gives each entry its result's gradient, which those that tie for a maximum share."""
        spread = gathering.gather(grad, groups)
        if combine is segments.unsorted_sum_op:
            return spread
        won = casting.cast(values == gathering.gather(results, groups), grad.dtype)
        ties = segments.unsorted_segment_sum(won, groups, sizes.size(grad))
        return spread * won / gathering.gather(ties, groups)

    @to_sparse.gradient("input_values")
    def sparse_gradient(
        grads: list[Tensor],
        input_indices: Tensor,
        input_values: Tensor,
        input_shape: Tensor,
        reduction_axes: Tensor,
        keep_dims: bool,
        outputs: list[Tensor],
    ) -> Tensor:
        places = _projected(input_indices, input_shape, reduction_axes, keep_dims)
        return shared(grads[1], input_values, outputs[1], _groups(places, outputs[0]))

    @to_dense.gradient("input_values")
    def dense_gradient(
        grad: Tensor,
        input_indices: Tensor,
        input_values: Tensor,
        input_shape: Tensor,
        reduction_axes: Tensor,
        keep_dims: bool,
        output: Tensor,
    ) -> Tensor:
        places = _projected(input_indices, input_shape, reduction_axes, keep_dims)
        steps = scans.cumprod(sizes.shape(output, places.dtype), exclusive=True, reverse=True)
        grad, output = (reshaping.reshape(x, [-1]) for x in (grad, output))
        return shared(grad, input_values, output, reductions.reduce_sum(places * steps, 1))

    return to_dense, to_sparse


sum_op, sparse_sum_op = _reduction_ops("SparseReduceSum", NUMBERS, segments.unsorted_sum_op)
max_op, sparse_max_op = _reduction_ops("SparseReduceMax", REALS, segments.unsorted_max_op)


@op(
    "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> output: T",
    T=FLOATS - dtypes.bfloat16,
)
def softmax_op(indices: Array, values: Array, shape: Array) -> Array:
    sparse.check_entries("SparseSoftmax", indices, values, shape)
    if len(shape) < 2:
        raise errors.invalid(f"SparseSoftmax: the rank must be at least 2, not {len(shape)}.")
    places, groups = sparse_maths.grouped(indices[:, :-1])
    count = np.array(len(places))
    weights = np.exp(values - segments.unsorted_max_op.kernel(values, groups, count)[groups])
    return weights / segments.unsorted_sum_op.kernel(weights, groups, count)[groups]


softmax_op.shape(lambda indices, values, shape: values._dims)


@softmax_op.gradient("sp_values")
def _softmax_gradient(grad: Tensor, sp_indices: Tensor, sp_shape: Tensor, output: Tensor) -> Tensor:
    places, totals, _ = sparse_sum_op(sp_indices, grad * output, sp_shape, -1)
    return output * (grad - gathering.gather(totals, _groups(sp_indices[:, :-1], places)))


def _segment_op(name: str, power: float, is_counted: bool) -> Op:
    """Defines the sum of chosen rows by segment, divided by this power of their number."""
    name += "WithNumSegments" * is_counted
    counted = ", num_segments: Tnumsegments" * is_counted
    types = dict.fromkeys(["Tidx", "Tsegmentids", *["Tnumsegments"] * is_counted], INDICES_32)

    @op(
        f"{name}(data: T, indices: Tidx, segment_ids: Tsegmentids{counted}) -> output: T",
        T=FLOATS if power else REALS,
        check_eagerly=True,
        **types,
    )
    def reduce(
        data: Array, indices: Array, ids: Array, *given: Array, sparse_gradient: bool = False
    ) -> Array:
        rows.check_range(name, "indices", indices, len(data))
        count = given[0] if given else ids.max(initial=-1) + 1
        rows.check_range(name, "segment_ids", ids, int(count))
        if (ids[1:] < ids[:-1]).any():
            raise errors.invalid(f"{name}: `segment_ids` must be sorted, but is {ids}.")
        total = segments.unsorted_sum_op.kernel(data.take(indices, 0), ids, count)
        lengths = np.maximum(np.bincount(ids, minlength=count), 1)
        return (total.T / (lengths**power).astype(total.dtype)).T if power else total

    @reduce.shape
    def shape(data: Tensor, indices: Tensor, ids: Tensor, *given: Tensor, **_: Any) -> Dims:
        if data.ndim == 0 or not (
            rows.fit(ids._dims, (None,)) and rows.fit(indices._dims, ids._dims)
        ):
            raise errors.invalid(
                f"{name}: `indices` and `segment_ids` must be vectors of one length, and `data` "
                f"have rows, but the shapes are {indices.shape}, {ids.shape} and {data.shape}."
            )
        count = known_int(name, "num_segments", given[0]) if given else None
        return None if data._dims is None else (count, *data._dims[1:])

    @reduce.gradient("data")
    def gradient(
        grad: Tensor, data_shape: Any, indices: Tensor, segment_ids: Tensor, sparse_gradient: bool
    ) -> Any:
        if power:
            grad = grad / segments._divisors(grad, segment_ids, sizes.dims(grad)[0]) ** power
        shares = gathering.gather(grad, segment_ids)
        if sparse_gradient:
            return indexed_slices.IndexedSlices(shares, indices, as_tensor(data_shape))
        return segments.unsorted_segment_sum(shares, indices, data_shape[0])

    return reduce


# For each way of combining, the op without `num_segments` and the op with it.
SEGMENT_OPS = {
    name: [_segment_op(f"SparseSegment{name}", power, is_counted) for is_counted in (False, True)]
    for name, power in (("Sum", 0), ("Mean", 1), ("SqrtN", 0.5))
}

_WEIGHTS = TypeSet(INDICES, dtypes.float32, dtypes.float64)


def _counted(name: str, ids: Array, count: int, parts: tuple[Array, ...], is_binary: bool) -> Array:
    values, size, weights = parts
    if values.min(initial=0) < 0 or size < 0:
        raise errors.invalid(f"{name}: neither a value nor `size` may be negative.")
    if weights.size and weights.shape != values.shape:
        raise errors.invalid(f"{name}: there are {weights.size} weights for {values.size} values.")
    size = size.astype(np.int64)
    bins = np.where(values < size, ids * size + values, count * size)
    found = counting.bincount_op.kernel(bins, count * size, weights, binary_output=is_binary)
    return found.reshape(count, size)


@op(
    "RaggedBincount(splits: int64, values: Tidx, size: Tidx, weights: T) -> output: T",
    Tidx=INDICES,
    T=_WEIGHTS,
    differentiable=False,
)
def ragged_bincount_op(splits: Array, *parts: Array, binary_output: bool = False) -> Array:
    ragged.check_splits("RaggedBincount", [splits], parts[0])
    ids = ragged.coordinates([splits])[0]
    return _counted("RaggedBincount", ids, len(splits) - 1, parts, binary_output)


@ragged_bincount_op.shape
def _ragged_bincount_shape(
    splits: Tensor, values: Any, size: Tensor, *_: Any, **attrs: Any
) -> Dims:
    count = splits.shape.num_elements()
    return count and count - 1, known_int("RaggedBincount", "size", size)


@op(
    """SparseBincount(indices: int64, values: Tidx, dense_shape: int64, size: Tidx, weights: T) ->
    output: T""",
    Tidx=INDICES,
    T=_WEIGHTS,
    differentiable=False,
)
def bincount_op(
    indices: Array, values: Array, shape: Array, *rest: Array, binary_output: bool = False
) -> Array:
    name, parts = "SparseBincount", (values, *rest)
    sparse.check_entries(name, indices, values, shape)
    if len(shape) == 1:
        return _counted(name, indices[:, 0] * 0, 1, parts, binary_output)[0]
    return _counted(name, indices[:, 0], shape[0], parts, binary_output)


@bincount_op.shape
def _bincount_shape(
    _: Any, values: Any, shape: Tensor, size: Tensor, *rest: Any, **attrs: Any
) -> Dims:
    dims = known_sizes("SparseBincount", "dense_shape", shape)
    return None if dims is None else (*dims[:-1][:1], known_int("SparseBincount", "size", size))
