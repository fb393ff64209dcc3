"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, overloads
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, REALS
from tapeflow._core.fast_paths import binary_function, unary_function
from tapeflow._core.op import Op
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    creation,
    joining,
    transcendental,
)
from tapeflow._ops.elementwise import elementwise
from tapeflow._ops.formulas import widened

_FLOATS_32 = FLOATS.defaulting_to(dtypes.float32)
_GELU_CUBIC = float(np.float32(0.044715))  # TensorFlow rounds it so, even for float64
_SELU_SCALE = 1.0507009873554804934193349852946
_SELU_FLOOR = 1.7580993408473768599402175208123  # selu tends to minus this


@elementwise("Relu(features: T) -> activations: T", T=REALS)
def relu_op(features: Array) -> Array:
    return np.maximum(features, 0)


@relu_op.gradient("features")
def _relu_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return _relu_grad(grad, output)


@relu_op.lowering
def _relu_lowering(features: Tensor) -> Tensor:
    return arithmetic.maximum(features, 0)


@elementwise("ReluGrad(gradients: T, features: T) -> backprops: T", T=REALS)
def relu_grad_op(gradients: Array, features: Array) -> Array:
    return gradients * (features > 0)


@relu_grad_op.gradient("gradients")
def _relu_grad_gradient(grad: Tensor, features: Tensor) -> Tensor:
    return _relu_grad(grad, features)


@relu_grad_op.lowering
def _relu_grad_lowering(gradients: Tensor, features: Tensor) -> Tensor:
    return gradients * casting.cast(features > 0, gradients.dtype)


_relu = unary_function(relu_op, "relu", "")
_relu_grad = binary_function(relu_grad_op, "relu_grad", "")


def relu(features: Any, name: str | None = None) -> Tensor:
    """Returns max(features, 0)."""
    return _relu(features)


def crelu(features: Any, axis: int = -1, name: str | None = None) -> Tensor:
    """Returns relu(features) and relu(-features), joined along `axis`."""
    features = as_tensor(features)
    return relu(joining.concat([features, -features], axis))


@elementwise("Relu6(features: T) -> activations: T", T=REALS)
def relu6_op(features: Array) -> Array:
    return np.minimum(np.maximum(features, 0), 6)


@relu6_op.gradient("features")
def _relu6_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return relu6_grad_op(grad, output)


@relu6_op.lowering
def _relu6_lowering(features: Tensor) -> Tensor:
    return arithmetic.minimum(arithmetic.maximum(features, 0), 6)


@elementwise("Relu6Grad(gradients: T, features: T) -> backprops: T", T=REALS)
def relu6_grad_op(gradients: Array, features: Array) -> Array:
    return gradients * ((features > 0) & (features < 6))


@relu6_grad_op.gradient("gradients")
def _relu6_grad_gradient(grad: Tensor, features: Tensor) -> Tensor:
    return relu6_grad_op(grad, features)


@relu6_grad_op.lowering
def _relu6_grad_lowering(gradients: Tensor, features: Tensor) -> Tensor:
    return gradients * casting.cast((features > 0) & (features < 6), gradients.dtype)


@overloads.elementwise("features")
def relu6(features: Any, name: str | None = None) -> Tensor:
    """Returns `features` clipped to [0, 6]."""
    return relu6_op(features)


@elementwise("LeakyRelu(features: T) -> activations: T", T=_FLOATS_32)
def leaky_relu_op(features: Array, *, alpha: float = 0.2) -> Array:
    return np.where(features > 0, features, features * alpha)


@leaky_relu_op.gradient("features")
def _leaky_relu_gradient(grad: Tensor, features: Tensor, alpha: float) -> Tensor:
    return leaky_relu_grad_op(grad, features, alpha=alpha)


@leaky_relu_op.lowering
def _leaky_relu_lowering(features: Tensor, *, alpha: float) -> Tensor:
    return comparisons.select(features > 0, features, features * alpha)


@elementwise("LeakyReluGrad(gradients: T, features: T) -> backprops: T", T=_FLOATS_32)
def leaky_relu_grad_op(gradients: Array, features: Array, *, alpha: float = 0.2) -> Array:
    return np.where(features > 0, gradients, gradients * alpha)


@leaky_relu_grad_op.gradient("gradients")
def _leaky_relu_grad_gradient(grad: Tensor, features: Tensor, alpha: float) -> Tensor:
    return leaky_relu_grad_op(grad, features, alpha=alpha)


@leaky_relu_grad_op.lowering
def _leaky_relu_grad_lowering(gradients: Tensor, features: Tensor, *, alpha: float) -> Tensor:
    return comparisons.select(features > 0, gradients, gradients * alpha)


@relu_grad_op.gradient("features")
@relu6_grad_op.gradient("features")
@leaky_relu_grad_op.gradient("features")
def _no_curvature(grad: Tensor) -> Tensor:
    return creation.zeros_like(grad)


@overloads.elementwise("features")
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """Returns `features` where positive, and `alpha * features` elsewhere."""
    features = as_tensor(features)
    if features.dtype.is_integer:
        features = casting.cast(features, dtypes.float32)
    # TensorFlow keeps float attributes in single precision, which shows in float64 results.
    return leaky_relu_op(features, alpha=np.float32(float(alpha)))


def _exponential_unit(name: str, scale: float, floor: float) -> Op:
    """Defines the op for `floor * expm1(x)` below zero and `scale * x` above, and its gradient."""

    @elementwise(f"{name}(features: T) -> activations: T", T=FLOATS)
    def unit_op(features: Array) -> Array:
        x = widened(features)
        return floor * np.expm1(np.minimum(x, 0)) + scale * np.maximum(x, 0)

    @unit_op.gradient("features")
    def unit_gradient(grad: Tensor, output: Tensor) -> Tensor:
        return grad_op(grad, output)

    @unit_op.lowering
    def unit_lowering(features: Tensor) -> Tensor:
        below = floor * transcendental.expm1(features)
        return comparisons.select(features < 0, below, scale * features)

    @elementwise(f"{name}Grad(gradients: T, outputs: T) -> backprops: T", T=FLOATS)
    def grad_op(gradients: Array, outputs: Array) -> Array:
        return gradients * np.where(outputs >= 0, scale, outputs + floor)

    @grad_op.gradient("gradients")
    def grad_gradient(grad: Tensor, outputs: Tensor) -> Tensor:
        return grad_op(grad, outputs)

    @grad_op.gradient("outputs")
    def grad_outputs_gradient(grad: Tensor, gradients: Tensor, outputs: Tensor) -> Tensor:
        return comparisons.select(outputs < 0, grad * gradients, 0)

    @grad_op.lowering
    def grad_lowering(gradients: Tensor, outputs: Tensor) -> Tensor:
        return gradients * comparisons.select(outputs >= 0, scale, outputs + floor)

    return unit_op


elu_op = _exponential_unit("Elu", 1.0, 1.0)
selu_op = _exponential_unit("Selu", _SELU_SCALE, _SELU_FLOOR)


@overloads.elementwise("features")
def elu(features: Any, name: str | None = None) -> Tensor:
    """Returns `features` where positive, and exp(features) - 1 elsewhere."""
    return elu_op(features)


@overloads.elementwise("features")
def selu(features: Any, name: str | None = None) -> Tensor:
    """Returns an elu scaled so that it keeps a mean of 0 and a variance of 1."""
    return selu_op(features)


@elementwise("Softplus(features: T) -> activations: T", T=FLOATS)
def softplus_op(features: Array) -> Array:
    x = widened(features)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@softplus_op.gradient("features")
def _softplus_gradient(grad: Tensor, features: Tensor) -> Tensor:
    return grad * transcendental.sigmoid(features)


@softplus_op.lowering
def _softplus_lowering(features: Tensor) -> Tensor:
    return relu(features) + transcendental.log1p(transcendental.exp(-abs(features)))


@overloads.elementwise("features")
def softplus(features: Any, name: str | None = None) -> Tensor:
    """Returns log(1 + exp(features)), without overflow."""
    return softplus_op(features)


@overloads.elementwise("x")
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """Returns log(sigmoid(x)), without underflow."""
    return -softplus(-as_tensor(x))


@elementwise("Softsign(features: T) -> activations: T", T=FLOATS)
def softsign_op(features: Array) -> Array:
    return features / (np.abs(features) + 1)


@softsign_op.gradient("features")
def _softsign_gradient(grad: Tensor, features: Tensor) -> Tensor:
    return grad / arithmetic.square(abs(features) + 1)


@softsign_op.lowering
def _softsign_lowering(features: Tensor) -> Tensor:
    return features / (abs(features) + 1)


@overloads.elementwise("features")
def softsign(features: Any, name: str | None = None) -> Tensor:
    """Returns features / (|features| + 1)."""
    return softsign_op(features)


@overloads.elementwise("features")
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """Returns features * sigmoid(beta * features), also known as swish."""
    x = as_tensor(features)
    if isinstance(beta, float) and beta == 1:
        return x * transcendental.sigmoid(x)
    return x * transcendental.sigmoid(casting.cast(as_tensor(beta, x.dtype), x.dtype) * x)


@overloads.elementwise("features")
def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """Returns x * P(X <= x) for a standard normal X, or its approximation by tanh."""
    x = as_tensor(features)
    if not x.dtype.is_floating:
        raise ValueError(f"gelu: `features` must be floating point, not {x.dtype.name}.")
    if approximate:
        inner = math.sqrt(2 / math.pi) * (x + _GELU_CUBIC * (x * x * x))
        return 0.5 * x * (1 + transcendental.tanh(inner))
    # 1 + erf would cancel in the negative tail.
    return 0.5 * x * transcendental.erfc(x * -math.sqrt(0.5))
