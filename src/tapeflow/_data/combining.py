"""Datasets made of several others."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import shuffling, sources
from tapeflow._data.building import built, common_structure, require_dataset
from tapeflow._data.chunks import (
    INFINITE,
    UNKNOWN,
    Chunk,
    Plan,
    Reader,
    Run,
    Stream,
    failure,
    one_by_one,
    single,
)
from tapeflow._data.functions import Bound, Traced
from tapeflow._data.mapping import calling
from tapeflow._data.structure import Structure, as_value, map_leaves
from tapeflow._ops import creation, reshaping, transcendental

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

_PRIOR_COUNT = 10  # what each class starts with while frequencies are estimated


def zip_(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
    """Returns the elements of a nest of datasets side by side, until the shortest ends."""
    if bool(args) == (datasets is not None):
        raise TypeError("Dataset.zip takes its datasets either by position or as `datasets`.")
    given = datasets if not args else args[0] if len(args) == 1 else args
    where = "Dataset.zip: each leaf of the tuples and dicts"
    spec = map_leaves(lambda leaf: require_dataset(leaf, where).element_spec, given)
    return built(Structure(spec), _zipped, nest.flatten(given))


def _zipped(inputs: list[Plan]) -> Plan:
    def chunks(readers: list[Reader]) -> Stream:
        while readers and all(reader.peek() for reader in readers):
            count = min(reader.held.count for reader in readers) or 1  # type: ignore[union-attr]
            parts: list[Any] = [reader.take(count) for reader in readers]
            if failed := next((part for part in parts if part.error), None):
                yield failed
            elif all(part.columns is not None for part in parts):
                yield Chunk(count, None, [column for part in parts for column in part.columns])
            else:
                yield Chunk(count, [sum(rows, ()) for rows in zip(*(part.rows for part in parts))])

    finite = [plan.cardinality for plan in inputs if plan.cardinality != INFINITE]
    return Plan(lambda run: chunks(_readers(inputs, run)), min(finite, default=INFINITE), *inputs)


def _readers(inputs: Sequence[Plan], run: Run) -> list[Reader]:
    return [Reader(plan.chunks(run)) for plan in inputs]


def enumerate_(self: Dataset, start: Any = 0, name: str | None = None) -> Dataset:
    """Pairs each element with an int64 count."""
    return zip_(sources.range_(start, dtypes.int64.max), self)


def concatenate(self: Dataset, dataset: Dataset, name: str | None = None) -> Dataset:
    """Returns this dataset's elements and then the other's."""
    structure = common_structure([self, dataset], "concatenate")
    return built(structure, _concatenated, self, dataset)


def _concatenated(*inputs: Plan) -> Plan:
    counts = [plan.cardinality for plan in inputs]
    total = INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts)
    return Plan(lambda run: itertools.chain(*(x.chunks(run) for x in inputs)), total, *inputs)


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
) -> Dataset:
    """Takes each element from the dataset that the next of `choice_dataset` numbers.

    A dataset that has run out ends the whole, or without `stop_on_empty_dataset`, is passed over.
    """
    structure = common_structure(datasets, "choose_from_datasets")
    spec = require_dataset(choice_dataset, "`choice_dataset`").element_spec
    if not TensorSpec((), dtypes.int64).is_compatible_with(spec):
        raise TypeError(f"`choice_dataset` must hold int64 scalars, not {spec}.")
    return built(structure, _chosen, choice_dataset, list(datasets), stop_on_empty_dataset)


def _chosen(choices: Plan, inputs: list[Plan], stops: bool) -> Plan:
    def chunks(upstream: Stream, readers: list[Reader]) -> Stream:
        ended = set()
        for chunk in upstream:
            if chunk.error:
                yield chunk
            for (choice,) in chunk.rows:
                if not 0 <= (index := int(choice)) < len(readers):
                    message = (
                        f"choose_from_datasets: there is no dataset {index} of {len(readers)}."
                    )
                    yield failure(errors.invalid(message))
                elif element := readers[index].take(1):
                    yield element
                else:
                    ended.add(index)
                    if stops or len(ended) == len(readers):
                        return

    total = INFINITE if any(plan.cardinality == INFINITE for plan in inputs) else UNKNOWN
    return Plan(
        lambda run: chunks(choices.chunks(run), _readers(inputs, run)), total, choices, *inputs
    )


def sample_from_datasets(
    datasets: Sequence[Dataset],
    weights: Any = None,
    seed: Any = None,
    stop_on_empty_dataset: bool = False,
    rerandomize_each_iteration: bool | None = None,
) -> Dataset:
    """Takes each element from a dataset drawn at random, by default with equal chances.

    `weights` has a float for each dataset, or is a dataset of such vectors, one for each draw.
    """
    from tapeflow._data.dataset import DatasetV2
    from tapeflow._ops.random_choices import stateless_categorical

    common_structure(datasets, "sample_from_datasets")
    if isinstance(weights, DatasetV2):
        logits = weights.map(lambda *weights: transcendental.log(as_value(list(weights))))
    else:
        datasets, row = _weighted(datasets, weights)
        if len(datasets) == 1:
            return datasets[0]
        logits = sources.from_tensors(row).repeat()

    def draw(logits: Tensor, seed: Tensor) -> Tensor:
        return stateless_categorical(reshaping.reshape(logits, (1, -1)), 1, seed)[0, 0]

    seeds = shuffling.random(seed, rerandomize_each_iteration).batch(2)
    return choose_from_datasets(datasets, zip_(logits, seeds).map(draw), stop_on_empty_dataset)


def _weighted(datasets: Sequence[Dataset], weights: Any) -> tuple[Sequence[Dataset], Tensor]:
    """Returns the datasets that have a chance, and their logits."""
    if weights is None:
        return datasets, creation.ones([len(datasets)])
    vector = as_value(weights)
    if not vector.shape.is_compatible_with([len(datasets)]):
        raise ValueError(f"`weights` has shape {vector.shape}, for {len(datasets)} datasets.")
    if vector.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"`weights` must be float32 or float64, not {vector.dtype.name}.")
    if vector._value is not None:  # or the others' end would never be the end of all
        kept = vector._value > 0
        datasets = list(itertools.compress(datasets, kept)) or datasets[:1]
        vector = as_value(vector._value[kept])
    return datasets, transcendental.log(vector)


def rejection_resample(
    self: Dataset,
    class_func: Any,
    target_dist: Any,
    initial_dist: Any = None,
    seed: Any = None,
    name: str | None = None,
) -> Dataset:
    """Returns pairs (class, element), with elements dropped so that classes near `target_dist`.

    Without `initial_dist`, the classes' frequencies are estimated from the elements so far.
    """
    traced = Traced(class_func, self._structure)
    spec = traced.gives.spec
    if not isinstance(spec, TensorSpec) or not spec.dtype.is_integer or spec.shape.rank:
        raise TypeError(f"rejection_resample: `class_func` must return an integer, not {spec}.")
    target = as_value(target_dist, dtypes.float32)
    initial = None if initial_dist is None else as_value(initial_dist, dtypes.float32)
    structure = Structure((spec, self.element_spec))
    words = shuffling.random(seed, rerandomize_each_iteration=True)
    return built(structure, _resampled, zip_(words, self), traced, target, initial)


def _resampled(source: Plan, classify: Bound, target: Array, initial: Array | None) -> Plan:
    if target.ndim != 1 or (initial is not None and initial.shape != target.shape):
        raise errors.invalid("rejection_resample: the distributions must be vectors of one length.")

    def chunks(upstream: Stream) -> Stream:
        counts = np.full(target.shape, _PRIOR_COUNT)
        for chunk in one_by_one(upstream):
            if not chunk.error:
                [(word, *row)] = chunk.rows
                [chunk] = classify.apply(single(row))
            if chunk.error:
                yield chunk
                continue
            [(label,)] = chunk.rows
            if not 0 <= label < len(target):
                yield failure(errors.invalid(f"rejection_resample: there is no class {label}."))
                continue
            counts[label] += 1
            frequencies = counts if initial is None else initial
            ratios = target / np.where(frequencies > 0, frequencies, np.inf)
            if word / 2**32 * ratios.max() < ratios[label]:
                yield single((label, *row))

    return calling(source, chunks, UNKNOWN, classify)
