"""Reductions over the slices of a tensor that share an id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.dtypes import INDICES, INDICES_32, NUMBERS, REALS, DType, TypeSet
from tapeflow._core.op import NoLoweringError, Op, op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import fixed_ints, fixed_shape, fixed_value, known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    complex_numbers,
    creation,
    gathering,
    joining,
    primitives,
    reshaping,
    rows,
    sizes,
    transcendental,
)


def _start(how: np.ufunc, dtype: DType) -> Any:
    """Returns the value of an empty unsorted segment, which is finite."""
    if how.identity is not None:
        return how.identity
    return dtype.min if how is np.maximum else dtype.max


def _reduced(data: Array, ids: Array, count: int, how: np.ufunc, start: Any) -> Array:
    if data.itemsize == 2 and dtypes.BY_NUMPY[data.dtype].is_floating:
        data = data.astype(np.float32)  # a long sum would stall in 16 bits
    shape = (count, *data.shape[ids.ndim :])
    result = np.zeros(shape, data.dtype) if how is np.add else np.full(shape, start, data.dtype)
    rows.combine(result, 1, ids, data, how)
    return result


def _unsorted_op(name: str, how: np.ufunc, types: TypeSet, id_types: TypeSet = INDICES) -> Op:
    @op(
        f"{name}(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> output: T",
        T=types,
        Tindices=id_types,
        Tnumsegments=INDICES_32,
        check_eagerly=True,
    )
    def reduce(data: Array, segment_ids: Array, num_segments: Array) -> Array:
        count = num_segments.item()
        if segment_ids.size and segment_ids.max() >= count:
            raise errors.invalid(
                f"{name}: `segment_ids` holds {segment_ids.max()}, but `num_segments` is {count}."
            )
        return _reduced(data, segment_ids, count, how, _start(how, dtypes.BY_NUMPY[data.dtype]))

    @reduce.shape
    def shape(data: Tensor, segment_ids: Tensor, num_segments: Tensor) -> Dims:
        count = known_int(name, "num_segments", num_segments)
        if num_segments.ndim or (count or 0) < 0:
            raise errors.invalid(
                f"{name}: `num_segments` must be a scalar of at least 0, not {num_segments}."
            )
        tail = rows.trailing_dims(name, data._dims, "segment_ids", segment_ids._dims)
        return None if tail is None else (count, *tail)

    @reduce.lowering
    def lowering(data: Tensor, segment_ids: Tensor, num_segments: Tensor) -> Tensor:
        (count,) = fixed_ints(num_segments)
        tail = fixed_shape(data)[segment_ids.ndim :]
        empty = rows.filled((count, *tail), _start(how, data.dtype), data.dtype)
        return rows.scatter(empty, 1, rows.require(segment_ids, lambda id: id < count), data, how)

    return reduce


unsorted_sum_op = _unsorted_op("UnsortedSegmentSum", np.add, NUMBERS, INDICES | dtypes.int16)
unsorted_prod_op = _unsorted_op("UnsortedSegmentProd", np.multiply, NUMBERS)
unsorted_max_op = _unsorted_op("UnsortedSegmentMax", np.maximum, REALS)
unsorted_min_op = _unsorted_op("UnsortedSegmentMin", np.minimum, REALS)


def _segment_count(ids: Array) -> int | None:
    """Returns how many segments sorted ids number, or None if they are negative or out of order."""
    if ids.size == 0:
        return 0
    return None if ids[0] < 0 or (ids[1:] < ids[:-1]).any() else int(ids[-1]) + 1


def _lengths(ids: Array, rank: int) -> Array:
    """Returns the segments' lengths, shaped to broadcast against the result."""
    return np.bincount(ids).reshape(-1, *[1] * (rank - 1))


def _starts(how: np.ufunc, ids: Array, rank: int, dtype: DType) -> Array:
    """Returns what each sorted segment starts from. An empty one's maximum or minimum is 0."""
    start = primitives.identity_of(rows.COMBINERS[how], dtype)
    start, gap = np.array([start, how.identity or 0], dtype._numpy)
    return np.where(_lengths(ids, rank) > 0, start, gap)


def _sorted_op(name: str, how: np.ufunc, types: TypeSet, *, mean: bool = False) -> Op:
    @op(
        f"{name}(data: T, segment_ids: Tindices) -> output: T",
        T=types,
        Tindices=INDICES,
        check_eagerly=True,
    )
    def reduce(data: Array, segment_ids: Array) -> Array:
        count, dtype = _segment_count(segment_ids), dtypes.BY_NUMPY[data.dtype]
        if count is None:
            raise errors.invalid(
                f"{name}: `segment_ids` must be sorted and not negative, but is {segment_ids}. "
                "The unsorted_segment functions take any order."
            )
        result = _reduced(
            data, segment_ids, count, how, _starts(how, segment_ids, data.ndim, dtype)
        )
        if not mean:
            return result
        lengths = np.maximum(_lengths(segment_ids, data.ndim), 1)
        if dtype.is_integer:
            return rows.truncated_quotient(result, lengths.astype(result.dtype))
        return result / lengths

    @reduce.shape
    def shape(data: Tensor, segment_ids: Tensor) -> Dims:
        if segment_ids.ndim not in (None, 1):
            raise errors.invalid(
                f"{name}: `segment_ids` must be a vector, but has shape {segment_ids.shape}."
            )
        tail = rows.trailing_dims(name, data._dims, "segment_ids", segment_ids._dims or (None,))
        ids = segment_ids._value
        return None if tail is None else (None if ids is None else _segment_count(ids), *tail)

    @reduce.lowering
    def lowering(data: Tensor, segment_ids: Tensor) -> Tensor:
        ids, (_, *tail) = fixed_value(segment_ids), fixed_shape(data)
        count, rank = _segment_count(ids), len(tail) + 1
        if count is None or (mean and data.dtype.is_integer):
            raise NoLoweringError
        empty = primitives.broadcast(constant(_starts(how, ids, rank, data.dtype)), (count, *tail))
        result = rows.scatter(empty, 1, constant(ids, dtypes.int64), data, how)
        if not mean:
            return result
        return result / constant(np.maximum(_lengths(ids, rank), 1).astype(data.dtype._numpy))

    return reduce


sum_op = _sorted_op("SegmentSum", np.add, NUMBERS)
mean_op = _sorted_op("SegmentMean", np.add, NUMBERS, mean=True)
prod_op = _sorted_op("SegmentProd", np.multiply, NUMBERS)
max_op = _sorted_op("SegmentMax", np.maximum, REALS)
min_op = _sorted_op("SegmentMin", np.minimum, REALS)


@sum_op.gradient("data")
@unsorted_sum_op.gradient("data")
def _spread(values: Tensor, segment_ids: Tensor) -> Tensor:
    """Gives each slice its segment's value, and zero to those whose negative id drops them."""
    coordinates = reshaping.expand_dims(segment_ids, -1)
    return gathering.gather_nd_op(values, coordinates, bad_indices_policy="IGNORE")


def _over_own_segment(reduce: Op, ids: Tensor, result: Tensor) -> Callable[[Tensor], Tensor]:
    """Returns a function that gives each slice of a tensor the reduction of its whole segment."""
    count = sizes.dims(result)[0]
    return lambda values: _spread(reduce(values, ids, count), ids)


@mean_op.gradient("data")
def _mean_gradient(grad: Tensor, segment_ids: Tensor) -> Tensor:
    return _spread(grad / _divisors(grad, segment_ids, sizes.dims(grad)[0]), segment_ids)


@max_op.gradient("data")
@min_op.gradient("data")
@unsorted_max_op.gradient("data")
@unsorted_min_op.gradient("data")
def _extreme_gradient(grad: Tensor, data: Tensor, segment_ids: Tensor, output: Tensor) -> Tensor:
    won = comparisons.equal(data, _spread(output, segment_ids))
    ties = _over_own_segment(unsorted_sum_op, segment_ids, grad)(casting.cast(won, grad.dtype))
    return comparisons.select(won, _spread(grad, segment_ids) / arithmetic.maximum(ties, 1), 0)


@prod_op.gradient("data")
@unsorted_prod_op.gradient("data")
def _prod_gradient(grad: Tensor, data: Tensor, segment_ids: Tensor) -> Tensor:
    """Each element's derivative is the product of the others, and zeros cannot be divided out."""
    select = comparisons.select
    total = _over_own_segment(unsorted_sum_op, segment_ids, grad)
    product = _over_own_segment(unsorted_prod_op, segment_ids, grad)
    zero = comparisons.equal(data, 0)
    factors, zeros = select(zero, 1, data), select(zero, data, 0)
    count = total(casting.cast(zero, dtypes.int32))
    # The zeros stay in the formula for the sake of its own derivatives.
    partner = select(comparisons.equal(count, 2), total(zeros) - zeros, 0)
    other_zeros = select(zero, select(count > 1, partner, 1), product(select(zero, data, 1)))
    others = product(factors) / factors * other_zeros
    return _spread(grad, segment_ids) * complex_numbers.conj(others)


def _divisors(result: Tensor, ids: Tensor, count: Any) -> Tensor:
    """Returns the segments' lengths, and 1 for empty ones, shaped to broadcast against `result`."""
    lengths = unsorted_sum_op(creation.ones(sizes.dims(ids), dtypes.int32), ids, count)
    rank = sizes.rank(result) if result.ndim is None else result.ndim
    shape = joining.concat([sizes.shape(lengths), creation.ones([rank - 1], dtypes.int32)], 0)
    return casting.cast(reshaping.reshape(arithmetic.maximum(lengths, 1), shape), result.dtype)


@overloadable
def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Returns the mean of each segment, and 0 for an empty one. Negative ids are dropped."""
    ids = as_tensor(segment_ids)
    total = unsorted_sum_op(data, ids, num_segments)
    return total / _divisors(total, ids, num_segments)


@overloadable
def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Returns the sum of each segment over the root of its length. Negative ids are dropped."""
    ids = as_tensor(segment_ids)
    total = unsorted_sum_op(data, ids, num_segments)
    return total / transcendental.sqrt(_divisors(total, ids, num_segments))


def _unsorted_function(reduce: Op, what: str, empty: str) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        return reduce(data, segment_ids, num_segments)

    function.__name__ = function.__qualname__ = f"unsorted_segment_{what}"
    function.__doc__ = (
        f"Returns the {what} of the slices with each id, and {empty} where there are none.\n\n"
        "Slices with a negative id are dropped."
    )
    return overloadable(function)


def _sorted_function(reduce: Op, what: str, empty: int = 0) -> Callable[..., Tensor]:
    def function(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        return reduce(data, segment_ids)

    function.__name__ = function.__qualname__ = f"segment_{what}"
    function.__doc__ = f"Returns the {what} of the rows with each sorted id, and {empty} in gaps."
    return function


unsorted_segment_sum = _unsorted_function(unsorted_sum_op, "sum", "0")
unsorted_segment_prod = _unsorted_function(unsorted_prod_op, "prod", "1")
unsorted_segment_max = _unsorted_function(unsorted_max_op, "max", "`dtype.min`")
unsorted_segment_min = _unsorted_function(unsorted_min_op, "min", "`dtype.max`")
segment_sum = _sorted_function(sum_op, "sum")
segment_mean = _sorted_function(mean_op, "mean")
segment_prod = _sorted_function(prod_op, "prod", 1)
segment_max = _sorted_function(max_op, "max")
segment_min = _sorted_function(min_op, "min")
