"""`tf.saved_model.save`."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from tapeflow._core import errors, logs
from tapeflow._core.state import init_scope, inside_function, on_host, thread
from tapeflow._core.trackable import Trackable
from tapeflow._core.version import TENSORFLOW_VERSION, VERSION
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.object_graph import ObjectGraph
from tapeflow._formats.checkpoints.writing import replace_file
from tapeflow._formats.exporting import op_defs
from tapeflow._formats.exporting.graphs import VERSIONS
from tapeflow._formats.exporting.nodes import Names
from tapeflow._formats.filesystems import Path
from tapeflow._formats.saving import options as saving_options
from tapeflow._formats.saving.assets import Asset
from tapeflow._formats.saving.binding import Binder
from tapeflow._formats.saving.objects import Objects, identifier_of, owns_resource, variable_of
from tapeflow._formats.saving.options import SaveOptions, VariablePolicy
from tapeflow._formats.saving.publishing import MODEL_FILE, publishing
from tapeflow._formats.saving.serving import ServingGraph, share_by_name
from tapeflow._formats.saving.signatures import is_concrete, is_polymorphic
from tapeflow._formats.saving.traces import Trace, function_spec
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

_MOST_BYTES = 2**31 - 1  # of any protocol buffer


def save(obj: Any, export_dir: Path, signatures: Any = None, options: Any = None) -> None:
    """Writes `obj`, with the variables, tables, assets and tf.functions that it tracks.

    Args:
        signatures: what a server may call. It is a concrete function, a tf.function with an input
            signature, or a dictionary of those. If it is None and `obj` has exactly one such
            function, that one is used.
        options: a `SaveOptions`.
    """
    if inside_function():
        raise AssertionError("tf.saved_model.save cannot run inside a tf.function.")
    if not isinstance(obj, Trackable):
        raise ValueError(
            f"tf.saved_model.save needs a Trackable, such as a tf.Module, but got {obj!r}."
        )
    with init_scope():
        thread.role = None  # until the end of this block
        with _with_plain_variables(obj):
            model = _Model(Objects(obj, signatures), options or SaveOptions())
        with publishing(os.fsdecode(export_dir)) as folder:
            model.write(folder)


def _with_plain_variables(root: Trackable) -> contextlib.AbstractContextManager[None]:
    """A model holds one copy of a strategy's variable, so its functions must use only that."""
    variables = map(variable_of, ObjectGraph(root).nodes)
    found: Any = next((x for x in variables if x is not None and x._is_replicated), None)
    return contextlib.nullcontext() if found is None else found._exporting()


class _Model:
    """A SavedModel in memory. It holds the variables themselves, and reads them as it writes."""

    def __init__(self, objects: Objects, options: SaveOptions) -> None:
        self._objects, self._options = objects, options
        self._proto = messages.meta_graph.SavedModel(saved_model_schema_version=1)
        self._meta_graph = meta_graph = self._proto.meta_graphs.add(
            graph_def={"versions": VERSIONS}
        )
        self._assets: dict[str, str] = {}  # a file's name in the model, by its path now
        self._asset_names = Names()
        self._nodes = meta_graph.object_graph_def.nodes
        for edges in objects.graph.edges:
            self._nodes.add(children=[{"local_name": k, "node_id": n} for k, n in edges.items()])
        self._binder = Binder(objects, meta_graph, options.experimental_custom_gradients)
        self._serving = serving = ServingGraph(objects, self._binder, meta_graph)
        for node_id, node in enumerate(objects.graph.nodes):
            self._describe(node_id, node)
        for node_id, (saving, restoring) in objects.saveables.items():
            entry = self._nodes[node_id].saveable_objects[".TENSORS"]
            entry.save_function, entry.restore_function = len(self._nodes), len(self._nodes) + 1
            for trace, saved in (saving, self._nodes.add()), (restoring, self._nodes.add()):
                self._describe_trace(trace, saved)
        for key, trace in sorted(objects.signatures.traces.items()):
            serving.add_signature(key, trace)
        serving.add_init_op()
        if not options.experimental_skip_saver:
            serving.add_saver(objects.graph.serialize()[0].SerializeToString())
        self._add_aliases()
        serving.add_constants()
        self._finish()

    def _describe(self, node_id: int, node: Any) -> None:
        saved = self._nodes[node_id]
        if (variable := variable_of(node)) is not None:
            self._describe_variable(variable, saved.variable)
        elif isinstance(node, Asset):
            saved.asset.asset_file_def_index = len(self._meta_graph.asset_file_def)
            self._serving.add_asset(node_id, self._asset_name(node))
        elif isinstance(node, Trace) or is_concrete(node):
            self._describe_trace(self._objects.trace_of(node), saved)
        elif is_polymorphic(node):
            traces = self._objects.traces_of(node)
            if not traces:
                logs.get_logger().warning(
                    "The function %r has no trace that can be saved, so it cannot be called after "
                    "loading. Call it with tensors first, or give it an input_signature.",
                    self._objects.graph.paths[node_id],
                )
            saved.function.concrete_functions.extend(map(self._name, traces))
            spec = function_spec(node._signature, node.input_signature)
            saved.function.function_spec.CopyFrom(spec)
        elif owns_resource(node):
            saved.resource.device = getattr(node, "_resource_device", "")
            creator = self._binder.bind(self._objects.resource_trace(node_id, "_create_resource"))
            share_by_name(creator.definition.node_def, creator.definition.signature.name.strip("_"))
        else:
            saved.user_object.identifier = identifier_of(node)
            saved.user_object.version.producer = saved.user_object.version.min_consumer = 1

    def _describe_variable(self, variable: Any, saved: Message) -> None:
        saved.dtype, saved.trainable = int(variable.dtype), variable.trainable
        saved.shape.CopyFrom(tensors.write_shape(variable.shape))
        saved.name = variable.name.removesuffix(":0")
        saved.synchronization = variable.synchronization.value
        saved.aggregation = variable.aggregation.value
        if self._options.experimental_variable_policy is not VariablePolicy.NONE:
            saved.device = variable.device

    def _describe_trace(self, trace: Trace, saved: Message) -> None:
        bare = saved.bare_concrete_function
        bare.concrete_function_name = self._name(trace)
        bare.argument_keywords.extend(trace.keywords)
        bare.allowed_positional_arguments = trace.positional
        if trace.signature is not None:
            bare.function_spec.CopyFrom(function_spec(trace.signature))

    def _name(self, trace: Trace) -> str:
        return self._binder.bind(trace).definition.signature.name

    def _asset_name(self, asset: Asset) -> str:
        path = os.fsdecode(on_host(asset.asset_path)._array.item())
        if not gfile.exists(path) or gfile.isdir(path):
            raise errors.NotFoundError(None, None, f"The asset {path!r} is not a file.")
        if path not in self._assets:
            self._assets[path] = self._asset_names.take(os.path.basename(path))
        return self._assets[path]

    def _add_aliases(self) -> None:
        objects = self._objects
        for alias, value in self._options.function_aliases.items():
            for function in value if isinstance(value, (list, tuple)) else [value]:
                if not (is_polymorphic(function) or is_concrete(function)):
                    raise TypeError(f"The alias {alias!r} needs a tf.function, not {function!r}.")
                many = is_polymorphic(function)
                for trace in objects.traces_of(function) if many else [objects.trace_of(function)]:
                    self._meta_graph.meta_info_def.function_aliases[self._name(trace)] = alias

    def _finish(self) -> None:
        graph, info, options = (
            self._meta_graph.graph_def,
            self._meta_graph.meta_info_def,
            self._options,
        )
        nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
        if options.namespace_whitelist is not None:
            saving_options.check_namespaces(nodes, options.namespace_whitelist)
        if options.experimental_debug_stripper:
            saving_options.strip_debugging(nodes)
        op_defs.strip_defaults(nodes)
        info.tags.extend(["serve", *(options.extra_tags or ())])
        info.tensorflow_version, info.stripped_default_attrs = TENSORFLOW_VERSION, True
        info.tensorflow_git_version = f"tapeflow-{VERSION}"

    def write(self, folder: str) -> None:
        if self._proto.ByteSize() > _MOST_BYTES:
            raise ValueError("A model's graphs and constants must fit in 2 GB. Use variables.")
        self._objects.graph.write(gfile.join(folder, "variables", "variables"))
        for path, name in self._assets.items():
            gfile.makedirs(gfile.join(folder, "assets"))
            gfile.copy(path, gfile.join(folder, "assets", name))
        replace_file(
            gfile.join(folder, MODEL_FILE), self._proto.SerializeToString(deterministic=True)
        )
