"""`tf.Module`: a named object that finds the variables and modules among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, SupportsIndex

from tapeflow._core import names, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.trackable import BOOKKEEPING, AutoTrackable
from tapeflow._ops.variables import Variable

Path = tuple[Any, ...]

# A capital starts a word after a small letter or a digit, and before a small letter.
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


class Module(AutoTrackable):
    """The base class of layers and models.

    Variables and submodules are found in attributes, and in the nests that attributes hold. Each
    is listed once: a module's own first, by attribute name, and then those of each submodule.
    """

    _TF_MODULE_IGNORED_PROPERTIES: frozenset[str] = frozenset()

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub("_", type(self).__name__).lower()
        elif not isinstance(name, str):
            raise TypeError(f"Module: `name` must be a string, but is {name!r}.")
        elif not (name.isascii() and name.isidentifier()):
            raise ValueError(
                f"Module: {name!r} is not a valid module name. A name has only letters, digits "
                "and underscores, and does not start with a digit."
            )
        self._name = name
        self._name_scope = names.name_scope(f"{names.current_scope()}{name}/")

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> names.name_scope:
        """The scope of this module's name, inside the scope in which it was made."""
        return self._name_scope

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates a method so that it runs inside its module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(self._flatten(predicate=_is_variable, expand_composites=True))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        found = self._flatten(predicate=_is_variable, expand_composites=True)
        return tuple(variable for variable in found if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        found = self._flatten(predicate=_is_variable, expand_composites=True)
        return tuple(variable for variable in found if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Module)))

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """Yields the leaves that satisfy `predicate`; subclasses use it for properties like ours.

        `with_path` yields `(path, leaf)` instead, once for each way of reaching the leaf.
        """
        # Holding the leaves keeps their ids from being reused by others made during the walk.
        seen: dict[int, Any] = {id(self): self}

        def walk(module: Module, prefix: Path, ancestors: tuple[int, ...]) -> Iterator[Any]:
            submodules = []
            for path, leaf in _leaves(module, attribute_traversal_key, expand_composites):
                if id(leaf) in seen and not with_path:
                    continue
                seen[id(leaf)] = leaf
                if predicate is None or predicate(leaf):
                    yield (prefix + path, leaf) if with_path else leaf
                if isinstance(leaf, Module):
                    submodules.append((prefix + path, leaf))
            if recursive and id(module) not in ancestors:
                for path, submodule in submodules:
                    yield from walk(submodule, path, (*ancestors, id(module)))

        return walk(self, (), ())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self) is not Module:
            return super().__reduce_ex__(protocol)
        # Under alias() the class claims a module that other processes cannot import.
        return _blank_module, (), vars(self)


def _blank_module() -> Module:
    return object.__new__(Module)


def _is_variable(leaf: Any) -> bool:
    return isinstance(leaf, Variable)


def _leaves(
    module: Module, order: Callable[[str], Any] | None, expand_composites: bool
) -> Iterator[tuple[Path, Any]]:
    """Yields the leaves of a module's own attributes, each after its path."""
    attributes = vars(module)
    for name in sorted(attributes, key=order):
        if name in module._TF_MODULE_IGNORED_PROPERTIES or name in BOOKKEEPING:
            continue
        try:
            yield from _leaves_of_nest(attributes[name], (name,), expand_composites)
        except (TypeError, RecursionError) as error:
            raise ValueError(
                f"Module: cannot search the attribute {name!r} of a {type(module).__name__}: "
                f"{error}"
            ) from error


def _leaves_of_nest(value: Any, prefix: Path, expand: bool) -> Iterator[tuple[Path, Any]]:
    for path, leaf in nest.flatten_with_paths(value, prefix=prefix):
        if expand and not _is_variable(leaf) and isinstance(leaf, CompositeTensor):
            yield from _leaves_of_nest(leaf._type_spec._to_components(leaf), path, expand)
        else:
            yield path, leaf
