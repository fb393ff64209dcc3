"""`tf.experimental.dispatch_for_api`: users' versions of any public function.

The public names of an overridden function are bound to a wrapper, so that no other function pays
for the feature. A name imported before that still refers to the original.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from tapeflow._api.namespaces import NAMESPACES
from tapeflow._library.extension import dispatch

_Override = tuple[Callable[..., Any], dict[str, Any]]

# For each wrapper, the users' functions with the types that select them.
_OVERRIDES: dict[Callable[..., Any], list[_Override]] = {}


@functools.cache
def _wrapper(api: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(api)

    @functools.wraps(api)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(signature.parameters, args)) | kwargs
        for target, kinds in reversed(_OVERRIDES[wrapper]):
            if dispatch.matches([given.get(name) for name in kinds], kinds.values()):
                if "name" in given and "name" not in inspect.signature(target).parameters:
                    return target(**{key: x for key, x in given.items() if key != "name"})
                return target(*args, **kwargs)
        return api(*args, **kwargs)

    places = [
        (path, name)
        for path, sources in NAMESPACES.items()
        for name, (home, attribute) in sources.items()
        if attribute and getattr(sys.modules.get(f"tapeflow.{home}"), attribute, None) is api
    ]
    if not places:
        raise ValueError(f"dispatch_for_api: {api!r} is not one of TensorFlow's functions.")
    _OVERRIDES[wrapper] = []
    for path, name in places:
        setattr(importlib.import_module(f"tapeflow.{path}".rstrip(".")), name, wrapper)
    return wrapper


def dispatch_for_api(api: Callable[..., Any], *signatures: Mapping[Any, Any]) -> dispatch.Decorator:
    """Has a function stand in for `api` when the arguments have certain types.

    Each signature maps parameters, by name or position, to types. Without any, the function's own
    annotations are the signature.
    """
    overrides = _OVERRIDES[api if api in _OVERRIDES else _wrapper(api)]
    names = list(inspect.signature(api).parameters)

    def register(target: Callable[..., Any]) -> Callable[..., Any]:
        for signature in signatures or [typing.get_type_hints(target)]:
            kinds = {names[k] if isinstance(k, int) else k: x for k, x in signature.items()}
            kinds.pop("return", None)
            if not kinds or kinds.keys() - names:
                raise ValueError(
                    f"dispatch_for_api: a signature gives types to some of {names}, not {kinds}."
                )
            overrides.append((target, kinds))
        return target

    return register


def unregister_dispatch_for(dispatch_target: Callable[..., Any]) -> None:
    """Undoes any of the `dispatch_for_` decorators."""
    tables: list[list[Any]] = [dispatch.HANDLERS, *_OVERRIDES.values()]
    if not any(entry[0] is dispatch_target for table in tables for entry in table):
        raise ValueError(f"{dispatch_target!r} was not registered by a `dispatch_for_` decorator.")
    for table in tables:
        table[:] = [entry for entry in table if entry[0] is not dispatch_target]
