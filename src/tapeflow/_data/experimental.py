"""The older spellings in `tf.data.experimental`, most of which are for `Dataset.apply`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapeflow._core import nest
from tapeflow._data import chunks
from tapeflow._data.dataset import DatasetV2 as Dataset
from tapeflow._data.handled import Handled
from tapeflow._ops import creation

Transformation = Callable[[Dataset], Dataset]


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    def transformation(*args: Any, **kwargs: Any) -> Transformation:
        return lambda dataset: method(dataset, *args, **kwargs)

    transformation.__doc__ = f"Returns what applies `Dataset.{method.__name__.rstrip('_')}`."
    return transformation


bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(Dataset.ragged_batch)
dense_to_sparse_batch = _for_apply(Dataset.sparse_batch)
enumerate_dataset = _for_apply(Dataset.enumerate)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
rejection_resample = _for_apply(Dataset.rejection_resample)
scan = _for_apply(Dataset.scan)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)

choose_from_datasets = functools.partial(Dataset.choose_from_datasets, stop_on_empty_dataset=False)
counter, load, random = Dataset.counter, Dataset.load, Dataset.random
sample_from_datasets = Dataset.sample_from_datasets


def cardinality(dataset: Dataset) -> Any:
    return dataset.cardinality()


def get_single_element(dataset: Dataset) -> Any:
    return dataset.get_single_element()


def get_next_as_optional(iterator: Any) -> Any:
    return iterator.get_next_as_optional()


def get_structure(dataset_or_iterator: Handled) -> Any:
    if not isinstance(dataset_or_iterator, Handled):
        raise TypeError(f"Expected a dataset or an iterator, not {dataset_or_iterator!r}.")
    return dataset_or_iterator.element_spec


def save(dataset: Dataset, path: Any, *args: Any, **kwargs: Any) -> None:
    dataset.save(path, *args, **kwargs)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give either `num_parallel_batches` or `num_parallel_calls`, not both.")
    calls = chunks.AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Any,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    arguments = map_func, cycle_length, block_length, cycle_length, not sloppy
    return lambda dataset: dataset.interleave(*arguments)


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """Prefetches on the host. An element goes to a device when an op there first reads it."""
    return lambda dataset: dataset.prefetch(buffer_size)


def pad_to_cardinality(cardinality: Any, mask_key: str = "valid") -> Transformation:
    """Lengthens a dataset of dicts with zeros, and marks under `mask_key` which are real."""

    def transform(dataset: Dataset) -> Dataset:
        spec = dataset.element_spec
        if not isinstance(spec, dict):
            raise ValueError(f"pad_to_cardinality needs elements that are dicts, not {spec}.")
        if not all(leaf.shape.is_fully_defined() for leaf in dataset._structure.leaves):
            raise ValueError(f"pad_to_cardinality needs shapes that are fully known, not {spec}.")
        zeros = nest.map_structure(lambda leaf: creation.zeros(leaf.shape, leaf.dtype), spec)
        padding = Dataset.from_tensors({**zeros, mask_key: False}).repeat()
        real = dataset.map(lambda element: {**element, mask_key: True})
        return real.concatenate(padding).take(cardinality)

    return transform
