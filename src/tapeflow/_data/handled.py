"""What datasets, iterators and optionals share: a handle, and the structure of their elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import handles
from tapeflow._data.structure import Structure


class Handled(CompositeTensor):
    def __init__(self, structure: Structure, handle: Tensor) -> None:
        self._structure, self._handle = structure, handle

    @property
    def element_spec(self) -> Any:
        """A nest of specs that describes each element."""
        return self._structure.spec

    def _as_argument(self) -> handles.Argument:
        return handles.Argument([self._handle], handles.unboxed)

    def _element(self, function: Callable[..., Sequence[Array]]) -> Any:
        """Returns the element whose row a function finds in what the handle holds."""
        return self._structure.pack(handles.call(function, self._structure.outlines, self))


class HandleSpec(TypeSpec):
    _item_outline = handles.HANDLE.item

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    @functools.cached_property
    def _structure(self) -> Structure:
        return Structure(self._element_spec)

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec((), dtypes.variant)

    def _to_components(self, value: Handled) -> Tensor:
        return value._handle

    def _from_components(self, components: Tensor) -> Any:
        return self.value_type(self._structure, components)
