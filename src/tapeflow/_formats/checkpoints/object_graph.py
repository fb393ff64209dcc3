"""Walking trackable objects, and saving their values with the graph that says whose they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tapeflow._core.conversion import constant, convert_to_tensor
from tapeflow._core.state import init_scope, on_host
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable, children_of, unwrapped
from tapeflow._formats.checkpoints.writing import Item, write_bundle
from tapeflow._formats.filesystems import Path
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


class Slot(NamedTuple):
    """A variable that an optimizer keeps for another. Both are given by node id."""

    original: int
    name: str
    variable: int


def values_of(trackable: Trackable) -> dict[str, Any]:
    """Returns an object's own values by name, unread: see `tensor_of`."""
    try:
        return trackable._serialize_to_tensors()
    except NotImplementedError:
        return trackable._gather_saveables_for_checkpoint()


def tensor_of(value: Any) -> Tensor:
    return convert_to_tensor(value() if callable(value) else value)


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


class ObjectGraph:
    """The objects that can be reached from a root, numbered breadth first, with slots last.

    `nodes`, `edges`, `slots` and `paths` are lists by node id. Containers appear as wrappers,
    whose `data` is the container. `children` gives an object's children; for a SavedModel, pass
    one that calls `children_of(parent, "savedmodel", cache=...)`.
    """

    def __init__(
        self,
        root: Trackable,
        children: Callable[[Trackable], Mapping[str, Trackable]] = children_of,
        with_slots: bool = True,
    ) -> None:
        self.nodes: list[Trackable] = []
        self.edges: list[dict[str, int]] = []
        self.slots: list[list[Slot]] = []
        self.paths: list[str] = []
        self._ids: dict[int, int] = {}
        self._add(root, "")
        for node_id, parent in enumerate(self.nodes):  # which grows meanwhile
            path = self.paths[node_id]
            for name, child in children(parent).items():
                if not isinstance(name, str):
                    raise ValueError(
                        f"Cannot save the dictionary at {path!r}: it has something to track under "
                        f"the key {name!r}, but such a key must be a string."
                    )
                child_path = f"{path}/{_escaped(name)}" if node_id else _escaped(name)
                self.edges[node_id][name] = self._add(child, child_path)
        if with_slots:
            self._add_slots()

    def id_of(self, trackable: Any) -> int | None:
        return self._ids.get(id(unwrapped(trackable)))

    def _add(self, trackable: Trackable, path: str) -> int:
        node_id = self._ids.setdefault(id(unwrapped(trackable)), len(self.nodes))
        if node_id == len(self.nodes):
            self.nodes.append(trackable)
            self.edges.append({})
            self.slots.append([])
            self.paths.append(path)
        return node_id

    def _add_slots(self) -> None:
        """A slot is saved only if both its optimizer and its variable are."""
        reached: list[Any] = self.nodes.copy()
        for node_id, optimizer in enumerate(reached):
            if not hasattr(type(optimizer), "get_slot_names"):
                continue
            for name in optimizer.get_slot_names():
                suffix = f"/.OPTIMIZER_SLOT/{self.paths[node_id]}/{_escaped(name)}"
                for original, variable in enumerate(reached):
                    if (slot := slot_of(optimizer, variable, name)) is not None:
                        slot_id = self._add(slot, self.paths[original] + suffix)
                        self.slots[node_id].append(Slot(original, name, slot_id))

    def key(self, node_id: int, name: str) -> str:
        """Returns the name in the bundle of one of a node's values."""
        return f"{self.paths[node_id]}/.ATTRIBUTES/{_escaped(name)}"

    def serialize(self) -> tuple[Message, dict[str, Any]]:
        """Returns the TrackableObjectGraph, and the unread values by their names in the bundle."""
        proto, values = messages.checkpoint.TrackableObjectGraph(), {}
        for node_id, trackable in enumerate(self.nodes):
            node = proto.nodes.add()
            for name, child in self.edges[node_id].items():
                node.children.add(node_id=child, local_name=name)
            for original, name, variable in self.slots[node_id]:
                node.slot_variables.add(
                    original_variable_node_id=original,
                    slot_name=name,
                    slot_variable_node_id=variable,
                )
            own = values_of(trackable)
            values.update({self.key(node_id, name): value for name, value in own.items()})
            # A table's keys and values are one attribute, whose name starts both of theirs.
            group = getattr(type(trackable), "_attribute_name", None)
            for name in [group] if group and own else own:
                attribute = node.attributes.add(name=name, checkpoint_key=self.key(node_id, name))
                if _is_variable(own.get(name)):
                    attribute.full_name = own[name].name.removesuffix(":0")
        valued = self.ancestors({n for n, node in enumerate(proto.nodes) if node.attributes})
        for node_id, node in enumerate(proto.nodes):
            node.has_checkpoint_values.value = node_id in valued or bool(node.slot_variables)
        return proto, values

    def ancestors(self, node_ids: set[int]) -> set[int]:
        """Returns these nodes, and all from which one of them can be reached."""
        parents: list[list[int]] = [[] for _ in self.nodes]
        for parent, edges in enumerate(self.edges):
            for child in edges.values():
                parents[child].append(parent)
        found, pending = set(node_ids), list(node_ids)
        while pending:
            new = {*parents[pending.pop()]} - found
            found |= new
            pending += new
        return found

    def values(self) -> dict[str, Any]:
        """Returns all that a checkpoint holds, unread, with the graph itself."""
        proto, values = self.serialize()
        return {**values, GRAPH_KEY: lambda: constant(proto.SerializeToString())}

    def write(self, prefix: Path) -> None:
        """Saves the values at once, also in the middle of a trace, reading one at a time."""
        with init_scope():
            values = self.values().items()
            write_bundle(prefix, (Item(k, on_host(stored_form(k, v))._array) for k, v in values))


def stored_form(key: str, value: Any) -> Any:
    tensor = tensor_of(value)
    if tensor.dtype.name in ("variant", "resource"):
        raise TypeError(f"Cannot save {key}: a {tensor.dtype.name} has no stored form.")
    return tensor


def _is_variable(trackable: Any) -> bool:
    return hasattr(type(trackable), "assign")


def slot_of(optimizer: Any, variable: Any, name: str) -> Trackable | None:
    try:
        return optimizer.get_slot(variable, name) if _is_variable(variable) else None
    except (AttributeError, KeyError):
        return None
