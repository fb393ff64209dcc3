"""`tf.experimental.Optional`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.composite import TypeSpec
from tapeflow._core.outline import Outline
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import handles
from tapeflow._data.handled import Handled, HandleSpec
from tapeflow._data.structure import Structure, taken_apart

TRUTH = [Outline(dtypes.bool, ())]


class Maybe:
    """What an optional's handle holds."""

    outline = handles.HANDLE

    def __init__(self, row: Sequence[Array] | None) -> None:
        self.row = row

    def has_value(self) -> list[Array]:
        return [np.array(self.row is not None)]

    def get_value(self) -> Sequence[Array]:
        if self.row is None:
            raise errors.invalid("Optional.get_value: the optional has no value.")
        return self.row


class Optional(Handled):
    """A value that may be missing, which need not be known while tracing."""

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        return Optional(Structure(element_spec), handles.new_handle(Maybe, None))

    @staticmethod
    def from_value(value: Any) -> Optional:
        structure, components = taken_apart(value)
        return Optional(structure, handles.new_handle(Maybe, components))

    @property
    def _element_spec(self) -> Any:
        """Keras learns a loop's element while tracing its body, and assigns it here."""
        return self.element_spec

    @_element_spec.setter
    def _element_spec(self, spec: Any) -> None:
        self._structure = Structure(spec)

    def has_value(self, name: str | None = None) -> Tensor:
        return handles.call(Maybe.has_value, TRUTH, self)[0]

    def get_value(self, name: str | None = None) -> Any:
        """Returns the value, and raises InvalidArgumentError if there is none."""
        return self._element(Maybe.get_value)

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self.element_spec)


class OptionalSpec(HandleSpec):
    """Describes an optional by the spec of its value."""

    @property
    def value_type(self) -> type:
        return Optional

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """One whose element is not known takes that of the others."""
        known = [x for x in (self, *others) if x != OptionalSpec(None)] or [self]
        return TypeSpec.most_specific_common_supertype(known[0], known[1:])

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        return value._type_spec
