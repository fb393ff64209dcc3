"""The file format of a bundle's index: LevelDB's table of sorted keys and values.

The entries stand in blocks, each followed by a compression byte and a checksum. A last block lists
the others, and a footer says where that is. Within a block, a key omits the start that it shares
with the key before it.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Mapping

from tapeflow._formats.records import masked_crc

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_HANDLES_BYTES = 40  # of the footer, before the magic number
_TRAILER = struct.Struct("<BI")
_BLOCK_BYTES = 1 << 18
_RESTART_INTERVAL = 16  # every so many keys, one is written in full, for readers that bisect

MAX_BYTES = 1 << 30  # of a table, and of its keys once they are written out


class DamageError(Exception):
    """Bytes that do not follow their format. Whoever knows the file's name reports it."""


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def read_varints(data: bytes, start: int, count: int) -> tuple[list[int], int]:
    """Returns `count` numbers, and the position after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if start >= len(data) or shift > 63:
            raise DamageError("a number is cut short or too long")
        byte, start = data[start], start + 1
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers, start


def encode(entries: Mapping[bytes, bytes]) -> bytes:
    file = bytearray()

    def append(block: list[tuple[bytes, bytes]]) -> bytes:
        """Returns the new block's handle: its position and size."""
        content = _encode_block(block)
        handle = varint(len(file)) + varint(len(content))
        file.extend(content + _TRAILER.pack(0, masked_crc(content + b"\0")))
        return handle

    index, block, size = [], [], 0
    for count, (key, value) in enumerate(sorted(entries.items()), 1):
        block.append((key, value))
        size += len(key) + len(value)
        if size >= _BLOCK_BYTES or count == len(entries):
            index.append((key, append(block)))
            block, size = [], 0
    handles = append([]) + append(index)  # the empty block is for metadata
    return bytes(file) + handles.ljust(_HANDLES_BYTES, b"\0") + _MAGIC


def _encode_block(entries: list[tuple[bytes, bytes]]) -> bytes:
    content, restarts, previous = bytearray(), [0], b""
    for count, (key, value) in enumerate(entries):
        if count and count % _RESTART_INTERVAL == 0:
            restarts.append(len(content))
            previous = b""
        shared = len(os.path.commonprefix([previous, key]))  # noqa: RUF071
        content += varint(shared) + varint(len(key) - shared) + varint(len(value))
        content += key[shared:] + value
        previous = key
    return bytes(content) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))


def decode(file: bytes) -> dict[bytes, bytes]:
    footer = len(file) - _HANDLES_BYTES - len(_MAGIC)
    if footer < 0 or not file.endswith(_MAGIC):
        raise DamageError("it is cut short, or is not an index")
    (_, _, *index), _ = read_varints(file, footer, 4)
    entries: dict[bytes, bytes] = {}
    previous, total = None, 0
    for _, handle in _decode_block(file, *index):
        for key, value in _decode_block(file, *read_varints(handle, 0, 2)[0]):
            if previous is not None and key <= previous:
                raise DamageError("its keys are out of order")
            total += len(key) + len(value)
            if total > MAX_BYTES:
                raise DamageError(f"its entries take more than the limit of {MAX_BYTES} bytes")
            entries[key], previous = value, key
    return entries


def _decode_block(file: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    if start + size + _TRAILER.size > len(file):
        raise DamageError("a block lies beyond its end")
    compression, checksum = _TRAILER.unpack_from(file, start + size)
    if masked_crc(file[start : start + size + 1]) != checksum:
        raise DamageError("a block's checksum does not match")
    block = file[start : start + size]
    if compression:
        block = _decompress(block, compression)
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    if end < 0:
        raise DamageError("a block is too short")
    key, position = b"", 0
    while position < end:
        (shared, own, length), position = read_varints(block, position, 3)
        if shared > len(key) or position + own + length > end:
            raise DamageError("an entry does not fit its block")
        key = key[:shared] + block[position : position + own]
        position += own + length
        yield key, block[position - length : position]


def _decompress(block: bytes, compression: int) -> bytes:
    """Undoes Snappy, which is a run of literal bytes and of copies from earlier output."""
    (size,), position = read_varints(block, 0, 1)
    if compression != 1 or size > MAX_BYTES:
        raise DamageError("a block's compression is unknown, or it is too large")
    output = bytearray()

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        return block[position - count : position]

    while position < len(block) and len(output) <= size:
        rest, kind = divmod(take(1)[0], 4)
        if kind == 0:
            output += take(1 + (rest if rest < 60 else int.from_bytes(take(rest - 59), "little")))
            continue
        length, distance = rest + 1, int.from_bytes(take(1 << (kind - 1)), "little")
        if kind == 1:
            length, distance = rest % 8 + 4, rest // 8 * 256 + distance
        if not 0 < distance <= len(output):
            raise DamageError("a compressed block refers to bytes before its start")
        source = len(output) - distance
        output += (output[source : source + length] * (length // distance + 1))[:length]
    if len(output) != size:
        raise DamageError("a compressed block has the wrong size")
    return bytes(output)
