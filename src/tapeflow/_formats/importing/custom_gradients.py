"""The gradients that a graph gives its nodes in place of their ops' own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._autodiff.closures import Closure, identity_n_op, spec_of
from tapeflow._core import dispatch, dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing import schedule
from tapeflow._formats.importing.nodes import Node, Port, port_named
from tapeflow._formats.importing.values import tensor_of
from tapeflow._ops import reshaping

if TYPE_CHECKING:
    from tapeflow._formats.importing.running import Scope

# Takes the results' gradients, and a function that gives the forward pass's tensor of some name.
SavedGradient = Callable[[Sequence[Tensor], Callable[[str], Tensor]], list[Any]]


def overridden(
    scope: Scope, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Returns the outputs of a node that names another op's gradient, or a saved one."""
    kind, values = node.attr("_gradient_op_type"), scope.values
    if kind == node.op:
        return outputs

    def backward(grads: Sequence[Tensor]) -> list[Any]:
        if kind in scope.program.gradients:
            return scope.program.gradients[kind](grads, lambda name: _forward(scope, values, name))
        if kind == "Identity":
            return [grads[0], *[None] * (len(inputs) - 1)]
        raise LookupError(f"{node} has the custom gradient {kind!r}, which was not saved with it.")

    return _marked(inputs, outputs, backward, kind)


def _forward(scope: Scope, values: Mapping[Port, Any], name: str) -> Tensor:
    """Computes the tensor if it has not been, as happens when only the gradient reads it."""
    program = scope.program
    nodes = program.definition(scope.function).nodes if scope.function else program.nodes
    fed = dict(values)
    plan = schedule.plan(nodes, fed, [port_named(name)])
    return tensor_of(type(scope)(program, scope.function, fed).run(plan)[0])


def called_by_name(scope: Scope, node: Node, arguments: Sequence[Any]) -> Sequence[Any]:
    """Calls the function that is a node's op. The library may pair it with its gradient."""
    program = scope.program
    results = program.inline(node.op, arguments)
    gradient = program.paired_gradients.get(node.op)
    if gradient is None:
        return results
    inputs = list(map(tensor_of, arguments))

    def backward(grads: Sequence[Tensor]) -> list[Any]:
        return list(map(tensor_of, program.inline(gradient, [*inputs, *grads])))

    return _marked(inputs, list(map(tensor_of, results)), backward, gradient)


def _marked(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Any, origin: str
) -> Sequence[Tensor]:
    def gradients(grads: Sequence[Tensor]) -> list[Any]:
        pairs = zip(backward(grads), inputs, strict=True)
        return [grad if spec_of(x)[0] in dtypes.INEXACT else None for grad, x in pairs]

    closure = Closure(gradients, list(map(spec_of, outputs)), origin)
    stopped = list(map(reshaping.stop_gradient_op, outputs))
    marked = dispatch.execute(identity_n_op, [*stopped, *inputs], {"backward": closure})
    return marked[: len(outputs)]
