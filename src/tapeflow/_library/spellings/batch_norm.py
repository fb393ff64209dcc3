"""Fused batch normalization and its gradient, which the compiler fuses again."""

from __future__ import annotations

import functools
from typing import Any, Literal

from tapeflow._core.dtypes import NUMBERS, TypeSet, bfloat16, float16, float32
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library.spellings import check_dims, with_gradient_of
from tapeflow._ops import (
    arithmetic,
    casting,
    creation,
    reductions,
    reshaping,
    sizes,
    transcendental,
)

Planar = Literal["NHWC", "NCHW"]
AnyFormat = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]

_SINGLE = TypeSet(float32)
_NARROW = TypeSet(float16, bfloat16, float32)


class _Channels:
    """Moves between a batch and vectors with an element for each of its channels."""

    def __init__(self, x: Tensor, data_format: str) -> None:
        rank, axis = len(data_format), data_format.index("C")
        check_dims((None,) * rank, x=x)
        self.count = x._dims and x._dims[axis]
        self.others = [other for other in range(rank) if other != axis]
        self.trailing = rank - 1 - axis

    def spread(self, **vectors: Tensor) -> list[Tensor]:
        """Returns the vectors in single precision, shaped to broadcast against the batch."""
        check_dims((self.count,), **vectors)  # type: ignore[arg-type]
        wide = [casting.cast(vector, float32) for vector in vectors.values()]
        if not self.trailing:
            return wide
        return [reshaping.reshape(vector, [-1] + [1] * self.trailing) for vector in wide]

    def mean(self, x: Tensor) -> Tensor:
        return reductions.reduce_mean(x, self.others, keepdims=True)

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.mean(x)
        return mean, self.mean(arithmetic.squared_difference(x, mean))


def _normalize(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: AnyFormat = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    """Returns y, the running moments, and the moments that were used. Only y has a gradient."""
    channels, wide = _Channels(x, data_format), casting.cast(x, float32)
    gain, shift = channels.spread(scale=scale, offset=offset)
    if is_training:
        centre, spread = channels.moments(wide)
        used = [reshaping.stop_gradient(reshaping.reshape(v, [-1])) for v in (centre, spread)]
        count = casting.cast(sizes.size(x) // sizes.size(scale), float32)
        running = [used[0], used[1] * (count / arithmetic.maximum(count - 1, 1))]
        if exponential_avg_factor != 1:
            check_dims(scale._dims, mean=mean, variance=variance)
            running = [
                (1 - exponential_avg_factor) * casting.cast(reshaping.stop_gradient(old), float32)
                + exponential_avg_factor * new
                for old, new in zip((mean, variance), running)
            ]
    else:
        running = used = [reshaping.stop_gradient(mean), reshaping.stop_gradient(variance)]
        centre, spread = channels.spread(mean=used[0], variance=used[1])
    y = (wide - centre) * (gain * transcendental.rsqrt(spread + epsilon)) + shift
    return [casting.cast(y, x.dtype), *(casting.cast(v, scale.dtype) for v in running + used)]


def _backprop(
    y_backprop: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *_: Tensor,
    epsilon: float = 1e-4,
    data_format: AnyFormat = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    channels = _Channels(x, data_format)
    check_dims(x._dims, y_backprop=y_backprop)
    grad, wide = casting.cast(y_backprop, float32), casting.cast(x, float32)
    gain, centre, spread = channels.spread(
        scale=scale,
        reserve_space_1=reshaping.stop_gradient(mean),
        reserve_space_2=reshaping.stop_gradient(variance),
    )
    if is_training:
        # The moments keep the values given, but depend on x for the sake of second derivatives.
        centre, spread = (
            with_gradient_of(own, given)
            for given, own in zip((centre, spread), channels.moments(wide))
        )
    inverse = transcendental.rsqrt(spread + epsilon)
    normalized = (wide - centre) * inverse
    sums = [reductions.reduce_sum(v, channels.others) for v in (grad * normalized, grad)]
    if is_training:
        grad = grad - channels.mean(grad) - normalized * channels.mean(grad * normalized)
    unused = creation.zeros([0])
    return [casting.cast(grad * (gain * inverse), x.dtype), *sums, unused, unused]


def _planar(
    *inputs: Tensor,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: Planar = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    return _normalize(
        *inputs,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )


def _planar_backprop(
    *inputs: Tensor, epsilon: float = 1e-4, data_format: Planar = "NHWC", is_training: bool = True
) -> list[Tensor]:
    return _backprop(*inputs, epsilon=epsilon, data_format=data_format, is_training=is_training)


@functools.wraps(_normalize)
def _with_workspace(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
    return [*_normalize(*inputs, **attrs), creation.zeros((), inputs[1].dtype)]


_FORWARD = (
    "(x: T, scale: U, offset: U, mean: U, variance: U)"
    " -> y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U"
)
composed_op(f"FusedBatchNorm{_FORWARD.replace('U', 'T')}", T=_SINGLE)(_planar)
composed_op(f"FusedBatchNormV2{_FORWARD}", T=_NARROW, U=_SINGLE)(_planar)
composed_op(f"FusedBatchNormV3{_FORWARD}, reserve_space_3: U", T=_NARROW, U=_SINGLE | bfloat16)(
    _with_workspace
)

composed_op(
    "FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T)"
    " -> x_backprop: T, scale_backprop: T, offset_backprop: T,"
    " reserve_space_3: T, reserve_space_4: T",
    T=_SINGLE,
)(_planar_backprop)
_GIVEN = "y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U"
_FOUND = "x_backprop: T, scale_backprop: U, offset_backprop: U"
composed_op(
    f"FusedBatchNormGradV2({_GIVEN}) -> {_FOUND}, reserve_space_3: U, reserve_space_4: U",
    T=_NARROW,
    U=_SINGLE,
)(_planar_backprop)
composed_op(
    f"FusedBatchNormGradV3({_GIVEN}, reserve_space_3: U)"
    f" -> {_FOUND}, reserve_space_4: U, reserve_space_5: U",
    T=_NARROW,
    U=_SINGLE,
)(_backprop)


@composed_op(
    "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> result: T", T=NUMBERS
)
def _global(
    t: Tensor, m: Tensor, v: Tensor, beta: Tensor, gamma: Tensor,
    *, variance_epsilon: float, scale_after_normalization: bool,
) -> Tensor:  # fmt: skip
    gain = transcendental.rsqrt(v + variance_epsilon)
    return (t - m) * (gain * gamma if scale_after_normalization else gain) + beta
