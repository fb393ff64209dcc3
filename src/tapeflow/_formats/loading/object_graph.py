"""Rebuilds the objects of a TensorFlow 2 model, and gives them their saved values."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import errors, nest
from tapeflow._core.conversion import as_tensor
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import VARIABLE_VALUE
from tapeflow._formats.checkpoints import restoring
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.importing.nodes import base_dtype
from tapeflow._formats.importing.program import Program
from tapeflow._formats.loading import files, objects, traces
from tapeflow._formats.loading.functions import RestoredFunction, SavedTrace
from tapeflow._formats.loading.objects import RestoredResource, _SignatureMap
from tapeflow._formats.saving.assets import Asset
from tapeflow._ops.variables import Variable
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

MOST_ITEMS = 1 << 24  # of a list, whose gaps take no room in the file

_CONTAINERS = {
    "trackable_list_wrapper": list,
    "trackable_tuple_wrapper": list,
    "trackable_dict_wrapper": dict,
    "signature_map": _SignatureMap,
}


class Loader:
    """`objects` has an object for each node. `reader` is None if no values are to be read."""

    def __init__(
        self, folder: str, meta_graph: Message, reader: BundleReader | None, partly: bool
    ) -> None:
        """With `partly`, a variable that the checkpoint lacks is left without a value."""
        self._folder, self._meta_graph, self._reader = folder, meta_graph, reader
        self._partly = partly or reader is None
        self._nodes = list(meta_graph.object_graph_def.nodes)
        self._program = Program(
            meta_graph.graph_def, None, meta_graph.meta_info_def.stripped_op_list
        )
        self._traces: dict[str, SavedTrace] = {}
        self._check_ids()
        self._names = {c.node_id: c.local_name for node in self._nodes[::-1] for c in node.children}
        self._checkpoint = [] if reader is None else restoring.read_nodes(reader)
        self._places = self._checkpoint_places()
        self.objects = [self._made(number, node) for number, node in enumerate(self._nodes)]
        for node, parent in zip(self._nodes, self.objects):
            self._adopt(node, parent)
        for saved in meta_graph.graph_def.library.registered_gradients:
            gradient = functools.partial(self._gradient, saved.gradient_func)
            self._program.gradients[saved.registered_op_type] = gradient
        self._start_resources()

    def _check_ids(self) -> None:
        ids = [0]
        for node in self._nodes:
            ids += [child.node_id for child in node.children]
            for slot in node.slot_variables:
                ids += slot.original_variable_node_id, slot.slot_variable_node_id
            for saver in node.saveable_objects.values():
                ids += saver.save_function, saver.restore_function
        for function in self._meta_graph.object_graph_def.concrete_functions.values():
            ids += function.bound_inputs
        if min(ids) < 0 or max(ids) >= len(self._nodes):
            raise self._damage("it refers to an object that it does not have")

    def _damage(self, problem: str) -> errors.OpError:
        message = f"The SavedModel in {self._folder} is damaged: {problem}."
        return errors.DataLossError(None, None, message)

    def _checkpoint_places(self) -> dict[int, int]:
        """Matches the nodes with the checkpoint's, by the names that lead to them."""
        places = {0: 0} if self._checkpoint else {}
        reached = list(places)
        for number in reached:  # which grows meanwhile
            saved = {c.local_name: c.node_id for c in self._checkpoint[places[number]].children}
            for child in self._nodes[number].children:
                if child.node_id not in places and child.local_name in saved:
                    places[child.node_id] = saved[child.local_name]
                    reached.append(child.node_id)
        for number in reached:
            slots = {
                (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
                for slot in self._checkpoint[places[number]].slot_variables
            }
            for slot in self._nodes[number].slot_variables:
                key = places.get(slot.original_variable_node_id), slot.slot_name
                if key in slots:
                    places[slot.slot_variable_node_id] = slots[key]
        return places

    def _made(self, number: int, node: Message) -> Any:
        kind = node.WhichOneof("kind")
        if node.registered_saver:
            message = (
                f"{self._folder} needs the Python code of the saver {node.registered_saver!r}."
            )
            raise errors.UnimplementedError(None, None, message)
        match kind:
            case "variable":
                return self._variable(number, node.variable)
            case "function":
                saved = list(map(self._trace, node.function.concrete_functions))
                name = self._names.get(number, "function")
                return RestoredFunction(name, node.function.function_spec, saved)
            case "bare_concrete_function":
                bare = node.bare_concrete_function
                flat = list(bare.argument_keywords), bare.allowed_positional_arguments
                return self._trace(bare.concrete_function_name).concrete(bare.function_spec, *flat)
            case "constant":
                return self._program.run({}, [node.constant.operation])[0]
            case "asset":
                return self._asset(node.asset.asset_file_def_index)
            case "captured_tensor":
                return None
            case None if not node.registered_name:
                raise self._damage(f"its object {number} is of no kind")
        if node.user_object.identifier in _CONTAINERS:
            return _CONTAINERS[node.user_object.identifier]()
        is_callable = any(child.local_name == "__call__" for child in node.children)
        traits = is_callable, bool(node.slot_variables), tuple(sorted(node.saveable_objects))
        return objects.object_class(kind == "resource", *traits)()

    def _variable(self, number: int, proto: Message) -> Variable:
        dtype, shape = base_dtype(proto.dtype), tensors.read_shape(proto.shape)
        options = {
            "name": proto.name or None,
            "trainable": proto.trainable,
            "synchronization": proto.synchronization,
            "aggregation": proto.aggregation,
        }
        saved = self._checkpoint[self._places[number]].attributes if number in self._places else ()
        key = next((x.checkpoint_key for x in saved if x.name == VARIABLE_VALUE), None)
        if key is None or self._reader is None:
            if not self._partly:
                raise self._damage(f"its checkpoint has no value for the variable {proto.name!r}")
            return traces.unassigned_variable(dtype, shape, **options)
        value = self._reader.tensor(key)
        if value.dtype is not dtype or not shape.is_compatible_with(value.shape):
            raise self._damage(
                f"the variable {proto.name!r} is {dtype.name} {shape}, but its checkpoint has "
                f"{value.dtype.name} {value.shape}"
            )
        return Variable(value, shape=shape, **options)

    def _asset(self, index: int) -> Any:
        assets = files.assets_of(self._meta_graph)
        if not 0 <= index < len(assets):
            raise self._damage("it refers to an asset that it does not list")
        return Asset(files.asset_path(self._folder, assets[index].filename))

    def _trace(self, name: str) -> SavedTrace:
        saved = self._meta_graph.object_graph_def.concrete_functions
        if name not in saved or name not in self._program.definitions:
            raise self._damage(f"it lacks the function {name!r}")
        if name not in self._traces:
            self._traces[name] = SavedTrace(self._program, name, saved[name], self._captured)
        return self._traces[name]

    def _captured(self, number: int) -> Tensor:
        found = self.objects[number]
        if isinstance(found, Variable):
            return found._handle_to_read()
        return found.resource_handle if isinstance(found, RestoredResource) else as_tensor(found)

    def _gradient(
        self, name: str, grads: Sequence[Tensor], forward: Callable[[str], Tensor]
    ) -> Any:
        def capture(number: int) -> Tensor:
            node = self._nodes[number]
            is_forward = node.HasField("captured_tensor")
            return forward(node.captured_tensor.name) if is_forward else self._captured(number)

        return nest.flatten(self._trace(name).run(grads, capture))

    def _adopt(self, node: Message, parent: Any) -> None:
        children = {child.local_name: self.objects[child.node_id] for child in node.children}
        if type(parent) is list:
            items = {int(name): child for name, child in children.items() if name.isdecimal()}
            if max(items, default=0) >= MOST_ITEMS:
                raise self._damage(f"a list is longer than the limit of {MOST_ITEMS} items")
            parent += map(items.get, range(max(items, default=-1) + 1))
        elif type(parent) is dict:
            parent.update(children)
        elif type(parent) is _SignatureMap:
            parent._signatures.update(children)
        elif isinstance(parent, objects._UserObject):
            vars(parent).update(children)
            for slot in node.slot_variables:
                ids = slot.original_variable_node_id, slot.slot_variable_node_id
                original, kept = (self.objects[number] for number in ids)
                slots = vars(parent).setdefault("_slots", objects.Slots())
                slots.setdefault(slot.slot_name, {})[id(original)] = kept
            if node.saveable_objects:
                savers = {
                    name: (self.objects[saver.save_function], self.objects[saver.restore_function])
                    for name, saver in sorted(node.saveable_objects.items())
                }
                vars(parent)["_savers"] = types.MappingProxyType(savers)

    def _start_resources(self) -> None:
        """Makes, restores and fills the tables, but for those that need an op which we lack."""
        started = []
        for node, found in zip(self._nodes, self.objects):
            if isinstance(found, RestoredResource):
                steps = [self._method(node, name) for name in ("_create_resource", "_initialize")]
                try:
                    for step in steps:
                        self._program.require(step.name)
                except errors.NotFoundError as error:
                    found._obstacle = error
                    continue
                with executing_on(None):  # a table lives on the host
                    found._resource_handle = steps[0].run([])
                # Saving the model again must find the op that makes the resource, not its result.
                steps[0].program = self._program.without_sharing()
                started.append(steps[1])
        stored = {
            place: self.objects[number]
            for number, place in self._places.items()
            if self._nodes[number].saveable_objects
            and isinstance(self.objects[number], objects._WithValues)
            and not getattr(self.objects[number], "_obstacle", None)
        }
        if stored and self._reader is not None:
            restoring.restore_nodes(self._reader, stored)
        for initializer in started:
            initializer.run([])

    def _method(self, node: Message, name: str) -> SavedTrace:
        for child in (self._nodes[x.node_id] for x in node.children if x.local_name == name):
            names = child.function.concrete_functions
            return self._trace(
                names[0] if names else child.bare_concrete_function.concrete_function_name
            )
        raise self._damage(f"a resource has no `{name}`")

    def aliased_functions(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for name, alias in sorted(self._meta_graph.meta_info_def.function_aliases.items()):
            spec = messages.saved_objects.FunctionSpec()
            found.setdefault(alias, []).append(self._trace(name).concrete(spec))
        return found
