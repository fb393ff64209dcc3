"""Calls to Dask's servers over its own connections, from an event loop on a thread of ours.

Dask's tasks and actors are not used, since it runs those again when a worker is lost.
"""

from __future__ import annotations

import asyncio
import functools
import os
import pickle
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tapeflow._core import errors

try:
    from distributed import Security, comm
    from distributed.core import send_recv
    from distributed.protocol import to_serialize
except ImportError as missing:
    raise ImportError('Remote devices need Dask: pip install "tapeflow[dask]".') from missing

Result = TypeVar("Result")

HANDLER = "tapeflow"  # the name under which a worker takes our messages
_RUNNERS = {"worker": "run", "scheduler": "run_function"}  # Dask's own handlers

_starting = threading.Lock()


def loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    made = asyncio.new_event_loop()
    threading.Thread(target=made.run_forever, name="tapeflow network", daemon=True).start()
    return made


def complete(work: Coroutine[Any, Any, Result], timeout: float | None, aim: str) -> Result:
    """Runs a coroutine on the loop, and waits for it. `aim` completes "Could not ..."."""
    future = asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, timeout), loop())
    try:
        return future.result()
    except TimeoutError:
        message = f"Could not {aim} within {timeout} s."
        raise errors.DeadlineExceededError(None, None, message) from None
    except OSError as error:
        raise errors.UnavailableError(None, None, f"Could not {aim}: {error}") from None
    finally:
        future.cancel()


def checked_security(security: Any) -> Security:
    if not isinstance(security, Security | None):
        raise TypeError(f"`security` must be a distributed.Security, not {security!r}.")
    return security or Security()


def full_address(address: str, security: Security) -> str:
    """Returns "tcp://HOST:PORT" or "tls://HOST:PORT", given that or "HOST:PORT"."""
    schemes = ("tls",) if security.require_encryption else ("tcp", "tls")
    scheme, _, location = address.rpartition("://")
    host, _, port = location.rpartition(":")
    if scheme not in ("", *schemes) or not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"An address must look like '{schemes[0]}://HOST:PORT', not {address!r}.")
    return f"{scheme or schemes[0]}://{location}"


class Connection:
    """One call at a time to a scheduler or a worker. It never reconnects or repeats a call."""

    def __init__(self, channel: Any, address: str) -> None:
        self._channel, self.address = channel, address

    @classmethod
    async def to(cls, address: str, security: Security, patience: float = 1e9) -> Connection:
        """Keeps trying for `patience` seconds, and then raises OSError."""
        arguments = security.get_connection_args("client")
        if address.startswith("tls") and arguments["ssl_context"] is None:
            raise ValueError(f"{address} needs TLS, but `security` has no client's certificate.")
        return cls(await comm.connect(address, patience, **arguments), address)

    async def run(self, role: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function of ours in the server, which is a "worker" or a "scheduler"."""
        request: Any = {"function": pickle.dumps(function), "args": pickle.dumps(arguments)}
        try:
            reply = await send_recv(self._channel, op=_RUNNERS[role], **request)
        except (ImportError, AttributeError, ValueError) as error:
            reply = {"exception_text": repr(error)}
        if reply is None or "exception_text" in reply:
            cause = "is not one" if reply is None else f"answers {reply['exception_text']}"
            message = f"{self.address} must be a Dask {role} with this tapeflow, but it {cause}."
            raise errors.FailedPreconditionError(None, None, message)
        return reply["result"]

    async def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the worker's `Task`."""
        reply = await send_recv(self._channel, op=HANDLER, request=packed((method, arguments)))
        return pickle.loads(reply["result"])

    def close(self) -> None:
        self._channel.abort()


def packed(value: Any) -> Any:
    """Dask would walk through a list item by item, so it is given bytes."""
    return to_serialize(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
