"""Feature crosses: for each row, every way to take one feature from each column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import INDICES, DType, TypeSet
from tapeflow._core.op import Attrs, op
from tapeflow._core.schema import DTypes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import hashing, sequences, strings

SEPARATOR = b"_X_"
_FEATURES = TypeSet(dtypes.int64, dtypes.string)
_SPARSE_INPUTS = "indices: N*int64, values: *sparse_types, shapes: N*int64"


class _Column(NamedTuple):
    values: Array
    lengths: Array  # how many of the values each row has


def _dense(name: str, array: Array) -> _Column:
    if array.ndim != 2:
        raise errors.invalid(f"{name}: inputs must be matrices, not of shape {list(array.shape)}.")
    return _Column(array.ravel(), np.full(len(array), array.shape[1]))


def _sparse(name: str, indices: Array, values: Array, shape: Array) -> _Column:
    if shape.shape != (2,) or values.ndim != 1 or indices.shape != (len(values), 2):
        raise errors.invalid(f"{name}: inputs must be matrices, not of shape {shape.tolist()}.")
    rows = indices[:, 0]
    if ((rows < 0) | (rows >= shape[0])).any():
        raise errors.invalid(f"{name}: a sparse input has an index outside its {shape[0]} rows.")
    return _Column(values[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=shape[0]))


def _ragged(name: str, values: Array, splits: Array) -> _Column:
    if values.ndim != 1:
        raise errors.invalid(f"{name}: inputs must have rank 2, not {values.ndim + 1}.")
    sequences.check_splits(name, splits, len(values))
    return _Column(values, np.diff(splits).astype(np.int64))


def _choices(name: str, columns: list[_Column]) -> tuple[list[Array], Array]:
    """Returns which value of each column every cross takes, and the crosses in each row."""
    batches = [len(column.lengths) for column in columns]
    if len(set(batches)) != 1:
        raise errors.invalid(
            f"{name}: needs inputs with one number of rows, but they have {batches}."
        )
    counts = np.prod([column.lengths for column in columns], 0, np.float64)
    if counts.sum() > 2**53:
        raise MemoryError(f"{counts.sum():.3g} crosses are too many.")
    counts = counts.astype(np.int64)
    rows, numbers = sequences.layout(counts)[0].T
    choices = []
    for column in reversed(columns):
        numbers, digits = np.divmod(numbers, column.lengths[rows])
        choices.append(sequences.splits_of(column.lengths)[rows] + digits)
    return choices[::-1], counts


def _joined(name: str, columns: list[_Column], separator: bytes) -> tuple[Array, Array]:
    choices, counts = _choices(name, columns)
    texts = [x if x.dtype.hasobject else strings.each(b"%d".__mod__, x) for x, _ in columns]
    crosses = zip(*(x[chosen].tolist() for x, chosen in zip(texts, choices)))
    return np.fromiter(map(separator.join, crosses), object, len(choices[0])), counts


def _hashed(name: str, columns: list[_Column], key: int, buckets: int) -> tuple[Array, Array]:
    if buckets < 0:
        raise errors.invalid(f"{name}: `num_buckets` must be at least 0, not {buckets}.")
    choices, counts = _choices(name, columns)
    hashes = np.full(len(choices[0]), key % 2**64, np.uint64)
    for (values, _), chosen in zip(columns, choices):
        if values.dtype.hasobject:
            values = strings.each(hashing.farmhash(), values, np.uint64)
        hashes = hashing.combined(hashes, values.astype(np.uint64)[chosen])
    return hashes % np.uint64(buckets or dtypes.int64.max), counts


def _crossed(
    name: str, columns: list[_Column], dtype: DType, hashed: bool, key: int, buckets: int
) -> tuple[Array, Array]:
    if hashed != (dtype is dtypes.int64):
        raise errors.invalid(
            f"{name}: with `hashed_output` {hashed}, the result is no {dtype.name}."
        )
    return _hashed(name, columns, key, buckets) if hashed else _joined(name, columns, SEPARATOR)


def _sparse_then_dense(name: str, lists: Sequence[list[Array]]) -> list[_Column]:
    *sparse, dense = lists
    return [_sparse(name, *parts) for parts in zip(*sparse)] + [_dense(name, x) for x in dense]


def _sparse_lists(attrs: Attrs) -> list[int]:
    return [attrs["N"]] * 3 + [len(attrs["dense_types"])]


def _ragged_lists(attrs: Attrs) -> list[int]:
    ragged, dense = len(attrs["ragged_values_types"]), len(attrs["dense_types"])
    return [ragged] * 2 + [attrs["Nsparse"]] * 3 + [dense]


def _as_sparse(values: Array, counts: Array) -> sequences.Sparse:
    indices, shape = sequences.layout(counts)
    return indices, values, shape


@op(
    f"SparseCross({_SPARSE_INPUTS}, dense_inputs: *dense_types)"
    " -> output_indices: int64, output_values: out_type, output_shape: int64",
    list_lengths=_sparse_lists,
    sparse_types=_FEATURES,
    dense_types=_FEATURES,
    out_type=_FEATURES,
    internal_type=_FEATURES,
    differentiable=False,
)
def sparse_cross_op(
    *lists: list[Array],
    N: int,
    dense_types: DTypes,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_type: DType,
    internal_type: DType,
) -> sequences.Sparse:
    name = sparse_cross_op.name
    columns = _sparse_then_dense(name, lists)
    return _as_sparse(*_crossed(name, columns, out_type, hashed_output, hash_key, num_buckets))


@op(
    f"SparseCrossV2({_SPARSE_INPUTS}, dense_inputs: *dense_types, sep: string)"
    " -> output_indices: int64, output_values: string, output_shape: int64",
    list_lengths=_sparse_lists,
    sparse_types=_FEATURES,
    dense_types=_FEATURES,
    differentiable=False,
)
def sparse_join_op(*inputs: Any, N: int, dense_types: DTypes) -> sequences.Sparse:
    name = sparse_join_op.name
    return _as_sparse(*_joined(name, _sparse_then_dense(name, inputs[:-1]), inputs[-1].item()))


@sparse_cross_op.shape
@sparse_join_op.shape
def _sparse_cross_shape(*inputs: Any, **_: Any) -> list[Dims]:
    return sequences.sparse_dims(2)


@op(
    "RaggedCross(ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types,"
    " sparse_indices: Nsparse*int64, sparse_values: *sparse_values_types,"
    " sparse_shape: Nsparse*int64, dense_inputs: *dense_types)"
    " -> output_values: out_values_type, output_row_splits: out_row_splits_type",
    list_lengths=_ragged_lists,
    ragged_values_types=_FEATURES,
    ragged_splits_types=INDICES,
    sparse_values_types=_FEATURES,
    dense_types=_FEATURES,
    out_values_type=_FEATURES,
    out_row_splits_type=INDICES,
    differentiable=False,
)
def ragged_cross_op(
    *lists: list[Array],
    Nsparse: int,
    ragged_values_types: DTypes,
    dense_types: DTypes,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> tuple[Array, Array]:
    """`input_order` has a letter for each column: R for ragged, S for sparse and D for dense."""
    name = ragged_cross_op.name
    values, splits, *sparse, dense = lists
    if sorted(input_order) != sorted("R" * len(splits) + "S" * Nsparse + "D" * len(dense)):
        raise errors.invalid(f"{name}: `input_order` {input_order!r} does not fit the inputs.")
    kinds = {
        "R": (_ragged(name, *parts) for parts in zip(values, splits)),
        "S": (_sparse(name, *parts) for parts in zip(*sparse)),
        "D": (_dense(name, array) for array in dense),
    }
    columns = [next(kinds[letter]) for letter in input_order]
    found, counts = _crossed(name, columns, out_values_type, hashed_output, hash_key, num_buckets)
    return found, sequences.splits_of(counts)


@ragged_cross_op.shape
def _ragged_cross_shape(*lists: list[Tensor], **_: Any) -> list[Dims]:
    counts = [x.shape.num_elements() for x in lists[1]]
    counts += [x._dims[0] + 1 for x in lists[-1] if x._dims and x._dims[0] is not None]
    return [(None,), (next(filter(None, counts), None),)]
