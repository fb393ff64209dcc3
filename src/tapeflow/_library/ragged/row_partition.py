"""`tf.experimental.RowPartition`: the rows of a ragged tensor, without its values."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import convert_to_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import Partition, as_index
from tapeflow._library.ragged.tensor import RaggedTensor
from tapeflow._ops import creation, reductions


def _index(name: str, value: Any, rank: int, dtype: Any, hint: Any) -> Tensor:
    value = value if dtype is None else convert_to_tensor(value, dtype)
    return as_index(name, value, rank, dtypes.as_dtype(hint or dtypes.int64))


def _nothing(count: Any) -> Tensor:
    """Returns values that take no memory, so that a ragged tensor can check the rows."""
    return creation.zeros([count, 0])


def _last(x: Tensor) -> Tensor:
    return reductions.reduce_sum(x[-1:])  # 0 if there is none


class RowPartition:
    """How a run of values is cut into rows. The class methods make one."""

    def __init__(self, rows: Partition) -> None:
        self._rows = rows

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        splits = _index("row_splits", row_splits, 1, dtype, dtype_hint)
        rows = RaggedTensor.from_row_splits(_nothing(_last(splits)), splits, validate=validate)
        return cls(rows._partition)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        lengths = _index("row_lengths", row_lengths, 1, dtype, dtype_hint)
        return cls.from_row_splits(Partition.from_lengths(lengths).splits, validate)

    @classmethod
    def from_row_starts(
        cls,
        row_starts: Any,
        nvals: Any,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        starts = _index("row_starts", row_starts, 1, dtype, dtype_hint)
        rows = RaggedTensor.from_row_starts(_nothing(nvals), starts, validate=validate)
        return cls(rows._partition)

    @classmethod
    def from_row_limits(
        cls, row_limits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        limits = _index("row_limits", row_limits, 1, dtype, dtype_hint)
        rows = RaggedTensor.from_row_limits(_nothing(_last(limits)), limits, validate=validate)
        return cls(rows._partition)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        ids = _index("value_rowids", value_rowids, 1, dtype, dtype_hint)
        return cls(RaggedTensor.from_value_rowids(ids, ids, nrows, validate=validate)._partition)

    @classmethod
    def from_uniform_row_length(
        cls,
        uniform_row_length: Any,
        nvals: Any = None,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        if nvals is None and nrows is None:
            raise ValueError("from_uniform_row_length needs `nvals` or `nrows`.")
        width = _index("uniform_row_length", uniform_row_length, 0, dtype, dtype_hint)
        values = _nothing(width * nrows if nvals is None else nvals)
        return cls(RaggedTensor.from_uniform_row_length(values, width, nrows, validate)._partition)

    @property
    def dtype(self) -> dtypes.DType:
        return self._rows.dtype

    @property
    def static_nrows(self) -> int | None:
        return self._rows.known_count

    @property
    def static_nvals(self) -> int | None:
        splits = self._rows.splits._value
        return None if splits is None else int(splits[-1])

    @property
    def static_uniform_row_length(self) -> int | None:
        return self._rows.known_width

    def row_splits(self) -> Tensor:
        return self._rows.splits

    def row_starts(self) -> Tensor:
        return self._rows.splits[:-1]

    def row_limits(self) -> Tensor:
        return self._rows.splits[1:]

    def row_lengths(self) -> Tensor:
        return self._rows.lengths()

    def value_rowids(self) -> Tensor:
        return self._rows.ids()

    def offsets_in_rows(self) -> Tensor:
        return self._rows.offsets()

    def nrows(self) -> Tensor:
        return self._rows.count()

    def nvals(self) -> Tensor:
        return self._rows.splits[-1]

    def uniform_row_length(self) -> Tensor | None:
        return self._rows.width

    def is_uniform(self) -> bool:
        return self._rows.width is not None

    def with_dtype(self, dtype: Any) -> RowPartition:
        if dtypes.as_dtype(dtype) not in dtypes.INDICES:
            raise ValueError(f"A RowPartition's dtype is int32 or int64, not {dtype!r}.")
        return RowPartition(self._rows.astype(dtypes.as_dtype(dtype)))

    def __repr__(self) -> str:
        if self._rows.width is not None:
            return f"tf.RowPartition(nrows={self.nrows()}, uniform_row_length={self._rows.width})"
        return f"tf.RowPartition(row_splits={self._rows.splits})"
