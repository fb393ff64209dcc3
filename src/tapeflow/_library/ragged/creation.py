"""Ragged tensors from Python lists and from ranges."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tapeflow._core import conversion, dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import EagerTensor
from tapeflow._library.ragged.partition import Partition
from tapeflow._library.ragged.tensor import RaggedTensor, nested
from tapeflow._ops import casting, ragged


def _is_row(item: Any) -> bool:
    return isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) > 0


def _levels(pylist: Any) -> tuple[list[list[int]], list[Any]]:
    """Returns the lengths of the lists at each depth, and the scalars below them."""
    lengths: list[list[int]] = []
    level = [pylist]
    while level:
        # Only an array's type leaves open whether it is a row.
        kinds = set(map(type, level))
        if all(issubclass(kind, (int, float, complex, str, bytes, np.generic)) for kind in kinds):
            break
        level = [x.numpy() if isinstance(x, EagerTensor) else x for x in level]
        are_rows = set(map(_is_row, level))
        if are_rows == {False}:
            break
        if False in are_rows:
            raise ValueError("ragged.constant: all scalars must be nested equally deep.")
        lengths.append(list(map(len, level)))
        level = list(itertools.chain.from_iterable(level))
    return lengths, level


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """Returns nested lists as a ragged tensor, or as a dense one if they have no ragged level.

    All axes but the first are ragged, unless `ragged_rank` or `inner_shape` says otherwise.
    """
    if isinstance(pylist, RaggedTensor):
        raise TypeError("ragged.constant: `pylist` must be nested lists, not a RaggedTensor.")
    lengths, scalars = _levels(pylist)
    if ragged_rank is None:
        ragged_rank = max(len(lengths) - 1 - len(inner_shape or ()), 0)
    if ragged_rank < 0 or (scalars and ragged_rank >= max(len(lengths), 1)):
        raise ValueError(
            f"ragged.constant: lists {len(lengths)} deep have no `ragged_rank` {ragged_rank}."
        )
    lengths += [[]] * (ragged_rank + 1 - len(lengths)) if lengths else []
    inner = [set(level) for level in lengths[ragged_rank + 1 :]]
    shape = tuple(map(max, inner)) if inner_shape is None else tuple(inner_shape)
    is_short = bool(scalars) and len(inner) < len(shape)
    if is_short or inner != [{size} for size in shape[: len(inner)]]:
        raise ValueError(
            f"ragged.constant: below {ragged_rank} ragged dimensions, every item must have the "
            f"shape {shape}."
        )
    count = [sum(level) for level in lengths[ragged_rank : ragged_rank + 1]]
    values = conversion.constant(scalars, dtype, [*count, *shape])
    kind = dtypes.as_dtype(row_splits_dtype)
    splits = (as_tensor(ragged.splits_of(level), kind) for level in lengths[1 : ragged_rank + 1])
    return nested(values, list(map(Partition, splits)))


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """Returns a row `range(starts[i], limits[i], deltas[i])` for each i. Scalars broadcast."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [conversion.convert_to_tensor(x, dtype) for x in given]
    order = [dtypes.int32, dtypes.int64, dtypes.bfloat16, dtypes.float32, dtypes.float64]
    widest = max((x.dtype for x in bounds), key=lambda kind: (*order, kind).index(kind))
    bounds = [casting.cast(x, widest) for x in bounds]
    splits, values = ragged.range_op(*bounds, Tsplits=row_splits_dtype)
    return RaggedTensor(values, Partition(splits))
