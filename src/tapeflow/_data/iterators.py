"""Iterators: a position in a dataset, which eager code and graphs can share."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapeflow._core import dtypes, errors, nest
from tapeflow._core.context import current_placement
from tapeflow._core.outline import Outline
from tapeflow._core.state import executing_on, inside_function, on_host, thread
from tapeflow._core.tensor import Array, EagerTensor, Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._data import handles, staged_builtins
from tapeflow._data.chunks import Chunk, Plan, Reader, Row, failure
from tapeflow._data.handled import Handled, HandleSpec
from tapeflow._data.optionals import TRUTH, Maybe, Optional
from tapeflow._data.options import run_for

_POSITION = "POSITION"  # the name of an iterator's value in a checkpoint


class Position(NamedTuple):
    """How to bring an iterator back to where it was: start alike, and pass over what was read."""

    consumed: int  # elements and errors
    shufflers: tuple[tuple[int, ...], ...]  # the state that each random stage had at the start


class Cursor:
    """What an iterator's handle holds. Any thread may use it."""

    outline = handles.HANDLE

    def __init__(self, plan: Plan) -> None:
        self._plan, self._lock = plan, threading.RLock()
        self._shufflers = [stage.shuffler for stage in plan.stages() if stage.shuffler]
        self._start()

    def _start(self) -> None:
        self._origin = tuple(shuffler.state for shuffler in self._shufflers)
        self._run = run_for(self._plan)
        self._reader = Reader(self._plan.chunks(self._run))
        self._rows: list[Row] = []  # what is left of a chunk, last first
        self._fetched = 0

    def __del__(self) -> None:
        self._run.cancel()

    def _peek(self) -> Any:
        """The pipeline runs on the host, unseen by this thread's tapes."""
        try:
            if thread.target is None and not thread.recorders:
                return self._reader.peek()
            with executing_on(None):
                return self._reader.peek()
        except BaseException as error:  # such as Ctrl-C, which has ended the stages' generators
            message = f"This iterator cannot go on after its {type(error).__name__}."
            self._reader = Reader(
                itertools.repeat(failure(errors.AbortedError(None, None, message)))
            )
            self._run.cancel()
            raise

    def next_chunk(self) -> Chunk | None:
        chunk, self._reader.held = self._peek(), None
        if chunk is not None:
            self._fetched += chunk.count or 1
            if chunk.error:
                raise _twin(chunk.error)
        return chunk

    def next_row(self) -> Row | None:
        with self._lock:
            if not self._rows:
                chunk = self.next_chunk()
                if chunk is None:
                    return None
                self._rows = [*chunk.rows[::-1]]
            return self._rows.pop()

    def has_next(self) -> list[Array]:
        with self._lock:
            return [np.array(bool(self._rows or self._peek()))]

    def get_next(self) -> Row:
        row = self.next_row()
        if row is None:
            raise errors.OutOfRangeError(None, None, "IteratorGetNext: End of sequence")
        return row

    def get_next_as_optional(self) -> Maybe:
        return Maybe(self.next_row())

    def position(self) -> Position:
        with self._lock:
            return Position(self._fetched - len(self._rows), self._origin)

    def seek(self, position: Position) -> None:
        if len(position.shufflers) != len(self._shufflers):
            raise errors.invalid("The iterator's position is in a dataset with other shuffles.")
        with self._lock:
            self._run.cancel()
            for shuffler, state in zip(self._shufflers, position.shufflers):
                shuffler.state = state
            self._start()
            while (left := position.consumed - self._fetched) and (chunk := self._peek()):
                self._reader.take(left)
                self._fetched += min(chunk.count or 1, left)


def _twin(error: BaseException) -> BaseException:
    """A worker may still hold the error, whose traceback must not keep the iterator alive."""
    if not isinstance(error, errors.OpError):
        return error
    twin = errors.reworded(error, error.message)
    twin.__cause__ = error.__cause__
    return twin


def _position_text(cursor: Cursor) -> list[Array]:
    return [np.array(json.dumps(cursor.position()).encode(), object)]


def _seek_text(cursor: Cursor, text: Array) -> list[Array]:
    match json.loads(text.item()):
        case [int(consumed), list(states)] if consumed >= 0 and all(map(_is_state, states)):
            cursor.seek(Position(consumed, tuple(map(tuple, states))))
            return []
    raise errors.invalid(f"{text.item()[:100]!r} is not the position of an iterator.")


def _is_state(state: Any) -> bool:
    return isinstance(state, list) and [*map(type, state)] == [int] * 3


class Iterator(Handled, Trackable):
    """Gives a dataset's elements one at a time, also inside a tf.function."""

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        if thread.target is not None:
            if inside_function():
                return self.get_next()
            self._await_queued_reads()
        row = self._cursor.next_row()
        if row is None:
            raise StopIteration
        return self._structure.element(row)

    next = __next__

    @property
    def _cursor(self) -> Cursor:
        handle = self._handle
        return (handle if type(handle) is EagerTensor else on_host(handle))._array.item()

    def get_next(self) -> Any:
        """Returns the next element, and raises OutOfRangeError at the end."""
        self._await_queued_reads()
        return self._element(Cursor.get_next)

    def get_next_as_optional(self) -> Optional:
        """Returns an optional of the next element, which is empty at the end."""
        self._await_queued_reads()
        return Optional(self._structure, handles.new_handle(Cursor.get_next_as_optional, self))

    def _await_queued_reads(self) -> None:
        """Functions that wait on an asynchronous executor may read from this iterator too."""
        if not inside_function() and (executor := current_placement().executor):
            executor.wait()  # type: ignore[attr-defined]

    @property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self.element_spec)

    _staged_builtins = staged_builtins.OF_ITERATORS

    def _serialize_to_tensors(self) -> dict[str, Any]:
        self._await_queued_reads()
        return {_POSITION: handles.call(_position_text, [Outline(dtypes.string, ())], self)[0]}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        self._await_queued_reads()
        handles.call(_seek_text, [], self, restored_tensors[_POSITION])

    def _staged_iteration(self) -> _Staged:
        return _Staged(self)


class IteratorSpec(HandleSpec):
    """Describes an iterator by the spec of its elements."""

    @property
    def value_type(self) -> type:
        return Iterator

    @staticmethod
    def from_value(value: Iterator) -> IteratorSpec:
        return value._type_spec


class _Staged:
    """A `for` loop in a graph. Its cursor is empty, since the iterator keeps the position."""

    def __init__(self, iterator: Iterator) -> None:
        self._iterator = iterator
        self.start: list[Tensor] = []

    def has_next(self, cursor: Sequence[Tensor]) -> Tensor:
        return handles.call(Cursor.has_next, TRUTH, self._iterator)[0]

    def advance(self, cursor: Sequence[Tensor]) -> tuple[Any, list[Tensor]]:
        return self._iterator.get_next(), []


class NumpyIterator(Trackable):
    """Gives a dataset's elements with NumPy values in place of tensors."""

    def __init__(self, iterator: Iterator) -> None:
        self._cursor, self._structure = iterator._cursor, iterator._structure
        self._track_trackable(iterator, "_iterator")

    def __iter__(self) -> NumpyIterator:
        return self

    def __next__(self) -> Any:
        row, structure = self._cursor.next_row(), self._structure
        if row is None:
            raise StopIteration
        if structure.is_dense:
            return structure.pack([array.copy() if array.ndim else array[()] for array in row])
        return nest.map_structure(_as_numpy, structure.element(row))

    next = __next__


def _as_numpy(value: Any) -> Any:
    return value.numpy() if hasattr(value, "numpy") else value
