"""NumPy's advanced indexing, by arrays of integers and of booleans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core.tensor import Tensor
from tapeflow._library.numpy_api import layout, selection
from tapeflow._library.numpy_api.promotion import (
    asarray,
    dims_of,
    rank_of,
)
from tapeflow._ops import gathering, joining, slicing
from tapeflow._ops.variables import Variable


def is_advanced(item: Any) -> bool:
    if isinstance(item, (Tensor, Variable, np.ndarray)):
        return item.dtype == np.bool_ or item.shape != ()
    return isinstance(item, (list, tuple, range, bool, np.bool_))


def pick(x: Tensor, key: Sequence[Any]) -> Tensor:
    """Returns `x[key]`. Integers and slices are taken first, and one gather serves the arrays."""
    items = [asarray(item) if is_advanced(item) else item for item in key]
    spanned = rank_of("Indexing with arrays", x) - sum(map(_axes_used, items))
    if spanned < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"Too many indices or ellipses for a tensor of shape {x.shape}.")
    basic: list[Any] = []
    by_axis: dict[int, Tensor] = {}  # the axes are those of x[basic]
    masks: dict[int, Tensor] = {}
    axis = 0
    for item, given in zip(items, key):
        if not is_advanced(given):
            basic.append(item)
            axis += spanned if item is ... else item is None or type(item) is slice
            continue
        if item.dtype.is_bool:
            masks[axis], arrays = layout.atleast_1d(item), selection.nonzero(item)
        else:
            arrays = [selection.as_indices("Indexing", item)]
        basic += [slice(None)] * _axes_used(item) or [None]
        by_axis.update(enumerate(arrays, axis))
        axis += len(arrays)
    x = slicing.getitem(x, tuple(basic))
    for axis, mask in masks.items():
        if not mask.shape.is_compatible_with(x.shape[axis : axis + rank_of("A mask", mask)]):
            raise IndexError(f"A mask of shape {mask.shape} does not fit axis {axis} of {x.shape}.")
    # An ellipsis parts two arrays even where it stands for no axis.
    places = [place for place, item in enumerate(key) if is_advanced(item)]
    return _gathered(x, by_axis, any(item is ... for item in key[places[0] : places[-1]]))


def _gathered(x: Tensor, by_axis: dict[int, Tensor], are_parted: bool) -> Tensor:
    """Arrays for neighbouring axes leave their result in that place. Otherwise it goes first."""
    axes, own = list(by_axis), dims_of("Indexing with arrays", x)
    indices = [selection.from_front(by_axis[axis], own[axis]) for axis in axes]
    if len(axes) == 1:
        return gathering.gather(x, indices[0], axis=axes[0])
    places = joining.stack(layout.broadcast_arrays(*indices), -1)
    result = gathering.gather_nd(layout.moveaxis(x, axes, range(len(axes))), places)
    if are_parted or axes[-1] - axes[0] >= len(axes):
        return result
    new = range(rank_of("An index", places) - 1)
    return layout.moveaxis(result, new, [axes[0] + axis for axis in new])


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype.is_bool:
        return rank_of("Indexing with a mask", item)
    return 0 if item is None or item is ... else 1
