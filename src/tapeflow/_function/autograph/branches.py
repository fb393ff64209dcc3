"""Traces both sides of a choice that a tensor makes, and joins what they give."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapeflow._core.tensor import Tensor
from tapeflow._function import conditionals
from tapeflow._function.autograph import values
from tapeflow._function.autograph.conditions import users_line
from tapeflow._function.autograph.plan import Names, Site
from tapeflow._function.autograph.state import UNSET, Exits, Slot, State, none_taken
from tapeflow._function.autograph.values import OpenBlock, Output, Snapshot, described
from tapeflow._graph.blocks import tensors_of
from tapeflow._ops import comparisons


class Fork:
    """Two blocks, and the outputs that the If op will have."""

    def __init__(self, where: str, test: Tensor) -> None:
        self.where, self.test = where, test
        self.blocks = OpenBlock(where, ()), OpenBlock(where, ())
        self._results: tuple[list[Tensor], list[Tensor]] = [], []

    def join(self, label: str, a: Snapshot, b: Snapshot) -> Snapshot:
        """Returns the value that is `a` after the first block and `b` after the second."""
        if (a.value is UNSET) != (b.value is UNSET):
            raise ValueError(
                f"{label} is set in only one branch of {self.where}, and may be used afterwards. "
                "A tensor picks the branch, so set it in both, or give it a value beforehand."
            )
        if (a.value is None) == (b.value is None) and not values.is_alike(a.structure, b.structure):
            raise TypeError(
                f"{label} is {a.structure!r} in one branch of {self.where}, but {b.structure!r} in "
                "the other. A tensor picks the branch, so both must have the same structure."
            )
        return a.with_leaves([self._join_leaves(label, *pair) for pair in _paired(a, b)])

    def _join_leaves(self, label: str, a: Any, b: Any) -> Any:
        if values.is_same(a, b):
            return a
        if type(a) is type(b) is bool:
            return self.test if a else comparisons.logical_not(self.test)
        if a is None or b is None:
            cure = "end every path with `return`" if "return " in label else "use a tensor"
            raise ValueError(
                f"{label} is None in one branch of {self.where}, but not in the other. A tensor "
                f"picks the branch, and a graph has no value for None: {cure}."
            )
        if not (values.is_convertible(a) and values.is_convertible(b)):
            raise TypeError(
                f"{label} is {described(a)} in one branch of {self.where}, but {described(b)} in "
                "the other. A tensor picks the branch, so only tensors may differ: use the object "
                "inside the branches."
            )
        first = self.blocks[0].extend(functools.partial(values.as_value, a, b))
        second = self.blocks[1].extend(functools.partial(values.as_value, b, a))
        form = values.common_form(first, second)
        if form is None:
            raise TypeError(
                f"{label} is {described(first)} in one branch of {self.where}, but "
                f"{described(second)} in the other. They must agree: use tf.cast."
            )
        return self._output(form, tensors_of(first), tensors_of(second))

    def lift(self, side: int, value: Snapshot) -> Snapshot:
        """Returns the value of one block, where it does not matter what the other gives."""

        def lifted(leaf: Any) -> Any:
            if not self.blocks[side].owns(leaf):
                return leaf
            own = tensors_of(leaf)
            other = self.blocks[1 - side].extend(lambda: values.fillers(leaf))
            return self._output(leaf, *((other, own) if side else (own, other)))

        return value.with_leaves(list(map(lifted, value.leaves)))

    def _output(self, form: Any, first: list[Tensor], second: list[Tensor]) -> Output:
        output = Output(form, len(self._results[0]))
        self._results[0].extend(first)
        self._results[1].extend(second)
        return output

    def finish(self) -> list[Tensor]:
        if not (self._results[0] or any(block.graph.nodes for block in self.blocks)):
            return []
        return conditionals.branch(self.test, *map(OpenBlock.finish, self.blocks, self._results))


def _paired(a: Snapshot, b: Snapshot) -> Any:
    if a.value is None or b.value is None:
        return [(a.value, b.value)]
    return zip(a.leaves, b.leaves)


def select(what: str, test: Tensor, *functions: Callable[[], Any]) -> Any:
    """Returns the result of the first function where `test` holds, and else of the second."""
    fork = Fork(f"{what} at {users_line()}", test)
    results = [Snapshot.of(block.extend(f)) for block, f in zip(fork.blocks, functions)]
    return fork.join("The value", *results).completed(fork.finish())


class _Outcome(NamedTuple):
    values: list[Snapshot]
    needed: Names
    exits: Exits
    goes_on: bool


class Branches:
    """An `if` statement that is being traced. Its first block is open once this is made.

    Without a test it is a guard, whose first block runs only if no jump has been taken.
    """

    def __init__(
        self, state: State, site: Site, test: Tensor | None = None, extra: Sequence[Slot] = ()
    ) -> None:
        self.site, self._state, self._is_guard = site, state, test is None
        test = none_taken(list(state.exits.values())) if test is None else test
        self._fork = Fork(site.description, test)
        self._slots = [*state.slots(site), *extra]
        self._before = [slot.get() for slot in self._slots]
        self._exits = state.exits
        self._outcomes: list[_Outcome] = []
        state.resume({}, goes_on=True)
        self._fork.blocks[0].enter()

    def switch(self) -> None:
        """Ends the first block, and opens the second."""
        self._end_block()
        self._fork.blocks[1].enter()

    def abandon(self) -> None:
        """Leaves the open block, and undoes its assignments."""
        self._fork.blocks[len(self._outcomes)].leave()
        for slot, value in zip(self._slots, self._before):
            slot.set(value)
        self._state.resume(self._exits, goes_on=True)

    def _end_block(self) -> None:
        state, block = self._state, self._fork.blocks[len(self._outcomes)]
        try:
            cure = "Assign it to a variable in both branches, and add that to the list afterwards."
            values.mark_escapes(block, state.growing(self.site), self.site.description, cure)
            found = [Snapshot.of(slot.get()) for slot in self._slots]
            needed = state.needed(self.site, self.site.live)
            outcome = _Outcome(found, needed, state.exits, state.goes_on)
        finally:
            self.abandon()
        self._outcomes.append(outcome)
        state.resume(self._exits, goes_on=not self._is_guard)

    def finish(self) -> None:
        if not self._outcomes:
            self.switch()
        self._end_block()
        a, b = self._outcomes
        joined = list(map(self._joined, self._slots, a.values, b.values))
        flags = {
            target: self._fork.join(
                "A jump", *(Snapshot.of(x.exits.get(target, False)) for x in (a, b))
            )
            for target in a.exits | b.exits
        }
        outputs = self._fork.finish()
        for slot, value in zip(self._slots, joined):
            slot.set(value.completed(outputs))
        exits = {target: flag.completed(outputs) for target, flag in flags.items()}
        self._state.resume(exits, a.goes_on or b.goes_on)

    def _joined(self, slot: Slot, a: Snapshot, b: Snapshot) -> Snapshot:
        fork, name = self._fork, slot.variable
        if name is None:
            needs = [x.goes_on or y.value is not UNSET for x, y in zip(self._outcomes, (a, b))]
        else:
            needs = [name in outcome.needed for outcome in self._outcomes]
        if all(needs):
            return fork.join(slot.label, a, b)
        if a.value is b.value and not any(needs):
            return Snapshot(a.value, None, [])
        if name in self._state.plan.captured:
            try:
                return fork.join(slot.label, a, b)
            except (TypeError, ValueError):
                pass  # an inner function that does read it will find it unset
        if any(needs):
            return fork.lift(1, b) if needs[1] else fork.lift(0, a)
        return Snapshot.of(UNSET)
