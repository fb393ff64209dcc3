"""Reverse-mode differentiation: one pass back over a recording."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy import add, asarray

from tapeflow._autodiff.recording import Recording
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST, PendingTensor
from tapeflow._core.dtypes import TypeSet, float32, float64, variant
from tapeflow._core.gradient import GradientRule
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Tensor, quiet, wrap
from tapeflow._ops import arithmetic, creation, indexed_slices, lists, sizes
from tapeflow._ops.indexed_slices import IndexedSlices

Gradient = Tensor | IndexedSlices

_LARGE, _PLAIN_MASK = arithmetic.add_op.large, TypeSet(float32, float64).mask


def backpropagate(
    recording: Recording,
    seeds: Sequence[tuple[int | None, Gradient]],
    sources: Sequence[int | None],
    keep: bool = False,
) -> list[Gradient | None]:
    """Returns the gradient for each source's key, given those for the targets' keys.

    Unless `keep` is on, it uses the entries up as it goes, which frees what they hold early.
    """
    wanted = set(sources) - {None}
    everything = wanted.issuperset(recording.watched)
    useful = set(recording.followed) if everything else recording.descendants(wanted)
    entries = recording.entries.copy()
    if not keep:
        recording.entries = []
    totals: dict[Any, Any] = {}
    grad: Any
    total: Any
    for key, seed in seeds:
        if key in useful or key in wanted:
            _accumulate(totals, key, seed)
    unobserved, run = thread.target is None and not thread.recorders, quiet().run
    while entries:
        output, edges, _, blanks = entries.pop()
        if blanks is None:
            grad = totals.get(output) if output in wanted else totals.pop(output, None)
            if grad is None:
                continue
        else:
            grad = [totals.get(key) if key in wanted else totals.pop(key, None) for key in output]
            if all(item is None for item in grad):
                continue
        dense: Any = grad if type(grad) in ON_HOST else None
        # The gradient's dtype, if NumPy can work on it without more ado.
        plain = None
        if type(grad) is EagerTensor and unobserved and grad._array.size < _LARGE:
            plain = grad.dtype if grad.dtype._bit & _PLAIN_MASK else None
        for rule, reads, key, shape in edges:
            if useful.isdisjoint(key) if type(key) is list else key not in useful:
                continue
            total = totals.get(key) if plain is not None and type(key) is int else None
            adds_at_once = type(total) is EagerTensor and total.dtype is plain
            if rule.on_arrays and type(reads[0]) is EagerTensor and reads[0].dtype is plain:
                array = run(rule.on_arrays, grad._array, reads[0]._array)
                if adds_at_once and array.shape == shape:
                    totals[key] = wrap(asarray(run(add, total._array, array)), total.dtype)
                    continue
                result = wrap(asarray(array), grad.dtype)
            else:
                if dense is None and not rule.sparse:
                    dense = as_tensor(grad) if blanks is None else _filled(grad, blanks)
                result = rule.function(grad if rule.sparse else dense, *reads)
            if type(shape) is tuple and (
                result._array.shape == shape
                if type(result) is EagerTensor
                else type(result) is PendingTensor and result._slot.dims == shape
            ):
                if key not in totals:
                    totals[key] = result
                elif adds_at_once and result is grad:
                    totals[key] = wrap(asarray(run(add, total._array, grad._array)), total.dtype)
                else:
                    _accumulate(totals, key, result)
                continue
            for item_key, item_shape, item in _itemised(rule, key, shape, result):
                if item_key in useful and item is None:
                    recording.note_cut(rule.op, rule, recording.followed.get(item_key, 0))
                elif item_key in useful:
                    _accumulate(totals, item_key, _fitted(rule, item, item_shape))
    return [totals.get(key) for key in sources]


def _filled(grads: list[Gradient | None], blanks: list[Any]) -> list[Tensor]:
    return [
        _zeros(*blank) if grad is None else as_tensor(grad) for grad, blank in zip(grads, blanks)
    ]


def _zeros(shape: sizes.Sizes, dtype: Any) -> Tensor:
    return lists.empty() if dtype is variant else creation.zeros(shape, dtype)


def _itemised(rule: GradientRule, keys: Any, shapes: Any, result: Any) -> Any:
    """Returns the key, the sizes and the gradient of each input that an edge leads to."""
    if type(keys) is not list:
        if isinstance(result, (list, tuple)):
            raise ValueError(f"{rule} returned {len(result)} gradients for one input.")
        return [(keys, shapes, result)]
    if result is None:
        result = [None] * len(keys)
    items = result if isinstance(result, (list, tuple)) else [result]
    if len(items) != len(keys):
        raise ValueError(f"{rule} returned {len(items)} gradients for {len(keys)} inputs.")
    return zip(keys, shapes, items)


def _fitted(rule: GradientRule, result: Any, wanted: sizes.Sizes) -> Gradient:
    """Checks a rule's result against its input, after summing over what was broadcast."""
    if getattr(result, "dtype", None) is variant:
        return result
    if type(result) is IndexedSlices and not rule.op.elementwise:
        return result
    grad = as_tensor(result)
    if isinstance(wanted, tuple):
        known = tuple(size if isinstance(size, int) else None for size in wanted)
        if grad._dims is not None and not _fits(grad._dims, known, rule.op.elementwise):
            raise ValueError(
                f"{rule} returned a gradient of shape {grad.shape} for an input of shape "
                f"{TensorShape(known)}."
            )
    return sizes.unbroadcast(grad, wanted) if rule.op.elementwise else grad


def _fits(found: Sequence[int | None], wanted: Sequence[int | None], broadcast: bool) -> bool:
    if len(found) < len(wanted) or (len(found) > len(wanted) and not broadcast):
        return False
    pairs = zip(reversed(found), reversed(wanted))
    return all(a == b or a is None or b is None or (broadcast and b == 1) for a, b in pairs)


def _accumulate(totals: dict[Any, Any], key: int | None, grad: Gradient) -> None:
    total = totals.get(key)
    if total is None:
        totals[key] = grad
    elif total.dtype is variant:
        totals[key] = lists.add_gradients(total, grad)
    elif type(total) is IndexedSlices and type(grad) is IndexedSlices:
        totals[key] = indexed_slices.concatenated(total, grad)
    else:
        totals[key] = arithmetic.add(total, grad)
