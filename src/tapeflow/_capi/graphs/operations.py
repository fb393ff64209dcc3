"""Reading an operation back: its names and its edges."""

from __future__ import annotations

from typing import Any

from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.ports import fill, output_of, put, read_at, tensor_at
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, lend
from tapeflow._core import errors
from tapeflow._formats.graphs.elements import Operation, port_of


@C_API.function("const char* TF_OperationName(TF_Operation* oper)")
def _name(oper: Operation) -> str:
    """Returns its name, which no other in the graph has."""
    return oper.name


@C_API.function("const char* TF_OperationOpType(TF_Operation* oper)")
def _type(oper: Operation) -> str:
    """Returns the name of its op or function."""
    return oper.type


@C_API.function("const char* TF_OperationDevice(TF_Operation* oper)")
def _device(oper: Operation) -> str:
    """Returns the device that it asks for, which may be empty."""
    return oper.device


@C_API.function("int TF_OperationNumOutputs(TF_Operation* oper)", fails=-1)
def _output_count(oper: Operation) -> int:
    """Returns how many tensors it makes."""
    return len(oper.outputs)


@C_API.function("int TF_OperationNumInputs(TF_Operation* oper)", fails=-1)
def _input_count(oper: Operation) -> int:
    """Returns how many tensors it reads."""
    return len(oper._edges.inputs)


@C_API.function("TF_DataType TF_OperationOutputType(TF_Output oper_out)")
def _output_type(oper_out: Pointer) -> int:
    """Returns an output's type. That of a reference variable is the type of its value."""
    return int(tensor_at(oper_out, "oper_out").dtype)


@C_API.function("TF_DataType TF_OperationInputType(TF_Input oper_in)")
def _input_type(oper_in: Pointer) -> int:
    """Returns an input's type."""
    return int(read_at(oper_in, "oper_in").dtype)


def _list_length(oper: Operation, side: str, name: str) -> int:
    definition = definitions.required_definition(oper.graph, oper.type)
    types = definitions.arg_types(oper._proto, getattr(definition, f"{side}_arg"))
    if name not in types:
        raise errors.invalid(f"{oper.type} has no {side} named {name!r}, only {list(types)}.")
    return len(types[name])


@C_API.function(
    "int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status)",
    fails=-1,
)
def _output_length(oper: Operation, arg_name: str) -> int:
    """Returns how many tensors are in one of the outputs that its op defines."""
    return _list_length(oper, "output", arg_name)


@C_API.function(
    "int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status)",
    fails=-1,
)
def _input_length(oper: Operation, arg_name: str) -> int:
    """Returns how many tensors are in one of the inputs that its op defines."""
    return _list_length(oper, "input", arg_name)


@C_API.function("TF_Output TF_OperationInput(TF_Input oper_in)")
def _input(oper_in: Pointer) -> Any:
    """Returns the output that an input reads."""
    return output_of(read_at(oper_in, "oper_in"))


@C_API.function("void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs)")
def _inputs(oper: Operation, inputs: Pointer | None, max_inputs: int) -> None:
    """Writes the outputs that it reads, as far as there is room."""
    fill(inputs, max_inputs, list(map(output_of, oper.inputs)), "inputs")


def _readers(oper_out: Pointer) -> list[tuple[Pointer, int]]:
    tensor = tensor_at(oper_out, "oper_out")
    port = port_of(tensor)
    return [
        (lend(reader), index)
        for reader in dict.fromkeys(tensor.consumers())
        for index, source in enumerate(reader._edges.inputs)
        if source == port
    ]


@C_API.function("int TF_OperationOutputNumConsumers(TF_Output oper_out)", fails=-1)
def _consumer_count(oper_out: Pointer) -> int:
    """Returns how many inputs read an output so far."""
    return len(_readers(oper_out))


@C_API.function(
    "int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers, int max_consumers)",
    fails=-1,
)
def _consumers(oper_out: Pointer, consumers: Pointer | None, max_consumers: int) -> int:
    """Writes those inputs as far as there is room, and returns how many there are in all."""
    fill(consumers, max_consumers, readers := _readers(oper_out), "consumers")
    return len(readers)


@C_API.function("int TF_OperationNumControlInputs(TF_Operation* oper)", fails=-1)
def _control_input_count(oper: Operation) -> int:
    """Returns how many operations it waits for."""
    return len(oper.control_inputs)


@C_API.function(
    """int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** control_inputs,
    int max_control_inputs)""",
    fails=-1,
)
def _control_inputs(
    oper: Operation, control_inputs: Pointer | None, max_control_inputs: int
) -> int:
    """Writes those operations as far as there is room, and returns how many there are in all."""
    found = list(map(lend, oper.control_inputs))
    fill(control_inputs, max_control_inputs, found, "control_inputs")
    return len(found)


def _waiting_for(oper: Operation) -> list[Pointer]:
    return [lend(x) for x in oper.graph.get_operations() if oper.name in x._edges.after]


@C_API.function("int TF_OperationNumControlOutputs(TF_Operation* oper)", fails=-1)
def _control_output_count(oper: Operation) -> int:
    """Returns how many operations wait for it so far."""
    return len(_waiting_for(oper))


@C_API.function(
    """int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** control_outputs,
    int max_control_outputs)""",
    fails=-1,
)
def _control_outputs(
    oper: Operation, control_outputs: Pointer | None, max_control_outputs: int
) -> int:
    """Writes those operations as far as there is room, and returns how many there are in all."""
    fill(control_outputs, max_control_outputs, found := _waiting_for(oper), "control_outputs")
    return len(found)


@C_API.function(
    "void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output_node_def, TF_Status* status)"
)
def _to_node_def(oper: Operation, output_node_def: Pointer) -> None:
    """Fills the buffer with a NodeDef."""
    put(output_node_def, oper._proto)
