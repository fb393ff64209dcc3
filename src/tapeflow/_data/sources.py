"""Datasets made of tensors, ranges, generators and file names."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.shapes import as_shape
from tapeflow._core.specs import NoneTensorSpec, TensorSpec
from tapeflow._core.state import on_host
from tapeflow._core.tensor import Array, wrap
from tapeflow._data import handles, stacking
from tapeflow._data.building import built, common_structure
from tapeflow._data.chunks import (
    CHUNK_BYTES,
    CHUNK_LENGTH,
    INFINITE,
    UNKNOWN,
    Chunk,
    Plan,
    Row,
    Run,
    Stream,
    failure,
    listed,
    of_columns,
    single,
)
from tapeflow._data.structure import (
    Structure,
    as_value,
    leaves_up_to,
    map_leaves,
    paths_tensor,
    taken_apart,
)
from tapeflow._function.callbacks import translating_errors

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

_ENDLESS = 2**63 - 1


def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
    """Returns a dataset whose one element is this nest."""
    structure, components = taken_apart(tensors)
    return built(structure, _rows, [components])


def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    """Returns a dataset of these elements, which may differ in shape."""
    if not isinstance(elements, list) or not elements:
        raise ValueError(f"from_list: `elements` must be a list that is not empty: {elements!r}.")
    structures, rows = zip(*map(taken_apart, elements))
    structure = structures[0]
    for other in structures:
        structure = structure.widened(other, "from_list: the elements must be alike")
    return built(structure, _rows, list(rows))


def _rows(rows: list[list[Array]]) -> Plan:
    return listed(Chunk(len(rows), list(map(tuple, rows))))


def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
    """Returns the slices along the first axis of a nest of tensors, each in that nest's form."""
    whole, components = taken_apart(map_leaves(_stacked_datasets, tensors))
    if not components:
        raise ValueError(f"from_tensor_slices: there is no tensor to slice in {tensors!r}.")
    structure = stacking.unbatched(whole, "from_tensor_slices")
    if whole.is_dense:
        return built(structure, _slices, components)
    return built(structure, _composite_slices, whole, components)


def _stacked_datasets(leaf: Any) -> Any:
    from tapeflow._data.dataset import DatasetV2

    if not isinstance(leaf, list) or not leaf or not isinstance(leaf[0], DatasetV2):
        return leaf
    structure = common_structure(leaf, "from_tensor_slices")
    outline = handles.HANDLE._replace(dims=(len(leaf),))
    [handle] = handles.call(lambda plans: [np.fromiter(plans, object)], [outline], leaf)
    return DatasetV2(structure, handle)


def _slices(arrays: list[Array]) -> Plan:
    return _Gathered(arrays, _range(0, stacking.common_length(arrays), 1, dtypes.int64))


def _composite_slices(whole: Structure, arrays: list[Array]) -> Plan:
    return listed(stacking.unstacked(whole, tuple(arrays)))


class _Gathered(Plan):
    """Slices of arrays. Shuffles and batches are applied to their indices, so data moves once."""

    def __init__(self, arrays: list[Array], indices: Plan) -> None:
        slice_bytes = sum(array[:1].nbytes for array in arrays)

        def chunks(upstream: Stream) -> Stream:
            for chunk in upstream:
                for index in chunk.stacked() or [row[0][None] for row in chunk.rows]:
                    step = max(1, CHUNK_BYTES // max(1, slice_bytes * index[:1].size))
                    for start in range(0, len(index), step):
                        yield _gather(arrays, index[start : start + step])

        super().__init__(lambda run: chunks(indices.chunks(run)), indices.cardinality, indices)
        self._arrays = arrays

    def rearranged(self, stage: Callable[..., Plan], *arguments: Any) -> Plan:
        return _Gathered(self._arrays, stage(self.inputs[0], *arguments))


def _gather(arrays: list[Array], index: Array) -> Chunk:
    if index.shape == (1,):
        return single(array[index[0], ...] for array in arrays)
    # `take` is the faster, but would first copy the whole of a strided array.
    return of_columns(*(x.take(index, 0) if x.flags.c_contiguous else x[index] for x in arrays))


def range_(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
    """Returns the numbers of Python's `range` with the same arguments."""
    if not 1 <= len(args) <= 3:
        raise ValueError(f"Dataset.range takes from 1 to 3 numbers, not {len(args)}.")
    given = (0, *args, 1) if len(args) == 1 else (*args, 1)
    bounds, dtype = (
        map(handles.integer, ("start", "stop", "step"), given),
        dtypes.as_dtype(output_type),
    )
    return built(Structure(TensorSpec((), dtype)), _range, *bounds, dtype)


def _range(start: int, stop: int, step: int, dtype: dtypes.DType) -> Plan:
    if step == 0:
        raise errors.invalid("Dataset.range: `step` must not be zero.")
    count = max(0, -((start - stop) // step))
    return _progression(np.int64(start), np.int64(step), count, stop == _ENDLESS, dtype)


def _progression(start: Any, step: Any, count: int, is_endless: bool, dtype: dtypes.DType) -> Plan:
    def chunks(_: Run) -> Stream:
        for first in range(0, count, CHUNK_LENGTH):
            positions = np.arange(first, min(count, first + CHUNK_LENGTH))
            yield of_columns((start + step * positions).astype(dtype._numpy, copy=False))

    return Plan(chunks, INFINITE if is_endless else count)


def counter(
    start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None
) -> Dataset:
    """Counts from `start` for ever."""
    dtype = dtypes.as_dtype(dtype)
    first, stride = as_value(start, dtype), as_value(step, dtype)
    if first.dtype is not dtype or stride.dtype is not dtype or first.ndim or stride.ndim:
        raise TypeError(f"counter: `start` and `step` must be {dtype.name} scalars.")
    structure = Structure(TensorSpec((), dtype))
    return built(structure, _progression, first, stride, _ENDLESS, True, dtype)


def from_generator(
    generator: Callable[..., Any],
    output_types: Any = None,
    output_shapes: Any = None,
    args: Any = None,
    output_signature: Any = None,
    name: str | None = None,
) -> Dataset:
    """Returns what `generator(*args)` yields, which is called anew for each epoch.

    `output_signature` is a nest of specs for the elements. The older way to say that is
    `output_types`, with or without `output_shapes`. The generator gets `args` as NumPy values.
    """
    if not callable(generator):
        raise TypeError(f"from_generator: `generator` must be callable, not {generator!r}.")
    by_types = output_signature is None
    if by_types == (output_types is None) or not (by_types or output_shapes is None):
        raise TypeError(
            "from_generator needs either `output_signature`, or else `output_types` and perhaps "
            "`output_shapes`."
        )
    if by_types:
        types = nest.flatten(map_leaves(dtypes.as_dtype, output_types))
        shapes: Any = itertools.repeat(None)
        if output_shapes is not None:
            shapes = map(as_shape, leaves_up_to(output_types, output_shapes, "`output_shapes`"))
        output_signature = nest.pack_sequence_as(output_types, list(map(TensorSpec, shapes, types)))
    structure = Structure(map_leaves(_require_spec, output_signature))
    arguments = [] if args is None else list(map(as_value, args))
    return built(structure, _generated, generator, structure, arguments)


def _require_spec(leaf: Any) -> Any:
    if isinstance(leaf, list):
        raise TypeError(f"`output_signature` may hold tuples and dicts, but not lists: {leaf}.")
    return leaf


def _generated(generator: Any, structure: Structure, arguments: list[Array]) -> Plan:
    def chunks(_: Run) -> Stream:
        try:
            with translating_errors("from_generator", generator):
                for value in generator(*(x.copy() if x.ndim else x[()] for x in arguments)):
                    try:
                        chunk = single(_fitted(value, structure))
                    except (TypeError, ValueError, OverflowError) as error:
                        chunk = failure(errors.invalid(f"from_generator: {error}"))
                    yield chunk
        except errors.OpError as error:
            yield failure(error)

    return Plan(chunks, UNKNOWN)


def _fitted(value: Any, structure: Structure) -> Row:
    values = []
    for spec, leaf in zip(structure.leaves, leaves_up_to(structure.spec, value, "an element")):
        dtype: Any = getattr(spec, "dtype", None)
        if structure.is_dense and dtype is not dtypes.string:  # then TensorFlow casts as NumPy does
            leaf = wrap(np.array(leaf, dtype._numpy), dtype)
        values.append(fitted := as_value(leaf, dtype))
        if not spec.is_compatible_with(NoneTensorSpec() if fitted is None else fitted):
            raise TypeError(f"the generator yielded {fitted!r}, which does not fit {spec}.")
    tensors = values if structure.is_dense else structure.components(values)
    return tuple([on_host(tensor)._array for tensor in tensors])


def list_files(
    file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
) -> Dataset:
    """Returns the names that match any of the glob patterns, shuffled unless `shuffle` is False."""
    patterns = paths_tensor("file_pattern", file_pattern)
    names = built(Structure(TensorSpec((), dtypes.string)), _matching_files, patterns)
    return names.shuffle(UNKNOWN, seed) if shuffle or shuffle is None else names


def _matching_files(patterns: Array) -> Plan:
    from tapeflow._formats.file_ops import matching_files_op

    names = matching_files_op.kernel(patterns)
    if not len(names):
        listing = ", ".join(pattern.decode(errors="replace") for pattern in patterns.flat)
        raise errors.invalid(f"list_files: No files matched pattern: {listing}")
    return _slices([names])
