"""Reshaping, reordering, joining and splitting."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._library import arrays
from tapeflow._library.numpy_api.promotion import (
    asarray,
    axis_of,
    dims_of,
    promoted,
    rank_of,
    refuse,
)
from tapeflow._ops import creation, joining, padding, reductions, reordering, reshaping, sizes
from tapeflow._ops.casting import cast


def listed(value: Any) -> Any:
    """Returns a shape or a set of axes, which may be one number, as a sequence."""
    if isinstance(value, Operand):
        return reshaping.reshape(value, [-1])
    if isinstance(value, (int, np.integer)):
        return [int(value)]
    return [cast(x, dtypes.int32) if isinstance(x, Operand) else x for x in value]


def shape(a: Any) -> Any:
    """Returns the sizes: as a NumPy array if they are known already."""
    a = asarray(a)
    return np.array(a.shape.as_list(), np.int32) if a.shape.is_fully_defined() else sizes.shape(a)


def ndim(a: Any) -> Any:
    a = asarray(a)
    return sizes.rank(a) if a.ndim is None else a.ndim


def size(x: Any, axis: int | None = None) -> Any:
    """Counts the elements, or those along an axis: as an int if that is known already."""
    x = asarray(x)
    if axis is not None:
        return dims_of("size", x)[axis]
    count = x.shape.num_elements()
    return sizes.size(x) if count is None else count


def isscalar(num: Any) -> Any:
    return ndim(num) == 0


def reshape(a: Any, newshape: Any, order: str = "C") -> Tensor:
    if order not in ("C", "F"):
        raise ValueError(f"reshape: `order` must be 'C' or 'F', not {order!r}.")
    if order == "F":
        return transpose(reshaping.reshape(transpose(a), listed(newshape)[::-1]))
    return reshaping.reshape(asarray(a), listed(newshape))


def ravel(a: Any) -> Tensor:
    return reshape(a, -1)


def flatten(a: Any, order: str = "C") -> Tensor:
    return reshape(a, -1, "C" if order in ("A", "K") else order)


def along(function: str, a: Any, axis: Any) -> tuple[Tensor, int]:
    """Returns a tensor and an axis of it. With no axis, that is the one of its flat form."""
    a = asarray(a)
    if axis is None or a.ndim == 0:
        return ravel(a), axis_of(function, axis or 0, 1)
    return a, axis_of(function, axis, rank_of(function, a))


def expand_dims(a: Any, axis: Any) -> Tensor:
    return reshaping.expand_dims(asarray(a), axis)


def squeeze(a: Any, axis: Any = None) -> Tensor:
    return reshaping.squeeze(asarray(a), axis)


def transpose(a: Any, axes: Any = None) -> Tensor:
    return reshaping.transpose(asarray(a), axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    a = asarray(a)
    order = list(range(rank_of("swapaxes", a)))
    first, second = (axis_of("swapaxes", axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    a = asarray(a)
    rank = rank_of("moveaxis", a)
    old, new = ([axis_of("moveaxis", x, rank) for x in listed(y)] for y in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise ValueError(f"moveaxis: {source} and {destination} must pair distinct axes.")
    moved, rest = dict(zip(new, old)), (axis for axis in range(rank) if axis not in old)
    return transpose(a, [moved[axis] if axis in moved else next(rest) for axis in range(rank)])


def with_rank(a: Tensor, rank: int) -> Tensor:
    """Puts axes of size one in front until there are `rank`."""
    return a[(None,) * (rank - rank_of("Adding axes", a))] if rank else a


def _each(function: Callable[[Tensor], Tensor], arys: Sequence[Any]) -> Any:
    results = [function(asarray(a)) for a in arys]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    return _each(lambda a: with_rank(a, 1), arys)


def atleast_2d(*arys: Any) -> Any:
    return _each(lambda a: with_rank(a, 2), arys)


def atleast_3d(*arys: Any) -> Any:
    return _each(lambda a: a if (a.ndim or 0) > 2 else with_rank(a, 2)[..., None], arys)


def broadcast_to(array: Any, shape: Any) -> Tensor:
    return reshaping.broadcast_to(asarray(array), listed(shape))


def broadcast_arrays(*args: Any, **kwargs: Any) -> list[Tensor]:
    refuse("broadcast_arrays", **{name: value or None for name, value in kwargs.items()})
    tensors = [asarray(a) for a in args]
    common = functools.reduce(sizes.broadcast_dynamic_shape, map(sizes.shape, tensors))
    known = functools.reduce(sizes.broadcast_static_shape, (a.shape for a in tensors))
    return [reshaping.ensure_shape(reshaping.broadcast_to(a, common), known) for a in tensors]


def _parts(function: str, parts: Any) -> list[Tensor]:
    if not len(parts):
        raise ValueError(f"{function} needs at least one array.")
    return promoted(*parts)


def concatenate(arys: Any, axis: int | None = 0) -> Tensor:
    parts = _parts("concatenate", arys)
    return joining.concat([ravel(a) for a in parts] if axis is None else parts, axis or 0)


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([asarray(arr), asarray(values)], axis)


def stack(arrays: Any, axis: int = 0) -> Tensor:
    if isinstance(arrays, (Operand, np.ndarray)):
        return moveaxis(arrays, 0, axis)
    return joining.stack(_parts("stack", arrays), axis)


def hstack(tup: Any) -> Tensor:
    parts = _parts("hstack", [atleast_1d(a) for a in tup])
    return joining.concat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tup: Any) -> Tensor:
    return concatenate([atleast_2d(a) for a in tup], 0)


def dstack(tup: Any) -> Tensor:
    return concatenate([atleast_3d(a) for a in tup], 2)


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cuts into so many equal parts, or before each of these indices."""
    ary, axis = along("split", ary, axis)
    if isinstance(indices_or_sections, (int, np.integer)):
        return joining.split(ary, int(indices_or_sections), axis)
    cuts = [None, *indices_or_sections, None]
    return [ary[(slice(None),) * axis + (slice(*ends),)] for ends in itertools.pairwise(cuts)]


def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 0 if asarray(ary).ndim == 1 else 1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 2)


def flip(m: Any, axis: Any = None) -> Tensor:
    m = asarray(m)
    return reshaping.reverse(m, creation.range(sizes.rank(m)) if axis is None else listed(axis))


def fliplr(m: Any) -> Tensor:
    return flip(m, 1)


def flipud(m: Any) -> Tensor:
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    first, second = axes
    turned = flip(m, [[], [second], [first, second], [first]][k % 4]) if k % 4 else asarray(m)
    return swapaxes(turned, first, second) if k % 2 else turned


def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    a = asarray(a)
    if axis is None:
        total = reductions.reduce_sum(shift)
        return reshaping.reshape(reordering.roll(ravel(a), total, 0), sizes.dims(a))
    shift, axis = broadcast_arrays(listed(shift), listed(axis))
    return reordering.roll(a, shift, axis)


def tile(a: Any, reps: Any) -> Tensor:
    reps = as_tensor(listed(reps), dtypes.int32)
    a = with_rank(asarray(a), len(reps))
    return reshaping.tile(a, padding.pad(reps, [[ndim(a) - len(reps), 0]], constant_values=1))


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    a, axis = along("repeat", a, axis)
    return arrays.repeat(a, repeats, axis)


def pad(array: Any, pad_width: Any, mode: str, **kwargs: Any) -> Tensor:
    """The mode is "constant" (with one number as `constant_values`), "reflect" or "symmetric"."""
    array, value = asarray(array), kwargs.pop("constant_values", 0)
    refuse("pad", **kwargs)
    if mode not in ("constant", "reflect", "symmetric"):
        raise ValueError(f"pad does not support the mode {mode!r}.")
    widths = broadcast_to(asarray(pad_width, dtypes.int32), [ndim(array), 2])
    return padding.pad(array, widths, mode.upper(), asarray(value, array.dtype))
