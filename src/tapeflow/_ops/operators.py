"""Python's operators on tensors and variables. Importing this module fills `_core`'s hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapeflow._core import conversion, dtypes, gradient
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import INEXACT
from tapeflow._core.fast_paths import Binary, binary_function, matched, unary_function
from tapeflow._core.op import Op
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    arithmetic,
    bitwise,
    comparisons,
    division,
    joining,
    products,
    rounding,
    sizes,
    slicing,
)
from tapeflow._ops.comparisons import BOOL
from tapeflow._ops.variables import ResourceVariable, Variable


def _both_ways(name: str, op: Op, **options: Any) -> dict[str, Binary]:
    """Returns an operator and its reflection, each of which is the fast path itself."""
    forward, reflected, doc = f"__{name}__", f"__r{name}__", f"Calls the op {op.name}."
    return {
        forward: binary_function(op, forward, doc, defers_to=reflected, **options),
        reflected: binary_function(op, reflected, doc, reflected=True, **options),
    }


def _equality(name: str, op: Op) -> Binary:
    doc = "Compares elements. Shapes that do not broadcast are simply unequal."
    attrs = {"incompatible_shape_error": False}
    # A ragged tensor, which has `_compared`, knows when its rows do not broadcast.
    return binary_function(
        op, name, doc, output_dtype=dtypes.bool, attrs=attrs, defers_to="_compared"
    )


def _allowing_none(compare: Binary, answer: bool) -> Callable[[Tensor, Any], Any]:
    return lambda x, y: answer if y is None else compare(x, y)


def _multiply_booleans(x: Tensor, y: Tensor) -> Tensor:
    return (comparisons.logical_and_op if x.dtype.is_bool else arithmetic.mul_op)(x, y)


def _xor(x: Any, y: Any) -> Tensor:
    x, y = matched("BitwiseXor", x, y)
    return (comparisons.not_equal if x.dtype.is_bool else bitwise.bitwise_xor)(x, y)


def _round(x: Tensor, ndigits: int | None = None) -> Tensor:
    return rounding.round(x * 10**ndigits) / 10**ndigits if ndigits else rounding.round(x)


_OPERATORS: dict[str, Any] = {
    **_both_ways("add", arithmetic.add_op, otherwise=arithmetic.add_strings),
    **_both_ways("sub", arithmetic.sub_op),
    **_both_ways("mul", arithmetic.mul_op, otherwise=_multiply_booleans),
    **_both_ways("truediv", division.real_div_op, only=INEXACT, otherwise=division.divide_integers),
    **_both_ways("floordiv", division.floor_div_op),
    **_both_ways("mod", division.floor_mod_op),
    **_both_ways("pow", arithmetic.pow_op),
    **_both_ways("and", comparisons.logical_and_op, only=BOOL, otherwise=bitwise.bitwise_and),
    **_both_ways("or", comparisons.logical_or_op, only=BOOL, otherwise=bitwise.bitwise_or),
    "__xor__": _xor,
    "__rxor__": _xor,
    "__invert__": unary_function(
        comparisons.logical_not_op,
        "__invert__",
        "Negates booleans, and flips the bits of integers.",
        only=BOOL,
        otherwise=bitwise.invert,
    ),
    "__neg__": arithmetic.negative,
    "__abs__": arithmetic.abs,
    "__eq__": _equality("__eq__", comparisons.equal_op),
    "__ne__": _equality("__ne__", comparisons.not_equal_op),
    "__lt__": comparisons.less,
    "__le__": comparisons.less_equal,
    "__gt__": comparisons.greater,
    "__ge__": comparisons.greater_equal,
    "__matmul__": lambda a, b: products.matmul(a, b),
    "__rmatmul__": lambda b, a: products.matmul(as_tensor(a, b.dtype), b),
    "__getitem__": lambda x, key: slicing.getitem(x, key),
}
_TENSOR_OPERATORS = {
    **_OPERATORS,
    "__eq__": _allowing_none(_OPERATORS["__eq__"], False),
    "__ne__": _allowing_none(_OPERATORS["__ne__"], True),
    "__round__": _round,
}

# Each class gets its own, since libraries replace them on one class or the other.
for _class, _methods in ((Tensor, _TENSOR_OPERATORS), (Variable, _OPERATORS)):
    for _name, _method in _methods.items():
        setattr(_class, _name, _method)

conversion.pack_sequence = lambda value, dtype: joining.pack_sequence(value, dtype)
conversion.plain_variable = ResourceVariable
gradient.dims_of = lambda tensor: sizes.dims(tensor)
