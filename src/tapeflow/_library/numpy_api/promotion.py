"""Which dtype a result takes, and the conversion of arguments to it.

The rules are NumPy's own, asked of it. Numbers in a list count as the Python scalars that they are.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tapeflow._core import dtypes, nest
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import INEXACT, DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._ops import sizes
from tapeflow._ops.casting import cast


@dataclasses.dataclass
class Preferences:
    float32: bool = False
    operators_promote: bool = False


preferences = Preferences()


def _witness(value: Any) -> Any:
    """Returns what stands for a value or a dtype in `np.result_type`."""
    if isinstance(value, (str, bytes)):
        return value
    if preferences.float32 and isinstance(value, (float, complex)):
        return np.float32 if isinstance(value, float) else np.complex64
    if isinstance(value, (range, TensorShape)):
        return 0
    dtype = getattr(value, "dtype", value)
    return dtype.as_numpy_dtype if isinstance(dtype, DType) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Returns the dtype to which these values and dtypes promote."""
    witnesses = map(_witness, nest.flatten(arrays_and_dtypes) or [np.float64])
    return dtypes.as_dtype(np.result_type(*witnesses))


def promote_types(type1: Any, type2: Any) -> np.dtype[Any]:
    return np.promote_types(_witness(type1), _witness(type2))


def finfo(dtype: Any) -> Any:
    """Returns the limits of a floating-point dtype."""
    return dtypes.finfo(_witness(dtype))


def chosen(dtype: Any) -> DType:
    """Reads a `dtype` argument as NumPy does, so that `float` is float64."""
    return dtype if isinstance(dtype, DType) else result_type(dtype)


def common_dtype(*values: Any) -> DType:
    leaves = nest.flatten(values)
    if any(isinstance(leaf, (str, bytes)) for leaf in leaves):
        return dtypes.string
    return result_type(*leaves)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Returns `a` as a tensor, cast to `dtype`. Python's numbers become 64 bits wide."""
    if dtype is not None:
        dtype = chosen(dtype)
    elif isinstance(a, Tensor):
        return a
    else:
        dtype = common_dtype(a)
    if isinstance(a, (list, tuple)) and any(map(_has_own_dtype, nest.flatten(a))):
        return as_tensor([asarray(item, dtype) for item in a], dtype)
    tensor = as_tensor(a, dtype)
    if tensor.dtype is not dtype and not _has_own_dtype(a):
        # Floats on their way to integers must not be rounded to float32 first.
        tensor = as_tensor(np.asarray(a))
    return tensor if tensor.dtype is dtype else cast(tensor, dtype)


def _has_own_dtype(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), DType)


def promoted(*values: Any) -> list[Tensor]:
    """Returns the values as tensors of one dtype."""
    dtype = common_dtype(*values)
    return [asarray(value, dtype) for value in values]


def inexact(a: Any) -> Tensor:
    """Returns `a` as a tensor, with integers and booleans cast to float64."""
    a = asarray(a)
    return a if a.dtype in INEXACT else cast(a, dtypes.float64)


def rank_of(function: str, a: Tensor) -> int:
    if a.ndim is None:
        raise ValueError(
            f"{function} needs to know its argument's rank while tracing. Use tf.ensure_shape."
        )
    return a.ndim


def dims_of(function: str, a: Tensor) -> list[Any]:
    """Returns an int for each size that is known, and a scalar tensor for the rest."""
    rank_of(function, a)
    return list(sizes.dims(a))


def axis_of(function: str, axis: Any, rank: int) -> int:
    """Returns an axis counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"{function}: axis {axis} is out of range for the rank {rank}.")
    return int(axis) % rank


def refuse(function: str, **arguments: Any) -> None:
    """Raises if any of these arguments, which NumPy has and tensors cannot honour, was given."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{function} does not support the argument `{name}`.")
