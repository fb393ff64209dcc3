"""Choosing elements by a condition."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import NUMBERS
from tapeflow._core.op import op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import casting, comparisons, gathering, joining, reshaping, sizes


@op(
    "Where(input: T) -> index: int64",
    T=(NUMBERS | dtypes.bool).defaulting_to(dtypes.bool),
    differentiable=False,
)
def where_op(input: Array) -> Array:
    if input.ndim == 0:
        raise errors.invalid("Where: a scalar has no coordinates. Did you mean to give x and y?")
    return np.argwhere(input)


@where_op.shape
def _where_shape(input: Tensor) -> Dims:
    return None, input.ndim


@overloadable
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Returns x where the condition holds and y elsewhere, all broadcast together.

    Without x and y, it returns the coordinates of the condition's nonzero elements, one a row.
    """
    if x is None and y is None:
        return where_op(condition)
    if x is None or y is None:
        raise ValueError("tf.where needs both of `x` and `y`, or neither.")
    return comparisons.select(condition, x, y)


@overloadable
def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Tensor:
    """Returns the slices where `mask` holds. It covers axes from `axis` on, which become one."""
    tensor, mask = as_tensor(tensor), as_tensor(mask)
    if not mask.ndim:
        raise ValueError(
            f"boolean_mask: `mask` needs a known rank of at least 1, but has shape {mask.shape}."
        )
    start = as_tensor(0 if axis is None else axis)
    first: Any = known_int("boolean_mask", "axis", start)
    shape = sizes.dims(tensor)
    if first is None:
        first, shape = casting.cast(start, dtypes.int32), sizes.shape(tensor)
    elif not tensor.shape[first : first + mask.ndim].is_compatible_with(mask.shape):
        raise ValueError(
            f"boolean_mask: a mask of shape {mask.shape} does not match a tensor of shape "
            f"{tensor.shape} from axis {first} on."
        )
    before, after = shape[:first], shape[first + mask.ndim :]
    merged = [sizes.count(shape[first : first + mask.ndim])]
    if isinstance(shape, Tensor):
        flat = reshaping.reshape(tensor, joining.concat([before, merged, after], 0))
    else:
        flat = reshaping.reshape(tensor, [*before, *merged, *after])
    chosen = reshaping.reshape(where_op(reshaping.reshape(mask, [-1])), [-1])
    return gathering.gather(flat, chosen, axis=first)
