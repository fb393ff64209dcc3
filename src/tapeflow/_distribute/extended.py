"""`strategy.extended`: where a strategy's replicas are, and how their values are combined."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core import errors, nest
from tapeflow._core.context import placed
from tapeflow._core.conversion import as_tensor
from tapeflow._core.device import Device
from tapeflow._core.state import thread
from tapeflow._core.tensor import Tensor
from tapeflow._devices.scopes import resolve_device
from tapeflow._distribute import roles, turns
from tapeflow._distribute.options import CommunicationOptions, ReduceOp, as_reduce_op
from tapeflow._distribute.replica_context import ReplicaContext
from tapeflow._distribute.roles import Role
from tapeflow._distribute.values import DistributedValues, Mirrored, container_of, regroup, select
from tapeflow._distribute.variables import replicated
from tapeflow._ops import arithmetic, joining, reshaping
from tapeflow._ops.indexed_slices import IndexedSlices
from tapeflow._ops.variables import Variable, variable_creator_scope

if TYPE_CHECKING:
    from tapeflow._distribute.strategy import Strategy

Options = CommunicationOptions | None
Column = Sequence[Any]  # one value from each of this process's replicas


class StrategyExtended:
    """The replicas of one process. A subclass adds those of other workers."""

    experimental_require_static_shapes = False
    experimental_between_graph = False
    experimental_should_init = should_checkpoint = should_save_summary = True

    _worker, _workers = 0, 1  # which of how many processes this is
    _add: Callable[[list[Tensor]], Tensor] | None = None  # a user's way to sum

    def __init__(self, container_strategy: Strategy, devices: Sequence[Device | None]) -> None:
        """A device of None leaves ops where they would go without a strategy."""
        self._strategy, self._devices = container_strategy, tuple(devices)
        self._first_id = self._worker * len(devices)
        self._num_replicas_in_sync = self._workers * len(devices)
        self._contexts = [
            ReplicaContext(container_strategy, self._first_id + index)
            for index in range(len(devices))
        ]

    @property
    def worker_devices(self) -> tuple[str, ...]:
        """The devices of this process's replicas."""
        if None in self._devices:
            raise RuntimeError("The default strategy has no devices of its own.")
        return tuple(device.name for device in self._devices if device)

    parameter_devices = worker_devices

    def _in_multi_worker_mode(self) -> bool:
        return self._workers > 1

    def _on(self, index: int) -> contextlib.AbstractContextManager[None]:
        device = self._devices[index]
        return contextlib.nullcontext() if device is None else placed(device=device)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        role = thread.role
        if role is None or role.strategy is roles.default_strategy():
            with roles.playing(Role(self._strategy)), variable_creator_scope(self._create):
                yield
        else:
            self._require_coordinator("scope")
            yield

    def _require_coordinator(self, method: str) -> None:
        if not roles.has_strategy():
            return
        if thread.role.strategy is not self._strategy:
            raise RuntimeError(
                f"`{method}` of {self._strategy!r} was called in the scope of another strategy, "
                f"{thread.role.strategy!r}."
            )
        if thread.role.replica is not None:
            raise RuntimeError(
                f"`{method}` acts for all replicas, so it cannot be called inside `strategy.run`. "
                "Use `all_reduce` or `merge_call` of tf.distribute.get_replica_context()."
            )

    def _create(self, next_creator: Callable[..., Any], **arguments: Any) -> Any:
        return replicated(self._strategy, next_creator, arguments)

    def variable_created_in_scope(self, v: Variable) -> bool:
        return v._distribute_strategy is self._strategy

    def value_container(self, value: Any) -> Any:
        """Returns the distributed variable that `value` is a copy in, or else `value`."""
        return container_of(value)

    @contextlib.contextmanager
    def colocate_vars_with(self, colocate_with_variable: Variable) -> Iterator[None]:
        """Makes a block's variables on the devices of one of this strategy's."""
        if roles.get_strategy() is not self._strategy:
            raise RuntimeError("`colocate_vars_with` needs the scope of its strategy.")
        if not self.variable_created_in_scope(colocate_with_variable):
            raise ValueError(
                f"The variable {colocate_with_variable.name!r} was not made in the scope of "
                f"{self._strategy!r}. Make the model and its optimizer in the same scope."
            )
        yield  # all of a strategy's variables are on the same devices

    def call_for_each_replica(
        self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        """As `strategy.run`."""
        made: dict[Any, list[Any]] = {}

        def call(index: int) -> Any:
            own_args, own_kwargs = select(index, (tuple(args), kwargs or {}))
            with roles.playing(Role(self._strategy, index)), self._on(index):
                return function(*own_args, **own_kwargs)

        def call_sharing(index: int) -> Any:
            with variable_creator_scope(_sharing(made, is_first=index == 0)):
                return call(index)

        self._require_coordinator("run")
        function, count = roles.staged(fn), len(self._devices)
        with self._scope():
            if count == 1:
                return call(0)
            calls = [functools.partial(call_sharing, index) for index in range(count)]
            return regroup(turns.run_in_turns(calls))

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Any = None,
        group: bool = True,
    ) -> Any:
        """Calls `fn(copy, *args, **kwargs)` for each copy of a variable, on its device.

        Returns the results as mirrored values or, without `group`, as tuples.
        """
        if roles.has_strategy() and (context := roles.get_replica_context()):
            return context.merge_call(
                lambda _, *own, **named: self.update(var, fn, own, named, group), args, kwargs
            )
        self._require_coordinator("update")
        function, results = roles.staged(fn), []
        for index, copy in enumerate(var.values if isinstance(var, DistributedValues) else [var]):
            own_args, own_kwargs = select(index, (tuple(args), kwargs or {}), variables_too=True)
            with self._updating(index), self._on(index):
                results.append(function(copy, *own_args, **own_kwargs))
        return regroup(results, Mirrored) if group else nest.map_structure(_as_tuple, *results)

    def _updating(self, index: int) -> contextlib.AbstractContextManager[None]:
        return roles.playing(Role(self._strategy, updating=index))

    def reduce_to(
        self, reduce_op: Any, value: Any, destinations: Any, options: Options = None
    ) -> Any:
        """Combines the replicas' values, and copies the result to a variable's devices, or one."""
        return self.batch_reduce_to(reduce_op, [(value, destinations)], options)[0]

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Any, options: Options = None
    ) -> list[Any]:
        """As `reduce_to` for each pair, in as few messages as possible."""
        self._require_coordinator("reduce_to")
        pairs = list(value_destination_pairs)
        totals = self._reduce_values(as_reduce_op(reduce_op), [x for x, _ in pairs], options)
        return [self._copied_to(total, where) for total, (_, where) in zip(totals, pairs)]

    def _copied_to(self, value: Any, destinations: Any) -> Any:
        if self._devices == (None,):
            return value
        places = destinations.values if isinstance(destinations, DistributedValues) else None
        copies = []
        for place in places or [destinations]:
            name = getattr(place, "device", place)
            with placed(device=resolve_device(name)) if name else contextlib.nullcontext():
                is_sparse = isinstance(value, IndexedSlices)
                copies.append(value if is_sparse else reshaping.identity(value))
        return Mirrored(copies) if len(copies) > 1 else copies[0]

    def _reduce_values(self, op: ReduceOp, values: Sequence[Any], options: Options) -> list[Any]:
        """As `_reduce`, for values as programs hold them."""
        is_shared = [
            len(self._devices) > 1 and not isinstance(value, DistributedValues) for value in values
        ]
        if op is ReduceOp.SUM and any(is_shared):
            raise ValueError(
                f"{values[is_shared.index(True)]!r} is not distributed, so it has no sum over "
                "the replicas. Pass a result of `strategy.run`."
            )
        columns = [self._column(x) for x, shared in zip(values, is_shared) if not shared]
        totals = iter(self._reduce(op, columns, options))
        return [x if shared else next(totals) for x, shared in zip(values, is_shared)]

    def _column(self, value: Any) -> Column:
        return [select(index, value, variables_too=True) for index in range(len(self._devices))]

    def _reduce(self, op: ReduceOp, columns: Sequence[Column], options: Options) -> list[Any]:
        """Returns each column's sum or mean over the replicas of all workers."""
        count = self._num_replicas_in_sync
        totals = self._sum_over_workers(list(map(self._sum, columns)), op, options)
        if op is ReduceOp.SUM or count == 1:
            return totals
        return [
            IndexedSlices(x.values / count, x.indices, x.dense_shape)
            if isinstance(x, IndexedSlices)
            else x / count
            for x in totals
        ]

    def _sum(self, column: Column) -> Any:
        if all(isinstance(part, IndexedSlices) for part in column):
            values = joining.concat([part.values for part in column], 0)
            indices = joining.concat([part.indices for part in column], 0)
            return IndexedSlices(values, indices, column[0].dense_shape)
        parts = list(map(as_tensor, column))
        if not all(part.shape.is_compatible_with(parts[0].shape) for part in parts):
            shapes = ", ".join(str(part.shape) for part in parts)
            raise errors.invalid(
                f"The replicas' values cannot be added: they have shapes {shapes}."
            )
        return parts[0] if len(parts) == 1 else (self._add or arithmetic.add_n)(parts)

    def _gather(self, column: Column, axis: int, options: Options) -> Tensor:
        """Joins the values of all workers' replicas along an axis."""
        parts, axis = list(map(as_tensor, column)), operator.index(axis)
        rank = parts[0].shape.rank
        if rank is not None and not -rank <= axis < rank:
            raise ValueError(f"Values of shape {parts[0].shape} have no axis {axis} to gather on.")
        return self._join_over_workers(joining.concat(parts, axis), axis, options)

    def _sum_over_workers(self, values: list[Any], op: ReduceOp, options: Options) -> list[Any]:
        """`op` is what the sums are for, on which the workers must agree."""
        return values

    def _join_over_workers(self, value: Tensor, axis: int, options: Options) -> Tensor:
        return value

    def _from_first_worker(self, value: Tensor) -> Tensor:
        return value


def _as_tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


def _sharing(made: dict[Any, list[Any]], is_first: bool) -> Callable[..., Any]:
    """Returns a creator by which later replicas get the variables that the first one made."""
    taken: dict[Any, int] = {}

    def create(next_creator: Callable[..., Any], **arguments: Any) -> Any:
        name = arguments.get("name")
        known, position = made.setdefault(name, []), taken.get(name, 0)
        taken[name] = position + 1
        if is_first:
            known.append(next_creator(**arguments))
        elif position >= len(known):
            raise RuntimeError(f"A replica made a variable {name!r} that the first one did not.")
        return known[position]

    return create
