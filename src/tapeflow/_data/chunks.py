"""What flows through a running pipeline, and the plans that say how to start the flow.

An element is a *row*: a tuple with an array for each of its flat components. Elements travel in
*chunks*, so that Python's cost is paid once for many. A stage is a generator of chunks, and an
error travels as a chunk too, since iteration may go on after it.

A stage that has effects, or sees them, works an element at a time and only when it is asked. Any
other works on whatever it is handed, but never asks its input for more than it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._core import errors
from tapeflow._core.outline import Outline
from tapeflow._core.settings import settings
from tapeflow._core.tensor import Array
from tapeflow._data.handles import HANDLE

Row = tuple[Array, ...]

INFINITE, UNKNOWN, AUTOTUNE = -1, -2, -1

# What sources aim at: enough to hide Python's cost, and little enough to stay in the cache.
CHUNK_LENGTH, CHUNK_BYTES = 2048, 1 << 19


class Chunk:
    """Consecutive elements, held as rows or as one stacked array a component. Or else an error."""

    __slots__ = ("_rows", "columns", "count", "error")

    def __init__(
        self,
        count: int,
        rows: Sequence[Row] | None = None,
        columns: Sequence[Array] | None = None,
        error: BaseException | None = None,
    ) -> None:
        self.count, self._rows, self.columns, self.error = count, rows, columns, error

    @property
    def rows(self) -> Sequence[Row]:
        if self._rows is not None:
            return self._rows
        if not self.columns:
            return [()] * self.count
        return list(zip(*map(_unstacked, self.columns)))

    def __getitem__(self, part: slice) -> Chunk:
        count = len(range(self.count)[part])
        if count == self.count:
            return self
        if self.columns is None:
            return Chunk(count, self.rows[part])
        return Chunk(count, None, [column[part] for column in self.columns])

    def stacked(self) -> Sequence[Array] | None:
        """Returns the columns, or None if the elements differ in shape."""
        if self.columns is not None:
            return self.columns
        components = list(zip(*self.rows))
        if any(len({array.shape for array in arrays}) > 1 for arrays in components):
            return None
        return list(map(stack, components))


Stream = Iterator[Chunk]


def _unstacked(column: Array) -> Iterable[Array]:
    return column if column.ndim > 1 else [column[index, ...] for index in range(len(column))]


def stack(arrays: Sequence[Array]) -> Array:
    """Stacks arrays of one shape and dtype, in less time than `np.stack` takes."""
    first = arrays[0]
    if first.ndim == 0 and first.dtype.hasobject:
        return np.fromiter((array[()] for array in arrays), object, len(arrays))
    return np.array(arrays, first.dtype)


def single(row: Iterable[Array]) -> Chunk:
    return Chunk(1, (tuple(row),))


def of_columns(*columns: Array) -> Chunk:
    return Chunk(len(columns[0]), None, columns)


def listed(*chunks: Chunk) -> Plan:
    kept = [chunk for chunk in chunks if chunk.count]
    return Plan(lambda _: iter(kept), sum(chunk.count for chunk in kept))


def failure(error: BaseException) -> Chunk:
    return Chunk(0, (), None, error)


def row_bytes(chunk: Chunk) -> int:
    """Returns the size of the first element, in which a string counts as a pointer."""
    if chunk.columns is None:
        return sum(array.nbytes for array in chunk.rows[0])
    return sum(column.nbytes for column in chunk.columns) // chunk.count


def one_by_one(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        if chunk.count > 1:
            yield from map(single, chunk.rows)
        else:
            yield chunk


class Reader:
    """Hands out a stream's elements in runs of the caller's choice."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self.chunks = chunks
        self.held: Chunk | None = None

    def peek(self) -> Chunk | None:
        """Returns what comes next without taking it, or None at the end."""
        if self.held is None:
            self.held = next(self.chunks, None)
        return self.held

    def take(self, most: int) -> Chunk | None:
        """Returns between one and `most` elements, or an error, or None at the end."""
        chunk, self.held = self.peek(), None
        if chunk is not None and chunk.count > most:
            chunk, self.held = chunk[:most], chunk[most:]
        return chunk


class Run:
    """What the stages of one iterator share."""

    def __init__(self, deterministic: bool = True, most_threads: int = 0) -> None:
        self.deterministic = deterministic
        self.most_threads = most_threads  # for one stage, or 0 for no limit
        self.functions: set[Any] = set()  # those that have started
        self.lines: dict[Any, None] = {}  # of the stages whose threads are at work
        self.is_cancelled = False

    def cancel(self) -> None:
        """Stops the threads. Stages see an exception, so that no cache takes this for the end."""
        self.is_cancelled = True
        for line in self.lines.copy():
            line.stop()

    def check(self) -> None:
        if self.is_cancelled:
            raise errors.CancelledError(None, None, "The dataset's iterator was stopped.")

    def watched(self, stream: Stream) -> Stream:
        for chunk in stream:
            self.check()
            yield chunk

    def keeps_order(self, deterministic: bool | None) -> bool:
        """Says what a parallel stage with this argument does."""
        wanted = self.deterministic if deterministic is None else deterministic
        return wanted or settings.op_determinism


class Plan:
    """A dataset whose arguments all have their values. Its stream has no empty chunks."""

    outline: Outline = HANDLE
    options: Any = None
    shuffler: Any = None  # what gives each epoch its seeds, in a stage that is random

    def __init__(
        self, chunks: Callable[[Run], Iterator[Chunk]], cardinality: int, *inputs: Plan
    ) -> None:
        self.chunks, self.cardinality, self.inputs = chunks, cardinality, inputs

    def then(self, stage: Callable[[Stream], Stream], cardinality: int | None = None) -> Plan:
        """Adds a stage, which by default keeps the count. Starting it starts this plan at once."""
        count = self.cardinality if cardinality is None else cardinality
        return Plan(lambda run: stage(self.chunks(run)), count, self)

    def stages(self) -> Iterator[Plan]:
        """Yields this plan after all that it reads, each once."""
        seen, pending = set(), [(self, False)]
        while pending:
            plan, is_ready = pending.pop()
            if is_ready:
                yield plan
            elif plan not in seen:
                seen.add(plan)
                pending += [(plan, True), *((source, False) for source in plan.inputs[::-1])]

    def rearranged(self, stage: Callable[..., Plan], *arguments: Any) -> Plan:
        """Applies a stage that chooses, orders or stacks elements without looking at them."""
        return stage(self, *arguments)
