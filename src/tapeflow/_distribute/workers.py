"""`MultiWorkerMirroredStrategy`: a replica in each process that `mpiexec` started."""

from __future__ import annotations

from typing import Any

from tapeflow._core.outline import Outline
from tapeflow._core.tensor import Array, Tensor
from tapeflow._data import handles
from tapeflow._devices.config import list_logical_devices
from tapeflow._devices.scopes import resolve_device
from tapeflow._distribute import launch, ranks
from tapeflow._distribute.extended import Options, StrategyExtended
from tapeflow._distribute.options import CommunicationImplementation, CommunicationOptions, ReduceOp
from tapeflow._distribute.resolvers import (
    ClusterResolver,
    ClusterSpec,
    SimpleClusterResolver,
    TFConfigClusterResolver,
)
from tapeflow._distribute.strategy import Strategy
from tapeflow._ops.indexed_slices import IndexedSlices


class _WorkersExtended(StrategyExtended):
    """In a graph, a collective is one op that runs on the host, between native segments."""

    experimental_between_graph = True

    def __init__(
        self, strategy: Strategy, device: Any, world: ranks.Ranks, options: CommunicationOptions
    ) -> None:
        self._world, self._options = world, options
        self._worker, self._workers = world.rank, world.size
        self.should_checkpoint = self.should_save_summary = world.rank == 0
        super().__init__(strategy, [device])

    def _sum_over_workers(self, values: list[Any], op: ReduceOp, options: Options) -> list[Any]:
        world, merged, purpose = self._world, self._options.merge(options), op.name
        dense = [value for value in values if not isinstance(value, IndexedSlices)]
        if len(dense) < len(values):  # the workers must agree on which ones are sparse
            purpose += (
                f" (sparse at {[n for n, x in enumerate(values) if type(x) is IndexedSlices]})"
            )

        def all_reduce(arrays: list[Array]) -> list[Array]:
            return world.sum(arrays, purpose, merged)

        def joined(slices: IndexedSlices) -> IndexedSlices:
            parts = (
                self._join_over_workers(x, 0, options) for x in (slices.values, slices.indices)
            )
            return IndexedSlices(next(parts), next(parts), slices.dense_shape)

        outlines = [Outline(tensor.dtype, tensor._dims) for tensor in dense]
        totals = iter(handles.call(all_reduce, outlines, handles.Argument(dense, list)))
        return [joined(x) if isinstance(x, IndexedSlices) else next(totals) for x in values]

    def _join_over_workers(self, value: Tensor, axis: int, options: Options) -> Tensor:
        def all_gather(array: Array) -> list[Array]:
            return [self._world.join(array, axis, self._options.merge(options))]

        dims = value._dims and tuple(
            None if index == axis % len(value._dims) else size
            for index, size in enumerate(value._dims)
        )
        return handles.call(all_gather, [Outline(value.dtype, dims)], value)[0]

    def _from_first_worker(self, value: Tensor) -> Tensor:
        def broadcast(array: Array) -> list[Array]:
            return [self._world.broadcast(array, self._options)]

        return handles.call(broadcast, [Outline(value.dtype, value._dims)], value)[0]


class MultiWorkerMirroredStrategy(Strategy):
    """A replica in each process of `mpiexec -n N python train.py`. Without mpiexec, just one."""

    def __init__(
        self,
        cluster_resolver: ClusterResolver | None = None,
        communication_options: CommunicationOptions | None = None,
    ) -> None:
        if not isinstance(communication_options, CommunicationOptions | None):
            raise ValueError(f"{communication_options!r} is not a CommunicationOptions.")
        self._resolver = cluster_resolver or TFConfigClusterResolver()
        timeout = communication_options.timeout_seconds if communication_options else None
        world = ranks.world(timeout) if launch.was_launched() else None
        _check_launch(self._resolver.cluster_spec(), world.size if world else 1)
        gpus = list_logical_devices("GPU")
        if world is None or world.size == 1:
            super().__init__(StrategyExtended(self, [resolve_device(gpus[0] if gpus else "CPU:0")]))
            return
        neighbours = world.hosts[: world.rank].count(world.hosts[world.rank])
        device = resolve_device(gpus[neighbours % len(gpus)] if gpus else "CPU:0")
        options = ranks.DEFAULTS.merge(communication_options)
        super().__init__(_WorkersExtended(self, device, world, options))
        cluster = ClusterSpec({"worker": world.hosts})
        self._resolver = SimpleClusterResolver(cluster, task_type="worker", task_id=world.rank)

    @property
    def cluster_resolver(self) -> ClusterResolver:
        """Its `task_id` is this process's rank."""
        return self._resolver


class OlderMultiWorkerMirroredStrategy(MultiWorkerMirroredStrategy):
    """The same strategy, with the arguments that it has in `tf.distribute.experimental`."""

    def __init__(
        self,
        communication: CommunicationImplementation = CommunicationImplementation.AUTO,
        cluster_resolver: ClusterResolver | None = None,
    ) -> None:
        super().__init__(cluster_resolver, CommunicationOptions(implementation=communication))


def _check_launch(cluster: ClusterSpec, processes: int) -> None:
    wanted = sum(cluster.num_tasks(job) for job in cluster.jobs if job in ("chief", "worker"))
    if wanted and wanted != processes:
        raise RuntimeError(
            f"TF_CONFIG or the cluster resolver lists {wanted} workers, but this job has "
            f"{processes}. tapeflow's workers are started by MPI and need no TF_CONFIG: "
            f"pip install 'tapeflow[mpi]', then run `mpiexec -n {wanted} python train.py` once. "
            "For several machines, add `-hosts first,second`."
        )
