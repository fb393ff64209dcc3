"""How recorders know tensors, variables and composites: by a number that keeps nothing alive."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.tensor import Tensor, new_key
from tapeflow._ops.variables import Variable

DIFFERENTIABLE = dtypes.INEXACT | dtypes.resource | dtypes.variant


def key_of(tensor: Tensor) -> int:
    # Nothing between the test and the store lets another thread in.
    key = new_key()
    if tensor._key is None:
        tensor._key = key
    return tensor._key


def acts_as_variable(value: Any) -> bool:
    """A library's wrapper, such as Keras's, says so by this attribute, and has a `handle`."""
    return isinstance(value, Variable) or hasattr(value, "_should_act_as_resource_variable")


def stand_in(value: Any, role: str) -> Tensor:
    """Returns the tensor to which a value's derivatives belong."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, CompositeTensor):
        value = differentiable_part(value)
    if acts_as_variable(value):
        return value.handle
    if not isinstance(value, Tensor):
        raise TypeError(f"{role} must be a tensor or a variable, not a {type(value).__name__}.")
    return value


def differentiable_part(composite: Any) -> Tensor:
    if not getattr(composite, "_is_differentiable", True):
        raise ValueError(
            f"A {type(composite).__name__} cannot be the source or the target of a gradient. "
            "Use the tensors in its fields."
        )
    parts = nest.flatten(composite, expand_composites=True)
    inexact = [part for part in parts if part.dtype in DIFFERENTIABLE]
    return (inexact or parts)[0]
