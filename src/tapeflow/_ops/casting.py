"""Changing a tensor's dtype, by value or by bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, overloads
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY, FLOAT8, INEXACT, NUMBERS, DType
from tapeflow._core.fast_paths import call_checked
from tapeflow._core.op import NoLoweringError, op
from tapeflow._core.tensor import Array, Dims, Operand, Tensor
from tapeflow._ops.elementwise import elementwise


@elementwise("Cast(x: SrcT) -> y: DstT", SrcT=ANY | FLOAT8, DstT=ANY | FLOAT8)
def cast_op(x: Array, *, DstT: DType, Truncate: bool = False) -> Array:
    source = dtypes.BY_NUMPY[x.dtype]
    if (x.dtype.hasobject or DstT._numpy.hasobject) and source is not DstT:
        message = f"Cast: {source.name} cannot be cast to {DstT.name}."
        raise errors.UnimplementedError(None, None, message)
    if source._kind == "c" and DstT._kind != "c":
        x = x.real
    if Truncate and source in INEXACT and DstT in INEXACT:
        x = _truncated(x, dtypes.finfo(DstT._numpy).nmant)
    elif source._kind in "fc" and DstT._kind in "iu" and DstT.size < 8:
        # A float that is out of range wraps, by way of the machine's integer conversion.
        x = x.astype(np.int64 if DstT is dtypes.uint32 else np.int32)
    return x.astype(DstT._numpy, copy=False)


def _truncated(x: Array, mantissa_bits: int) -> Array:
    """Clears the bits that a shorter mantissa lacks, so that nothing is left to round."""
    info = dtypes.finfo(x.dtype)
    dropped = max(info.nmant - mantissa_bits, 0)
    bits = x.ravel().view(f"u{info.bits // 8}") >> dropped << dropped
    return np.where(np.isnan(x), x, bits.view(x.dtype).reshape(x.shape))


@cast_op.gradient("x")
def _cast_gradient(grad: Tensor, x_dtype: DType) -> Tensor | None:
    return cast(grad, x_dtype) if x_dtype in INEXACT and grad.dtype in INEXACT else None


@cast_op.lowering
def _cast_lowering(x: Tensor, *, DstT: DType, Truncate: bool) -> Any:
    if Truncate:
        raise NoLoweringError
    return NotImplemented


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Returns x in another dtype. Integers drop the fraction, and reals the imaginary part."""
    dtype = dtypes.as_dtype(dtype)
    if not isinstance(x, Operand):
        from tapeflow._ops.indexed_slices import IndexedSlices

        if isinstance(x, IndexedSlices):
            return IndexedSlices(cast(x.values, dtype), x.indices, x.dense_shape)
        result = overloads.mapped("cast", lambda values: cast(values, dtype), x)
        if result is not NotImplemented:
            return result
    x = as_tensor(x)
    if x.dtype is dtype:
        return x
    return call_checked(cast_op, (x,), {"DstT": dtype, "Truncate": False}, dtype)


@op(
    "Bitcast(input: T) -> output: type",
    T=NUMBERS,
    type=NUMBERS,
    check_eagerly=True,
    differentiable=False,
)
def bitcast_op(input: Array, *, type: DType) -> Array:
    if input.itemsize == type.size:
        return input.view(type._numpy)
    shape = _resized(input.shape, input.itemsize, type.size)
    return input.ravel().view(type._numpy).reshape(shape)


@bitcast_op.shape
def _bitcast_shape(input: Tensor, *, type: DType) -> Dims:
    dims, parts = input._dims, type.size // input.dtype.size
    if dims is None:
        return None
    if parts > 1 and dims[-1:] not in ((parts,), (None,)):
        raise errors.invalid(
            f"Bitcast: {parts} elements of {input.dtype.name} make one {type.name}, so the last "
            f"axis must have size {parts}, but `input` has shape {input.shape}."
        )
    return _resized(dims, input.dtype.size, type.size)


def _resized(dims: tuple[Any, ...], old_size: int, new_size: int) -> tuple[Any, ...]:
    if old_size == new_size:
        return dims
    return (*dims, old_size // new_size) if old_size > new_size else dims[:-1]


@bitcast_op.lowering
def _bitcast_lowering(input: Tensor, *, type: DType) -> Any:
    if input.dtype.size != type.size:
        raise NoLoweringError
    return NotImplemented


@overloads.elementwise("input")
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """Reads a tensor's bytes as another dtype: a narrower one adds an axis, a wider uses one up."""
    return bitcast_op(input, type=type)
