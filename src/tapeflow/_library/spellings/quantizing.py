"""Ops that round floats as quantizing them would, for models that are trained to bear it."""

from __future__ import annotations

import math
from typing import Any, Literal

from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import FLOATS, float64
from tapeflow._core.op import Op, composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library.spellings import check_dims, gradient_for, with_gradient_of
from tapeflow._ops import arithmetic, creation, reductions, reshaping, rounding
from tapeflow._ops.casting import cast
from tapeflow._ops.comparisons import equal, select
from tapeflow._ops.windows import attributes_of

Rounding = Literal["HALF_TO_EVEN", "HALF_UP"]


def _clipped(x: Any, low: Any, high: Any) -> Tensor:
    return arithmetic.maximum(arithmetic.minimum(x, high), low)


def _finite(x: Tensor) -> Tensor:
    return select(abs(x) < math.inf, x, 0)


def _faked(x: Tensor, low: Tensor, high: Tensor, num_bits: int, narrow_range: bool) -> Tensor:
    """Rounds to evenly spaced levels from about `low` to about `high`, one of which is zero."""
    if not 2 <= num_bits <= 16:
        raise errors.invalid(f"`num_bits` must be from 2 to 16, not {num_bits}.")
    first, last = float(narrow_range), 2.0**num_bits - 1
    unset = equal(low, 0) & equal(high, 0)
    width = select(unset, 1.0, high - low)
    step, density = width / (last - first), (last - first) / width
    zero = rounding.floor(_clipped(first - low / step, first, last) + 0.5)
    start, stop = (first - zero) * step, (last - zero) * step
    offset = rounding.floor(0.5 - start * density)
    levels = rounding.floor((_clipped(x, start, stop) - start) * density - offset + 0.5)
    source = select(~unset & (x < start), low, select(~unset & (x > stop), high, _finite(x)))
    return with_gradient_of(source, select(unset, 0.0, levels * step))


@composed_op("FakeQuantWithMinMaxArgs(inputs: float32) -> outputs: float32")
def fixed_range_op(
    x: Tensor, *, min: float = -6.0, max: float = 6.0, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    if not min < max:
        raise errors.invalid(f"`min` must be less than `max`, but they are {min} and {max}.")
    return _faked(x, as_tensor(min), as_tensor(max), num_bits, narrow_range)


@composed_op(
    "FakeQuantWithMinMaxArgsGradient(gradients: float32, inputs: float32) -> backprops: float32"
)
@attributes_of(fixed_range_op.kernel)
def fixed_range_gradient_op(grad: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    return gradient_for(x, lambda x: fixed_range_op(x, **attrs), grad)


def _learned_range(name: str, per_channel: bool) -> tuple[Op, Op]:
    given = "inputs: float32, min: float32, max: float32"

    @composed_op(f"{name}({given}) -> outputs: float32")
    def fake(
        x: Tensor, low: Tensor, high: Tensor, *, num_bits: int = 8, narrow_range: bool = False
    ) -> Tensor:
        check_dims((x._dims[-1] if x._dims else None,) if per_channel else (), min=low, max=high)
        return _faked(x, low, high, num_bits, narrow_range)

    @composed_op(
        f"{name}Gradient(gradients: float32, {given})"
        " -> backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32"
    )
    @attributes_of(fake.kernel)
    def gradients(grad: Tensor, x: Tensor, low: Tensor, high: Tensor, **attrs: Any) -> Any:
        return [
            gradient_for(x, lambda x: fake(x, low, high, **attrs), grad),
            gradient_for(low, lambda low: fake(x, low, high, **attrs), grad),
            gradient_for(high, lambda high: fake(x, low, high, **attrs), grad),
        ]

    return fake, gradients


learned_range_ops = _learned_range("FakeQuantWithMinMaxVars", per_channel=False)
per_channel_ops = _learned_range("FakeQuantWithMinMaxVarsPerChannel", per_channel=True)


def _along(x: Tensor, axis: int, *bounds: Tensor) -> list[Tensor]:
    """Shapes bounds to broadcast along an axis of x. The axis -1 stands for the whole of it."""
    if axis == -1:
        return [reshaping.reshape(bound, ()) for bound in bounds]
    if x.ndim is None or not 0 <= axis < x.ndim:
        raise errors.invalid(f"`axis` must be -1 or an axis of the shape {x.shape}, not {axis}.")
    return [reshaping.reshape(bound, [-1] + [1] * (x.ndim - axis - 1)) for bound in bounds]


def _scaled_and_rounded(
    x: Tensor, low: Tensor, high: Tensor, num_bits: Any, signed: bool, range_given: bool,
    round_mode: str, narrow_range: bool, axis: int,
) -> Tensor:  # fmt: skip
    """Rounds to multiples of the smallest step with which the integers cover the range."""
    if isinstance(num_bits, int) and not 0 < num_bits < 63 - signed:
        raise errors.invalid(f"`num_bits` must be from 1 to {62 - signed}, not {num_bits}.")
    if range_given:
        low, high = _along(x, axis, low, high)
    else:
        _along(x, axis)
        others = None if axis == -1 else [other for other in range(len(x.shape)) if other != axis]
        low = reductions.reduce_min(x, others, keepdims=True)
        high = reductions.reduce_max(x, others, keepdims=True)
    count = 2.0 ** cast(num_bits - signed, float64)
    first, last = cast((narrow_range - count) * signed, x.dtype), cast(count - 1, x.dtype)
    from_low = select(first * low > 0, first / low, x.dtype.max)
    from_high = select(last * high > 0, last / high, x.dtype.max)
    by_low = from_low < from_high
    step = select(by_low, low / first, high / last)
    if range_given:
        x = _clipped(x, select(by_low, low, first * step), select(by_low, last * step, high))
    scaled = x * arithmetic.minimum(from_low, from_high)
    return step * (
        rounding.floor(scaled + 0.5) if round_mode == "HALF_UP" else rounding.rint(scaled)
    )


_RANGED = "input: T, input_min: T, input_max: T"


@composed_op(f"QuantizeAndDequantizeV2({_RANGED}) -> output: T", T=FLOATS)
def quantize_v2_op(
    x: Tensor, low: Tensor, high: Tensor,
    *, signed_input: bool = True, num_bits: int = 8, range_given: bool = False,
    round_mode: Rounding = "HALF_TO_EVEN", narrow_range: bool = False, axis: int = -1,
) -> Tensor:  # fmt: skip
    settings = num_bits, signed_input, range_given, round_mode, narrow_range, axis
    return with_gradient_of(_finite(x), _scaled_and_rounded(x, low, high, *settings))


@composed_op("QuantizeAndDequantize(input: T) -> output: T", T=FLOATS)
def _quantize(
    x: Tensor, *, signed_input: bool = True, num_bits: int = 8, range_given: bool = False,
    input_min: float = 0.0, input_max: float = 0.0,
) -> Tensor:  # fmt: skip
    return quantize_v2_op(
        x,
        input_min,
        input_max,
        signed_input=signed_input,
        num_bits=num_bits,
        range_given=range_given,
    )


@composed_op(f"QuantizeAndDequantizeV3({_RANGED}, num_bits: int32) -> output: T", T=FLOATS)
def _quantize_v3(
    x: Tensor, *inputs: Tensor,
    signed_input: bool = True, range_given: bool = True, narrow_range: bool = False, axis: int = -1,
) -> Tensor:  # fmt: skip
    low, high, num_bits = inputs
    settings = num_bits, signed_input, range_given, "HALF_TO_EVEN", narrow_range, axis
    return with_gradient_of(_finite(x), _scaled_and_rounded(x, low, high, *settings))


def _within(x: Tensor, values: Tensor, low: Tensor, high: Tensor, axis: int) -> Tensor:
    """Returns `values` where x is in its range, and elsewhere zero."""
    low, high = _along(x, axis, low, high)
    return select((x >= low) & (x <= high), values, 0)


@composed_op(f"QuantizeAndDequantizeV4({_RANGED}) -> output: T", T=FLOATS)
@attributes_of(quantize_v2_op.kernel)
def quantize_v4_op(x: Tensor, low: Tensor, high: Tensor, **attrs: Any) -> Tensor:
    rounded = quantize_v2_op(x, low, high, **attrs)
    return with_gradient_of(_within(x, x, low, high, attrs["axis"]), rounded)


@composed_op(
    f"QuantizeAndDequantizeV4Grad(gradients: T, {_RANGED})"
    " -> input_backprop: T, input_min_backprop: T, input_max_backprop: T",
    T=FLOATS,
)
def _quantize_v4_grad(grad: Tensor, x: Tensor, low: Tensor, high: Tensor, *, axis: int = -1) -> Any:
    return [_within(x, grad, low, high, axis), *map(creation.zeros_like, (low, high))]
