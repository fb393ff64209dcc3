"""`tf.print`, and the ops behind it, which run in program order on every call of a function."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.overloads import Overloading
from tapeflow._core.state import as_operation
from tapeflow._core.tensor import Array, Dims, Operand, Tensor
from tapeflow._ops import strings

_FILE = "file://"
_MARK = "\0"
_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(character): f"\\{letter}" for character, letter in zip("\n\r\t\"'\\", "nrt\"'\\")
}


@op("StringFormat(inputs: *T) -> output: string", T=ANY, differentiable=False, check_eagerly=True)
def string_format_op(
    inputs: list[Array], *, template: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> bytes:
    first, *rest = template.split(placeholder)
    shown = (_text(array, summarize) + after for array, after in zip(inputs, rest))
    return (first + "".join(shown)).encode(errors="surrogateescape")


@string_format_op.shape
def _string_format_shape(
    inputs: list[Tensor], *, template: str, placeholder: str, **_: Any
) -> Dims:
    if not placeholder or template.count(placeholder) != len(inputs):
        raise errors.invalid(
            f"StringFormat: `template` {template!r} must hold {placeholder!r} once for each of the "
            f"{len(inputs)} inputs."
        )
    return ()


def _text(array: Array, ends: int, depth: int = 0) -> str:
    """Shows the first and last `ends` items along each axis, or all of them if it is negative."""
    if array.ndim == 0:
        return _element_text(array[()])
    if array.size == 0:
        return "[]"
    count = len(array)
    is_cut = 0 <= 2 * ends < count
    rows = [*range(ends), None, *range(count - ends, count)] if is_cut else range(count)
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * (depth + 1)
    items = ("..." if row is None else _text(array[row, ...], ends, depth + 1) for row in rows)
    return f"[{gap.join(items)}]"


def _element_text(value: Any) -> str:
    if isinstance(value, bytes):
        return f'"{value.decode(errors="surrogateescape").translate(_ESCAPES)}"'
    if isinstance(value, (np.bool_, np.integer)):
        return str(int(value))
    if isinstance(value, np.complexfloating) or not isinstance(value, np.generic):
        return str(value)
    # As many digits as always survive, unless it takes more to tell this number from the next.
    kind, few, many = (np.float64, 15, 17) if value.itemsize == 8 else (np.float32, 6, 9)
    short = f"{float(value):.{few}g}"
    return short if kind(short) == kind(value) else f"{float(value):.{many}g}"


@op("PrintV2(input: string)", stateful=True, differentiable=False, check_eagerly=True)
def print_op(input: Array, *, output_stream: str = "stderr", end: str = "\n") -> None:
    text = input.item().decode(errors="replace") + end
    if output_stream.startswith(_FILE):
        try:
            with open(output_stream.removeprefix(_FILE), "a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise errors.NotFoundError(None, None, f"PrintV2: {error}") from None
    else:
        stream = getattr(sys, output_stream)
        stream.write(text)
        stream.flush()


@print_op.shape
def _print_shape(input: Tensor, *, output_stream: str, **_: Any) -> list[Dims]:
    if input._dims not in (None, ()):
        raise errors.invalid(f"PrintV2: `input` must be a scalar, but has shape {input.shape}.")
    if not _is_stream(output_stream):
        raise errors.invalid(f"PrintV2: {_bad_stream(output_stream)}")
    return []


def _is_stream(name: Any) -> bool:
    return isinstance(name, str) and (name in ("stdout", "stderr") or name.startswith(_FILE))


def _bad_stream(stream: Any) -> str:
    return f'`output_stream` must be stdout, stderr or "{_FILE}" and a path, not {stream!r}.'


class _Slot:
    """Stands for a tensor in a nest, and shows its number, since printing may reorder a mapping."""

    def __init__(self, number: int) -> None:
        self.number = number

    def __repr__(self) -> str:
        return f"{_MARK}{self.number}{_MARK}"


def _writer(value: Any) -> Any:
    """Returns a ragged or sparse tensor's own function from it and `summarize` to its text."""
    writer = value._overload("printed") if isinstance(value, Overloading) else NotImplemented
    return None if writer is NotImplemented else writer


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """Returns `template` with a tensor, as `tf.print` shows it, in place of each `placeholder`."""
    inputs = [inputs] if isinstance(inputs, (Operand, Overloading)) else list(inputs)
    first, *rest = template.split(placeholder)
    if len(rest) != len(inputs):
        raise ValueError(
            f"format: `template` has {len(rest)} placeholders, but there are {len(inputs)} inputs."
        )
    if not any(map(_writer, inputs)):
        return string_format_op(
            inputs, template=template, placeholder=placeholder, summarize=summarize
        )
    texts = [
        write(x, summarize) if (write := _writer(x)) else string_format_op([x], summarize=summarize)
        for x in inputs
    ]
    return strings.join([first, *itertools.chain(*zip(texts, rest))])


def _template(inputs: Sequence[Any], sep: str) -> tuple[str, list[Any]]:
    """Returns the inputs as text with a mark in place of each tensor, and those tensors."""
    import pprint

    tensors: list[Any] = []

    def marked(leaf: Any) -> Any:
        if isinstance(leaf, Operand) or _writer(leaf):
            tensors.append(as_tensor(leaf) if isinstance(leaf, Operand) else leaf)
            return _Slot(len(tensors) - 1)
        if isinstance(leaf, CompositeTensor):
            return {type(leaf).__name__: list(map(marked, nest.flatten(leaf, True)))}
        return leaf

    words = (
        item.replace(_MARK, "?")
        if isinstance(item, str)
        else pprint.pformat(nest.map_structure(marked, item))
        for item in inputs
    )
    pieces = sep.join(words).split(_MARK)
    return _MARK.join(pieces[::2]), [tensors[int(number)] for number in pieces[1::2]]


def print(*inputs: Any, **kwargs: Any) -> Any:
    """Prints tensors, nests of them and Python values. In a tf.function, on every call.

    Keyword arguments:
        output_stream: sys.stderr (the default), sys.stdout, or "file://" and a path to append to.
        summarize: how many items to show at each end of an axis: 3 by default, and all for -1.
        sep, end: as for Python's `print`.
    """
    options = {"output_stream": sys.stderr, "summarize": 3, "sep": " ", "end": "\n", "name": None}
    if unknown := kwargs.keys() - options.keys():
        raise ValueError(f"print: unknown keyword arguments {sorted(unknown)}.")
    given: dict[str, Any] = options | {name: x for name, x in kwargs.items() if x is not None}
    stream = given["output_stream"]
    for name in ("stdout", "stderr"):
        if stream is getattr(sys, name) or stream is getattr(sys, f"__{name}__"):
            stream = name
    if not _is_stream(stream):
        raise ValueError(f"print: {_bad_stream(stream)}")
    template, tensors = _template(inputs, given["sep"])
    if template == _MARK and tensors[0].dtype is dtypes.string and tensors[0].shape.rank == 0:
        text = tensors[0]
    else:
        text = format(template, tensors, _MARK, given["summarize"])
    print_op(text, output_stream=stream, end=given["end"])
    return as_operation()
