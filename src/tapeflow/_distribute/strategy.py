"""`tf.distribute.Strategy`: the methods that programs call."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.conversion import as_tensor
from tapeflow._core.settings import settings
from tapeflow._distribute import roles
from tapeflow._distribute.extended import StrategyExtended
from tapeflow._distribute.options import (
    InputOptions,
    ReduceOp,
    RunOptions,
    ValueContext,
    as_reduce_op,
)
from tapeflow._distribute.values import DistributedValues, PerReplica, select
from tapeflow._function.function import Function, _Method
from tapeflow._ops import casting, reductions, sizes


class Strategy:
    """Runs one function on several replicas, each with its own part of the data."""

    def __init__(self, extended: StrategyExtended) -> None:
        self._extended = extended
        self._whole_steps: weakref.WeakKeyDictionary[Function, Function]
        self._whole_steps = weakref.WeakKeyDictionary()

    @property
    def extended(self) -> StrategyExtended:
        return self._extended

    @property
    def num_replicas_in_sync(self) -> int:
        """The number of replicas on all workers together."""
        return self._extended._num_replicas_in_sync

    @property
    def cluster_resolver(self) -> Any:
        """Says which worker this is, for a strategy that has workers."""
        return None

    def scope(self) -> contextlib.AbstractContextManager[None]:
        """Makes this the current strategy in a block, whose new variables it distributes."""
        return self._extended._scope()

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Any = None,
        options: RunOptions | None = None,
    ) -> Any:
        """Calls `fn` on each replica with its part of the arguments, and groups the results."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"`args` must be a list or a tuple, not {args!r}.")
        is_traced = isinstance(fn, (Function, _Method)) and not settings.run_functions_eagerly
        if is_traced and len(self._extended._devices) > 1:
            self._extended._require_coordinator("run")
            return self._whole_step(getattr(fn, "_function", fn))(tuple(args), kwargs)
        return self._extended.call_for_each_replica(fn, args, kwargs)

    def _whole_step(self, function: Any) -> Function:
        """Replicas can meet only in a graph that they share, so one trace holds them all."""
        if function not in self._whole_steps:
            reference = weakref.ref(function)

            def step(args: Any, kwargs: Any) -> Any:
                traceable = reference()._traceable()  # type: ignore[union-attr]
                return self._extended.call_for_each_replica(traceable, args, kwargs)

            step.__name__ = function.name
            self._whole_steps[function] = Function(step, None, *function._options[1:])
        return self._whole_steps[function]

    def reduce(self, reduce_op: Any, value: Any, axis: Any) -> Any:
        """Returns the "SUM" or "MEAN" over the replicas, and over `axis` too unless it is None."""
        extended, op = self._extended, as_reduce_op(reduce_op)
        extended._require_coordinator("reduce")
        leaves = nest.flatten(value)
        if axis is None:
            return nest.pack_sequence_as(value, extended._reduce_values(op, leaves, None))
        columns = [list(map(as_tensor, extended._column(leaf))) for leaf in leaves]
        if extended._in_multi_worker_mode():  # Keras reduces its scalar metrics along axis 0
            columns = [[x[None] if x.shape.rank == 0 else x for x in own] for own in columns]
        sums = [[_summed(part, axis) for part in column] for column in columns]
        if op is ReduceOp.SUM:
            return nest.pack_sequence_as(value, extended._reduce(op, sums, None))
        counts = [[_count(part, axis) for part in column] for column in columns]
        totals = extended._reduce(ReduceOp.SUM, sums + counts, None)
        pairs = zip(totals, totals[len(leaves) :])
        return nest.pack_sequence_as(value, [x / casting.cast(n, x.dtype) for x, n in pairs])

    def gather(self, value: Any, axis: int) -> Any:
        """Joins the replicas' values along an axis, in which their sizes may differ."""
        extended = self._extended
        extended._require_coordinator("gather")

        def gather(leaf: Any) -> Any:
            if isinstance(leaf, DistributedValues) or extended._in_multi_worker_mode():
                return extended._gather(extended._column(leaf), axis, None)
            return leaf

        return nest.map_structure(gather, value)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """Returns each local replica's part of a value or a nest."""
        if isinstance(value, DistributedValues):
            return value.values
        count = len(self._extended._devices) if nest.is_nested(value) else 1
        return tuple(select(index, value, variables_too=True) for index in range(count))

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """Groups the results of calling `value_fn` with each local replica's ValueContext."""
        count, function = self.num_replicas_in_sync, roles.staged(value_fn)
        parts = [function(ValueContext(own._id, count)) for own in self._extended._contexts]
        return self._grouped(parts)

    def _grouped(self, parts: list[Any]) -> Any:
        return nest.map_structure(lambda *leaves: PerReplica(leaves), *parts)

    def experimental_distribute_dataset(
        self, dataset: Any, options: InputOptions | None = None
    ) -> Any:
        """Divides each of a dataset's batches among the replicas."""
        from tapeflow._distribute import inputs

        return inputs.divided(self._extended, dataset, options or InputOptions())

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: InputOptions | None = None
    ) -> Any:
        """Deals the batches of `dataset_fn(input_context)` to this worker's replicas in turn."""
        from tapeflow._distribute import inputs

        return inputs.dealt(self._extended, roles.staged(dataset_fn), options or InputOptions())

    def experimental_distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: InputOptions | None = None
    ) -> Any:
        """The older name of `distribute_datasets_from_function`."""
        return self.distribute_datasets_from_function(dataset_fn, options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Strategy:
        """A copy of a model stays with the devices and workers of the original."""
        return self


def _summed(part: Any, axis: Any) -> Any:
    rank = part.shape.rank
    if rank is not None and not all(-rank <= own < rank for own in nest.flatten(axis)):
        raise ValueError(f"Values of shape {part.shape} have no axis {axis} to reduce.")
    return reductions.reduce_sum(part, axis)


def _count(part: Any, axis: Any) -> Any:
    shape = sizes.shape(part, dtypes.int64)
    return reductions.reduce_prod([shape[own] for own in nest.flatten(axis)])
