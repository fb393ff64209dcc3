"""The files of `cache` and `save`: TFRecords that hold a count, and then that many rows, stacked.

A file takes its name only once it is whole.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.composite import TypeSpec
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import NoneTensorSpec, TensorSpec
from tapeflow._core.tensor import Array
from tapeflow._data.chunks import Chunk, Plan, Run, Stream, failure, single
from tapeflow._data.functions import Bound
from tapeflow._data.iterators import Cursor
from tapeflow._data.structure import Structure
from tapeflow._formats import gfile, records
from tapeflow._library.ragged import RaggedTensorSpec
from tapeflow._library.sparse import SparseTensorSpec
from tapeflow._protos import messages, tensors

_INDEX = "dataset.json"
_SPECS = {x.__name__: x for x in (TensorSpec, SparseTensorSpec, RaggedTensorSpec, NoneTensorSpec)}


class _Writer:
    def __init__(self, path: str, compression: str = "") -> None:
        self._path, self._draft = path, f"{path}.{uuid.uuid4().hex}.partial"
        self._records = records.TFRecordWriter(self._draft, compression)
        self.count, self.is_whole = 0, False

    def write(self, chunk: Chunk) -> None:
        columns = chunk.stacked()
        if columns is None:
            for row in chunk.rows:
                self.write(single(row))
            return
        self._records.write(str(chunk.count))
        for column in columns:
            self._records.write(tensors.write_tensor(column).SerializeToString())
        self.count += chunk.count

    def finish(self) -> None:
        if not self.is_whole:
            self._records.close()
            gfile.rename(self._draft, self._path, overwrite=True)
            self.is_whole = True

    def close(self) -> None:
        if not self.is_whole:
            self._records.close()
            with contextlib.suppress(errors.NotFoundError):
                gfile.remove(self._draft)


def _read(path: str, structure: Structure, compression: str = "") -> Stream:
    try:
        found = records.tf_record_iterator(path, compression)
        for count in found:
            yield _next_chunk(path, count, found, structure)
    except errors.OpError as error:
        yield failure(error)


def _next_chunk(path: str, count: bytes, found: Iterator[bytes], structure: Structure) -> Chunk:
    with contextlib.suppress(ValueError, errors.InvalidArgumentError):
        encoded = itertools.islice(found, len(structure.parts))
        protos = (messages.parse(messages.tensor.TensorProto, each) for each in encoded)
        columns = list(map(tensors.read_tensor, protos))
        if all(
            TensorSpec(
                TensorShape([int(count)]).concatenate(part.shape), part.dtype
            ).is_compatible_with(x)
            for part, x in zip(structure.parts, columns, strict=True)
        ):
            return Chunk(int(count), None, [column._array for column in columns])
    raise errors.invalid(f"{path} does not hold elements of {structure.spec}. Is it an old cache?")


def cached(source: Plan, structure: Structure, prefix: str) -> Plan:
    describe(structure.spec)  # which refuses what no file can hold
    path = f"{prefix}.records"

    def filling(upstream: Stream) -> Stream:
        try:
            with contextlib.closing(_Writer(path)) as writer:
                for chunk in upstream:
                    if chunk.count and not writer.is_whole:
                        writer.write(chunk)
                        if writer.count == source.cardinality:
                            writer.finish()
                    yield chunk
                writer.finish()
        except errors.OpError as error:
            yield failure(error)

    def chunks(run: Run) -> Stream:
        return _read(path, structure) if gfile.exists(path) else filling(source.chunks(run))

    return Plan(chunks, source.cardinality, source)


def compression_for(name: str | None) -> str:
    if name not in (None, "", "NONE", "GZIP", "SNAPPY", "AUTO"):
        raise errors.invalid(f"Dataset.save: {name!r} is no `compression`. Use GZIP or NONE.")
    return "" if name in (None, "", "NONE") else "GZIP"


def save(
    source: Plan, folder: Array, description: Any, compression: str, shard_of: Bound | None
) -> list[Array]:
    root, token = os.fsdecode(folder.item()), uuid.uuid4().hex
    gfile.makedirs(root)
    writers: dict[int, _Writer] = {}
    with contextlib.ExitStack() as closing:
        for chunk in iter(Cursor(source).next_chunk, None):
            for piece in [chunk] if shard_of is None else map(single, chunk.rows):
                shard = 0 if shard_of is None else int(shard_of(piece.rows[0])[0])
                if shard not in writers:
                    writers[shard] = _Writer(_shard_path(root, token, shard), compression)
                    closing.callback(writers[shard].close)
                writers[shard].write(piece)
        for writer in writers.values():
            writer.finish()
    shards = [(shard, writers[shard].count) for shard in sorted(writers)]
    index = {"spec": description, "compression": compression, "token": token, "shards": shards}
    draft = gfile.join(root, f"{token}.partial")
    with gfile.GFile(draft, "w") as file:
        file.write(json.dumps(index))
    gfile.rename(draft, gfile.join(root, _INDEX), overwrite=True)
    for old in gfile.listdir(root):
        if old.startswith("shard-") and old.endswith(".records") and token not in old:
            gfile.remove(gfile.join(root, old))
    return []


def _shard_path(root: str, token: str, shard: int) -> str:
    return gfile.join(root, f"shard-{uuid.UUID(token).hex}-{shard:d}.records")


def saved(root: str, spec: Any) -> tuple[Structure, list[Plan]]:
    """Returns the structure of a saved dataset, and a plan for each of its shards."""
    path = gfile.join(root, _INDEX)
    if not gfile.exists(path):
        message = f"{root} holds no dataset that tapeflow saved. TensorFlow's format is not read."
        raise errors.NotFoundError(None, None, message)

    def shard(file: str, count: int) -> Plan:
        return Plan(lambda _: _read(file, structure, compression), count)

    try:
        with gfile.GFile(path) as file:
            index = json.loads(file.read())
        structure = Structure(_restored(index["spec"]) if spec is None else spec)
        compression, token = index["compression"], index["token"]
        return structure, [shard(_shard_path(root, token, i), int(n)) for i, n in index["shards"]]
    except (ValueError, LookupError, AttributeError) as error:
        raise errors.DataLossError(None, None, f"{path} is damaged: {error!r}") from None


def describe(part: Any) -> Any:
    """Returns a nest of specs as JSON's values: a plain one, or a kind and then its contents."""
    if isinstance(part, TensorShape):
        return ["shape", part._dims]
    if isinstance(part, dtypes.DType):
        return ["dtype", part.name]
    if isinstance(part, Mapping):
        return ["dict", [(key, describe(value)) for key, value in part.items()]]
    if isinstance(part, tuple):
        names = getattr(part, "_fields", None)
        return ["tuple", list(map(describe, part)), type(part).__name__, names]
    if type(part) in _SPECS.values():
        return [type(part).__name__, list(map(describe, part._serialize()))]
    if isinstance(part, TypeSpec) or not isinstance(part, (int, str, type(None))):
        raise TypeError(f"A dataset of {part} cannot be written to a file.")
    return part


def _restored(description: Any) -> Any:
    match description:
        case ["shape", dims]:
            return TensorShape(dims)
        case ["dtype", name]:
            return dtypes.as_dtype(name)
        case ["dict", items]:
            return {key: _restored(value) for key, value in items}
        case ["tuple", items, _, None]:
            return tuple(map(_restored, items))
        case ["tuple", items, name, fields]:
            return collections.namedtuple(name, fields)(*map(_restored, items))
        case [kind, parts]:
            return _SPECS[kind](*map(_restored, parts))
    return description
