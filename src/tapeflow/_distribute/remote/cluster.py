"""What `tf.distribute.connect` returns."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import math
import operator
import os
import threading
from collections.abc import Mapping
from typing import Any

from tapeflow._core import errors
from tapeflow._core.context import current_placement, placed
from tapeflow._core.state import init_scope
from tapeflow._core.tensor import new_key
from tapeflow._devices.scopes import resolve_device
from tapeflow._distribute.remote import network, roster
from tapeflow._distribute.remote.device import RemoteDevice
from tapeflow._distribute.remote.local import LocalProcesses
from tapeflow._distribute.remote.members import Members, close_replaced, task_name
from tapeflow._distribute.remote.network import Connection
from tapeflow._distribute.remote.stream import Stream
from tapeflow._ops import resources
from tapeflow._ops.variables import ResourceVariable, Variable

_POLL = 0.05  # seconds between two looks for workers
_PATIENCE = 3  # seconds, for a worker that the scheduler lists but that may just have died

_connected: set[Cluster] = set()  # a cluster lasts until it is closed, even if it is dropped


class Cluster:
    """One client's connection to the tasks on a Dask cluster. Leaving its block closes it."""

    def __init__(
        self,
        jobs: Mapping[str, int],
        address: str | None,
        security: Any,
        timeout: float,
        keep_alive: float,
    ) -> None:
        self._wanted = _tasks_of(jobs)
        self._timeout = _seconds("timeout", timeout)
        self._keep_alive = _seconds("keep_alive", keep_alive)
        if not isinstance(address, str | None):
            raise TypeError(f"`address` must be a string such as 'HOST:8786', not {address!r}.")
        self._members = Members(current_placement().context, security)
        self._members.require_free(self._wanted)
        self._workers: dict[str, str] = {}  # the name of each task's
        self._changing = threading.Lock()
        security = self._members.security
        self.address = "" if address is None else network.full_address(address, security)
        self._local = LocalProcesses(security) if address is None else None
        _connected.add(self)
        try:
            aim = f"get {len(self._wanted)} Dask workers at {self.address or '127.0.0.1'}"
            self._members.adopt(network.complete(self._start(), self._timeout, aim))
        except BaseException:
            self._leave()
            raise

    async def _start(self) -> list[Stream]:
        if self._local is not None:
            self.address = await self._local.start(len(self._wanted))
        return await self._join(self._wanted)

    async def _join(self, wanted: Mapping[str, str], stale: str | None = None) -> list[Stream]:
        scheduler = await Connection.to(self.address, self._members.security)
        with contextlib.closing(scheduler):
            while True:
                if found := await scheduler.run("scheduler", roster.claim, wanted):
                    self._workers.update({task: name for task, (_, name) in found.items()})
                    addresses = {task: address for task, (address, _) in found.items()}
                    with contextlib.suppress(OSError):
                        return await self._members.open(
                            addresses, self._keep_alive, stale=stale, patience=_PATIENCE
                        )
                await asyncio.sleep(_POLL)

    @property
    def tasks(self) -> dict[str, str]:
        """The address of each task's Dask worker, by the task's name."""
        return {name: device.stream.address for name, device in self._members.devices.items()}

    def wait(self) -> None:
        """Waits for this client's queued ops, and raises a failure that is still unheard of."""
        self._members.wait()

    def replace_task(self, job: str, index: int) -> None:
        """Gives a task a fresh start, without tensors or named variables.

        If another client has replaced the task since this one joined it, this one joins that.
        """
        name = task_name(job, operator.index(index))
        with self._changing:
            self._require_open()
            if name not in self._wanted:
                raise ValueError(f"There is no task {name}. The tasks are {list(self._wanted)}.")
            old = self._members.devices[name].stream
            close_replaced([old])
            if self._local is not None:
                self._local.restart(self._workers[name])
            joining = self._join({name: self._wanted[name]}, stale=old.life)
            aim = f"get a Dask worker for {name} at {self.address}"
            self._members.adopt(network.complete(joining, self._timeout, aim))

    def variable(
        self, name: str, initial_value: Any, device: Any = None, **options: Any
    ) -> Variable:
        """Returns the variable that all clients know by this name on a task.

        The first to ask gives it its value. `device` is by default the one in scope, and the
        options are those of `tf.Variable`.
        """
        self._require_open()
        if not (isinstance(name, str) and name):
            raise ValueError(f"A shared variable needs a name, not {name!r}.")
        home = current_placement().device if device is None else resolve_device(device)
        if not (isinstance(home, RemoteDevice) and home in self._members.devices.values()):
            raise ValueError(f"A shared variable's device must be on one of {list(self._wanted)}.")
        with init_scope(), placed(device=home.context.host, executor=None):
            model = ResourceVariable(initial_value, name=name, **options)
            value = model.read_value()
        with init_scope(), placed(device=home, executor=None):
            handle = resources.handle_op(shared_name=name, dtype=model.dtype, shape=model.shape)
        home.initialize(handle, value)
        home.stream.ask("wait")
        handle._key = new_key()
        return model._with_handle(handle)

    def barrier(self, name: str, count: int, timeout: float | None = None) -> None:
        """Waits for this client's ops, and then until `count` clients are at the barrier `name`.

        `timeout` is by default the one for connecting. The name may be used again afterwards.
        """
        self._require_open()
        if operator.index(count) < 1:
            raise ValueError(f"A barrier's `count` must be at least 1, not {count}.")
        seconds = self._timeout if timeout is None else _seconds("timeout", timeout)
        self.wait()

        async def meet() -> tuple[int, int]:
            scheduler = await Connection.to(self.address, self._members.security, self._timeout)
            with contextlib.closing(scheduler):
                return await scheduler.run("scheduler", roster.meet, str(name), count, seconds)

        aim = f"meet at the barrier {name!r} of {self.address}"
        arrived, expected = network.complete(meet(), seconds + self._timeout, aim)
        if expected != count:
            raise errors.invalid(f"The barrier {name!r} waits for {expected} clients, not {count}.")
        if arrived < count:
            message = f"{arrived} of {count} clients came to the barrier {name!r} in {seconds} s."
            raise errors.DeadlineExceededError(None, None, message)

    def close(self) -> None:
        """Waits for the queued ops, and takes the tasks' devices from the context."""
        try:
            self.wait()
        finally:
            self._leave()

    def _leave(self) -> None:
        with self._changing:
            if self not in _connected:
                return
            _connected.remove(self)
            try:
                self._members.remove(self._members.devices)
            finally:
                if self._local is not None:
                    self._local.close()

    def _require_open(self) -> None:
        if self not in _connected:
            raise errors.FailedPreconditionError(None, None, "The cluster has been closed.")

    def __enter__(self) -> Cluster:
        self._require_open()
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._leave()

    def __repr__(self) -> str:
        return f"<Cluster of {len(self._members.devices)} tasks at {self.address}>"


def _tasks_of(jobs: Any) -> dict[str, str]:
    """Returns each task's name, with the name of the Dask worker that it prefers."""
    counts = list(jobs.values()) if isinstance(jobs, Mapping) else []
    if not counts or not all(hasattr(n, "__index__") and n > 0 for n in counts):
        raise ValueError(f"`jobs` must count each job's tasks, as {{'worker': 2}} does: {jobs!r}.")
    return {task_name(job, n): f"{job}-{n}" for job, count in jobs.items() for n in range(count)}


def _seconds(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"`{name}` must be a positive number of seconds, not {value!r}.")
    return float(value)


@atexit.register
def _close_all() -> None:
    """Ops that are still queued may update what other clients share."""
    with contextlib.ExitStack() as stack:
        for cluster in _connected:
            stack.callback(cluster.close)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_connected.clear)
