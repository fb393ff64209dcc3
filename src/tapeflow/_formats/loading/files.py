"""The files of a SavedModel's folder."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from tapeflow._core import errors
from tapeflow._formats import gfile
from tapeflow._formats.filesystems import Path, open_binary
from tapeflow._formats.loading import constants
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

MOST_BYTES = 2**31 - 1  # of one message, which is protobuf's own limit


def _model_file(folder: str) -> str | None:
    names = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT
    return next(filter(gfile.exists, (gfile.join(folder, name) for name in names)), None)


def contains_saved_model(export_dir: Path) -> bool:
    """Says whether a folder has the file that describes a SavedModel, without reading it."""
    return _model_file(os.fsdecode(export_dir)) is not None


def read_message(kind: Any, path: str) -> Message:
    """Reads a binary file, or text from one named *.pbtxt. Raises OSError if it is damaged."""
    if gfile.stat(path).length > MOST_BYTES:
        raise OSError(f"{path} is larger than the limit of {MOST_BYTES} bytes.")
    with open_binary(path, "rb") as file:
        data = file.read()
    try:
        return _from_text(kind, data) if path.endswith(".pbtxt") else kind.FromString(data)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise OSError(f"{path} is damaged, or is not a {kind.__name__}: {error}") from None


class _TensorFlowNames:
    """Lets text name the type of an Any as TensorFlow does."""

    def FindMessageTypeByName(self, name: str) -> Any:
        return messages._pool.FindMessageTypeByName(name.replace("tensorflow.", "tapeflow.", 1))


def _from_text(kind: Any, data: bytes) -> Message:
    from google.protobuf import text_format

    names: Any = _TensorFlowNames()
    try:
        return text_format.Parse(data, kind(), descriptor_pool=names, allow_unknown_field=True)
    except text_format.ParseError as error:
        raise DecodeError(str(error)) from None


def read_meta_graphs(folder: str) -> list[Message]:
    path = _model_file(folder)
    if path is None:
        raise OSError(f"There is no SavedModel at {folder}: it has no saved_model.pb or .pbtxt.")
    graphs = list(read_message(messages.meta_graph.SavedModel, path).meta_graphs)
    if not graphs:
        raise OSError(f"{path} is damaged: it holds no graph.")
    return graphs


def with_tags(folder: str, graphs: list[Message], tags: str | Iterable[str] | None) -> Message:
    """Returns the MetaGraphDef that has exactly these tags, or with no tags the only one."""
    offered = [list(graph.meta_info_def.tags) for graph in graphs]
    if tags is None:
        if len(graphs) > 1:
            raise ValueError(f"{folder} has several graphs. Pass `tags`, one of {offered}.")
        return graphs[0]
    wanted = {tags} if isinstance(tags, str) else set(tags)
    for graph, own in zip(graphs, offered):
        if set(own) == wanted:
            return graph
    is_tf2 = graphs[0].HasField("object_graph_def")
    raise (ValueError if is_tf2 else RuntimeError)(
        f"{folder} has no graph with the tags {sorted(wanted)}, only with {offered}."
    )


def variables_prefix(folder: str) -> str:
    return gfile.join(folder, constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME)


def asset_path(folder: str, name: str) -> str:
    if posixpath.isabs(name) or ".." in name.replace("\\", "/").split("/"):
        raise ValueError(f"{folder} names the asset {name!r}, which is outside its assets folder.")
    path = gfile.join(folder, constants.ASSETS_DIRECTORY, name)
    if not gfile.exists(path):
        raise errors.NotFoundError(None, None, f"The model's asset {path} is missing.")
    return path


def assets_of(meta_graph: Message) -> list[Message]:
    """Returns the AssetFileDefs, which older models keep in a collection."""
    if meta_graph.asset_file_def or constants.ASSETS_KEY not in meta_graph.collection_def:
        return list(meta_graph.asset_file_def)
    packed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
    return [messages.parse(messages.meta_graph.AssetFileDef, item.value) for item in packed]
