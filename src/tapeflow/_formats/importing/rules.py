"""Finds what an op's name stands for: an op of the registry, or a rule of the importer's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapeflow._core import catalog, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Op
from tapeflow._core.schema import REQUIRED, Arg, _parse_args
from tapeflow._formats.importing.nodes import Node

CALLS_PYTHON = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


class Rule(NamedTuple):
    """How to import an op that gives a graph its structure, and so has no kernel.

    `run` takes the scope, the node and the inputs' values, and returns a list of values.
    """

    run: Callable[..., Sequence[Any]] | None  # None if scheduling does away with the node
    outputs: tuple[Arg, ...]
    needs: str | None  # the op of the registry that does its work


RULES: dict[str, Rule] = {}


def declare(names: str, outputs: str = "", run: Any = None, needs: str | None = None) -> None:
    """Adds a rule for each of the names. `outputs` is as in an op's signature."""
    RULES.update(dict.fromkeys(names.split(), Rule(run, _parse_args(outputs), needs)))


def rule(names: str, outputs: str = "") -> Callable[[Any], Any]:
    def attach(run: Any) -> Any:
        declare(names, outputs, run)
        return run

    return attach


def registered(name: str) -> Op | None:
    """Returns the registry's op of this name, if a graph from a file may use it."""
    if name.startswith("_") or name in CALLS_PYTHON:
        return None
    return catalog.find_op(name)


def is_known(name: str) -> bool:
    if name in RULES:
        needs = RULES[name].needs
        return needs is None or registered(needs) is not None
    return registered(name) is not None


def outputs_of(node: Node) -> dict[str, list[DType]]:
    """Returns the dtypes in each of a node's named outputs. It must not call a function by name."""
    op = None if node.op in RULES else registered(node.op)
    if op is None and node.op not in RULES:
        raise errors.NotFoundError(None, None, f"{node} has an op that tapeflow lacks.")

    def attr(name: str) -> Any:
        if name in node.attrs or op is None:
            return node.attr(name)
        return node.attr(
            name, op.schema.attrs[name].default if name in op.schema.attrs else REQUIRED
        )

    def types(arg: Arg) -> list[DType]:
        dtype: Any = arg.dtype or attr(arg.type_attr or "")
        return (
            list(dtype)
            if arg.mixed
            else [dtype] * (attr(arg.number_attr) if arg.number_attr else 1)
        )

    return {arg.name: types(arg) for arg in _output_args(node.op)}


def first_number(node: Node, output: str) -> int:
    """Returns where one of a node's named outputs starts among them all."""
    args = _output_args(node.op)
    if len(args) < 2 or args[0].name == output:
        return 0
    start = 0
    for name, types in outputs_of(node).items():
        if name == output:
            return start
        start += len(types)
    raise errors.invalid(f"{node} has no output named {output!r}.")


def _output_args(name: str) -> tuple[Arg, ...]:
    if name in RULES:
        return RULES[name].outputs
    op = registered(name)
    return () if op is None else op.schema.outputs
