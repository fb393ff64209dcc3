"""Losses that are composed from other ops."""

from __future__ import annotations

import math
from typing import Any

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import elementwise
from tapeflow._core.state import thread
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    activations,
    casting,
    comparisons,
    division,
    reductions,
    reshaping,
    sizes,
    softmax,
    transcendental,
)

_HALVES = dtypes.TypeSet(dtypes.float16, dtypes.bfloat16)


def _matched(name: str, labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError(f"{name} needs both labels and logits.")
    labels, logits = as_tensor(labels), as_tensor(logits)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"{name}: the labels and the logits must have one shape, not {labels.shape} and "
            f"{logits.shape}."
        )
    return labels, logits


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: int = -1, name: str | None = None
) -> Tensor:
    """Returns -sum(labels * log_softmax(logits)) along `axis`. The labels are probabilities."""
    if labels is None or logits is None:
        raise ValueError("softmax_cross_entropy_with_logits needs both labels and logits.")
    logits = as_tensor(logits)
    precise = casting.cast(logits, dtypes.float32) if logits.dtype in _HALVES else logits
    terms = casting.cast(labels, precise.dtype) * -softmax.log_softmax(precise, axis)
    return casting.cast(reductions.reduce_sum(terms, axis), logits.dtype)


@elementwise("labels", "logits")
def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """Returns -z * log(p) - (1 - z) * log(1 - p), for labels z and p = sigmoid(logits)."""
    labels, x = _matched("sigmoid_cross_entropy_with_logits", labels, logits)
    # Unlike relu and abs, selects keep to one branch at zero, where all derivatives stay right.
    positive = x >= 0
    tail = activations.softplus(comparisons.select(positive, -x, x))
    return comparisons.select(positive, x, 0) - x * labels + tail


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """As `sigmoid_cross_entropy_with_logits`, with the positive term scaled by `pos_weight`."""
    labels, x = _matched("weighted_cross_entropy_with_logits", labels, logits)
    return (1 - labels) * activations.softplus(x) + labels * pos_weight * activations.softplus(-x)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Returns -log of the probability of counts `targets` at the Poisson rate exp(log_input).

    The term log(targets!) is left out, or with `compute_full_loss` given by Stirling's formula.
    """
    targets, log_rate = _matched("log_poisson_loss", targets, log_input)
    loss = transcendental.exp(log_rate) - log_rate * targets
    if not compute_full_loss:
        return loss
    small = (targets >= 0) & (targets <= 1)
    counts = comparisons.select(small, 1, targets)
    stirling = counts * (transcendental.log(counts) - 1) + transcendental.log(math.tau * counts) / 2
    return loss + comparisons.select(small, 0, stirling)


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """Returns the weighted sum of losses over the batch size, which is by default all replicas'."""
    loss = as_tensor(per_example_loss)
    if global_batch_size is None:
        if loss.ndim == 0:
            raise ValueError("compute_average_loss: `per_example_loss` needs a batch axis.")
        global_batch_size = sizes.dims(loss)[0] * _replica_count("compute_average_loss")
    size = as_tensor(global_batch_size)
    if not size.dtype.is_integer:
        raise TypeError(f"compute_average_loss: `global_batch_size` is {size}, not an integer.")
    if size.ndim not in (0, None) or (size._value is not None and size._value < 0):
        raise errors.invalid(f"compute_average_loss: `global_batch_size` is {size}, not a count.")
    if sample_weight is not None:
        loss *= _aligned(casting.cast(sample_weight, loss.dtype), loss)
    return division.divide_no_nan(reductions.reduce_sum(loss), casting.cast(size, loss.dtype))


def _aligned(weights: Tensor, loss: Tensor) -> Tensor:
    """Adds or drops a last axis of size 1, where that gives the weights the loss's rank."""
    if not weights.ndim or loss.ndim is None:
        return weights
    if weights.ndim == loss.ndim - 1:
        return reshaping.expand_dims(weights, -1)
    return reshaping.squeeze(weights, [-1]) if weights.ndim == loss.ndim + 1 else weights


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """Returns the sum of regularization losses, divided by the number of replicas."""
    total = reductions.reduce_sum(regularization_loss)
    count = _replica_count("scale_regularization_loss")
    return total if count == 1 else total / count


def _replica_count(caller: str) -> int:
    return thread.role.replica_count(caller) if thread.role else 1
