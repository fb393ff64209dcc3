"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dtypes import INEXACT, INTEGERS, UNSIGNED
from tapeflow._core.fast_paths import call_checked
from tapeflow._core.op import op
from tapeflow._core.overloads import or_raise, overloaded
from tapeflow._core.static import broadcast_dims, fixed_shape
from tapeflow._core.tensor import Array, Dims, Operand, Tensor
from tapeflow._ops import casting, complex_numbers, contraction, reshaping, sizes
from tapeflow._ops.formulas import widened

_FACTORS = INEXACT | UNSIGNED | dtypes.int32 | dtypes.int64


def _product_shape(name: str, a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Dims:
    if a.ndim in (0, 1) or b.ndim in (0, 1):
        raise errors.invalid(f"{name}: the shapes {a.shape} and {b.shape} must both be matrices.")
    rows, a_inner = (a._dims or (None, None))[-2:][:: -1 if flip_a else 1]
    b_inner, columns = (b._dims or (None, None))[-2:][:: -1 if flip_b else 1]
    if None not in (a_inner, b_inner) and a_inner != b_inner:
        cure = f" Did you mean transpose_b={not flip_b}?" if a_inner == columns else ""
        raise errors.invalid(
            f"{name}: a has {a_inner} {'rows' if flip_a else 'columns'} but b has {b_inner} "
            f"{'columns' if flip_b else 'rows'} (shapes {a.shape} and {b.shape}).{cure}"
        )
    batch = broadcast_dims(name, a._dims and a._dims[:-2], b._dims and b._dims[:-2])
    return (*(batch or ()), rows, columns)


def _lowered_product(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool) -> Tensor:
    # Batch axes are labelled by their distance from the matrices, which aligns them to broadcast.
    a_batch, b_batch = (range(2 - len(fixed_shape(x)), 0) for x in (a, b))
    a_labels = [*a_batch, *("ki" if flip_a else "ik")]
    b_labels = [*b_batch, *("jk" if flip_b else "kj")]
    kept = [*max(a_batch, b_batch, key=len), "i", "j"]
    return contraction.contract_labels(a, a_labels, b, b_labels, kept)


@op("MatMul(a: T, b: T) -> product: T", T=_FACTORS, hints={"grad_a": False, "grad_b": False})
def mat_mul_op(
    a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False
) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("both operands must be matrices")
    a, b = widened(a), widened(b)
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


@mat_mul_op.shape
def _mat_mul_shape(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Dims:
    if {a.ndim, b.ndim} - {2, None}:
        raise errors.invalid(f"MatMul: the shapes {a.shape} and {b.shape} must both have rank 2.")
    return _product_shape("MatMul", a, b, transpose_a, transpose_b)


_TRANSPOSED = {
    (a, b): {"transpose_a": a, "transpose_b": b} for a in (False, True) for b in (False, True)
}


def _mat_mul(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    attrs = _TRANSPOSED[transpose_a, transpose_b]
    if a.dtype is b.dtype and a.dtype._bit & _FACTORS.mask:
        return call_checked(mat_mul_op, (a, b), attrs, a.dtype)
    return mat_mul_op(a, b, **attrs)


@mat_mul_op.gradient("a")
def _mat_mul_a_gradient(grad: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    b = complex_numbers.conj(b)
    if transpose_a:
        return _mat_mul(b, grad, transpose_b, True)
    return _mat_mul(grad, b, False, not transpose_b)


@mat_mul_op.gradient("b")
def _mat_mul_b_gradient(grad: Tensor, a: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    a = complex_numbers.conj(a)
    if transpose_b:
        return _mat_mul(grad, a, True, transpose_a)
    return _mat_mul(a, grad, not transpose_a, False)


@mat_mul_op.lowering
def _mat_mul_lowering(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    return _lowered_product(a, b, transpose_a, transpose_b)


@op(
    "BatchMatMulV2(x: T, y: T) -> output: T",
    T=_FACTORS | dtypes.int16,
    hints={"grad_x": False, "grad_y": False},
)
def batch_mat_mul_op(x: Array, y: Array, *, adj_x: bool = False, adj_y: bool = False) -> Array:
    if x.ndim < 2 or y.ndim < 2:
        raise ValueError("both operands must be matrices")
    x, y = widened(x), widened(y)
    x = x.swapaxes(-1, -2).conj() if adj_x else x
    y = y.swapaxes(-1, -2).conj() if adj_y else y
    if y.ndim == 2:  # one tall product is faster than many short ones
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return (rows @ y).reshape(*x.shape[:-1], y.shape[1])
    return x @ y


@batch_mat_mul_op.shape
def _batch_mat_mul_shape(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Dims:
    shape = _product_shape("BatchMatMulV2", x, y, adj_x, adj_y)
    return None if x.ndim is None or y.ndim is None else shape


@batch_mat_mul_op.gradient("x")
def _batch_mat_mul_x_gradient(
    grad: Tensor, y: Tensor, x_shape: sizes.Sizes, adj_x: bool, adj_y: bool
) -> Tensor:
    if adj_x:
        return _summed_product(y, grad, adj_y, True, x_shape)
    return _summed_product(grad, y, False, not adj_y, x_shape)


@batch_mat_mul_op.gradient("y")
def _batch_mat_mul_y_gradient(
    grad: Tensor, x: Tensor, y_shape: sizes.Sizes, adj_x: bool, adj_y: bool
) -> Tensor:
    if adj_y:
        return _summed_product(grad, x, True, adj_x, y_shape)
    return _summed_product(x, grad, not adj_x, False, y_shape)


def _summed_product(x: Tensor, y: Tensor, adj_x: bool, adj_y: bool, shape: sizes.Sizes) -> Tensor:
    """Returns a batch of products, summed over the axes that `shape` was broadcast along."""
    ranks_known = None not in (x.ndim, y.ndim) and not isinstance(shape, Tensor)
    if ranks_known and len(shape) == 2 and adj_x and not adj_y:
        # The weights of a dense layer: the sum over the batch joins the product's own.
        return batch_mat_mul_op(_as_rows(x), _as_rows(y), adj_x=True)
    return sizes.unbroadcast(batch_mat_mul_op(x, y, adj_x=adj_x, adj_y=adj_y), shape)


def _as_rows(x: Tensor) -> Tensor:
    *batch, width = sizes.dims(x)
    return reshaping.reshape(x, (sizes.count(batch), width))


@batch_mat_mul_op.lowering
def _batch_mat_mul_lowering(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    x = complex_numbers.conj(x) if adj_x else x
    y = complex_numbers.conj(y) if adj_y else y
    return _lowered_product(x, y, adj_x, adj_y)


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the product of matrices [..., m, k] and [..., k, n], whose batch axes broadcast.

    Either may be transposed first, or transposed and conjugated. `output_type` multiplies in a
    wider dtype, as int32 for int8 operands. The `_is_sparse` and `grad_` flags are only hints.
    """
    if type(a) in ON_HOST and output_type is None and not (adjoint_a or adjoint_b):
        b = as_tensor(b) if isinstance(b, Operand) else b
        if type(b) in ON_HOST and len(a._dims) == len(b._dims) == 2:
            return _mat_mul(a, b, bool(transpose_a), bool(transpose_b))
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        which = "a" if transpose_a and adjoint_a else "b"
        raise ValueError(f"matmul: `transpose_{which}` and `adjoint_{which}` are both set.")
    try:
        a = as_tensor(a)
        b = as_tensor(b, a.dtype)
    except ValueError as error:
        flags = transpose_a, transpose_b, adjoint_a, adjoint_b
        return or_raise(overloaded("matmul", a, b, *flags, output_type=output_type), error)
    a_rank, b_rank = a.ndim, b.ndim
    if a_rank in (0, 1) or b_rank in (0, 1):
        raise ValueError(
            f"matmul: `a` and `b` must be matrices, but have shapes {a.shape} and {b.shape}. "
            "For vectors, use tf.linalg.matvec or tf.tensordot."
        )
    if output_type is not None:
        a, b = _cast_factor(a, output_type), _cast_factor(b, output_type)
    flip_a, flip_b = transpose_a or adjoint_a, transpose_b or adjoint_b
    # MatMul only transposes and BatchMatMulV2 also conjugates, so the difference is made up here.
    plain = a_rank == b_rank == 2
    if adjoint_a if plain else transpose_a:
        a = complex_numbers.conj(a)
    if adjoint_b if plain else transpose_b:
        b = complex_numbers.conj(b)
    if plain:
        return _mat_mul(a, b, bool(flip_a), bool(flip_b))
    return batch_mat_mul_op(a, b, adj_x=flip_a, adj_y=flip_b)


def _cast_factor(x: Tensor, output_type: Any) -> Tensor:
    dtype = dtypes.as_dtype(output_type)
    same_kind = (x.dtype in INTEGERS) == (dtype in INTEGERS)
    if x.dtype is not dtype and not (same_kind and dtype.size > x.dtype.size):
        message = f"matmul: a product of {x.dtype.name} cannot be widened to {dtype.name}."
        raise errors.NotFoundError(None, None, message)
    return casting.cast(x, dtype)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the product of matrices [..., m, k] and vectors [..., k]."""
    a = as_tensor(a)
    column = reshaping.expand_dims(as_tensor(b, a.dtype), -1)
    return reshaping.squeeze(matmul(a, column, transpose_a, adjoint_a=adjoint_a), [-1])
