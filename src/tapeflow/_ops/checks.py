"""The ops that check values while a program runs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY, FLOATS
from tapeflow._core.op import op
from tapeflow._core.overloads import elementwise
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import reductions


# The compiler handles this op itself: it tests `condition`, and leaves `data` to the kernel.
@op(
    "Assert(condition: bool, data: *T)",
    T=ANY,
    stateful=True,
    differentiable=False,
    check_eagerly=True,
)
def assert_op(condition: Array, data: list[Array], *, summarize: int = 3) -> None:
    if not condition:
        shown = " ".join(summary(array, summarize) for array in data)
        raise errors.invalid(f"Assert: assertion failed: {shown}")


@assert_op.shape
def _assert_shape(condition: Tensor, data: list[Tensor], **_: Any) -> list[Dims]:
    if condition._dims not in (None, ()):
        raise errors.invalid(
            f"Assert: `condition` must be a scalar, but has shape {condition.shape}. "
            "Use tf.reduce_all."
        )
    return []


def summary(array: Array, most: int) -> str:
    """Returns up to `most` of an array's elements as text, or all of them if it is negative."""
    items = array.flat[: most if array.ndim and most >= 0 else None]
    words = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in items]
    text = " ".join(words + ["..."] * (len(words) < array.size))
    return f"[{text}]" if array.ndim else text


@op("CheckNumerics(tensor: T) -> output: T", T=FLOATS, stateful=True)
def check_numerics_op(tensor: Array, *, message: str) -> Array:
    finite = np.isfinite(tensor)
    if finite.all():
        return tensor
    tests = {"Inf": np.isinf, "NaN": np.isnan}
    found = " and ".join(name for name, test in tests.items() if test(tensor).any())
    raise errors.invalid(
        f"CheckNumerics: {message} : Tensor had {found} values, the first at index "
        f"{np.argwhere(~finite)[0].tolist()} of shape {list(tensor.shape)}."
    )


@check_numerics_op.shape
def _check_numerics_shape(tensor: Tensor, **_: Any) -> Dims:
    return tensor._dims


@check_numerics_op.gradient("tensor")
def _check_numerics_gradient(grad: Tensor, message: str) -> Tensor:
    return check_numerics_op(grad, message=f"{message} (in its gradient)")


@check_numerics_op.lowering
def _check_numerics_lowering(tensor: Tensor, **_: Any) -> Tensor:
    assert_op(reductions.reduce_all(abs(tensor) < math.inf), [])
    return tensor


@elementwise("tensor")
def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """Returns `tensor`, or raises if it holds a NaN or an infinity. So does its gradient."""
    return check_numerics_op(tensor, message=message)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """Returns `x`, or raises if it holds a NaN or an infinity. So does its gradient."""
    return check_numerics_op(x, message=message)
