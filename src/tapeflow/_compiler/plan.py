"""From lowered ops to steps: kernels with the buffers that they use, and jumps between them."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._compiler import ir, memory
from tapeflow._compiler.frame import Kernel
from tapeflow._compiler.fusion import Group, fuse
from tapeflow._compiler.host import Host
from tapeflow._compiler.ir import Node, Ref
from tapeflow._compiler.kernels import kernel_for, list_kernel
from tapeflow._compiler.signatures import signature_of
from tapeflow._core import dtypes


class Step(NamedTuple):
    """Runs a kernel, jumps to `target`, or is the place `label`. Its nodes stay alive until then.

    A jump that `tests` is taken only if its first node is false.
    """

    nodes: list[Node]
    kernel: Kernel | None = None
    label: object = None
    target: object = None
    tests: bool = False


class Plan:
    """The steps that compute `results` and write a routine's updates.

    Attributes:
        results: for each result, the node whose memory it is.
        updated: the sources that are written to.
    """

    def __init__(
        self, routine: ir.Routine, results: Sequence[Ref], host: Host, may_be_undone: bool = False
    ) -> None:
        """Updates that `may_be_undone` are of the arena, and need not wait for the last check."""
        self._builder, self._host = routine.builder, host
        self._claimed: set[Node] = set()
        self._written: dict[Hashable, tuple[Kernel, list[Node]]] = {}
        updates = {
            old: self._claim(new) for old, new in routine.updates.items() if new != old.whole
        }
        self.updated, self.results = set(updates), list(map(self._claim, results))
        writers = [node for new in updates.values() for node in getattr(new, "pieces", (new,))]
        checks = [ref.node for ref in routine.checks]
        groups = fuse([*checks, *updates.values(), *self.results], writers)
        groups, homes = memory.update_in_place(groups, updates, self._builder, may_be_undone)
        places: list[Mapping[Node, Node]] = [memory.owners_of(groups), homes, routine.bindings]
        self.steps = [
            step._replace(nodes=[_followed(node, places) for node in step.nodes])
            for step in self._steps_of(groups)
        ]

    def _claim(self, ref: Ref) -> Node:
        """Returns a node with these elements whose memory is free to be a result's."""
        node = ref.node
        is_computed = not isinstance(node, (ir.Source, ir.Outcome)) and not ir.is_virtual(node)
        if not (is_computed and ref.is_whole) or node in self._claimed:
            node = self._builder.add(ir.Map(node.dtype, ref.layout.size, "Copy", (ref,)))
        self._claimed.add(node)
        return node

    def _steps_of(self, groups: list[Group]) -> Iterator[Step]:
        """A list is released after its last use, unless that use takes it over."""
        lists = sorted(self._builder.lists, key=lambda node: node.order)
        last_uses: dict[Node, int] = {node: -1 for node in lists if isinstance(node, ir.Source)}
        for index, group in enumerate(groups):
            used = (
                node for node in (*group.members, *group.loads()) if node in self._builder.lists
            )
            last_uses.update(dict.fromkeys(used, index))
        ending = collections.defaultdict(list)
        for node, index in last_uses.items():
            ending[index].append(node)
        yield from map(self._releasing, ending[-1])
        for index, group in enumerate(groups):
            node, finished = group.ordered[-1], ending[index]
            if isinstance(node, ir.Control):
                yield from self._control_steps(node)
            elif isinstance(node, ir.ListOp):
                first, *others = node.inputs
                inherits = (
                    node.kind in ("set", "share") and first in finished and first not in others
                )
                finished = [other for other in finished if not (inherits and other is first)]
                yield _running(list_kernel(node, self._host, inherits))
            elif type(node) not in (ir.Assembly, ir.Outcome):  # others have filled their memory
                yield _running(self._kernel_for(group))
            yield from map(self._releasing, finished)

    def _kernel_for(self, group: Group) -> Kernel:
        signature, nodes = signature_of(group)
        if signature not in self._written:
            self._written[signature] = kernel_for(group, self._host), nodes
        kernel, own = self._written[signature]
        twins = dict(zip(own, nodes))
        return kernel._replace(buffers=[twins[node] for node in kernel.buffers])

    def _releasing(self, items: Node) -> Step:
        node = ir.ListOp(dtypes.int64, 1, "release", (items,), 0, False, False)
        return _running(list_kernel(node, self._host, takes_over=False))

    def _control_steps(self, node: ir.Control) -> Iterator[Step]:
        first, second = (Plan(r, [], self._host, may_be_undone=True).steps for r in node.routines)
        shared, middle, end = list(node.stored_operands()), object(), object()
        if node.repeats:
            yield Step(shared, label=middle)
            yield from first
            yield Step([node.flag], target=end, tests=True)
            yield from second
            yield Step([], target=middle)
        else:
            yield Step(shared, target=middle, tests=True)
            yield from first
            yield Step([], target=end)
            yield Step([], label=middle)
            yield from second
        yield Step(shared, label=end)


def _running(kernel: Kernel) -> Step:
    return Step(kernel.buffers, kernel)


def _followed(node: Any, places: Sequence[Mapping[Node, Node]]) -> Node:
    for moved in places:
        node = moved.get(node, node)
    return node
