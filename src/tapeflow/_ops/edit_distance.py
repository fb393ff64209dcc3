"""Levenshtein's distance between the sequences along the last axis of two sparse tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.static import known_sizes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import sequences


def _distance(a: Sequence[Any], b: Sequence[Any]) -> int:
    """Myers's algorithm (1999), which keeps a column of the usual table in two integers.

    Bit i of `up` or `down` says that the column's entry i + 1 is one more or less than entry i.
    """
    places: dict[Any, int] = {}
    for index, item in enumerate(a):
        places[item] = places.get(item, 0) | 1 << index
    everything = (1 << len(a)) - 1
    up, down = everything, 0
    for item in b:
        matches = places.get(item, 0) | down
        same_as_diagonal = ((matches & up) + up ^ up) | matches
        grew = (down | ~(same_as_diagonal | up)) << 1 | 1
        shrank = (up & same_as_diagonal) << 1
        up = (shrank | ~(same_as_diagonal | grew)) & everything
        down = grew & same_as_diagonal & everything
    return len(b) + up.bit_count() - down.bit_count()


@op(
    "EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64,"
    " truth_indices: int64, truth_values: T, truth_shape: int64) -> output: float32",
    T=ANY,
    differentiable=False,
    check_eagerly=True,
)
def edit_distance_op(*parts: Array, normalize: bool = True) -> Array:
    hypotheses = sequences.from_sparse("EditDistance", *parts[:3])
    truths = sequences.from_sparse("EditDistance", *parts[3:])
    distances = np.zeros(np.maximum(parts[2], parts[5])[:-1], np.float32)
    for key in hypotheses.keys() | truths.keys():
        truth = truths.get(key, ())
        distances[key] = _distance(hypotheses.get(key, ()), truth)
        if normalize:
            distances[key] /= len(truth)
    return distances


@edit_distance_op.shape
def _edit_distance_shape(*parts: Tensor, **_: Any) -> Dims:
    a = known_sizes("EditDistance", "hypothesis_shape", parts[2])
    b = known_sizes("EditDistance", "truth_shape", parts[5])
    if a is None or b is None:
        return None
    if len(a) != len(b):
        raise errors.invalid(
            f"EditDistance: the hypothesis has rank {len(a)}, but the truth has rank {len(b)}."
        )
    return tuple(None if m is None or n is None else max(m, n) for m, n in zip(a, b))[:-1]
