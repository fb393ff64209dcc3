"""`import_graph_def`: into a `tf.Graph` by copying nodes, and into a trace by executing them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.state import inside_function, thread
from tapeflow._formats.exporting.graphs import VERSIONS
from tapeflow._formats.graphs.defaults import get_default_graph
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.store import VALID_NAME
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import Node, port_named
from tapeflow._formats.importing.program import Program
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

_LOCATION = b"loc:@"


def import_graph_def(
    graph_def: Message,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Message = None,
) -> list[Any] | None:
    """Adds a GraphDef's nodes to the default graph, under the prefix `name` ("import").

    `input_map` replaces tensors, by name, with the graph's own. The tensors and operations named in
    `return_elements` come back. If it fails, the graph has none of the nodes.
    """
    if not isinstance(graph_def, messages.graph.GraphDef):
        raise TypeError(f"`graph_def` must be a GraphDef, not {type(graph_def).__name__}.")
    input_map = {} if input_map is None else input_map
    if not isinstance(input_map, Mapping) or not all(isinstance(key, str) for key in input_map):
        raise TypeError(f"`input_map` must be a dictionary with names for keys, not {input_map!r}.")
    wanted = list(return_elements or ())
    if isinstance(return_elements, str) or not all(isinstance(item, str) for item in wanted):
        raise TypeError(f"`return_elements` must be a list of names, not {return_elements!r}.")
    program = Program(graph_def, op_defs=producer_op_list)
    _check_structure(graph_def, program.nodes)
    for item in (*input_map, *wanted):
        _check_element(program, item, input_map.get(item))
    if inside_function() and not isinstance(thread.target, Graph):
        found = _inline(program, input_map, wanted)
    else:
        graph = get_default_graph()
        with graph.as_default(), graph._lock:
            renamed = _copy(
                graph, program, graph_def, input_map, "import" if name is None else name
            )
            graph._op_defs.MergeFrom(producer_op_list or messages.op_def.OpList())
        found = []
        for item in wanted:
            stem, colon, index = item.partition(":")
            own = input_map[item] if colon and item in input_map else None
            found.append(
                graph.as_graph_element(renamed[stem] + colon + index) if own is None else own
            )
    return None if return_elements is None else found


def _check_structure(graph_def: Message, nodes: Mapping[str, Node]) -> None:
    if graph_def.versions.min_consumer > VERSIONS["producer"]:
        raise ValueError(
            f"The GraphDef needs a reader of version {graph_def.versions.min_consumer}."
        )
    for node in nodes.values():
        if not node.op or not VALID_NAME.fullmatch(node.name.lstrip("_") or "_"):
            raise ValueError(f"{node} lacks an op or a valid name.")
        for source in (*(port.node for port in node.inputs), *node.after):
            if source not in nodes:
                raise ValueError(f"{node} has the input {source!r}, which is not in the GraphDef.")
    try:
        schedule._ordered(nodes, ())
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None


def _check_element(program: Program, name: str, replacement: Any) -> None:
    if port_named(name.removeprefix("^")).node not in program.nodes:
        raise ValueError(f"{name!r} is not in the GraphDef.")
    if name.startswith("^") or (":" not in name and replacement is None):
        return
    try:
        dtype = program.spec(name).dtype
    except errors.NotFoundError:
        return  # we lack its op, which is a good reason to replace it
    except KeyError:
        raise ValueError(f"{name!r} is not in the GraphDef.") from None
    given = getattr(replacement, "dtype", None)
    if isinstance(given, dtypes.DType) and given is not dtype:
        raise ValueError(f"`input_map` gives {given.name} for {name!r}, which is {dtype.name}.")


def _inline(program: Program, input_map: Mapping[str, Any], wanted: Sequence[str]) -> list[Any]:
    """An operation is run for its effects, and None stands for it."""
    feeds = {name: as_tensor(x) for name, x in input_map.items() if not name.startswith("^")}
    targets = [name for name in wanted if ":" not in name]
    results = iter(program.run(feeds, [name for name in wanted if ":" in name], targets))
    return [next(results) if ":" in name else None for name in wanted]


def _copy(
    graph: Graph, program: Program, graph_def: Message, input_map: Mapping[str, Any], name: str
) -> dict[str, str]:
    """Returns the new names. Without a prefix, a node whose name is in use gets a number."""
    graph._require_open()
    for key, function in program.definitions.items():
        if graph._functions.get(key, function) != function:
            raise ValueError(f"The graph has another function named {key!r} already.")
    with graph.name_scope(name) as prefix:
        replaced = {
            _edge(key): _replacement(graph, program, key, x) for key, x in input_map.items()
        }
    graph._settle()
    renamed = {key: _free_name(graph, prefix + key, program.nodes) for key in program.nodes}
    library = graph._proto.library
    for key, function in program.definitions.items():
        if key not in graph._functions:
            library.function.append(function)
            graph._functions[key] = library.function[-1]
    library.gradient.extend(x for x in graph_def.library.gradient if x not in library.gradient)
    after = [f"^{earlier}" for earlier in graph._scopes.after]
    for source in graph_def.node:
        graph._proto.node.append(source)
        proto, node = graph._proto.node[-1], program.nodes[source.name]
        proto.name = renamed[node.name]
        edges = (replaced.get(_edge(edge)) or _renamed(edge, renamed) for edge in source.input)
        proto.input[:] = [*edges, *after]
        if node.op == "Placeholder":  # old versions spell an unknown shape in another way
            proto.attr["shape"].shape.CopyFrom(tensors.write_shape(program.declared_shape(node)))
        if prefix and "frame_name" in proto.attr:
            proto.attr["frame_name"].s = prefix.encode() + proto.attr["frame_name"].s
        if prefix and "_class" in proto.attr:
            groups = proto.attr["_class"].list.s
            groups[:] = [x.replace(_LOCATION, _LOCATION + prefix.encode(), 1) for x in groups]
        graph._place(graph._adopt(proto), graph._scopes.devices)
    return renamed


def _edge(name: str) -> str:
    return name.removesuffix(":0")


def _renamed(edge: str, renamed: Mapping[str, str]) -> str:
    if edge.startswith("^"):
        return f"^{renamed[edge[1:]]}"
    port = port_named(edge)
    return _edge(f"{renamed[port.node]}:{port.number}")


def _replacement(graph: Graph, program: Program, key: str, value: Any) -> str:
    if key.startswith("^"):
        return f"^{port_named(graph.as_graph_element(value).name).node}"
    with graph._naming("_inputs" if graph.get_name_scope() else "inputs"):
        tensor = graph.capture(as_tensor(value))
    _check_element(program, key, tensor)
    return _edge(tensor.name)


def _free_name(graph: Graph, name: str, others: Collection[str]) -> str:
    free = name
    while free in graph._operations or (free != name and free in others):
        free = graph._unique(name)
    return free
