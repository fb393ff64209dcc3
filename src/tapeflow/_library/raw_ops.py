"""`tf.raw_ops`: a function for each op in the registry, made when it is first asked for."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from tapeflow._core import dispatch
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import Attrs, Op
from tapeflow._core.schema import REQUIRED, Arg, Attr
from tapeflow._core.tensor import Tensor

# Where TensorFlow's Python functions depart from their ops' definitions.
_AXES = {"reduction_indices", "split_dim", "squeeze_dims"}
_RENAMED = {
    ("ExpandDims", "dim"): "axis",
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Where", "input"): "condition",
}


@dataclass(frozen=True)
class Argument:
    """An op's input or output.

    `dtype` is a DType, or the name of the attribute that gives it. `length` is None for one tensor.
    For a list, it names the attribute that gives its length: a number, or a list of types.
    """

    name: str
    dtype: DType | str
    length: str | None


@dataclass(frozen=True)
class Attribute:
    """An op's attribute.

    `type` is TensorFlow's name for it, such as "int" or "list(type)". `default` is None if it has
    none, and `allowed` is None if any value will do. An `inferred` one follows from the inputs.
    """

    type: str
    default: Any
    allowed: tuple[Any, ...] | None
    inferred: bool


@dataclass(frozen=True)
class Definition:
    """What an op takes and gives."""

    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attrs: Mapping[str, Attribute]
    stateful: bool


def _define(op: Op) -> Definition:
    schema = op.schema
    inferred = {name for arg in schema.inputs for name in (arg.type_attr, arg.number_attr)}
    attrs = {name: _attribute(attr, name in inferred) for name, attr in schema.attrs.items()}
    inputs, outputs = (tuple(map(_argument, args)) for args in (schema.inputs, schema.outputs))
    return Definition(op.name, inputs, outputs, MappingProxyType(attrs), op.stateful)


def _argument(arg: Arg) -> Argument:
    length = arg.type_attr if arg.mixed else arg.number_attr
    return Argument(arg.name, arg.type_attr or arg.dtype, length)  # type: ignore[arg-type]


def _attribute(attr: Attr, inferred: bool) -> Attribute:
    allowed = None if attr.allowed in (None, ANY) else tuple(attr.allowed or ())
    default = None if attr.default is REQUIRED else attr.default
    return Attribute(attr.kind, default, allowed, inferred)


def _keyword(op: Op, name: str) -> str:
    if keyword.iskeyword(name) or name == "name":
        return f"{name}_"
    if not _is_built_in(op):
        return name
    return "axis" if name in _AXES else _RENAMED.get((op.name, name), name)


def _is_built_in(op: Op) -> bool:
    return type(op) is Op


def _signature(op: Op, defaults: dict[str, Any], by_position: bool) -> inspect.Signature:
    kinds = inspect.Parameter
    kind = kinds.POSITIONAL_OR_KEYWORD if by_position else kinds.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(_keyword(op, name), kind, default=REQUIRED if value is None else value)
        for name, value in sorted(defaults.items(), key=lambda item: item[1] is not None)
    ]
    return inspect.Signature([*parameters, inspect.Parameter("name", kind, default=None)])


def _grouped(op: Op, inputs: list[Tensor], attrs: Attrs, outputs: Any) -> list[Any]:
    """Returns a tensor or a list for each output of the schema."""
    rest, groups = iter(outputs), []
    for arg in op.schema.outputs:
        if arg.is_list:
            size = op._attr(arg.number_attr or arg.type_attr, inputs, attrs)
            groups.append(list(itertools.islice(rest, len(size) if arg.mixed else size)))
        else:
            groups.append(next(rest))
    return groups


def _list_attrs(op: Op, values: list[Any]) -> dict[str, Any]:
    """Returns the lengths and dtypes of input lists, where the op wants them as attributes."""
    found: dict[str, Any] = {}
    for arg, value in zip(op.schema.inputs, values):
        if arg.number_attr in op.schema.explicit:
            found[arg.number_attr] = len(value)
        elif arg.mixed and arg.type_attr in op.schema.explicit:
            found[arg.type_attr] = [as_tensor(item).dtype for item in value]
    return found


@functools.cache
def function_for(op: Op, by_position: bool = False) -> Callable[..., Any]:
    """Returns the op's Python function: inputs, then attributes, with the optional ones last."""
    definition = _define(op)
    given = [name for name, attr in definition.attrs.items() if not attr.inferred]
    defaults = {arg.name: None for arg in definition.inputs}
    defaults |= {name: definition.attrs[name].default for name in given}
    signature = _signature(op, defaults, by_position)
    fields = [arg.name for arg in definition.outputs]
    record: Any = collections.namedtuple(op.name, fields, rename=True)  # type: ignore[misc]

    def function(*args: Any, **kwargs: Any) -> Any:
        if args and not by_position:
            raise TypeError(f"{op.name} takes only keyword arguments: {signature}.")
        try:
            bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{op.name}: {error}. It takes {signature}.") from None
        values = [bound[_keyword(op, arg.name)] for arg in definition.inputs]
        chosen = {n: bound.get(_keyword(op, n)) for n in given}
        attrs = dispatch.accept_attrs(op, chosen | _list_attrs(op, values))
        inputs = dispatch.accept_inputs(op, values, attrs)
        groups = _grouped(op, inputs, attrs, dispatch.execute(op, inputs, attrs))
        return record(*groups) if len(groups) > 1 else next(iter(groups), None)

    function.__name__ = function.__qualname__ = op.name
    function.__module__ = "tapeflow.raw_ops"
    function.__doc__ = f"Runs {op!r}. Its `definition` lists the attributes."
    vars(function).update(__signature__=signature, definition=definition)
    return function
