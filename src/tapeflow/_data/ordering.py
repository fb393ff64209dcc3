"""Transformations that choose elements by their positions, or pass them on unchanged."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from tapeflow._core import errors
from tapeflow._data import handles, workers
from tapeflow._data.building import built, rearranged
from tapeflow._data.chunks import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    Chunk,
    Plan,
    Run,
    Stream,
    failure,
    row_bytes,
)
from tapeflow._data.options import Options

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

# With AUTOTUNE, a prefetch pauses once it holds this many elements, or else about this much.
_TUNED_COUNT, _TUNED_BYTES = 8, 1 << 25


def take(self: Dataset, count: Any, name: str | None = None) -> Dataset:
    """Returns the first `count` elements, or all of them if it is -1."""
    return rearranged(self, _taken, handles.integer("count", count))


def _taken(source: Plan, count: int) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        left = count
        for chunk in upstream:
            if chunk.count >= left:
                del upstream  # its threads need not wait for this stream to be dropped
                yield chunk[:left]
                return
            left -= chunk.count
            yield chunk

    if count < 0:
        return source
    total = count if source.cardinality == INFINITE else min(source.cardinality, count)
    if count == 0:
        return Plan(lambda _: iter(()), total, source)
    return source.then(chunks, total)


def skip(self: Dataset, count: Any, name: str | None = None) -> Dataset:
    """Drops the first `count` elements, or all of them if it is -1."""
    return rearranged(self, _skipped, handles.integer("count", count))


def _skipped(source: Plan, count: int) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        left = count
        for chunk in upstream:
            if chunk.error or chunk.count > left:
                yield chunk[left:] if left else chunk
            left -= min(left, chunk.count)

    known = source.cardinality
    if count < 0:
        return Plan(lambda _: iter(()), min(known, 0), source)
    return source.then(chunks, known if known < 0 else max(0, known - count))


def shard(self: Dataset, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
    """Returns the elements whose position leaves `index` when divided by `num_shards`."""
    arguments = handles.integer("num_shards", num_shards), handles.integer("index", index)
    return rearranged(self, _sharded, *arguments)


def _sharded(source: Plan, shards: int, index: int) -> Plan:
    handles.require_positive("shard", num_shards=shards)
    if not 0 <= index < shards:
        raise errors.invalid(f"shard: `index` must be from 0 to {shards - 1}, not {index}.")

    def chunks(upstream: Stream) -> Stream:
        first = index
        for chunk in upstream:
            if chunk.error or first < chunk.count:
                yield chunk[first::shards]
            first = (first - chunk.count) % shards

    known = source.cardinality
    return source.then(chunks, known if known < 0 else len(range(index, known, shards)))


def repeat(self: Dataset, count: Any = None, name: str | None = None) -> Dataset:
    """Goes through the dataset `count` times, or for ever if that is None or -1."""
    return rearranged(self, _repeated, handles.integer("count", -1 if count is None else count))


def _repeated(source: Plan, count: int) -> Plan:
    # TensorFlow starts one epoch too many, which uses up a shuffle's seeds, unless the two fuse.
    overshoots = source.shuffler is None or not source.shuffler.fuses

    def chunks(upstream: Stream, run: Run) -> Stream:
        for epoch in itertools.count(1):
            is_empty = True
            for chunk in upstream:
                is_empty = False
                yield chunk
            run.check()
            if epoch != count or overshoots:
                upstream = source.chunks(run)
            if epoch == count or (is_empty and count < 0):
                return

    known = source.cardinality
    if count == 0 or known == 0:
        return Plan(lambda _: iter(()), 0, source)
    total = INFINITE if count < 0 else known if known < 0 else known * count
    return Plan(lambda run: chunks(source.chunks(run), run), total, source)


def prefetch(self: Dataset, buffer_size: Any, name: str | None = None) -> Dataset:
    """Has a thread prepare up to `buffer_size` elements before they are asked for."""
    size = handles.integer("buffer_size", AUTOTUNE if buffer_size is None else buffer_size)
    return built(self._structure, _prefetched, self, size)


def _prefetched(source: Plan, size: int) -> Plan:
    if size == 0:
        return source
    workers.check_parallelism("prefetch", "buffer_size", size)

    def chunks(run: Run) -> Stream:
        if size == AUTOTUNE:
            return workers.ahead(run, source.chunks(run), _TUNED_COUNT, weigh=_tuned_weight)
        return workers.ahead(run, source.chunks(run), size)

    return Plan(chunks, source.cardinality, source)


def _tuned_weight(chunk: Chunk) -> int:
    return chunk.count * max(1, row_bytes(chunk) * _TUNED_COUNT // _TUNED_BYTES)


def ignore_errors(self: Dataset, log_warning: bool = False, name: str | None = None) -> Dataset:
    """Drops the elements that fail, and logs their errors if asked."""
    return built(self._structure, _without_errors, self, log_warning)


def _without_errors(source: Plan, logs_them: bool) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        for chunk in upstream:
            if not isinstance(chunk.error, errors.OpError):
                yield chunk
            elif logs_them:
                from tapeflow._core import logs

                logs.warning("A dataset ignored an error: %s", chunk.error)

    return source.then(chunks, UNKNOWN)


def with_options(self: Dataset, options: Options, name: str | None = None) -> Dataset:
    """Sets options for the whole pipeline, before this point and after it."""
    return rearranged(self, _with_options, Options().merge(options))


def _with_options(source: Plan, options: Options) -> Plan:
    plan = Plan(source.chunks, source.cardinality, source)
    plan.options = options
    return plan


def assert_cardinality(expected_cardinality: Any) -> Any:
    """Returns a transformation that states a dataset's length, and checks it while it is read."""
    count = handles.integer("expected_cardinality", expected_cardinality)
    return lambda dataset: built(dataset._structure, _counted, dataset, count)


def _counted(source: Plan, count: int) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        seen = 0
        for chunk in upstream:
            if 0 <= count < seen + chunk.count:
                yield from [chunk[: count - seen]] if seen < count else ()
                seen += chunk.count
                break
            seen += chunk.count
            yield chunk
        if seen != count:
            wanted = "endlessly many" if count == INFINITE else count
            found = "more" if 0 <= count < seen else seen
            message = f"assert_cardinality: expected {wanted} elements, but there are {found}."
            yield failure(errors.FailedPreconditionError(None, None, message))

    return source.then(chunks, count)
