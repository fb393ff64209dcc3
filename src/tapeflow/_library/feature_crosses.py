"""`cross` and `cross_hashed` of `tf.sparse` and `tf.ragged`."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import RaggedTensor
from tapeflow._library.sparse import SparseTensor
from tapeflow._ops import casting, crosses, hashing


def _features(values: Any) -> Tensor:
    values = as_tensor(values)
    return values if values.dtype is dtypes.string else casting.cast(values, dtypes.int64)


def _sparse_and_dense(name: str, inputs: Any) -> list[list[Tensor]]:
    """Returns the indices, values and shapes of the sparse inputs, and the dense inputs."""
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"{name}: `inputs` must be a list, not {inputs!r}.")
    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    return [
        [x.indices for x in sparse],
        [_features(x.values) for x in sparse],
        [x.dense_shape for x in sparse],
        [_features(x) for x in inputs if not isinstance(x, SparseTensor)],
    ]


def _types(tensors: list[Tensor]) -> list[DType]:
    return [tensor.dtype for tensor in tensors]


def sparse_cross(inputs: Any, name: str | None = None, separator: Any = None) -> SparseTensor:
    """Joins, for each row, every choice of one feature from each sparse or dense matrix.

    The sparse inputs' features come first, and the separator is "_X_" by default.
    """
    parts = _sparse_and_dense("cross", inputs)
    separator = crosses.SEPARATOR if separator is None else separator
    found = crosses.sparse_join_op(*parts, separator, N=len(parts[0]), dense_types=_types(parts[3]))
    return SparseTensor(*found)


def sparse_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """As `cross`, but gives each cross's fingerprint, modulo `num_buckets` unless that is 0."""
    parts = _sparse_and_dense("cross_hashed", inputs)
    found = crosses.sparse_cross_op(
        *parts,
        N=len(parts[0]),
        dense_types=_types(parts[3]),
        hashed_output=True,
        num_buckets=num_buckets,
        hash_key=hash_key or hashing.SEED,
        out_type=dtypes.int64,
        internal_type=dtypes.int64,
    )
    return SparseTensor(*found)


def _ragged_cross(inputs: Any, hashed: bool, num_buckets: int, hash_key: int) -> RaggedTensor:
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"cross: `inputs` must be a list, not {inputs!r}.")
    if not inputs:
        nothing = as_tensor([], dtypes.int64 if hashed else dtypes.string)
        return RaggedTensor.from_row_splits(nothing, [0])
    ragged = [x for x in inputs if isinstance(x, RaggedTensor)]
    if any(x.ragged_rank != 1 for x in ragged):
        raise ValueError("cross: ragged inputs must have rank 2.")
    is_narrow = ragged and all(x.row_splits.dtype is dtypes.int32 for x in ragged)
    letters: dict[type, str] = {RaggedTensor: "R", SparseTensor: "S"}
    features = [_features(x.values) for x in ragged]
    others = _sparse_and_dense("cross", [x for x in inputs if not isinstance(x, RaggedTensor)])
    values, splits = crosses.ragged_cross_op(
        features,
        [x.row_splits for x in ragged],
        *others,
        Nsparse=len(others[0]),
        ragged_values_types=_types(features),
        dense_types=_types(others[3]),
        input_order="".join(letters.get(type(x), "D") for x in inputs),
        hashed_output=hashed,
        num_buckets=num_buckets,
        hash_key=(hash_key + 2**63) % 2**64 - 2**63,
        out_values_type=dtypes.int64 if hashed else dtypes.string,
        out_row_splits_type=dtypes.int32 if is_narrow else dtypes.int64,
    )
    return RaggedTensor.from_row_splits(values, splits, validate=False)


def ragged_cross(inputs: Any, name: str | None = None) -> RaggedTensor:
    """Joins with "_X_", for each row, every choice of one feature from each matrix, in order."""
    return _ragged_cross(inputs, False, 0, hashing.SEED)


def ragged_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> RaggedTensor:
    """As `cross`, but gives each cross's fingerprint, modulo `num_buckets` unless that is 0."""
    return _ragged_cross(
        inputs, True, num_buckets or 0, hashing.SEED if hash_key is None else hash_key
    )
