"""Objects that checkpoints and SavedModels can walk: each has named children, and may have values.

The underscored methods keep TensorFlow's names, because libraries call and override them.

Lists, dicts and tuples stay what they are when they are assigned to an attribute. A walk sees them
through wrappers that it makes on the way. Only a restoration that waits for a missing item leaves
its wrapper in the container's place, to be told when the item comes.
"""

from __future__ import annotations

import functools
from collections import OrderedDict, UserDict, UserList
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

VARIABLE_VALUE = "VARIABLE_VALUE"  # the name of a variable's one value

# The attributes in which a trackable keeps its own records.
BOOKKEEPING = frozenset(
    ("_self_dependencies", "_self_setattr_tracking", "_self_untracked", "_self_waiting")
)

_MAX_WAITING = 4  # restorations for one name. Each keeps files open, and the latest wins anyway


class TrackableReference(NamedTuple):
    name: str
    ref: Trackable


class NoDependency(NamedTuple):
    """Assigning this to an attribute stores `value` there, untracked."""

    value: Any


class _Waiting(dict[str, list[Callable[["Trackable"], None]]]):
    """What to call when a child of each name arrives. A copy of the owner waits for nothing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Waiting, ()


class Trackable:
    """An object whose children are those given to `_track_trackable`. It needs no `__init__`."""

    _self_dependencies: Mapping[str, Trackable] = MappingProxyType({})
    _self_waiting: _Waiting | None = None
    _self_setattr_tracking = True

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """Returns the children by name, for a "checkpoint" or a "savedmodel".

        A child may be a plain container. To walk objects, use `children_of`, which wraps those.
        """
        return dict(self._self_dependencies)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        """Returns this object's own values by name: tensors, or functions that give them."""
        raise NotImplementedError

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> Any:
        """Undoes `_serialize_to_tensors`."""
        raise NotImplementedError

    def _gather_saveables_for_checkpoint(self) -> dict[str, Any]:
        """The older way to have values: returns variables by the names to save them under."""
        return {}

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Makes `trackable` a child, restores it if a checkpoint waits for it, and returns it."""
        if not isinstance(trackable, Trackable):
            raise TypeError(f"Only a Trackable can be tracked, but {name!r} is {trackable!r}.")
        if not self._self_setattr_tracking:
            return trackable
        if not overwrite and self._self_dependencies.get(name, trackable) is not trackable:
            raise ValueError(f"Another object is tracked as {name!r}. Pass overwrite=True.")
        vars(self)["_self_dependencies"] = {**self._self_dependencies, name: trackable}
        self._handle_deferred_dependencies(name, trackable)
        return trackable

    def _lookup_dependency(self, name: str, cached_dependencies: Any = None) -> Trackable | None:
        return (cached_dependencies or children_of(self)).get(name)

    @property
    def _checkpoint_dependencies(self) -> list[TrackableReference]:
        return [TrackableReference(*child) for child in children_of(self).items()]

    def _maybe_initialize_trackable(self) -> None:
        """Libraries call this before they track, but the class's defaults already serve."""

    def _await_child(self, name: str, restore: Callable[[Trackable], None]) -> None:
        """Arranges for `restore` to be called with the next child that is given this name."""
        waiting = vars(self).setdefault("_self_waiting", _Waiting())
        waiting[name] = [*waiting.get(name, ()), restore][-_MAX_WAITING:]

    def _handle_deferred_dependencies(self, name: str, trackable: Any) -> None:
        waiting = self._self_waiting
        if waiting and name in waiting and (child := as_trackable(trackable, self)) is not None:
            for restore in waiting.pop(name):
                restore(child)

    def _replace_child(self, old: Any, new: Any) -> None:
        """Holds `new` wherever this object holds the container `old`."""


class AutoTrackable(Trackable):
    """An object whose children are its attributes: trackables, and containers of them."""

    _self_untracked: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        tracks = self._self_setattr_tracking
        if type(value) is NoDependency:
            value, tracks = value.value, False
        super().__setattr__(name, value)
        own = self.__dict__
        if tracks and name in own and "_self_untracked" not in own:
            if self._self_waiting:
                self._handle_deferred_dependencies(name, value)
        elif name not in BOOKKEEPING and (child := as_trackable(value)) is not None:
            self._note_unusual(name, child, tracks)

    def _note_unusual(self, name: str, child: Trackable, tracks: bool) -> None:
        """Records an assignment that is untracked, or that went to a property or a slot."""
        own, untracked = vars(self), self._self_untracked
        if not tracks:
            own["_self_untracked"] = untracked | {name}
        elif name in own:
            own["_self_untracked"] = untracked - {name}
            self._handle_deferred_dependencies(name, own[name])
        else:
            self._track_trackable(child, name, overwrite=True)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._delete_tracking(name)

    def _delete_tracking(self, name: str) -> None:
        if name in self._self_dependencies:
            kept = {key: child for key, child in self._self_dependencies.items() if key != name}
            vars(self)["_self_dependencies"] = kept
        if name in vars(self):
            vars(self)["_self_untracked"] = self._self_untracked | {name}

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        own, declared = vars(self), self._self_dependencies
        children = {name: child for name, child in declared.items() if name not in own}
        for name, value in own.items():
            tracks = name not in BOOKKEEPING and name not in self._self_untracked
            if tracks and _is_trackable(value):
                children[name] = value
            elif name in declared:
                children[name] = declared[name]
        if save_type == "savedmodel":
            # The methods that are tf.functions are the trackable descriptors of the class.
            members = {k: v for cls in type(self).__mro__[::-1] for k, v in vars(cls).items()}
            for name in sorted(members.keys() - own.keys()):
                if isinstance(members[name], Trackable) and hasattr(members[name], "__get__"):
                    children[name] = getattr(self, name)
        return children

    def _replace_child(self, old: Any, new: Any) -> None:
        vars(self).update({name: new for name, value in vars(self).items() if value is old})


class TrackableDataStructure(Trackable):
    """A container seen as a trackable. `data` is the container itself, not a copy."""

    data: Any
    _holder: Trackable | None = None  # in which a walk found the container

    def _entries(self) -> Iterable[tuple[Any, Any]]:
        return ((str(index), item) for index, item in enumerate(self.data))

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return {name: item for name, item in self._entries() if _is_trackable(item)}

    def _await_child(self, name: str, restore: Callable[[Trackable], None]) -> None:
        super()._await_child(name, restore)
        if self._holder is not None:
            self._holder._replace_child(self.data, self)
            self._holder = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain, (self.data,)


def _plain(container: Any) -> Any:
    return container


class ListWrapper(TrackableDataStructure, UserList, list):
    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.data = values if isinstance(values, list) else list(values)

    def __iter__(self) -> Any:
        return iter(self.data)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __copy__(self) -> Any:
        return self.data.copy()

    copy = __copy__

    def _replace_child(self, old: Any, new: Any) -> None:
        self.data[:] = [new if item is old else item for item in self.data]


def _announcing(change: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method of UserList tell the restorations that wait of the items it may have added."""

    @functools.wraps(change)
    def announce(self: ListWrapper, *args: Any) -> Any:
        result = change(self, *args)
        for name in list(self._self_waiting or ()):
            if name.isdecimal() and int(name) < len(self.data):
                self._handle_deferred_dependencies(name, self.data[int(name)])
        return result

    return announce


for _name in ("append", "extend", "insert", "__iadd__", "__setitem__"):
    setattr(ListWrapper, _name, _announcing(getattr(UserList, _name)))


class _DictWrapper(TrackableDataStructure, UserDict):
    def __init__(self, value: Any = ()) -> None:
        self.data = value if isinstance(value, dict) else dict(value)

    # C code reads a dict's own storage, so this passes for a dict without being one.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.data)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("data"), name)

    def __setitem__(self, key: Any, item: Any) -> None:
        self.data[key] = item
        self._handle_deferred_dependencies(key, item)

    def __copy__(self) -> Any:
        return self.data.copy()

    copy = __copy__

    def popitem(self, *args: Any, **kwargs: Any) -> Any:
        return self.data.popitem(*args, **kwargs)

    def __reversed__(self) -> Any:
        return reversed(self.data)

    def _entries(self) -> Iterable[tuple[Any, Any]]:
        return sorted(self.data.items(), key=lambda entry: str(entry[0]))

    def _replace_child(self, old: Any, new: Any) -> None:
        self.data.update({key: new for key, item in self.data.items() if item is old})


class _TupleWrapper(TrackableDataStructure):
    def __init__(self, values: tuple[Any, ...]) -> None:
        self.data = values

    def _entries(self) -> Iterable[tuple[Any, Any]]:
        return [*zip(getattr(self.data, "_fields", ()), self.data), *super()._entries()]

    def _await_child(self, name: str, restore: Callable[[Trackable], None]) -> None:
        """A tuple never gains an item."""

    def _replace_child(self, old: Any, new: Any) -> None:
        if self._holder is not None:
            before, make = self.data, getattr(self.data, "_make", type(self.data))
            self.data = make(new if item is old else item for item in before)
            self._holder._replace_child(before, self.data)


def _is_trackable(value: Any) -> bool:
    if isinstance(value, Trackable) or type(value) in (list, dict, OrderedDict):
        return True
    return isinstance(value, tuple) and any(map(_is_trackable, value))


def as_trackable(value: Any, holder: Trackable | None = None) -> Trackable | None:
    """Returns a trackable as it is, a wrapper for a container, and None for anything else."""
    if isinstance(value, Trackable):
        return value
    if not _is_trackable(value):
        return None
    kind: Any = _DictWrapper
    if not isinstance(value, dict):
        kind = ListWrapper if isinstance(value, list) else _TupleWrapper
    wrapper = kind(value)
    wrapper._holder = holder
    return wrapper


def unwrapped(trackable: Any) -> Any:
    """Returns the object that the program knows, whose identity is the same in every walk."""
    return trackable.data if isinstance(trackable, TrackableDataStructure) else trackable


def children_of(
    parent: Trackable, save_type: str = "checkpoint", **kwargs: Any
) -> dict[str, Trackable]:
    """Returns an object's children, with containers wrapped."""
    children = parent._trackable_children(save_type, **kwargs).items()
    wrapped = ((name, as_trackable(child, parent)) for name, child in children)
    return {name: child for name, child in wrapped if child is not None}


def wrap(value: Any) -> Any:
    """Returns a container as a trackable, and anything else as it is."""
    if type(value) is NoDependency:
        return value.value
    return value if isinstance(value, tuple) or not _is_trackable(value) else as_trackable(value)


def sticky_attribute_assignment(trackable: Trackable, name: str, value: Any) -> Any:
    """Tracks a value that is about to become an attribute, and returns what to store there."""
    stored = wrap(value)
    if type(value) is not NoDependency and (child := as_trackable(stored)) is not None:
        trackable._track_trackable(child, name, overwrite=True)
    return stored


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a method so that the attributes it assigns to `self` are not children."""

    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = getattr(self, "_self_setattr_tracking", True)
        self._self_setattr_tracking = False
        try:
            return method(self, *args, **kwargs)
        finally:
            self._self_setattr_tracking = before

    return untracked
