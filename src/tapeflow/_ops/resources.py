"""The ops that make, read, assign and destroy a variable through its handle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.cell import Cell, held_spec
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import Op, op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import thread
from tapeflow._core.tensor import Array, Dims, EagerTensor, Tensor, quiet


def check_held_dtype(op_name: str, resource: Tensor, dtype: DType) -> None:
    held = held_spec(resource).dtype
    if held is not dtype:
        raise errors.invalid(f"{op_name}: the variable holds {held.name}, not {dtype.name}.")


@op("ReadVariableOp(resource: resource) -> value: dtype", stateful=True, check_eagerly=True)
def read_op(resource: Array, *, dtype: DType) -> Array:
    cell = resource.item()
    with cell.lock:
        try:
            return cell.array
        except errors.NotFoundError as error:
            raise errors.FailedPreconditionError(None, None, f"ReadVariableOp: {error}") from None


@read_op.shape
def _read_shape(resource: Tensor, *, dtype: DType) -> TensorShape:
    check_held_dtype("ReadVariableOp", resource, dtype)
    return held_spec(resource).shape


@read_op.gradient("resource", sparse=True)
def _read_gradient(grad: Any) -> Any:
    return grad


def read(resource: Tensor) -> Tensor:
    """Returns the value of the variable that a handle points to."""
    return read_op(resource, dtype=held_spec(resource).dtype)


@op(
    "AssignVariableOp(resource: resource, value: dtype)",
    dtype=ANY,
    stateful=True,
    check_eagerly=True,
    hints={"validate_shape": False},  # the shape is always checked
)
def assign_op(resource: Array, value: Array) -> None:
    cell = resource.item()
    with cell.lock:
        cell.array = value


@assign_op.shape
def _assign_shape(resource: Tensor, value: Tensor) -> list[Any]:
    _check_fit("AssignVariableOp", resource, value)
    return []


def _check_fit(op_name: str, resource: Tensor, value: Tensor) -> None:
    check_held_dtype(op_name, resource, value.dtype)
    held = held_spec(resource).shape
    if held._dims != value._dims and not held.is_compatible_with(value.shape):
        raise errors.invalid(
            f"{op_name}: the variable has shape {held}, but `value` has shape {value.shape}."
        )


def _update_op(name: str, ufunc: np.ufunc, combine: Callable[[Tensor, Tensor], Tensor]) -> Op:
    @op(f"{name}(resource: resource, value: dtype)", dtype=ANY, stateful=True, check_eagerly=True)
    def update(resource: Array, value: Array) -> None:
        cell = resource.item()
        with cell.lock:
            if cell.array.shape != value.shape:
                raise ValueError(f"the variable's shape is now {cell.array.shape}")
            cell.array = np.asarray(ufunc(cell.array, value), value.dtype)

    @update.shape
    def update_shape(resource: Tensor, value: Tensor) -> list[Any]:
        _check_fit(name, resource, value)
        return []

    @update.lowering
    def update_lowering(resource: Tensor, value: Tensor) -> list[Tensor]:
        return assign_op(resource, combine(read(resource), value))

    return update


assign_add_op = _update_op("AssignAddVariableOp", np.add, lambda old, value: old + value)
assign_sub_op = _update_op("AssignSubVariableOp", np.subtract, lambda old, value: old - value)


def update(op: Op, handle: Any, value: Any) -> None:
    """Calls an op that changes a variable. The usual call needs none of its checks."""
    is_plain = type(handle) is EagerTensor and type(value) in ON_HOST
    if is_plain and thread.target is None and not thread.recorders:
        held = handle._array.item().spec
        fits = held.dtype is value.dtype and held.shape._dims == value._dims
        if fits and (op is assign_op or held.dtype.is_floating):
            quiet().run(op.kernel, handle._array, value._array)
            return
    op(handle, value)


_shared_cells: dict[tuple[str, str], Cell] = {}
# TensorFlow's own code passes this name to ask for a variable that is not shared.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


@op("VarHandleOp() -> resource: resource", stateful=True, hints={"allowed_devices": ()})
def handle_op(
    *,
    container: str = "",
    shared_name: str = "",
    debug_name: str = "",
    dtype: DType,
    shape: TensorShape,
) -> Array:
    """Returns a handle to a variable that has no value yet, or to the one of this shared name."""
    new = Cell(None, dtype, shape, debug_name or shared_name)
    if shared_name in ("", _ANONYMOUS):
        return new.new_handle()._array
    cell = _shared_cells.setdefault((container, shared_name), new)
    if cell.spec != new.spec:
        if cell.has_value:
            raise errors.invalid(
                f"VarHandleOp: the variable {shared_name!r} holds {cell.spec.dtype.name} of shape "
                f"{cell.spec.shape}, not {dtype.name} of shape {shape}."
            )
        cell = _shared_cells[container, shared_name] = new
    return cell.new_handle()._array


@op("VarIsInitializedOp(resource: resource) -> is_initialized: bool", stateful=True)
def is_initialized_op(resource: Array) -> bool:
    return resource.item().has_value


@handle_op.shape
@is_initialized_op.shape
def _scalar_shape(*_: Tensor, **__: Any) -> Dims:
    return ()


@op("DestroyResourceOp(resource: resource)", stateful=True)
def destroy_op(resource: Array, *, ignore_lookup_error: bool = True) -> None:
    """Lets go of a variable's memory. Until it is assigned again, any other use of it fails."""
    cell = resource.item()
    with cell.lock:
        if cell.has_value:
            del cell.array
        elif not ignore_lookup_error:
            raise errors.NotFoundError(None, None, f"DestroyResourceOp: {cell.absence()}")


@destroy_op.shape
def _destroy_shape(resource: Tensor, **_: Any) -> list[Dims]:
    return []
