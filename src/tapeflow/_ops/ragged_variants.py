"""Ragged tensors packed into variants, which is how TensorFlow's graphs batch and map them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import ANY, INDICES_64, DType
from tapeflow._core.op import op
from tapeflow._core.outline import opaque_outline
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import ragged


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    nested: Sequence[Array]
    values: Array

    outline = opaque_outline(())

    def rows(self, start: int, stop: int) -> Packed:
        """Returns a run of rows, without the outermost splits."""
        inner = []
        for splits in self.nested[1:]:
            inner.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        return Packed(inner, self.values[start:stop])


def stacked(items: Sequence[Sequence[Array]]) -> list[Array]:
    """Returns the nested splits of a batch, given each item's flat values and nested splits."""
    values, *levels = zip(*items)
    counts = [len(splits) - 1 for splits in levels[0]] if levels else list(map(len, values))
    lengths = [counts, *(np.concatenate([np.diff(x) for x in level]) for level in levels)]
    return list(map(ragged.splits_of, lengths))


@op(
    """RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: Tvalues) ->
    encoded_ragged: variant""",
    Tvalues=ANY,
    Tsplits=INDICES_64,
    list_lengths=lambda attrs: [attrs["RAGGED_RANK"]],
)
def to_variant_op(
    nested: list[Array], values: Array, *, RAGGED_RANK: int, batched_input: bool
) -> Array:
    whole = Packed(nested, values)
    if nested or batched_input:
        ragged.check_splits("RaggedTensorToVariant", nested, values)
    if not batched_input:
        return np.array(whole, object)
    if not nested:
        return np.array([Packed([], values[row, ...]) for row in range(len(values))], object)
    return np.array([whole.rows(*ends) for ends in itertools.pairwise(nested[0])], object)


@to_variant_op.shape
def _to_variant_shape(
    nested: list[Tensor], values: Tensor, *, batched_input: bool, **_: Any
) -> Any:
    return opaque_outline((None,) if batched_input else ())


@op(
    """RaggedTensorFromVariant(encoded_ragged: variant) ->
    output_nested_splits: output_ragged_rank*Tsplits, output_dense_values: Tvalues""",
    Tvalues=ANY,
    Tsplits=INDICES_64,
)
def from_variant_op(
    encoded: Array,
    *,
    input_ragged_rank: int,
    output_ragged_rank: int,
    Tvalues: DType,
    Tsplits: DType = dtypes.int64,
) -> Any:
    name, depth, items = "RaggedTensorFromVariant", output_ragged_rank - encoded.ndim, encoded.flat
    if input_ragged_rank not in (-1, depth) or depth < 0:
        raise errors.invalid(
            f"{name}: variants of rank {encoded.ndim} with ragged rank {input_ragged_rank} do not "
            f"give ragged rank {output_ragged_rank}."
        )
    parts = [[x.values, *x.nested] if isinstance(x, Packed) else [] for x in items]
    if any(len(x) != depth + 1 or x[0].dtype != Tvalues._numpy for x in parts):
        raise errors.invalid(
            f"{name}: each variant must hold {Tvalues.name} at ragged rank {depth}."
        )
    if encoded.ndim == 0:
        return *parts[0][1:], parts[0][0]
    outer = ragged.uniform_splits(encoded.shape)
    if not parts:
        return *outer, *[[0]] * (depth + 1), []
    return *outer, *stacked(parts), np.concatenate([x[0] for x in parts])


@from_variant_op.shape
def _from_variant_shape(encoded: Tensor, *, output_ragged_rank: int, **_: Any) -> list[Dims]:
    return [*[(None,)] * output_ragged_rank, None]
