"""Reads chosen features of serialized examples into flat arrays.

There are two readers. The plain one walks each example's message. The bulk one has protobuf flatten
a whole batch, through `example_views.proto`, and so runs no Python for each example. It takes only
the encoding that protobuf libraries write, and leaves the rest, errors too, to the plain one.
"""

from __future__ import annotations

import array
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Array
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

Wanted = Sequence[tuple[bytes, DType]]

_LISTS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}
_example, _views = messages.example, messages.example_views

# The bulk reader has a fixed cost, and copies the records several times.
_FEWEST_IN_BULK = 10
_MOST_BYTES_A_FEATURE = 1024
_MOST_TO_LIST = 48  # more integers than this go faster through NumPy

# An example to put after each real one. Its key is not UTF-8, and its feature holds nothing.
_END_KEY = b"\xff"
_END = _views.Pairs(features={"entries": [{"key": _END_KEY, "value": b""}]}).SerializeToString()


class Column(NamedTuple):
    """One feature of many examples, or of many steps."""

    values: Any  # an array, or for feature lists the column of their steps
    counts: Array  # how many of the values each has
    present: Array  # false where there is no list, not even an empty one


class BadExampleError(Exception):
    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def text_of(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


def read_examples(records: list[bytes], wanted: Wanted) -> list[Column]:
    most_bytes = len(records) * len(wanted) * _MOST_BYTES_A_FEATURE
    if len(records) >= _FEWEST_IN_BULK and sum(map(len, records)) <= most_bytes:
        with contextlib.suppress(_IrregularError, DecodeError):
            return _read_in_bulk(records, wanted)
    return _read_plainly((each.features for each in _parsed(_example.Example, records)), wanted)


def read_sequence_examples(
    records: list[bytes], context: Wanted, lists: Wanted
) -> tuple[list[Column], list[Column]]:
    """Returns the context's columns, and for each feature list a column whose values are steps."""
    examples = list(_parsed(_example.SequenceExample, records))
    columns = []
    for steps in itertools.starmap(_Gatherer, lists):
        found = [each.feature_lists.feature_list.get(steps.name) for each in examples]
        for index, listed in enumerate(found):
            for feature in () if listed is None else listed.feature:
                steps.add(feature, index)
        counts = np.array([0 if x is None else len(x.feature) for x in found], np.int64)
        present = np.array([x is not None for x in found], bool)
        columns.append(Column(steps.column(), counts, present))
    return _read_plainly([each.context for each in examples], context), columns


def _parsed(kind: Any, records: list[bytes]) -> Iterator[Message]:
    """Yields one message at a time, so that each can use the memory of the last."""
    for index, record in enumerate(records):
        try:
            yield kind.FromString(record)
        except DecodeError:
            problem = f"the bytes could not be parsed as tf.train.{kind.__name__}: {record[:40]!r}"
            raise BadExampleError(index, problem) from None


class _Gatherer:
    """Makes a column of one Feature message after another."""

    def __init__(self, key: bytes, dtype: DType) -> None:
        self.name, self._dtype, self._field = text_of(key), dtype, _LISTS[dtype]
        self._values: Any = [] if dtype is dtypes.string else array.array(dtype._numpy.char)
        self._counts: list[int] = []
        self._present: list[bool] = []

    def add(self, feature: Message | None, example: int) -> None:
        kind = None if feature is None else feature.WhichOneof("kind")
        count = 0
        if kind == self._field:
            holder = getattr(feature, kind)
            count = len(values := holder.value)
            if kind == "float_list" and count:
                holder.DiscardUnknownFields()  # so that the packed floats end its bytes
                self._values.frombytes(holder.SerializeToString()[-4 * count :])
            elif kind == "int64_list" and count > _MOST_TO_LIST:
                self._values.frombytes(np.asarray(values, np.int64).tobytes())
            else:
                self._values.extend(values[:])
        elif kind is not None:
            problem = f"the feature '{self.name}' is of kind {kind}, not {self._field}"
            raise BadExampleError(example, problem)
        self._counts.append(count)
        self._present.append(kind is not None)

    def column(self) -> Column:
        values = np.asarray(self._values, self._dtype._numpy)
        return Column(values, np.array(self._counts, np.int64), np.array(self._present, bool))


def _read_plainly(examples: Iterable[Message], wanted: Wanted) -> list[Column]:
    """Takes each example's Features."""
    gatherers = list(itertools.starmap(_Gatherer, wanted))
    for index, features in enumerate(examples):
        find = features.feature.get
        for gatherer in gatherers:
            gatherer.add(find(gatherer.name), index)
    return [gatherer.column() for gatherer in gatherers]


class _IrregularError(Exception):
    """The records are not as the bulk reader needs them, which does not make them wrong."""


def _require(condition: Any) -> None:
    if not condition:
        raise _IrregularError


def _count_entries(joined: bytes) -> int:
    pairs = _views.Pairs.FromString(joined)
    _require(pairs.IsInitialized())
    return len(pairs.features.entries)


def _entries(records: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Returns every key and every serialized feature, with `_END_KEY` after each example's."""
    joined = _END.join([*records, b""])
    count, entries = _count_entries(joined), _views.Columns.FromString(joined).features.entries
    _require(len(entries.keys) == len(entries.values) == count)
    return entries.keys[:], entries.values[:]


def _read_in_bulk(records: list[bytes], wanted: Wanted) -> list[Column]:
    count, (keys, features) = len(records), _entries(records)

    # `places[row, example]` says which of the features has a key. The last one holds nothing.
    rows = {key: row for row, key in enumerate(dict.fromkeys([_END_KEY, *dict(wanted)]))}
    row_of = np.fromiter(map(rows.get, keys, itertools.repeat(-1)), np.intp, len(keys))
    is_end = row_of == 0
    _require(np.count_nonzero(is_end) == count and is_end[-1])
    places = np.full((len(rows) + 1, count + 1), -1)
    places[row_of, is_end.cumsum()] = np.arange(len(keys))
    stored = np.fromiter(features, object, len(features))

    # All the features of one dtype are decoded together, and then cut apart.
    columns: dict[tuple[bytes, DType], Column] = {}
    for dtype in _LISTS:
        if group := [key for key, kind in wanted if kind is dtype]:
            chosen = stored[places[[rows[key] for key in group], :count].ravel()].tolist()
            values, bounds, present = _decode(chosen, dtype)
            counts, cuts = bounds[1:] - bounds[:-1], bounds[::count].tolist()
            for index, key in enumerate(group):
                own = slice(index * count, (index + 1) * count)
                part = values[cuts[index] : cuts[index + 1]]
                columns[key, dtype] = Column(part, counts[own], present[own])
    return [columns[request] for request in wanted]


# A field of bytes has a one-byte tag and a length of 7 bits to the byte. These are the sizes at
# which that header grows: of the bytes alone, and of the whole field.
_PAYLOAD_STEPS = np.array([0, 0, 2**7, 2**14, 2**21, 2**28])
_FIELD_STEPS = _PAYLOAD_STEPS + np.arange(1, 7).clip(2)


def _bounds(sizes: Array) -> Array:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=bounds[1:])
    return bounds


def _decode(features: list[bytes], dtype: DType) -> tuple[Array, Array, Array]:
    """Returns the features' values, where each one's begin and end, and which ones hold a list."""
    field, joined = _LISTS[dtype], b"".join(features)
    lists = _views.Runs.FromString(joined)
    _require(all(described.name == field for described, _ in lists.ListFields()))
    runs = getattr(lists, field).value[:]
    sizes = np.fromiter(map(len, features), np.int64, len(features))
    run_sizes = np.fromiter(map(len, runs), np.int64, len(runs))

    # Each feature is one list, whose bytes must be accounted for by whole runs.
    list_bounds = _bounds(sizes - _FIELD_STEPS.searchsorted(sizes, "right"))
    run_bounds = _bounds(run_sizes + _PAYLOAD_STEPS.searchsorted(run_sizes, "right"))
    _require(list_bounds[-1] == run_bounds[-1])
    bounds = run_bounds.searchsorted(list_bounds)
    _require((run_bounds[bounds] == list_bounds).all())
    if dtype is dtypes.string:
        return np.fromiter(runs, object, len(runs)), bounds, sizes > 0

    packed, byte_bounds = b"".join(runs), _bounds(run_sizes)
    if dtype is dtypes.float32:
        _require(not (run_sizes & 3).any())
        return np.frombuffer(packed, "<f4"), byte_bounds[bounds] >> 2, sizes > 0
    # Protobuf decodes the integers. Each ends with its only byte below 128.
    values = np.asarray(_example.Feature.FromString(joined).int64_list.value, np.int64)
    ends = (np.frombuffer(packed, np.uint8) < 128).nonzero()[0]
    return values, ends.searchsorted(byte_bounds[bounds]), sizes > 0
