"""What a tape keeps: for each op that a watched tensor reaches, just what its gradients read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn
from weakref import ref

from tapeflow._autodiff import overrides
from tapeflow._autodiff.closures import Closure
from tapeflow._autodiff.keys import DIFFERENTIABLE, key_of
from tapeflow._core import dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.deferral import PendingTensor
from tapeflow._core.gradient import GradientRule
from tapeflow._core.op import Attrs, Op
from tapeflow._core.state import Recorder
from tapeflow._core.tensor import EagerTensor, Tensor, new_key
from tapeflow._ops import sizes

_DIFFERENTIABLE_MASK, _INEXACT_MASK = DIFFERENTIABLE.mask, dtypes.INEXACT.mask

# These are plain tuples because a tape makes one for every op.
#   An edge leads from an op to an input: (rule, what the rule reads, the input's key, its sizes).
#   For a list of inputs the last two are lists, with None as the key of those not followed.
#   An entry is (the output's key, edges, a weak reference to the output, None). Unless the op has
#   exactly one output, it is (keys, edges, references, each output's sizes and dtype).
Edge = tuple[GradientRule, Sequence[Any], Any, Any]
Entry = tuple[Any, list[Edge], Any, Any]
# Where gradients stop: the op, the rule that gave none (if it has one), the user's file and line.
# There is no op where a value left for NumPy or Python.
Cut = tuple[Op | None, GradientRule | None, str]

_MOST_BITS = 1024  # beyond that many, watched tensors share bits
# A sweep is due after so many bytes of new results, and more for each entry that it has to visit.
# So large results go soon, and small ops pay a small, constant share of the sweeps.
_BYTES_PER_SWEEP = 4 << 20
_BYTES_PER_VISIT = 16 << 10
_BYTES_PER_ENTRY = 2 << 10
_PENDING_DISCOUNT = 16  # a result that is put off may never need memory


class Recording(Recorder):
    """The ops that depend on watched tensors, in the order in which they ran."""

    def __init__(self, watch_variables: bool = False) -> None:
        self.overrides: dict[str, Callable[..., Any]] = {}
        self._watch_variables = watch_variables
        self.clear()

    def clear(self) -> None:
        self.entries: list[Entry] = []
        self.variables: dict[int, Any] = {}
        # Each watched tensor has a bit. The other two give the bits of those that reach a place.
        self.watched: dict[int, int] = {}
        self.followed: dict[Any, int] = {}
        self.cuts: dict[Cut, int] = {}
        self._until_sweep = _BYTES_PER_SWEEP

    def watch(self, tensor: Tensor) -> None:
        key = tensor._key or key_of(tensor)
        if key not in self.watched and tensor.dtype._bit & _DIFFERENTIABLE_MASK:
            self.watched[key] = bit = 1 << len(self.watched) % _MOST_BITS
            self.followed[key] = self.followed.get(key, 0) | bit

    def watch_variable(self, variable: Any) -> None:
        handle = variable.handle
        if variable.dtype._bit & _DIFFERENTIABLE_MASK:
            self.watch(handle)
        self.variables[handle._key or key_of(handle)] = variable

    def accessed(self, variable: Any) -> None:
        if self._watch_variables and variable.trainable:
            self.watch_variable(variable)

    def follows(self, tensor: Tensor) -> bool:
        return tensor._key in self.followed

    def escaped(self, tensor: Tensor) -> None:
        if tensor._key in self.followed:
            self.note_cut(None, None, self.followed[tensor._key])

    def record(self, op: Op, inputs: Sequence[Any], attrs: Attrs, outputs: Sequence[Any]) -> None:
        """Handles the common case itself: an op from one or two eager tensors to one like them."""
        rules = op.plain_gradients
        if rules is None or self.overrides:
            return self._record_any(op, inputs, attrs, outputs)
        x, y, output = inputs[0], inputs[-1], outputs[0]
        followed, edges, reach = self.followed, [], 0
        if x._key not in followed and y._key not in followed:
            return None
        if not output.dtype._bit & _INEXACT_MASK:
            return self._record_any(op, inputs, attrs, outputs)
        if type(x) is type(y) is type(output) is EagerTensor:
            x_dims, y_dims, nbytes = x._array.shape, y._array.shape, output._array.nbytes
        elif type(output) is PendingTensor:
            x_dims = x._slot.dims if type(x) is PendingTensor else x._dims
            y_dims = y._slot.dims if type(y) is PendingTensor else y._dims
            nbytes = output._slot.nbytes // _PENDING_DISCOUNT
        else:
            return self._record_any(op, inputs, attrs, outputs)
        offered = x, y, output, x_dims, y_dims
        x_rule, x_reads, x_attrs, y_rule, y_reads, y_attrs = rules
        if x._key in followed:
            reach = followed[x._key]
            reads = x_reads(offered) + x_attrs(attrs) if attrs else x_reads(offered)
            edges.append((x_rule, reads, x._key, x_dims))
        if y_rule is not None and y._key in followed:
            reach |= followed[y._key]
            reads = y_reads(offered) + y_attrs(attrs) if attrs else y_reads(offered)
            edges.append((y_rule, reads, y._key, y_dims))
        if reach:
            key = output._key = output._key or new_key()
            followed[key] = reach
            self.entries.append((key, edges, ref(output), None))
            self._until_sweep -= nbytes + _BYTES_PER_ENTRY
            if self._until_sweep < 0:
                self._sweep()
        return None

    def record_read(self, variable: Any, op: Op, value: EagerTensor) -> None:
        source = variable._handle._key
        if source not in self.variables:
            self.accessed(variable)
        if self.overrides or overrides.registered or not value.dtype._bit & _DIFFERENTIABLE_MASK:
            super().record_read(variable, op, value)
        elif reach := self.followed.get(source):
            key = value._key = value._key or new_key()
            self.followed[key] = reach
            held = variable._handle._array.item().spec.shape
            edge = op.gradient_rules["resource"], (), source, held._dims
            self.entries.append((key, [edge], ref(value), None))
            self._until_sweep -= _BYTES_PER_ENTRY

    def _record_any(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, outputs: Sequence[Tensor]
    ) -> None:
        followed, reach = self.followed, 0
        for tensor in inputs:
            reach |= followed.get(tensor._key, 0)
        if not reach:
            return
        single = op.schema.single
        results = outputs
        if not (single and outputs[0].dtype._bit & _DIFFERENTIABLE_MASK):
            results = [tensor for tensor in outputs if tensor.dtype._bit & _DIFFERENTIABLE_MASK]
        edges = self._edges(op, inputs, attrs, outputs, reach) if results else None
        if not edges:
            if op.value_rule is None:  # a shape never depended on the values
                self.note_cut(op, None, reach)
            return
        for tensor in results:
            followed[tensor._key or key_of(tensor)] = reach
            self._until_sweep -= _bytes_on_host(tensor) + _BYTES_PER_ENTRY
        if single:
            self.entries.append((outputs[0]._key, edges, ref(outputs[0]), None))
        else:
            is_sparse = all(edge[0].sparse for edge in edges)
            blanks = [] if is_sparse else [(sizes.dims(y), y.dtype) for y in outputs]
            self.entries.append(([y._key for y in outputs], edges, list(map(ref, results)), blanks))
        if self._until_sweep < 0:
            self._sweep()

    def _edges(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, outputs: Sequence[Tensor], reach: int
    ) -> list[Edge]:
        if self.overrides or overrides.registered:
            own = self.overrides.get(op.name) or overrides.registered.get(op.name)
            if own is not None:
                operation = overrides.Operation(op, list(inputs), attrs, list(outputs))
                return [self._list_edge(overrides.as_rule(op, own), [operation], inputs)]
            if op.name in overrides.registered:
                return []
        if not op.differentiable:
            return []
        if not op.gradient_rules:
            missing = GradientRule(op, no_gradient, sparse=True)
            self.note_cut(op, missing, reach)
            return [self._list_edge(missing, [op.name], inputs)]
        grouped, edges = op.schema.group(inputs) if op.schema.lists else inputs, []
        for value, rule in zip(grouped, op.gradients):
            if rule is None:
                continue
            if type(value) is list:
                if any(map(self.follows, value)):
                    edges.append(self._list_edge(rule, rule.read(grouped, outputs, attrs), value))
            elif value._key in self.followed:
                reads = rule.read(grouped, outputs, attrs)
                edges.append((rule, reads, value._key, _gradient_sizes(op, value)))
        return edges

    def _list_edge(self, rule: GradientRule, reads: list[Any], inputs: Sequence[Tensor]) -> Edge:
        keys = [x._key if self.follows(x) else None for x in inputs]
        shapes = [key and _gradient_sizes(rule.op, x) for key, x in zip(keys, inputs)]
        return rule, reads, keys, shapes

    def note_cut(self, op: Op | None, rule: GradientRule | None, reach: int) -> None:
        """Remembers, for `explain`, that the gradients of these watched tensors stop here."""
        cut = op, rule, "" if rule and rule.function is not no_gradient else _user_line()
        self.cuts[cut] = self.cuts.get(cut, 0) | reach

    def descendants(self, sources: Iterable[int | None]) -> set[Any]:
        """Returns the keys of the sources and of all that was computed from them."""
        reached: set[Any] = set(sources) - {None}
        for output, edges, _, blanks in self.entries:
            for edge in edges:
                key = edge[2]
                if not reached.isdisjoint(key) if type(key) is list else key in reached:
                    reached.update((output,) if blanks is None else filter(None, output))
                    break
        return reached

    def residuals(self, targets: Sequence[Tensor]) -> list[Tensor]:
        """Returns the tensors that the targets' gradients read, to any order."""
        needed: set[Any] = {tensor._key for tensor in targets}
        found: list[Tensor] = []
        for entry in reversed(self.entries):
            if _leads_to(entry, needed):
                _add_inputs(entry, needed)
                reads = list(_tensors_in(entry, in_closures=True))
                needed.update(tensor._key for tensor in reads)
                found += reads
        return found[::-1]

    def _sweep(self) -> None:
        """Drops the entries from which no tensor that the program still holds was computed."""
        entries, kept = self.entries, []
        needed: set[Any] = set()
        while entries:
            entry = entries.pop()  # lets go of the last one, and so perhaps of this one's output
            if _leads_to(entry, needed) or _is_held(entry):
                _add_inputs(entry, needed)
                kept.append(entry)
            else:
                for key in (entry[0],) if entry[3] is None else entry[0]:
                    self.followed.pop(key, None)
        self.entries = kept[::-1]
        self._until_sweep = _BYTES_PER_SWEEP + len(kept) * _BYTES_PER_VISIT


def _bytes_on_host(tensor: Tensor) -> int:
    if type(tensor) is PendingTensor:
        return tensor._slot.nbytes // _PENDING_DISCOUNT
    return tensor._array.nbytes if type(tensor) is EagerTensor else 0


def _leads_to(entry: Entry, needed: set[Any]) -> bool:
    output = entry[0]
    return output in needed if entry[3] is None else not needed.isdisjoint(filter(None, output))


def _add_inputs(entry: Entry, needed: set[Any]) -> None:
    for _, _, key, _ in entry[1]:
        if type(key) is list:
            needed.update(key)
        else:
            needed.add(key)


def _is_held(entry: Entry) -> bool:
    """Says whether anything but the entry itself refers to one of its outputs."""
    _, edges, outputs, blanks = entry
    for output in (outputs,) if blanks is None else outputs:
        if output() is not None:
            own = list(map(id, _tensors_in(edges))).count(id(output()))
            if sys.getrefcount(output()) > own + 1:  # the 1 is the argument
                return True
    return False


def _tensors_in(value: Any, in_closures: bool = False) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors_in(item, in_closures)
    elif isinstance(value, overrides.Operation):
        yield from (*value.inputs, *value.outputs)
    elif in_closures and isinstance(value, dict) and isinstance(value.get("backward"), Closure):
        yield from value["backward"].reads()


def _gradient_sizes(op: Op, tensor: Tensor) -> sizes.Sizes:
    """Returns the sizes of an input's gradient: all of them if it may have been broadcast."""
    if tensor.dtype is dtypes.resource:
        return held_spec(tensor).shape._dims
    return sizes.dims(tensor) if op.elementwise else tensor._dims


def no_gradient(grad: Any, op_name: str) -> NoReturn:
    raise LookupError(
        f"The op {op_name} has no gradient. Put tf.stop_gradient around its inputs if none should "
        "flow through it, or give it one with tf.custom_gradient."
    )


def _user_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tapeflow."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
