"""Writes ops as NodeDefs, and keeps the names of their tensors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Attrs, Op
from tapeflow._core.tensor import Array, Tensor, wrap
from tapeflow._formats.exporting.op_defs import defaults_of
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message


class Ref(NamedTuple):
    """A tensor, as the input of a NodeDef spells it."""

    text: str
    dtype: DType


class Names:
    """Hands out names that differ from all before."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, stem: str) -> str:
        name = stem
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 0
        return name


class NodeWriter:
    """Appends to the nodes of a GraphDef or, if `in_function`, of a FunctionDef."""

    def __init__(self, nodes: Any, in_function: bool = False) -> None:
        self.nodes, self.names, self._in_function = nodes, Names(), in_function
        self._refs: dict[int, tuple[Tensor, Ref]] = {}

    def bind(self, tensor: Tensor, text: str) -> None:
        """Says how inputs are to spell a tensor, such as "x:0"."""
        self._refs[id(tensor)] = tensor, Ref(text, tensor.dtype)

    def ref(self, tensor: Tensor) -> Ref:
        """Returns a tensor that is bound. Any other must have a value, and becomes a Const."""
        if id(tensor) not in self._refs:
            if tensor._value is None:
                raise ValueError(f"Cannot export {tensor!r}, which belongs to another graph.")
            name = getattr(tensor, "_label", "Const").partition(":")[0]
            self.bind(tensor, self.constant(tensor._value, tensor.dtype, name).text)
        return self._refs[id(tensor)][1]

    def constant(self, value: Array, dtype: DType, name: str = "Const") -> Ref:
        if dtype is dtypes.resource or dtype is dtypes.variant:
            raise ValueError(
                f"Cannot export {value.item()!r} as a constant. A dataset, an iterator or a "
                "TensorArray that was made outside a function cannot be written into it."
            )
        attrs = {"dtype": ("type", dtype), "value": ("tensor", wrap(value, dtype))}
        return self.output(self.add("Const", name, (), **attrs), "output", dtype)

    def placeholder(self, name: str, dtype: DType, shape: Any) -> Ref:
        node = self.add("Placeholder", name, (), dtype=("type", dtype), shape=("shape", shape))
        return self.output(node, "output", dtype)

    def identity(self, x: Ref, name: str = "Identity") -> Ref:
        return self.output(self.add("Identity", name, [x], T=("type", x.dtype)), "output", x.dtype)

    def add(self, op: str, name: str, inputs: Sequence[Ref], /, **attrs: tuple[str, Any]) -> Any:
        """Appends a NodeDef of about that name. Each attribute is a kind and a value."""
        name = re.sub(r"^(?=[^A-Za-z0-9.])|^$", "node", re.sub(r"[^A-Za-z0-9_./>-]", "_", name))
        node = self.nodes.add(name=self.names.take(name), op=op, input=[x.text for x in inputs])
        for key, (kind, value) in attrs.items():
            node.attr[key].CopyFrom(write_attr(kind, value))
        return node

    def output(self, node: Message, arg: str, dtype: DType, index: int = 0) -> Ref:
        """Returns an output of a node whose schema has only the one named `arg`."""
        return self._spelled(node, f"{arg}:{index}", index, dtype)

    def _spelled(self, node: Message, in_function: str, index: int, dtype: DType) -> Ref:
        if self._in_function:
            return Ref(f"{node.name}:{in_function}", dtype)
        return Ref(f"{node.name}:{index}" if index else node.name, dtype)

    def apply(self, op: Op, inputs: Sequence[Ref], attrs: Attrs, name: str = "") -> list[Ref]:
        """Appends one of TensorFlow's ops, given its flat inputs and its kernel's attributes."""
        schema, given = op.schema, {}
        operands: Any = inputs  # only their dtypes are read
        for attr in (*schema.explicit.values(), *schema.inferred.values()):
            if attr.name in attrs or attr.name in schema.inferred:
                given[attr.name] = attr.kind, op._attr(attr.name, operands, attrs)
        node = self.add(op.name, name or op.name, inputs, **given)
        for key, default in defaults_of(op).items():
            if key not in given:
                node.attr[key].CopyFrom(default)
        places = []
        for arg in schema.outputs:
            count = given[arg.number_attr][1] if arg.number_attr else 1
            count = len(given[arg.type_attr or ""][1]) if arg.mixed else count
            places += [f"{arg.name}:{index}" for index in range(count)]
        pairs = enumerate(zip(places, op.output_dtypes(operands, attrs)))
        return [self._spelled(node, place, index, dtype) for index, (place, dtype) in pairs]
