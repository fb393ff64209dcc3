"""A FunctionDef, decoded as far as running it takes."""

from __future__ import annotations

import functools

from tapeflow._core import errors
from tapeflow._formats.importing import rules, schedule
from tapeflow._formats.importing.nodes import Node, Port, base_dtype, by_name, port_named
from tapeflow._protos.messages import Message


class Definition:
    def __init__(self, proto: Message, others: dict[str, Message]) -> None:
        """`others` are the library's functions, which a node may have for its op."""
        signature = proto.signature
        self.name, self._others = signature.name, others
        if any(not arg.type for arg in signature.input_arg):
            message = f"The types of the function {self.name!r} depend on its attributes."
            raise errors.UnimplementedError(None, None, message)
        self.parameters = [Port(arg.name) for arg in signature.input_arg]
        self.dtypes = [base_dtype(arg.type) for arg in signature.input_arg]
        self.nodes = by_name(proto.node_def)
        for node in self.nodes.values():
            node.inputs = list(map(self._resolved, node.inputs))
        if absent := [arg.name for arg in signature.output_arg if arg.name not in proto.ret]:
            raise errors.invalid(f"The function {self.name!r} does not compute {absent}.")
        returned = (port_named(proto.ret[arg.name]) for arg in signature.output_arg)
        self.results = list(map(self._resolved, returned))
        self._effects = list(proto.control_ret.values())

    def _resolved(self, port: Port) -> Port:
        """Turns "node:output" and a place in that output into a place among all of the node's."""
        name, _, output = port.node.partition(":")
        if not output or name not in self.nodes:
            return Port(name, port.number)
        node = self.nodes[name]
        if node.op not in self._others:
            return Port(name, rules.first_number(node, output) + port.number)
        names = [arg.name for arg in self._others[node.op].signature.output_arg]
        if output not in names:
            raise errors.invalid(f"{node} has no output named {output!r}.")
        return Port(name, names.index(output))

    @functools.cached_property
    def needed(self) -> dict[str, Node]:
        """A function from before control outputs existed runs all of its stateful nodes."""
        fed = set(self.parameters)
        found = schedule.needed(self.nodes, fed, self.results, self._effects)
        if self._effects:
            return found
        rest = [name for name, node in self.nodes.items() if name not in found and _acts(node)]
        return schedule.needed(self.nodes, fed, self.results, rest) if rest else found

    @functools.cached_property
    def plan(self) -> schedule.Plan:
        return schedule.plan(self.nodes, set(self.parameters), self.results, self.needed)

    def passes_through(self, index: int) -> bool:
        """Says whether the result at this place is the parameter there."""
        port = self.results[index]
        for _ in self.nodes:
            node = self.nodes.get(port.node)
            if node is None or node.op != "Identity" or not node.inputs:
                break
            port = node.inputs[0]
        return port == self.parameters[index]


def _acts(node: Node) -> bool:
    if node.op in rules.RULES:
        return node.op in ("StatefulPartitionedCall", "If", "While", "Case")
    op = rules.registered(node.op)
    return node.op in rules.CALLS_PYTHON or (op is not None and op.stateful)
