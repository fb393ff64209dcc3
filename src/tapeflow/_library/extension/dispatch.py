"""Users' versions of the elementwise functions, chosen by the types of the operands."""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._library.extension.fields import UNIONS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Handler(NamedTuple):
    function: Callable[..., Any]
    types: tuple[Any, ...]
    is_for_assertions: bool


HANDLERS: list[Handler] = []


def _is_a(value: Any, kind: Any) -> bool:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in UNIONS:
        return any(_is_a(value, part) for part in parts)
    if origin is list:
        return isinstance(value, (list, tuple)) and all(_is_a(x, parts[0]) for x in value)
    return isinstance(value, kind)


def matches(values: list[Any], kinds: Any) -> bool:
    """Whether the values are of these types, and a composite tensor is among them."""
    return all(map(_is_a, values, kinds)) and any(
        isinstance(leaf, CompositeTensor) for leaf in nest.flatten(values)
    )


def handle_elementwise(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
    is_assertion = name.startswith("assert_") or name == "_compare"
    for handler in reversed(HANDLERS):
        fits = len(handler.types) == len(operands) and handler.is_for_assertions == is_assertion
        if fits and matches(operands, handler.types):
            return handler.function(function, *operands)
    return NotImplemented


def _registering(*kinds: Any, is_for_assertions: bool = False) -> Decorator:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if any(handler[1:] == (kinds, is_for_assertions) for handler in HANDLERS):
            raise ValueError(f"An elementwise handler for {kinds} is registered already.")
        HANDLERS.append(Handler(function, kinds, is_for_assertions))
        return function

    return register


def dispatch_for_unary_elementwise_apis(x_type: Any) -> Decorator:
    """Has `handler(api_func, x)` stand in for each elementwise function of one such operand."""
    return _registering(x_type)


def dispatch_for_binary_elementwise_apis(x_type: Any, y_type: Any) -> Decorator:
    """Has `handler(api_func, x, y)` stand in for each elementwise function of two operands."""
    return _registering(x_type, y_type)


def dispatch_for_binary_elementwise_assert_apis(x_type: Any, y_type: Any) -> Decorator:
    """Has `handler(assert_func, x, y)` stand in for `tf.debugging.assert_equal` and its kin."""
    return _registering(x_type, y_type, is_for_assertions=True)
