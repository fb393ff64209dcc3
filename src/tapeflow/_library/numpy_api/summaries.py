"""Reductions and scans."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.dtypes import INEXACT, UNSIGNED, DType
from tapeflow._core.tensor import Tensor
from tapeflow._library import statistics
from tapeflow._library.numpy_api import elementwise, layout, selection
from tapeflow._library.numpy_api.promotion import (
    asarray,
    axis_of,
    inexact,
    promoted,
    rank_of,
    refuse,
    result_type,
)
from tapeflow._ops import arg_extremes, arithmetic, masking, reductions, scans, sizes
from tapeflow._ops.casting import cast


def _widened(a: Any, dtype: Any, unsigned: DType = dtypes.uint64) -> Tensor:
    """Integers and booleans are summed in 64 bits, unless a dtype is asked for."""
    a = asarray(a, dtype)
    if dtype is not None or a.dtype in INEXACT:
        return a
    return cast(a, unsigned if a.dtype in UNSIGNED else dtypes.int64)


def sum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    a = _widened(a, dtype)
    return (reductions.reduce_any if a.dtype.is_bool else reductions.reduce_sum)(
        a, axis, bool(keepdims)
    )


def prod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    a = _widened(a, dtype)
    return (reductions.reduce_all if a.dtype.is_bool else reductions.reduce_prod)(
        a, axis, bool(keepdims)
    )


def all(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    return reductions.reduce_all(asarray(a, dtypes.bool), axis, bool(keepdims))


def any(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    return reductions.reduce_any(asarray(a, dtypes.bool), axis, bool(keepdims))


def max(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    a = asarray(a)
    return (any if a.dtype.is_bool else reductions.reduce_max)(a, axis, bool(keepdims))


def min(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    a = asarray(a)
    return (all if a.dtype.is_bool else reductions.reduce_min)(a, axis, bool(keepdims))


def amax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = None) -> Tensor:
    refuse("amax", out=out)
    return max(a, axis, keepdims)


def amin(a: Any, axis: Any = None, out: Any = None, keepdims: Any = None) -> Tensor:
    refuse("amin", out=out)
    return min(a, axis, keepdims)


def ptp(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    return max(a, axis, keepdims) - min(a, axis, keepdims)


def argmax(a: Any, axis: int | None = None) -> Tensor:
    return arg_extremes.argmax(*layout.along("argmax", a, axis))


def argmin(a: Any, axis: int | None = None) -> Tensor:
    return arg_extremes.argmin(*layout.along("argmin", a, axis))


def count_nonzero(a: Any, axis: Any = None) -> Tensor:
    return statistics.count_nonzero(asarray(a), axis)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = None
) -> Tensor:
    refuse("mean", out=out)
    a = inexact(a) if dtype is None else asarray(a, dtype)
    return reductions.reduce_mean(a, axis, bool(keepdims))


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = None,
) -> Tensor:
    refuse("var", out=out)
    a = inexact(a if dtype is None else asarray(a, result_type(a, dtype)))
    result = statistics.reduce_variance(a, axis, bool(keepdims))
    if ddof:
        count = cast(sizes.size(a) / sizes.size(result), result.dtype)
        result *= count / arithmetic.maximum(count - ddof, 0)
    return asarray(result, dtype)


def std(a: Any, axis: Any = None, keepdims: Any = None) -> Tensor:
    return statistics.reduce_std(inexact(a), axis, bool(keepdims))


def average(a: Any, axis: int | None = None, weights: Any = None, returned: bool = False) -> Any:
    """`weights` has the shape of `a`, or is a vector along `axis`."""
    a = asarray(a)
    if weights is None:
        result = mean(a, axis)
        total = cast(sizes.size(a) / sizes.size(result), result.dtype)
    else:
        a, weights = map(inexact, promoted(a, asarray(weights)))
        if axis is not None and weights.ndim == 1:
            weights = layout.moveaxis(layout.with_rank(weights, rank_of("average", a)), -1, axis)
        elif not a.shape.is_compatible_with(weights.shape):
            raise ValueError(f"average: weights of shape {weights.shape} do not fit {a.shape}.")
        total = sum(weights, axis)
        result = sum(a * weights, axis) / total
    return (result, layout.broadcast_to(total, sizes.dims(result))) if returned else result


def _without_nan(a: Any, neutral: int) -> Tensor:
    a = asarray(a)
    return masking.where(elementwise.isnan(a), asarray(neutral, a.dtype), a)


def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    return sum(_without_nan(a, 0), axis, dtype, keepdims)


def nanprod(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Tensor:
    return prod(_without_nan(a, 1), axis, dtype, keepdims)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: Any = None) -> Tensor:
    a = inexact(a)
    total = nansum(a, axis, dtype, keepdims)
    return cast(total / sum(~elementwise.isnan(a), axis, total.dtype, keepdims), total.dtype)


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    return scans.cumsum(*layout.along("cumsum", _widened(a, dtype, dtypes.int64), axis))


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    return scans.cumprod(*layout.along("cumprod", _widened(a, dtype, dtypes.int64), axis))


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    if n < 0:
        raise ValueError(f"diff: `n` must not be negative, but is {n}.")
    a = asarray(a)
    before = (slice(None),) * axis_of("diff", axis, rank_of("diff", a))
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.dtype.is_bool else later - earlier
    return a


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    a = asarray(a, dtype)
    return sum(selection.diagonal(a, offset, axis1, axis2), -1, a.dtype)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    return all(elementwise.isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any) -> Tensor:
    a1, a2 = promoted(a1, a2)
    return _identical(sizes.shape(a1), sizes.shape(a2)) & _identical(
        layout.ravel(a1), layout.ravel(a2)
    )


def _identical(first: Tensor, second: Tensor) -> Tensor:
    """Compares vectors whose lengths may differ at run time."""
    one, other = sizes.size(first), sizes.size(second)
    return (one == other) & all(first[:other] == second[:one])
