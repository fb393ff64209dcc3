"""Joining, trimming, measuring and slicing strings, which are held as object arrays of bytes."""

from __future__ import annotations

import itertools
import math
import operator
import re
import reprlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import INDICES, INDICES_32
from tapeflow._core.op import Op, op
from tapeflow._core.overloads import elementwise
from tapeflow._core.shapes import TensorShape
from tapeflow._core.static import broadcast_dims, checked_axes, known_int, known_ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import creation, rows, sizes

Unit = Literal["BYTE", "UTF8_CHAR"]

_CONTINUATIONS = bytes(range(0x80, 0xC0))
# Malformed text is cut in the same way: before each byte that does not continue a character.
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def each(function: Callable[[Any], Any], array: Array, dtype: Any = object) -> Array:
    """Returns an array of `function` applied to every element."""
    results = map(function, array.ravel().tolist())
    return np.fromiter(results, dtype, array.size).reshape(array.shape)


def attr_bytes(text: str) -> bytes:
    """Returns the bytes that a string attribute stands for, which need not be UTF-8."""
    return text.encode(errors="surrogateescape")


def same_shape(input: Tensor, **_: Any) -> Dims:
    """The shape rule of an op that maps each element to one result."""
    return input._dims


def require_rank(op_name: str, rank: int, **tensors: Tensor) -> None:
    """Refuses the named inputs unless they may have this rank."""
    for name, tensor in tensors.items():
        if tensor.ndim not in (None, rank):
            wanted = {0: "a scalar", 1: "a vector", 2: "a matrix"}.get(rank, f"of rank {rank}")
            raise errors.invalid(
                f"{op_name}: `{name}` must be {wanted}, but has shape {tensor.shape}."
            )


@op("StringJoin(inputs: N*string) -> output: string", differentiable=False, check_eagerly=True)
def join_op(inputs: list[Array], *, separator: str = "") -> Array:
    shape = max((array.shape for array in inputs), key=len)
    count = math.prod(shape)
    columns = [x.ravel().tolist() if x.ndim else [x.item()] * count for x in inputs]
    return np.fromiter(map(attr_bytes(separator).join, zip(*columns)), object, count).reshape(shape)


@join_op.shape
def _join_shape(inputs: list[Tensor], **_: Any) -> Dims:
    shapes = [x.shape for x in inputs if x.ndim]
    if not shapes:
        return None if any(x.ndim is None for x in inputs) else ()
    merged = TensorShape(None)
    for shape in shapes:
        if not merged.is_compatible_with(shape):
            raise errors.invalid(
                f"StringJoin: inputs must be scalars or of one shape, not {merged} and {shape}."
            )
        merged = merged.merge_with(shape)
    return merged._dims


@op(
    "ReduceJoin(inputs: string, reduction_indices: int32) -> output: string",
    differentiable=False,
)
def reduce_join_op(
    inputs: Array, reduction_indices: Array, *, keep_dims: bool = False, separator: str = ""
) -> Array:
    """The axis that is named first is joined first."""
    given = reduction_indices.ravel().tolist()
    if any(not -inputs.ndim <= axis < inputs.ndim for axis in given):
        message = f"ReduceJoin: the axes {given} are out of range for rank {inputs.ndim}."
        raise errors.OutOfRangeError(None, None, message)
    axes = checked_axes("ReduceJoin", given, inputs.ndim)
    kept = [axis for axis in range(inputs.ndim) if axis not in axes]
    shape = [inputs.shape[axis] for axis in kept]
    count, length = math.prod(shape), math.prod(inputs.shape[axis] for axis in axes)
    groups = inputs.transpose([*kept, *axes[::-1]]).reshape(count, length).tolist()
    joined = np.fromiter(map(attr_bytes(separator).join, groups), object, count).reshape(shape)
    return np.expand_dims(joined, axes) if keep_dims else joined


@reduce_join_op.shape
def _reduce_join_shape(
    inputs: Tensor, reduction_indices: Tensor, *, keep_dims: bool, **_: Any
) -> Dims:
    dims, given = inputs._dims, known_ints(reduction_indices)
    if dims is None or given is None:
        return (None,) * len(dims) if keep_dims and dims is not None else None
    axes = checked_axes("ReduceJoin", given, len(dims))
    return tuple(1 if i in axes else n for i, n in enumerate(dims) if keep_dims or i not in axes)


@op(
    "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments)"
    " -> output: string",
    Tindices=INDICES,
    Tnumsegments=INDICES_32,
    differentiable=False,
    check_eagerly=True,
)
def segment_join_op(
    inputs: Array, segment_ids: Array, num_segments: Array, *, separator: str = ""
) -> Array:
    count, ids, tail = num_segments.item(), segment_ids.ravel(), inputs.shape[segment_ids.ndim :]
    outside = (ids < 0) | (ids >= count)
    if outside.any():
        raise errors.invalid(
            f"UnsortedSegmentJoin: {ids[outside][0]} in `segment_ids` is not in [0, {count})."
        )
    columns = inputs.reshape(ids.size, math.prod(tail))[np.argsort(ids, kind="stable")].T
    ends = np.bincount(ids, minlength=count).cumsum().tolist()
    glue, result = attr_bytes(separator), np.empty((count, len(columns)), object)
    for index, column in enumerate(columns.tolist()):
        # As in TensorFlow, no separator follows the empty strings that open a segment.
        segments = (column[start:end] for start, end in zip([0, *ends], ends))
        result[:, index] = [glue.join(itertools.dropwhile(operator.not_, s)) for s in segments]
    return result.reshape(count, *tail)


@segment_join_op.shape
def _segment_join_shape(
    inputs: Tensor, segment_ids: Tensor, num_segments: Tensor, **_: Any
) -> Dims:
    name = segment_join_op.name
    require_rank(name, 0, num_segments=num_segments)
    count = known_int(name, "num_segments", num_segments)
    if (count or 0) < 0:
        raise errors.invalid(f"{name}: `num_segments` must be at least 0, not {count}.")
    tail = rows.trailing_dims(name, inputs._dims, "segment_ids", segment_ids._dims)
    return None if tail is None else (count, *tail)


@op("StringStrip(input: string) -> output: string", differentiable=False)
def strip_op(input: Array) -> Array:
    return each(bytes.strip, input)


def _case_op(name: str, of_ascii: Callable[[bytes], bytes], of_text: Callable[[str], str]) -> Op:
    @op(f"{name}(input: string) -> output: string", differentiable=False)
    def change_case(input: Array, *, encoding: str = "") -> Array:
        if not encoding:
            return each(of_ascii, input)
        if encoding != "utf-8":
            raise errors.invalid(f"{name}: `encoding` must be '' or 'utf-8', not {encoding!r}.")
        return each(lambda text: of_text(text.decode(errors="replace")).encode(), input)

    return change_case


lower_op = _case_op("StringLower", bytes.lower, str.lower)
upper_op = _case_op("StringUpper", bytes.upper, str.upper)


@op("StringLength(input: string) -> output: int32", differentiable=False)
def length_op(input: Array, *, unit: Unit = "BYTE") -> Array:
    if unit == "BYTE":
        return each(len, input, np.int32)
    return each(lambda text: len(text.translate(None, _CONTINUATIONS)), input, np.int32)


for _op in (strip_op, lower_op, upper_op, length_op):
    _op.shape(same_shape)


def _piece(text: bytes, pos: int, length: int, unit: Unit) -> bytes:
    is_plain = unit == "BYTE" or text.isascii()
    units: Any = text if is_plain else _CHARACTER.findall(text)
    if abs(pos) > len(units):
        raise errors.invalid(f"Substr: `pos` {pos} is out of range for {reprlib.repr(text)}.")
    start = pos + len(units) if pos < 0 else pos
    piece = units[start:] if length < 0 else units[start : start + length]
    return piece if is_plain else b"".join(piece)


@op(
    "Substr(input: string, pos: T, len: T) -> output: string",
    T=INDICES,
    differentiable=False,
    check_eagerly=True,
)
def substr_op(input: Array, pos: Array, len: Array, *, unit: Unit = "BYTE") -> Array:
    if unit == "BYTE" and pos.ndim == 0 and 0 <= pos <= length_op.kernel(input).min(initial=pos):
        start, count = pos.item(), len.item()
        return each(operator.itemgetter(slice(start, None if count < 0 else start + count)), input)
    arrays = np.broadcast_arrays(input, pos, len)
    pieces = map(_piece, *(x.ravel().tolist() for x in arrays), itertools.repeat(unit))
    return np.fromiter(pieces, object, arrays[0].size).reshape(arrays[0].shape)


@substr_op.shape
def _substr_shape(input: Tensor, pos: Tensor, len: Tensor, **_: Any) -> Dims:
    if not pos.shape.is_compatible_with(len.shape):
        raise errors.invalid(
            f"Substr: `pos` and `len` must have one shape, not {pos.shape} and {len.shape}."
        )
    return broadcast_dims("Substr", input._dims, pos._dims)


@elementwise("inputs", lists=True)
def join(inputs: Any, separator: str = "", name: str | None = None) -> Tensor:
    """Joins the strings at each position of tensors that have one shape or are scalars."""
    return join_op(list(inputs) or [b""], separator=separator)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """Joins strings along `axis`, or all of them in row-major order."""
    inputs = as_tensor(inputs, dtypes.string)
    if axis is None:
        rank = inputs.ndim
        axis = creation.range(sizes.rank(inputs))[::-1] if rank is None else [*range(rank)][::-1]
    return reduce_join_op(inputs, axis, keep_dims=keepdims, separator=separator)


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: str | None = None
) -> Tensor:
    """Joins the slices that have each id, in order. A segment with none is the empty string."""
    return segment_join_op(inputs, segment_ids, num_segments, separator=separator)


@elementwise("input")
def strip(input: Any, name: str | None = None) -> Tensor:
    """Removes ASCII whitespace from both ends of each string."""
    return strip_op(input)


@elementwise("input")
def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Returns strings in lower case: only their ASCII letters, unless `encoding` is "utf-8"."""
    return lower_op(input, encoding=encoding)


@elementwise("input")
def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Returns strings in upper case: only their ASCII letters, unless `encoding` is "utf-8"."""
    return upper_op(input, encoding=encoding)


@elementwise("input")
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """Returns each string's length, in bytes or, with `unit="UTF8_CHAR"`, in characters."""
    return length_op(input, unit=unit)


@elementwise("input")
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """Returns up to `len` bytes or characters from `pos`, which counts from the end if negative.

    A negative `len` takes all the rest. `pos` and `len` have one shape, which broadcasts.
    """
    return substr_op(input, pos, len, unit=unit)
