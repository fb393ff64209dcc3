"""Writing a bundle, so that a failure at any step leaves a whole one under the prefix."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import google_crc32c
import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.tensor import Array
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import sorted_table
from tapeflow._formats.checkpoints.reading import (
    CHUNK_BYTES,
    MAX_SHARDS,
    VERSION,
    BundleReader,
    lengths_crc,
    shard_path,
)
from tapeflow._formats.checkpoints.slices import Slice
from tapeflow._formats.filesystems import DISK, Path, locate, open_binary, reporting
from tapeflow._formats.records import masked
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_SHARD, _UNFINISHED = r"\.data-\d{5}-of-\d{5}", r"\.tmp-[0-9a-f]{16}"

# Threads take turns, since a finished save clears away the unfinished files under its prefix.
_saving = threading.RLock()


class Item(NamedTuple):
    """A tensor to save, or a slice of one."""

    name: str | bytes
    array: Array
    part: Slice | None = None

    def checked_key(self) -> bytes:
        key, shape = os.fsencode(self.name), self.array.shape
        if not key[:1].strip(b"\0"):
            raise errors.invalid(f"{key!r} cannot be the name of a tensor in a checkpoint.")
        if self.part is not None and self.part.shape != shape:
            raise errors.invalid(f"The slice of {key!r} has shape {self.part.shape}, not {shape}.")
        return key


def write_bundle(prefix: Path, *shards: Iterable[Item]) -> None:
    """Saves each group of items in a data file, taking one at a time. Makes missing folders."""
    prefix = os.fsdecode(prefix)
    entries: dict[bytes, Message] = {}
    gfile.makedirs(os.path.dirname(prefix))
    with _saving, contextlib.ExitStack() as cleanup:
        paths = [cleanup.enter_context(_temporary(prefix)) for _ in shards]
        for shard, (path, items) in enumerate(zip(paths, shards)):
            with reporting(shard_path(prefix, shard, len(shards))), open_binary(path, "wb") as file:
                for item in items:
                    _append(file, shard, item, entries)
        _publish(prefix, paths, entries)


def merge_bundles(sources: Sequence[str], prefix: str) -> None:
    """Makes one bundle of several, whose data files become its shards."""
    entries: dict[bytes, Message] = {}
    paths: list[str] = []
    for reader in map(BundleReader, sources):
        for key, entry in reader.entries.items():
            entry.shard_id += 0 if entry.slices else len(paths)
            add_entry(entries, key, entry)
        paths += [shard_path(reader.prefix, n, reader.num_shards) for n in range(reader.num_shards)]
    gfile.makedirs(os.path.dirname(prefix))
    with _saving:
        _publish(prefix, paths, entries)
        for source in {*sources} - {prefix}:
            remove_bundle(source)


def remove_bundle(prefix: str) -> None:
    """The index goes first, so that what a kill leaves is not taken for a checkpoint."""
    with _saving:
        _discard(f"{prefix}.index")
        _remove_all_but(prefix, 0)


def replace_file(path: str, content: bytes) -> None:
    """Gives a file new content in one step, and removes what killed attempts at that have left."""
    with _saving, _temporary(path) as temporary:
        with reporting(path), open_binary(temporary, "wb") as file:
            file.write(content)
        gfile.rename(temporary, path, overwrite=True)
        for stale in _suffixed(path, _UNFINISHED):
            _discard(stale)


def _append(file: IO[bytes], shard: int, item: Item, entries: dict[bytes, Message]) -> None:
    key, array, part = item.checked_key(), item.array, item.part
    dtype = dtypes.BY_NUMPY[array.dtype]
    if part is not None and part.shape != part.whole:
        add_entry(entries, key, new_entry(dtype, part.whole, slices=[part.fields()]))
        key = part.key(key)
    offset = file.tell()
    crc = (_write_strings if dtype is dtypes.string else _write_numbers)(file, array)
    place = {"shard_id": shard, "offset": offset, "size": file.tell() - offset}
    add_entry(entries, key, new_entry(dtype, array.shape, crc32c=masked(crc), **place))


def new_entry(dtype: Any, shape: Sequence[int], **fields: Any) -> Message:
    dims = {"dim": [{"size": size} for size in shape]}
    return messages.checkpoint.BundleEntryProto(dtype=int(dtype), shape=dims, **fields)


def add_entry(entries: dict[bytes, Message], key: bytes, entry: Message) -> None:
    known: Message = entries.setdefault(key, entry)
    if known is entry:
        return
    if not (known.slices and entry.slices):
        raise errors.invalid(f"A checkpoint cannot hold two tensors named {key!r}.")
    if (known.dtype, known.shape) != (entry.dtype, entry.shape):
        raise errors.invalid(f"The slices of {key!r} differ in dtype, or in the whole's shape.")
    known.slices.extend(entry.slices)


def _write_numbers(file: IO[bytes], array: Array) -> int:
    # A view with strides is copied a chunk at a time, by its flat iterator.
    flat: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    crc, step = 0, CHUNK_BYTES // array.itemsize
    for start in range(0, array.size, step):
        chunk = flat[start : start + step].view(np.uint8)
        crc = google_crc32c.extend(crc, chunk)
        file.write(chunk.data)
    return crc


def _write_strings(file: IO[bytes], array: Array) -> int:
    lengths = [len(string) for string in array.flat]
    crc = lengths_crc(lengths)
    file.write(b"".join(map(sorted_table.varint, lengths)))
    for data in (masked(crc).to_bytes(4, "little"), *array.flat):
        crc = google_crc32c.extend(crc, data)
        file.write(data)
    return crc


def _publish(prefix: str, paths: Sequence[str], entries: Mapping[bytes, Message]) -> None:
    """Puts finished data files in place, and then their index, which is the step that counts.

    A data file's name holds the number of shards. If the bundle being replaced has as many, its
    files are in the way, so the new one first takes over under a count that is one higher.
    """
    count = len(paths)
    if count >= MAX_SHARDS:
        raise errors.invalid(f"{prefix} would have {count} shards, but the limit is {MAX_SHARDS}.")
    table = {key: entry.SerializeToString() for key, entry in entries.items()}
    try:
        if _shards_in_use(prefix) == count:
            for shard, path in enumerate(paths):
                _duplicate(path, shard_path(prefix, shard, count + 1))
            replace_file(shard_path(prefix, count, count + 1), b"")
            _write_index(prefix, count + 1, table)
        for shard, path in enumerate(paths):
            gfile.rename(path, shard_path(prefix, shard, count), overwrite=True)
        _write_index(prefix, count, table)
    except errors.OpError:
        # The disk may be full, so give back the room of whatever no index names.
        with contextlib.suppress(errors.OpError):
            if (in_use := _shards_in_use(prefix)) is not None:
                _remove_all_but(prefix, in_use)
        raise
    _remove_all_but(prefix, count)


def _shards_in_use(prefix: str) -> int | None:
    """Returns 0 if there is no bundle, and None for one that cannot be read."""
    try:
        return BundleReader(prefix).num_shards
    except errors.NotFoundError:
        return 0
    except (errors.DataLossError, errors.UnimplementedError):
        return None


def _write_index(prefix: str, count: int, table: dict[bytes, bytes]) -> None:
    header = messages.checkpoint.BundleHeaderProto(num_shards=count, version={"producer": VERSION})
    replace_file(f"{prefix}.index", sorted_table.encode({b"": header.SerializeToString(), **table}))


def _duplicate(source: str, target: str) -> None:
    """Makes a hard link, or a copy on a file system that has none."""
    _discard(target)
    system, name = locate(source)
    if system is DISK:
        with contextlib.suppress(OSError):
            return os.link(name, locate(target)[1])
    gfile.copy(source, target)


@contextlib.contextmanager
def _temporary(beside: str) -> Iterator[str]:
    path = f"{beside}.tmp-{os.urandom(8).hex()}"
    try:
        yield path
    except BaseException:
        with contextlib.suppress(errors.OpError):
            gfile.remove(path)
        raise


def _discard(path: str) -> None:
    with contextlib.suppress(errors.NotFoundError):
        gfile.remove(path)


def _remove_all_but(prefix: str, count: int) -> None:
    """Removes a prefix's unfinished files, and the data files of any other count of shards."""
    kept = {shard_path(prefix, shard, count) for shard in range(count)}
    for path in _suffixed(prefix, rf"{_SHARD}|(\.index|{_SHARD})?{_UNFINISHED}") - kept:
        _discard(path)


def _suffixed(stem: str, pattern: str) -> set[str]:
    """Returns the paths that are `stem` and then a match of the pattern."""
    folder, base = os.path.split(stem)
    names = gfile.listdir(folder or ".") if gfile.isdir(folder or ".") else []
    suffixes = (name.removeprefix(base) for name in names if name.startswith(base))
    return {stem + suffix for suffix in suffixes if re.fullmatch(pattern, suffix)}


def _renew_lock() -> None:
    """A thread that was saving at a fork does not exist in the child."""
    global _saving
    _saving = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
