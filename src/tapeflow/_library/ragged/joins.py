"""Joining and repeating ragged tensors."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._library.ragged import layout
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.selection import take
from tapeflow._library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, positive_axis
from tapeflow._ops import arithmetic, casting, creation, joining, reshaping


def _accepted(caller: str, values: Any) -> tuple[list[Any], int | None]:
    """Returns the inputs as tensors or ragged tensors, and their common rank."""
    values = values if isinstance(values, (list, tuple)) else [values]
    hint = next((x.dtype for x in values if isinstance(x, RaggedTensor)), None)
    items = [as_ragged_or_tensor(x, hint) for x in values]
    ranks = {x.shape.rank for x in items} - {None}
    if not items or len(ranks) > 1:
        shapes = [str(x.shape) for x in items]
        raise ValueError(f"{caller}: `values` must hold tensors of one rank, not shapes {shapes}.")
    return items, ranks.pop() if ranks else None


def _alike(items: list[Any], depth: int) -> list[Any]:
    depth = max(depth, *map(layout.depth_of, items))
    return [layout.partitioned(x, depth, layout.splits_dtype(items)) for x in items]


def concat(values: Any, axis: Any, name: str = "concat") -> Any:
    items, rank = _accepted("concat", values)
    return layout.loosened(_joined(_alike(items, 0), positive_axis(axis, rank)))


def stack(values: Any, axis: Any = 0, name: str | None = None) -> Any:
    """Stacks tensors or ragged tensors of one rank along a new axis. Their sizes may differ."""
    items, rank = _accepted("stack", values)
    axis = positive_axis(axis, None if rank is None else rank + 1)
    is_dense = not any(map(layout.depth_of, items))
    if is_dense and rank is not None and (axis == rank or (rank > 1 and axis == rank - 1)):
        return joining.stack(items, axis)
    items = _alike(items, int(rank != 1))
    result = layout.loosened(_joined(_alike([layout.expand_dims(x, axis) for x in items], 1), axis))
    # TensorFlow's stack of dense vectors has narrow splits, and specs tell the difference.
    return result.with_row_splits_dtype(dtypes.int32) if rank == 1 else result


def _joined(items: list[Any], axis: int) -> Any:
    first = items[0]
    if not isinstance(first, RaggedTensor):
        return joining.concat(items, axis)
    if axis > 1:
        for other in items[1:]:
            first._partition.require_same(other._partition, "concat: the inputs' rows differ.")
        return RaggedTensor(_joined([x.values for x in items], axis - 1), first._partition)
    lengths = [x.row_lengths() for x in items]
    values = _joined([x.values for x in items], 0)
    rows = Partition.from_lengths(joining.concat(lengths, 0))
    if axis == 0:
        return RaggedTensor(values, rows)
    if len({x.shape[0] for x in items} - {None}) > 1:
        raise ValueError(f"concat: the inputs have {[x.shape[0] for x in items]} rows.")
    for other in items[1:]:
        require(first.nrows() == other.nrows(), "concat: the inputs' numbers of rows differ.")
    order = creation.range(first.nrows())[:, None] + first.nrows() * list(range(len(items)))
    values = take(RaggedTensor(values, rows), reshaping.reshape(order, [-1])).values
    return RaggedTensor(values, Partition(arithmetic.add_n([x.row_splits for x in items])))


def tile(input: RaggedTensor, multiples: Any, name: str | None = None) -> Any:
    multiples = as_tensor(multiples, dtypes.int32)
    if not multiples.shape.is_compatible_with([input.shape.rank]):
        raise ValueError(f"tile: {multiples.shape} multiples do not fit the shape {input.shape}.")
    return _tiled(input, casting.cast(multiples, input.row_splits.dtype))


def _tiled(x: Any, multiples: Any) -> Any:
    if not isinstance(x, RaggedTensor):
        return reshaping.tile(x, multiples)
    rows, numbers, times = x._partition, creation.range(x.nrows()), multiples[1]
    inner = RaggedTensor(_tiled(x.values, joining.concat([[1], multiples[2:]], 0)), rows)
    repeated = reshaping.reshape(reshaping.tile(numbers[:, None], [1, times]), [-1])
    longer = Partition(rows.splits * times)
    return take(
        RaggedTensor(take(inner, repeated).values, longer), reshaping.tile(numbers, multiples[:1])
    )
