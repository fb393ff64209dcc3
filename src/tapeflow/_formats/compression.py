"""Files as blocks of bytes, through GZIP or ZLIB if asked."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator

from tapeflow._core import errors
from tapeflow._formats.filesystems import Path, open_binary, reporting
from tapeflow._ops.encodings import WINDOW_BITS

BLOCK_BYTES = 1 << 18

# How a stream ends whose writer has flushed it, but has yet to close it.
_FLUSHED = b"\0\0\xff\xff"


class DamagedStreamError(Exception):
    """Compressed data is cut short or corrupt. The reader says where, in its own terms."""


def check_compression(who: str, compression: str) -> None:
    if compression and compression not in WINDOW_BITS:
        raise errors.invalid(
            f"{who}: `compression_type` must be '', 'GZIP' or 'ZLIB', not {compression!r}."
        )


def inflated(blocks: Iterable[bytes], compression: str, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Yields the content of one stream or of several in a row, at most `size` bytes at a time."""
    stream, tail = None, b""
    for block in blocks:
        tail = (tail + block[-4:])[-4:]
        while block or stream is not None:
            stream = stream or zlib.decompressobj(WINDOW_BITS[compression])
            before = stream.copy()
            try:
                content = stream.decompress(block, size)
            except zlib.error as error:
                yield from _salvaged(before, block)
                raise DamagedStreamError(f"it is not valid {compression} data ({error})") from None
            block = stream.unused_data if stream.eof else stream.unconsumed_tail
            if stream.eof:
                stream = None
            if content:
                yield content
            elif not block:
                break
    if stream is not None and tail != _FLUSHED:
        raise DamagedStreamError(f"the {compression} data is cut short")


def _salvaged(stream: zlib._Decompress, block: bytes) -> Iterator[bytes]:
    """Yields what comes before the damage, which zlib discards with the call that fails."""
    content = bytearray()
    try:
        for start in range(len(block)):
            content += stream.decompress(block[start : start + 1])
    except zlib.error:
        yield bytes(content)


def read_blocks(path: Path, compression: str = "", size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Yields a file's content in blocks of at most about `size` bytes."""
    with reporting(path), open_binary(path, "rb") as file:
        blocks = iter(lambda: file.read(size), b"")
        yield from inflated(blocks, compression, size) if compression else blocks


def data_loss(path: Path, place: str, cause: object) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"{os.fsdecode(path)}, {place}: {cause}.")
