"""Between encoded strings and Unicode code points, on Python's codecs."""

from __future__ import annotations

import codecs
import reprlib
from typing import Any, Literal, NamedTuple

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import INDICES, DType
from tapeflow._core.errors import UnimplementedError, invalid
from tapeflow._core.op import op
from tapeflow._core.overloads import elementwise
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import sequences, strings

Errors = Literal["strict", "replace", "ignore"]
OutputEncoding = Literal["UTF-8", "UTF-16-BE", "UTF-32-BE"]

_SURROGATE = 0xD800
_LAST = 0x10FFFF
_SPLITS = INDICES.defaulting_to(dtypes.int64)
_LITTLE_ENDIAN_MARKS = {"utf-16": codecs.BOM_UTF16_LE, "utf-32": codecs.BOM_UTF32_LE}


def _mark(error: Any) -> tuple[str, int]:
    """Decodes malformed bytes as a surrogate, which no sound text holds, that tells their count."""
    return chr(_SURROGATE + min(error.end - error.start, 0x7FF)), error.end


_MARKING = "tapeflow.mark"
codecs.register_error(_MARKING, _mark)


def _is_surrogate(codes: Array) -> Array:
    return codes >> 11 == _SURROGATE >> 11


def _check_replacement(op_name: str, code: int) -> None:
    if not 0 <= code <= _LAST:
        raise invalid(f"{op_name}: `replacement_char` {code} is not a Unicode code point.")


class _Decoded(NamedTuple):
    """The characters of many strings, before the malformed ones are dealt with."""

    codes: Array
    splits: Array
    texts: list[bytes]
    encoding: str


def _decode(op_name: str, input: Array, encoding: str) -> _Decoded:
    try:
        encoding = codecs.lookup(encoding).name
        b"a".decode(encoding, _MARKING)  # refuses codecs that are not for text
    except LookupError:
        raise invalid(f"{op_name}: `input_encoding` {encoding!r} is not an encoding.") from None
    texts = sources = input.ravel().tolist()
    if mark := _LITTLE_ENDIAN_MARKS.get(encoding):
        # Text without a byte-order mark is big-endian, where Python would take the host's order.
        marks = (mark, mark[::-1])
        sources = [text if text.startswith(marks) else marks[1] + text for text in texts]
    decoded = [text.decode(encoding, _MARKING) for text in sources]
    codes = np.frombuffer("".join(decoded).encode("utf-32-le", "surrogatepass"), "<i4")
    lengths = np.fromiter(map(len, decoded), np.int64, len(decoded))
    return _Decoded(codes, sequences.splits_of(lengths), texts, encoding)


def _mended(
    op_name: str, decoded: _Decoded, errors: Errors, replacement: int, controls: bool
) -> tuple[Array, Array, Array | slice]:
    """Returns the row splits, the code points, and which of the decoded ones they are."""
    _check_replacement(op_name, replacement)
    codes, splits = decoded.codes, decoded.splits
    bad = _is_surrogate(codes)
    if errors == "strict" and bad.any():
        text = decoded.texts[splits.searchsorted(bad.argmax(), "right") - 1]
        raise invalid(f"{op_name}: {reprlib.repr(text)} is not valid {decoded.encoding}.")
    if controls:
        bad |= codes < 0x20
    if errors == "ignore":
        return sequences.splits_of(~bad)[splits], codes[~bad], ~bad
    return splits, np.where(bad, replacement, codes), slice(None)


def _byte_starts(decoded: _Decoded) -> Array:
    """Returns where each character starts in its string."""
    codes, splits, texts, encoding = decoded
    has_marks = encoding in _LITTLE_ENDIAN_MARKS
    if encoding == "utf-8":
        widths = np.searchsorted([0, 0x80, 0x800, 0x10000], codes, "right")
    else:
        distinct, which = np.unique(codes, return_inverse=True)
        plain = f"{encoding}-be" if has_marks else encoding
        widths = strings.each(lambda x: len(chr(x).encode(plain, "ignore")), distinct, int)[which]
    ends = sequences.splits_of(np.where(_is_surrogate(codes), codes - _SURROGATE, widths))
    unexplained = np.fromiter(map(len, texts), np.int64, len(texts)) - np.diff(ends[splits])
    if unexplained.any() and not has_marks:
        message = f"UnicodeDecodeWithOffsets: {encoding} has shift states, and so no offsets."
        raise UnimplementedError(None, None, message)
    starts = ends[:-1] - ends[splits[:-1]].repeat(np.diff(splits))
    # A byte-order mark counts as a part of the first character.
    return starts + (starts > 0) * unexplained.repeat(np.diff(splits))


def _encode(op_name: str, codes: Array, splits: Array, encoding: str) -> Array:
    text = codes.astype("<i4").tobytes().decode("utf-32-le", "surrogatepass")
    rows = sequences.cut(op_name, text, splits)
    return np.array([row.encode(encoding, "surrogatepass") for row in rows], object)


@op(
    "UnicodeDecode(input: string) -> row_splits: Tsplits, char_values: int32",
    Tsplits=_SPLITS,
    differentiable=False,
)
def decode_op(
    input: Array,
    *,
    input_encoding: str,
    errors: Errors = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> Any:
    name = decode_op.name
    decoded = _decode(name, input, input_encoding)
    return _mended(name, decoded, errors, replacement_char, replace_control_characters)[:2]


@decode_op.shape
def _decode_shape(input: Tensor, **_: Any) -> list[Dims]:
    count = input.shape.num_elements()
    return [(None if count is None else count + 1,), (None,)]


@op(
    "UnicodeDecodeWithOffsets(input: string)"
    " -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64",
    Tsplits=_SPLITS,
    differentiable=False,
)
def decode_with_offsets_op(
    input: Array,
    *,
    input_encoding: str,
    errors: Errors = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> tuple[Array, Array, Array]:
    name = decode_with_offsets_op.name
    decoded = _decode(name, input, input_encoding)
    splits, codes, kept = _mended(
        name, decoded, errors, replacement_char, replace_control_characters
    )
    return splits, codes, _byte_starts(decoded)[kept]


@decode_with_offsets_op.shape
def _decode_with_offsets_shape(input: Tensor, **_: Any) -> list[Dims]:
    return [*_decode_shape(input), (None,)]


@op(
    "UnicodeEncode(input_values: int32, input_splits: Tsplits) -> output: string",
    Tsplits=_SPLITS,
    differentiable=False,
    check_eagerly=True,
)
def encode_op(
    input_values: Array,
    input_splits: Array,
    *,
    errors: Errors = "replace",
    output_encoding: OutputEncoding,
    replacement_char: int = 0xFFFD,
) -> Array:
    name = encode_op.name
    _check_replacement(name, replacement_char)
    bad = (input_values < 0) | (input_values > _LAST) | _is_surrogate(input_values)
    if not bad.any():
        return _encode(name, input_values, input_splits, output_encoding)
    if errors == "strict":
        raise invalid(f"{name}: {input_values[bad][0]} is not a Unicode scalar value.")
    if errors == "replace":
        codes = np.where(bad, replacement_char, input_values)
        return _encode(name, codes, input_splits, output_encoding)
    sequences.check_splits(name, input_splits, len(bad))
    splits = sequences.splits_of(~bad)[input_splits]
    return _encode(name, input_values[~bad], splits, output_encoding)


@encode_op.shape
def _encode_shape(input_values: Tensor, input_splits: Tensor, **_: Any) -> Dims:
    strings.require_rank("UnicodeEncode", 1, input_values=input_values, input_splits=input_splits)
    count = input_splits.shape.num_elements()
    return (count - 1 if count else None,)


@op("UnicodeTranscode(input: string) -> output: string", differentiable=False)
def transcode_op(
    input: Array,
    *,
    input_encoding: str,
    output_encoding: OutputEncoding,
    errors: Errors = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Array:
    name = transcode_op.name
    decoded = _decode(name, input, input_encoding)
    splits, codes, _ = _mended(name, decoded, errors, replacement_char, replace_control_characters)
    return _encode(name, codes, splits, output_encoding).reshape(input.shape)


transcode_op.shape(strings.same_shape)


@elementwise("input")
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns strings in UTF-8, UTF-16-BE or UTF-32-BE. The options are `unicode_decode`'s."""
    return transcode_op(
        input,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )
