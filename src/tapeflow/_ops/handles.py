"""Resource tensors that point to something other than a variable, such as a table or a writer."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.outline import Outline
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array

# Graphs ask every handle what its variable holds. A string is never compiled or differentiated.
_HELD = TensorSpec(None, dtypes.string)

OUTLINE = Outline(dtypes.resource, (), held=_HELD)

_shared: dict[tuple[type, str, str], Resource] = {}


class Resource:
    """What a handle points to. It lives as long as any handle does, or for ever if it is shared."""

    spec = _HELD
    kind: ClassVar[str]  # for messages
    name = ""

    def handle(self, container: str = "", shared_name: str = "") -> Array:
        """Returns a handle to this resource, or to an earlier one of the same shared name."""
        self.name = shared_name
        key = type(self), container, shared_name
        holder = np.empty((), object)
        holder[()] = _shared.setdefault(key, self) if shared_name else self
        return holder

    @classmethod
    def behind(cls, op_name: str, handle: Array) -> Self:
        resource = handle.item()
        if not isinstance(resource, cls):
            raise errors.invalid(f"{op_name}: needs the handle of a {cls.kind}, not {resource}.")
        return resource

    def __repr__(self) -> str:
        return f"<ResourceHandle {self.name!r}: {self.kind}>"
