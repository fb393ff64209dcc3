"""Random changes to images. Each `stateless_` form depends only on a seed of two integers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import int32
from tapeflow._core.overloads import elementwise
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._library import image_colors
from tapeflow._library.image_geometry import as_images, require
from tapeflow._ops import (
    arithmetic,
    comparisons,
    random_stateful,
    random_stateless,
    reductions,
    reshaping,
    sizes,
    slicing,
)

# Takes a shape, and `minval`, `maxval` and `dtype` by keyword.
Uniform = Callable[..., Tensor]


def _stateful(seed: Any) -> Uniform:
    return functools.partial(random_stateful.uniform, seed=seed)


def _stateless(seed: Any) -> Uniform:
    return functools.partial(random_stateless.stateless_uniform, seed=seed)


def _flip(function: str, image: Any, axis: int, uniform: Uniform) -> Tensor:
    image = as_images(function, image)
    # TensorFlow flips a lone image for a low draw, and one of a batch for a high draw.
    flips = uniform([]) < 0.5 if image.ndim == 3 else uniform([sizes.dims(image)[0], 1, 1, 1]) > 0.5
    return comparisons.select(flips, reshaping.reverse(image, [axis]), image)


def random_flip_left_right(image: Any, seed: Any = None) -> Tensor:
    """Reverses each image's columns, with probability one half."""
    return _flip("random_flip_left_right", image, -2, _stateful(seed))


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """Reverses each image's columns, for half of all seeds."""
    return _flip("stateless_random_flip_left_right", image, -2, _stateless(seed))


def random_flip_up_down(image: Any, seed: Any = None) -> Tensor:
    """Reverses each image's rows, with probability one half."""
    return _flip("random_flip_up_down", image, -3, _stateful(seed))


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """Reverses each image's rows, for half of all seeds."""
    return _flip("stateless_random_flip_up_down", image, -3, _stateless(seed))


def _crop(function: str, value: Any, size: Any, uniform: Uniform) -> Tensor:
    value, size = as_tensor(value), convert_to_tensor(size, int32)
    shape = sizes.shape(value)
    slack = shape - size
    fits = reductions.reduce_all(slack >= 0)
    require(fits, function + ": `size` is {}, but `value` has shape {}.", size, shape)
    draws = uniform(sizes.shape(shape), maxval=int32.max, dtype=int32)
    return slicing.slice(value, draws % (arithmetic.maximum(slack, 0) + 1), size)


def random_crop(value: Any, size: Any, seed: Any = None, name: str | None = None) -> Tensor:
    """Returns a slice of shape `size`, from a random place."""
    return _crop("random_crop", value, size, _stateful(seed))


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """Returns a slice of shape `size`, from a place that the seed picks."""
    return _crop("stateless_random_crop", value, size, _stateless(seed))


def _delta(function: str, max_delta: Any, uniform: Uniform, most: float = math.inf) -> Tensor:
    known = get_static_value(max_delta)
    if known is not None and not 0 <= known <= most:
        raise ValueError(f"{function}: `max_delta` must lie in [0, {most}], but is {known}.")
    return uniform([], minval=-max_delta, maxval=max_delta)


def _factor(function: str, lower: Any, upper: Any, uniform: Uniform) -> Tensor:
    low, high = get_static_value(lower), get_static_value(upper)
    if low is not None and high is not None and not 0 <= low < high:
        raise ValueError(f"{function}: needs 0 <= `lower` < `upper`, but got {low} and {high}.")
    return uniform([], minval=lower, maxval=upper)


@elementwise("image")
def random_brightness(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """Calls `adjust_brightness` with a delta drawn from [-max_delta, max_delta)."""
    delta = _delta("random_brightness", max_delta, _stateful(seed))
    return image_colors.adjust_brightness(image, delta)


@elementwise("image")
def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """Calls `adjust_brightness` with the seed's delta from [-max_delta, max_delta)."""
    delta = _delta("stateless_random_brightness", max_delta, _stateless(seed))
    return image_colors.adjust_brightness(image, delta)


def random_hue(image: Any, max_delta: Any, seed: Any = None) -> Tensor:
    """Calls `adjust_hue` with a delta drawn from [-max_delta, max_delta)."""
    return image_colors.adjust_hue(image, _delta("random_hue", max_delta, _stateful(seed), 0.5))


def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """Calls `adjust_hue` with the seed's delta from [-max_delta, max_delta)."""
    delta = _delta("stateless_random_hue", max_delta, _stateless(seed), 0.5)
    return image_colors.adjust_hue(image, delta)


def random_contrast(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """Calls `adjust_contrast` with a factor drawn from [lower, upper)."""
    factor = _factor("random_contrast", lower, upper, _stateful(seed))
    return image_colors.adjust_contrast(image, factor)


def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Tensor:
    """Calls `adjust_contrast` with the seed's factor from [lower, upper)."""
    factor = _factor("stateless_random_contrast", lower, upper, _stateless(seed))
    return image_colors.adjust_contrast(image, factor)


def random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """Calls `adjust_saturation` with a factor drawn from [lower, upper)."""
    factor = _factor("random_saturation", lower, upper, _stateful(seed))
    return image_colors.adjust_saturation(image, factor)


def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """Calls `adjust_saturation` with the seed's factor from [lower, upper)."""
    factor = _factor("stateless_random_saturation", lower, upper, _stateless(seed))
    return image_colors.adjust_saturation(image, factor)
