"""`tf.train.Checkpoint`."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import inspect
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import constant, convert_to_tensor
from tapeflow._core.names import name_scope
from tapeflow._core.state import init_scope, inside_function
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._core.trackable import (
    AutoTrackable,
    NoDependency,
    Trackable,
    as_trackable,
    children_of,
)
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import folders, ops
from tapeflow._formats.checkpoints.object_graph import GRAPH_KEY, ObjectGraph, tensor_of
from tapeflow._formats.checkpoints.older_format import open_checkpoint
from tapeflow._formats.checkpoints.restoring import Restoration
from tapeflow._formats.checkpoints.sharding import ShardingCallback, sharded
from tapeflow._formats.checkpoints.statuses import LoadStatus, NameStatus, ObjectStatus
from tapeflow._formats.checkpoints.writing import write_bundle
from tapeflow._ops.variables import Variable


@dataclasses.dataclass
class CheckpointOptions:
    """How to save or restore. Files are always written by this process, before `save` returns.

    Each of `experimental_write_callbacks` is called after a save, with the prefix if it takes one.
    """

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False
    experimental_sharding_callback: ShardingCallback | None = None

    def __post_init__(self) -> None:
        self.enable_async = self.enable_async or self.experimental_enable_async_checkpoint
        for callback in self.experimental_write_callbacks or ():
            if len(inspect.signature(callback).parameters) > 1:
                raise AssertionError(f"A write callback takes a prefix or nothing: {callback!r}.")
        if not isinstance(self.experimental_sharding_callback, ShardingCallback | None):
            raise ValueError("`experimental_sharding_callback` must be a ShardingCallback.")


class PythonState(Trackable, abc.ABC):
    """A base class for Python state that is saved with the variables, as a string."""

    @abc.abstractmethod
    def serialize(self) -> str | bytes:
        """Returns the state."""

    @abc.abstractmethod
    def deserialize(self, string_value: bytes) -> None:
        """Undoes `serialize`."""

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"py_state": lambda: convert_to_tensor(self.serialize(), dtypes.string)}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        self.deserialize(restored_tensors["py_state"].numpy())


class Checkpoint(AutoTrackable):
    """Saves and restores the trackable objects in its attributes, which start as the keywords.

    A value is matched by the names of the attributes that lead to it. With `root`, paths start at
    that object, and the keywords count as further attributes of it.
    """

    _other_root: Any = None

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        root = root() if isinstance(root, weakref.ref) else root
        for name, value in sorted((kwargs if root is None else {**kwargs, "root": root}).items()):
            if as_trackable(value) is None:
                raise ValueError(
                    f"Checkpoint: `{name}` must be trackable, such as a variable, a module, or a "
                    f"list or dictionary of them, but is {value!r}."
                )
            setattr(self, name, value)
        self._other_root = NoDependency(as_trackable(root))
        own = {} if root is None else children_of(self._root)
        for name in own.keys() & kwargs.keys():
            if own[name] is not kwargs[name] and getattr(root, name, None) is not kwargs[name]:
                raise ValueError(f"Checkpoint: `root` has another child named {name!r} already.")

    @property
    def _root(self) -> Trackable:
        return self if self._other_root is None else self._other_root

    def _children(self, parent: Trackable) -> dict[str, Trackable]:
        own = children_of(parent)
        return own | children_of(self) if parent is self._other_root else own

    def _walk(self, with_slots: bool = True) -> ObjectGraph:
        return ObjectGraph(self._root, self._children, with_slots)

    @property
    def save_counter(self) -> Variable:
        """How often `save` was called. It is saved too, and made when it is first needed."""
        counter: Any = self._children(self._root).get("save_counter")
        if counter is None:
            with init_scope(), name_scope(""):
                counter = Variable(constant(0, dtypes.int64), False, name="save_counter")
            self._track_trackable(counter, "save_counter")
            self._root._handle_deferred_dependencies("save_counter", counter)
        return counter

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Saves under exactly this prefix, and returns it. Works inside a tf.function too."""
        options = options or CheckpointOptions()
        prefix = self._write(file_prefix, options)
        self._announce(prefix, options)
        return prefix

    def _write(self, prefix: Any, options: CheckpointOptions) -> Any:
        graph = self._walk(not options.experimental_skip_slot_variables)
        if inside_function():
            return _write_in_graph(graph, prefix, options)
        prefix = _text(prefix)
        if options.experimental_sharding_callback is None:
            graph.write(prefix)
        else:
            with init_scope():
                write_bundle(prefix, *sharded(graph, options.experimental_sharding_callback))
        return prefix

    def _announce(self, prefix: Any, options: CheckpointOptions) -> None:
        for callback in options.experimental_write_callbacks or ():
            callback(*[prefix][: len(inspect.signature(callback).parameters)])

    @contextlib.contextmanager
    def _counting(self) -> Iterator[int]:
        """Gives the number of the next save, and takes it back if the save fails."""
        if inside_function():
            raise NotImplementedError(
                "A tf.function cannot number its saves and list them in the folder. "
                "Call Checkpoint.write there, or call `save` outside it."
            )
        counter = self.save_counter
        counter.assign_add(1)
        try:
            yield int(counter)
        except BaseException:
            counter.assign_sub(1)
            raise

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Saves as `PREFIX-N`, makes that the latest in its folder, and returns it."""
        options = options or CheckpointOptions()
        with self._counting() as number:
            prefix = self._write(f"{_text(file_prefix)}-{number}", options)
        folder = os.path.dirname(prefix)
        folders.write_state(folder, folders.generate_checkpoint_state_proto(folder, prefix))
        self._announce(prefix, options)
        return prefix

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Undoes `write`. An object that does not exist yet is restored when it is attached."""
        if save_path is None:
            return LoadStatus()
        reader = open_checkpoint(_text(save_path))
        if GRAPH_KEY not in reader:
            return NameStatus(reader, self._walk)
        with_slots = not (options and options.experimental_skip_slot_variables)
        restoration = Restoration(reader, with_slots)
        restoration.bind([(0, self._root)], self._children, staged=inside_function())
        return ObjectStatus(restoration, self._walk)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Undoes `save`: as `read`, with `save_counter`. It also takes a SavedModel's folder."""
        if save_path is not None:
            save_path = _text(save_path)
            models = (gfile.join(save_path, f"saved_model.{kind}") for kind in ("pb", "pbtxt"))
            if any(map(gfile.exists, models)):
                save_path = gfile.join(save_path, "variables", "variables")
        _ = self.save_counter  # made now, so that it is restored together with the rest
        return self.read(save_path, options)

    def sync(self) -> None:
        """Returns at once, since every save has ended by the time it returns."""


def _text(path: Any) -> str:
    return os.fsdecode(path.numpy() if hasattr(path, "numpy") else path)


def _write_in_graph(graph: ObjectGraph, prefix: Any, options: CheckpointOptions) -> Tensor:
    if any(isinstance(node, PythonState) for node in graph.nodes):
        raise NotImplementedError("A tf.function cannot save a PythonState. Save it outside.")
    if options.experimental_sharding_callback is not None:
        raise NotImplementedError("A tf.function writes one shard, and takes no sharding callback.")
    prefix = convert_to_tensor(prefix if isinstance(prefix, Operand) else os.fsencode(prefix))
    values = graph.values()
    ops.save_op(prefix, list(values), [""] * len(values), list(map(tensor_of, values.values())))
    return prefix
