"""Exponentials, logarithms, roots, sigmoid curves, and the circular and hyperbolic functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import overloads
from tapeflow._core.dtypes import FLOATS, INEXACT
from tapeflow._core.fast_paths import Unary, unary_function
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops.elementwise import elementwise, elementwise_op
from tapeflow._ops.formulas import backward_function, conj, from_scipy, smooth_function, widened

_ONE = np.ones((), np.float32)  # NumPy is slower with a Python number

exp_op = elementwise_op("Exp(x: T) -> y: T", np.exp, T=INEXACT)


@exp_op.gradient("x")
def _exp_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return grad * conj(output)


exp = unary_function(exp_op, "exp", "Returns e to the power x.")
expm1 = smooth_function("Expm1", np.expm1, exp, "Returns exp(x) - 1, accurately for small x.")


log_op = elementwise_op("Log(x: T) -> y: T", np.log, T=INEXACT)


@log_op.gradient("x")
def _log_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return grad / conj(x)


log = unary_function(log_op, "log", "Returns the natural logarithm of x.")
log1p = smooth_function(
    "Log1p", np.log1p, lambda x: 1 / (1 + x), "Returns log(1 + x), accurately for small x."
)


sqrt_op = elementwise_op("Sqrt(x: T) -> y: T", np.sqrt, T=INEXACT)
sqrt_grad = backward_function(
    "SqrtGrad", lambda y: 0.5 / y, lambda y: -0.5 / (y * y), has_pole=True
)


@sqrt_op.gradient("x")
def _sqrt_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return sqrt_grad(output, grad)


sqrt = unary_function(sqrt_op, "sqrt", "Returns the square root of x.")


@elementwise("Rsqrt(x: T) -> y: T", T=INEXACT)
def rsqrt_op(x: Array) -> Array:
    return 1 / np.sqrt(widened(x))


rsqrt_grad = backward_function(
    "RsqrtGrad", lambda y: -0.5 * y * y * y, lambda y: -1.5 * y * y, has_pole=True
)


@rsqrt_op.gradient("x")
def _rsqrt_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return rsqrt_grad(output, grad)


@rsqrt_op.lowering
def _rsqrt_lowering(x: Tensor) -> Tensor:
    return 1 / sqrt(x)


rsqrt = unary_function(rsqrt_op, "rsqrt", "Returns 1 / sqrt(x).")


tanh_op = elementwise_op("Tanh(x: T) -> y: T", np.tanh, T=INEXACT)
tanh_grad = backward_function("TanhGrad", lambda y: _ONE - y * y, lambda y: -2 * y, has_pole=False)


@tanh_op.gradient("x")
def _tanh_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return tanh_grad(conj(output), grad)


tanh_op.gradient_kernel(lambda grad, y: grad * (_ONE - y * y), "x")
tanh = unary_function(tanh_op, "tanh", "Returns the hyperbolic tangent of x.")


@elementwise("Sigmoid(x: T) -> y: T", T=INEXACT)
def sigmoid_op(x: Array) -> Array:
    return _ONE / (_ONE + np.exp(-widened(x)))


sigmoid_grad = backward_function(
    "SigmoidGrad", lambda y: y * (_ONE - y), lambda y: 1 - 2 * y, has_pole=False
)


@sigmoid_op.gradient("x")
def _sigmoid_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return sigmoid_grad(conj(output), grad)


sigmoid_op.gradient_kernel(lambda grad, y: grad * (y * (_ONE - y)), "x")
sigmoid = unary_function(sigmoid_op, "sigmoid", "Returns 1 / (1 + exp(-x)).")


erf = smooth_function(
    "Erf",
    from_scipy("erf"),
    lambda x: 2 / math.sqrt(math.pi) * exp(-x * x),
    "Returns the error function of x.",
    FLOATS,
)
erfc = smooth_function(
    "Erfc",
    from_scipy("erfc"),
    lambda x: -2 / math.sqrt(math.pi) * exp(-x * x),
    "Returns 1 - erf(x), accurately for large x.",
    FLOATS,
)


sin: Unary = smooth_function("Sin", np.sin, lambda x: cos(x), "Returns the sine of x, in radians.")
cos: Unary = smooth_function(
    "Cos", np.cos, lambda x: -sin(x), "Returns the cosine of x, in radians."
)
tan = smooth_function(
    "Tan", np.tan, lambda x: 1 / cos(x) ** 2, "Returns the tangent of x, in radians."
)
asin = smooth_function("Asin", np.arcsin, lambda x: rsqrt(1 - x * x), "Returns the arcsine of x.")
acos = smooth_function(
    "Acos", np.arccos, lambda x: -rsqrt(1 - x * x), "Returns the arccosine of x."
)
atan = smooth_function("Atan", np.arctan, lambda x: 1 / (1 + x * x), "Returns the arctangent of x.")

sinh: Unary = smooth_function(
    "Sinh", np.sinh, lambda x: cosh(x), "Returns the hyperbolic sine of x."
)
cosh: Unary = smooth_function(
    "Cosh", np.cosh, lambda x: sinh(x), "Returns the hyperbolic cosine of x."
)
# Written with the outputs, these derivatives neither overflow nor take the wrong complex branch.
asinh: Unary = smooth_function(
    "Asinh", np.arcsinh, lambda x: 1 / cosh(asinh(x)), "Returns the inverse of sinh at x."
)
acosh: Unary = smooth_function(
    "Acosh", np.arccosh, lambda x: 1 / sinh(acosh(x)), "Returns the inverse of cosh at x."
)
atanh = smooth_function(
    "Atanh", np.arctanh, lambda x: 1 / (1 - x * x), "Returns the inverse of tanh at x."
)


atan2_op = elementwise_op("Atan2(y: T, x: T) -> z: T", np.arctan2, T=FLOATS)


@atan2_op.gradient("y")
def _atan2_y_gradient(grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return grad * x / (x * x + y * y)


@atan2_op.gradient("x")
def _atan2_x_gradient(grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return grad * -y / (x * x + y * y)


@overloads.elementwise("y", "x")
def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the angle of the point (x, y), in radians from -pi to pi."""
    return atan2_op(y, x)
