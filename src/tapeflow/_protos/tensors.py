"""Shapes and tensors, to and from their messages."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.tensor import Array, EagerTensor, wrap
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

# The field that lists a dtype's elements, and the type of the numbers that make up an element.
_FIELDS = {
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "string": ("string_val", "object"),
    **{name: ("int_val", name) for name in ("int8", "int16", "int32", "uint8", "uint16")},
    **{name: (f"{name}_val", name) for name in ("bool", "int64", "uint32", "uint64")},
}


def write_shape(value: Any) -> Message:
    shape = as_shape(value)
    if shape.rank is None:
        return messages.tensor.TensorShapeProto(unknown_rank=True)
    dims = [{"size": -1 if size is None else size} for size in shape.as_list()]
    return messages.tensor.TensorShapeProto(dim=dims)


def read_shape(proto: Message) -> TensorShape:
    if proto.unknown_rank:
        return TensorShape(None)
    return TensorShape([None if dim.size == -1 else dim.size for dim in proto.dim])


def _field(dtype: DType) -> tuple[str, str]:
    if dtype.name not in _FIELDS:
        raise errors.invalid(f"A TensorProto cannot hold elements of type {dtype.name}.")
    return _FIELDS[dtype.name]


def write_tensor(value: EagerTensor | Array, raw: bool | None = None) -> Message:
    """With `raw`, the elements are one run of bytes. That is the default for several numbers."""
    array = value._array if isinstance(value, EagerTensor) else value
    dtype = value.dtype if isinstance(value, EagerTensor) else dtypes.BY_NUMPY[array.dtype]
    field, part = _field(dtype)
    proto = messages.tensor.TensorProto(dtype=int(dtype), tensor_shape=write_shape(array.shape))
    is_string = dtype is dtypes.string
    if raw or (raw is None and array.size > 1 and not is_string):
        proto.tensor_content = _pack_strings(array) if is_string else array.tobytes()
    else:
        getattr(proto, field).extend(array.ravel().view(part).tolist())
    return proto


def read_tensor(proto: Message) -> EagerTensor:
    dtype, shape = dtypes.as_dtype(proto.dtype), read_shape(proto.tensor_shape)
    field, part = _field(dtype)
    if not shape.is_fully_defined():
        raise errors.invalid(f"A TensorProto needs a shape that is fully known, not {shape}.")
    dims = [dim.size for dim in proto.tensor_shape.dim]
    count, content = math.prod(dims), proto.tensor_content
    if not content:
        # The last element stands for all that are left out, and no element at all for zeros.
        listed = np.array(list(getattr(proto, field)), part).view(dtype._numpy)[:count]
        zero = b"" if dtype is dtypes.string else 0
        flat = np.empty(count, dtype._numpy)
        flat[:] = listed[-1:] if listed.size else zero
        flat[: listed.size] = listed
    elif dtype is dtypes.string:
        flat = np.array(_unpack_strings(content, count), object)
    elif len(content) == count * dtype.size:
        flat = np.frombuffer(content, dtype._numpy).copy()
    else:
        raise errors.invalid(
            f"A TensorProto of {dtype.name} {dims} needs {count * dtype.size} bytes, "
            f"not {len(content)}."
        )
    return wrap(flat.reshape(dims), dtype)


def _pack_strings(strings: Array) -> bytes:
    lengths = bytearray()
    for length in map(len, strings.flat):
        while length >= 0x80:
            lengths.append(length & 0x7F | 0x80)
            length >>= 7
        lengths.append(length)
    return b"".join([lengths, *strings.flat])


def _unpack_strings(content: bytes, count: int) -> list[bytes]:
    """Splits content that has each string's length as a varint, and then all their bytes."""
    lengths: list[int] = []
    start = length = shift = 0
    while len(lengths) < count and start < len(content) and shift < 64:
        length |= (content[start] & 0x7F) << shift
        shift += 7
        if content[start] < 0x80:
            lengths.append(length)
            length = shift = 0
        start += 1
    bounds = list(itertools.accumulate(lengths, initial=start))
    if len(lengths) != count or bounds[-1] != len(content):
        raise errors.invalid(f"A TensorProto's {len(content)} bytes are not {count} strings.")
    return [content[begin:end] for begin, end in itertools.pairwise(bounds)]
