"""Lookup tables that are filled from datasets."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.specs import TensorSpec
from tapeflow._data.dataset import DatasetV2 as Dataset
from tapeflow._data.ordering import assert_cardinality
from tapeflow._library import lookup
from tapeflow._ops import casting, creation


class DatasetInitializer(lookup.KeyValueTensorInitializer):
    """Fills a table from a dataset of (key, value) pairs of scalars, which it reads at once."""

    def __init__(self, dataset: Dataset) -> None:
        specs = dataset.element_spec
        is_pair = isinstance(specs, tuple) and len(specs) == 2
        if not (is_pair and all(isinstance(x, TensorSpec) and x.shape.rank == 0 for x in specs)):
            raise ValueError(f"A table takes a dataset of pairs of scalars, not of {specs}.")
        self.dataset = dataset
        nothing = Dataset.from_tensors(tuple(creation.zeros([0], x.dtype) for x in specs))
        whole = dataset.batch(dtypes.int32.max).concatenate(nothing).take(1)
        super().__init__(*whole.get_single_element())


def table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = None,
    hasher_spec: Any = None,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> lookup.LookupTable:
    """Returns a table of the first `vocab_size` pairs. Other keys go to buckets, if it has any."""
    if hasher_spec is not None:
        raise NotImplementedError("table_from_dataset has only the default `hasher_spec`.")
    if num_oov_buckets < 0:
        raise ValueError(f"`num_oov_buckets` must not be negative, but is {num_oov_buckets}.")
    if vocab_size is not None:
        if vocab_size < 1:
            raise ValueError(f"`vocab_size` must be positive, but is {vocab_size}.")
        dataset = dataset.take(vocab_size).apply(assert_cardinality(vocab_size))
    if num_oov_buckets:
        if dtypes.as_dtype(key_dtype).is_integer:
            dataset = dataset.map(lambda key, value: (casting.cast(key, dtypes.int64), value))
        initializer = DatasetInitializer(dataset)
        return lookup.StaticVocabularyTable(initializer, num_oov_buckets, key_dtype, name)
    initializer = DatasetInitializer(dataset)
    if default_value is None:
        default_value = creation.zeros((), initializer.value_dtype)
    return lookup.StaticHashTable(initializer, default_value, name)


def index_table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: Any = None,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> lookup.LookupTable:
    """As `table_from_dataset`, from each of a dataset's keys to its position."""
    pairs = dataset.enumerate().map(lambda position, key: (key, position))
    options = num_oov_buckets, vocab_size, default_value, hasher_spec, key_dtype, name
    return table_from_dataset(pairs, *options)
