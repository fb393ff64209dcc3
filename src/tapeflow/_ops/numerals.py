"""Numbers written as strings, and read back."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import NUMBERS, DType, TypeSet
from tapeflow._core.op import op
from tapeflow._core.overloads import elementwise
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops import strings

_NAN_WITH_PAYLOAD = re.compile(rb"\s*[+-]?nan\(\w*\)\s*", re.IGNORECASE)


def _float_writer(flag: str, width: str, conversion: str) -> Callable[[float], bytes]:
    """Returns what writes a float as C's printf does, which Python does only for finite ones."""
    finite = f"%{flag}{width}{conversion}".encode()
    padded = f"%{'-' if flag == '-' else ''}{width}s".encode()
    plus = flag.encode() if flag in ("+", " ") else b""

    def write(value: float) -> bytes:
        if math.isfinite(value):
            return finite % value
        return padded % ((b"-" if math.copysign(1, value) < 0 else plus) + b"%f" % abs(value))

    return write


@op(
    "AsString(input: T) -> output: string",
    T=NUMBERS | dtypes.bool | dtypes.string | dtypes.variant,
    differentiable=False,
)
def as_string_op(
    input: Array,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Array:
    dtype, columns = dtypes.BY_NUMPY[input.dtype], str(width) if width > 0 else ""
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise errors.invalid(f"AsString: `fill` must be one character of ' +-0#', not {fill!r}.")
    if scientific and shortest:
        raise errors.invalid("AsString: `scientific` and `shortest` exclude each other.")
    if input.dtype.hasobject:
        pad = bytes.ljust if fill == "-" else bytes.rjust
        return strings.each(lambda x: pad(x if type(x) is bytes else b"%a" % x, width), input)
    if dtype.is_floating or dtype.is_complex:
        digits = f".{precision}" if precision >= 0 else ""
        write = _float_writer(fill, columns, digits + ("g" if shortest else "fe"[scientific]))
        if dtype.is_floating:
            return strings.each(write, input.astype(np.float64))
        return strings.each(lambda z: b"(%b,%b)" % (write(z.real), write(z.imag)), input)
    if precision >= 0 or scientific or shortest:
        raise errors.invalid(
            f"AsString: `precision`, `scientific` and `shortest` are for floats, not {dtype.name}."
        )
    if dtype is dtypes.bool:
        return strings.each((b"false", b"true").__getitem__, input)
    flag = fill.strip("+ ") if dtype.is_unsigned else fill
    return strings.each(f"%{flag}{columns}d".encode().__mod__, input)


def _rare_float(text: bytes) -> float:
    """Reads a float, also in the forms that C knows and Python's `float` does not."""
    if b"x" in text.lower():
        return float.fromhex(text.decode("ascii"))
    return math.nan if _NAN_WITH_PAYLOAD.fullmatch(text) else float(text)


def _read(texts: list[bytes], read: Callable[[bytes], Any], dtype: DType) -> Array:
    if b"_" in b"".join(texts):
        raise ValueError("Python allows underscores between digits, and TensorFlow does not.")
    return np.fromiter(map(read, texts), dtype._numpy, len(texts))


@op(
    "StringToNumber(string_tensor: string) -> output: out_type",
    out_type=TypeSet(
        dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.uint32, dtypes.uint64
    ),
    differentiable=False,
)
def to_number_op(string_tensor: Array, *, out_type: DType = dtypes.float32) -> Array:
    def read_one(text: bytes) -> Any:
        try:
            return _read([text], int if out_type.is_integer else _rare_float, out_type)[0]
        except (ValueError, OverflowError):
            raise errors.invalid(
                f"StringToNumber: could not convert {reprlib.repr(text)} to {out_type.name}."
            ) from None

    try:
        numbers = _read(
            string_tensor.ravel().tolist(), int if out_type.is_integer else float, out_type
        )
    except (ValueError, OverflowError):
        return strings.each(read_one, string_tensor, out_type._numpy)
    return numbers.reshape(string_tensor.shape)


as_string_op.shape(strings.same_shape)
to_number_op.shape(strings.same_shape)


@elementwise("input")
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Writes each element as printf does with %d or %f, or %e (`scientific`) or %g (`shortest`).

    `fill` is one of printf's flags, such as "0" for leading zeros.
    """
    return as_string_op(
        input, precision=precision, scientific=scientific, shortest=shortest, width=width, fill=fill
    )


@elementwise("input")
def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Reads each string as a number. Whitespace around it is allowed."""
    return to_number_op(input, out_type=out_type)
