"""Reads chosen features of serialized examples into flat arrays.

There are two readers. The plain one walks each example's message. The bulk one has protobuf flatten
a whole batch, through `example_views.proto`, and so runs no Python for each example. It takes only
the encoding that protobuf libraries write, and leaves the rest, errors too, to the plain one.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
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
_MOST_BYTES_A_FEATURE = 256

# An example to put after each real one. Its key is not UTF-8, and its feature holds nothing.
_END_KEY = b"\xff"
_END = _views.Pairs(features={"entries": [{"key": _END_KEY, "value": b""}]}).SerializeToString()


class Column(NamedTuple):
    """One feature of many examples, or of many steps."""

    values: Array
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
    return _read_plainly([each.features for each in _parsed(_example.Example, records)], wanted)


def read_sequence_examples(
    records: list[bytes], context: Wanted, lists: Wanted
) -> tuple[list[Column], list[Column]]:
    """Returns the context's columns, and for each feature list a column whose values are steps.

    Those steps are themselves a column.
    """
    examples = _parsed(_example.SequenceExample, records)
    tables = [each.feature_lists.feature_list for each in examples]
    columns = []
    for key, dtype in lists:
        found = [table.get(text_of(key)) for table in tables]
        steps = [() if each is None else each.feature for each in found]
        counts = np.array(list(map(len, steps)), np.int64)
        try:
            values: Any = _column(list(itertools.chain.from_iterable(steps)), key, dtype)
        except BadExampleError as error:
            raise BadExampleError(owner(counts, error.index), error.problem) from None
        columns.append(Column(values, counts, np.array([x is not None for x in found], bool)))
    return _read_plainly([each.context for each in examples], context), columns


def owner(counts: Array, step: int) -> int:
    """Returns which example a step belongs to, where the steps of all are numbered together."""
    return int(counts.cumsum().searchsorted(step, "right"))


def _parsed(kind: Any, records: list[bytes]) -> list[Message]:
    parsed: list[Message] = []
    try:
        parsed.extend(map(kind.FromString, records))
    except DecodeError:
        start = records[len(parsed)][:40]
        problem = f"could not be parsed as tf.train.{kind.__name__}. It begins {start!r}"
        raise BadExampleError(len(parsed), problem) from None
    return parsed


def _read_plainly(features: list[Message], wanted: Wanted) -> list[Column]:
    tables = [each.feature for each in features]
    columns = []
    for key, dtype in wanted:
        name = text_of(key)
        columns.append(_column([table.get(name) for table in tables], key, dtype))
    return columns


def _column(features: list[Message | None], key: bytes, dtype: DType) -> Column:
    field, lists, present = _LISTS[dtype], [], []
    for index, feature in enumerate(features):
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind is not None and kind != field:
            problem = f"the feature '{text_of(key)}' is of kind {kind}, which is not {dtype.name}"
            raise BadExampleError(index, problem)
        lists.append(getattr(feature, field).value if kind else ())
        present.append(kind is not None)
    counts = list(map(len, lists))
    total = sum(counts)
    if dtype is dtypes.string or total < 16 * len(lists) or not lists:
        values = np.fromiter(itertools.chain.from_iterable(lists), dtype._numpy, total)
    else:
        values = np.concatenate([np.asarray(each, dtype._numpy) for each in lists])
    return Column(values, np.array(counts, np.int64), np.array(present, bool))


class _IrregularError(Exception):
    """The records are not as the bulk reader needs them, which does not make them wrong."""


def _require(condition: Any) -> None:
    if not condition:
        raise _IrregularError


def _read_in_bulk(records: list[bytes], wanted: Wanted) -> list[Column]:
    joined, count = _END.join(records) + _END, len(records)
    entries, pairs = _views.Columns.FromString(joined).features.entries, _views.Pairs()
    pairs.MergeFromString(joined)
    keys, features = entries.keys[:], entries.values[:]
    _require(pairs.IsInitialized() and len(pairs.features.entries) == len(keys) == len(features))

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
