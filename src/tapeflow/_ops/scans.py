"""Running sums and products along an axis."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import FLOATS, INDICES_32, NUMBERS, TypeSet
from tapeflow._core.fast_paths import named
from tapeflow._core.op import NoLoweringError, Op, op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import checked_axis, fixed_ints, fixed_shape, known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import comparisons, creation, joining, primitives, reshaping, transcendental
from tapeflow._ops.formulas import conj, widened


class Scan(Protocol):
    def __call__(
        self,
        x: Any,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor: ...


def _scan_op(name: str, ufunc: np.ufunc, types: TypeSet) -> Op:
    @op(f"{name}(x: T, axis: Tidx) -> out: T", T=types, Tidx=INDICES_32, check_eagerly=True)
    def scan(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
        x = widened(x)
        out = np.empty(x.shape, x.dtype)
        source, target = x.swapaxes(0, axis.item()), out.swapaxes(0, axis.item())
        if reverse:
            source, target = source[::-1], target[::-1]
        if exclusive:
            target[:1] = ufunc.identity
            source, target = source[:-1], target[1:]
        ufunc.accumulate(source, 0, x.dtype, target)
        return out

    @scan.shape
    def shape(x: Tensor, axis: Tensor, **_: Any) -> Dims:
        if axis._dims:
            raise errors.invalid(f"{name}: `axis` must be a scalar, but has shape {axis.shape}.")
        known = known_int(name, "axis", axis)
        if known is not None and x._dims is not None:
            checked_axis(name, known, len(x._dims))
        return x._dims

    @scan.lowering
    def lowering(x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
        combiner = {"add": "sum", "multiply": "prod"}.get(ufunc.__name__)
        if combiner is None:
            raise NoLoweringError
        sizes = fixed_shape(x)
        along, zeros = fixed_ints(axis)[0] % len(sizes), [0] * len(sizes)
        if 0 in sizes:
            return x
        x = reshaping.reverse(x, [along]) if reverse else x
        if exclusive:
            here = [int(other == along) for other in range(len(sizes))]
            rest = primitives.window(x, zeros, [size - step for size, step in zip(sizes, here)])
            x = primitives.embed(
                rest, ufunc.identity, shape=sizes, begin=here, steps=[1] * len(here)
            )
        totals = primitives.scan(x, combiner=combiner, axis=along)
        return reshaping.reverse(totals, [along]) if reverse else totals

    return scan


def _scan_function(scan: Op, name: str, what: str) -> Scan:
    def function(
        x: Any,
        axis: Any = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return scan(x, axis, exclusive=exclusive, reverse=reverse)

    doc = (
        f"Returns the running {what} along `axis`.\n\n"
        "`exclusive` leaves each element out of its own result, and `reverse` starts at the end."
    )
    return overloadable(named(function, name, doc))


cumsum_op = _scan_op("Cumsum", np.add, NUMBERS)


@cumsum_op.gradient("x")
def _cumsum_gradient(grad: Tensor, axis: Tensor, exclusive: bool, reverse: bool) -> Tensor:
    return cumsum(grad, axis, exclusive, not reverse)


cumsum = _scan_function(cumsum_op, "cumsum", "sum")


cumprod_op = _scan_op("Cumprod", np.multiply, NUMBERS)


@cumprod_op.gradient("x")
def _cumprod_gradient(
    grad: Tensor, x: Tensor, axis: Tensor, exclusive: bool, reverse: bool
) -> Tensor:
    # Dividing the output by x would be shorter, but wrong at zeros.
    x = conj(x)
    later = _Lookahead("Cumprod", x, axis, reverse)
    if exclusive:
        grad = later.ahead(grad, 1)
    return cumprod(x, axis, True, reverse) * later.discounted_sums(grad, later.ahead(x, 1))


cumprod = _scan_function(cumprod_op, "cumprod", "product")


cumulative_logsumexp_op = _scan_op("CumulativeLogsumexp", np.logaddexp, FLOATS)


@cumulative_logsumexp_op.gradient("x")
def _cumulative_logsumexp_gradient(
    grad: Tensor, x: Tensor, axis: Tensor, exclusive: bool, reverse: bool, output: Tensor
) -> Tensor:
    later = _Lookahead("CumulativeLogsumexp", x, axis, reverse)
    if exclusive:
        grad, output = later.ahead(grad, 1), cumulative_logsumexp(x, axis, False, reverse)
    # The totals only grow, so no exponent below is positive. The last discount is never used.
    totals = comparisons.select(comparisons.equal(output, -math.inf), x.dtype.min, output)
    growth = later.ahead(totals, 1) - totals
    discounts = transcendental.exp(-comparisons.select(growth < 0, 0, growth))
    return transcendental.exp(x - totals) * later.discounted_sums(grad, discounts)


cumulative_logsumexp = _scan_function(
    cumulative_logsumexp_op, "cumulative_logsumexp", "log(sum(exp(x)))"
)


class _Lookahead:
    """Reads the elements that a scan of `x` reaches later."""

    def __init__(self, op_name: str, x: Tensor, axis: Tensor, reverse: bool) -> None:
        known = known_int(op_name, "axis", axis)
        if known is None:
            raise NotImplementedError(f"The gradient of {op_name} needs a constant `axis`.")
        length = None if x._dims is None else x._dims[known]
        self.axis, self.reverse = known, reverse
        self.longest = 2**31 if length is None else length

    def ahead(self, x: Tensor, steps: int) -> Tensor:
        """Returns, in each place, the element that many steps later, or zero past the end."""
        if self.reverse:
            parts = [creation.zeros_like(self._cut(x, -steps, None)), self._cut(x, None, -steps)]
        else:
            parts = [self._cut(x, steps, None), creation.zeros_like(self._cut(x, None, steps))]
        return joining.concat(parts, self.axis)

    def discounted_sums(self, terms: Tensor, discounts: Tensor) -> Tensor:
        """Solves s[i] = terms[i] + discounts[i] * s[i + 1], doubling the reach at each step."""
        reach = 1
        while reach < self.longest:
            terms = terms + discounts * self.ahead(terms, reach)
            if 2 * reach < self.longest:
                discounts = discounts * self.ahead(discounts, reach)
            reach *= 2
        return terms

    def _cut(self, x: Tensor, start: int | None, stop: int | None) -> Tensor:
        whole, part = (slice(None),), slice(start, stop)
        if self.axis < 0:
            return x[(..., part, *whole * (-1 - self.axis))]
        return x[(*whole * self.axis, part)]
