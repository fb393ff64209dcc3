"""The rows of a CSV file, however a spreadsheet saved it, and signs that it is not as described."""

from __future__ import annotations

import codecs
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from tapeflow._core import errors
from tapeflow._formats.compression import DamagedStreamError, data_loss, read_blocks
from tapeflow._ops.csv_fields import Dialect, OpenQuoteError


class Row(NamedTuple):
    line: int  # where it starts, from 1
    fields: list[bytes]
    fault: ValueError | None = None  # why it could not be split


def refusal(path: Any, line: int, cause: object) -> errors.OpError:
    return errors.invalid(f"{os.fsdecode(path)}, line {line}: {cause}.")


def _lines(path: Any, compression: str) -> Iterator[bytes]:
    """Yields lines without their ends, which may be LF, CRLF or CR."""
    pieces: list[bytes] = []
    count = 0
    try:
        for block in read_blocks(path, compression):
            # A CR at the very end may be half of a CRLF.
            end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
            if end:
                lines = b"".join([*pieces, block[:end]]).splitlines()
                pieces, count = [], count + len(lines)
                yield from lines
            pieces.append(block[end:])
    except DamagedStreamError as error:
        raise data_loss(path, f"line {count + 1}", error) from None
    yield from b"".join(pieces).splitlines()


def read_rows(path: Any, compression: str, dialect: Dialect) -> Iterator[Row]:
    """Yields the rows that are not blank. A line break inside quotes becomes LF."""
    lines = _lines(path, compression)
    first = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise refusal(path, 1, "the file is in UTF-16. Save it as UTF-8")
    numbered, filler = enumerate(itertools.chain([first], lines), 1), dialect.delimiter + b" \t"
    for number, line in numbered:
        if not line.strip(filler):
            continue
        try:
            try:
                fields = dialect.split(line)
            except OpenQuoteError:
                fields = dialect.split(_completed(line, numbered))
        except ValueError as error:
            yield Row(number, [line], error)
        else:
            # A lone "" is how a file of one column marks a missing value.
            if any(fields) or len(fields) == 1:
                yield Row(number, fields)


def _completed(start: bytes, numbered: Iterator[tuple[int, bytes]]) -> bytes:
    """Returns a record whose first line ends inside quotes."""
    lines = [start]
    for _, line in numbered:
        lines.append(line)
        if line.count(b'"') % 2:
            break
    return b"\n".join(lines)


def is_title(first: Row, second: Row) -> bool:
    """Says whether the first row has one cell, above a row that has more."""
    return not first.fault and not any(first.fields[1:]) and any(second.fields[1:])


def title_refusal(path: Any, first: Row, second: Row) -> errors.OpError:
    return refusal(
        path,
        first.line,
        f"{first.fields[0][:60]!r} looks like a title row, since it has one cell and line "
        f"{second.line} has {len(second.fields)}. Remove the rows above the table",
    )


def check_separator(path: Any, dialect: Dialect, header: Row, second: Row) -> None:
    """Refuses a header of one cell that holds another separator, as the row below it does."""
    other = dialect.other_separator(header.fields) if len(header.fields) == 1 else None
    if other and any(other in field for field in second.fields):
        cause = f"the header has no {dialect.delimiter.decode('latin-1')!r} between its names"
        raise refusal(path, header.line, cause + dialect.advice(header.fields))
