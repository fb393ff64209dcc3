"""The ops that make, fill, read and change hash tables."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import Op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import handles
from tapeflow._ops.table_storage import DenseTable, StaticTable, Table, require_dtype

_SCALAR = TensorShape([])


def table_op(signature: str, shape: Callable[..., Any], **options: Any) -> Callable[[Any], Op]:
    def declare(kernel: Any) -> Op:
        made = Op(signature, kernel, stateful=True, differentiable=False, **options)
        made.shape(shape)
        return made

    return declare


def no_outputs(*inputs: Tensor, **attrs: Any) -> list[Dims]:
    return []


def _creation(start: str, **types: Any) -> Callable[[Any], Op]:
    # Eagerly there are no nodes to share a table by name, and each call makes its own.
    return table_op(
        f"{start} -> table_handle: resource",
        lambda *_, **__: handles.OUTLINE,
        hints={"use_node_name_sharing": False},
        **types,
    )


@_creation("HashTableV2()")
def static_op(
    *, container: str = "", shared_name: str = "", key_dtype: DType, value_dtype: DType
) -> Array:
    return StaticTable(key_dtype, value_dtype, _SCALAR).handle(container, shared_name)


@_creation("MutableHashTableV2()")
def mutable_op(
    *, container: str = "", shared_name: str = "", key_dtype: DType, value_dtype: DType
) -> Array:
    return Table(key_dtype, value_dtype, _SCALAR).handle(container, shared_name)


@_creation("MutableHashTableOfTensorsV2()")
def of_tensors_op(
    *,
    container: str = "",
    shared_name: str = "",
    key_dtype: DType,
    value_dtype: DType,
    value_shape: TensorShape = _SCALAR,
) -> Array:
    return Table(key_dtype, value_dtype, value_shape).handle(container, shared_name)


@_creation("MutableDenseHashTableV2(empty_key: key_dtype, deleted_key: key_dtype)", key_dtype=ANY)
def dense_op(
    empty_key: Array,
    deleted_key: Array,
    *,
    container: str = "",
    shared_name: str = "",
    value_dtype: DType,
    value_shape: TensorShape = _SCALAR,
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> Array:
    types = dtypes.BY_NUMPY[empty_key.dtype], value_dtype, value_shape
    table = DenseTable((empty_key, deleted_key), initial_num_buckets, max_load_factor, *types)
    return table.handle(container, shared_name)


def _table_behind(handle: Tensor) -> Table | None:
    table = None if handle._value is None else handle._value.item()
    return table if isinstance(table, Table) else None


def _found_shape(table_handle: Tensor, keys: Tensor, default_value: Tensor) -> Dims:
    table, dims = _table_behind(table_handle), keys._dims
    if table is None or dims is None:
        return None
    return dims[: len(dims) - len(table.key_shape)] + table.value_shape


def _exported_shapes(table_handle: Tensor, **_: Any) -> list[Dims]:
    table = _table_behind(table_handle)
    if table is None:
        return [None, None]
    if isinstance(table, DenseTable):
        return [(None, math.prod(shape)) for shape in (table.key_shape, table.value_shape)]
    return [(None,), (None, *table.value_shape)]


@table_op(
    "LookupTableFindV2(table_handle: resource, keys: Tin, default_value: Tout) -> values: Tout",
    _found_shape,
    Tin=ANY,
    Tout=ANY,
)
def find_op(table_handle: Array, keys: Array, default_value: Array) -> Array:
    return Table.behind("LookupTableFindV2", table_handle).find(keys, default_value)


def _update(name: str, method: str, key: str = "Tin", value: str = "Tout") -> Op:
    signature = f"{name}(table_handle: resource, keys: {key}, values: {value})"

    @table_op(signature, no_outputs, **{key: ANY, value: ANY})
    def update(table_handle: Array, keys: Array, values: Array) -> None:
        getattr(Table.behind(name, table_handle), method)(keys, values)

    return update


insert_op = _update("LookupTableInsertV2", "insert")
import_op = _update("LookupTableImportV2", "fill")
initialize_op = _update("InitializeTableV2", "fill", "Tkey", "Tval")


@table_op("LookupTableRemoveV2(table_handle: resource, keys: Tin)", no_outputs, Tin=ANY)
def remove_op(table_handle: Array, keys: Array) -> None:
    Table.behind("LookupTableRemoveV2", table_handle).remove(keys)


@table_op("LookupTableSizeV2(table_handle: resource) -> size: int64", lambda _: ())
def size_op(table_handle: Array) -> int:
    return len(Table.behind("LookupTableSizeV2", table_handle).entries)


@table_op(
    "LookupTableExportV2(table_handle: resource) -> keys: Tkeys, values: Tvalues", _exported_shapes
)
def export_op(table_handle: Array, *, Tkeys: DType, Tvalues: DType) -> tuple[Array, Array]:
    keys, values = Table.behind("LookupTableExportV2", table_handle).export()
    require_dtype("keys", keys, Tkeys)
    require_dtype("values", values, Tvalues)
    return keys, values
