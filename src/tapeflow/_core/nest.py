"""Nests: sequences, mappings and records of values, to any depth.

A mapping's values count in the order of its sorted keys, so equal mappings flatten alike.
"""

from __future__ import annotations

import enum
import functools
from collections import defaultdict
from collections.abc import (
    Callable,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    MutableMapping,
    Sequence,
)
from typing import Any

from tapeflow._core.composite import CompositeTensor, TypeSpec


class _Kind(enum.Enum):
    SEQUENCE = enum.auto()
    NAMEDTUPLE = enum.auto()
    MAPPING = enum.auto()
    ATTRS = enum.auto()
    CUSTOM = enum.auto()  # has __tf_flatten__ and __tf_unflatten__
    COMPOSITE = enum.auto()
    SPEC = enum.auto()


# Bounded, because the cache keeps classes alive and some programs make them in a loop.
@functools.lru_cache(maxsize=1024)
def _kind_of_type(cls: type, expand_composites: bool) -> _Kind | None:
    if expand_composites and issubclass(cls, CompositeTensor):
        return _Kind.COMPOSITE
    if expand_composites and issubclass(cls, TypeSpec):
        return _Kind.SPEC
    if hasattr(cls, "__tf_flatten__") and hasattr(cls, "__tf_unflatten__"):
        return _Kind.CUSTOM
    if issubclass(cls, Mapping):
        return _Kind.MAPPING
    if hasattr(cls, "__attrs_attrs__"):
        return _Kind.ATTRS
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Kind.NAMEDTUPLE
    if issubclass(cls, (Sequence, MappingView)) and not issubclass(cls, (str, bytes)):
        return _Kind.SEQUENCE
    return None


def _kind(value: Any, expand_composites: bool) -> _Kind | None:
    """Returns what sort of container `value` is, or None for a leaf."""
    cls: Any = type(value)
    kind = _kind_of_type(cls, expand_composites)
    # The spec of a plain tensor is its own only component.
    if expand_composites and kind is _Kind.SPEC and value._component_specs is value:
        return None
    return kind


def _children(value: Any, kind: _Kind) -> Iterable[Any]:
    match kind:
        case _Kind.SEQUENCE | _Kind.NAMEDTUPLE:
            return value
        case _Kind.MAPPING:
            return [value[key] for key in sorted(value)]
        case _Kind.ATTRS:
            return [getattr(value, field.name) for field in value.__attrs_attrs__]
        case _Kind.CUSTOM:
            return value.__tf_flatten__()[1]
        case _Kind.COMPOSITE:
            return [value._type_spec._to_components(value)]
        case _Kind.SPEC:
            return [value._component_specs]


def _rebuild(like: Any, kind: _Kind, children: list[Any]) -> Any:
    """Returns a container of the same sort as `like` that holds other children."""
    cls = type(like)
    match kind:
        case _Kind.SEQUENCE:
            return children if isinstance(like, (range, MappingView)) else cls(children)
        case _Kind.NAMEDTUPLE:
            return cls(*children)
        case _Kind.MAPPING:
            return _rebuild_mapping(like, dict(zip(sorted(like), children)))
        case _Kind.ATTRS:
            fields = zip(like.__attrs_attrs__, children)
            return cls(**{field.name.lstrip("_"): child for field, child in fields})
        case _Kind.CUSTOM:
            return like.__tf_unflatten__(like.__tf_flatten__()[0], tuple(children))
        case _Kind.COMPOSITE:
            return like._type_spec._from_components(children[0])
        case _Kind.SPEC:
            return like._from_components(children[0])


def _rebuild_mapping(like: Any, values: dict[Any, Any]) -> Any:
    if not isinstance(like, MutableMapping):
        return type(like)({key: values[key] for key in like})
    # Subclasses have constructors of every kind, but nearly all can start empty.
    mapping = type(like)()
    if isinstance(like, defaultdict):
        mapping.default_factory = like.default_factory  # type: ignore[attr-defined]
    for key in like:
        mapping[key] = values[key]
    return mapping


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a container that nests look inside. Strings, sets and arrays are not."""
    return _kind(seq, False) is not None


def children(container: Any) -> list[Any]:
    """Returns what a container holds, one level down."""
    return list(_children(container, _kind(container, False)))  # type: ignore[arg-type]


def with_children(container: Any, items: list[Any]) -> Any:
    """Undoes `children`, for other items."""
    return _rebuild(container, _kind(container, False), items)  # type: ignore[arg-type]


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """Returns the leaves of a nest, depth first."""
    leaves: list[Any] = []
    _collect((structure,), bool(expand_composites), leaves)
    return leaves


def _collect(values: Iterable[Any], expand_composites: bool, leaves: list[Any]) -> None:
    for value in values:
        cls: Any = type(value)
        if cls is list or cls is tuple:
            _collect(value, expand_composites, leaves)
        elif _kind_of_type(cls, expand_composites) and (kind := _kind(value, expand_composites)):
            _collect(_children(value, kind), expand_composites, leaves)
        else:
            leaves.append(value)


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """Returns a nest laid out as `structure`, whose leaves are those of `flat_sequence`."""
    if not is_nested(flat_sequence):
        raise TypeError(
            f"pack_sequence_as: `flat_sequence` must be a sequence, but is {flat_sequence!r}."
        )
    needed = len(flatten(structure, expand_composites))
    if needed != len(flat_sequence):
        raise ValueError(
            f"pack_sequence_as: `structure` has {needed} leaves but `flat_sequence` has "
            f"{len(flat_sequence)}. The structure is {_outline(structure)}."
        )
    return _pack((structure,), iter(flat_sequence), bool(expand_composites))[0]


def _pack(values: Iterable[Any], leaves: Iterator[Any], expand_composites: bool) -> list[Any]:
    packed = []
    for value in values:
        cls: Any = type(value)
        if cls is list or cls is tuple:
            packed.append(cls(_pack(value, leaves, expand_composites)))
        elif _kind_of_type(cls, expand_composites) and (kind := _kind(value, expand_composites)):
            children = _pack(_children(value, kind), leaves, expand_composites)
            packed.append(_rebuild(value, kind, children))
        else:
            packed.append(next(leaves))
    return packed


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: bool) -> Any:
    """Applies `func` to the corresponding leaves of nests, giving a nest like the first.

    The keywords `check_types` and `expand_composites` are those of `assert_same_structure`.
    """
    check_types = kwargs.pop("check_types", True)
    expand_composites = bool(kwargs.pop("expand_composites", False))
    if not callable(func):
        raise TypeError(f"map_structure: `func` must be callable, but is {func!r}.")
    if not structure:
        raise ValueError("map_structure: needs at least one structure.")
    if kwargs:
        raise ValueError(
            "map_structure: the only keywords are `check_types` and `expand_composites`, "
            f"but got {sorted(kwargs)}."
        )
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(nest, expand_composites) for nest in structure]
    results = [func(*leaves) for leaves in zip(*columns)]
    return _pack(structure[:1], iter(results), expand_composites)[0]


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises ValueError if two nests are laid out differently.

    With `check_types`, mappings need the same keys, and containers of different types, such as a
    list and a tuple, raise TypeError.
    """
    try:
        _compare(nest1, nest2, check_types, bool(expand_composites))
    except _Mismatch as mismatch:
        error_type, reason = mismatch.args
        raise error_type(
            f"The two structures don't have the same nested structure: {reason}.\n"
            f"First: {_outline(nest1)}\nSecond: {_outline(nest2)}"
        ) from None


class _Mismatch(Exception):
    """Carries the class of error to raise, and the reason, to the top of a comparison."""


def _compare(a: Any, b: Any, check_types: bool, expand_composites: bool) -> None:
    cls: Any = type(a) if type(a) is type(b) else None
    if cls is not None and not _kind_of_type(cls, expand_composites):
        return
    if (cls is list or cls is tuple) and len(a) == len(b):
        for child_a, child_b in zip(a, b):
            _compare(child_a, child_b, check_types, expand_composites)
        return
    kind_a, kind_b = _kind(a, expand_composites), _kind(b, expand_composites)
    if kind_a is None and kind_b is None:
        return
    if kind_a is None or kind_b is None:
        leaf, container = (a, b) if kind_a is None else (b, a)
        raise _Mismatch(ValueError, f"one has {_named(container)} where the other has {leaf!r}")
    if check_types:
        if not _same_type(a, b):
            raise _Mismatch(TypeError, f"one has {_named(a)} where the other has {_named(b)}")
        if kind_a is _Kind.MAPPING and set(a) != set(b):
            raise _Mismatch(ValueError, f"the keys {list(a)} are not the keys {list(b)}")
    children_a, children_b = list(_children(a, kind_a)), list(_children(b, kind_b))
    if len(children_a) != len(children_b):
        raise _Mismatch(ValueError, f"the lengths {len(children_a)} and {len(children_b)} differ")
    for child_a, child_b in zip(children_a, children_b):
        _compare(child_a, child_b, check_types, expand_composites)


def _same_type(a: Any, b: Any) -> bool:
    if type(a) is type(b):
        return True
    kinds = {_kind(a, True), _kind(b, True)}
    if kinds == {_Kind.NAMEDTUPLE}:
        return type(a).__name__ == type(b).__name__ and a._fields == b._fields
    if kinds == {_Kind.COMPOSITE, _Kind.SPEC}:
        return type(getattr(a, "_type_spec", a)) is type(getattr(b, "_type_spec", b))
    return kinds == {_Kind.MAPPING} or (isinstance(a, list) and isinstance(b, list))


def _named(container: Any) -> str:
    return f"a {type(container).__name__}"


def _outline(value: Any) -> str:
    """Draws a nest for an error message, with a dot for each leaf."""
    kind = _kind(value, False)
    if kind is None:
        return "."
    if kind is _Kind.MAPPING:
        return "{" + ", ".join(f"{key!r}: {_outline(value[key])}" for key in value) + "}"
    inside = ", ".join(map(_outline, _children(value, kind)))
    if type(value) is list:
        return f"[{inside}]"
    return f"{'' if type(value) is tuple else type(value).__name__}({inside})"


def flatten_with_paths(
    structure: Any, prefix: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields each leaf in `flatten`'s order, after the keys, fields and indices that reach it."""
    kind = _kind(structure, False)
    if kind is None:
        yield prefix, structure
        return
    children = list(_children(structure, kind))
    labels: Iterable[Any] = range(len(children))
    if kind is _Kind.MAPPING:
        labels = sorted(structure)
    elif kind is _Kind.NAMEDTUPLE:
        labels = structure._fields
    elif kind is _Kind.ATTRS:
        labels = [field.name for field in structure.__attrs_attrs__]
    for label, child in zip(labels, children):
        yield from flatten_with_paths(child, (*prefix, label))
