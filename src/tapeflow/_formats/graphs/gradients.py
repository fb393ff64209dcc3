"""`tf.gradients` through imported operations, which no trace has seen."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._formats.graphs.elements import GraphTensor, port_of
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import Port

_CONTROL_FLOW = ("Switch", "RefSwitch")


def retraced(
    graph: Graph, targets: Sequence[Any], sources: Sequence[Any], stops: Sequence[Any]
) -> list[list[Any]]:
    """Executes the ops from the sources to the targets again, if any of them was imported.

    Returns what stands for each target, source and stop. Whatever carries no gradient from a
    source, such as a random mask, is shared with the first computation.
    """
    program = graph._program()
    sources = [getattr(x, "_source_of_gradients", x) for x in sources]
    ends = [getattr(x, "handle", x) for x in (*targets, *sources, *stops)]
    ends = [graph.capture(tensor) for tensor in ends]
    starts = set(map(port_of, ends[len(targets) :][: len(sources)]))
    nodes = schedule.needed(program.nodes, (), map(port_of, ends), ())
    readers = collections.defaultdict(list)
    for node in nodes.values():
        for port in node.inputs:
            readers[port].append(graph._operations[node.name])
    pending, between = list(starts), set()
    while pending:
        for operation in readers.pop(pending.pop(), ()):
            between.add(operation)
            pending += [port_of(y) for y in operation.outputs if _carries_gradient(y)]
    if all(operation._built for operation in between):
        return [list(targets), list(sources), list(stops)]
    again = {operation.name for operation in between}
    shared = {*starts, *(Port(x.name) for x in nodes.values() if not x.inputs and x.op != "NoOp")}
    if not any(node.op in _CONTROL_FLOW for node in nodes.values()):
        shared.update(port for name in again for port in nodes[name].inputs)
        shared.update(map(port_of, ends))
    feeds = {str(x): graph.get_tensor_by_name(str(x)) for x in shared if x.node not in again}
    with graph._naming("gradients"):
        copies = iter(program.run(feeds, [tensor.name for tensor in ends]))
    return [
        [copy if isinstance(x, GraphTensor) else x for x, copy in zip(group, copies)]
        for group in (targets, sources, stops)
    ]


def _carries_gradient(tensor: GraphTensor) -> bool:
    return tensor.dtype in dtypes.INEXACT or tensor.dtype in (dtypes.resource, dtypes.variant)
