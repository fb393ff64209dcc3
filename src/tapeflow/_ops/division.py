"""Quotients and remainders: exact, rounded down, and rounded towards zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, overloads
from tapeflow._core.dtypes import FLOATS, INDICES, INEXACT, NUMBERS, REALS, SIGNED
from tapeflow._core.fast_paths import binary_function, matched, unary_function
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops import casting, comparisons, rounding
from tapeflow._ops.elementwise import elementwise, elementwise_op
from tapeflow._ops.formulas import backward_function, conj, refusing_integers

real_div_op = elementwise_op("RealDiv(x: T, y: T) -> z: T", np.true_divide, T=NUMBERS)


@real_div_op.gradient("x")
def _real_div_x_gradient(grad: Tensor, y: Tensor) -> Tensor:
    return realdiv(grad, conj(y))


@real_div_op.gradient("y")
def _real_div_y_gradient(grad: Tensor, y: Tensor, output: Tensor) -> Tensor:
    return grad * conj(realdiv(output, -y))


def divide_integers(x: Tensor, y: Tensor) -> Tensor:
    x, y = _as_inexact("truediv", x, y)
    return realdiv(x, y)


def _as_inexact(name: str, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    if x.dtype is not y.dtype or not x.dtype.is_numeric:
        raise TypeError(
            f"{name}: `x` and `y` must be numbers of one dtype, but are {x.dtype.name} and "
            f"{y.dtype.name}. Use tf.cast."
        )
    if not x.dtype.is_integer:
        return x, y
    dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
    return casting.cast(x, dtype), casting.cast(y, dtype)


realdiv = binary_function(
    real_div_op,
    "realdiv",
    "Returns x / y, for floating-point or complex numbers.",
    only=INEXACT,
    otherwise=refusing_integers(real_div_op),
)
truediv, divide = (
    binary_function(
        real_div_op,
        name,
        "Returns x / y. Integers of up to 16 bits give float32, and wider ones float64.",
        only=INEXACT,
        otherwise=divide_integers,
    )
    for name in ("truediv", "divide")
)


@elementwise("DivNoNan(x: T, y: T) -> z: T", T=INEXACT)
def div_no_nan_op(x: Array, y: Array) -> Array:
    return np.where(y == 0, y.dtype.type(0), x / y)


@div_no_nan_op.gradient("x")
def _div_no_nan_x_gradient(grad: Tensor, y: Tensor) -> Tensor:
    return divide_no_nan(grad, conj(y))


@div_no_nan_op.gradient("y")
def _div_no_nan_y_gradient(grad: Tensor, y: Tensor, output: Tensor) -> Tensor:
    return grad * conj(divide_no_nan(output, -y))


@div_no_nan_op.lowering
def _div_no_nan_lowering(x: Tensor, y: Tensor) -> Tensor:
    return comparisons.select(comparisons.equal(y, 0), 0, x / y)


divide_no_nan = binary_function(
    div_no_nan_op,
    "divide_no_nan",
    "Returns x / y, or 0 where y is 0.",
    otherwise=lambda x, y: div_no_nan_op(*_as_inexact("divide_no_nan", x, y)),
)


@elementwise("Reciprocal(x: T) -> y: T", T=INEXACT | SIGNED)
def reciprocal_op(x: Array) -> Array:
    return 1 / x


reciprocal_grad = backward_function(
    "ReciprocalGrad", lambda y: -y * y, lambda y: -2 * y, has_pole=True
)


@reciprocal_op.gradient("x")
def _reciprocal_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return reciprocal_grad(output, grad)


@reciprocal_op.lowering
def _reciprocal_lowering(x: Tensor) -> Tensor:
    return real_div_op(1, x)


reciprocal = unary_function(
    reciprocal_op,
    "reciprocal",
    "Returns 1 / x.",
    only=INEXACT,
    otherwise=refusing_integers(reciprocal_op),
)


@overloads.elementwise("x")
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """Returns 1 / x, or 0 where x is 0."""
    x, one = matched("DivNoNan", x, 1)
    return div_no_nan_op(one, x)


def _is_integer_division(x: Array, y: Array) -> bool:
    """Says whether these are integers, and if so refuses a divisor of zero."""
    if y.dtype.kind not in "iu":
        return False
    if x.size and not y.all():
        raise ZeroDivisionError("integer division by zero")
    return True


@elementwise("TruncateDiv(x: T, y: T) -> z: T", T=NUMBERS, differentiable=False)
def truncate_div_op(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, y)) // y if _is_integer_division(x, y) else np.trunc(x / y)


truncatediv = binary_function(
    truncate_div_op, "truncatediv", "Returns x / y, rounded towards zero."
)


@elementwise("FloorDiv(x: T, y: T) -> z: T", T=NUMBERS, differentiable=False)
def floor_div_op(x: Array, y: Array) -> Array:
    # TensorFlow floors the rounded quotient, so 1 // 0.1 is 10 where NumPy's is 9.
    return x // y if _is_integer_division(x, y) else np.floor(x / y)


@floor_div_op.lowering
def _floor_div_lowering(x: Tensor, y: Tensor) -> Tensor:
    if not x.dtype.is_integer:
        return rounding.floor(x / y)
    quotient = truncatediv(x, y)
    return quotient - casting.cast(_has_wrong_sign(x - quotient * y, y), x.dtype)


def _has_wrong_sign(remainder: Tensor, y: Tensor) -> Tensor:
    return comparisons.not_equal(remainder, 0) & comparisons.not_equal(remainder < 0, y < 0)


floordiv = binary_function(floor_div_op, "floordiv", "Returns x / y, rounded down.")


@elementwise("TruncateMod(x: T, y: T) -> z: T", T=FLOATS | INDICES)
def truncate_mod_op(x: Array, y: Array) -> Array:
    _is_integer_division(x, y)
    return np.fmod(x, y)


@elementwise("FloorMod(x: T, y: T) -> z: T", T=REALS)
def floor_mod_op(x: Array, y: Array) -> Array:
    _is_integer_division(x, y)
    return np.remainder(x, y)


@truncate_mod_op.gradient("x")
@floor_mod_op.gradient("x")
def _remainder_x_gradient(grad: Tensor) -> Tensor:
    return grad


@truncate_mod_op.gradient("y")
def _truncate_mod_y_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return grad * -truncatediv(x, y)


@floor_mod_op.gradient("y")
def _floor_mod_y_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return grad * -floordiv(x, y)


@floor_mod_op.lowering
def _floor_mod_lowering(x: Tensor, y: Tensor) -> Tensor:
    remainder = x - truncatediv(x, y) * y if x.dtype.is_integer else truncatemod(x, y)
    return comparisons.select(_has_wrong_sign(remainder, y), remainder + y, remainder)


truncatemod = binary_function(
    truncate_mod_op, "truncatemod", "Returns the remainder of x / y that has the sign of x."
)
floormod = binary_function(
    floor_mod_op, "floormod", "Returns the remainder of x / y that has the sign of y."
)
