"""Picking elements."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library.numpy_api.promotion import asarray, promoted
from tapeflow._ops import masking


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Takes each element from the first choice whose condition holds there."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs a choice for each of one or more conditions, but got {len(choicelist)} "
            f"for {len(condlist)}."
        )
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = masking.where(asarray(condition, dtypes.bool), choice, result)
    return result
