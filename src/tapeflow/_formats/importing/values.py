"""What an edge may carry besides a tensor. Each becomes one only where a node reads it."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core import errors
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._ops import lists, resources


class Literal:
    """A constant, which belongs to whichever graph reads it."""

    def __init__(self, value: EagerTensor) -> None:
        self.value = value
        self._placed: tuple[Any, Tensor] = None, value

    def read(self) -> Tensor:
        target = thread.target
        if target is not self._placed[0]:
            self._placed = target, self.value if target is None else target.constant(self.value)
        return self._placed[1]


class Reference(NamedTuple):
    """A reference variable, with the value that an Identity took from it, if one did."""

    handle: Tensor
    snapshot: Tensor | None = None

    def read(self) -> Tensor:
        return resources.read(self.handle) if self.snapshot is None else self.snapshot


class Boxed(NamedTuple):
    """A tensor that one branch computed: a list that is empty if the other branch ran."""

    items: Tensor
    dtype: DType
    shape: TensorShape

    def read(self) -> Tensor:
        return lists.get_item(self.items, 0, self.dtype, self.shape)


def tensor_of(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, (Literal, Reference, Boxed)):
        raise errors.invalid("A TensorArray's handle is used as a tensor.")
    return value.read()
