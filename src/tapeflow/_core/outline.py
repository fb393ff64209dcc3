"""All that is known of a tensor without computing it, in a form that can be compared and joined."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.dtypes import DType
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Dims, Tensor

_MOST_SIZES = 32


class Outline(NamedTuple):
    dtype: DType
    dims: Dims
    value: tuple[int, ...] | None = None  # of a few integers, which may be sizes
    held: TensorSpec | None = None  # by the variable, if it is a handle
    # If it is a list:
    length: int | None = None
    item: Outline | None = None  # None until something is written

    @property
    def is_static(self) -> bool:
        """Whether its sizes are all known, and those of a list's items too."""
        known = self.dims is not None and None not in self.dims
        return known and (self.item is None or self.item.is_static)

    def varying(self) -> Outline:
        return self._replace(value=None)

    def join(self, other: Outline | None) -> Outline:
        """Returns the most that is true of both."""
        if other is None or other == self:
            return self
        dims = None
        if self.dims is not None and other.dims is not None and len(self.dims) == len(other.dims):
            dims = tuple(map(_if_equal, self.dims, other.dims))
        item = other.item if self.item is None else self.item.join(other.item)
        value = None if dims != self.dims else _if_equal(self.value, other.value)
        return Outline(
            self.dtype, dims, value, self.held, _if_equal(self.length, other.length), item
        )


def _if_equal(a: Any, b: Any) -> Any:
    return a if a == b else None


def list_outline(length: int | None, item: Outline | None) -> Outline:
    return Outline(dtypes.variant, (), length=length, item=item)


def opaque_outline(dims: Dims) -> Outline:
    """Describes variants that are not lists. Like lists of strings, they are never compiled."""
    return Outline(dtypes.variant, dims, item=Outline(dtypes.string, None))


def outline_of(tensor: Tensor) -> Outline:
    dtype, value = tensor.dtype, tensor._value
    if dtype is dtypes.resource:
        return Outline(dtype, (), held=held_spec(tensor))
    if dtype is dtypes.variant:
        if value is None:
            return tensor._held  # type: ignore[attr-defined]
        return opaque_outline(value.shape) if value.ndim else value.item().outline
    if value is not None and dtype in dtypes.INDICES and value.size <= _MOST_SIZES:
        return Outline(dtype, value.shape, tuple(value.ravel().tolist()))
    return Outline(dtype, tensor._dims)
