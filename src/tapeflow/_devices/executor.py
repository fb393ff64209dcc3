"""Asynchronous execution: ops return at once, and reading a value waits."""

from __future__ import annotations

import contextlib
import copy
import operator
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from tapeflow._core import cancellation, deferral, dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.context import current_placement, placed
from tapeflow._core.device import Device, DeviceTensor, HostDevice, settled
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Attrs, Op
from tapeflow._core.outline import Outline
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import on_host
from tapeflow._core.tensor import Dims, EagerTensor, Tensor
from tapeflow._devices.worker import Job, Worker

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class PendingTensor(DeviceTensor):
    """An output of a queued op. Its shape is known at once if the op's shape rule can tell it."""

    __slots__ = ("_index",)

    _data: Job

    def __init__(self, device: Device, job: Job, index: int, dtype: DType, dims: Dims) -> None:
        super().__init__(device, job, dtype, dims)
        self._index = index

    def _settled(self) -> Any:
        job = self._data
        job.wait()
        if job.error is not None:
            raise _fresh(job.error)
        return job.value[self._index]

    @property
    def _dims(self) -> Any:
        dims = self._known_dims
        return self._settled()._dims if dims is None or None in dims else dims

    @property
    def _array(self) -> Any:  # type: ignore[override]
        return self._settled()._array

    @property
    def _value(self) -> Any:
        return self._settled()._value

    @property
    def _held(self) -> Any:
        return held_spec(self._settled())

    def cpu(self) -> EagerTensor:
        return on_host(self._settled())

    def _summary(self) -> str | None:
        return self._settled()._summary()


class _Outline(Tensor):
    """What a shape rule may know of a pending tensor without waiting for it."""

    __slots__ = ("_dims", "_value")

    def __init__(self, tensor: DeviceTensor) -> None:
        self.dtype, self._dims, self._value = tensor.dtype, tensor._known_dims, None  # type: ignore[misc]


class Executor:
    """Runs ops in order on a thread of its own. `with executor:` sends this thread's ops to it.

    An op that fails poisons its outputs: reading one raises the error. The ops queued behind it
    do not run and are poisoned too, and new ones raise at once, until `clear_error`.
    """

    def __init__(self, queue_size: int = 1024) -> None:
        """Launching an op waits while `queue_size` others are unfinished."""
        if operator.index(queue_size) < 1:
            raise ValueError(f"Executor: `queue_size` must be at least 1, not {queue_size}.")
        self._worker = Worker(queue_size)
        self._run = _Run()
        self._scope = placed(executor=self)

    def wait(self) -> None:
        """Waits for all the ops launched so far, and raises the error if one has failed."""
        self._worker.wait()
        self._run.raise_error()

    def clear_error(self) -> None:
        """Lets new ops run again. Tensors that were poisoned stay so."""
        if self._run.error is not None:
            self._run = _Run()

    def cancel(self) -> None:
        """Poisons the ops that have not begun with CancelledError. The executor stays usable."""
        run, self._run = self._run, _Run()
        run.fail(errors.CancelledError(None, None, "The op was cancelled before it ran."))

    def __enter__(self) -> Executor:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__()

    def _submit(
        self, device: Device, op: Op, inputs: Sequence[Tensor], attrs: Attrs
    ) -> list[Tensor]:
        run, origin = self._run, _launching_line()
        run.raise_error()
        types = op.output_dtypes(inputs, attrs)
        shapes = _foreseen_shapes(op, inputs, attrs) if isinstance(device, HostDevice) else None
        job = self._worker.submit(lambda: run.execute(device, op, inputs, attrs, origin))
        return [
            PendingTensor(device, job, index, dtype, None if shapes is None else shapes[index])
            for index, dtype in enumerate(types)
        ]


class _Run:
    """An executor's ops from one clearing to the next, which share their first failure."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._part = cancellation.Participation(threading.Event())

    def fail(self, error: BaseException) -> None:
        self.error = self.error or error
        self._part.cancelled.set()

    def raise_error(self) -> None:
        if self.error is not None:
            raise _fresh(self.error)

    def execute(
        self, device: Device, op: Op, inputs: Sequence[Tensor], attrs: Attrs, origin: Any
    ) -> Sequence[Tensor]:
        self.raise_error()
        try:
            ready = list(map(settled, inputs))
        except BaseException as error:  # it names the line of the op that caused it
            self.fail(error)
            raise
        try:
            with cancellation.taking_part((self._part,)):
                return device.run(op, ready, attrs)
        except BaseException as error:
            located = _located(error, op, *origin)
            self.fail(located)
            raise located from error.__cause__


def _foreseen_shapes(op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Dims] | None:
    outlines = [_outline(tensor) for tensor in inputs]
    try:
        shapes = op.shape_rule(*op.schema.group(outlines), **attrs)
    except Exception:  # it is for the op to raise, in its turn
        return None
    shapes = [shapes] if op.schema.single else shapes or ()
    return [shape.dims if type(shape) is Outline else as_shape(shape)._dims for shape in shapes]


def _outline(tensor: Tensor) -> Tensor:
    if type(tensor) is not PendingTensor or tensor.dtype is dtypes.resource:
        return tensor
    return tensor if tensor._data.is_done else _Outline(tensor)


def _launching_line() -> tuple[str, int]:
    frame = sys._getframe(2)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _located(error: BaseException, op: Op, filename: str, line: int) -> BaseException:
    import linecache

    text = f"The op {op.name} was launched at {filename}:{line}"
    if source := linecache.getline(filename, line).strip():
        text += f": {source}"
    if isinstance(error, errors.OpError):
        return errors.reworded(error, f"{error.message}\n{text}")
    error.add_note(text)
    return error


def _fresh(error: BaseException) -> BaseException:
    """Raising one exception again and again would pile up its traceback, and all it refers to."""
    return copy.copy(error) if isinstance(error, errors.OpError) else error.with_traceback(None)


def tensor_status(tensor: Tensor) -> BaseException | None:
    """Waits for a tensor, and returns the error that poisoned it, or None if it has a value."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"tensor_status takes a tensor, not a {type(tensor).__name__}.")
    if type(tensor) is PendingTensor:
        tensor._data.wait()
        return tensor._data.error or tensor_status(tensor._settled())
    try:
        if isinstance(tensor, DeviceTensor):
            tensor._device.wait(tensor)
    except Exception as error:
        return error
    return None


def _current() -> Any:
    return current_placement().executor


def async_wait() -> None:
    """Waits for this thread's executor and remote tasks. An error is raised once, and cleared."""
    deferral.flush()
    if (executor := _current()) is not None:
        try:
            executor.wait()
        finally:
            executor.clear_error()
    for device in current_placement().context.devices:
        device.wait()


def sync_devices() -> None:
    """Waits for all the ops that have been issued, as one must before reading a clock."""
    async_wait()


def async_clear_error() -> None:
    """Lets this thread's ops run again after one has failed."""
    if (executor := _current()) is not None:
        executor.clear_error()


@contextlib.contextmanager
def async_scope() -> Iterator[None]:
    """Runs a block's ops asynchronously, and waits for them at its end, where errors are raised."""
    with _current() or Executor() as executor:
        try:
            yield
        except Exception:
            with contextlib.suppress(Exception):  # the block's own error comes first
                async_wait()
            raise
        except BaseException:
            executor.cancel()
            raise
        async_wait()
