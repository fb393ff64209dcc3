"""`tf.data.Dataset`. Its sources and transformations stand beside their stages, in other files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.outline import Outline
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import inside_function, on_host
from tapeflow._core.tensor import Array, Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._data import (
    batching,
    caching,
    combining,
    folding,
    grouping,
    handles,
    mapping,
    ordering,
    padding,
    shuffling,
    sources,
    staged_builtins,
)
from tapeflow._data.building import require_dataset
from tapeflow._data.chunks import INFINITE, Plan
from tapeflow._data.handled import Handled, HandleSpec
from tapeflow._data.iterators import Cursor, Iterator, NumpyIterator
from tapeflow._data.options import Options, options_of
from tapeflow._data.structure import Structure


class DatasetV2(Handled, Trackable):
    """A sequence of elements of one structure, computed as an iterator asks for them."""

    from_tensors = staticmethod(sources.from_tensors)
    from_tensor_slices = staticmethod(sources.from_tensor_slices)
    from_generator = staticmethod(sources.from_generator)
    range = staticmethod(sources.range_)
    counter = staticmethod(sources.counter)
    list_files = staticmethod(sources.list_files)
    random = staticmethod(shuffling.random)
    zip = staticmethod(combining.zip_)
    choose_from_datasets = staticmethod(combining.choose_from_datasets)
    sample_from_datasets = staticmethod(combining.sample_from_datasets)
    load = staticmethod(caching.load)

    map = mapping.map_
    filter = mapping.filter_
    take_while = mapping.take_while
    flat_map = mapping.flat_map
    interleave = mapping.interleave

    take = ordering.take
    skip = ordering.skip
    shard = ordering.shard
    repeat = ordering.repeat
    prefetch = ordering.prefetch
    ignore_errors = ordering.ignore_errors
    with_options = ordering.with_options
    shuffle = shuffling.shuffle

    batch = batching.batch
    unbatch = batching.unbatch
    rebatch = batching.rebatch
    ragged_batch = batching.ragged_batch
    padded_batch = padding.padded_batch
    sparse_batch = padding.sparse_batch

    window = grouping.window
    group_by_window = grouping.group_by_window
    bucket_by_sequence_length = grouping.bucket_by_sequence_length

    concatenate = combining.concatenate
    enumerate = combining.enumerate_
    rejection_resample = combining.rejection_resample

    scan = folding.scan
    reduce = folding.reduce
    unique = folding.unique
    get_single_element = folding.get_single_element

    cache = caching.cache
    save = caching.save

    def apply(self, transformation_func: Callable[[DatasetV2], DatasetV2]) -> DatasetV2:
        """Returns `transformation_func(self)`, which lets a function join a chain of methods."""
        return require_dataset(transformation_func(self), "The result of `transformation_func`")

    def __iter__(self) -> Iterator:
        return Iterator(self._structure, handles.new_handle(Cursor, self))

    _staged_builtins = staged_builtins.OF_DATASETS

    def _staged_iteration(self) -> Any:
        return iter(self)._staged_iteration()

    def as_numpy_iterator(self) -> NumpyIterator:
        """Returns an iterator whose elements hold NumPy values in place of tensors."""
        if inside_function():
            raise RuntimeError("`as_numpy_iterator` works only outside a tf.function.")
        if any(isinstance(leaf, HandleSpec) for leaf in self._structure.leaves):
            raise TypeError(f"Elements of {self.element_spec} have no NumPy form.")
        return NumpyIterator(iter(self))

    def cardinality(self) -> Tensor:
        """Returns the number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return handles.call(_cardinality, [Outline(dtypes.int64, ())], self)[0]

    def __len__(self) -> int:
        if inside_function():
            raise TypeError("A dataset has no `len()` while tracing. Use `cardinality()`.")
        count = self._plan.cardinality
        if count < 0:
            kind = "infinite" if count == INFINITE else "unknown"
            raise TypeError(f"The dataset's length is {kind}.")
        return count

    def __bool__(self) -> bool:
        return True

    def options(self) -> Options:
        """Returns the options of the whole pipeline. Inside a trace they may not be known yet."""
        if self._handle._value is None and inside_function():
            return Options._merged((), frozen=True)
        return options_of(self._plan)

    @property
    def _plan(self) -> Plan:
        handle = self._handle
        return (on_host(handle)._array if handle._value is None else handle._value).item()

    def _seen_as(self, structure: Structure) -> DatasetV2:
        """Returns the same rows under another description."""
        return DatasetV2(structure, self._handle)

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec, self._handle.shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self.element_spec}>"


def _cardinality(plan: Plan) -> list[Array]:
    return [np.array(min(plan.cardinality, dtypes.int64.max), np.int64)]


class DatasetSpec(HandleSpec):
    """Describes a dataset by the spec of its elements, or a batch of datasets."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(element_spec)
        self._shape = as_shape(dataset_shape)

    @staticmethod
    def from_value(value: DatasetV2) -> DatasetSpec:
        return value._type_spec

    @property
    def value_type(self) -> type:
        return DatasetV2

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_spec, self._shape

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec(self._shape, dtypes.variant)

    def _batch(self, batch_size: int | None) -> DatasetSpec:
        return DatasetSpec(self._element_spec, TensorShape([batch_size]).concatenate(self._shape))

    def _unbatch(self) -> DatasetSpec:
        if self._shape.rank == 0:
            raise ValueError("One dataset cannot be sliced. For its elements, use `flat_map`.")
        return DatasetSpec(self._element_spec, self._shape[1:])
