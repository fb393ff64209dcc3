"""Indexing and slicing a ragged tensor."""

from __future__ import annotations

from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import layout
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.selection import take
from tapeflow._library.ragged.tensor import RaggedTensor, positive_axis
from tapeflow._ops import arithmetic, casting, comparisons, creation, ragged

_ALL = slice(None)


def getitem(x: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, (list, tuple)) else [key]
    dots = [index for index, item in enumerate(keys) if item is Ellipsis]
    used = sum(item is not None for item in keys) - len(dots)
    rank = x.shape.rank
    if rank is not None and used > rank:
        raise IndexError(f"{used} indices are too many for a ragged tensor of rank {rank}.")
    if len(dots) > 1 or (dots and rank is None):
        raise ValueError("A ragged tensor takes one `...`, and only if its rank is known.")
    if dots:
        keys[dots[0] : dots[0] + 1] = [_ALL] * (rank - used)
    return _subscript(x, keys)


def _subscript(x: Any, keys: list[Any]) -> Any:
    if all(map(_is_all, keys)):
        return x
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)]
    key, *rest = keys
    if key is None:
        return layout.expand_dims(_subscript(x, rest), 0)
    if isinstance(key, slice):
        return _within_rows(_some_rows(x, key), rest)
    index = _as_integer(key, x.row_splits.dtype)
    count = x._partition.known_count
    if count is not None and index._value is not None and not -count <= index._value < count:
        raise IndexError(f"Row {index._value} is out of range for {count} rows.")
    row = slice(x.row_starts()[index], x.row_limits()[index])
    return _subscript(_some_rows(x.values, row), rest)


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key.start is key.stop is key.step is None


def _as_integer(key: Any, dtype: DType) -> Tensor:
    index = as_tensor(key)
    if not index.dtype.is_integer or index.ndim:
        raise TypeError(f"An index must be an integer, a slice, `...` or None, not {key!r}.")
    return casting.cast(index, dtype)


def _some_rows(x: Any, key: slice) -> Any:
    if not isinstance(x, RaggedTensor):
        return x[key]
    if _is_all(key):
        return x
    if key.step is not None:
        return take(x, creation.range(x.nrows())[key])
    # Neighbouring rows share one run of values, which needs no copy.
    start, stop, _ = _bounds(key, x.nrows())
    splits = x.row_splits[start : arithmetic.maximum(start, stop) + 1]
    values = _some_rows(x.values, slice(splits[0], splits[-1]))
    return RaggedTensor(values, Partition(splits - splits[0], x.uniform_row_length))


def _bounds(key: slice, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `slice.indices`, for each of the lengths."""
    step = _as_integer(1 if key.step is None else key.step, lengths.dtype)
    back = casting.cast(step < 0, lengths.dtype)
    low, high = creation.zeros_like(lengths) - back, lengths - back

    def clipped(index: Any, forwards: Tensor, backwards: Tensor) -> Tensor:
        if index is None:
            return comparisons.select(step < 0, backwards, forwards)
        index = _as_integer(index, lengths.dtype)
        index = comparisons.select(index < 0, index + lengths, index)
        return arithmetic.minimum(arithmetic.maximum(index, low), high)

    return clipped(key.start, low, high), clipped(key.stop, high, low), step


def _within_rows(x: RaggedTensor, keys: list[Any]) -> Any:
    """Applies the keys to every row."""
    if not keys:
        return x
    key, *rest = keys
    rows = x._partition
    if key is None:
        return layout.expand_dims(_within_rows(x, rest), 1)
    if _is_all(key):
        return RaggedTensor(_subscript(x.values, keys), rows)
    if isinstance(key, slice):
        start, stop, step = _bounds(key, rows.lengths())
        starts = x.row_starts()
        splits, places = ragged.range_op(starts + start, starts + stop, step, Tsplits=rows.dtype)
        width = None
        if rows.width is not None:
            start, stop, step = _bounds(key, rows.width)
            width = arithmetic.maximum(-((start - stop) // step), 0)
        values = _subscript(take(x.values, places), [_ALL, *rest])
        return RaggedTensor(values, Partition(splits, width))
    if rows.width is None:
        raise ValueError(
            "Cannot index into an inner ragged dimension, since some rows may be too short. "
            "Use a slice, such as `x[:, :1]`."
        )
    index = _as_integer(key, rows.dtype)
    require((index >= -rows.width) & (index < rows.width), "An index lies outside the rows.")
    return _subscript(take(x.values, x.row_starts() + index % rows.width), [_ALL, *rest])


def reverse(tensor: RaggedTensor, axis: Any, name: str | None = None) -> Any:
    axes = as_tensor(axis)._value
    if axes is None or axes.ndim != 1:
        raise TypeError("reverse: `axis` must be a list of integers that is known while tracing.")
    flipped = {positive_axis(each, tensor.shape.rank) for each in axes}
    steps = (-1 if each in flipped else None for each in range(max(flipped, default=-1) + 1))
    return _subscript(tensor, [slice(None, None, step) for step in steps])


def split(
    value: RaggedTensor, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: Any = None
) -> list[Any]:
    axis, dtype = positive_axis(axis, value.shape.rank), value.row_splits.dtype
    if 0 < axis <= value.ragged_rank and value._partitions[axis - 1].width is None:
        raise ValueError(f"split: axis {axis} is ragged.")
    total, counts = value.bounding_shape(axis), casting.cast(num_or_size_splits, dtype)
    if counts.ndim == 0:
        counts = creation.fill([int(num_or_size_splits)], total // counts)
    ends = Partition.from_lengths(counts).splits
    require((counts >= 0) & (ends[-1] == total), "split: the parts do not add up to the axis.")
    parts = (slice(ends[i], ends[i + 1]) for i in range(len(counts) if num is None else num))
    return [_subscript(value, [*[_ALL] * axis, part]) for part in parts]
