"""Changing an operation that a graph has already. No run may be under way meanwhile."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator

from tapeflow._capi.graphs import definitions, sessions
from tapeflow._capi.graphs.ports import edge_of, parse_buffer, read_at, tensor_at, within
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, find
from tapeflow._core import errors
from tapeflow._formats.graphs.elements import _INFERRED, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing.nodes import node_of
from tapeflow._protos.attributes import AttrValue
from tapeflow._protos.messages import Message


@contextlib.contextmanager
def _edited(graph: Graph, operation: Operation) -> Iterator[Message]:
    """Gives a copy of the NodeDef, which replaces it if it still reads and makes the same types."""
    with graph._lock:
        node = within(graph, operation, "op").node_def
        yield node
        if definition := definitions.definition_of(graph, node.op):
            definitions.add_defaults(node, definition)
            definitions.check_attrs(node, definition)
            sources = (graph.get_tensor_by_name(str(port)) for port in node_of(node).inputs)
            definitions.check_inputs(node, definition, [int(x.dtype) for x in sources])
            before = definitions.arg_types(operation._proto, definition.output_arg)
            if definitions.arg_types(node, definition.output_arg) != before:
                raise errors.invalid(f"{definitions.subject(node)} must keep its outputs' types.")
        operation._proto.CopyFrom(node)
        operation._edges = node_of(operation._proto)
        sessions.forget_runs(graph)


def _forget_shapes(changed: Operation) -> None:
    """Has all that follows from an operation worked out again."""
    readers = collections.defaultdict(list)
    for operation in changed.graph.get_operations():
        for port in operation._edges.inputs:
            readers[port.node].append(operation)
    pending = [changed]
    while pending:
        operation = pending.pop()
        tensors = operation.outputs
        operation._is_inferred, operation._built = False, {}
        for name in _INFERRED:
            for tensor in tensors:
                with contextlib.suppress(AttributeError):
                    delattr(tensor, name)
        pending += readers.pop(operation.name, ())


@C_API.function(
    "void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst, TF_Status* status)"
)
def _update_edge(graph: Graph, new_src: Pointer, dst: Pointer) -> None:
    """Makes an input read another tensor, of the same type and a shape that may be the same."""
    new, old = tensor_at(new_src, "new_src", graph), read_at(dst, "dst", graph)
    if not new.shape.is_compatible_with(old.shape):
        raise errors.invalid(f"`new_src` has shape {new.shape}, but `dst` reads {old.shape}.")
    with _edited(graph, reader := find(dst.oper, "dst.oper")) as node:
        node.input[dst.index] = edge_of(new)
    _forget_shapes(reader)


@C_API.function(
    """void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name,
    TF_Buffer* attr_value_proto, TF_Status* status)"""
)
def _set_attr(graph: Graph, op: Operation, attr_name: str, attr_value_proto: Pointer) -> None:
    """Sets an attribute from a serialized AttrValue. The outputs must keep their types."""
    with _edited(graph, op) as node:
        node.attr[attr_name].CopyFrom(parse_buffer(AttrValue, attr_value_proto, "attr_value_proto"))
    _forget_shapes(op)


@C_API.function(
    "void TF_ClearAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Status* status)"
)
def _clear_attr(graph: Graph, op: Operation, attr_name: str) -> None:
    """Removes an attribute, or gives it its default."""
    with _edited(graph, op) as node:
        node.attr.pop(attr_name, None)
    _forget_shapes(op)


@C_API.function(
    "void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* op, TF_Operation* input)"
)
def _add_control_input(graph: Graph, op: Operation, input: Operation) -> None:
    """Makes an operation wait for another."""
    with _edited(graph, op) as node:
        if (edge := f"^{within(graph, input, 'input').name}") not in node.input:
            node.input.append(edge)


@C_API.function("void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* op)")
def _remove_control_inputs(graph: Graph, op: Operation) -> None:
    """Leaves an operation waiting only for its inputs."""
    with _edited(graph, op) as node:
        node.input[:] = [edge for edge in node.input if not edge.startswith("^")]


@C_API.function("void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* op, const char* device)")
def _set_device(graph: Graph, op: Operation, device: str) -> None:
    """Changes the device that an operation asks for."""
    with _edited(graph, op) as node:
        node.device = device
