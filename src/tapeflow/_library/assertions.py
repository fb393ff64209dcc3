"""Assertions about values and dtypes. In a tf.function they are checked on every call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.overloads import elementwise
from tapeflow._core.state import as_operation, inside_function
from tapeflow._core.tensor import Tensor
from tapeflow._ops import checks, comparisons, reductions

_RELATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "==": comparisons.equal,
    "!=": comparisons.not_equal,
    "<": comparisons.less,
    "<=": comparisons.less_equal,
    ">": comparisons.greater,
    ">=": comparisons.greater_equal,
}


def Assert(condition: Any, data: Any, summarize: int | None = None, name: Any = None) -> Any:
    """Raises InvalidArgumentError unless `condition` holds.

    The error shows `summarize` elements of each item in the list `data`: 3 by default, all for -1.
    """
    if inside_function():
        checks.assert_op(condition, data, summarize=summarize)
    elif not condition:
        checks.assert_op(False, data, summarize=summarize)
    return as_operation()


def headed(message: Any, text: str) -> str:
    """Puts the user's message, if there is one, before ours."""
    return text if message is None else f"{message}\n{text}"


def _require(holds: Tensor, claim: str, message: Any, summarize: Any, **shown: Tensor) -> None:
    """Asserts all of `holds`: at once if it is known, and otherwise when it is computed."""
    summarize = 3 if summarize is None else operator.index(summarize)
    known = holds._value
    if known is not None and known.all():
        return
    verdict = f"Condition {claim} did not hold element-wise."
    values = {name: x._value for name, x in shown.items() if x._value is not None}
    if known is None or len(values) < len(shown):
        labelled = [item for name, x in shown.items() for item in (f"{name} =", x)]
        data = [*([] if message is None else [message]), verdict, *labelled]
        checks.assert_op(reductions.reduce_all(holds), data, summarize=summarize)
        return
    lines = [verdict, *(f"{name} = {checks.summary(x, summarize)}" for name, x in values.items())]
    if known.ndim:
        index = np.argwhere(~known)[0].tolist()
        there = (f"{n} is {np.broadcast_to(x, known.shape)[*index]}" for n, x in values.items())
        lines.append(f"It first fails at index {index}, where {' and '.join(there)}.")
    raise errors.invalid(headed(message, "\n".join(lines)))


@elementwise("x", "y")
def _compare(relation: str, x: Any, y: Any, message: Any, summarize: Any) -> None:
    # Unlike in arithmetic, a Python value does not take the other operand's dtype.
    x, y = as_tensor(x), as_tensor(y)
    _require(_RELATIONS[relation](x, y), f"x {relation} y", message, summarize, x=x, y=y)


def _comparison(name: str, relation: str) -> Callable[..., None]:
    def assertion(
        x: Any, y: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        _compare(relation, x, y, message, summarize)
        return as_operation()

    return _named(assertion, name, f"x {relation} y")


def _sign(name: str, relation: str) -> Callable[..., None]:
    def assertion(
        x: Any, message: Any = None, summarize: int | None = None, name: str | None = None
    ) -> Any:
        x = as_tensor(x)
        holds = _RELATIONS[relation](x, convert_to_tensor(0, x.dtype))
        _require(holds, f"x {relation} 0", message, summarize, x=x)
        return as_operation()

    return _named(assertion, name, f"x {relation} 0")


def _named(assertion: Callable[..., None], name: str, claim: str) -> Callable[..., None]:
    assertion.__name__ = assertion.__qualname__ = name
    assertion.__doc__ = f"Raises InvalidArgumentError unless {claim} for every element."
    return assertion


assert_equal = _comparison("assert_equal", "==")
assert_less = _comparison("assert_less", "<")
assert_less_equal = _comparison("assert_less_equal", "<=")
assert_greater = _comparison("assert_greater", ">")
assert_greater_equal = _comparison("assert_greater_equal", ">=")
assert_negative = _sign("assert_negative", "<")
assert_non_positive = _sign("assert_non_positive", "<=")
assert_positive = _sign("assert_positive", ">")
assert_non_negative = _sign("assert_non_negative", ">=")


def assert_none_equal(
    x: Any, y: Any, summarize: int | None = None, message: Any = None, name: str | None = None
) -> None:
    """Raises InvalidArgumentError unless x != y for every element."""
    _compare("!=", x, y, message, summarize)


@elementwise("x", "y")
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> None:
    """Raises InvalidArgumentError unless |x - y| < atol + rtol * |y| for every element.

    Each tolerance is by default ten times the dtype's epsilon.
    """
    x = as_tensor(x)
    if x.dtype not in dtypes.INEXACT:
        raise ValueError(f"assert_near: `x` must be floating or complex, not {x.dtype.name}.")
    y, real = convert_to_tensor(y, x.dtype), x.dtype.real_dtype
    default = 10 * float(dtypes.finfo(real._numpy).eps)
    rtol, atol = (convert_to_tensor(default if t is None else t, real) for t in (rtol, atol))
    holds, claim = abs(x - y) < atol + rtol * abs(y), "|x - y| < atol + rtol * |y|"
    _require(holds, claim, message, summarize, x=x, y=y, rtol=rtol, atol=atol)


def _dtype_of(value: Any) -> DType:
    has_one = isinstance(getattr(value, "dtype", None), DType)
    return (value if has_one else as_tensor(value)).dtype


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `tensor` has the dtype `tf_type`."""
    found, wanted = _dtype_of(tensor), dtypes.as_dtype(tf_type)
    if found is not wanted:
        text = f"assert_type: `tensor` must be of type {wanted!r}, but is of type {found!r}."
        raise TypeError(headed(message, text))


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> None:
    """Raises TypeError unless `x` has an integer dtype."""
    found = _dtype_of(x)
    if not found.is_integer:
        raise TypeError(headed(message, f"assert_integer: `x` has dtype {found.name}."))


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """Returns the floating dtype that `dtype` and all the tensors share. None matches anything."""
    given = [dtype, *(tensor.dtype for tensor in tensors or () if tensor is not None)]
    found = list(dict.fromkeys(dtypes.as_dtype(item) for item in given if item is not None))
    if len(found) > 1 or not all(item.is_floating for item in found):
        raise ValueError(f"assert_same_float_dtype: expected one floating dtype, but got {found}.")
    return found[0] if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless `values` is an iterable other than a tensor, array or string."""
    if isinstance(values, (Tensor, np.ndarray, str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(
            "assert_proper_iterable: `values` must be a collection such as a list, not a "
            f"{type(values).__name__}."
        )


def is_numeric_tensor(tensor: Any) -> bool:
    """Says whether this is a tensor of integers, floats or complex numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric
