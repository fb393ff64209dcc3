"""Strings as raw numbers, as base 64, and as compressed data."""

from __future__ import annotations

import base64
import binascii
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import COMPLEX, FLOATS, SIGNED, DType
from tapeflow._core.op import Op, op
from tapeflow._core.static import known_int
from tapeflow._core.tensor import Array, Dims, Tensor

_PADDED_TYPES = FLOATS | SIGNED | dtypes.uint8 | dtypes.uint16

# zlib's `wbits`, which chooses the container as well as the window.
WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": 16 + zlib.MAX_WBITS}


def map_strings(function: Callable[[bytes], bytes], strings: Array) -> Array:
    return np.fromiter(map(function, strings.flat), object, strings.size).reshape(strings.shape)


def keeps_shape(unary: Op) -> Op:
    unary.shape(lambda strings, **attrs: strings._dims)
    return unary


def _numbers(
    op_name: str, data: bytes, shape: tuple[int, ...], width: int, dtype: DType, little_endian: bool
) -> Array:
    """Reads a vector from each `width` bytes."""
    if width % dtype.size:
        raise errors.invalid(
            f"{op_name}: {width} bytes are not a whole number of {dtype.name}, "
            f"which takes {dtype.size}."
        )
    if dtype is dtypes.bool:
        return np.frombuffer(data, np.uint8).reshape(*shape, width) != 0
    values = np.frombuffer(data, dtype._numpy).reshape(*shape, width // dtype.size)
    if little_endian:
        return values
    return values.view(f"u{dtype.real_dtype.size}").byteswap().view(values.dtype)


@op(
    "DecodeRaw(bytes: string) -> output: out_type",
    out_type=_PADDED_TYPES | COMPLEX | dtypes.bool,
    differentiable=False,
)
def decode_raw_op(bytes: Array, *, out_type: DType, little_endian: bool = True) -> Array:
    strings = bytes.ravel().tolist()
    widths = sorted(set(map(len, strings))) or [0]
    if len(widths) > 1:
        raise errors.invalid(
            f"DecodeRaw: all the strings must be equally long, but some have {widths[0]} bytes and "
            f"some {widths[-1]}. Pass `fixed_length` to pad or cut them."
        )
    return _numbers("DecodeRaw", b"".join(strings), bytes.shape, widths[0], out_type, little_endian)


@decode_raw_op.shape
def _decode_raw_shape(bytes: Tensor, **attrs: Any) -> Dims:
    return None if bytes._dims is None else (*bytes._dims, None)


@op(
    "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> output: out_type",
    out_type=_PADDED_TYPES,
    differentiable=False,
    check_eagerly=True,
)
def decode_padded_raw_op(
    input_bytes: Array, fixed_length: Array, *, out_type: DType, little_endian: bool = True
) -> Array:
    width = fixed_length.item()
    data = b"".join(string[:width].ljust(width, b"\0") for string in input_bytes.flat)
    return _numbers("DecodePaddedRaw", data, input_bytes.shape, width, out_type, little_endian)


@decode_padded_raw_op.shape
def _decode_padded_raw_shape(
    input_bytes: Tensor, fixed_length: Tensor, *, out_type: DType, little_endian: bool
) -> Dims:
    width = known_int("DecodePaddedRaw", "fixed_length", fixed_length)
    if width is not None and width <= 0:
        raise errors.invalid(f"DecodePaddedRaw: `fixed_length` must be positive, not {width}.")
    dims = input_bytes._dims
    return None if dims is None else (*dims, width and width // out_type.size)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Tensor:
    """Reads each string as a vector of numbers, after padding or cutting it to `fixed_length`."""
    attrs = {"out_type": out_type, "little_endian": little_endian}
    if fixed_length is None:
        return decode_raw_op(input_bytes, **attrs)
    return decode_padded_raw_op(input_bytes, fixed_length, **attrs)


@keeps_shape
@op("DecodeCompressed(bytes: string) -> output: string", differentiable=False)
def decode_compressed_op(bytes: Array, *, compression_type: str = "") -> Array:
    if not compression_type:
        return bytes
    if compression_type not in WINDOW_BITS:
        raise errors.invalid(
            "DecodeCompressed: `compression_type` must be '', 'GZIP' or 'ZLIB', "
            f"not {compression_type!r}."
        )
    try:
        return map_strings(lambda data: _inflate(data, WINDOW_BITS[compression_type]), bytes)
    except zlib.error as error:
        message = f"DecodeCompressed: a string is not valid {compression_type} data ({error})."
        raise errors.DataLossError(None, None, message) from None


def _inflate(data: bytes, window_bits: int) -> bytes:
    """Returns the content of any number of streams in a row."""
    parts = []
    while data:
        stream = zlib.decompressobj(window_bits)
        parts.append(stream.decompress(data))
        if not stream.eof:
            raise zlib.error("it is cut short")
        data = stream.unused_data
    return b"".join(parts)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Tensor:
    """Decompresses each string, as "GZIP" or "ZLIB"."""
    return decode_compressed_op(bytes, compression_type=compression_type)


@keeps_shape
@op("EncodeBase64(input: string) -> output: string", differentiable=False)
def encode_base64_op(input: Array, *, pad: bool = False) -> Array:
    return map_strings(lambda x: base64.urlsafe_b64encode(x).rstrip(b"" if pad else b"="), input)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    """Encodes each string in web-safe base 64, which has `-` and `_` for `+` and `/`."""
    return encode_base64_op(input, pad=pad)


_FROM_WEB_SAFE = bytes.maketrans(b"-_+/", b"+/!!")


def _from_base64(text: bytes) -> bytes:
    padding = b"" if text.endswith(b"=") else b"=" * (-len(text) % 4)
    try:
        return base64.b64decode(text.translate(_FROM_WEB_SAFE) + padding, validate=True)
    except binascii.Error as error:
        raise errors.invalid(
            f"DecodeBase64: {text[:40]!r} is not web-safe base 64, which has `-` and `_` for `+` "
            f"and `/` ({error})."
        ) from None


@keeps_shape
@op("DecodeBase64(input: string) -> output: string", differentiable=False)
def decode_base64_op(input: Array) -> Array:
    return map_strings(_from_base64, input)


def decode_base64(input: Any, name: str | None = None) -> Tensor:
    """Decodes each string from web-safe base 64, with or without padding."""
    return decode_base64_op(input)
