"""`tf.quantization`, as far as it needs no quantized dtypes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.op import Op
from tapeflow._core.static import checked_axis
from tapeflow._core.tensor import Tensor
from tapeflow._library.raw_ops import function_for
from tapeflow._library.spellings import quantizing


def _functions(*ops: Op) -> list[Callable[..., Any]]:
    return [function_for(op, by_position=True) for op in ops]


fake_quant_with_min_max_args, fake_quant_with_min_max_args_gradient = _functions(
    quantizing.fixed_range_op, quantizing.fixed_range_gradient_op
)
fake_quant_with_min_max_vars, fake_quant_with_min_max_vars_gradient = _functions(
    *quantizing.learned_range_ops
)
fake_quant_with_min_max_vars_per_channel, fake_quant_with_min_max_vars_per_channel_gradient = (
    _functions(*quantizing.per_channel_ops)
)


def _quantizer(op: Op, public_name: str, gradient: str) -> Callable[..., Tensor]:
    def function(
        input: Any,
        input_min: Any,
        input_max: Any,
        signed_input: bool = True,
        num_bits: int = 8,
        range_given: bool = False,
        round_mode: str = "HALF_TO_EVEN",
        name: str | None = None,
        narrow_range: bool = False,
        axis: int | None = None,
    ) -> Tensor:
        input = as_tensor(input)
        if axis is not None and axis < 0:
            axis = checked_axis(public_name, axis, len(input.shape))
        return op(
            input,
            input_min,
            input_max,
            signed_input=signed_input,
            num_bits=num_bits,
            range_given=range_given,
            round_mode=round_mode,
            narrow_range=narrow_range,
            axis=axis,
        )

    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = f"Rounds as integers of `num_bits` would. The gradient passes {gradient}."
    return function


quantize_and_dequantize = _quantizer(quantizing.quantize_v2_op, "quantize_and_dequantize", "always")
quantize_and_dequantize_v2 = _quantizer(
    quantizing.quantize_v4_op, "quantize_and_dequantize_v2", "within the range"
)
