"""Summary writers, and each thread's choice of writer, step and whether to record.

A trace keeps the choices that held while it was made, so a step that changes must be a variable or
an argument.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import constant, convert_to_tensor
from tapeflow._core.names import current_scope, name_scope
from tapeflow._core.state import executing_on, inside_function
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._formats import events
from tapeflow._function.control_flow import cond


class _Choices(threading.local):
    writer: _FileWriter | None = None
    step: Any = None
    condition: Any = True


_chosen = _Choices()


@contextlib.contextmanager
def _choosing(**choices: Any) -> Iterator[None]:
    outer = {name: getattr(_chosen, name) for name in choices}
    vars(_chosen).update(choices)
    try:
        yield
    finally:
        vars(_chosen).update(outer)


class SummaryWriter(ABC):
    """Where summaries go."""

    @abstractmethod
    def _destination(self) -> _FileWriter | None: ...

    def set_as_default(self, step: Any = None) -> None:
        """Makes this the thread's writer, and `step`, if it is given, its default step."""
        _chosen.writer = self._destination()
        if step is not None:
            _chosen.step = step

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        """As `set_as_default`, for a block, at whose end it flushes."""
        with _choosing(writer=self._destination(), **({} if step is None else {"step": step})):
            try:
                yield self
            finally:
                self.flush()

    def init(self) -> None:
        """Checks that the writer can be used. Creating it has already opened it."""
        self._destination()

    @abstractmethod
    def flush(self) -> None:
        """Writes out the summaries that wait."""

    @abstractmethod
    def close(self) -> None:
        """Flushes, and ends the writer's use."""


class _NoopWriter(SummaryWriter):
    def _destination(self) -> None:
        return None

    def flush(self) -> None:
        """Has nothing to write."""

    close = flush


class _FileWriter(SummaryWriter):
    def __init__(self, *settings: Any) -> None:
        with executing_on(None):  # now and on the host, whatever the trace or the device
            self._resource, self._closed = events.writer_op(), False
            events.create_op(self._resource, *settings)

    def _destination(self) -> _FileWriter:
        if self._closed:
            raise RuntimeError("This SummaryWriter is already closed.")
        return self

    def flush(self) -> None:
        if not self._closed:
            events.flush_op(self._resource)

    def close(self) -> None:
        events.close_op(self._resource)
        self._closed = self._closed or not inside_function()


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
    experimental_trackable: bool = False,
) -> SummaryWriter:
    """Returns a writer of a new event file in `logdir`.

    It flushes when more than `max_queue` events wait (10), when an event comes `flush_millis` after
    the last flush (two minutes), and when it is dropped or the process ends.
    """
    if logdir is None:
        raise ValueError("create_file_writer: `logdir` cannot be None.")
    settings = {
        "logdir": os.fspath(logdir) if isinstance(logdir, os.PathLike) else logdir,
        "max_queue": 10 if max_queue is None else max_queue,
        "flush_millis": 120_000 if flush_millis is None else flush_millis,
        "filename_suffix": ".v2" if filename_suffix is None else filename_suffix,
    }
    for setting, value in settings.items():
        if isinstance(value, Tensor) and inside_function():
            settings[setting] = get_static_value(value)
            if settings[setting] is None:
                raise ValueError(
                    f"create_file_writer: `{setting}` has no value while tracing. Create the "
                    "writer outside the tf.function."
                )
    return _FileWriter(*settings.values())


def create_noop_writer() -> SummaryWriter:
    """Returns a writer that drops all summaries."""
    return _NoopWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Flushes `writer`, or else the default one."""
    writer = _chosen.writer if writer is None else writer
    if isinstance(writer, SummaryWriter):
        writer.flush()
    elif writer is not None:
        raise ValueError(f"flush: `writer` must be a SummaryWriter, not {writer!r}.")


def get_step() -> Any:
    """Returns this thread's default step, or None."""
    return _chosen.step


def set_step(step: Any) -> None:
    """Sets the step of this thread's summaries that give none: a number or an int64 variable."""
    _chosen.step = step


def record_if(condition: Any) -> contextlib.AbstractContextManager[None]:
    """Writes a block's summaries only if a bool, a tensor or a function's result is true."""
    return _choosing(condition=condition)


def _should_record() -> Any:
    if _chosen.writer is None:
        return False
    condition = _chosen.condition
    return condition() if callable(condition) else condition


def should_record_summaries() -> Tensor:
    """Says whether a summary would be written now."""
    return convert_to_tensor(_should_record(), dtypes.bool)


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """Gives a summary's tag, which is its name after the name scopes, and enters a scope for it."""
    name = name or default_name
    tag = current_scope() + name
    with name_scope(re.sub(r"[^-/\w.]", "", name) or default_name) as scope:
        yield tag, scope


def _recorded(step: Any, record: Callable[[Tensor, Tensor], object]) -> Tensor:
    """Calls `record` with the writer's handle and the step, if it should. Says whether it did."""
    writer, step = _chosen.writer, _chosen.step if step is None else step
    if writer is None:
        return constant(False)

    def write() -> Tensor:
        if step is None:
            raise ValueError(
                "No step set. Pass `step`, or give one to `writer.as_default` or "
                "tf.summary.experimental.set_step."
            )
        at = convert_to_tensor(step, dtypes.int64)
        if at.ndim:
            raise ValueError(f"A summary's `step` must be a scalar, but has shape {at.shape}.")
        record(writer._resource, at)
        return constant(True)

    condition = _should_record()
    known = get_static_value(condition)
    return cond(condition if known is None else bool(known), write, lambda: constant(False))


def write(
    tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Tensor:
    """Writes a tensor, or a function's result, under exactly this tag. Says whether it did.

    `metadata` is a SummaryMetadata message or its bytes.
    """
    if hasattr(metadata, "SerializeToString"):
        metadata = metadata.SerializeToString()

    def record(writer: Tensor, at: Tensor) -> None:
        value = tensor() if callable(tensor) else tensor
        events.write_op(writer, at, value, tag, b"" if metadata is None else metadata)

    return _recorded(step, record)


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Writes serialized Summary messages as one event. Says whether it did."""
    return _recorded(step, lambda writer, at: events.write_raw_op(writer, at, tensor))
