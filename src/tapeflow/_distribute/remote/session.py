"""What one client holds on a task, and the instructions by which it uses that.

An instruction is a tuple of a method's name and its arguments. The client chooses the numbers that
values are kept under. An operand is such a number, or a packed tensor.
"""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._compiler.executable import Executable
from tapeflow._core import cancellation, errors, seeds
from tapeflow._core.kernels import run_kernel
from tapeflow._core.outline import outline_of
from tapeflow._core.tensor import EagerTensor
from tapeflow._distribute.remote import wire
from tapeflow._ops import resources

Origin = tuple[str, int]  # the file and line that launched an op
_QUESTIONS = ("read", "describe", "wait")


class Session:
    """A failed op leaves its error in place of its outputs, and so do the ops that read those.

    A stateful op may have no output that is ever read. So its failure also stops later stateful
    ops, until it has been the answer to a question.
    """

    def __init__(self, task_name: str) -> None:
        self._task_name = task_name
        self.values: dict[int, Any] = {}
        self._failure: Exception | None = None
        self._unheard: Exception | None = None  # the first failure that no answer has told
        self.cancelled = threading.Event()

    def carry_out(self, batch: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Returns the answers to the questions among the instructions. An error is an answer."""
        answers = []
        with cancellation.taking_part((cancellation.Participation(self.cancelled),)):
            for method, *arguments in batch:
                if self.cancelled.is_set():
                    break
                if method in _QUESTIONS:
                    answers.append(self._answer(getattr(self, method), *arguments))
                elif method == "pause":  # as "wait", but a failure is left for a later question
                    answers.append(None)
                else:
                    getattr(self, method)(*arguments)
        return answers

    def _answer(self, question: Callable[..., Any], *numbers: int) -> Any:
        values = [self.values[number] for number in numbers]
        error = _first_error(values) or self._failure or (None if values else self._unheard)
        if error is self._failure:
            self._failure = None
        if error is self._unheard:
            self._unheard = None
        try:
            return error or question(*values)
        except Exception as refusal:
            return _portable(refusal, f"The tensor is on {self._task_name}.")

    def read(self, *tensors: EagerTensor) -> list[Any]:
        return [wire.packed_tensor(tensor) for tensor in tensors]

    def describe(self, tensor: EagerTensor) -> Any:
        return outline_of(tensor)

    def wait(self) -> None:
        """Is answered once all before it is done, with a failure that is still unheard of."""

    def free(self, number: int) -> None:
        self.values.pop(number, None)

    def put(self, number: int, operand: Any) -> None:
        self.values[number] = self._operand(operand)

    def rewind(self) -> None:
        seeds.set_seed(None)

    def define(self, number: int, pickled: bytes) -> None:
        try:
            self.values[number] = Executable(*pickle.loads(pickled))
        except Exception as error:
            self.values[number] = _portable(error, f"A function was sent to {self._task_name}.")

    def run(self, op: tuple[str, str], attrs: bytes | None, *launch: Any) -> None:
        def compute(inputs: list[EagerTensor]) -> Sequence[EagerTensor]:
            return run_kernel(wire.find_op(*op), inputs, pickle.loads(attrs) if attrs else {})

        self._launch(op[0], compute, *launch)

    def call(self, *launch: Any) -> None:
        """The first operand is the function."""
        self._launch("A function", lambda inputs: inputs[0](inputs[1:]), *launch)

    def initialize(self, *launch: Any) -> None:
        """Assigns a variable unless some client has done so already."""

        def compute(inputs: list[EagerTensor]) -> Sequence[EagerTensor]:
            cell = inputs[0]._array.item()
            with cell.lock:
                return () if cell.has_value else run_kernel(resources.assign_op, inputs, {})

        self._launch("A variable's initializer", compute, *launch)

    def _launch(
        self,
        label: str,
        compute: Callable[[list[Any]], Sequence[Any]],
        operands: Sequence[Any],
        numbers: Sequence[int],
        is_stateful: bool,
        origin: Origin,
    ) -> None:
        try:
            inputs = list(map(self._operand, operands))
            error = (self._failure if is_stateful else None) or _first_error(inputs)
            if error is None:
                self.values.update(zip(numbers, compute(inputs)))
                return
        except Exception as raised:
            place = f"{label} ran on {self._task_name}, launched at {origin[0]}:{origin[1]}."
            error = _portable(raised, place)
            self._unheard = self._unheard or error
        self.values.update(dict.fromkeys(numbers, error))
        if is_stateful:
            self._failure = error

    def _operand(self, operand: Any) -> Any:
        if type(operand) is int:
            return self.values[operand]
        return wire.unpacked_tensor(operand)


def _first_error(values: Sequence[Any]) -> Exception | None:
    for value in values:
        if isinstance(value, Exception):
            return value
    return None


def _portable(error: Exception, place: str) -> Exception:
    """Returns an error that any client can unpickle, and that keeps no frames alive."""
    if isinstance(error, errors.OpError):
        return errors.reworded(error, f"{error.message}\n{place}")
    if type(error) in (ValueError, TypeError, RuntimeError, NotImplementedError):
        return type(error)(f"{error}\n{place}")
    kind = errors.ResourceExhaustedError if isinstance(error, MemoryError) else errors.UnknownError
    return kind(None, None, f"{type(error).__name__}: {error}\n{place}")
