"""Cuts a function around the ops that cannot run on its task. Each piece between is sent whole."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

from tapeflow._core import dtypes
from tapeflow._core.op import Op
from tapeflow._core.tensor import Tensor
from tapeflow._core.tensor_list import TensorList
from tapeflow._function.call import GraphFunction, call_op
from tapeflow._graph.graph import Body, Node, SymbolicTensor
from tapeflow._graph.passes import has_effects

_CLIENTS_OWN = ("PyFunc", "EagerPyFunc", "_Pipeline", "Collective")


def needs_client(op: Op) -> bool:
    """Says whether an op calls back into the program, or meets the program's other threads."""
    return op.name.startswith(_CLIENTS_OWN)


def is_immovable(tensor: Tensor) -> bool:
    """Says whether a tensor stands for an object, such as a variable or a dataset."""
    if tensor.dtype is not dtypes.variant:
        return tensor.dtype is dtypes.resource
    value = tensor._value
    return value is not None and not (value.ndim == 0 and isinstance(value.item(), TensorList))


def split(body: Body, elsewhere: Sequence[bool], jit_compile: bool) -> Body | None:
    """Returns a pruned body as calls and the ops between them, or None if it can be sent whole.

    `elsewhere` marks the inputs that are immovable and not on the task.
    """
    foreign = set(map(id, itertools.compress(body.inputs, elsewhere)))

    def is_foreign(tensor: Tensor) -> bool:
        return id(tensor) in foreign or (tensor._value is not None and is_immovable(tensor))

    early: list[Node] = []
    rest: list[tuple[bool, Node]] = []
    computed: set[int] = set()
    has_written = False
    for node in body.nodes:
        stays = any(map(is_foreign, node.inputs)) or _holds_callback(node)
        if stays:
            opaque = (dtypes.resource, dtypes.variant)
            foreign.update(id(y) for y in node.outputs if y.dtype in opaque)
            has_written |= has_effects(node)
        # Reads that come first leave fewer and larger pieces.
        if stays and not has_written and _reads_only(node, computed, is_foreign):
            early.append(node)
        else:
            rest.append((stays, node))
            computed.update(map(id, node.outputs))
    if not (early or any(stays for stays, _ in rest) or any(map(is_foreign, body.outputs))):
        return None
    nodes: list[Node] = []
    needed = set(map(id, body.outputs))
    for stays, pairs in itertools.groupby(reversed(rest), key=lambda pair: pair[0]):
        run = [node for _, node in pairs]
        nodes += run if stays else [_as_call(run[::-1], needed, jit_compile)]
        needed.update(id(x) for node in run for x in node.inputs)
    return body._replace(nodes=early + nodes[::-1])


def _reads_only(node: Node, computed: set[int], is_foreign: Callable[[Tensor], bool]) -> bool:
    """Says whether a node without effects depends on nothing that the task computes or changes."""
    own = (x for x in node.inputs if not is_foreign(x))
    return not any(id(x) in computed or x.dtype is dtypes.resource for x in own)


def _holds_callback(node: Node) -> bool:
    bodies = (value.body for value in node.attrs.values() if hasattr(value, "body"))
    inner = (inner for body in bodies for inner in body.nodes)
    return needs_client(node.op) or any(map(_holds_callback, inner))


def _as_call(nodes: Sequence[Node], needed: set[int], jit_compile: bool) -> Node:
    made = _unknown(y for node in nodes for y in node.outputs)
    read = _unknown(x for node in nodes for x in node.inputs)
    inputs = [x for key, x in read.items() if key not in made]
    outputs = [y for key, y in made.items() if key in needed]
    piece = GraphFunction(Body(inputs, nodes, outputs), (), jit_compile)
    return Node(call_op, inputs, {"f": piece, "Tout": tuple(y.dtype for y in outputs)}, outputs)


def _unknown(tensors: Iterable[SymbolicTensor]) -> dict[int, SymbolicTensor]:
    return {id(tensor): tensor for tensor in tensors if tensor._value is None}
