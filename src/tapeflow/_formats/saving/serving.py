"""The graph that a Session runs: variables, signatures, an init op and a saver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, nest
from tapeflow._core.dtypes import DType, string
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import on_host
from tapeflow._core.tensor import Tensor
from tapeflow._formats.checkpoints.object_graph import GRAPH_KEY, values_of
from tapeflow._formats.exporting.functions import Writer
from tapeflow._formats.exporting.nodes import Ref
from tapeflow._formats.saving import structures
from tapeflow._formats.saving.binding import Binder
from tapeflow._formats.saving.objects import Objects, owns_resource, variable_of
from tapeflow._formats.saving.traces import Trace
from tapeflow._ops import resources
from tapeflow._protos import tensors
from tapeflow._protos.messages import Message

INIT_OP_KEY = "__saved_model_init_op"


class ServingGraph:
    """Fills a MetaGraphDef. Its nodes stand for the objects, and call the functions."""

    def __init__(self, objects: Objects, binder: Binder, meta_graph: Message) -> None:
        self._objects, self._binder, self._meta_graph = objects, binder, meta_graph
        self._writer = Writer(meta_graph.graph_def.node, binder.library)
        self._refs: dict[int, Ref] = {}  # what a function gets for each node that it is bound to
        self._variables: dict[int, tuple[Ref, Ref]] = {}  # a handle, and a read of it
        self._paths: dict[int, Ref] = {}  # the variable that holds an asset's path
        self._setting_paths: list[str] = []
        for node_id, node in enumerate(objects.graph.nodes):
            if (variable := variable_of(node)) is not None:
                name = variable.name.partition(":")[0]
                self._refs[node_id] = handle = self._variable(name, variable.dtype, variable.shape)
                read = self._read(handle, variable.dtype, f"{handle.text}/Read/ReadVariableOp")
                self._variables[node_id] = handle, read

    def _variable(self, name: str, dtype: DType, shape: TensorShape) -> Ref:
        (handle,) = self._writer.apply(
            resources.handle_op, [], {"dtype": dtype, "shape": shape}, name
        )
        self._writer.nodes[-1].attr["shared_name"].s = handle.text.encode()
        return handle

    def _read(self, handle: Ref, dtype: DType, name: str = "", after: Sequence[str] = ()) -> Ref:
        (value,) = self._writer.apply(resources.read_op, [handle], {"dtype": dtype}, name)
        self._wait_for(after)
        return value

    def _assign(self, handle: Ref, value: Ref) -> str:
        self._writer.apply(resources.assign_op, [handle, value], {})
        return self._writer.nodes[-1].name

    def _wait_for(self, names: Sequence[str]) -> str:
        """Gives the last node control inputs, and returns its name."""
        self._writer.nodes[-1].input.extend(f"^{name}" for name in names)
        return self._writer.nodes[-1].name

    def _group(self, name: str, members: Sequence[str]) -> str:
        self._writer.add("NoOp", name, ())
        return self._wait_for(members)

    def add_asset(self, node_id: int, filename: str) -> None:
        """A loader feeds the path to the init op, which keeps it in a variable."""
        fed = self._writer.placeholder("asset_path_initializer", string, ())
        self._paths[node_id] = self._variable("asset_path", string, TensorShape(()))
        self._setting_paths.append(self._assign(self._paths[node_id], fed))
        self._meta_graph.asset_file_def.add(filename=filename, tensor_info={"name": _name(fed)})

    def add_constants(self) -> None:
        for node_id in self._binder.constants:
            saved = self._meta_graph.object_graph_def.nodes[node_id]
            saved.constant.operation = self._supplied(node_id).text

    def _supplied(self, node_id: int, after: Sequence[str] = ()) -> Ref:
        if node_id in self._paths:
            return self._read(self._paths[node_id], string, after=after)
        if node_id in self._refs:
            return self._refs[node_id]
        if node_id in self._binder.constants:
            value = self._binder.constants[node_id]
            return self._refs.setdefault(node_id, self._writer.constant(value._array, value.dtype))
        _, body, node_ids = self._binder.bind(
            self._objects.resource_trace(node_id, "_create_resource")
        )
        for tensor, other in zip(body.inputs, node_ids):
            self._writer.bind(tensor, self._supplied(other).text)
        first = len(self._writer.nodes)
        self._writer.write_in_order(body.nodes)
        share_by_name(self._writer.nodes[first:], f"resource_{node_id}")
        return self._refs.setdefault(node_id, self._writer.ref(body.outputs[0]))

    def _call(self, trace: Trace, arguments: Sequence[Ref], after: Sequence[str] = ()) -> list[Ref]:
        definition, _, node_ids = self._binder.bind(trace)
        captures = [self._supplied(node_id, after) for node_id in node_ids]
        return self._writer.call(definition, [*arguments, *captures])

    def add_signature(self, key: str, trace: Trace) -> None:
        signature, arguments = self._meta_graph.signature_def[key], []
        signature.method_name = "tensorflow/serving/predict"
        for name, tensor in zip(trace.keywords, trace.body.inputs):
            if name in trace.defaults:
                default = on_host(trace.defaults[name])
                signature.defaults[name].CopyFrom(tensors.write_tensor(default))
                value = self._writer.constant(default._array, default.dtype)
                attrs = {"dtype": ("type", tensor.dtype), "shape": ("shape", tensor.shape)}
                node = self._writer.add("PlaceholderWithDefault", f"{key}_{name}", [value], **attrs)
                arguments.append(Ref(node.name, tensor.dtype))
            else:
                arguments.append(
                    self._writer.placeholder(f"{key}_{name}", tensor.dtype, tensor.shape)
                )
            _describe(signature.inputs[name], tensor, iter(arguments[-1:]))
        outputs = iter(self._call(trace, arguments))
        for name in sorted(trace.results):
            _describe(signature.outputs[name], trace.results[name], outputs)

    def add_init_op(self) -> None:
        steps = list(self._setting_paths)
        for node_id, node in enumerate(self._objects.graph.nodes):
            if owns_resource(node):
                self._call(
                    self._objects.resource_trace(node_id, "_initialize"), [], self._setting_paths
                )
                steps.append(self._writer.nodes[-1].name)
        name = self._group("NoOp", steps)
        self._meta_graph.collection_def["saved_model_main_op"].node_list.value.append(name)
        info = self._meta_graph.signature_def[INIT_OP_KEY].outputs[INIT_OP_KEY]
        info.name, info.tensor_shape.unknown_rank = name, True

    def add_saver(self, object_graph: bytes) -> None:
        graph, writer = self._objects.graph, self._writer
        saved: dict[str, Ref] = {}
        for node_id, (_, read) in self._variables.items():
            saved |= {graph.key(node_id, name): read for name in values_of(graph.nodes[node_id])}
        keys = {}
        for node_id, (save, _) in self._objects.saveables.items():
            keys[node_id] = [graph.key(node_id, name) for name in sorted(save.results)]
            saved.update(zip(keys[node_id], self._call(save, [])))
        saved[GRAPH_KEY] = writer.constant(np.array(object_graph, object), string)
        filename = writer.placeholder("saver_filename", string, ())
        names = writer.constant(np.array([key.encode() for key in saved], object), string)
        slices = writer.constant(np.array([b""] * len(saved), object), string)
        inputs, types = [filename, names, slices], ("list(type)", [x.dtype for x in saved.values()])
        saving = writer.add("SaveV2", "save/SaveV2", [*inputs, *saved.values()], dtypes=types)
        done = writer.identity(filename, "save/control_dependency")
        self._wait_for([saving.name])
        restoring = writer.add("RestoreV2", "save/RestoreV2", inputs, dtypes=types)
        read_back = {
            key: writer.output(restoring, "tensors", ref.dtype, index)
            for index, (key, ref) in enumerate(saved.items())
        }
        steps = [
            self._assign(handle, read_back[graph.key(node_id, name)])
            for node_id, (handle, _) in self._variables.items()
            for name in values_of(graph.nodes[node_id])
        ]
        for node_id, (_, restore) in self._objects.saveables.items():
            self._call(restore, [read_back[key] for key in keys[node_id]])
            steps.append(writer.nodes[-1].name)
        saver = self._meta_graph.saver_def
        saver.filename_tensor_name, saver.save_tensor_name = _name(filename), _name(done)
        saver.restore_op_name, saver.version = self._group("save/restore_all", steps), saver.V2


def share_by_name(nodes: Sequence[Message], stem: str) -> None:
    """In TensorFlow, an unnamed resource belongs to one kernel, which a later run may not use."""
    for index, node in enumerate(nodes):
        if "shared_name" in node.attr and not node.attr["shared_name"].s:
            node.attr["shared_name"].s = f"{stem}_{index}".encode()


def _name(ref: Ref) -> str:
    return ref.text if ":" in ref.text else f"{ref.text}:0"


def _describe(info: Message, value: Any, refs: Any) -> None:
    """Fills in a TensorInfo, taking a name from `refs` for each of the value's tensors."""
    if isinstance(value, Tensor):
        info.name = _name(next(refs))
    elif type(value).__name__ == "SparseTensor":
        sparse = info.coo_sparse
        names = [_name(next(refs)) for _ in range(3)]
        sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name = (
            names
        )
    else:
        info.composite_tensor.type_spec.CopyFrom(structures.encode_spec(value._type_spec))
        for part in nest.flatten(value, expand_composites=True):
            _describe(info.composite_tensor.components.add(), part, refs)
        return
    info.dtype = int(dtypes.as_dtype(value.dtype))
    info.tensor_shape.CopyFrom(tensors.write_shape(value.shape))
