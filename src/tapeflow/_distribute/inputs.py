"""Distributed datasets. Inside, each is a plain one whose elements hold PerReplica values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.specs import NoneTensorSpec, TensorSpec
from tapeflow._core.state import executing_on, on_host
from tapeflow._core.tensor import wrap
from tapeflow._data import iterators, stacking
from tapeflow._data.building import built, require_dataset
from tapeflow._data.chunks import INFINITE, UNKNOWN, Chunk, Plan, Row, Stream, single
from tapeflow._data.dataset import DatasetV2
from tapeflow._data.handled import Handled, HandleSpec
from tapeflow._data.options import AutoShardPolicy, options_of
from tapeflow._data.structure import Structure
from tapeflow._distribute.extended import StrategyExtended
from tapeflow._distribute.options import InputContext, InputOptions, InputReplicationMode, ReduceOp
from tapeflow._distribute.values import PerReplicaSpec
from tapeflow._library.sparse import layout
from tapeflow._library.sparse.tensor import SparseTensor


class DistributedDataset(Handled):
    """Gives an element for all local replicas at each step, to be passed to `strategy.run`."""

    @property
    def _dataset(self) -> DatasetV2:
        return DatasetV2(self._structure, self._handle)

    @property
    def cardinality(self) -> Any:
        """The number of steps, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        count: Any = self._dataset.cardinality()
        return count if count._value is None else count._value[()]

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(self._structure, iter(self._dataset)._handle)

    def _staged_iteration(self) -> Any:
        return iter(self)._staged_iteration()

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        """Folds the steps' elements into a state."""
        return self._dataset.reduce(initial_state, reduce_func)

    @property
    def _type_spec(self) -> TypeSpec:
        return DistributedDatasetSpec(self.element_spec)


class DistributedDatasetSpec(HandleSpec):
    @property
    def value_type(self) -> type:
        return DistributedDataset


class DistributedIterator(iterators.Iterator):
    """A position in a distributed dataset."""

    @property
    def _type_spec(self) -> iterators.IteratorSpec:
        return DistributedIteratorSpec(self.element_spec)


class DistributedIteratorSpec(iterators.IteratorSpec):
    @property
    def value_type(self) -> type:
        return DistributedIterator


def divided(extended: StrategyExtended, dataset: Any, options: InputOptions) -> DistributedDataset:
    """Every worker reads each whole batch, and keeps its own replicas' rows."""
    dataset = require_dataset(dataset, "`dataset`")
    if options.experimental_replication_mode is InputReplicationMode.PER_REPLICA:
        raise NotImplementedError("PER_REPLICA is for `distribute_datasets_from_function`.")
    total, local, whole = extended._num_replicas_in_sync, len(extended._devices), dataset._structure
    if total == 1:
        return DistributedDataset(whole, dataset._handle)
    if _has_scalars(whole):
        raise ValueError(f"Only batches can be divided, not {whole.spec}. Use `dataset.batch`.")

    def divide(source: Plan) -> Plan:
        policy = options_of(source).experimental_distribute.auto_shard_policy
        if policy is AutoShardPolicy.OFF:  # each worker goes through all the pieces
            firsts = range(0, total, local)
        else:
            firsts = range(extended._first_id, extended._first_id + 1)
            _shuffle_alike(extended, source)

        def steps(row: Row) -> Iterator[Chunk]:
            size = -(-_length(whole, row) // total)
            for first in firsts:
                starts = (size * index for index in range(first, first + local))
                yield _joined(whole, [_rows(whole, row, at, at + size) for at in starts])

        def chunks(upstream: Stream) -> Stream:
            for item in _elements(upstream):
                yield from [item] if isinstance(item, Chunk) else steps(item)

        known = source.cardinality
        return source.then(chunks, known if known < 0 else known * len(firsts))

    even = (length // total for length in stacking.known_lengths(whole) if length % total == 0)
    return _distributed(_with_length(dataset, next(even, None)), local, divide, dataset)


def dealt(
    extended: StrategyExtended, dataset_fn: Callable[..., Any], options: InputOptions
) -> DistributedDataset:
    """Replicas whose data has ended get empty batches, for as long as any other has some."""
    local, total = len(extended._devices), extended._num_replicas_in_sync
    per_replica = options.experimental_replication_mode is InputReplicationMode.PER_REPLICA
    if per_replica:
        contexts = [InputContext(total, own._id, total) for own in extended._contexts]
    else:
        contexts = [InputContext(extended._workers, extended._worker, total)]
    datasets = [require_dataset(dataset_fn(x), "The result of `dataset_fn`") for x in contexts]
    own = datasets[0]._structure
    if total == 1:
        return DistributedDataset(own, datasets[0]._handle)
    # As in TensorFlow, one worker keeps a fixed batch size, and drops a step that it cannot fill.
    is_fixed = all(part.shape.is_fully_defined() for part in own.parts)
    pads = not _has_scalars(own) and (extended._workers > 1 or not is_fixed)

    def deal(sources: list[Plan]) -> Plan:
        is_endless = all(source.cardinality == INFINITE for source in sources)

        def chunks(run: Any) -> Stream:
            streams = [_elements(source.chunks(run)) for source in sources]
            example = None
            while True:
                items = [next(x, None) for x in itertools.islice(itertools.cycle(streams), local)]
                if failures := [item for item in items if isinstance(item, Chunk)]:
                    yield from failures
                    continue
                rows = [item for item in items if isinstance(item, tuple)]
                found = total if is_endless else _sum_over_workers(extended, len(rows))
                if found < (1 if pads else total):
                    return
                example = rows[0] if rows else example
                yield _joined(own, [_empty(own, example) if x is None else x for x in items])  # type: ignore[misc]

        return Plan(chunks, INFINITE if is_endless else UNKNOWN, *sources)

    is_endless = (
        datasets[0]._handle._value is not None and datasets[0]._plan.cardinality == INFINITE
    )
    structure = _with_length(datasets[0], None) if pads and not is_endless else own
    return _distributed(structure, local, deal, datasets)


def _distributed(own: Structure, replicas: int, make: Any, source: Any) -> DistributedDataset:
    if replicas > 1:
        own = own.with_leaves(
            [
                leaf if isinstance(leaf, NoneTensorSpec) else PerReplicaSpec(*[leaf] * replicas)
                for leaf in own.leaves
            ]
        )
    return DistributedDataset(own, built(own, make, source)._handle)


def _has_scalars(structure: Structure) -> bool:
    return any(isinstance(x, TensorSpec) and x.shape.rank == 0 for x in structure.leaves)


def _with_length(dataset: DatasetV2, length: int | None) -> Structure:
    where = "A distributed dataset"
    return stacking.batched(stacking.unbatched(dataset._structure, where), length, where)


def _elements(upstream: Stream) -> Iterator[Row | Chunk]:
    """Yields rows, and the chunks that hold errors."""
    for chunk in upstream:
        yield from [chunk] if chunk.error else map(tuple, chunk.rows)


def _joined(own: Structure, rows: Sequence[Row]) -> Chunk:
    """Makes one element of a row for each replica."""
    return single(array for span in own.spans for row in rows for array in row[span])


def _length(structure: Structure, row: Row) -> int:
    if structure.is_dense:
        lengths = {len(array) for array in row}
    else:
        lengths = {_rows_in(x) for x in nest.flatten(structure.element(row)) if x is not None}
    if len(lengths) != 1:
        raise errors.invalid(f"The parts of a batch differ in length: {sorted(lengths)}.")
    return lengths.pop()


def _rows_in(value: Any) -> int:
    if isinstance(value, SparseTensor):
        return int(on_host(value.dense_shape)._array[0])
    return int(value.nrows()) if hasattr(value, "nrows") else len(value)


def _rows(structure: Structure, row: Row, start: int, stop: int) -> Row:
    if structure.is_dense:
        return tuple(array[start:stop] for array in row)

    def cut(value: Any) -> Any:
        if not isinstance(value, SparseTensor):
            return value if value is None else value[start:stop]
        length, *rest = on_host(value.dense_shape)._array.tolist()
        return layout.slice(value, [min(start, length)] + [0] * len(rest), [stop - start, *rest])

    parts = structure.components(list(map(cut, nest.flatten(structure.element(row)))))
    return tuple(on_host(part)._array for part in parts)


def _empty(structure: Structure, example: Row | None) -> Row:
    if example is not None:
        return _rows(structure, example, 0, 0)
    if not structure.is_dense or any(part.shape.rank is None for part in structure.parts):
        raise errors.invalid(f"A worker has no data, and no empty batch of {structure.spec}.")
    return tuple(
        np.zeros([0, *(size or 0 for size in part.shape[1:])], part.dtype._numpy)
        for part in structure.parts
    )


def _sum_over_workers(extended: StrategyExtended, count: int) -> int:
    own = wrap(np.array(count, np.int64), dtypes.int64)
    return int(extended._sum_over_workers([own], ReduceOp.SUM, None)[0])


def _shuffle_alike(extended: StrategyExtended, source: Plan) -> None:
    """Workers can share out a batch only if it is the same batch, also where no seed was set."""
    for stage in source.stages():
        if stage.shuffler and extended._workers > 1:
            words = np.array([str(word).encode() for word in stage.shuffler.state], object)
            with executing_on(None):
                first = extended._from_first_worker(wrap(words, dtypes.string))
            stage.shuffler.state = tuple(map(int, on_host(first)._array))
