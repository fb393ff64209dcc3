"""The graphs that If and While hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tapeflow._core import dtypes, nest
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.state import Recorder, thread, tracing_into
from tapeflow._core.tensor import Tensor
from tapeflow._graph.graph import Body, Graph, SymbolicTensor
from tapeflow._graph.passes import Translation, has_effects, prune, replay

Function = Callable[..., Sequence[Tensor]]


def tensors_of(value: Any) -> list[Tensor]:
    return [x for x in nest.flatten(value, expand_composites=True) if x is not None]


class Block:
    """A traced function of flat tensors, which may read those of the graph around it."""

    def __init__(self, name: str, outlines: Iterable[Outline], outer: Any = None) -> None:
        self.graph = Graph(name, outer or thread.target)
        self.parameters = [self.graph.placeholder_for(outline) for outline in outlines]
        self.results: list[Tensor] = []
        self.body: Body  # once it is closed
        self.tape: Any = None  # what its op's gradient needs, if a recorder follows that op
        self.runner: Any = None  # what runs it in host memory, once that has been needed
        self.loop: Any = None  # the same for the whole loop whose body it is

    def extend(self, function: Callable[[], Any], *recorders: Recorder) -> Any:
        """Adds a function's ops, and returns its result. Seeds count on from outside."""
        graph, outer = self.graph, thread.target
        graph.seeds_drawn = getattr(outer, "seeds_drawn", 0)
        with tracing_into(graph, recorders):
            result = function()
        if isinstance(outer, Graph):
            outer.seeds_drawn = graph.seeds_drawn
            outer.new_variables += graph.new_variables
        graph.new_variables.clear()
        for variable in graph.read_variables.values():
            variable._handle_to_read()
        return result

    def finish(self, results: Sequence[Tensor]) -> Block:
        self.results = list(results)
        self.body = self.graph.body(self.results)
        return self

    @property
    def outlines(self) -> list[Outline]:
        return list(map(outline_of, self.body.outputs))

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        """Replays a block that has not been closed."""
        return replay(self.body, arguments)


def traced(name: str, function: Function, outlines: Iterable[Outline] = ()) -> Block:
    block = Block(name, outlines)
    return block.finish(block.extend(lambda: function(*block.parameters)))


def captured_by(*blocks: Block) -> list[Any]:
    found = (inner._captured for block in blocks for inner in block.graph.captures.values())
    return list({id(tensor): tensor for tensor in found}.values())


def close(*blocks: Block) -> list[Tensor]:
    """Makes all that any of the blocks captures the last inputs of each, and returns it."""
    captured = captured_by(*blocks)
    for block in blocks:
        inputs = [*block.parameters, *map(block.graph.capture, captured)]
        block.body = block.body._replace(inputs=inputs)
    return captured


def reopened(block: Block, captured: Sequence[Tensor], outside: Translation) -> Function:
    """Returns the function of its parameters that a closed block is, given what it captures."""
    return lambda *arguments: replay(block.body, [*arguments, *captured], outside)


def narrowed(block: Block, outputs: Iterable[bool]) -> Block:
    """Returns a closed block that computes only some of the outputs, and what has an effect."""
    result = object.__new__(Block)
    kept = [tensor for tensor, wanted in zip(block.body.outputs, outputs) if wanted]
    vars(result).update(
        vars(block), body=prune(block.body._replace(outputs=kept)), runner=None, loop=None
    )
    return result


def inputs_read(block: Block) -> list[bool]:
    body = block.body
    read = {id(x) for node in body.nodes for x in node.inputs} | set(map(id, body.outputs))
    return [id(tensor) in read for tensor in body.inputs]


def keep_inputs(block: Block, kept: Sequence[bool]) -> None:
    """Takes from a narrowed block the inputs that it no longer reads."""
    inputs: list[SymbolicTensor] = [x for x, wanted in zip(block.body.inputs, kept) if wanted]
    block.body = block.body._replace(inputs=inputs)


def is_pure(*blocks: Block) -> bool:
    return not any(has_effects(node) for block in blocks for node in block.body.nodes)


def carries_gradient(tensor: Tensor) -> bool:
    return tensor.dtype in dtypes.INEXACT or tensor.dtype is dtypes.variant
