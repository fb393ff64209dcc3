"""The OpDef of whatever a node may run, and the checks of a node against it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from tapeflow._capi.graphs.ports import new_buffer, put
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer
from tapeflow._core import catalog, dtypes, errors
from tapeflow._core.op import REGISTRY, Op
from tapeflow._core.schema import Attr, Schema
from tapeflow._formats.exporting.op_defs import op_def
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import base_dtype
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_DTYPE, _TOUT = Attr("dtype", "type"), Attr("Tout", "list(type)")
_SHAPE, _SHAPES = Attr("shape", "shape"), Attr("output_shapes", "list(shape)", ())
_LOCKING, _PARALLEL = Attr("use_locking", "bool", False), Attr("parallel_iterations", "int", 10)
_STATEFUL = {"Variable", "VariableV2", "StatefulPartitionedCall", "If", "Case", "While"}


def _strings(names: str) -> list[Attr]:
    return [Attr(name, "string", "") for name in names.split()]


# The ops that give a graph its structure have no kernel, and so no schema in the registry.
_STRUCTURAL: dict[str, list[Attr]] = {
    "Const() -> output: dtype": [Attr("value", "tensor"), _DTYPE],
    "Placeholder() -> output: dtype": [_DTYPE, Attr("shape", "shape", None)],
    "PlaceholderV2() -> output: dtype": [_DTYPE, _SHAPE],
    "PlaceholderWithDefault(input: dtype) -> output: dtype": [_SHAPE],
    "NoOp ControlTrigger()": [],
    "Variable VariableV2() -> ref: dtype": [_SHAPE, _DTYPE, *_strings("container shared_name")],
    "IsVariableInitialized(ref: dtype) -> is_initialized: bool": [],
    "Assign(ref: T, value: T) -> output_ref: T": [
        Attr("validate_shape", "bool", True),
        Attr("use_locking", "bool", True),
    ],
    "AssignAdd AssignSub(ref: T, value: T) -> output_ref: T": [_LOCKING],
    "Switch(data: T, pred: bool) -> output_false: T, output_true: T": [],
    "Merge(inputs: N*T) -> output: T, value_index: int32": [],
    "Enter(data: T) -> output: T": [
        Attr("frame_name", "string"),
        Attr("is_constant", "bool", False),
        _PARALLEL,
    ],
    "Exit NextIteration(data: T) -> output: T": [],
    "LoopCond(input: bool) -> output: bool": [],
    "PartitionedCall StatefulPartitionedCall(args: *Tin) -> output: *Tout": [
        _TOUT,
        Attr("f", "func"),
        *_strings("config config_proto executor_type"),
    ],
    "If StatelessIf(cond: Tcond, input: *Tin) -> output: *Tout": [
        _TOUT,
        Attr("then_branch", "func"),
        Attr("else_branch", "func"),
        _SHAPES,
    ],
    "Case StatelessCase(branch_index: int32, input: *Tin) -> output: *Tout": [
        _TOUT,
        Attr("branches", "list(func)"),
        _SHAPES,
    ],
    "While StatelessWhile(input: *T) -> output: *T": [
        Attr("cond", "func"),
        Attr("body", "func"),
        _SHAPES,
        _PARALLEL,
    ],
}


@functools.cache
def _structural() -> dict[str, Message]:
    found, types = {}, dict.fromkeys(("T", "Tin", "Tcond", "dtype"), dtypes.ANY)
    for signature, attrs in _STRUCTURAL.items():
        names, _, rest = signature.partition("(")
        schema = Schema(f"Op({rest}", lambda: None, types, {attr.name: attr for attr in attrs})
        for name in names.split():
            stand_in: Any = SimpleNamespace(name=name, schema=schema, stateful=name in _STATEFUL)
            found[name] = op_def(stand_in)
    return found


def _on_references(name: str, twin: Op) -> Message:
    """Returns the definition of an old op, from that of its twin for resources."""
    definition, is_table = op_def(twin), twin.name == f"{name}V2"
    definition.name = name
    for arg in (*definition.input_arg, *definition.output_arg):
        if arg.type == int(dtypes.resource):
            arg.type, arg.type_attr = (int(dtypes.string), "") if is_table else (0, "T")
        elif arg.type_attr == "dtype":
            arg.type_attr = "T"
    if not is_table:
        for attr in definition.attr:
            attr.name = "T" if attr.name == "dtype" else attr.name
        if _LOCKING.name not in twin.schema.attrs:
            definition.attr.add(name=_LOCKING.name, type="bool", default_value={"b": False})
        definition.output_arg.add(name="output_ref", type_attr="T")
    return definition


_op_def = functools.cache(op_def)


def _built_in(name: str) -> Message:
    if name in _structural():
        return _structural()[name]
    needs = rules.RULES[name].needs if name in rules.RULES else None
    op = rules.registered(needs or name)
    return op and (_on_references(name, op) if needs else _op_def(op))


def definition_of(graph: Graph, name: str) -> Message:
    """Returns an op's or a function's OpDef, or None."""
    if name in graph._functions:
        return graph._functions[name].signature
    return _built_in(name) or next((op for op in graph._op_defs.op if op.name == name), None)


def required_definition(graph: Graph, name: str) -> Message:
    if (definition := definition_of(graph, name)) is None:
        raise errors.NotFoundError(None, None, f"There is no definition of an op named {name!r}.")
    return definition


def kind_of(value: Message, if_empty: str = "list(int)") -> str:
    """Returns the type of an AttrValue, such as "list(shape)"."""
    field = value.WhichOneof("value") or "nothing"
    if field == "list":
        fields = value.list.ListFields()
        return f"list({_KINDS.get(fields[0][0].name, fields[0][0].name)})" if fields else if_empty
    return _KINDS.get(field, field)


_KINDS = {"s": "string", "i": "int", "f": "float", "b": "bool"}


def fits(value: Message, kind: str) -> bool:
    return kind_of(value, kind if kind.startswith("list(") else "list") == kind


def subject(node: Message) -> str:
    return f"The node {node.name!r} ({node.op})"


def add_defaults(node: Message, definition: Message) -> None:
    for attr in definition.attr:
        if attr.name not in node.attr and attr.HasField("default_value"):
            node.attr[attr.name].CopyFrom(attr.default_value)


def check_attrs(node: Message, definition: Message) -> None:
    for attr in definition.attr:
        if attr.name not in node.attr:
            raise errors.invalid(f"{subject(node)} lacks the attribute `{attr.name}`.")
        value = node.attr[attr.name]
        if not (fits(value, attr.type) or value.placeholder):
            raise errors.invalid(
                f"{subject(node)} needs `{attr.name}` of type {attr.type}, not {kind_of(value)}."
            )


def arg_types(node: Message, args: Sequence[Message], most: int = 1 << 20) -> dict[str, list[int]]:
    """Returns the DataTypes of the tensors in each of a definition's inputs, or its outputs."""
    found = {}
    for arg in args:
        count = node.attr[arg.number_attr].i if arg.number_attr else 1
        if not 0 <= count <= most:
            raise errors.invalid(f"{subject(node)} cannot have {count} tensors in `{arg.name}`.")
        if arg.type_list_attr:
            found[arg.name] = list(node.attr[arg.type_list_attr].list.type)
        else:
            found[arg.name] = [arg.type or node.attr[arg.type_attr].type] * count
    return found


def flat(types: Mapping[str, list[int]]) -> list[int]:
    return [number for numbers in types.values() for number in numbers]


def check_inputs(node: Message, definition: Message, given: Sequence[int | None]) -> None:
    """`given` has the DataType of each tensor that the node reads, where that is known."""
    wanted = flat(arg_types(node, definition.input_arg))
    if len(given) != len(wanted):
        raise errors.invalid(f"{subject(node)} takes {len(wanted)} inputs, not {len(given)}.")
    for edge, found, needed in zip(node.input, given, wanted):
        if found is not None and base_dtype(found) is not base_dtype(needed):
            raise errors.invalid(
                f"{subject(node)} needs {base_dtype(needed).name} from {edge!r}, "
                f"which is {base_dtype(found).name}."
            )


@C_API.function(
    """void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def,
    TF_Status* status)"""
)
def _get_op_def(graph: Graph, op_name: str, output_op_def: Pointer) -> None:
    """Fills the buffer with the OpDef of an op, or of one of the graph's functions."""
    put(output_op_def, required_definition(graph, op_name))


@C_API.function("TF_Buffer* TF_GetAllOpList(void)")
def _all_ops() -> Pointer:
    """Returns an OpList, sorted by name, in a buffer that the caller deletes."""
    catalog.load_all()
    definitions = map(_built_in, sorted({*REGISTRY, *rules.RULES, *_structural()}))
    return new_buffer(messages.op_def.OpList(op=filter(None, definitions)))


@functools.cache
def _lasting_list(*ops: Op) -> Pointer:
    return new_buffer(messages.op_def.OpList(op=map(op_def, ops)))


@C_API.function("TF_Buffer TF_GetOpList(TF_Library* lib_handle)")
def _library_ops(lib_handle: list[Op]) -> Pointer:
    """Returns an OpList of the ops that a library defined. The bytes are never freed."""
    return _lasting_list(*lib_handle)[0]
