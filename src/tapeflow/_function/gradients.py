"""`tf.gradients` and `tf.hessians`, which differentiate what a trace holds already."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from tapeflow._autodiff.tape import GradientTape, UnconnectedGradients
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.state import thread
from tapeflow._core.tensor import Array, Tensor
from tapeflow._graph.graph import Graph, Node
from tapeflow._graph.passes import reexecute
from tapeflow._ops import reshaping
from tapeflow._ops.variables import Variable


class AggregationMethod:
    """Hints at the order in which to add up gradients."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Returns a list of the gradients of the sum of `ys` for each of `xs`, inside a tf.function.

    `grad_ys` weights the elements of `ys`. Gradients reach the tensors in `stop_gradients`, but go
    no further. `gate_gradients` and `aggregation_method` are hints that change no result.
    """
    graph = _current_graph("gradients")
    targets, sources = list(map(as_tensor, _listed(ys))), _listed(xs)
    weights = [None] * len(targets) if grad_ys is None else _listed(grad_ys)
    if len(weights) != len(targets):
        raise ValueError(f"gradients: there are {len(targets)} `ys`, but {len(weights)} `grad_ys`.")
    if any(y.dtype.is_complex and weight is None for y, weight in zip(targets, weights)):
        raise TypeError("gradients: a complex tensor in `ys` needs its weight in `grad_ys`.")
    stops = _listed(stop_gradients)
    if graph.names_operations:
        targets, sources, stops = graph.retraced(targets, sources, stops)  # type: ignore[attr-defined]
    tape, stand_ins = _taped(graph, targets, sources, stops)
    targets, sources = ([stand_ins.get(id(x), x) for x in items] for items in (targets, sources))
    return tape.gradient(targets, sources, weights, unconnected_gradients)


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor]:
    """Returns a list of the second derivatives of the sum of `ys`: x.shape + x.shape for each x."""
    graph, found = _current_graph("hessians"), []
    for x, grad in zip(_listed(xs), gradients(ys, xs)):
        if grad is None:
            raise ValueError(f"hessians: `ys` does not depend on {x!r}.")
        slope = as_tensor(grad)
        tape, _ = _taped(graph, [slope], [x], [])
        found.append(tape.jacobian(slope, x, UnconnectedGradients.ZERO))
    return found


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]


def _current_graph(caller: str) -> Graph:
    if not isinstance(thread.target, Graph):
        raise RuntimeError(
            f"tf.{caller} works only inside a tf.function. Eagerly, use tf.GradientTape."
        )
    return thread.target


def _taped(
    graph: Graph, targets: Sequence[Tensor], sources: Sequence[Any], stops: Sequence[Any]
) -> tuple[GradientTape, dict[int, Any]]:
    """Returns a tape that has seen how the graph computes the targets, as if it had been there.

    To that tape, each of `stops` is a copy that nothing leads to. Those come back too, by id.
    """
    pending, relevant = collections.deque(graph.nodes), _ancestors(graph, targets)
    stopped = {id(x) for x in stops}
    stand_ins: dict[int, Any] = {}
    source_ids = set(map(id, sources))
    with GradientTape(watch_accessed_variables=False) as tape:
        recording = tape._recording
        tape.watch([x for x in sources if isinstance(x, (Tensor, Variable))])
        # The nodes go back one by one, so that whatever recording adds stands in program order.
        graph.nodes.clear()
        try:
            while pending:
                node = pending.popleft()
                inputs = [x if x._captured is None else x._captured for x in node.inputs]
                inputs = [stand_ins.get(id(x), x) for x in inputs]
                if id(node) not in relevant or not any(map(recording.follows, inputs)):
                    graph.nodes.append(node)
                elif node.op.replay_rule is None:
                    graph.nodes.append(node)
                    recording.record(node.op, inputs, node.attrs, node.outputs)
                else:  # a branch or a loop, which has to be made again to keep its residuals
                    for old, new in zip(node.outputs, reexecute(node.op, inputs, node.attrs)):
                        old._node = Node(_alias_op, [graph.capture(new)], {}, [old])
                        graph.nodes.append(old._node)
                        recording.record(_alias_op, [new], {}, [old])
                for tensor in node.outputs:
                    if id(tensor) in stopped:
                        stand_ins[id(tensor)] = _copy(tape, tensor, id(tensor) in source_ids)
        finally:
            graph.nodes += pending
    return tape, stand_ins


def _copy(tape: GradientTape, tensor: Tensor, is_source: bool) -> Tensor:
    with tape.stop_recording():
        copy = reshaping.identity(tensor)
    if is_source:
        tape.watch(copy)
    return copy


def _ancestors(graph: Graph, targets: Sequence[Tensor]) -> set[int]:
    """Returns the ids of the nodes whose outputs the targets are computed from."""
    needed, found = set(map(id, targets)), set()
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(map(id, node.outputs)):
            found.add(id(node))
            needed.update(map(id, node.inputs))
    return found


# It gives a tensor that the user holds a new source. Identity would lose what is known of a list.
@op("_Alias(input: T) -> output: T", T=ANY)
def _alias_op(input: Array) -> Array:
    return input


@_alias_op.shape
def _alias_shape(input: Tensor) -> Outline:
    return outline_of(input)


@_alias_op.gradient("input", sparse=True)
def _alias_gradient(grad: Any) -> Any:
    return grad


@_alias_op.lowering
def _alias_lowering(input: Tensor) -> Tensor:
    return input
