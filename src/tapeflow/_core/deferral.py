"""Puts off eager ops on large tensors until a result is read, to compile them together.

The ops that a thread has put off are its *batch*. An op joins it only after one of the same
*signature* has run: the same attributes, parameters, shapes and dtypes. So errors are raised where
they belong, no shape rule has to run, and shapes that never come again cost next to nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import ref

from tapeflow._core.batch_tree import Extent, Slot, Step, remember, tree
from tapeflow._core.kernels import run_kernel
from tapeflow._core.settings import jit_mode, settings
from tapeflow._core.state import Target, thread
from tapeflow._core.tensor import Array, EagerTensor, Tensor, wrap

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op

_LONGEST_PARAMETER = 64  # and the most results, since SplitV has a size for each


class Batch:
    """Lives as long as one of its tensors is pending.

    It has no lock. Any thread may run it at any moment, twice if need be, since its ops have no
    effects and its tensors are listed only once the path to them is complete.
    """

    __slots__ = ("__weakref__", "arguments", "last", "slots", "tensors")

    def __init__(self) -> None:
        self.last = tree.root
        self.arguments: dict[Slot, EagerTensor] = {}
        self.slots: dict[int, Slot] = {}  # the same, by the id of the array
        self.tensors: list[ref[Any]] = []

    def run(self) -> None:
        """Computes the tensors that anything still refers to."""
        tensors = [x for link in self.tensors.copy() if type(x := link()) is PendingTensor]
        if not tensors:
            return
        results = self.last.compute(tuple([x._slot for x in tensors]), self.arguments)
        for tensor, result in zip(tensors, results):
            _store_array(tensor, result._array)
            tensor.__class__ = EagerTensor  # type: ignore[assignment]
            tensor._batch = None


class _Host(Target):
    """Where an op on a pending tensor goes, unless another of its inputs is elsewhere."""

    def execute(self, op: Op, inputs: Sequence[Any], attrs: Attrs) -> Sequence[Tensor]:
        for tensor in inputs:
            if type(tensor) not in ON_HOST:
                return tensor._home.execute(op, inputs, attrs)
        return defer(op, inputs, attrs)

    def copy_out(self, tensor: Any) -> EagerTensor:
        if (batch := tensor._batch) is not None:
            batch.run()
        else:
            tensor.__class__ = EagerTensor
        return tensor

    evaluate = copy_out


class PendingTensor(EagerTensor):
    """An eager tensor that is yet to be computed, and then becomes a plain one.

    One with no batch has its value already, and becomes plain when that is read.
    """

    __slots__ = ()

    _home = _Host()

    @property
    def _dims(self) -> tuple[int, ...]:
        return self._slot.dims

    @property
    def _array(self) -> Array:  # type: ignore[override]
        return _load_array(_HOME.copy_out(self))


ON_HOST = frozenset([EagerTensor, PendingTensor])
_HOME = PendingTensor._home
_load_array, _store_array = vars(EagerTensor)["_array"].__get__, vars(EagerTensor)["_array"].__set__
PendingTensor.__name__ = PendingTensor.__qualname__ = "EagerTensor"  # libraries look at the name


class _Thread(threading.local):
    batch: Callable[[], Batch | None] = staticmethod(lambda: None)


_thread = _Thread()


def flush() -> None:
    """Computes this thread's pending tensors."""
    if (batch := _thread.batch()) is not None:
        batch.run()


def defer(op: Op, inputs: Sequence[Any], attrs: Attrs) -> Sequence[EagerTensor]:
    """Returns an op's outputs, which are pending if the op can wait. Its inputs are on the host."""
    terms = op.terms
    if terms is None or settings.op_determinism or (terms.is_safe and not terms.is_safe(*inputs)):
        return run_kernel(op, inputs, attrs)
    batch = _thread.batch()
    if batch is None:
        batch = Batch()
        _thread.batch = ref(batch)
    key: list[Any] = [op]
    fresh: tuple[EagerTensor, ...] = ()
    follows = False
    for x in inputs:
        if type(x) is PendingTensor:
            follows = True
            if x._batch is batch:
                key.append(x._slot)
                continue
        array = x._array
        if x.dtype._bit & terms.parameters and array.size <= _LONGEST_PARAMETER:
            key.append((x.dtype._bit, array.shape, array.tobytes()))
        elif slot := batch.slots.get(id(array)):
            key.append(slot)
        else:
            key.append((x.dtype._bit, array.shape))
            fresh += (x,)
    if attrs:
        key += attrs.items()
    last = batch.last
    step = last.latest
    if step is None or step.key != key:
        step = last.following.get(tuple(key))
    if step is None:
        signature = tuple(map(_outline, key))
        results = tree.outcomes.get(signature)
        if results is None:
            computed = _run_at_once(signature, op, inputs, attrs)
            results = tree.outcomes.get(signature) if follows else None
            return list(map(_as_if_pending, computed, results)) if results else computed
        if last.extent.ends_before(signature):
            batch.run()
            del _thread.batch
            return defer(op, inputs, attrs)
        step = _new_step(last, signature, results, key[1 : 1 + len(inputs)], inputs)
        step.op, step.attrs, step.key = op, dict(attrs), key
        last.following[tuple(key)] = step
    if fresh:
        for slot, x in zip(step.arguments, fresh):
            batch.arguments[slot], batch.slots[id(x._array)] = x, slot
    batch.last = last.latest = step
    outputs = []
    for slot in step.results:
        y = PendingTensor()
        y.dtype, y._key, y._batch, y._slot = slot.dtype, None, batch, slot
        batch.tensors.append(ref(y))
        outputs.append(y)
    if settings.shares_memory:
        batch.run()
    return outputs


def call_deferred(op: Op, inputs: Sequence[Any], attrs: Attrs) -> EagerTensor:
    """Defers an op of one output, and tells the recorders.

    Most have one or two pending inputs and come where they came last time, which takes few steps.
    """
    x, y, count = inputs[0], inputs[-1], len(inputs)
    output: Any = None
    if type(x) is type(y) is PendingTensor and count < 3 and not (attrs or settings.op_determinism):
        batch = x._batch
        is_open = batch is not None and y._batch is batch is _thread.batch()
        step = batch.last.latest if is_open else None
        if step and step.key == ([op, x._slot, y._slot] if count == 2 else [op, x._slot]):
            batch.last, slot, output = step, step.results[0], PendingTensor()
            output.dtype, output._key, output._batch, output._slot = slot.dtype, None, batch, slot
            batch.tensors.append(ref(output))
    if output is None:
        (output,) = defer(op, inputs, attrs)
    for recorder in thread.recorders:
        recorder.record(op, inputs, attrs, (output,))
    return output


def _outline(operand: Any) -> Hashable:
    return (operand.dtype._bit, operand.dims) if type(operand) is Slot else operand


def _run_at_once(signature: Hashable, op: Op, inputs: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
    outputs = run_kernel(op, inputs, attrs)
    if signature not in tree.outcomes:
        can_wait = jit_mode() != "never" and 0 < len(outputs) <= _LONGEST_PARAMETER
        can_wait &= all(y.dtype._bit & op.terms.results for y in outputs)  # type: ignore[union-attr]
        slots = [Slot(y.dtype, y._dims, y._array.nbytes) for y in outputs]
        tree.outcomes[signature] = slots if can_wait else None
        remember(1)
    return outputs


def _as_if_pending(tensor: EagerTensor, slot: Slot) -> EagerTensor:
    """Draws the next op here too, however small, so that a loop learns a whole chain at once."""
    y = PendingTensor()
    y.dtype, y._key, y._batch, y._slot = slot.dtype, None, None, slot
    _store_array(y, tensor._array)
    return y


def _new_step(
    last: Step, signature: Hashable, results: list[Slot], keys: list[Any], inputs: Sequence[Any]
) -> Step:
    ops, held, computed, opening = last.extent
    operands, arguments = keys.copy(), []
    for index, (key, x) in enumerate(zip(keys, inputs)):
        if type(key) is not Slot:
            operands[index] = slot = Slot(x.dtype, x._dims, x._array.nbytes)
            if len(key) == 3:
                slot.value = wrap(x._array.copy(), x.dtype)
            else:
                arguments.append(slot)
                held += slot.nbytes
    computed += sum([y.nbytes for y in results])
    step = Step(Extent(ops + 1, held, computed, opening or signature))
    step.earlier, step.operands, step.arguments = last, operands, arguments
    step.results = [Slot(y.dtype, y.dims, y.nbytes) for y in results]
    remember(1)
    return step
