"""Variables that have a copy on each replica."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from tapeflow._core import dtypes
from tapeflow._core.conversion import convert_to_tensor
from tapeflow._core.op import Op
from tapeflow._core.state import init_scope, inside_function, thread
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import VARIABLE_VALUE
from tapeflow._distribute import roles
from tapeflow._distribute.options import ReduceOp
from tapeflow._distribute.values import DistributedValues, select
from tapeflow._ops import gathering, resources
from tapeflow._ops.variables import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    initial_tensor,
)

if TYPE_CHECKING:
    from tapeflow._distribute.extended import StrategyExtended
    from tapeflow._distribute.strategy import Strategy


def replicated(strategy: Strategy, create: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Makes a variable whose copies all start from the first worker's initial value."""
    extended = strategy.extended
    synchronization = VariableSynchronization(arguments.get("synchronization") or 0)
    if synchronization is VariableSynchronization.NONE:
        raise ValueError("A strategy's variables are synchronised ON_WRITE or ON_READ, not NONE.")
    if synchronization is VariableSynchronization.AUTO:
        arguments = arguments | {"synchronization": VariableSynchronization.ON_WRITE}
    if arguments.get("initial_value") is None:
        raise ValueError("tf.Variable needs an `initial_value`.")
    value = initial_tensor(arguments["initial_value"], arguments.get("dtype"))
    name, copies = arguments.get("name") or "Variable", []
    with init_scope():
        value = extended._from_first_worker(value)
        for index in range(len(extended._devices)):
            own = {"initial_value": value, "name": f"{name}/replica_{index}" if index else name}
            with extended._on(index):
                copies.append(create(**arguments | own))
    on_read = synchronization is VariableSynchronization.ON_READ
    variable: Any = object.__new__(SyncOnReadVariable if on_read else MirroredVariable)
    vars(variable).update(vars(copies[0]), _values=tuple(copies), _distribute_strategy=strategy)
    del vars(variable)["_handle"]
    for copy in copies:
        copy._distributed_container, copy._distribute_strategy = weakref.ref(variable), strategy
    if thread.target is not None:
        thread.target.created(variable)
    return variable


class DistributedVariable(Variable, DistributedValues):
    """To a replica it is that replica's copy, and tapes there watch that copy."""

    _is_replicated = True
    __repr__ = DistributedValues.__repr__

    @property
    def distribute_strategy(self) -> Strategy:
        return self._distribute_strategy

    @property
    def _extended(self) -> StrategyExtended:
        return self._distribute_strategy.extended

    @property
    def _index(self) -> int | None:
        return roles.own_index(self._distribute_strategy)

    @property
    def _handle(self) -> Tensor:  # type: ignore[override]
        return self._values[self._index or 0].handle

    def assign(
        self,
        value: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        if isinstance(value, DistributedValues) and not isinstance(value, Variable):
            return self._update(resources.assign_op, value, read_value)
        return super().assign(value, use_locking, name, read_value)

    def _each_copy(self, write: Callable[..., Any], *operands: Any) -> None:
        for index, copy in enumerate(self._values):
            with self._extended._on(index):
                write(copy, *select(index, operands))

    def _require_fractions(self) -> None:
        if self._aggregation is VariableAggregation.MEAN and self._dtype not in dtypes.INEXACT:
            raise ValueError(
                f"The variable {self._name!r} holds {self._dtype.name}, which cannot hold the "
                "MEAN of the replicas. Use a float dtype, or ONLY_FIRST_REPLICA."
            )

    def _aggregate(self, column: list[Tensor]) -> Tensor:
        if self._aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return self._extended._from_first_worker(column[0])
        return self._extended._reduce(ReduceOp[self._aggregation.name], [column], None)[0]

    def _replica_id(self) -> int | None:
        """Returns the number of the replica that is running, if one of this strategy's is."""
        role = thread.role
        if role is None or role.strategy is not self._distribute_strategy or role.replica is None:
            return None
        return self._extended._first_id + role.replica

    def _exporting(self) -> contextlib.AbstractContextManager[None]:
        """In this block, distributed variables act as their first copies."""
        return roles.playing(roles.Role(roles.default_strategy(), 0, exporting=True))

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> Any:
        with roles.playing(None):  # a replica may be the one that makes a variable, and restores it
            return self._set(convert_to_tensor(restored_tensors[VARIABLE_VALUE], self._dtype))

    def _set(self, value: Tensor) -> None:
        """Makes `value` what a read from outside the replicas gives."""
        self._each_copy(Variable.assign, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        options = self._values[0].__reduce__()[1][-1] | {"shape": self._shape}
        with roles.playing(None):
            twin = replicated(
                self._distribute_strategy,
                type(self._values[0]),
                {**options, "initial_value": self._values[0]},
            )
        for own, copy in zip(twin.values, self._values):
            own.assign(copy)._name = copy.name
        twin._name = self._name
        return twin


class MirroredVariable(DistributedVariable):
    """Its copies stay equal: the replicas' updates are aggregated, and applied to every copy."""

    def _update(self, op: Op, value: Any, read_value: bool) -> Any:
        self._require_fractions()

        def write(copy: Variable, operand: Any) -> None:
            copy._update(op, operand, False)

        def update_variable(brought: list[Tensor]) -> list[None]:
            self._each_copy(write, self._aggregate(brought))
            return [None] * len(brought)

        if self._index is None:
            self._each_copy(write, value)
        elif context := self._aggregating_context():
            context._meet(update_variable, convert_to_tensor(value, self._dtype))
        else:
            write(self._values[self._index], value)
        return self if read_value else None

    def _scatter(self, scatter: Op, indices: Any, updates: Any) -> Self:
        extended, aggregation = self._extended, self._aggregation

        def write(copy: Variable, *operands: Any) -> None:
            copy._scatter(scatter, *operands)

        def scatter_into_variable(brought: list[Any]) -> list[None]:
            if aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
                is_first = extended._worker == 0  # the others bring no rows
                own = (x if is_first else x[:0] for x in brought[0])
                where, what = (extended._gather([x], 0, None) for x in own)
            else:
                where, what = (extended._gather(column, 0, None) for column in zip(*brought))
            if aggregation is VariableAggregation.MEAN:
                what /= extended._num_replicas_in_sync
            self._each_copy(write, where, what)
            return [None] * len(brought)

        if self._index is None:
            self._each_copy(write, indices, updates)
        elif context := self._aggregating_context():
            self._require_fractions()
            adds = scatter.name.endswith(("Add", "Sub"))
            if not adds and aggregation is not VariableAggregation.ONLY_FIRST_REPLICA:
                raise NotImplementedError(
                    f"{scatter.name} has no {aggregation.name} over replicas. Give the variable "
                    f"{self._name!r} the aggregation ONLY_FIRST_REPLICA or NONE."
                )
            operands = convert_to_tensor(indices), convert_to_tensor(updates, self._dtype)
            context._meet(scatter_into_variable, operands)
        else:
            write(self._values[self._index], indices, updates)
        return self

    def _aggregating_context(self) -> Any:
        """Returns the replica's context if its update has to be combined with the others'."""
        if thread.role.exporting or self._aggregation is VariableAggregation.NONE:
            return None
        return roles.get_replica_context() if self._extended._num_replicas_in_sync > 1 else None


class SyncOnReadVariable(DistributedVariable):
    """Each replica updates its own copy, and a read from outside them aggregates the copies."""

    def read_value(self) -> Tensor:
        if self._index is not None:
            return super().read_value()
        self._require_aggregation()
        self._require_fractions()
        return self._aggregate([copy.read_value() for copy in self._values])

    def numpy(self) -> Any:
        return super().numpy() if inside_function() else self.read_value().numpy()  # type: ignore[attr-defined]

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return gathering.gather(self.read_value(), indices)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return gathering.gather_nd(self.read_value(), indices)

    def _require_aggregation(self) -> None:
        if self._aggregation is VariableAggregation.NONE:
            raise ValueError(
                f"The variable {self._name!r} is synchronised ON_READ but has no `aggregation`, "
                "so it has a value only inside `strategy.run`."
            )

    def _update(self, op: Op, value: Any, read_value: bool) -> Any:
        if self._index is not None:
            return super()._update(op, value, read_value)
        self._require_aggregation()
        if op is resources.assign_op:
            self._set(convert_to_tensor(value, self._dtype))
        elif self._aggregation is VariableAggregation.SUM:
            raise ValueError(
                f"The variable {self._name!r} is the SUM of its replicas, so only they can add "
                "to it or subtract from it. Do that inside `strategy.run`, or use `assign`."
            )
        else:
            self._each_copy(lambda copy: copy._update(op, value, False))
        return self if read_value else None

    def _set(self, value: Tensor) -> None:
        if self._aggregation is not VariableAggregation.SUM:
            return super()._set(value)
        count = self._extended._num_replicas_in_sync
        is_whole = self._dtype.is_integer
        super()._set(value // count if is_whole else value / count)
        if is_whole and self._extended._worker == 0:
            self._values[0].assign_add(value % count)

    def _scatter(self, scatter: Op, indices: Any, updates: Any) -> Self:
        if self._index is None:
            raise NotImplementedError(
                f"Only a replica can update part of {self._name!r}, which is synchronised ON_READ."
            )
        return super()._scatter(scatter, indices, updates)
