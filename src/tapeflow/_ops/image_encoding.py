"""Ops that encode an image as a JPEG or PNG file."""

from __future__ import annotations

import io
import struct
import zlib
from typing import Any, Literal

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import TypeSet, uint8, uint16
from tapeflow._core.op import op
from tapeflow._core.static import known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import image_formats, resizing

JpegFormat = Literal["", "grayscale", "rgb"]
DensityUnit = Literal["in", "cm"]

_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_JPEG_SIDE = 65500
_JFIF_DENSITY = slice(13, 18)  # the unit and the two densities, in a JPEG's first segment


def _saved(image: Array, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture = image_formats.pillow().fromarray(image[..., 0] if image.shape[2] == 1 else image)
    picture.save(file, kind, **options)
    return file.getvalue()


def _check_image(op_name: str, image: Tensor, channels: tuple[int, ...]) -> None:
    dims = image._dims
    if dims is not None and (len(dims) < 3 or dims[-1] not in (None, *channels) or 0 in dims[-3:]):
        raise errors.invalid(
            f"{op_name}: needs [height, width, channels] with at least one pixel and channels in "
            f"{list(channels)}, but got shape {image.shape}."
        )


def _check_range(op_name: str, name: str, value: int | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        raise errors.invalid(f"{op_name}: `{name}` must lie in [{low}, {high}], but is {value}.")


def _check_jpeg(op_name: str, image: Tensor, quality: int | None, format: str = "") -> None:
    height, width, _ = resizing.checked_dims(op_name, "image", image, None, None, None)
    _check_image(op_name, image, _JPEG_CHANNELS[format])
    _check_range(op_name, "height", height, 1, _JPEG_SIDE)
    _check_range(op_name, "width", width, 1, _JPEG_SIDE)
    _check_range(op_name, "quality", quality, 0, 100)


@op("EncodeJpeg(image: uint8) -> contents: string", check_eagerly=True)
def jpeg_op(
    image: Array,
    *,
    format: JpegFormat = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: DensityUnit = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    data = _saved(
        image,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and image.shape[2] == 3 else "4:4:4",
        xmp=xmp_metadata.encode(),
    )
    # Pillow knows no unit but the inch.
    density = struct.pack(">BHH", 1 if density_unit == "in" else 2, x_density, y_density)
    return data[: _JFIF_DENSITY.start] + density + data[_JFIF_DENSITY.stop :]


@jpeg_op.shape
def _jpeg_shape(image: Tensor, *, format: str, quality: int, **attrs: Any) -> Dims:
    _check_jpeg(jpeg_op.name, image, quality, format)
    for name in ("x_density", "y_density"):
        _check_range(jpeg_op.name, name, attrs[name], 0, 2**16 - 1)
    return ()


@op(
    "EncodeJpegVariableQuality(images: uint8, quality: int32) -> contents: string",
    check_eagerly=True,
)
def variable_jpeg_op(images: Array, quality: Array) -> bytes:
    return jpeg_op.kernel(images, quality=quality.item())


@variable_jpeg_op.shape
def _variable_jpeg_shape(images: Tensor, quality: Tensor) -> Dims:
    name = variable_jpeg_op.name
    _check_jpeg(name, images, known_int(name, "quality", quality))
    return ()


def _deep_png(image: Array, compression: int) -> bytes:
    """Writes 16 bits a channel, which Pillow does only for grey."""
    height, width, channels = image.shape
    rows = image.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    # Each row opens with its filter, and filter 2 holds the differences from the row above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    colour_type = (0, 4, 2, 6)[channels - 1]
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, colour_type),
        b"IDAT" + zlib.compress(filtered.tobytes(), compression),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


@op(
    "EncodePng(image: T) -> contents: string",
    T=TypeSet(uint8, uint16, default=uint8),
    check_eagerly=True,
)
def png_op(image: Array, *, compression: int = -1) -> Array:
    files = np.empty(image.shape[:-3], object)
    for index in np.ndindex(files.shape):
        if image.itemsize == 2:
            files[index] = _deep_png(image[index], compression)
        else:
            files[index] = _saved(image[index], "PNG", compress_level=compression)
    return files


@png_op.shape
def _png_shape(image: Tensor, *, compression: int) -> Dims:
    _check_image(png_op.name, image, (1, 2, 3, 4))
    _check_range(png_op.name, "compression", compression, -1, 9)
    return None if image._dims is None else image._dims[:-3]
