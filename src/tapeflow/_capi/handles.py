"""`TFE_TensorHandle`, which is a `Tensor` on any device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._capi.contexts import Context
from tapeflow._capi.custom_devices import CallbackTensor
from tapeflow._capi.headers import EAGER, EAGER_EXPERIMENTAL, EXPERIMENTAL
from tapeflow._capi.objects import Pointer, items, null
from tapeflow._capi.tensors import HostTensor, byte_size, dim_at, dtype_of, foreign_memory
from tapeflow._core import errors
from tapeflow._core.device import DeviceTensor, HostDevice, settled
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.dtypes import DType
from tapeflow._core.state import on_host
from tapeflow._core.tensor import EagerTensor, Tensor, wrap

EAGER.opaque(
    "TFE_TensorHandle",
    "A tensor on some device, which never changes and may not have been computed yet.",
)
EAGER.opaque("TFE_TensorDebugInfo", "How a device lays a tensor out.")


@EAGER.function("TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* t, TF_Status* status)")
def _new_handle(t: HostTensor) -> Tensor:
    """Returns a handle on the first CPU that shares the tensor's memory."""
    return t.tensor()


EAGER.deleter(
    "void TFE_DeleteTensorHandle(TFE_TensorHandle* h)", "Ops that have it as an input keep it."
)


@EAGER.function("TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* h)")
def _dtype(h: Tensor) -> int:
    """Returns the type of the elements, without waiting."""
    return h.dtype.as_datatype_enum


def _dims(handle: Tensor) -> Any:
    dims = handle._dims
    if dims is None or None in dims:
        raise errors.invalid(f"`h` has no one shape: its components have {handle.shape}.")
    return dims


@EAGER.function("int TFE_TensorHandleNumDims(TFE_TensorHandle* h, TF_Status* status)", fails=-1)
def _rank(h: Tensor) -> int:
    """Returns the number of axes. Like the other questions about shape, it may have to wait."""
    return len(_dims(h))


@EAGER.function(
    "int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* h, TF_Status* status)", fails=-1
)
def _element_count(h: Tensor) -> int:
    """Returns the product of the axes' sizes."""
    return math.prod(_dims(h))


@EAGER.function(
    "int64_t TFE_TensorHandleDim(TFE_TensorHandle* h, int dim_index, TF_Status* status)", fails=-1
)
def _dim(h: Tensor, dim_index: int) -> int:
    """Returns the size of an axis."""
    return dim_at(_dims(h), dim_index)


@EAGER.function("const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* h, TF_Status* status)")
def _device_name(h: Any) -> str:
    """Returns the full name of the device whose op made it."""
    return h.device


@EAGER.function(
    "const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* h, TF_Status* status)"
)
def _backing_device_name(h: Any) -> str:
    """Returns the full name of the device that holds its memory."""
    return h.backing_device


@EAGER.function(
    "TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* h, TF_Status* status)"
)
def _share(h: Tensor) -> Tensor:
    """Returns the same handle, which then has to be deleted once more."""
    return h


@EAGER.function("TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* h, TF_Status* status)")
def _resolve(h: Tensor) -> HostTensor:
    """Waits for the value and returns it. The memory may be shared, so do not write to it."""
    return HostTensor.of(h)


@EAGER.function(
    """TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* h, TFE_Context* ctx,
    const char* device_name, TF_Status* status)"""
)
def _copy_to_device(h: Tensor, ctx: Context, device_name: str) -> Tensor:
    """Waits for the value, and returns a handle for it on a device. CPUs share their memory."""
    device: Any = ctx.device(device_name)
    tensor = settled(h)
    if not isinstance(device, HostDevice):
        return device.copy_in(tensor)
    if isinstance(tensor, CallbackTensor):
        return tensor._device.copy_to(tensor, device)
    return device.constant(wrap(on_host(tensor)._array, tensor.dtype))


@EAGER.function(
    """TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* h,
    TF_Status* status)"""
)
def _debug_info(h: Tensor) -> list[int]:
    """Returns the layout, which the caller deletes. No device pads, so it is the shape."""
    return list(_dims(h))


EAGER.deleter("void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* debug_info)", "Frees it.")


@EAGER.function("int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* debug_info)", fails=-1)
def _debug_rank(debug_info: list[int]) -> int:
    """Returns the number of axes on the device."""
    return len(debug_info)


@EAGER.function(
    "int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* debug_info, int dim_index)",
    fails=-1,
)
def _debug_dim(debug_info: list[int], dim_index: int) -> int:
    """Returns the size of an axis on the device."""
    return dim_at(debug_info, dim_index)


@EAGER_EXPERIMENTAL.function(
    "const char* TFE_TensorHandleDeviceType(TFE_TensorHandle* h, TF_Status* status)"
)
def _device_type(h: Any) -> str | None:
    """Returns the type in its device's name, such as "CPU"."""
    return DeviceSpec.from_string(h.device).device_type


@EAGER_EXPERIMENTAL.function(
    "int TFE_TensorHandleDeviceID(TFE_TensorHandle* h, TF_Status* status)", fails=-1
)
def _device_id(h: Any) -> int | None:
    """Returns the number at the end of its device's name."""
    return DeviceSpec.from_string(h.device).device_index


@EAGER_EXPERIMENTAL.function(
    "void TFE_TensorHandleGetStatus(TFE_TensorHandle* h, TF_Status* status)"
)
def _status(h: Tensor) -> None:
    """Waits for the handle, and reports the failure that poisoned it, if one did."""
    if isinstance(tensor := settled(h), DeviceTensor):
        tensor._device.wait(tensor)


def _on_cpu(handle: Any) -> EagerTensor:
    if not isinstance(getattr(handle, "_device", None), HostDevice | None):
        raise errors.invalid(f"`h` is on {handle.device}, which has no one block of memory.")
    return on_host(handle)


@EAGER_EXPERIMENTAL.function(
    "void* TFE_TensorHandleDevicePointer(TFE_TensorHandle* h, TF_Status* status)"
)
def _device_pointer(h: Tensor) -> Pointer:
    """Waits, and returns the elements, or a custom device's data. The handle keeps them."""
    if isinstance(tensor := settled(h), CallbackTensor):
        return tensor._data
    # It may be a contiguous copy, which has to last as long as the handle.
    if "_host_tensor" not in vars(h):
        vars(h).setdefault("_host_tensor", HostTensor.of(_on_cpu(tensor)))
    return vars(h)["_host_tensor"].pointer


@EAGER_EXPERIMENTAL.function(
    "size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle* h, TF_Status* status)"
)
def _memory_size(h: Tensor) -> int:
    """Returns how many bytes are at the device pointer of a handle on a CPU."""
    return byte_size(h.dtype, _on_cpu(settled(h))._dims)


@EAGER_EXPERIMENTAL.function(
    """TFE_TensorHandle* TFE_NewTensorHandleFromDeviceMemory(TFE_Context* ctx,
    const char* device_name, TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
    size_t len, void (*deallocator)(void* data, size_t len, void* arg), void* deallocator_arg,
    TF_Status* status)"""
)
def _from_device_memory(
    ctx: Context | None,
    device_name: str | None,
    dtype: int,
    dims: Pointer | None,
    num_dims: int,
    data: Pointer | None,
    len: int,
    deallocator: Pointer | None,
    deallocator_arg: Pointer | None,
) -> Tensor:
    """Returns a handle over the caller's memory on a CPU. The deallocator runs even on failure."""
    memory = foreign_memory(data, len, deallocator, deallocator_arg)
    if ctx is None or device_name is None:
        raise null("device_name" if ctx else "ctx")
    if not isinstance(device := ctx.device(device_name), HostDevice):
        raise errors.invalid(f"`device_name` must name a CPU, not {device.name}.")
    tensor = HostTensor(dtype_of(dtype), items(dims, num_dims, "dims"), memory)
    return device.constant(tensor.tensor())


@EAGER_EXPERIMENTAL.function(
    """TF_Tensor* TFE_AllocateHostTensor(TFE_Context* ctx, TF_DataType dtype, const int64_t* dims,
    int num_dims, TF_Status* status)""",
    lengths={"dims": "num_dims"},
)
def _allocate(ctx: Context, dtype: DType, dims: list[int]) -> HostTensor:
    """Does as TF_AllocateTensor, and works out the length."""
    return HostTensor.allocate(dtype, dims)


@EAGER_EXPERIMENTAL.function(
    """TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* ctx, TF_Tensor* t,
    TF_Status* status)"""
)
def _from_tensor(ctx: Context, t: HostTensor) -> Tensor:
    """Does as TFE_NewTensorHandle."""
    return t.tensor()


@EXPERIMENTAL.function(
    """TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType data_type, void* data,
    size_t len, TF_Status* status)""",
    lengths={"data": "len"},
)
def _from_scalar(data_type: DType, data: bytes) -> Tensor:
    """Returns a handle with a copy of one element."""
    return HostTensor(data_type, (), np.frombuffer(bytearray(data), np.uint8)).tensor()
