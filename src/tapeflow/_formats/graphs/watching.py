"""What RunOptions can ask of a run: a deadline, and the time that each node takes."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tapeflow._compiler.locks import compile_lock
from tapeflow._core import errors
from tapeflow._core.tensor import HOST_NAME, Tensor
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import Node, port_named
from tapeflow._formats.importing.program import Program
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import tensor_of
from tapeflow._protos.messages import Message

Result = TypeVar("Result")


class _Overdue(BaseException):
    """Interrupts a run as Ctrl-C would, which native loops look out for."""


def _interrupt(thread: int) -> None:
    """It is never withdrawn, which would leave Python 3.11 checking for it for ever."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Overdue))


def within(milliseconds: int, run: Callable[[], Result]) -> Result:
    """Returns what `run` does, or raises DeadlineExceededError. Compiling restarts the clock."""
    if milliseconds <= 0:
        return run()
    runner, done, deciding = threading.get_ident(), threading.Event(), threading.Lock()

    def watch() -> None:
        while not done.wait(milliseconds / 1000):
            was_compiling = not compile_lock.acquire(blocking=False)
            if was_compiling:
                compile_lock.acquire()
            with deciding:
                compile_lock.release()
                if not was_compiling and not done.is_set():
                    return _interrupt(runner)

    try:
        try:
            threading.Thread(target=watch, name="tapeflow-deadline", daemon=True).start()
            return run()
        finally:
            with deciding:
                done.set()  # an interruption that is on its way arrives in this call
    except _Overdue:
        message = f"The run did not finish within its timeout of {milliseconds} ms."
        raise errors.DeadlineExceededError(None, None, message) from None


def add_timing(stats: Message, name: str, label: str, start: int, spent: int, thread: int) -> None:
    """Adds a node to a DeviceStepStats. The times are in nanoseconds."""
    stats.node_stats.add(
        node_name=name,
        timeline_label=label,
        thread_id=thread,
        all_start_micros=start // 1000,
        op_end_rel_micros=spent // 1000,
        all_end_rel_micros=spent // 1000,
        all_start_nanos=start,
        op_end_rel_nanos=spent,
        all_end_rel_nanos=spent,
    )


class _TimingScope(Scope):
    stats: Message

    def _execute(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        start, clock = time.time_ns(), time.perf_counter_ns()
        outputs = super()._execute(node, inputs)
        spent = time.perf_counter_ns() - clock
        sources = ", ".join(str(port).removesuffix(":0") for port in node.inputs)
        label = f"{node.name} = {node.op}({sources})"
        add_timing(self.stats, node.name, label, start, spent, threading.get_native_id())
        return outputs


def timed(
    program: Program,
    feeds: Mapping[str, Tensor],
    fetches: Sequence[str],
    targets: Sequence[str],
    step_stats: Message,
) -> list[Tensor]:
    """Runs the nodes one at a time, since compiled code does not keep them apart."""
    fed = {port_named(name): tensor for name, tensor in feeds.items()}
    ports = list(map(port_named, fetches))
    program._require_ops("The graph", schedule.needed(program.nodes, fed, ports, targets).values())
    scope = _TimingScope(program, "", fed)
    scope.stats = step_stats.dev_stats.add(device=HOST_NAME)
    return list(map(tensor_of, scope.run(schedule.plan(program.nodes, fed, ports, targets))))
