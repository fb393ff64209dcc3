"""The datasets that read records, lines and blocks of a fixed size from files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array
from tapeflow._data import handles
from tapeflow._data.readers import FileDataset
from tapeflow._data.structure import as_value
from tapeflow._formats import gfile, records
from tapeflow._formats.compression import (
    BLOCK_BYTES,
    DamagedStreamError,
    check_compression,
    data_loss,
    read_blocks,
)

# Blocks of a smaller buffer would only be slower, and those of a larger one leave the cache.
_BLOCK_RANGE = (1 << 12, 1 << 22)


class _StringsDataset(FileDataset):
    def __init__(
        self,
        split: Callable[..., Iterable[list[bytes]]],
        filenames: Any,
        compression_type: Any,
        buffer_size: Any,
        num_parallel_reads: Any,
        **sizes: Any,
    ) -> None:
        """`split(path, compression, block_bytes, *sizes)` yields runs of a file's strings."""
        who = type(self).__name__

        def read(path: bytes, kind: Array, buffer: int, *own: int) -> Iterator[list[Array]]:
            compression = kind.item().decode(errors="replace")
            check_compression(who, compression)
            for name, size in zip(["buffer_size", *sizes], [buffer, *own]):
                if size < 0:
                    raise errors.invalid(f"{who}: `{name}` must not be negative, but is {size}.")
            block_bytes = int(np.clip(buffer or BLOCK_BYTES, *_BLOCK_RANGE))
            for strings in split(path, compression, block_bytes, *own):
                yield [np.fromiter(strings, object, len(strings))]

        kind = as_value("" if compression_type is None else compression_type, dtypes.string)
        if kind.dtype is not dtypes.string:
            raise TypeError(f"{who}: `compression_type` must be a string, not {compression_type}.")
        numbers = [
            handles.integer(name, 0 if size is None else size)
            for name, size in {"buffer_size": buffer_size, **sizes}.items()
        ]
        spec = TensorSpec((), dtypes.string)
        super().__init__(
            filenames, spec, read, kind, *numbers, num_parallel_reads=num_parallel_reads
        )


class TFRecordDataset(_StringsDataset):
    """The records of TFRecord files. With `num_parallel_reads`, that many files take turns."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        split = records.read_records
        super().__init__(split, filenames, compression_type, buffer_size, num_parallel_reads)


def _blocks(path: bytes, compression: str, block_bytes: int) -> Iterator[bytes]:
    offset = 0
    try:
        for block in read_blocks(path, compression, block_bytes):
            offset += len(block)
            yield block
    except DamagedStreamError as error:
        raise data_loss(path, f"at offset {offset}", error) from None


def _lines(path: bytes, compression: str, block_bytes: int) -> Iterator[list[bytes]]:
    unfinished: list[bytes] = []
    for block in _blocks(path, compression, block_bytes):
        *lines, rest = block.replace(b"\r", b"").split(b"\n")
        if lines:
            lines[0], unfinished = b"".join([*unfinished, lines[0]]), []
            yield lines
        unfinished.append(rest)
    if last := b"".join(unfinished):
        yield [last]


class TextLineDataset(_StringsDataset):
    """The lines of files, as bytes. A line feed ends a line, and carriage returns are dropped."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(_lines, filenames, compression_type, buffer_size, num_parallel_reads)


def _fixed_records(
    path: bytes, compression: str, block_bytes: int, size: int, header: int, footer: int
) -> Iterator[list[bytes]]:
    handles.require_positive("FixedLengthRecordDataset", record_bytes=size)

    def check_length(total: int, error: Any) -> None:
        if total < header + footer or (total - header - footer) % size:
            message = (
                f"FixedLengthRecordDataset: the {total} bytes of {os.fsdecode(path)} are not a "
                f"header of {header}, whole records of {size} and a footer of {footer}."
            )
            raise error(None, None, message)

    if not compression:
        check_length(gfile.stat(path).length, errors.InvalidArgumentError)
    total, held = 0, bytearray()
    for block in _blocks(path, compression, block_bytes):
        held += block[max(header - total, 0) :]
        total += len(block)
        if (count := (len(held) - footer) // size) > 0:
            yield np.frombuffer(held[: count * size], f"V{size}").tolist()
            del held[: count * size]
    check_length(total, errors.DataLossError)


class FixedLengthRecordDataset(_StringsDataset):
    """Each `record_bytes` of files, between their headers and their footers."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _fixed_records,
            filenames,
            compression_type,
            buffer_size,
            num_parallel_reads,
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
        )
