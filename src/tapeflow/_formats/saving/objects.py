"""The objects of a SavedModel, and the functions that are bound to them."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.conversion import constant
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import thread
from tapeflow._core.trackable import (
    ListWrapper,
    Trackable,
    TrackableDataStructure,
    children_of,
    unwrapped,
)
from tapeflow._formats.checkpoints.object_graph import ObjectGraph, tensor_of, values_of
from tapeflow._formats.saving import structures
from tapeflow._formats.saving.signatures import is_concrete, is_polymorphic, signature_map
from tapeflow._formats.saving.traces import Trace, trace_of
from tapeflow._function.function import function
from tapeflow._ops.variables import Variable

RESOURCE_FUNCTIONS = ("_create_resource", "_initialize", "_destroy_resource")


class Saveable(NamedTuple):
    """The functions that read and restore the values of an object that is not a variable."""

    save: Trace
    restore: Trace


def variable_of(node: Any) -> Variable | None:
    """Returns a variable itself, or the one inside a library's wrapper, such as Keras's."""
    if hasattr(type(node), "_should_act_as_resource_variable") and not isinstance(node, Variable):
        node = node.value
    return node if isinstance(node, Variable) else None


def owns_resource(node: Any) -> bool:
    """A table that only wraps another has no handle of its own."""
    handle = node.resource_handle if hasattr(type(node), "resource_handle") else None
    return handle is not None and vars(node).get("_resource_handle", handle) is handle


def identifier_of(node: Any) -> str:
    if type(node).__name__ == "_SignatureMap":  # ours, or that of a model which was loaded
        return "signature_map"
    if not isinstance(node, TrackableDataStructure):
        return getattr(node, "_object_identifier", "_generic_user_object")
    kind = "dict" if isinstance(node.data, dict) else "tuple"
    return f"trackable_{'list' if isinstance(node, ListWrapper) else kind}_wrapper"


class Objects:
    """Walks all that a root tracks, and traces its functions."""

    def __init__(self, root: Trackable, signatures: Any) -> None:
        self._cache: dict[Any, Any] = {}
        self._traces: dict[int, tuple[Any, Trace]] = {}
        self._added: dict[int, dict[str, Any]] = collections.defaultdict(dict)
        attributes = children_of(root, "savedmodel", cache=self._cache)
        if (
            "signatures" in attributes
            and identifier_of(attributes["signatures"]) != "signature_map"
        ):
            raise ValueError(
                "The root's attribute `signatures` is kept for the loader to fill. Rename it, and "
                "pass signatures to tf.saved_model.save as `signatures=`."
            )
        if signatures is None:  # a Keras model offers one
            signatures = getattr(root, "_default_save_signature", None)
        self.signatures = signature_map(signatures, attributes)
        self._added[id(root)]["signatures"] = self.signatures
        # Tracing may make variables, which only a second walk is sure to find.
        first = ObjectGraph(root, self._children)
        for node in filter(is_polymorphic, first.nodes):
            self.traces_of(node)
        second = ObjectGraph(root, self._children)  # both stay, since `_added` goes by their ids
        self._adopt_slots(second)
        self.graph = ObjectGraph(root, self._children)
        self.saveables = {
            node_id: _saveable(node)
            for node_id, node in enumerate(self.graph.nodes)
            if variable_of(node) is None and _has_tensors(node)
        }

    def _children(self, parent: Trackable) -> dict[str, Trackable]:
        added = self._added[id(unwrapped(parent))]
        if is_polymorphic(parent) or is_concrete(parent):
            return added
        children = children_of(parent, "savedmodel", cache=self._cache)
        if owns_resource(parent):
            for name in RESOURCE_FUNCTIONS:
                if name not in children and name not in added:
                    added[name] = _resource_function(name, getattr(parent, name))
        # Each look at a method gives a new object around the same function.
        return {
            k: getattr(x, "_function", x) if is_polymorphic(x) else x for k, x in children.items()
        } | added

    def _adopt_slots(self, graph: ObjectGraph) -> None:
        """Makes slots their optimizer's children, since only Keras 2 could load them as slots."""
        for optimizer, slots in zip(graph.nodes, graph.slots):
            for original, name, variable in slots:
                self._added[id(optimizer)][f"_slot_{name}_{original}"] = graph.nodes[variable]

    def trace_of(self, concrete: Any) -> Trace:
        if isinstance(concrete, Trace):
            return concrete
        if id(concrete) not in self._traces:
            self._traces[id(concrete)] = concrete, trace_of(concrete)
        return self._traces[id(concrete)][1]

    def traces_of(self, polymorphic: Any) -> list[Trace]:
        """Leaves out the traces for arguments that no file can describe, such as objects."""
        loaded = getattr(polymorphic, "concrete_functions", None)
        traces = map(self.trace_of, loaded or polymorphic._list_all_concrete_functions())
        kept = [trace for trace in traces if structures.can_encode(trace.arguments)]
        if thread.role and not loaded:  # earlier traces may use every copy of a strategy's variable
            again = (
                polymorphic.get_concrete_function(*x.arguments[0], **x.arguments[1]) for x in kept
            )
            return list(dict.fromkeys(map(self.trace_of, again)))
        return kept

    def resource_trace(self, node_id: int, name: str) -> Trace:
        child = self.graph.nodes[self.graph.edges[node_id][name]]
        return self.traces_of(child)[0] if is_polymorphic(child) else self.trace_of(child)


def _resource_function(name: str, method: Callable[[], Any]) -> Any:
    def run() -> Any:
        result = method()
        return result if name == "_create_resource" else constant(1, dtypes.int32)

    run.__name__ = name.strip("_")
    return function(run, input_signature=(), autograph=False)


def _has_tensors(node: Any) -> bool:
    """The state of a Python object goes into the checkpoint, but no function can restore it."""
    return not hasattr(type(node), "deserialize") and bool(values_of(node))


def _saveable(node: Trackable) -> Saveable:
    def save() -> dict[str, Any]:
        return {name: tensor_of(value) for name, value in values_of(node).items()}

    def restore(restored_tensors: dict[str, Any]) -> None:
        node._restore_from_tensors(restored_tensors)

    saving = function(save, autograph=False).get_concrete_function()
    specs = {name: TensorSpec(None, x.dtype) for name, x in saving.structured_outputs.items()}
    restoring = function(restore, autograph=False).get_concrete_function(specs)
    return Saveable(trace_of(saving), trace_of(restoring))
