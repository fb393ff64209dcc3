"""Joining the job that `mpiexec` started.

MPI waits for ever for a rank that ended before it joined, and mpiexec does not notice that.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

_LAUNCHERS_SET = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
# MPICH's launchers, each with the variable that says how many ranks it started on this host.
_PARENTS = {"hydra_pmi_proxy": "MPI_LOCALNRANKS", "mpiexec.gforker": "PMI_SIZE"}
_LOOK_EVERY = 1.0  # seconds


def was_launched() -> bool:
    return any(name in os.environ for name in _LAUNCHERS_SET)


def started_mpi(timeout: float) -> Any:
    """Returns mpi4py's `MPI` once all ranks have come, or else ends the process."""
    try:
        import mpi4py
    except ImportError:
        raise ImportError("Several workers need MPI: pip install 'tapeflow[mpi]'") from None
    mpi4py.rc(initialize=False, finalize=True)
    from mpi4py import MPI

    if not MPI.Is_initialized():
        joined, level = threading.Event(), ctypes.c_int()
        threading.Thread(target=_watch, args=(joined, timeout), daemon=True).start()
        try:
            # mpi4py's own call would hold the GIL, and so stop the watcher.
            start = ctypes.CDLL(MPI.__file__).MPI_Init_thread
            start(None, None, MPI.THREAD_MULTIPLE, ctypes.byref(level))
        finally:
            joined.set()
    return MPI


def _watch(joined: threading.Event, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not joined.wait(_LOOK_EVERY):
        if _has_lost_a_neighbour():
            cause = "A worker ended before it made its MultiWorkerMirroredStrategy."
        elif time.monotonic() > deadline:
            cause = (
                f"Not all workers made their MultiWorkerMirroredStrategy within {timeout} "
                "seconds. The limit is CommunicationOptions.timeout_seconds."
            )
        else:
            continue
        sys.stderr.write(f"The job cannot start. {cause}\n")
        sys.stderr.flush()
        os._exit(1)


def _has_lost_a_neighbour() -> bool:
    """Says whether a rank on this host has ended, as far as Linux can tell."""
    parent = Path(f"/proc/{os.getppid()}/task/{os.getppid()}")
    try:
        started = int(os.environ[_PARENTS[(parent / "comm").read_text().strip()]])
        children = (parent / "children").read_text().split()
        return sum(Path(f"/proc/{child}/exe").exists() for child in children) < started
    except (OSError, KeyError):
        return False
