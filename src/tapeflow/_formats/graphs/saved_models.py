"""SavedModels in sessions: the loader, the builder, and the signatures that name their tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.composite import CompositeTensor
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.writing import replace_file
from tapeflow._formats.graphs import defaults, meta_graphs, variables
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.elements import Operation
from tapeflow._formats.graphs.saver import Saver
from tapeflow._formats.graphs.session import Session
from tapeflow._formats.loading import constants, files
from tapeflow._formats.loading.graph_models import INIT_SIGNATURE
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

MAIN_OP_KEY, LEGACY_INIT_OP_KEY = "saved_model_main_op", "legacy_init_op"
_SPARSE_PARTS = ("indices", "values", "dense_shape")


def load(
    sess: Session,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Message:
    """Adds the graph that has these tags to the session's, restores it, and returns its message."""
    folder, graph = os.fsdecode(export_dir), sess.graph
    try:
        meta_graph = files.with_tags(folder, files.read_meta_graphs(folder), tags)
    except ValueError as error:
        raise RuntimeError(*error.args) from None
    with graph.as_default():
        saver, own = meta_graphs.add_meta_graph(
            meta_graph, import_scope=import_scope, **saver_kwargs
        )
    if saver is not None:
        saver.restore(sess, files.variables_prefix(folder))
    feeds = {
        own(asset.tensor_info.name): files.asset_path(folder, asset.filename)
        for asset in files.assets_of(meta_graph)
    }
    sess.run([own(name.partition(":")[0]) for name in _init_ops(meta_graph)], feeds)
    return meta_graph


def _init_ops(meta_graph: Message) -> Sequence[str]:
    if INIT_SIGNATURE in meta_graph.signature_def:
        return [info.name for info in meta_graph.signature_def[INIT_SIGNATURE].outputs.values()]
    for key in MAIN_OP_KEY, LEGACY_INIT_OP_KEY:
        if key in meta_graph.collection_def:
            return meta_graph.collection_def[key].node_list.value
    return []


class Builder:
    """Writes a SavedModel of one set of variables and any number of tagged graphs."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if gfile.exists(self._folder) and gfile.listdir(self._folder):
            raise AssertionError(f"The folder {self._folder} is not empty. Export to a new one.")
        gfile.makedirs(self._folder)
        version = constants.SAVED_MODEL_SCHEMA_VERSION
        self._model = messages.meta_graph.SavedModel(saved_model_schema_version=version)
        self._assets: dict[str, str] = {}  # the name of each file's copy

    def add_meta_graph_and_variables(
        self, sess: Session, tags: Iterable[str], *args: Any, **kwargs: Any
    ) -> None:
        """As `add_meta_graph`, for the first graph, whose session's variables are saved."""
        if self._model.meta_graphs:
            raise AssertionError("The variables are saved already. Use `add_meta_graph`.")
        with sess.graph.as_default():
            self._add(sess, tags, *args, **kwargs)

    def add_meta_graph(self, tags: Iterable[str], *args: Any, **kwargs: Any) -> None:
        """Adds the default graph, with signatures, the tensors of assets, and an op to start it."""
        if not self._model.meta_graphs:
            raise AssertionError("Call `add_meta_graph_and_variables` first.")
        self._add(None, tags, *args, **kwargs)

    def _add(
        self,
        sess: Session | None,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Message] | None = None,
        assets_collection: Sequence[Any] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        start, saver = main_op or legacy_init_op, saver or Saver(allow_empty=True)
        if start is not None and not isinstance(start, Operation):
            raise TypeError(f"The main op must be an operation, not {start!r}.")
        options = {"clear_devices": clear_devices, "strip_default_attrs": strip_default_attrs}
        proto = saver.export_meta_graph(**options)
        if not saver.saver_def.save_tensor_name:
            proto.ClearField("saver_def")
        elif sess is not None:
            saver.save(sess, files.variables_prefix(self._folder), None, None, "", False, False)
        proto.meta_info_def.tags.extend(tags)
        for key, signature in (signature_def_map or {}).items():
            proto.signature_def[key].CopyFrom(signature)
        if start is not None:
            proto.collection_def[MAIN_OP_KEY].node_list.value[:] = [start.name]
        for tensor in assets_collection or ():
            proto.asset_file_def.add(tensor_info={"name": tensor.name}, filename=self._copy(tensor))
        self._model.meta_graphs.append(proto)

    def _copy(self, asset: Any) -> str:
        if asset.dtype is not dtypes.string or asset.op.type != "Const":
            raise TypeError(f"An asset must be a constant that holds a path, not {asset!r}.")
        source = os.fsdecode(asset._value.item())
        if source not in self._assets:
            name = os.path.basename(source)
            name += f"_{len(self._assets)}" if name in self._assets.values() else ""
            gfile.makedirs(folder := gfile.join(self._folder, constants.ASSETS_DIRECTORY))
            gfile.copy(source, gfile.join(folder, name))
            self._assets[source] = name
        return self._assets[source]

    def save(self, as_text: bool = False) -> bytes:
        """Writes the file that makes the folder a SavedModel, and returns its path."""
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        path = gfile.join(self._folder, name)
        replace_file(path, meta_graphs.serialized(self._model, as_text))
        return os.fsencode(path)


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
) -> None:
    """Writes a SavedModel for serving, with one signature."""
    signature = predict_signature_def(inputs, outputs)
    builder = Builder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
        session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        legacy_init_op,
        clear_devices=True,
    )
    builder.save()


def main_op() -> Operation:
    """Returns an operation that initializes the local variables and the tables."""
    parts = variables.local_variables_initializer(), variables.tables_initializer()
    return defaults.graph_being_built("main_op").group(parts, "group_deps")


def build_tensor_info(tensor: Any) -> Message:
    """Describes a dense or sparse tensor of a graph."""
    shape = tensors.write_shape(tensor.shape)
    info = messages.meta_graph.TensorInfo(dtype=int(tensor.dtype), tensor_shape=shape)
    if not isinstance(tensor, CompositeTensor):
        info.name = tensor.name
        return info
    for part in _SPARSE_PARTS:
        setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    return info


def get_tensor_from_tensor_info(
    tensor_info: Message, graph: Any = None, import_scope: str | None = None
) -> Any:
    def named(name: str) -> Any:
        name = f"{import_scope}/{name}" if import_scope else name
        return (graph or defaults.get_default_graph()).get_tensor_by_name(name)

    if not tensor_info.HasField("coo_sparse"):
        return named(tensor_info.name)
    from tapeflow._library.sparse.tensor import SparseTensor

    parts = (getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS)
    return SparseTensor(*map(named, parts))


def build_signature_def(
    inputs: Any = None, outputs: Any = None, method_name: Any = None
) -> Message:
    """Returns a SignatureDef, from dictionaries of TensorInfos."""
    return messages.meta_graph.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(method: str, *sides: Mapping[str, Any] | None) -> Message:
    infos = [
        {k: build_tensor_info(x) for k, x in (s or {}).items() if x is not None} for s in sides
    ]
    if not all(infos):
        raise ValueError(f"A signature for {method} needs both inputs and outputs.")
    return build_signature_def(infos[0], infos[1], method)


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Message:
    return _signature(constants.PREDICT_METHOD_NAME, inputs, outputs)


def regression_signature_def(examples: Any, predictions: Any) -> Message:
    return _signature(constants.REGRESS_METHOD_NAME, {"inputs": examples}, {"outputs": predictions})


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Message:
    outputs = {"classes": classes, "scores": scores}
    return _signature(constants.CLASSIFY_METHOD_NAME, {"inputs": examples}, outputs)
