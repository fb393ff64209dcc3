"""Elementwise functions of ragged tensors, which broadcast along uniform dimensions of size 1."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.ragged import layout
from tapeflow._library.ragged.partition import Partition, require
from tapeflow._library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, nested
from tapeflow._ops import casting, comparisons, gathering

_SCALARS = (bool, int, float, complex, str, bytes)


def apply(name: str, function: Callable[..., Any], operands: list[Any]) -> Any:
    """Returns `function` of the operands' flat values, once they have the same rows."""
    first = next(x for x in operands if isinstance(x, RaggedTensor))
    hint = None if first.dtype.is_bool else first.dtype
    flat = [x if isinstance(x, _SCALARS) else as_ragged_or_tensor(x, hint) for x in operands]
    shaped = {i: x for i, x in enumerate(flat) if not isinstance(x, _SCALARS) and x.shape.rank != 0}
    partitions = first._partitions
    if all(_has_same_rows(x, first) for x in shaped.values()):
        values = [x.flat_values for x in shaped.values()]
    else:
        partitions, values = _broadcast(name, list(shaped.values()))
    for index, value in zip(shaped, values):
        flat[index] = value
    result = function(*flat)
    return None if result is None else nested(result, partitions)


def _has_same_rows(x: Any, other: RaggedTensor) -> bool:
    return x is other or (
        layout.depth_of(x) == other.ragged_rank
        and x.flat_values.ndim == other.flat_values.ndim
        and all(a.splits is b.splits for a, b in zip(x._partitions, other._partitions))
    )


def _broadcast(name: str, operands: list[Any]) -> tuple[tuple[Partition, ...], list[Tensor]]:
    """Returns the common rows, and for each operand values that fill them."""
    shapes = " and ".join(str(x.shape) for x in operands)
    if any(x.shape.rank is None for x in operands):
        raise ValueError(f"{name}: broadcasting needs known ranks, but the shapes are {shapes}.")
    problem = f"{name}: the rows of the shapes {shapes} do not broadcast."
    rank, dtype = max(x.shape.rank for x in operands), layout.splits_dtype(operands)
    inner = min(len(x.flat_values.shape) - 1 for x in operands if isinstance(x, RaggedTensor))
    # With one more axis in front, the outermost size is the width of a row like any other.
    tall = {
        index: layout.partitioned(_with_rank(x, rank + 1), rank - inner, dtype)
        for index, x in enumerate(operands)
        if x.shape.rank > inner
    }
    common: list[Partition] = []
    picks: list[Tensor | None] = [None] * len(tall)
    for level in zip(*(x._partitions for x in tall.values())):
        rows = _common_rows(level, picks, common[-1].splits[-1] if common else as_tensor(1, dtype))
        picks = [_picks_below(own, pick, rows, problem) for own, pick in zip(level, picks)]
        common.append(rows)
    values = list(operands)
    for (index, x), pick in zip(tall.items(), picks):
        values[index] = x.flat_values if pick is None else gathering.gather(x.flat_values, pick)
    if common[0].known_width is not None:
        common[1].splits.set_shape([common[0].known_width + 1])
    return tuple(common[1:]), values


def _with_rank(x: Any, rank: int) -> Any:
    return x if x.shape.rank == rank else _with_rank(layout.expand_dims(x, 0), rank)


# An operand's `pick` says which of its rows goes with each common row. None means all, in order.
def _picked(per_row: Tensor, pick: Tensor | None) -> Tensor:
    return per_row if pick is None else gathering.gather(per_row, pick)


def _common_rows(level: tuple[Partition, ...], picks: list[Any], count: Tensor) -> Partition:
    for own, pick in zip(level, picks):
        if own.width is None:
            return own if pick is None else Partition.from_lengths(_picked(own.lengths(), pick))
    widths: list[Any] = [own.width for own in level]
    wide: list[Any] = [own.width for own in level if own.known_width not in (None, 1)]
    width = functools.reduce(lambda a, b: comparisons.select(a == 1, b, a), wide[:1] or widths)
    return Partition.uniform(count, width)


def _picks_below(own: Partition, pick: Any, rows: Partition, problem: str) -> Tensor | None:
    """Returns which of an operand's values goes with each value of the common rows."""
    may_stretch = own.width is not None and own.known_width in (None, 1) and rows.known_width != 1
    if pick is None and not may_stretch:
        own.require_same(rows, problem)
        return None
    starts, fits = _picked(own.splits[:-1], pick), _picked(own.lengths(), pick) == rows.lengths()
    if not may_stretch:
        require(fits, problem)
        return rows.counting_from(starts)
    found = gathering.gather(starts, rows.ids())
    if own.known_width == 1:
        return found
    require(fits | (own.width == 1), problem)
    return found + rows.offsets() * casting.cast(own.width != 1, rows.dtype)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with the flat values of its ragged arguments, and gives its result their rows."""
    found: list[RaggedTensor] = []

    def flat(value: Any) -> Any:
        if isinstance(value, RaggedTensor):
            found.append(value)
            return value.flat_values
        if type(value) in (list, tuple):
            return type(value)(map(flat, value))
        return {key: flat(x) for key, x in value.items()} if isinstance(value, dict) else value

    args, kwargs = flat((args, kwargs))
    if not found:
        return op(*args, **kwargs)
    first, *others = (x.with_row_splits_dtype(layout.splits_dtype(found)) for x in found)
    problem = "map_flat_values: the ragged arguments must have the same rows."
    for other in others:
        counts = {x.flat_values.shape[0] for x in (first, other)} - {None}
        if other.ragged_rank != first.ragged_rank or len(counts) > 1:
            raise ValueError(problem)
        for mine, theirs in zip(first._partitions, other._partitions):
            mine.require_same(theirs, problem)
    result = as_ragged_or_tensor(op(*args, **kwargs))
    if not result.shape[:1].is_compatible_with(first.flat_values.shape[:1]):
        raise ValueError(
            f"map_flat_values: `op` must keep the number of values, but made the shape "
            f"{result.shape} of {first.flat_values.shape}."
        )
    return first.with_flat_values(result)
