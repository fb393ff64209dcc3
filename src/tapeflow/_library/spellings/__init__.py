"""TensorFlow's ops that are other spellings or compositions of ours, a family to a file.

Exported graphs, `tf.raw_ops` and the C API ask for them by name; see `_core.op.composed_op`.
"""

from __future__ import annotations

from tapeflow._core import errors
from tapeflow._core.tensor import Tensor


def check_dims(dims: tuple[int | None, ...] | None, **tensors: Tensor) -> None:
    """Refuses the inputs that are known not to have this shape, in which None is any size."""
    for name, tensor in tensors.items():
        if not tensor.shape.is_compatible_with(dims):
            raise errors.invalid(f"`{name}` must have shape {dims}, but has shape {tensor.shape}.")


def rank_of(name: str, tensor: Tensor, least: int = 0) -> int:
    """Returns the rank of an input, which must be known and at least `least`."""
    rank = tensor.shape.rank
    if rank is None or rank < least:
        raise errors.invalid(
            f"`{name}` needs a known rank of at least {least}, but has shape {tensor.shape}."
        )
    return rank
