"""The features with which keyword-spotting models begin."""

from __future__ import annotations

import math

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import float32, float64
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library import spectrograms
from tapeflow._library.spellings import check_dims
from tapeflow._ops import arithmetic, creation, reshaping, rounding, sizes, transcendental
from tapeflow._ops.casting import cast


@composed_op("AudioSpectrogram(input: float32) -> spectrogram: float32")
def _spectrogram(
    input: Tensor, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Tensor:
    """Goes from [samples, channels] to [channels, frames, frequencies]."""
    check_dims((None, None), input=input)
    if window_size < 2 or stride < 1:
        raise errors.invalid(
            f"needs a `window_size` from 2 and a `stride` from 1, not {window_size} and {stride}."
        )
    window = np.sin(np.pi * np.arange(window_size) / window_size) ** 2
    signals = cast(reshaping.transpose(input), float64)
    size = abs(spectrograms.stft(signals, window_size, stride, window_fn=lambda *_, **__: window))
    return cast(size * size if magnitude_squared else size, float32)


@composed_op("Mfcc(spectrogram: float32, sample_rate: int32) -> output: float32")
def _mfcc(
    spectrogram: Tensor,
    sample_rate: Tensor,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Tensor:
    check_dims((None, None, None), spectrogram=spectrogram)
    check_dims((), sample_rate=sample_rate)
    low, high, bands = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    if not (0 <= low < high and 0 < dct_coefficient_count <= bands):
        raise errors.invalid(
            f"cannot get {dct_coefficient_count} coefficients from {bands} channels between "
            f"{low} and {high} Hz."
        )
    count = sizes.dims(spectrogram)[2]
    bins = cast(creation.range(count), float64)[:, None]
    hertz = cast(sample_rate, float64) / cast(2 * (count - 1), float64)
    heard = (bins >= rounding.floor(1.5 + low / hertz)) & (bins <= high / hertz)
    # Triangular filters, evenly spaced in mels, whose unit cancels.
    first, last = math.log1p(low / 700), math.log1p(high / 700)
    edges, spacing = np.linspace(first, last, bands + 2, retstep=True)
    distances = abs(transcendental.log1p(bins * hertz / 700) - edges[1:-1]) / spacing
    filters = arithmetic.maximum(1 - distances, 0) * cast(heard, float64)
    energies = transcendental.sqrt(cast(spectrogram, float64)) @ filters
    angles = np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)) * np.pi / bands
    cosines = np.cos(angles) * math.sqrt(2 / bands)
    return cast(transcendental.log(arithmetic.maximum(energies, 1e-12)) @ cosines, float32)
