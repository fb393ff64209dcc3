"""`tf.GradientTape`."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tapeflow._autodiff import overrides
from tapeflow._autodiff.backward import Gradient, backpropagate
from tapeflow._autodiff.keys import (
    DIFFERENTIABLE,
    acts_as_variable,
    differentiable_part,
    key_of,
    stand_in,
)
from tapeflow._autodiff.recording import Recording
from tapeflow._core import errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.state import thread
from tapeflow._core.tensor import Tensor, wrap
from tapeflow._ops import creation, reshaping, sizes
from tapeflow._ops.indexed_slices import IndexedSlices
from tapeflow._ops.variables import Variable


class UnconnectedGradients(enum.Enum):
    """What to return for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class GradientTape:
    """Records this thread's ops on watched tensors, to differentiate them afterwards.

    Trainable variables are watched when they are read, unless `watch_accessed_variables` is off.
    A tape answers one `gradient` call, unless it is `persistent`. Tapes nest to any order.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._recording = Recording(watch_accessed_variables)
        self._persistent = persistent
        self._was_entered = self._spent = False

    def __enter__(self) -> GradientTape:
        if self._recording in thread.recorders:
            raise ValueError("This tape is recording already, so it cannot be entered again.")
        if self._spent:
            self._recording.clear()
        self._was_entered, self._spent = True, False
        thread.recorders += (self._recording,)
        return self

    def __exit__(self, *exception: object) -> None:
        self._leave()

    def _leave(self) -> None:
        recorders = thread.recorders
        if self._recording in recorders:
            place = recorders.index(self._recording)
            thread.recorders = recorders[:place] + recorders[place + 1 :]

    def watch(self, tensor: Any) -> None:
        """Follows the tensors and variables in a nest from now on."""
        is_leaf = isinstance(tensor, Tensor)
        for item in (tensor,) if is_leaf else nest.flatten(tensor, expand_composites=True):
            if isinstance(item, Variable):
                self._recording.watch_variable(item)
            elif acts_as_variable(item):
                self._recording.watch(item.handle)
            elif isinstance(item, Tensor):
                self._recording.watch(item)
            else:
                raise ValueError(
                    f"A tape watches tensors and variables, not a {type(item).__name__}. "
                    "Use tf.convert_to_tensor first."
                )

    def watched_variables(self) -> tuple[Variable, ...]:
        """Returns the watched variables, in the order of their creation."""
        return tuple(variable for _, variable in sorted(self._recording.variables.items()))

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides the ops of a block from this tape."""
        if self._recording not in thread.recorders:
            kind = ValueError if self._was_entered and not self._spent else RuntimeError
            raise kind("Cannot stop a tape that is not recording.")
        # An accumulator shows its tangents to the recorders before it, so the place matters.
        place = thread.recorders.index(self._recording)
        self._leave()
        try:
            yield
        finally:
            others = thread.recorders
            thread.recorders = (*others[:place], self._recording, *others[place:])

    def reset(self) -> None:
        """Forgets all that was recorded and watched."""
        if self._recording not in thread.recorders:
            raise ValueError("Cannot reset a tape that is not recording.")
        self._recording.clear()

    def override_gradient(self, op_type: str, rule: Callable[..., Any] | str) -> None:
        """Gives this tape alone a gradient for the ops named `op_type` that it records from now on.

        `rule` is a function such as `tf.RegisterGradient` takes, or the name that one was given.
        """
        self._recording.overrides[op_type] = overrides.checked(op_type, rule)

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """Returns the gradient of the sum of `target`, in the structure of `sources`.

        `output_gradients` weights the targets' elements, which otherwise count once each.
        """
        self._check_unspent()
        if target is None or sources is None:
            raise TypeError("`target` and `sources` must be tensors or nests of them, not None.")
        if type(unconnected_gradients) is not UnconnectedGradients:
            unconnected_gradients = UnconnectedGradients(unconnected_gradients)
        is_leaf = isinstance(sources, Tensor)
        flat_sources = [sources] if is_leaf else nest.flatten(sources)
        keys = [key_of(stand_in(source, "A source")) for source in flat_sources]
        seeds = _seeds(target, output_gradients)
        if not self._persistent:
            self._leave()
            self._spent = True
        found = backpropagate(self._recording, seeds, keys, keep=self._persistent)
        if unconnected_gradients is UnconnectedGradients.ZERO:
            pairs = zip(found, flat_sources)
            found = [creation.zeros_like(x) if grad is None else grad for grad, x in pairs]
        if is_leaf:
            return found[0]
        return nest.pack_sequence_as(sources, list(map(_shaped_like, found, flat_sources)))

    def explain(self, target: Any, source: Any) -> str:
        """Says why `gradient(target, source)` is None, before or after that call."""
        from tapeflow._autodiff.explanation import explain

        return explain(self._recording, target, source)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Returns each element's gradient: for each source, of shape target.shape + its shape."""
        from tapeflow._autodiff import jacobians

        return jacobians.jacobian(
            self, target, sources, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Returns the Jacobian of each `target[i]` with respect to `source[i]`, stacked."""
        from tapeflow._autodiff import jacobians

        return jacobians.batch_jacobian(
            self, target, source, unconnected_gradients, parallel_iterations, experimental_use_pfor
        )

    @contextlib.contextmanager
    def _as_persistent(self) -> Iterator[None]:
        """Lets a block call `gradient` many times, which together count as one use."""
        self._check_unspent()
        if self._persistent:
            yield
            return
        self._leave()
        self._persistent = True
        try:
            yield
        finally:
            self._persistent, self._spent = False, True
            self._recording.entries = []

    def _check_unspent(self) -> None:
        if not self._was_entered:
            raise RuntimeError("This tape has recorded nothing. Run the ops inside `with tape:`.")
        if self._spent:
            raise RuntimeError(
                "This tape has given its gradient already. Use tf.GradientTape(persistent=True) "
                "to ask more than once."
            )


def _shaped_like(grad: Gradient | None, source: Any) -> Any:
    """Returns a composite source's gradient as the same kind of composite."""
    if grad is None or not isinstance(source, CompositeTensor):
        return grad
    values = differentiable_part(source)
    parts = nest.flatten(source, expand_composites=True)
    parts = [as_tensor(grad) if part is values else part for part in parts]
    return nest.pack_sequence_as(source, parts, expand_composites=True)


def _seeds(target: Any, output_gradients: Any) -> list[tuple[int, Gradient]]:
    if output_gradients is None and isinstance(target, Tensor) and target.dtype.is_floating:
        return [(key_of(target), _ones_like(target))]
    targets = nest.flatten(target)
    weights = [None] * len(targets) if output_gradients is None else nest.flatten(output_gradients)
    if len(weights) != len(targets):
        raise ValueError(
            f"There are {len(targets)} targets, but `output_gradients` holds {len(weights)}."
        )
    seeds = []
    for value, weight in zip(targets, weights):
        key = key_of(stand_in(value, "A target"))
        if isinstance(value, CompositeTensor):
            value = differentiable_part(value)
            weight = differentiable_part(weight) if isinstance(weight, CompositeTensor) else weight
        if value.dtype not in DIFFERENTIABLE:
            continue
        if weight is None:
            weight = _ones_like(as_tensor(value))
        elif not isinstance(weight, IndexedSlices):
            weight = _fitted(as_tensor(weight, value.dtype), value)
        seeds.append((key, weight))
    return seeds


def _ones_like(target: Any) -> Tensor:
    if type(target) in ON_HOST and thread.target is None:  # a tenth of the cost of the op
        ones = np.empty(target._dims, target.dtype._numpy)
        ones.fill(1)
        return wrap(ones, target.dtype)
    return creation.ones(sizes.dims(target), target.dtype)


def _fitted(weight: Tensor, target: Any) -> Tensor:
    if weight.shape.is_compatible_with(target.shape):
        return weight
    try:
        return reshaping.broadcast_to(weight, sizes.dims(as_tensor(target)))
    except errors.InvalidArgumentError:
        raise errors.invalid(
            f"`output_gradients` has shape {weight.shape}, but its target has shape {target.shape}."
        ) from None
