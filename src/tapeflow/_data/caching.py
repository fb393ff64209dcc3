"""Keeping a dataset's elements, in memory or in files."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Array
from tapeflow._data import handles
from tapeflow._data.building import built, require_dataset
from tapeflow._data.chunks import CHUNK_LENGTH, Chunk, Plan, Run, Stream, listed
from tapeflow._data.functions import scalar_valued
from tapeflow._data.structure import Structure, paths_tensor

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset


def cache(self: Dataset, filename: Any = "", name: str | None = None) -> Dataset:
    """Keeps the elements of the first complete epoch, and serves later epochs from those.

    With a `filename`, they are kept in a file whose name starts with it, also for later programs.
    """
    return built(
        self._structure, _cached, self, self._structure, paths_tensor("filename", filename)
    )


def _cached(source: Plan, structure: Structure, filename: Array) -> Plan:
    if filename.item():
        from tapeflow._data import storage  # it loads protobuf

        return storage.cached(source, structure, os.fsdecode(filename.item()))
    complete: list[list[Chunk]] = []

    def filling(upstream: Stream) -> Stream:
        kept: list[Chunk] = []
        count = 0
        for chunk in upstream:
            if chunk.count:
                kept.append(chunk)
                count += chunk.count
                if count == source.cardinality:  # a consumer that knows it may never ask for more
                    complete[:] = [_coalesced(kept)]
            yield chunk
        complete[:] = complete or [_coalesced(kept)]

    def chunks(run: Run) -> Stream:
        return iter(complete[0]) if complete else filling(source.chunks(run))

    return Plan(chunks, source.cardinality, source)


def _coalesced(chunks: list[Chunk]) -> list[Chunk]:
    """Joins runs of rows, which copies no array."""
    result: list[Chunk] = []
    rows: list[Any] = []
    for chunk in chunks:
        if chunk.columns is None:
            rows += chunk.rows
        if rows and (chunk.columns is not None or len(rows) >= CHUNK_LENGTH):
            result.append(Chunk(len(rows), rows))
            rows = []
        if chunk.columns is not None:
            result.append(chunk)
    return [*result, Chunk(len(rows), rows)] if rows else result


def save(
    self: Dataset,
    path: Any,
    compression: str | None = None,
    shard_func: Any = None,
    checkpoint_args: Any = None,
) -> None:
    """Writes the elements to a directory, for `load`. `shard_func` numbers each one's file."""
    from tapeflow._data import storage

    if checkpoint_args is not None:
        raise NotImplementedError("Dataset.save cannot take `checkpoint_args`.")
    if shard_func is not None:
        shard_func = scalar_valued(shard_func, self._structure, dtypes.int64, "`shard_func`")
    description = storage.describe(self._structure.spec)
    folder, kind = paths_tensor("path", path), storage.compression_for(compression)
    handles.call(storage.save, [], self, folder, description, kind, shard_func)


def load(
    path: Any,
    element_spec: Any = None,
    compression: str | None = None,
    reader_func: Any = None,
    wait: bool = False,
) -> Dataset:
    """Returns what `save` wrote, which knows its own `element_spec` and `compression`.

    `reader_func` makes one dataset of a dataset of the shards. The default takes them in turn.
    """
    from tapeflow._data import cycles, storage
    from tapeflow._data.dataset import DatasetSpec

    if wait:
        raise NotImplementedError("Dataset.load cannot wait for a snapshot to be written.")
    structure, shards = storage.saved(os.fsdecode(path), element_spec)
    rows = Chunk(len(shards), [(handles.boxed(shard),) for shard in shards])
    if reader_func is not None:
        datasets = built(Structure(DatasetSpec(structure.spec)), listed, rows)
        return require_dataset(reader_func(datasets), "The result of `reader_func`")

    def loaded() -> Plan:
        turns = (max(1, len(shards)), 1, None, None)
        plan = cycles.interleaved(listed(rows), lambda x, run: x[0].item().chunks(run), *turns)
        plan.cardinality = sum(shard.cardinality for shard in shards)
        return plan

    return built(structure, loaded)
