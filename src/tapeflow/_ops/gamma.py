"""The gamma function and its relatives."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tapeflow._core import dtypes, errors, overloads
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, TypeSet
from tapeflow._core.op import op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import casting, reductions, transcendental, zero_guards
from tapeflow._ops.elementwise import elementwise, elementwise_op
from tapeflow._ops.formulas import from_scipy, smooth_function

_WIDE_FLOATS = TypeSet(dtypes.float32, dtypes.float64)

_gammaln, _psi, _zeta = from_scipy("gammaln"), from_scipy("psi"), from_scipy("zeta")
_lower, _upper = from_scipy("gammainc"), from_scipy("gammaincc")


def _trigamma(x: Tensor) -> Tensor:
    wide = x if x.dtype in _WIDE_FLOATS else casting.cast(x, dtypes.float32)
    return casting.cast(polygamma(1, wide), x.dtype)


digamma = smooth_function("Digamma", _psi, _trigamma, "Returns the derivative of lgamma.", FLOATS)
lgamma = smooth_function(
    "Lgamma",
    lambda x: _gammaln(np.where(np.isinf(x), np.abs(x), x)),
    digamma,
    "Returns log |gamma(x)|.",
    FLOATS,
)


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """Returns the logarithm of the multivariate beta function of the last axis."""
    x = as_tensor(x)
    return reductions.reduce_sum(lgamma(x), -1) - lgamma(reductions.reduce_sum(x, -1))


@elementwise("Polygamma(a: T, x: T) -> z: T", T=_WIDE_FLOATS)
def polygamma_op(a: Array, x: Array) -> Array:
    a, x = a.astype(np.float64), x.astype(np.float64)
    higher = (-1) ** (a + 1) * np.exp(_gammaln(a + 1)) * _zeta(a + 1, x)
    return np.where((a < 0) | (a != np.floor(a)), np.nan, np.where(a == 0, _psi(x), higher))


@polygamma_op.gradient("x")
def _polygamma_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return grad * polygamma(a + 1, x)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the a-th derivative of digamma at x."""
    return polygamma_op(a, x)


zeta_op = elementwise_op("Zeta(x: T, q: T) -> z: T", _zeta, T=_WIDE_FLOATS)


@zeta_op.gradient("q")
def _zeta_gradient(grad: Tensor, x: Tensor, q: Tensor) -> Tensor:
    return grad * -x * zeta(x + 1, q)


@overloads.elementwise("x", "q")
def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Returns the sum of (q + n) ** -x over n = 0, 1, 2...; only q has a gradient."""
    return zeta_op(x, q)


@elementwise("Igamma(a: T, x: T) -> z: T", T=FLOATS)
def igamma_op(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, _lower(a, x), np.nan))


@elementwise("Igammac(a: T, x: T) -> z: T", T=FLOATS)
def igammac_op(a: Array, x: Array) -> Array:
    return np.where(a > 0, _upper(a, x), np.nan)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return transcendental.exp(zero_guards.xlogy(a - 1, x) - x - lgamma(a))


@igamma_op.gradient("a")
def _igamma_a_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    wide = a.dtype if a.dtype in _WIDE_FLOATS else dtypes.float32
    slope = igamma_grad_a_op(casting.cast(a, wide), casting.cast(x, wide))
    return grad * casting.cast(slope, a.dtype)


@igamma_op.gradient("x")
def _igamma_x_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return grad * _gamma_density(a, x)


@igammac_op.gradient("a")
def _igammac_a_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return _igamma_a_gradient(-grad, a, x)


@igammac_op.gradient("x")
def _igammac_x_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return _igamma_x_gradient(-grad, a, x)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the regularised lower incomplete gamma function P(a, x)."""
    return igamma_op(a, x)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the regularised upper incomplete gamma function, 1 - P(a, x)."""
    return igammac_op(a, x)


@elementwise("IgammaGradA(a: T, x: T) -> z: T", T=_WIDE_FLOATS)
def igamma_grad_a_op(a: Array, x: Array) -> Array:
    """Returns dP/da by a five-point difference of the smaller tail, good to about ten digits."""
    a, x = a.astype(np.float64), x.astype(np.float64)
    step = 1e-3 * np.minimum(a, np.sqrt(a))

    def rise(width: Array) -> Array:
        above, below = a + width, a - width
        lower, upper = _lower(above, x) - _lower(below, x), _upper(below, x) - _upper(above, x)
        return np.where(x < a, lower, upper)

    return (8 * rise(step) - rise(2 * step)) / (12 * step)


@igamma_grad_a_op.gradient("a")
def _igamma_grad_a_a_gradient(grad: Tensor) -> NoReturn:
    raise LookupError("igamma and igammac have no second derivative with respect to `a`.")


@igamma_grad_a_op.gradient("x")
def _igamma_grad_a_x_gradient(grad: Tensor, a: Tensor, x: Tensor) -> Tensor:
    return grad * _gamma_density(a, x) * (transcendental.log(x) - digamma(a))


_betainc = from_scipy("betainc")


@op("Betainc(a: T, b: T, x: T) -> z: T", T=_WIDE_FLOATS, elementwise=True, check_eagerly=True)
def betainc_op(a: Array, b: Array, x: Array) -> Array:
    return _betainc(a, b, x)


@betainc_op.shape
def _betainc_shape(a: Tensor, b: Tensor, x: Tensor) -> Dims:
    shapes = [tensor.shape for tensor in (a, b, x) if tensor._dims != ()]
    merged = TensorShape(None if shapes else [])
    for shape in shapes:
        if not merged.is_compatible_with(shape):
            raise errors.invalid(
                "Betainc: `a`, `b` and `x` must be scalars or of one shape, but have shapes "
                f"{a.shape}, {b.shape} and {x.shape}."
            )
        merged = merged.merge_with(shape)
    return merged._dims


@betainc_op.gradient("x")
def _betainc_gradient(grad: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    log_density = zero_guards.xlogy(a - 1, x) + zero_guards.xlog1py(b - 1, -x) - log_beta
    return grad * transcendental.exp(log_density)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the regularised incomplete beta function I_x(a, b); only x has a gradient."""
    return betainc_op(a, b, x)
