"""Devices that users write in Python."""

from __future__ import annotations

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tapeflow._core import dispatch, dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.context import Context, current_placement, placed
from tapeflow._core.conversion import as_tensor
from tapeflow._core.device import Device, DeviceTensor, settled
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Attrs, Op
from tapeflow._core.shapes import as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import executing_on, on_host
from tapeflow._core.tensor import EagerTensor, Tensor

_numbers = itertools.count()


class Operation:
    """An op that a custom device is asked to execute. Calling it runs it on other tensors."""

    def __init__(self, op: Op, attrs: Attrs, output_dtypes: Sequence[DType]) -> None:
        self._op, self._attrs = op, attrs
        self.name: str = op.name
        self.attrs: Mapping[str, Any] = MappingProxyType(attrs)
        self.output_dtypes = tuple(output_dtypes)

    def __call__(self, inputs: Sequence[Any]) -> list[Tensor]:
        """Runs the op in the current device scope, and returns the list of its outputs."""
        return list(dispatch.execute(self._op, list(map(as_tensor, inputs)), self._attrs))

    def __repr__(self) -> str:
        return f"<Operation {self.name}>"


class CustomDevice(ABC):
    """A device of the user's own. Ops go to it inside `with device:`, or when an input is on it.

    Its methods are called with no device scope and unseen by tapes, maybe from several threads.
    """

    def __init__(self, name: str | None = None) -> None:
        """Joins the current context under `name`, such as "/device:LOG:0", or a new CUSTOM name."""
        context = current_placement().context
        spec = DeviceSpec.from_string(name or _unused_name(context))
        if spec.device_type is None or spec.device_index is None:
            raise ValueError(f"A device's name needs a type and an index, but {name!r} lacks one.")
        self._seam = _Seam(context, context.host.spec.make_merged_spec(spec), self)
        context.add_device(self._seam)
        self._scope = placed(context=context, device=self._seam)

    @property
    def name(self) -> str:
        return self._seam.name

    @abstractmethod
    def execute(self, op: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        """Returns the op's outputs as this device's tensors. The inputs are such already."""

    @abstractmethod
    def copy_in(self, tensor: Tensor) -> Tensor:
        """Returns this device's tensor for one that is elsewhere."""

    @abstractmethod
    def copy_out(self, tensor: Tensor) -> Any:
        """Returns the value of one of this device's tensors, as a tensor elsewhere or an array."""

    def pack(self, tensors: Sequence[Any]) -> Any:
        """Returns one tensor of this device that is made of several, if it has a use for that."""
        raise errors.UnimplementedError(None, None, f"The device {self.name} cannot pack tensors.")

    def summarize(self, tensor: Tensor) -> str | None:
        """Returns the text that stands for a tensor's value in print, or None to copy it out."""
        return None

    def new_tensor(self, data: Any, dtype: Any, shape: Any) -> Tensor:
        """Returns a tensor on this device that carries `data`, which may be any object."""
        return DeviceTensor(self._seam, data, dtypes.as_dtype(dtype), as_shape(shape)._dims)

    def data_of(self, tensor: Tensor) -> Any:
        """Returns what one of this device's tensors carries."""
        ready: Any = settled(tensor)
        if not self._seam.owns(ready):
            raise errors.invalid(f"{ready!r} is not a tensor on the device {self.name}.")
        return ready._data

    def __enter__(self) -> Any:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__()


def _unused_name(context: Context) -> str:
    taken = {dev.spec.device_index for dev in context.devices if dev.spec.device_type == "CUSTOM"}
    return f"/device:CUSTOM:{next(number for number in _numbers if number not in taken)}"


class _Seam(Device):
    """Stands between the runtime and a custom device, and checks what that returns."""

    def __init__(self, context: Context, spec: DeviceSpec, custom: CustomDevice) -> None:
        super().__init__(context, spec.to_string())
        self._custom = custom

    def owns(self, tensor: Any) -> bool:
        return type(tensor) is DeviceTensor and tensor._device is self

    @contextlib.contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        try:
            with executing_on(self.context.unplaced.as_target()):
                yield
        except errors.OpError as error:
            raise errors.reworded(error, f"{error.message} [{what} on {self.name}]") from error
        except Exception as error:
            message = f"The device {self.name} failed in {what}: {type(error).__name__}: {error}"
            raise errors.InternalError(None, None, message) from error

    def _check(self, what: str, tensors: Any, wanted: Sequence[DType]) -> list[Tensor]:
        if not isinstance(tensors, (list, tuple)) or len(tensors) != len(wanted):
            fault = f"{len(wanted)} tensors in a list, but returned {tensors!r}"
        elif not all(map(self.owns, tensors)):
            fault = "tensors of its own, made by `new_tensor`, but returned others"
        elif [tensor.dtype for tensor in tensors] != list(wanted):
            fault = f"the dtypes {list(wanted)}, but returned {[x.dtype for x in tensors]}"
        else:
            # It may hand back a tensor that it has returned before, which tapes must tell apart.
            return [DeviceTensor(self, x._data, x.dtype, x._dims) for x in tensors]
        message = f"For {what}, the device {self.name} must return {fault}."
        raise errors.InternalError(None, None, message)

    def copy_in(self, tensor: Tensor) -> Tensor:
        if self.owns(tensor):
            return tensor
        with self._calling("copy_in"):
            result = self._custom.copy_in(tensor)
        (result,) = self._check("copy_in", [result], [tensor.dtype])
        if tensor.dtype is dtypes.resource:
            result._held = held_spec(tensor)  # type: ignore[attr-defined]
        return result

    def run(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        own = list(map(self.copy_in, inputs))
        operation = Operation(op, attrs, op.output_dtypes(own, attrs))
        with self._calling(op.name):
            results = self._custom.execute(operation, own.copy())
        outputs = self._check(op.name, results, operation.output_dtypes)
        for index, output in enumerate(outputs):
            if output.dtype is dtypes.resource:
                output._held = held_by_output(op, own, attrs, index)  # type: ignore[attr-defined]
        return outputs

    def copy_out(self, tensor: DeviceTensor) -> EagerTensor:
        with self._calling("copy_out"):
            value = on_host(as_tensor(self._custom.copy_out(tensor), tensor.dtype))
        if value.dtype is not tensor.dtype or not value.shape.is_compatible_with(tensor.shape):
            message = (
                f"The device {self.name} copied out {value.dtype.name}{value.shape} for a tensor "
                f"of {tensor.dtype.name}{tensor.shape}."
            )
            raise errors.InternalError(None, None, message)
        return value

    def summarize(self, tensor: DeviceTensor) -> str | None:
        with self._calling("summarize"):
            return self._custom.summarize(tensor)


def held_by_output(op: Op, inputs: Sequence[Tensor], attrs: Attrs, index: int) -> TensorSpec:
    """A handle is new, or was passed through a function or an identity."""
    if "f" in attrs:
        return held_spec(attrs["f"].body.outputs[index])
    if inputs:
        return held_spec(inputs[index])
    if op.name == "VarHandleOp":
        return TensorSpec(attrs["shape"], attrs["dtype"])
    return op.shape_rule(**attrs).held
