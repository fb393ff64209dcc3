"""The functions that make a `TFE_Op`, give it inputs, read it back and execute it."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any

from tapeflow._capi.contexts import Context
from tapeflow._capi.executors import CancellationManager
from tapeflow._capi.headers import EAGER, EAGER_EXPERIMENTAL
from tapeflow._capi.objects import Pointer, ffi, null, own
from tapeflow._capi.operations import Operation, canonical_device
from tapeflow._core import errors
from tapeflow._core.tensor import Tensor

EAGER.opaque("TFE_Op", "A call that is being put together. One thread may use it at a time.")


@EAGER.function(
    "TFE_Op* TFE_NewOp(TFE_Context* ctx, const char* op_or_function_name, TF_Status* status)"
)
def _new_op(ctx: Context, op_or_function_name: str) -> Operation:
    """Begins a call of an op, or of one of the context's functions."""
    return Operation(ctx, op_or_function_name)


EAGER.deleter("void TFE_DeleteOp(TFE_Op* op)", "Lets go of its inputs.")


@EAGER.function("const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status)")
def _name(op: Operation) -> str:
    """Returns the name of the op or function."""
    return op.name


@EAGER.function("TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status)", borrowed=True)
def _context(op: Operation) -> Context:
    """Returns the context that it was made in."""
    return op.context


@EAGER.function("void TFE_OpSetDevice(TFE_Op* op, const char* device_name, TF_Status* status)")
def _set_device(op: Operation, device_name: str | None) -> None:
    """Asks for a device, by a name that may be partial. Null or "" leaves the choice open."""
    op.device_name = canonical_device(device_name)


@EAGER.function("const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status)")
def _device(op: Operation) -> str:
    """Returns the name of the device that was asked for."""
    return op.device_name


@EAGER.function("void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status)")
def _add_input(op: Operation, input: Tensor) -> None:
    """Adds the next input, from which type attributes follow. The caller may then delete it."""
    op.inputs.append(input)


@EAGER.function(
    """void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs,
    TF_Status* status)""",
    lengths={"inputs": "num_inputs"},
)
def _add_input_list(op: Operation, inputs: list[Tensor]) -> None:
    """Adds the next input where that is a list, from which its length and types follow."""
    op.add_inputs(inputs)


@EAGER.function("int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status)", fails=-1)
def _input_count(op: Operation) -> int:
    """Returns how many handles were added, alone or in lists."""
    return len(op.inputs)


@EAGER.function(
    "TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status)",
    borrowed=True,
)
def _input(op: Operation, index: int) -> Tensor:
    """Returns one of those handles, which stays the op's."""
    if not 0 <= index < len(op.inputs):
        raise errors.invalid(f"`index` is {index}, but {op.name} has {len(op.inputs)} inputs.")
    return op.inputs[index]


def _length(op: Operation, side: str, name: str) -> int:
    for arg in getattr(op.schema, side, ()):
        if arg.name == name:
            return op.length(arg)
    raise errors.invalid(f"None of the {side} of {op.name} is named {name!r}.")


@EAGER.function(
    "int TFE_OpGetInputLength(TFE_Op* op, const char* input_name, TF_Status* status)", fails=-1
)
def _input_length(op: Operation, input_name: str) -> int:
    """Returns how many handles an input has. A list must have been added, or its length set."""
    return _length(op, "inputs", input_name)


@EAGER.function(
    "int TFE_OpGetOutputLength(TFE_Op* op, const char* output_name, TF_Status* status)", fails=-1
)
def _output_length(op: Operation, output_name: str) -> int:
    """Returns how many handles an output will have."""
    return _length(op, "outputs", output_name)


def _timed(op: Operation, room: int, timings: list[Any]) -> Sequence[Tensor]:
    start, clock = time.time_ns(), time.perf_counter_ns()
    outputs = op.execute(room)
    timings.append((op.name, start, time.perf_counter_ns() - clock, threading.get_native_id()))
    return outputs


@EAGER.function(
    "void TFE_Execute(TFE_Op* op, TFE_TensorHandle** retvals, int* num_retvals, TF_Status* status)"
)
def _execute(op: Operation, retvals: Pointer | None, num_retvals: Pointer) -> None:
    """Runs or queues the call. The caller deletes the handles that it puts in `retvals`.

    `*num_retvals` says how many there is room for, and is set to how many there are. The op keeps
    its attributes and drops its inputs, so it can be given new ones.
    """
    room = num_retvals[0]
    if room and retvals is None:
        raise null("retvals")
    timings = op.context.timings
    outputs = op.execute(room) if timings is None else _timed(op, room, timings)
    addresses, count = ffi.cast("uintptr_t*", retvals or 0), 0
    for output in outputs:
        addresses[count] = own(output)
        count += 1
    num_retvals[0] = count


@EAGER_EXPERIMENTAL.function(
    """void TFE_OpReset(TFE_Op* op_to_reset, const char* op_or_function_name,
    const char* raw_device_name, TF_Status* status)"""
)
def _reset(op_to_reset: Operation, op_or_function_name: str, raw_device_name: str | None) -> None:
    """Makes it as new, for the same op or another. The device's name may be null."""
    op_to_reset.reset(op_or_function_name, canonical_device(raw_device_name))


@EAGER_EXPERIMENTAL.function(
    """void TFE_OpSetCancellationManager(TFE_Op* op, TFE_CancellationManager* cancellation_manager,
    TF_Status* status)"""
)
def _set_manager(op: Operation, cancellation_manager: CancellationManager | None) -> None:
    """Lets a manager stop a function before it begins, a While, or an op that waits for others."""
    op.manager = cancellation_manager
