"""What a replica's function can ask of the other replicas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._autodiff.custom import custom_gradient
from tapeflow._core import nest
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.state import inside_function, thread
from tapeflow._core.tensor import Tensor
from tapeflow._distribute import roles, turns
from tapeflow._distribute.options import CommunicationOptions, ReduceOp, as_reduce_op
from tapeflow._distribute.values import regroup, select
from tapeflow._ops import creation, gathering, joining, reductions, reshaping, sizes
from tapeflow._ops.indexed_slices import IndexedSlices

if TYPE_CHECKING:
    from tapeflow._distribute.strategy import Strategy


class ReplicaContext:
    """One replica's view of its strategy. All replicas must make the same calls, in one order."""

    def __init__(self, strategy: Strategy, replica_id_in_sync_group: int) -> None:
        self._strategy, self._id = strategy, replica_id_in_sync_group

    @property
    def strategy(self) -> Strategy:
        return self._strategy

    @property
    def num_replicas_in_sync(self) -> int:
        return self._strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Any:
        """This replica's number among those of all workers."""
        return self._id if self._strategy is roles.default_strategy() else constant(self._id)

    @property
    def devices(self) -> tuple[str, ...]:
        extended = self._strategy.extended
        return (extended.worker_devices[self._id - extended._first_id],)

    def _require_current(self) -> None:
        if roles.get_replica_context() is not self:
            raise RuntimeError("A replica context can be used only by its replica, inside `run`.")

    def _meet(self, meeting: turns.Meeting, value: Any) -> Any:
        if len(self._strategy.extended._devices) > 1:
            self._require_current()
            return turns.wait_for(meeting, value)
        with roles.playing(roles.Role(self._strategy)):
            return meeting([value])[0]

    def merge_call(
        self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        """Waits for the other replicas, and calls `merge_fn(strategy, *args, **kwargs)` once.

        Arguments that differ reach it as PerReplica values. Returns this replica's part of its
        result.
        """

        def merge_call(brought: list[Any]) -> list[Any]:
            all_args, all_kwargs = regroup(brought)
            result = roles.staged(merge_fn)(self._strategy, *all_args, **all_kwargs)
            return [select(index, result) for index in range(len(brought))]

        self._require_current()
        return self._meet(merge_call, (tuple(args), kwargs or {}))

    def all_reduce(
        self, reduce_op: Any, value: Any, options: CommunicationOptions | None = None
    ) -> Any:
        """Returns the "SUM" or "MEAN" of all replicas' values, for each tensor in a nest.

        It is differentiable. Between workers, one call with many tensors costs far less than many.
        """
        self._require_current()
        op = as_reduce_op(reduce_op)
        leaves = [x if isinstance(x, IndexedSlices) else as_tensor(x) for x in nest.flatten(value)]

        def all_reduce(brought: list[Any]) -> list[Any]:
            if len({(own_op, len(own)) for own_op, own in brought}) > 1:
                found = ", ".join(f"{own_op.name} of {len(own)}" for own_op, own in brought)
                raise ValueError(f"all_reduce: the replicas ask for different things: {found}.")
            columns = list(zip(*(own for _, own in brought)))
            return [self._strategy.extended._reduce(op, columns, options)] * len(brought)

        def forward(*tensors: Any) -> list[Any]:
            return self._own_copies(self._meet(all_reduce, (op, tensors)))

        def backward(*grads: Any) -> list[Any]:
            return forward(*map(as_tensor, grads))

        is_dense = all(isinstance(leaf, Tensor) for leaf in leaves)
        if leaves and is_dense and self._needs_gradient_rule():
            results = custom_gradient(lambda *xs: (forward(*xs), backward))(*leaves)
        else:
            results = forward(*leaves)
        return nest.pack_sequence_as(value, results)

    def all_gather(self, value: Any, axis: int, options: CommunicationOptions | None = None) -> Any:
        """Joins all replicas' values along `axis`, for each tensor in a nest. Differentiable."""
        self._require_current()
        extended = self._strategy.extended

        def all_gather(brought: list[Any]) -> list[Any]:
            return [extended._gather([own for own, _ in brought], brought[0][1], options)] * len(
                brought
            )

        def joined(tensor: Tensor, along: int = axis) -> Tensor:
            return self._own_copies([self._meet(all_gather, (tensor, along))])[0]

        def with_gradient(tensor: Tensor) -> tuple[Tensor, Callable[[Any], Tensor]]:
            def backward(grad: Any) -> Tensor:
                length = sizes.shape(tensor)[axis]
                start = reductions.reduce_sum(joined(joining.stack([length]), 0)[: self._id])
                total = self.all_reduce(ReduceOp.SUM, as_tensor(grad), options)
                return gathering.gather(total, creation.range(start, start + length), axis=axis)

            return joined(tensor), backward

        gather = custom_gradient(with_gradient) if self._needs_gradient_rule() else joined
        return nest.map_structure(lambda leaf: gather(as_tensor(leaf)), value)

    def _needs_gradient_rule(self) -> bool:
        """A replica's tape misses the others' ops, and a later one those of other workers."""
        spans_workers = self._strategy.extended._in_multi_worker_mode()
        may_be_taped = bool(thread.recorders) or (spans_workers and inside_function())
        return may_be_taped and self.num_replicas_in_sync > 1

    def _own_copies(self, results: list[Any]) -> list[Any]:
        if len(self._strategy.extended._devices) == 1:
            return results
        return nest.map_structure(
            lambda x: x if x is None else reshaping.identity(x), results, expand_composites=True
        )
