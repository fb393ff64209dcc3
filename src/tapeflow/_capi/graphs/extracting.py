"""Making a function of a part of a graph."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence

from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.functions import Defined, callees
from tapeflow._capi.graphs.ports import tensors_at, within
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, find_all, items, text
from tapeflow._core import errors
from tapeflow._formats.exporting.nodes import Names
from tapeflow._formats.graphs.elements import GraphTensor, Operation, port_of
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import Port
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

C_API.opaque("TF_FunctionOptions", "There are none, so pass null.")


def _arg_name(tensor: GraphTensor) -> str:
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]", "_", tensor.op.name.lower())) or "unknown"


def _output_names(operation: Operation) -> list[str]:
    """Returns how a function spells each output after the node's name, such as "y:0"."""
    definition = definitions.definition_of(operation.graph, operation.type)
    lengths: Mapping[str, Sequence[object]] = (
        rules.outputs_of(operation._edges)
        if definition is None
        else definitions.arg_types(operation._proto, definition.output_arg)
    )
    return [f"{name}:{index}" for name, types in lengths.items() for index in range(len(types))]


def function_def(
    body: Sequence[Operation],
    inputs: Sequence[GraphTensor],
    outputs: Sequence[GraphTensor],
    output_names: Sequence[str] | None = None,
    effects: Sequence[tuple[str, Operation]] = (),
) -> Message:
    """Returns a FunctionDef that lacks only its name. Each effect is a name and a node to run."""
    proto, names = messages.graph.FunctionDef(), Names()
    signature = proto.signature
    for index, tensor in enumerate(outputs):
        name = names.take(output_names[index] if output_names else _arg_name(tensor))
        if output_names and name != output_names[index]:
            raise errors.invalid(f"`output_names` has {output_names[index]!r} twice.")
        signature.output_arg.add(name=name, type=int(tensor.dtype))
    edges: dict[Port, str] = {}
    for tensor in inputs:
        if port_of(tensor) in edges:
            raise errors.invalid(f"`inputs` has {tensor.name!r} twice.")
        arg = signature.input_arg.add(name=names.take(_arg_name(tensor)), type=int(tensor.dtype))
        edges[port_of(tensor)] = arg.name
    parameters = {port.node for port in edges}
    renamed = {operation.name: names.take(operation.name) for operation in body}
    for operation in body:
        for index, output in enumerate(_output_names(operation)):
            edges.setdefault(Port(operation.name, index), f"{renamed[operation.name]}:{output}")

    def inside(source: Port | str, reader: str) -> str:
        found = edges.get(source) if isinstance(source, Port) else renamed.get(source)
        if found is None:
            raise errors.invalid(
                f"{reader} needs {str(source)!r}, which is neither in the body nor an input."
            )
        return found

    for operation in body:
        proto.node_def.append(operation._proto)
        node, reader = proto.node_def[-1], f"The operation {operation.name!r}"
        after = [x for x in operation._edges.after if x in renamed or x not in parameters]
        node.name = renamed[operation.name]
        node.input[:] = [inside(port, reader) for port in operation._edges.inputs]
        node.input.extend(f"^{inside(name, reader)}" for name in after)
        _declare(signature, node, definitions.definition_of(operation.graph, operation.type))
    for arg, tensor in zip(signature.output_arg, outputs):
        proto.ret[arg.name] = inside(port_of(tensor), f"The output {arg.name!r}")
    for name, operation in effects:
        if name in proto.control_ret:
            raise errors.invalid(f"`control_output_names` has {name!r} twice.")
        proto.control_ret[name] = inside(operation.name, f"The control output {name!r}")
    signature.control_output.extend(sorted(proto.control_ret))
    return proto


def _declare(signature: Message, node: Message, definition: Message) -> None:
    """Adds to a function's signature what one of its nodes implies."""
    signature.is_stateful |= definition is None or definition.is_stateful
    for attr in getattr(definition, "attr", ()):
        name = node.attr[attr.name].placeholder if attr.name in node.attr else ""
        if name and all(declared.name != name for declared in signature.attr):
            signature.attr.add(name=name, type=attr.type)


def _body(graph: Graph, opers: Pointer, count: int, inputs: list[GraphTensor]) -> list[Operation]:
    if count != -1:
        return [
            within(graph, x, "opers[i]") for x in dict.fromkeys(find_all(opers, count, "opers"))
        ]
    sources = {tensor.op for tensor in inputs}
    if several := [source.name for source in sources if len(source.outputs) > 1]:
        raise errors.invalid(
            f"`num_opers` cannot be -1, since an input comes from {several[0]!r}, "
            "which has several outputs."
        )
    return [operation for operation in graph.get_operations() if operation not in sources]


def _texts(array: Pointer | None, count: int, name: str) -> list[str] | None:
    return array and [text(item, f"{name}[i]") for item in items(array, count, name)]


_START = """const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
    int num_opers, const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
    int noutputs, const TF_Output* outputs, const char* const* output_names"""
_END = "const TF_FunctionOptions* opts, const char* description, TF_Status* status"
_LENGTHS = {"inputs": "ninputs", "outputs": "noutputs"}


@C_API.function(
    f"""TF_Function* TF_GraphToFunctionWithControlOutputs({_START}, int ncontrol_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names, {_END})""",
    lengths=_LENGTHS | {"control_outputs": "ncontrol_outputs"},
)
def _to_function_with_effects(
    fn_body: Graph,
    fn_name: str,
    append_hash_to_fn_name: int,
    num_opers: int,
    opers: Pointer | None,
    inputs: list[Pointer],
    outputs: list[Pointer],
    output_names: Pointer | None,
    control_outputs: list[Operation],
    control_output_names: Pointer | None,
    description: str | None,
) -> Defined:
    """Does as TF_GraphToFunction, with operations of the body that every call must run."""
    sources = tensors_at(inputs, "inputs", fn_body)
    effects = [within(fn_body, x, "control_outputs[i]") for x in control_outputs]
    labels = _texts(control_output_names, len(effects), "control_output_names")
    proto = function_def(
        _body(fn_body, opers or 0, num_opers, sources),
        sources,
        tensors_at(outputs, "outputs", fn_body),
        _texts(output_names, len(outputs), "output_names"),
        list(zip(labels or [effect.name for effect in effects], effects)),
    )
    digest = hashlib.sha256(proto.SerializeToString(deterministic=True)).hexdigest()
    proto.signature.name = f"{fn_name}_{digest[:11]}" if append_hash_to_fn_name else fn_name
    proto.signature.description = description or ""
    return Defined(proto, callees(proto, fn_body._functions.get))


@C_API.function(f"TF_Function* TF_GraphToFunction({_START}, {_END})", lengths=_LENGTHS)
def _to_function(
    fn_body: Graph,
    fn_name: str,
    append_hash_to_fn_name: int,
    num_opers: int,
    opers: Pointer | None,
    inputs: list[Pointer],
    outputs: list[Pointer],
    output_names: Pointer | None,
    description: str | None,
) -> Defined:
    """Returns a function whose body is a copy of `opers`, which read only each other and `inputs`.

    With `num_opers` at -1, the body is every operation that does not make one of the inputs.
    `output_names` and `description` may be null.
    """
    start = fn_body, fn_name, append_hash_to_fn_name, num_opers, opers
    return _to_function_with_effects(*start, inputs, outputs, output_names, [], None, description)
