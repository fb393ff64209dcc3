"""Timed stand-ins for the functions that do the work, in place only while a profile is taken.

Swapping them in, rather than testing a flag, is what makes the profiler free when it is off.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from tapeflow._compiler.executable import Executable
from tapeflow._compiler.program import Program
from tapeflow._compiler.stepping import run_in_steps
from tapeflow._core import kernels as numpy_kernels
from tapeflow._core.context import Placement, default_context
from tapeflow._core.state import thread
from tapeflow._devices.timeline import Mark, Timeline
from tapeflow._function.concrete import ConcreteFunction
from tapeflow._function.function import Function


@contextlib.contextmanager
def _replaced(owner: Any, attribute: str, value: Any) -> Iterator[None]:
    original = getattr(owner, attribute)
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, original)


def _timing(
    timeline: Timeline, owner: Any, attribute: str, kind: str, name_of: Callable[[Any], str]
) -> contextlib.AbstractContextManager[None]:
    """Times a function's calls, which are named after their first argument."""
    original = getattr(owner, attribute)

    def probe(first: Any, *others: Any) -> Any:
        return timeline.timed(kind, name_of(first), original, first, *others)

    return _replaced(owner, attribute, probe)


@contextlib.contextmanager
def _off_the_fast_paths() -> Iterator[None]:
    """Gives threads a placement where they would have none, so that ops take the general path."""
    # The default for all threads, and this thread's own choice if it is in a scope.
    holders: list[Any] = [type(thread), thread]
    try:
        with _replaced(Placement, "as_target", lambda placement: placement):
            for holder in holders:
                if holder.target is None:
                    holder.target = default_context.unplaced
            yield
    finally:
        for holder in holders:
            if isinstance(vars(holder).get("target"), Placement):
                holder.target = holder.target.as_target()


@contextlib.contextmanager
def functions(timeline: Timeline) -> Iterator[None]:
    with (
        _off_the_fast_paths(),
        _timing(timeline, ConcreteFunction, "_call_flat", "function", lambda f: f.graph.name),
        _timing(timeline, Function, "_trace", "tracing", lambda f: f"trace {f.name}"),
        _timing(timeline, Executable, "_advance", "compiling", lambda _: "plan and compile"),
    ):
        yield


@contextlib.contextmanager
def kernels(timeline: Timeline) -> Iterator[None]:
    timed = functools.partial(timeline.timed, "native")
    with (
        _timing(timeline, numpy_kernels, "_compute", "numpy", lambda op: op.name),
        _replaced(Program, "_run", lambda program, arrays: run_in_steps(program, arrays, timed)),
    ):
        yield


@contextlib.contextmanager
def python_calls(timeline: Timeline) -> Iterator[None]:
    """Times the Python functions that are not ours, in this thread and those that start later."""
    marks: dict[FrameType, Mark] = {}
    is_over = False

    def hook(frame: FrameType, event: str, _: Any) -> None:
        if is_over:
            sys.setprofile(own if threading.current_thread() is starter else shared)
        elif event == "call" and not frame.f_globals.get("__name__", "").startswith("tapeflow."):
            marks[frame] = timeline.begin()
        elif event == "return" and (mark := marks.pop(frame, None)):
            timeline.end(mark, "python", frame.f_code.co_qualname)

    starter, own, shared = threading.current_thread(), sys.getprofile(), threading.getprofile()
    threading.setprofile(hook)
    sys.setprofile(hook)
    try:
        yield
    finally:
        is_over = True  # a thread can remove only its own hook, and does so at its next call
        threading.setprofile(shared)
        marks.clear()
