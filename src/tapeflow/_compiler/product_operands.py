"""Where the kernel of a product finds its operands: in place, or in copies that it makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tapeflow._compiler import ir
from tapeflow._compiler.blocking import Blocking, ceil_div
from tapeflow._compiler.frame import Frame
from tapeflow._compiler.ir import Span
from tapeflow._compiler.layout import layout_of
from tapeflow._compiler.memory_access import Address, Index, coordinates, dot, smaller
from tapeflow._compiler.products import A, in_one_line
from tapeflow._core.cell import ALIGNMENT
from tapeflow._ops.primitives import strides_of

_LOOK_AHEAD = 12  # rows that a copy prefetches

Steps = tuple[Index, Index]  # a range of them


class Operand(NamedTuple):
    start: Address
    strides: list[int]  # along the sum's stepped axes
    inner: int  # along its inner one

    def plus(self, index: Index) -> Operand:
        return self._replace(start=self.start.plus(index))

    def offset(self, indices: Sequence[Index], k: Index) -> Index:
        return dot([*indices, k], [*self.strides, self.inner])


def offset_of(index: Index, spans: Sequence[Span], role: int) -> Index:
    axes = layout_of((span.size, span.strides[role]) for span in spans).axes
    return dot(coordinates(index, [axis.size for axis in axes]), [axis.stride for axis in axes])


class Operands:
    def __init__(self, frame: Frame, node: ir.Product, unit: Blocking) -> None:
        self._frame, self._code, self._node, self._unit = frame, frame.code, node, unit
        self._lanes = frame.host.lanes(node.dtype)
        self._height = math.prod(span.size for span in node.rows)
        # Parts and slabs are ranges of `stepped`, and each step runs all of `inner`.
        several = len(node.summed) > 1
        self.stepped = node.summed[:-1] if several else node.summed
        self.inner = node.summed[-1] if several else Span(1, (0, 0))
        self.steps = math.prod(span.size for span in self.stepped)
        self._slab_depth = ceil_div(self.steps, node.parts * unit.slabs) * self.inner.size

    def indices(self, step: Index) -> list[Index]:
        return coordinates(step, [span.size for span in self.stepped])

    def matrix(self, role: int, item: Index) -> Operand:
        """Returns a or b for one item of the batch."""
        node = self._node
        start = self._frame.buffer(node.a if role == A else node.b)
        start = start.plus(offset_of(item, node.batch, role) + node.offsets[role])
        return Operand(start, [x.strides[role] for x in self.stepped], self.inner.strides[role])

    def rows(self, a: Operand, tile: Index) -> list[Operand]:
        """The last tile moves back to overlap the one before, so that all of its rows exist."""
        spans, count = self._node.rows, self._node.tile.rows
        top = smaller(tile * count, self._height - count)
        if not spans or not in_one_line(spans, count):
            return [a.plus(offset_of(top + i, spans, A)) for i in range(count)]
        first = a.plus(offset_of(top, spans, A))
        return [first.plus(i * spans[-1].strides[A]) for i in range(count)]

    def upcoming(self, first_row: Operand) -> Operand | None:
        """Returns what to prefetch during a tile's sum: the part of a that the next tile needs."""
        node, count = self._node, self._node.tile.rows
        run, apart = node.summed[-1], node.rows[-1].strides[A] if node.rows else 0
        line = ALIGNMENT // node.dtype.size
        if apart == 1 and run.strides[A] > 8 * line:  # it is transposed, and its tiles share lines
            return None if self._unit.packs_a else first_row.plus(count + line)
        if run.strides[A] != 1 or not 0 < apart <= run.size:
            return None
        # Its rows touch or overlap, so one pointer can sweep over what is new in them.
        pace = ceil_div(count * apart, run.size)
        ahead = first_row.plus((count - 1) * apart + run.size)
        return ahead._replace(inner=pace) if ahead.inner else ahead._replace(strides=[pace])

    def terms_per_line(self, operand: Operand) -> int:
        """Returns how many terms in a row surely take it no further than a cache line."""
        pace = (operand.inner or operand.strides[-1]) * self._node.dtype.size
        return max(ALIGNMENT // abs(pace), 1)

    def packed_a(self, a: Operand, top: Index, steps: Steps) -> Callable[[Index], list[Operand]]:
        """Copies a transposed a's part of the band that begins at `top`, a tile after another.

        Returns a function that gives a tile's rows.
        """
        count, band, (stride,) = self._node.tile.rows, self._unit.band, a.strides
        copy, apart = self._room(band, count, steps)
        sources = [self.rows(a, top + tile)[0].start for tile in range(band)]
        with self._code.loop(*steps) as step:
            target = copy.start.plus(step * count)
            for tile, source in enumerate(sources):
                self._copy(source.plus(step * stride), target.plus(tile * apart), count)
            for start in range(0, band * count, self._lanes):
                sources[0].plus((step + _LOOK_AHEAD) * stride + start).prefetch()
        return lambda tile: [copy.plus((tile - top) * apart + i) for i in range(count)]

    def packed_b(self, b: Operand, first_panel: Index, steps: Steps) -> tuple[Operand, int]:
        """Copies a block into panels, and returns them with the distance from one to the next."""
        code, panels, width = self._code, self._unit.panels, self._node.tile.columns
        whole, rest = divmod(self._node.columns, width)
        copy, apart = self._room(panels, width, steps)
        stride = b.inner or b.strides[0]
        ahead = ceil_div(_LOOK_AHEAD, panels) * stride
        count = smaller(whole - first_panel, panels)
        with code.loop(*(step * self.inner.size for step in steps)) as row:
            source, target = b.start.plus(row * stride), copy.start.plus(row * width)
            with code.loop(0, count) as panel:
                self._copy(source.plus(panel * width), target.plus(panel * apart), width, ahead)
            if rest:
                with code.when(count < panels):
                    self._copy(source.plus(count * width), target.plus(count * apart), rest, ahead)
        return copy, apart

    def _room(self, count: int, width: int, steps: Steps) -> tuple[Operand, int]:
        """Returns scratch memory for `count` strips of a slab, and the distance between them."""
        apart = (ceil_div(self._slab_depth * width, self._lanes) + 1) * self._lanes
        start, step = self._frame.scratch(self._node.dtype, count * apart), self.inner.size * width
        strides = [step * n for n in strides_of([span.size for span in self.stepped])]
        return Operand(start.plus(steps[0] * -step), strides, width), apart

    def _copy(self, source: Address, target: Address, count: int, ahead: int = 0) -> None:
        """It stores whole vectors, and so may write past the end."""
        lanes = min(self._lanes, 1 << (count - 1).bit_length())
        for start in range(0, count, lanes):
            if ahead:
                source.plus(start + ahead).prefetch()
            target.plus(start).store(source.plus(start).load_first(count - start, lanes))
