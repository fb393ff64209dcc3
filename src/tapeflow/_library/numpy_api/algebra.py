"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

from tapeflow._core.tensor import Tensor
from tapeflow._library.numpy_api import layout
from tapeflow._library.numpy_api.promotion import (
    asarray,
    promoted,
    rank_of,
    refuse,
)
from tapeflow._ops import complex_numbers, joining, products, sizes
from tapeflow._ops import einsum as contractions


def matmul(x1: Any, x2: Any) -> Tensor:
    """A vector on the left is a row, and one on the right a column."""
    x1, x2 = promoted(x1, x2)
    if x2.ndim == 1:
        return contractions.tensordot(x1, x2, 1)
    if x1.ndim == 1:
        return products.matmul(x1[None], x2)[..., 0, :]
    return products.matmul(x1, x2)


def dot(a: Any, b: Any) -> Tensor:
    a, b = promoted(a, b)
    if 0 in (a.ndim, b.ndim):
        return a * b
    return contractions.tensordot(a, b, [[-1], [-1 if rank_of("dot", b) == 1 else -2]])


def inner(a: Any, b: Any) -> Tensor:
    a, b = promoted(a, b)
    return a * b if 0 in (a.ndim, b.ndim) else contractions.tensordot(a, b, [[-1], [-1]])


def vdot(a: Any, b: Any) -> Tensor:
    a, b = map(layout.ravel, promoted(a, b))
    return dot(complex_numbers.conj(a), b)


def outer(a: Any, b: Any) -> Tensor:
    a, b = map(layout.ravel, promoted(a, b))
    return a[:, None] * b


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = promoted(a, b)
    return contractions.tensordot(a, b, axes)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    """`casting` is "safe" or "no". `optimize` is a hint."""
    casting = kwargs.pop("casting", "safe")
    kwargs.pop("optimize", None)
    refuse("einsum", **kwargs)
    if casting not in ("safe", "no"):
        raise ValueError(f"einsum does not support casting={casting!r}.")
    tensors = promoted(*operands) if casting == "safe" else map(asarray, operands)
    return contractions.einsum(subscripts, *tensors)


def kron(a: Any, b: Any) -> Tensor:
    a, b = promoted(a, b)
    rank = max(rank_of("kron", a), rank_of("kron", b))
    a, b = layout.with_rank(a, rank), layout.with_rank(b, rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return layout.reshape(blocks, [m * n for m, n in zip(sizes.dims(a), sizes.dims(b))])


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """A vector of two elements lies in the plane z = 0. Two such vectors give only z."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = promoted(a, b)
    a, b = layout.moveaxis(a, axisa, -1), layout.moveaxis(b, axisb, -1)
    lengths = {a.shape[-1], b.shape[-1]}
    if not lengths <= {2, 3}:
        raise ValueError(f"cross needs vectors of 2 or 3 elements, not {a.shape} and {b.shape}.")
    zero = asarray(0, a.dtype)
    (ax, ay, az), (bx, by, bz) = ([*joining.unstack(v, axis=-1), zero][:3] for v in (a, b))
    z = ax * by - ay * bx
    if lengths == {2}:
        return z
    return joining.stack(layout.broadcast_arrays(ay * bz - az * by, az * bx - ax * bz, z), axisc)
