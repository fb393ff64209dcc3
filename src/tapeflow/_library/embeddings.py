"""Looking up rows of an embedding table, which may be split into shards."""

from __future__ import annotations

from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import overloadable
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    arithmetic,
    casting,
    comparisons,
    creation,
    gathering,
    joining,
    partitions,
    reductions,
    reshaping,
    scattering,
    sizes,
    sorting,
    transcendental,
)


@overloadable
def embedding_lookup(
    params: Any, ids: Any, max_norm: Any = None, name: str | None = None
) -> Tensor:
    """Returns the table's rows at `ids`, each scaled down to a length of at most `max_norm`.

    A list of shards holds consecutive rows in equal shares, the first ones taking what is over.
    """
    shards = params if isinstance(params, list) else [params]
    if params is None or not shards:
        raise ValueError(f"embedding_lookup: `params` must hold a table, but is {params}.")
    ids = as_tensor(ids)
    found = gathering.gather(shards[0], ids) if len(shards) == 1 else _from_shards(shards, ids)
    return found if max_norm is None else _clipped(found, ids, max_norm)


def _from_shards(shards: list[Any], ids: Tensor) -> Tensor:
    flat, count = reshaping.reshape(ids, [-1]), len(shards)
    total = casting.cast(sum(sizes.shape(shard)[0] for shard in shards), ids.dtype)
    order = creation.range(count, dtype=ids.dtype)
    starts = order * (total // count) + arithmetic.minimum(order, total % count)
    owners = sorting.searchsorted(starts, flat, "right") - 1
    numbers = partitions.dynamic_partition(flat - gathering.gather(starts, owners), owners, count)
    origins = partitions.dynamic_partition(scattering.serial_numbers(flat), owners, count)
    found = partitions.dynamic_stitch(origins, list(map(gathering.gather, shards, numbers)))
    return reshaping.reshape(found, joining.concat([sizes.shape(ids), sizes.shape(found)[1:]], 0))


def _clipped(found: Tensor, ids: Tensor, max_norm: Any) -> Tensor:
    axes = creation.range(sizes.rank(ids), sizes.rank(found))
    squares = reductions.reduce_sum(found * found, axes, keepdims=True)
    # The root's derivative is infinite at 0, and would turn a zero row's gradient into NaN.
    zero = comparisons.equal(squares, 0)
    norm = comparisons.select(zero, 0, transcendental.sqrt(comparisons.select(zero, 1, squares)))
    return found * max_norm / arithmetic.maximum(norm, max_norm)
