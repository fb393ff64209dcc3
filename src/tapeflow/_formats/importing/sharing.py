"""The state that outlives one run of a graph: variables, tables and random streams."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dispatch, dtypes, seeds
from tapeflow._core.op import Attrs, Op
from tapeflow._core.state import init_scope
from tapeflow._core.tensor import Tensor, new_key
from tapeflow._graph.graph import evaluated
from tapeflow._ops import resources


class Named(NamedTuple):
    """A resource, and how it was made."""

    handle: Tensor
    name: str
    op: Op
    inputs: Sequence[Tensor]
    attrs: Attrs


class Resources:
    """What the nodes of one model or session share by name. Nothing else can reach it."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self.named: list[Named] = []
        self.variables: dict[int, Any] = {}  # by the id of a handle, those that tapes may watch

    def execute(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, place: tuple[str, str]
    ) -> Sequence[Tensor]:
        """Executes the op of the node at `place`, which names its function and itself.

        An op that makes a named resource runs at once, and only the first time.
        """
        if attrs.get("seed2") or ("seed2" in attrs and attrs.get("seed")):
            attrs = {**attrs, "seed2": self._once(place, lambda: _with_own_stream(attrs))}
        name = attrs.get("shared_name", resources._ANONYMOUS)
        if name == resources._ANONYMOUS or op.output_dtypes(inputs, attrs) != [dtypes.resource]:
            return dispatch.execute(op, inputs, attrs)

        def create() -> Tensor:
            own = {**attrs, "shared_name": ""}
            if "debug_name" in own:
                own["debug_name"] = name or place[1]
            operands = list(map(evaluated, inputs))
            with init_scope():
                (handle,) = dispatch.execute(op, operands, own)
            handle._key = new_key()
            self.named.append(Named(handle, name or place[1], op, operands, attrs))
            return handle

        handle = self._once((op.name, attrs.get("container"), name or place), create)
        variable = self.variables.get(id(handle))
        return [handle if variable is None else variable._handle_to_read()]

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]


class Unshared(Resources):
    def execute(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, place: tuple[str, str]
    ) -> Sequence[Tensor]:
        return dispatch.execute(op, inputs, attrs)


def _with_own_stream(attrs: Attrs) -> int:
    seed2 = seeds._SeedWithStream(attrs["seed2"])
    seed2.stream = seeds._new_stream(attrs["seed"], attrs["seed2"])
    return seed2
