"""Lookup tables. Functions and dataset maps capture a table by its handle.

A table's `_create_resource` and `_initialize` are made of ops alone, so that they can be traced.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType, int64
from tapeflow._core.state import executing_on, named_graph
from tapeflow._core.tensor import Operand, Tensor, wrap
from tapeflow._core.trackable import Trackable
from tapeflow._library.effects import last_operation
from tapeflow._library.trackable_resource import TrackableResource
from tapeflow._ops import casting, comparisons, hashing, numerals, tables


def lasting(value: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor that outlives the trace being made, unless only that trace knows it."""
    if isinstance(value, Tensor):
        known = value._value
        return convert_to_tensor(value if known is None else wrap(known, value.dtype), dtype)
    with executing_on(None):
        return convert_to_tensor(value, dtype)


class TableInitializer(Trackable, ABC):
    """What fills a static table."""

    _needs_trace = False  # whether the entries are known only when the function being traced runs

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    @abstractmethod
    def initialize(self, table: LookupTable) -> None:
        """Fills the table."""

    def _check_fit(self, table: LookupTable) -> None:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"The table maps {table.key_dtype.name} to {table.value_dtype.name}, but its "
                f"initializer {self.key_dtype.name} to {self.value_dtype.name}."
            )


class KeyValueTensorInitializer(TableInitializer):
    """Fills a table from a tensor of keys and one of values."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys, self._values = lasting(keys, key_dtype), lasting(values, value_dtype)
        self._needs_trace = self._keys._value is None or self._values._value is None
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: LookupTable) -> None:
        self._check_fit(table)
        tables.import_op(table.resource_handle, self._keys, self._values)


def _on_values(keys: Any, lookup: Callable[[Any], Tensor]) -> Any:
    """Looks up dense keys, or the values of sparse or ragged ones."""
    if isinstance(keys, CompositeTensor) and hasattr(keys, "with_values"):
        return keys.with_values(_on_values(keys.values, lookup))  # type: ignore[attr-defined]
    return lookup(keys)


class LookupTable(TrackableResource, ABC):
    """What all tables share. One that is made inside a function is made once, as it is traced."""

    def __init__(self, key_dtype: Any, value_dtype: Any, name: str) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))
        self._name = name
        if graph := named_graph():
            graph.add_table(self)
            return
        with executing_on(None):  # a table lives on the host, whatever device the thread chose
            self._resource_handle = self._create_resource()

    @abstractmethod
    def _create_resource(self) -> Any:
        """Returns the handle of a new, empty table."""

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    @property
    def name(self) -> str:
        return self._name

    @property
    def resource_handle(self) -> Tensor:
        return self._resource_handle

    @abstractmethod
    def lookup(self, keys: Any) -> Any: ...

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of keys."""
        return tables.size_op(self.resource_handle)

    def _as_keys(self, keys: Any) -> Tensor:
        tensor = as_tensor(keys, self.key_dtype)
        if tensor.dtype is not self.key_dtype:
            raise TypeError(f"The table's keys are {self.key_dtype.name}, not {tensor.dtype.name}.")
        return tensor


class _HashTable(LookupTable):
    _default_value: Tensor

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Returns all the keys and all the values."""
        keys, values = tables.export_op(
            self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype
        )
        return keys, values

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Returns each key's value, or the default. Keys may be dense, sparse or ragged."""
        return _on_values(keys, lambda dense: self._find(dense, self._default_value))

    def _find(self, keys: Any, default: Any) -> Tensor:
        return tables.find_op(self.resource_handle, self._as_keys(keys), default)


class StaticHashTable(_HashTable):
    """A table that never changes once its initializer has filled it."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._initializer = initializer
        if isinstance(initializer, Trackable):
            self._track_trackable(initializer, "_initializer")
        self._default_value = lasting(default_value, initializer.value_dtype)
        if self._default_value.ndim:
            raise ValueError(f"`default_value` must be a scalar, not {default_value!r}.")
        super().__init__(initializer.key_dtype, initializer.value_dtype, name or "hash_table")
        if named_graph():
            return  # `tables_initializer` fills it
        in_place = getattr(initializer, "_needs_trace", True)
        with contextlib.nullcontext() if in_place else executing_on(None):
            self._initialize()

    def _create_resource(self) -> Tensor:
        return tables.static_op(key_dtype=self.key_dtype, value_dtype=self.value_dtype)

    def _initialize(self) -> None:
        self._initializer.initialize(self)

    @property
    def default_value(self) -> Tensor:
        return self._default_value


class StaticVocabularyTable(LookupTable):
    """Maps words or integers to ids, and hashes the unknown ones into buckets after those ids."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"`num_oov_buckets` must be positive, but is {num_oov_buckets}.")
        own = dtypes.string if initializer is None else initializer.key_dtype
        wanted = own if lookup_key_dtype is None else dtypes.as_dtype(lookup_key_dtype)
        if own not in (int64, dtypes.string) or not (wanted.is_integer or wanted is dtypes.string):
            raise TypeError(f"A vocabulary's keys are strings or int64, not {own!r}, {wanted!r}.")
        if initializer is not None:
            if own.is_integer != wanted.is_integer:
                raise TypeError(f"Keys of {wanted.name} cannot be looked up among {own.name}.")
            if initializer.value_dtype is not int64:
                raise TypeError(f"A vocabulary's ids are int64, not {initializer.value_dtype!r}.")
        self._table = None if initializer is None else StaticHashTable(initializer, -1)
        if self._table is not None:
            self._track_trackable(self._table, "_table")
        self._num_oov_buckets = num_oov_buckets
        super().__init__(wanted, int64, name or ("hash_table" if self._table else "hash_bucket"))

    def _create_resource(self) -> None:
        """Makes nothing, since the entries are the inner table's."""

    @property
    def resource_handle(self) -> Any:
        return self._table and self._table.resource_handle

    def size(self, name: str | None = None) -> Tensor:
        """Returns the number of ids, with the buckets."""
        known = convert_to_tensor(0, int64) if self._table is None else self._table.size()
        return known + self._num_oov_buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Returns each key's id. Keys may be dense, sparse or ragged."""
        return _on_values(keys, self._ids)

    def _ids(self, keys: Any) -> Tensor:
        keys = words = self._as_keys(keys)
        if self.key_dtype.is_integer:
            keys = casting.cast(keys, int64)
            words = numerals.as_string(keys)
        buckets = hashing.to_hash_bucket_fast(words, self._num_oov_buckets)
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return comparisons.select(comparisons.equal(ids, -1), buckets + self._table.size(), ids)


class _MutableTable(_HashTable):
    _attribute_name = "table"  # in a checkpoint's graph, for the keys and values together

    def __init__(
        self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str, checkpoint: bool
    ) -> None:
        self._default_value = lasting(default_value, value_dtype)
        self._checkpoint = checkpoint
        super().__init__(key_dtype, value_dtype, name)

    def _as_keys(self, keys: Any) -> Tensor:
        return convert_to_tensor(keys, self.key_dtype)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return dict(zip(("table-keys", "table-values"), self.export()))

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        keys, values = restored_tensors["table-keys"], restored_tensors["table-values"]
        tables.import_op(self.resource_handle, keys, values)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        """Gives the keys these values, whether or not they had any."""
        values = convert_to_tensor(values, self.value_dtype)
        tables.insert_op(self.resource_handle, self._as_keys(keys), values)
        return last_operation()

    def remove(self, keys: Any, name: str | None = None) -> Any:
        """Removes those of the keys that are there."""
        if isinstance(keys, Operand):
            keys = super()._as_keys(keys)
        tables.remove_op(self.resource_handle, self._as_keys(keys))
        return last_operation()


class MutableHashTable(_MutableTable):
    """A table that can change. Its values have the shape of `default_value`."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        types = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        if self._default_value.ndim == 0:
            return tables.mutable_op(**types)
        return tables.of_tensors_op(**types, value_shape=self._default_value.shape)

    def lookup(  # type: ignore[override]
        self, keys: Any, dynamic_default_values: Any = None, name: str | None = None
    ) -> Any:
        """Returns each key's value, or else a default: the table's, one given, or one a key."""
        if dynamic_default_values is None:
            return super().lookup(keys)
        default = convert_to_tensor(dynamic_default_values, self.value_dtype)
        return _on_values(keys, lambda dense: self._find(dense, default))


class DenseHashTable(_MutableTable):
    """A mutable table whose keys may be vectors. `export` gives all its buckets, free ones too."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._markers = lasting(empty_key, key_dtype), lasting(deleted_key, key_dtype)
        self._initial_num_buckets = initial_num_buckets
        super().__init__(key_dtype, value_dtype, default_value, name, checkpoint)

    def _create_resource(self) -> Tensor:
        return tables.dense_op(
            *self._markers,
            value_dtype=self.value_dtype,
            value_shape=self._default_value.shape,
            initial_num_buckets=self._initial_num_buckets,
        )

    insert_or_assign = _MutableTable.insert
    erase = _MutableTable.remove
