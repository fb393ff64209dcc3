"""Regular expressions, on RE2: TensorFlow's syntax, and no backtracking."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.op import op
from tapeflow._core.overloads import elementwise
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import strings

_LITERAL = re.compile(rb"[^\\.+*?()|\[\]{}^$]+")
# One class, perhaps repeated and captured, that holds either all of what is not ASCII or none.
_ONE_CLASS = re.compile(
    rb"(\()?(?:\[(?:\\[^pPx0-7]|[^\]\\\x80-\xff])+\]|\\[dDsSwW])(?P<repeat>\+?)(?(1)\))"
)
_NOT_ASCII = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)


@functools.lru_cache(maxsize=256)
def compiled(op_name: str, pattern: bytes) -> Any:
    """Returns RE2's program for a pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise errors.invalid(f"{op_name}: the pattern {pattern!r} is invalid: {error}.") from None


def _template(op_name: str, rewrite: bytes, groups: int) -> list[Any]:
    """Returns a rewrite's parts: bytes that stand for themselves, and the numbers of groups."""
    parts: list[Any] = _ESCAPE.split(rewrite)
    for index, escaped in list(enumerate(parts))[1::2]:
        if escaped.isdigit() and int(escaped) <= groups:
            parts[index] = int(escaped)
        elif escaped != b"\\":
            raise errors.invalid(
                f"{op_name}: in the rewrite {rewrite!r}, a backslash must be followed by another "
                f"or by a group's number, from 0 to {groups}."
            )
    return parts


def _rewritten(regex: Any, template: list[Any], everywhere: bool, text: bytes) -> bytes:
    pieces: list[bytes] = []
    copied, position, last_end = 0, 0, -1
    while position <= len(text) and (match := regex.search(text, position)):
        start, end = match.span()
        if start == end == last_end:
            # An empty match may not touch the match before it, so look on from the next character.
            character = text[end : end + 4].decode(errors="surrogateescape")[:1]
            position = end + (len(character.encode(errors="surrogateescape")) or 1)
            continue
        pieces.append(text[copied:start])
        pieces += [part if type(part) is bytes else match[part] or b"" for part in template]
        copied = position = last_end = end
        if not everywhere:
            break
    return b"".join(pieces) + text[copied:]


@functools.lru_cache(maxsize=256)
def _replacer(
    op_name: str, pattern: bytes, rewrite: bytes, everywhere: bool
) -> Callable[[bytes], bytes]:
    """RE2 costs microseconds a match from Python, so the commonest patterns go round it."""
    regex = compiled(op_name, pattern)
    template = _template(op_name, rewrite, regex.groups)
    general = functools.partial(_rewritten, regex, template, everywhere)
    if not everywhere:
        return general
    if len(template) == 1 and _LITERAL.fullmatch(pattern):
        return lambda text: text.replace(pattern, rewrite)
    one_class = _ONE_CLASS.fullmatch(pattern)
    members = one_class and bytes(code for code in range(128) if regex.fullmatch(b"%c" % code))
    if not (one_class and members):
        return general
    listed, repeat = b"[%b]" % re.escape(members), one_class["repeat"]
    written = b"".join(rb"\g<0>" if type(x) is int else x.replace(b"\\", rb"\\") for x in template)
    of_ascii = of_any = functools.partial(re.compile(listed + repeat).sub, written)
    if regex.fullmatch("é".encode()):
        wide = re.compile(b"(?:%b|%b)%b" % (listed, _NOT_ASCII, repeat))
        of_any = functools.partial(wide.sub, written)
    if not rewrite:
        return lambda text: text.translate(None, members) if text.isascii() else of_any(text)
    return lambda text: of_ascii(text) if text.isascii() else of_any(text)


@op(
    "RegexReplace(input: string, pattern: string, rewrite: string) -> output: string",
    differentiable=False,
    check_eagerly=True,
)
def replace_op(
    input: Array, pattern: Array, rewrite: Array, *, replace_global: bool = True
) -> Array:
    replace = _replacer("RegexReplace", pattern.item(), rewrite.item(), replace_global)
    return strings.each(replace, input)


@replace_op.shape
def _replace_shape(input: Tensor, pattern: Tensor, rewrite: Tensor, **_: Any) -> Dims:
    strings.require_rank("RegexReplace", 0, pattern=pattern, rewrite=rewrite)
    return input._dims


@op("StaticRegexReplace(input: string) -> output: string", differentiable=False)
def static_replace_op(
    input: Array, *, pattern: str, rewrite: str, replace_global: bool = True
) -> Array:
    given = map(strings.attr_bytes, (pattern, rewrite))
    return strings.each(_replacer("StaticRegexReplace", *given, replace_global), input)


@op(
    "RegexFullMatch(input: string, pattern: string) -> output: bool",
    differentiable=False,
    check_eagerly=True,
)
def full_match_op(input: Array, pattern: Array) -> Array:
    return strings.each(compiled("RegexFullMatch", pattern.item()).fullmatch, input, np.bool_)


@full_match_op.shape
def _full_match_shape(input: Tensor, pattern: Tensor) -> Dims:
    strings.require_rank("RegexFullMatch", 0, pattern=pattern)
    return input._dims


@op("StaticRegexFullMatch(input: string) -> output: bool", differentiable=False)
def static_full_match_op(input: Array, *, pattern: str) -> Array:
    regex = compiled("StaticRegexFullMatch", strings.attr_bytes(pattern))
    return strings.each(regex.fullmatch, input, np.bool_)


static_replace_op.shape(strings.same_shape)
static_full_match_op.shape(strings.same_shape)


@elementwise("input")
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    r"""Replaces every match of an RE2 `pattern`, or the first. `rewrite` may hold \0 to \9."""
    if isinstance(pattern, (str, bytes)) and isinstance(rewrite, (str, bytes)):
        return static_replace_op(
            input, pattern=pattern, rewrite=rewrite, replace_global=replace_global
        )
    return replace_op(input, pattern, rewrite, replace_global=replace_global)


@elementwise("input")
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    """Says of each string whether all of it matches an RE2 `pattern`."""
    if isinstance(pattern, (str, bytes)):
        return static_full_match_op(input, pattern=pattern)
    return full_match_op(input, pattern)
