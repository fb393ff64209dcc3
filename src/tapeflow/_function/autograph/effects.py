"""What a piece of syntax reads, assigns and jumps to."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterable
from typing import Any

from tapeflow._function.autograph.plan import Place

LOOPS = (ast.For, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_GROWERS = {"append", "extend", "insert", "add", "appendleft"}
# An expression of these alone can be evaluated ahead of time, to see which place it means.
_PATH = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp)
_TOKENS = (ast.expr_context, ast.operator, ast.unaryop)


@dataclasses.dataclass
class Effects:
    reads: set[str] = dataclasses.field(default_factory=set)
    assigned: set[str] = dataclasses.field(default_factory=set)
    # Of `assigned`, those that surely are. Meaningful only for code without statements inside.
    overwritten: set[str] = dataclasses.field(default_factory=set)
    attributes_read: set[str] = dataclasses.field(default_factory=set)
    places: set[Place] = dataclasses.field(default_factory=set)
    jumps: set[ast.stmt] = dataclasses.field(default_factory=set)  # those that leave it

    def include(self, other: Effects) -> None:
        self.reads |= other.reads
        self.assigned |= other.assigned
        self.attributes_read |= other.attributes_read
        self.places |= other.places
        self.jumps |= other.jumps


class Scope:
    """The effects of the parts of one function."""

    def __init__(self, function: Any) -> None:
        self.shared: set[str] = set()
        self.captured: set[str] = set()
        self.suspends = False  # whether it yields or awaits
        self.jumps_from_finally = False
        self.loop_of: dict[ast.stmt, ast.stmt] = {}  # for each `break` and `continue`
        self.expressions: dict[Place, tuple[ast.expr, ast.expr | None]] = {}  # owner and subscript
        self._inner: dict[str, Effects] = {}  # what a call of each inner function does to us
        self._bound: set[str] = set()
        self._known: dict[ast.AST, Effects] = {}
        body = function.body if isinstance(function.body, list) else [function.body]
        self.whole = self.of(*body)
        if self._inner:  # a function may be mentioned above its definition
            self._known.clear()
            self.whole = self.of(*body)
        arguments = function.args
        parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        parameters += filter(None, (arguments.vararg, arguments.kwarg))
        self.locals = (self._bound | {x.arg for x in parameters}) - self.shared
        self.shared |= self.whole.assigned - self.locals  # those that inner functions declare

    def of(self, *nodes: ast.AST | None) -> Effects:
        """Returns the effects of evaluating the nodes in turn."""
        total = Effects()
        for node in filter(None, nodes):
            effects = self._known.get(node)
            if effects is None:
                effects = self._known[node] = Effects()
                self._visit(node, effects, surely=True)
            reads = total.reads | (effects.reads - total.overwritten)
            total.include(effects)
            if not isinstance(node, ast.stmt):
                total.reads = reads
            total.overwritten |= effects.overwritten
        return total

    def _visit(self, node: Any, effects: Effects, surely: bool) -> None:
        children: Iterable[Any] | None = None
        match node:
            case ast.Name(name, ast.Store()):
                return self._assign(name, effects, surely)
            case ast.Name(name, context):
                if name not in effects.overwritten:
                    effects.reads.add(name)
                if isinstance(context, ast.Del):
                    self._assign(name, effects, surely=False)
                if name in self._inner:
                    effects.include(self._inner[name])
                return None
            case ast.Constant():
                return None
            case ast.Attribute(owner, name, context):
                if isinstance(context, ast.Load):
                    effects.attributes_read.add(name)
                else:
                    self._place("attribute", owner, name, effects)
                children = [owner]
            case ast.Call(ast.Attribute(owner, name)) if name in _GROWERS:
                self._place("collection", owner, "", effects)
            case ast.Subscript(owner, key, ast.Store() | ast.Del()):
                self._place("item", owner, key, effects)
            case ast.Assign(targets, value):
                children = [value, *targets]
            case ast.AugAssign(ast.Name(name) as target, _, value):
                effects.reads.add(name)
                children = [value, target]
            case ast.AnnAssign(target, _, value):
                children = [value, target] if value else []
            case ast.NamedExpr(target, value):
                children = [value, target]
            case ast.BoolOp(_, [first, *rest]):
                self._visit(first, effects, surely)
                children, surely = rest, False
            case ast.IfExp(test, body, orelse):
                self._visit(test, effects, surely)
                children, surely = [body, orelse], False
            case ast.Return() | ast.Break() | ast.Continue():
                effects.jumps.add(node)
            case ast.Global(names) | ast.Nonlocal(names):
                self.shared.update(names)
            case ast.alias(name, alias):
                self._assign(alias or name.partition(".")[0], effects, surely)
            case ast.MatchAs(name=name) | ast.MatchStar(name=name) | ast.MatchMapping(rest=name):
                self._assign(name, effects, surely)
            case ast.ExceptHandler(name=name):
                self._assign(name, effects, surely=False)
            case ast.Yield() | ast.YieldFrom() | ast.Await():
                self.suspends = True
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                return self._definition(node, effects)
            case _ if isinstance(node, _COMPREHENSIONS):
                return self._comprehension(node, effects)
        for child in ast.iter_child_nodes(node) if children is None else children:
            if isinstance(child, ast.stmt):
                effects.include(self.of(child))
            elif not isinstance(child, _TOKENS):
                self._visit(child, effects, surely)
        if isinstance(node, LOOPS):
            own = {jump for jump in self.of(*node.body).jumps if not isinstance(jump, ast.Return)}
            self.loop_of.update(dict.fromkeys(own, node))
            effects.jumps -= own
        elif isinstance(node, (ast.Try, ast.TryStar)) and self.of(*node.finalbody).jumps:
            self.jumps_from_finally = True
        return None

    def _assign(self, name: str | None, effects: Effects, surely: bool) -> None:
        if name is not None:
            effects.assigned.add(name)
            self._bound.add(name)
            if surely:
                effects.overwritten.add(name)

    def _place(self, kind: Any, owner: ast.expr, key: str | ast.expr, effects: Effects) -> None:
        if not _is_path(owner):
            return
        subscript = None
        if isinstance(key, str):
            place = Place(kind, ast.unparse(owner), key)
        elif _is_path(key):
            names = frozenset(part.id for part in ast.walk(key) if isinstance(part, ast.Name))
            place, subscript = Place(kind, ast.unparse(owner), ast.unparse(key), names), key
        else:
            place = Place(kind, ast.unparse(owner))
        self.expressions[place] = owner, subscript
        effects.places.add(place)

    def _definition(self, node: Any, effects: Effects) -> None:
        if isinstance(node, ast.ClassDef):
            names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            effects.reads |= names
            self.captured |= names
            return self._assign(node.name, effects, surely=True)
        defaults = [*node.args.defaults, *node.args.kw_defaults]
        effects.include(self.of(*getattr(node, "decorator_list", ()), *defaults))
        inner = Scope(node)
        call = Effects(inner.whole.reads - inner.locals, inner.whole.assigned & inner.shared)
        for place in inner.whole.places:
            expressions = inner.expressions[place]
            if not inner.of(*expressions).reads & inner.locals:
                self.expressions[place] = expressions
                call.places.add(place)
        self.captured |= call.reads
        if isinstance(node, ast.Lambda):
            return effects.include(call)
        self._inner[node.name] = call
        return self._assign(node.name, effects, surely=True)

    def _comprehension(self, node: Any, effects: Effects) -> None:
        inner = Effects()
        for child in ast.iter_child_nodes(node):
            self._visit(child, inner, surely=False)
        own = self.of(*(clause.target for clause in node.generators)).assigned
        inner.reads -= own
        inner.assigned -= own
        effects.include(inner)
        effects.include(self.of(node.generators[0].iter))
        if isinstance(node, ast.GeneratorExp):
            self.captured |= inner.reads


def _is_path(node: ast.expr) -> bool:
    return all(isinstance(part, _PATH + _TOKENS) for part in ast.walk(node))
