"""Filling a lookup table from a text file, an entry to a line."""

from __future__ import annotations

import codecs
import itertools
import os
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Array
from tapeflow._formats.filesystems import open_binary, reporting
from tapeflow._formats.saving.assets import Asset
from tapeflow._library.lookup import LookupTable, TableInitializer
from tapeflow._ops import csv_fields, strings, tables
from tapeflow._ops.table_storage import StaticTable

_NAME = "InitializeTableFromTextFileV2"


class TextFileIndex:
    """What can stand in place of a column's number."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


def _bad_line(path: bytes, number: int, cause: str) -> errors.OpError:
    return errors.invalid(f"{_NAME}: {os.fsdecode(path)}, line {number}: {cause}.")


def _lines(path: bytes, count: int) -> list[bytes]:
    with reporting(path), open_binary(path, "rb") as file:
        lines = [
            line.rstrip(b"\r\n") for line in itertools.islice(file, count if count > 0 else None)
        ]
    if len(lines) < count:
        raise _bad_line(path, len(lines) + 1, f"the file ends short of {count} entries")
    if not lines:
        raise errors.OutOfRangeError(None, None, f"{_NAME}: {os.fsdecode(path)} is empty.")
    lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
    if b"" in lines:
        raise _bad_line(path, lines.index(b"") + 1, "it is empty")
    return lines


def _column(
    path: bytes, lines: list[bytes], index: int, dtype: DType, delimiter: bytes, offset: int
) -> Array:
    if index == TextFileIndex.LINE_NUMBER:
        return np.arange(offset, offset + len(lines))
    if index != TextFileIndex.WHOLE_LINE:
        rows = [line.split(delimiter) for line in lines]
        for number, row in enumerate(rows, 1):
            if len(row) <= index:
                cause = f"it has {len(row)} columns between {delimiter!r}, and so no column {index}"
                raise _bad_line(path, number, cause)
        lines = [row[index] for row in rows]
    if dtype is dtypes.string:
        return np.array(lines, object)
    try:
        numbers = csv_fields.numbers_in(lines, dtype)
    except csv_fields.NotANumberError as error:
        raise _bad_line(path, error.index + 1, str(error)) from None
    return numbers + offset if dtype is dtypes.int32 else numbers  # as in TensorFlow


@tables.table_op(f"{_NAME}(table_handle: resource, filename: string)", tables.no_outputs)
def text_file_op(
    table_handle: Array,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> None:
    table, path = StaticTable.behind(_NAME, table_handle), filename.item()
    separator = strings.attr_bytes(delimiter)
    if len(separator) != 1 or min(key_index, value_index) < TextFileIndex.WHOLE_LINE:
        raise errors.invalid(
            f"{_NAME}: needs a `delimiter` of one byte and indices from -2, but got "
            f"{delimiter!r}, {key_index} and {value_index}."
        )
    if not table.is_filled:
        lines = _lines(path, vocab_size)
        columns = (key_index, table.key_dtype), (value_index, table.value_dtype)
        table.fill(*(_column(path, lines, *column, separator, offset) for column in columns))


class TextFileInitializer(TableInitializer):
    """Fills a table from the first `vocab_size` lines of a file, or all of them.

    Each index is a column's number or a `TextFileIndex`. Line numbers start at
    `value_index_offset`.
    """

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if isinstance(filename, (str, bytes, type(None))) and not filename:
            raise ValueError("TextFileInitializer: `filename` is required.")
        _check_index("key", key_index, self.key_dtype)
        _check_index("value", value_index, self.value_dtype)
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"TextFileInitializer: `vocab_size` is {vocab_size}, not positive.")
        asset = filename if isinstance(filename, Asset) else Asset(filename)
        self._filename = self._track_trackable(asset, "_filename").asset_path
        self._needs_trace = self._filename._value is None
        self._attrs = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: LookupTable) -> None:
        self._check_fit(table)
        text_file_op(table.resource_handle, self._filename, **self._attrs)


def _check_index(role: str, index: int, dtype: DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        cause = f"must be a column's number or a TextFileIndex, not {index}"
    elif index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
        cause = f"is LINE_NUMBER, which is int64, not {dtype.name}"
    elif index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
        cause = f"is WHOLE_LINE, which is a string or an integer, not {dtype.name}"
    else:
        return
    raise ValueError(f"TextFileInitializer: `{role}_index` {cause}.")
