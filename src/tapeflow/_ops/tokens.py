"""Splitting strings into tokens, and joining tokens into n-grams."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import INDICES
from tapeflow._core.op import op
from tapeflow._core.schema import Ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import sequences, strings

_SINGLE_BYTES = np.array([bytes([value]) for value in range(256)], object)


def _words(text: bytes, maxsplit: int) -> list[bytes]:
    """Splits at whitespace. Unlike Python, TensorFlow keeps the rest even if it is empty."""
    words = text.split(None, maxsplit)
    return [*words, b""] if len(words) == maxsplit else words


@op(
    "StringSplitV2(input: string, sep: string) -> indices: int64, values: string, shape: int64",
    differentiable=False,
    check_eagerly=True,
)
def split_op(input: Array, sep: Array, *, maxsplit: int = -1) -> sequences.Sparse:
    texts, separator = input.tolist(), sep.item() or None
    if maxsplit == 0:
        rows = [[text] for text in texts]
    elif maxsplit > 0 and separator is None:
        rows = [_words(text, maxsplit) for text in texts]
    else:
        rows = [text.split(separator, maxsplit) for text in texts]
    return sequences.to_sparse(rows, object)


@op(
    "StringSplit(input: string, delimiter: string) -> indices: int64, values: string, shape: int64",
    differentiable=False,
    check_eagerly=True,
)
def split_at_any_op(input: Array, delimiter: Array, *, skip_empty: bool = True) -> sequences.Sparse:
    """Each byte of `delimiter` separates. If it has none, each byte of the input is a token."""
    texts = input.tolist()
    if not delimiter.item():
        indices, shape = sequences.layout(strings.each(len, input, np.int64))
        return indices, _SINGLE_BYTES[np.frombuffer(b"".join(texts), np.uint8)], shape
    split = re.compile(b"[%b]" % re.escape(delimiter.item())).split
    rows = [split(text) if text else [] for text in texts]
    return sequences.to_sparse(
        [[*filter(None, row)] for row in rows] if skip_empty else rows, object
    )


@split_op.shape
def _split_shape(input: Tensor, sep: Tensor, **_: Any) -> list[Dims]:
    strings.require_rank("StringSplitV2", 1, input=input)
    strings.require_rank("StringSplitV2", 0, sep=sep)
    return sequences.sparse_dims(2)


@split_at_any_op.shape
def _split_at_any_shape(input: Tensor, delimiter: Tensor, **_: Any) -> list[Dims]:
    strings.require_rank("StringSplit", 1, input=input)
    strings.require_rank("StringSplit", 0, delimiter=delimiter)
    return sequences.sparse_dims(2)


@op(
    "StringNGrams(data: string, data_splits: Tsplits) -> ngrams: string, ngrams_splits: Tsplits",
    Tsplits=INDICES.defaulting_to(dtypes.int64),
    differentiable=False,
    check_eagerly=True,
)
def ngrams_op(
    data: Array,
    data_splits: Array,
    *,
    separator: str,
    ngram_widths: Ints,
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    """A negative `pad_width` pads so far that every token starts and ends an n-gram."""
    glue, left, right = map(strings.attr_bytes, (separator, left_pad, right_pad))

    def padded(row: list[bytes], count: int) -> Sequence[bytes]:
        return [left] * count + row + [right] * count if count > 0 else row

    def grams(row: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width in ngram_widths:
            tokens = padded(row, width - 1 if pad_width < 0 else min(pad_width, width - 1))
            if width <= len(tokens):
                found += map(glue.join, zip(*[tokens[start:] for start in range(width)]))
        if row and not found and preserve_short_sequences:
            found.append(glue.join(padded(row, pad_width)))
        return found

    rows = sequences.cut("StringNGrams", data.tolist(), data_splits)
    if data.size:  # TensorFlow gives no n-grams of padding alone unless some row has a token
        rows = list(map(grams, rows))
    splits = sequences.splits_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    return np.fromiter(itertools.chain.from_iterable(rows), object, splits[-1]), splits


@ngrams_op.shape
def _ngrams_shape(data: Tensor, data_splits: Tensor, *, ngram_widths: Ints, **_: Any) -> list[Dims]:
    strings.require_rank("StringNGrams", 1, data=data, data_splits=data_splits)
    if min(ngram_widths, default=1) < 1:
        raise errors.invalid(f"StringNGrams: `ngram_widths` {list(ngram_widths)} must be positive.")
    return [(None,), data_splits._dims or (None,)]
