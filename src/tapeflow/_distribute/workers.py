"""`MultiWorkerMirroredStrategy`: a replica in each process that `mpiexec` started."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core.dtypes import DType
from tapeflow._core.outline import Outline
from tapeflow._core.state import inside_function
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
from tapeflow._ops import joining, reshaping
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
        def joined(slices: IndexedSlices) -> IndexedSlices:
            rows = self._join_over_workers(slices.values, 0, options)
            indices = self._join_over_workers(slices.indices, 0, options)
            return IndexedSlices(rows, indices, slices.dense_shape)

        sparse = [index for index, value in enumerate(values) if isinstance(value, IndexedSlices)]
        purpose = f"{op.name} (sparse at {sparse})" if sparse else op.name
        dense = [value for value in values if not isinstance(value, IndexedSlices)]
        can_pack = inside_function() and all(x.shape.is_fully_defined() for x in dense)
        add = self._sum_packed if can_pack and len(dense) > 1 else self._sum_each
        totals = iter(add(dense, purpose, self._options.merge(options)))
        return [joined(x) if isinstance(x, IndexedSlices) else next(totals) for x in values]

    def _sum_each(
        self, tensors: list[Tensor], purpose: str, options: CommunicationOptions
    ) -> Sequence[Tensor]:
        def all_reduce(arrays: list[Array]) -> list[Array]:
            intent = ranks.sum_intent(purpose, ranks.specs_of(arrays), options.bytes_per_pack)
            return self._world.sum(arrays, intent, options)

        return _on_host(all_reduce, tensors)

    def _sum_packed(
        self, tensors: list[Tensor], purpose: str, options: CommunicationOptions
    ) -> Sequence[Tensor]:
        """Packs and unpacks in the graph, so that native code does it and Python sees one array.

        The messages are those of `_sum_each`, which a worker that knows fewer shapes may be at.
        """
        groups: dict[DType, list[int]] = {}
        for index, tensor in enumerate(tensors):
            groups.setdefault(tensor.dtype, []).append(index)
        packs = [
            joining.concat([reshaping.reshape(tensors[index], [-1]) for index in group], 0)
            for group in groups.values()
        ]
        specs = tuple((tensor.dtype._numpy, tensor._dims) for tensor in tensors)
        intent = ranks.sum_intent(purpose, specs, options.bytes_per_pack)

        def all_reduce(arrays: list[Array]) -> list[Array]:
            return self._world.sum(arrays, intent, options)

        sums, totals = _on_host(all_reduce, packs), list(tensors)
        for group, pack in zip(groups.values(), sums):
            lengths = [tensors[index].shape.num_elements() for index in group]
            for index, part in zip(group, joining.split(pack, lengths)):
                totals[index] = reshaping.reshape(part, tensors[index].shape)
        return totals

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


def _on_host(function: Callable[..., list[Array]], tensors: list[Tensor]) -> Sequence[Tensor]:
    outlines = [Outline(tensor.dtype, tensor._dims) for tensor in tensors]
    return handles.call(function, outlines, handles.Argument(tensors, list))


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
