"""Which ordinary functions take sparse tensors, other than the elementwise ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library import bags
from tapeflow._library.sparse.tensor import SparseTensor
from tapeflow._ops import casting, printing, reductions, sizes


def _shape(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    return casting.cast(input.dense_shape, out_type or dtypes.int32)


def _size(input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    return reductions.reduce_prod(_shape(input, out_type))


def _rank(input: SparseTensor, name: str | None = None) -> Tensor:
    return sizes.size(input.dense_shape)


def _printed(input: SparseTensor, summarize: int) -> Tensor:
    template = "'SparseTensor(indices={}, values={}, shape={})'"
    return printing.format(template, input._parts, summarize=summarize)


VERSIONS: dict[str, Callable[..., Any]] = {
    "bincount": bags.bincount,
    "printed": _printed,
    "rank": _rank,
    "shape": _shape,
    "size": _size,
}
