"""The ops that TensorFlow has withdrawn, composed from those that it still runs."""

from __future__ import annotations

import math

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._function.loops import iterate
from tapeflow._library.arrays import eye
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    matrices,
    reductions,
    reshaping,
    rounding,
    transcendental,
)

_TERMS = 18  # at a norm of one, the rest of the series is below float64's precision


def _exponential(input: Tensor) -> Tensor:
    """Sums the series of a / 2^n, whose norm is at most one, and squares that n times."""
    a = casting.cast(input, dtypes.float32) if input.dtype.size == 2 else input
    columns = reductions.reduce_sum(arithmetic.abs(reshaping.stop_gradient(a)), -2, True)
    norm = arithmetic.maximum(reductions.reduce_max(columns, -1, True), 1)
    norm = comparisons.select(comparisons.is_finite(norm), norm, 1)
    halvings = rounding.ceil(transcendental.log(norm) / math.log(2))
    a = a * casting.cast(0.5**halvings, a.dtype)
    total = one = eye(matrices.size_along(a, -1), dtype=a.dtype)
    for term in range(_TERMS, 0, -1):
        total = one + a @ total / term

    def square(left: Tensor, power: Tensor) -> list[Tensor]:
        return [left - 1, comparisons.select(left > 0, power @ power, power)]

    _, total = iterate(lambda left, _: [reductions.reduce_any(left > 0)], square, [halvings, total])
    return casting.cast(total, input.dtype)


COMPOSITIONS = {"MatrixExponential": _exponential}
