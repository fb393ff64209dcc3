"""Sums, differences, products, signs, powers, and the larger or smaller of two."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, overloads
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, INDICES, INEXACT, NUMBERS, REALS, SIGNED, TypeSet
from tapeflow._core.fast_paths import Binary, binary_function, unary_function
from tapeflow._core.op import NoLoweringError, op
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops import casting, comparisons, complex_numbers, division, lists, transcendental
from tapeflow._ops.elementwise import elementwise, elementwise_op
from tapeflow._ops.formulas import conj

add_op = elementwise_op("AddV2(x: T, y: T) -> z: T", np.add, T=NUMBERS)
# The older op is the one that also joins strings.
add_v1_op = elementwise_op(
    "Add(x: T, y: T) -> z: T", np.add, T=TypeSet(INEXACT, SIGNED, dtypes.uint8, dtypes.string)
)


@add_op.gradient("x")
@add_op.gradient("y")
@add_v1_op.gradient("x")
@add_v1_op.gradient("y")
def _unchanged_gradient(grad: Tensor) -> Tensor:
    return grad


@add_v1_op.lowering
def _add_v1_lowering(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype is dtypes.string:
        raise NoLoweringError
    return x + y


def add_strings(x: Tensor, y: Tensor) -> Tensor:
    return (add_v1_op if x.dtype is dtypes.string else add_op)(x, y)


add = binary_function(add_op, "add", "Returns x + y. Strings are joined.", otherwise=add_strings)


@op("AddN(inputs: N*T) -> sum: T", T=NUMBERS | dtypes.variant)
def add_n_op(inputs: list[Array]) -> Array:
    if any(array.shape != inputs[0].shape for array in inputs):
        raise ValueError("the shapes differ")
    return functools.reduce(lists.add_op.kernel if inputs[0].dtype.hasobject else np.add, inputs)


@add_n_op.shape
def _add_n_shape(inputs: list[Tensor]) -> Any:
    if inputs[0].dtype is dtypes.variant:
        return functools.reduce(Outline.join, map(outline_of, inputs))
    shape = inputs[0].shape
    for tensor in inputs[1:]:
        if not shape.is_compatible_with(tensor.shape):
            raise errors.invalid(f"AddN: `inputs` holds the shapes {shape} and {tensor.shape}.")
        shape = shape.merge_with(tensor.shape)
    return shape._dims


@add_n_op.gradient("inputs")
def _add_n_gradient(grad: Tensor, inputs_dtype: list[Any]) -> list[Tensor]:
    return [grad] * len(inputs_dtype)


@add_n_op.lowering
def _add_n_lowering(inputs: list[Tensor]) -> Tensor:
    return functools.reduce(add, inputs)


@overloads.elementwise("inputs", lists=True)
def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """Returns the sum of tensors or IndexedSlices of one shape, as a dense tensor."""
    terms = [as_tensor(term) for term in inputs] if isinstance(inputs, Iterable) else []
    if not terms:
        raise ValueError(f"add_n: `inputs` must hold at least one tensor, but is {inputs!r}.")
    return add_n_op(terms) if len(terms) > 1 else terms[0]


sub_op = elementwise_op("Sub(x: T, y: T) -> z: T", np.subtract, T=NUMBERS)
neg_op = elementwise_op("Neg(x: T) -> y: T", np.negative, T=INEXACT | SIGNED)
sub_op.gradient("x")(_unchanged_gradient)


@sub_op.gradient("y")
@neg_op.gradient("x")
def _negated_gradient(grad: Tensor) -> Tensor:
    return negative(grad)


subtract = binary_function(sub_op, "subtract", "Returns x - y.")
negative = unary_function(neg_op, "negative", "Returns -x.")


mul_op = elementwise_op("Mul(x: T, y: T) -> z: T", np.multiply, T=NUMBERS)


@mul_op.gradient("x")
def _mul_x_gradient(grad: Tensor, y: Tensor) -> Tensor:
    return multiply(grad, conj(y))


@mul_op.gradient("y")
def _mul_y_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return multiply(grad, conj(x))


mul_op.gradient_kernel(np.multiply, "x", "y")
multiply = binary_function(mul_op, "multiply", "Returns x * y.")


abs_op = elementwise_op("Abs(x: T) -> y: T", np.abs, T=FLOATS | SIGNED)


@abs_op.gradient("x")
def _abs_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return grad * sign(x)


def _complex_abs(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return complex_numbers.complex_abs_op(x, Tout=x.dtype.real_dtype)
    return abs_op(x)


abs = unary_function(abs_op, "abs", "Returns |x|, which is real.", otherwise=_complex_abs)


sign_op = elementwise_op("Sign(x: T) -> y: T", np.sign, T=INEXACT | SIGNED)


@sign_op.gradient("x")
def _sign_gradient(grad: Tensor, x: Tensor, output: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return comparisons.select(False, grad, 0)
    # Only the part of the gradient that runs along the unit circle counts.
    along = 0.5 * (grad - conj(grad) * output * output)
    return division.divide_no_nan(along, casting.cast(abs(x), x.dtype))


@sign_op.lowering
def _sign_lowering(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        raise NoLoweringError
    return comparisons.select(x > 0, 1, comparisons.select(x < 0, -1, abs(x)))


sign = unary_function(sign_op, "sign", "Returns x / |x|, or 0 where x is 0.")


square_op = elementwise_op("Square(x: T) -> y: T", np.square, T=NUMBERS)


@square_op.gradient("x")
def _square_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return multiply(grad, multiply(conj(x), 2))


@square_op.lowering
def _square_lowering(x: Tensor) -> Tensor:
    return x * x


square = unary_function(square_op, "square", "Returns x * x.")


@elementwise("SquaredDifference(x: T, y: T) -> z: T", T=INEXACT | INDICES)
def squared_difference_op(x: Array, y: Array) -> Array:
    difference = x - y
    return difference * (difference.conj() if x.dtype.kind == "c" else difference)


@squared_difference_op.gradient("x")
def _squared_difference_x_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return (grad + conj(grad)) * (x - y)


@squared_difference_op.gradient("y")
def _squared_difference_y_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return (grad + conj(grad)) * (y - x)


@squared_difference_op.lowering
def _squared_difference_lowering(x: Tensor, y: Tensor) -> Tensor:
    difference = x - y
    return difference * conj(difference)


squared_difference = binary_function(
    squared_difference_op, "squared_difference", "Returns |x - y| squared."
)


@elementwise("Pow(x: T, y: T) -> z: T", T=INEXACT | SIGNED)
def pow_op(x: Array, y: Array) -> Array:
    exponent = None if y.ndim else y.item()
    if exponent == 3:
        return x * x * x
    if exponent == 0.5 and x.dtype.kind == "f":
        # NumPy takes a plain square root, which differs at -0.0 and at minus infinity.
        return np.where(x == -np.inf, np.inf, np.abs(np.sqrt(x)))
    return np.power(x, y)


@pow_op.gradient("x")
def _pow_x_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    lowered = y - 1
    if y._value is None or not y._value.all():
        # x ** 0 is flat, and must not give 0 * infinity at x = 0.
        flat = comparisons.equal(x, 0) & comparisons.equal(y, 0)
        lowered = comparisons.select(flat, 0, lowered)
    return grad * conj(y * x**lowered)


@pow_op.gradient("y")
def _pow_y_gradient(grad: Tensor, x: Tensor, output: Tensor) -> Tensor:
    has_log = comparisons.not_equal(x, 0) if x.dtype.is_complex else x > 0
    return grad * conj(output * transcendental.log(comparisons.select(has_log, x, 1)))


@pow_op.lowering
def _pow_lowering(x: Tensor, y: Tensor) -> Any:
    known = y._value
    exponent: Any = known.item() if known is not None and known.ndim == 0 else None
    if exponent in range(1, 64 if x.dtype.is_integer else 5):
        return _repeated_product(x, int(exponent.real))
    if not x.dtype.is_floating:
        raise NoLoweringError
    if exponent == -1:
        return 1 / x
    if exponent == 0.5:
        root = abs(transcendental.sqrt(x))
        return comparisons.select(comparisons.equal(x, -math.inf), math.inf, root)
    return NotImplemented


def _repeated_product(x: Tensor, times: int) -> Tensor:
    if times == 1:
        return x
    even = _repeated_product(x * x, times // 2)
    return even * x if times % 2 else even


pow = binary_function(pow_op, "pow", "Returns x to the power y.")


def _extremum(name: str, ufunc: np.ufunc, wins: Callable[[Tensor, Tensor], Tensor]) -> Binary:
    extremum_op = elementwise_op(f"{name.title()}(x: T, y: T) -> z: T", ufunc, T=REALS)

    @extremum_op.gradient("x")
    def x_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return comparisons.select(wins(x, y), grad, 0)

    @extremum_op.gradient("y")
    def y_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return comparisons.select(wins(x, y), 0, grad)

    doc = f"Returns the {name} of x and y, or NaN if either is. A tie's gradient goes to x."
    return binary_function(extremum_op, name, doc)


maximum = _extremum("maximum", np.maximum, lambda x, y: x >= y)
minimum = _extremum("minimum", np.minimum, lambda x, y: x <= y)
