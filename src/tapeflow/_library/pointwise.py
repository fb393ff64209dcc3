"""Element-wise functions that are composed from arithmetic: clipping, scaling and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.overloads import elementwise
from tapeflow._core.shapes import as_shape
from tapeflow._core.tensor import Tensor
from tapeflow._ops import arithmetic, casting, complex_numbers, creation
from tapeflow._ops.indexed_slices import IndexedSlices


@elementwise("t")
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Returns t with its elements moved into a range. The bounds broadcast to its shape."""
    if isinstance(t, IndexedSlices):
        values = clip_by_value(t.values, clip_value_min, clip_value_max)
        return IndexedSlices(values, t.indices, t.dense_shape)
    t = as_tensor(t)
    clipped = arithmetic.maximum(arithmetic.minimum(t, clip_value_max), clip_value_min)
    if clipped._dims != t._dims and not t.shape.is_compatible_with(clipped.shape):
        raise ValueError(
            f"clip_by_value: the bounds would widen `t` from shape {t.shape} to {clipped.shape}."
        )
    return clipped


@elementwise("value")
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, but a value beyond the new dtype's range becomes the nearest one inside it."""
    x, dtype = as_tensor(value), dtypes.as_dtype(dtype)
    low, high = _shared_range(x.dtype.real_dtype, dtype.real_dtype)
    clipped = clip_by_value(complex_numbers.real(x), low, high)
    if x.dtype.is_complex and dtype.is_complex:
        imaginary = clip_by_value(complex_numbers.imag(x), low, high)
        clipped = complex_numbers.complex(clipped, imaginary)
    return casting.cast(clipped, dtype)


def _shared_range(source: DType, target: DType) -> list[Any]:
    """Returns the least and the greatest value of `source` that `target` has room for."""
    bounds = []
    for limit in (max(int(source.min), int(target.min)), min(int(source.max), int(target.max))):
        bound = source.as_numpy_dtype(float(limit) if source.is_floating else limit)
        if abs(int(bound)) > abs(limit):  # it was rounded outwards
            bound = np.nextafter(bound, source.as_numpy_dtype(0))
        bounds.append(bound)
    return bounds


@elementwise("x")
def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """Returns scalar * x. IndexedSlices stay sparse."""
    if isinstance(x, IndexedSlices):
        return IndexedSlices(scalar_mul(scalar, x.values), x.indices, x.dense_shape)
    x = as_tensor(x)
    scalar = convert_to_tensor(scalar, x.dtype)
    if scalar._dims != ():
        raise ValueError(f"scalar_mul: `scalar` must be a scalar, but has shape {scalar.shape}.")
    return scalar * x


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """As `add_n`, and checks the sum against `shape` and `tensor_dtype`."""
    terms = [as_tensor(term) for term in inputs] if isinstance(inputs, (list, tuple)) else []
    if len({term.dtype for term in terms}) != 1:
        raise ValueError("accumulate_n: `inputs` must be a list of tensors of one dtype.")
    merged = as_shape(shape)
    for term in terms:
        merged = merged.merge_with(term.shape)
    if tensor_dtype is not None and terms[0].dtype != tensor_dtype:
        raise TypeError(
            f"accumulate_n: `tensor_dtype` is {tensor_dtype!r}, but `inputs` hold "
            f"{terms[0].dtype.name}."
        )
    return arithmetic.add_n(terms)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """Returns the polynomial at x, given its coefficients from the highest power down."""
    if not isinstance(coeffs, list):
        raise ValueError(f"polyval: `coeffs` must be a list, not a {type(coeffs).__name__}.")
    x = as_tensor(x)
    if len(coeffs) < 2:
        return sum(coeffs, creation.zeros_like(x))
    total = coeffs[0]
    for coefficient in coeffs[1:]:
        total = x * total + coefficient
    return total
