"""The tasks that a context has devices on."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tapeflow._core import errors
from tapeflow._core.context import Context
from tapeflow._distribute.remote import network
from tapeflow._distribute.remote.device import RemoteDevice
from tapeflow._distribute.remote.stream import Stream


def task_name(job: str, index: int) -> str:
    if not (isinstance(job, str) and re.fullmatch(r"[A-Za-z]\w*", job, re.ASCII)):
        raise ValueError(f"A job's name is a letter and then letters, digits or '_', not {job!r}.")
    return f"/job:{job}/replica:0/task:{index}"


class Members:
    """Its methods are for one thread at a time."""

    def __init__(self, context: Context, security: Any = None) -> None:
        self.context, self.security = context, network.checked_security(security)
        self.devices: dict[str, RemoteDevice] = {}  # by their tasks' names

    def require_free(self, names: Iterable[str]) -> None:
        taken = {device.name for device in self.context.devices}
        for name in names:
            if name not in self.devices and f"{name}/device:CPU:0" in taken:
                raise errors.AlreadyExistsError(None, None, f"There is a task {name} already.")

    async def open(
        self, addresses: Mapping[str, str], keep_alive: float | None, **options: Any
    ) -> list[Stream]:
        """Returns a stream to each task, or leaves none open. The options are `Stream.open`'s."""
        streams = [Stream(name, address, keep_alive) for name, address in addresses.items()]
        jobs = [asyncio.create_task(stream.open(self.security, **options)) for stream in streams]
        try:
            await asyncio.gather(*jobs)
        except BaseException:
            for job in jobs:
                job.cancel()
            await _close(streams, errors.UnavailableError, "could not be joined")
            raise
        return streams

    def adopt(self, streams: Iterable[Stream]) -> None:
        """Gives each stream a device, or puts it in the place of its task's earlier one."""
        replaced = []
        for stream in streams:
            if device := self.devices.get(stream.name):
                replaced.append(device.stream)
                device.stream = stream
            else:
                self.devices[stream.name] = RemoteDevice(self.context, stream)
                self.context.add_device(self.devices[stream.name])
        close_replaced(replaced)

    def remove(self, names: Iterable[str]) -> None:
        devices = [self.devices.pop(name) for name in list(names)]
        for device in devices:
            self.context.remove_device(device)
        streams = [device.stream for device in devices]
        closing = _close(streams, errors.FailedPreconditionError, "is no longer connected")
        network.complete(closing, None, "leave the cluster")

    def wait(self) -> None:
        """Waits for the ops on all tasks, and raises the first failure that is still unheard of."""
        for device in list(self.devices.values()):
            device.wait()


def close_replaced(streams: Iterable[Stream]) -> None:
    network.complete(_close(streams, errors.AbortedError, "was replaced"), None, "replace a task")


async def _close(streams: Iterable[Stream], kind: Any, cause: str) -> None:
    def error(stream: Stream) -> errors.OpError:
        text = f"The task {stream.name} at {stream.address} {cause}, and its tensors are gone."
        return kind(None, None, text)

    await asyncio.gather(*(stream.close(error(stream)) for stream in streams))
