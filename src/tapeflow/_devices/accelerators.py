"""The settings for GPUs, which programs make whether or not they have one."""

from __future__ import annotations

from typing import Any, NoReturn

from tapeflow._devices.config import _require_cpu

_allows_tensor_float_32 = True


def get_device_details(device: Any) -> dict[str, Any]:
    """Returns what is known of a GPU's model, which for the CPU is nothing."""
    _require_cpu(device)
    return {}


def get_memory_growth(device: Any) -> NoReturn:
    _require_cpu(device)
    raise ValueError(f"Memory growth is a setting of GPUs, not of {device}.")


def set_memory_growth(device: Any, enable: bool) -> NoReturn:
    get_memory_growth(device)


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Permits products of lower precision. The CPU never makes use of that."""
    global _allows_tensor_float_32
    _allows_tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    return _allows_tensor_float_32
