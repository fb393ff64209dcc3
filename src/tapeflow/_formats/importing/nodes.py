"""The nodes of a GraphDef or FunctionDef, with their edges and attributes decoded."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.schema import REQUIRED
from tapeflow._core.tensor import EagerTensor
from tapeflow._protos import tensors
from tapeflow._protos.messages import Message

MOST_CONSTANT_BYTES = 1 << 32  # a few bytes of a file can ask for a constant of any size
_REF = 100  # what a reference's type adds to its dtype's number


class Port(NamedTuple):
    """One output of a node."""

    node: str
    number: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.number}"


def port_named(name: str) -> Port:
    """Reads "node:1", or "node" for its first output."""
    node, colon, number = name.rpartition(":")
    return Port(node, int(number)) if colon and number.isdecimal() else Port(name)


def base_dtype(number: int) -> DType:
    """Returns the dtype for a DataType, which may be that of a reference."""
    return dtypes.as_dtype(number - _REF if number > _REF else number)


def read_constant(proto: Message) -> EagerTensor:
    count = math.prod(dim.size for dim in proto.tensor_shape.dim)
    if count * base_dtype(proto.dtype)._numpy.itemsize > MOST_CONSTANT_BYTES:
        raise errors.invalid(
            f"A constant of {count} elements is over the limit of {MOST_CONSTANT_BYTES} bytes."
        )
    return tensors.read_tensor(proto)


_READERS: dict[str, Any] = {
    "s": lambda data: data.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": base_dtype,
    "shape": tensors.read_shape,
    "tensor": read_constant,
    "func": lambda proto: proto.name,
}


def attr_value(proto: Message) -> Any:
    """Returns what an AttrValue holds. A list is a tuple, and a function is its name."""
    field = proto.WhichOneof("value")
    if field == "list":
        listed = proto.list.ListFields()
        return tuple(_READERS[kind.name](item) for kind, items in listed for item in items)
    if field not in _READERS:
        raise errors.invalid("An attribute has no value of its own.")
    return _READERS[field](getattr(proto, field))


class Node:
    """`inputs` are its data edges, and `after` names the nodes that must run before it."""

    __slots__ = ("_decoded", "after", "attrs", "inputs", "name", "op")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Sequence[Port],
        after: Sequence[str],
        attrs: Mapping[str, Message],
    ) -> None:
        self.name, self.op, self.inputs, self.after, self.attrs = name, op, inputs, after, attrs
        self._decoded: dict[str, Any] = {}

    def attr(self, name: str, default: Any = REQUIRED) -> Any:
        if name not in self._decoded:
            if name not in self.attrs:
                if default is REQUIRED:
                    raise errors.invalid(f"{self} lacks the attribute `{name}`.")
                return default
            self._decoded[name] = attr_value(self.attrs[name])
        return self._decoded[name]

    def __repr__(self) -> str:
        return f"The node {self.name!r} ({self.op})"


def node_of(proto: Message) -> Node:
    """Returns the node for a NodeDef of a GraphDef."""
    names = list(proto.input)
    inputs = [port_named(name) for name in names if not name.startswith("^")]
    after = [name[1:] for name in names if name.startswith("^")]
    return Node(proto.name, proto.op, inputs, after, proto.attr)


def by_name(protos: Sequence[Message]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for node in map(node_of, protos):
        if nodes.setdefault(node.name, node) is not node:
            raise ValueError(f"The graph has two nodes named {node.name!r}.")
    return nodes
