"""Arithmetic on the parts of sparse tensors, with each other and with dense ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY, INDICES, INDICES_64, NUMBERS, REALS, TypeSet
from tapeflow._core.op import Op, op
from tapeflow._core.static import known_shape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    comparisons,
    complex_numbers,
    gathering,
    joining,
    reductions,
    reshaping,
    rows,
    scattering,
    sizes,
    sparse,
)

_PAIR = (
    "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
)


def grouped(indices: Array) -> tuple[Array, Array]:
    """Returns the distinct indices in row-major order, and which of them each given one is."""
    _, firsts, groups = np.unique(sparse.sort_keys(indices), return_index=True, return_inverse=True)
    return indices[firsts], groups


def _aligned(op_name: str, *parts: Array) -> tuple[Array, Array, Array]:
    """Returns the indices in either of two tensors, their values there, and which are in both."""
    a_indices, a_values, a_shape, b_indices, b_values, b_shape = parts
    if not np.array_equal(a_shape, b_shape):
        raise errors.invalid(f"{op_name}: the shapes {a_shape} and {b_shape} differ.")
    sparse.check_entries(op_name, *parts[:3])
    sparse.check_entries(op_name, *parts[3:])
    indices, groups = grouped(np.concatenate([a_indices, b_indices]))
    values = np.zeros((2, len(indices)), a_values.dtype)
    np.add.at(values[0], groups[: len(a_values)], a_values)
    np.add.at(values[1], groups[len(a_values) :], b_values)
    return indices, values, np.bincount(groups) > 1


@op(
    """SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64)
    -> a_val_grad: T, b_val_grad: T""",
    T=NUMBERS,
    differentiable=False,
)
def add_grad_op(grad: Array, a_indices: Array, b_indices: Array, sum_indices: Array) -> Any:
    distinct, groups = grouped(np.concatenate([a_indices, b_indices, sum_indices]))
    *wanted, given = np.split(groups, np.cumsum([len(a_indices), len(b_indices)]))
    table = np.zeros(len(distinct), grad.dtype)
    table[given] = grad
    return [table[places] for places in wanted]


@add_grad_op.shape
def _add_grad_shape(grad: Tensor, a_indices: Tensor, b_indices: Tensor, _: Tensor) -> list[Dims]:
    return [(a_indices.shape[0],), (b_indices.shape[0],)]


def positions(wanted: Tensor, among: Tensor) -> Tensor:
    """Returns where each of some indices is among others, or -1."""
    return add_grad_op(sparse.numbered(among) + 1, wanted, wanted[:0], among)[0] - 1


def looked_up(wanted: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    """Returns a sparse tensor's values at other indices."""
    places = positions(wanted, indices)[:, None]
    return gathering.gather_nd_op(values, places, bad_indices_policy="IGNORE")


@op(
    f"SparseAdd({_PAIR}, thresh: Treal) -> sum_indices: int64, sum_values: T, sum_shape: int64",
    T=NUMBERS,
    Treal=REALS,
)
def add_op(*parts: Array) -> Any:
    indices, (a, b), in_both = _aligned("SparseAdd", *parts[:6])
    # The threshold drops only sums of two entries.
    kept = ~((np.abs(a + b) < parts[6]) & in_both)
    return indices[kept], (a + b)[kept], parts[2]


@add_op.shape
def _add_shape(a_indices: Tensor, a_values: Tensor, a_shape: Tensor, *_: Tensor) -> list[Dims]:
    return sparse.entry_dims(a_indices, a_shape)


@add_op.gradient("a_values")
def _add_a_gradient(grads: list[Tensor], a_indices: Tensor, output: Tensor) -> Tensor:
    return looked_up(a_indices, output, grads[1])


@add_op.gradient("b_values")
def _add_b_gradient(grads: list[Tensor], b_indices: Tensor, output: Tensor) -> Tensor:
    return looked_up(b_indices, output, grads[1])


@add_op.gradient("thresh")
def _threshold_gradient(grads: list[Tensor]) -> None:
    return None


def _extreme_op(name: str, choose: np.ufunc, types: TypeSet) -> Op:
    @op(f"{name}({_PAIR}) -> output_indices: int64, output_values: T", T=types)
    def extreme(*parts: Array) -> tuple[Array, Array]:
        indices, values, _ = _aligned(name, *parts)
        return indices, choose(*values)

    extreme.shape(lambda *parts: _add_shape(*parts)[:2])

    def a_wins(a_indices: Tensor, a_values: Tensor, outputs: list[Tensor]) -> Tensor:
        return looked_up(outputs[0], a_indices, a_values) == outputs[1]  # type: ignore[return-value]

    @extreme.gradient("a_values")
    def a_gradient(grads: Any, a_indices: Tensor, a_values: Tensor, outputs: Any) -> Tensor:
        share = comparisons.select(a_wins(a_indices, a_values, outputs), grads[1], 0)
        return looked_up(a_indices, outputs[0], share)

    @extreme.gradient("b_values")
    def b_gradient(
        grads: Any, a_indices: Any, a_values: Any, b_indices: Any, outputs: Any
    ) -> Tensor:
        share = comparisons.select(a_wins(a_indices, a_values, outputs), 0, grads[1])
        return looked_up(b_indices, outputs[0], share)

    return extreme


maximum_op = _extreme_op("SparseSparseMaximum", np.maximum, REALS)
minimum_op = _extreme_op("SparseSparseMinimum", np.minimum, NUMBERS)


@op(
    "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) -> output: T",
    T=NUMBERS,
    Tindices=INDICES,
)
def dense_add_op(indices: Array, values: Array, shape: Array, b: Array) -> Array:
    if tuple(shape) != b.shape:
        raise errors.invalid(f"SparseTensorDenseAdd: the shapes {shape} and {b.shape} differ.")
    sparse.check_entries("SparseTensorDenseAdd", indices, values, shape)
    total = b.copy()
    np.add.at(total, tuple(indices.T), values)
    return total


dense_add_op.shape(lambda indices, values, shape, b: b._dims)
dense_add_op.gradient("a_values")(lambda grad, a_indices: gathering.gather_nd(grad, a_indices))
dense_add_op.gradient("b")(lambda grad: grad)


def _broadcast_op(name: str, combine: Any) -> Op:
    """Defines an op between the stored values and a dense tensor that broadcasts to their shape."""

    @op(
        f"{name}(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) -> output: T",
        T=NUMBERS,
    )
    def broadcast(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        sparse.check_entries(name, indices, values, shape)
        own = shape[len(shape) - dense.ndim :]
        if dense.ndim > len(shape) or any(x not in (1, y) for x, y in zip(dense.shape, own)):
            raise errors.invalid(
                f"{name}: the shape {list(dense.shape)} does not broadcast to {shape.tolist()}."
            )
        places = indices[:, len(shape) - dense.ndim :] % np.maximum(dense.shape, 1).astype(int)
        return combine(values, dense[tuple(places.T)])

    broadcast.shape(lambda indices, values, shape, dense: values._dims)
    return broadcast


def _quotient(x: Array, y: Array) -> Array:
    if x.dtype.kind not in "iu":
        return x / y
    if x.size and not y.all():
        raise errors.invalid("SparseDenseCwiseDiv: integer division by zero.")
    return rows.truncated_quotient(x, np.broadcast_to(y, x.shape))


plus_op = _broadcast_op("SparseDenseCwiseAdd", np.add)
times_op = _broadcast_op("SparseDenseCwiseMul", np.multiply)
over_op = _broadcast_op("SparseDenseCwiseDiv", _quotient)


def _summed_into(dense: Tensor, indices: Tensor, grad: Tensor) -> Tensor:
    """Sums the entries' gradients onto the elements of `dense` that they met."""
    shape = joining.concat([[1], sizes.shape(dense, dtypes.int64)], 0)
    padded = joining.concat([indices[:, :1], indices], 1)
    return scattering.scatter_nd(padded[:, -sizes.size(shape) :] % shape, grad, shape)[0]


plus_op.gradient("sp_values")(lambda grad: grad)
plus_op.gradient("dense")(lambda grad, sp_indices, dense: _summed_into(dense, sp_indices, grad))


@times_op.gradient("sp_values")
def _times_gradient(grad: Tensor, sp_indices: Tensor, sp_shape: Tensor, dense: Tensor) -> Tensor:
    return times_op(sp_indices, grad, sp_shape, complex_numbers.conj(dense))


@times_op.gradient("dense")
def _factor_gradient(grad: Tensor, sp_indices: Tensor, sp_values: Tensor, dense: Tensor) -> Tensor:
    return _summed_into(dense, sp_indices, grad * complex_numbers.conj(sp_values))


@over_op.gradient("sp_values")
def _over_gradient(grad: Tensor, sp_indices: Tensor, sp_shape: Tensor, dense: Tensor) -> Tensor:
    return over_op(sp_indices, grad, sp_shape, complex_numbers.conj(dense))


@over_op.gradient("dense")
def _divisor_gradient(
    grad: Tensor, sp_indices: Tensor, sp_shape: Tensor, dense: Tensor, output: Tensor
) -> Tensor:
    slope = complex_numbers.conj(over_op(sp_indices, -output, sp_shape, dense))
    return _summed_into(dense, sp_indices, grad * slope)


@op(
    """SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) ->
    product: T""",
    T=ANY,
    Tindices=INDICES_64,
    check_eagerly=True,
)
def mat_mul_op(
    indices: Array,
    values: Array,
    shape: Array,
    b: Array,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Array:
    import scipy.sparse

    sparse.check_entries("SparseTensorDenseMatMul", indices, values, shape)
    if values.itemsize == 2 and dtypes.BY_NUMPY[values.dtype].is_floating:
        values, b = values.astype(np.float32), b.astype(np.float32)
    a = scipy.sparse.coo_array((values, tuple(indices.T)), tuple(shape))
    return (a.conj().T if adjoint_a else a) @ (b.conj().T if adjoint_b else b)


@mat_mul_op.shape
def _mat_mul_shape(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Dims:
    name = "SparseTensorDenseMatMul"
    left, right = (x or (None, None) for x in (known_shape(name, "a_shape", shape), b._dims))
    left, right = left[:: -1 if adjoint_a else 1], right[:: -1 if adjoint_b else 1]
    if not len(left) == len(right) == 2 or b.ndim == 0 or not rows.fit(left[1:], right[:1]):
        raise errors.invalid(f"{name}: cannot multiply the shapes {list(left)} and {list(right)}.")
    return left[0], right[1]


@mat_mul_op.gradient("a_values")
def _mat_mul_a_gradient(
    grad: Tensor, a_indices: Tensor, b: Tensor, adjoint_a: bool, adjoint_b: bool
) -> Tensor:
    conj = complex_numbers.conj
    row, column = a_indices[:, int(adjoint_a)], a_indices[:, int(not adjoint_a)]
    factors = gathering.gather(reshaping.transpose(b) if adjoint_b else conj(b), column)
    found = reductions.reduce_sum(gathering.gather(grad, row) * factors, 1)
    return conj(found) if adjoint_a else found


@mat_mul_op.gradient("b")
def _mat_mul_b_gradient(
    grad: Tensor, a_indices: Tensor, a_values: Tensor, a_shape: Tensor, attrs: Any
) -> Tensor:
    found = mat_mul_op(a_indices, a_values, a_shape, grad, adjoint_a=not attrs["adjoint_a"])
    return reshaping.transpose(found, conjugate=True) if attrs["adjoint_b"] else found
