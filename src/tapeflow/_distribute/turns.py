"""Runs a function for each replica, so that all can stop in the middle and meet.

Each has a thread, but only one runs at a time. So they can write to one graph, and Python's side
effects come in the order of the replicas.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import names
from tapeflow._core.state import inside_function, thread
from tapeflow._formats import summary_writers

# Is given what each replica brought, and returns an answer for each.
Meeting = Callable[[list[Any]], Sequence[Any]]


class _Abandoned(BaseException):
    """Unwinds a replica that was waiting when another failed."""


class _Replica(threading.Thread):
    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(name="tapeflow replica", daemon=True)
        self._call, self._name_scope = call, names.current_scope()
        self._summaries = vars(summary_writers._chosen).copy()
        recorders = tuple(recorder for recorder in thread.recorders if recorder.enters_traces)
        self._state = {**vars(thread), "recorders": recorders}
        self._graph = thread.target if inside_function() else None
        self._may_run, self._has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        self.meeting: Meeting | None = None  # what it is waiting for
        self.value: Any = None  # what it brought to a meeting, then the answer, at last its result
        self.error: BaseException | None = None
        self.is_abandoned = False

    def run(self) -> None:
        vars(thread).update(self._state)
        vars(summary_writers._chosen).update(self._summaries)
        try:
            with names.name_scope(self._name_scope):
                self.value = self._call()
        except BaseException as error:
            self.error = error
        self._has_stopped.release()

    def take_turn(self) -> None:
        """Lets the replica run until it ends or waits for the others."""
        if self.ident is None:
            self.start()
        else:
            self._may_run.release()
        self._has_stopped.acquire()
        if self.error is not None:
            raise self.error

    def wait_for(self, meeting: Meeting, value: Any) -> Any:
        if inside_function() and thread.target is not self._graph:
            raise RuntimeError(
                "Replicas cannot meet inside a tf.function, branch or loop that began within "
                "`strategy.run`, as `merge_call`, `all_reduce` and updates of mirrored variables "
                "need to. Put the tf.function or the control flow around `strategy.run`."
            )
        if not self.is_abandoned:
            self.meeting, self.value = meeting, value
            self._has_stopped.release()
            self._may_run.acquire()
            self.meeting = None
        if self.is_abandoned:
            raise _Abandoned
        return self.value

    def abandon(self) -> None:
        self.is_abandoned = True
        self._may_run.release()
        if self.meeting is not None:
            self.join()


def run_in_turns(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Returns each call's result. Meetings are held on the calling thread."""
    replicas = list(map(_Replica, calls))
    try:
        while True:
            for replica in replicas:
                replica.take_turn()
            values = [replica.value for replica in replicas]
            meetings = [replica.meeting for replica in replicas if replica.meeting]
            if not meetings:
                return values
            kinds = [getattr(replica.meeting, "__name__", "the end") for replica in replicas]
            if len(set(kinds)) > 1:
                raise RuntimeError(
                    f"All replicas must meet at the same points, but they came to {kinds}."
                )
            for replica, answer in zip(replicas, meetings[0](values)):
                replica.value = answer
    finally:
        for replica in replicas:
            replica.abandon()


def wait_for(meeting: Meeting, value: Any) -> Any:
    """Brings a value to a meeting of the replicas, and returns this one's answer."""
    replica = threading.current_thread()
    assert isinstance(replica, _Replica)
    return replica.wait_for(meeting, value)
