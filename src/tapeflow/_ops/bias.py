"""Adding a bias along the channels."""

from __future__ import annotations

from typing import Any, Literal

from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dtypes import NUMBERS
from tapeflow._core.fast_paths import call_checked
from tapeflow._core.op import op
from tapeflow._core.static import fixed_shape
from tapeflow._core.tensor import Array, Dims, Operand, Tensor
from tapeflow._ops import arithmetic, creation, primitives, reductions, sizes

BiasFormat = Literal["NHWC", "NCHW"]
_CHANNELS_LAST = {"data_format": "NHWC"}


@op("BiasAdd(value: T, bias: T) -> output: T", T=NUMBERS)
def bias_add_op(value: Array, bias: Array, *, data_format: BiasFormat = "NHWC") -> Array:
    last = data_format == "NHWC"
    if value.ndim < 2 or bias.shape != (value.shape[-1 if last else 1],):
        raise ValueError("there must be one bias for each channel")
    return value + (bias if last else bias.reshape(bias.shape + (1,) * (value.ndim - 2)))


@bias_add_op.shape
def _bias_add_shape(value: Tensor, bias: Tensor, *, data_format: BiasFormat) -> Dims:
    if value.ndim in (0, 1):
        raise errors.invalid(f"BiasAdd: `value` needs rank 2 or more, but has shape {value.shape}.")
    axis = -1 if data_format == "NHWC" else 1
    channels = None if value._dims is None else value._dims[axis]
    if not bias.shape.is_compatible_with([channels]):
        raise errors.invalid(
            f"BiasAdd: `bias` has shape {bias.shape}, but must be a vector as long as axis {axis} "
            f"of `value`, whose shape is {value.shape}."
        )
    if value._dims is None or bias._dims is None or channels is not None:
        return value._dims
    shape = list(value._dims)
    shape[axis] = bias._dims[0]
    return tuple(shape)


@bias_add_op.gradient("value")
def _bias_add_value_gradient(grad: Tensor) -> Tensor:
    return grad


@bias_add_op.gradient("bias")
def _bias_add_bias_gradient(grad: Tensor, data_format: BiasFormat) -> Tensor:
    rank, last = grad.ndim, data_format == "NHWC"
    if rank is not None:
        return reductions.reduce_sum(grad, list(range(rank - 1)) if last else [0, *range(2, rank)])
    leading = creation.range(sizes.rank(grad) - 1)
    return reductions.reduce_sum(
        grad, leading if last else leading + arithmetic.minimum(leading, 1)
    )


@bias_add_op.lowering
def _bias_add_lowering(value: Tensor, bias: Tensor, *, data_format: BiasFormat) -> Tensor:
    if data_format == "NCHW":
        bias = primitives.reshape(bias, fixed_shape(bias) + (1,) * (len(fixed_shape(value)) - 2))
    return value + bias


def bias_add(
    value: Any, bias: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channels: the last axis, or the second for a format "NC..."."""
    if data_format is None:
        if type(value) in ON_HOST and value.dtype.is_floating and isinstance(bias, Operand):
            bias = as_tensor(bias)
            if bias.dtype is value.dtype:
                return call_checked(bias_add_op, (value, bias), _CHANNELS_LAST, bias.dtype)
        return bias_add_op(value, bias)
    if data_format.startswith("NC"):
        return bias_add_op(value, bias, data_format="NCHW")
    if data_format.startswith("N") and data_format.endswith("C"):
        return bias_add_op(value, bias)
    raise ValueError(f'bias_add: `data_format` must read "N...C" or "NC...", not {data_format!r}.')
