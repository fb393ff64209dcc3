"""`make_csv_dataset`, which reads the columns' names and types from the files themselves."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import float32, float64, int32, int64
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import csv_rows
from tapeflow._data.chunks import AUTOTUNE
from tapeflow._data.csv_dataset import CsvDataset
from tapeflow._data.csv_rows import Row
from tapeflow._data.dataset import DatasetV2
from tapeflow._formats import gfile
from tapeflow._ops.csv_fields import Dialect, NotANumberError, numbers_in


class _Sampler:
    """Reads the start of the files. A fault there is a ValueError, as in TensorFlow."""

    def __init__(
        self, paths: list[str], compression: str, dialect: Dialect, has_header: bool
    ) -> None:
        self._paths, self._compression = paths, compression
        self._dialect, self._has_header = dialect, has_header

    def _rows(self, path: str) -> Iterator[Row]:
        return csv_rows.read_rows(path, self._compression, self._dialect)

    def _header(self, path: str) -> Row:
        start = list(itertools.islice(self._rows(path), 2))
        if not start:
            raise csv_rows.refusal(path, 1, "the file is empty, and so has no header")
        header, second = start[0], start[-1]
        if header.fault:
            raise csv_rows.refusal(path, header.line, header.fault)
        csv_rows.check_separator(path, self._dialect, header, second)
        if csv_rows.is_title(header, second):
            raise csv_rows.title_refusal(path, header, second)
        return header

    def names(self, encoding: str) -> list[str]:
        first, *others = map(self._header, self._paths)
        for path, header in zip(self._paths[1:], others):
            if header.fields != first.fields:
                cause = f"the header is {header.fields}, but in {self._paths[0]} {first.fields}"
                raise csv_rows.refusal(path, header.line, cause)
        try:
            return [name.decode(encoding) for name in first.fields]
        except UnicodeDecodeError as error:
            cause = f"the name {error.object!r} is not {encoding}. Pass the file's `encoding`"
            raise csv_rows.refusal(self._paths[0], first.line, cause) from None

    def records(self, width: int) -> Iterator[list[bytes]]:
        for path in self._paths:
            for line, fields, fault in itertools.islice(self._rows(path), self._has_header, None):
                if fault or len(fields) != width:
                    cause = f"expected {width} fields, but it has {len(fields)}"
                    advice = self._dialect.advice(fields) or ". Remove any title row or footer"
                    raise csv_rows.refusal(path, line, fault or cause + advice)
                yield fields


def _inferred_default(texts: list[bytes]) -> Array:
    """Returns zero in the narrowest type that holds all these values, or else an empty string."""
    for dtype in (int32, int64, float32, float64) if texts else ():
        try:
            with np.errstate(over="ignore"):
                if (numbers_in(texts, dtype) < np.inf).all():
                    return np.zeros(1, dtype._numpy)
        except NotANumberError:
            continue
    return np.array([b""], object)


def _places(selected: Sequence[Any], names: list[str]) -> list[int]:
    known: dict[Any, int] = {key: at for at, name in enumerate(names) for key in (at, name)}
    if unknown := [column for column in selected if column not in known]:
        raise ValueError(f"`select_columns` has {unknown}, but the columns are {names}.")
    places = sorted({known[column] for column in selected})
    if len(places) < len(selected):
        raise ValueError(f"`select_columns` names a column twice: {selected}.")
    return places


def _matching(file_pattern: Any) -> list[str]:
    patterns = file_pattern if isinstance(file_pattern, (list, tuple)) else [file_pattern]
    paths = sorted(path for pattern in patterns for path in gfile.glob(os.fspath(pattern)))
    if not paths:
        raise ValueError(f"No files match {file_pattern!r}.")
    return paths


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> DatasetV2:
    """Returns batches as ordered dicts of columns, paired with the column `label_name` if given.

    Names come from the header, and types from the first rows, unless they are given. With no
    `num_epochs` the batches go on for ever, and are all full. `encoding` is that of the names;
    string values stay bytes.
    """
    paths, compression = _matching(file_pattern), compression_type or ""
    if compression not in ("", "GZIP", "ZLIB"):
        raise ValueError(f"`compression_type` must be 'GZIP' or 'ZLIB', not {compression!r}.")
    if column_names is None and not header:
        raise ValueError("Without a header, `column_names` must be given.")
    dialect = Dialect("make_csv_dataset", gfile.as_bytes(field_delim), use_quote_delim)
    sampler = _Sampler(paths, compression, dialect, bool(header))
    try:
        names = sampler.names(encoding) if column_names is None else list(column_names)
        if len(set(names)) < len(names):
            raise ValueError(f"The columns of {paths[0]} must differ in name, but are {names}.")
        places = _places(names if select_columns is None else select_columns, names)
        if column_defaults is None:
            sample = list(itertools.islice(sampler.records(len(names)), num_rows_for_inference))
            missing = b"", gfile.as_bytes(na_value)
            column_defaults = [
                _inferred_default([row[place] for row in sample if row[place] not in missing])
                for place in places
            ]
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None
    chosen = [names[place] for place in places]
    if len(column_defaults) != len(chosen):
        raise errors.invalid(f"There are {len(column_defaults)} `column_defaults` for {chosen}.")
    if label_name is not None and label_name not in chosen:
        raise ValueError(f"`label_name` is {label_name!r}, which is not among {chosen}.")

    def read(files: Any) -> DatasetV2:
        rows = CsvDataset(
            files,
            column_defaults,
            compression,
            header=bool(header),
            field_delim=field_delim,
            use_quote_delim=use_quote_delim,
            na_value=na_value,
            select_cols=None if select_columns is None else places,
        )
        return rows.ignore_errors(log_warning=True) if ignore_errors else rows

    def named(*columns: Tensor) -> Any:
        features = collections.OrderedDict(zip(chosen, columns))
        return features if label_name is None else (features, features.pop(label_name))

    dataset = DatasetV2.from_tensor_slices(paths)
    if shuffle:
        dataset = dataset.shuffle(len(paths), shuffle_seed)
    if num_parallel_reads in (None, 1):
        dataset = read(dataset)
    else:
        dataset = dataset.interleave(
            read, num_parallel_reads, 1, num_parallel_reads, deterministic=not sloppy
        )
    if shuffle:
        dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed)
    if num_epochs != 1:
        dataset = dataset.repeat(num_epochs)
    dataset = dataset.batch(batch_size, drop_remainder=num_epochs is None).map(named)
    return dataset.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
