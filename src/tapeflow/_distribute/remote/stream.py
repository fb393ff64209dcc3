"""A client's session with one task: a queue of instructions, which are sent in batches."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import copy
import itertools
import os
import uuid
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

from tapeflow._core import errors
from tapeflow._core.version import VERSION
from tapeflow._distribute.remote import network, task
from tapeflow._distribute.remote.network import Connection

_LINGER = 0.002  # seconds that an instruction waits for others, unless something is asked
_LONGEST_SILENCE = 5  # seconds between two renewals of a session
_MOST_INSTRUCTIONS = 20_000
_MOST_BYTES = 1 << 28


class Slot:
    """A number under which the task keeps a value, until this object is dropped."""

    __slots__ = ("number", "stream")

    def __init__(self, stream: Stream) -> None:
        self.stream, self.number = stream, next(stream.numbers)

    def __del__(self) -> None:
        self.stream.send(("free", self.number))


class Stream:
    """Any thread may send or ask, and so may a finalizer, which is why there is no lock.

    A batch is sent once. If anything goes wrong with it, the stream has ended for good.
    """

    def __init__(self, name: str, address: str, keep_alive: float | None) -> None:
        self.name, self.address, self._keep_alive = name, address, keep_alive
        self.life = ""  # of the task, when the stream was opened
        self.error: errors.OpError | None = None  # why it has ended
        self.has_unconfirmed_effects = False
        self.numbers = itertools.count()
        self.functions: weakref.WeakKeyDictionary[Any, Slot] = weakref.WeakKeyDictionary()
        self._key, self._loop = uuid.uuid4().hex, network.loop()
        self._queue: collections.deque[Any] = collections.deque()
        self._asked: collections.deque[Future[Any]] = collections.deque()  # in the batch under way
        self._queued_bytes = 0
        self._is_due, self._ready = False, asyncio.Event()
        self._connections: list[Connection] = []
        self._jobs: list[asyncio.Task[None]] = []
        _streams.add(self)

    async def open(self, security: Any, stale: str | None = None, patience: float = 1e9) -> None:
        """`stale` is a life of the task that must not go on. The caller closes a failed stream."""
        self._security = security
        for _ in range(2):
            self._connections.append(await Connection.to(self.address, security, patience))
        batches, renewals = self._connections
        await batches.run("worker", task.install, VERSION)
        self.life = await batches.call("open", self._key, self.name, self._keep_alive, stale)
        work = self._send_batches(batches), self._keep_session(renewals)
        self._jobs = [asyncio.create_task(self._until_lost(job)) for job in work]

    async def close(self, error: errors.OpError) -> None:
        """Has the task release everything. From now on, the stream's tensors raise `error`."""
        was_open = self.error is None and self._jobs
        self._end(error)
        if was_open:
            await self._reaches("close", self._key)  # or else the session expires

    async def is_alive(self) -> bool:
        """Says whether a task answers at the address, even if this stream has ended."""
        return await self._reaches("ping")

    async def _reaches(self, method: str, *arguments: Any) -> bool:
        try:
            async with asyncio.timeout(_LONGEST_SILENCE):
                connection = await Connection.to(self.address, self._security, patience=1)
                with contextlib.closing(connection):
                    await connection.run("worker", task.install, VERSION)
                    await connection.call(method, *arguments)
        except OSError:
            return False
        return True

    def send(self, instruction: Any) -> None:
        if self.error is None:
            self._queue.append(instruction)
            if not self._is_due:
                self._is_due = True
                self._loop.call_soon_threadsafe(self._loop.call_later, _LINGER, self._ready.set)

    def make_room(self, size: int) -> None:
        """Waits while too much is queued, before an instruction that carries `size` bytes."""
        if len(self._queue) > _MOST_INSTRUCTIONS or self._queued_bytes > _MOST_BYTES:
            self.ask("pause")
        self._queued_bytes += size

    def ask(self, *question: Any) -> Any:
        """Waits for all that is queued, and returns the answer or raises it."""
        future: Future[Any] = Future()
        if self.error is None:
            self._queue.append(_Question(question, future))
            self._loop.call_soon_threadsafe(self._ready.set)
        # The error is set before the queue is emptied, so one of the two is sure to come.
        answer = self.error or future.result()
        if question != ("pause",):
            self.has_unconfirmed_effects = False
        if isinstance(answer, Exception):
            raise copy.copy(answer)
        return answer

    def check(self) -> None:
        """Raises the error that ended the stream, if it has ended."""
        if self.error is not None:
            self.ask("wait")

    def wait(self) -> None:
        """Waits for all that is queued. A lost task is an error only if effects may be lost too."""
        matters = self.has_unconfirmed_effects
        try:
            self.ask("wait")
        except errors.OpError:
            if matters or self.error is None:
                raise

    async def _send_batches(self, connection: Connection) -> None:
        while True:
            await self._ready.wait()
            self._ready.clear()
            self._is_due, self._queued_bytes = False, 0
            if self._queue and not await self._send_batch(connection):
                return

    async def _send_batch(self, connection: Connection) -> bool:
        answers = await connection.call("carry_out", self._key, self._take_batch())
        for answer in answers or ():
            self._asked.popleft().set_result(answer)
        return answers is not None

    def _take_batch(self) -> list[Any]:
        batch = [self._queue.popleft() for _ in range(len(self._queue))]
        self._asked.extend(item.future for item in batch if type(item) is _Question)
        return [item.instruction if type(item) is _Question else item for item in batch]

    async def _keep_session(self, connection: Connection) -> None:
        """A call is always under way, so a worker that dies is noticed at once."""
        seconds = min(_LONGEST_SILENCE, (self._keep_alive or float("inf")) / 4)
        while await asyncio.wait_for(connection.call("keep", self._key, seconds), self._keep_alive):
            pass

    async def _until_lost(self, job: Coroutine[Any, Any, None]) -> None:
        kind: Any = errors.UnavailableError
        try:
            await job
            kind, cause = errors.AbortedError, "was replaced, or gave this client up for gone"
        except TimeoutError:
            cause = f"has not answered for {self._keep_alive} s"
        except OSError:
            cause = "has died, or cannot be reached"
        except Exception as error:
            kind, cause = errors.InternalError, f"failed with {error!r}"
        message = (
            f"The task {self.name} at {self.address} {cause}. Its tensors and variables are lost, "
            "and its last ops may or may not have run. Replace the task to go on."
        )
        self._end(kind(None, None, message))

    def _end(self, error: errors.OpError) -> None:
        self.error = self.error or error
        for job in self._jobs:
            job.cancel()
        for connection in self._connections:
            connection.close()
        self._take_batch()
        while self._asked:
            self._asked.popleft().set_result(self.error)


class _Question:
    def __init__(self, instruction: tuple[Any, ...], future: Future[Any]) -> None:
        self.instruction, self.future = instruction, future


def _disown() -> None:
    for stream in _streams:
        message = f"The connection to {stream.name} belongs to the parent of this forked process."
        stream.error = errors.FailedPreconditionError(None, None, message)


_streams: weakref.WeakSet[Stream] = weakref.WeakSet()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
