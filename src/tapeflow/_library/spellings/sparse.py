"""The ops for the gradients of sparse ops."""

from __future__ import annotations

from typing import Any

from tapeflow._core.dtypes import ANY, FLOATS, INDICES_32, NUMBERS
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    counting,
    creation,
    gathering,
    reductions,
    scattering,
    segments,
    sizes,
    sorting,
    sparse_maths,
)


def _segment_gradients(how: str, power: float) -> None:
    given = "grad: T, indices: Tidx, segment_ids: Tsegmentids"
    types: dict[str, Any] = {"T": FLOATS, "Tidx": INDICES_32, "Tsegmentids": INDICES_32}

    @composed_op(f"SparseSegment{how}Grad({given}, output_dim0: int32) -> output: T", **types)
    def dense(grad: Tensor, indices: Tensor, ids: Tensor, height: Tensor) -> Tensor:
        shares = gathering.gather(grad, ids)
        if power:
            ones = creation.ones_like(shares)
            counts = segments.unsorted_sum_op(ones, ids, sizes.dims(grad)[0])
            shares /= gathering.gather(counts, ids) ** power
        return segments.unsorted_sum_op(shares, indices, height)

    @composed_op(
        f"SparseSegment{how}GradV2({given}, dense_output_dim0: int32)"
        " -> output: T, sorted_unique_indices: Tidx",
        **types,
    )
    def by_rows(grad: Tensor, indices: Tensor, ids: Tensor, height: Tensor) -> list[Tensor]:
        distinct = counting.unique(indices).y
        rows = sorting.top_k(distinct, sizes.size(distinct)).values[::-1]
        return [dense(grad, sorting.searchsorted(rows, indices), ids, sizes.size(rows)), rows]


_segment_gradients("Sum", 0)
_segment_gradients("Mean", 1)
_segment_gradients("SqrtN", 0.5)


@composed_op(
    "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T)"
    " -> d_values: T, d_default_value: T",
    T=ANY,
)
def _fill_gradient(places: Tensor, grad: Tensor) -> list[Tensor]:
    given = gathering.gather(grad, places)
    filled = scattering.update_op(grad, places[:, None], creation.zeros_like(given))
    return [given, reductions.reduce_sum(filled)]


@composed_op(
    "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64,"
    " output_indices: int64) -> val_grad: T",
    T=NUMBERS,
)
def _slice_gradient(grad: Tensor, indices: Tensor, start: Tensor, kept: Tensor) -> Tensor:
    return sparse_maths.add_grad_op(grad, indices, indices[:0], kept + start)[0]
