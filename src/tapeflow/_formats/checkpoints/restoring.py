"""Matching a checkpoint's graph with a program's objects, now and as more of them are made."""

from __future__ import annotations

import collections
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tapeflow._core import dtypes, errors
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import VARIABLE_VALUE, Trackable, children_of, unwrapped
from tapeflow._formats.checkpoints.assigning import Assignment, assign, assign_in_graph
from tapeflow._formats.checkpoints.object_graph import GRAPH_KEY, slot_of, values_of
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_uids = itertools.count(1)

# The last restoration that gave each object its values, by the object's id.
_restored_by: dict[int, int] = {}


def _note_restored(trackable: Trackable, uid: int) -> None:
    if id(trackable) not in _restored_by:
        weakref.finalize(trackable, _restored_by.pop, id(trackable)).atexit = False
    _restored_by[id(trackable)] = uid


def read_nodes(reader: BundleReader) -> list[Message]:
    """Returns the nodes of a bundle's TrackableObjectGraph, whose references are all valid."""
    nodes = []
    try:
        if reader.dtype(GRAPH_KEY) is dtypes.string and reader.shape(GRAPH_KEY) == ():
            data = reader.read(GRAPH_KEY).item()
            nodes = list(messages.checkpoint.TrackableObjectGraph.FromString(data).nodes)
    except DecodeError:
        pass
    ids = [child.node_id for node in nodes for child in node.children]
    for slot in (slot for node in nodes for slot in node.slot_variables):
        ids += slot.original_variable_node_id, slot.slot_variable_node_id
    if not nodes or not all(0 <= node_id < len(nodes) for node_id in ids):
        raise errors.DataLossError(None, None, f"The object graph in {reader.prefix} is damaged.")
    return nodes


def restore_nodes(reader: BundleReader, objects: Mapping[int, Trackable]) -> Restoration:
    """Gives each object the values of the node with that id. Children are not followed."""
    restoration = Restoration(reader)
    saved = range(len(restoration.nodes))
    restoration.bind([pair for pair in objects.items() if pair[0] in saved], children=None)
    return restoration


class Position(NamedTuple):
    """A node of a checkpoint, as an optimizer's `_create_or_restore_slot_variable` is given it."""

    restoration: Restoration
    node_id: int

    def restore(self, trackable: Trackable) -> None:
        self.restoration.bind([(self.node_id, trackable)])

    @property
    def restore_uid(self) -> int:
        return self.restoration.uid

    def is_simple_variable(self) -> bool:
        node = self.restoration.nodes[self.node_id]
        return [saved.name for saved in node.attributes] == [VARIABLE_VALUE] and not node.children

    def value_tensors(self) -> dict[str, Tensor]:
        reader, node = self.restoration.reader, self.restoration.nodes[self.node_id]
        return {saved.name: reader.tensor(saved.checkpoint_key) for saved in node.attributes}


class Restoration:
    """One reading of a checkpoint. Objects that wait for children keep it, and its files, alive."""

    def __init__(self, reader: BundleReader, with_slots: bool = True) -> None:
        self.reader, self.nodes = reader, read_nodes(reader)
        self.uid = next(_uids)
        self.matched: set[int] = set()
        self.objects: weakref.WeakValueDictionary[int, Trackable] = weakref.WeakValueDictionary()
        self.unused: dict[int, list[str]] = {}  # the values that a matched object did not take
        owners = enumerate(self.nodes if with_slots else ())
        self._slots = [(owner, slot) for owner, node in owners for slot in node.slot_variables]

    def bind(
        self,
        pairs: Iterable[tuple[int, Trackable]],
        children: Callable[[Trackable], Mapping[str, Trackable]] | None = children_of,
        staged: bool = False,
    ) -> None:
        """Restores nodes into objects, and their children into the objects' of the same name.

        A failure leaves the objects as they were, and nothing waiting. If `staged`, the
        values are assigned by ops of the function being traced.
        """
        pending = collections.deque(pairs)
        found: dict[int, Trackable] = {}
        missing: list[tuple[Trackable, Message]] = []
        while pending:
            node_id, trackable = pending.popleft()
            references: Iterable[Message] = ()
            if node_id in found or node_id in self.matched:
                self._check_same(node_id, found.get(node_id, self.objects.get(node_id)), trackable)
            else:
                found[node_id] = trackable
                references = self.nodes[node_id].children if children else ()
            own: Mapping[str, Trackable] = children(trackable) if children and references else {}
            for reference in references:
                if reference.local_name in own:
                    pending.append((reference.node_id, own[reference.local_name]))
                else:
                    missing.append((trackable, reference))
            if children and not pending:
                pending += self._existing_slots(collections.ChainMap(found, self.objects))
        self._assign(found, assign_in_graph if staged else assign)
        for parent, reference in missing:
            parent._await_child(reference.local_name, Position(self, reference.node_id).restore)
        if children:
            self._offer_slots()

    def _assign(self, found: Mapping[int, Trackable], how: Callable[..., None]) -> None:
        keys = {node_id: self._keys(node_id, trackable) for node_id, trackable in found.items()}
        # A restoration that was kept waiting does not undo a later one.
        due = [
            n for n, own in keys.items() if own and _restored_by.get(id(found[n]), 0) <= self.uid
        ]
        how(self.reader, [Assignment(found[node_id], keys[node_id]) for node_id in due])
        for node_id in due:
            _note_restored(found[node_id], self.uid)
        self.matched.update(found)
        self.objects.update(found)
        for node_id, own in keys.items():
            saved = [attribute.name for attribute in self.nodes[node_id].attributes]
            if unused := [name for name in saved if not any(n.startswith(name) for n in own)]:
                self.unused[node_id] = unused
                if not own and values_of(found[node_id]):
                    self._warn(node_id, f"does not suit the {type(found[node_id]).__name__} there")

    def _keys(self, node_id: int, trackable: Trackable) -> dict[str, str]:
        """Returns where an object's values are, or nothing if the node has none of them."""
        saved = {item.name: item.checkpoint_key for item in self.nodes[node_id].attributes}
        names = values_of(trackable) if saved else ()
        keys = {}
        for name in names:
            # One attribute may stand for several tensors, whose names continue its own.
            stem = name if name in saved else next(filter(name.startswith, saved), None)
            if stem is not None:
                keys[name] = saved[stem] + name[len(stem) :]
        if keys and len(keys) < len(names):
            message = (
                f"{self.reader.prefix} has the values {sorted(keys)} for a "
                f"{type(trackable).__name__}, which needs {sorted(names)}."
            )
            raise errors.NotFoundError(None, None, message)
        return keys

    def _check_same(self, node_id: int, first: Any, second: Trackable) -> None:
        if self.nodes[node_id].attributes and unwrapped(first) is not unwrapped(second):
            self._warn(node_id, "was one object, but is now two, and only the first is restored")

    def _warn(self, node_id: int, problem: str) -> None:
        from tapeflow._core import logs

        key = self.nodes[node_id].attributes[0].checkpoint_key
        logs.warning("%s in the checkpoint %s %s.", key, self.reader.prefix, problem)

    def _ready_slots(self, known: Mapping[int, Any]) -> list[tuple[Any, Any, Message]]:
        """Returns each slot that is not restored, but whose optimizer and variable are known."""
        return [
            (known[owner], known[slot.original_variable_node_id], slot)
            for owner, slot in self._slots
            if owner in known
            and slot.original_variable_node_id in known
            and slot.slot_variable_node_id not in known
        ]

    def _existing_slots(self, known: Mapping[int, Any]) -> list[tuple[int, Trackable]]:
        return [
            (slot.slot_variable_node_id, existing)
            for optimizer, variable, slot in self._ready_slots(known)
            if (existing := slot_of(optimizer, variable, slot.slot_name)) is not None
        ]

    def _offer_slots(self) -> None:
        """Lets optimizers make the slots that they lack, or keep the positions until they do."""
        ready = self._ready_slots(self.objects)
        offered = {id(slot) for *_, slot in ready}
        self._slots = [entry for entry in self._slots if id(entry[1]) not in offered]
        for optimizer, variable, slot in ready:
            if hasattr(optimizer, "_create_or_restore_slot_variable"):
                optimizer._create_or_restore_slot_variable(
                    slot_variable_position=Position(self, slot.slot_variable_node_id),
                    slot_name=slot.slot_name,
                    variable=variable,
                )
