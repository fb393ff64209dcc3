"""Turning values into tensors, and the registry through which other types take part."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType
from tapeflow._core.literals import HoldsTensorsError, from_literal
from tapeflow._core.settings import settings
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Tensor, wrap

Converter = Callable[..., Any]

_registry: list[tuple[int, Any, Converter]] = []

# Hook, filled by `_ops.operators`: stacks a nested sequence that holds tensors.
pack_sequence: Callable[[Any, DType | None], Tensor]
# Likewise: the class of ordinary variables, whose conversion is only a read.
plain_variable: Any = None


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Converter, priority: int = 100
) -> None:
    """Lets instances of `base_type` stand wherever a tensor may.

    It is called as `conversion_func(value, dtype=None, name=None, as_ref=False)`, and may return
    NotImplemented to pass. Smaller priorities go first.
    """
    kinds = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(kind, type) for kind in kinds):
        raise TypeError(f"`base_type` must be a type or a tuple of types, not {base_type!r}.")
    if any(issubclass(kind, (int, float, np.generic, np.ndarray)) for kind in kinds):
        raise TypeError(f"The conversion of numbers and arrays ({base_type!r}) is fixed.")
    if not callable(conversion_func):
        raise TypeError(f"`conversion_func` must be callable, not {conversion_func!r}.")
    _registry.append((priority, kinds, conversion_func))
    _registry.sort(key=lambda entry: entry[0])
    _converters.cache_clear()


@functools.lru_cache(maxsize=512)
def _converters(kind: type) -> tuple[Converter, ...]:
    found = tuple(function for _, kinds, function in _registry if issubclass(kind, kinds))
    return (_through_protocol, *found) if hasattr(kind, "__tf_tensor__") else found


def _through_protocol(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Any:
    return value.__tf_tensor__(dtype, name)


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """Returns `value` as a tensor: of `dtype` or else an error, of `dtype_hint` if it can be."""
    if isinstance(value, Tensor) and value.dtype is dtype:
        return value
    if dtype is None:
        return as_tensor(value, None if dtype_hint is None else dtypes.as_dtype(dtype_hint))
    dtype = dtypes.as_dtype(dtype)
    tensor = value if isinstance(value, Tensor) else _convert(value, dtype, name)
    if tensor.dtype is not dtype:
        raise ValueError(
            f"Expected a tensor of dtype {dtype.name}, but got one of dtype {tensor.dtype.name} "
            f"and shape {tensor.shape}. Use tf.cast to change a tensor's dtype."
        )
    return tensor


def as_tensor(value: Any, hint: DType | None = None) -> Tensor:
    """Returns `value` as a tensor, of dtype `hint` if it has none of its own and fits."""
    if isinstance(value, Tensor):
        return value
    if type(value) is plain_variable:
        return value.read_value()
    if hint is not None:
        try:
            return _convert(value, hint, None)
        except (TypeError, ValueError):
            pass
    return _convert(value, None, None)


def _convert(value: Any, dtype: DType | None, name: str | None) -> Tensor:
    for converter in _converters(type(value)):  # type: ignore[arg-type]
        result = converter(value, dtype=dtype, name=name, as_ref=False)
        if isinstance(result, Tensor):
            return result
        if result is not NotImplemented:
            raise RuntimeError(
                f"The conversion function for {type(value).__name__} returned {result!r}, "
                "which is not a tensor."
            )
    try:
        return _placed(from_literal(value, dtype))
    except HoldsTensorsError:
        return pack_sequence(value, dtype)  # noqa: F821


def _placed(tensor: EagerTensor) -> Tensor:
    settings.has_started = True
    target = thread.target
    return tensor if target is None else target.constant(tensor)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """Returns a tensor of `value`, reshaped to `shape` or, if it is one element, repeated."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if isinstance(value, Tensor):
        if value._value is None:
            raise TypeError(
                f"tf.constant needs a known value, not {value!r}. Use tf.convert_to_tensor."
            )
        if dtype not in (None, value.dtype):
            raise TypeError(f"Expected dtype {dtype!r}, but the tensor has dtype {value.dtype!r}.")
        if shape is None:
            return value
        tensor = wrap(value._value, value.dtype)
    else:
        tensor = from_literal(value, dtype, read_tensors=True)
    if shape is not None:
        array, wanted = tensor._array, as_shape(shape)
        if array.size == wanted.num_elements():
            tensor._array = array.reshape(wanted.as_list())
        elif array.size == 1 and wanted.is_fully_defined():
            tensor._array = np.full(tuple(wanted), array.reshape(()))
        else:
            raise TypeError(f"tf.constant: {array.size} elements do not fill the shape {wanted}.")
    return _placed(tensor)


def _convert_shape(shape: TensorShape, dtype: DType | None, **_: Any) -> Tensor:
    if not shape.is_fully_defined():
        raise ValueError(f"Cannot convert the partly known shape {shape} to a tensor.")
    if dtype is not None and dtype not in dtypes.INDICES:
        raise TypeError(f"A shape converts to int32 or int64, not to {dtype.name}.")
    return _convert(shape.as_list(), dtype or (None if shape.rank else dtypes.int32), None)


register_tensor_conversion_function(TensorShape, _convert_shape)
