"""The format before bundles, in which many published models still are.

Each file is a sorted table that holds slices as messages. A checkpoint is one such file, or all
that match a pattern.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable

from tapeflow._core import dtypes, errors
from tapeflow._core.tensor import Array
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import slices, sorted_table
from tapeflow._formats.checkpoints.reading import (
    VERSION,
    BundleReader,
    blaming,
    read_table,
    slices_of,
)
from tapeflow._formats.checkpoints.sorted_table import DamageError
from tapeflow._formats.checkpoints.writing import Item, add_entry, new_entry, replace_file
from tapeflow._formats.filesystems import Path
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message


def open_checkpoint(prefix: Path) -> BundleReader:
    """Returns a reader for whichever format is there."""
    is_older = not gfile.exists(f"{os.fsdecode(prefix)}.index") and gfile.glob(prefix)
    return OlderReader(prefix) if is_older else BundleReader(prefix)


class OlderReader(BundleReader):
    """Presents the files, which it holds in memory, as a bundle with a shard for each."""

    def __init__(self, pattern: Path) -> None:
        self.prefix = self._index_path = os.fsdecode(pattern)
        self._paths = gfile.glob(pattern)
        self._files, self._lock = {}, threading.Lock()
        self._messages: list[bytes] = []  # an entry's offset is a position in this list
        self.entries, self.num_shards = {}, len(self._paths)
        if not self._paths:
            raise errors.NotFoundError(None, None, f"No file matches {self.prefix}.")
        for shard, path in enumerate(self._paths):
            if path.endswith(".index") or ".data-" in os.path.basename(path) or gfile.isdir(path):
                message = f"{path} is not a checkpoint. Give a prefix, such as 'folder/ckpt-1'."
                raise errors.DataLossError(None, None, message)
            with blaming(path):
                self._list(shard, read_table(path))
                self._check_entries()
        self.entries = dict(sorted(self.entries.items()))

    def _list(self, shard: int, table: dict[bytes, bytes]) -> None:
        first = messages.checkpoint.SavedTensorSlices.FromString(table.get(b"", b""))
        if not first.HasField("meta"):
            raise DamageError("it has no list of tensors")
        for listed in first.meta.tensor:
            name, shape = listed.name.encode(), [dim.size for dim in listed.shape.dim]
            whole = new_entry(listed.type, shape, slices=listed.slice)
            for part in slices_of(whole):
                if not name or not part.fits() or part.key(name) not in table:
                    raise DamageError(f"a slice of {name!r} is missing or impossible")
                place = {"shard_id": shard, "offset": len(self._messages)}
                self.entries[part.key(name)] = new_entry(listed.type, part.shape, **place)
                self._messages.append(table[part.key(name)])
            if whole.slices:
                add_entry(self.entries, name, whole)

    def verify(self, name: str | bytes) -> None:
        self.read(name)

    def _check_size(self, name: str | bytes, entry: Message, count: int) -> None:
        if count > len(self._messages[entry.offset]):
            raise DamageError(f"{name!r} has too few bytes for {count} elements")

    def _load(self, name: str | bytes, entry: Message) -> Array:
        with blaming(self._paths[entry.shard_id]):
            saved = messages.checkpoint.SavedTensorSlices.FromString(self._messages[entry.offset])
            proto, dtype = saved.data.data, self.dtype(name)
            listed = sum(len(value) for field, value in proto.ListFields() if "_val" in field.name)
            count = tensors.read_shape(entry.shape).num_elements() or 0
            if listed != count * (2 if dtype.is_complex else 1):
                raise DamageError(f"{name!r} lists {listed} numbers for {count} elements")
        proto.dtype = entry.dtype
        proto.tensor_shape.CopyFrom(entry.shape)
        return tensors.read_tensor(proto)._array


def write_older(path: Path, items: Iterable[Item]) -> None:
    saved = messages.checkpoint.SavedTensorSlices
    wholes: dict[bytes, Message] = {}
    table: dict[bytes, bytes] = {}
    for item in items:
        name, part = item.checked_key(), item.part or slices.whole(item.array.shape)
        if part.key(name) in table:
            raise errors.invalid(f"A checkpoint cannot hold two tensors named {name!r}.")
        dtype = dtypes.BY_NUMPY[item.array.dtype]
        add_entry(wholes, name, new_entry(dtype, part.whole, slices=[part.fields()]))
        elements = tensors.write_tensor(item.array, raw=False)
        data = {"name": name, "slice": part.fields(), "data": elements}
        table[part.key(name)] = saved(data=data).SerializeToString()
    listed = [
        {"name": name, "shape": whole.shape, "type": whole.dtype, "slice": whole.slices}
        for name, whole in wholes.items()
    ]
    meta = {"tensor": listed, "versions": {"producer": VERSION}}
    table[b""] = saved(meta=meta).SerializeToString()
    replace_file(os.fsdecode(path), sorted_table.encode(table))
