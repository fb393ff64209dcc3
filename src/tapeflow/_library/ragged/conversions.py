"""Between ragged tensors and dense or sparse ones."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import layout
from tapeflow._library.ragged.partition import Partition, as_index, length_of, require
from tapeflow._library.ragged.tensor import RaggedTensor
from tapeflow._library.sparse import SparseTensor
from tapeflow._ops import (
    arithmetic,
    casting,
    creation,
    gathering,
    joining,
    ragged,
    reductions,
    sizes,
)


def to_tensor(x: RaggedTensor, default_value: Any, shape: Any) -> Tensor:
    if default_value is None:
        default_value = creation.zeros((), x.dtype)
    splits, own = list(x.nested_row_splits), x.shape
    if isinstance(shape, TensorShape):
        shape = shape._dims
    if shape is None:
        shape = [None] * own.rank if own.rank else -1
    if isinstance(shape, (list, tuple)):
        if own.rank == len(shape):  # a uniform dimension keeps its size even with no rows
            shape = [mine if size is None else size for mine, size in zip(own, shape)]
        shape = [casting.cast(-1 if size is None else size, dtypes.int64) for size in shape]
    default = convert_to_tensor(default_value, x.dtype)
    kinds = ["ROW_SPLITS"] * len(splits)
    return ragged.to_tensor_op(shape, x.flat_values, default, splits, row_partition_types=kinds)


def to_sparse(x: RaggedTensor) -> SparseTensor:
    return SparseTensor(*ragged.to_sparse_op(x.nested_row_splits, x.flat_values))


def from_sparse(x: Any, dtype: DType) -> RaggedTensor:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"from_sparse: `st_input` must be a SparseTensor, not {x!r}.")
    if x.shape.rank not in (None, 2):
        raise ValueError(f"from_sparse: `st_input` must have rank 2, but has shape {x.shape}.")
    rows, columns = joining.unstack(casting.cast(x.indices, dtype), 2, axis=1)
    result = RaggedTensor.from_value_rowids(x.values, rows, x.dense_shape[0])
    require(
        columns == result._partition.offsets(),
        "from_sparse: the values of each row must fill its columns from 0 on, with no gaps.",
    )
    return result


def from_tensor(x: Tensor, lengths: Any, padding: Any, depth: int, dtype: DType) -> RaggedTensor:
    if lengths is not None and padding is not None:
        raise ValueError("from_tensor: give `lengths` or `padding`, but not both.")
    if not isinstance(depth, int):
        raise TypeError(f"from_tensor: `ragged_rank` must be an int, not {depth!r}.")
    is_nested = isinstance(lengths, (list, tuple)) and lengths and as_tensor(lengths[0]).ndim
    if is_nested:
        if depth not in (1, len(lengths)):
            raise ValueError(f"from_tensor: {len(lengths)} lengths, but `ragged_rank` is {depth}.")
        depth = len(lengths)
    if depth < 1 or (x.ndim is not None and x.ndim <= depth):
        raise ValueError(f"from_tensor: the shape {x.shape} has no `ragged_rank` of {depth}.")
    if is_nested:
        rows = from_tensor(x, lengths[0], None, 1, dtype)
        return (
            rows.with_values(from_tensor(rows.values, lengths[1:], None, 1, dtype))
            if depth > 1
            else rows
        )
    if depth > 1:
        rows = layout.partitioned(x, 1, dtype)
        return rows.with_values(from_tensor(rows.values, lengths, padding, depth - 1, dtype))
    rows = layout.partitioned(x, 1, dtype)
    if padding is not None:
        lengths = _unpadded_lengths(x, convert_to_tensor(padding, x.dtype), dtype)
    if lengths is None:
        return rows
    lengths = casting.cast(as_index("lengths", lengths, 1), dtype)
    require(length_of(lengths, dtype) == rows.nrows(), "from_tensor: each row needs one length.")
    width = length_of(x, dtype, 1)
    partition = Partition.from_lengths(arithmetic.minimum(arithmetic.maximum(lengths, 0), width))
    kept = partition.counting_from(rows.row_starts())
    return RaggedTensor(gathering.gather(rows.values, kept), partition)


def _unpadded_lengths(x: Tensor, padding: Tensor, dtype: DType) -> Tensor:
    if x.ndim is not None and padding.ndim not in (None, x.ndim - 2):
        raise ValueError(
            f"from_tensor: `padding` has shape {padding.shape}, but an item has {x.shape[2:]}."
        )
    is_value = reductions.reduce_any(x != padding, creation.range(2, sizes.rank(x)))
    ends = creation.range(1, length_of(x, dtype, 1) + 1, dtype=dtype)
    return reductions.reduce_max(casting.cast(is_value, dtype) * ends, 1)
