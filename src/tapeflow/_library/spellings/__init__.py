"""TensorFlow's ops that are other spellings or compositions of ours, a family to a file.

Exported graphs, `tf.raw_ops` and the C API ask for them by name; see `_core.op.composed_op`.
"""

from __future__ import annotations

from collections.abc import Callable

from tapeflow._autodiff.tape import GradientTape
from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.static import known_ints
from tapeflow._core.tensor import Tensor
from tapeflow._ops import reshaping


def check_dims(dims: tuple[int | None, ...] | None, /, **tensors: Tensor) -> None:
    """Refuses the inputs that are known not to have this shape, in which None is any size."""
    for name, tensor in tensors.items():
        if not tensor.shape.is_compatible_with(dims):
            raise errors.invalid(f"`{name}` must have shape {dims}, but has shape {tensor.shape}.")


def constant_ints(name: str, tensor: Tensor) -> list[int]:
    """Returns the elements of an input that the ops in its place need as an attribute."""
    values = known_ints(tensor)
    if values is None:
        raise errors.UnimplementedError(None, None, f"`{name}` must be a constant.")
    return values


def gradient_for(source: Tensor, function: Callable[[Tensor], Tensor], grad: Tensor) -> Tensor:
    """Returns the gradient of `function` at `source`, given that of its result."""
    with GradientTape(watch_accessed_variables=False) as tape:
        source = reshaping.identity_op(source)  # which `function` cannot reach by another way
        tape.watch(source)
        result = function(source)
    check_dims(result._dims, grad=grad)
    return as_tensor(tape.gradient(result, source, grad, unconnected_gradients="zero"))


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    """Returns `value`, which is differentiated as if it were the finite `stand_in`."""
    return reshaping.stop_gradient(value) + (stand_in - reshaping.stop_gradient(stand_in))
