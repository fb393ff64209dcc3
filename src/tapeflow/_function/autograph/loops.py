"""Traces one iteration of a loop that a tensor controls, and makes a While op of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapeflow._core import dtypes, nest
from tapeflow._core.conversion import as_tensor
from tapeflow._core.outline import list_outline, outline_of
from tapeflow._core.overloads import Overloading
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._function import loops
from tapeflow._function.autograph import values
from tapeflow._function.autograph.directives import LoopOptions
from tapeflow._function.autograph.plan import RETURN, Exit, Site
from tapeflow._function.autograph.state import RESULT, UNSET, Slot, State, none_taken
from tapeflow._function.autograph.values import OpenBlock, Output, Snapshot, described
from tapeflow._graph.blocks import tensors_of
from tapeflow._ops import checks

Test = Callable[[Sequence[Tensor]], Tensor]


class _Carried(NamedTuple):
    """A variable that passes from each iteration to the next."""

    before: Snapshot
    outputs: list[Any]  # for each leaf, its place in the state, or None if it is not a tensor
    inside: list[Any]  # the leaves that the body starts with


class Loop:
    """A loop that is being traced. Its body is open once this is made.

    The op's state is the cursor, then what the body reads, then what it only writes.
    """

    def __init__(
        self, state: State, site: Site, cursor: Sequence[Tensor], options: LoopOptions
    ) -> None:
        self.site, self._state, self._options = site, state, options
        self._where, self._exits = site.description, state.exits
        self._body = OpenBlock(site.description, ())
        self._initial: list[Tensor] = []
        self._results: dict[int, Tensor] = {}  # by place in the state
        self._slots = state.slots(site)
        self._before = [slot.get() for slot in self._slots]
        self._shapes = _declared_shapes(options.shape_invariants)
        self.cursor = [self._parameter(tensor, tensor.shape) for tensor in cursor]
        self._carried = list(map(self._carry, self._slots, self._before))
        for slot, carried in zip(self._slots, self._carried):
            if carried is not None:
                slot.set(carried.before.with_leaves(carried.inside).completed(()))
        state.resume({}, goes_on=True)
        self._body.enter()

    def _parameter(self, tensor: Tensor, shape: TensorShape) -> Tensor:
        outline = outline_of(tensor).varying()._replace(dims=shape._dims)
        is_list = tensor.dtype is dtypes.variant
        parameter = self._body.graph.placeholder_for(
            list_outline(None, None) if is_list else outline
        )
        self._body.parameters.append(parameter)
        self._initial.append(tensor)
        return parameter

    def _is_read(self, slot: Slot, live: frozenset[str]) -> bool:
        plan, name = self._state.plan, slot.variable
        if name == RESULT:
            return RETURN in self.site.exits
        at_exits = (plan.live_at[x] for x in self.site.exits if x[0] != "continue")
        return name is None or name in live.union(plan.shared, self.site.live_in_cleanup, *at_exits)

    def _carry(self, slot: Slot, value: Any) -> _Carried | None:
        is_captured = slot.variable in self._state.plan.captured
        if (
            value is UNSET
            or value is None
            or (slot.variable == RESULT and RETURN not in self._exits)
        ):
            return None
        if not (is_captured or self._is_read(slot, self.site.live_next)):
            return None
        carried = _Carried(Snapshot.of(value), [], [])
        for leaf in carried.before.leaves:
            output, inside = None, leaf
            if values.is_convertible(leaf):
                first = values.as_value(leaf)
                form, shapes = first, {id(first): self._shapes.get(id(leaf))}
                if isinstance(first, Overloading):
                    form = first._loop_spec(shapes[id(first)])
                    parts = zip(tensors_of(first), form._component_specs)
                    shapes = {id(tensor): spec.shape for tensor, spec in parts}
                output = Output(form, len(self._initial))
                for tensor in tensors_of(first):
                    shape = shapes.get(id(tensor))
                    if shape is not None and not tensor.shape.is_subtype_of(shape):
                        raise ValueError(
                            f"{slot.label} enters {self._where} with shape {tensor.shape}, which "
                            f"does not fit its shape invariant, {shape}."
                        )
                    self._parameter(tensor, tensor.shape if shape is None else shape)
                inside = output.taken_from(self._body.parameters)
            carried.outputs.append(output)
            carried.inside.append(inside)
        return carried

    def abandon(self) -> None:
        """Leaves the body, and undoes its assignments."""
        self._body.leave()
        for slot, value in zip(self._slots, self._before):
            slot.set(value)
        self._state.resume(self._exits, goes_on=True)

    def finish(self, has_next: Test, cursor: Sequence[Any], done: int = 0) -> None:
        """Adds the op, given the body's last cursor. Python itself has `done` some iterations."""
        state = self._state
        try:
            cure = "Collect the values in a tf.TensorArray."
            values.mark_escapes(self._body, state.growing(self.site), self._where, cure)
            ends = [Snapshot.of(slot.get()) for slot in self._slots]
            exits, needed = state.exits, state.needed(self.site, self.site.live_next)
            self._results.update(enumerate(map(as_tensor, cursor)))
        finally:
            self.abandon()
        must_run: list[str] = []
        finals = []
        for slot, before, carried, end in zip(self._slots, self._before, self._carried, ends):
            is_needed = slot.variable is None or slot.variable in needed
            if carried is not None:
                finals.append(self._carried_on(slot, carried, end, is_needed))
            elif end.value is before:
                finals.append(Snapshot(before, None, []))
            elif is_needed:
                finals.append(self._first_set_inside(slot, before, end, must_run))
            else:
                finals.append(Snapshot.of(before if slot.variable == RESULT else UNSET))
        flags = {target: self._flag(target, flag) for target, flag in exits.items()}
        outputs = self._iterate(has_next, list(flags.values()), must_run, done)
        for slot, final in zip(self._slots, finals):
            slot.set(final.completed(outputs))
        exits = self._exits | {target: outputs[place] for target, place in flags.items()}
        is_bounded = self._options.maximum_iterations is not None
        state.resume(exits, goes_on=is_bounded or not self.site.endless or not exits)

    def _written(self, first: Sequence[Tensor], last: Sequence[Tensor]) -> int:
        """Adds state that the body does not read, and returns where it starts."""
        start = len(self._initial)
        self._initial += first
        self._results.update(enumerate(last, start))
        return start

    def _flag(self, target: Exit, flag: Any) -> int:
        last = self._body.extend(lambda: as_tensor(flag))
        return self._written([as_tensor(self._exits.get(target, False))], [last])

    def _carried_on(self, slot: Slot, carried: _Carried, end: Snapshot, needed: bool) -> Snapshot:
        if not needed and slot.variable not in self._state.plan.captured:
            return carried.before
        try:
            if not values.is_alike(carried.before.structure, end.structure):
                raise self._changed(TypeError, slot, repr(carried.before.structure), end.structure)
            parts = zip(carried.before.leaves, carried.outputs, carried.inside, end.leaves)
            return carried.before.with_leaves([self._leaf_after(slot, *part) for part in parts])
        except (TypeError, ValueError):
            # Only an inner function could see it. That is no matter unless the body read it.
            read = {id(x) for node in self._body.graph.nodes for x in node.inputs}
            if needed or not read.isdisjoint(map(id, tensors_of(carried.inside))):
                raise
            return Snapshot.of(UNSET)

    def _leaf_after(self, slot: Slot, before: Any, output: Any, inside: Any, end: Any) -> Any:
        if values.is_same(inside, end):
            return before
        if output is None or not values.is_convertible(end):
            kind = ValueError if before is None or end is None or end is UNSET else TypeError
            raise self._changed(kind, slot, described(before), end)
        end = self._body.extend(functools.partial(values.as_value, end, inside))
        form = values.common_form(inside, end)
        if form is None:
            cure = "Start it as a tensor of the dtype that it will have, or use tf.cast."
            raise self._changed(TypeError, slot, described(inside), end, cure)
        has_shape = isinstance(inside, Overloading) and inside.is_tensor_like
        whole: list[Any] = [(inside, end)] if has_shape else []
        for old, new in (*whole, *zip(tensors_of(inside), tensors_of(end))):
            if slot.variable != RESULT and not new.shape.is_subtype_of(old.shape):
                raise ValueError(
                    f"{slot.label} has shape {old.shape} before {self._where}, but {new.shape} "
                    "after an iteration. Keep it fixed, with tf.ensure_shape if it only seems to "
                    "change, or open the loop with tf.autograph.experimental.set_loop_options("
                    "shape_invariants=[(value, tf.TensorShape([None, ...]))])."
                )
        self._results.update(enumerate(tensors_of(end), output.start))
        return Output(form, output.start)

    def _changed(self, kind: Any, slot: Slot, before: str, after: Any, cure: str = "") -> Exception:
        cure = cure or "Start it as tensors with the structure and dtypes that it will have."
        return kind(
            f"{slot.label} is {before} before {self._where}, but {described(after)} after an "
            f"iteration. A tensor controls the loop, so one trace serves all iterations. {cure}"
        )

    def _first_set_inside(
        self, slot: Slot, before: Any, end: Snapshot, must_run: list[str]
    ) -> Snapshot:
        name = slot.variable
        if before is None and (name or f".{slot.key}") in self.site.read_first:
            raise self._changed(ValueError, slot, "None", end.structure)
        if end.value is UNSET or not self._is_read(slot, self.site.live):
            return Snapshot.of(UNSET)
        if name is None or name in self.site.live | self._state.plan.shared:
            must_run.append(slot.label)
        return end.with_leaves(
            [
                Output(leaf, self._written(values.fillers(leaf), tensors_of(leaf)))
                if self._body.owns(leaf)
                else leaf
                for leaf in end.leaves
            ]
        )

    def _iterate(
        self, has_next: Test, flags: list[int], must_run: list[str], done: int
    ) -> list[Tensor]:
        body, initial = self._body, self._initial
        count, limit = len(body.parameters), self._options.maximum_iterations
        results = dict(enumerate(body.parameters)) | self._results
        body.finish([results[place] for place in range(len(initial))])
        if limit is not None:
            limit = as_tensor(limit)
            initial = [*initial, as_tensor(done, limit.dtype)]

        def test(*state: Tensor) -> list[Tensor]:
            goes_on = has_next(state[: len(self.cursor)])
            if flags:
                goes_on &= none_taken([state[place] for place in flags])
            return [goes_on if limit is None else goes_on & (state[-1] < limit)]

        def step(*state: Tensor) -> list[Tensor]:
            return body(*state[:count]) + ([] if limit is None else [state[-1] + 1])

        if must_run:
            message = (
                f"{self._where} ran no iteration, so {', '.join(must_run)} has no value. "
                "Give it one before the loop."
            )
            checks.assert_op(test(*initial)[0], [as_tensor(message)])
        outputs = loops.iterate(test, step, initial)
        for output, parameter in zip(outputs, body.parameters):
            if output.shape.is_compatible_with(parameter.shape):
                output.set_shape(parameter.shape)
        return outputs


def _declared_shapes(invariants: Any) -> dict[int, TensorShape]:
    """Returns the shape invariants, by the id of the value that enters the loop."""
    shapes = {}
    for value, shape in invariants or ():
        declared = nest.flatten(shape) if nest.is_nested(value) else [shape]
        for leaf, own in zip(nest.flatten(value), declared, strict=True):
            shapes[id(leaf)] = TensorShape(getattr(own, "shape", own))
    return shapes
