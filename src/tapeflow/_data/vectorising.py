"""Turns a function of one element into one of many, where that changes no result."""

from __future__ import annotations

from collections.abc import Sequence

from tapeflow._core import dtypes
from tapeflow._core.outline import outline_of
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Tensor
from tapeflow._function.batches import Batch
from tapeflow._function.batching import Batcher
from tapeflow._graph.graph import Body, Graph, Node
from tapeflow._graph.passes import prune, replay
from tapeflow._ops import sizes, table_storage

# Of the other ops on floats, these add up nothing in an order that a batch could change.
_EXACT = frozenset(
    """
    Shape Size Rank EnsureShape Identity ZerosLike OnesLike Bitcast Cast BiasAdd AddN Max Min ArgMax
    ArgMin TopKV2 Reshape Squeeze ExpandDims Transpose BroadcastTo Fill Tile Roll ReverseV2 Pad
    PadV2 MirrorPad Pack Unpack OneHot ConcatV2 Split SplitV Slice StridedSlice GatherV2 GatherNd
    Cumsum SpaceToDepth DepthToSpace ResizeNearestNeighbor ResizeBilinear Assert CheckNumerics
    ParseExampleV2 ParseSingleExample DecodeCSV AsString
    """.split()  # noqa: SIM905
)
_WITHOUT_EFFECT = ("Assert", "CheckNumerics", "LookupTableFindV2")
_OPAQUE = (dtypes.variant, dtypes.resource)


def vectorised(body: Body, count: int) -> Body | None:
    """Returns the body with its first `count` inputs, and its outputs, stacked. Or else None."""
    if not count or not _is_exact(body, count):
        return None
    graph = Graph("vectorised")
    stacks = [
        graph.placeholder(x.dtype, None if x._dims is None else (None, *x._dims))
        for x in body.inputs[:count]
    ]
    shared = [graph.placeholder_for(outline_of(x)) for x in body.inputs[count:]]

    def element(inputs: Sequence[Tensor]) -> list[Tensor]:
        return replay(body, [*inputs, *shared])

    with executing_on(graph):
        size = sizes.shape(stacks[0])[0]
        batcher = Batcher(size, may_loop=False, warn=False, outer=graph)
        try:
            return prune(graph.body(batcher.map(element, [Batch(x, True, size) for x in stacks])))
        except ValueError:  # an op has no rule
            return None


def _is_exact(body: Body, count: int) -> bool:
    if any(x.dtype in _OPAQUE and not _is_static_table(x) for x in body.inputs):
        return False
    varying = set(map(id, body.inputs[:count]))
    for node in body.nodes:
        if node.op.stateful and node.op.name not in _WITHOUT_EFFECT:
            return False
        if not varying.isdisjoint(map(id, node.inputs)):
            if not _rounds_alike(node) or any(y.dtype in _OPAQUE for y in node.outputs):
                return False
            varying.update(map(id, node.outputs))
    return True


def _is_static_table(handle: Tensor) -> bool:
    is_known = handle.dtype is dtypes.resource and handle._value is not None
    return is_known and isinstance(handle._value.item(), table_storage.StaticTable)  # type: ignore[union-attr]


def _rounds_alike(node: Node) -> bool:
    has_floats = any(x.dtype in dtypes.INEXACT for x in node.inputs)
    return not has_floats or node.op.elementwise or node.op.name in _EXACT
