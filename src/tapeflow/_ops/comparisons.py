"""Ops that give or take booleans: comparisons, tests for NaN, logic and selection."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.dtypes import ANY, FLOATS, REALS, TypeSet
from tapeflow._core.fast_paths import (
    NO_ATTRS,
    Binary,
    Unary,
    binary_function,
    call_checked,
    matched,
    unary_function,
)
from tapeflow._core.op import Op, op
from tapeflow._core.overloads import elementwise
from tapeflow._core.static import broadcast_dims
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops.elementwise import elementwise_op

BOOL = TypeSet(dtypes.bool)


def _equality_op(name: str, ufunc: np.ufunc, if_incompatible: bool) -> Op:
    """Without `incompatible_shape_error`, shapes that do not broadcast give one boolean."""

    @op(f"{name}(x: T, y: T) -> z: bool", T=ANY, elementwise=True, differentiable=False)
    def equality(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Any:
        try:
            return ufunc(x, y)
        except ValueError:
            if incompatible_shape_error:
                raise
            return if_incompatible

    @equality.shape
    def shape(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Dims:
        if incompatible_shape_error or _can_broadcast(x, y):
            return broadcast_dims(name, x._dims, y._dims)
        return ()

    @equality.lowering
    def lowering(x: Tensor, y: Tensor, **_: Any) -> Any:
        return NotImplemented if _can_broadcast(x, y) else constant(if_incompatible)

    return equality


def _can_broadcast(x: Tensor, y: Tensor) -> bool:
    try:
        broadcast_dims("", x._dims, y._dims)
    except errors.InvalidArgumentError:
        return False
    return True


def _comparison(comparison_op: Op, name: str, symbol: str, **options: Any) -> Binary:
    doc = f"Returns x {symbol} y, element by element."
    return binary_function(comparison_op, name, doc, output_dtype=dtypes.bool, **options)


equal_op = _equality_op("Equal", np.equal, False)
not_equal_op = _equality_op("NotEqual", np.not_equal, True)
equal = _comparison(equal_op, "equal", "==", attrs={"incompatible_shape_error": True})
not_equal = _comparison(not_equal_op, "not_equal", "!=", attrs={"incompatible_shape_error": True})


def _ordering(op_name: str, ufunc: np.ufunc, symbol: str) -> Binary:
    signature = f"{op_name}(x: T, y: T) -> z: bool"
    ordering_op = elementwise_op(signature, ufunc, T=REALS, differentiable=False)
    return _comparison(ordering_op, ufunc.__name__, symbol)


less = _ordering("Less", np.less, "<")
less_equal = _ordering("LessEqual", np.less_equal, "<=")
greater = _ordering("Greater", np.greater, ">")
greater_equal = _ordering("GreaterEqual", np.greater_equal, ">=")


def _test(kind: str, ufunc: np.ufunc, lowering: Any, doc: str) -> Unary:
    signature = f"Is{kind.title()}(x: T) -> y: bool"
    test_op = elementwise_op(signature, ufunc, T=FLOATS, differentiable=False)
    test_op.lowering(lowering)
    return unary_function(test_op, f"is_{kind}", doc, output_dtype=dtypes.bool)


is_nan = _test("nan", np.isnan, lambda x: not_equal(x, x), "Says where x is NaN.")
is_inf = _test("inf", np.isinf, lambda x: equal(abs(x), math.inf), "Says where x is infinite.")
is_finite = _test(
    "finite", np.isfinite, lambda x: abs(x) < math.inf, "Says where x is neither NaN nor infinite."
)


logical_and_op = elementwise_op("LogicalAnd(x: bool, y: bool) -> z: bool", np.logical_and)
logical_or_op = elementwise_op("LogicalOr(x: bool, y: bool) -> z: bool", np.logical_or)
logical_not_op = elementwise_op("LogicalNot(x: bool) -> y: bool", np.logical_not)
logical_and = _comparison(logical_and_op, "logical_and", "and", only=BOOL)
logical_or = _comparison(logical_or_op, "logical_or", "or", only=BOOL)
logical_not = unary_function(logical_not_op, "logical_not", "Says where x is false.", only=BOOL)


@elementwise("x", "y")
def logical_xor(x: Any, y: Any, name: str = "LogicalXor") -> Tensor:
    """Says where exactly one of x and y is true."""
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)))


select_op = elementwise_op(
    "SelectV2(condition: bool, t: T, e: T) -> output: T", lambda *arrays: np.where(*arrays), T=ANY
)


@select_op.gradient("t")
def _select_t_gradient(grad: Tensor, condition: Tensor) -> Tensor:
    return select(condition, grad, 0)


@select_op.gradient("e")
def _select_e_gradient(grad: Tensor, condition: Tensor) -> Tensor:
    return select(condition, 0, grad)


def select(condition: Any, t: Any, e: Any) -> Tensor:
    """Returns t where the condition holds and e elsewhere. All three broadcast."""
    condition = as_tensor(condition, dtypes.bool)
    t, e = matched("SelectV2", t, e)
    if condition.dtype is not dtypes.bool or t.dtype is not e.dtype:
        return select_op(condition, t, e)
    return call_checked(select_op, (condition, t, e), NO_ATTRS, t.dtype)
