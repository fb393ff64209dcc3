"""Contexts, which own devices, and placements, which choose an op's device and executor."""

from __future__ import annotations

import dataclasses
import gc
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from tapeflow._core import dtypes, errors
from tapeflow._core.device import Device, DeviceTensor, HostDevice, settled
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.op import Attrs, Op
from tapeflow._core.state import Target, eager_target, inside_function, thread
from tapeflow._core.tensor import HOST_NAME, EagerTensor, Tensor

POLICIES = ("silent", "silent_for_int32", "warn", "explicit")


class Queue(Protocol):
    """An asynchronous executor, as a placement sees it."""

    def _submit(
        self, device: Device, op: Op, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]: ...


class Context:
    """Devices, of which the first is the host, with their rules of placement."""

    def __init__(self, cpus: int = 1) -> None:
        self._cpus: list[Device] = []
        self._others: weakref.WeakValueDictionary[str, Device] = weakref.WeakValueDictionary()
        self.set_cpus(cpus)
        self.soft_placement = True  # whether the host stands in for a local device that is missing
        self.policy = "silent"  # what to do about an input that is on another device than its op
        self.logs_placement = False
        self.unplaced = Placement(self)

    @property
    def host(self) -> Device:
        return self._cpus[0]

    @property
    def devices(self) -> list[Device]:
        return [*self._cpus, *self._others.values()]

    def set_cpus(self, count: int) -> None:
        prefix = HOST_NAME.removesuffix("0")
        self._cpus = [HostDevice(self, f"{prefix}{index}") for index in range(count)]

    def add_device(self, device: Device) -> None:
        """Lists a device for as long as anything else refers to it."""
        if any(other.name == device.name for other in self.devices):
            gc.collect()  # the other may be garbage
        if any(other.name == device.name for other in self.devices):
            raise errors.AlreadyExistsError(None, None, f"There is a device {device.name} already.")
        self._others[device.name] = device

    def remove_device(self, device: Device) -> None:
        del self._others[device.name]

    def find_device(self, wanted: DeviceSpec, softly: bool) -> Device:
        """Returns the first device that a name, which may be partial, fits."""
        for device in self.devices:
            if device.spec.make_merged_spec(wanted) == device.spec:
                return device
        host = self.host
        task = wanted.replace(device_type=None, device_index=None)
        is_local = host.spec.make_merged_spec(task) == host.spec
        is_soft = softly and self.soft_placement and is_local
        if is_soft and wanted.device_type in ("CPU", "GPU", "TPU"):
            return host
        raise errors.invalid(f"There is no device {wanted.to_string()}. {self.listing()}")

    def listing(self) -> str:
        return f"The devices are {', '.join(device.name for device in self.devices)}."


@dataclasses.dataclass(frozen=True, eq=False)
class Placement(Target):
    """A thread's choice of context, and of a device and an executor if it has made one."""

    context: Context
    device: Device | None = None
    executor: Queue | None = None

    runs_functions = True

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        context = self.context
        device = self.device or attracting_device(inputs) or context.host
        if context.policy != "silent" and isinstance(device, HostDevice):
            _check_policy(context.policy, device, op, inputs)
        if context.logs_placement:
            from tapeflow._core.logs import get_logger

            get_logger().warning("Executing op %s in device %s", op.name, device.name)
        if self.executor is not None:
            return self.executor._submit(device, op, inputs, attrs)
        return device.run(op, list(map(settled, inputs)), attrs)

    def copy_out(self, tensor: Tensor) -> EagerTensor:
        return tensor.cpu()  # type: ignore[attr-defined]

    def constant(self, value: EagerTensor) -> Tensor:
        return value if self.device is None else self.device.constant(value)

    def but(self, **changes: Any) -> Placement:
        return dataclasses.replace(self, **changes)

    def as_target(self) -> Placement | None:
        """Returns None where that does the same, since only then do ops take the fast paths."""
        context = self.context
        if context is not default_context or self.executor or context.logs_placement:
            return self
        # On the host by choice, an op does not follow its inputs to where they are.
        alone = self.device is context.host and len(context.devices) == 1
        return None if self.device is None or alone else self


def attracting_device(inputs: Sequence[Tensor]) -> Device | None:
    """Returns the device that an op with these inputs goes to when no scope says otherwise."""
    for tensor in inputs:
        if isinstance(tensor, DeviceTensor) and tensor._device.attracts_ops:
            return tensor._device
    return None


def _check_policy(policy: str, device: Device, op: Op, inputs: Sequence[Any]) -> None:
    if op.name == "Identity":  # it is the explicit copy
        return
    exempt = (dtypes.resource, dtypes.int32) if policy == "silent_for_int32" else (dtypes.resource,)
    for index, tensor in enumerate(inputs):
        if tensor.device != device.name and tensor.dtype not in exempt:
            message = (
                f"{op.name} runs on {device.name}, but its input {index} is on {tensor.device}. "
                "Copy it with tf.identity, or set the device policy to 'silent'."
            )
            if policy != "warn":
                raise errors.invalid(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)


default_context = Context()


def current_placement() -> Placement:
    """Returns where this thread's ops go, or would go outside the function being traced."""
    target = eager_target()
    return target if isinstance(target, Placement) else default_context.unplaced


class placed:
    """A block in which this thread's placement has these changes. A trace is left as it is."""

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __enter__(self) -> None:
        _scopes.outer.append(vars(thread).get("target", _DEFAULT))
        if not inside_function():
            thread.target = current_placement().but(**self._changes).as_target()

    def __exit__(self, *exception: object) -> None:
        thread.target = outer = _scopes.outer.pop()
        if outer is _DEFAULT:
            del thread.target


def colocated_with(tensor: Tensor) -> placed:
    """Returns a scope for the device that an op on this tensor would go to."""
    return placed(device=current_placement().device or attracting_device([tensor]))


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.outer: list[Any] = []


_scopes = _Scopes()
_DEFAULT = object()  # the thread had no target of its own, and followed the process's default
