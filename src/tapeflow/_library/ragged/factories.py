"""The class methods that make a ragged tensor from values and a description of their rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import (
    Partition,
    as_index,
    length_of,
    require,
    rows_needed,
)
from tapeflow._ops import arithmetic, casting, creation, joining


class Factories:
    """With `validate`, rows that do not cover the values exactly raise InvalidArgumentError."""

    def __init__(self, values: Any, partition: Partition) -> None:
        self._values, self._partition = values, partition

    @classmethod
    def _accept(cls, values: Any, name: str, rows: Any, rank: int = 1) -> tuple[Any, Tensor]:
        """Returns the values and the description of their rows, in one dtype at every level."""
        if isinstance(values, Factories):
            dtype = values._partition.dtype
            rows = as_index(name, rows, rank, dtype)
            if rows.dtype is not dtype:
                raise ValueError(
                    f"`{name}` has dtype {rows.dtype.name}, but the row splits of `values` have "
                    f"dtype {dtype.name}. Use `with_row_splits_dtype`."
                )
            return values, rows
        values = as_tensor(values)
        if values.ndim == 0:
            raise ValueError("A ragged tensor's `values` must have a rank of at least 1.")
        return values, as_index(name, rows, rank)

    @classmethod
    def _checked(cls, values: Any, partition: Partition, name: str, validate: bool) -> Any:
        if not isinstance(validate, bool):
            raise TypeError(f"`validate` must be True or False, not {validate!r}.")
        if validate:
            splits, problem = partition.splits, f"`{name}` does not form a valid RaggedTensor:"
            require(splits[0] == 0, f"{problem} the first row must start at 0.")
            require(splits[1:] >= splits[:-1], f"{problem} a row has a negative length.")
            require(
                splits[-1] == _count(values, splits.dtype),
                f"{problem} the last row must end where `values` does.",
            )
        return cls(values, partition)

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Returns the rows `values[row_splits[i]:row_splits[i + 1]]`."""
        values, splits = cls._accept(values, "row_splits", row_splits)
        if splits.shape[0] == 0:
            raise ValueError("`row_splits` must not be empty: with no rows it is [0].")
        return cls._checked(values, Partition(splits), "row_splits", validate)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Returns `values` cut into rows of these lengths."""
        values, lengths = cls._accept(values, "row_lengths", row_lengths)
        return cls._checked(values, Partition.from_lengths(lengths), "row_lengths", validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Returns `values` cut into rows that start at these positions."""
        values, starts = cls._accept(values, "row_starts", row_starts)
        splits = joining.concat([starts, [_count(values, starts.dtype)]], 0)
        return cls._checked(values, Partition(splits), "row_starts", validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True
    ) -> Any:
        """Returns `values` cut into rows that end before these positions."""
        values, limits = cls._accept(values, "row_limits", row_limits)
        splits = joining.concat([creation.zeros([1], limits.dtype), limits], 0)
        return cls._checked(values, Partition(splits), "row_limits", validate)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """Puts each value in the row that its id names. `nrows` allows for empty last rows."""
        values, ids = cls._accept(values, "value_rowids", value_rowids)
        if not ids.shape[:1].is_compatible_with(values.shape[:1]):
            raise ValueError(f"There are {ids.shape[0]} row ids for {values.shape[0]} values.")
        needed = rows_needed(ids)
        count = needed if nrows is None else casting.cast(as_index("nrows", nrows, 0), ids.dtype)
        if count._value is not None and needed._value is not None and count._value < needed._value:
            raise ValueError(f"`nrows` is {count._value}, but the ids need {needed._value} rows.")
        if validate:
            problem = "`value_rowids` must be sorted, and lie between 0 and `nrows`."
            require(ids[1:] >= ids[:-1], problem)
            require((ids >= 0) & (ids < count), problem)
        return cls._checked(values, Partition.from_ids(ids, count), "value_rowids", validate)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: str | None = None,
    ) -> Any:
        """Returns rows of one length, which the shape then shows."""
        values, width = cls._accept(values, "uniform_row_length", uniform_row_length, 0)
        if validate:
            require(width >= 0, "`uniform_row_length` must not be negative.")
        if nrows is None:
            count = _count(values, width.dtype) // arithmetic.maximum(width, 1)
        else:
            count = casting.cast(as_index("nrows", nrows, 0), width.dtype)
        return cls._checked(values, Partition.uniform(count, width), "uniform_row_length", validate)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        """Applies `from_row_splits` for each level, of which the first is the outermost."""
        for splits in _inside_out("nested_row_splits", nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, validate=validate)
        return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        """Applies `from_row_lengths` for each level, of which the first is the outermost."""
        for lengths in _inside_out("nested_row_lengths", nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, validate=validate)
        return flat_values

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Any:
        """Applies `from_value_rowids` for each level, of which the first is the outermost."""
        levels = _inside_out("nested_value_rowids", nested_value_rowids)
        counts = [None] * len(levels) if nested_nrows is None else nested_nrows
        if len(_inside_out("nested_nrows", counts)) != len(levels):
            raise ValueError("`nested_nrows` and `nested_value_rowids` must have the same length.")
        for ids, count in zip(levels, reversed(counts)):
            flat_values = cls.from_value_rowids(flat_values, ids, count, validate=validate)
        return flat_values

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> Any:
        """Returns a tensor's rows: whole, cut to `lengths`, or without `padding` at their ends."""
        from tapeflow._library.ragged import conversions

        dtype = dtypes.as_dtype(row_splits_dtype)
        return conversions.from_tensor(as_tensor(tensor), lengths, padding, ragged_rank, dtype)

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: str | None = None, row_splits_dtype: Any = dtypes.int64
    ) -> Any:
        """Returns the rows of a sparse matrix, in which each row's values start at column 0."""
        from tapeflow._library.ragged import conversions

        return conversions.from_sparse(st_input, dtypes.as_dtype(row_splits_dtype))


def _count(values: Any, dtype: dtypes.DType) -> Tensor:
    return values._partition.count() if isinstance(values, Factories) else length_of(values, dtype)


def _inside_out(name: str, levels: Any) -> Sequence[Any]:
    if isinstance(levels, Tensor):
        raise TypeError(f"`{name}` must be a list of tensors, not one tensor.")
    return list(levels)[::-1]
