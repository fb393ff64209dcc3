"""Collectives on arrays, between the processes that `mpiexec` started.

MPI hangs when ranks disagree on a collective or one leaves, and sums garbage when dtypes differ.
So each collective, and each rank's exit, begins with a roll call: all ranks exchange a digest of
what they are about to do. Any failure ends the whole job, since the ranks are no longer in step.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from tapeflow._core import errors
from tapeflow._core.tensor import Array, quiet
from tapeflow._distribute import launch
from tapeflow._distribute.options import CommunicationOptions

DEFAULTS = CommunicationOptions(bytes_per_pack=1 << 25, timeout_seconds=1800)

_START_SECONDS = 300
_SPIN_SECONDS = 0.5  # a longer wait sleeps, and leaves the core to others
_EXIT = "exiting"

_joined: list[Ranks] = []


def world(timeout: float | None) -> Ranks:
    """Joins the job. All of a process's strategies share it."""
    if not _joined:
        _joined.append(Ranks(launch.started_mpi(timeout or _START_SECONDS)))
    return _joined[0]


Specs = tuple[tuple[np.dtype, Any], ...]  # the dtype and shape of each of some arrays


@functools.lru_cache(1024)
def _layout(specs: Specs) -> list[tuple[np.dtype, list[tuple[int, slice]]]]:
    """Returns a buffer for each dtype: what it is added in, and each array's number and place."""
    buffers: dict[np.dtype, list[tuple[int, slice]]] = {}
    for index, (dtype, shape) in enumerate(specs):
        if dtype.kind in "bO":
            raise errors.invalid("Only numbers can be summed over workers, not bools or strings.")
        places = buffers.setdefault(dtype, [])
        start = places[-1][1].stop if places else 0
        places.append((index, slice(start, start + math.prod(shape))))
    return [(_addable(dtype), places) for dtype, places in buffers.items()]


def _addable(dtype: np.dtype) -> np.dtype:
    """MPI cannot add floats of less than 32 bits."""
    return dtype if dtype.kind in "iu" or dtype.itemsize >= 4 else np.dtype(np.float32)


def specs_of(arrays: list[Array]) -> Specs:
    return tuple([(array.dtype, array.shape) for array in arrays])


@functools.lru_cache(1024)
def sum_intent(purpose: str, specs: Specs, pack: int) -> str:
    listed = ", ".join(_described(*spec) for spec in specs)
    return f"at a {purpose} of {listed} in packs of {pack} bytes"


def _described(dtype: np.dtype, shape: Sequence[Any]) -> str:
    return f"{'string' if dtype.hasobject else dtype.name}{list(shape)}"


@functools.lru_cache(1024)
def _digest(intent: str) -> bytes:
    return hashlib.blake2b(intent.encode(), digest_size=8).digest()


class Ranks:
    """This process's end of the job. Any thread may use it, but all ranks must keep one order."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._lock, self._process = mpi, threading.Lock(), os.getpid()
        self.rank, self.size = mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self._is_crowded = True  # whether another rank may be waiting for this one's core
        self._failure: errors.OpError | None = None
        self._answers = bytearray(8 * self.size)
        self._intent, self._timeout = "starting", DEFAULTS.timeout_seconds
        self._comm, request = mpi.COMM_WORLD.Idup()  # a program's own messages stay apart
        self._wait(request)
        self._comm.Set_errhandler(mpi.ERRORS_RETURN)
        self.hosts = [name.decode() for name in self._exchange(mpi.Get_processor_name().encode())]
        cores = self._exchange(" ".join(map(str, _own_cores())).encode())
        near = [
            own.split() for own, host in zip(cores, self.hosts) if host == self.hosts[self.rank]
        ]
        self._is_crowded = len(near) > len(set().union(*near))
        if self.size > 1:
            atexit.register(self._leave)

    def sum(self, arrays: list[Array], intent: str, options: CommunicationOptions) -> list[Array]:
        """Returns each array's sum over the ranks. Arrays of one dtype travel together."""
        pack, layout, totals = options.bytes_per_pack, _layout(specs_of(arrays)), list(arrays)
        with self._lock:
            self._call_roll(intent, options.timeout_seconds)
            for dtype, places in layout:
                if len(places) == 1:
                    sent = arrays[places[0][0]].ravel().astype(dtype, copy=False)
                else:
                    sent = np.concatenate([arrays[index] for index, _ in places], None, dtype=dtype)
                total, step = np.empty(len(sent), dtype), pack // dtype.itemsize or 1
                for start in range(0, len(sent), step):
                    self._add_up(sent[start : start + step], total[start : start + step])
                for index, place in places:
                    own = arrays[index]
                    totals[index] = total[place].reshape(own.shape).astype(own.dtype, copy=False)
        return totals

    def _add_up(self, sent: Array, total: Array) -> None:
        if self.size != 2:
            return self._wait(self._comm.Iallreduce(sent, total))
        # A pair needs only a swap, which spares MPI's second round and its scratch memory.
        other = 1 - self.rank
        receiving, sending = self._comm.Irecv(total, other), self._comm.Isend(sent, other)
        self._wait(receiving)
        self._wait(sending)
        quiet().run(np.add, total, sent, total)

    def join(self, array: Array, axis: int, options: CommunicationOptions) -> Array:
        """Concatenates the ranks' arrays, whose sizes may differ along `axis` only."""
        rows = np.moveaxis(array, axis, 0)
        shape = [None if index == axis % array.ndim else n for index, n in enumerate(array.shape)]
        with self._lock:
            intent = f"at a gather of {_described(array.dtype, shape)}"
            self._call_roll(intent, options.timeout_seconds)
            lengths = self._counts(len(rows))
            messages = self._exchange(_encoded(rows))
        parts = [_decoded(x, array.dtype, (n, *rows.shape[1:])) for x, n in zip(messages, lengths)]
        return np.moveaxis(np.concatenate(parts), 0, axis)

    def broadcast(self, array: Array, options: CommunicationOptions) -> Array:
        """Returns the first rank's array."""
        with self._lock:
            intent = f"at a broadcast of {_described(array.dtype, array.shape)}"
            self._call_roll(intent, options.timeout_seconds)
            if array.dtype.hasobject:
                message = self._exchange(b"" if self.rank else _encoded(array))[0]
                return _decoded(message, array.dtype, array.shape)
            result = array.copy()
            self._wait(self._comm.Ibcast(result.reshape(-1).view(np.uint8)))
        return result

    def _counts(self, own: int) -> list[int]:
        sent, counts = np.array([own], np.int64), np.empty(self.size, np.int64)
        self._wait(self._comm.Iallgather(sent, counts))
        return counts.tolist()

    def _exchange(self, message: bytes) -> list[bytes]:
        counts = self._counts(len(message))
        received = bytearray(sum(counts))
        self._wait(self._comm.Iallgatherv(message, [received, counts]))
        return _cut(bytes(received), counts)

    def _call_roll(self, intent: str, timeout: float | None) -> None:
        if self._failure is not None:
            raise self._failure
        self._intent, self._timeout, digest = intent, timeout, _digest(intent)
        self._wait(self._comm.Iallgather(digest, self._answers))
        if self._answers == digest * self.size:
            return
        by_intent: dict[str, list[str]] = {}
        for rank, own in enumerate(self._exchange(intent.encode())):
            by_intent.setdefault(own.decode(), []).append(str(rank))
        found = "; ".join(f"rank {', '.join(who)} is {what}" for what, who in by_intent.items())
        if _EXIT in by_intent:
            self._fail(errors.AbortedError, f"A worker left before the others were done: {found}.")
        self._fail(errors.InvalidArgumentError, f"The workers disagree on a collective: {found}.")

    def _wait(self, request: Any) -> None:
        start = time.monotonic()
        try:
            while not request.Test():
                waited = time.monotonic() - start
                if waited < _SPIN_SECONDS:
                    if self._is_crowded:
                        os.sched_yield()
                elif self._timeout is None or waited < self._timeout:
                    time.sleep(0.001)
                else:
                    self._fail(
                        errors.DeadlineExceededError,
                        f"Rank {self.rank} waited {self._timeout} seconds for the other workers "
                        f"{self._intent}. The limit is CommunicationOptions.timeout_seconds.",
                    )
        except self._mpi.Exception as error:
            self._fail(errors.UnavailableError, f"Rank {self.rank} failed {self._intent}: {error}")
        except KeyboardInterrupt:
            message = f"Rank {self.rank} was interrupted {self._intent}."
            self._failure = errors.CancelledError(None, None, message)
            raise

    def _fail(self, kind: type[errors.OpError], message: str) -> NoReturn:
        self._failure = kind(None, None, message)  # type: ignore[call-arg]
        raise self._failure

    def _leave(self) -> None:
        """Waits for the others to finish too, or else ends the job."""
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        uncaught = getattr(sys, "last_value", None)
        if uncaught is None:
            with contextlib.suppress(errors.OpError):
                return self._call_roll(_EXIT, None)
        cause = self._failure or uncaught
        sys.stdout.flush()
        sys.stderr.write(f"Rank {self.rank} ends the job. {type(cause).__name__}: {cause}\n")
        time.sleep(0.2)  # for mpiexec to pass that on, which it does not once the job is aborted
        self._mpi.COMM_WORLD.Abort(1)


def _own_cores() -> Iterable[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)


def _cut(data: bytes, lengths: Sequence[int]) -> list[bytes]:
    ends = itertools.accumulate(lengths, initial=0)
    return [data[start:stop] for start, stop in itertools.pairwise(ends)]


def _encoded(array: Array) -> bytes:
    """Strings are their lengths, and then their bytes."""
    if not array.dtype.hasobject:
        return array.tobytes()
    return np.array(list(map(len, array.flat)), np.int64).tobytes() + b"".join(array.flat)


def _decoded(message: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
    if not dtype.hasobject:
        return np.frombuffer(message, dtype).reshape(shape)
    lengths = np.frombuffer(message, np.int64, math.prod(shape))
    return np.array(_cut(message[lengths.nbytes :], lengths.tolist()), object).reshape(shape)
