"""`tensorflow.python.eager.context`, `device_lib` and `tf.sysconfig`."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core.context import current_placement
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.settings import settings
from tapeflow._core.state import executing_eagerly
from tapeflow._devices import config
from tapeflow._devices.executor import async_wait


class Context:
    """A view of the calling thread's placement."""

    executing_eagerly, sync_executors = staticmethod(executing_eagerly), staticmethod(async_wait)
    list_physical_devices = staticmethod(config.list_physical_devices)
    list_logical_devices = staticmethod(config.list_logical_devices)

    @property
    def device_name(self) -> str:
        device = current_placement().device
        return "" if device is None else device.name

    @property
    def device_spec(self) -> DeviceSpec:
        return DeviceSpec.from_string(self.device_name)

    def devices(self) -> list[str]:
        return [device.name for device in current_placement().context.devices]

    def num_gpus(self) -> int:
        return num_gpus()

    def ensure_initialized(self) -> None:
        settings.has_started = True

    def clear_kernel_cache(self) -> None:
        """Has nothing to do: compiled code belongs to its function, and goes with it."""


_context = Context()


def context() -> Context:
    return _context


def reset_context() -> None:
    """Lets the CPU be divided anew, as tests do."""
    settings.has_started = False


def num_gpus() -> int:
    return len(config.list_logical_devices("GPU"))


def is_op_determinism_enabled() -> bool:
    return settings.op_determinism


def disable_op_determinism() -> None:
    settings.op_determinism = False


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str


def list_local_devices(session_config: Any = None) -> list[DeviceAttributes]:
    """Returns the CPUs and GPUs. `session_config` is a hint."""
    return [DeviceAttributes(*device) for device in config.list_logical_devices()]


def get_build_info() -> dict[str, Any]:
    others = dict.fromkeys(["is_rocm_build", "is_tensorrt_build"], False)
    return {"is_cuda_build": config.is_built_with_cuda(), **others}
