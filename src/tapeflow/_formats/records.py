"""TFRecord files.

A record is its length (8 bytes), the length's checksum (4), its data, and the data's checksum (4).
Compression applies to the whole file, so offsets count uncompressed bytes.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import struct
import threading
import zlib
from collections.abc import Iterator
from typing import IO, Any, ClassVar, Self

import google_crc32c
import numpy as np

from tapeflow._core import errors
from tapeflow._formats import gfile
from tapeflow._formats.compression import (
    BLOCK_BYTES,
    DamagedStreamError,
    data_loss,
    read_blocks,
)
from tapeflow._formats.filesystems import Path, explained, open_binary, reporting
from tapeflow._ops.encodings import WINDOW_BITS

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
_FRAME_BYTES = _HEADER.size + _FOOTER.size

# For a longer record in a compressed file, a second reader first makes sure that it is all there.
_UNCHECKED_BYTES = 1 << 24


def masked(crc: Any) -> Any:
    """Returns the stored form of a checksum, or of an array of them."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc(data: bytes) -> int:
    return masked(google_crc32c.value(data))


def _header(length: int) -> bytes:
    return _HEADER.pack(length, masked_crc(length.to_bytes(8, "little")))


class TFRecordCompressionType:
    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """How a record file is compressed. The settings are zlib's, and the buffer sizes are hints."""

    compression_type_map: ClassVar[dict[Any, Any]] = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: str | int | None = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Returns "", "GZIP" or "ZLIB", given options, such a name, its number or None."""
        kind = options.compression_type if isinstance(options, TFRecordOptions) else options
        kind = cls.compression_type_map.get(kind, kind) or ""
        if kind and kind not in WINDOW_BITS:
            raise ValueError(f"`compression_type` must be '', 'GZIP' or 'ZLIB', not {kind!r}.")
        return kind

    def _compressor(self) -> zlib._Compress | None:
        if not (kind := self.get_compression_type_string(self)):
            return None
        given = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self.window_bits or WINDOW_BITS[kind],
            "memLevel": self.mem_level or 9,
            "strategy": self.compression_strategy,
        }
        settings: Any = {name: value for name, value in given.items() if value is not None}
        try:
            return zlib.compressobj(**settings)
        except ValueError:
            raise errors.invalid(f"TFRecordOptions: zlib refuses {settings}.") from None


class TFRecordWriter:
    """Writes records to a new file. Threads may share it."""

    _file: IO[bytes] | None = None

    def __init__(self, path: Path, options: TFRecordOptions | str | int | None = None) -> None:
        self._path, self._lock = path, threading.Lock()
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._compressor, self._flush_mode = options._compressor(), options.flush_mode
        self._file = open_binary(path, "wb")

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            message = f"The writer of {os.fsdecode(self._path)} is closed."
            raise errors.FailedPreconditionError(None, None, message)
        return self._file

    def write(self, record: bytes | str) -> None:
        data = gfile.as_bytes(record)
        framed = b"".join((_header(len(data)), data, _FOOTER.pack(masked_crc(data))))
        with self._lock:
            file = self._opened()
            if self._compressor is not None:
                framed = self._compressor.compress(framed)
                if self._flush_mode:
                    framed += self._compressor.flush(self._flush_mode)
            try:
                file.write(framed)
            except OSError as error:
                raise explained(error, self._path) from None

    def flush(self) -> None:
        """Lets readers of a local file see all the records so far."""
        with self._lock, reporting(self._path):
            file = self._opened()
            if self._compressor is not None:
                file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            file.flush()

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
        if file is not None:
            with reporting(self._path), file:
                if self._compressor is not None:
                    file.write(self._compressor.flush())

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _split(data: bytes) -> tuple[list[bytes], int]:
    """Returns the sound records at the start of `data`, and the number of bytes they fill."""
    records: list[bytes] = []
    read_header, start, last = _HEADER.unpack_from, 0, len(data) - _FRAME_BYTES
    while start <= last:
        end = start + read_header(data, start)[0]
        if end > last:
            break
        records.append(data[start + 12 : end + 12])
        start = end + _FRAME_BYTES
    if not records:
        return records, 0
    # All the checksums are compared at once, and each length's is worked out only once.
    count = len(records)
    lengths = np.fromiter(map(len, records), np.int64, count)
    ends = np.cumsum(lengths + _FRAME_BYTES)
    words = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    distinct, which = np.unique(lengths, return_inverse=True)
    packed = distinct.astype("<u8").view("V8").tolist()
    of_lengths = np.fromiter(map(google_crc32c.value, packed), np.uint32)
    of_data = np.fromiter(map(google_crc32c.value, records), np.uint32, count)
    sound = words[ends - lengths - 8] == masked(of_lengths)[which]
    sound &= words[ends - 4] == masked(of_data)
    if sound.all():
        return records, start
    good = int(sound.argmin())
    return records[:good], int(ends[good] - lengths[good]) - _FRAME_BYTES


class _Extent:
    """Says whether a file's content reaches an offset, without holding that content."""

    def __init__(self, path: Path, compression: str) -> None:
        self._path, self._compression = path, compression
        self._known, self._scout = 0, read_blocks(path, compression)

    def reaches(self, end: int) -> bool:
        if not self._compression:
            # A pipe has no size, and the file may have grown since it was opened.
            return end <= (gfile.stat(self._path).length or end)
        with contextlib.suppress(DamagedStreamError, StopIteration):
            while self._known < end:
                self._known += len(next(self._scout))
        return self._known >= end


def read_records(
    path: Path, compression: str = "", block_bytes: int = BLOCK_BYTES
) -> Iterator[list[bytes]]:
    """Yields a file's records, many at a time, and then DataLossError if one is cut or corrupt."""
    extent = _Extent(path, compression)
    offset = held = 0  # where the bytes in `pieces` start, and how many they are
    pieces: list[bytes] = []
    needed = _HEADER.size

    def loss(cause: object) -> errors.DataLossError:
        return data_loss(path, f"record at offset {offset}", cause)

    try:
        for block in read_blocks(path, compression, block_bytes):
            pieces.append(block)
            held += len(block)
            if held < needed:
                continue
            data = b"".join(pieces)
            records, used = _split(data)
            if records:
                yield records
            rest = data[used:]
            offset, pieces, held, needed = offset + used, [rest], len(rest), _HEADER.size
            if held < needed:
                continue
            length = _HEADER.unpack_from(rest)[0]
            needed = length + _FRAME_BYTES
            if not rest.startswith(_header(length)):
                hint = ". Is this a TFRecord file, and `compression_type` right?" * (not offset)
                raise loss(f"its length does not match its checksum{hint}")
            if held >= needed:
                raise loss("its data does not match its checksum")
            if length > _UNCHECKED_BYTES and not extent.reaches(offset + needed):
                raise loss(f"it is truncated, as its length of {length} bytes exceeds the file")
    except DamagedStreamError as error:
        raise loss(error) from None
    if held:
        raise loss(f"it is truncated, as the file ends after {held} of its {needed} bytes")


def tf_record_iterator(path: Path, options: Any = None) -> Iterator[bytes]:
    """Returns an iterator over a file's records."""
    compression = TFRecordOptions.get_compression_type_string(options)
    gfile.stat(path)  # a missing file is reported at once
    return itertools.chain.from_iterable(read_records(path, compression))
