"""Computes a group's members at one place of its domain, a vector at a time."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

from tapeflow._compiler import emit, ir
from tapeflow._compiler.frame import Frame
from tapeflow._compiler.fusion import Group
from tapeflow._compiler.ir import Node, Ref
from tapeflow._compiler.layout import Layout, dense
from tapeflow._compiler.llvm_text import INDEX, Code, Local, Value
from tapeflow._compiler.memory_access import Address, Index, dot
from tapeflow._core import dtypes
from tapeflow._core.cell import ALIGNMENT
from tapeflow._ops.primitives import identity_of

_LONG_SUM = 2048  # float32 sums of more terms than this in one lane are kept in float64


class Accumulator:
    """A running reduction, held in one register for each width of vector that it is given."""

    def __init__(
        self, code: Code, node: ir.Reduction | ir.Fold | ir.Scan, widths: set[int], terms: int
    ):
        self._combiner, self._dtype = node.combiner, node.dtype
        long = node.combiner == "sum" and node.dtype is dtypes.float32 and terms > _LONG_SUM
        self._kept = dtypes.float64 if long else node.dtype
        start = identity_of(node.combiner, node.dtype)
        self._totals = {
            lanes: Local(code, self._kept, lanes).set(start) for lanes in sorted(widths)
        }

    def add(self, value: Value, lanes: int) -> None:
        total = self._totals[lanes]
        total.set(emit.COMBINE[self._combiner](total.get(), emit.cast(value, self._kept)))

    def by_lane(self) -> Value:
        (total,) = self._totals.values()
        return emit.cast(total.get(), self._dtype)

    def total(self) -> Value:
        parts = [emit.combine_lanes(self._combiner, x.get()) for x in self._totals.values()]
        return emit.cast(functools.reduce(emit.COMBINE[self._combiner], parts), self._dtype)


def vector_widths(length: int, lanes: int, native: int) -> list[int]:
    """Returns the width of a row's repeated vector, and then those of the vectors that end it."""
    rest = length % lanes
    return [lanes, *[native] * (rest // native), *filter(None, [rest % native])]


def sweep(
    code: Code,
    length: int,
    widths: Sequence[int],
    body: Callable[[Index, int], None],
    block: tuple[Index, int] | None = None,
) -> None:
    """Calls `body(column, lanes)` across a row, or a (start, size) block of whole vectors of it."""
    lanes, *ending = widths
    whole = length - sum(ending)
    start, stop = 0, whole
    at_the_end: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if block is not None and block[1] < length:
        start, stop = block[0], (block[0] + block[1]).at_most(whole)
        if ending:
            at_the_end = code.when(block[0] > length - 1 - block[1])
    if whole:
        with code.loop(start, stop, lanes) as column:
            body(column, lanes)
    with at_the_end:
        for lanes in ending:
            body(whole, lanes)
            whole += lanes


_AHEAD = 1024  # elements, or about a page, at whose end the CPU's own prefetching stops


class Place:
    """Some neighbouring elements along the domain's last axis, and the values found there."""

    def __init__(
        self,
        frame: Frame,
        group: Group,
        indices: Sequence[Index],
        lanes: int,
        values: dict[Node, Value],
        ahead: int = _AHEAD,
    ) -> None:
        self.frame, self.group, self.indices, self.lanes = frame, group, indices, lanes
        self.values, self._ahead = values, ahead

    def locate(self, layout: Layout) -> tuple[Index, int]:
        """Returns the first lane's position in a layout, and the stride between lanes."""
        domain = self.group.domain
        strides = layout.repeated(domain.size // layout.size).along(domain.sizes)
        return dot(self.indices, strides) + layout.offset, strides[-1]

    def read(self, ref: Ref) -> Value:
        if ref.node in self.group.members:
            return self.values[ref.node]
        return self._fetch(ref.node, *self.locate(ref.layout))

    def _fetch(self, node: Node, position: Index, stride: int) -> Value:
        code = self.frame.code
        if isinstance(node, ir.Literal):
            return code.constant(node.value, node.dtype)
        if isinstance(node, ir.Iota):
            first = emit.cast(code.value(position, INDEX), node.dtype)
            steps = [lane * stride for lane in range(self.lanes if stride else 1)]
            return first + code.vector(steps, node.dtype)
        return self._address(node, position, stride).load(self.lanes, stride)

    def _address(self, node: Node, position: Index, stride: int) -> Address:
        """In a buffer that is streamed through, it also prefetches what is needed later."""
        address, line = self.frame.buffer(node).plus(position), ALIGNMENT // node.dtype.size
        is_large = node.nbytes > self.frame.host.l2_bytes // 4
        if is_large and node.size >= self.group.domain.size and stride == 1 and self.lanes >= line:
            for start in range(0, self.lanes, line):
                address.plus(start + self._ahead).prefetch()
        return address

    def compute(self, node: Node) -> None:
        """Finds a member's value, unless it is known, and stores it if it is needed elsewhere."""
        if node not in self.values:
            self.values[node] = self._value_of(node)
        if node in self.group.stored:
            layout = node.place if isinstance(node, ir.Piece) else dense(node.size)
            position, stride = self.locate(layout)
            value = self.values[node].spread(self.lanes)
            self._address(node, position, stride).store(value, stride)

    def _value_of(self, node: Node) -> Value:
        if isinstance(node, ir.Take):
            return self._take(node)
        if isinstance(node, ir.Fold):
            return self._fold(node)
        assert isinstance(node, ir.Map)
        inputs = [self.read(ref) for ref in node.inputs]
        if emit.can_fail(node):
            self.frame.fail_if(emit.combine_lanes("max", emit.failure(node, inputs)))
        return emit.apply(node, inputs)

    def _take(self, node: ir.Take) -> Value:
        rows = self.read(node.rows).at_least(0).at_most(node.limit - 1)
        position, stride = self.locate(node.layout)
        if rows.lanes > 1:
            position += self.frame.code.vector([i * stride for i in range(self.lanes)], INDEX)
        table: Address = self.frame.buffer(node.table)
        return table.plus(rows * node.stride + position).load(self.lanes, stride)

    def _fold(self, node: ir.Fold) -> Value:
        code = self.frame.code
        starts = [self.locate(ref.layout) for ref in node.factors]
        terms = math.prod(span.size for span in node.loops)
        total = Accumulator(code, node, {self.lanes}, terms)
        with nested_loops(code, [span.size for span in node.loops]) as indices:
            factors = [
                self._fetch(
                    ref.node, start + dot(indices, [s.strides[i] for s in node.loops]), step
                )
                for i, (ref, (start, step)) in enumerate(zip(node.factors, starts))
            ]
            total.add(functools.reduce(operator.mul, factors), self.lanes)
        return total.by_lane()


@contextlib.contextmanager
def nested_loops(code: Code, sizes: Sequence[int]) -> Iterator[list[Index]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(code.loop(0, size)) for size in sizes]


def vector_plan(frame: Frame, group: Group) -> tuple[list[int], float]:
    """Returns the widths of the vectors that cover a row, and the group's work in all."""
    members = group.members
    native = frame.host.vector_bytes // 4
    traffic = 2 * (len(group.stored) + len(group.loads()))
    work = (
        sum(emit.cost(n) * (1 if n.size == group.domain.size else 0.1) for n in members) + traffic
    )
    length = group.domain.sizes[-1]
    # Two registers side by side keep the units busy through a long chain of dependent instructions.
    doubled = length >= 4 * native or length == 2 * native
    lanes = 2 * native if doubled and len(members) < 48 else native
    vectors = group.domain.size // length * -(-length // native)
    return vector_widths(length, lanes, native), work * vectors
