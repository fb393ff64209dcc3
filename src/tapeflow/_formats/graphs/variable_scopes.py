"""`get_variable` and `variable_scope`, which share variables by name."""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tapeflow._core import dtypes, names
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import executing_on, named_graph
from tapeflow._formats.graphs import defaults
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.variables import Variable
from tapeflow._library.tf1 import initializers


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


class VariableScope:
    """A prefix for the names of variables, and the defaults for making them."""

    def __init__(self, reuse: Any = False, name: str = "") -> None:
        self.reuse, self.name, self.original_name_scope = reuse, name, ""
        self.initializer = self.regularizer = self.constraint = self.custom_getter = None
        self.dtype = dtypes.float32

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def get_collection(self, name: str) -> list[Any]:
        return defaults.get_collection(name, f"{self.name}/")

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)


class _Position(threading.local):
    def __init__(self) -> None:
        self.scope = VariableScope()
        self.opened: set[str] = set()


def _state() -> tuple[_Position, dict[str, Any]]:
    """Returns this thread's place among the default graph's scopes, and the shared variables."""
    kept = defaults.get_collection_ref(("variable scopes",))
    kept += [] if kept else [(_Position(), {})]
    return kept[0]


def get_variable_scope() -> VariableScope:
    return _state()[0].scope


@contextlib.contextmanager
def variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    *,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Enters a scope inside the current one, or an earlier one again. `reuse` is inherited."""
    position = _state()[0]
    outer, opened = position.scope, set(position.opened)
    is_earlier = isinstance(name_or_scope, VariableScope)
    scope = copy.copy(name_or_scope if is_earlier else outer)
    if not is_earlier:
        scope.name = _joined(outer.name, _label(position, name_or_scope, default_name, reuse))
    given = {"initializer": initializer, "regularizer": regularizer, "constraint": constraint}
    vars(scope).update({key: value for key, value in given.items() if value is not None})
    scope.reuse, scope.dtype = reuse or scope.reuse, dtype or scope.dtype
    if custom_getter is not None:
        scope.custom_getter = _chained(custom_getter, scope.custom_getter)
    label: Any = scope.name.rpartition("/")[2] if is_earlier else name_or_scope or default_name
    is_named = auxiliary_name_scope and label
    with names.name_scope(label if is_named else names.current_scope()) as name_scope:
        scope.original_name_scope = scope.original_name_scope if is_earlier else name_scope
        position.scope = scope
        position.opened.add(scope.name)
        try:
            yield scope
        finally:
            # Entering it again numbers its default names from the start.
            inner = {name for name in position.opened if name.startswith(f"{scope.name}/")}
            position.scope, position.opened = (
                outer,
                opened if is_earlier else position.opened - inner,
            )


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name


def _label(position: _Position, name: Any, default_name: str | None, reuse: Any) -> str:
    if isinstance(name, str):
        return name
    if name is not None or default_name is None:
        raise TypeError(f"variable_scope needs a name, a scope or a `default_name`, not {name!r}.")
    if reuse:
        raise ValueError("variable_scope: `reuse` needs a name or a scope.")
    labels = (f"{default_name}_{n}" if n else default_name for n in itertools.count())
    return next(x for x in labels if _joined(position.scope.name, x) not in position.opened)


def _chained(getter: Any, outer: Any) -> Any:
    if outer is None:
        return getter
    return lambda inner, *args, **kwargs: getter(functools.partial(outer, inner), *args, **kwargs)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    *,
    custom_getter: Callable[..., Any] | None = None,
    **options: Any,
) -> Any:
    """Makes a variable in the current scope, or returns the earlier one if the scope reuses.

    `initializer` is a value, or a function of the shape and dtype. `options` are `Variable`'s.
    """
    scope = get_variable_scope()
    is_value = initializer is not None and not callable(initializer)
    arguments = {
        "shape": shape,
        "dtype": dtype or (None if is_value else scope.dtype),
        "initializer": scope.initializer if initializer is None else initializer,
        "regularizer": regularizer or scope.regularizer,
        "trainable": trainable,
        "collections": collections,
        "reuse": scope.reuse,
        "constraint": scope.constraint,
        **options,
    }
    getter, name = custom_getter or scope.custom_getter, _joined(scope.name, name)
    return _shared(name, **arguments) if getter is None else getter(_shared, name, **arguments)


def _shared(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = False,
    **options: Any,
) -> Any:
    graph, shape, dtype = named_graph(), as_shape(shape), dtype and dtypes.as_dtype(dtype)
    known = {} if graph is None else _state()[1]  # eagerly, each call makes a variable
    if name in known:
        found = known[name]
        if not reuse:
            raise ValueError(f"The variable {name!r} exists already. Did you mean reuse=True?")
        if not shape.is_compatible_with(found.shape) or dtype not in (None, found.dtype):
            raise ValueError(f"Cannot share {found!r} as one of shape {shape} and dtype {dtype!r}.")
        return found
    if reuse is True and graph is not None:
        raise ValueError(f"The variable {name!r} does not exist. Did you mean reuse=AUTO_REUSE?")
    with names.name_scope(""):
        value = _initial_value(name, shape, dtype, initializer)
        made = known[name] = Variable(value, name=name, dtype=dtype, **options)
        if regularizer is not None and graph is not None:
            with executing_on(graph), names.name_scope(f"{name}/Regularizer/"):
                if (loss := regularizer(made)) is not None:
                    graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return made


def _initial_value(name: str, shape: Any, dtype: Any, initializer: Any) -> Any:
    if initializer is None:
        initializer = initializers.GlorotUniform if dtype.is_floating else initializers.Zeros
    if not callable(initializer):
        if shape.rank is not None:
            raise ValueError(f"The variable {name!r} takes a `shape` or a value, but not both.")
        return initializer
    function = initializer() if isinstance(initializer, type) else initializer
    if shape.is_fully_defined():
        return lambda: function(shape.as_list(), dtype=dtype)
    if isinstance(function, initializers.Initializer):
        raise ValueError(f"The new variable {name!r} needs a fully known shape, not {shape}.")
    return function
