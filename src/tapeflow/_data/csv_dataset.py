"""`tf.data.experimental.CsvDataset`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import csv_rows, handles
from tapeflow._data.csv_rows import Row
from tapeflow._data.readers import FileDataset
from tapeflow._formats.compression import check_compression
from tapeflow._ops import csv_fields
from tapeflow._ops.csv_fields import Columns, Dialect

_RUN_FIELDS = 4096  # converted together

Found = Sequence[Array] | errors.OpError


class CsvDataset(FileDataset):
    """A tuple of scalars for each row of the files that is not blank.

    Each wanted column has an entry in `record_defaults`: the value of a field that is empty or
    `na_value`, or only a dtype if such a field is an error. `buffer_size` is a hint.
    """

    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        compression = "" if compression_type is None else compression_type
        with handles.on_the_host():
            defaults = [
                convert_to_tensor([], default) if isinstance(default, DType) else as_tensor(default)
                for default in record_defaults
            ]
            csv_fields.check_defaults("CsvDataset", defaults)
            if isinstance(buffer_size, int):
                handles.require_positive("CsvDataset", buffer_size=buffer_size)
            settings = [
                convert_to_tensor(compression, dtypes.string),
                convert_to_tensor(header, dtypes.bool),
                convert_to_tensor(field_delim, dtypes.string),
                convert_to_tensor(use_quote_delim, dtypes.bool),
                convert_to_tensor(na_value, dtypes.string),
                *map(_indices, (select_cols, exclude_cols)),
            ]
        known: Any = [tensor._value for tensor in (*settings, *defaults)]
        if all(value is not None for value in known):
            _Reader(*known)  # so that bad arguments are refused at once
        spec = tuple(TensorSpec((), default.dtype) for default in defaults)
        super().__init__(filenames, spec, _read, *settings, *defaults)


def _indices(columns: Any) -> Tensor:
    listed = list(columns) if isinstance(columns, range) else columns
    return convert_to_tensor([] if columns is None else listed, dtypes.int64)


def _read(path: bytes, *arguments: Array) -> Iterator[Found]:
    return _Reader(*arguments).read(path)


class _Reader:
    def __init__(
        self,
        compression: Array,
        header: Array,
        delimiter: Array,
        quotes: Array,
        na_value: Array,
        selected: Array,
        excluded: Array,
        *defaults: Array,
    ) -> None:
        self._compression, self._has_header = compression.item().decode(), header.item()
        check_compression("CsvDataset", self._compression)
        places, skipped = selected.ravel().tolist(), excluded.ravel().tolist()
        width = None if places else len(defaults) + len(skipped)
        is_rising = csv_fields.are_places(places) and csv_fields.are_places(skipped)
        wanted = places or np.setdiff1d(np.arange(width or 0), skipped).tolist()
        if (places and skipped) or not is_rising or len(wanted) != len(defaults):
            raise errors.invalid(
                "CsvDataset: give `select_cols` or `exclude_cols`, in rising order, so that a "
                f"column remains for each of the {len(defaults)} defaults. They are {places} and "
                f"{skipped}."
            )
        self._dialect = Dialect("CsvDataset", delimiter.item(), quotes.item())
        self._columns = Columns(self._dialect, defaults, na_value.item(), wanted, width)

    def read(self, path: bytes) -> Iterator[Found]:
        rows = csv_rows.read_rows(path, self._compression, self._dialect)
        run = list(itertools.islice(rows, 2))
        if len(run) == 2:
            self._check_start(path, *run)
        if self._has_header:
            if not run:
                raise csv_rows.refusal(path, 1, "the file is empty, and so has no header")
            if (header := run.pop(0)).fault:
                raise csv_rows.refusal(path, header.line, header.fault)
        length = max(_RUN_FIELDS // len(run[0].fields), 1) if run else 0
        try:
            for row in rows:
                run.append(row)
                if len(run) >= length:
                    yield from self._converted(path, run)
                    run = []
        except errors.OpError:
            yield from self._converted(path, run)
            raise
        yield from self._converted(path, run)

    def _check_start(self, path: bytes, first: Row, second: Row) -> None:
        if self._has_header:
            csv_rows.check_separator(path, self._dialect, first, second)
        if not csv_rows.is_title(first, second):
            return
        if self._has_header:
            # A title may stand in place of a header, but only numbers can show that data follow.
            is_text = all(default.dtype.hasobject for default in self._columns.defaults)
            is_allowed = not is_text and self._fits(second)
        else:
            is_allowed = len(first.fields) > 1 or not self._fits(first)  # data, or refused in turn
        if not is_allowed:
            raise csv_rows.title_refusal(path, first, second)

    def _fits(self, row: Row) -> bool:
        return not isinstance(next(self._converted(b"", [row])), errors.OpError)

    def _converted(self, path: bytes, rows: list[Row]) -> Iterator[Found]:
        """Yields the rows' columns, with an error in place of each bad row."""
        fault = next((row.fault for row in rows if row.fault), None)
        try:
            columns = [] if fault else self._columns.convert([row.fields for row in rows])
        except ValueError as error:
            fault = error
        if fault is None:
            yield columns
        elif len(rows) > 1:
            yield from self._converted(path, rows[: len(rows) // 2])
            yield from self._converted(path, rows[len(rows) // 2 :])
        else:
            advice = ". Remove any title row, and pass `header=True` for a header"
            yield csv_rows.refusal(path, rows[0].line, f"{fault}{advice * (rows[0].line == 1)}")
