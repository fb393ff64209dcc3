"""Splitting CSV records into fields, converting the fields, and the op DecodeCSV."""

from __future__ import annotations

import functools
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType, TypeSet
from tapeflow._core.op import op
from tapeflow._core.schema import Ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import numerals, strings

COLUMN_TYPES = TypeSet(dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string)

Fields = Sequence[bytes]

_SEPARATORS = (b",", b";", b"\t", b"|")
_QUOTE, _LF, _CR = b'"\n\r'  # as numbers, which `in` finds several times faster


class OpenQuoteError(ValueError):
    """A record ends inside quotes. In a file, it goes on in the next line."""


class NotANumberError(ValueError):
    def __init__(self, index: int, text: bytes, dtype: DType) -> None:
        super().__init__(f"{reprlib.repr(text)} is not a valid {dtype.name}")
        self.index = index


def numbers_in(texts: Fields, dtype: DType) -> Array:
    read = functools.partial(numerals.to_number_op.kernel, out_type=dtype)
    try:
        return read(np.array(texts, object))
    except errors.InvalidArgumentError:
        for index, text in enumerate(texts):
            try:
                read(np.array(text, object))
            except errors.InvalidArgumentError:
                raise NotANumberError(index, text, dtype) from None
        raise


class Dialect:
    """How fields are set apart. The `csv` module would accept stray quotes, and hide them."""

    def __init__(self, who: str, delimiter: bytes, quotes: bool) -> None:
        if len(delimiter) != 1:
            raise errors.invalid(f"{who}: `field_delim` must be one byte, not {delimiter!r}.")
        self.delimiter, self.quotes = delimiter, quotes
        self._field = re.compile(rb'"((?:[^"]++|"")*+)("?)|[^"\r\n%b]*' % re.escape(delimiter))

    def split(self, record: bytes) -> list[bytes]:
        """Returns a record's fields without their quotes, or raises ValueError."""
        if not (self.quotes and _QUOTE in record):
            if _LF in record or _CR in record:
                raise ValueError("it has a line break outside quotes")
            return record.split(self.delimiter)
        fields: list[bytes] = []
        start = 0
        while start <= len(record):
            field: Any = self._field.match(record, start)
            quoted, closing = field.groups()
            if quoted is not None and not closing:
                raise OpenQuoteError(f"the quote that opens field {len(fields)} is never closed")
            start = field.end() + 1
            if record[start - 1 : start] not in (b"", self.delimiter):
                raise ValueError(
                    f"field {len(fields)} has a stray quote or line break. Quotes must enclose a "
                    f"whole field, and be doubled inside it{self.advice([record])}"
                )
            fields.append(field[0] if quoted is None else quoted.replace(b'""', b'"'))
        return fields

    def other_separator(self, fields: Fields) -> bytes | None:
        """Returns the usual separator that is commonest inside these fields, if any is there."""
        text = b"".join(fields)
        found = [each for each in _SEPARATORS if each != self.delimiter and each in text]
        return max(found, key=text.count, default=None)

    def advice(self, fields: Fields) -> str:
        other = self.other_separator(fields)
        return (
            f". If {other.decode()!r} is the separator, pass it as `field_delim`" if other else ""
        )


class Columns:
    """Which fields are wanted and what they become. An empty default marks a required field."""

    def __init__(
        self,
        dialect: Dialect,
        defaults: Sequence[Array],
        na_value: bytes,
        places: Sequence[int],
        width: int | None,
    ) -> None:
        """`width` is the number of fields in a record, or None if more may follow the last."""
        self.dialect, self.defaults, self._missing = dialect, defaults, {b"", na_value}
        self._places, self._width = places, width

    def convert(self, rows: Sequence[Fields]) -> list[Array]:
        """Returns an array for each column, or raises ValueError."""
        needed = self._width or self._places[-1] + 1
        for count in set(map(len, rows)):
            if count < needed or count > (self._width or count):
                row = next(row for row in rows if len(row) == count)
                raise ValueError(
                    f"expected {needed} fields, but it has {count}{self.dialect.advice(row)}"
                )
        columns = list(zip(*rows)) or [()] * needed
        return [
            self._column(place, columns[place], default)
            for place, default in zip(self._places, self.defaults)
        ]

    def _column(self, place: int, texts: Fields, default: Array) -> Array:
        dtype = dtypes.BY_NUMPY[default.dtype]
        if not self._missing.isdisjoint(texts):
            if not default.size:
                raise ValueError(f"field {place} is required, but is missing")
            present = [text not in self._missing for text in texts]
            values = np.full(len(texts), default.reshape(()))
            values[present] = self._column(place, np.array(texts, object)[present], default)  # type: ignore[arg-type]
            return values
        try:
            return np.array(texts, object) if dtype is dtypes.string else numbers_in(texts, dtype)
        except NotANumberError as error:
            advice = self.dialect.advice([texts[error.index].replace(b",", b"")])
            raise ValueError(f"in field {place}, {error}{advice}") from None


def check_defaults(who: str, defaults: Sequence[Tensor]) -> None:
    if not defaults:
        raise errors.invalid(f"{who}: `record_defaults` must describe at least one column.")
    for index, default in enumerate(defaults):
        too_large = (default.ndim or 0) > 1 or (default.shape.num_elements() or 0) > 1
        if too_large or default.dtype not in COLUMN_TYPES:
            raise errors.invalid(
                f"{who}: default {index} must be one float32, float64, int32, int64 or string, or "
                f"an empty vector, but is {default.dtype.name} of shape {default.shape}."
            )


def are_places(indices: Sequence[int]) -> bool:
    """Says whether these are column numbers in strictly rising order."""
    return all(before < after for before, after in zip([-1, *indices], indices))


@op(
    "DecodeCSV(records: string, record_defaults: *OUT_TYPE) -> output: *OUT_TYPE",
    OUT_TYPE=COLUMN_TYPES,
    check_eagerly=True,
    differentiable=False,
)
def decode_op(
    records: Array,
    record_defaults: list[Array],
    *,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Ints = (),
) -> list[Array]:
    dialect = Dialect("DecodeCSV", strings.attr_bytes(field_delim), use_quote_delim)
    width = None if select_cols else len(record_defaults)
    places = select_cols or range(len(record_defaults))
    columns = Columns(dialect, record_defaults, strings.attr_bytes(na_value), places, width)

    def decode(lines: list[bytes]) -> list[Array]:
        return columns.convert([dialect.split(line) if line else () for line in lines])

    try:
        return [column.reshape(records.shape) for column in decode(records.ravel().tolist())]
    except ValueError:
        for index, line in enumerate(records.flat):
            try:
                decode([line])
            except ValueError as error:
                place = f"record {index}, {reprlib.repr(line)}"
                raise errors.invalid(f"DecodeCSV: {place}: {error}.") from None
        raise


@decode_op.shape
def _decode_shape(
    records: Tensor, record_defaults: list[Tensor], *, select_cols: Ints, **_: Any
) -> list[Dims]:
    check_defaults("DecodeCSV", record_defaults)
    if cause := _selection_fault(select_cols, len(record_defaults)):
        raise errors.invalid(f"DecodeCSV: {cause}")
    return [records._dims] * len(record_defaults)


def _selection_fault(select_cols: Sequence[int], count: int) -> str | None:
    if len(select_cols) in (0, count) and are_places(select_cols):
        return None
    return (
        f"`select_cols` must hold a column number for each of the {count} defaults, in rising "
        f"order, but is {list(select_cols)}."
    )


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> list[Tensor]:
    """Returns a tensor of the records' shape for each column, or for each of `select_cols`.

    A column has its default's dtype. The default replaces a field that is empty or `na_value`,
    unless it is an empty vector, which makes such a field an error.
    """
    if select_cols is not None and (cause := _selection_fault(select_cols, len(record_defaults))):
        raise ValueError(f"decode_csv: {cause}")
    return decode_op(
        records,
        list(record_defaults),
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
    )
