"""`tf.compat.v1.train.Saver`: operations that write and read a session's variables by name."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tapeflow._core import errors
from tapeflow._core.state import named_graph
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import folders, ops
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.graphs import defaults
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.elements import GraphOperand
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.placeholders import placeholder_with_default
from tapeflow._formats.graphs.session import Session
from tapeflow._formats.graphs.variables import GraphVariable
from tapeflow._library.effects import last_operation
from tapeflow._ops import reshaping, tables
from tapeflow._ops.variables import Variable
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_SECONDS_PER_HOUR = 3600


class Saver:
    """Saves and restores `var_list`: variables and mutable tables, or a dictionary of them by key.

    It keeps the last `max_to_keep` checkpoints, and spares one for good in each
    `keep_checkpoint_every_n_hours`. One device has one shard, so `sharded` changes nothing.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Message = None,
        *,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if write_version != messages.meta_graph.SaverDef.V2:
            raise ValueError(f"Saver: `write_version` must be 2, not {write_version}.")
        self._pads, self._is_relative = pad_step_number, save_relative_paths
        self._kept: list[tuple[str, float]] = []
        self._shapes: dict[str, Any] = {}
        self._own_session: Session | None = None  # for eager variables
        self.saver_def = saver_def or messages.meta_graph.SaverDef(
            max_to_keep=max_to_keep,
            sharded=sharded,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            version=write_version,
        )
        self._next_spared = time.time() + self._sparing_interval
        if saver_def is not None:
            return
        if var_list is None:
            graph = defaults.graph_being_built("A Saver without `var_list`")
            keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS
            var_list = [item for key in keys for item in graph.get_collection(key)]
        if not (items := _by_key(var_list)):
            if not allow_empty:
                raise ValueError("Saver: there are no variables to save.")
            return
        graph = next(
            (x.graph for x in items.values() if isinstance(x, GraphOperand)), named_graph()
        )
        if graph is None:
            self._own_session = Session(graph=(graph := Graph()))
        with graph.as_default(), graph.control_dependencies(None), graph.name_scope(name or "save"):
            self._build(graph, items, reshape, filename or "model")

    @property
    def _sparing_interval(self) -> float:
        return self.saver_def.keep_checkpoint_every_n_hours * _SECONDS_PER_HOUR

    def _build(self, graph: Graph, items: dict[str, Any], reshape: bool, default: str) -> None:
        filename = placeholder_with_default(default, (), "Const")
        with graph._naming("SaveV2"):
            saved = {key: x for item in items.items() for key, x in _tensors(*item).items()}
            labels = list(saved), [""] * len(saved)
            ops.save_op(filename, *labels, list(saved.values()))
        with graph.control_dependencies([last_operation()]), graph._naming("control_dependency"):
            done: Any = reshaping.identity(filename)
        with graph._naming("RestoreV2"):
            types = [tensor.dtype for tensor in saved.values()]
            restored = dict(zip(saved, ops.restore_op(filename, *labels, dtypes=types)))
        assignments = []
        for key, item in items.items():
            with graph._naming("Assign"):
                if not isinstance(item, Variable):
                    entries = restored[f"{key}-keys"], restored[f"{key}-values"]
                    tables.import_op(item.resource_handle, *entries)
                else:
                    value = (
                        reshaping.reshape(restored[key], item.shape) if reshape else restored[key]
                    )
                    item.assign(value, read_value=False)
                    self._shapes.update({} if reshape else {key: item.shape})
            assignments.append(last_operation())
        self.saver_def.filename_tensor_name = filename.name
        self.saver_def.save_tensor_name = done.name
        self.saver_def.restore_op_name = graph.group(assignments, "restore_all").name

    def as_saver_def(self) -> Message:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Message:
        return self.saver_def

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes that it has saved and not removed, from the oldest on."""
        return [prefix for prefix, _ in self._kept]

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """Takes on an earlier saver's checkpoints, to remove them in their turn."""
        present = list(filter(folders.checkpoint_exists, checkpoint_paths))
        self._kept = list(zip(present, folders.get_checkpoint_mtimes(present)))

    def _session(self, sess: Any) -> Session:
        if self._own_session is None and not isinstance(sess, Session):
            raise TypeError(f"Saver: `sess` must be a Session, not {sess!r}.")
        return self._own_session or sess

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
    ) -> str | None:
        """Writes a checkpoint, and returns its prefix. That ends in "-<global_step>", if given."""
        session, prefix, saver = self._session(sess), os.fsdecode(save_path), self.saver_def
        folder = os.path.dirname(prefix)
        if os.path.dirname(latest_filename or ""):
            raise ValueError(f"`latest_filename` must have no folder, but is {latest_filename!r}.")
        if global_step is not None:
            is_symbolic = isinstance(global_step, (GraphOperand, str))
            step = int(session.run(global_step) if is_symbolic else global_step)
            prefix += f"-{step:08d}" if self._pads else f"-{step}"
        elif os.path.basename(prefix) == (latest_filename or "checkpoint"):
            raise ValueError(f"{prefix!r} is the name of the file that lists the checkpoints.")
        if saver.save_tensor_name:
            session.run(saver.save_tensor_name, {saver.filename_tensor_name: prefix})
        if write_meta_graph and self._own_session is None:
            with session.graph.as_default():
                path = f"{prefix}.{meta_graph_suffix}"
                self.export_meta_graph(path, strip_default_attrs=strip_default_attrs)
        if not saver.save_tensor_name:
            return None
        if write_state:
            self._record(folder, prefix, latest_filename, meta_graph_suffix)
        return prefix

    def _record(self, folder: str, prefix: str, latest_filename: str | None, suffix: str) -> None:
        """The list of checkpoints is replaced before any that it named is removed."""
        kept = [*(entry for entry in self._kept if entry[0] != prefix), (prefix, time.time())]
        limit = self.saver_def.max_to_keep
        dropped, self._kept = (kept[:-limit], kept[-limit:]) if limit else ([], kept[-1:])
        state = folders.generate_checkpoint_state_proto(folder, prefix, self.last_checkpoints)
        folders.write_state(folder, state, latest_filename, self._is_relative)
        for old, saved_at in dropped:
            if saved_at > self._next_spared:
                self._next_spared += self._sparing_interval
            else:
                folders.remove_checkpoint(old, meta_graph_suffix=suffix)

    def restore(self, sess: Any, save_path: Any) -> None:
        """Gives the variables the values in the checkpoint that has this prefix."""
        if not self.saver_def.restore_op_name:
            return
        if save_path is None:
            raise ValueError("Saver: there is no checkpoint to restore, since `save_path` is None.")
        session, prefix = self._session(sess), os.fsdecode(save_path)
        if not folders.checkpoint_exists(prefix) and not gfile.exists(prefix):
            raise ValueError(f"Saver: {prefix!r} is not the prefix of a checkpoint.")
        self._check_shapes(prefix)
        session.run(self.saver_def.restore_op_name, {self.saver_def.filename_tensor_name: prefix})

    def _check_shapes(self, prefix: str) -> None:
        """Finds a misfit before any variable has changed."""
        reader = BundleReader(prefix)
        for key, shape in self._shapes.items():
            if key in reader and not shape.is_compatible_with(reader.shape(key)):
                raise errors.invalid(
                    f"{prefix} has shape {reader.shape(key)} for {key!r}, whose shape is {shape}."
                )

    def export_meta_graph(self, filename: Any = None, **options: Any) -> Message:
        """As `tf.compat.v1.train.export_meta_graph`, with this saver in the result."""
        from tapeflow._formats.graphs.meta_graphs import export_meta_graph

        return export_meta_graph(filename, saver_def=self.saver_def, **options)


def _by_key(var_list: Any) -> dict[str, Any]:
    pairs = var_list.items() if isinstance(var_list, Mapping) else [(None, x) for x in var_list]
    items: dict[str, Any] = {}
    for key, item in pairs:
        if not isinstance(item, Variable) and not hasattr(item, "resource_handle"):
            raise TypeError(f"Saver: {item!r} is neither a variable nor a table.")
        named: Any = getattr(item, "resource_handle", item)
        key = key or named.name.removesuffix(":0")
        if items.setdefault(key, item) is not item:
            raise ValueError(f"Saver: two variables are named {key!r}.")
    return dict(sorted(items.items()))


def _tensors(key: str, item: Any) -> dict[str, Any]:
    if isinstance(item, Variable):
        return {key: item._snapshot if isinstance(item, GraphVariable) else item.read_value()}
    return dict(zip((f"{key}-keys", f"{key}-values"), item.export()))
