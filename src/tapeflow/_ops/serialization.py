"""Tensors as serialized protocol buffers. Protobuf is imported when a kernel first runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY, DType, TypeSet
from tapeflow._core.op import op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops.encodings import keeps_shape, map_strings

_SPARSE = "(sparse_indices: int64, sparse_values: T, sparse_shape: int64)"
_CONTAINERS = TypeSet(dtypes.string, dtypes.variant)


def _serialized(array: Array, *, packs_strings: bool = False) -> bytes:
    from tapeflow._protos import tensors

    if array.dtype.hasobject and array.size and not isinstance(array.flat[0], bytes):
        raise errors.UnimplementedError(None, None, "A resource or variant cannot be serialized.")
    is_raw = packs_strings or not array.dtype.hasobject
    return tensors.write_tensor(array, raw=is_raw).SerializeToString()


def _parsed(op_name: str, data: bytes, dtype: DType) -> Array:
    from tapeflow._protos import messages, tensors

    try:
        proto = messages.parse(messages.tensor.TensorProto, data)
        if proto.dtype != int(dtype):
            found = dtypes.as_dtype(proto.dtype).name if proto.dtype else "no dtype"
            raise errors.invalid(f"The serialized tensor has {found}, not {dtype.name}.")
        return tensors.read_tensor(proto)._array
    except errors.InvalidArgumentError as error:
        raise errors.invalid(f"{op_name}: {error}") from None


@op("SerializeTensor(tensor: T) -> serialized: string", T=ANY, differentiable=False)
def serialize_tensor_op(tensor: Array) -> bytes:
    return _serialized(tensor)


@serialize_tensor_op.shape
def _serialize_tensor_shape(tensor: Tensor) -> Dims:
    return ()


def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    """Returns a tensor as a serialized TensorProto."""
    return serialize_tensor_op(tensor)


@op(
    "ParseTensor(serialized: string) -> output: out_type",
    out_type=ANY,
    differentiable=False,
    check_eagerly=True,
)
def parse_tensor_op(serialized: Array, *, out_type: DType) -> Array:
    return _parsed("ParseTensor", serialized.item(), out_type)


@parse_tensor_op.shape
def _parse_tensor_shape(serialized: Tensor, *, out_type: DType) -> Dims:
    if serialized.ndim:
        raise errors.invalid(
            f"ParseTensor: `serialized` must be a scalar, but has shape {serialized.shape}."
        )
    return None


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    """Returns the tensor in a serialized TensorProto, whose dtype must be `out_type`."""
    return parse_tensor_op(serialized, out_type=out_type)


def _from_json(text: bytes) -> bytes:
    from google.protobuf import json_format

    from tapeflow._protos import messages

    try:
        example = json_format.Parse(text, messages.example.Example())
    except json_format.ParseError as error:
        raise errors.invalid(f"DecodeJSONExample: {text[:40]!r} is no Example: {error}") from None
    return example.SerializeToString(deterministic=True)


@keeps_shape
@op("DecodeJSONExample(json_examples: string) -> binary_examples: string", differentiable=False)
def decode_json_example_op(json_examples: Array) -> Array:
    return map_strings(_from_json, json_examples)


def decode_json_example(json_examples: Any, name: str | None = None) -> Tensor:
    """Serializes Examples that are given in protobuf's JSON form."""
    return decode_json_example_op(json_examples)


def _triple(indices: Array, values: Array, shape: Array) -> Array:
    return np.array([_serialized(x, packs_strings=True) for x in (indices, values, shape)], object)


def _check_sparse(op_name: str, indices: Any, values: Any, shape: Any) -> None:
    """Checks the ranks of arrays or tensors, and those sizes that are known."""
    fits = all(x.ndim in (None, rank) for x, rank in ((indices, 2), (values, 1), (shape, 1)))
    if fits and indices.ndim:
        sizes = [x.shape[0] if x.ndim else None for x in (values, shape)]
        fits = all(a == b or None in (a, b) for a, b in zip(indices.shape, sizes))
    if not fits:
        raise errors.invalid(
            f"{op_name}: indices, values and shape must be of [count, rank], [count] and [rank], "
            f"not {indices.shape}, {values.shape} and {shape.shape}."
        )


def _check_container(op_name: str, out_type: DType) -> None:
    if out_type is not dtypes.string:
        message = f"{op_name}: `out_type` must be tf.string. Datasets take sparse tensors as such."
        raise errors.UnimplementedError(None, None, message)


@op(
    f"SerializeSparse{_SPARSE} -> serialized_sparse: out_type",
    T=ANY,
    out_type=_CONTAINERS,
    differentiable=False,
    check_eagerly=True,
)
def serialize_sparse_op(*parts: Array, out_type: DType = dtypes.string) -> Array:
    return _triple(*parts)


@serialize_sparse_op.shape
def _serialize_sparse_shape(*parts: Tensor, out_type: DType) -> Dims:
    _check_container("SerializeSparse", out_type)
    _check_sparse("SerializeSparse", *parts)
    return (3,)


@op(
    f"SerializeManySparse{_SPARSE} -> serialized_sparse: out_type",
    T=ANY,
    out_type=_CONTAINERS,
    differentiable=False,
    check_eagerly=True,
)
def serialize_many_sparse_op(
    indices: Array, values: Array, shape: Array, *, out_type: DType = dtypes.string
) -> Array:
    if len(shape) < 2 or (indices < 0).any() or (indices >= shape).any():
        raise errors.invalid(
            f"SerializeManySparse: needs a rank of 2 or more, and indices within the shape {shape}."
        )
    order = indices[:, 0].argsort(kind="stable")
    parts = np.split(order, indices[order, 0].searchsorted(np.arange(1, shape[0])))[: shape[0]]
    rows = [_triple(indices[own, 1:], values[own], shape[1:]) for own in parts]
    return np.array(rows, object).reshape(-1, 3)


@serialize_many_sparse_op.shape
def _serialize_many_sparse_shape(*parts: Tensor, out_type: DType) -> Dims:
    _check_container("SerializeManySparse", out_type)
    _check_sparse("SerializeManySparse", *parts)
    return (None, 3)


@op(
    """DeserializeManySparse(serialized_sparse: string)
    -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64""",
    dtype=ANY,
    differentiable=False,
    check_eagerly=True,
)
def deserialize_many_sparse_op(serialized_sparse: Array, *, dtype: DType) -> list[Array]:
    name, kinds = "DeserializeManySparse", (dtypes.int64, dtype, dtypes.int64)
    rows = [[_parsed(name, *pair) for pair in zip(row, kinds)] for row in serialized_sparse]
    for row in rows:
        _check_sparse(name, *row)
    indices, values, shapes = zip(*rows)
    if len(set(map(len, shapes))) > 1:
        raise errors.invalid(f"{name}: the ranks {sorted(set(map(len, shapes)))} differ.")
    owners = np.arange(len(rows)).repeat(list(map(len, values)))
    stacked = np.column_stack([owners, np.concatenate(indices)])
    return [stacked, np.concatenate(values), np.array([len(rows), *np.max(shapes, 0)])]


@deserialize_many_sparse_op.shape
def _deserialize_many_sparse_shape(serialized_sparse: Tensor, *, dtype: DType) -> list[Dims]:
    shape = serialized_sparse.shape
    if not shape.is_compatible_with([None, 3]) or shape[0] == 0:
        raise errors.invalid(
            f"DeserializeManySparse: needs one or more rows of 3 strings, not the shape {shape}."
        )
    return [(None, None), (None,), (None,)]
