"""Descriptions of a cluster, and of this process's task in it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any


class ClusterSpec:
    """The addresses of each job's tasks, given as a list or as a dict by index."""

    def __init__(self, cluster: Any) -> None:
        cluster = cluster.as_dict() if isinstance(cluster, ClusterSpec) else cluster
        if not isinstance(cluster, Mapping):
            raise TypeError(f"`cluster` must map jobs to their addresses, not be {cluster!r}.")
        self._jobs: dict[str, dict[int, str]] = {}
        for job, tasks in cluster.items():
            if not isinstance(tasks, (list, tuple, Mapping)):
                raise TypeError(f"The job {job!r} needs a list of addresses, not {tasks!r}.")
            self._jobs[job] = dict(tasks if isinstance(tasks, Mapping) else enumerate(tasks))

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        return {
            job: dict(tasks) if None in self.job_tasks(job) else self.job_tasks(job)
            for job, tasks in self._jobs.items()
        }

    def task_indices(self, job_name: str) -> list[int]:
        if job_name not in self._jobs:
            raise ValueError(f"There is no job {job_name!r}. The cluster has {self.jobs}.")
        return sorted(self._jobs[job_name])

    def num_tasks(self, job_name: str) -> int:
        return len(self.task_indices(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self.task_indices(job_name):
            raise ValueError(f"The job {job_name!r} has no task {task_index!r}.")
        return self._jobs[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """Returns the addresses by index, with None where there is no task."""
        count = max(self.task_indices(job_name), default=-1) + 1
        return [self._jobs[job_name].get(index) for index in range(count)]

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({self.as_dict()})"


class ClusterResolver:
    """Knows a cluster, and which of its tasks this process is."""

    task_type: str | None = None
    task_id: int | None = None

    def cluster_spec(self) -> ClusterSpec:
        raise NotImplementedError


class SimpleClusterResolver(ClusterResolver):
    """Holds what it is given."""

    def __init__(
        self,
        cluster_spec: ClusterSpec,
        master: str = "",
        task_type: str | None = None,
        task_id: int | None = None,
        environment: str = "",
        num_accelerators: Any = None,
        rpc_layer: str | None = None,
    ) -> None:
        self._spec, self._master = ClusterSpec(cluster_spec), master
        self.task_type, self.task_id, self._accelerators = task_type, task_id, num_accelerators
        self.environment, self.rpc_layer = environment, rpc_layer

    def cluster_spec(self) -> ClusterSpec:
        return self._spec

    def master(
        self, task_type: str | None = None, task_id: int | None = None, rpc_layer: str | None = None
    ) -> str:
        """Returns a task's address, or else the master's."""
        is_named = task_type is not None and task_id is not None
        address = self._spec.task_address(task_type, task_id) if is_named else self._master  # type: ignore[arg-type]
        scheme = rpc_layer or self.rpc_layer
        return f"{scheme}://{address}" if scheme and address else address

    def num_accelerators(self, *_: Any, **__: Any) -> dict[str, int]:
        return self._accelerators or {}


class TFConfigClusterResolver(SimpleClusterResolver):
    """Reads the environment variable TF_CONFIG."""

    def __init__(
        self,
        task_type: str | None = None,
        task_id: int | None = None,
        rpc_layer: str | None = None,
        environment: str | None = None,
    ) -> None:
        text = os.environ.get("TF_CONFIG") or "{}"
        try:
            config = json.loads(text)
            spec, task = ClusterSpec(config.get("cluster", {})), config.get("task", {})
            job = task_type or task.get("type")
            index = task.get("index") if task_id is None else task_id
            index = None if index is None else int(index)
            master = spec.task_address(job, index) if spec and job and index is not None else ""
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"TF_CONFIG does not describe a cluster: {error} ({text})") from None
        scheme = rpc_layer or config.get("rpc_layer")
        super().__init__(spec, master, job, index, environment or "", rpc_layer=scheme)
