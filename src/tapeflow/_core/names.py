"""Name scopes, which prefix the names of the variables made inside them."""

from __future__ import annotations

import threading

from tapeflow._core.state import graph_in_hand


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.stack = [""]


_scopes = _Scopes()


def current_scope() -> str:
    """Returns this thread's prefix: "" or, for example, "model/dense/"."""
    return _scopes.stack[-1]


def get_current_name_scope() -> str:
    """Returns the path of the name scopes that this thread is in, such as "model/dense"."""
    return current_scope().rstrip("/")


class name_scope:
    """Adds `name` to the prefix of names. A name that ends in "/", or is empty, replaces it."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"name_scope: `name` must be a string, but is {name!r}.")
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __enter__(self) -> str:
        is_absolute = not self._name or self._name.endswith("/")
        scope = self._name if is_absolute else f"{current_scope()}{self._name}/"
        if not is_absolute and (graph := graph_in_hand()):
            scope = graph.scope_for(self._name)
        _scopes.stack.append(scope)
        return scope

    def __exit__(self, *exception: object) -> None:
        _scopes.stack.pop()
