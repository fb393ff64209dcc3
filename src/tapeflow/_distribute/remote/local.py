"""A Dask scheduler and its workers on loopback, each in a process that ends with ours.

Dask's own LocalCluster would import the user's script again in each worker, and would restart a
dead worker unasked.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from typing import Any

from tapeflow._core import errors

# Without both of these, Dask listens on every interface or looks up a route to a public address.
_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}


class LocalProcesses:
    def __init__(self, security: Any) -> None:
        self._security, self._folder = security, tempfile.mkdtemp(prefix="tapeflow-cluster-")
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._numbers = itertools.count()
        self._address = ""

    async def start(self, workers: int) -> str:
        """Returns the scheduler's address. The workers join it a little later."""
        scheduler = self._spawn("scheduler", stdout=subprocess.PIPE)
        names = [self._spawn_worker() for _ in range(workers)]  # they import Dask meanwhile
        self._instruct("scheduler")
        assert scheduler.stdout is not None
        self._address = (await asyncio.to_thread(scheduler.stdout.readline)).decode().strip()
        if not self._address:
            raise errors.UnavailableError(None, None, "Dask's scheduler failed to start.")
        for name in names:
            self._instruct(name)
        return self._address

    def restart(self, name: str) -> None:
        """Ends the worker of this name, if it is ours, and starts another."""
        if name in self._processes:
            self._kill(name)
            self._instruct(self._spawn_worker())

    def close(self) -> None:
        for name in reversed(list(self._processes)):
            self._kill(name)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _spawn_worker(self) -> str:
        name = f"local {next(self._numbers)}"
        self._spawn(name)
        return name

    def _spawn(self, name: str, **options: Any) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._processes[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path, "DASK_TEMPORARY_DIRECTORY": self._folder},
            start_new_session=True,  # Ctrl-C is for the client
            **options,
        )
        return self._processes[name]

    def _instruct(self, name: str) -> None:
        pipe: Any = self._processes[name].stdin
        pickle.dump((name, self._address, self._security, self._folder), pipe)
        pipe.flush()

    def _kill(self, name: str) -> None:
        with contextlib.suppress(BrokenPipeError), self._processes.pop(name) as process:
            process.kill()


async def _serve() -> None:
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # clients report what goes wrong
    name, address, security, folder = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, args=(folder,), daemon=True).start()
    protocol = "tls" if security.require_encryption else "tcp"
    options: dict[str, Any] = {"security": security, "protocol": protocol, "port": 0, **_LOOPBACK}
    server: Any
    if address:
        server = await distributed.Worker(address, name=name, nthreads=1, memory_limit=0, **options)
    else:
        server = await distributed.Scheduler(**options)
        print(server.address, flush=True)
    await server.finished()


def _exit_with_parent(folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    asyncio.run(_serve())
