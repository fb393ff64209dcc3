"""What batching rules are written in: a value for each element of a batch, and one op on such."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tapeflow._core import dispatch
from tapeflow._core.conversion import as_tensor
from tapeflow._core.op import Attrs, Op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.static import known_ints
from tapeflow._core.tensor import Tensor
from tapeflow._ops import casting, joining, reshaping, sizes

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By name, so that no family of ops is imported for the sake of its rule.
RULES: dict[str, Callable[..., Any]] = {}


class NoRuleError(Exception):
    """Raised by a rule that cannot handle its arguments; a loop over the batch runs instead."""


def batches(names: str) -> Callable[[Rule], Rule]:
    """Attaches a batching rule to the ops whose names are separated by whitespace.

    It takes a `Call`, and a `Batch` (or a list of them) for each input. It returns what the op
    does, with the elements stacked along a new first axis, or a `Batch` in place of any tensor.
    """

    def attach(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return attach


class Batch(NamedTuple):
    """A value for each of `size` elements: stacked along the first axis, or one that all share."""

    tensor: Tensor
    is_stacked: bool
    size: sizes.Size

    @property
    def shared(self) -> Tensor:
        if self.is_stacked:
            raise NoRuleError
        return self.tensor

    @property
    def stacked(self) -> Tensor:
        if self.is_stacked:
            return self.tensor
        return reshaping.broadcast_to(self.tensor, prefixed(self.size, sizes.dims(self.tensor)))

    @property
    def shape(self) -> TensorShape:
        """What is known of the shape of one element."""
        return self.tensor.shape[int(self.is_stacked) :]

    @property
    def rank(self) -> int:
        """The rank of one element."""
        if self.tensor.ndim is None:
            raise NoRuleError
        return self.tensor.ndim - self.is_stacked

    @property
    def dims(self) -> tuple[sizes.Size, ...]:
        """The sizes of one element."""
        rank = self.rank
        return sizes.dims(self.tensor)[-rank:] if rank else ()

    @property
    def integer(self) -> int:
        known = known_ints(self.shared)
        if known is None:
            raise NoRuleError
        return known[0]

    def aligned(self, rank: int) -> Tensor:
        """Returns the tensor in a shape that broadcasts with stacked elements of `rank`."""
        if not self.is_stacked or self.rank == rank:
            return self.tensor
        return reshaping.reshape(self.tensor, (self.size, *[1] * (rank - self.rank), *self.dims))

    def folded(self, axis: int) -> Tensor:
        """Returns the elements joined end to end along their own `axis`."""
        dims = self.dims
        joined = joining.with_size(dims, axis, self.size * dims[axis])
        return reshaping.reshape(moved(self.stacked, 0, axis), joined)


class Call(NamedTuple):
    """An op that is to run for each element. Calling it runs the op once, on other inputs."""

    op: Op
    attrs: Attrs
    size: sizes.Size
    # What stood for one element's inputs and outputs, and holds what is known of them all.
    traced_inputs: Sequence[Tensor]
    traced_outputs: Sequence[Tensor]

    def __call__(self, *inputs: Any, **changed: Any) -> Any:
        # Accepting the attributes again would part a random op's seed from its stream.
        op, attrs = self.op, {**self.attrs, **changed}
        outputs = dispatch.execute(op, dispatch.accept_inputs(op, inputs, attrs), attrs)
        return outputs[0] if op.schema.single else outputs

    def each(self, change: Callable[[Tensor], Tensor], results: Any) -> Any:
        """Applies `change` to the op's result, or to each of its results."""
        return change(results) if self.op.schema.single else list(map(change, results))

    def sharing(self, tensor: Tensor) -> Batch:
        """Returns an output that is the same for all elements."""
        return Batch(tensor, False, self.size)

    def unfolded(self, tensor: Tensor, axis: int, length: sizes.Size) -> Tensor:
        """Undoes `Batch.folded`, for elements of this `length` along `axis`."""
        dims = sizes.dims(tensor)
        if isinstance(dims, Tensor):
            raise NoRuleError
        apart = reshaping.reshape(tensor, (*dims[:axis], self.size, length, *dims[axis + 1 :]))
        return moved(apart, axis, 0)


def prefixed(first: sizes.Size, rest: sizes.Sizes) -> sizes.Sizes:
    """Returns a tuple or a vector with one more item at its front."""
    if not isinstance(rest, Tensor):
        return (first, *rest)
    head = casting.cast(as_tensor([first], rest.dtype), rest.dtype)
    return joining.concat([head, rest], 0)


def shifted(axis: Any) -> Any:
    """Returns where an element's axis, or a tensor of them, lies once the elements are stacked."""
    return axis + (casting.cast(axis >= 0, axis.dtype) if isinstance(axis, Tensor) else axis >= 0)


def moved(tensor: Tensor, source: int, destination: int) -> Tensor:
    """Moves one axis. Both places count from the front."""
    if source == destination:
        return tensor
    if tensor.ndim is None:
        raise NoRuleError
    order = [axis for axis in range(tensor.ndim) if axis != source]
    order.insert(destination, source)
    return reshaping.transpose(tensor, order)


def on_first_input(call: Call, x: Batch, *settings: Batch) -> Any:
    """The rule for an op that works on each element, or on the last axes, of its first input."""
    return call(x.stacked, *(setting.shared for setting in settings))
