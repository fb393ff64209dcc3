"""The nodes that only supply a value or pass one on."""

from __future__ import annotations

from typing import Any

from tapeflow._autodiff.closures import identity_n_op
from tapeflow._core import errors
from tapeflow._formats.importing.nodes import Node
from tapeflow._formats.importing.rules import rule
from tapeflow._formats.importing.running import Scope, truth
from tapeflow._formats.importing.values import Literal, Reference, tensor_of
from tapeflow._ops import reshaping


@rule("Const HostConst", "output: dtype")
def _constant(scope: Scope, node: Node) -> list[Any]:
    return [Literal(node.attr("value"))]


@rule("Placeholder PlaceholderV2", "output: dtype")
def _unfed(scope: Scope, node: Node) -> list[Any]:
    raise errors.invalid(
        f"You must feed a value for the placeholder {node.name!r}, "
        f"of dtype {node.attr('dtype').name} and shape {scope.program.declared_shape(node)}."
    )


@rule("NoOp ControlTrigger")
def _nothing(scope: Scope, node: Node) -> list[Any]:
    return []


@rule("PlaceholderWithDefault", "output: dtype")
@rule("RefIdentity NextIteration RefNextIteration", "output: T")
def _unchanged(scope: Scope, node: Node, value: Any) -> list[Any]:
    return [value]


@rule("Identity", "output: T")
def _identity(scope: Scope, node: Node, value: Any) -> Any:
    if "_gradient_op_type" in node.attrs:
        return scope.apply(reshaping.identity_op, node, [value])
    return [Reference(value.handle, value.read()) if type(value) is Reference else value]


@rule("IdentityN", "output: *T")
def _identities(scope: Scope, node: Node, *values: Any) -> Any:
    if "_gradient_op_type" in node.attrs:
        return scope.apply(identity_n_op, node, values)
    return [x.read() if type(x) is Reference else x for x in values]


@rule("LoopCond", "output: bool")
def _loop_test(scope: Scope, node: Node, test: Any) -> list[Any]:
    return [truth(tensor_of(test))]
