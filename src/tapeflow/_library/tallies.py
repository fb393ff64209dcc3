"""Counts of integers, and of pairs of them."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor, constant, convert_to_tensor
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    counting,
    creation,
    joining,
    reductions,
    reshaping,
    scattering,
    sizes,
)


@overloadable
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """Returns how often each of 0, 1, 2, ... occurs, or the sum of its weights.

    With `axis=-1`, each row of a matrix is counted separately.
    """
    if axis not in (None, 0, -1):
        raise ValueError(f"bincount: `axis` must be None, 0 or -1, not {axis}.")
    if binary_output and weights is not None:
        raise ValueError("bincount: `binary_output` and `weights` exclude each other.")
    values = as_tensor(arr)
    if not values.dtype.is_integer:
        values = casting.cast(values, dtypes.int32)
    weights = constant([], dtype) if weights is None else as_tensor(weights)
    if axis != -1:
        values, weights = reshaping.reshape(values, [-1]), reshaping.reshape(weights, [-1])
    size = bin_count(values, minlength, maxlength)
    return counting.bincount_op(values, size, weights, binary_output=binary_output)


def bin_count(values: Tensor, minlength: Any, maxlength: Any) -> Tensor:
    least, most = get_static_value(minlength), get_static_value(maxlength)
    if least is not None and most is not None:
        if most < least:
            raise ValueError(f"bincount: `maxlength`, {most}, is less than `minlength`, {least}.")
        if most == least:
            return convert_to_tensor(maxlength, values.dtype)
    size = arithmetic.maximum(reductions.reduce_max(values), -1) + 1
    if minlength is not None:
        size = arithmetic.maximum(size, minlength)
    return size if maxlength is None else arithmetic.minimum(size, maxlength)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Returns how often each label (a row) met each prediction (a column)."""
    labels, predictions = (
        casting.cast(labels, dtypes.int64),
        casting.cast(predictions, dtypes.int64),
    )
    labels, predictions = _squeezed(labels, predictions), _squeezed(predictions, labels)
    pairs = joining.stack([labels, predictions], 1)
    if num_classes is None:
        classes = reductions.reduce_max(pairs) + 1
    else:
        classes = casting.cast(num_classes, dtypes.int64)
    if weights is None:
        weights = creation.ones(sizes.dims(predictions), dtype)
    weights = casting.cast(weights, dtype)
    if not weights.shape.is_compatible_with(predictions.shape):
        raise ValueError(
            f"confusion_matrix: `weights` has shape {weights.shape}, but `predictions` has shape "
            f"{predictions.shape}."
        )
    return scattering.scatter_nd(pairs, weights, [classes, classes])


def _squeezed(x: Tensor, other: Tensor) -> Tensor:
    """Drops a last axis of size 1 that the other tensor lacks."""
    if other.ndim is not None and x.ndim == other.ndim + 1 and x.shape[-1] in (1, None):
        return reshaping.squeeze(x, [-1])
    return x


def histogram_fixed_width_bins(
    values: Any,
    value_range: Any,
    nbins: Any = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Returns the bin of `histogram_fixed_width` that each value falls in."""
    values, limits = as_tensor(values), as_tensor(value_range)
    count = get_static_value(nbins)
    if count is not None and count < 1:
        raise ValueError(f"histogram_fixed_width_bins: `nbins` must be positive, not {count}.")
    bins = casting.cast(nbins, values.dtype)
    scaled = bins * ((values - limits[0]) / (limits[1] - limits[0]))
    return casting.cast(arithmetic.minimum(arithmetic.maximum(scaled, 0), bins - 1), dtype)
