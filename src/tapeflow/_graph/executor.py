"""Runs a graph in host memory, a step at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapeflow._core.kernels import run_kernel
from tapeflow._core.tensor import EagerTensor, wrap
from tapeflow._graph.graph import Body, Node, SymbolicTensor

Runner = Callable[[Sequence[EagerTensor]], list[EagerTensor]]


class Step(NamedTuple):
    run: Runner
    inputs: Sequence[SymbolicTensor]
    outputs: Sequence[SymbolicTensor]
    node: Node | None = None  # whose NumPy kernel it runs


def kernel_step(node: Node) -> Step:
    """Returns the step that runs a node's NumPy kernel."""
    run = functools.partial(run_kernel, node.op, attrs=node.attrs)
    return Step(run, node.inputs, node.outputs, node)


class Schedule:
    """Steps that run in order, each value being let go after its last use."""

    def __init__(
        self,
        inputs: Sequence[SymbolicTensor],
        steps: Sequence[Step],
        outputs: Sequence[SymbolicTensor],
    ) -> None:
        self.steps = steps
        self._slots = {id(tensor): slot for slot, tensor in enumerate(inputs)}
        self._arity = len(inputs)
        self._constants: list[Any] = []  # the slots after the inputs, as they are at the start
        wiring = [
            (list(map(self._slot, step.inputs)), list(map(self._slot, step.outputs)))
            for step in steps
        ]
        self._outputs = list(map(self._slot, outputs))
        self._steps = []
        live = set(self._outputs)
        for step, (reads, writes) in zip(reversed(steps), reversed(wiring)):
            self._steps.append((step.run, reads, writes, list({*reads, *writes} - live)))
            live.update(reads)
        self._steps.reverse()
        self.elements = 0  # how many it has computed in all of its runs

    def _slot(self, tensor: SymbolicTensor) -> int:
        slot = self._slots.get(id(tensor))
        if slot is None:
            slot = self._slots[id(tensor)] = self._arity + len(self._constants)
            value = tensor._value
            self._constants.append(None if value is None else wrap(value, tensor.dtype))
        return slot

    def __call__(self, arguments: Sequence[EagerTensor]) -> list[EagerTensor]:
        values = [*arguments, *self._constants]
        elements = 0
        for run, reads, writes, last_uses in self._steps:
            for slot, result in zip(writes, run([values[slot] for slot in reads])):
                values[slot] = result
                elements += result._array.size
            for slot in last_uses:
                values[slot] = None
        self.elements += elements
        # Each output is a tensor of its own, which no tape has seen.
        return [wrap(values[slot]._array, values[slot].dtype) for slot in self._outputs]


def interpreter(body: Body) -> Schedule:
    """Returns a function that runs the body on the NumPy kernels."""
    return Schedule(body.inputs, list(map(kernel_step, body.nodes)), body.outputs)
