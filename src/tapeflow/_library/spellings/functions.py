"""The ops behind public functions that are compositions here."""

from __future__ import annotations

from typing import Any, Literal

from tapeflow._core import dtypes
from tapeflow._core.dtypes import (
    COMPLEX,
    FLOATS,
    INEXACT,
    REALS,
    DType,
    TypeSet,
    bfloat16,
    complex64,
    float16,
    float32,
    float64,
)
from tapeflow._core.op import composed_op
from tapeflow._core.schema import Ints
from tapeflow._core.tensor import Tensor
from tapeflow._library import linear_systems, miscellany, tridiagonal
from tapeflow._ops import joining

Padding = Literal["SAME", "VALID"]
AnyPadding = Literal["SAME", "VALID", "EXPLICIT"]
Channels = Literal["CHANNELS_FIRST", "CHANNELS_LAST"]

_AXES = "fft_length: int32, axes: int32"
_COMPLEX = COMPLEX.defaulting_to(complex64)
_REAL = TypeSet(float32, float64, default=float32)

composed_op(f"FFTND(input: Tcomplex, {_AXES}) -> output: Tcomplex", Tcomplex=_COMPLEX)(
    miscellany.fftnd
)
composed_op(f"IFFTND(input: Tcomplex, {_AXES}) -> output: Tcomplex", Tcomplex=_COMPLEX)(
    miscellany.ifftnd
)


@composed_op(f"RFFTND(input: Treal, {_AXES}) -> output: Tcomplex", Treal=_REAL, Tcomplex=_COMPLEX)
def _rfftnd(input: Tensor, length: Tensor, axes: Tensor, *, Tcomplex: DType = complex64) -> Tensor:
    return miscellany.rfftnd(input, length, axes, Tcomplex)


@composed_op(f"IRFFTND(input: Tcomplex, {_AXES}) -> output: Treal", Treal=_REAL, Tcomplex=_COMPLEX)
def _irfftnd(input: Tensor, length: Tensor, axes: Tensor, *, Treal: DType = float32) -> Tensor:
    return miscellany.irfftnd(input, length, axes, Treal)


@composed_op(
    "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> output: T", T=INEXACT - bfloat16
)
def _least_squares(matrix: Tensor, rhs: Tensor, penalty: Tensor, *, fast: bool = True) -> Tensor:
    return linear_systems.lstsq(matrix, rhs, penalty, fast)


@composed_op(
    "TridiagonalMatMul(superdiag: T, maindiag: T, subdiag: T, rhs: T) -> output: T",
    T=INEXACT - bfloat16 - float16,
)
def _tridiagonal_product(*inputs: Tensor) -> Tensor:
    return tridiagonal.tridiagonal_matmul(joining.concat(inputs[:3], -2), inputs[3])


@composed_op(
    "ApproxTopK(input: T) -> values: T, indices: int32",
    T=FLOATS - float64,
)
def _approximate_top_k(
    input: Tensor, *, k: int, reduction_dimension: int = -1, recall_target: float = 0.95,
    is_max_k: bool = True, reduction_input_size_override: int = -1, aggregate_to_topk: bool = True,
) -> Any:  # fmt: skip
    leeway = reduction_input_size_override, aggregate_to_topk
    return miscellany.approx_top_k(input, k, reduction_dimension, recall_target, is_max_k, *leeway)


@composed_op("Conv(input: T, filter: T) -> output: T", T=FLOATS | dtypes.int32)
def _conv(
    input: Tensor, filter: Tensor, *, strides: Ints, padding: AnyPadding,
    explicit_paddings: Ints = (), data_format: Channels = "CHANNELS_LAST", dilations: Ints = (),
    batch_dims: int = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    layout = explicit_paddings, data_format, dilations, batch_dims, groups
    return miscellany.conv(input, filter, strides, padding, *layout)


@composed_op("ExtractVolumePatches(input: T) -> patches: T", T=REALS)
def _volume_patches(input: Tensor, *, ksizes: Ints, strides: Ints, padding: Padding) -> Tensor:
    return miscellany.extract_volume_patches(input, ksizes, strides, padding)
