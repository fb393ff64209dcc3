"""What carries a state from each element to the next, or consumes a whole dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes, errors
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Array
from tapeflow._data import handles
from tapeflow._data.building import built
from tapeflow._data.chunks import UNKNOWN, Plan, Row, Run, Stream, failure, one_by_one, single
from tapeflow._data.functions import Bound, Traced
from tapeflow._data.iterators import Cursor
from tapeflow._data.mapping import calling
from tapeflow._data.structure import Structure, taken_apart

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2 as Dataset


def stepping(
    function: Any,
    state: Structure,
    element: Structure,
    where: str,
    state_in: Callable[[Any], Any] = lambda result: result,
) -> tuple[Traced, Structure]:
    """Traces `function(state, element)` until the state's shapes are loose enough to last."""
    while True:
        traced = Traced(function, Structure((state.spec, element.spec)))
        after = Structure(state_in(traced.gives.spec))
        wider = state.widened(after, f"{where} must return a state like the initial one")
        if wider.leaves == state.leaves:
            return traced, state
        state = wider


def reduce(self: Dataset, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
    """Returns the state that `reduce_func(state, element)` arrives at over all the elements."""
    state, initial = taken_apart(initial_state)
    traced, state = stepping(reduce_func, state, self._structure, "reduce: `reduce_func`")
    return state.pack(handles.call(_reduced, state.outlines, self, traced, initial))


def _reduced(source: Plan, function: Bound, state: Sequence[Array]) -> Sequence[Array]:
    function.start(Run())
    with executing_on(None):
        for row in iter(Cursor(source).next_row, None):
            state = function((*state, *row))
    return state


def scan(self: Dataset, initial_state: Any, scan_func: Any, name: str | None = None) -> Dataset:
    """Returns the outputs of `scan_func(state, element)`, which gives (next state, output)."""

    def state_in(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"scan: `scan_func` must return (state, output), not {result}.")
        return result[0]

    state, initial = taken_apart(initial_state)
    traced, _ = stepping(scan_func, state, self._structure, "scan: `scan_func`", state_in)
    return built(Structure(traced.gives.spec[1]), _scanned, self, traced, initial)


def _scanned(source: Plan, function: Bound, initial: Sequence[Array]) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        state, count = initial, len(initial)
        for chunk in one_by_one(upstream):
            if chunk.error:
                yield chunk
                continue
            try:
                results = function((*state, *chunk.rows[0]))
            except errors.OpError as error:
                yield failure(error)
            else:
                state = results[:count]
                yield single(results[count:])

    return calling(source, chunks, source.cardinality, function)


def get_single_element(self: Dataset, name: str | None = None) -> Any:
    """Returns the only element, and raises InvalidArgumentError unless there is exactly one."""
    return self._element(_only_row)


def _only_row(source: Plan) -> Row:
    cursor = Cursor(source)
    row = cursor.next_row()
    if row is None:
        raise errors.invalid("get_single_element: the dataset is empty.")
    if cursor.next_row() is not None:
        raise errors.invalid("get_single_element: the dataset has more than one element.")
    return row


def unique(self: Dataset, name: str | None = None) -> Dataset:
    """Drops each element that has come before. Elements are int32, int64 or string tensors."""
    spec = self.element_spec
    if not isinstance(spec, TensorSpec) or spec.dtype not in dtypes.INDICES | dtypes.string:
        raise TypeError(f"unique: elements must be int32, int64 or string tensors, not {spec}.")
    return built(self._structure, _unique, self)


def _unique(source: Plan) -> Plan:
    def chunks(upstream: Stream) -> Stream:
        seen = set()
        for chunk in one_by_one(upstream):
            if not chunk.error:
                [(array,)] = chunk.rows
                if (key := (array.shape, *array.ravel().tolist())) in seen:
                    continue
                seen.add(key)
            yield chunk

    return source.then(chunks, UNKNOWN)
