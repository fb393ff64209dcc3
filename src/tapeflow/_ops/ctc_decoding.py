"""The likeliest label sequences, given the logits of connectionist temporal classification."""

from __future__ import annotations

import heapq
import itertools
import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.dtypes import TypeSet
from tapeflow._core.op import op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import sequences, softmax

_LOGITS = TypeSet(dtypes.float32, dtypes.float64, default=dtypes.float32)
_NEVER = -math.inf


def _batch_size(op_name: str, inputs: Tensor, lengths: Tensor) -> int | None:
    shape = (None,) * 3 if inputs._dims is None else inputs._dims
    if len(shape) != 3 or shape[2] == 0 or not lengths.shape.is_compatible_with(shape[1:2]):
        raise errors.invalid(
            f"{op_name}: the logits must be [frames, batch, classes] and their lengths [batch], "
            f"but the shapes are {inputs.shape} and {lengths.shape}."
        )
    return lengths.shape.merge_with(shape[1:2])[0]


def _examples(op_name: str, inputs: Array, lengths: Array) -> list[Array]:
    """Returns each example's frames."""
    if (lengths > len(inputs)).any():
        message = f"{op_name}: a length is {lengths.max()}, but there are {len(inputs)} frames."
        raise errors.FailedPreconditionError(None, None, message)
    return [inputs[: max(length, 0), row] for row, length in enumerate(lengths.tolist())]


@op(
    "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> decoded_indices: int64,"
    " decoded_values: int64, decoded_shape: int64, log_probability: T",
    T=_LOGITS,
    differentiable=False,
    check_eagerly=True,
)
def greedy_op(
    inputs: Array, sequence_length: Array, *, merge_repeated: bool = False, blank_index: int = -1
) -> Any:
    classes = inputs.shape[2]
    if not -classes <= blank_index < classes:
        raise errors.invalid(
            f"CTCGreedyDecoder: `blank_index` {blank_index} is out of range for {classes} classes."
        )
    paths, costs = [], []
    for frames in _examples("CTCGreedyDecoder", inputs, sequence_length):
        best = frames.argmax(1)
        if merge_repeated:
            best = best[np.diff(best, prepend=-1) != 0]
        paths.append(best[best != blank_index % classes].tolist())
        costs.append(0 - frames.max(1).sum())
    return *sequences.to_sparse(paths, np.int64), np.reshape(costs, (-1, 1))


@greedy_op.shape
def _greedy_shape(inputs: Tensor, sequence_length: Tensor, **_: Any) -> list[Dims]:
    batch = _batch_size("CTCGreedyDecoder", inputs, sequence_length)
    return [*sequences.sparse_dims(2), (batch, 1)]


def _log_add(a: float, b: float) -> float:
    a, b = (a, b) if a > b else (b, a)
    return a if b == _NEVER else a + math.log1p(math.exp(b - a))


class _Prefix:
    """A label sequence, with the log-probabilities of the alignments that spell it so far.

    Those in `blank` end in a blank, those in `spoken` end in its last label, and `total` has both.
    """

    __slots__ = ("blank", "children", "label", "parent", "spoken", "total")

    def __init__(self, parent: _Prefix | None, label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, _Prefix] = {}
        self.blank = self.spoken = self.total = _NEVER

    def labels(self) -> list[int]:
        labels, prefix = [], self
        while prefix.parent is not None:
            labels.append(prefix.label)
            prefix = prefix.parent
        return labels[::-1]


def _advance(beam: list[_Prefix], frame: Array, width: int) -> list[_Prefix]:
    """Returns the likeliest prefixes after one more frame, best first. The blank is last."""
    scores = frame.tolist()
    before = {prefix: (prefix.total, prefix.blank) for prefix in beam}

    def reach(prefix: _Prefix, label: int) -> float:
        """A label that repeats the prefix's last one needs a blank between them."""
        return before[prefix][label == prefix.label] + scores[label]

    followers: dict[_Prefix, list[int]] = {}
    for prefix in beam:
        prefix.spoken += scores[prefix.label]
        if prefix.parent in before:
            prefix.spoken = _log_add(prefix.spoken, reach(prefix.parent, prefix.label))
            followers.setdefault(prefix.parent, []).append(prefix.label)
        prefix.blank = prefix.total + scores[-1]
        prefix.total = _log_add(prefix.blank, prefix.spoken)
    ages = itertools.count(0, -1)
    heap = [(prefix.total, next(ages), prefix) for prefix in beam]
    heapq.heapify(heap)
    members = set(beam)

    def bar() -> float:
        return heap[0][0] if len(heap) == width else _NEVER

    for prefix in beam:
        if prefix not in before or before[prefix][0] <= bar():
            continue
        likely = np.flatnonzero(frame[:-1] + before[prefix][0] > bar()).tolist()
        for label in sorted({*likely, *followers.get(prefix, ())}):
            child, score = prefix.children.get(label), reach(prefix, label)
            if child in members:
                continue
            if not score > bar():
                # As in TensorFlow, a prefix that was pushed out and is met again grows no further.
                before.pop(child, None)  # type: ignore[arg-type]
                continue
            child = prefix.children[label] = child or _Prefix(prefix, label)
            child.blank, child.spoken, child.total = _NEVER, score, score
            if len(heap) == width:
                members.remove(heapq.heappop(heap)[2])
            heapq.heappush(heap, (score, next(ages), child))
            members.add(child)
    return [prefix for _, _, prefix in sorted(heap, reverse=True)]


@op(
    "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) -> decoded_indices: top_paths*int64,"
    " decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T",
    T=_LOGITS,
    differentiable=False,
    check_eagerly=True,
)
def beam_search_op(
    inputs: Array,
    sequence_length: Array,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool = True,
) -> list[Array]:
    name = beam_search_op.name
    log_probabilities = softmax.log_softmax_op.kernel(inputs.astype(np.float64))
    paths: list[list[list[int]]] = [[] for _ in range(top_paths)]
    totals = np.empty((len(sequence_length), top_paths))
    for row, frames in enumerate(_examples(name, log_probabilities, sequence_length)):
        beam = [_Prefix(None, -1)]
        beam[0].blank = beam[0].total = 0.0
        for frame in frames:
            beam = _advance(beam, frame, beam_width)
        if len(beam) < top_paths:
            raise errors.invalid(
                f"{name}: `top_paths` is {top_paths}, but example {row} has only {len(beam)}."
            )
        for rank, prefix in enumerate(beam[:top_paths]):
            labels, totals[row, rank] = prefix.labels(), prefix.total
            paths[rank].append(
                [x for x, _ in itertools.groupby(labels)] if merge_repeated else labels
            )
    decoded = [sequences.to_sparse(rows, np.int64) for rows in paths]
    return [*itertools.chain(*zip(*decoded)), totals]


@beam_search_op.shape
def _beam_search_shape(
    inputs: Tensor, sequence_length: Tensor, *, beam_width: int, top_paths: int, **_: Any
) -> list[Dims]:
    name = beam_search_op.name
    if not 1 <= top_paths <= beam_width:
        raise errors.invalid(
            f"{name}: `top_paths` must be from 1 to `beam_width` ({beam_width}), not {top_paths}."
        )
    parts = [dims for dims in sequences.sparse_dims(2) for _ in range(top_paths)]
    return [*parts, (_batch_size(name, inputs, sequence_length), top_paths)]
