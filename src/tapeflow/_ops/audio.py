"""Ops that read and write WAV files of 16-bit samples."""

from __future__ import annotations

import collections
import io
import wave
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.op import op
from tapeflow._core.static import known_int
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import resizing

_FULL_SCALE = 2**15

DecodeWav = collections.namedtuple("DecodeWav", "audio sample_rate")


@op("DecodeWav(contents: string) -> audio: float32, sample_rate: int32", check_eagerly=True)
def decode_op(
    contents: Array, *, desired_channels: int = -1, desired_samples: int = -1
) -> tuple[Array, int]:
    try:
        with wave.open(io.BytesIO(contents.item())) as file:
            channels, width, rate, count, *_ = file.getparams()
            data = file.readframes(count)
    except (wave.Error, EOFError, RuntimeError) as error:
        cause = str(error) or "its header is cut or damaged"
        raise errors.invalid(f"DecodeWav: `contents` is no WAV file of PCM: {cause}.") from None
    if width != 2:
        raise errors.invalid(f"DecodeWav: the samples must have 16 bits, but have {8 * width}.")
    if len(data) != 2 * channels * count:
        raise errors.invalid(
            f"DecodeWav: the file ends after {len(data) // (2 * channels)} of its {count} samples."
        )
    samples = np.frombuffer(data, np.int16).reshape(count, channels)
    if desired_channels >= 0:
        samples = samples.take(np.arange(desired_channels), 1, mode="clip")
    if desired_samples >= 0:
        samples = np.pad(samples[:desired_samples], [(0, max(desired_samples - count, 0)), (0, 0)])
    return samples / np.float32(_FULL_SCALE), rate


@decode_op.shape
def _decode_shape(contents: Tensor, *, desired_channels: int, desired_samples: int) -> list[Dims]:
    resizing.checked_dims("DecodeWav", "contents", contents)
    wanted = desired_samples, desired_channels
    if min(wanted) < -1:
        raise errors.invalid(f"DecodeWav: a desired size must be -1 or more, not {min(wanted)}.")
    return [tuple(None if size < 0 else size for size in wanted), ()]


@op(
    "EncodeWav(audio: float32, sample_rate: int32) -> contents: string",
    check_eagerly=True,
    differentiable=False,
)
def encode_op(audio: Array, sample_rate: Array) -> bytes:
    scaled = audio.astype(np.float64) * _FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((audio.shape[1], 2, sample_rate.item(), len(audio), "NONE", ""))
        file.writeframes(samples.astype(np.int16).tobytes())
    return data.getvalue()


@encode_op.shape
def _encode_shape(audio: Tensor, sample_rate: Tensor) -> Dims:
    _, channels = resizing.checked_dims("EncodeWav", "audio", audio, None, None)
    rate = known_int("EncodeWav", "sample_rate", sample_rate)
    if (channels is not None and not 0 < channels < 2**15) or (rate is not None and rate < 1):
        raise errors.invalid(
            f"EncodeWav: needs 1 to 32767 channels and a positive `sample_rate`, but got shape "
            f"{audio.shape} and rate {rate}."
        )
    return ()


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodeWav:
    """Returns the audio, as [samples, channels] in [-1, 1), and the sample rate.

    Missing samples are zeros, and missing channels repeat the last one.
    """
    return DecodeWav(
        *decode_op(contents, desired_channels=desired_channels, desired_samples=desired_samples)
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Tensor:
    """Returns a WAV file of [samples, channels], which are clipped to [-1, 1]."""
    return encode_op(audio, sample_rate)
