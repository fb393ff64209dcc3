"""`tf.train.Coordinator`."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tapeflow._core import errors

_POLL_SECONDS = 0.05


class Coordinator:
    """Lets threads stop together, and carries the first failure to the one that joins them."""

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        clean = clean_stop_exception_types
        self._clean = (errors.OutOfRangeError,) if clean is None else tuple(clean)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._threads: set[threading.Thread] = set()
        self._failure: BaseException | None = None
        self._joined = False

    @property
    def joined(self) -> bool:
        return self._joined

    def request_stop(self, ex: Any = None) -> None:
        """Asks all to stop. `ex` is the exception that is the reason, or `sys.exc_info()`."""
        failure = ex[1] if isinstance(ex, tuple) else ex
        if isinstance(failure, self._clean):
            failure = None
        with self._lock:
            if self._joined and failure is not None:
                raise failure  # nobody is left to report it
            if not self._stop.is_set():
                self._failure = failure
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined, self._failure = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            self.request_stop(failure)

    def raise_requested_exception(self) -> None:
        if (failure := self._failure) is not None:
            raise failure

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these threads and the registered ones, and raises the reason for stopping."""
        with self._lock:
            waiting = self._threads.union(threads or ())
        while any(x.is_alive() for x in waiting) and not self.wait_for_stop(_POLL_SECONDS):
            pass
        deadline = time.monotonic() + stop_grace_period_secs
        for thread in filter(threading.Thread.is_alive, waiting):
            thread.join(max(0, deadline - time.monotonic()))
        with self._lock:
            self._joined, self._threads = True, set()
        self.raise_requested_exception()
        if (late := [x.name for x in waiting if x.is_alive()]) and not ignore_live_threads:
            raise RuntimeError(f"The coordinator has stopped, but these threads still run: {late}.")
