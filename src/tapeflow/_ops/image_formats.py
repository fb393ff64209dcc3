"""The pixels of JPEG, PNG, GIF, BMP and WebP files, read by Pillow and arranged as TensorFlow's.

Each reader returns [frames, height, width, channels], and raises ValueError or one of Pillow's
`FAILURES` for a file that it cannot read. `channels` is 0 for as many as the file has.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core.tensor import Array

MAX_PIXELS = 2**27  # in all the frames of one file

FAILURES = (OSError, SyntaxError, EOFError, ValueError, IndexError, struct.error)

_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n\x1a\n": "PNG", b"GIF8": "GIF", b"BM": "BMP"}
_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "GIF": "Gif", "BMP": "Bmp", "WebP": "WebP"}
_LUMA = np.array([9797, 19234, 3737])  # libpng's weights for red, green and blue, out of 2**15


@functools.cache
def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError as error:
        raise ImportError("Image files need Pillow: pip install 'tapeflow[images]'") from error


def format_of(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8):
        return "WebP"
    return next((name for start, name in _SIGNATURES.items() if data.startswith(start)), None)


def header(data: bytes, kind: str) -> Any:
    """Returns Pillow's image, with no pixels read. `Image.open` would apply a limit of its own."""
    name = _PLUGINS[kind]
    return getattr(pillow(f"{name}ImagePlugin"), f"{name}ImageFile")(io.BytesIO(data))


def _require_fit(width: int, height: int, frames: int = 1) -> None:
    if width * height * frames > MAX_PIXELS:
        count = f"{frames} frames of " * (frames > 1)
        raise ValueError(f"its {count}{height} by {width} pixels pass the limit of {MAX_PIXELS}")


def _opened(data: bytes, kind: str) -> Any:
    image = header(data, kind)
    _require_fit(*image.size)
    return image


def _pixels(image: Any) -> Array:
    return np.asarray(image).reshape(1, image.height, image.width, -1)


def _with_channels(pixels: Array, channels: int) -> Array:
    """Converts among grey, grey with alpha, RGB and RGBA."""
    own = pixels.shape[-1]
    if channels in (0, own):
        return pixels
    colour = pixels[..., : 1 if own < 3 else 3]
    if channels == 1 and own >= 3:
        rounding = 2**14 * (pixels.itemsize - 1)  # libpng rounds only 16-bit sums
        return ((colour @ _LUMA + rounding) >> 15).astype(pixels.dtype)[..., None]
    result = np.empty((*pixels.shape[:-1], channels), pixels.dtype)
    result[..., :3] = colour
    result[..., 3:] = np.iinfo(pixels.dtype).max if own % 2 else pixels[..., -1:]
    return result


def jpeg(
    data: bytes,
    channels: int,
    window: Sequence[int] | None = None,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1.0,
    dct_method: str = "",
) -> Array:
    image = _opened(data, "JPEG")
    width, height = (-(-size // ratio) for size in image.size)
    top, left, rows, columns = window or (0, 0, height, width)
    if not (0 <= top < top + rows <= height and 0 <= left < left + columns <= width):
        raise ValueError(f"the window {window} does not lie in its {height} by {width} pixels")
    mode = "L" if channels == 1 and image.mode == "RGB" else image.mode
    # Pillow has one switch for both the fast transform and the plain upscaling of colours.
    upscales = mode != "L" and len({layer[1:3] for layer in image.layer}) > 1
    fast = not fancy_upscaling if upscales else dct_method != "INTEGER_ACCURATE"
    inverted = mode == "CMYK" and "adobe" not in image.info
    settings = "CMYK;I" if inverted else mode, "", ratio, fast
    if try_recover_truncated:
        data += b"\xff\xd9"  # the end marker, at which the decoder makes the rest grey
    canvas = pillow().new(mode, (width, height), None)
    try:
        canvas.frombytes(data, "jpeg", settings)
        pixels = _pixels(canvas)
    except ValueError:
        pixels, whole_rows = _partial_jpeg(canvas, data, settings)
        if whole_rows - top < max(rows * min(acceptable_fraction, 1), 1):
            raise ValueError(f"it is cut or damaged after {whole_rows} of {height} rows") from None
    pixels = pixels[:, top : top + rows, left : left + columns]
    if mode == "CMYK":
        pixels = (pixels[..., :3].astype(np.uint16) * pixels[..., 3:] // 255).astype(np.uint8)
    return _with_channels(pixels, channels)


def _partial_jpeg(canvas: Any, data: bytes, settings: tuple[Any, ...]) -> tuple[Array, int]:
    """Returns what can be read, on black, and how many rows that is: those that hide any ground."""
    attempts = []
    for ground in (0, 255):
        canvas.paste((ground,) * len(canvas.mode), (0, 0, *canvas.size))
        with contextlib.suppress(ValueError):
            canvas.frombytes(data, "jpeg", settings)
        attempts.append(_pixels(canvas))
    on_black, on_white = attempts
    return on_black, int((on_black == on_white)[0, :, 0, 0].sum())


def png(data: bytes, channels: int) -> Array:
    """Returns uint16 if the file has 16 bits a channel."""
    _opened(data, "PNG").verify()  # decoding alone skips the pixels' checksums
    image = header(data, "PNG")
    layout, transparent = image.tile[0].args, image.info.get("transparency")
    if image.mode == "P":
        pixels = _pixels(image.convert("RGB" if transparent is None else "RGBA"))
        return _with_channels(pixels, channels)
    if layout == "LA;16B":
        pixels = _unpacked_as(image, "RGBA").view(">u2").astype(np.uint16)
    elif layout in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps each value's high byte, which is the low one if it is told the other order.
        low = _unpacked_as(header(data, "PNG"), layout.replace("16B", "16L"))
        pixels = _pixels(image).astype(np.uint16) << 8 | low
    else:
        pixels = _pixels(image.convert("L") if image.mode == "1" else image)
    result = _with_channels(pixels, channels)
    if channels == 4 and transparent is not None and result is not pixels:
        stretch = {"L;2": 85, "L;4": 17}.get(layout, 1)
        result[(pixels == np.multiply(transparent, stretch)).all(-1), 3] = 0
    return result


def _unpacked_as(image: Any, layout: str) -> Array:
    image.tile = [image.tile[0]._replace(args=layout)]
    return _pixels(image)


def _frames(image: Any, mode: str, animated: bool) -> Array:
    width, height = image.size
    count = image.n_frames if animated else 1
    _require_fit(width, height, count)
    frames = np.empty((count, height, width, len(mode)), np.uint8)
    for index in range(count):
        image.seek(index)
        if image.size != (width, height):
            raise ValueError(f"frame {index} lies outside its {height} by {width} pixels")
        frames[index] = image.convert(mode)
    return frames


def gif(data: bytes, animated: bool) -> Array:
    """Returns RGB frames, in which whatever is transparent is black."""
    frames = _frames(_opened(data, "GIF"), "RGBA", animated)
    return frames[..., :3] * (frames[..., 3:] > 0)


def webp(data: bytes, channels: int, animated: bool) -> Array:
    # Pillow takes memory for the canvas as it opens the file, so the size is read here first.
    if data.startswith(b"VP8X", 12):
        _require_fit(*(int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27)))
    image = _opened(data, "WebP")
    mode = "RGBA" if image.is_animated else image.mode
    return _with_channels(_frames(image, mode, animated), channels)


def bmp(data: bytes, channels: int) -> Array:
    image = _opened(data, "BMP")
    _, _, start, (layout, *rows) = image.tile[0]
    if layout == "BGRX":  # the byte that Pillow skips is alpha to TensorFlow
        image = pillow().frombytes("RGBA", image.size, data[start:], "raw", "BGRA", *rows)
    elif image.mode in ("1", "P"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return _with_channels(_pixels(image), channels)
