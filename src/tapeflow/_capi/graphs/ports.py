"""How a graph's tensors and messages cross the boundary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, data, encode, ffi, find, lend, lib, null
from tapeflow._capi.status import fill_buffer
from tapeflow._core import errors
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

C_API.opaque("TF_Graph", "Operations and the functions that they call. Threads may share one.")
C_API.opaque("TF_Operation", "A node, which belongs to its graph and lasts as long as that.")
C_API.define(
    """
    // One of the tensors that an operation reads.
    typedef struct TF_Input {
      TF_Operation* oper;
      int index;
    } TF_Input;

    // One of the tensors that an operation makes.
    typedef struct TF_Output {
      TF_Operation* oper;
      int index;
    } TF_Output;
    """
)


def within(graph: Graph | None, operation: Operation, name: str) -> Operation:
    """Returns the operation, unless it is from another graph."""
    if graph is not None and operation.graph is not graph:
        raise errors.invalid(f"`{name}` is {operation.name!r}, which is from another graph.")
    return operation


def _chosen(port: Pointer, side: str, name: str, graph: Graph | None) -> GraphTensor:
    operation = within(graph, find(port.oper, f"{name}.oper"), name)
    tensors = getattr(operation, side)
    if not 0 <= port.index < len(tensors):
        message = (
            f"`{name}.index` is {port.index}, but {operation.name!r} has {len(tensors)} {side}."
        )
        raise errors.OutOfRangeError(None, None, message)
    return tensors[port.index]


def tensor_at(output: Pointer, name: str, graph: Graph | None = None) -> GraphTensor:
    """Returns the tensor for a `TF_Output`."""
    return _chosen(output, "outputs", name, graph)


def tensors_at(outputs: Iterable[Pointer], name: str, graph: Graph) -> list[GraphTensor]:
    return [tensor_at(output, f"{name}[{index}]", graph) for index, output in enumerate(outputs)]


def read_at(input: Pointer, name: str, graph: Graph | None = None) -> GraphTensor:
    """Returns the tensor that arrives at a `TF_Input`."""
    return _chosen(input, "inputs", name, graph)


def output_of(tensor: GraphTensor) -> tuple[Pointer, int]:
    """Returns the fields of a `TF_Output`."""
    return lend(tensor.op), tensor.value_index


def edge_of(tensor: GraphTensor) -> str:
    """Returns a tensor as the input of a NodeDef spells it."""
    return tensor.name.removesuffix(":0")


def fill(array: Pointer | None, room: int, values: Sequence[Any], name: str) -> int:
    """Writes as many of the values as there is room for, and returns how many that is."""
    count = max(0, min(room, len(values)))
    if count and not array:
        raise null(name)
    target: Any = array
    for index in range(count):
        target[index] = values[index]
    return count


def parse(kind: Any, content: bytes, name: str) -> Message:
    try:
        return messages.parse(kind, content)
    except errors.InvalidArgumentError:
        raise errors.invalid(f"`{name}` is not a serialized {kind.__name__}.") from None


def parse_buffer(kind: Any, buffer: Pointer, name: str) -> Message:
    return parse(kind, data(buffer.data, buffer.length, f"{name}->data"), name)


def put(buffer: Pointer, proto: Message) -> None:
    fill_buffer(buffer, proto.SerializeToString(deterministic=True))


def new_buffer(proto: Message) -> Pointer:
    buffer = lib.TF_NewBuffer()
    put(buffer, proto)
    return buffer


def debug_string(proto: Message, length: Pointer) -> Pointer:
    """Returns a message as text, in memory from malloc."""
    content = encode(str(proto))
    buffer = lib.TF_NewBufferFromString(content + b"\0", len(content) + 1)
    memory, buffer.data_deallocator, length[0] = buffer.data, ffi.NULL, len(content)
    lib.TF_DeleteBuffer(buffer)
    return ffi.cast("char*", memory)
