"""`tf.experimental.ExtensionType`, and the spec class that each subclass gets."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from tapeflow._core import nest
from tapeflow._core.composite import CompositeTensor, TypeSpec
from tapeflow._core.overloads import Overloading
from tapeflow._core.specs import type_spec_from_value
from tapeflow._core.tensor import Tensor
from tapeflow._library.extension import dispatch
from tapeflow._library.extension.fields import check_annotation, converted
from tapeflow._ops import comparisons, reductions, reshaping, sizes

# The specs of the types that set `__name__`, by the name that a SavedModel has for them.
NAMED_SPECS: dict[str, type[ExtensionTypeSpec]] = {}


class _Record:
    """Fields that only a constructor may set, and that are converted and checked when it ends."""

    _field_types: ClassVar[dict[str, Any]] = {}
    _value_class: ClassVar[Any]
    _is_open = False

    def __validate__(self) -> None:
        """Subclasses raise here if their fields do not go together."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._is_open or name not in self._field_types:
            raise AttributeError(
                f"Cannot set `{name}` of a {type(self).__qualname__}: only its constructor may set "
                "attributes, and only those that are annotated."
            )
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Cannot delete `{name}`: a {type(self).__qualname__} is immutable.")

    def _field_values(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._field_types}

    @classmethod
    def _of(cls, fields: Any) -> Any:
        """Returns a record of these fields as they are, since a nest's parts may be anything."""
        record = object.__new__(cls)
        vars(record).update(fields)
        return record

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._field_values().items())
        return f"{type(self).__qualname__}({fields})"


def _give_constructor(cls: Any, defaults: Mapping[str, Any]) -> None:
    """Wraps a class's own constructor, or makes one that takes the fields in order."""
    own = vars(cls).get("__init__")
    if own is None and getattr(cls.__init__, "is_custom", False):
        return
    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name in ("self", *cls._field_types):
        default = defaults.get(name, inspect.Parameter.empty)
        if name not in defaults and any(x.name in defaults for x in parameters):
            kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default))
    signature = inspect.Signature(parameters)

    def assign(self: Any, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update(list(bound.arguments.items())[1:])

    vars(assign)["__signature__"] = signature

    @functools.wraps(own or assign)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        with contextlib.nullcontext() if self._is_open else _opened(self):
            (own or assign)(self, *args, **kwargs)

    vars(construct)["is_custom"] = own is not None
    cls.__init__ = construct


@contextlib.contextmanager
def _opened(record: Any) -> Iterator[None]:
    fields, owner = vars(record), type(record).__qualname__
    fields["_is_open"] = True
    yield
    del fields["_is_open"]
    for name, kind in record._value_class._resolved_types().items():
        if name not in fields:
            raise ValueError(f"The constructor of {owner} did not set the field `{name}`.")
        fields[name] = converted(
            fields[name], kind, f"{owner}.{name}", isinstance(record, TypeSpec)
        )
    record.__validate__()


class ExtensionTypeSpec(_Record, TypeSpec):
    """Has the fields of its type, with specs in the place of tensors."""

    _saved_name: ClassVar[str | None] = None

    @property
    def value_type(self) -> type:
        return self._value_class

    @classmethod
    def from_value(cls, value: Any) -> Any:
        def spec_of(leaf: Any) -> Any:
            return type_spec_from_value(leaf) if _is_dynamic(leaf) else leaf

        return value._declared_spec or cls._of(map_fields(spec_of, value))

    def _serialize(self) -> tuple[Any, ...]:
        return tuple(self._field_values().items())

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        kinds = cls._value_class._resolved_types()
        if [name for name, _ in serialization] != list(kinds):
            raise ValueError(f"{cls.__qualname__} has fields {list(kinds)}, not {serialization}.")
        return cls._of((name, converted(x, kinds[name], name, True)) for name, x in serialization)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._deserialize, (self._serialize(),)

    @property
    def _component_specs(self) -> tuple[Any, ...]:
        specs = [x for x in leaves_of(self) if isinstance(x, TypeSpec)]
        return tuple(nest.flatten(specs, expand_composites=True))

    def _to_components(self, value: Any) -> tuple[Any, ...]:
        pairs = zip(leaves_of(value), leaves_of(self))
        parts = [part for part, spec in pairs if isinstance(spec, TypeSpec)]
        return tuple(nest.flatten(parts, expand_composites=True))

    def _from_components(self, components: Any) -> Any:
        specs = [x for x in leaves_of(self) if isinstance(x, TypeSpec)]
        return self._filled(nest.pack_sequence_as(specs, list(components), expand_composites=True))

    def _filled(self, parts: Any) -> Any:
        """Returns the value that has these tensors and composites in the place of our specs."""
        found = iter(parts)
        fields = map_fields(lambda x: next(found) if isinstance(x, TypeSpec) else x, self)
        return self._value_class._of(fields)


def _is_dynamic(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, CompositeTensor))


def leaves_of(record: _Record) -> list[Any]:
    return nest.flatten(list(record._field_values().values()))


def map_fields(function: Callable[[Any], Any], record: _Record) -> dict[str, Any]:
    return {name: nest.map_structure(function, x) for name, x in record._field_values().items()}


class ExtensionType(_Record, Overloading):
    """An immutable value whose annotated fields hold tensors and plain data.

    Functions, control flow and datasets treat it as the tensors inside it. A subclass gets a
    constructor, equality and a class `Spec`, to which it may add by nesting a class of that name.
    """

    Spec: ClassVar[Any] = ExtensionTypeSpec
    is_tensor_like = False
    _is_differentiable = False
    _elementwise = staticmethod(dispatch.handle_elementwise)

    def __init_subclass__(cls) -> None:
        own = {
            name: kind
            for name, kind in inspect.get_annotations(cls).items()
            if not name.startswith("__")
        }
        for name, kind in own.items():
            if name == "self" or hasattr(ExtensionType, name):
                raise ValueError(f"{cls.__qualname__} cannot have a field called `{name}`.")
            check_annotation(kind, f"{cls.__qualname__}.{name}")
        bases = [base for base in cls.__bases__ if issubclass(base, ExtensionType)]
        cls._field_types = {k: v for base in bases for k, v in base._field_types.items()} | own
        cls._value_class = cls
        defaults = {name: getattr(cls, name) for name in cls._field_types if hasattr(cls, name)}
        _give_constructor(cls, defaults)
        cls.Spec = _spec_class(cls, tuple(base.Spec for base in bases))

    @classmethod
    def _resolved_types(cls) -> dict[str, Any]:
        if "_resolved" not in vars(cls):
            holder = type("Fields", (), {"__annotations__": cls._field_types})
            scope = {k: v for x in cls.__mro__[::-1] for k, v in _names_seen_by(x).items()}
            kinds = typing.get_type_hints(holder, scope, scope)
            for name, kind in kinds.items():
                check_annotation(kind, f"{cls.__qualname__}.{name}")
            type.__setattr__(cls, "_resolved", kinds)
        return vars(cls)["_resolved"]

    @property
    def _type_spec(self) -> Any:
        return self.Spec.from_value(self)

    def _described_by(self, spec: TypeSpec) -> Any:
        twin = copy.copy(self)
        vars(twin)["_declared_spec"] = spec
        return twin

    def _shape_invariant_to_type_spec(self, shape: Any) -> TypeSpec:
        if not isinstance(shape, self.Spec):
            raise TypeError(f"The invariant of a {type(self).__name__} is a spec, not {shape!r}.")
        return shape

    def __eq__(self, other: Any) -> Any:
        """False if the types or plain fields differ, and otherwise a scalar tensor."""
        if type(other) is not type(self) or not self._type_spec.is_compatible_with(other):
            return False
        pairs = zip(*(nest.flatten(x, expand_composites=True) for x in (self, other)))
        return reductions.reduce_all([True, *(_same(*pair) for pair in pairs)])

    def __ne__(self, other: Any) -> Any:
        equal = self == other
        return comparisons.logical_not(equal) if isinstance(equal, Tensor) else not equal


def _names_seen_by(cls: type) -> dict[str, Any]:
    return getattr(inspect.getmodule(cls), "__dict__", {}) | {cls.__name__: cls}


def _same(a: Tensor, b: Tensor) -> Tensor:
    def equal(x: Tensor, y: Tensor) -> Tensor:
        x, y = reshaping.reshape(x, [-1]), reshaping.reshape(y, [-1])
        m, n = sizes.size(x), sizes.size(y)
        return (m == n) & reductions.reduce_all(x[:n] == y[:m])

    return equal(sizes.shape(a), sizes.shape(b)) & equal(a, b)


def _spec_class(cls: Any, bases: tuple[type, ...]) -> type:
    custom = vars(vars(cls)["Spec"]) if "Spec" in vars(cls) else {}
    members = {name: x for name, x in custom.items() if name not in ("__dict__", "__weakref__")}
    name = vars(cls).get("__name__")
    members |= {
        "__module__": cls.__module__,
        "__qualname__": f"{cls.__qualname__}.Spec",
        "_field_types": cls._field_types,
        "_value_class": cls,
        "_saved_name": name and f"{name}.Spec",
    }
    spec: Any = type("Spec", bases, members)
    _give_constructor(spec, {})
    if name:
        NAMED_SPECS[spec._saved_name] = spec
    return spec


def as_dict(value: ExtensionType) -> dict[str, Any]:
    """Returns a value's fields by name."""
    return value._field_values()
