"""Executes a plan's steps on this thread's target. Guarded steps go into Ifs."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core import dispatch, dtypes, errors
from tapeflow._core.op import Op
from tapeflow._core.state import inside_function, thread
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing import custom_gradients, rules
from tapeflow._formats.importing.nodes import Node, Port, attr_value
from tapeflow._formats.importing.schedule import MOST_NESTING, Loop, Move, Plan, Step
from tapeflow._formats.importing.values import Boxed, Literal, Reference, tensor_of
from tapeflow._function import conditionals, loops
from tapeflow._graph.blocks import Block
from tapeflow._ops import lists, reshaping

if TYPE_CHECKING:
    from tapeflow._formats.importing.program import Program

Values = ChainMap[Port, Any]


class Scope:
    """One run of the graph, or of one of its functions, whose name is `function`."""

    def __init__(self, program: Program, function: str, fed: Mapping[Port, Any]) -> None:
        self.program, self.function, self._fed = program, function, fed
        self.values: Values = ChainMap(dict(fed))
        self.target = thread.target  # where the ops go that are in no branch

    def run(self, plan: Plan) -> list[Any]:
        """Returns the values of the plan's fetches."""
        self._run(plan.steps, 0, set(plan.fetches))
        return list(map(self._value, plan.fetches))

    def _value(self, port: Port) -> Any:
        try:
            return self.values[port]
        except KeyError:
            raise errors.invalid(
                f"The tensor {port} has no value: its node has no such output, or it is inside a "
                "loop or in a branch that is not taken."
            ) from None

    def _run(self, steps: Sequence[Step], depth: int, wanted: Collection[Port]) -> None:
        """Runs steps whose first `depth` guards hold. `wanted` is what is read afterwards."""
        if depth > MOST_NESTING:
            raise errors.invalid(f"The graph's conditions nest more than {MOST_NESTING} deep.")
        last_reads: dict[Port, int] = {}
        done = 0
        for test, group in itertools.groupby(steps, lambda step: _test_at(step, depth)):
            run = list(group)
            done += len(run)
            if test is None:
                for step in run:
                    self._take(step.action)
                continue
            last_reads = last_reads or {x: i for i, step in enumerate(steps) for x in step.reads}
            later = {*wanted, *(port for port, last in last_reads.items() if last >= done)}
            self._branch(truth(tensor_of(self._value(test))), run, depth, later)

    def _take(self, action: Node | Move) -> None:
        if isinstance(action, Move):
            source = action.source
            made = {action.target: source if isinstance(source, Literal) else self._value(source)}
        else:
            outputs = self._execute(action, list(map(self._value, action.inputs)))
            made = {Port(action.name, number): value for number, value in enumerate(outputs)}
        self.values.maps[0].update(item for item in made.items() if item[0] not in self._fed)

    def _execute(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.after:
            # A snapshot shares its variable's memory, so it shows what a control edge waited for.
            inputs = [Reference(x.handle) if type(x) is Reference else x for x in inputs]
        try:
            if isinstance(node, Loop):
                return self._loop(node, inputs)
            if node.op in self.program.definitions:
                return custom_gradients.called_by_name(self, node, inputs)
            if node.op not in rules.RULES:
                return self.apply(rules.registered(node.op), node, inputs)  # type: ignore[arg-type]
            run = rules.RULES[node.op].run
            if run is None:
                raise ValueError("It is not part of a loop.")
            return run(self, node, *inputs)
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            where = f" in {self.function!r}" if self.function else ""
            raise errors.invalid(f"{node}{where} cannot run. {error}") from error

    def apply(
        self, op: Op, node: Node, inputs: Sequence[Any], unread: Collection[str] = ()
    ) -> Sequence[Tensor]:
        """Executes an op with a node's attributes, but for the `unread` ones."""
        schema, given = op.schema, {}
        for name in node.attrs:
            if name in schema.explicit:
                given[name] = node.attr(name)
            elif name[:1] != "_" and name not in schema.attrs and name not in unread:
                self._refuse_unless_default(node, name)
        attrs = dispatch.accept_attrs(op, given)
        tensors = list(map(tensor_of, inputs))
        try:
            flat = dispatch.accept_inputs(op, schema.group(tensors, attrs), attrs)
        except (StopIteration, RuntimeError):
            flat = []
        if len(flat) != len(tensors):
            raise ValueError(f"It has {len(tensors)} inputs, which do not fit {op!r}.")
        outputs = self.program.resources.execute(op, flat, attrs, (self.function, node.name))
        if "_gradient_op_type" in node.attrs:
            return custom_gradients.overridden(self, node, flat, outputs)
        return outputs

    def _refuse_unless_default(self, node: Node, name: str) -> None:
        """An attribute that a later TensorFlow added changes nothing while it has its default."""
        default = self.program.default_of(node.op, name)
        if default is None or attr_value(default) != node.attr(name):
            message = (
                f"{node} has the attribute `{name}` = {node.attr(name)!r}, unknown to tapeflow."
            )
            raise errors.UnimplementedError(None, None, message)

    def _branch(self, test: Tensor, steps: list[Step], depth: int, wanted: set[Port]) -> None:
        sides = [[step for step in steps if step.guards[depth][1] is s] for s in (True, False)]
        if test._value is not None or not inside_function():
            holds = test if test._value is None else test._value
            self._run(sides[0 if holds else 1], depth + 1, wanted)
            return
        blocks, outer, made = [Block("then", ()), Block("else", ())], self.values, []
        for block, side in zip(blocks, sides):
            self.values = outer.new_child()
            block.extend(lambda side=side: self._run(side, depth + 1, wanted))  # type: ignore[misc]
            made.append({port: x for port, x in self.values.maps[0].items() if port in wanted})
        self.values = outer
        exported: dict[Port, Any] = {}  # None for a tensor, or else how its box is read
        for port in made[0] | made[1]:
            values = [side.get(port) for side in made]
            present = [value for value in values if value is not None]
            if len(present) == 1 and not any(_is_inside(present[0], block) for block in blocks):
                outer[port] = present[0]
                continue
            is_plain = len(present) == 2 and not any(type(value) is Boxed for value in present)
            for block, value in zip(blocks, values):
                result = block.extend(lambda x=value, plain=is_plain: _exported(x, plain))  # type: ignore[misc]
                block.results.append(result if is_plain else result.items)
                if value is not None:
                    exported[port] = None if is_plain else result
        if exported or any(block.graph.nodes for block in blocks):
            results = conditionals.branch(test, *(block.finish(block.results) for block in blocks))
            for (port, box), result in zip(exported.items(), results):
                outer[port] = result if box is None else box._replace(items=result)

    def _loop(self, loop: Loop, inputs: list[Any]) -> list[Tensor]:
        entered = dict(zip(loop.enters, inputs))

        def function(plan: Plan) -> Any:
            def run(*state: Tensor) -> list[Tensor]:
                fed = entered | {port: state[index] for port, index in loop.state.items()}
                return list(map(tensor_of, Scope(self.program, self.function, fed).run(plan)))

            return run

        start = [tensor_of(entered[port]) for port in loop.starts]
        return loops.iterate(function(loop.test), function(loop.step), start)


def _test_at(step: Step, depth: int) -> Port | None:
    return step.guards[depth][0] if len(step.guards) > depth else None


def _is_inside(value: Any, block: Block) -> bool:
    parts = value if type(value) in (Boxed, Reference) else [value]
    return any(getattr(part, "_home", None) is block.graph for part in parts)


def _exported(value: Any, is_plain: bool) -> Any:
    if is_plain:
        return tensor_of(value)
    if value is None:
        return Boxed(lists.empty(), dtypes.variant, None)  # type: ignore[arg-type]
    if type(value) is Boxed:
        return value
    tensor = tensor_of(value)
    return Boxed(lists.record_op(lists.empty(), 0, tensor), tensor.dtype, tensor.shape)


def truth(test: Tensor) -> Tensor:
    """Returns a predicate as a scalar."""
    return test if test._dims == () else reshaping.reshape(test, ())
