"""The seam for devices: where an op can run, and the tensors that live there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.dtypes import DType, resource
from tapeflow._core.kernels import run_kernel
from tapeflow._core.op import Attrs, Op
from tapeflow._core.state import Target, on_host
from tapeflow._core.tensor import HOST_NAME, Array, Dims, EagerTensor, Tensor

if TYPE_CHECKING:
    from tapeflow._core.context import Context


class Device(ABC):
    """A place where ops run and their results stay. Any thread may call it."""

    attracts_ops = True  # whether an op that no scope places follows an input here
    is_remote = False  # whether it is in another process, and `run` only queues an op

    def __init__(self, context: Context, name: str) -> None:
        self.context, self.name, self.spec = context, name, DeviceSpec.from_string(name)

    @abstractmethod
    def run(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """Returns the op's outputs when they are done. Inputs are done too, and from anywhere."""

    @abstractmethod
    def copy_out(self, tensor: DeviceTensor) -> EagerTensor:
        """Returns the value of one of its tensors in host memory."""

    def constant(self, value: EagerTensor) -> Tensor:
        """Places a value from Python or NumPy. By default that waits until an op needs it."""
        return value

    def wait(self, tensor: DeviceTensor | None = None) -> None:  # noqa: B027
        """A remote device waits for one of its tensors, or for all its ops, and raises an error."""

    def summarize(self, tensor: DeviceTensor) -> str | None:
        """Returns what to print for a tensor, or None to print its value."""
        return None


class DeviceTensor(EagerTensor):
    """An eager tensor anywhere but on the first CPU. Its type keeps it off the fast paths."""

    __slots__ = ("_data", "_device", "_known_dims")

    def __init__(self, device: Device, data: Any, dtype: DType, dims: Dims) -> None:
        self._device, self._data, self._known_dims = device, data, dims
        self.dtype, self._key = dtype, None

    @property
    def _home(self) -> Target:
        return self._device.context.unplaced

    @property
    def _dims(self) -> Any:
        return self._known_dims

    @property
    def _array(self) -> Array:  # type: ignore[override]
        return self._device.copy_out(self)._array

    @property
    def _value(self) -> Any:
        return self._array if isinstance(self._device, HostDevice) else None

    @property
    def device(self) -> str:  # type: ignore[override]
        return self._device.name

    backing_device = device

    def cpu(self) -> EagerTensor:
        return self._device.copy_out(self)

    def _settled(self) -> Tensor:
        """Returns this tensor as it is once it has been computed."""
        return self

    def _summary(self) -> str | None:
        return self._device.summarize(self)


class HostDevice(Device):
    """A logical CPU. All of them share the process's memory, so a copy between two is free."""

    attracts_ops = False

    def run(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        for x in inputs:  # a remote variable cannot come here, so the op goes to it
            if x.dtype is resource and isinstance(x, DeviceTensor) and x._device.is_remote:
                return list(x._device.run(op, inputs, attrs))
        return list(map(self.constant, run_kernel(op, list(map(on_host, inputs)), attrs)))

    def copy_out(self, tensor: DeviceTensor) -> EagerTensor:
        return tensor._data

    def constant(self, value: EagerTensor) -> Tensor:
        if self.name == HOST_NAME:
            return value
        return DeviceTensor(self, value, value.dtype, value._dims)


def settled(tensor: Tensor) -> Tensor:
    """Waits for a tensor that an asynchronous op is computing, and raises that op's error."""
    return tensor._settled() if isinstance(tensor, DeviceTensor) else tensor
