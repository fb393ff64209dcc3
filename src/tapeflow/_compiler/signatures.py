"""Finds the groups that would get the same code, as those of repeated layers do."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from tapeflow._compiler import ir
from tapeflow._compiler.fusion import Group


def signature_of(group: Group) -> tuple[Hashable, list[ir.Node]]:
    """Returns all that a group's kernel depends on, and the nodes to which its numbers refer."""
    members = group.ordered
    numbers = {node: number for number, node in enumerate(members)}

    def described(value: Any) -> Hashable:
        if isinstance(value, ir.Node):
            return numbers.setdefault(value, len(numbers))
        if type(value) is ir.Ref:
            return described(value.node), value.layout
        return tuple(map(described, value)) if type(value) is tuple else value

    def inside(node: ir.Node) -> Any:
        fields = [described(value) for name, value in vars(node).items() if name != "order"]
        return type(node), node in group.stored, *fields

    signature = group.domain._replace(product=None), *map(inside, members)
    nodes = list(numbers)
    return (*signature, *map(_from_outside, nodes[len(members) :])), nodes


def _from_outside(node: ir.Node) -> Hashable:
    if isinstance(node, ir.Literal):  # by its bits, since 0.0 == -0.0
        return node.dtype, np.asarray(node.value, node.dtype._numpy).tobytes()
    return node.dtype, node.size, ir.is_virtual(node)
