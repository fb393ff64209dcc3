"""Colour spaces, and adjustments of pixels' values.

Float images hold values in [0, 1], and integer images in [0, the dtype's maximum].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dispatch, dtypes, errors
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import FLOATS, REALS, float16, float32
from tapeflow._core.overloads import elementwise
from tapeflow._core.state import inside_function
from tapeflow._core.tensor import Tensor
from tapeflow._library.image_geometry import require
from tapeflow._library.pointwise import saturate_cast
from tapeflow._ops import arithmetic, einsum, joining, reductions, rounding, sizes, transcendental
from tapeflow._ops.casting import cast
from tapeflow._ops.comparisons import equal, select

# Each row is what one channel of the source adds to the three of the result.
_RGB_TO_YIQ = (
    (0.299, 0.59590059, 0.2115),
    (0.587, -0.27455667, -0.52273617),
    (0.114, -0.32134392, 0.31119955),
)
_YIQ_TO_RGB = (
    (1, 1, 1),
    (0.95598634, -0.27201283, -1.10674021),
    (0.6208248, -0.64720424, 1.70423049),
)
_RGB_TO_YUV = (
    (0.299, -0.14714119, 0.61497538),
    (0.587, -0.28886916, -0.51496512),
    (0.114, 0.43601035, -0.10001026),
)
_YUV_TO_RGB = ((1, 1, 1), (0, -0.394642334, 2.03206185), (1.13988303, -0.58062185, 0))
_RGB_TO_GRAY = ((0.2989,), (0.587,), (0.114,))

Channels = list[Tensor]


@elementwise("image")
def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Returns an image in another dtype, rescaled to that dtype's range.

    With `saturate`, values that an integer dtype cannot hold are clipped rather than wrapped.
    """
    image, dtype = as_tensor(image), dtypes.as_dtype(dtype)
    source, narrow = image.dtype, saturate_cast if saturate else cast
    if source not in REALS or dtype not in REALS:
        raise AttributeError(
            f"convert_image_dtype: converts among floats and integers, not from {source.name} "
            f"to {dtype.name}."
        )
    if source is dtype:
        return image
    if dtype.is_floating:
        return cast(image, dtype) if source.is_floating else cast(image, dtype) * (1 / source.max)
    if source.is_floating:
        return narrow(image * (dtype.max + 0.5), dtype)
    if source.max > dtype.max:
        return narrow(image // ((source.max + 1) // (dtype.max + 1)), dtype)
    return narrow(image, dtype) * ((dtype.max + 1) // (source.max + 1))


def _shape_error(message: str) -> Exception:
    return ValueError(message) if inside_function() else errors.invalid(message)


def _check_rgb(function: str, images: Tensor) -> None:
    if images._dims is not None and images._dims[-1:] not in ((3,), (None,)):
        message = f"{function}: needs 3 channels on the last axis, but got shape {images.shape}."
        if "hsv" in function and not inside_function():  # TensorFlow's class for these two
            raise errors.FailedPreconditionError(None, None, message)
        raise _shape_error(message)


def _check_rank(function: str, images: Tensor) -> None:
    if images.ndim is not None and images.ndim < 3:
        raise _shape_error(
            f"{function}: needs [..., height, width, channels], but got shape {images.shape}."
        )


def _mixed(function: str, images: Any, matrix: Any) -> Tensor:
    images = as_tensor(images)
    _check_rgb(function, images)
    weights = convert_to_tensor(matrix, images.dtype)
    if images.ndim is None:
        return einsum.einsum("...i,io->...o", images, weights)
    return einsum.tensordot(images, weights, 1)


def rgb_to_yiq(images: Any) -> Tensor:
    """Returns NTSC's luma and its two chroma channels."""
    return _mixed("rgb_to_yiq", images, _RGB_TO_YIQ)


def yiq_to_rgb(images: Any) -> Tensor:
    """Undoes `rgb_to_yiq`."""
    return _mixed("yiq_to_rgb", images, _YIQ_TO_RGB)


def rgb_to_yuv(images: Any) -> Tensor:
    """Returns PAL's luma and its two chroma channels."""
    return _mixed("rgb_to_yuv", images, _RGB_TO_YUV)


def yuv_to_rgb(images: Any) -> Tensor:
    """Undoes `rgb_to_yuv`."""
    return _mixed("yuv_to_rgb", images, _YUV_TO_RGB)


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """Returns each pixel's luma, as one channel of the same dtype."""
    images = as_tensor(images)
    if images.ndim == 0:
        raise ValueError("rgb_to_grayscale: `images` needs an axis of channels, but is a scalar.")
    gray = _mixed("rgb_to_grayscale", convert_image_dtype(images, float32), _RGB_TO_GRAY)
    return convert_image_dtype(gray, images.dtype)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeats the one channel three times."""
    images = as_tensor(images)
    dims = images._dims
    if dims is not None and (len(dims) < 2 or dims[-1] not in (1, None)):
        raise ValueError(
            f"grayscale_to_rgb: needs at least 2 axes, the last of size 1, but got {images.shape}."
        )
    return joining.stack(joining.unstack(images, 1, -1) * 3, -1)


def _per_pixel(function: str, images: Any, change: Callable[..., Channels]) -> Tensor:
    """Applies a function of three channels, in at least single precision."""
    images = as_tensor(images)
    if images.dtype not in FLOATS:
        raise dispatch.type_error(
            f"{function}: needs floats, not {images.dtype.name}. Use tf.image.convert_image_dtype."
        )
    _check_rgb(function, images)
    wide = cast(images, float32) if images.dtype.size < 4 else images
    return cast(joining.stack(change(*joining.unstack(wide, 3, -1)), -1), images.dtype)


def _extremes(red: Tensor, green: Tensor, blue: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each pixel's largest channel, and how far below that the smallest lies."""
    value = arithmetic.maximum(arithmetic.maximum(red, green), blue)
    return value, value - arithmetic.minimum(arithmetic.minimum(red, green), blue)


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    """Returns x / y where y is positive, and elsewhere 0 with a gradient of 0."""
    positive = y > 0
    return x / select(positive, y, 1.0) * cast(positive, x.dtype)


def _sextant(red: Tensor, green: Tensor, blue: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    """Returns the hue in sixths of a turn from red, in [-1, 5]."""
    rest = select(equal(green, value), blue - red + 2 * chroma, red - green + 4 * chroma)
    return _ratio(select(equal(red, value), green - blue, rest), chroma)


def _from_sextant(sextant: Tensor, value: Tensor, chroma: Tensor) -> Channels:
    """Returns red, green and blue, for a hue in [0, 6]."""
    distances = 3 - abs(sextant - 3), abs(sextant - 2), abs(sextant - 4)
    fades = (arithmetic.minimum(arithmetic.maximum(distance - 1, 0), 1) for distance in distances)
    return [value - chroma * fade for fade in fades]


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Returns hue, saturation and value, each in [0, 1]."""

    def change(red: Tensor, green: Tensor, blue: Tensor) -> Channels:
        value, chroma = _extremes(red, green, blue)
        hue = _sextant(red, green, blue, value, chroma) / 6
        return [hue + cast(hue < 0, hue.dtype), _ratio(chroma, value), value]

    return _per_pixel("rgb_to_hsv", images, change)


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Undoes `rgb_to_hsv`."""

    def change(hue: Tensor, saturation: Tensor, value: Tensor) -> Channels:
        return _from_sextant(hue * 6, value, saturation * value)

    return _per_pixel("hsv_to_rgb", images, change)


def _adjusted(image: Any, change: Callable[[Tensor], Tensor], saturate: bool) -> Tensor:
    """Applies a function of float images to one of any dtype."""
    image = as_tensor(image)
    floats = image if image.dtype is float16 else convert_image_dtype(image, float32)
    return convert_image_dtype(change(floats), image.dtype, saturate)


def _scalar(function: str, name: str, value: Any) -> Tensor:
    value = as_tensor(value, float32)
    if value.ndim:
        raise _shape_error(f"{function}: `{name}` must be a scalar, but has shape {value.shape}.")
    return value


def _recolored(function: str, image: Any, change: Callable[..., Channels]) -> Tensor:
    image = as_tensor(image)
    _check_rank(function, image)
    return _adjusted(image, lambda floats: _per_pixel(function, floats, change), saturate=False)


@elementwise("image")
def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Adds `delta`, on a scale on which white is 1."""
    return _adjusted(image, lambda floats: floats + cast(delta, floats.dtype), saturate=True)


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scales each pixel's distance from its channel's mean over the image."""
    factor = _scalar("adjust_contrast", "contrast_factor", contrast_factor)

    def change(floats: Tensor) -> Tensor:
        _check_rank("adjust_contrast", floats)
        wide = cast(floats, float32)
        mean = reductions.reduce_mean(wide, [-3, -2], keepdims=True)
        return cast((wide - mean) * factor + mean, floats.dtype)

    return _adjusted(images, change, saturate=True)


@elementwise("image")
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """Returns `gain * image ** gamma`, on a scale on which white is 1."""
    require(gamma >= 0, "adjust_gamma: `gamma` may not be negative, but is {}.", gamma)
    return _adjusted(image, lambda floats: gain * floats**gamma, saturate=True)


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Moves the hue of RGB images round the colour circle by `delta` turns."""
    if not inside_function() and abs(delta) > 1:
        raise ValueError(f"adjust_hue: `delta` must lie in [-1, 1], but is {delta}.")
    delta = _scalar("adjust_hue", "delta", delta)

    def change(red: Tensor, green: Tensor, blue: Tensor) -> Channels:
        value, chroma = _extremes(red, green, blue)
        sextant = _sextant(red, green, blue, value, chroma) + 6 * delta
        return _from_sextant(sextant - 6 * rounding.floor(sextant / 6), value, chroma)

    return _recolored("adjust_hue", image, change)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Multiplies the saturation of RGB images by a factor, as far as [0, 1] allows."""
    factor = _scalar("adjust_saturation", "saturation_factor", saturation_factor)

    def change(*rgb: Tensor) -> Channels:
        value, chroma = _extremes(*rgb)
        wanted = arithmetic.maximum(arithmetic.minimum(chroma * factor, value), 0)
        stretch = _ratio(wanted, chroma)
        return [value - (value - channel) * stretch for channel in rgb]

    return _recolored("adjust_saturation", image, change)


def per_image_standardization(image: Any) -> Tensor:
    """Returns each image as float32 with mean 0 and variance 1. A flat image becomes zeros."""
    image, axes = cast(image, float32), [-3, -2, -1]
    if image._dims is not None and (len(image._dims) < 3 or 0 in image._dims[-3:]):
        raise ValueError(
            "per_image_standardization: needs [..., height, width, channels] with at least one "
            f"pixel, but got shape {image.shape}."
        )
    centred = image - reductions.reduce_mean(image, axes, keepdims=True)
    variance = reductions.reduce_mean(centred * centred, axes, keepdims=True)
    least = 1 / cast(sizes.count(sizes.dims(image)[-3:]), float32)
    return centred / transcendental.sqrt(arithmetic.maximum(variance, least))
