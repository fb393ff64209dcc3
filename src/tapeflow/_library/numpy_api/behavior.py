"""`experimental_enable_numpy_behavior`, which replaces the operators of tensors and variables."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import COMPLEX
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._library.numpy_api import algebra, elementwise, indexing, layout, summaries
from tapeflow._library.numpy_api.promotion import (
    asarray,
    preferences,
    promoted,
)
from tapeflow._ops import slicing
from tapeflow._ops.variables import Variable

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_PROMOTING = [
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
    *("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"),
]
_PROMOTABLE = (Operand, int, float, complex, list, tuple, np.ndarray, np.generic)
_ABSORBING = COMPLEX | dtypes.float32 | dtypes.float64  # no int or float changes these

# The operators as they were before the first call.
_plain: dict[tuple[type, str], Any] = {}


def enable_numpy_behavior(
    prefer_float32: bool = False, dtype_conversion_mode: str = "legacy"
) -> None:
    """Gives all tensors NumPy's promotion, indexing and commonest methods, for good.

    Args:
        prefer_float32: Python's floats count as float32.
        dtype_conversion_mode: "legacy" for NumPy's promotion, or "off" for none.
    """
    mode = dtype_conversion_mode.lower()
    if mode in ("safe", "all"):
        raise NotImplementedError(
            f"dtype_conversion_mode={mode!r} needs weakly typed tensors, which are not implemented "
            "in tapeflow. Use 'legacy' or 'off'."
        )
    if mode not in ("legacy", "off"):
        raise ValueError(f"`dtype_conversion_mode` must be 'legacy' or 'off', not {mode!r}.")
    preferences.float32, preferences.operators_promote = prefer_float32, mode == "legacy"
    replacements = {
        **dict.fromkeys(_PROMOTING, _promoting),
        "__matmul__": lambda plain: _multiplying(plain, algebra.matmul),
        "__rmatmul__": lambda plain: _multiplying(plain, lambda x, y: algebra.matmul(y, x)),
    }
    for kind in Tensor, Variable:
        for name, replace in replacements.items():
            plain = _plain.setdefault((kind, name), getattr(kind, name))
            setattr(kind, name, replace(plain) if mode == "legacy" else plain)
    for name, method in _METHODS.items():
        setattr(Tensor, name, method)


def _is_called_by_user() -> bool:
    """Gradients and library functions are written for the plain operators, and keep them."""
    package = sys._getframe(2).f_globals.get("__package__") or ""
    # AutoGraph evaluates some of the user's operators.
    return not package.startswith("tapeflow.") or package.endswith(".autograph")


def _promoting(plain: Any) -> Any:
    @functools.wraps(plain)
    def operator(x: Any, y: Any) -> Any:
        if isinstance(y, (Tensor, Variable)):
            if y.dtype is x.dtype:
                return plain(x, y)
        elif type(y) in (int, float) and x.dtype in _ABSORBING:
            return plain(x, y)
        if isinstance(y, _PROMOTABLE) and x.dtype is not dtypes.string and _is_called_by_user():
            x, y = promoted(x, y)
        return plain(x, y)

    return operator


def _multiplying(plain: Any, product: Any) -> Any:
    return lambda x, y: (product if isinstance(y, _PROMOTABLE) else plain)(x, y)


def _is_number(item: Any) -> bool:
    return isinstance(item, (int, float)) or getattr(item, "shape", None) == ()


def _getitem(x: Tensor, key: Any) -> Tensor:
    # As in the NumPy of old, a list that holds anything but numbers stands for a tuple.
    is_tuple = isinstance(key, tuple) or (type(key) is list and not all(map(_is_number, key)))
    items = tuple(key) if is_tuple else (key,)
    if any(map(indexing.is_advanced, items)) and _is_called_by_user():
        return indexing.pick(x, items)
    return slicing.getitem(x, key)


def _reshape(a: Tensor, *newshape: Any, order: str = "C") -> Tensor:
    return layout.reshape(a, newshape[0] if len(newshape) == 1 else newshape, order)


def _transpose(a: Tensor, *order: Any, axes: Any = None) -> Tensor:
    return layout.transpose(a, order[0] if len(order) == 1 else order or axes)


_METHODS = {
    "__getitem__": _getitem,
    "T": property(layout.transpose),
    "size": property(lambda a: a.shape.num_elements()),
    "data": property(lambda a: np.asarray(a).data),
    "astype": lambda a, dtype: asarray(a, dtype),
    "tolist": lambda a: np.asarray(a).tolist(),
    "clip": elementwise.clip,
    "flatten": layout.flatten,
    "ravel": layout.ravel,
    "reshape": _reshape,
    "transpose": _transpose,
    "max": summaries.amax,
    "min": summaries.amin,
    "__pos__": elementwise.positive,
}
