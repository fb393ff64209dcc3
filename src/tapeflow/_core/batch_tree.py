"""What the process remembers of its deferred ops: a tree in which each batch so far is a path.

A loop finds each of its ops there with one look-up, and at the end of the path what runs them all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tapeflow._core.dtypes import DType
from tapeflow._core.kernels import run_kernel
from tapeflow._core.tensor import EagerTensor

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op

_USUAL_OPS, _MOST_OPS = 1024, 4096  # in a batch
_MOST_HELD_BYTES = 512 << 20  # of inputs, which the program may have let go
_MOST_COMPUTED_BYTES = 4 << 30  # Ctrl-C waits for a batch
_MOST_REMEMBERED = 1 << 16  # steps and signatures

Runner = Callable[[Mapping["Slot", EagerTensor]], Sequence[EagerTensor]]

# Hook, filled by `_api.hooks`: returns what computes some slots on the path that ends at a step.
runner_for: Callable[[Step, Sequence[Slot]], Runner]


class Slot:
    """The place of one tensor in all the batches that pass through a step."""

    __slots__ = ("dims", "dtype", "nbytes", "value")

    def __init__(self, dtype: DType, dims: tuple[int, ...], nbytes: int, value: Any = None) -> None:
        self.dtype, self.dims, self.nbytes = dtype, dims, nbytes
        self.value: EagerTensor | None = value  # a parameter's


class Extent(NamedTuple):
    """How large a batch has grown, and the signature of its first op."""

    ops: int = 0
    held_bytes: int = 0
    computed_bytes: int = 0
    opening: Hashable = None

    def ends_before(self, signature: Hashable) -> bool:
        """A long loop is cut where its first op comes round, so that the pieces are alike."""
        return (
            (self.ops >= _USUAL_OPS and (signature == self.opening or self.ops >= _MOST_OPS))
            or self.held_bytes >= _MOST_HELD_BYTES
            or self.computed_bytes >= _MOST_COMPUTED_BYTES
        )


class Step:
    """An op at one place in the tree."""

    __slots__ = (
        "_runners",
        "arguments",
        "attrs",
        "earlier",
        "extent",
        "following",
        "key",
        "latest",
        "op",
        "operands",
        "results",
    )

    earlier: Step
    key: list[Hashable]  # by which it follows `earlier`
    op: Op
    attrs: Attrs
    operands: list[Slot]
    arguments: list[Slot]  # the operands that are new to the batch
    results: list[Slot]

    def __init__(self, extent: Extent) -> None:
        self.extent = extent
        self.following: dict[Hashable, Step] = {}
        self.latest: Step | None = None  # the one that followed last time
        self._runners: dict[tuple[Slot, ...], Runner | None] = {}

    def path(self) -> list[Step]:
        """Returns the steps from this one back to the first."""
        steps, step = [], self
        for _ in range(self.extent.ops):
            steps.append(step)
            step = step.earlier
        return steps

    def compute(
        self, wanted: tuple[Slot, ...], arguments: Mapping[Slot, EagerTensor]
    ) -> Sequence[EagerTensor]:
        """Runs a batch that ends here. Only one that comes again is worth making a graph of."""
        runner = self._runners.get(wanted)
        if runner is None:
            if wanted not in self._runners:
                self._runners[wanted] = None
                remember(1)
                return self._interpret(wanted, dict(arguments))
            runner = self._runners[wanted] = runner_for(self, wanted)  # noqa: F821 (the hook)
            remember(self.extent.ops)
        return runner(arguments)

    def _interpret(self, wanted: Sequence[Slot], values: dict[Slot, Any]) -> list[EagerTensor]:
        needed, work = set(wanted), []
        for step in self.path():
            if not needed.isdisjoint(step.results):
                work.append((step, set(step.operands) - needed))
                needed.update(step.operands)
        for step, last_uses in reversed(work):
            inputs: list[Any] = [values.get(slot, slot.value) for slot in step.operands]
            values.update(zip(step.results, run_kernel(step.op, inputs, step.attrs)))
            for slot in last_uses:
                values.pop(slot, None)
        return [values[slot] for slot in wanted]


class Tree:
    def __init__(self) -> None:
        self.root = Step(Extent())
        # What each signature's op gave when it ran, or None if it cannot be put off.
        self.outcomes: dict[Hashable, list[Slot] | None] = {}
        self.size = 0


tree = Tree()


def forget() -> None:
    """Starts a new tree. Open batches keep their own paths."""
    Tree.__init__(tree)


def remember(count: int) -> None:
    tree.size += count
    if tree.size > _MOST_REMEMBERED:
        forget()
