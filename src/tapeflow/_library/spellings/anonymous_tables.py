"""Tables that no name shares."""

from __future__ import annotations

from typing import Any

from tapeflow._core.dtypes import ANY, DType
from tapeflow._core.op import composed_op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._ops import tables

_SCALAR = TensorShape([])


@composed_op("AnonymousHashTable() -> table_handle: resource", stateful=True)
def _static(*, key_dtype: DType, value_dtype: DType) -> Tensor:
    return tables.static_op(key_dtype=key_dtype, value_dtype=value_dtype)


@composed_op("AnonymousMutableHashTable() -> table_handle: resource", stateful=True)
def _mutable(*, key_dtype: DType, value_dtype: DType) -> Tensor:
    return tables.mutable_op(key_dtype=key_dtype, value_dtype=value_dtype)


@composed_op("AnonymousMutableHashTableOfTensors() -> table_handle: resource", stateful=True)
def _of_tensors(*, key_dtype: DType, value_dtype: DType, value_shape: TensorShape = _SCALAR) -> Any:
    types = {"key_dtype": key_dtype, "value_dtype": value_dtype}
    return tables.of_tensors_op(**types, value_shape=value_shape)


@composed_op(
    "AnonymousMutableDenseHashTable(empty_key: key_dtype, deleted_key: key_dtype)"
    " -> table_handle: resource",
    key_dtype=ANY,
    stateful=True,
)
def _dense(
    *keys: Tensor,
    value_dtype: DType,
    value_shape: TensorShape = _SCALAR,
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> Tensor:
    room = {"initial_num_buckets": initial_num_buckets, "max_load_factor": max_load_factor}
    return tables.dense_op(*keys, value_dtype=value_dtype, value_shape=value_shape, **room)
