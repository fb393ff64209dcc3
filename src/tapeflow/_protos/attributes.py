"""Attributes, to and from their messages. A kind is as in a schema, such as "list(int)"."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tapeflow._core import dtypes, errors
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

AttrValue, NameAttrList = messages.attribute.AttrValue, messages.attribute.NameAttrList


class _Codec(NamedTuple):
    field: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _write_function(value: Any) -> Message:
    """A graph that a device is given in place of a function has no name."""
    return NameAttrList(name=value if isinstance(value, str) else "")


_CODECS = {
    "string": _Codec(
        "s",
        lambda text: text.encode("utf-8", "surrogateescape"),
        lambda data: data.decode("utf-8", "surrogateescape"),
    ),
    "int": _Codec("i", int, int),
    "float": _Codec("f", float, float),
    "bool": _Codec("b", bool, bool),
    "type": _Codec("type", int, dtypes.as_dtype),
    "shape": _Codec("shape", tensors.write_shape, tensors.read_shape),
    "tensor": _Codec("tensor", tensors.write_tensor, tensors.read_tensor),
    "func": _Codec("func", _write_function, lambda proto: proto.name),
}
_KINDS = {codec.field: kind for kind, codec in _CODECS.items()}


def write_attr(kind: str, value: Any) -> Message:
    if kind in _CODECS:
        codec = _CODECS[kind]
        return AttrValue(**{codec.field: codec.write(value)})
    codec = _CODECS[kind.removeprefix("list(").removesuffix(")")]
    return AttrValue(list=AttrValue.ListValue(**{codec.field: list(map(codec.write, value))}))


def serialize_attrs(op_name: str, attrs: Iterable[tuple[str, str, Any]]) -> bytes:
    """Returns a NameAttrList, from each attribute's name, kind and value."""
    entries = {name: write_attr(kind, value) for name, kind, value in attrs}
    return NameAttrList(name=op_name, attr=entries).SerializeToString(deterministic=True)


def parse_attr(data: bytes, expected: str) -> tuple[str, Any]:
    """Returns an AttrValue's kind and value. An empty list is of whatever kind is `expected`."""
    proto = messages.parse(AttrValue, data)
    field = proto.WhichOneof("value")
    if field in (None, "placeholder"):
        raise errors.invalid("`proto` is an AttrValue that holds no value.")
    if field != "list":
        return _KINDS[field], _CODECS[_KINDS[field]].read(getattr(proto, field))
    lists = {_KINDS[field.name]: values for field, values in proto.list.ListFields()}
    if len(lists) > 1:
        raise errors.invalid(f"`proto` is a list that mixes the types {list(lists)}.")
    if not lists:
        return expected if expected.startswith("list(") else "list(int)", ()
    kind, values = lists.popitem()
    return f"list({kind})", tuple(map(_CODECS[kind].read, values))
