"""The part of a Dask worker that serves clients: a session for each, on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tapeflow._core.version import VERSION
from tapeflow._distribute.remote import network
from tapeflow._distribute.remote.session import Session
from tapeflow._ops import handles, resources

ANY_LIFE = "any"


def install(version: str, dask_worker: Any) -> None:
    """Runs in a worker, and makes it a task if it is not one yet."""
    if version != VERSION:
        raise ValueError(f"it has tapeflow {VERSION}, not {version}")
    dask_worker.handlers.setdefault(network.HANDLER, Task().handle)


class _Lease:
    def __init__(self, task_name: str, keep_alive: float | None) -> None:
        self.session, self.keep_alive = Session(task_name), keep_alive
        self.thread = ThreadPoolExecutor(1, "tapeflow session")
        self.ended = asyncio.Event()
        self.expiry: asyncio.TimerHandle | None = None


class Task:
    """Its methods run on the worker's event loop. They answer None for a session that is over."""

    def __init__(self) -> None:
        self._life = uuid.uuid4().hex  # changes when the task is replaced
        self._leases: dict[str, _Lease] = {}

    async def handle(self, request: bytes) -> dict[str, Any]:
        method, arguments = pickle.loads(request)
        return {"result": network.packed(await getattr(self, method)(*arguments))}

    async def open(self, key: str, name: str, keep_alive: float | None, stale: str | None) -> str:
        """Starts a session, and returns the task's life. If that is `stale`, it starts afresh."""
        if stale in (self._life, ANY_LIFE):
            for other in list(self._leases):
                self._end(other)
            resources._shared_cells.clear()
            handles._shared.clear()
            self._life = uuid.uuid4().hex
        self._leases[key] = _Lease(name, keep_alive)
        self._renew(key)
        return self._life

    async def carry_out(self, key: str, batch: list[Any]) -> list[Any] | None:
        lease = self._leases.get(key)
        if lease is None:
            return None
        answers = await asyncio.wrap_future(lease.thread.submit(lease.session.carry_out, batch))
        return None if lease.ended.is_set() else answers

    async def keep(self, key: str, seconds: float) -> bool | None:
        """Renews a session, and answers when it ends or after some seconds."""
        if key in self._leases:
            self._renew(key)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._leases[key].ended.wait(), seconds)
        return key in self._leases or None

    async def close(self, key: str) -> None:
        self._end(key)

    async def ping(self) -> None:
        pass

    def _renew(self, key: str) -> None:
        lease = self._leases[key]
        if lease.expiry is not None:
            lease.expiry.cancel()
        if lease.keep_alive is not None:
            lease.expiry = asyncio.get_running_loop().call_later(lease.keep_alive, self._end, key)

    def _end(self, key: str) -> None:
        if lease := self._leases.pop(key, None):
            lease.ended.set()
            lease.session.cancelled.set()
            lease.thread.submit(lease.session.values.clear)
            lease.thread.shutdown(wait=False)
