"""Transformations that call a user's function on each element."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes, errors
from tapeflow._core.settings import settings
from tapeflow._data import cycles, handles, workers
from tapeflow._data.building import built
from tapeflow._data.chunks import AUTOTUNE, UNKNOWN, Chunk, Plan, Row, Run, Stream, failure
from tapeflow._data.functions import Bound, Traced, scalar_valued
from tapeflow._data.structure import Structure

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset


def map_(
    self: Dataset,
    map_func: Any,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    synchronous: bool | None = None,
    use_unbounded_threadpool: bool = False,
    name: str | None = None,
) -> Dataset:
    """Returns `map_func` of each element. It is traced once, as by tf.function.

    With `num_parallel_calls`, that many threads call it. Results keep their order unless
    `deterministic`, or else the pipeline's option of that name, is False.
    """
    if synchronous and num_parallel_calls is not None:
        raise ValueError("map: a `synchronous` map cannot have `num_parallel_calls`.")
    traced = Traced(map_func, self._structure)
    calls = handles.optional_integer("num_parallel_calls", num_parallel_calls)
    return built(traced.gives, _mapped, self, traced, calls, deterministic)


def _mapped(source: Plan, function: Bound, calls: int | None, in_order: bool | None) -> Plan:
    workers.check_parallelism("map", "num_parallel_calls", calls)

    def chunks(run: Run) -> Stream:
        function.start(run)
        shared = calls is not None and not (settings.op_determinism and function.traced.is_stateful)
        pieces = run.watched(function.pieces(source.chunks(run), parses=True, shared=shared))
        if calls is None or not shared:
            return (result for piece in pieces for result in function.apply(piece))
        threads = workers.thread_count(calls, run)
        capacity = threads * (4 if calls == AUTOTUNE else 2)
        return workers.ahead(
            run, pieces, capacity, function.apply_shared, threads, run.keeps_order(in_order)
        )

    return Plan(chunks, source.cardinality, source)


def filter_(self: Dataset, predicate: Any, name: str | None = None) -> Dataset:
    """Keeps the elements for which `predicate` gives True."""
    traced = scalar_valued(predicate, self._structure, dtypes.bool, "filter: `predicate`")
    return built(self._structure, _filtered, self, traced, False)


def take_while(self: Dataset, predicate: Any, name: str | None = None) -> Dataset:
    """Ends at the first element for which `predicate` gives False."""
    traced = scalar_valued(predicate, self._structure, dtypes.bool, "take_while: `predicate`")
    return built(self._structure, _filtered, self, traced, True)


def _filtered(source: Plan, predicate: Bound, stops: bool) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        for piece in predicate.pieces(upstream):
            verdicts = predicate.apply(piece)
            parts = (
                [piece] if len(verdicts) == 1 else (piece[i : i + 1] for i in range(piece.count))
            )
            for part, verdict in zip(parts, verdicts):
                if verdict.error:
                    yield verdict
                    continue
                kept = verdict.columns[0] if verdict.columns else verdict.rows[0][0][None]
                if kept.ndim != 1:
                    yield failure(errors.invalid("A dataset's `predicate` must return a scalar."))
                elif kept.all():
                    yield part
                elif stops:
                    yield from [part[: kept.argmin()]] if kept[0] else ()
                    return
                elif kept.any():
                    yield Chunk(int(kept.sum()), None, [x[kept] for x in part.columns or ()])

    return calling(source, chunks, UNKNOWN, predicate)


def calling(source: Plan, stage: Any, cardinality: int, *functions: Bound) -> Plan:
    """As `Plan.then`, for a stage that calls these functions."""

    def chunks(run: Run) -> Stream:
        for function in functions:
            function.start(run)
        return stage(run.watched(source.chunks(run)))

    return Plan(chunks, cardinality, source)


def dataset_valued(function: Any, takes: Structure, where: str) -> tuple[Traced, Structure]:
    """Traces a function that returns a dataset, and finds the structure of that one's elements."""
    from tapeflow._data.dataset import DatasetSpec

    traced = Traced(function, takes)
    if not isinstance(traced.gives.spec, DatasetSpec):
        raise TypeError(f"{where} must return a tf.data.Dataset, not {traced.gives.spec}.")
    return traced, traced.gives.spec._structure


def opener(function: Bound) -> cycles.Opener:
    """Returns what starts the dataset that a function gives for a row."""

    def start(row: Row, run: Run) -> Stream:
        function.start(run)
        try:
            return function(row)[0].item().chunks(run)
        except errors.OpError as error:
            return iter([failure(error)])

    return start


def flat_map(self: Dataset, map_func: Any, name: str | None = None) -> Dataset:
    """Returns the elements of the datasets that `map_func` gives, one dataset after another."""
    traced, structure = dataset_valued(map_func, self._structure, "flat_map: `map_func`")
    return built(structure, _flat_mapped, self, traced)


def _flat_mapped(source: Plan, function: Bound) -> Plan:
    return cycles.flattened(source, opener(function))


def interleave(
    self: Dataset,
    map_func: Any,
    cycle_length: Any = None,
    block_length: Any = None,
    num_parallel_calls: Any = None,
    deterministic: bool | None = None,
    name: str | None = None,
) -> Dataset:
    """As `flat_map`, but takes `block_length` elements from each of `cycle_length` in turn.

    The cycle is by default as long as there are cores. With `num_parallel_calls`, that many of its
    datasets are read at once; `deterministic` is as for `map`.
    """
    traced, structure = dataset_valued(map_func, self._structure, "interleave: `map_func`")
    cycle = handles.integer("cycle_length", AUTOTUNE if cycle_length is None else cycle_length)
    block = handles.integer("block_length", 1 if block_length is None else block_length)
    calls = handles.optional_integer("num_parallel_calls", num_parallel_calls)
    return built(structure, _interleaved, self, traced, cycle, block, calls, deterministic)


def _interleaved(source: Plan, function: Bound, *arguments: Any) -> Plan:
    return cycles.interleaved(source, opener(function), *arguments)
