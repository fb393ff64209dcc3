"""Spreading a checkpoint's tensors over several data files."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import on_host
from tapeflow._core.tensor import Array, Tensor, wrap
from tapeflow._formats.checkpoints import slices
from tapeflow._formats.checkpoints.object_graph import ObjectGraph, stored_form
from tapeflow._formats.checkpoints.writing import Item

# The tensors of a data file, by key and then by slice: "" for all, or such as "4 5 0,2:-".
Shard = Mapping[str, Mapping[str, Tensor]]


@dataclasses.dataclass(frozen=True)
class ShardableTensor:
    """A value that is about to be saved."""

    tensor: Tensor
    dtype: DType
    device: str
    name: str
    shape: TensorShape
    slice_spec: str
    checkpoint_key: str
    trackable: Any


class ShardingCallback(abc.ABC):
    """Decides which data file each tensor, or each slice of one, goes to."""

    @property
    @abc.abstractmethod
    def description(self) -> str: ...

    @abc.abstractmethod
    def __call__(self, shardable_tensors: Sequence[ShardableTensor]) -> Sequence[Shard]: ...


class ShardByTaskPolicy(ShardingCallback):
    """One data file for the process, which is the default."""

    description = "One shard for each task."

    def __call__(self, shardable_tensors: Sequence[ShardableTensor]) -> Sequence[Shard]:
        return [{item.checkpoint_key: {"": item.tensor} for item in shardable_tensors}]


class MaxShardSizePolicy(ShardingCallback):
    """Data files of at most `max_shard_size` bytes. Only strings and scalars are never split."""

    description = "Shards of a limited size."

    def __init__(self, max_shard_size: int) -> None:
        self.max_shard_size = max_shard_size

    def __call__(self, shardable_tensors: Sequence[ShardableTensor]) -> Sequence[Shard]:
        shards: list[dict[str, dict[str, Tensor]]] = []
        room = -1
        for item in shardable_tensors:
            for spec, piece in self._pieces(on_host(item.tensor)._array):
                size = (
                    sum(len(s) + 14 for s in piece.flat) if piece.dtype.hasobject else piece.nbytes
                )
                if size > room:
                    shards.append({})
                    room = self.max_shard_size
                shards[-1].setdefault(item.checkpoint_key, {})[spec] = wrap(piece, item.dtype)
                room -= size
        return shards

    def _pieces(self, array: Array) -> Iterator[tuple[str, Array]]:
        """Cuts along the first axis of which one step fits, and singly along those before it."""
        limit, shape = max(self.max_shard_size // array.itemsize, 1), array.shape
        if array.size <= limit or array.dtype.hasobject:
            yield "", array
            return
        axis = next(axis for axis in range(array.ndim) if math.prod(shape[axis + 1 :]) <= limit)
        step = limit // math.prod(shape[axis + 1 :])
        for *outer, block in np.ndindex(*shape[:axis], -(-shape[axis] // step)):
            starts = [*outer, block * step] + [0] * (array.ndim - axis - 1)
            index = (*(slice(at, at + 1) for at in outer), slice(block * step, (block + 1) * step))
            extents = ":".join(f"{at},{size}" for at, size in zip(starts, array[index].shape))
            yield " ".join([*map(str, shape), extents]), array[index]


def sharded(graph: ObjectGraph, callback: ShardingCallback) -> list[list[Item]]:
    """Returns each data file's items, having checked that the callback lost nothing."""
    owners = {f"{path}/": node for path, node in zip(graph.paths, graph.nodes)}
    offered = {}
    for key, value in graph.values().items():
        tensor, owner = stored_form(key, value), owners.get(key.rpartition(".ATTRIBUTES/")[0])
        facts = tensor.dtype, tensor.device, key, tensor.shape
        offered[key] = ShardableTensor(tensor, *facts, "", key, owner)
    shards = [
        [
            Item(key, on_host(tensor)._array, slices.parse(spec.encode()))
            for key, parts in shard.items()
            for spec, tensor in parts.items()
        ]
        for shard in callback(list(offered.values()))
    ]
    sizes: dict[Any, int] = {}
    for item in (item for shard in shards for item in shard):
        sizes[item.name] = sizes.get(item.name, 0) + item.array.size
    if lost := [
        key for key, item in offered.items() if sizes.get(key) != item.shape.num_elements()
    ]:
        raise RuntimeError(f"The sharding callback did not keep each element of {lost} once.")
    return shards
