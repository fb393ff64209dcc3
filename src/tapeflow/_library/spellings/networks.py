"""Other spellings of convolution, pooling and activations, and the ops for their gradients."""

from __future__ import annotations

from typing import Any, Literal

from tapeflow._core import catalog, dtypes
from tapeflow._core.dtypes import FLOATS, INDICES, NUMBERS, REALS, TypeSet, bfloat16, float32
from tapeflow._core.op import Op, composed_op
from tapeflow._core.schema import Ints
from tapeflow._core.tensor import Tensor
from tapeflow._library import losses, morphology
from tapeflow._library.spellings import check_dims, constant_ints, gradient_for, with_gradient_of
from tapeflow._ops import (
    casting,
    convolution,
    creation,
    fractional_pooling,
    joining,
    padding,
    pooling,
    reductions,
    reshaping,
    resizing,
    segments,
    sizes,
    softmax,
    squares,
    transcendental,
)
from tapeflow._ops.bias import bias_add_op

Padding = Literal["SAME", "VALID"]
AnyPadding = Literal["SAME", "VALID", "EXPLICIT"]
Planar = Literal["NHWC", "NCHW"]
AnyPlanar = Literal["NHWC", "NCHW", "NCHW_VECT_C"]
Mirror = Literal["REFLECT", "SYMMETRIC"]

composed_op("BiasAddV1(value: T, bias: T) -> output: T", T=NUMBERS)(
    lambda value, bias: bias_add_op(value, bias)
)


@composed_op("BiasAddGrad(out_backprop: T) -> output: T", T=NUMBERS)
def _bias_add_grad(grad: Tensor, *, data_format: Planar = "NHWC") -> Tensor:
    axes = creation.range(sizes.rank(grad))
    others = axes[:-1] if data_format == "NHWC" else joining.concat([axes[:1], axes[2:]], 0)
    return reductions.reduce_sum(grad, others)


composed_op("SoftplusGrad(gradients: T, features: T) -> backprops: T", T=FLOATS)(
    lambda grad, features: grad * transcendental.sigmoid(features)
)
composed_op("SoftsignGrad(gradients: T, features: T) -> backprops: T", T=FLOATS)(
    lambda grad, features: grad / (1 + abs(features)) ** 2
)


@composed_op(
    "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> loss: T, backprop: T", T=FLOATS
)
def _cross_entropy(features: Tensor, labels: Tensor) -> list[Tensor]:
    if features._dims != labels._dims:
        shape = sizes.broadcast_args_op(sizes.shape(features), sizes.shape(labels))
        features, labels = (reshaping.broadcast_to(x, shape) for x in (features, labels))
    check_dims((None, None), features=features)
    loss = losses.softmax_cross_entropy_with_logits(labels, features)
    # The gradient is `backprop` even if the labels do not sum to 1, which this makes up for.
    highest = [reductions.reduce_max(x, 1) for x in (features, softmax.log_softmax_op(features))]
    lacking = reshaping.stop_gradient(1 - reductions.reduce_sum(labels, 1))
    loss += lacking * with_gradient_of(highest[0] - highest[1], creation.zeros_like(loss))
    return [loss, softmax.softmax_op(features) - labels]


@composed_op(
    "LRNGrad(input_grads: T, input_image: T, output_image: T) -> output: T",
    T=TypeSet(FLOATS - dtypes.float64, default=float32),
)
def _lrn_grad(
    *inputs: Tensor, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Tensor:
    return squares.lrn_op.gradient_rules["input"].function(*inputs, depth_radius, bias, alpha, beta)


def _window(ksize: Tensor, strides: Tensor) -> dict[str, Any]:
    return {"ksize": constant_ints("ksize", ksize), "strides": constant_ints("strides", strides)}


@composed_op(
    "MaxPoolV2(input: T, ksize: int32, strides: int32) -> output: T",
    T=TypeSet(REALS - dtypes.uint32 - dtypes.uint64, default=float32),
)
def _max_pool(
    input: Tensor, *window: Tensor, padding: Padding, data_format: AnyPlanar = "NHWC"
) -> Tensor:
    return pooling.max_pool_op(input, **_window(*window), padding=padding, data_format=data_format)


def _max_pool_derivative(name: str, allowed: TypeSet) -> Op:
    @composed_op(
        f"{name}V2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32)"
        " -> output: T",
        T=allowed,
    )
    def derivative(*inputs: Tensor, padding: Padding, data_format: Planar = "NHWC") -> Tensor:
        older: Any = catalog.find_op(name)
        return older(*inputs[:3], **_window(*inputs[3:]), padding=padding, data_format=data_format)

    return derivative


_max_pool_derivative("MaxPoolGrad", REALS.defaulting_to(float32))
_max_pool_derivative("MaxPoolGradGrad", REALS)


@composed_op(
    "MaxPoolGradWithArgmax(input: T, grad: T, argmax: Targmax) -> output: T",
    T=REALS,
    Targmax=INDICES,
)
def _to_argmax(
    input: Tensor, grad: Tensor, argmax: Tensor,
    *, ksize: Ints, strides: Ints, padding: Padding, include_batch_in_index: bool = False,
) -> Tensor:  # fmt: skip
    """`argmax` already says all that the window would."""
    shape = sizes.dims(input)
    if not include_batch_in_index:
        starts = creation.range(shape[0]) * sizes.count(shape[1:])
        argmax += casting.cast(starts, argmax.dtype)[:, None, None, None]
    return reshaping.reshape(segments.unsorted_sum_op(grad, argmax, sizes.count(shape)), shape)


@composed_op("Dilation2D(input: T, filter: T) -> output: T", T=REALS)
def _dilation(
    input: Tensor, filter: Tensor, *, strides: Ints, rates: Ints, padding: Padding
) -> Any:
    return morphology.dilation2d(input, filter, strides, padding, "NHWC", rates)


_BACKPROP = "(input: T, filter: T, out_backprop: T)"


@composed_op(f"Dilation2DBackpropInput{_BACKPROP} -> in_backprop: T", T=REALS)
def _dilation_to_input(
    input: Tensor, filter: Tensor, grad: Tensor, *, strides: Ints, rates: Ints, padding: Padding
) -> Tensor:
    return gradient_for(
        input, lambda x: _dilation(x, filter, strides=strides, rates=rates, padding=padding), grad
    )


@composed_op(f"Dilation2DBackpropFilter{_BACKPROP} -> filter_backprop: T", T=REALS)
def _dilation_to_filter(
    input: Tensor, filter: Tensor, grad: Tensor, *, strides: Ints, rates: Ints, padding: Padding
) -> Tensor:
    return gradient_for(
        filter, lambda w: _dilation(input, w, strides=strides, rates=rates, padding=padding), grad
    )


def _convolution_gradients(of: str, planar_types: TypeSet) -> None:
    """Defines the spellings that take a whole tensor where ours take its shape."""

    def apply(rank: int, input: Tensor, filter: Tensor, grad: Tensor, **attrs: Any) -> Tensor:
        given = (sizes.shape(input), filter) if of == "Input" else (input, sizes.shape(filter))
        return getattr(convolution, f"conv{rank}d_{of.lower()}_op")(*given, grad, **attrs)

    @composed_op(
        f"Conv2DBackprop{of}V2{_BACKPROP} -> output: T",
        T=planar_types,
        hints={"use_cudnn_on_gpu": True},
    )
    def planar(
        *inputs: Tensor, strides: Ints, padding: AnyPadding, explicit_paddings: Ints = (),
        data_format: Planar = "NHWC", dilations: Ints = (1, 1, 1, 1),
    ) -> Tensor:  # fmt: skip
        margins: Any = {"padding": padding, "explicit_paddings": explicit_paddings}
        return apply(
            2, *inputs, **margins, strides=strides, data_format=data_format, dilations=dilations
        )

    @composed_op(f"Conv3DBackprop{of}{_BACKPROP} -> output: T", T=FLOATS - bfloat16)
    def volumetric(
        *inputs: Tensor, strides: Ints, padding: Padding, dilations: Ints = (1, 1, 1, 1, 1)
    ) -> Tensor:
        return apply(3, *inputs, strides=strides, padding=padding, dilations=dilations)


_convolution_gradients("Input", FLOATS | dtypes.int32)
_convolution_gradients("Filter", FLOATS)


def _mirrored(input: Tensor, paddings: Tensor, mode: str) -> Tensor:
    return padding.mirror_pad_op(input, paddings, mode=mode)


@composed_op("FusedPadConv2D(input: T, paddings: int32, filter: T) -> output: T", T=FLOATS)
def _pad_and_convolve(
    input: Tensor,
    paddings: Tensor,
    filter: Tensor,
    *,
    mode: Mirror,
    strides: Ints,
    padding: Padding,
) -> Tensor:
    padded = _mirrored(input, paddings, mode)
    return convolution.conv2d_op(padded, filter, strides=strides, padding=padding)


@composed_op(
    "FusedResizeAndPadConv2D(input: T, size: int32, paddings: int32, filter: T) -> output: T",
    T=FLOATS - bfloat16,
)
def _resize_pad_and_convolve(
    input: Tensor, size: Tensor, *rest: Tensor,
    resize_align_corners: bool = False, mode: Mirror, strides: Ints, padding: Padding,
) -> Tensor:  # fmt: skip
    resized = resizing.bilinear_op(input, size, align_corners=resize_align_corners)
    resized = casting.cast(resized, input.dtype)
    return _pad_and_convolve(resized, *rest, mode=mode, strides=strides, padding=padding)


_CELLS = "out_backprop: T, row_pooling_sequence: int64, col_pooling_sequence: int64"
_POOLABLE = INDICES | float32 | dtypes.float64


@composed_op(
    f"FractionalMaxPoolGrad(orig_input: T, orig_output: T, {_CELLS}) -> output: T", T=_POOLABLE
)
def _to_cell_winners(
    input: Tensor, output: Tensor, grad: Tensor, *edges: Tensor, overlapping: bool = False
) -> Tensor:
    rule = fractional_pooling.max_pool_op.gradient_rules["value"].function
    return rule([grad], input, [output, *edges], overlapping)


@composed_op(
    f"FractionalAvgPoolGrad(orig_input_tensor_shape: int64, {_CELLS}) -> output: T", T=_POOLABLE
)
def _over_cells(shape: Tensor, grad: Tensor, *edges: Tensor, overlapping: bool = False) -> Tensor:
    rule = fractional_pooling.avg_pool_op.gradient_rules["value"].function
    dims = tuple(joining.unstack(casting.cast(shape, dtypes.int32), 4))
    return rule([grad], dims, [grad, *edges], overlapping)
