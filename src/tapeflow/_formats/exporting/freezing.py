"""Frozen functions, in which each variable has become a constant."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import Any

from tapeflow._core import dispatch, dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.op import Op
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import init_scope, on_host
from tapeflow._core.tensor import Tensor
from tapeflow._formats.exporting.nodes import Names
from tapeflow._function.concrete import ConcreteFunction
from tapeflow._graph.graph import Body, Node, SymbolicTensor
from tapeflow._graph.passes import replay
from tapeflow._ops import gathering, handles, reshaping, resources, sizes
from tapeflow._protos.messages import Message

# What each op that reads a variable does with its value.
_ON_VALUES: dict[str, Callable[..., Tensor]] = {
    "ReadVariableOp": lambda value, **_: value,
    "ResourceGather": lambda value, indices, *, batch_dims, **_: gathering.gather(
        value, indices, axis=batch_dims, batch_dims=batch_dims
    ),
    "ResourceGatherNd": lambda value, indices, **_: gathering.gather_nd(value, indices),
    "VariableShape": lambda value, *, out_type: sizes.shape(value, out_type),
}


def _is_variable(tensor: Tensor) -> bool:
    return tensor.dtype is dtypes.resource and held_spec(tensor) is not handles.OUTLINE.held


class _Freezer:
    """Gives nodes ops that, as they are replayed, take variables' values in place of handles."""

    def __init__(self) -> None:
        self._values: dict[int, Tensor] = {}

    def body(self, body: Body) -> Body:
        return body._replace(nodes=list(map(self._node, body.nodes)))

    def _node(self, node: Node) -> Node:
        if node.op.name in ("If", "While"):
            attrs = {name: copy.copy(value) for name, value in node.attrs.items()}
            for block in (value for value in attrs.values() if hasattr(value, "body")):
                block.body = self.body(block.body)
            return node._replace(attrs=attrs)
        if not any(map(_is_variable, node.inputs)):
            return node
        stand_in = copy.copy(node.op)
        stand_in.replay_rule = lambda _, *inputs, **attrs: self._run(node.op, inputs, attrs)
        return node._replace(op=stand_in)

    def _run(self, op: Op, inputs: Any, attrs: Any) -> Any:
        handle = inputs[0]
        if op.name == "Identity":
            return [handle]
        if op.name == "IdentityN":  # the variables of a custom gradient, which have none now
            count = len(attrs["backward"].specs) if attrs else 0
            given = [self._value(x) if _is_variable(x) else x for x in inputs[0]]
            return dispatch.execute(op, given, attrs) if count else inputs[0]
        if type(handle) is SymbolicTensor or op.name not in _ON_VALUES:
            held = "a variable" if handle._value is None else repr(handle._value.item().name)
            raise ValueError(f"Cannot freeze a function that applies {op.name} to {held}.")
        return [_ON_VALUES[op.name](self._value(handle), *inputs[1:], **attrs)]

    def _value(self, handle: Tensor) -> Tensor:
        if id(handle) not in self._values:
            with init_scope():
                self._values[id(handle)] = on_host(resources.read(handle))
        return self._values[id(handle)]


def convert_variables_to_constants_v2(
    func: Any, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> ConcreteFunction:
    """Returns a function of `func`'s flat inputs, with the values that its variables have now.

    It gives a list. The other arguments are hints: calls are always inlined, and loops stay whole.
    """
    graph, names = func.graph, Names()
    body = _Freezer().body(Body(graph.inputs, graph.nodes, graph.outputs))
    specs = [TensorSpec(x.shape, x.dtype, names.take(x.name.split(":")[0])) for x in graph.inputs]

    def frozen(*inputs: Tensor) -> list[Tensor]:
        return list(map(reshaping.identity_op, replay(body, inputs)))

    shapes = tuple(spec.shape._dims for spec in specs)
    bound = inspect.signature(frozen).bind(*specs)
    result = ConcreteFunction(graph.name, frozen, bound, shapes, False)
    for key, tensor in list(result.graph.captures.items()):
        if tensor._value is not None and tensor.dtype is not dtypes.resource:
            tensor._captured, tensor._label = None, "Const"  # it is no longer one of `inputs`
            del result.graph.captures[key]
    # Programs know a frozen graph's results as "Identity", "Identity_1" and so on.
    for node in result.graph.nodes:
        if node.op is reshaping.identity_op:
            node.outputs[0]._label = f"inner/{node.outputs[0].name}"
    for tensor in result.graph.outputs:
        tensor._label = names.take("Identity")
    return result


def convert_variables_to_constants_v2_as_graph(
    func: Any, lower_control_flow: bool = True, aggressive_inlining: bool = False
) -> tuple[ConcreteFunction, Message]:
    """As `convert_variables_to_constants_v2`, and returns the GraphDef too."""
    frozen = convert_variables_to_constants_v2(func)
    return frozen, frozen.graph.as_graph_def()
