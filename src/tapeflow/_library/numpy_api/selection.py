"""Picking and ordering elements."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.dtypes import INTEGERS
from tapeflow._core.tensor import Tensor
from tapeflow._library import ordering
from tapeflow._library.numpy_api import elementwise, layout
from tapeflow._library.numpy_api.promotion import (
    asarray,
    dims_of,
    promoted,
    refuse,
)
from tapeflow._ops import creation, diagonals, gathering, joining, masking
from tapeflow._ops.casting import cast


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Takes each element from the first choice whose condition holds there."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs a choice for each of one or more conditions, but got {len(choicelist)} "
            f"for {len(condlist)}."
        )
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = masking.where(asarray(condition, dtypes.bool), choice, result)
    return result


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("where needs both of `x` and `y`, or neither.")
    if x is None:
        return nonzero(condition)
    x, y = promoted(x, y)
    return masking.where(asarray(condition, dtypes.bool), x, y)


def nonzero(a: Any) -> list[Tensor]:
    a = layout.atleast_1d(a)
    return joining.unstack(masking.where(a), a.ndim, axis=1)


def compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    a, axis = layout.along("compress", a, axis)
    condition = asarray(condition, dtypes.bool)
    if condition.ndim != 1:
        raise ValueError(f"compress: `condition` must be a vector, not {condition.shape}.")
    return gathering.gather(a, nonzero(condition)[0], axis=axis)


def as_indices(function: str, indices: Any) -> Tensor:
    tensor = asarray(indices)
    if tensor.dtype not in INTEGERS and tensor.shape.num_elements() != 0:
        raise IndexError(f"{function}: indices must be integers, not {tensor.dtype.name}.")
    return cast(tensor, dtypes.int64)


def from_front(indices: Tensor, size: Any) -> Tensor:
    """Rewrites negative indices. One that is out of range stays so, for a gather to report."""
    return masking.where(indices < 0, indices + asarray(size, dtypes.int64), indices)


def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "clip"
) -> Tensor:
    """Unlike NumPy's, this clips indices by default, negative ones too."""
    refuse("take", out=out)
    a, axis = layout.along("take", a, axis)
    indices, size = as_indices("take", indices), asarray(layout.size(a, axis), dtypes.int64)
    if mode == "clip":
        indices = elementwise.clip(indices, 0, size - 1)
    elif mode in ("wrap", "raise"):
        indices = indices % size if mode == "wrap" else from_front(indices, size)
    else:
        raise ValueError(f"take: `mode` must be 'clip', 'wrap' or 'raise', not {mode!r}.")
    return gathering.gather(a, indices, axis=axis)


def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Tensor:
    arr, axis = layout.along("take_along_axis", arr, axis)
    indices, own = as_indices("take_along_axis", indices), dims_of("take_along_axis", arr)
    if indices.ndim != len(own):
        raise ValueError(f"take_along_axis: the ranks of {arr.shape} and {indices.shape} differ.")
    places = [
        creation.range(size, dtype=dtypes.int64)[(...,) + (None,) * (len(own) - 1 - other)]
        for other, size in enumerate(own)
    ]
    places[axis] = from_front(indices, own[axis])
    return gathering.gather_nd(arr, joining.stack(layout.broadcast_arrays(*places), -1))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a = layout.moveaxis(a, [axis1, axis2], [-2, -1])
    return diagonals.diag_part(a[..., offset:] if offset >= 0 else a[..., -offset:, :])


def sort(a: Any, axis: int | None = -1, kind: str = "quicksort", order: Any = None) -> Tensor:
    """Every `kind` is stable."""
    refuse("sort", order=order)
    return ordering.sort(*layout.along("sort", a, axis))


def argsort(a: Any, axis: int | None = -1, kind: str = "quicksort", order: Any = None) -> Tensor:
    """Every `kind` is stable."""
    refuse("argsort", order=order)
    a, axis = layout.along("argsort", a, axis)
    return cast(ordering.argsort(a, axis, stable=True), dtypes.int64)
