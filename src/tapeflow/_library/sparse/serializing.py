"""Sparse tensors as strings: a serialized TensorProto each for indices, values and shape."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library.sparse.tensor import SparseTensor, as_sparse
from tapeflow._ops import serialization


def serialize_sparse(sp_input: Any, out_type: Any = dtypes.string, name: Any = None) -> Tensor:
    """Returns three strings."""
    parts = as_sparse("serialize_sparse", sp_input)._parts
    return serialization.serialize_sparse_op(*parts, out_type=out_type)


def serialize_many_sparse(sp_input: Any, out_type: Any = dtypes.string, name: Any = None) -> Tensor:
    """Returns three strings for each slice along the first axis."""
    parts = as_sparse("serialize_many_sparse", sp_input)._parts
    return serialization.serialize_many_sparse_op(*parts, out_type=out_type)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: Any = None
) -> SparseTensor:
    """Stacks serialized sparse tensors, in a shape that holds them all. `rank` is the result's."""
    indices, values, shape = serialization.deserialize_many_sparse_op(
        serialized_sparse, dtype=dtype
    )
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)
