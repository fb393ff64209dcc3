"""Makes TensorFlow 1's functions out of their successors, as the table in `sessions` says."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from tapeflow._api.sessions import SIGNATURES
from tapeflow._core.state import thread


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in SIGNATURES:
        raise AttributeError(name)
    successor = functools.reduce(getattr, name.split("."), sys.modules["tapeflow"])
    globals()[name] = function = _respelled(successor, SIGNATURES[name].split())
    return function


def _respelled(successor: Any, words: list[str]) -> Callable[..., Any]:
    renamed = {old: new or old for old, _, new in (word.partition("=") for word in words)}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(old, kind, default=None) for old in renamed])

    @functools.wraps(successor)
    def function(*args: Any, **kwargs: Any) -> Any:
        if words:
            given, args, kwargs = signature.bind(*args, **kwargs).arguments, (), {}
            for old, value in given.items():
                new = renamed[old]
                if value is None or new == "_":
                    continue
                if new in kwargs:
                    raise ValueError(f"{successor.__name__}: `{old}` and `{new}` are the same.")
                kwargs[new] = value
        result = successor(*args, **kwargs)
        graph: Any = thread.target
        if result is None and graph is not None and graph.names_operations:
            return graph.finish_call()  # so that a session can be asked for it
        return result

    function.__signature__ = signature if words else inspect.signature(successor)  # type: ignore[attr-defined]
    return function
