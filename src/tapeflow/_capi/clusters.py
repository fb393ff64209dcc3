"""Server definitions, which give a context remote devices. Dask is imported on first use."""

from __future__ import annotations

import contextlib
from typing import Any

from tapeflow._capi.contexts import Context
from tapeflow._capi.headers import EAGER, EAGER_EXPERIMENTAL, EXPERIMENTAL
from tapeflow._capi.objects import Pointer, lib
from tapeflow._core import errors

_TIMEOUT = 60  # seconds
_PROTO = {"proto": "proto_len"}


def _tasks(ctx: Context) -> Any:
    if ctx.tasks is None:
        from tapeflow._distribute.remote.definitions import DefinedTasks

        ctx.tasks = DefinedTasks(ctx.core)
        ctx.closers.append(ctx.tasks.close)
    return ctx.tasks


def _parsed(proto: bytes) -> Any:
    from tapeflow._protos import messages

    return messages.parse(messages.server.ServerDef, proto)


def _define(ctx: Context, keep_alive: int, proto: bytes, timeout_ms: int, **options: bool) -> None:
    server, seconds = _parsed(proto), timeout_ms / 1000 if timeout_ms > 0 else _TIMEOUT
    ctx.choices.executor.drain()
    _tasks(ctx).define(server, keep_alive if keep_alive > 0 else None, seconds, **options)
    ctx.devices_by_name = {}


@EAGER.function(
    """void TFE_ContextSetServerDef(TFE_Context* ctx, int keep_alive_secs, const void* proto,
    size_t proto_len, TF_Status* status)""",
    lengths=_PROTO,
)
def _set(ctx: Context, keep_alive_secs: int, proto: bytes) -> None:
    """Gives the context a device on each task of a serialized ServerDef, within a minute.

    Each address is a Dask worker's, but for that of the client's own task, which is not used.
    Earlier remote tensors are lost. A task releases what the context holds once it has been silent
    for `keep_alive_secs`, or never if that is 0. After a failure the context is as it was.
    """
    _define(ctx, keep_alive_secs, proto, 0)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextSetServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs,
    const void* proto, size_t proto_len, int64_t init_timeout_in_ms, TF_Status* status,
    bool clear_existing_contexts)""",
    lengths=_PROTO,
)
def _set_with_timeout(
    ctx: Context,
    keep_alive_secs: int,
    proto: bytes,
    init_timeout_in_ms: int,
    clear_existing_contexts: bool,
) -> None:
    """Does as TFE_ContextSetServerDef. Clearing drops the tasks' other clients and variables."""
    _define(ctx, keep_alive_secs, proto, init_timeout_in_ms, clears_tasks=clear_existing_contexts)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context* ctx, int keep_alive_secs,
    const void* proto, size_t proto_len, int64_t init_timeout_in_ms, int retries,
    TF_Status* status, bool clear_existing_contexts)""",
    lengths=_PROTO,
)
def _set_with_retries(
    ctx: Context,
    keep_alive_secs: int,
    proto: bytes,
    init_timeout_in_ms: int,
    retries: int,
    clear_existing_contexts: bool,
) -> None:
    """Tries up to `retries` more times while a worker cannot be reached, each with the time-out."""
    arguments = ctx, keep_alive_secs, proto, init_timeout_in_ms
    for _ in range(retries):
        with contextlib.suppress(errors.DeadlineExceededError, errors.UnavailableError):
            return _define(*arguments, clears_tasks=clear_existing_contexts)
    _define(*arguments, clears_tasks=clear_existing_contexts)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextUpdateServerDef(TFE_Context* ctx, int keep_alive_secs, const void* proto,
    size_t proto_len, TF_Status* status)""",
    lengths=_PROTO,
)
def _update(ctx: Context, keep_alive_secs: int, proto: bytes) -> None:
    """Adds and removes tasks. One that has died or changed its address is replaced.

    The others keep their tensors, their queued ops and their keep-alive.
    """
    _update_with_timeout(ctx, keep_alive_secs, proto, 0)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextUpdateServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs,
    const void* proto, size_t proto_len, int64_t init_timeout_in_ms, TF_Status* status)""",
    lengths=_PROTO,
)
def _update_with_timeout(
    ctx: Context, keep_alive_secs: int, proto: bytes, init_timeout_in_ms: int
) -> None:
    """Does as TFE_ContextUpdateServerDef, within the time-out."""
    if ctx.tasks is None or not ctx.tasks.is_defined:
        raise errors.invalid("The context has no ServerDef to update. Set one first.")
    _define(ctx, keep_alive_secs, proto, init_timeout_in_ms, keeps_tasks=True)


@EAGER_EXPERIMENTAL.function(
    """void TFE_InitializeLocalOnlyContext(TFE_Context* ctx, int keep_alive_secs,
    const void* proto, size_t proto_len, TF_Status* status)""",
    lengths=_PROTO,
)
def _make_local(ctx: Context, proto: bytes) -> None:
    """Waits for the remote ops, and takes all remote devices away. No task is contacted anew."""
    _parsed(proto)
    ctx.choices.executor.drain()
    if ctx.tasks is not None:
        ctx.tasks.close()
    ctx.devices_by_name = {}


@EAGER_EXPERIMENTAL.function(
    "bool TFE_ContextCheckAlive(TFE_Context* ctx, const char* worker_name, TF_Status* status)"
)
def _check_alive(ctx: Context, worker_name: str) -> bool:
    """Says whether the worker of a task, such as "/job:worker/replica:0/task:1", answers."""
    return _tasks(ctx).is_alive(worker_name)


@EXPERIMENTAL.function("TF_Buffer* TFE_GetServerDef(const char* text_proto, TF_Status* status)")
def _from_text(text_proto: str) -> Pointer:
    """Returns a serialized ServerDef for one in the text format. The caller deletes it."""
    from google.protobuf import text_format

    from tapeflow._protos import messages

    try:
        data = text_format.Parse(text_proto, messages.server.ServerDef()).SerializeToString()
    except text_format.ParseError as error:
        raise errors.invalid(f"`text_proto` is not a ServerDef: {error}") from None
    return lib.TF_NewBufferFromString(data, len(data))
