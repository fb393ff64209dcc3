"""Memory that calls hand on to later ones, since fresh pages cost more than most work on them."""

from __future__ import annotations

import collections
import functools
import math
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from tapeflow._core.cell import ALIGNMENT, Block, aligned_empty, aligned_in
from tapeflow._core.tensor import Array

_WORTH_ALIGNING = 32 << 10  # bytes
_WORTH_KEEPING = 4 << 20  # the C library keeps smaller blocks itself


class Spares(list[Array]):
    """The idle blocks of one size, which last as long as some program has a use for them."""

    nbytes: int
    most = 0  # of those that held results; no call needs more

    def empty(self, shape: Sequence[int], dtype: np.dtype) -> Array:
        """Returns an aligned array whose memory comes back when nothing refers to it."""
        try:
            memory = self.pop()
        except IndexError:
            memory = Block(self.nbytes, np.uint8)
        loan = Block(self.nbytes, np.uint8, memory)
        weakref.finalize(loan, _take_back, weakref.ref(self), memory).atexit = False
        return aligned_in(loan, shape, dtype)


def _take_back(lender: Callable[[], Spares | None], memory: Array) -> None:
    spares = lender()
    if spares is not None and len(spares) < spares.most:
        spares.append(memory)


_spares: weakref.WeakValueDictionary[tuple[str, int], Spares] = weakref.WeakValueDictionary()


def _round_size(nbytes: int) -> int:
    """Pages that are never touched cost nothing, and programs can share a round size."""
    return 1 << nbytes.bit_length()


def spares_for(purpose: str, nbytes: int) -> Spares:
    spares = _spares.setdefault((purpose, _round_size(nbytes)), Spares())
    spares.nbytes = _round_size(nbytes)
    return spares


def allocators(results: Sequence[tuple[Sequence[int], np.dtype]]) -> list[Callable[[], Array]]:
    """Returns a function for each of a program's results, which makes its array."""
    found: list[Callable[[], Array]] = []
    counts: collections.Counter[int] = collections.Counter()
    for shape, dtype in results:
        nbytes = math.prod(shape) * dtype.itemsize
        empty: Callable[..., Array] = np.empty if nbytes < _WORTH_ALIGNING else aligned_empty
        if nbytes >= _WORTH_KEEPING:
            spares = spares_for("results", nbytes + ALIGNMENT)
            counts[spares.nbytes] += 1
            spares.most, empty = max(spares.most, counts[spares.nbytes]), spares.empty
        found.append(functools.partial(empty, shape, dtype))
    return found
