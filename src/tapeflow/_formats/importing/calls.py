"""The nodes that run functions of the library. A call is inlined."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing.nodes import Node
from tapeflow._formats.importing.rules import rule
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import tensor_of
from tapeflow._function import conditionals, loops
from tapeflow._ops import casting, comparisons, masking, reshaping, sizes


@rule("PartitionedCall StatefulPartitionedCall", "output: *Tout")
@rule("BatchFunction", "out_tensors: *Tout")  # which only lets a server join requests
def _call(scope: Scope, node: Node, *arguments: Any) -> list[Any]:
    return scope.program.inline(node.attr("f"), arguments)


def _tensors(scope: Scope, function: str, arguments: Sequence[Any]) -> list[Tensor]:
    return list(map(tensor_of, scope.program.inline(function, arguments)))


@rule("ToBool", "output: bool")
def _to_bool(scope: Scope, node: Node, value: Any) -> list[Tensor]:
    return [_holds(tensor_of(value))]


def _holds(test: Tensor) -> Tensor:
    """A scalar holds unless it is zero or empty, and any other tensor unless it has no elements."""
    if test._dims == ():
        if test.dtype is dtypes.string:
            return comparisons.not_equal(test, "")
        return casting.cast(test, dtypes.bool)
    if test._dims is not None:
        return sizes.size(test) > 0
    is_scalar = comparisons.equal(sizes.rank(test), 0)
    return conditionals.choose(
        is_scalar, lambda: [_holds(reshaping.reshape(test, ()))], lambda: [sizes.size(test) > 0]
    )[0]


@rule("If StatelessIf", "output: *Tout")
def _if(scope: Scope, node: Node, test: Any, *arguments: Any) -> list[Tensor]:
    names = node.attr("then_branch"), node.attr("else_branch")
    branches = (functools.partial(_tensors, scope, name, arguments) for name in names)
    return conditionals.choose(_holds(tensor_of(test)), *branches)


@rule("Case StatelessCase", "output: *Tout")
def _case(scope: Scope, node: Node, chosen: Any, *arguments: Any) -> list[Tensor]:
    names, index = node.attr("branches"), reshaping.reshape(tensor_of(chosen), ())
    index = masking.where(index < 0, len(names), index)  # out of range, the last branch runs

    def among(start: int, stop: int) -> list[Tensor]:
        if stop - start <= 1:
            return _tensors(scope, names[start], arguments)
        middle = (start + stop) // 2
        return conditionals.choose(
            index < middle, lambda: among(start, middle), lambda: among(middle, stop)
        )

    return among(0, len(names))


@rule("While StatelessWhile", "output: *T")
def _while(scope: Scope, node: Node, *inputs: Any) -> list[Any]:
    """What the body passes through becomes a capture, so that all that is known of it stays so."""
    body = scope.program.definition(node.attr("body"))
    if not len(inputs) == len(body.parameters) == len(body.results):
        raise ValueError(f"Its body {body.name!r} does not take and give {len(inputs)} tensors.")
    varying = [
        index
        for index, dtype in enumerate(body.dtypes)
        if dtype is not dtypes.resource and not body.passes_through(index)
    ]

    def whole(state: Sequence[Tensor]) -> list[Any]:
        changed = dict(zip(varying, state))
        return [changed.get(index, value) for index, value in enumerate(inputs)]

    def test(*state: Tensor) -> list[Tensor]:
        return [_holds(_tensors(scope, node.attr("cond"), whole(state))[0])]

    def step(*state: Tensor) -> list[Tensor]:
        results = scope.program.inline(body.name, whole(state))
        return [tensor_of(results[index]) for index in varying]

    return whole(loops.iterate(test, step, [tensor_of(inputs[index]) for index in varying]))
