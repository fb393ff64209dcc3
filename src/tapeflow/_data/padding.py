"""Batches of elements that differ in size, made by padding them or as sparse tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.static import known_sizes
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import handles, stacking
from tapeflow._data.batching import batch_arguments, batches
from tapeflow._data.building import built
from tapeflow._data.chunks import Chunk, Plan, Row
from tapeflow._data.structure import Structure, as_value, is_leaf, leaves_up_to

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset


def padded_batch(
    self: Dataset,
    batch_size: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: Any = False,
    name: str | None = None,
) -> Dataset:
    """As `batch`, after padding each tensor at the end of its axes.

    `padded_shapes` has a shape for each tensor, in which None or -1 is the batch's largest size.
    `padding_values` has a scalar for each tensor, or one for all; the default is 0 or "".
    """
    spec, leaves = self.element_spec, self._structure.leaves
    if not self._structure.is_dense:
        raise TypeError(f"padded_batch pads only dense tensors, but an element is {spec}.")
    shapes = [leaf.shape for leaf in leaves]
    if padded_shapes is not None:
        shapes = leaves_up_to(spec, padded_shapes, "padded_batch: `padded_shapes`")
    fills = [padding_values] * len(leaves)
    if not is_leaf(padding_values):
        fills = leaves_up_to(spec, padding_values, "padded_batch: `padding_values`")
    limits = [_limits("padded_shapes", shape) for shape in shapes]
    padded = [TensorSpec(_shape_within(*pair), pair[1].dtype) for pair in zip(limits, leaves)]
    size, drops, known = batch_arguments(batch_size, drop_remainder)
    structure = stacking.batched(self._structure.with_leaves(padded), known, "padded_batch")
    return built(structure, _padded, self, size, drops, limits, list(map(_fill, fills, leaves)))


def _limits(name: str, shape: Any) -> Tensor:
    """Returns a shape as a vector, with -1 for each size that is left open."""
    if isinstance(shape, (list, tuple)):
        shape = [-1 if size is None else size for size in shape]
    elif not isinstance(shape, (Tensor, np.ndarray)):
        if as_shape(shape).rank is None:
            raise ValueError(f"`{name}` must give the rank of a tensor whose rank is unknown.")
        return _limits(name, as_shape(shape).as_list())
    vector = as_value(shape, dtypes.int64)
    if not vector.dtype.is_integer:
        raise TypeError(f"`{name}` must hold integers, not {shape!r}.")
    if vector.ndim != 1:
        raise ValueError(f"A shape in `{name}` must be a vector, not {shape!r}.")
    return vector


def _known(limits: Tensor) -> TensorShape:
    sizes = known_sizes("padded_batch", "padded_shapes", limits)
    return TensorShape(sizes and [None if size == -1 else size for size in sizes])


def _shape_within(limits: Tensor, spec: TensorSpec) -> TensorShape:
    shape = _known(limits)
    if shape.rank is not None and spec.shape.rank is not None:
        is_short = any(a is not None and b is not None and a < b for a, b in zip(shape, spec.shape))
        if is_short or shape.rank != spec.shape.rank:
            raise ValueError(f"padded_batch: the shape {spec.shape} cannot be padded to {shape}.")
    return shape


def _fill(value: Any, spec: TensorSpec) -> Tensor:
    if value is None:
        value = "" if spec.dtype is dtypes.string else np.zeros((), spec.dtype._numpy)
    fill = as_value(value, spec.dtype)
    if fill.ndim:
        raise ValueError(f"padded_batch: a padding value must be a scalar, not {value!r}.")
    if fill.dtype is not spec.dtype:
        raise TypeError(f"padded_batch: {value!r} cannot pad a tensor of dtype {spec.dtype.name}.")
    return fill


def _padded(source: Plan, size: int, drops: bool, limits: list[Array], fills: list[Array]) -> Plan:
    def join(pieces: Sequence[Chunk]) -> Row:
        rows = [row for piece in pieces for row in piece.rows]
        return tuple(map(_padded_stack, zip(*rows), limits, fills))

    return batches(source, size, drops, join)


def _padded_stack(arrays: Sequence[Array], limits: Array, fill: Array) -> Array:
    sizes = _sizes("padded_batch", arrays, limits)
    result = np.full((len(arrays), *sizes), fill)
    for index, array in enumerate(arrays):
        corner: Any = (index, *map(slice, array.shape), ...)
        result[corner] = array
    return result


def _sizes(stage: str, arrays: Sequence[Array], limits: Array) -> list[int]:
    """Returns the shape that all the arrays are to take."""
    shapes, wanted = {array.shape for array in arrays}, limits.tolist()
    for shape in shapes:
        if len(shape) != len(wanted):
            raise errors.invalid(f"{stage}: the shape {list(shape)} has not the rank of {wanted}.")
    largest = list(map(max, zip(*shapes)))
    if any(0 <= limit < size for limit, size in zip(wanted, largest)):
        raise errors.DataLossError(
            None, None, f"{stage}: the sizes {largest} do not fit in {wanted}."
        )
    return list(map(max, wanted, largest))


def sparse_batch(
    self: Dataset, batch_size: Any, row_shape: Any, name: str | None = None
) -> Dataset:
    """Stacks tensors into sparse ones whose rows have `row_shape`, where None is the largest."""
    from tapeflow._library.sparse import SparseTensorSpec

    spec = self.element_spec
    if not isinstance(spec, TensorSpec):
        raise TypeError(f"sparse_batch: an element must be one dense tensor, not {spec}.")
    size, limits = handles.integer("batch_size", batch_size), _limits("row_shape", row_shape)
    shape = TensorShape([None]).concatenate(_known(limits))
    return built(Structure(SparseTensorSpec(shape, spec.dtype)), _sparse, self, size, limits)


def _sparse(source: Plan, size: int, limits: Array) -> Plan:
    def join(pieces: Sequence[Chunk]) -> Row:
        arrays = [row[0] for piece in pieces for row in piece.rows]
        sizes = _sizes("sparse_batch", arrays, limits)
        indices = [np.argwhere(np.ones((1, *array.shape), bool)) for array in arrays]
        for row, own in enumerate(indices):
            own[:, 0] = row
        values = np.concatenate(arrays, axis=None)
        return np.concatenate(indices), values, np.array([len(arrays), *sizes], np.int64)

    return batches(source, size, False, join)
