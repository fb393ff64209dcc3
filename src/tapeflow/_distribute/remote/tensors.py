"""Tensors that stay on a task until they are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.device import Device, DeviceTensor
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Array, Dims, EagerTensor
from tapeflow._distribute.remote import wire
from tapeflow._distribute.remote.stream import Slot


class RemoteTensor(DeviceTensor):
    """An output of a queued op. What its shape rule could not tell, the task is asked."""

    __slots__ = ("_known_held",)

    _data: Slot

    def __init__(self, device: Device, slot: Slot, dtype: DType, dims: Dims) -> None:
        self._device, self._data, self._known_dims = device, slot, dims
        self.dtype, self._key = dtype, None
        self._known_held: Any = None

    @property
    def is_described(self) -> bool:
        dims = self._known_dims
        if self.dtype is dtypes.resource or self.dtype is dtypes.variant:
            return self._known_held is not None
        return dims is not None and None not in dims

    def describe(self) -> None:
        outline = self._data.stream.ask("describe", self._data.number)
        self._known_dims, self._known_held = outline.dims, outline.held or outline

    @property
    def _dims(self) -> Any:
        if self._known_dims is None or None in self._known_dims:
            self.describe()
        return self._known_dims

    @property
    def _held(self) -> Any:
        if self._known_held is None:
            self.describe()
        return self._known_held

    def _summary(self) -> str | None:
        return f"<handle on {self.device}>" if self.dtype is dtypes.resource else None


class RemoteConstant(DeviceTensor):
    """A value from Python, which rules can read here. A large one is sent once, when it is used."""

    __slots__ = ("is_sent", "local")

    _data: Slot

    def __init__(self, device: Device, slot: Slot, value: EagerTensor) -> None:
        super().__init__(device, slot, value.dtype, value._dims)
        self.local, self.is_sent = value, False

    @property
    def _value(self) -> Array:
        return self.local._array


def read(tensors: Sequence[DeviceTensor]) -> list[EagerTensor]:
    """Returns the values of one stream's tensors, for one question."""
    for tensor in tensors:
        if tensor.dtype is dtypes.resource:
            raise errors.invalid(
                f"A handle cannot leave {tensor.device}, where its variable or table is. Read the "
                "value first, or make the variable where it is needed."
            )
    slots = [tensor._data for tensor in tensors]
    answer = slots[0].stream.ask("read", *(slot.number for slot in slots))
    return list(map(wire.unpacked_tensor, answer))
