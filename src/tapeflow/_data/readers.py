"""The base class of the datasets that read files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array
from tapeflow._data import cycles, handles
from tapeflow._data.chunks import Chunk, Plan, Row, Run, failure, listed, of_columns
from tapeflow._data.dataset import DatasetV2
from tapeflow._data.structure import Structure, paths_tensor

# Takes a path and the dataset's other arguments.
FileReader = Callable[..., Iterable[Sequence[Array] | errors.OpError]]


class FileDataset(DatasetV2):
    """The elements of one file after another, or of several in turn."""

    def __init__(
        self,
        filenames: Any,
        element_spec: Any,
        read: FileReader,
        *arguments: Any,
        num_parallel_reads: Any = None,
    ) -> None:
        """`filenames` is a path, paths in a list or a tensor, or a dataset of them.

        `read(path: bytes, *arguments)` is a generator of runs of elements, best some hundreds or
        half a megabyte at a time. A run has an array for each leaf of `element_spec`, in which the
        elements are stacked. An OpError that it raises ends that file, and one that it yields does
        not; the consumer gets either after the elements before it. A tensor among `arguments`,
        which may be symbolic, reaches it as an array; see `handles.call`.
        """

        def read_files(names: Plan, reads: int | None, *values: Any) -> Plan:
            def opener(row: Row, _: Run) -> Iterator[Chunk]:
                return _file_chunks(read, row[0].item(), values)

            if reads is None:
                return cycles.flattened(names, opener)
            return cycles.interleaved(names, opener, reads, 1, reads, None)

        reads = handles.optional_integer("num_parallel_reads", num_parallel_reads)
        handle = handles.new_handle(read_files, _names(filenames), reads, *arguments)
        super().__init__(Structure(element_spec), handle)


def _file_chunks(read: FileReader, path: bytes, arguments: Sequence[Any]) -> Iterator[Chunk]:
    try:
        for found in read(path, *arguments):
            if isinstance(found, errors.OpError):
                yield failure(found)
            elif len(found[0]):
                yield of_columns(*found)
    except errors.OpError as error:
        yield failure(error)


def _names(filenames: Any) -> DatasetV2:
    if isinstance(filenames, DatasetV2):
        if not TensorSpec((), dtypes.string).is_compatible_with(filenames.element_spec):
            raise TypeError(
                f"`filenames` must be a dataset of scalar strings, not of {filenames.element_spec}."
            )
        return filenames

    def file_names(names: Array) -> Plan:
        return listed(of_columns(names.reshape(-1)))

    handle = handles.new_handle(file_names, paths_tensor("filenames", filenames))
    return DatasetV2(Structure(TensorSpec((), dtypes.string)), handle)
