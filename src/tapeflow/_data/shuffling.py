"""Random orders and random numbers. With seeds, they are TensorFlow's."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapeflow._core import dtypes, seeds
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Array
from tapeflow._data import handles
from tapeflow._data.building import built, rearranged
from tapeflow._data.chunks import CHUNK_LENGTH, INFINITE, UNKNOWN, Chunk, Plan, Stream, of_columns
from tapeflow._data.structure import Structure
from tapeflow._ops.philox import Philox

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset

_SEED_LIMIT = 2**31 - 1


def seed_pair(seed: Any) -> list[Any]:
    """Returns the global seed and an op's own, which are both zero if neither was set."""
    seed = handles.optional_integer("seed", seed)
    if isinstance(seed, handles.Argument):
        own = seed._replace(bind=lambda arrays: seed.bind(arrays) % _SEED_LIMIT)
        return [seeds.seed_attrs(0)["seed"], own]
    return list(map(int, seeds.seed_attrs(seed).values()))


def _words(seed: int, seed2: int) -> Iterator[Array]:
    """Yields the stream of 32-bit words for two seeds, in runs that grow."""
    philox, start, blocks = Philox.from_words(0, seed2, seed), 0, 16
    while True:
        yield philox.blocks(np.arange(start, start + blocks, dtype=np.uint64)).ravel()
        start, blocks = start + blocks, min(4 * blocks, CHUNK_LENGTH)


class Shuffler:
    """Gives each epoch of a dataset its random words. All the dataset's iterators share it."""

    def __init__(self, pair: list[int], varies: bool, fuses: bool = False) -> None:
        self.state = (*(pair if any(pair) else seeds.entropy(2).tolist()), 0)  # and the epoch
        self._varies, self._lock = varies, threading.Lock()
        self.fuses = fuses  # whether TensorFlow makes one stage of this and a `repeat` after it

    def next_epoch(self) -> Iterator[Array]:
        with self._lock:
            seed, seed2, epoch = self.state
            self.state = seed, seed2, epoch + 1
        if self._varies:
            block = Philox.from_words(0, seed2, seed).blocks(np.array([epoch // 2], np.uint64))
            seed, seed2 = block.reshape(2, 2)[epoch % 2].tolist()
        return _words(seed, seed2)


def shuffle(
    self: Dataset,
    buffer_size: Any,
    seed: Any = None,
    reshuffle_each_iteration: bool | None = True,
    name: str | None = None,
) -> Dataset:
    """Draws each element at random from the next `buffer_size`.

    Each epoch has another order unless `reshuffle_each_iteration` is False.
    """
    varies = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
    size = handles.integer("buffer_size", buffer_size)
    return rearranged(self, _shuffled, size, seed_pair(seed), varies)


def _shuffled(source: Plan, size: int, pair: list[int], varies: bool) -> Plan:
    size = sys.maxsize if size == UNKNOWN else size
    handles.require_positive("shuffle", buffer_size=size)
    shuffler = Shuffler(pair, varies, fuses=varies)

    def chunks(upstream: Stream, pool: _Pool) -> Stream:
        for chunk in upstream:
            if chunk.error:
                yield chunk
                continue
            pool.add(chunk)
            if (count := len(pool) - size + 1) > 0:
                yield pool.draw(count, itertools.repeat(size))
        while left := len(pool):
            yield pool.draw(min(left, CHUNK_LENGTH), range(left, 0, -1))

    plan = source.then(lambda upstream: chunks(upstream, _Pool(shuffler.next_epoch())))
    plan.shuffler = shuffler
    return plan


class _Pool:
    """A shuffle's buffer. While all are stacked indices or strings, it holds Python values."""

    def __init__(self, words: Iterator[Array]) -> None:
        self._words = itertools.chain.from_iterable(run.tolist() for run in words)
        self._items: list[Any] = []
        self._start = 0  # the items before it are drawn
        self._dtype: Any = None  # of the bare values, or None while the items are rows

    def __len__(self) -> int:
        return len(self._items) - self._start

    def add(self, chunk: Chunk) -> None:
        columns = chunk.columns or ()
        is_bare = len(columns) == 1 and columns[0].ndim == 1 and columns[0].dtype.kind in "iO"
        if is_bare and (self._dtype is not None or not len(self)):
            self._dtype = columns[0].dtype
            self._items += columns[0].tolist()
            return
        if self._dtype is not None:
            self._items[self._start :] = self._chunk(self._items[self._start :]).rows
            self._dtype = None
        self._items += chunk.rows

    def draw(self, count: int, sizes: Iterable[int]) -> Chunk:
        """Runs `count` steps of Fisher and Yates, each within the next of `sizes`."""
        items, start, drawn = self._items, self._start, []
        for first, size, word in zip(range(start, start + count), sizes, self._words):
            chosen = first + word % size
            drawn.append(items[chosen])
            items[chosen] = items[first]
        items[start : start + count] = [None] * count
        self._start += count
        if self._start > len(self):
            del items[: self._start]
            self._start = 0
        return self._chunk(drawn)

    def _chunk(self, items: list[Any]) -> Chunk:
        if self._dtype is None:
            return Chunk(len(items), items)
        return of_columns(np.fromiter(items, self._dtype, len(items)))


def random(
    seed: Any = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
) -> Dataset:
    """Returns endless int64 values from 0 to 2**32 - 1, by default the same in each epoch."""
    structure = Structure(TensorSpec((), dtypes.int64))
    return built(structure, _random, seed_pair(seed), bool(rerandomize_each_iteration))


def _random(pair: list[int], varies: bool) -> Plan:
    shuffler = Shuffler(pair, varies)
    plan = Plan(lambda _: (of_columns(x.astype(np.int64)) for x in shuffler.next_epoch()), INFINITE)
    plan.shuffler = shuffler
    return plan
