"""Reading a bundle: `PREFIX.index` says where each tensor is in the `PREFIX.data-*` files."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from tapeflow._core import dtypes, errors
from tapeflow._core.cell import aligned_empty
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Array, EagerTensor, wrap
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import slices, sorted_table
from tapeflow._formats.checkpoints.slices import Slice
from tapeflow._formats.checkpoints.sorted_table import DamageError
from tapeflow._formats.filesystems import Path, open_binary, reporting
from tapeflow._formats.records import masked
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

VERSION = 1
CHUNK_BYTES = 1 << 20  # stays in the cache between being copied and being checksummed
MAX_RANK = 64
MAX_SHARDS = 99_999


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


def lengths_crc(lengths: list[int]) -> int:
    """Returns the checksum of a string tensor's lengths, which it takes as 32-bit numbers."""
    return google_crc32c.value(np.array(lengths, np.uint64).astype("<u4").tobytes())


def slices_of(entry: Message) -> list[Slice]:
    return [Slice(_shape(entry), tuple(map(_extent, part.extent))) for part in entry.slices]


def _extent(proto: Message) -> tuple[int, int]:
    return proto.start, proto.length if proto.HasField("length") else -1


def _shape(entry: Message) -> tuple[int, ...]:
    return tuple(dim.size for dim in entry.shape.dim)


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        with reporting(path):
            yield
    except (DamageError, DecodeError) as error:
        raise errors.DataLossError(None, None, f"{path} is damaged: {error}.") from None


def read_table(path: str) -> dict[bytes, bytes]:
    if gfile.stat(path).length > sorted_table.MAX_BYTES:
        raise DamageError(f"it is larger than the limit of {sorted_table.MAX_BYTES} bytes")
    with open_binary(path, "rb") as file:
        return sorted_table.decode(file.read())


def _close(files: dict[int, IO[bytes]]) -> None:
    while files:
        files.popitem()[1].close()


class BundleReader:
    """The tensors saved under a prefix. Any thread may read them.

    The index is read at once. A data file stays open from its first use until `close`, or until
    the reader is dropped. Whatever is returned has passed its checksum.
    """

    def __init__(self, prefix: Path) -> None:
        self.prefix = os.fsdecode(prefix)
        self._index_path = f"{self.prefix}.index"
        self._files: dict[int, IO[bytes]] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, _close, self._files)
        with blaming(self._index_path):
            table = self._read_index()
            header = messages.checkpoint.BundleHeaderProto.FromString(table.pop(b"", b""))
            parse = messages.checkpoint.BundleEntryProto.FromString
            self.entries: dict[bytes, Message] = {key: parse(data) for key, data in table.items()}
            self.num_shards: int = header.num_shards
            if not 0 < self.num_shards <= MAX_SHARDS and (table or not header.ByteSize()):
                raise DamageError(f"it needs 1 to {MAX_SHARDS} shards, not {self.num_shards}")
            self._check_entries()
        if header.endianness or header.version.min_consumer > VERSION:
            message = f"{self._index_path} is big-endian, or in a later version of the format."
            raise errors.UnimplementedError(None, None, message)

    def _read_index(self) -> dict[bytes, bytes]:
        if not gfile.exists(self._index_path):
            message = f"There is no checkpoint at {self.prefix}: {self._index_path} is missing."
            raise errors.NotFoundError(None, None, message)
        return read_table(self._index_path)

    def _check_entries(self) -> None:
        for key, entry in self.entries.items():
            shape = _shape(entry)
            if (
                len(shape) > MAX_RANK
                or min(entry.offset, entry.size, entry.shard_id, *shape) < 0
                or math.prod(filter(None, shape)) >= 2**58
                or entry.shard_id >= self.num_shards
                or (entry.slices and not all(part.fits() for part in slices_of(entry)))
            ):
                raise DamageError(f"the shape or position of {key!r} is impossible")

    def close(self) -> None:
        with self._lock:
            _close(self._files)

    def names(self) -> list[str]:
        """Returns the tensors' names, sorted."""
        return [os.fsdecode(key) for key in self.entries if key[0]]  # a slice's starts with zero

    def __contains__(self, name: str | bytes) -> bool:
        return os.fsencode(name) in self.entries

    def _entry(self, name: str | bytes) -> Message:
        if name not in self:
            message = f"Key {os.fsdecode(name)} not found in checkpoint {self.prefix}"
            raise errors.NotFoundError(None, None, message)
        return self.entries[os.fsencode(name)]

    def shape(self, name: str | bytes) -> tuple[int, ...]:
        return _shape(self._entry(name))

    def dtype(self, name: str | bytes) -> DType:
        number = self._entry(name).dtype
        try:
            return dtypes.as_dtype(number)
        except TypeError:
            message = f"{name!r} in {self.prefix} has the dtype {number}, which tapeflow lacks."
            raise errors.UnimplementedError(None, None, message) from None

    def stored_bytes(self, name: str | bytes) -> int:
        entry = self._entry(name)
        return entry.size or math.prod(_shape(entry)) * self.dtype(name).size

    def tensor(self, name: str | bytes) -> EagerTensor:
        return wrap(self.read(name), self.dtype(name))

    def read(self, name: str | bytes, part: Slice | None = None) -> Array:
        """Returns a new array of a tensor, or of part of it, however it was sliced when saved."""
        entry, dtype = self._entry(name), self.dtype(name)
        wanted = part or slices.whole(_shape(entry))
        if wanted.whole != _shape(entry):
            raise errors.invalid(
                f"{name!r} in {self.prefix} has shape {list(_shape(entry))}, "
                f"but a slice of shape {list(wanted.whole)} was asked for."
            )
        pieces = self._pieces(name, wanted)
        if len(pieces) == 1 and pieces[0][0].shape == wanted.shape:
            return self._load(name, pieces[0][1])
        array = _empty(wanted.shape, dtype)
        for stored, piece in pieces:
            region = stored.overlap(wanted)
            array[wanted.locate(region)] = self._load(name, piece)[stored.locate(region)]
        return array

    def verify(self, name: str | bytes) -> None:
        """Raises what `read` would, without keeping the numbers in memory."""
        for _, piece in self._pieces(name, slices.whole(self.shape(name))):
            if self.dtype(name) is dtypes.string:
                self._load(name, piece)
            else:
                self._scan(name, piece, None)

    def _pieces(self, name: str | bytes, wanted: Slice) -> list[tuple[Slice, Message]]:
        """Returns the stored slices that make up a part, once they are known to be in the files."""
        entry, dtype = self._entry(name), self.dtype(name)
        if dtype in (dtypes.variant, dtypes.resource):
            message = f"{name!r} in {self.prefix} is a {dtype.name}, which only TensorFlow reads."
            raise errors.UnimplementedError(None, None, message)
        pieces = [(slices.whole(wanted.whole), entry)]
        with blaming(self._index_path):
            if entry.slices:
                parts = [part for part in slices_of(entry) if all(part.overlap(wanted))]
                pieces = [(part, self.entries.get(part.key(os.fsencode(name)))) for part in parts]
                _check_tiling(name, parts, wanted)
            for part, piece in pieces:
                if piece is None or (piece.dtype, _shape(piece)) != (entry.dtype, part.shape):
                    raise DamageError(f"a slice of {name!r} is missing or does not match")
                self._check_size(name, piece, math.prod(part.shape))
        return pieces

    def _check_size(self, name: str | bytes, entry: Message, count: int) -> None:
        each = self.dtype(name).size
        if not (entry.size == count * each if each else entry.size > count):
            raise DamageError(f"{name!r} has {entry.size} bytes for {count} elements")
        with self._reading(entry) as file:
            if entry.offset + entry.size > file.seek(0, os.SEEK_END):
                raise DamageError(f"it ends before {name!r} does")

    @contextlib.contextmanager
    def _reading(self, entry: Message) -> Iterator[Any]:
        path = shard_path(self.prefix, entry.shard_id, self.num_shards)
        with self._lock, blaming(path):
            if entry.shard_id not in self._files:
                self._files[entry.shard_id] = open_binary(path, "rb")
            yield self._files[entry.shard_id]

    def _load(self, name: str | bytes, entry: Message) -> Array:
        array = _empty(_shape(entry), self.dtype(name))
        if array.dtype.hasobject:
            with self._reading(entry) as file:
                file.seek(entry.offset)
                array.reshape(-1)[:] = _strings(name, file.read(entry.size), array.size, entry)
        else:
            self._scan(name, entry, array.reshape(-1).view(np.uint8))
        return array

    def _scan(self, name: str | bytes, entry: Message, target: Array | None) -> None:
        """Checks an entry's bytes, and puts them in `target` if there is one."""
        scratch, crc = np.empty(CHUNK_BYTES if target is None else 0, np.uint8), 0
        with self._reading(entry) as file:
            file.seek(entry.offset)
            for start in range(0, entry.size, CHUNK_BYTES):
                size = min(CHUNK_BYTES, entry.size - start)
                chunk: Any = scratch[:size] if target is None else target[start : start + size]
                if file.readinto(chunk) != size:
                    raise DamageError(f"it ends before {name!r} does")
                crc = google_crc32c.extend(crc, chunk)
            _check_crc(name, crc, entry)


def _empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An aligned array can become a variable's without being copied."""
    return np.empty(shape, object) if dtype is dtypes.string else aligned_empty(shape, dtype._numpy)


def _check_crc(name: str | bytes, crc: int, entry: Message) -> None:
    if masked(crc) != entry.crc32c:
        raise DamageError(f"the checksum of {name!r} does not match")


def _check_tiling(name: str | bytes, parts: list[Slice], wanted: Slice) -> None:
    """Makes sure that each element of `wanted` is in exactly one of the parts."""
    regions = np.array([[(r.start, r.stop) for r in part.overlap(wanted)] for part in parts])
    covered = sum(math.prod(map(len, part.overlap(wanted))) for part in parts)
    if covered != math.prod(wanted.shape) or any(
        ((region[:, 0] < regions[:at, :, 1]) & (regions[:at, :, 0] < region[:, 1])).all(1).any()
        for at, region in enumerate(regions.reshape(len(parts), len(wanted.whole), 2))
        if at
    ):
        raise DamageError(f"the slices of {name!r} overlap or leave a gap")


def _strings(name: str | bytes, data: bytes, count: int, entry: Message) -> list[bytes]:
    """Splits data that has each string's length, a checksum of those, and then all their bytes."""
    lengths, start = sorted_table.read_varints(data, 0, count)
    bounds = list(itertools.accumulate(lengths, initial=start + 4))
    if bounds[-1] != len(data):
        raise DamageError(f"the strings of {name!r} do not fill their bytes")
    rest: Any = np.frombuffer(data, np.uint8)[start:]
    _check_crc(name, google_crc32c.extend(lengths_crc(lengths), rest), entry)
    return [data[begin:end] for begin, end in itertools.pairwise(bounds)]
