"""Devices in other processes, on Dask's workers. Dask is imported on first use.

A client's `device` queues instructions in a `stream`, and a `task` on the worker carries them out.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tapeflow._distribute.remote.cluster import Cluster


def connect(
    jobs: Mapping[str, int],
    *,
    address: str | None = None,
    security: Any = None,
    timeout: float = 60,
    keep_alive: float = 60,
) -> Cluster:
    """Gives the current context a device on each task, until the cluster is left or closed.

    Args:
        jobs: how many tasks each job has, such as `{"worker": 2, "ps": 1}`.
        address: a Dask scheduler's. Without it, a cluster is started on loopback.
        security: a `distributed.Security`. By default, Dask's configuration decides on TLS.
        timeout: the seconds that connecting, or replacing a task, may take.
        keep_alive: after this many seconds of silence, a task releases what the client held, and
            the client takes a task for dead.
    """
    from tapeflow._distribute.remote.cluster import Cluster

    return Cluster(jobs, address, security, timeout, keep_alive)
