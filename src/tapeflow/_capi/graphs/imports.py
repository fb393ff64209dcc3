"""Importing a GraphDef, with its options and its results."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.graphs import free_prefix
from tapeflow._capi.graphs.ports import fill, output_of, parse_buffer, tensor_at
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, ffi, lasting_text, lend, null
from tapeflow._core import errors
from tapeflow._formats.graphs.elements import Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.imports import import_graph_def
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import Port, node_of
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

C_API.opaque("TF_ImportGraphDefOptions", "How a GraphDef's nodes are named and joined to a graph.")
C_API.opaque("TF_ImportGraphDefResults", "What an import found. It owns the arrays that it gives.")

_CONTROL = -1  # the index that stands for an operation itself


@dataclasses.dataclass
class Options:
    prefix: str = ""
    device: str = ""
    uniquify_names: bool = False
    uniquify_prefix: bool = False
    mappings: dict[Port, Any] = dataclasses.field(default_factory=dict)
    after: list[Operation] = dataclasses.field(default_factory=list)
    outputs: list[str] = dataclasses.field(default_factory=list)
    operations: list[str] = dataclasses.field(default_factory=list)
    error: errors.OpError | None = None

    def defer(self, error: errors.OpError) -> None:
        self.error = self.error or error


class Results:
    def __init__(self, outputs: list[Any], operations: list[Any], missing: list[Port]) -> None:
        self.outputs = ffi.new("TF_Output[]", list(map(output_of, outputs)))
        self.operations = ffi.new("TF_Operation*[]", list(map(lend, operations)))
        self.missing_names = ffi.new("char*[]", [lasting_text(port.node) for port in missing])
        self.missing_indices = ffi.new("int[]", [port.number for port in missing])


def _checked_types(graph: Graph, graph_def: Message) -> dict[str, list[int] | None]:
    """Gives the nodes their defaults and checks them. Returns the types of each one's outputs."""
    own = {x.signature.name: x.signature for x in graph_def.library.function}
    found = [own.get(x.op) or definitions.definition_of(graph, x.op) for x in graph_def.node]
    types: dict[str, list[int] | None] = {}
    for node, definition in zip(graph_def.node, found):
        types[node.name] = None
        if definition is not None:
            definitions.add_defaults(node, definition)
            definitions.check_attrs(node, definition)
            types[node.name] = definitions.flat(definitions.arg_types(node, definition.output_arg))
        elif not rules.is_known(node.op):
            message = f"{definitions.subject(node)} has an op that tapeflow lacks."
            raise errors.NotFoundError(None, None, message)
    for node, definition in zip(graph_def.node, found):
        given = []
        for port in node_of(node).inputs:
            offered = types.get(port.node)
            if offered is not None and port.number >= len(offered):
                raise errors.invalid(
                    f"{definitions.subject(node)} reads {port}, which is no output."
                )
            given.append(None if offered is None else offered[port.number])
        if definition is not None:
            definitions.check_inputs(node, definition, given)
    return types


def _import(graph: Graph, buffer: Pointer, options: Options) -> Results:
    if options.error is not None:
        raise errors.reworded(options.error, options.error.message)
    graph_def = parse_buffer(messages.graph.GraphDef, buffer, "graph_def")
    types = _checked_types(graph, graph_def)
    for node in graph_def.node if options.device else ():
        node.device = node.device or options.device
    input_map, missing = {}, []
    for port, element in options.mappings.items():
        offered = types.get(port.node)
        if port.node not in types or (offered is not None and port.number >= len(offered)):
            missing.append(port)
        else:
            input_map[f"^{port.node}" if port.number == _CONTROL else str(port)] = element
    with graph._lock, graph.as_default(), graph.control_dependencies(options.after):
        prefix = options.prefix.removesuffix("/")
        if prefix:
            graph._checked(prefix)
            prefix = f"{free_prefix(graph, prefix) if options.uniquify_prefix else prefix}/"
        taken = [prefix + name for name in types if prefix + name in graph._operations]
        if taken and not options.uniquify_names:
            raise errors.invalid(f"The graph has an operation named {taken[0]!r} already.")
        wanted, count = [*options.outputs, *options.operations], len(options.outputs)
        found: Any = import_graph_def(graph_def, input_map, wanted, prefix)
    return Results(found[:count], found[count:], missing)


@C_API.function("TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void)")
def _new_options() -> Options:
    """Returns options under which nodes keep their names, which must be new to the graph."""
    return Options()


C_API.deleter("void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts)", "Frees them.")


def _option(name: str, parameters: str) -> Callable[[Any], Any]:
    prototype = f"void TF_ImportGraphDefOptions{name}(TF_ImportGraphDefOptions* opts, {parameters})"
    return C_API.function(prototype, defers_to="opts")


@_option("SetPrefix", "const char* prefix")
def _set_prefix(opts: Options, prefix: str) -> None:
    """Puts the names under a prefix and a slash."""
    opts.prefix = prefix


@_option("SetDefaultDevice", "const char* device")
def _set_device(opts: Options, device: str) -> None:
    """Sets the device of the nodes that ask for none."""
    opts.device = device


@_option("SetUniquifyNames", "unsigned char uniquify_names")
def _uniquify_names(opts: Options, uniquify_names: int) -> None:
    """Has a name that is in use numbered, rather than refused."""
    opts.uniquify_names = bool(uniquify_names)


@_option("SetUniquifyPrefix", "unsigned char uniquify_prefix")
def _uniquify_prefix(opts: Options, uniquify_prefix: int) -> None:
    """Has the prefix numbered if it is in use."""
    opts.uniquify_prefix = bool(uniquify_prefix)


@_option("AddInputMapping", "const char* src_name, int src_index, TF_Output dst")
def _map_input(opts: Options, src_name: str, src_index: int, dst: Pointer) -> None:
    """Makes the nodes read a tensor of the graph's in place of one of the GraphDef's."""
    if src_index < 0:
        raise errors.invalid(f"`src_index` must not be negative, but is {src_index}.")
    opts.mappings[Port(src_name, src_index)] = tensor_at(dst, "dst")


@_option("RemapControlDependency", "const char* src_name, TF_Operation* dst")
def _map_control(opts: Options, src_name: str, dst: Operation) -> None:
    """Makes the nodes wait for an operation of the graph's in place of one of the GraphDef's."""
    opts.mappings[Port(src_name, _CONTROL)] = dst


@_option("AddControlDependency", "TF_Operation* oper")
def _add_control(opts: Options, oper: Operation) -> None:
    """Makes all the nodes wait for an operation of the graph's."""
    opts.after.append(oper)


@_option("AddReturnOutput", "const char* oper_name, int index")
def _add_output(opts: Options, oper_name: str, index: int) -> None:
    """Asks for what one of the GraphDef's tensors becomes, or is replaced with."""
    opts.outputs.append(f"{oper_name}:{index}")


@_option("AddReturnOperation", "const char* oper_name")
def _add_operation(opts: Options, oper_name: str) -> None:
    """Asks for what one of the GraphDef's nodes becomes."""
    if ":" in oper_name:
        raise errors.invalid(f"`oper_name` is {oper_name!r}, which names a tensor.")
    opts.operations.append(oper_name)


@C_API.function(
    "int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts)", fails=-1
)
def _output_count(opts: Options) -> int:
    """Returns how many tensors were asked for."""
    return len(opts.outputs)


@C_API.function(
    "int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* opts)",
    fails=-1,
)
def _operation_count(opts: Options) -> int:
    """Returns how many operations were asked for."""
    return len(opts.operations)


_IMPORT = "TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options"


@C_API.function(f"void TF_GraphImportGraphDef({_IMPORT}, TF_Status* status)")
def _import_only(graph: Graph, graph_def: Pointer, options: Options) -> None:
    """Adds a GraphDef's nodes and functions. If it fails, the graph has none of them."""
    _import(graph, graph_def, options)


@C_API.function(
    f"TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults({_IMPORT}, TF_Status* status)"
)
def _import_with_results(graph: Graph, graph_def: Pointer, options: Options) -> Results:
    """Does as TF_GraphImportGraphDef, and returns what the options asked for."""
    return _import(graph, graph_def, options)


@C_API.function(
    f"""void TF_GraphImportGraphDefWithReturnOutputs({_IMPORT}, TF_Output* return_outputs,
    int num_return_outputs, TF_Status* status)"""
)
def _import_with_outputs(
    graph: Graph,
    graph_def: Pointer,
    options: Options,
    return_outputs: Pointer | None,
    num_return_outputs: int,
) -> None:
    """Does as TF_GraphImportGraphDef, and writes all the tensors that the options asked for."""
    if num_return_outputs != len(options.outputs):
        raise errors.invalid(
            f"`num_return_outputs` is {num_return_outputs}, "
            f"but the options ask for {len(options.outputs)}."
        )
    if num_return_outputs and return_outputs is None:
        raise null("return_outputs")
    results = _import(graph, graph_def, options)
    fill(return_outputs, num_return_outputs, results.outputs, "return_outputs")


@C_API.function(
    """void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
    int* num_outputs, TF_Output** outputs)"""
)
def _outputs(results: Results, num_outputs: Pointer, outputs: Pointer) -> None:
    """Gives the tensors that were asked for."""
    num_outputs[0], outputs[0] = len(results.outputs), results.outputs


@C_API.function(
    """void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
    int* num_opers, TF_Operation*** opers)"""
)
def _operations(results: Results, num_opers: Pointer, opers: Pointer) -> None:
    """Gives the operations that were asked for."""
    num_opers[0], opers[0] = len(results.operations), results.operations


@C_API.function(
    """void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
    int* num_missing, const char*** src_names, int** src_indexes)"""
)
def _missing(
    results: Results, num_missing: Pointer, src_names: Pointer, src_indexes: Pointer
) -> None:
    """Gives the sources of the mappings that named nothing in the GraphDef."""
    num_missing[0] = len(results.missing_names)
    src_names[0], src_indexes[0] = results.missing_names, results.missing_indices


C_API.deleter(
    "void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results)", "Frees its arrays."
)
