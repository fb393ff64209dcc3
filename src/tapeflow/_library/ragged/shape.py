"""What `tf.shape` returns for a ragged tensor."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged.partition import Partition
from tapeflow._library.ragged.tensor import RaggedTensor, nested
from tapeflow._ops import creation, reshaping, sizes


class DynamicRaggedShape:
    """The rows of a ragged tensor and the shape of its flat values. Index it for a uniform size."""

    _overload = staticmethod(RaggedTensor._overload)

    def __init__(self, partitions: Sequence[Partition], inner_shape: Tensor) -> None:
        self._partitions, self.inner_shape = partitions, inner_shape

    @property
    def dtype(self) -> dtypes.DType:
        return self.inner_shape.dtype

    @property
    def num_row_partitions(self) -> int:
        return len(self._partitions)

    @property
    def rank(self) -> int | None:
        inner = self.inner_shape.shape[0]
        return None if inner is None else inner + len(self._partitions)

    def __getitem__(self, axis: int) -> Tensor:
        axis = operator.index(axis)
        if self.rank is not None:
            axis = range(self.rank)[axis]
        elif axis < 0:
            raise ValueError("A shape of unknown rank has no negative axes.")
        if axis == 0:
            return self._partitions[0].count()
        if axis > len(self._partitions):
            return self.inner_shape[axis - len(self._partitions)]
        width = self._partitions[axis - 1].width
        if width is None:
            raise ValueError(f"Axis {axis} is ragged, so it has no one size. Use `row_lengths()`.")
        return width

    def __iter__(self) -> Iterator[Tensor]:
        return (self[axis] for axis in range(len(self._partitions) + len(self.inner_shape)))

    def static_lengths(self) -> list[Any]:
        """Returns each axis's size, a tuple of lengths if it is ragged, or None if unknown."""
        parts = [self[0], *(x.lengths() if x.width is None else x.width for x in self._partitions)]
        values = [x._value for x in (*parts, *self.inner_shape[1:])]
        return [x if x is None else tuple(x.tolist()) if x.ndim else x.item() for x in values]

    def __repr__(self) -> str:
        lengths, depth = self.static_lengths(), self.num_row_partitions
        return f"<DynamicRaggedShape lengths={lengths} num_row_partitions={depth}>"


def shape(input: RaggedTensor, out_type: Any = None, name: Any = None) -> DynamicRaggedShape:
    x = input.with_row_splits_dtype(out_type or dtypes.int32)
    return DynamicRaggedShape(x._partitions, sizes.shape(x.flat_values, x.row_splits.dtype))


def zeros(shape: Any, dtype: Any = dtypes.float32, name: Any = None, layout: Any = None) -> Any:
    return fill(shape, creation.zeros((), dtype))


def ones(shape: Any, dtype: Any = dtypes.float32, name: Any = None, layout: Any = None) -> Any:
    return fill(shape, creation.ones((), dtype))


def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Any:
    if not isinstance(dims, DynamicRaggedShape):
        return NotImplemented
    return nested(creation.fill(dims.inner_shape, value), dims._partitions)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Any:
    values = tensor.flat_values if isinstance(tensor, RaggedTensor) else tensor
    if not isinstance(shape, DynamicRaggedShape):
        return NotImplemented if values is tensor else reshaping.reshape(values, shape)
    return nested(reshaping.reshape(values, shape.inner_shape), shape._partitions)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Any:
    if not isinstance(shape, DynamicRaggedShape):
        return NotImplemented

    def spread(values: Any, _: Tensor) -> Tensor:
        return reshaping.broadcast_to(values, shape.inner_shape)

    return RaggedTensor._elementwise("broadcast_to", spread, [input, fill(shape, False)])
