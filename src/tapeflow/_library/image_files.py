"""Decoding and encoding image files.

A decoder's `channels` is 1 for grey, 3 for RGB, 4 for RGBA, or 0 for as many as the file has.
"""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import float32, int32, uint8, uint16
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._library.image_colors import convert_image_dtype
from tapeflow._ops import comparisons, random_stateful, random_stateless, strings
from tapeflow._ops import image_decoding as decoding
from tapeflow._ops import image_encoding as encoding


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns uint8 [height, width, channels], made smaller by a `ratio` of 1, 2, 4 or 8.

    A cut file is an error, unless `try_recover_truncated` makes the rest grey, or it has an
    `acceptable_fraction` of its rows, in which case the rest is black.
    """
    return decoding.jpeg_op(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns the window [top, left, height, width] of what `decode_jpeg` would."""
    return decoding.cropped_jpeg_op(
        contents,
        crop_window,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """Returns [height, width, channels], as uint8 or uint16."""
    return decoding.png_op(contents, channels=channels, dtype=dtype)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """Returns uint8 [height, width, channels]."""
    return decoding.bmp_op(contents, channels=channels)


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """Returns uint8 [frames, height, width, 3]."""
    return decoding.gif_op(contents)


def decode_webp(
    contents: Any, channels: int = 0, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """Returns uint8 [frames, height, width, channels]."""
    return decoding.webp_op(contents, channels=channels, dtype=dtype)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decodes a JPEG, PNG, GIF, BMP or WebP file, scaled to the range of `dtype`.

    GIF and WebP have an axis of frames in front, so a trace does not know the rank. Without
    `expand_animations` they give their first frame, and the rank is always 3.
    """
    dtype = dtypes.as_dtype(dtype)
    direct = dtype if dtype in (uint8, uint16, float32) else uint16
    image = decoding.image_op(
        contents, channels=channels, dtype=direct, expand_animations=expand_animations
    )
    return convert_image_dtype(image, dtype)


def extract_jpeg_shape(contents: Any, output_type: Any = int32, name: str | None = None) -> Tensor:
    """Returns [height, width, channels] from a JPEG's header alone."""
    return decoding.jpeg_shape_op(contents, output_type=output_type)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Says whether the bytes start as a JPEG's do."""
    return comparisons.equal(strings.substr(contents, 0, 3), b"\xff\xd8\xff")


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns a JPEG file of uint8 [height, width, 1 or 3]."""
    return encoding.jpeg_op(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
    )


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """Returns a PNG file for each image of uint8 or uint16 [..., height, width, 1 to 4]."""
    image = as_tensor(image)
    if image._dims is not None and (len(image._dims) < 3 or 0 in image._dims[-3:]):
        raise ValueError(
            "encode_png: needs [..., height, width, channels] with at least one pixel, but got "
            f"shape {image.shape}."
        )
    return encoding.png_op(image, compression=compression)


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """Returns the image as it looks after being saved as a JPEG of this quality, from 0 to 100."""
    image = as_tensor(image)
    data = encoding.variable_jpeg_op(convert_image_dtype(image, uint8, saturate=True), jpeg_quality)
    decoded = decode_jpeg(data, image.shape[-1] or 0, dct_method=dct_method)
    return convert_image_dtype(decoded, image.dtype, saturate=True)


def _check_qualities(function: str, least: Any, most: Any) -> None:
    low, high = get_static_value(least), get_static_value(most)
    if low is not None and high is not None and not 0 <= low < high <= 100:
        raise ValueError(f"{function}: needs qualities 0 <= min < max <= 100, not {low}, {high}.")


def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any = None
) -> Tensor:
    """Calls `adjust_jpeg_quality` with a quality drawn from [min, max)."""
    _check_qualities("random_jpeg_quality", min_jpeg_quality, max_jpeg_quality)
    quality = random_stateful.uniform([], min_jpeg_quality, max_jpeg_quality, int32, seed)
    return adjust_jpeg_quality(image, quality)


def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any
) -> Tensor:
    """Calls `adjust_jpeg_quality` with the seed's quality from [min, max)."""
    _check_qualities("stateless_random_jpeg_quality", min_jpeg_quality, max_jpeg_quality)
    quality = random_stateless.stateless_uniform(
        [], seed, min_jpeg_quality, max_jpeg_quality, int32
    )
    return adjust_jpeg_quality(image, quality)
