"""Descriptions of the features to parse, and the composites that are made of several lists."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.tensor import RaggedTensor, nested
from tapeflow._library.sparse.tensor import SparseTensor
from tapeflow._ops import (
    arithmetic,
    casting,
    gathering,
    joining,
    masking,
    reshaping,
    segments,
    sizes,
    sparse,
)


class FixedLenFeature(NamedTuple):
    """A dense tensor of `shape`. An example may lack it only if there is a `default_value`."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of `shape`, padded to the longest in a batch with `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor of `size`, whose values and whose indices for each axis are features."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def index_keys(feature: SparseFeature) -> list[str]:
    return _listed(feature.index_key)


def merged(feature: SparseFeature, parsed: Mapping[str, SparseTensor]) -> SparseTensor:
    """Puts the index features in place of the last axis of the value feature."""
    values, keys, size = parsed[feature.value_key], index_keys(feature), _listed(feature.size)
    if len(keys) != len(size):
        raise ValueError(f"A SparseFeature needs a size for each of {keys}, but has {size}.")
    for key in keys:
        Partition(reshaping.reshape(parsed[key].indices, [-1])).require_same(
            Partition(reshaping.reshape(values.indices, [-1])),
            f"The features '{key}' and '{feature.value_key}' must have as many values.",
        )
    columns = [parsed[key].values[:, None] for key in keys]
    indices = joining.concat([values.indices[:, :-1], *columns], 1)
    shape = joining.concat([values.dense_shape[:-1], size], 0)
    entries = values.values
    if not feature.already_sorted:
        indices, entries = sparse.reorder_op(indices, entries, shape)
    return SparseTensor(indices, entries, shape)


class RaggedFeature(
    collections.namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")
):
    """Values under `value_key` (or the feature's own name), cut into rows by each partition.

    The first partition is the outermost. All but UniformRowLength name an int64 feature.
    """

    class RowSplits(NamedTuple):
        key: str

    class RowLengths(NamedTuple):
        key: str

    class RowStarts(NamedTuple):
        key: str

    class RowLimits(NamedTuple):
        key: str

    class ValueRowIds(NamedTuple):
        key: str

    class UniformRowLength(NamedTuple):
        length: int

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Sequence[Any] = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> RaggedFeature:
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"`value_key` must be a string that is not empty, not {value_key!r}.")
        if dtype not in (dtypes.int64, dtypes.float32, dtypes.string):
            raise ValueError(f"`dtype` must be int64, float32 or string, not {dtype.name}.")
        if row_splits_dtype not in dtypes.INDICES:
            raise ValueError(f"`row_splits_dtype` must be int32 or int64, not {row_splits_dtype}.")
        if not isinstance(partitions, (list, tuple)) or not all(
            type(each) in _FACTORIES or type(each) is cls.UniformRowLength for each in partitions
        ):
            raise TypeError(f"`partitions` must list RowSplits and its like, not {partitions!r}.")
        if not isinstance(validate, bool):
            raise TypeError(f"`validate` must be True or False, not {validate!r}.")
        return super().__new__(cls, dtype, value_key, tuple(partitions), row_splits_dtype, validate)


_FACTORIES: dict[type, Any] = {
    RaggedFeature.RowSplits: RaggedTensor.from_row_splits,
    RaggedFeature.RowLengths: RaggedTensor.from_row_lengths,
    RaggedFeature.RowStarts: RaggedTensor.from_row_starts,
    RaggedFeature.RowLimits: RaggedTensor.from_row_limits,
    RaggedFeature.ValueRowIds: RaggedTensor.from_value_rowids,
}


def partitioned(name: str, feature: RaggedFeature, parsed: Mapping[str, Any]) -> Any:
    """Cuts a feature's values into rows, within each example or step if they are ragged already."""
    whole = parsed[feature.value_key or name]
    levels = list(whole._partitions) if isinstance(whole, RaggedTensor) else []
    values = whole.flat_values if levels else whole
    for step in reversed(feature.partitions):
        if isinstance(step, RaggedFeature.UniformRowLength):
            values = _in_rows_of(step.length, values, feature.validate)
            if levels:
                problem = f"The values of '{name}' do not fill rows of {step.length}."
                require(levels[-1].splits % step.length == 0, problem)
                levels[-1] = Partition(levels[-1].splits // step.length)
            continue
        stored = parsed[step.key]
        cuts = casting.cast(stored.flat_values if levels else stored, feature.row_splits_dtype)
        if levels:
            own = stored._partitions[-1]
            values, levels[-1] = _cut_each(values, levels[-1], step, cuts, own, feature.validate)
        else:
            values = _FACTORIES[type(step)](values, cuts, validate=feature.validate)
    return nested(values, levels)


def _in_rows_of(length: int, values: Any, validate: bool) -> Any:
    if isinstance(values, RaggedTensor):
        return RaggedTensor.from_uniform_row_length(values, length, validate=validate)
    return reshaping.reshape(values, (-1, length, *sizes.dims(values)[1:]))


def _cut_each(
    values: Any, examples: Partition, step: Any, cuts: Tensor, own: Partition, validate: bool
) -> tuple[RaggedTensor, Partition]:
    """Returns the rows of many examples, and which belong to each.

    `examples` divides `values` among them, and `own` divides `cuts`, whose numbers start afresh.
    """
    kind, owners, rows = type(step), own.ids(), own
    if kind is RaggedFeature.ValueRowIds:
        last = segments.unsorted_segment_max(cuts, owners, own.count())
        rows = Partition.from_lengths(arithmetic.maximum(last, -1) + 1)
        cuts += gathering.gather(rows.splits, owners)
    elif kind is not RaggedFeature.RowLengths:
        cuts += gathering.gather(examples.splits, owners)
    if kind is RaggedFeature.RowSplits:  # without each example's last, they are starts
        kind = RaggedFeature.RowStarts
        is_last = own.offsets() + 1 == gathering.gather(own.lengths(), owners)
        if validate:
            ends = gathering.gather(examples.splits[1:], owners)
            require(~is_last | (cuts == ends), f"'{step.key}' must end where the values do.")
        cuts = masking.boolean_mask(cuts, ~is_last)
        rows = Partition.from_lengths(arithmetic.maximum(own.lengths() - 1, 0))
    result = _FACTORIES[kind](values, cuts, validate=validate)
    if validate:
        covered = gathering.gather(result.row_splits, rows.splits) == examples.splits
        require(covered, f"The rows that '{step.key}' describes must cover each example's values.")
    return result, rows
