"""`tf.saved_model.load`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from tapeflow._core import errors
from tapeflow._core.names import name_scope
from tapeflow._core.state import init_scope
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.filesystems import Path
from tapeflow._formats.loading import files
from tapeflow._formats.loading.object_graph import Loader
from tapeflow._protos.messages import Message


@dataclasses.dataclass
class LoadOptions:
    """How to load a SavedModel.

    Attributes:
        allow_partial_checkpoint: leave the variables that the checkpoint lacks without a value.
        experimental_io_device: a hint. Files are always read by this process.
        experimental_skip_checkpoint: leave all variables without a value.
        experimental_variable_policy: a hint. Variables go to the device in scope.
        experimental_load_function_aliases: give the model `function_aliases`, a dictionary from
            each alias to its concrete functions.
    """

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False


def load(
    export_dir: Path, tags: str | Iterable[str] | None = None, options: LoadOptions | None = None
) -> Any:
    """Returns the object saved in a folder, with its variables, functions and `signatures`.

    `tags` chooses among the graphs of a model that has several. A TensorFlow 1 model also has
    `prune`. A function is translated when it is first called, which is when any op that it needs
    and tapeflow lacks is reported.
    """
    folder, options = os.fsdecode(export_dir), options or LoadOptions()
    meta_graph = files.with_tags(folder, files.read_meta_graphs(folder), tags)
    is_tf2 = meta_graph.HasField("object_graph_def")
    try:
        with init_scope(), name_scope(""):
            root = (_load_objects if is_tf2 else _load_graph)(folder, meta_graph, options)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # The file parsed, but its parts do not fit together.
        raise ValueError(f"The SavedModel in {folder} is not valid: {error}") from error
    if hasattr(root, "__dict__"):
        info = meta_graph.meta_info_def
        root.tensorflow_version = info.tensorflow_version
        root.tensorflow_git_version = info.tensorflow_git_version
    return root


def _load_graph(folder: str, meta_graph: Message, options: LoadOptions) -> Any:
    from tapeflow._formats.loading.graph_models import GraphModel

    return GraphModel(folder, meta_graph, not options.experimental_skip_checkpoint)


def _load_objects(folder: str, meta_graph: Message, options: LoadOptions) -> Any:
    with contextlib.ExitStack() as stack:
        reader = None
        if not options.experimental_skip_checkpoint:
            try:
                reader = BundleReader(files.variables_prefix(folder))
            except errors.NotFoundError as error:
                raise FileNotFoundError(error.message) from None
            stack.callback(reader.close)
        loader = Loader(folder, meta_graph, reader, options.allow_partial_checkpoint)
    root = loader.objects[0]
    if options.experimental_load_function_aliases:
        vars(root)["function_aliases"] = loader.aliased_functions()
    return root
