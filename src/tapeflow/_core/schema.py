"""An op's schema, which equals TensorFlow's OpDef: inputs, outputs and typed attributes."""

from __future__ import annotations

import inspect
import operator
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType, TypeSet
from tapeflow._core.shapes import TensorShape, as_shape

Ints = tuple[int, ...]
DTypes = tuple[DType, ...]
Shapes = tuple[TensorShape, ...]
ListLengths = Callable[[Mapping[str, Any]], list[int]]

REQUIRED: Any = inspect.Parameter.empty


class Arg(NamedTuple):
    """An input or output: `x: T`, `axis: int32`, `values: N*T`, or `args: *Tin` (mixed types)."""

    name: str
    dtype: DType | None
    type_attr: str | None
    number_attr: str | None
    mixed: bool

    @property
    def is_list(self) -> bool:
        return self.mixed or self.number_attr is not None


class Attr(NamedTuple):
    """An attribute. `kind` is TensorFlow's name for its type, such as "int" or "list(type)"."""

    name: str
    kind: str
    default: Any = REQUIRED
    allowed: TypeSet | tuple[str, ...] | None = None

    def accept(self, op_name: str, value: Any) -> Any:
        """Returns `value` in the hashable form that kernels and rules are given."""
        try:
            value = _COERCE[self.kind](value)
        except TypeError:
            message = f"{op_name}: `{self.name}` must be of type {self.kind}, not {value!r}."
            raise TypeError(message) from None
        if self.allowed is not None and self.kind != "list(type)" and value not in self.allowed:
            raise errors.invalid(
                f"{op_name}: `{self.name}` must be one of {list(self.allowed)}, not {value!r}."
            )
        return value


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return str.__str__(value)


_COERCE: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": operator.index,
    "float": float,
    "string": _text,
    "type": dtypes.as_dtype,
    "shape": as_shape,
    "tensor": lambda value: value,
    "func": lambda value: value,
    "list(int)": lambda values: tuple(map(operator.index, values)),
    "list(float)": lambda values: tuple(map(float, values)),
    "list(string)": lambda values: tuple(map(_text, values)),
    "list(type)": lambda values: tuple(map(dtypes.as_dtype, values)),
    "list(shape)": lambda values: tuple(map(as_shape, values)),
}

_KINDS = {
    "bool": "bool",
    "int": "int",
    "float": "float",
    "str": "string",
    "DType": "type",
    "TensorShape": "shape",
    "Array": "tensor",
    "Forward": "func",
    "Block": "func",
    "Ints": "list(int)",
    "DTypes": "list(type)",
    "Shapes": "list(shape)",
    "tuple[float, ...]": "list(float)",
    "tuple[str, ...]": "list(string)",
}


class Schema:
    """Read from an op's signature, its type sets, its hints and its kernel's keyword parameters."""

    def __init__(
        self,
        signature: str,
        kernel: Callable[..., Any],
        types: Mapping[str, TypeSet],
        hints: Mapping[str, Any],
        list_lengths: ListLengths | None = None,
    ) -> None:
        self.list_lengths = list_lengths
        match = re.fullmatch(r"\w+\((.*)\)(?: -> (.*))?", " ".join(signature.split()))
        if match is None:
            raise ValueError(f"An op's signature reads `Name(x: T) -> y: T`, not {signature!r}.")
        self.inputs, self.outputs = _parse_args(match[1]), _parse_args(match[2] or "")
        self.explicit = {attr.name: attr for attr in _kernel_attrs(kernel, types)}
        self.hints = {name: _hint(name, value) for name, value in hints.items()}
        self.inferred: dict[str, Attr] = {}
        for arg in self.inputs:
            if arg.number_attr and arg.number_attr not in self.explicit:
                self.inferred[arg.number_attr] = Attr(arg.number_attr, "int")
            if arg.type_attr and arg.type_attr not in self.explicit:
                kind = "list(type)" if arg.mixed else "type"
                self.inferred[arg.type_attr] = _type_attr(arg.type_attr, kind, types[arg.type_attr])
        self.defaults = {attr.name: attr.default for attr in self.explicit.values()}
        self.lists = sum(arg.is_list for arg in self.inputs)
        self.single = len(self.outputs) == 1 and not self.outputs[0].is_list
        # What dispatch would otherwise work out on every call.
        self.required = [name for name, default in self.defaults.items() if default is REQUIRED]
        shared = [arg.type_attr for arg in self.inputs]
        self.input_checks = [self._check(index, shared) for index in range(len(shared))]
        like = self.outputs[0].type_attr if self.single and not self.lists else None
        self.output_like = shared.index(like) if like in self.inferred else None

    def _check(self, index: int, type_attrs: list[str | None]) -> tuple[int, int | None, bool]:
        """Returns an input's dtypes, the earlier input it matches, and if it matches none."""
        arg = self.inputs[index]
        if arg.type_attr not in self.inferred:
            return arg.dtype._bit if arg.dtype else 0, None, False
        allowed: Any = self.inferred[arg.type_attr].allowed
        first = type_attrs.index(arg.type_attr)
        return allowed.mask, first if first < index else None, type_attrs.count(arg.type_attr) == 1

    @property
    def attrs(self) -> dict[str, Attr]:
        return {**self.explicit, **self.hints, **self.inferred}

    def group(self, flat: Sequence[Any], attrs: Mapping[str, Any] | None = None) -> Sequence[Any]:
        """Returns one item for each input of the schema, from a flat sequence.

        Lists are equally long, unless the op has `list_lengths` to work theirs out from `attrs`.
        """
        if not self.lists:
            return flat
        length = (len(flat) - len(self.inputs)) // self.lists + 1
        own = self.list_lengths(attrs) if self.list_lengths and attrs else [length] * self.lists
        items, lengths = iter(flat), iter(own)
        return [
            [next(items) for _ in range(next(lengths))] if arg.is_list else next(items)
            for arg in self.inputs
        ]


def _parse_args(text: str) -> tuple[Arg, ...]:
    args = []
    for item in filter(None, text.split(", ")):
        name, _, kind = item.partition(": ")
        number, star, kind = kind.rpartition("*")
        dtype = getattr(dtypes, kind, None)
        fixed = dtype if isinstance(dtype, DType) else None
        args.append(Arg(name, fixed, None if fixed else kind, number or None, star > number))
    return tuple(args)


def _type_attr(name: str, kind: str, allowed: TypeSet, default: Any = REQUIRED) -> Attr:
    return Attr(name, kind, allowed.default or default, allowed)


def _kernel_attrs(kernel: Callable[..., Any], types: Mapping[str, TypeSet]) -> list[Attr]:
    if not inspect.isfunction(kernel):
        return []
    attrs = []
    for name, parameter in inspect.signature(kernel).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        kind = _KINDS.get(parameter.annotation)
        if kind is None:  # the name of a Literal of strings
            choices = typing.get_args(kernel.__globals__[parameter.annotation])
            attrs.append(Attr(name, "string", parameter.default, choices))
        elif name in types:
            attrs.append(_type_attr(name, kind, types[name], parameter.default))
        else:
            attrs.append(Attr(name, kind, parameter.default))
    return attrs


def _hint(name: str, default: Any) -> Attr:
    if isinstance(default, Attr):
        return default
    if isinstance(default, tuple):
        is_ints = default and isinstance(default[0], int)
        return Attr(name, "list(int)" if is_ints else "list(string)", default)
    return Attr(name, _KINDS[type(default).__name__], default)
