"""Cuts a specialised graph into native segments, and the NumPy kernels between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._compiler.host import current_host
from tapeflow._compiler.lowering import Lowering, adopted, is_lowerable
from tapeflow._compiler.program import Program
from tapeflow._core import dtypes
from tapeflow._graph.executor import Runner, Schedule, Step, interpreter, kernel_step
from tapeflow._graph.graph import Body, Node, SymbolicTensor


class _Segment:
    """Nodes that are lowered together."""

    def __init__(self, takes_lists: bool) -> None:
        self.lowering, self._takes_lists = Lowering(current_host()), takes_lists
        self.nodes: list[Node] = []
        self._inputs: dict[int, SymbolicTensor] = {}
        self._values: dict[int, Any] = {}
        self._made: set[int] = set()

    def try_add(self, node: Node) -> bool:
        has_lists = any(x.dtype is dtypes.variant for x in (*node.inputs, *node.outputs))
        if not is_lowerable(node.outputs) or (has_lists and not self._takes_lists):
            return False
        results = self.lowering.try_execute(node.op, self._lowered(node.inputs), node.attrs)
        if results is None:
            return False
        outside = (x for x in node.inputs if x._value is None and id(x) not in self._made)
        self._inputs.update((id(tensor), tensor) for tensor in outside)
        self._values.update(zip(map(id, node.outputs), adopted(results, node.outputs)))
        self._made.update(map(id, node.outputs))
        self.nodes.append(node)
        return True

    def can_follow(self, node: Node) -> bool:
        """Says whether a later node can run first, so that the segment need not end at it."""
        if any(id(tensor) in self._made for tensor in node.inputs):
            return False
        if node.op.stateful and self.lowering.checks:
            return False
        if not node.op.stateful or not self.lowering.variables:
            return True
        handles = (dtypes.resource, dtypes.variant)  # a dataset's functions may use variables
        return all(x._value is not None and x.dtype not in handles for x in node.inputs)

    def step(self, needed: set[int]) -> Step:
        inputs = list(self._inputs.values())
        outputs = [y for node in self.nodes for y in node.outputs if id(y) in needed]
        return Step(self.program(inputs, outputs), inputs, outputs)

    def program(
        self, inputs: Sequence[SymbolicTensor], outputs: Sequence[SymbolicTensor]
    ) -> Program:
        fallback = interpreter(Body(inputs, self.nodes, outputs))
        return Program(self.lowering, self._lowered(inputs), self._lowered(outputs), fallback)

    def _lowered(self, tensors: Sequence[SymbolicTensor]) -> list[Any]:
        for tensor in tensors:
            if id(tensor) not in self._values:
                self._values[id(tensor)] = self.lowering.argument(tensor)
        return [self._values[id(tensor)] for tensor in tensors]

    def makes(self, tensors: Sequence[SymbolicTensor]) -> bool:
        return all(id(tensor) in self._made for tensor in tensors)


def partition(
    body: Body, runner_for: Callable[[Body], Runner], takes_lists: bool
) -> tuple[Runner, list[Program]]:
    """Returns what runs the body, and the programs that must be loaded before it can.

    After an op whose shapes depend on data, the rest goes to `runner_for`, to be specialised anew.
    A list is copied on its way into or out of native code, so `takes_lists` can rule that out.
    """
    segment = _Segment(takes_lists)
    pieces: list[Step | _Segment] = []
    for index, node in enumerate(body.nodes):
        if segment.try_add(node):
            continue
        is_dynamic = not all(tensor.shape.is_fully_defined() for tensor in node.outputs)
        if is_dynamic or not segment.can_follow(node):
            pieces.append(segment)
            segment = _Segment(takes_lists)
        pieces.append(kernel_step(node))
        if is_dynamic:
            rest = _remainder(body.nodes[index + 1 :], body.outputs)
            pieces.append(Step(runner_for(rest), rest.inputs, rest.outputs))
            break
    if not pieces and segment.makes(body.outputs):
        program = segment.program(body.inputs, body.outputs)
        return program, [program]
    steps: list[Step] = []
    needed = set(map(id, body.outputs))
    for piece in reversed([*pieces, segment]):
        if isinstance(piece, Step) or piece.nodes:
            steps.append(piece if isinstance(piece, Step) else piece.step(needed))
            needed.update(map(id, steps[-1].inputs))
    programs = [step.run for step in steps if isinstance(step.run, Program)]
    return Schedule(body.inputs, steps[::-1], body.outputs), programs


def _remainder(nodes: Sequence[Node], outputs: Sequence[SymbolicTensor]) -> Body:
    """Returns the last nodes of a body as one of their own."""
    made = {id(tensor) for node in nodes for tensor in node.outputs}
    read = {id(x): x for node in nodes for x in node.inputs}
    inputs = [x for key, x in read.items() if key not in made and x._value is None]
    return Body(inputs, nodes, [tensor for tensor in outputs if id(tensor) in made])
