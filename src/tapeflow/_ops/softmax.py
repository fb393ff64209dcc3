"""Softmax, and the cross-entropy of its result with class labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, INDICES_64
from tapeflow._core.op import Op, op
from tapeflow._core.overloads import overloadable
from tapeflow._core.static import checked_axis, fixed_shape
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import (
    casting,
    comparisons,
    creation,
    primitives,
    reductions,
    reshaping,
    sizes,
    transcendental,
)
from tapeflow._ops.formulas import widened


def _shifted(logits: Array) -> Array:
    """A shift cancels in a softmax, and a shift by the maximum keeps exp from overflowing."""
    if logits.ndim == 0:
        raise ValueError("the logits need an axis of classes")
    logits = widened(logits)
    return logits - logits.max(-1, keepdims=True, initial=-np.inf)


def _lowered_shift(logits: Tensor) -> Tensor:
    return logits - reductions.reduce_max(logits, -1, keepdims=True)


def _row_sums(x: Tensor) -> Tensor:
    return reductions.reduce_sum(x, -1, keepdims=True)


@op("Softmax(logits: T) -> softmax: T", T=FLOATS)
def softmax_op(logits: Array) -> Array:
    weights = _shifted(logits)
    np.exp(weights, out=weights)
    weights /= weights.sum(-1, keepdims=True)
    return weights


@softmax_op.gradient("logits")
def _softmax_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return output * (grad - _row_sums(grad * output))


@softmax_op.lowering
def _softmax_lowering(logits: Tensor) -> Tensor:
    weights = transcendental.exp(_lowered_shift(logits))
    return weights * (1 / _row_sums(weights))


@op("LogSoftmax(logits: T) -> logsoftmax: T", T=FLOATS)
def log_softmax_op(logits: Array) -> Array:
    shifted = _shifted(logits)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


@log_softmax_op.gradient("logits")
def _log_softmax_gradient(grad: Tensor, output: Tensor) -> Tensor:
    return grad - transcendental.exp(output) * _row_sums(grad)


@log_softmax_op.lowering
def _log_softmax_lowering(logits: Tensor) -> Tensor:
    shifted = _lowered_shift(logits)
    return shifted - transcendental.log(_row_sums(transcendental.exp(shifted)))


@softmax_op.shape
@log_softmax_op.shape
def _softmax_shape(logits: Tensor) -> Dims:
    if logits.ndim == 0:
        raise errors.invalid(
            f"Softmax: `logits` needs an axis of classes, but is a {logits.dtype.name} scalar. "
            "For the probability of a single logit, use tf.sigmoid."
        )
    return logits._dims


def _along(last_axis_op: Op, logits: Any, axis: Any) -> Tensor:
    """Applies an op to any axis, by swapping that with the last."""
    if axis is None or (type(axis) is int and axis == -1):
        return last_axis_op(logits)
    logits = as_tensor(logits)
    rank, known = logits.ndim, as_tensor(axis)._value
    order: Any
    if rank is None or known is None:
        count = sizes.rank(logits)
        axes, last = creation.range(count), count - 1
        axis = casting.cast(axis, axes.dtype)
        axis = comparisons.select(axis < 0, axis + count, axis)
        others = comparisons.select(comparisons.equal(axes, axis), last, axes)
        order = comparisons.select(comparisons.equal(axes, last), axis, others)
    else:
        axis = checked_axis(last_axis_op.name, int(known), rank)
        if axis == rank - 1:
            return last_axis_op(logits)
        order = [*range(axis), rank - 1, *range(axis + 1, rank - 1), axis]
    result = reshaping.transpose(last_axis_op(reshaping.transpose(logits, order)), order)
    result.set_shape(logits.shape)
    return result


@overloadable
def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Returns exp(logits), scaled to sum to one along `axis`, which is the last by default."""
    return _along(softmax_op, logits, axis)


@overloadable
def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Returns log(softmax(logits)), without underflow."""
    return _along(log_softmax_op, logits, axis)


_SPARSE = "SparseSoftmaxCrossEntropyWithLogits"


@op(
    f"{_SPARSE}(features: T, labels: Tlabels) -> loss: T, backprop: T",
    T=FLOATS,
    Tlabels=INDICES_64,
)
def sparse_cross_entropy_op(features: Array, labels: Array) -> tuple[Array, Array]:
    """Returns each row's loss, and that loss's gradient."""
    batch, classes = features.shape
    if labels.shape != (batch,) or not classes:
        raise ValueError("there must be one label for each row")
    outside = (labels < 0) | (labels >= classes)
    if outside.any():
        raise errors.invalid(
            f"{_SPARSE}: labels[{outside.argmax()}] is {labels[outside][0]}, but with {classes} "
            f"classes a label must be in [0, {classes})."
        )
    shifted, chosen = _shifted(features), (np.arange(batch), labels)
    backprop = np.exp(shifted)
    totals = backprop.sum(1)
    backprop /= totals[:, None]
    backprop[chosen] -= 1
    return np.log(totals) - shifted[chosen], backprop


@sparse_cross_entropy_op.shape
def _sparse_cross_entropy_shape(features: Tensor, labels: Tensor) -> list[Dims]:
    if features.ndim in (2, None):
        batch, classes = features._dims or (None, None)
        if classes != 0 and labels.shape.is_compatible_with([batch]):
            (batch,) = labels.shape.merge_with([batch])
            return [(batch,), (batch, classes)]
    raise errors.invalid(
        f"{_SPARSE}: the logits must be [batch, classes], with at least one class, and the labels "
        f"[batch], but their shapes are {features.shape} and {labels.shape}."
    )


@sparse_cross_entropy_op.gradient("features", sparse=True)
def _sparse_cross_entropy_gradient(
    grads: list[Any], features: Tensor, outputs: list[Tensor]
) -> Tensor | None:
    loss_grad, backprop_grad = grads
    slope = None if loss_grad is None else reshaping.expand_dims(loss_grad, -1) * outputs[1]
    if backprop_grad is None:  # only a second derivative reaches `backprop`
        return slope
    curvature = _softmax_gradient(as_tensor(backprop_grad), softmax_op(features))
    return curvature if slope is None else slope + curvature


@sparse_cross_entropy_op.lowering
def _sparse_cross_entropy_lowering(features: Tensor, labels: Tensor) -> list[Tensor]:
    batch, classes = shape = fixed_shape(features)
    labels = primitives.checked(labels, (labels >= 0) & (labels < classes))
    columns = primitives.positions(shape, 1, labels.dtype)
    chosen = comparisons.equal(columns, primitives.reshape(labels, (batch, 1)))
    shifted = _lowered_shift(features)
    weights = transcendental.exp(shifted)
    totals = _row_sums(weights)
    # A product with a one-hot row would turn a masked logit, -inf, into NaN.
    loss = transcendental.log(totals) - _row_sums(comparisons.select(chosen, shifted, 0))
    backprop = weights * (1 / totals) - casting.cast(chosen, features.dtype)
    return [primitives.reshape(loss, (batch,)), backprop]


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """Returns -log_softmax(logits)[label], for logits [..., classes] and integer labels [...]."""
    if labels is None or logits is None:
        raise ValueError("sparse_softmax_cross_entropy_with_logits needs `labels` and `logits`.")
    labels, logits = as_tensor(labels), as_tensor(logits)
    rows = logits._dims and logits._dims[:-1]
    if logits.ndim == 0 or (rows != labels._dims and not labels.shape.is_compatible_with(rows)):
        raise ValueError(
            "sparse_softmax_cross_entropy_with_logits: `labels` must have the shape of `logits` "
            f"without its last axis, but the shapes are {labels.shape} and {logits.shape}. For "
            "one-hot labels, use softmax_cross_entropy_with_logits."
        )
    if logits.ndim == 2:
        return sparse_cross_entropy_op(logits, labels)[0]
    matrix = reshaping.reshape(logits, (-1, sizes.dims(logits)[-1]))
    loss, _ = sparse_cross_entropy_op(matrix, reshaping.reshape(labels, (-1,)))
    return reshaping.reshape(loss, sizes.dims(labels))
