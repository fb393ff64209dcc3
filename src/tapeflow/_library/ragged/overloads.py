"""Which ordinary functions take ragged tensors, other than the elementwise ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core.tensor import Tensor
from tapeflow._library import bags, dropout, embeddings, text
from tapeflow._library.ragged import joins, layout, maths, selection, shape, subscripts
from tapeflow._library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, positive_axis
from tapeflow._ops import creation, segments, sizes


def _size(input: RaggedTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    return sizes.size(input.flat_values, out_type)


def _rank(input: RaggedTensor, name: str | None = None) -> Tensor:
    return sizes.rank(input.flat_values) + input.ragged_rank


def _one_hot(
    indices: RaggedTensor,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> RaggedTensor:
    if axis is not None and axis != -1:
        rank = indices.shape.rank
        axis = positive_axis(axis, rank and rank + 1) - indices.ragged_rank
        if axis < 1:
            raise ValueError("one_hot: the new axis must come after the ragged ones.")
    flat = creation.one_hot(indices.flat_values, depth, on_value, off_value, axis, dtype)
    return indices.with_flat_values(flat)


def _dropout(
    x: Any, rate: Any, uniform_sampler: Any, noise_shape: Any = None, name: Any = None
) -> Any:
    if noise_shape is not None:
        raise ValueError("dropout: a ragged tensor takes no `noise_shape`.")
    return x.with_flat_values(dropout.general_dropout(x.flat_values, rate, uniform_sampler))


def _embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: Any = None) -> Any:
    (table, *shards), ids = (
        params if isinstance(params, list) else [params],
        as_ragged_or_tensor(ids),
    )
    if not isinstance(table, RaggedTensor):
        return ids.with_flat_values(embeddings.embedding_lookup(params, ids.flat_values, max_norm))
    if shards or max_norm is not None:
        raise ValueError("embedding_lookup: a ragged table has no shards and takes no `max_norm`.")
    return selection.take(table, ids)


VERSIONS: dict[str, Callable[..., Any]] = {
    "bincount": bags.bincount,
    "boolean_mask": selection.flattening_mask,
    "broadcast_to": shape.broadcast_to,
    "concat": joins.concat,
    "cumsum": maths.cumsum,
    "dynamic_partition": selection.dynamic_partition,
    "embedding_lookup": _embedding_lookup,
    "expand_dims": layout.expand_dims,
    "fill": shape.fill,
    "gather": selection.gather,
    "gather_nd": selection.gather_nd,
    "general_dropout": _dropout,
    "log_softmax": maths.log_softmax,
    "matmul": maths.matmul,
    "one_hot": _one_hot,
    "ones": shape.ones,
    "printed": text.ragged_text,
    "rank": _rank,
    "reshape": shape.reshape,
    "reverse": subscripts.reverse,
    "shape": shape.shape,
    "size": _size,
    "softmax": maths.softmax,
    "split": subscripts.split,
    "squeeze": layout.squeeze,
    "stack": joins.stack,
    "tile": joins.tile,
    "where": selection.where,
    "zeros": shape.zeros,
}
for _what in ("all", "any", "max", "mean", "min", "prod", "std", "sum", "variance"):
    VERSIONS[f"reduce_{_what}"] = getattr(maths, f"reduce_{_what}")
for _what in ("max", "mean", "min", "prod", "sqrt_n", "sum"):
    _name = f"unsorted_segment_{_what}"
    VERSIONS[_name] = maths.segment_reduction(getattr(segments, _name))
