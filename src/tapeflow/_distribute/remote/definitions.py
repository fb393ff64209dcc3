"""A context's tasks as a ServerDef lists them, by workers' addresses and with no scheduler."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from tapeflow._core import errors
from tapeflow._core.context import Context
from tapeflow._core.device import HostDevice
from tapeflow._core.device_names import DeviceSpec
from tapeflow._distribute.remote import network
from tapeflow._distribute.remote.device import RemoteDevice
from tapeflow._distribute.remote.members import Members, task_name
from tapeflow._distribute.remote.stream import Stream
from tapeflow._distribute.remote.task import ANY_LIFE

_SCHEMES = {"": "", "grpc": "", "tcp": "tcp://", "tls": "tls://"}


class DefinedTasks:
    """A call that fails leaves the context as it was."""

    def __init__(self, context: Context) -> None:
        self._members, self._lock = Members(context), threading.Lock()
        self._own: HostDevice | None = None  # the client's CPU, under the name of its own task
        self.is_defined = False

    def define(
        self,
        server: Any,
        keep_alive: float | None,
        timeout: float,
        *,
        keeps_tasks: bool = False,
        clears_tasks: bool = False,
    ) -> None:
        """Joins the tasks that are listed, and leaves the others.

        With `keeps_tasks`, a live one at the same address goes on undisturbed. With `clears_tasks`,
        each drops its named variables and its other clients.
        """
        members = self._members
        own, addresses = self._read(server)
        with self._lock:
            former = self._own and self._own.name.partition("/device")[0]
            members.require_free(name for name in addresses if name != former)
            streams = {name: device.stream for name, device in members.devices.items()}
            changed = {
                name: address
                for name, address in addresses.items()
                if not (keeps_tasks and _serves(streams.get(name), address))
            }
            opening = members.open(changed, keep_alive, stale=ANY_LIFE if clears_tasks else None)
            aim = f"reach the Dask workers at {', '.join(changed.values())}"
            opened = network.complete(opening, timeout, aim)
            members.remove(streams.keys() - addresses.keys())
            self._name_client(own)
            members.adopt(opened)
            self.is_defined = True

    def is_alive(self, name: str) -> bool:
        """Says whether a task's worker answers. It does not wait for the task's ops."""
        spec = DeviceSpec.from_string(name)
        if spec.job is None or spec.task is None:
            raise errors.invalid(f"`worker_name` must be like '/job:worker/task:0', not {name!r}.")
        device = self._members.context.find_device(spec, softly=False)
        if not isinstance(device, RemoteDevice):
            return True
        return network.complete(device.stream.is_alive(), None, f"ask {name}")

    def close(self) -> None:
        """Lets the queued ops finish, and leaves all tasks."""
        with self._lock:
            for device in self._members.devices.values():
                with contextlib.suppress(Exception):  # nobody is left to hear of it
                    device.wait()
            self._members.remove(self._members.devices)
            self._name_client(None)
            self.is_defined = False

    def _read(self, server: Any) -> tuple[str | None, dict[str, str]]:
        """Returns the name of the client's own task, and the addresses of the others."""
        if server.protocol not in _SCHEMES:
            message = f"The protocol must be one of {list(_SCHEMES)}, not {server.protocol!r}."
            raise errors.invalid(message)
        listed: dict[str, str] = {}
        for job in server.cluster.job:
            for index, address in sorted(job.tasks.items()):
                name = task_name(job.name, index)
                if index < 0 or name in listed:
                    raise errors.invalid(f"The task {name} has a negative or repeated index.")
                listed[name] = address if "://" in address else _SCHEMES[server.protocol] + address
        own = task_name(server.job_name, server.task_index) if server.job_name else None
        if own is not None and listed.pop(own, None) is None:
            raise errors.invalid(f"The cluster does not list the client's own task, {own}.")
        security = self._members.security
        addresses = {name: network.full_address(text, security) for name, text in listed.items()}
        if len(set(addresses.values())) < len(addresses):
            raise errors.invalid(f"Each task needs a worker of its own, but they are {addresses}.")
        return own, addresses

    def _name_client(self, task: str | None) -> None:
        context, name = self._members.context, f"{task}/device:CPU:0"
        if self._own is not None and self._own.name != name:
            context.remove_device(self._own)
            self._own = None
        if self._own is None and task is not None and name != context.host.name:
            self._own = HostDevice(context, name)
            context.add_device(self._own)


def _serves(stream: Stream | None, address: str) -> bool:
    return stream is not None and stream.error is None and stream.address == address
