"""Functions of each element, and of each pair of elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import COMPLEX, FLOATS, INEXACT, INTEGERS, UNSIGNED
from tapeflow._core.tensor import Tensor
from tapeflow._function.control_flow import while_loop
from tapeflow._library.numpy_api import layout
from tapeflow._library.numpy_api.promotion import (
    asarray,
    common_dtype,
    inexact,
    preferences,
    promoted,
    refuse,
)
from tapeflow._ops import (
    arithmetic,
    bitwise,
    comparisons,
    complex_numbers,
    creation,
    division,
    masking,
    reductions,
    reshaping,
    rounding,
    sizes,
    transcendental,
)
from tapeflow._ops.casting import cast

Function = Callable[..., Tensor]


def _unary(name: str, function: Function, convert: Function = inexact) -> Function:
    def call(x: Any) -> Tensor:
        return function(convert(x))

    return _named(call, name)


def _binary(name: str, function: Function, on_booleans: Function | None = None) -> Function:
    def call(x1: Any, x2: Any) -> Tensor:
        x1, x2 = promoted(x1, x2)
        return (on_booleans if on_booleans and x1.dtype.is_bool else function)(x1, x2)

    return _named(call, name)


def _named(function: Function, name: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `numpy.{name}`."
    return function


def _as(convert: Function, function: Function) -> Function:
    return lambda *operands: function(*map(convert, operands))


def _truth(x: Any) -> Tensor:
    x = asarray(x)
    return x != 0 if x.dtype in COMPLEX else cast(x, dtypes.bool)


def _int8(x: Tensor) -> Tensor:
    return cast(x, dtypes.int8)


def _test(name: str, test: Function, for_integers: bool = False) -> Function:
    def call(x: Tensor) -> Tensor:
        return test(x) if x.dtype in INEXACT else creation.fill(sizes.shape(x), for_integers)

    return _unary(name, call, asarray)


def _of_parts(test: Function, combine: Function) -> Function:
    real, imag = complex_numbers.real, complex_numbers.imag
    return lambda x: combine(test(real(x)), test(imag(x))) if x.dtype in COMPLEX else test(x)


def _magnitude(x: Tensor) -> Tensor:
    return x if x.dtype.is_bool or x.dtype in UNSIGNED else arithmetic.abs(x)


def _logarithm(x: Tensor, base: int) -> Tensor:
    # TensorFlow divides by a NumPy float64 here, which widens the result once operators promote.
    divisor = np.log(base)
    return true_divide(log(x), divisor) if preferences.operators_promote else log(x) / divisor


def _sinc(x: Tensor) -> Tensor:
    # The inner choice keeps 0/0 out of the gradient.
    turn = masking.where(x == 0, creation.ones_like(x), x * math.pi)
    return masking.where(x == 0, creation.ones_like(x), transcendental.sin(turn) / turn)


def _signbit(x: Tensor) -> Tensor:
    if x.dtype in FLOATS:
        return (x < 0) | (1 / x < 0)  # the reciprocal tells -0.0 from 0.0
    return cast(x, dtypes.float32) < 0


def _logaddexp(x1: Tensor, x2: Tensor, scale: float = 1.0) -> Tensor:
    x1, x2 = inexact(x1), inexact(x2)
    # Chosen, since `maximum` and `abs` would give a tie's whole gradient to one side.
    high, low = masking.where(x1 > x2, x1, x2), masking.where(x1 > x2, x2, x1)
    gap = masking.where(comparisons.is_inf(high), as_tensor(-math.inf, x1.dtype), low - high)
    return high + transcendental.log1p(transcendental.exp(gap * scale)) / scale


def _heaviside(x1: Tensor, x2: Tensor) -> Tensor:
    return masking.where(x1 == 0, x2, masking.where(isnan(x1), x1, cast(x1 > 0, x1.dtype)))


def _gcd(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype not in INTEGERS:
        raise ValueError(f"gcd and lcm need integers, not {x1.dtype.name}.")

    def step(a: Tensor, b: Tensor) -> list[Tensor]:
        one = creation.ones_like(b)
        return [masking.where(b == 0, a, b), a % masking.where(b == 0, one, b)]

    start = layout.broadcast_arrays(_magnitude(x1), _magnitude(x2))
    return while_loop(lambda _, b: reductions.reduce_any(b != 0), step, start)[0]


def _lcm(x1: Tensor, x2: Tensor) -> Tensor:
    return _magnitude(x1) // arithmetic.maximum(_gcd(x1, x2), 1) * _magnitude(x2)


arccos, arccosh = _unary("arccos", transcendental.acos), _unary("arccosh", transcendental.acosh)
arcsin, arcsinh = _unary("arcsin", transcendental.asin), _unary("arcsinh", transcendental.asinh)
arctan, arctanh = _unary("arctan", transcendental.atan), _unary("arctanh", transcendental.atanh)
cos, cosh = _unary("cos", transcendental.cos), _unary("cosh", transcendental.cosh)
sin, sinh = _unary("sin", transcendental.sin), _unary("sinh", transcendental.sinh)
tan, tanh = _unary("tan", transcendental.tan), _unary("tanh", transcendental.tanh)
exp, expm1 = _unary("exp", transcendental.exp), _unary("expm1", transcendental.expm1)
log, log1p = _unary("log", transcendental.log), _unary("log1p", transcendental.log1p)
ceil, floor = _unary("ceil", rounding.ceil), _unary("floor", rounding.floor)
sqrt = _unary("sqrt", transcendental.sqrt)
exp2 = _unary("exp2", lambda x: 2**x)
log2 = _unary("log2", lambda x: _logarithm(x, 2))
log10 = _unary("log10", lambda x: _logarithm(x, 10))
cbrt = _unary("cbrt", lambda x: arithmetic.sign(x) * arithmetic.abs(x) ** (1 / 3))
deg2rad = _unary("deg2rad", lambda x: x * (math.pi / 180))
rad2deg = _unary("rad2deg", lambda x: x * (180 / math.pi))
fix = _unary("fix", lambda x: masking.where(x < 0, ceil(x), floor(x)))
fabs = _unary("fabs", arithmetic.abs)
sinc = _unary("sinc", _sinc)

absolute = _unary("absolute", _magnitude, asarray)
conjugate = _unary("conjugate", complex_numbers.conj, asarray)
negative = _unary("negative", arithmetic.negative, asarray)
positive = _unary("positive", reshaping.identity, asarray)
reciprocal = _unary("reciprocal", division.reciprocal, asarray)
square = _unary("square", arithmetic.square, asarray)
signbit = _unary("signbit", _signbit, asarray)
bitwise_not = _unary("bitwise_not", lambda x: ~x, asarray)
logical_not = _unary("logical_not", comparisons.logical_not, _truth)

isnan = _test("isnan", _of_parts(comparisons.is_nan, comparisons.logical_or))
isinf = _test("isinf", _of_parts(comparisons.is_inf, comparisons.logical_or))
isfinite = _test("isfinite", _of_parts(comparisons.is_finite, comparisons.logical_and), True)
isneginf = _test("isneginf", lambda x: comparisons.equal(x, -math.inf))
isposinf = _test("isposinf", lambda x: comparisons.equal(x, math.inf))
iscomplex = _test("iscomplex", lambda x: comparisons.not_equal(imag(x), 0))
isreal = _test("isreal", lambda x: comparisons.equal(imag(x), 0), True)

add = _binary("add", arithmetic.add, comparisons.logical_or)
subtract = _binary("subtract", arithmetic.subtract)
multiply = _binary("multiply", arithmetic.multiply, comparisons.logical_and)
true_divide = _binary("true_divide", division.truediv, _as(inexact, division.truediv))
floor_divide = _binary("floor_divide", division.floordiv, _as(_int8, division.floordiv))
mod = _binary("mod", division.floormod, _as(_int8, division.floormod))
power = _binary("power", arithmetic.pow)
maximum = _binary("maximum", arithmetic.maximum, comparisons.logical_or)
minimum = _binary("minimum", arithmetic.minimum, comparisons.logical_and)
arctan2 = _binary("arctan2", _as(inexact, transcendental.atan2))
nextafter = _binary("nextafter", _as(inexact, rounding.nextafter))
heaviside = _binary("heaviside", _as(inexact, _heaviside))
hypot = _binary("hypot", _as(inexact, lambda x, y: sqrt(absolute(x) ** 2 + absolute(y) ** 2)))
logaddexp = _binary("logaddexp", _logaddexp)
logaddexp2 = _binary("logaddexp2", functools.partial(_logaddexp, scale=math.log(2)))
gcd, lcm = _binary("gcd", _gcd), _binary("lcm", _lcm)

bitwise_and = _binary("bitwise_and", bitwise.bitwise_and, comparisons.logical_and)
bitwise_or = _binary("bitwise_or", bitwise.bitwise_or, comparisons.logical_or)
bitwise_xor = _binary("bitwise_xor", bitwise.bitwise_xor, comparisons.logical_xor)
logical_and = _binary("logical_and", _as(_truth, comparisons.logical_and))
logical_or = _binary("logical_or", _as(_truth, comparisons.logical_or))
logical_xor = _binary("logical_xor", _as(_truth, comparisons.logical_xor))

equal, not_equal = _binary("equal", comparisons.equal), _binary("not_equal", comparisons.not_equal)
less = _binary("less", comparisons.less, _as(_int8, comparisons.less))
less_equal = _binary("less_equal", comparisons.less_equal, _as(_int8, comparisons.less_equal))
greater = _binary("greater", lambda x, y: less(y, x))
greater_equal = _binary("greater_equal", lambda x, y: less_equal(y, x))


def divmod(x1: Any, x2: Any) -> tuple[Tensor, Tensor]:
    return floor_divide(x1, x2), mod(x1, x2)


def sign(x: Any, out: Any = None, where: Any = None, **kwargs: Any) -> Tensor:
    refuse("sign", out=out, where=where, **kwargs)
    return arithmetic.sign(asarray(x))


def real(val: Any) -> Tensor:
    return complex_numbers.real(asarray(val))


def imag(val: Any) -> Tensor:
    return complex_numbers.imag(asarray(val))


def angle(z: Any, deg: bool = False) -> Tensor:
    radians = complex_numbers.angle(inexact(z))
    return rad2deg(radians) if deg else radians


def around(a: Any, decimals: Any = 0) -> Tensor:
    """Rounds halves to even."""
    a = asarray(a)
    scaled = a if a.dtype in INEXACT else cast(a, dtypes.float64)
    factor = asarray(10.0 ** asarray(decimals, dtypes.float64), scaled.dtype)
    return cast(rounding.round(scaled * factor) / factor, a.dtype)


def clip(a: Any, a_min: Any, a_max: Any) -> Tensor:
    if a_min is None and a_max is None:
        raise ValueError("clip needs `a_min` or `a_max`, but both are None.")
    if a_min is None or a_max is None:
        return minimum(a, a_max) if a_min is None else maximum(a, a_min)
    a, low, high = promoted(a, a_min, a_max)
    return arithmetic.maximum(arithmetic.minimum(a, high), low)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    a, b = promoted(a, b)
    same = equal(a, b)
    if a.dtype not in INEXACT:
        return same
    gap = arithmetic.abs(a - b)
    near = gap <= asarray(atol, gap.dtype) + asarray(rtol, gap.dtype) * arithmetic.abs(b)
    close = same | (near & isfinite(b))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def iscomplexobj(x: Any) -> bool:
    return common_dtype(x) in COMPLEX


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def polyval(p: Any, x: Any) -> Tensor:
    """Evaluates the polynomial whose coefficients are `p`, the highest power's first."""
    p, x = promoted(p, x)
    result = creation.zeros_like(x)
    for coefficient in layout.atleast_1d(p):
        result = result * x + coefficient
    return result
