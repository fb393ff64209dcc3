"""Turns a batch of deferred eager ops into a graph, which is compiled once it has paid for that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tapeflow._compiler.executable import Executable, Prices
from tapeflow._core.batch_tree import Runner, Slot, Step
from tapeflow._core.tensor import EagerTensor
from tapeflow._graph.graph import Body, Graph, Node, SymbolicTensor

# A quarter of a function's, since a batch on NumPy is slower than its ops would have been at once.
# The threshold keeps short programs from loading the compiler.
_PRICES = Prices(to_start=2_000, per_planned_op=100, per_kernel=3_000, threshold=100_000)


class _Tensors(dict[Slot, SymbolicTensor]):
    def __init__(self) -> None:
        self._graph = Graph("eager ops")

    def __missing__(self, slot: Slot) -> SymbolicTensor:
        tensor = self[slot] = SymbolicTensor(self._graph, slot.dtype, slot.dims, "eager")
        tensor._value = None if slot.value is None else slot.value._array
        return tensor

    def of(self, slots: Sequence[Slot]) -> list[SymbolicTensor]:
        return [self[slot] for slot in slots]


def runner_for(last: Step, wanted: Sequence[Slot]) -> Runner:
    tensors, steps = _Tensors(), last.path()[::-1]
    nodes = [Node(x.op, tensors.of(x.operands), x.attrs, tensors.of(x.results)) for x in steps]
    given = [slot for step in steps for slot in step.arguments]
    executable = Executable(Body(tensors.of(given), nodes, tensors.of(wanted)), prices=_PRICES)
    settled = None

    def run(arguments: Mapping[Slot, EagerTensor]) -> Sequence[EagerTensor]:
        nonlocal settled
        values = [arguments[slot] for slot in given]
        if settled is not None:
            return settled(values)
        results = executable(values)
        settled = executable.settled(values)
        return results

    return run
