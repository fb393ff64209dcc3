"""What a `for` loop runs over, in the form that a graph's loop needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._function.autograph.conditions import users_line
from tapeflow._ops import casting, checks, comparisons, creation, gathering, rounding, sizes


class Iteration(Protocol):
    """An iterable joins in through a method `_staged_iteration()` that returns one of these.

    A cursor is a list of tensors, whose dtypes and shapes stay the same.
    """

    start: list[Tensor]

    def has_next(self, cursor: Sequence[Tensor]) -> Tensor:
        """Returns a bool scalar. It may be traced several times, and must have no effects."""

    def advance(self, cursor: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        """Returns the element at the cursor, and the next cursor."""


def iteration_over(iterable: Any) -> Iteration:
    if hasattr(type(iterable), "_staged_iteration"):
        return iterable._staged_iteration()
    tensor = as_tensor(iterable)
    node = getattr(tensor, "_node", None)
    if node is not None and node.op is creation.range_op:
        return _counting(*node.inputs)
    return Counted(0, length_of(tensor), lambda index: gathering.gather(tensor, index))


def length_of(tensor: Tensor) -> Any:
    """Returns an int if the first dimension is known, and otherwise a tensor."""
    dims = tensor._dims
    if dims == ():
        raise ValueError(
            f"The tensor at {users_line()} is a scalar, which has no length and no elements to "
            "loop over. To count up to it, use tf.range."
        )
    return sizes.shape(tensor)[0] if dims is None or dims[0] is None else dims[0]


class Counted:
    def __init__(self, first: Any, limit: Any, element: Any) -> None:
        self.start, self._limit, self._element = [as_tensor(first)], limit, element

    def has_next(self, cursor: Sequence[Tensor]) -> Tensor:
        return cursor[0] < self._limit

    def advance(self, cursor: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        return self._element(cursor[0]), [cursor[0] + 1]


def _counting(start: Tensor, limit: Tensor, delta: Tensor) -> Iteration:
    """Gives the elements of `tf.range` without its vector, which is pruned if nothing reads it."""
    if start.dtype.is_integer and delta._value is not None and delta._value == 1:
        return Counted(start, limit, lambda index: index)
    if delta._value is None or delta._value == 0:
        message = as_tensor(f"The range at {users_line()} has a step of zero.")
        checks.assert_op(comparisons.not_equal(delta, 0), [message])
    if start.dtype.is_integer:
        first, last, step = (casting.cast(x, dtypes.int64) for x in (start, limit, delta))
        count = -((first - last) // step)
    else:
        count = casting.cast(rounding.ceil((limit - start) / delta), dtypes.int64)
    zero = as_tensor(0, dtypes.int64)
    return Counted(zero, count, lambda index: start + casting.cast(index, start.dtype) * delta)


class Zipped:
    """`zip` or `enumerate` of what only a graph's loop can run over."""

    def __init__(self, parts: Sequence[Iteration]) -> None:
        self._parts = parts
        self.start = [tensor for part in parts for tensor in part.start]

    @classmethod
    def enumerating(cls, iteration: Iteration, first: Any) -> Zipped:
        first = as_tensor(first)
        return cls([Counted(first, first.dtype.max, lambda index: index), iteration])

    def _staged_iteration(self) -> Iteration:
        return self

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(
            f"The `zip` or `enumerate` at {users_line()} has no known length while tf.function "
            "traces, so only a `for` statement can run over it."
        )

    def _split(self, cursor: Sequence[Tensor]) -> list[tuple[Iteration, list[Tensor]]]:
        tensors = iter(cursor)
        return [(part, [next(tensors) for _ in part.start]) for part in self._parts]

    def has_next(self, cursor: Sequence[Tensor]) -> Tensor:
        first, *others = (part.has_next(own) for part, own in self._split(cursor))
        for other in others:
            first &= other
        return first

    def advance(self, cursor: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        elements, cursors = zip(*(part.advance(own) for part, own in self._split(cursor)))
        return elements, [tensor for own in cursors for tensor in own]
