"""Making complex numbers, and taking them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, overloads
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.dtypes import COMPLEX, DType, TypeSet
from tapeflow._core.op import Op, op
from tapeflow._core.static import broadcast_dims
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import arithmetic, casting, comparisons, creation, division
from tapeflow._ops.elementwise import elementwise, elementwise_op

_WHOLES = COMPLEX.defaulting_to(dtypes.complex64)
_PARTS = TypeSet(dtypes.float32, dtypes.float64, default=dtypes.float32)


@op("Complex(real: T, imag: T) -> out: Tout", T=_PARTS, Tout=_WHOLES, elementwise=True)
def complex_op(real: Array, imag: Array, *, Tout: DType = dtypes.complex64) -> Array:
    # real + 1j * imag would turn an infinite imaginary part into a NaN real part.
    out = np.empty(np.broadcast(real, imag).shape, Tout._numpy)
    out.real, out.imag = real, imag
    return out


@complex_op.shape
def _complex_shape(real: Tensor, imag: Tensor, *, Tout: DType) -> Dims:
    if Tout.real_dtype is not real.dtype:
        raise errors.invalid(f"Complex: parts of {real.dtype.name} do not make a {Tout.name}.")
    return broadcast_dims("Complex", real._dims, imag._dims)


@complex_op.gradient("real")
def _complex_real_gradient(grad: Tensor) -> Tensor:
    return real(grad)


@complex_op.gradient("imag")
def _complex_imag_gradient(grad: Tensor) -> Tensor:
    return imag(grad)


@overloads.elementwise("real", "imag")
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Returns real + i * imag."""
    real, imag = as_tensor(real), as_tensor(imag)
    if real.dtype is not imag.dtype or real.dtype not in _PARTS:
        raise TypeError(
            "complex: `real` and `imag` must be both float32 or both float64, "
            f"but are {real.dtype.name} and {imag.dtype.name}."
        )
    whole = dtypes.complex64 if real.dtype is dtypes.float32 else dtypes.complex128
    return complex_op(real, imag, Tout=whole)


def _part_op(signature: str, part: Callable[[Array], Array]) -> Op:
    @elementwise(signature, T=_WHOLES, Tout=_PARTS)
    def part_op(z: Array, *, Tout: DType = dtypes.float32) -> Array:
        return part(z)

    return part_op


def _as_numbers(name: str, value: Any) -> Tensor:
    tensor = as_tensor(value)
    if not tensor.dtype.is_numeric:
        raise TypeError(f"{name} takes numbers, not a tensor of {tensor.dtype.name}.")
    return tensor


real_op = _part_op("Real(input: T) -> output: Tout", np.real)


@real_op.gradient("input")
def _real_gradient(grad: Tensor, input_dtype: DType) -> Tensor:
    return casting.cast(grad, input_dtype)


@overloads.elementwise("input")
def real(input: Any, name: str | None = None) -> Tensor:
    """Returns the real part."""
    z = _as_numbers("real", input)
    return real_op(z, Tout=z.dtype.real_dtype) if z.dtype.is_complex else z


imag_op = _part_op("Imag(input: T) -> output: Tout", np.imag)


@imag_op.gradient("input")
def _imag_gradient(grad: Tensor) -> Tensor:
    return complex(constant(0, grad.dtype), grad)


@overloads.elementwise("input")
def imag(input: Any, name: str | None = None) -> Tensor:
    """Returns the imaginary part, which is zero for real numbers."""
    z = as_tensor(input)
    return imag_op(z, Tout=z.dtype.real_dtype) if z.dtype.is_complex else creation.zeros_like(z)


angle_op = _part_op("Angle(input: T) -> output: Tout", np.angle)


@angle_op.gradient("input")
def _angle_gradient(grad: Tensor, input: Tensor) -> Tensor:
    return division.divide_no_nan(_imag_gradient(grad), conj(input))


@overloads.elementwise("input")
def angle(input: Any, name: str | None = None) -> Tensor:
    """Returns the angle from the positive real axis, in radians from -pi to pi."""
    z = as_tensor(input)
    if z.dtype.is_complex:
        return angle_op(z, Tout=z.dtype.real_dtype)
    return comparisons.select(z < 0, constant(np.pi, z.dtype), 0)


complex_abs_op = _part_op("ComplexAbs(x: T) -> y: Tout", np.abs)


@complex_abs_op.gradient("x")
def _complex_abs_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return casting.cast(grad, x.dtype) * arithmetic.sign(x)


conj_op = elementwise_op(
    "Conj(input: T) -> output: T",
    np.conjugate,
    T=TypeSet(COMPLEX, dtypes.variant, default=dtypes.complex64),
)


@conj_op.gradient("input")
def _conj_gradient(grad: Tensor) -> Tensor:
    return conj_op(grad)


@overloads.elementwise("x")
def conj(x: Any, name: str | None = None) -> Tensor:
    """Returns the complex conjugate. A real tensor comes back as it is."""
    if isinstance(x, Tensor) and x.dtype._kind == "f":
        return x
    x = _as_numbers("conj", x)
    return conj_op(x) if x.dtype.is_complex else x
