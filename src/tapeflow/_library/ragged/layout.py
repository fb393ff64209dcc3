"""Changing a ragged tensor's axes while its values stay in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import Partition, length_of, require
from tapeflow._library.ragged.tensor import RaggedTensor, positive_axis
from tapeflow._ops import gathering, lengths, reshaping, sizes


def depth_of(x: Any) -> int:
    return x.ragged_rank if isinstance(x, RaggedTensor) else 0


def row_count(x: Any, dtype: DType) -> Tensor:
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else length_of(x, dtype)


def splits_dtype(items: Sequence[Any]) -> DType:
    """Returns the dtype for the row splits of a result: int32 only if all that have any use it."""
    found = {x.row_splits.dtype for x in items if isinstance(x, RaggedTensor)}
    return found.pop() if len(found) == 1 else dtypes.int64


def partitioned(x: Any, depth: int, dtype: DType) -> Any:
    """Returns `x` with at least `depth` levels of rows. Those that are added are uniform."""
    if isinstance(x, RaggedTensor):
        return RaggedTensor(partitioned(x.values, depth - 1, dtype), x._partition.astype(dtype))
    if depth <= 0:
        return x
    partition = Partition.uniform(length_of(x, dtype), length_of(x, dtype, 1))
    return RaggedTensor(partitioned(merged(x, 0, 1), depth - 1, dtype), partition)


def loosened(x: Any) -> Any:
    """Returns `x` with its uniform partitions made ragged, as TensorFlow leaves some results."""
    return RaggedTensor(loosened(x.values), Partition(x.row_splits)) if depth_of(x) else x


def merged(x: Any, outer: int, inner: int) -> Any:
    """Returns `x` with the axes from `outer` to `inner` flattened into one."""
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        shape = sizes.dims(x)
        size = sizes.count(shape[outer : inner + 1])
        return reshaping.reshape(x, lengths.spliced(shape, outer, inner + 1, [size]))
    if outer == 0:
        return merged(x.values, 0, inner - 1)
    if outer > 1:
        return RaggedTensor(merged(x.values, outer - 1, inner - 1), x._partition)
    above = x._partition
    rows = partitioned(x.values, 1, above.dtype)
    below = rows._partition
    width = None if above.width is None or below.width is None else above.width * below.width
    partition = Partition(gathering.gather(below.splits, above.splits), width)
    return merged(RaggedTensor(rows.values, partition), 1, inner - 1)


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Any:
    if not isinstance(input, RaggedTensor):
        return reshaping.expand_dims(input, axis)
    rank, count = input.shape.rank, input.nrows()
    axis, one = positive_axis(axis, rank and rank + 1), as_tensor(1, count.dtype)
    if axis > 1:
        return RaggedTensor(expand_dims(input.values, axis - 1), input._partition)
    partition = Partition.uniform(count, one) if axis else Partition.uniform(one, count)
    return RaggedTensor(input, partition)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Any:
    if axis is None:
        raise ValueError("squeeze: a ragged tensor needs an `axis`.")
    rank = input.shape.rank
    axes = axis if isinstance(axis, (list, tuple)) else [axis]
    for each in sorted({positive_axis(each, rank) for each in axes}, reverse=True):
        input = _squeezed(input, each)
    return input


def _squeezed(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return reshaping.squeeze(x, [axis])
    if axis > 1:
        return RaggedTensor(_squeezed(x.values, axis - 1), x._partition)
    require(x.row_lengths(axis) == 1, "squeeze: an axis to remove must have size 1 in every row.")
    return x.values
