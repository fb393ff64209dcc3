"""The value of a list tensor in host memory: immutable, with writes that cost O(1)."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from tapeflow._core.outline import Outline, list_outline
from tapeflow._core.tensor import Array


class TensorList:
    """A length, and arrays at some indices.

    The versions of a list share one dictionary, which holds the items of whichever was used last.
    Each of the others holds the one change that leads to it from a neighbour.
    """

    __slots__ = ("_change", "_items", "_lock", "item", "length")

    def __init__(self, length: int, item: Outline | None, items: dict[int, Array]) -> None:
        self.length, self.item = length, item
        self._items: Any = items
        self._change: Any = None  # the neighbour, an index, and this version's item there
        self._lock = threading.Lock()

    @property
    def outline(self) -> Outline:
        # A length that could change without retracing would be a lie in a cached graph.
        return list_outline(None, self.item)

    def boxed(self) -> Array:
        box = np.empty((), object)
        box[()] = self
        return box

    def get(self, index: int) -> Array | None:
        with self._lock:
            return self._current().get(index)

    def items(self) -> dict[int, Array]:
        with self._lock:
            return self._current().copy()

    def count(self) -> int:
        with self._lock:
            return len(self._current())

    def with_item(self, index: int, value: Array, outline: Outline) -> TensorList:
        return self._changed(index, value, max(self.length, index + 1), outline.join(self.item))

    def resized(self, length: int) -> TensorList:
        """Drops the items from `length` on, at a cost of O(1) each."""
        result = self
        for index in range(length, max(self.length, length + 1)):
            result = result._changed(index, None, length, self.item)
        return result

    def _changed(
        self, index: int, value: Array | None, length: int, item: Outline | None
    ) -> TensorList:
        with self._lock:
            items = self._current()
            result = TensorList(length, item, items)
            result._lock = self._lock
            self._items, self._change = None, (result, index, items.get(index))
            if value is None:
                items.pop(index, None)
            else:
                items[index] = value
            return result

    def _current(self) -> dict[int, Array]:
        """Makes the dictionary hold this version's items."""
        path, version = [], self
        while version._items is None:
            path.append(version)
            version = version._change[0]
        items = version._items
        for version in reversed(path):
            neighbour, index, value = version._change
            neighbour._items, neighbour._change = None, (version, index, items.pop(index, None))
            version._items, version._change = items, None
            if value is not None:
                items[index] = value
        return items
