"""The functions of `tf.strings` that give ragged tensors, or need to know their rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import RaggedTensor, layout
from tapeflow._library.ragged.tensor import as_ragged_or_tensor, nested, positive_axis
from tapeflow._ops import (
    arithmetic,
    comparisons,
    creation,
    gathering,
    masking,
    numerals,
    padding,
    regexes,
    reshaping,
    scans,
    segments,
    sizes,
    strings,
    tokens,
    unicode,
)

_from_splits = functools.partial(RaggedTensor.from_row_splits, validate=False)


def _rank(name: str, x: Any) -> int:
    if x.shape.rank is None:
        raise ValueError(f"{name}: the input's rank must be known while tracing.")
    return x.shape.rank


def _fully_ragged(name: str, x: Any) -> Any:
    """Returns `x` with so many levels of rows that its flat values are a vector."""
    return layout.partitioned(x, _rank(name, x) - 1, layout.splits_dtype([x]))


def _per_string(name: str, input: Any, function: Callable[[Tensor], Any]) -> Any:
    """Adds a ragged axis, given a function from a string vector to a nest of ragged matrices."""
    x = as_ragged_or_tensor(input, dtypes.string)
    if x.shape.rank == 0:
        return nest.map_structure(lambda rows: rows.values, function(reshaping.reshape(x, [1])))
    if x.shape.rank in (None, 1):
        return function(x)
    x = _fully_ragged(name, x)
    return nest.map_structure(x.with_flat_values, function(x.flat_values))


def _token_rows(texts: Tensor, indices: Tensor, values: Tensor, shape: Tensor) -> RaggedTensor:
    count = sizes.dims(texts)[0]
    return RaggedTensor.from_value_rowids(values, indices[:, 0], count, validate=False)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Splits each string at `sep`, or at runs of whitespace, at most `maxsplit` times.

    The result is ragged, with one more axis. That of a scalar is a dense vector.
    """
    sep = b"" if sep is None else sep
    return _per_string(
        "split", input, lambda x: _token_rows(x, *tokens.split_op(x, sep, maxsplit=maxsplit))
    )


def bytes_split(input: Any, name: str | None = None) -> Any:
    """Splits each string into strings of one byte."""
    return _per_string(
        "bytes_split", input, lambda x: _token_rows(x, *tokens.split_at_any_op(x, b""))
    )


def _decoded(op: Any, input: Any, encoding: str, errors: str, code: int, controls: bool) -> Any:
    def decode(texts: Tensor) -> list[RaggedTensor]:
        _rank("unicode_decode", texts)
        splits, *found = op(
            texts,
            input_encoding=encoding,
            errors=errors,
            replacement_char=code,
            replace_control_characters=controls,
        )
        return [_from_splits(values, splits) for values in found]

    return _per_string("unicode_decode", input, decode)


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """Returns each string's code points along a new ragged axis.

    `errors` says what becomes of malformed bytes: "replace", "ignore", or "strict" for an error.
    """
    options = input_encoding, errors, replacement_char, replace_control_characters
    return _decoded(unicode.decode_op, input, *options)[0]


def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """As `unicode_decode`, and also returns the byte at which each character starts."""
    options = input_encoding, errors, replacement_char, replace_control_characters
    return tuple(_decoded(unicode.decode_with_offsets_op, input, *options))


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """Makes a string of the code points along the last axis, in UTF-8, UTF-16-BE or UTF-32-BE."""
    x = as_ragged_or_tensor(input, dtypes.int32)
    options = output_encoding, errors, replacement_char
    if _rank("unicode_encode", x) == 0:
        raise ValueError("unicode_encode: `input` needs an axis of code points, but is a scalar.")
    if isinstance(x, Tensor):
        *outer, length = sizes.dims(x)
        rows = layout.partitioned(
            reshaping.reshape(x, [sizes.count(outer), length]), 1, dtypes.int64
        )
        return reshaping.reshape(unicode_encode(rows, *options), outer)
    if _rank("unicode_encode", x) > 2:
        return x.with_values(unicode_encode(x.values, *options))
    return unicode.encode_op(
        x.values,
        x.row_splits,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
    )


def _characters(codes: Any, encoding: str) -> Any:
    if isinstance(codes, RaggedTensor):
        return codes.with_flat_values(_characters(codes.flat_values, encoding))
    return unicode_encode(reshaping.expand_dims(codes, -1), encoding)


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """Splits each string into strings of one character."""
    codes = unicode_decode(input, input_encoding, errors, replacement_char)
    return _characters(codes, input_encoding)


def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> tuple[Any, Any]:
    """As `unicode_split`, and also returns the byte at which each character starts."""
    codes, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
    return _characters(codes, input_encoding), starts


def _ngram_options(ngram_width: Any, pad_values: Any, padding_width: Any) -> dict[str, Any]:
    widths = list(ngram_width) if isinstance(ngram_width, (list, tuple)) else [ngram_width]
    pads = pad_values if isinstance(pad_values, (list, tuple)) else [pad_values or ""] * 2
    if len(pads) != 2 or not all(isinstance(pad, (str, bytes)) for pad in pads):
        raise TypeError(f"ngrams: `pad_values` must be one string or two, not {pad_values!r}.")
    if min(widths, default=1) < 1:
        raise ValueError(f"ngrams: `ngram_width` must be positive, not {ngram_width}.")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError("ngrams: `padding_width` must be positive, and needs `pad_values`.")
    width = 0 if pad_values is None else padding_width or -1
    return {"ngram_widths": widths, "left_pad": pads[0], "right_pad": pads[1], "pad_width": width}


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Joins every run of `ngram_width` strings along the last axis; there may be several widths.

    `pad_values` is a string, or one for each end. It is added `padding_width` times, but never so
    often that an n-gram could miss the data. With `preserve_short_sequences`, a row that is too
    short for any n-gram is joined whole.
    """
    options = _ngram_options(ngram_width, pad_values, padding_width)
    options |= {"separator": separator, "preserve_short_sequences": preserve_short_sequences}
    x = as_ragged_or_tensor(data, dtypes.string)
    if _rank("ngrams", x) == 0:
        raise ValueError("ngrams: `data` needs an axis of tokens, but is a scalar.")
    if x.shape.rank == 1:
        return tokens.ngrams_op(x, [0, sizes.size(x)], **options)[0]
    *outer, last = (rows := _fully_ragged("ngrams", x))._partitions
    found = nested(_from_splits(*tokens.ngrams_op(rows.flat_values, last.splits, **options)), outer)
    return found.to_tensor() if isinstance(x, Tensor) else found


def _joined_along(x: Any, axis: int, separator: str) -> Any:
    if isinstance(x, Tensor):
        return strings.reduce_join(x, axis, separator=separator)
    if axis > 1:
        return x.with_values(_joined_along(x.values, axis - 1, separator))
    if axis == 0:
        ids = creation.zeros([x.nrows()], x.row_splits.dtype)
        return _joined_segments(x, ids, 1, separator)[0]
    return _joined_segments(x.values, x.value_rowids(), x.nrows(), separator)


def _joined_segments(x: Any, ids: Tensor, count: Any, separator: str) -> Any:
    """Joins the rows that share an id, position by position."""
    if isinstance(x, Tensor):
        return strings.unsorted_segment_join(x, ids, count, separator)
    lengths = arithmetic.maximum(segments.unsorted_segment_max(x.row_lengths(), ids, count), 0)
    splits = padding.pad(scans.cumsum(lengths), [[1, 0]])
    places = gathering.gather(gathering.gather(splits, ids), x.value_rowids()) + _columns(x)
    return _from_splits(_joined_segments(x.values, places, splits[-1], separator), splits)


def _columns(x: RaggedTensor) -> Tensor:
    """Returns each value's position in its row."""
    splits = x.row_splits
    return creation.range(splits[-1]) - gathering.gather(splits, x.value_rowids())


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """Joins strings along `axis`, or all of them in row-major order. They may be ragged."""
    if not isinstance(inputs, RaggedTensor):
        return strings.reduce_join(inputs, axis, keepdims, separator)
    rank = _rank("reduce_join", inputs)
    if axis is None:
        joined = strings.reduce_join(inputs.flat_values, separator=separator)
        return reshaping.reshape(joined, [1] * rank) if keepdims else joined
    given = axis if isinstance(axis, (list, tuple)) else [axis]
    for each in sorted((positive_axis(item, rank) for item in given), reverse=True):
        inputs = _joined_along(inputs, each, separator)
        if keepdims:
            inputs = layout.expand_dims(inputs, each)
    return inputs


def _shown(x: Any, ends: int) -> Tensor:
    """Returns the text of each row of a fully ragged tensor, or of each element of a vector."""
    if isinstance(x, Tensor):
        if x.dtype is not dtypes.string:
            return numerals.as_string(x)
        return "'" + regexes.regex_replace(x, r"['\\]", r"\\\0") + "'"
    items, ids = _shown(x.values, ends), x.value_rowids()
    if ends >= 0:
        columns = _columns(x)
        is_cut = (columns >= ends) & (columns < gathering.gather(x.row_lengths(), ids) - ends)
        kept = ~is_cut | comparisons.equal(columns, ends)
        items = masking.boolean_mask(comparisons.select(is_cut, "...", items), kept)
        ids = masking.boolean_mask(ids, kept)
    return "[" + strings.unsorted_segment_join(items, ids, x.nrows(), ", ") + "]"


def ragged_text(x: RaggedTensor, summarize: int) -> Tensor:
    """Writes a ragged tensor as nested lists, with `summarize` items at each end of an axis."""
    whole = layout.expand_dims(_fully_ragged("print", x), 0)
    return _shown(whole, summarize)[0]
