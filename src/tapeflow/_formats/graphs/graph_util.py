"""Rewrites of a GraphDef: cutting a part out, freezing its variables, and tidying it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.literals import from_literal
from tapeflow._core.state import init_scope, on_host
from tapeflow._formats.exporting.functions import function_name
from tapeflow._formats.graphs.session import Session
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import by_name
from tapeflow._ops import resources
from tapeflow._protos import messages, tensors
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_LOOPS = ("While", "StatelessWhile")


def _like(graph_def: Message, nodes: Iterable[Message]) -> Message:
    return messages.graph.GraphDef(
        node=nodes, library=graph_def.library, versions=graph_def.versions
    )


def _stem(edge: str) -> str:
    return edge.removeprefix("^").partition(":")[0]


def extract_sub_graph(graph_def: Message, dest_nodes: Sequence[str]) -> Message:
    """Returns a copy with only the nodes that those named in `dest_nodes` need."""
    if not isinstance(graph_def, messages.graph.GraphDef) or isinstance(dest_nodes, str):
        raise TypeError("extract_sub_graph takes a GraphDef and a list of the names of nodes.")
    nodes = by_name(graph_def.node)
    if absent := [name for name in dest_nodes if name not in nodes]:
        raise AssertionError(f"{absent} are not in the graph.")
    kept = schedule.needed(nodes, (), (), dest_nodes)
    part = _like(graph_def, (node for node in graph_def.node if node.name in kept))
    for node in (node for node in part.node if "_class" in node.attr):
        groups = node.attr["_class"].list.s  # of nodes to be placed with, which may have gone
        groups[:] = [group for group in groups if group.decode().removeprefix("loc:@") in kept]
    return part


def remove_training_nodes(input_graph: Message, protected_nodes: Collection[str] = ()) -> Message:
    """Returns a copy without CheckNumerics, or the Identity nodes that have no control edge."""
    nodes = input_graph.node
    ordering = {edge[1:] for node in nodes for edge in node.input if edge.startswith("^")}
    sources = {
        node.name: node.input[0]
        for node in nodes
        if node.name not in (protected_nodes or ())
        and (node.op == "CheckNumerics" or (node.op == "Identity" and node.name not in ordering))
        and len(node.input) == 1
    }
    result = _like(input_graph, (node for node in nodes if node.name not in sources))
    for node in result.node:
        for index, edge in enumerate(node.input):
            for _ in sources:  # a damaged graph may have a cycle
                if _stem(edge) not in sources:
                    break
                source = sources[_stem(edge)]
                edge = f"^{_stem(source)}" if edge.startswith("^") else source
            node.input[index] = edge
    return result


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: Message,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Message:
    """Returns what the outputs need, with the session's values in place of the variables."""
    frozen = extract_sub_graph(input_graph_def, output_node_names)
    chosen = [
        node
        for node in frozen.node
        if node.op in _VARIABLES
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    ]
    values = sess.run_tensors({}, tuple(f"{node.name}:0" for node in chosen))
    handles = {node.name: node.attr["dtype"].type for node in chosen if node.op == "VarHandleOp"}
    for node, value in zip(chosen, values):
        _make_constant(node, _read(value) if value.dtype is dtypes.resource else value)
    _Freezer(frozen.library).rewrite(frozen.node, handles, in_function=False)
    return frozen


def _read(handle: Any) -> Any:
    with init_scope():
        return on_host(resources.read(handle))


def _become(node: Message, op: str, **attrs: Message) -> None:
    attrs = {name: attr.__deepcopy__() for name, attr in attrs.items()}
    node.op = op
    node.ClearField("attr")
    for name, attr in attrs.items():
        node.attr[name].CopyFrom(attr)


def _make_constant(node: Message, value: Any) -> None:
    _become(node, "Const", dtype=write_attr("type", value.dtype), value=write_attr("tensor", value))


class _Freezer:
    """Makes the readers of handles take values instead. Functions are copied before they change."""

    def __init__(self, library: Message) -> None:
        self._library = library
        self._functions = {function.signature.name: function for function in library.function}

    def rewrite(self, nodes: Any, frozen: dict[str, int], in_function: bool) -> dict[str, str]:
        """`frozen` has the DataType of each tensor that was a handle. Returns the new spellings."""
        output = ":output:{}" if in_function else ":{}"
        pending, renamed = list(nodes), {}
        while ready := [x for x in pending if not frozen.keys().isdisjoint(map(_edge, x.input))]:
            done = set(map(id, ready))
            pending = [node for node in pending if id(node) not in done]
            for node in ready:
                given = {i: frozen[x] for i, x in enumerate(map(_edge, node.input)) if x in frozen}
                if node.op == "ReadVariableOp":
                    renamed[f"{node.name}:value:0"] = f"{node.name}:output:0"
                for index in self._rewrite_node(nodes, node, given, output):
                    frozen[_edge(node.name + output.format(index))] = given[index]
        for node in nodes:
            node.input[:] = [renamed.get(edge, edge) for edge in node.input]
        return renamed

    def _rewrite_node(self, nodes: Any, node: Message, given: dict[int, int], output: str) -> Any:
        """Returns the places of the outputs that pass a frozen input on."""
        attr, held = node.attr, messages.attribute.AttrValue(type=given.get(0))
        attr.pop("_output_shapes", None)
        if node.op in ("Identity", "ReadVariableOp"):
            passes_on = node.op == "Identity"
            _become(node, "Identity", T=held)
            return [0] * passes_on
        if node.op == "ResourceGatherNd":
            _become(node, "GatherNd", Tparams=held, Tindices=attr["Tindices"])
        elif node.op == "ResourceGather":
            axis = nodes.add(name=f"{node.name}/axis")
            _make_constant(axis, from_literal(np.int32(attr["batch_dims"].i), None))
            node.input.insert(2, axis.name + output.format(0))
            types = {"Tparams": held, "Tindices": attr["Tindices"], "Taxis": axis.attr["dtype"]}
            _become(node, "GatherV2", batch_dims=write_attr("int", attr["batch_dims"].i), **types)
        elif node.op == "VariableShape":
            _become(node, "Shape", T=held, out_type=attr["out_type"])
        elif node.op in (*_CALLS, *_BRANCHES, *_LOOPS):
            return self._rewrite_call(node, given)
        else:
            raise ValueError(f"Cannot freeze the variable that {node.name!r} ({node.op}) uses.")
        return []

    def _rewrite_call(self, node: Message, given: dict[int, int]) -> list[int]:
        is_loop, attr = node.op in _LOOPS, node.attr
        given = {index - (node.op in _BRANCHES): dtype for index, dtype in given.items()}
        for index, dtype in given.items():
            attr["T" if is_loop else "Tin"].list.type[index] = dtype
            if is_loop and len(attr["output_shapes"].list.shape) > index:
                attr["output_shapes"].list.shape[index].CopyFrom(tensors.write_shape(None))
        attr.pop("_read_only_resource_inputs", None)
        for name, value in attr.items():
            for callee in [value.func] if value.HasField("func") else value.list.func:
                callee.name = self._copied(callee.name, given, returns_them=name == "body")
        return list(given) if is_loop else []

    def _copied(self, name: str, given: dict[int, int], returns_them: bool) -> str:
        function = self._functions[name].__deepcopy__()
        signature = function.signature
        signature.name = function_name(f"{name}_frozen")
        function.attr.pop("_input_shapes", None)
        for index, dtype in given.items():
            function.arg_attr.pop(index, None)
            for args in (signature.input_arg, signature.output_arg)[: 1 + returns_them]:
                args[index].type = dtype
                args[index].ClearField("handle_data")
        frozen = {signature.input_arg[index].name: dtype for index, dtype in given.items()}
        renamed = self.rewrite(function.node_def, frozen, in_function=True)
        function.ret.update({key: renamed.get(x, x) for key, x in function.ret.items()})
        self._library.function.append(function)
        return signature.name


def _edge(name: str) -> str:
    return name.removesuffix(":0")
