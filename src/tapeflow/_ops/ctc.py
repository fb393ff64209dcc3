"""The loss of connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import TypeSet
from tapeflow._core.op import op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    gathering,
    joining,
    masking,
    reductions,
    reshaping,
    sizes,
    softmax,
    transcendental,
)


@op(
    "CTCLoss(inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32)"
    " -> loss: T, gradient: T",
    T=TypeSet(dtypes.float32, dtypes.float64, default=dtypes.float32),
    check_eagerly=True,
)
def ctc_loss_op(
    inputs: Array,
    labels_indices: Array,
    labels_values: Array,
    sequence_length: Array,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Array, Array]:
    """Takes logits [frames, batch, classes], whose last class is the blank, and sparse labels."""
    frames, batch, classes = inputs.shape
    _check_range("labels", labels_values, classes - 2)
    _check_range("sequence_length", sequence_length, frames)
    log_probabilities = softmax.log_softmax_op.kernel(inputs.astype(np.float64))
    loss, gradient = np.zeros(batch), np.zeros(inputs.shape)
    for row, length in enumerate(sequence_length):
        labels = labels_values[labels_indices[:, 0] == row]
        if preprocess_collapse_repeated:
            labels = labels[np.diff(labels, prepend=-1) != 0]
        if len(labels) > length and not ignore_longer_outputs_than_inputs:
            raise errors.invalid(
                f"CTCLoss: example {row} has {len(labels)} labels, but only {length} frames."
            )
        if length >= max(len(labels), 1):
            scores = log_probabilities[:length, row]
            loss[row], gradient[:length, row] = _align(scores, labels, ctc_merge_repeated)
    return loss, gradient


def _check_range(name: str, values: Array, highest: int) -> None:
    outside = (values < 0) | (values > highest)
    if outside.any():
        raise errors.invalid(f"CTCLoss: {values[outside][0]} in `{name}` is not in [0, {highest}].")


def _align(scores: Array, labels: Array, merge: bool) -> tuple[float, Array]:
    """Returns one example's loss and gradient, given log-probabilities [frames, classes]."""
    states = np.full(2 * len(labels) + 1, scores.shape[1] - 1)
    states[1::2] = labels
    emitted = scores[:, states]
    before = _arrivals(emitted, states, merge)
    after = _arrivals(emitted[::-1, ::-1], states[::-1], merge)[::-1, ::-1]
    through = before + emitted + after
    total = np.logaddexp.reduce(through[0])
    gradient = np.exp(scores)
    if total == -np.inf:
        return np.inf, np.zeros_like(gradient)
    np.subtract.at(gradient.T, states, np.exp(through - total).T)
    return -total, gradient


def _arrivals(emitted: Array, states: Array, merge: bool) -> Array:
    """Returns the log-probability of reaching each state at each frame, before it emits."""
    is_label = np.arange(len(states)) % 2 == 1
    stay = np.where(is_label & (not merge), -np.inf, 0)
    # A path may go from label to label, unless that would merge them.
    skip = np.where(is_label[2:] & ((states[2:] != states[:-2]) | (not merge)), 0, -np.inf)
    arrivals = np.full(emitted.shape, -np.inf)
    arrivals[0, :2] = 0
    for frame, now in enumerate(arrivals[1:]):
        last = arrivals[frame] + emitted[frame]
        now[:] = last + stay
        now[1:] = np.logaddexp(now[1:], last[:-1])
        now[2:] = np.logaddexp(now[2:], last[:-2] + skip)
    return arrivals


@ctc_loss_op.shape
def _ctc_loss_shape(
    inputs: Tensor, labels_indices: Tensor, labels_values: Tensor, sequence_length: Tensor, **_: Any
) -> list[Dims]:
    shape = (None,) * 3 if inputs._dims is None else inputs._dims
    if len(shape) != 3 or not sequence_length.shape.is_compatible_with(shape[1:2]):
        raise errors.invalid(
            "CTCLoss: the logits must be [frames, batch, classes] and their lengths [batch], but "
            f"the shapes are {inputs.shape} and {sequence_length.shape}."
        )
    return [sequence_length.shape.merge_with(shape[1:2])._dims, shape]


@ctc_loss_op.gradient("inputs", sparse=True)
def _ctc_loss_gradient(grads: list[Any], outputs: list[Tensor]) -> Tensor:
    if grads[1] is not None:
        raise LookupError("CTCLoss has no second derivative.")
    return reshaping.expand_dims(grads[0], -1) * outputs[1]


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Returns, for each example, -log of the probability of all alignments that spell its labels.

    `labels` is [batch, longest], and `logits` [frames, batch, classes] or batch first. The blank is
    class 0 by default. Where no alignment fits the frames, the loss is infinite and its gradient is
    zero. Sparse labels need a `blank_index` and no `label_length`. `unique` is only a hint.
    """
    is_sparse = isinstance(labels, CompositeTensor)
    if is_sparse and blank_index is None:
        raise ValueError("ctc_loss: sparse `labels` need a `blank_index`.")
    logits = as_tensor(logits)
    dtype = logits.dtype
    if dtype in (dtypes.float16, dtypes.bfloat16):
        logits = casting.cast(logits, dtypes.float32)
    if not logits_time_major:
        logits = reshaping.transpose(logits, [1, 0, 2])
    logit_length = casting.cast(logit_length, dtypes.int32)
    blank = casting.cast(0 if blank_index is None else blank_index, dtypes.int32)
    blank = comparisons.select(blank < 0, blank + sizes.dims(logits)[2], blank)
    before, own, after = (
        logits[..., :blank],
        logits[..., blank : blank + 1],
        logits[..., blank + 1 :],
    )
    if is_sparse:
        indices, values = _sparse_labels(labels)
        values -= casting.cast(values > blank, dtypes.int32)
        moved = joining.concat([before, after, own], 2)
        return casting.cast(ctc_loss_op(moved, indices, values, logit_length)[0], dtype)
    labels, label_length = (
        casting.cast(labels, dtypes.int32),
        casting.cast(label_length, dtypes.int32),
    )
    used = creation.range(sizes.dims(labels)[1]) < reshaping.expand_dims(label_length, -1)
    indices = masking.where(used)
    # The op's blank is last. Where a label is the blank, its class stays as a second copy, and the
    # probability that this adds to each frame is taken out again.
    is_spelled = reductions.reduce_any(used & comparisons.equal(labels, blank), 1)[:, None]
    copy = comparisons.select(is_spelled, own, logits.dtype.min)
    widened = joining.concat([before, copy, after, own], 2)
    values = gathering.gather_nd(labels, indices)
    loss, _ = ctc_loss_op(
        widened, indices, values, logit_length, ignore_longer_outputs_than_inputs=True
    )
    is_read = creation.range(sizes.dims(logits)[0])[:, None] < logit_length
    added = transcendental.log1p(softmax.softmax(logits)[..., blank])
    loss -= reductions.reduce_sum(comparisons.select(is_read & is_spelled[:, 0], added, 0), 0)
    return casting.cast(comparisons.select(label_length > logit_length, math.inf, loss), dtype)


def _sparse_labels(labels: Any) -> tuple[Tensor, Tensor]:
    if not hasattr(labels, "dense_shape"):
        raise TypeError(f"ctc_loss: `labels` must be a SparseTensor here, not {labels!r}.")
    return labels.indices, casting.cast(labels.values, dtypes.int32)


def ctc_loss_v1(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """The older `ctc_loss`, for sparse labels and logits whose last class is the blank."""
    if (inputs is None) == (logits is None):
        raise ValueError("ctc_loss: give either `inputs` or `logits`.")
    logits = as_tensor(logits if inputs is None else inputs)
    loss, _ = ctc_loss_op(
        logits if time_major else reshaping.transpose(logits, [1, 0, 2]),
        *_sparse_labels(labels),
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )
    return loss
