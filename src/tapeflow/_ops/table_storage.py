"""Hash tables, which are dicts behind resource handles.

Each method reads or changes its dict in one call of C code, so threads need no lock.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Array
from tapeflow._ops import handles, hashing

_MASK = 2**64 - 1


class Table(handles.Resource):
    """A table that can change. Its values may be arrays of one shape."""

    kind = "lookup table"

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: TensorShape) -> None:
        if not value_shape.is_fully_defined():
            raise errors.invalid(f"A table's `value_shape` must be known, but is {value_shape}.")
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self.key_shape: tuple[int, ...] = ()
        self.value_shape: tuple[Any, ...] = tuple(value_shape.as_list())
        self.entries: dict[Any, Any] = {}

    def _keys(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        """Returns the keys in hashable form, and the shape of their values together."""
        require_dtype("keys", keys, self.key_dtype)
        outer = keys.shape[: keys.ndim - len(self.key_shape)]
        if keys.shape != outer + self.key_shape:
            raise ValueError(f"the keys' shape must end in {list(self.key_shape)}")
        flat = keys.reshape(math.prod(outer), *self.key_shape).tolist()
        return list(map(tuple, flat)) if self.key_shape else flat, outer + self.value_shape

    def _values(self, values: Array, shape: tuple[int, ...]) -> list[Any]:
        require_dtype("values", values, self.value_dtype)
        if values.shape != shape:
            raise ValueError(f"the values must have shape {list(shape)}, not {list(values.shape)}")
        flat = values.reshape(-1, *self.value_shape)
        return list(map(np.copy, flat)) if self.value_shape else flat.tolist()

    def _pairs(self, keys: Array, values: Array) -> Iterable[tuple[Any, Any]]:
        listed, shape = self._keys(keys)
        return zip(listed, self._values(values, shape))

    def find(self, keys: Array, default: Array) -> Array:
        listed, shape = self._keys(keys)
        defaults: Iterable[Any]
        if default.shape == self.value_shape:
            defaults = itertools.repeat(*self._values(default, self.value_shape))
        else:
            defaults = self._values(default, shape)
        found = list(map(self.entries.get, listed, defaults))
        return np.array(found, self.value_dtype._numpy).reshape(shape)

    def insert(self, keys: Array, values: Array) -> None:
        self.entries.update(self._pairs(keys, values))

    def remove(self, keys: Array) -> None:
        list(map(self.entries.pop, self._keys(keys)[0], itertools.repeat(None)))

    def fill(self, keys: Array, values: Array) -> None:
        self.entries = dict(self._pairs(keys, values))

    def export(self) -> tuple[Array, Array]:
        entries = self.entries.copy()
        keys = np.array(list(entries), self.key_dtype._numpy)
        values = np.array(list(entries.values()), self.value_dtype._numpy)
        return keys, values.reshape(len(entries), *self.value_shape)


def require_dtype(name: str, array: Array, dtype: DType) -> None:
    if array.dtype != dtype._numpy:
        given = dtypes.BY_NUMPY[array.dtype]
        raise TypeError(f"the {name} are {given.name}, where {dtype.name} is needed")


def _precondition(message: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, message)


class StaticTable(Table):
    """A table that is filled once."""

    is_filled = False

    def find(self, keys: Array, default: Array) -> Array:
        if not self.is_filled:
            raise _precondition("LookupTableFindV2: the table is not initialized.")
        return super().find(keys, default)

    def insert(self, *_: Array) -> None:
        raise errors.UnimplementedError(None, None, "A static table's entries cannot change.")

    remove = insert  # type: ignore[assignment]

    def fill(self, keys: Array, values: Array) -> None:
        entries: dict[Any, Any] = {}
        for key, value in self._pairs(keys, values):
            if (first := entries.setdefault(key, value)) is not value and first != value:
                raise _precondition(f"A table's key {key!r} has two values, {first!r}, {value!r}.")
        if self.is_filled and entries.keys() != self.entries.keys():
            raise _precondition("The table was already initialized with other keys.")
        if not self.is_filled:
            self.entries, self.is_filled = entries, True


class DenseTable(Table):
    """A table that is exported as TensorFlow's buckets, in which two keys mark the free ones.

    Its keys may be vectors.
    """

    def __init__(
        self, markers: tuple[Array, Array], buckets: int, load: float, *types: Any
    ) -> None:
        super().__init__(*types)
        self.key_shape, self._buckets, self._load = markers[0].shape, buckets, load
        if markers[0].ndim > 1 or markers[1].shape != self.key_shape:
            raise ValueError("`empty_key` and `deleted_key` must be scalars or equally long")
        self._empty = markers[0].ravel()
        self._markers = set(super()._keys(np.stack(markers))[0])
        if len(self._markers) < 2:
            raise ValueError("`empty_key` and `deleted_key` must differ")
        if buckets < 4 or buckets & (buckets - 1) or not 0 < load < 1:
            raise ValueError(
                "`initial_num_buckets` must be a power of two from 4, and `max_load_factor` lie "
                f"between 0 and 1, but they are {buckets} and {load}"
            )

    def _keys(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        listed, shape = super()._keys(keys)
        if not self._markers.isdisjoint(listed):
            raise ValueError("`empty_key` and `deleted_key` cannot be used as keys")
        return listed, shape

    def _make_room(self, count: int) -> None:
        while count > self._buckets * self._load:
            self._buckets *= 2

    def insert(self, keys: Array, values: Array) -> None:
        self._make_room(len(self.entries) + keys.size // self._empty.size)
        super().insert(keys, values)

    def fill(self, keys: Array, values: Array) -> None:
        keys, values = keys.reshape(-1, *self.key_shape), values.reshape(-1, *self.value_shape)
        used = np.array([key not in self._markers for key in super()._keys(keys)[0]], bool)
        super().fill(keys[used], values[used])
        self._buckets = max(4, 1 << (len(keys) - 1).bit_length())

    def export(self) -> tuple[Array, Array]:
        """Hashes and probes as TensorFlow does, since it takes imported buckets as they are."""
        keys, values = super().export()
        self._make_room(len(keys))
        keys, count, places = keys.reshape(-1, self._empty.size), self._buckets, {}
        for index, key in enumerate(keys.tolist()):
            tried = itertools.accumulate(itertools.count(1), initial=_hash(key))
            places[next(at % count for at in tried if at % count not in places)] = index
        blank = b"" if self.value_dtype is dtypes.string else 0
        all_keys = np.tile(self._empty, (count, 1))
        all_values = np.full((count, math.prod(self.value_shape)), blank, values.dtype)
        all_keys[list(places)] = keys
        all_values[list(places)] = values.reshape(len(keys), all_values.shape[1])
        return all_keys, all_values


def _hash(key: list[Any]) -> int:
    parts = [hashing.murmur(part) if isinstance(part, bytes) else part & _MASK for part in key]
    if len(parts) == 1:
        return parts[0]
    total = 0
    for part in parts:
        total ^= (part + 0x9E3779B97F4A7800 + (total << 10) + (total >> 4)) & _MASK
    return total
