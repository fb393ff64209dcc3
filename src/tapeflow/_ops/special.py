"""Inverse error functions, Bessel functions, and the integrals that have names of their own."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS
from tapeflow._core.fast_paths import Unary
from tapeflow._core.overloads import elementwise
from tapeflow._core.tensor import Tensor
from tapeflow._ops import arithmetic, comparisons
from tapeflow._ops.formulas import from_scipy, smooth_function
from tapeflow._ops.transcendental import cos, exp, log1p, sin

Formula = Callable[[Tensor], Tensor]


def _special(op_name: str, kernel: Callable[..., Any], derivative: Formula, what: str) -> Unary:
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", op_name).lower()
    return smooth_function(op_name, kernel, derivative, f"Returns {what}.", FLOATS, name)


def _over_x(function: Formula, x: Tensor, series: Formula) -> Tensor:
    """Returns function(x) / x, by its series where both are close to zero."""
    near = abs(x) < 1e-3
    away = comparisons.select(near, 1, x)
    return comparisons.select(near, series(comparisons.select(near, x, 0)), function(away) / away)


erfinv: Unary = _special(
    "Erfinv",
    from_scipy("erfinv"),
    lambda x: math.sqrt(math.pi) / 2 * exp(erfinv(x) ** 2),
    "the inverse of erf at x",
)
ndtri: Unary = _special(
    "Ndtri",
    from_scipy("ndtri"),
    lambda x: math.sqrt(2 * math.pi) * exp(ndtri(x) ** 2 / 2),
    "the point below which a standard normal variable lies with probability x",
)


@elementwise("x")
def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """Returns the inverse of erfc at x."""
    return ndtri(as_tensor(x) * 0.5) * -math.sqrt(0.5)


def _bessel(kind: str, derivative: Formula, what: str) -> Unary:
    return _special(f"Bessel{kind.capitalize()}", from_scipy(kind), derivative, what)


def _i1_series(x: Tensor) -> Tensor:
    return 1 / 2 + x**2 / 16 + x**4 / 384


def _i1e_derivative(x: Tensor) -> Tensor:
    ratio = _over_x(bessel_i1e, x, lambda x: _i1_series(x) * exp(-abs(x)))
    return bessel_i0e(x) - arithmetic.sign(x) * bessel_i1e(x) - ratio


bessel_i0: Unary = _bessel("i0", lambda x: bessel_i1(x), "the modified Bessel function I0(x)")
bessel_i1: Unary = _bessel(
    "i1",
    lambda x: bessel_i0(x) - _over_x(bessel_i1, x, _i1_series),
    "the modified Bessel function I1(x)",
)
bessel_i0e: Unary = _bessel(
    "i0e", lambda x: bessel_i1e(x) - arithmetic.sign(x) * bessel_i0e(x), "I0(x) * exp(-|x|)"
)
bessel_i1e: Unary = _bessel("i1e", _i1e_derivative, "I1(x) * exp(-|x|)")

bessel_k0: Unary = _bessel("k0", lambda x: -bessel_k1(x), "the modified Bessel function K0(x)")
bessel_k1: Unary = _bessel(
    "k1", lambda x: -bessel_k0(x) - bessel_k1(x) / x, "the modified Bessel function K1(x)"
)
bessel_k0e: Unary = _bessel("k0e", lambda x: bessel_k0e(x) - bessel_k1e(x), "K0(x) * exp(x)")
bessel_k1e: Unary = _bessel(
    "k1e", lambda x: (1 - 1 / x) * bessel_k1e(x) - bessel_k0e(x), "K1(x) * exp(x)"
)

bessel_j0: Unary = _bessel("j0", lambda x: -bessel_j1(x), "the Bessel function J0(x)")
bessel_j1: Unary = _bessel(
    "j1",
    lambda x: bessel_j0(x) - _over_x(bessel_j1, x, lambda x: 1 / 2 - x**2 / 16 + x**4 / 384),
    "the Bessel function J1(x)",
)
bessel_y0: Unary = _bessel("y0", lambda x: -bessel_y1(x), "the Bessel function Y0(x)")
bessel_y1: Unary = _bessel(
    "y1", lambda x: bessel_y0(x) - bessel_y1(x) / x, "the Bessel function Y1(x)"
)

_expi, _fresnel = from_scipy("expi"), from_scipy("fresnel")

dawsn: Unary = _special(
    "Dawsn", from_scipy("dawsn"), lambda x: 1 - 2 * x * dawsn(x), "Dawson's integral up to x"
)
expint = _special(
    "Expint",
    lambda x: np.where(x < 0, np.nan, _expi(x)),
    lambda x: exp(x) / x,
    "the integral of exp(t) / t up to x, or NaN where x is negative",
)
fresnel_sin = _special(
    "FresnelSin",
    lambda x: _fresnel(x)[0],
    lambda x: sin(math.pi / 2 * x * x),
    "the integral of sin(pi * t * t / 2) from 0 to x",
)
fresnel_cos = _special(
    "FresnelCos",
    lambda x: _fresnel(x)[1],
    lambda x: cos(math.pi / 2 * x * x),
    "the integral of cos(pi * t * t / 2) from 0 to x",
)
spence = _special(
    "Spence",
    from_scipy("spence"),
    lambda x: -_over_x(log1p, x - 1, lambda t: 1 - t / 2 + t**2 / 3 - t**3 / 4 + t**4 / 5),
    "the integral of log(t) / (1 - t) from 1 to x",
)
