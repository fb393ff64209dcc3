"""Cuts a product into units of work that fit the caches.

A block of b stays in the second-level cache, as deep as it can be, while the rows of a stream by.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tapeflow._compiler import ir
from tapeflow._compiler.host import Host
from tapeflow._compiler.layout import layout_of
from tapeflow._compiler.products import A, B

_NEAR_BYTES = 12 << 10  # results that stay in the first-level cache
_FAR_APART = 512  # bytes; rows at such a stride fall into few cache sets, and on many pages
_SHORT_SLAB = 256  # steps, for so few rows that b is best read in the order in which it lies
_PACKED_BAND = 96  # rows of a transposed a that are copied at a time
# What fetching an element from beyond the cache costs, in multiplications of one element.
_COPIED, _STREAMED = 24, 4
_ROW_START = 8000  # likewise, for the epilogue to begin on a piece of a row
_WORTH_UNROLLING = 1 << 21  # multiplications; fewer do not repay the longer compile
_UNROLLED_BODY = 128  # vector multiplications, at most
_FEW_TILES = 4  # fewer do not repay a copy of b


class Blocking(NamedTuple):
    """A unit is `tiles` by `panels` tiles, whose sums are made in `slabs` rounds.

    A round may first copy its block of b to where that is contiguous. It then takes a `band` of
    tiles at a time, and may copy their part of a likewise. A tile's innermost loop adds `unrolled`
    terms at a time.
    """

    tiles: int
    panels: int
    band: int
    unrolled: int
    slabs: int = 1
    packs_a: bool = False
    packs_b: bool = False


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def _even_share(total: int, most: int) -> int:
    """Returns the size, up to `most`, of the fewest equal parts that cover `total`."""
    return ceil_div(total, ceil_div(total, max(most, 1)))


def choose_blocking(node: ir.Product, host: Host) -> Blocking:
    tile, item = node.tile, node.dtype.size
    height = math.prod(span.size for span in node.rows)
    depth = ceil_div(math.prod(span.size for span in node.summed), node.parts)
    tiles, panels = ceil_div(height, tile.rows), ceil_div(node.columns, tile.columns)
    matrices = node.size // (height * node.columns)
    tile_bytes = tile.rows * tile.columns * item
    packs_a = height >= 32 and _a_is_scattered(node, depth, host)

    if not packs_a and depth * panels * tile.columns * item <= host.l2_bytes // 16:
        # All of b stays near, so units can be small.
        across = _even_share(panels, 2 * _NEAR_BYTES // tile_bytes)
        enough = tiles * matrices * ceil_div(panels, across) // (4 * host.cores)
        down = _even_share(tiles, min(_NEAR_BYTES // (across * tile_bytes), enough))
        return Blocking(down, across, down, _unrolled(node, host))

    # A copy of a serves one block of b, so that must then be wide rather than deep.
    narrowest = min(max(node.columns, _PACKED_BAND), 512) if packs_a else min(node.columns, 64)
    room, has_rows = host.l2_bytes // 3, tiles >= _FEW_TILES
    deepest = room // (max(narrowest, tile.columns) * item) if has_rows else _SHORT_SLAB
    steps = math.prod(span.size for span in node.summed[:-1] or node.summed) // node.parts
    slabs = min(ceil_div(depth, deepest), steps)
    panel_bytes = ceil_div(steps, slabs) * ceil_div(depth, steps) * tile.columns * item
    packs_b = has_rows and _b_is_strided(node) and panel_bytes <= 2 * room
    band = ceil_div(_PACKED_BAND, tile.rows) if packs_a else 1 if has_rows else tiles

    def cost(shape: tuple[int, int]) -> float:
        """Of each term of the sum, on the core that finishes last."""
        down, across = shape
        rows, columns = down * tile.rows, across * tile.columns
        each_row = (_COPIED if packs_a else _STREAMED) + _ROW_START / depth
        fetching = rows * each_row + columns * _COPIED
        units = matrices * ceil_div(tiles, down) * ceil_div(panels, across)
        lag = 0.2 if host.cores > 1 else 0  # cores differ in speed, so smaller units are safer
        return (ceil_div(units, host.cores) + lag) * (rows * columns + fetching)

    widest = min(room // panel_bytes, host.l2_bytes // 4 // (band * tile_bytes))
    shapes = [
        (down, across)
        for across in _shares(panels)
        for down in _shares(tiles)
        if across <= max(widest, 1)
        and (slabs == 1 or down == 1 or down * across * tile_bytes <= host.l2_bytes // 4)
    ]
    down, across = min(shapes, key=cost)
    band = _even_share(down, band)
    return Blocking(down, across, band, _unrolled(node, host), slabs, packs_a, packs_b)


def _unrolled(node: ir.Product, host: Host) -> int:
    """A loop's own instructions hold up the multiplications, most of all on a shared core."""
    if node.size * math.prod(span.size for span in node.summed) < _WORTH_UNROLLING:
        return 1
    each = node.tile.rows * ceil_div(node.tile.columns, host.lanes(node.dtype))
    most = min(_UNROLLED_BODY // each, node.summed[-1].size // 2, 8)
    return 1 << max(most.bit_length() - 1, 0)


def _a_is_scattered(node: ir.Product, depth: int, host: Host) -> bool:
    """Says whether a is transposed, and a tile's part of it spans more than the cache holds."""
    if len(node.summed) != 1 or len(node.rows) != 1 or node.rows[0].strides[A] != 1:
        return False
    apart = node.summed[0].strides[A] * node.dtype.size
    return apart >= _FAR_APART and depth * apart > host.l2_bytes // 2


def _b_is_strided(node: ir.Product) -> bool:
    """Says whether a panel's rows are evenly spaced over the whole sum, with gaps between them."""
    axes = layout_of((span.size, span.strides[B]) for span in node.summed).axes
    return len(axes) == 1 and axes[0].stride > node.tile.columns


def _shares(total: int) -> list[int]:
    """Returns the sizes of equal parts that are worth trying: for few parts, and for many."""
    counts = [*range(1, 33), *(total >> shift for shift in range(total.bit_length()))]
    return sorted({ceil_div(total, count) for count in counts})
