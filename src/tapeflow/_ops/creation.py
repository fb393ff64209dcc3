"""Ops that make a tensor from a shape and a few scalars."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, constant, convert_to_tensor
from tapeflow._core.dtypes import ANY, INDICES_32, INDICES_64, NUMBERS, REALS, DType, TypeSet
from tapeflow._core.op import Op, op
from tapeflow._core.outline import outline_of
from tapeflow._core.overloads import elementwise, overloadable
from tapeflow._core.static import fixed_ints, fixed_shape, fixed_value, known_int, known_shape
from tapeflow._core.tensor import Array, Dims, Operand, Tensor, quiet
from tapeflow._core.tensor_list import TensorList
from tapeflow._ops import casting, comparisons, lists, primitives, reductions, reshaping, sizes


def _require_scalars(op_name: str, **inputs: Tensor) -> None:
    for name, tensor in inputs.items():
        if tensor._dims not in (None, (), (1,), (None,)):
            raise errors.invalid(
                f"{op_name}: `{name}` must be a scalar, but has shape {tensor.shape}."
            )


@op("Fill(dims: index_type, value: T) -> output: T", T=ANY, index_type=INDICES_32)
def fill_op(dims: Array, value: Array) -> Array:
    result = np.empty(dims.tolist(), value.dtype)
    result[...] = value.reshape(())
    return result


@fill_op.shape
def _fill_shape(dims: Tensor, value: Tensor) -> Dims:
    _require_scalars("Fill", value=value)
    return known_shape("Fill", "dims", dims)


@fill_op.gradient("value")
def _fill_gradient(grad: Tensor, value_shape: sizes.Sizes) -> Tensor:
    return reshaping.reshape(reductions.reduce_sum(grad), value_shape)


@fill_op.lowering
def _fill_lowering(dims: Tensor, value: Tensor) -> Tensor:
    shape = fixed_ints(dims)
    return primitives.view(value, shape=shape, strides=[0] * len(shape))


@overloadable
def fill(dims: Any, value: Any, name: str | None = None, layout: Any = None) -> Tensor:
    """Returns a tensor of shape `dims` whose every element is the scalar `value`."""
    _refuse_layout(layout)
    return fill_op(dims, value)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise NotImplementedError("`layout` is for DTensor, which is not implemented in tapeflow.")


def zero_of(dtype: DType) -> Any:
    """Returns the Python value that `zeros` fills with."""
    return b"" if dtype is dtypes.string else False if dtype.is_bool else 0


def _one_of(dtype: DType) -> Any:
    return True if dtype.is_bool else 1


def _as_dims(shape: Any) -> Any:
    if isinstance(shape, (list, tuple)) and float in map(type, shape):
        raise TypeError(f"A shape is made of integers, but this one is {list(shape)}.")
    return shape


@overloadable
def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """Returns a tensor of zeros: of False for booleans, and of empty strings for strings."""
    dtype = dtypes.as_dtype(dtype)
    return fill(_as_dims(shape), constant(zero_of(dtype), dtype), layout=layout)


@overloadable
def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: Any = None
) -> Tensor:
    """Returns a tensor of ones."""
    dtype = dtypes.as_dtype(dtype)
    return fill(_as_dims(shape), constant(_one_of(dtype), dtype), layout=layout)


@op("ZerosLike(x: T) -> y: T", T=ANY, differentiable=False)
def zeros_like_op(x: Array) -> Array:
    if x.dtype.hasobject and not x.ndim and type(x.item()) is TensorList:
        return lists.zeroed(x)
    return np.full(x.shape, b"", object) if x.dtype.hasobject else np.zeros(x.shape, x.dtype)


@op("OnesLike(x: T) -> y: T", T=NUMBERS | dtypes.bool, differentiable=False)
def ones_like_op(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


@zeros_like_op.shape
@ones_like_op.shape
def _like_shape(x: Tensor) -> Any:
    if x.dtype is not dtypes.variant:
        return x._dims
    whole = outline_of(x)
    return whole._replace(item=whole.item and whole.item.varying())


@zeros_like_op.lowering
def _zeros_like_lowering(x: Tensor) -> Tensor:
    return primitives.broadcast(constant(zero_of(x.dtype), x.dtype), fixed_shape(x))


@ones_like_op.lowering
def _ones_like_lowering(x: Tensor) -> Tensor:
    return primitives.broadcast(constant(_one_of(x.dtype), x.dtype), fixed_shape(x))


@elementwise("input")
def zeros_like(
    input: Any, dtype: Any = None, name: str | None = None, layout: Any = None
) -> Tensor:
    """Returns zeros in the shape of `input`, and by default in its dtype."""
    _refuse_layout(layout)
    return _like(zeros_like_op, zeros, as_tensor(input), dtype)


@elementwise("input")
def ones_like(input: Any, dtype: Any = None, name: str | None = None, layout: Any = None) -> Tensor:
    """Returns ones in the shape of `input`, and by default in its dtype."""
    _refuse_layout(layout)
    return _like(ones_like_op, ones, as_tensor(input), dtype)


def _like(like_op: Op, make: Any, x: Tensor, dtype: Any) -> Tensor:
    # Sizes that a trace knows spare the result from depending on `x`.
    if (dtype is None or dtype == x.dtype) and (x._value is not None or x._dims is None):
        return like_op(x)
    return make(sizes.dims(x), x.dtype if dtype is None else dtype)


@op(
    "Range(start: Tidx, limit: Tidx, delta: Tidx) -> output: Tidx",
    Tidx=(REALS - dtypes.uint8).defaulting_to(dtypes.int32),
    differentiable=False,
)
def range_op(start: Array, limit: Array, delta: Array) -> Array:
    steps = np.arange(_range_length(start, limit, delta))
    return start.reshape(()) + steps.astype(start.dtype) * delta.reshape(())


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    first, last, step = start.item(), limit.item(), delta.item()
    if (step > 0 and first <= last) or (step < 0 and first >= last):
        if isinstance(step, int):
            return -((first - last) // step)
        # The quotient is rounded to the dtype, which decides whether a last element fits.
        length = quiet().run(lambda: (limit - start) / delta).item()
        if math.isfinite(length):
            return math.ceil(length)
    raise errors.invalid(f"Range: steps of {step} do not lead from {first} to {last}.")


@range_op.shape
def _range_shape(start: Tensor, limit: Tensor, delta: Tensor) -> Dims:
    _require_scalars("Range", start=start, limit=limit, delta=delta)
    if start._value is None or limit._value is None or delta._value is None:
        return (None,)
    return (_range_length(start._value, limit._value, delta._value),)


@range_op.lowering
def _range_lowering(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    length = _range_length(fixed_value(start), fixed_value(limit), fixed_value(delta))
    return start + primitives.iota(size=length, dtype=start.dtype) * delta


_RANGE_ORDER = (
    dtypes.int8,
    dtypes.int16,
    dtypes.int32,
    dtypes.int64,
    dtypes.float16,
    dtypes.bfloat16,
    dtypes.float32,
    dtypes.float64,
)


def range(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str = "range"
) -> Tensor:
    """Returns start, start + delta, ..., up to but without `limit`. One argument is the limit.

    The dtype is by default the widest of the arguments', where any float is wider than an integer.
    """
    if limit is None:
        start, limit = 0, start
    bounds = [
        value if isinstance(value, Tensor) else convert_to_tensor(value, dtype)
        for value in (start, limit, delta)
    ]
    if dtype is None:
        found = [bound.dtype for bound in bounds]
        if not set(found) <= set(_RANGE_ORDER):
            raise ValueError(f"tf.range cannot choose a dtype for {found}. Pass `dtype`.")
        dtype = max(found, key=_RANGE_ORDER.index)
    return range_op(*(casting.cast(bound, dtype) for bound in bounds))


@op(
    "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> output: T",
    T=ANY,
    TI=TypeSet(dtypes.uint8, dtypes.int8, INDICES_64, default=dtypes.int64),
    differentiable=False,
    check_eagerly=True,
)
def one_hot_op(
    indices: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int = -1
) -> Array:
    hot = indices[..., None] == np.arange(depth.item())
    return np.where(hot if axis == -1 else np.moveaxis(hot, -1, axis), on_value, off_value)


@one_hot_op.shape
def _one_hot_shape(
    indices: Tensor, depth: Tensor, on_value: Tensor, off_value: Tensor, *, axis: int
) -> Dims:
    for name, tensor in ("depth", depth), ("on_value", on_value), ("off_value", off_value):
        if tensor.ndim:
            raise errors.invalid(
                f"OneHot: `{name}` must be a scalar, but has shape {tensor.shape}."
            )
    classes, own = known_int("OneHot", "depth", depth), indices._dims
    if classes is not None and classes < 0:
        raise errors.invalid(f"OneHot: `depth` is {classes}, but may not be negative.")
    if own is None:
        return None
    if not -1 <= axis <= len(own):
        raise errors.invalid(f"OneHot: `axis` is {axis}, but must be -1 or from 0 to {len(own)}.")
    axis %= len(own) + 1
    return (*own[:axis], classes, *own[axis:])


@one_hot_op.lowering
def _one_hot_lowering(
    indices: Tensor, depth: Tensor, on_value: Tensor, off_value: Tensor, *, axis: int
) -> Tensor:
    own = fixed_shape(indices)
    axis %= len(own) + 1
    dtype = dtypes.int64 if indices.dtype is dtypes.int64 else dtypes.int32
    wanted = primitives.reshape(casting.cast(indices, dtype), (*own[:axis], 1, *own[axis:]))
    classes = primitives.positions((*own[:axis], *fixed_ints(depth), *own[axis:]), axis, dtype)
    return comparisons.select(comparisons.equal(wanted, classes), on_value, off_value)


@overloadable
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Adds an axis of size `depth` that holds `on_value` (1) at each index, else `off_value` (0).

    The new axis is the last by default. An index out of range gives `off_value` throughout.
    """
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    on, off = (
        None if value is None else as_tensor(value, dtype) for value in (on_value, off_value)
    )
    found = [value.dtype for value in (on, off) if isinstance(value, Operand)]
    dtype = dtype or (found[0] if found else dtypes.float32)
    if any(other is not dtype for other in found):
        raise TypeError(
            f"tf.one_hot: `on_value` and `off_value` must be of dtype {dtype.name}, not of {found}."
        )
    on = constant(1, dtype) if on is None else on
    off = constant(0, dtype) if off is None else off
    return one_hot_op(indices, depth, on, off, axis=axis)
