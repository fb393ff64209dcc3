"""Transformations that gather elements into windows and groups."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.shapes import as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._data import handles
from tapeflow._data.building import built
from tapeflow._data.chunks import (
    UNKNOWN,
    Chunk,
    Plan,
    Row,
    Run,
    Stream,
    failure,
    listed,
    one_by_one,
    single,
)
from tapeflow._data.folding import stepping
from tapeflow._data.functions import Bound, Traced, converted, scalar_valued
from tapeflow._data.mapping import calling, dataset_valued, opener
from tapeflow._data.structure import Structure, leaves_up_to
from tapeflow._ops import casting, gathering, reductions

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

_KEY = TensorSpec((), dtypes.int64)


def window(
    self: Dataset,
    size: Any,
    shift: Any = None,
    stride: Any = 1,
    drop_remainder: Any = False,
    name: str | None = None,
) -> Dataset:
    """Returns windows of `size` elements, `stride` apart, that start every `shift` elements.

    A window has the elements' structure, with a dataset in the place of each tensor.
    """
    from tapeflow._data.dataset import DatasetSpec

    given = size, size if shift is None else shift, stride
    numbers = map(handles.integer, ("size", "shift", "stride"), given)
    structure = self._structure.with_leaves(list(map(DatasetSpec, self._structure.leaves)))
    drops = handles.flag("drop_remainder", drop_remainder)
    return built(structure, _windows, self, self._structure, *numbers, drops)


def _windows(
    source: Plan, structure: Structure, size: int, shift: int, stride: int, drops: bool
) -> Plan:
    handles.require_positive("window", size=size, shift=shift, stride=stride)
    reach = (size - 1) * stride + 1

    def chunks(upstream: Stream) -> Stream:
        items = (item for chunk in upstream for item in ([chunk] if chunk.error else chunk.rows))
        held: list[Any] = []
        while True:
            held += itertools.islice(items, reach - len(held))
            if not held or (drops and len(held) < reach):
                return
            rows = held[::stride]
            yield next((row for row in rows if type(row) is Chunk), None) or single(
                _boxed_dataset([row[span] for row in rows]) for span in structure.spans
            )
            for _ in itertools.islice(items, max(0, shift - len(held))):
                pass
            del held[:shift]

    known = source.cardinality
    count = len(range(0, known - reach + 1 if drops else known, shift))
    return source.then(chunks, known if known < 0 else count)


def _boxed_dataset(rows: list[Row]) -> Any:
    return handles.boxed(listed(Chunk(len(rows), rows)))


def group_by_window(
    self: Dataset,
    key_func: Any,
    reduce_func: Any,
    window_size: Any = None,
    window_size_func: Any = None,
    name: str | None = None,
) -> Dataset:
    """Collects elements by an int64 key, and gives what `reduce_func(key, window)` makes of each.

    A window is a dataset. It is complete at `window_size` elements, or `window_size_func(key)`.
    """
    from tapeflow._data.dataset import DatasetSpec

    if (window_size is None) == (window_size_func is None):
        raise ValueError("group_by_window needs either `window_size` or `window_size_func`.")
    key = _int64_valued(key_func, self._structure, "key_func")
    size = _int64_valued(
        window_size_func or (lambda _: window_size), Structure(_KEY), "window_size"
    )
    takes = Structure((_KEY, DatasetSpec(self.element_spec)))
    reducer, structure = dataset_valued(reduce_func, takes, "group_by_window: `reduce_func`")
    return built(structure, _grouped, self, key, size, reducer)


def _int64_valued(function: Any, takes: Structure, name: str) -> Traced:
    def finish(result: Any) -> Tensor:
        return convert_to_tensor(result, dtypes.int64)

    return scalar_valued(function, takes, dtypes.int64, f"group_by_window: `{name}`", finish)


def _grouped(source: Plan, key_of: Bound, size_of: Bound, reducer: Bound) -> Plan:
    start = opener(reducer)

    def chunks(upstream: Stream, run: Run) -> Stream:
        groups: dict[int, list[Row]] = {}
        sizes: dict[int, int] = {}

        def flushed(key: int) -> Stream:
            return start((np.array(key, np.int64), _boxed_dataset(groups.pop(key))), run)

        key_of.start(run)
        for chunk in one_by_one(upstream):
            if chunk.error:
                yield chunk
                continue
            try:
                found = key_of(chunk.rows[0])
                if (key := int(found[0])) not in sizes:
                    size = int(size_of(found)[0])
                    handles.require_positive("group_by_window", window_size=size)
                    sizes[key] = size
            except errors.OpError as error:
                yield failure(error)
                continue
            groups.setdefault(key, []).extend(chunk.rows)
            if len(groups[key]) == sizes[key]:
                yield from flushed(key)
        for key in sorted(groups):
            yield from flushed(key)

    return Plan(lambda run: chunks(source.chunks(run), run), UNKNOWN, source)


def bucket_by_sequence_length(
    self: Dataset,
    element_length_func: Any,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: Any = False,
    name: str | None = None,
) -> Dataset:
    """Makes padded batches of elements whose lengths lie between the same two boundaries.

    A boundary belongs to the bucket above it. `pad_to_bucket_boundary` pads to one less than the
    next boundary, so all lengths must be below the last.
    """
    from tapeflow._library.assertions import assert_less

    boundaries, spec = np.array(bucket_boundaries, np.int64), self.element_spec
    if len(bucket_batch_sizes) != len(boundaries) + 1:
        raise ValueError(
            f"{len(boundaries)} `bucket_boundaries` need {len(boundaries) + 1} "
            f"`bucket_batch_sizes`, not {len(bucket_batch_sizes)}."
        )

    def bucket_of(*element: Any) -> Tensor:
        length = casting.cast(converted(element_length_func)(*element), dtypes.int64)
        return reductions.reduce_sum(casting.cast(length >= boundaries, dtypes.int64))

    def size_of(bucket: Tensor) -> Tensor:
        return gathering.gather(as_tensor(list(bucket_batch_sizes), dtypes.int64), bucket)

    def batched(bucket: Tensor, rows: Dataset) -> Dataset:
        if no_padding:
            return rows.batch(size_of(bucket), drop_remainder)
        shapes = padded_shapes
        if pad_to_bucket_boundary:
            message = "With `pad_to_bucket_boundary`, lengths must be below the last boundary."
            assert_less(bucket, np.int64(len(boundaries)), message=message)
            longest = gathering.gather(boundaries, bucket) - 1
            given = [leaf.shape for leaf in self._structure.leaves]
            if shapes is not None:
                given = list(map(as_shape, leaves_up_to(spec, shapes, "`padded_shapes`")))
            filled = [[longest if size is None else size for size in shape] for shape in given]
            shapes = nest.pack_sequence_as(spec, filled)
        return rows.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

    return group_by_window(self, bucket_of, batched, window_size_func=size_of)


class Reducer(NamedTuple):
    """For `group_by_reducer`: functions of a key, of a state and an element, and of a state."""

    init_func: Any
    reduce_func: Any
    finalize_func: Any


def group_by_reducer(key_func: Any, reducer: Reducer) -> Any:
    """Returns a transformation that reduces the elements of each int64 key to one."""

    def transform(dataset: Dataset) -> Dataset:
        where, takes = "group_by_reducer", dataset._structure
        key = scalar_valued(key_func, takes, dtypes.int64, f"{where}: `key_func`")
        first = Traced(reducer.init_func, Structure(_KEY))
        step, state = stepping(reducer.reduce_func, first.gives, takes, f"{where}: `reduce_func`")
        last = Traced(reducer.finalize_func, state)
        return built(last.gives, _reduced_by_key, dataset, key, first, step, last)

    return transform


def _reduced_by_key(source: Plan, key_of: Bound, first: Bound, step: Bound, last: Bound) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        states: dict[int, Row] = {}
        for chunk in upstream:
            if chunk.error:
                yield chunk
            for row in chunk.rows:
                try:
                    key = int((found := key_of(row))[0])
                    states[key] = step((*(states[key] if key in states else first(found)), *row))
                except errors.OpError as error:
                    yield failure(error)
        for key in sorted(states):
            yield from last.apply(single(states[key]))

    return calling(source, chunks, UNKNOWN, key_of, first, step, last)
