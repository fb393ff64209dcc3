"""Batches of elements, and elements of batches."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array
from tapeflow._data import handles, stacking, workers
from tapeflow._data.building import applying, built
from tapeflow._data.chunks import UNKNOWN, Chunk, Plan, Reader, Row, Stream, failure, single
from tapeflow._data.structure import Structure, as_value

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

Join = Callable[[Sequence[Chunk]], Row]


def batch_arguments(batch_size: Any, drop_remainder: Any) -> tuple[Any, Any, int | None]:
    """Returns the two for a plan, and the size that every batch is known to have."""
    size = handles.integer("batch_size", batch_size)
    drops = handles.flag("drop_remainder", drop_remainder)
    return size, drops, size if drops is True and isinstance(size, int) and size > 0 else None


def batch(
    self: Dataset,
    batch_size: Any,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: str | None = None,
) -> Dataset:
    """Stacks runs of `batch_size` elements. The last is shorter, unless `drop_remainder`.

    With `num_parallel_calls`, a thread prepares that many batches ahead, always in order.
    """
    size, drops, known = batch_arguments(batch_size, drop_remainder)
    structure, join = stacking.batched(self._structure, known, "batch"), _join(self._structure)
    make = applying(batches) if join is stacking.joined else batches
    result = built(structure, make, self, size, drops, join)
    if num_parallel_calls is None:
        return result
    calls = handles.integer("num_parallel_calls", num_parallel_calls)
    if isinstance(calls, int):
        workers.check_parallelism("batch", "num_parallel_calls", calls)
    return result.prefetch(num_parallel_calls)


def _join(structure: Structure) -> Join:
    if stacking.stacks_plainly(structure):
        return stacking.joined
    return functools.partial(stacking.joined_composites, structure)


def _attempt(join: Join, pieces: Sequence[Chunk]) -> Chunk:
    try:
        return single(join(pieces))
    except errors.OpError as error:
        return failure(error)


def batches(source: Plan, size: int, drops: bool, join: Join) -> Plan:
    handles.require_positive("batch", batch_size=size)

    def chunks(upstream: Stream) -> Stream:
        pieces: list[Chunk] = []
        held = 0
        for chunk in upstream:
            if chunk.error:  # as in TensorFlow, it takes the unfinished batch with it
                pieces, held = [], 0
                yield chunk
            elif held + chunk.count < size:
                pieces.append(chunk)
                held += chunk.count
            else:
                start = -held % size
                if held:
                    yield _attempt(join, [*pieces, chunk[:start]])
                held = (chunk.count - start) % size
                stop = chunk.count - held
                pieces = [chunk[stop:]] if held else []
                if stop > start:
                    yield from _whole_batches(chunk[start:stop], size, join)
        if held and not drops:
            yield _attempt(join, pieces)

    known = source.cardinality
    return source.then(
        chunks, known if known < 0 else known // size if drops else -(-known // size)
    )


def _whole_batches(chunk: Chunk, size: int, join: Join) -> Stream:
    if join is stacking.joined and chunk.columns is not None:
        count = chunk.count // size
        yield Chunk(count, None, [x.reshape(count, size, *x.shape[1:]) for x in chunk.columns])
    else:
        for start in range(0, chunk.count, size):
            yield _attempt(join, [chunk[start : start + size]])


def unbatch(self: Dataset, name: str | None = None) -> Dataset:
    """Returns the slices of each element along its first axis."""
    structure = stacking.unbatched(self._structure, "unbatch")
    return built(structure, _unbatched, self, self._structure)


def _unbatched(source: Plan, whole: Structure) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        for chunk in upstream:
            if chunk.error:
                yield chunk
            for row in chunk.rows:
                try:
                    elements = stacking.unstacked(whole, row)
                except errors.OpError as error:
                    elements = failure(error)
                if elements.count or elements.error:
                    yield elements

    known, lengths = source.cardinality, stacking.known_lengths(whole)
    return source.then(
        chunks, known if known < 0 else known * lengths.pop() if lengths else UNKNOWN
    )


def rebatch(
    self: Dataset, batch_size: Any, drop_remainder: Any = False, name: str | None = None
) -> Dataset:
    """Cuts the batches anew: to one size, or to each of a vector's sizes in turn."""
    sizes, drops = (
        as_value(batch_size, dtypes.int64),
        handles.flag("drop_remainder", drop_remainder),
    )
    if not sizes.dtype.is_integer or (sizes.ndim or 0) > 1:
        raise ValueError(f"rebatch: `batch_size` must be an int or a vector, not {batch_size!r}.")
    rows, known = self.unbatch(), None
    if sizes._value is not None and len(distinct := set(sizes._value.ravel().tolist())) == 1:
        size, lengths = distinct.pop(), stacking.known_lengths(self._structure)
        if size > 0 and (drops is True or any(length % size == 0 for length in lengths)):
            known = size
    structure = stacking.batched(rows._structure, known, "rebatch")
    return built(structure, _rebatched, rows, sizes, drops, _join(rows._structure))


def _rebatched(source: Plan, sizes: Array, drops: bool, join: Join) -> Plan:
    if not sizes.size or sizes.min() <= 0:
        raise errors.invalid(f"rebatch: each `batch_size` must be positive, not {sizes.tolist()}.")

    def chunks(upstream: Stream) -> Stream:
        reader = Reader(upstream)
        for wanted in itertools.cycle(sizes.ravel().tolist()):
            pieces = []
            while wanted and (chunk := reader.take(wanted)):
                if chunk.error:
                    yield chunk
                else:
                    pieces.append(chunk)
                    wanted -= chunk.count
            if pieces and not (wanted and drops):
                yield _attempt(join, pieces)
            if wanted:
                return

    return source.then(chunks, UNKNOWN)


def ragged_batch(
    self: Dataset,
    batch_size: Any,
    drop_remainder: Any = False,
    row_splits_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Dataset:
    """As `batch`, but tensors whose shapes are not fully known make ragged tensors."""
    from tapeflow._library.ragged import RaggedTensor, RaggedTensorSpec

    def loosened(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or None not in (spec.shape._dims or ()):
            return spec
        depth = max(axis for axis, size in enumerate(spec.shape) if size is None)
        return RaggedTensorSpec(spec.shape, spec.dtype, depth, row_splits_dtype)

    def as_ragged(*element: Any) -> Any:
        return tuple(
            RaggedTensor.from_tensor(
                x, ragged_rank=new.ragged_rank, row_splits_dtype=row_splits_dtype
            )
            if new is not old and new.ragged_rank
            else x
            for x, old, new in zip(nest.flatten(element), self._structure.leaves, leaves)
        )

    leaves = list(map(loosened, self._structure.leaves))
    rows = self.map(as_ragged)._seen_as(self._structure.with_leaves(leaves))
    return rows.batch(batch_size, drop_remainder)
