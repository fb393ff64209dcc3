"""Older and fused spellings of arithmetic, products and segment reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import (
    ANY,
    FLOATS,
    INDICES,
    INDICES_32,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    DType,
    TypeSet,
    bfloat16,
    float32,
    float64,
)
from tapeflow._core.op import Op, composed_op, op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._library.spellings import check_dims, with_gradient_of
from tapeflow._ops import (
    arithmetic,
    casting,
    checks,
    comparisons,
    counting,
    creation,
    division,
    products,
    reductions,
    reshaping,
    segments,
    sizes,
    sorting,
)

_COUNTABLE = INDICES | float32 | float64
_GRADIENT_HINTS = {"grad_x": False, "grad_y": False}


@composed_op("Div(x: T, y: T) -> z: T", T=NUMBERS)
def _div(x: Tensor, y: Tensor) -> Tensor:
    return (division.truncate_div_op if x.dtype.is_integer else division.real_div_op)(x, y)


composed_op("Mod(x: T, y: T) -> z: T", T=FLOATS | INDICES)(lambda x, y: division.truncatemod(x, y))
composed_op("Inv(x: T) -> y: T", T=INEXACT | SIGNED)(lambda x: division.reciprocal(x))
composed_op("InvGrad(y: T, dy: T) -> z: T", T=INEXACT)(
    lambda y, dy: division.reciprocal_grad(y, dy)
)


@composed_op("AccumulateNV2(inputs: N*T) -> sum: T", T=NUMBERS)
def _accumulate(inputs: list[Tensor], *, shape: TensorShape) -> Tensor:
    return reshaping.ensure_shape(arithmetic.add_n_op(inputs), shape)


@composed_op("ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> output: T", T=NUMBERS)
def _clip(t: Tensor, low: Tensor, high: Tensor) -> Tensor:
    for name, bound in ("clip_value_min", low), ("clip_value_max", high):
        if bound.ndim:
            check_dims(t._dims, **{name: bound})
    return arithmetic.maximum(arithmetic.minimum(t, high), low)


@composed_op("ApproximateEqual(x: T, y: T) -> z: bool", T=NUMBERS)
def _approximately_equal(x: Tensor, y: Tensor, *, tolerance: float = 1e-5) -> Tensor:
    check_dims(x._dims, y=y)
    distance = abs(x - y)
    return distance < casting.cast(np.float32(tolerance), distance.dtype)


@composed_op("ToBool(input: T) -> output: bool", T=ANY)
def _to_bool(input: Tensor) -> Tensor:
    """As in Python: a scalar is true unless it is zero or empty, and the rest unless empty."""
    if input.ndim:
        return sizes.size(input) > 0
    nonzero = comparisons.not_equal(input, creation.zeros((), input.dtype))
    return nonzero if input.ndim == 0 else reductions.reduce_any(nonzero | (sizes.rank(input) > 0))


@composed_op("LinSpace(start: T, stop: T, num: Tidx) -> output: T", T=FLOATS, Tidx=INDICES_32)
def _lin_space(start: Tensor, stop: Tensor, num: Tensor) -> Tensor:
    check_dims((), start=start, stop=stop, num=num)
    checks.assert_op(num > 0, ["LinSpace: `num` must be positive, not", num])
    steps, last = creation.range(num), arithmetic.maximum(num - 1, 1)
    step = (stop - start) / casting.cast(last, start.dtype)
    return comparisons.select(steps < last, start + step * casting.cast(steps, start.dtype), stop)


@op("PopulationCount(x: T) -> y: uint8", T=INTEGERS, differentiable=False)
def population_count_op(x: Array) -> Array:
    return np.unpackbits(x[..., None].copy().view(np.uint8), -1).sum(-1)


@population_count_op.shape
def _population_count_shape(x: Tensor) -> Dims:
    return x._dims


@composed_op("BatchMatMul(x: T, y: T) -> output: T", T=INEXACT | INDICES, hints=_GRADIENT_HINTS)
def _batch_mat_mul(x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    check_dims(x._dims and (*x._dims[:-2], None, None), y=y)
    return products.batch_mat_mul_op(x, y, adj_x=adj_x, adj_y=adj_y)


_FACTORS = INEXACT | SIGNED | dtypes.uint8


@composed_op(
    "BatchMatMulV3(x: Ta, y: Tb) -> output: Tout",
    Ta=_FACTORS,
    Tb=_FACTORS,
    Tout=INEXACT | SIGNED - dtypes.int8,
    hints=_GRADIENT_HINTS,
)
def _widening_mat_mul(
    x: Tensor, y: Tensor, *, Tout: DType, adj_x: bool = False, adj_y: bool = False
) -> Tensor:
    x, y = casting.cast(x, Tout), casting.cast(y, Tout)
    return products.batch_mat_mul_op(x, y, adj_x=adj_x, adj_y=adj_y)


@composed_op(
    "SparseMatMul(a: Ta, b: Tb) -> product: float32",
    Ta=TypeSet(float32, bfloat16, default=float32),
    Tb=TypeSet(float32, bfloat16, default=float32),
    hints={"a_is_sparse": False, "b_is_sparse": False},
)
def _mostly_zero_mat_mul(
    a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    a, b = casting.cast(a, float32), casting.cast(b, float32)
    return products.mat_mul_op(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def _counted_segments(how: str, allowed: TypeSet) -> Op:
    return composed_op(
        f"Segment{how}V2(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> output: T",
        T=allowed,
        Tindices=INDICES,
        Tnumsegments=INDICES_32,
    )(lambda *inputs: getattr(segments, f"unsorted_{how.lower()}_op")(*inputs))


_counted_segments("Sum", NUMBERS)
_counted_segments("Prod", NUMBERS)
_counted_segments("Max", REALS)
_counted_segments("Min", REALS)


@composed_op("Bincount(arr: int32, size: int32, weights: T) -> bins: T", T=_COUNTABLE)
def _bincount(arr: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    arr, weights = reshaping.reshape(arr, [-1]), reshaping.reshape(weights, [-1])
    return counting.bincount_op(arr, size, weights)


@composed_op("Bucketize(input: T) -> output: int32", T=_COUNTABLE)
def _bucketize(input: Tensor, *, boundaries: tuple[float, ...]) -> Tensor:
    if list(boundaries) != sorted(boundaries):
        raise errors.invalid(f"`boundaries` must be sorted, but are {list(boundaries)}.")
    dtype = float64 if input.dtype is float64 else float32
    edges = casting.cast(np.array([boundaries], np.float32), dtype)
    found = sorting.upper_bound_op(edges, reshaping.reshape(casting.cast(input, dtype), [1, -1]))
    return reshaping.reshape(found, sizes.dims(input))


@composed_op("TopK(input: T) -> values: T, indices: int32", T=REALS, hints={"sorted": True})
def _top_k(input: Tensor, *, k: int) -> Any:
    return sorting.top_k_op(input, k)


@composed_op("InTopK(predictions: float32, targets: T) -> precision: bool", T=INDICES_32)
def _in_top_k(predictions: Tensor, targets: Tensor, *, k: int) -> Tensor:
    return sorting.in_top_k_op(predictions, targets, as_tensor(k, targets.dtype))


@composed_op("NthElement(input: T, n: int32) -> values: T", T=REALS)
def _nth_element(input: Tensor, n: Tensor, *, reverse: bool = False) -> Tensor:
    values = sorting.top_k_op(input, n + 1 if reverse else sizes.dims(input)[-1] - n)[0][..., -1]
    if not input.dtype.is_floating:
        return values
    # Equal elements share the gradient.
    ties = comparisons.equal(input, values[..., None])
    total = reductions.reduce_sum(comparisons.select(ties & (abs(input) < np.inf), input, 0), -1)
    count = reductions.reduce_sum(casting.cast(ties, input.dtype), -1)
    return with_gradient_of(total / count, values)
