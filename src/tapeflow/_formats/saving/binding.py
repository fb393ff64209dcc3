"""Writes traces into a library, and finds the objects that supply their captures."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.cell import Cell
from tapeflow._core.state import on_host
from tapeflow._core.tensor import EagerTensor, Tensor, wrap
from tapeflow._formats.exporting.functions import Library, function_name
from tapeflow._formats.saving.assets import Asset
from tapeflow._formats.saving.custom_gradients import CustomGradients
from tapeflow._formats.saving.objects import Objects, owns_resource, variable_of
from tapeflow._formats.saving.traces import Trace
from tapeflow._graph.graph import Body, Node, SymbolicTensor
from tapeflow._ops import reshaping
from tapeflow._protos.messages import Message

_MOST_INLINED = 128  # elements; a larger constant is stored once, for all functions


class Bound(NamedTuple):
    """A function in the library. The body's last inputs come from the nodes with these ids."""

    definition: Message
    body: Body
    node_ids: list[int]


def _identity(tensor: Tensor) -> int:
    """Returns what all the tensors that stand for one handle or constant have in common."""
    value = tensor._value
    if value is None:  # it is on a device
        return id(getattr(tensor, "_captured", tensor))
    return id(value.item() if tensor.dtype is dtypes.resource else value)


class Binder:
    """Fills a SavedObjectGraph's concrete functions, and adds nodes for their constants."""

    def __init__(self, objects: Objects, meta_graph: Message, custom_gradients: bool) -> None:
        self.library = Library(meta_graph.graph_def.library)
        self.constants: dict[int, EagerTensor] = {}  # by node id
        self._proto = meta_graph.object_graph_def
        self._gradients = CustomGradients(self.library) if custom_gradients else None
        self._bound: dict[Trace, Bound] = {}
        self._owners: dict[int, int] = {}
        self._kept: list[Tensor] = []  # so that no identity is used twice
        for node_id, node in enumerate(objects.graph.nodes):
            if (tensor := _tensor_of(node)) is not None:
                self._owners.setdefault(_identity(tensor), node_id)

    def bind(self, trace: Trace) -> Bound:
        if trace not in self._bound:
            self._bound[trace] = self._write(trace)
        return self._bound[trace]

    def _write(self, trace: Trace) -> Bound:
        body = trace.body if self._gradients is None else self._gradients.prepared(trace.body)
        bound: dict[int, SymbolicTensor] = {}
        aliases = []
        for tensor in self._outside(body):
            node_id = self._owner(trace, tensor)
            if node_id is not None and bound.setdefault(node_id, tensor) is not tensor:
                aliases.append(Node(reshaping.identity_op, [bound[node_id]], {}, [tensor]))
        body = Body([*body.inputs, *bound.values()], [*aliases, *body.nodes], body.outputs)
        try:
            definition = self.library.add(function_name(f"__inference_{trace.name}"), body)
        except ValueError as error:
            raise ValueError(f"{error} It is used by the function `{trace.name}`.") from None
        self._describe(definition.signature.name, trace, list(bound))
        while self._gradients is not None and self._gradients.written:
            name, gradient, owner, reads = self._gradients.written.pop()
            first = len(self._proto.nodes)
            for read in reads:
                self._proto.nodes.add(captured_tensor={"name": read, "concrete_function": owner})
            self._describe(name, gradient, list(range(first, len(self._proto.nodes))))
        return Bound(definition, body, list(bound))

    def _describe(self, name: str, trace: Trace, node_ids: list[int]) -> None:
        trace.describe(self._proto.concrete_functions[name])
        self._proto.concrete_functions[name].bound_inputs.extend(node_ids)

    def _outside(self, body: Body) -> list[Any]:
        """Returns the tensors that a body reads but is not given and does not compute."""
        read: list[Tensor] = [x for node in body.nodes for x in node.inputs]
        if self._gradients is not None:
            read += [x for node in body.nodes for x in self._gradients.reads(node)]
        made = {id(y) for node in body.nodes for y in node.outputs} | set(map(id, body.inputs))
        return list({id(x): x for x in (*read, *body.outputs) if id(x) not in made}.values())

    def _owner(self, trace: Trace, tensor: SymbolicTensor) -> int | None:
        """Returns None for a constant that the function is to hold itself."""
        key, value = _identity(tensor), tensor._value
        if key in self._owners:
            return self._owners[key]
        if tensor.dtype is dtypes.resource:
            raise AssertionError(_untracked(trace, tensor))
        if value is None and isinstance(tensor._captured, SymbolicTensor | None):
            raise ValueError(f"Cannot export `{trace.name}`, which reads another trace's tensor.")
        if value is not None and (value.size <= _MOST_INLINED or tensor.dtype is dtypes.variant):
            return None
        node_id = self._owners[key] = len(self._proto.nodes)
        self._proto.nodes.add().constant.SetInParent()
        self._kept.append(tensor)
        outside: Any = tensor._captured
        self.constants[node_id] = on_host(outside) if value is None else wrap(value, tensor.dtype)
        return node_id


def _tensor_of(node: Any) -> Tensor | None:
    if (variable := variable_of(node)) is not None:
        return variable.handle
    if isinstance(node, Asset):
        return node.asset_path
    return node.resource_handle if owns_resource(node) else None


def _untracked(trace: Trace, tensor: SymbolicTensor) -> str:
    held = None if tensor._value is None else tensor._value.item()
    what = f"a {getattr(held, 'kind', 'resource')}"
    if isinstance(held, Cell):
        what = f"the variable {held.name!r} ({held.spec.dtype.name}, shape {held.spec.shape})"
    return (
        f"Cannot export the function `{trace.name}`: it uses {what}, which is untracked. Assign it "
        "to an attribute of the object that you save, or of an object that this one holds."
    )
