"""Looking into checkpoints and into trackable objects, without restoring anything."""

from __future__ import annotations

import os
from typing import Any

from tapeflow._core.dtypes import DType
from tapeflow._core.trackable import Trackable, as_trackable, children_of, unwrapped
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.folders import latest_checkpoint
from tapeflow._formats.checkpoints.older_format import open_checkpoint
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.checkpoints.restoring import read_nodes
from tapeflow._formats.filesystems import Path
from tapeflow._protos import messages


class CheckpointReader:
    """The tensors of a checkpoint, by name."""

    def __init__(self, filepattern: Path) -> None:
        self._bundle = open_checkpoint(filepattern)

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return tensor_str in self._bundle

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """Returns a NumPy array, or a scalar."""
        array = self._bundle.read(tensor_str)
        return array if array.ndim else array[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(self._bundle.shape(name)) for name in self._bundle.names()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: self._bundle.dtype(name) for name in self._bundle.names()}

    def debug_string(self) -> bytes:
        """Returns a line for each tensor, with its dtype and shape."""
        lines = []
        for name, shape in self.get_variable_to_shape_map().items():
            dtype = messages.tensor.DataType.Name(int(self._bundle.dtype(name)))
            lines.append(f"{name} ({dtype}) [{','.join(map(str, shape))}]\n")
        return os.fsencode("".join(lines))


def load_checkpoint(ckpt_dir_or_file: Path) -> CheckpointReader:
    """Returns a reader of a prefix, or of a folder's latest save."""
    prefix = (
        latest_checkpoint(ckpt_dir_or_file) if gfile.isdir(ckpt_dir_or_file) else ckpt_dir_or_file
    )
    if prefix is None:
        raise ValueError(f"There is no checkpoint in the folder {os.fsdecode(ckpt_dir_or_file)}.")
    return CheckpointReader(prefix)


def list_variables(ckpt_dir_or_file: Path) -> list[tuple[str, list[int]]]:
    """Returns each tensor's name and shape, sorted."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Path, name: str) -> Any:
    """Returns one tensor, as a NumPy value."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


class TrackableView:
    """The objects that a checkpoint of `root` would hold."""

    def __init__(self, root: Any) -> None:
        self._root = root

    @property
    def root(self) -> Any:
        return self._root

    @classmethod
    def children(cls, obj: Any, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """Returns an object's children by name."""
        trackable = as_trackable(obj)
        if trackable is None:
            raise TypeError(f"{obj!r} is not trackable, so it has no children.")
        found = children_of(trackable, save_type, **kwargs)
        return {name: unwrapped(child) for name, child in found.items()}

    def descendants(self) -> list[Any]:
        """Returns the root and all below it, breadth first."""
        found, seen = [self.root], {id(self.root)}
        for parent in found:  # which grows meanwhile
            new = {id(c): c for c in self.children(parent).values() if id(c) not in seen}
            seen.update(new)
            found += new.values()
        return found


class CheckpointView:
    """The objects that a checkpoint holds, by node id. The root's is 0."""

    def __init__(self, save_path: Path) -> None:
        self._nodes = read_nodes(BundleReader(save_path))

    def children(self, node_id: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[node_id].children}

    def descendants(self) -> list[int]:
        """Returns the ids that can be reached from the root, breadth first."""
        found, seen = [0], {0}
        for parent in found:
            new = dict.fromkeys(c for c in self.children(parent).values() if c not in seen)
            seen.update(new)
            found += new
        return found

    def match(self, obj: Trackable) -> dict[int, Any]:
        """Returns the object that each node would be restored into, if `obj` were the root."""
        if not isinstance(obj, Trackable):
            raise ValueError(f"CheckpointView needs a Trackable to match, not {obj!r}.")
        matched, pending = {0: obj}, [0]
        for parent in pending:
            own = TrackableView.children(matched[parent])
            for name, child in self.children(parent).items():
                if name in own and child not in matched:
                    matched[child] = own[name]
                    pending.append(child)
        return matched

    def diff(self, obj: Trackable) -> tuple[dict[int, Any], list[int], list[Any]]:
        """Returns the matches, the nodes that have no object, and the objects that have no node."""
        matched = self.match(obj)
        taken = {id(found) for found in matched.values()}
        return (
            matched,
            [node_id for node_id in self.descendants() if node_id not in matched],
            [found for found in TrackableView(obj).descendants() if id(found) not in taken],
        )
