"""`tf.data.Dataset`."""

from __future__ import annotations

from tapeflow._data import handles
from tapeflow._data.handled import Handled, HandleSpec
from tapeflow._data.iterators import Cursor, Iterator, NumpyIterator


class DatasetV2(Handled):
    """A sequence of elements of one structure, computed as an iterator asks for them."""

    def __iter__(self) -> Iterator:
        return Iterator(self._structure, handles.new_handle(Cursor, self))

    def as_numpy_iterator(self) -> NumpyIterator:
        return NumpyIterator(iter(self))

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)


class DatasetSpec(HandleSpec):
    """Describes a dataset by the spec of its elements."""

    @property
    def value_type(self) -> type:
        return DatasetV2
