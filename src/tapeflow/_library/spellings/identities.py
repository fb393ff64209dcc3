"""Ops that hand on their input, or one of two."""

from __future__ import annotations

import collections
import sys
from typing import Any, NoReturn

from tapeflow._core import dtypes
from tapeflow._core.dtypes import ANY, FLOATS
from tapeflow._core.op import composed_op, op
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.tensor import Array, Tensor
from tapeflow._library.spellings import check_dims
from tapeflow._ops import checks, comparisons, creation, joining, reshaping, sizes


def _identity(input: Tensor) -> Tensor:
    return reshaping.identity_op(input)


composed_op("Snapshot(input: T) -> output: T", T=ANY)(_identity)
composed_op("GuaranteeConst(input: T) -> output: T", T=ANY, stateful=True)(_identity)
composed_op("DeepCopy(x: T) -> y: T", T=ANY, stateful=True)(_identity)


@composed_op("DisableCopyOnRead(resource: resource)", stateful=True)
def _disable_copy_on_read(resource: Tensor) -> None:
    """Has nothing to do, since a read never copies."""


@composed_op("Select(condition: bool, t: T, e: T) -> output: T", T=ANY)
def _select(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    """Unlike SelectV2 it broadcasts only `condition`, and a vector of them chooses rows."""
    check_dims(t._dims, e=e)
    if condition.ndim == 1:
        check_dims(t._dims and t._dims[:1], condition=condition)
    elif condition.ndim != 0 and condition.ndim is not None:
        check_dims(t._dims, condition=condition)
    if condition.ndim in (1, None) and t.ndim != 1:
        ones = creation.ones([sizes.rank(t) - sizes.rank(condition)], dtypes.int32)
        condition = reshaping.reshape(condition, joining.concat([sizes.shape(condition), ones], 0))
    return comparisons.select_op(condition, t, e)


@composed_op("CheckNumericsV2(tensor: T) -> output: T", T=FLOATS, stateful=True)
def _check_numerics(tensor: Tensor, *, message: str) -> Tensor:
    return checks.check_numerics_op(tensor, message=message)


@op("PreventGradient(input: T) -> output: T", T=ANY)
def prevent_gradient_op(input: Array, *, message: str = "") -> Array:
    return input


@prevent_gradient_op.gradient("input")
def _prevented(grad: Tensor, message: str) -> NoReturn:
    raise LookupError(f"PreventGradient: this gradient was forbidden, because: {message}")


@prevent_gradient_op.lowering
def _prevent_gradient_lowering(input: Tensor, **_: Any) -> Tensor:
    return input


_printed: collections.Counter[str] = collections.Counter()


@op("Print(input: T, data: *U) -> output: T", T=ANY, U=ANY, stateful=True)
def print_op(
    input: Array, data: list[Array], *, message: str = "", first_n: int = -1, summarize: int = 3
) -> Array:
    """Kernels do not know their nodes, so those with one message share a count for `first_n`."""
    _printed[message] += first_n >= 0
    if first_n < 0 or _printed[message] <= first_n:
        shown = (checks.summary(array.reshape(-1), summarize) for array in data)
        print(message, *shown, sep="", file=sys.stderr)
    return input


@print_op.gradient("input")
def _print_gradient(grad: Tensor) -> Tensor:
    return grad


@prevent_gradient_op.shape
@print_op.shape
def _same_outline(input: Tensor, *_: Any, **__: Any) -> Outline:
    return outline_of(input)
