"""Rounding to whole numbers, and stepping to the next float."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import overloads
from tapeflow._core.dtypes import FLOATS, INEXACT, SIGNED, TypeSet, float32, float64
from tapeflow._core.fast_paths import Unary, unary_function
from tapeflow._core.tensor import Array, Tensor
from tapeflow._ops import comparisons
from tapeflow._ops.elementwise import elementwise, elementwise_op


def _rounding(ufunc: np.ufunc, doc: str) -> Unary:
    name = ufunc.__name__
    op = elementwise_op(f"{name.title()}(x: T) -> y: T", ufunc, T=FLOATS, differentiable=False)
    return unary_function(op, name, doc)


floor = _rounding(np.floor, "Returns the largest whole number that is not above x.")
ceil = _rounding(np.ceil, "Returns the smallest whole number that is not below x.")
rint = _rounding(np.rint, "Returns the whole number nearest to x, and the even one of two.")


@elementwise("Round(x: T) -> y: T", T=INEXACT | SIGNED, differentiable=False)
def round_op(x: Array) -> Array:
    return x if x.dtype.kind == "i" else np.rint(x)


@round_op.lowering
def _round_lowering(x: Tensor) -> Tensor:
    return x if x.dtype.is_integer else rint(x)


def _round_other(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        raise TypeError(f"round: `x` is {x.dtype.name}. Round its two parts separately.")
    return x if x.dtype.is_integer else round_op(x)


round = unary_function(
    round_op, "round", "As `rint`, and takes integers too.", only=FLOATS, otherwise=_round_other
)


next_after_op = elementwise_op(
    "NextAfter(x1: T, x2: T) -> output: T",
    np.nextafter,
    T=TypeSet(float32, float64, default=float32),
)


@next_after_op.gradient("x1")
def _next_after_x1_gradient(grad: Tensor) -> Tensor:
    return grad


@next_after_op.gradient("x2")
def _next_after_x2_gradient(grad: Tensor) -> Tensor:
    return comparisons.select(False, grad, 0)


@overloads.elementwise("x1", "x2")
def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """Returns the float next to x1 in the direction of x2."""
    return next_after_op(x1, x2)
