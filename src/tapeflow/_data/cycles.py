"""Taking turns among several streams, which `interleave` and the file readers share."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tapeflow._data import workers
from tapeflow._data.chunks import AUTOTUNE, UNKNOWN, Chunk, Plan, Reader, Row, Run, one_by_one
from tapeflow._data.handles import require_positive

# Starts the stream for an element of the input. Its errors travel in that stream.
Opener = Callable[[Row, Run], Iterator[Chunk]]


def flattened(source: Plan, opener: Opener) -> Plan:
    def chunks(upstream: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        for chunk in upstream:
            if chunk.error:
                yield chunk
            for row in chunk.rows:
                yield from opener(row, run)

    return Plan(lambda run: chunks(source.chunks(run), run), UNKNOWN, source)


def interleaved(
    source: Plan,
    opener: Opener,
    cycle: int,
    block: int,
    calls: int | None,
    deterministic: bool | None,
) -> Plan:
    workers.check_parallelism("interleave", "cycle_length", cycle)
    workers.check_parallelism("interleave", "num_parallel_calls", calls)
    require_positive("interleave", block_length=block)
    if cycle == AUTOTUNE:
        cycle = workers.cores() if calls in (None, AUTOTUNE) else min(calls, workers.cores())

    def chunks(run: Run) -> Iterator[Chunk]:
        inputs = one_by_one(source.chunks(run))
        if calls is None:
            return _in_turn(inputs, lambda row: opener(row, run), cycle, block, None, True)
        signal = workers.new_signal()
        limit = threading.Semaphore(workers.thread_count(cycle if calls < 0 else calls, run))

        def start(row: Row) -> Iterator[Chunk]:
            return workers.Ahead(run, _limited(opener(row, run), limit), 2 * block, signal=signal)

        return _in_turn(inputs, start, cycle, block, signal, run.keeps_order(deterministic))

    return Plan(chunks, UNKNOWN, source)


def _limited(chunks: Iterator[Chunk], limit: threading.Semaphore) -> Iterator[Chunk]:
    while True:
        with limit:
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _in_turn(
    inputs: Iterator[Chunk],
    start: Callable[[Row], Iterator[Chunk]],
    cycle: int,
    block: int,
    signal: threading.Condition | None,
    ordered: bool,
) -> Iterator[Chunk]:
    """A stream that ends leaves its place, from the next round on, to the input's next element.

    With a `signal`, streams have threads, and so are started before their turn.
    """
    turns: collections.deque[Any] = collections.deque()  # None is a place that is yet to be filled
    vacancies = cycle
    while signal and vacancies and (reader := _opened(inputs, start)):
        turns.append(reader)
        vacancies -= 1
    while vacancies or turns:
        if vacancies:
            turns.appendleft(None)
            vacancies -= 1
        elif woven := _woven(turns, block):
            yield woven
            continue
        elif signal and not ordered:
            with signal:
                turns.rotate(1 - signal.wait_for(lambda: _first_ready(turns)))
        reader = turns.popleft() or _opened(inputs, start)
        if reader is None:
            vacancies = 0
            continue
        wanted = block
        while wanted and (chunk := reader.take(wanted)):
            wanted -= chunk.count
            yield chunk
        if wanted:
            reader = _opened(inputs, start) if signal else None
        if reader or not signal:
            turns.append(reader)


def _opened(inputs: Iterator[Chunk], start: Callable[[Row], Iterator[Chunk]]) -> Reader | None:
    """Starts the next element's stream. Any errors before that element open the stream."""
    failures: list[Chunk] = []
    for chunk in inputs:
        if not chunk.error:
            stream = start(chunk.rows[0])
            return Reader(itertools.chain(failures, stream) if failures else stream)
        failures.append(chunk)
    return Reader(iter(failures)) if failures else None


def _first_ready(turns: Iterable[Reader]) -> int:
    """Returns the place, counted from one, of a stream that need not be waited for, or zero."""
    for place, reader in enumerate(turns, 1):
        if reader.held or not isinstance(reader.chunks, workers.Ahead) or reader.chunks.is_ready():
            return place
    return 0


def _woven(turns: Sequence[Any], block: int) -> Chunk | None:
    """Takes several rounds at once, if every stream has that much in hand."""
    if not all(x and x.held and x.held.columns and x.held.count >= 2 * block for x in turns):
        return None
    if len({tuple(column.shape[1:] for column in x.held.columns) for x in turns}) > 1:
        return None
    rounds = min(reader.held.count for reader in turns) // block
    count, columns = rounds * block * len(turns), []
    for strands in zip(*(reader.take(rounds * block).columns for reader in turns)):
        shape = strands[0].shape[1:]
        blocks = [strand.reshape(rounds, block, *shape) for strand in strands]
        columns.append(np.stack(blocks, 1).reshape(count, *shape))
    return Chunk(count, None, columns)
