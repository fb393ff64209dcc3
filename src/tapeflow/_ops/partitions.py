"""Dealing a tensor's slices out to several tensors, and merging them again."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.overloads import overloadable
from tapeflow._core.shapes import TensorShape
from tapeflow._core.static import known_ints
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import comparisons, gathering, joining, reshaping, rows, scattering, sizes


@op(
    "DynamicPartition(data: T, partitions: int32) -> outputs: num_partitions*T",
    T=ANY,
    check_eagerly=True,
)
def partition_op(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    rows.check_range("DynamicPartition", "partitions", partitions, num_partitions)
    return [data[partitions == number] for number in range(num_partitions)]


@partition_op.shape
def _partition_shape(data: Tensor, partitions: Tensor, *, num_partitions: int) -> list[Dims]:
    if num_partitions < 1:
        raise errors.invalid(
            f"DynamicPartition: `num_partitions` must be at least 1, not {num_partitions}."
        )
    tail = rows.trailing_dims("DynamicPartition", data._dims, "partitions", partitions._dims)
    known = known_ints(partitions)
    lengths = [None if known is None else known.count(number) for number in range(num_partitions)]
    return [None if tail is None else (length, *tail) for length in lengths]


@partition_op.gradient("data")
def _partition_gradient(
    grads: list[Tensor], data_shape: Any, partitions: Tensor, num_partitions: int
) -> Tensor:
    origins = dynamic_partition(scattering.serial_numbers(partitions), partitions, num_partitions)
    return reshaping.reshape(stitch_op(origins, grads), data_shape)


@overloadable
def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Returns a list whose item k holds, in order, the slices data[i] with partitions[i] == k."""
    return partition_op(data, partitions, num_partitions=num_partitions)


@op("DynamicStitch(indices: N*int32, data: N*T) -> merged: T", T=ANY, check_eagerly=True)
def stitch_op(indices: list[Array], data: list[Array]) -> Array:
    count = max(int(part.max(initial=-1)) for part in indices) + 1
    merged = rows.blank((count, *data[0].shape[indices[0].ndim :]), data[0].dtype)
    for position, (numbers, slices) in enumerate(zip(indices, data)):
        rows.check_range("DynamicStitch", f"indices[{position}]", numbers, count)
        rows.combine(merged, 1, numbers, slices, None)
    return merged


@stitch_op.shape
def _stitch_shape(indices: list[Tensor], data: list[Tensor]) -> Dims:
    common = TensorShape(None)
    for numbers, slices in zip(indices, data):
        tail = rows.trailing_dims("DynamicStitch", slices._dims, "indices", numbers._dims)
        if not common.is_compatible_with(tail):
            raise errors.invalid(
                f"DynamicStitch: the slices of `data` differ in shape: {common} and {tail}."
            )
        common = common.merge_with(tail)
    known = [part._value for part in indices if part._value is not None]
    count = max((int(part.max(initial=-1)) + 1 for part in known), default=0)
    return TensorShape([count if len(known) == len(indices) else None]).concatenate(common)._dims


@stitch_op.gradient("data")
def _stitch_gradient(grad: Tensor, indices: list[Tensor]) -> list[Tensor]:
    """Of several slices sent to one place, only the last reaches the result."""
    serials = []
    first: sizes.Size = 0
    for part in indices:
        serials.append(scattering.serial_numbers(part) + first)
        first = first + sizes.count(sizes.dims(part))
    last = stitch_op(indices, serials)
    grads = []
    for part, serial in zip(indices, serials):
        survives = comparisons.equal(gathering.gather(last, part), serial)
        # A lost slice gets a coordinate outside the gradient, and so zeros.
        coordinates = joining.stack([comparisons.select(survives, part, -1)], -1)
        grads.append(gathering.gather_nd(grad, coordinates, bad_indices_policy="IGNORE"))
    return grads


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """Returns `merged`, where merged[indices[k][i]] is data[k][i]. The last of repeats wins."""
    if isinstance(indices, Sized) and isinstance(data, Sized) and len(indices) != len(data):
        raise ValueError(
            f"DynamicStitch: `indices` holds {len(indices)} tensors, but `data` {len(data)}."
        )
    return stitch_op(indices, data)
