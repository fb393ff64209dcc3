"""Ops that combine a tensor's elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dispatch import plain_indices
from tapeflow._core.dtypes import INDICES_32, NUMBERS, REALS, DType, TypeSet
from tapeflow._core.fast_paths import call_checked, named
from tapeflow._core.op import Op, op
from tapeflow._core.overloads import or_raise, overloaded
from tapeflow._core.schema import Ints
from tapeflow._core.static import checked_axes, fixed_ints, fixed_shape, known_ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    division,
    primitives,
    reshaping,
    sizes,
    transcendental,
)
from tapeflow._ops.formulas import conj, widened

_MANY = 8192  # elements that repay a detour around NumPy's own reductions
_SHORT = 32  # the longest row along which NumPy reduces slowly


class Reduction(Protocol):
    def __call__(
        self, input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor: ...


def _reduction_op(
    name: str,
    types: TypeSet | None,
    compute: Callable[[Array, Ints, bool], Any],
    lower: Callable[[Tensor, Ints], Tensor],
) -> Op:
    """Defines a reduction, which is of booleans if `types` is None."""
    kind = "bool" if types is None else "T"
    signature = f"{name}(input: {kind}, reduction_indices: Tidx) -> output: {kind}"

    @op(signature, Tidx=INDICES_32, **({} if types is None else {"T": types}))
    def reduction(input: Array, reduction_indices: Array, *, keep_dims: bool = False) -> Any:
        return compute(input, tuple(reduction_indices.ravel().tolist()), keep_dims)

    @reduction.shape
    def shape(input: Tensor, reduction_indices: Tensor, *, keep_dims: bool) -> Dims:
        dims, axes = input._dims, known_ints(reduction_indices)
        if dims is None:
            return None
        if axes is not None:
            return _reduced(dims, checked_axes(name, axes, len(dims)), keep_dims)
        if keep_dims:
            return tuple(1 if size == 1 else None for size in dims)
        count = reduction_indices.shape.num_elements()
        if count is not None and count > len(dims):
            raise errors.invalid(f"{name}: a tensor of shape {input.shape} lacks {count} axes.")
        return None if count is None else (None,) * (len(dims) - count)

    @reduction.lowering
    def lowering(input: Tensor, reduction_indices: Tensor, *, keep_dims: bool) -> Tensor:
        dims = fixed_shape(input)
        axes = tuple(sorted(checked_axes(name, fixed_ints(reduction_indices), len(dims))))
        result = lower(input, axes)
        return primitives.reshape(result, _reduced(dims, axes, True)) if keep_dims else result

    return reduction


def _reduced(dims: tuple[Any, ...], axes: Ints, keep_dims: bool) -> tuple[Any, ...]:
    if keep_dims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(dims))
    return tuple(size for axis, size in enumerate(dims) if axis not in axes)


def _combined(combiner: str) -> Callable[[Tensor, Ints], Tensor]:
    return lambda x, axes: primitives.reduce(x, combiner=combiner, axes=axes) if axes else x


def _reduction_function(reduction: Op, name: str, doc: str) -> Reduction:
    allowed = reduction.types.get("T", TypeSet(dtypes.bool)).mask
    hint = None if "T" in reduction.types else dtypes.bool

    def function(
        input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor:
        try:
            x = as_tensor(input_tensor, hint)
        except ValueError as error:
            return or_raise(overloaded(function.__name__, input_tensor, axis, keepdims), error)
        if type(x) in ON_HOST and x.dtype._bit & allowed:
            axes = plain_indices(tuple(range(len(x._dims or ()))) if axis is None else axis)
            if axes is not None:
                return call_checked(reduction, (x, axes), {"keep_dims": bool(keepdims)}, x.dtype)
        if axis is None:
            if x._dims is not None:
                axis = tuple(range(len(x._dims)))
            elif keepdims:
                axis = creation.range(sizes.rank(x))
            else:
                x, axis = reshaping.reshape(x, [-1]), 0
        return reduction(x, axis, keep_dims=keepdims)

    return named(function, name, f"{doc} along `axis`: one axis, a list, or by default all.")


def _with_axes(reduced: Tensor, shape: sizes.Sizes, axes: Tensor, keep_dims: bool) -> Tensor:
    """Returns a reduction's result in a form that broadcasts against its input, of `shape`."""
    if keep_dims or reduced._dims == ():
        return reduced
    known = known_ints(axes)
    if known is not None and not isinstance(shape, Tensor):
        front = tuple(axis % len(shape) for axis in known)
        if max(front, default=-1) < len(front):  # broadcasting restores leading axes
            return reduced
        return reshaping.reshape(reduced, _reduced(shape, front, True))
    shape = as_tensor(shape, dtypes.int32)
    rank = sizes.size(shape)
    column = reshaping.reshape(casting.cast(axes, dtypes.int32), [-1, 1]) % rank
    is_reduced = reduce_any(comparisons.equal(column, creation.range(rank)), 0)
    return reshaping.reshape(reduced, comparisons.select(is_reduced, 1, shape))


def _sum(x: Array, axes: Ints, keep_dims: bool) -> Any:
    if x.itemsize == 2:
        x = widened(x)
    if x.size >= _MANY and x.dtype.char in "fd" and x.flags.c_contiguous:
        # NumPy starts a loop for each row, so BLAS is up to ten times as fast.
        axes = checked_axes("Sum", axes, x.ndim)
        count, kept = math.prod(x.shape[axis] for axis in axes), _reduced(x.shape, axes, keep_dims)
        if 1 < count < x.size and max(axes) == len(axes) - 1:
            return (np.ones(count, x.dtype) @ x.reshape(count, -1)).reshape(kept)
        if 1 < count <= _SHORT and min(axes) == x.ndim - len(axes):
            return (x.reshape(-1, count) @ np.ones(count, x.dtype)).reshape(kept)
    return primitives.COMBINERS["sum"].reduce(x, axes, x.dtype, keepdims=keep_dims)


sum_op = _reduction_op("Sum", NUMBERS, _sum, _combined("sum"))


@sum_op.gradient("input")
def _sum_gradient(
    grad: Tensor, input_shape: sizes.Sizes, reduction_indices: Tensor, keep_dims: bool
) -> Tensor:
    grad = _with_axes(grad, input_shape, reduction_indices, keep_dims)
    return reshaping.broadcast_to(grad, input_shape)


reduce_sum = _reduction_function(sum_op, "reduce_sum", "Returns the sum")


def _mean(x: Array, axes: Ints, keep_dims: bool) -> Any:
    is_integer = x.dtype.kind in "iu"
    if is_integer:
        x = x.astype(f"{x.dtype.kind}8", copy=False)
    total = _sum(x, axes, keep_dims)
    count = x.size // (total.size or 1)
    if not is_integer:
        return total / count
    return np.asarray((total - np.fmod(total, count)) // (count or 1))


def _mean_lowering(x: Tensor, axes: Ints) -> Tensor:
    count = math.prod(fixed_shape(x)[axis] for axis in axes)
    if not x.dtype.is_integer:
        wide = dtypes.float32 if x.dtype.size == 2 else x.dtype
        return casting.cast(_combined("sum")(casting.cast(x, wide), axes) / count, x.dtype)
    wide = dtypes.uint64 if x.dtype.is_unsigned else dtypes.int64
    total = _combined("sum")(casting.cast(x, wide), axes)
    return casting.cast(division.truncatediv(total, count or 1), x.dtype)


mean_op = _reduction_op("Mean", NUMBERS, _mean, _mean_lowering)


@mean_op.gradient("input")
def _mean_gradient(
    grad: Tensor, input_shape: sizes.Sizes, reduction_indices: Tensor, keep_dims: bool
) -> Tensor:
    means, elements = sizes.count(sizes.dims(grad)), sizes.count(input_shape)
    # The share is worked out in float64, since a count can overflow float16.
    if isinstance(means, int) and isinstance(elements, int):
        share: Any = means / (elements or 1)
    else:
        ratio = casting.cast(means, dtypes.float64) / casting.cast(elements, dtypes.float64)
        share = casting.cast(ratio, grad.dtype)
    return _sum_gradient(grad * share, input_shape, reduction_indices, keep_dims)


reduce_mean = _reduction_function(
    mean_op, "reduce_mean", "Returns the mean, rounded towards zero for integers,"
)


def _prod(x: Array, axes: Ints, keep_dims: bool) -> Any:
    x = widened(x)
    return primitives.COMBINERS["prod"].reduce(x, axes, x.dtype, keepdims=keep_dims)


prod_op = _reduction_op("Prod", NUMBERS, _prod, _combined("prod"))


@prod_op.gradient("input")
def _prod_gradient(
    grad: Tensor, input: Tensor, reduction_indices: Tensor, keep_dims: bool
) -> Tensor:
    from tapeflow._ops import scans

    axes: Any = known_ints(reduction_indices)
    if axes is None:
        if not reduction_indices.shape.is_fully_defined():
            raise NotImplementedError("The gradient of Prod needs to know the number of axes.")
        axes = reshaping.reshape(reduction_indices, [-1])
    grad = _with_axes(grad, sizes.dims(input), reduction_indices, keep_dims)
    # The product of the other elements takes no division, so it is right at zeros too.
    factors = conj(input)
    for axis in axes:
        before = scans.cumprod(factors, axis, exclusive=True)
        after = scans.cumprod(factors, axis, exclusive=True, reverse=True)
        grad, factors = grad * before * after, reduce_prod(factors, axis, keepdims=True)
    return grad


reduce_prod = _reduction_function(prod_op, "reduce_prod", "Returns the product")


def _extreme_op(combiner: str, ufunc: np.ufunc) -> Op:
    def compute(x: Array, axes: Ints, keep_dims: bool) -> Any:
        if x.size >= _MANY and axes in ((-1,), (x.ndim - 1,)) and x.shape[-1] <= _SHORT:
            rows = ufunc.reduce(x.reshape(-1, x.shape[-1]).T.copy())
            return rows.reshape(x.shape[:-1] + (1,) * keep_dims)
        start = primitives.identity_of(combiner, dtypes.BY_NUMPY[x.dtype])
        return ufunc.reduce(x, axes, keepdims=keep_dims, initial=start)

    extreme = _reduction_op(combiner.title(), REALS, compute, _combined(combiner))

    @extreme.gradient("input")
    def gradient(
        grad: Tensor, input: Tensor, reduction_indices: Tensor, keep_dims: bool, output: Tensor
    ) -> Tensor:
        """Ties share the gradient equally."""
        layout = sizes.dims(input), reduction_indices, keep_dims
        ties = casting.cast(comparisons.equal(input, _with_axes(output, *layout)), grad.dtype)
        return ties * _with_axes(grad / reduce_sum(ties, reduction_indices, keep_dims), *layout)

    return extreme


max_op, min_op = _extreme_op("max", np.maximum), _extreme_op("min", np.minimum)
reduce_max = _reduction_function(max_op, "reduce_max", "Returns the largest element")
reduce_min = _reduction_function(min_op, "reduce_min", "Returns the smallest element")


def _logical_op(name: str, ufunc: np.ufunc, combiner: str) -> Op:
    def compute(x: Array, axes: Ints, keep_dims: bool) -> Any:
        return ufunc.reduce(x, axes, keepdims=keep_dims)

    return _reduction_op(name, None, compute, _combined(combiner))


all_op, any_op = _logical_op("All", np.logical_and, "min"), _logical_op("Any", np.logical_or, "max")
reduce_all = _reduction_function(all_op, "reduce_all", "Says whether all elements are true")
reduce_any = _reduction_function(any_op, "reduce_any", "Says whether any element is true")


def _euclidean_norm(x: Array, axes: Ints, keep_dims: bool) -> Any:
    x = widened(x)
    squares = _sum(x * x.conj(), axes, keep_dims)
    return np.asarray(np.sqrt(squares.astype(np.float64) if x.dtype.kind in "iu" else squares))


def _euclidean_norm_lowering(x: Tensor, axes: Ints) -> Tensor:
    squares = _combined("sum")(x * conj(x), axes)
    inexact: DType = dtypes.float64 if x.dtype.is_integer else x.dtype
    return casting.cast(transcendental.sqrt(casting.cast(squares, inexact)), x.dtype)


euclidean_norm_op = _reduction_op(
    "EuclideanNorm", NUMBERS, _euclidean_norm, _euclidean_norm_lowering
)


@euclidean_norm_op.gradient("input")
def _euclidean_norm_gradient(
    grad: Tensor, input: Tensor, reduction_indices: Tensor, keep_dims: bool, output: Tensor
) -> Tensor:
    if grad.dtype.is_complex:
        grad = 0.5 * (grad + conj(grad))  # the norm has no imaginary part to move
    scale = division.divide_no_nan(grad, output)
    return input * _with_axes(scale, sizes.dims(input), reduction_indices, keep_dims)


reduce_euclidean_norm = _reduction_function(
    euclidean_norm_op, "reduce_euclidean_norm", "Returns the root of the sum of |x| squared"
)
