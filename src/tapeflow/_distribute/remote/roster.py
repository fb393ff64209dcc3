"""Functions that run in the Dask scheduler, where all of a cluster's clients can agree."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any


def claim(wanted: Mapping[str, str], dask_scheduler: Any) -> dict[str, tuple[str, str]] | None:
    """Returns each task's worker, by address and name, or None while there are too few.

    A task keeps its worker for as long as that lives. Otherwise it takes a free one: that of the
    name in `wanted` if possible.
    """
    names = {address: str(worker.name) for address, worker in dask_scheduler.workers.items()}
    earlier = vars(dask_scheduler).get("tapeflow_tasks", {})
    tasks = {task: address for task, address in earlier.items() if address in names}
    free = {names[address]: address for address in sorted(names.keys() - tasks.values())}
    missing = [task for task in wanted if task not in tasks]
    if len(free) < len(missing):
        return None
    for task in sorted(missing, key=lambda task: wanted[task] not in free):
        tasks[task] = free.pop(wanted[task] if wanted[task] in free else next(iter(free)))
    dask_scheduler.tapeflow_tasks = tasks
    return {task: (tasks[task], names[tasks[task]]) for task in wanted}


class _Barrier:
    def __init__(self, count: int) -> None:
        self.count, self.arrived, self.opened = count, 0, asyncio.Event()


async def meet(name: str, count: int, timeout: float, dask_scheduler: Any) -> tuple[int, int]:
    """Returns how many clients came, and how many the first of them expected."""
    barriers = vars(dask_scheduler).setdefault("tapeflow_barriers", {})
    barrier = barriers.setdefault(name, _Barrier(count))
    if barrier.count != count:
        return barrier.arrived, barrier.count
    barrier.arrived += 1
    if barrier.arrived == count:
        barriers.pop(name).opened.set()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(barrier.opened.wait(), timeout)
    arrived = barrier.arrived
    if not barrier.opened.is_set():
        barrier.arrived -= 1
        if not barrier.arrived:
            del barriers[name]
    return arrived, count
