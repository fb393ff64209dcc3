"""Event files, which are TFRecords of `Event` messages, and the ops that write them."""

from __future__ import annotations

import itertools
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tapeflow._core import errors
from tapeflow._core.dtypes import ANY, BY_NUMPY
from tapeflow._core.op import Op, op
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._formats import gfile, records
from tapeflow._ops import handles, strings
from tapeflow._protos import messages, tensors
from tapeflow._protos.messages import Message

_file_numbers = itertools.count()


class _EventFile:
    """Holds events back until more than `max_queue` wait, or one comes after `flush_millis`."""

    def __init__(self, logdir: str, max_queue: int, flush_millis: int, suffix: str) -> None:
        self._max_queue, self._patience = max_queue, flush_millis / 1000
        self._lock, self._process = threading.RLock(), os.getpid()
        started = time.time()
        origin = f"{int(started)}.{socket.gethostname()}.{self._process}.{next(_file_numbers)}"
        gfile.makedirs(logdir)
        self._writer = records.TFRecordWriter(
            gfile.join(logdir, f"events.out.tfevents.{origin}{suffix}")
        )
        opening = messages.event.Event(
            wall_time=started, file_version="brain.Event:2", source_metadata={"writer": "tapeflow"}
        )
        self._queue = [opening.SerializeToString()]
        self.flush()

    def add(self, event: Message) -> None:
        with self._lock:
            self._queue.append(event.SerializeToString())
            if len(self._queue) > self._max_queue or time.monotonic() > self._due:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            waiting, self._queue = self._queue, []
            for event in waiting:
                self._writer.write(event)
            self._writer.flush()
            self._due = time.monotonic() + self._patience

    def close(self) -> None:
        if os.getpid() == self._process:  # a forked child's queue is a copy of its parent's
            with self._lock, self._writer:
                self.flush()


class _Writer(handles.Resource):
    """Closes its file when its last handle goes, or the process ends."""

    kind = "summary writer"
    _file: _EventFile | None = None

    def open(self, *settings: Any) -> None:
        if self._file is None:
            self._file = _EventFile(*settings)
            self._finish = weakref.finalize(self, self._file.close)

    def close(self) -> None:
        if self._file is not None:
            self._file = None
            self._finish()

    @classmethod
    def file(cls, op_name: str, handle: Array) -> _EventFile:
        file = cls.behind(op_name, handle)._file
        if file is None:
            raise errors.NotFoundError(None, None, f"{op_name}: the summary writer is closed.")
        return file


def _effect(signature: str, **types: Any) -> Callable[[Any], Op]:
    """Declares an op without outputs, whose inputs are scalars except for `tensor`."""

    def declare(kernel: Any) -> Op:
        made = Op(
            signature, kernel, stateful=True, differentiable=False, check_eagerly=True, **types
        )

        @made.shape
        def no_outputs(*inputs: Tensor) -> list[Dims]:
            names = (arg.name for arg in made.schema.inputs)
            scalars = {name: x for name, x in zip(names, inputs) if name != "tensor"}
            strings.require_rank(made.name, 0, **scalars)
            return []

        return made

    return declare


@op("SummaryWriter() -> writer: resource", stateful=True)
def writer_op(*, shared_name: str = "", container: str = "") -> Array:
    return _Writer().handle(container, shared_name)


writer_op.shape(lambda **_: handles.OUTLINE)


@_effect(
    """CreateSummaryFileWriter(writer: resource, logdir: string, max_queue: int32,
    flush_millis: int32, filename_suffix: string)"""
)
def create_op(
    writer: Array, logdir: Array, max_queue: Array, flush_millis: Array, filename_suffix: Array
) -> None:
    folder, suffix = os.fsdecode(logdir.item()), os.fsdecode(filename_suffix.item())
    resource = _Writer.behind("CreateSummaryFileWriter", writer)
    resource.open(folder, max_queue.item(), flush_millis.item(), suffix)


@_effect("FlushSummaryWriter(writer: resource)")
def flush_op(writer: Array) -> None:
    _Writer.file("FlushSummaryWriter", writer).flush()


@_effect("CloseSummaryWriter(writer: resource)")
def close_op(writer: Array) -> None:
    _Writer.behind("CloseSummaryWriter", writer).close()


def _packed(array: Array) -> Message:
    """Returns a TensorProto with even a lone number in `tensor_content`, where readers look."""
    if array.dtype.hasobject:
        return tensors.write_tensor(array)
    return messages.tensor.TensorProto(
        dtype=int(BY_NUMPY[array.dtype]),
        tensor_shape=tensors.write_shape(array.shape),
        tensor_content=array.tobytes(),
    )


@_effect(
    "WriteSummary(writer: resource, step: int64, tensor: T, tag: string, summary_metadata: string)",
    T=ANY,
)
def write_op(
    writer: Array, step: Array, tensor: Array, tag: Array, summary_metadata: Array
) -> None:
    event = messages.event.Event(wall_time=time.time(), step=step.item())
    value = event.summary.value.add(tag=tag.item(), tensor=_packed(tensor))
    if metadata := summary_metadata.item():
        value.metadata.CopyFrom(messages.parse(messages.event.SummaryMetadata, metadata))
    _Writer.file("WriteSummary", writer).add(event)


@_effect("WriteRawProtoSummary(writer: resource, step: int64, tensor: string)")
def write_raw_op(writer: Array, step: Array, tensor: Array) -> None:
    event = messages.event.Event(wall_time=time.time(), step=step.item())
    for data in tensor.flat:
        try:
            event.summary.MergeFrom(messages.parse(messages.event.Summary, data))
        except errors.InvalidArgumentError as error:
            raise errors.DataLossError(None, None, f"WriteRawProtoSummary: {error}") from None
    _Writer.file("WriteRawProtoSummary", writer).add(event)


def summary_iterator(path: Any) -> Iterator[Message]:
    """Returns an iterator over the `Event` messages in an event file."""
    return (messages.parse(messages.event.Event, data) for data in records.tf_record_iterator(path))


def __getattr__(name: str) -> Any:
    """Gives the public message classes."""
    if name not in ("Event", "Summary", "SummaryMetadata", "HistogramProto"):
        raise AttributeError(name)
    return getattr(messages.event, name)
