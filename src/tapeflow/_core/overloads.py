"""How ordinary functions come to take ragged and sparse tensors.

Such a value does not convert to a tensor, so a function that is given one fails. Only then is the
value asked for its own version of the function, and a call with dense arguments checks nothing.
Most functions get this from a decorator. The fastest call `overloaded` or `mapped` themselves.
"""

from __future__ import annotations

import abc
import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from tapeflow._core.composite import CompositeTensor, TypeSpec

Function = TypeVar("Function", bound=Callable[..., Any])


class Overloading(CompositeTensor):
    """A composite with its own versions of functions. Each hook may return NotImplemented."""

    is_tensor_like = True
    __array_priority__ = 100  # makes `array * value` call our reflected operator

    _declared_spec: TypeSpec | None = None

    @property
    def _type_spec(self) -> Any:
        return self._declared_spec or self._shape_invariant_to_type_spec(self.shape)  # type: ignore[attr-defined]

    def _described_by(self, spec: TypeSpec) -> Overloading:
        """Returns the same value, of which a trace will know only what `spec` says."""
        twin = copy.copy(self)
        twin._declared_spec = spec
        return twin

    @abc.abstractmethod
    def _shape_invariant_to_type_spec(self, shape: Any) -> TypeSpec:
        """Returns this value's spec with another shape."""

    def _loop_spec(self, invariant: Any) -> TypeSpec:
        """Returns what every iteration of a loop must fit, given a spec, a shape or None."""
        if invariant is None:
            return self._type_spec
        shape = getattr(invariant, "shape", invariant) if self.is_tensor_like else invariant
        spec = self._shape_invariant_to_type_spec(shape)
        if not self._type_spec.is_subtype_of(spec):
            raise ValueError(f"A loop starts with {self._type_spec}, which does not fit {spec}.")
        return spec

    @staticmethod
    def _overload(name: str) -> Any:
        """Returns what stands in for the function `name`, with the same parameters."""
        return NotImplemented

    @staticmethod
    def _elementwise(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
        """Returns `function(*operands)`, which treats each element on its own."""
        return NotImplemented


def _first_overloading(arguments: Iterable[Any]) -> Any:
    for argument in arguments:
        for item in argument if isinstance(argument, (list, tuple)) else (argument,):
            if hasattr(type(item), "_overload"):  # a ragged shape has one too
                return item
    return None


def overloaded(name: str, *args: Any, **kwargs: Any) -> Any:
    """Calls an argument's version of the function `name`, or returns NotImplemented."""
    value = _first_overloading((*args, *kwargs.values()))
    version = NotImplemented if value is None else value._overload(name)
    return version if version is NotImplemented else version(*args, **kwargs)


def mapped(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    """Has an operand apply an elementwise function to its values, or returns NotImplemented."""
    for operand in operands:
        if isinstance(operand, Overloading):
            return operand._elementwise(name, function, list(operands))
    return NotImplemented


def or_raise(result: Any, failure: Exception) -> Any:
    """Returns a composite's result, or raises the dense function's failure if it gave none."""
    if result is NotImplemented:
        raise failure
    return result


def _falling_back(function: Any, fallback: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if _first_overloading((*args, *kwargs.values())) is None:
                raise
            failure = error
        return or_raise(fallback(*args, **kwargs), failure)

    return call


def overloadable(function: Function) -> Function:
    """Lets a composite argument supply its own version of the function, found by name."""
    return _falling_back(function, functools.partial(overloaded, function.__name__))


def elementwise(*names: str, lists: bool = False) -> Callable[[Function], Function]:
    """Lets the named parameters be composites, which broadcast against each other.

    The function is then called with their flat values. With `lists`, the one parameter named is a
    list of such operands.
    """

    def decorate(function: Any) -> Any:
        def on_values(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(function).bind(*args, **kwargs)
            given = [name for name in names if bound.arguments.get(name) is not None]

            def apply(*values: Any) -> Any:
                bound.arguments.update(zip(given, [list(values)] if lists else values))
                return function(*bound.args, **bound.kwargs)

            operands = [bound.arguments[name] for name in given]
            return mapped(function.__name__, apply, *(operands[0] if lists else operands))

        return _falling_back(function, on_values)

    return decorate
