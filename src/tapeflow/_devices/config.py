"""The functions of `tf.config` that list and set up the current context's devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._core import context as core
from tapeflow._core.context import POLICIES, current_placement, default_context
from tapeflow._core.device import HostDevice
from tapeflow._core.settings import settings
from tapeflow._core.state import inside_function, thread
from tapeflow._devices.executor import Executor, async_wait


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One logical device to make of a physical one. Its options are for GPUs."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_cpu_configuration: list[LogicalDeviceConfiguration] = []


def _context() -> core.Context:
    return current_placement().context


def _require_cpu(device: Any) -> None:
    if device != _CPU:
        raise ValueError(f"{device!r} is not one of the physical devices, {[_CPU]}.")


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """Returns the hardware that ops can run on, of one type such as "GPU" or of all."""
    return [_CPU] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """Returns the devices that the hardware is divided into, of one type or of all."""
    settings.has_started = True
    cpus = [device for device in _context().devices if isinstance(device, HostDevice)]
    found = [LogicalDevice(f"/device:CPU:{cpu.spec.device_index}", "CPU") for cpu in cpus]
    found += [LogicalDevice(x.name, "CPU") for x in _context().devices if x.is_remote]
    return found if device_type in (None, "CPU") else []


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return list_physical_devices(device_type)


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Chooses the hardware of one type, or of all, that may be used. The CPU cannot be hidden."""
    devices = devices if isinstance(devices, list) else [devices]
    for device in devices:
        _require_cpu(device)
    if device_type in (None, "CPU") and not devices:
        raise RuntimeError("The CPU cannot be hidden. To hide the GPUs, pass device_type='GPU'.")


def get_logical_device_configuration(device: PhysicalDevice) -> list[Any] | None:
    _require_cpu(device)
    return _cpu_configuration.copy() or None


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[Any]
) -> None:
    """Divides the CPU into logical devices. It must come before the first tensor."""
    _require_cpu(device)
    wanted = list(logical_devices)
    if not wanted or any(item != LogicalDeviceConfiguration() for item in wanted):
        raise ValueError(
            f"A CPU takes one or more LogicalDeviceConfiguration() with no options, not {wanted}."
        )
    if wanted != _cpu_configuration:
        if settings.has_started:
            raise RuntimeError("Logical devices cannot be changed once the runtime is in use.")
        _cpu_configuration[:] = wanted
        default_context.set_cpus(len(wanted))


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Says whether there is a GPU. The arguments narrow a search that finds none."""
    return bool(list_physical_devices("GPU"))


def gpu_device_name() -> str:
    """Returns the first GPU's name, or "" if there is none."""
    return next((gpu.name for gpu in list_logical_devices("GPU")), "")


def is_built_with_cuda() -> bool:
    return False


def get_soft_device_placement() -> bool:
    return _context().soft_placement


def set_soft_device_placement(enabled: bool) -> None:
    """Chooses whether naming a missing CPU or GPU means the first CPU, or is an error."""
    _context().soft_placement = bool(enabled)


def get_device_policy() -> str:
    return _context().policy


def set_device_policy(device_policy: str | None) -> None:
    """Chooses what happens when an input is on another CPU than its op.

    It is copied ("silent", or None), copied with a warning ("warn"), refused ("explicit"), or
    refused unless it is int32 ("silent_for_int32").
    """
    if device_policy not in (None, *POLICIES):
        raise ValueError(f"`device_policy` must be one of {POLICIES}, not {device_policy!r}.")
    _context().policy = device_policy or "silent"


def get_log_device_placement() -> bool:
    return _context().logs_placement


def set_log_device_placement(enabled: bool) -> None:
    """Chooses whether each op's device is written to `tf.get_logger()`."""
    _context().logs_placement = bool(enabled)
    _change_default()


def get_synchronous_execution() -> bool:
    return current_placement().executor is None


def set_synchronous_execution(enable: bool | None) -> None:
    """Gives the context an executor, or takes it away once it has finished. None means True."""
    if enable or enable is None:
        try:
            async_wait()
        finally:
            _change_default(executor=None)
    elif get_synchronous_execution():
        _change_default(executor=Executor())


def _change_default(**changes: Any) -> None:
    """Changes the placement of this thread and, in the default context, of those in no scope."""
    if inside_function():
        raise RuntimeError("The way in which ops are executed cannot change inside a tf.function.")
    placement = current_placement()
    if "target" in vars(thread):
        thread.target = placement.but(**changes).as_target()
    if placement.context is default_context:
        shared: Any = type(thread).target or default_context.unplaced
        type(thread).target = shared.but(**changes).as_target()
