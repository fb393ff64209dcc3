"""The summaries that TensorBoard's dashboards show.

Each is tagged with its name after the name scopes, takes a `description` in Markdown, and says
whether it was written. Its value is worked out only if it is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import float32, float64, int32, uint8
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._formats.summary_writers import summary_scope, write
from tapeflow._library.image_colors import convert_image_dtype
from tapeflow._library.iteration import map_fn
from tapeflow._ops import (
    arithmetic,
    creation,
    image_encoding,
    joining,
    numerals,
    reductions,
    reshaping,
    segments,
    sizes,
)
from tapeflow._ops import audio as waves
from tapeflow._ops.casting import cast
from tapeflow._ops.comparisons import equal, select
from tapeflow._protos import messages

_WAV_ENCODING = b"\x10\x0b"  # the audio dashboard's settings: field 2, the encoding, is 11


def _write(
    dashboard: str,
    name: str,
    value: Callable[[], Tensor],
    step: Any,
    description: str | None,
    settings: bytes = b"",
) -> Tensor:
    metadata = messages.event.SummaryMetadata(
        plugin_data={"plugin_name": dashboard, "content": settings},
        summary_description=description,
    )
    with summary_scope(name, f"{dashboard.removesuffix('s')}_summary") as (tag, _):
        return write(tag, value, step, metadata)


def _of_rank(function: str, data: Any, rank: int) -> Tensor:
    data = as_tensor(data)
    if data.ndim is None:
        return reshaping.ensure_shape(data, [None] * rank)
    if data.ndim != rank:
        raise ValueError(f"{function}: `data` must have rank {rank}, but has shape {data.shape}.")
    return data


def _first(function: str, data: Tensor, max_outputs: Any) -> Tensor:
    if (get_static_value(max_outputs) or 0) < 0:
        raise errors.invalid(f"{function}: `max_outputs` cannot be negative, but is {max_outputs}.")
    return data[:max_outputs]


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes a number, as float32."""
    number = _of_rank("scalar", data, 0)
    return _write("scalars", name, lambda: cast(number, float32), step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    """Writes Markdown. TensorBoard shows a vector or a matrix of strings as a table."""
    strings = as_tensor(data)
    if strings.dtype is not dtypes.string:
        raise TypeError(f"text: `data` must hold strings, not {strings.dtype.name}.")
    return _write("text", name, lambda: strings, step, description)


def _buckets(data: Any, count: Any) -> Tensor:
    """Returns a row of left edge, right edge and count for each bucket."""
    values = reshaping.reshape(cast(data, float64), [-1])
    is_empty = equal(sizes.size(values), 0)
    low = select(is_empty, 0, reductions.reduce_min(values))
    high = select(is_empty, 0, reductions.reduce_max(values))
    count = arithmetic.maximum(cast(count, int32), 0)
    total = cast(count, float64)
    width = (high - low) / total
    places = select(equal(low, high), total, (values - low) / width)
    # A place that is NaN fails the test, and a negative id is not counted.
    ids = cast(select(places >= 0, arithmetic.minimum(places, total - 1), -1), int32)
    counts = segments.unsorted_segment_sum(creation.ones_like(values), ids, count)
    steps = cast(creation.range(count + 1), float64)
    edges = select(equal(steps, 0), low, select(equal(steps, total), high, low + width * steps))
    return joining.stack([edges[:-1], edges[1:], counts], 1)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Tensor:
    """Writes how many elements fall in each of 30, or `buckets`, equal parts of their range."""
    count = 30 if buckets is None else buckets
    return _write("histograms", name, lambda: _buckets(data, count), step, description)


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Tensor:
    """Writes the first images of [count, height, width, 1 to 4], as PNG. Floats lie in [0, 1]."""

    def encoded() -> Tensor:
        images = _first("image", _of_rank("image", data, 4), max_outputs)
        files = image_encoding.png_op(convert_image_dtype(images, uint8, saturate=True))
        _, height, width, _ = sizes.dims(images)
        return joining.concat([numerals.as_string([width, height]), files], 0)

    return _write("images", name, encoded, step, description)


def audio(
    name: str,
    data: Any,
    sample_rate: Any,
    step: Any = None,
    max_outputs: Any = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """Writes the first clips of [count, samples, channels] in [-1, 1], as WAV."""
    if encoding not in (None, "wav"):
        raise ValueError(f"audio: the only `encoding` is 'wav', not {encoding!r}.")

    def encoded() -> Tensor:
        clips = _first("audio", _of_rank("audio", data, 3), max_outputs)
        files = map_fn(
            lambda clip: waves.encode_wav(clip, sample_rate),
            cast(clips, float32),
            fn_output_signature=dtypes.string,
        )
        return joining.stack([files, creation.fill(sizes.dims(files), b"")], 1)  # empty labels

    return _write("audio", name, encoded, step, description, _WAV_ENCODING)
