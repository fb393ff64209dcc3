"""Ops that hand on their input, or one of two."""

from __future__ import annotations

from tapeflow._core import dtypes
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._library.spellings import check_dims
from tapeflow._ops import comparisons, creation, joining, reshaping, sizes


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
