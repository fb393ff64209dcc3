"""Turns the ops of one call of the API into a graph's operations, once the call is over.

Only then is it known which op came last, and so takes the call's name.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes
from tapeflow._formats.exporting.functions import Library, Writer, is_stateful
from tapeflow._formats.exporting.nodes import Ref
from tapeflow._formats.graphs import naming
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import Node as Edges
from tapeflow._formats.importing.nodes import port_named
from tapeflow._formats.importing.values import tensor_of
from tapeflow._graph.graph import Node
from tapeflow._graph.passes import has_effects, reexecute

if TYPE_CHECKING:
    from tapeflow._formats.graphs.graph import Graph


@dataclass
class Call:
    """One call of the API, with the scopes that it was made in."""

    frame: Any  # None where our own code has said what belongs together
    function: str
    name: str | None  # one that ends in "/" is whole, and taken already
    scope: str
    device: Any
    after: Sequence[str]
    items: list[Node | GraphTensor] = field(default_factory=list)  # a tensor is a constant


class _LiveEdges(Edges):
    """A node that no NodeDef can describe, such as a call of Python. It runs as it was traced."""

    __slots__ = ("traced",)
    traced: Node


@rules.rule("_Live")
def _run_live(scope: Any, node: Edges, *inputs: Any) -> Any:
    if not isinstance(node, _LiveEdges):
        raise ValueError("Only a graph that was built in this process can hold it.")
    return reexecute(node.traced.op, list(map(tensor_of, inputs)), node.traced.attrs)


class GraphWriter(Writer):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph._proto.node, Library(graph._proto.library))
        self._graph, self.names = graph, self  # type: ignore[assignment]
        self._name = ""
        self._bound: list[tuple[Any, str]] = []
        self._last_writes: dict[int, str] = {}  # to each variable from outside the graph

    def take(self, stem: str) -> str:
        """Names the NodeDefs of the current op: its own, and any that help it."""
        return stem if stem == self._name else self._graph._unique(f"{self._name}/{stem}")

    def bind(self, tensor: Any, text: str) -> None:
        self._bound.append((tensor, text))

    def ref(self, tensor: Any) -> Ref:
        if not isinstance(tensor, GraphTensor):
            return super().ref(tensor)
        return Ref(tensor.name.removesuffix(":0"), tensor.dtype)

    def write_call(self, call: Call) -> None:
        """Effects keep their order, and the call's result waits for them all."""
        graph, nodes = self._graph, [item for item in call.items if type(item) is Node]
        name = call.name or naming.default_name(call.function, nodes)
        name = name[:-1] if name.endswith("/") else graph._unique(call.scope + name)
        result, labels = (nodes or call.items)[-1], naming.constant_names(nodes)
        self.library.item_types.learn(nodes)
        last: list[str] = []
        reads: list[str] = []
        for item in call.items:
            label = item.op.name if type(item) is Node else labels.get(id(item), "Const")
            self._name = name if item is result else graph._unique(f"{name}/{label.lstrip('_')}")
            if not isinstance(item, Node):
                self._write(item, call, [])
            elif has_effects(item):
                last, reads = [self._write(item, call, reads or last).name], []
            elif is_stateful(item):
                reads.append(self._write(item, call, last).name)
            else:
                self._write(item, call, last if item is result else [])
        if type(result) is Node and result.op.name == "Assert":
            graph._assertions.append(name)

    def _write(self, item: Any, call: Call, after: Sequence[str]) -> Operation:
        graph, start, is_live = self._graph, len(self.nodes), False
        outside = _outside_variables(item)
        after = list(dict.fromkeys([*call.after, *after, *self.last_writes(outside)]))
        if isinstance(item, Node):
            try:
                self.write(item, self._name)
            except ValueError:
                del self.nodes[start:]
                self._write_live(item)
                is_live = True
        elif item._captured is not None:
            self.bind(item, self.placeholder(self._name, item.dtype, item.shape).text)
        else:
            self.bind(item, self.constant(item._value, item.dtype, self._name).text)
        read = {port_named(edge).node for edge in self.nodes[-1].input}
        self.nodes[-1].input.extend(f"^{name}" for name in after if name not in read)
        for proto in self.nodes[start:]:
            proto.attr.pop("_output_shapes", None)
            operation = graph._adopt(proto)
            graph._place(operation, call.device)
        for tensor, text in self._bound:
            port = port_named(text)
            tensor._operation, tensor._index = graph._operations[port.node], port.number
            tensor._operation._built[port.number] = tensor
        self._bound.clear()
        if is_live:
            edges = operation._edges
            operation._edges = _LiveEdges(edges.name, "_Live", edges.inputs, edges.after, {})
            operation._edges.traced = item
        if isinstance(item, Node) and has_effects(item):
            self._last_writes.update(dict.fromkeys(map(id, outside), operation.name))
        return operation

    def last_writes(self, handles: Sequence[Any]) -> list[str]:
        return [self._last_writes[id(x)] for x in handles if id(x) in self._last_writes]

    def _write_live(self, node: Node) -> None:
        types = ("list(type)", [tensor.dtype for tensor in node.outputs])
        proto = self.add(node.op.name, self._name, list(map(self.ref, node.inputs)), Tout=types)
        for index, tensor in enumerate(node.outputs):
            self.bind(tensor, f"{proto.name}:{index}")


def _outside_variables(item: Any) -> list[Any]:
    """Their updates return no operation to wait for, so their uses keep to program order."""
    inputs = item.inputs if isinstance(item, Node) else ()
    return [x for x in inputs if x.dtype is dtypes.resource and x._captured is not None]
