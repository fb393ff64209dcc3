"""Each thread's part in a strategy: one replica, or the coordinator of them all."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tapeflow._core.state import inside_function, thread

if TYPE_CHECKING:
    from tapeflow._distribute.replica_context import ReplicaContext
    from tapeflow._distribute.strategy import Strategy


class Role(NamedTuple):
    """A thread with no role is the one replica of the default strategy."""

    strategy: Strategy
    replica: int | None = None  # counted within this process. None is the cross-replica context
    updating: int | None = None  # the copy of a variable that `extended.update` is at
    exporting: bool = False  # whether it traces for a SavedModel, which has one copy of a variable

    def replica_count(self, caller: str) -> int:
        """Returns the number of replicas to a function that only a replica may call."""
        if self.replica is None and self.strategy is not default_strategy():
            raise RuntimeError(f"{caller} is for one replica. Call it inside `strategy.run`.")
        return self.strategy.num_replicas_in_sync


@contextlib.contextmanager
def playing(role: Role | None) -> Iterator[None]:
    outer, thread.role = thread.role, role
    try:
        yield
    finally:
        thread.role = outer


def own_index(strategy: Strategy | None = None) -> int | None:
    """Returns which part of a distributed value this thread sees, or None for all of them."""
    role = thread.role
    if role is None or (strategy is not None and role.strategy is not strategy):
        return 0 if role and role.exporting else None
    return role.updating if role.replica is None else role.replica


def staged(function: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGraph does not look inside this package, so it has to be handed a user's function."""
    if not inside_function():
        return function
    from tapeflow._function.autograph import converter

    return converter(None)(function)


@functools.cache
def default_strategy() -> Strategy:
    from tapeflow._distribute.local import DefaultStrategy  # which is built on this module

    return DefaultStrategy()


def get_strategy() -> Strategy:
    """Returns the strategy whose scope this thread is in, or else the default one."""
    return thread.role.strategy if thread.role else default_strategy()


def has_strategy() -> bool:
    """Says whether this thread is in the scope of any strategy but the default one."""
    return thread.role is not None and thread.role.strategy is not default_strategy()


def in_cross_replica_context() -> bool:
    """Says whether this thread acts for all replicas: in a scope, but not inside `run`."""
    return thread.role is not None and thread.role.replica is None


def get_replica_context() -> ReplicaContext | None:
    """Returns the context of the replica that is running, or None in a cross-replica context."""
    role = thread.role or Role(default_strategy(), 0)
    return None if role.replica is None else role.strategy.extended._contexts[role.replica]


def experimental_set_strategy(strategy: Strategy | None) -> None:
    """Enters a strategy's scope until the next call. None only leaves the last one."""
    if not _lasting_scope.holds_thread():
        raise RuntimeError("experimental_set_strategy cannot be called inside a strategy's scope.")
    _lasting_scope.close()
    if strategy is not None:
        _lasting_scope.enter_context(strategy.scope())
    _lasting_scope.role = thread.role


class _LastingScope(contextlib.ExitStack):
    role: Role | None = None

    def holds_thread(self) -> bool:
        return thread.role is self.role


_lasting_scope = _LastingScope()


def strategy_supports_no_merge_call() -> bool:
    """Says whether a replica may update variables without meeting the others."""
    return not has_strategy()


def maybe_merge_call(fn: Callable[..., Any], strategy: Strategy, *args: Any, **kwargs: Any) -> Any:
    """Calls `fn(strategy, ...)` once for all replicas."""
    context = get_replica_context()
    if context is None or not has_strategy():
        return fn(strategy, *args, **kwargs)
    return context.merge_call(fn, args, kwargs)
