"""`TF_OperationDescription`: a node that C puts together, which is checked as it is added."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._capi import objects
from tapeflow._capi.attributes import _shape
from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.definitions import subject
from tapeflow._capi.graphs.ports import edge_of, parse, tensor_at, tensors_at, within
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, data, decode, encode
from tapeflow._capi.tensors import HostTensor, dtype_of
from tapeflow._core import dtypes, errors
from tapeflow._formats.graphs import inference
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.store import VALID_NAME
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.program import Program
from tapeflow._protos import messages, tensors
from tapeflow._protos.attributes import AttrValue, write_attr
from tapeflow._protos.messages import Message

C_API.opaque(
    "TF_OperationDescription",
    "An operation to be, for one thread at a time. TF_FinishOperation reports its mistakes.",
)


class Description:
    def __init__(self, graph: Graph, op: str, name: str) -> None:
        self.graph, self.node = graph, messages.graph.NodeDef(name=name, op=op)
        self.inputs: list[GraphTensor | list[GraphTensor]] = []  # one for each in the definition
        self.after: list[str] = []
        self.error: errors.OpError | None = None

    def defer(self, error: errors.OpError) -> None:
        self.error = self.error or error

    def set(self, name: str, kind: str, value: Any) -> None:
        self.set_proto(name, write_attr(kind, value))

    def set_proto(self, name: str, value: Message) -> None:
        if name in self.node.attr and self.node.attr[name] != value:
            self.defer(errors.invalid(f"{subject(self.node)} has two values for `{name}`."))
        self.node.attr[name].CopyFrom(value)

    def finish(self) -> Operation:
        graph, node = self.graph, self.node
        sources = [x for item in self.inputs for x in (item if isinstance(item, list) else [item])]
        node.input[:] = [*map(edge_of, sources), *(f"^{x}" for x in dict.fromkeys(self.after))]
        with graph._lock:
            if not VALID_NAME.fullmatch(node.name.removeprefix("_")):
                raise errors.invalid(f"{node.name!r} is not a valid name for an operation.")
            if node.name in graph._operations:
                raise errors.invalid(f"The graph has an operation named {node.name!r} already.")
            self._complete(sources)
            # Unlike the graph's own program, this one does not begin by listing every node.
            program = Program(graph._proto, None, graph._op_defs)
            _check_shapes(Operation(graph, node), program)
            graph._proto.node.append(node)
            operation = graph._adopt(graph._proto.node[-1])
            if all(tensor.op._is_inferred for tensor in sources):
                inference._infer_one(operation, program)
        return operation

    def _complete(self, sources: list[Any]) -> None:
        """Adds the attributes that follow from the inputs or have defaults, and checks them all."""
        node, definition = self.node, definitions.definition_of(self.graph, self.node.op)
        if definition is not None and self.error is None:
            self._infer_attrs(definition)
        if self.error is not None:
            raise errors.reworded(self.error, self.error.message)
        if definition is None:
            if not rules.is_known(node.op):
                raise errors.invalid(f"{subject(node)}: there is no such op or function.")
            rules.outputs_of(Operation(self.graph, node)._edges)
            return
        definitions.add_defaults(node, definition)
        definitions.check_attrs(node, definition)
        definitions.check_inputs(node, definition, [int(tensor.dtype) for tensor in sources])
        definitions.arg_types(node, definition.output_arg)
        if node.op == "Const" and node.attr["value"].tensor.dtype != node.attr["dtype"].type:
            raise errors.invalid(f"{subject(node)} has a `value` that is not of its `dtype`.")

    def _infer_attrs(self, definition: Message) -> None:
        args, attrs = definition.input_arg, self.node.attr
        if len(args) != len(self.inputs):
            names = ", ".join(arg.name for arg in args)
            raise errors.invalid(
                f"{subject(self.node)} takes ({names}), but has {len(self.inputs)} inputs."
            )
        for arg, item in zip(args, self.inputs):
            is_list = bool(arg.number_attr or arg.type_list_attr)
            if is_list != isinstance(item, list):
                adder = "TF_AddInputList" if is_list else "TF_AddInput"
                raise errors.invalid(f"{subject(self.node)} needs {adder} for `{arg.name}`.")
            types = [tensor.dtype for tensor in (item if isinstance(item, list) else [item])]
            if arg.number_attr:
                self.set(arg.number_attr, "int", len(types))
            if arg.type_list_attr:
                self.set(arg.type_list_attr, "list(type)", types)
            elif arg.type_attr and types and arg.type_attr not in attrs:
                self.set(arg.type_attr, "type", types[0])


def _check_shapes(operation: Operation, program: Program) -> None:
    """Traces an op on what is known of its inputs. What a handle refers to is for a run to see."""
    if operation.type in rules.RULES or operation.type in program.definitions:
        return
    if any(value.placeholder for value in operation._proto.attr.values()):
        return
    if not any(x.dtype in (dtypes.resource, dtypes.variant) for x in operation.inputs):
        try:
            inference._traced(operation, program)
        except errors.OpError as error:
            named = error.message.startswith("The node")
            where = "" if named else f"{subject(operation._proto)} cannot be added. "
            raise errors.invalid(where + error.message) from None


@C_API.function(
    """TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
    const char* oper_name)"""
)
@C_API.function(
    """TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
    const char* oper_name)"""
)
def _new_operation(graph: Graph, op_type: str, oper_name: str) -> Description:
    """Begins a node that runs an op, or one of the graph's functions."""
    return Description(graph, op_type, oper_name)


@C_API.function(
    "TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status)",
    borrowed=True,
)
@C_API.function(
    "TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc, TF_Status* status)",
    borrowed=True,
)
def _finish(desc: Description) -> Operation:
    """Adds the node, or leaves the graph as it was. Either way, the description is deleted."""
    objects.disown(id(desc), "desc")
    return desc.finish()


def _part(name: str, parameters: str, **lengths: str) -> Callable[[Any], Any]:
    prototype = f"void TF_{name}(TF_OperationDescription* desc, {parameters})"
    return C_API.function(prototype, defers_to="desc", lengths=lengths)


@_part("SetDevice", "const char* device")
def _set_device(desc: Description, device: str) -> None:
    """Notes a device in the node. Sessions run every node on the host."""
    desc.node.device = device


@_part("AddInput", "TF_Output input")
def _add_input(desc: Description, input: Pointer) -> None:
    """Adds the next input, from which type attributes follow."""
    desc.inputs.append(tensor_at(input, "input", desc.graph))


@_part("AddInputList", "const TF_Output* inputs, int num_inputs", inputs="num_inputs")
def _add_input_list(desc: Description, inputs: list[Pointer]) -> None:
    """Adds the next input where that is a list, from which its length and types follow."""
    desc.inputs.append(tensors_at(inputs, "inputs", desc.graph))


@_part("AddControlInput", "TF_Operation* input")
def _add_control_input(desc: Description, input: Operation) -> None:
    """Makes the node wait for another."""
    desc.after.append(within(desc.graph, input, "input").name)


@_part("ColocateWith", "TF_Operation* op")
def _colocate(desc: Description, op: Operation) -> None:
    """Notes in the attribute `_class` that the node belongs on another's device."""
    groups = desc.node.attr["_class"].list.s
    groups[:] = sorted({*groups, encode(f"loc:@{op.name}")})


def _setter(name: str, parameters: str, **lengths: str) -> Callable[[Any], Any]:
    return _part(f"SetAttr{name}", f"const char* attr_name, {parameters}", **lengths)


def _export_setters(kind: str, ctype: str, convert: Callable[[Any], Any], status: str = "") -> None:
    def set_one(desc: Description, attr_name: str, value: Any) -> None:
        desc.set(attr_name, kind, convert(value))

    def set_list(desc: Description, attr_name: str, values: list[Any]) -> None:
        desc.set(attr_name, f"list({kind})", map(convert, values))

    set_one.__doc__ = f"Sets an attribute of type {kind}."
    set_list.__doc__ = f"Sets an attribute of type list({kind})."
    name, listed = kind.title(), f"{ctype} const* values, int num_values{status}"
    _setter(name, f"{ctype} value{status}")(set_one)
    _setter(f"{name}List", listed, values="num_values")(set_list)


_export_setters("int", "int64_t", int)
_export_setters("float", "float", float)
_export_setters("bool", "unsigned char", bool)
_export_setters("type", "TF_DataType", dtype_of)
_export_setters("tensor", "TF_Tensor*", HostTensor.tensor, ", TF_Status* status")


@_setter("String", "const void* value, size_t length", value="length")
def _set_string(desc: Description, attr_name: str, value: bytes) -> None:
    """Copies the bytes, which need no zero at their end."""
    desc.set(attr_name, "string", decode(value))


@_setter(
    "StringList",
    "const void* const* values, const size_t* lengths, int num_values",
    values="num_values",
    lengths="num_values",
)
def _set_strings(
    desc: Description, attr_name: str, values: list[Pointer], lengths: list[int]
) -> None:
    """Copies the strings."""
    texts = (decode(data(value, length, "values[i]")) for value, length in zip(values, lengths))
    desc.set(attr_name, "list(string)", texts)


@_setter("Placeholder", "const char* placeholder")
def _set_placeholder(desc: Description, attr_name: str, placeholder: str) -> None:
    """Leaves the value to an attribute of the function that the node will be in."""
    desc.set_proto(attr_name, AttrValue(placeholder=placeholder))


@_setter("FuncName", "const char* value, size_t length", value="length")
def _set_function(desc: Description, attr_name: str, value: bytes) -> None:
    """Names one of the graph's functions."""
    desc.set(attr_name, "func", decode(value))


@_setter("Shape", "const int64_t* dims, int num_dims")
def _set_shape(desc: Description, attr_name: str, dims: Pointer | None, num_dims: int) -> None:
    """Sets a shape, in which -1 stands for a size or a `num_dims` that is not known."""
    desc.set(attr_name, "shape", _shape(dims, num_dims))


@_setter(
    "ShapeList",
    "const int64_t* const* dims, const int* num_dims, int num_shapes",
    dims="num_shapes",
    num_dims="num_shapes",
)
def _set_shapes(
    desc: Description, attr_name: str, dims: list[Pointer], num_dims: list[int]
) -> None:
    """Sets a list of such shapes."""
    desc.set(attr_name, "list(shape)", map(_shape, dims, num_dims))


def _parsed_shape(content: bytes, name: str) -> Any:
    return tensors.read_shape(parse(messages.tensor.TensorShapeProto, content, name))


_PROTO = "const void* proto, size_t proto_len, TF_Status* status"


@_setter("TensorShapeProto", _PROTO, proto="proto_len")
def _set_shape_proto(desc: Description, attr_name: str, proto: bytes) -> None:
    """Sets a shape from a serialized TensorShapeProto."""
    desc.set(attr_name, "shape", _parsed_shape(proto, "proto"))


@_setter(
    "TensorShapeProtoList",
    "const void* const* protos, const size_t* proto_lens, int num_shapes, TF_Status* status",
    protos="num_shapes",
    proto_lens="num_shapes",
)
def _set_shape_protos(
    desc: Description, attr_name: str, protos: list[Pointer], proto_lens: list[int]
) -> None:
    """Sets a list of such shapes."""
    contents = (data(proto, length, "protos[i]") for proto, length in zip(protos, proto_lens))
    desc.set(attr_name, "list(shape)", [_parsed_shape(x, "protos[i]") for x in contents])


@_setter("ValueProto", _PROTO, proto="proto_len")
def _set_value_proto(desc: Description, attr_name: str, proto: bytes) -> None:
    """Sets an attribute of any type from a serialized AttrValue."""
    desc.set_proto(attr_name, parse(AttrValue, proto, "proto"))
