"""`tf.io.parse_example` and its relatives."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.tensor import Tensor
from tapeflow._library.example_features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
    index_keys,
    merged,
    partitioned,
)
from tapeflow._library.ragged.partition import Partition
from tapeflow._library.ragged.tensor import nested
from tapeflow._library.sparse.tensor import SparseTensor
from tapeflow._ops import examples, reshaping, sequence_examples

Features = Mapping[str, Any]


class _Lists:
    """The stored lists that some features need, by the form in which an op returns them."""

    def __init__(self, features: Features | None, *kinds: type) -> None:
        self.features = dict(sorted((features or {}).items()))
        self.sparse: dict[str, DType] = {}
        self.dense: dict[str, Any] = {}
        self.ragged: dict[str, tuple[DType, DType]] = {}
        for key, feature in self.features.items():
            if not isinstance(feature, kinds):
                names = ", ".join(kind.__name__ for kind in kinds)
                raise ValueError(f"The feature '{key}' must be one of {names}, not {feature!r}.")
            if feature.dtype is None:  # type: ignore[attr-defined]
                raise ValueError(f"The feature '{key}' has no dtype.")
            self._add(key, feature)
        keys = [*self.sparse, *self.dense, *self.ragged]
        if len(set(keys)) < len(keys):
            twice = sorted({key for key in keys if keys.count(key) > 1})
            raise ValueError(f"The keys {twice} can each be dense, sparse or ragged, but not two.")

    def _add(self, key: str, feature: Any) -> None:
        dtype = dtypes.as_dtype(feature.dtype)
        if isinstance(feature, VarLenFeature):
            _claim(self.sparse, key, dtype)
        elif isinstance(feature, SparseFeature):
            for index_key in index_keys(feature):
                _claim(self.sparse, index_key, dtypes.int64)
            _claim(self.sparse, feature.value_key, dtype)
        elif isinstance(feature, RaggedFeature):
            _claim(self.ragged, feature.value_key or key, (dtype, feature.row_splits_dtype))
            for step in feature.partitions:
                if hasattr(step, "key"):
                    _claim(self.ragged, step.key, (dtypes.int64, feature.row_splits_dtype))
        else:
            shape = as_shape(feature.shape)
            if not shape.is_fully_defined():
                raise ValueError(
                    f"The feature '{key}' needs a shape that is fully known, not {shape}. For an "
                    "open length, use FixedLenSequenceFeature, RaggedFeature or VarLenFeature."
                )
            self.dense[key] = feature._replace(shape=shape, dtype=dtype)

    def keys(self) -> list[Any]:
        return [np.array(list(each), object) for each in (self.sparse, self.dense, self.ragged)]

    def defaults(self) -> list[Tensor]:
        return list(itertools.starmap(_default, self.dense.items()))

    def attrs(self, prefix: str = "") -> dict[str, Any]:
        found = {
            "sparse_types": list(self.sparse.values()),
            "dense_shapes": [feature.shape for feature in self.dense.values()],
            "ragged_value_types": [value for value, _ in self.ragged.values()],
            "ragged_split_types": [split for _, split in self.ragged.values()],
        }
        return {prefix + name: value for name, value in found.items()}

    def take_sparse_and_dense(self, outputs: Iterator[Tensor]) -> dict[str, Any]:
        parts = [_take(outputs, self.sparse).values() for _ in range(3)]
        return dict(zip(self.sparse, map(SparseTensor, *parts))) | _take(outputs, self.dense)

    def take_ragged(self, outputs: Iterator[Tensor], levels: int, is_batch: bool) -> dict[str, Any]:
        """The outermost row splits divide the examples, so a lone example has no use for them."""
        values, *splits = [_take(outputs, self.ragged) for _ in range(1 + levels)]
        kept = splits[not is_batch :]
        return {key: nested(values[key], [Partition(x[key]) for x in kept]) for key in values}

    def assembled(self, parsed: dict[str, Any]) -> dict[str, Any]:
        """Returns the features, made of the parsed lists."""
        result = {key: value for key, value in parsed.items() if key in self.features}
        for key, feature in self.features.items():
            if isinstance(feature, SparseFeature):
                result[key] = merged(feature, parsed)
            elif isinstance(feature, RaggedFeature):
                result[key] = partitioned(key, feature, parsed)
        return result


def _claim(table: dict[str, Any], key: str, types: Any) -> None:
    if table.setdefault(key, types) != types:
        raise ValueError(f"The key '{key}' is to be parsed as both {table[key]} and {types}.")


def _take(outputs: Iterator[Tensor], keys: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(keys, outputs))


def _default(key: str, feature: Any) -> Tensor:
    """Returns what the ops take for a dense feature: a default, nothing, or a value to pad with."""
    value, dtype, shape = feature.default_value, feature.dtype, feature.shape
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"To parse '{key}' from an Example, pass allow_missing=True.")
        shape = TensorShape([])
        if value is None:
            value = b"" if dtype is dtypes.string else 0
    elif value is None:
        return as_tensor(np.empty(0, dtype._numpy))
    tensor = convert_to_tensor(value, dtype)
    return tensor if tensor.shape == shape else reshaping.reshape(tensor, shape.as_list())


def _records(serialized: Any, names: Any) -> tuple[Tensor, Any]:
    tensor = convert_to_tensor(serialized, dtypes.string)
    return tensor, np.empty(0, object) if names is None else names


def _scalar(serialized: Any) -> Tensor:
    tensor = convert_to_tensor(serialized, dtypes.string)
    if tensor.ndim:
        raise ValueError(f"`serialized` must be one example, but has shape {tensor.shape}.")
    return reshaping.ensure_shape(tensor, []) if tensor.ndim is None else tensor


def _is_batch(serialized: Tensor, *lists: _Lists) -> bool:
    if serialized.ndim is None and any(each.ragged for each in lists):
        raise ValueError("To parse a RaggedFeature, the rank of `serialized` must be known.")
    return serialized.ndim != 0


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Returns each of `features`, from a vector of serialized Examples or from one."""
    if not features:
        raise ValueError("`features` must name at least one feature.")
    kinds = (FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, SparseFeature, RaggedFeature)
    lists = _Lists(features, *kinds)
    records, names = _records(serialized, example_names)
    attrs = lists.attrs()
    attrs["dense_shapes"] = [
        [None, *each.shape] if isinstance(each, FixedLenSequenceFeature) else each.shape
        for each in lists.dense.values()
    ]
    outputs = iter(
        examples.parse_example_op(
            records, names, *lists.keys(), lists.defaults(), num_sparse=len(lists.sparse), **attrs
        )
    )
    parsed = lists.take_sparse_and_dense(outputs)
    return lists.assembled(parsed | lists.take_ragged(outputs, 1, _is_batch(records, lists)))


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Returns each of `features`, from one serialized Example."""
    return parse_example(_scalar(serialized), features, example_names)


def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """Returns the context, the feature lists, and how many steps each dense list really has."""
    if not (context_features or sequence_features):
        raise ValueError("`context_features` or `sequence_features` must name a feature.")
    context = _Lists(context_features, FixedLenFeature, VarLenFeature, RaggedFeature)
    lists = _Lists(sequence_features, FixedLenSequenceFeature, VarLenFeature, RaggedFeature)
    steps = lists.dense.values()
    if any(feature.default_value is not None for feature in steps):
        raise ValueError("A feature list is padded with zeros, and takes no `default_value`.")
    records, names = _records(serialized, example_names)
    is_batch = _is_batch(records, context, lists)
    outputs = iter(
        sequence_examples.parse_sequence_example_op(
            records,
            names,
            *context.keys(),
            *lists.keys(),
            np.array([feature.allow_missing for feature in steps], bool),
            context.defaults(),
            Ncontext_sparse=len(context.sparse),
            Tcontext_dense=[feature.dtype for feature in context.dense.values()],
            Nfeature_list_sparse=len(lists.sparse),
            Nfeature_list_dense=len(steps),
            feature_list_dense_types=[feature.dtype for feature in steps],
            **context.attrs("context_"),
            **lists.attrs("feature_list_"),
        )
    )
    fixed = context.take_sparse_and_dense(outputs) | context.take_ragged(outputs, 1, is_batch)
    listed, lengths = lists.take_sparse_and_dense(outputs), _take(outputs, lists.dense)
    listed |= lists.take_ragged(outputs, 2, is_batch)
    return context.assembled(fixed), lists.assembled(listed), lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the context and the feature lists of one serialized SequenceExample."""
    features = (context_features, sequence_features)
    return parse_sequence_example(_scalar(serialized), *features, example_name)[:2]
