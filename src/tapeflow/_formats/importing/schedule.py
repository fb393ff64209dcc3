"""Orders the nodes that some results need, and finds TensorFlow 1's loops and conditions.

A loop's frame becomes one node. A node behind Switches gets guards, which say when it runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tapeflow._core import errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.state import executing_on
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import Node, Port
from tapeflow._formats.importing.values import Literal

MOST_NESTING = 50  # of calls, branches and loops

_SWITCH, _MERGE = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
_ENTER, _EXIT = ("Enter", "RefEnter"), ("Exit", "RefExit")
_NEXT = ("NextIteration", "RefNextIteration")

rules.declare(" ".join(_SWITCH), "output_false: T, output_true: T")
rules.declare(" ".join(_MERGE), "output: T, value_index: int32")
rules.declare(" ".join(_ENTER + _EXIT), "output: T")

Guards = tuple[tuple[Port, bool], ...]  # predicates with the values they need, outermost first


class Move(NamedTuple):
    """Hands a value on, as a Switch or one side of a Merge does."""

    source: Port | Literal
    target: Port


class Step(NamedTuple):
    action: Node | Move
    guards: Guards

    @property
    def reads(self) -> list[Port]:
        action = self.action
        sources: Any = [action.source] if isinstance(action, Move) else action.inputs
        return [*(x for x in sources if type(x) is Port), *(test for test, _ in self.guards)]


class Plan(NamedTuple):
    steps: list[Step]
    fetches: Sequence[Port]


def needed(
    nodes: Mapping[str, Node],
    fed: Collection[Port],
    fetches: Iterable[Port],
    targets: Iterable[str],
) -> dict[str, Node]:
    """Returns the nodes that the fetches and targets need, in the graph's order."""
    fed_nodes = {port.node for port in fed}

    def runs(name: str) -> bool:
        return name not in fed_nodes or (name in nodes and nodes[name].op != "Placeholder")

    pending = [*(port.node for port in fetches if port not in fed), *filter(runs, targets)]
    found = set()
    while pending:
        name = pending.pop()
        if name not in found:
            if name not in nodes:
                raise errors.NotFoundError(None, None, f"The graph has no node named {name!r}.")
            found.add(name)
            pending += [port.node for port in nodes[name].inputs if port not in fed]
            pending += filter(runs, nodes[name].after)
    return {name: node for name, node in nodes.items() if name in found}


def plan(
    nodes: Mapping[str, Node],
    fed: Collection[Port],
    fetches: Sequence[Port],
    targets: Iterable[str] = (),
    depth: int = 0,
) -> Plan:
    """Returns the steps that compute the fetches and run the targets."""
    if depth > MOST_NESTING:
        raise errors.invalid(f"The graph's loops nest more than {MOST_NESTING} deep.")
    nodes = needed(nodes, fed, fetches, targets)
    order = _ordered(nodes, fed)
    if any(node.op in _ENTER for node in order):
        nodes = _with_loops(order, fed, depth)
        order = _ordered(nodes, fed)
    return Plan(list(_guarded(order, nodes, fed)), fetches)


def _before(node: Node, nodes: Mapping[str, Node], fed: Collection[Port]) -> list[str]:
    """Names the nodes that one waits for, leaving out a loop's edges back."""
    names = [*(port.node for port in node.inputs if port not in fed), *node.after]
    if node.op in _MERGE:
        return [name for name in names if name in nodes and nodes[name].op not in _NEXT]
    return [name for name in names if name in nodes]


def _ordered(nodes: Mapping[str, Node], fed: Collection[Port]) -> list[Node]:
    """Keeps the graph's own order where edges allow, since that is how its author wrote it."""
    done: dict[str, Node] = {}
    entered = set()
    for first in nodes:
        pending = [first]
        while pending:
            name = pending[-1]
            waiting = [x for x in _before(nodes[name], nodes, fed) if x not in done]
            if not waiting:
                done.setdefault(pending.pop(), nodes[name])
            elif name in entered:
                raise errors.invalid(f"{nodes[name]} depends on its own result.")
            else:
                entered.add(name)
                pending += reversed(waiting)
    return list(done.values())


class Loop(Node):
    """A frame, whose inputs are those of its Enters and whose outputs are its state."""

    def __init__(self, name: str, own: Sequence[Node], members: Sequence[Node], depth: int) -> None:
        """`own` are the frame's nodes, and `members` are those and the nodes of inner frames."""
        enters = [node for node in own if node.op in _ENTER]
        inputs = [_only_input(node) for node in enters]
        inner = {node.name: node for node in members}
        after = [other for node in members for other in node.after if other not in inner]
        super().__init__(name, "While", inputs, after, {})
        tests = [node for node in own if node.op == "LoopCond"]
        if len(tests) != 1:
            raise errors.invalid(f"The loop {name!r} has {len(tests)} LoopCond nodes, not one.")
        self.enters = [Port(node.name) for node in enters]
        merges = [x for x in own if x.op in _MERGE and any(p in self.enters for p in x.inputs)]
        self.starts, nexts = [], []
        for merge in merges:
            back = [port for port in merge.inputs if port not in self.enters]
            self.starts.append(next(port for port in merge.inputs if port in self.enters))
            nexts.append(back[0] if back else Port(merge.name))
        # Each part of the state goes by the name of its Merge, and by those of its Switch.
        self.state = {Port(merge.name): index for index, merge in enumerate(merges)}
        for node in own:
            if node.op in _SWITCH and node.inputs[1:] == [Port(tests[0].name)]:
                if node.inputs[0] not in self.state:
                    raise errors.invalid(f"{node} switches what is not the state of its loop.")
                sides = Port(node.name, 0), Port(node.name, 1)
                self.state |= dict.fromkeys(sides, self.state[node.inputs[0]])
        fed = {*self.enters, *self.state, *map(Port, after)}
        for port in fed:
            inner.pop(port.node, None)
        self.test = plan(inner, fed, [Port(tests[0].name)], depth=depth + 1)
        self.step = plan(inner, fed, nexts, depth=depth + 1)


def _only_input(node: Node) -> Port:
    if len(node.inputs) != 1:
        raise errors.invalid(f"{node} has {len(node.inputs)} inputs, not one.")
    return node.inputs[0]


def _with_loops(order: Sequence[Node], fed: Collection[Port], depth: int) -> dict[str, Node]:
    """Returns the nodes with a `Loop` in place of each outermost frame."""
    nodes = {node.name: node for node in order}
    inside: dict[str, tuple[str, ...]] = {}  # the frames that each node's outputs are in
    members: dict[str, list[Node]] = {}
    for node in order:
        frames = max((inside[name] for name in _before(node, nodes, fed)), key=len, default=())
        if node.op in _ENTER:
            frames = (*frames, node.attr("frame_name"))
        inside[node.name] = frames[:-1] if node.op in _EXIT else frames
        if frames:
            members.setdefault(frames[0], []).append(node)
    result: dict[str, Node] = {}
    for node in order:
        if inside[node.name]:
            continue
        if node.op in _EXIT and (frames := inside.get(_only_input(node).node, ())):
            name = f"{frames[0]}:loop"  # no node of a file has a colon in its name
            if name not in result:
                own = [x for x in members[frames[0]] if len(inside[x.name]) == 1]
                result[name] = Loop(name, own, members[frames[0]], depth)
            loop: Any = result[name]
            if node.inputs[0] not in loop.state:
                raise errors.invalid(f"{node} reads what is not the state of its loop.")
            node = Node(node.name, "Identity", [Port(name, loop.state[node.inputs[0]])], (), {})
        result[node.name] = node
    return result


def _guarded(
    order: Sequence[Node], nodes: Mapping[str, Node], fed: Collection[Port]
) -> Iterator[Step]:
    of_node: dict[str, Guards] = {}
    of_side: dict[Port, Guards] = {}

    def guards_of(port: Port) -> Guards:
        return () if port in fed else of_side.get(port) or of_node.get(port.node, ())

    def origin(port: Port) -> Port:
        while port not in fed and port.node in nodes and nodes[port.node].op == "Identity":
            port = _only_input(nodes[port.node])
        return port

    for node in order:
        # A ControlTrigger runs even if the nodes that it waits for do not.
        controls = [of_node.get(x, ()) for x in node.after if node.op != "ControlTrigger"]
        if node.op in _MERGE:
            sides = [_joined([guards_of(port), *controls]) for port in node.inputs]
            of_node[node.name] = shared = _shared(node, sides)
            # An input that is there whenever the others are is the one that gets through.
            for index in [sides.index(shared)] if shared in sides else range(len(sides)):
                with executing_on(None):
                    number: Any = as_tensor(index)
                yield Step(Move(node.inputs[index], Port(node.name, 0)), sides[index])
                yield Step(Move(Literal(number), Port(node.name, 1)), sides[index])
            continue
        guards = of_node[node.name] = _joined([*map(guards_of, node.inputs), *controls])
        if node.op not in _SWITCH:
            yield Step(node, guards)
            continue
        if len(node.inputs) != 2:
            raise errors.invalid(f"{node} has {len(node.inputs)} inputs, not two.")
        for side in False, True:
            port = Port(node.name, int(side))
            of_side[port] = _joined([guards, ((origin(node.inputs[1]), side),)])
            yield Step(Move(node.inputs[0], port), of_side[port])


def _joined(several: Sequence[Guards]) -> Guards:
    if not any(several):
        return ()
    longest_first = sorted(several, key=len, reverse=True)
    return tuple(dict.fromkeys(guard for guards in longest_first for guard in guards))


def _shared(node: Node, sides: Sequence[Guards]) -> Guards:
    if not sides:
        raise errors.invalid(f"{node} has no inputs.")
    return tuple(guard for guard in sides[0] if all(guard in side for side in sides))
