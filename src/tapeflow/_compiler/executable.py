"""Runs a graph on NumPy until compiling it for the shapes at hand has become worth the wait."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from tapeflow._compiler.locks import compile_lock
from tapeflow._core import dtypes
from tapeflow._core.outline import outline_of
from tapeflow._core.recent import Recent
from tapeflow._core.settings import jit_mode, settings
from tapeflow._core.tensor import EagerTensor
from tapeflow._graph.executor import Runner, interpreter
from tapeflow._graph.graph import Body
from tapeflow._graph.passes import prune, specialise

# Rough costs in microseconds. They are fixed, so that no clock decides what runs.
_PER_NUMPY_OP = 5
_PER_CALL = 10
_PER_NUMPY_ELEMENT = 0.003


class Prices(NamedTuple):
    """How much work on NumPy pays for each stage of a compile."""

    to_start: float = 30_000
    per_planned_op: float = 400
    per_kernel: float = 12_000
    threshold: float = 0  # the least that the thread must have spent in all


_OPAQUE = dtypes.TypeSet(dtypes.resource, dtypes.variant).mask


class _Meter(threading.local):
    spent = 0.0  # by this thread on what native code would save, nested blocks included


meter = _Meter()


def _shape_key(arguments: Sequence[EagerTensor]) -> Hashable:
    return tuple(outline_of(x) if x.dtype._bit & _OPAQUE else x._array.shape for x in arguments)


class _Progress:
    """How far the graph has come towards native code, for one set of shapes."""

    def __init__(self, price: float) -> None:
        self.owed = price  # how much more NumPy must work before the next stage
        self.plan: tuple[Runner, list[Any]] | None = None
        self.runner: Runner | None = None


class Executable:
    def __init__(
        self, body: Body, at_once: bool = False, in_loop: bool = False, prices: Prices | None = None
    ) -> None:
        """`in_loop` says that it is called too often to copy whole lists in and out.

        With `prices` of its own, it pays them even under TAPEFLOW_JIT=always.
        """
        self._in_loop, self._prices = in_loop, prices or Prices()
        self._mode = jit_mode()
        self._at_once = at_once or (self._mode == "always" and prices is None)
        self.inputs, self._body = body.inputs, prune(body)
        self._interpreter = interpreter(self._body)
        self._progress: Recent[Hashable, _Progress] = Recent()

    def settled(self, arguments: Sequence[EagerTensor]) -> Runner | None:
        """Returns what will serve arguments of these shapes from now on, if that is decided."""
        progress = self._progress.get(_shape_key(arguments))
        return None if progress is None else progress.runner

    def __call__(self, arguments: Sequence[EagerTensor]) -> list[EagerTensor]:
        key, ops, prices = _shape_key(arguments), len(self._body.nodes), self._prices
        progress = self._progress.get(key)
        if progress is None:
            price = prices.to_start + ops * prices.per_planned_op
            progress = self._progress[key] = _Progress(price)
            if self._mode == "never":
                progress.runner = self._interpreter
        is_due = self._at_once or (progress.owed <= 0 and meter.spent >= prices.threshold)
        if progress.runner is None and is_due:
            with compile_lock:
                self._advance(progress, arguments)
        meter.spent += _PER_CALL
        if progress.runner is not None:
            return progress.runner(arguments)
        before, spent = self._interpreter.elements, meter.spent
        results = self._interpreter(arguments)
        elements = self._interpreter.elements - before
        meter.spent += ops * _PER_NUMPY_OP + elements * _PER_NUMPY_ELEMENT
        progress.owed -= meter.spent - spent
        return results

    def _advance(self, progress: _Progress, arguments: Sequence[EagerTensor]) -> None:
        """Plans the kernels, which shows what they will cost, and compiles them once it is paid."""
        from tapeflow._compiler.partition import partition  # it loads LLVM

        if progress.runner is not None:
            return
        if progress.plan is None:
            try:
                body = specialise(self._body, arguments)
            except ValueError:  # the shapes do not fit an op, whose kernel will say so
                progress.runner = self._interpreter
                return
            progress.plan = partition(body, self._for_the_rest, takes_lists=not self._in_loop)
            if not self._at_once:
                trust_cache = not settings.op_determinism
                count = sum(program.kernels_to_compile(trust_cache) for program in progress.plan[1])
                progress.owed += count * self._prices.per_kernel
        if self._at_once or progress.owed <= 0:
            runner, programs = progress.plan
            for program in programs:
                program.load()
            progress.runner, progress.plan = runner, None

    def _for_the_rest(self, rest: Body) -> Executable:
        return Executable(rest, self._at_once, self._in_loop)
