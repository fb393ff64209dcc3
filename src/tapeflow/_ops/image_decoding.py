"""Ops that decode an image file. As in TensorFlow, most take other formats besides their own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import INDICES_32, DType, TypeSet, float32, int32, uint8, uint16
from tapeflow._core.op import Op, op
from tapeflow._core.static import known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import image_formats as formats
from tapeflow._ops import resizing

_COMMON = ("JPEG", "PNG", "GIF", "WebP")
_CHANNELS = {"JPEG": (1, 3), "PNG": (1, 3, 4), "GIF": (3,), "BMP": (3, 4), "WebP": (3, 4)}


@contextmanager
def _reading(op_name: str, data: bytes, accepted: tuple[str, ...]) -> Iterator[str]:
    """Gives the data's format, and explains a failure to read it."""
    kind = formats.format_of(data)
    if kind is None or kind not in accepted:
        found = f"is {kind}; use decode_image" if kind else f"starts with {data[:12]!r}"
        raise errors.invalid(
            f"{op_name}: `contents` must be in the format {' or '.join(accepted)}, but "
            f"{found if data else 'is empty'}."
        )
    too_large = formats.pillow().DecompressionBombError
    try:
        yield kind
    except (*formats.FAILURES, too_large) as error:
        raise errors.invalid(
            f"{op_name}: cannot decode the {kind} data of {len(data)} bytes: {error}."
        ) from None


def _frames(
    op_name: str,
    contents: Array,
    accepted: tuple[str, ...],
    channels: int = 0,
    dtype: DType = uint8,
    animated: bool = True,
    **jpeg_options: Any,
) -> Array:
    data = contents.item()
    with _reading(op_name, data, accepted) as kind:
        if channels and channels not in _CHANNELS[kind]:
            raise ValueError(f"`channels` must be 0 or in {list(_CHANNELS[kind])}, not {channels}")
        if kind == "JPEG":
            frames = formats.jpeg(data, channels, **jpeg_options)
        elif kind == "PNG":
            frames = formats.png(data, channels)
        elif kind == "GIF":
            frames = formats.gif(data, animated)
        elif kind == "BMP":
            frames = formats.bmp(data, channels)
        else:
            frames = formats.webp(data, channels, animated)
    if frames.dtype == dtype._numpy:
        return frames
    if dtype is float32:
        return frames / np.float32(np.iinfo(frames.dtype).max)
    if dtype is uint8:
        return frames >> 8
    return frames * np.uint16(257 if kind == "PNG" else 256)  # as TensorFlow widens each


def _still(op_name: str, *arguments: Any, **options: Any) -> Array:
    frames = _frames(op_name, *arguments, **options)
    if len(frames) > 1:
        raise errors.invalid(
            f"{op_name}: the image has {len(frames)} frames. Use decode_image for animations."
        )
    return frames[0]


def _decoder(signature: str, **types: TypeSet) -> Any:
    return op(signature, check_eagerly=True, differentiable=False, **types)


@_decoder("DecodeJpeg(contents: string) -> image: uint8")
def jpeg_op(
    contents: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    return _still(
        "DecodeJpeg",
        contents,
        _COMMON,
        channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


@_decoder("DecodeAndCropJpeg(contents: string, crop_window: int32) -> image: uint8")
def cropped_jpeg_op(
    contents: Array,
    crop_window: Array,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    return _still(
        "DecodeAndCropJpeg",
        contents,
        ("JPEG",),
        channels,
        window=crop_window.tolist(),
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
    )


@_decoder("DecodePng(contents: string) -> image: dtype", dtype=TypeSet(uint8, uint16))
def png_op(contents: Array, *, channels: int = 0, dtype: DType = uint8) -> Array:
    return _still("DecodePng", contents, _COMMON, channels, dtype)


@_decoder("DecodeBmp(contents: string) -> image: uint8")
def bmp_op(contents: Array, *, channels: int = 0) -> Array:
    return _still("DecodeBmp", contents, ("BMP",), channels)


@_decoder("DecodeGif(contents: string) -> image: uint8")
def gif_op(contents: Array) -> Array:
    return _frames("DecodeGif", contents, _COMMON, 3)


@_decoder("DecodeWebP(contents: string) -> image: dtype", dtype=TypeSet(uint8))
def webp_op(contents: Array, *, channels: int = 0, dtype: DType = uint8) -> Array:
    return _frames("DecodeWebP", contents, ("WebP",), channels)


@_decoder("DecodeImage(contents: string) -> image: dtype", dtype=TypeSet(uint8, uint16, float32))
def image_op(
    contents: Array, *, channels: int = 0, dtype: DType = uint8, expand_animations: bool = True
) -> Array:
    frames = _frames("DecodeImage", contents, tuple(_CHANNELS), channels, dtype, expand_animations)
    may_move = formats.format_of(contents.item()) in ("GIF", "WebP")
    return frames if expand_animations and may_move else frames[0]


@_decoder("ExtractJpegShape(contents: string) -> image_shape: output_type", output_type=INDICES_32)
def jpeg_shape_op(contents: Array, *, output_type: DType = int32) -> tuple[int, int, int]:
    with _reading("ExtractJpegShape", contents.item(), ("JPEG",)):
        image = formats.header(contents.item(), "JPEG")
    return image.height, image.width, image.layers


def _image_dims(
    decoder: Op, contents: Tensor, channels: int = 0, ratio: int = 1, dct_method: str = "", **_: Any
) -> tuple[int | None, ...]:
    resizing.checked_dims(decoder.name, "contents", contents)
    for name, value, choices in (
        ("channels", channels, (0, 1, 3, 4)),
        ("ratio", ratio, (1, 2, 4, 8)),
        ("dct_method", dct_method, ("", "INTEGER_FAST", "INTEGER_ACCURATE")),
    ):
        if value not in choices:
            raise errors.invalid(
                f"{decoder.name}: `{name}` must be one of {list(choices)}, not {value!r}."
            )
    return None, None, channels or None


jpeg_op.shape(lambda contents, **attrs: _image_dims(jpeg_op, contents, **attrs))
png_op.shape(lambda contents, **attrs: _image_dims(png_op, contents, **attrs))
bmp_op.shape(lambda contents, **attrs: _image_dims(bmp_op, contents, **attrs))
gif_op.shape(lambda contents: (None, *_image_dims(gif_op, contents, 3)))
webp_op.shape(lambda contents, **attrs: (None, *_image_dims(webp_op, contents, **attrs)))


@cropped_jpeg_op.shape
def _cropped_shape(contents: Tensor, crop_window: Tensor, **attrs: Any) -> Dims:
    name = cropped_jpeg_op.name
    resizing.checked_dims(name, "crop_window", crop_window, 4)
    extent = (known_sizes(name, "crop_window", crop_window) or (None,) * 4)[2:]
    if any(size is not None and size < 1 for size in extent):
        raise errors.invalid(f"{name}: the window's size must be positive, not {list(extent)}.")
    return *extent, _image_dims(cropped_jpeg_op, contents, **attrs)[2]


@image_op.shape
def _image_shape(contents: Tensor, *, expand_animations: bool, **attrs: Any) -> Dims:
    dims = _image_dims(image_op, contents, **attrs)
    return None if expand_animations else dims


@jpeg_shape_op.shape
def _jpeg_shape_shape(contents: Tensor, **_: Any) -> Dims:
    resizing.checked_dims(jpeg_shape_op.name, "contents", contents)
    return (3,)
