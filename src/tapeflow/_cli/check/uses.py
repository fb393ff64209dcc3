"""Which of TensorFlow's names a program mentions, through whatever aliases it gives them."""

from __future__ import annotations

import ast
from collections import ChainMap, deque
from collections.abc import Iterable
from typing import Any

from tapeflow._cli.check.sources import Piece

Dotted = tuple[str, ...]  # a path under `tf`
Scope = ChainMap[str, Dotted | None]  # None for a name that stands for something else

_ROOTS = ("tensorflow", "tapeflow")


def uses_in(pieces: Iterable[Piece]) -> list[tuple[str, Dotted]]:
    """Returns each mention's place and path, in the order of the file."""
    reader = _Reader()
    for number, (label, tree) in enumerate(pieces):
        reader.piece = number, label
        reader.visit(tree)
    # A function's body sees the names around it as they end up, wherever they were imported.
    while reader.postponed:
        reader.piece, reader.scope, function = reader.postponed.popleft()
        reader.read_body(function)
    return [
        (f"{label}{line}", path)
        for (_, label), line, _, path in sorted(reader.found)
        if not any(path[: len(added)] == added for added in reader.added)
    ]


def _under_root(module: str) -> Dotted | None:
    root, *rest = module.split(".")
    return tuple(rest) if root in _ROOTS else None


class _Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.piece = 0, ""
        self.scope: Scope = ChainMap()
        self.classes: list[Any] = []  # the scopes of class bodies, which their methods do not see
        self.globals: set[str] = set()
        self.postponed: deque[tuple[tuple[int, str], Scope, Any]] = deque()
        self.found: list[tuple[tuple[int, str], int, int, Dotted]] = []
        self.added: set[Dotted] = set()  # by the program itself, as in `tf.gfile = tf.io.gfile`

    def path_of(self, node: ast.AST) -> Dotted | None:
        match node:
            case ast.Name(name):
                return self.scope.get(name)
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(str(name))]
            ):
                path = self.path_of(owner)
                return None if path is None else (*path, name)
        return None

    def note(self, node: Any, path: Dotted | None) -> None:
        if path:
            self.found.append((self.piece, node.lineno, node.col_offset, path))

    def bind(self, name: str, path: Dotted | None) -> None:
        self.scope.maps[-1 if name in self.globals else 0][name] = path

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for item in node.names:
            self.note(item, _under_root(item.name))
            root = item.name.partition(".")[0]
            self.bind(item.asname or root, _under_root(item.name if item.asname else root))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = None if node.level else _under_root(node.module or "")
        for item in node.names:
            path = module if module is None or item.name == "*" else (*module, item.name)
            self.note(item, path)
            self.bind(item.asname or item.name, path)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.bind(node.id, None)

    def visit_Attribute(self, node: ast.Attribute | ast.Call) -> None:
        path = self.path_of(node)
        if path is None:
            self.generic_visit(node)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            self.added.add(path)
            self.visit(node.value)
        else:
            self.note(node, path)

    visit_Call = visit_Attribute

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self.assign(target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit_all([node.annotation, node.value])
        if node.value:
            self.assign(node.target, node.value)

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(), ast.Constant(None):
                pass  # as after `except ImportError`: any use of the name means its other value
            case ast.Name(name), _:
                self.bind(name, self.path_of(value))
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values):
                    self.assign(*pair)
            case _:
                self.visit(target)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        """A fallback's import does not replace the one that was tried first."""
        tried = {name: path for name, path in self.scope.maps[0].items() if path is not None}
        self.generic_visit(node)
        self.scope.update(tried)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        self.visit(node.args)
        if not isinstance(node, ast.Lambda):
            self.visit_all([*node.decorator_list, node.returns])
            self.bind(node.name, None)
        visible = (x for x in self.scope.maps if not any(x is body for body in self.classes))
        self.postponed.append((self.piece, ChainMap({}, *visible), node))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def read_body(self, function: Any) -> None:
        self.globals = set()
        self.scope.update({x.arg: None for x in ast.walk(function.args) if isinstance(x, ast.arg)})
        self.visit_all(function.body if isinstance(function.body, list) else [function.body])

    def visit_Global(self, node: ast.Global) -> None:
        self.globals.update(node.names)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
        self.classes.append({})
        self.visit_within(self.classes[-1], node.body)
        self.bind(node.name, None)

    def visit_comprehension(self, node: ast.comprehension) -> None:
        self.visit_all([node.iter, node.target, *node.ifs])

    def visit_For(self, node: ast.For) -> None:
        self.visit_all([node.iter, node.target, *node.body, *node.orelse])

    def visit_ListComp(self, node: Any) -> None:
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self.visit_within({}, [*node.generators, *results])

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_within(self, names: dict[str, Dotted | None], nodes: Iterable[ast.AST]) -> None:
        self.scope = self.scope.new_child(names)
        self.visit_all(nodes)
        self.scope = self.scope.parents
