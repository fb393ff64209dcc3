"""The helpers of `tf.compat` for text, paths and shapes."""

from __future__ import annotations

import numbers
import os
from typing import Any

import numpy as np

from tapeflow._core.shapes import Dimension, TensorShape

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Returns text encoded, and bytes as they are."""
    if isinstance(bytes_or_text, (bytes, bytearray)):
        return bytes(bytes_or_text)
    return as_text(bytes_or_text).encode(encoding)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    """Returns bytes decoded, and text as it is."""
    if not isinstance(bytes_or_text, bytes_or_text_types):
        raise TypeError(f"Expected bytes or a string, not {bytes_or_text!r}.")
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """As `str`, but bytes are decoded."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """Returns a path object as a string, and anything else as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def dimension_value(dimension: Any) -> int | None:
    return getattr(dimension, "value", dimension)


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return Dimension(shape[index])
