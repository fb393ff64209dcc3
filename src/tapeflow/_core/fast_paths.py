"""Functions that call an op with one dtype check, one NumPy call and one wrap when they can.

Whatever is unusual (another target, another kind of tensor, a failure) takes the general path.
"""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any, Protocol

from numpy import asarray, generic, ndarray

from tapeflow._core import conversion
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST, PendingTensor, call_deferred
from tapeflow._core.dtypes import INEXACT, NUMBERS, DType, TypeSet
from tapeflow._core.literals import from_literal
from tapeflow._core.op import Attrs, Op
from tapeflow._core.overloads import mapped, or_raise
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Operand, Tensor, quiet, wrap

NO_ATTRS: Attrs = MappingProxyType({})

_MOST_SCALARS = 256
_LITERALS = (int, float, complex, str, bytes, list, tuple, ndarray, generic)


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def call_checked(op: Op, inputs: Sequence[Tensor], attrs: Attrs, dtype: DType) -> Tensor:
    """Calls an op that takes no lists and has one output, of `dtype`.

    The caller has checked the inputs' dtypes, and gives every attribute in its accepted form.
    An op that is to be checked eagerly must not come this way.
    """
    if thread.target is not None:
        return op(*inputs, **attrs)
    arrays = []
    for tensor in inputs:
        if type(tensor) is EagerTensor and tensor._array.size < op.large:
            arrays.append(tensor._array)
        elif type(tensor) not in ON_HOST:
            return op(*inputs, **attrs)
    if len(arrays) < len(inputs):
        return call_deferred(op, inputs, attrs)
    try:
        result = quiet().run(op.kernel, *arrays, **attrs)
    except Exception:
        result = None
    if result is None:
        return op(*inputs, **attrs)
    if type(result) is not ndarray or result.dtype is not dtype._numpy:
        result = quiet().run(asarray, result, dtype._numpy)
    output = EagerTensor()
    output._array, output.dtype, output._key = result, dtype, None
    for recorder in thread.recorders:
        recorder.record(op, inputs, attrs, (output,))
    return output


def unary_function(
    op: Op,
    name: str,
    doc: str,
    *,
    output_dtype: DType | None = None,
    only: TypeSet | None = None,
    otherwise: Callable[[Tensor], Tensor] | None = None,
) -> Unary:
    """Returns the public function for an op of one input, no attributes and one output.

    The output has the input's dtype unless `output_dtype` is given. A tensor whose dtype is outside
    `only` (by default, what `T` allows) goes to `otherwise` (by default, the op).
    """
    kernel, allowed, large = op.kernel, (only or op.types["T"]).mask, op.large

    def general(x: Any) -> Tensor:
        try:
            x = as_tensor(x)
        except ValueError as error:
            return or_raise(mapped(name, general, x), error)
        if x.dtype._bit & allowed:
            return call_checked(op, (x,), NO_ATTRS, output_dtype or x.dtype)
        return (otherwise or op)(x)

    def function(x: Any, name: str | None = None) -> Tensor:
        if type(x) not in ON_HOST or not x.dtype._bit & allowed or thread.target is not None:
            return general(x)
        if type(x) is PendingTensor or x._array.size >= large:
            return call_deferred(op, (x,), NO_ATTRS)
        try:
            result = quiet().run(kernel, x._array)
        except Exception:
            result = None
        if result is None:
            return op(x)
        output = EagerTensor()
        output.dtype = dtype = output_dtype or x.dtype
        if type(result) is not ndarray or result.dtype is not dtype._numpy:
            result = quiet().run(asarray, result, dtype._numpy)
        output._array = result
        output._key = None
        for recorder in thread.recorders:
            recorder.record(op, (x,), NO_ATTRS, (output,))
        return output

    return named(function, name, doc)


def binary_function(
    op: Op,
    name: str,
    doc: str,
    *,
    output_dtype: DType | None = None,
    only: TypeSet | None = None,
    otherwise: Callable[[Tensor, Tensor], Tensor] | None = None,
    attrs: Attrs = NO_ATTRS,
    reflected: bool = False,
    defers_to: str | None = None,
) -> Binary:
    """As `unary_function`, for an op of two inputs of one dtype.

    Args:
        otherwise: also takes tensors whose dtypes differ.
        attrs: all of the op's attributes, if it has any.
        reflected: swap the operands, as `__radd__` does.
        defers_to: for an operator, the method by which a foreign `y` can take over.
    """
    kernel = functools.partial(op.kernel, **attrs) if attrs else op.kernel
    allowed, large = (only or op.types["T"]).mask, op.large
    # The dtypes to which each type of Python scalar converts.
    takes = {float: allowed & INEXACT.mask, int: allowed & NUMBERS.mask}.get

    def general(x: Any, y: Any) -> Tensor:
        try:
            x, y = matched(op.name, x, y)
        except (TypeError, ValueError) as error:
            if defers_to and hasattr(y, defers_to) and not isinstance(y, _LITERALS):
                return NotImplemented
            return or_raise(mapped(name, general, x, y), error)
        if x.dtype is y.dtype and x.dtype._bit & allowed:
            return call_checked(op, (x, y), attrs, output_dtype or x.dtype)
        return otherwise(x, y) if otherwise else op(x, y, **attrs)

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        if reflected:
            x, y = y, x
        if thread.target is not None:
            return general(x, y)
        if type(x) not in ON_HOST or type(y) not in ON_HOST:
            if type(x) is conversion.plain_variable:
                x = x.read_value()
            if type(y) is conversion.plain_variable:
                y = y.read_value()
            if type(x) in ON_HOST and x.dtype._bit & takes(type(y), 0):
                y = _scalars[x.dtype._bit][y]
            elif type(y) in ON_HOST and y.dtype._bit & takes(type(x), 0):
                x = _scalars[y.dtype._bit][x]
            elif type(x) not in ON_HOST or type(y) not in ON_HOST:
                return general(x, y)
        dtype = x.dtype
        if y.dtype is not dtype or not dtype._bit & allowed:
            return general(x, y)
        if (
            not type(x) is type(y) is EagerTensor
            or x._array.size >= large
            or y._array.size >= large
        ):
            return call_deferred(op, (x, y), attrs)
        try:
            result = quiet().run(kernel, x._array, y._array)
        except Exception:
            result = None
        if result is None:
            return op(x, y, **attrs)
        output = EagerTensor()
        output.dtype = dtype = output_dtype or dtype
        if type(result) is not ndarray or result.dtype is not dtype._numpy:
            result = quiet().run(asarray, result, dtype._numpy)
        output._array = result
        output._key = None
        for recorder in thread.recorders:
            recorder.record(op, (x, y), attrs, (output,))
        return output

    return named(function, name, doc)


def matched(op_name: str, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Returns two operands as tensors. A Python or NumPy value takes the dtype of the other."""
    if isinstance(y, Operand) and not isinstance(x, Operand):
        y = as_tensor(y)
        return _like(op_name, x, y.dtype), y
    x = as_tensor(x)
    return x, _like(op_name, y, x.dtype)


def _like(op_name: str, value: Any, dtype: DType) -> Tensor:
    tensor = as_tensor(value, dtype)
    if tensor.dtype is not dtype and isinstance(value, _LITERALS):
        raise TypeError(
            f"{op_name}: {reprlib.repr(value)} cannot take the other operand's dtype, "
            f"{dtype.name}. Use tf.cast."
        )
    return tensor


class _Scalars(dict[float, EagerTensor]):
    """The tensors of one dtype for recent Python numbers. Users never see one, to watch it."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype

    def __missing__(self, value: float) -> EagerTensor:
        if not value:  # zeros stay out, since 0.0 == -0.0
            return wrap(asarray(value, self._dtype._numpy), self._dtype)
        if len(self) >= _MOST_SCALARS:
            self.clear()
        tensor = self[value] = from_literal(value, self._dtype)
        return tensor


_scalars = {dtype._bit: _Scalars(dtype) for dtype in NUMBERS}


def named(function: Any, name: str, doc: str) -> Any:
    """Gives a function made by a factory its public name and docstring."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    function.__module__ = "tapeflow.math"
    return function
