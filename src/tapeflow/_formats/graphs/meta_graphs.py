"""MetaGraphDefs: a graph together with its collections and its saver."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from google.protobuf import message, text_format

from tapeflow._core import names
from tapeflow._core.op import REGISTRY
from tapeflow._core.version import TENSORFLOW_VERSION
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.writing import replace_file
from tapeflow._formats.exporting import op_defs
from tapeflow._formats.graphs import defaults
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.imports import import_graph_def
from tapeflow._formats.graphs.saver import Saver
from tapeflow._formats.graphs.variables import GraphVariable
from tapeflow._formats.loading import files
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_OF_VARIABLES = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
)


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Message = None,
    graph_def: Message = None,
    saver_def: Message = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    *,
    clear_devices: bool = False,
    strip_default_attrs: bool = False,
) -> Message:
    """Returns the default graph's MetaGraphDef, and writes it to `filename` if that is given."""
    graph = graph or defaults.get_default_graph()
    proto = messages.meta_graph.MetaGraphDef(
        meta_info_def=meta_info_def,
        graph_def=graph_def or graph.as_graph_def(),
        saver_def=saver_def,
    )
    info, functions = proto.meta_info_def, proto.graph_def.library.function
    nodes = [*proto.graph_def.node, *(node for x in functions for node in x.node_def)]
    info.tensorflow_version, info.stripped_default_attrs = TENSORFLOW_VERSION, strip_default_attrs
    if not info.stripped_op_list.op:
        known = {op.name: op for op in graph._op_defs.op}
        for name in sorted({node.op for node in nodes} & {*known, *REGISTRY}):
            info.stripped_op_list.op.append(known.get(name) or op_defs.op_def(REGISTRY[name]))
    if strip_default_attrs:
        op_defs.strip_defaults(nodes)
    for node in nodes if clear_devices else ():
        node.device = ""
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        if fields := _collection_fields(key, graph.get_collection(key)):
            proto.collection_def[key].CopyFrom(messages.meta_graph.CollectionDef(**fields))
    if filename:
        gfile.makedirs(os.path.dirname(os.fsdecode(filename)) or ".")
        replace_file(os.fsdecode(filename), serialized(proto, as_text))
    return proto


def serialized(proto: Message, as_text: bool) -> bytes:
    return text_format.MessageToBytes(proto) if as_text else proto.SerializeToString()


def _collection_fields(key: str, items: Sequence[Any]) -> dict[str, Any]:
    """Returns nothing for a collection of Python objects, which no file can hold."""

    def are_all(kind: Any) -> bool:
        return bool(items) and all(isinstance(item, kind) for item in items)

    if are_all(Saver) or (key in _OF_VARIABLES and are_all(GraphVariable)):
        return {"bytes_list": {"value": [item.to_proto().SerializeToString() for item in items]}}
    if items and all(hasattr(item, "graph") for item in items):
        return {"node_list": {"value": [item.name for item in items]}}
    if are_all((str, bytes)):
        return {"bytes_list": {"value": [x.encode() if isinstance(x, str) else x for x in items]}}
    kinds = {
        "int64_list": numbers.Integral,
        "float_list": numbers.Real,
        "any_list": message.Message,
    }
    return next(({field: {"value": items}} for field, kind in kinds.items() if are_all(kind)), {})


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    *,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Adds a saved graph and its collections to the default graph. Returns its saver, or None."""
    proto = meta_graph_or_file
    if not isinstance(proto, messages.meta_graph.MetaGraphDef):
        proto = _read(os.fsdecode(proto))
    return add_meta_graph(proto, clear_devices, import_scope, input_map)[0]


def add_meta_graph(
    proto: Message,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
) -> tuple[Saver | None, Callable[[str], str]]:
    """Returns the saver, and what turns a name in the file into that in the graph."""
    graph = defaults.graph_being_built("import_meta_graph")
    graph_def = proto.graph_def.__deepcopy__() if clear_devices else proto.graph_def
    for node in graph_def.node if clear_devices else ():
        node.device = ""
    with graph.as_default():
        prefix = graph.scope_for(import_scope) if import_scope else names.current_scope()
        stems = [node.name for node in graph_def.node]
        op_list = proto.meta_info_def.stripped_op_list
        made = import_graph_def(graph_def, input_map, stems, prefix, producer_op_list=op_list)
        own = {stem: operation.name for stem, operation in zip(stems, made or ())}
        restorer = _Restorer(graph, own)
        for key, collection in sorted(proto.collection_def.items()):
            graph.get_collection_ref(key).extend(restorer.items(key, collection))
        if proto.HasField("saver_def"):
            return restorer.saver(proto.saver_def), restorer.own
        variables = restorer.variables_in(GraphKeys.GLOBAL_VARIABLES, proto)
        return Saver(variables) if variables else None, restorer.own


def _read(path: str) -> Message:
    if not gfile.exists(path):
        raise OSError(f"There is no meta graph at {path}.")
    try:
        return files.read_message(messages.meta_graph.MetaGraphDef, path)
    except OSError:  # TensorFlow gives both forms the same suffix
        with gfile.GFile(path, "rb") as file:
            try:
                return files._from_text(messages.meta_graph.MetaGraphDef, file.read())
            except (ValueError, message.Error):
                raise OSError(f"{path} is damaged: it is not a MetaGraphDef.") from None


class _Restorer:
    """Makes the objects of a file's collections, given the names that its nodes have now."""

    def __init__(self, graph: Graph, renamed: Mapping[str, str]) -> None:
        self._graph, self._renamed = graph, renamed
        self._variables: dict[str, GraphVariable] = {}

    def own(self, name: str) -> str:
        stem, colon, index = name.partition(":")
        if name and stem not in self._renamed:
            raise KeyError(f"The meta graph refers to {name!r}, which is not in its graph.")
        return name and self._renamed[stem] + colon + index

    def _rename(self, proto: Message) -> Message:
        for field, value in proto.ListFields():
            if field.name.endswith("_name"):
                setattr(proto, field.name, self.own(value))
        return proto

    def saver(self, proto: Message) -> Saver:
        return Saver(saver_def=self._rename(proto.__deepcopy__()))

    def items(self, key: str, collection: Message) -> list[Any]:
        kind = collection.WhichOneof("kind")
        values = list(getattr(collection, kind).value) if kind else []
        if kind == "node_list":
            return [self._graph.as_graph_element(self.own(name)) for name in values]
        if kind == "bytes_list" and key in _OF_VARIABLES:
            return list(map(self._variable, values))
        if kind == "bytes_list" and key == GraphKeys.SAVERS:
            return [self.saver(messages.parse(messages.meta_graph.SaverDef, x)) for x in values]
        return values

    def variables_in(self, key: str, proto: Message) -> dict[str, GraphVariable]:
        """Returns them by the names that they were saved under."""
        listed = proto.collection_def[key].bytes_list.value if key in proto.collection_def else ()
        return {_parsed(x).variable_name.partition(":")[0]: self._variable(x) for x in listed}

    def _variable(self, data: bytes) -> GraphVariable:
        proto = self._rename(_parsed(data))
        if proto.variable_name not in self._variables:
            self._variables[proto.variable_name] = GraphVariable(variable_def=proto)
        return self._variables[proto.variable_name]


def _parsed(data: bytes) -> Message:
    return messages.parse(messages.variable.VariableDef, data)
