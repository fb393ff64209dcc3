"""A feature's flat values, laid out as the parsing ops return them: dense, sparse or ragged."""

from __future__ import annotations

import math

import numpy as np

from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Array
from tapeflow._protos.example_columns import BadExampleError, Column, text_of


def splits(counts: Array) -> Array:
    found = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=found[1:])
    return found


def _coordinates(counts: Array) -> tuple[Array, Array]:
    """Returns each value's row, and its place in that row."""
    rows = np.arange(len(counts)).repeat(counts)
    return rows, np.arange(len(rows)) - splits(counts)[rows]


def _longest(counts: Array) -> int:
    return max(counts.tolist(), default=0)


def _padded(values: Array, counts: Array, padding: Array) -> Array:
    """Returns a row for each count, filled with the first axis of `values` and then padded."""
    shape = (len(counts), _longest(counts), *values.shape[1:])
    if shape[0] * shape[1] == len(values):
        return values.reshape(shape)
    result = np.full(shape, padding, values.dtype)
    result[np.arange(shape[1]) < counts[:, None]] = values
    return result


def _refuse_counts(wrong: Array, column: Column, key: bytes, shape: TensorShape) -> None:
    if np.count_nonzero(wrong):
        index = int(wrong.argmax())
        raise BadExampleError(
            index,
            f"the feature '{text_of(key)}' has {column.counts[index]} values, which do not fit "
            f"the shape {list(shape)}",
        )


def dense(column: Column, key: bytes, shape: TensorShape, default: Array) -> Array:
    """Returns a row for each example. If its length is open, `default` pads it."""
    values, counts, present = column
    dims: tuple[int, ...] = shape._dims  # type: ignore[assignment]
    if dims and dims[0] is None:
        stride = math.prod(dims[1:])
        steps, extra = np.divmod(counts, stride) if stride else (0 * counts, counts)
        _refuse_counts(extra != 0, column, key, shape)
        return _padded(values.reshape(steps.sum(), *dims[1:]), steps, default.reshape(()))
    size = math.prod(dims)
    if size and counts.tolist().count(size) == len(counts):
        return values.reshape(len(counts), *dims)
    found = np.count_nonzero(present)
    _refuse_counts(counts != present * size, column, key, shape)
    values = values.reshape(found, *dims)
    if found == len(counts):
        return values
    if not default.size:
        problem = f"the feature '{text_of(key)}' is required but could not be found"
        raise BadExampleError(int(present.argmin()), f"{problem}, and has no `default_value`")
    result = np.empty((len(counts), *dims), values.dtype)
    result[...] = default
    result[present] = values
    return result


def sparse(column: Column, is_batch: bool) -> tuple[Array, Array, Array]:
    """Returns a sparse tensor's indices, values and shape."""
    values, counts, _ = column
    if not is_batch:
        return np.arange(len(values))[:, None], values, counts
    return np.array(_coordinates(counts)).T, values, np.array([len(counts), _longest(counts)])


def dense_steps(
    lists: Column, key: bytes, dtype: DType, shape: TensorShape, may_be_missing: bool
) -> Array:
    """Returns a row of steps for each example, padded with zeros or empty strings."""
    steps: Column = lists.values
    if not (may_be_missing or lists.present.all()):
        problem = f"the feature list '{text_of(key)}' is required but could not be found"
        raise BadExampleError(int(lists.present.argmin()), f"{problem}. Set `allow_missing`")
    try:
        _refuse_counts(steps.counts != shape.num_elements(), steps, key, shape)
    except BadExampleError as error:
        example = int(lists.counts.cumsum().searchsorted(error.index, "right"))
        raise BadExampleError(example, error.problem) from None
    zero = np.array(b"" if dtype.name == "string" else 0, dtype._numpy)
    return _padded(steps.values.reshape(len(steps.counts), *shape), lists.counts, zero)


def sparse_steps(lists: Column, is_batch: bool) -> tuple[Array, Array, Array]:
    """As `sparse`, with an axis for the steps."""
    steps: Column = lists.values
    (examples, times), (step, places) = _coordinates(lists.counts), _coordinates(steps.counts)
    axes = [examples[step], times[step], places][not is_batch :]
    shape = [len(lists.counts), _longest(lists.counts), _longest(steps.counts)][not is_batch :]
    return np.array(axes).T, steps.values, np.array(shape)
