"""One level of a ragged tensor: how a run of values is cut into rows."""

from __future__ import annotations

import dataclasses
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    checks,
    comparisons,
    creation,
    gathering,
    joining,
    reductions,
    scans,
    segments,
    sizes,
    sorting,
)


def require(condition: Any, message: str) -> None:
    """Raises InvalidArgumentError, now or when the function runs, unless all of it holds."""
    condition = as_tensor(condition)
    if condition._value is None:
        checks.assert_op(reductions.reduce_all(condition), [message])
    elif not condition._value.all():
        raise errors.invalid(message)


def length_of(x: Tensor, dtype: DType, axis: int = 0) -> Tensor:
    """Returns the size of one of a dense tensor's axes."""
    known = x.shape[axis]
    return sizes.shape(x, dtype)[axis] if known is None else as_tensor(known, dtype)


def as_index(name: str, value: Any, rank: int, hint: DType = dtypes.int64) -> Tensor:
    """Returns an argument that describes rows as an integer tensor of this rank."""
    tensor = as_tensor(value, None if getattr(value, "dtype", None) == "int32" else hint)
    if tensor.dtype not in dtypes.INDICES:
        raise ValueError(f"`{name}` must have dtype int32 or int64, not {tensor.dtype.name}.")
    if tensor.ndim not in (None, rank):
        raise ValueError(f"`{name}` must have rank {rank}, but has shape {tensor.shape}.")
    if tensor.ndim is None:
        tensor.set_shape([None] * rank)
    return tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Partition:
    """Row `i` is `values[splits[i]:splits[i + 1]]`. A uniform partition also has a `width`."""

    splits: Tensor
    width: Tensor | None = None

    @classmethod
    def from_lengths(cls, lengths: Tensor) -> Partition:
        return cls(joining.concat([creation.zeros([1], lengths.dtype), scans.cumsum(lengths)], 0))

    @classmethod
    def from_ids(cls, ids: Tensor, count: Any) -> Partition:
        rows = creation.range(casting.cast(count, ids.dtype) + 1, dtype=ids.dtype)
        return cls(sorting.searchsorted(ids, rows, out_type=ids.dtype))

    @classmethod
    def uniform(cls, count: Tensor, width: Tensor) -> Partition:
        return cls(creation.range(count + 1, dtype=width.dtype) * width, width)

    @property
    def dtype(self) -> DType:
        return self.splits.dtype

    @property
    def known_count(self) -> int | None:
        size = self.splits.shape[0]
        return size and size - 1

    @property
    def known_width(self) -> int | None:
        return None if self.width is None or self.width._value is None else int(self.width._value)

    def count(self) -> Tensor:
        """Returns the number of rows."""
        known = self.known_count
        if known is None:
            return length_of(self.splits, self.dtype) - 1
        return as_tensor(known, self.dtype)

    def lengths(self) -> Tensor:
        return self.splits[1:] - self.splits[:-1]

    def longest(self) -> Tensor:
        if self.width is not None:
            return self.width
        return arithmetic.maximum(reductions.reduce_max(self.lengths()), 0)

    def ids(self) -> Tensor:
        """Returns each value's row."""
        places = creation.range(self.splits[-1], dtype=self.dtype)
        return sorting.searchsorted(self.splits[1:], places, "right", self.dtype)

    def offsets(self) -> Tensor:
        """Returns each value's position in its row."""
        return self.counting_from(creation.zeros_like(self.splits[1:]))

    def counting_from(self, starts: Tensor) -> Tensor:
        """Numbers the values of each row upwards from that row's start."""
        shifts = gathering.gather(starts - self.splits[:-1], self.ids())
        return creation.range(self.splits[-1], dtype=self.dtype) + shifts

    def astype(self, dtype: DType) -> Partition:
        if dtype is self.dtype:
            return self
        width = None if self.width is None else casting.cast(self.width, dtype)
        return Partition(casting.cast(self.splits, dtype), width)

    def require_same(self, other: Partition, message: str) -> None:
        if self.splits is not other.splits:
            require(self.count() == other.count(), message)
            require(self.splits == other.splits, message)


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """Returns the row of each value, given where the rows begin and end."""
    splits = as_index("splits", splits, 1)
    if splits.shape[0] == 0:
        raise ValueError("row_splits_to_segment_ids: `splits` must not be empty.")
    return casting.cast(Partition(splits).ids(), out_type or splits.dtype)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: str | None = None
) -> Tensor:
    """Returns where the rows begin and end, given the row of each value."""
    typed = [x.dtype for x in (segment_ids, num_segments) if isinstance(x, Tensor)]
    ids = casting.cast(as_index("segment_ids", segment_ids, 1), dtypes.int32)
    require(ids >= 0, "segment_ids_to_row_splits: `segment_ids` must not be negative.")
    if num_segments is None:
        num_segments = rows_needed(ids)
    count = as_index("num_segments", num_segments, 0)
    lengths = segments.unsorted_segment_sum(
        creation.ones_like(ids, out_type or (*typed, dtypes.int64)[0]),
        comparisons.select(ids < casting.cast(count, ids.dtype), ids, -1),
        count,
    )
    return Partition.from_lengths(lengths).splits


def rows_needed(ids: Tensor) -> Tensor:
    """Returns one more than the largest id, and 0 if there are none."""
    return arithmetic.maximum(reductions.reduce_max(ids), -1) + 1
