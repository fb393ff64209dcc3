"""Summaries of a tensor that are composed from the plain reductions."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import overloadable
from tapeflow._core.tensor import Tensor
from tapeflow._ops import arithmetic, complex_numbers, creation, reshaping, sizes
from tapeflow._ops.casting import cast
from tapeflow._ops.comparisons import is_finite, not_equal, select
from tapeflow._ops.reductions import reduce_all, reduce_max, reduce_mean, reduce_sum
from tapeflow._ops.transcendental import exp, log, sqrt


def reduce_logsumexp(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Returns log(sum(exp(x))) along `axis`, without overflow."""
    x = as_tensor(input_tensor)
    # Any finite shift cancels, so it needs no gradient.
    largest = reduce_max(reshaping.stop_gradient(x), axis, keepdims=True)
    shift = select(is_finite(largest), largest, 0)
    result = log(reduce_sum(exp(x - shift), axis, keepdims))
    return result + (shift if keepdims else reshaping.reshape(shift, sizes.dims(result)))


@overloadable
def reduce_variance(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Returns the mean of |x - mean(x)| squared along `axis`, which is real."""
    x = as_tensor(input_tensor)
    if x.dtype.is_integer:
        raise TypeError(f"A variance needs real or complex numbers, not {x.dtype.name}.")
    squares = arithmetic.squared_difference(x, reduce_mean(x, axis, keepdims=True))
    return reduce_mean(complex_numbers.real(squares), axis, keepdims)


@overloadable
def reduce_std(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Returns the square root of `reduce_variance`."""
    return sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Counts the elements along `axis` that are not zero, False or the empty string."""
    x = as_tensor(input)
    nonzero = x if x.dtype.is_bool else not_equal(x, creation.zeros([], x.dtype))
    return cast(reduce_sum(cast(nonzero, dtypes.int64), axis, bool(keepdims)), dtype)


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Says whether no element, in row-major order, is below the one before it."""
    flat = _flat_numbers("is_non_decreasing", x)
    return reduce_all(flat[:-1] <= flat[1:])


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Says whether each element, in row-major order, is above the one before it."""
    flat = _flat_numbers("is_strictly_increasing", x)
    return reduce_all(flat[:-1] < flat[1:])


def _flat_numbers(name: str, value: Any) -> Tensor:
    x = as_tensor(value)
    if not x.dtype.is_numeric:
        raise TypeError(f"{name}: `x` must hold numbers, not {x.dtype.name}.")
    return reshaping.reshape(x, [-1])
