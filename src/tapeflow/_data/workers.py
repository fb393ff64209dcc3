"""Threads that work ahead of a stream's consumer, and stop when it lets go of the stream."""

from __future__ import annotations

import atexit
import collections
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from tapeflow._core import errors
from tapeflow._core.state import executing_on
from tapeflow._data.chunks import AUTOTUNE, Chunk, Run, failure

Task = Callable[[Chunk], list[Chunk]]
Weigh = Callable[[Chunk], int]

_EXIT_PATIENCE = 2.0  # seconds; a thread may be blocked for ever in a user's generator


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(calls: int, run: Run) -> int:
    wanted = cores() if calls == AUTOTUNE else calls
    return min(wanted, run.most_threads or wanted)


def check_parallelism(stage: str, name: str, value: int | None) -> None:
    if value is not None and value <= 0 and value != AUTOTUNE:
        raise errors.invalid(f"{stage}: `{name}` must be positive or AUTOTUNE, not {value}.")


class _Slot:
    """The place in line of one input chunk."""

    __slots__ = ("results", "weight")

    def __init__(self, weight: int, results: list[Chunk] | None) -> None:
        self.weight, self.results = weight, results


class _Line:
    """What the workers share with the consumer, under the lock of its signal."""

    def __init__(
        self, run: Run, source: Iterator[Chunk], capacity: int, weigh: Weigh, signal: Any
    ) -> None:
        self.run, self.source, self.room, self.weigh = run, source, capacity, weigh
        self.slots: collections.deque[_Slot] = collections.deque()
        self.signal, self.has_room = signal, threading.Condition(signal._lock)
        self.reading = threading.Lock()  # held by the one worker that may advance the source
        self.is_over, self.process = False, os.getpid()
        run.lines[self] = None

    def stop(self) -> None:
        self.run.lines.pop(self, None)
        if self.process == os.getpid():  # after a fork, nobody would release the lock
            with self.signal:
                self.is_over = True
                self.has_room.notify_all()
                self.signal.notify_all()


def new_signal() -> threading.Condition:
    # Reentrant, since the collector may drop a stream on a thread that holds its lock.
    return threading.Condition(threading.RLock())


class Ahead:
    """A stream that threads read ahead of its consumer, and apply `task` to.

    `capacity` counts tasks, or if there is none, what `weigh` says. Streams that share a `signal`
    can be waited for together.
    """

    def __init__(
        self,
        run: Run,
        source: Iterator[Chunk],
        capacity: int,
        task: Task | None = None,
        threads: int = 1,
        ordered: bool = True,
        signal: threading.Condition | None = None,
        weigh: Weigh = lambda chunk: chunk.count,
    ) -> None:
        self._signal = signal = signal or new_signal()
        self._line = line = _Line(run, source, capacity, weigh, signal)
        self._ordered = ordered
        self._taken: collections.deque[Chunk] = collections.deque()
        for _ in range(threads):
            worker = threading.Thread(
                target=_work, args=(line, task, signal), name="tapeflow-data", daemon=True
            )
            _workers[worker] = run
            worker.start()

    def __del__(self) -> None:
        self._line.stop()

    def __iter__(self) -> Ahead:
        return self

    def is_ready(self) -> bool:
        """Says whether `next` would return at once. The caller holds the signal."""
        line = self._line
        return bool(self._taken) or (self._finished() is not None if line.slots else line.is_over)

    def _finished(self) -> _Slot | None:
        for slot in self._line.slots:
            if slot.results is not None:
                return slot
            if self._ordered:
                break
        return None

    def __next__(self) -> Chunk:
        line = self._line
        while not self._taken:
            if line.process != os.getpid():
                message = "This iterator's threads stayed behind at a fork. Make a new iterator."
                raise errors.FailedPreconditionError(None, None, message)
            with self._signal:
                while (slot := self._finished()) is None:
                    line.run.check()
                    if line.is_over and not line.slots:
                        raise StopIteration
                    self._signal.wait()
                line.slots.remove(slot)
                line.room += slot.weight
                line.has_room.notify()
            self._taken += slot.results or ()
        return self._taken.popleft()


def ahead(*arguments: Any, **options: Any) -> Iterator[Chunk]:
    """As `Ahead`, but its threads start only when the first element is asked for."""
    yield from Ahead(*arguments, **options)


def _work(line: _Line, task: Task | None, signal: threading.Condition) -> None:
    with executing_on(None):
        while _work_once(line, task, signal):
            pass
    del _workers[threading.current_thread()]


def _work_once(line: _Line, task: Task | None, signal: threading.Condition) -> bool:
    with line.reading:
        with signal:
            while line.room <= 0 and not line.is_over:
                line.has_room.wait()
            if line.is_over or line.run.is_cancelled:
                line.is_over = True
                signal.notify_all()
                return False
        try:
            chunk = next(line.source, None)
        except BaseException as error:
            chunk = failure(error)
        with signal:
            if chunk is None:
                line.is_over = True
                signal.notify_all()
                return False
            is_done = task is None or chunk.error is not None
            slot = _Slot(
                1 if task or chunk.error else line.weigh(chunk), [chunk] if is_done else None
            )
            line.slots.append(slot)
            line.room -= slot.weight
            if task is None or is_done:
                signal.notify_all()
                return True
    try:
        results = task(chunk)
    except BaseException as error:
        results = [failure(error)]
    with signal:
        slot.results = results
        signal.notify_all()
    return True


_workers: dict[threading.Thread, Run] = {}


@atexit.register
def _stop_all() -> None:
    """Python kills a daemon thread where it stands, which native code may not survive."""
    alive = _workers.copy()
    for run in alive.values():
        run.cancel()
    deadline = time.monotonic() + _EXIT_PATIENCE
    for worker in filter(threading.Thread.is_alive, alive):
        worker.join(max(0.0, deadline - time.monotonic()))
