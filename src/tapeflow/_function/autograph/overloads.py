"""What converted code calls in place of some of Python's builtins."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from tapeflow._core.state import inside_function
from tapeflow._function.autograph.conditions import is_staged, is_staged_iterable
from tapeflow._function.autograph.syntax import HIDDEN

_OF_TENSORS = (int, float, bool, len, range, enumerate, zip, sum, sorted)
_OF_ITEMS = (max, min, all, any)  # these look at the tensors in a list too
_OF_STREAMS = (map, filter, next)  # only datasets and their iterators change these
_STAGED = (*_OF_TENSORS, *_OF_ITEMS, *_OF_STREAMS)


def _call_own(builtin: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A class may have its own versions for traces, in a dict `_staged_builtins`."""
    for value in args:
        own = getattr(type(value), "_staged_builtins", {}).get(builtin)
        if own is not None and inside_function():
            return own(*args, **kwargs)
    return NotImplemented


def _call(builtin: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if (result := _call_own(builtin, args, kwargs)) is not NotImplemented:
        return result
    if builtin in _OF_STREAMS:
        return builtin(*args, **kwargs)
    is_list = builtin in _OF_ITEMS and len(args) == 1 and type(args[0]) in (list, tuple)
    if any(map(is_staged, args[0])) if is_list else any(map(is_staged_iterable, args)):
        from tapeflow._function.autograph.staged_builtins import STAGED

        result = STAGED[builtin](*args, **kwargs)
        if result is not NotImplemented:
            return result
    return builtin(*args, **kwargs)


def print_when_run(*values: Any, file: Any = None, flush: bool = False, **options: Any) -> None:
    """Stands for `print` where a function is converted with `Feature.BUILTIN_FUNCTIONS`."""
    if not inside_function():
        return print(*values, file=file, flush=flush, **options)
    from tapeflow._ops import printing

    return printing.print(*values, output_stream=file or sys.stdout, **options)


def _variables(*owner: Any) -> dict[str, Any]:
    """Stands for `locals` and `vars`, which must not show what conversion added."""
    if owner:
        return vars(*owner)
    return {name: x for name, x in sys._getframe(1).f_locals.items() if name not in HIDDEN}


# By the builtin's id.
OVERLOADS: dict[int, Callable[..., Any]] = {
    **{id(builtin): functools.partial(_call, builtin) for builtin in _STAGED},
    id(locals): _variables,
    id(vars): _variables,
}
