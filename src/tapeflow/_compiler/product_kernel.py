"""The kernel of a matrix product or convolution, with the ops that follow it fused in.

A *unit* of work is a block of tiles. Each tile is summed in registers, a row of b's panel times a
column of a at a time, and left in scratch memory. The epilogue then reads a band of them by rows.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from tapeflow._compiler import ir
from tapeflow._compiler.blocking import ceil_div, choose_blocking
from tapeflow._compiler.elements import Place, sweep, vector_plan
from tapeflow._compiler.frame import Frame
from tapeflow._compiler.fusion import Group
from tapeflow._compiler.llvm_text import INDEX, Local, Value
from tapeflow._compiler.memory_access import Address, Index, coordinates, smaller
from tapeflow._compiler.product_operands import Operand, Operands, Steps, offset_of
from tapeflow._compiler.products import RESULT, A, B


class _Round(NamedTuple):
    """One slab of one unit."""

    slab: Index
    steps: Steps
    first_panel: Index
    end_tile: Index
    a: Operand
    b: Operand  # at the first panel
    panel_stride: int


class ProductKernel:
    def __init__(self, frame: Frame, group: Group, node: ir.Product) -> None:
        self.frame, self.group, self.node, self.code = frame, group, node, frame.code
        self.lanes = frame.host.lanes(node.dtype)
        self.height = math.prod(span.size for span in node.rows)
        self.row_tiles = ceil_div(self.height, node.tile.rows)
        self.panels = ceil_div(node.columns, node.tile.columns)
        self.unit = choose_blocking(node, frame.host)
        self.operands = Operands(frame, node, self.unit)
        self.pitch = self.unit.panels * node.tile.columns
        held = self.unit.band if self.unit.slabs == 1 else self.unit.tiles
        self.block = frame.scratch(node.dtype, held * node.tile.rows * self.pitch)
        self.widths, self.epilogue_work = vector_plan(frame, group)

    def write(self) -> None:
        node, unit = self.node, self.unit
        batch = math.prod(span.size for span in node.batch)
        blocks = ceil_div(self.panels, unit.panels), ceil_div(self.row_tiles, unit.tiles)
        sizes = [node.parts, batch, *blocks]
        vectors = node.size // node.columns * ceil_div(node.columns, self.lanes)
        depth = math.prod(span.size for span in node.summed) / node.parts
        units = self.frame.share(math.prod(sizes), self.epilogue_work + vectors * depth)
        with self.code.loop(*units) as index:
            part, item, column_block, row_block = coordinates(index, sizes)
            self._write_unit(part, item, column_block * unit.panels, row_block * unit.tiles)

    def _write_unit(self, part: Index, item: Index, first_panel: Index, first_tile: Index) -> None:
        node, unit, code, operands = self.node, self.unit, self.code, self.operands
        start = part * (node.size // node.parts) + offset_of(item, node.batch, RESULT)
        end = smaller(first_tile + unit.tiles, self.row_tiles)
        with code.loop(0, unit.slabs) as slab:
            piece, pieces = part * unit.slabs + slab, node.parts * unit.slabs
            steps = piece * operands.steps // pieces, (piece + 1) * operands.steps // pieces
            b, apart = operands.matrix(B, item), node.panel_stride
            b = b.plus(first_panel * apart)
            if unit.packs_b:
                b, apart = operands.packed_b(b, first_panel, steps)
            here = _Round(slab, steps, first_panel, end, operands.matrix(A, item), b, apart)
            with self._block_loop(first_tile, unit.tiles, end, unit.band) as top:
                held = 0 if unit.slabs == 1 else (top - first_tile) * (node.tile.rows * self.pitch)
                self._write_band(here, top, self.block.plus(held))
                with code.when(slab > unit.slabs - 2):
                    self._write_epilogue(here, top, self.block.plus(held), start)

    def _write_band(self, here: _Round, top: Index, sums: Address) -> None:
        unit, operands, (tile_rows, tile_columns) = self.unit, self.operands, self.node.tile
        packed = operands.packed_a(here.a, top, here.steps) if unit.packs_a else None
        with self._block_loop(here.first_panel, unit.panels, self.panels) as panel:
            across = panel - here.first_panel
            columns = here.b.plus(across * here.panel_stride)
            for count in self._panel_widths(panel):
                with self._block_loop(top, unit.band, here.end_tile) as tile:
                    rows = packed(tile) if packed else operands.rows(here.a, tile)
                    corner = (tile - top) * (tile_rows * self.pitch) + across * tile_columns
                    self._write_tile(here, rows, columns, count, sums.plus(corner))

    def _block_loop(
        self, first: Index, count: int, end: Index, step: int = 1
    ) -> contextlib.AbstractContextManager[Index]:
        if count <= step:
            return contextlib.nullcontext(first)
        return self.code.loop(first, smaller(first + count, end), step, may_be_empty=False)

    def _panel_widths(self, panel: Index) -> Iterator[int]:
        """Yields each width that a panel can have, within code that runs only for that width."""
        whole, rest = divmod(self.node.columns, self.node.tile.columns)
        if not whole or not rest:
            yield rest or self.node.tile.columns
            return
        with self.code.when(panel < whole):
            yield self.node.tile.columns
        with self.code.when(panel > whole - 1):
            yield rest

    def _write_tile(
        self, here: _Round, rows: list[Operand], panel: Operand, count: int, results: Address
    ) -> None:
        code, lanes = self.code, self.lanes
        starts = range(0, count, lanes)
        totals = {
            (i, start): Local(code, self.node.dtype, lanes).set(0)
            for i in range(len(rows))
            for start in starts
        }
        if self.unit.slabs > 1:
            with code.when(here.slab > 0):
                for (i, start), total in totals.items():
                    total.set(results.plus(i * self.pitch + start).load(lanes))

        upcoming = self.operands.upcoming(rows[0])
        copies = (
            self.unit.unrolled if count >= min(self.node.columns, self.node.tile.columns) else 1
        )
        for indices, k, copy in self._terms(here.steps, copies):
            if upcoming is not None and copy % self.operands.terms_per_line(upcoming) == 0:
                upcoming.start.plus(upcoming.offset(indices, k)).prefetch()
            row, column = panel.start.plus(panel.offset(indices, k)), rows[0].offset(indices, k)
            vectors = [row.plus(start).load_first(count - start, lanes) for start in starts]
            for i, operand in enumerate(rows):
                scalar = operand.start.plus(column).load().spread(lanes)
                for start, vector in zip(starts, vectors):
                    totals[i, start].set(scalar.fma(vector, totals[i, start].get()))
        for (i, start), total in totals.items():
            results.plus(i * self.pitch + start).store(total.get())

    def _terms(self, steps: Steps, copies: int) -> Iterator[tuple[list[Index], Index, int]]:
        """Yields, within loops, a term's stepped and inner indices, and the number of its copy."""
        code, operands = self.code, self.operands
        if operands.inner.size == 1:
            for step, copy in code.unrolled(*steps, copies):
                yield operands.indices(step), 0, copy
            return
        with code.loop(*steps, may_be_empty=False) as step:
            indices = operands.indices(step)
            for k, copy in code.unrolled(0, operands.inner.size, copies):
                yield indices, k, copy

    def _write_epilogue(self, here: _Round, top: Index, block: Address, start: Index) -> None:
        """`start` is the position in the result at which the unit's matrix begins."""
        node, code, group, widths = self.node, self.code, self.group, self.widths
        first_row, first_column = top * node.tile.rows, here.first_panel * node.tile.columns
        end = smaller(here.end_tile * node.tile.rows, self.height)
        if self.pitch < node.columns and self.pitch % widths[0]:
            widths = [self.lanes, *filter(None, [node.columns % self.lanes])]
        overlap = -self.height % node.tile.rows
        next_band = self.unit.band * node.tile.rows * node.columns
        with self._block_loop(first_row, self.unit.band * node.tile.rows, end) as row:
            held = row - first_row
            if overlap:
                in_last_tile = code.value(row, INDEX) > self.height + overlap - node.tile.rows - 1
                held = in_last_tile.select(code.value(held + overlap, INDEX), held)
            sums = block.plus(held * self.pitch - first_column)
            position = start + offset_of(row, node.rows, RESULT)
            indices = coordinates(position // node.columns, group.domain.sizes[:-1])

            def body(column: Index, lanes: int) -> None:
                values: dict[ir.Node, Value] = {node: sums.plus(column).load(lanes)}
                place = Place(self.frame, group, [*indices, column], lanes, values, next_band)
                for member in group.ordered:
                    place.compute(member)

            sweep(code, node.columns, widths, body, (first_column, self.pitch))
