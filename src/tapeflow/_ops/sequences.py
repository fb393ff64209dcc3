"""For kernels that work on Python sequences: to and from the parts of sparse and ragged tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.tensor import Array, Dims

Sparse = tuple[Array, Array, Array]  # indices, values and dense shape


def sparse_dims(rank: int | None) -> list[Dims]:
    """Returns the shapes of a sparse tensor's three parts."""
    return [(None, rank), (None,), (rank,)]


def splits_of(lengths: Array) -> Array:
    """Returns where each row starts, and where the last one ends."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=splits[1:])
    return splits


def check_splits(op_name: str, splits: Array, count: int) -> None:
    """Refuses row splits that do not cut up `count` values."""
    is_vector = splits.ndim == 1 and splits.size > 0
    if not is_vector or splits[0] or splits[-1] != count or (splits[1:] < splits[:-1]).any():
        raise errors.invalid(
            f"{op_name}: row splits must rise from 0 to the number of values, {count}, "
            f"but are {splits}."
        )


def cut(op_name: str, values: Any, splits: Array) -> list[Any]:
    """Returns the rows of a ragged tensor, as slices of `values`."""
    check_splits(op_name, splits, len(values))
    return [values[start:end] for start, end in itertools.pairwise(splits.tolist())]


def layout(lengths: Array) -> tuple[Array, Array]:
    """Returns the indices and shape of a sparse matrix whose rows hold so many leading elements."""
    splits = splits_of(lengths)
    indices = np.empty((splits[-1], 2), np.int64)
    indices[:, 0] = np.arange(len(lengths)).repeat(lengths)
    indices[:, 1] = np.arange(len(indices)) - splits[:-1].repeat(lengths)
    return indices, np.array([len(lengths), lengths.max(initial=0)])


def to_sparse(rows: Sequence[Sequence[Any]], dtype: Any) -> Sparse:
    """Returns a sparse matrix with these rows."""
    indices, shape = layout(np.fromiter(map(len, rows), np.int64, len(rows)))
    return indices, np.fromiter(itertools.chain.from_iterable(rows), dtype, len(indices)), shape


def from_sparse(
    op_name: str, indices: Array, values: Array, shape: Array, *, check_order: bool = False
) -> dict[tuple[int, ...], list[Any]]:
    """Returns the values along the last axis, for each index of the other axes that has some."""
    if values.ndim != 1 or shape.ndim != 1 or indices.shape != (len(values), len(shape)):
        raise errors.invalid(
            f"{op_name}: indices, values and a dense shape of the shapes {list(indices.shape)}, "
            f"{list(values.shape)} and {list(shape.shape)} do not make a sparse tensor."
        )
    if len(shape) < 2 or (shape < 0).any():
        raise errors.invalid(f"{op_name}: needs a rank of at least 2, but a shape is {shape}.")
    checked = slice(None if check_order else -1)
    outside = ((indices < 0) | (indices >= shape))[:, checked].any(1)
    if outside.any():
        raise errors.invalid(f"{op_name}: the index {indices[outside][0]} is outside {shape}.")
    places = indices.tolist()
    if check_order:
        for before, after in itertools.pairwise(places):
            if after <= before:
                raise errors.invalid(
                    f"{op_name}: the index {after} is repeated or out of order. "
                    "tf.sparse.reorder sorts a sparse tensor."
                )
    rows: dict[tuple[int, ...], list[Any]] = {}
    for place, value in zip(places, values.tolist()):
        rows.setdefault(tuple(place[:-1]), []).append(value)
    return rows


def from_dense(array: Array) -> dict[tuple[int, ...], list[Any]]:
    """As `from_sparse`, for a dense array."""
    rows = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]).tolist()
    return dict(zip(np.ndindex(array.shape[:-1]), rows))
