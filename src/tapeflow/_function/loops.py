"""The While op. Its inputs are the loop's state and then its captures, which it passes through."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from tapeflow._autodiff.recording import Recording
from tapeflow._compiler.executable import Executable, meter
from tapeflow._core import dispatch, dtypes
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.dtypes import ANY
from tapeflow._core.op import op
from tapeflow._core.outline import Outline, list_outline, outline_of
from tapeflow._core.schema import Attr
from tapeflow._core.settings import jit_mode
from tapeflow._core.state import inside_function, thread, tracing_into
from tapeflow._core.tensor import Array, Tensor, wrap
from tapeflow._function import residuals
from tapeflow._graph import blocks
from tapeflow._graph.blocks import Block, Function
from tapeflow._graph.graph import Body, Graph, Node
from tapeflow._graph.passes import Translation, has_effects, replay
from tapeflow._ops import lists, resources

_PATIENCE = 100_000  # in the meter's microseconds: about what compiling a small loop takes
_COUNTER = Outline(dtypes.int32, ())


@op(
    "While(input: *T) -> output: *T",
    T=ANY,
    stateful=True,
    hints={"output_shapes": Attr("output_shapes", "list(shape)", ()), "parallel_iterations": 10},
)
def while_op(input: list[Array], *, cond: Block, body: Block) -> list[Array]:
    values, count = list(input), len(body.body.outputs)
    deadline = meter.spent + _PATIENCE
    while residuals.run_block(cond, values)[0]:
        values[:count] = residuals.run_block(body, values)
        if meter.spent > deadline:
            deadline = math.inf
            if jit_mode() == "auto" and not _thread.is_resuming:
                values[:count] = _resume_natively(cond, body, values)
                break
    return values


class _Thread(threading.local):
    is_resuming = False  # if so, a loop that still runs from Python cannot be compiled


_thread = _Thread()


def _resume_natively(cond: Block, body: Block, values: Sequence[Array]) -> list[Array]:
    """Compiles a loop that has run long enough to pay for that, and runs the rest of it."""
    parameters = body.body.inputs
    if body.loop is None:
        graph = Graph("loop")
        inputs = [
            graph.placeholder_for(outline_of(x))
            if x._value is None
            else graph.constant(wrap(x._value, x.dtype))
            for x in parameters
        ]
        with tracing_into(graph):
            results = dispatch.execute(while_op, inputs, {"cond": cond, "body": body})
        body.loop = Executable(graph.body(results[: len(body.body.outputs)]), at_once=True)
    arguments = [wrap(array, x.dtype) for array, x in zip(values, parameters) if x._value is None]
    try:
        _thread.is_resuming = True
        return [tensor._array for tensor in body.loop(arguments)]
    finally:
        _thread.is_resuming = False


@while_op.shape
def _while_shape(input: list[Tensor], *, body: Block, **_: Any) -> list[Outline]:
    count = len(body.body.outputs)
    pairs = zip(input, body.outlines)
    state = [outline_of(x).join(after).varying() for x, after in pairs]
    return [*state, *(outline_of(x).varying() for x in input[count:])]


def iterate(test: Function, step: Function, state: Sequence[Tensor]) -> list[Tensor]:
    """Applies `step` to flat tensors while `test` holds. Both may be traced more than once."""
    if not inside_function():
        while test(*state)[0]:
            state = step(*state)
        return list(state)
    outlines = [outline_of(tensor).varying() for tensor in state]
    while True:
        body = blocks.traced("body", step, outlines)
        wider = list(map(Outline.join, outlines, body.outlines))
        if wider == outlines:
            break
        outlines = wider
    cond, count = blocks.traced("cond", test, outlines), len(state)
    if any(map(residuals.is_followed, [*state, *blocks.captured_by(body)])):
        cond, body, state = _recorded(cond, body, state)
    inputs = [*state, *blocks.close(cond, body)]
    return list(dispatch.execute(while_op, inputs, {"cond": cond, "body": body})[:count])


class _Tape(NamedTuple):
    recording: Recording
    counter: int  # its place in the state, which goes on with a list for each residual
    residuals: list[Tensor]


def _recorded(cond: Block, plain: Block, state: Sequence[Tensor]) -> tuple[Block, Block, list[Any]]:
    """Returns the same loop, but counting its iterations and keeping each one's residuals."""
    outlines = [*map(outline_of, plain.parameters), _COUNTER]
    step, reads = _with_reads_hoisted(plain, cond)
    body = Block("body", outlines)
    *parameters, counter = body.parameters
    outer = list(filter(residuals.is_followed, [*reads, *blocks.captured_by(plain)]))
    watched = list(compress(parameters, _reached_state(plain, state)))
    recording = residuals.new_recording([*outer, *watched])
    body.results = body.extend(lambda: replay(step, [*parameters, *reads]), recording)
    # A state whose gradient is zero in some iteration needs its shape in that iteration.
    unshaped = [x for x in watched if x.dtype is not dtypes.variant and not outline_of(x).is_static]
    kept = residuals.residuals_of(body, recording, *unshaped)
    stores = [body.graph.placeholder_for(list_outline(None, outline_of(x))) for x in kept]
    body.parameters += stores
    for store in stores:
        recording.watch(store)
    more = body.extend(
        lambda: [counter + 1, *(lists.record_op(s, counter, x) for s, x in zip(stores, kept))],
        recording,
    )
    body.finish([*body.results, *more]).tape = _Tape(recording, len(state), kept)
    test = blocks.traced(
        "cond", lambda *x: cond(*x[: len(state)]), map(outline_of, body.parameters)
    )
    return test, body, [*state, constant(0), *(lists.empty() for _ in kept)]


def _reached_state(body: Block, state: Sequence[Tensor]) -> list[bool]:
    """Says which of the state comes to depend, differentiably, on what a recorder follows."""
    captures = body.graph.captures.values()
    reached = {id(x) for x in captures if residuals.is_followed(x._captured)}  # type: ignore[arg-type]
    flags = list(map(residuals.is_followed, state))
    while True:
        reached.update(map(id, compress(body.parameters, flags)))
        for node in body.body.nodes:
            if node.op.differentiable and not reached.isdisjoint(map(id, node.inputs)):
                reached.update(map(id, filter(blocks.carries_gradient, node.outputs)))
        wider = [flag or id(y) in reached for flag, y in zip(flags, body.body.outputs)]
        if wider == flags:
            return flags
        flags = wider


def _with_reads_hoisted(body: Block, cond: Block) -> tuple[Body, list[Tensor]]:
    """Reads before the loop the variables that it leaves alone, so that no iteration keeps them."""
    nodes = body.body.nodes
    writers = filter(has_effects, [*nodes, *cond.body.nodes])
    written = [x._value for node in writers for x in node.inputs if x.dtype is dtypes.resource]
    cells = {None if handle is None else handle.item() for handle in written}

    def is_steady(node: Any) -> bool:
        if node.op is not resources.read_op or node.inputs[0]._captured is None:
            return False
        handle = node.inputs[0]._value
        return not cells or (
            None not in cells and handle is not None and handle.item() not in cells
        )

    hoisted: list[Any] = list(filter(is_steady, nodes))
    inputs = [*body.parameters, *(node.outputs[0] for node in hoisted)]
    rest = [node for node in nodes if not is_steady(node)]
    reads = [resources.read(node.inputs[0]._captured) for node in hoisted]
    return Body(inputs, rest, body.body.outputs), reads


@while_op.gradient("input", sparse=True)
def _while_gradient(
    grads: list[Any], input: list[Tensor], outputs: list[Tensor], body: Block
) -> list[Any]:
    """Another loop, which carries the state's gradients back and sums those of the captures."""
    tape, count = body.tape, len(body.parameters)
    captured = input[count:]
    active = [index for index in range(count) if grads[index] is not None]
    while True:
        backward = residuals.Backward(body, tape.recording, active, [*body.parameters, *captured])
        wider = sorted({*active, *compress(range(count), backward.reaches)})
        if wider == active:
            break
        active = wider
    summed = list(compress(range(count, len(input)), backward.reaches[count:]))

    def step(remaining: Tensor, *carried: Tensor) -> list[Tensor]:
        index, stores = remaining - 1, outputs[tape.counter + 1 :]
        fetchers: dict[int, Any] = {
            id(x): functools.partial(residuals.read_back, store, index, x)
            for x, store in zip(tape.residuals, stores)
        }
        fetchers[id(body.parameters[tape.counter])] = lambda: index
        read = residuals.residual_reader(body, fetchers)
        found = backward(carried[: len(active)], read)
        state = [_or_zeros(found[i], body.parameters[i], read) for i in active]
        return [index, *state, *map(_plus, carried[len(active) :], (found[i] for i in summed))]

    start = [
        outputs[tape.counter],
        *(residuals.zeros_like(outputs[i]) if grads[i] is None else grads[i] for i in active),
        *(residuals.zeros_like(input[i]) for i in summed),
    ]
    results = iterate(lambda remaining, *_: [remaining > 0], step, list(map(as_tensor, start)))
    found = dict(zip([*active, *summed], results[1:]))
    return [found.get(index) for index in range(len(input))]


def _or_zeros(grad: Any, like: Tensor, read: Any) -> Tensor:
    if grad is not None:
        return as_tensor(grad)
    needs_shape = like.dtype is not dtypes.variant and not outline_of(like).is_static
    return residuals.zeros_like(read(like) if needs_shape else like)


def _plus(total: Tensor, grad: Any) -> Tensor:
    return lists.add_gradients(total, grad) if total.dtype is dtypes.variant else total + grad


@while_op.replay
def _while_replay(outside: Translation, input: list[Tensor], *, cond: Block, body: Block) -> Any:
    count = len(body.body.outputs)
    test, step = (blocks.reopened(block, input[count:], outside) for block in (cond, body))
    return [*iterate(test, step, input[:count]), *input[count:]]


@while_op.pruning
def _while_pruning(node: Node, needed: list[bool]) -> Node | None:
    cond, body = node.attrs["cond"], node.attrs["body"]
    if not any(needed) and blocks.is_pure(cond, body):
        return None
    count, cond = len(body.body.outputs), blocks.narrowed(cond, [True])
    live = [a or b for a, b in zip(needed, blocks.inputs_read(cond))]
    while True:
        narrow = blocks.narrowed(body, live[:count])
        wider = [a or b for a, b in zip(live, blocks.inputs_read(narrow))]
        if wider[:count] == live[:count]:
            break
        live = wider
    for block in cond, narrow:
        blocks.keep_inputs(block, wider)
    inputs, outputs = list(compress(node.inputs, wider)), list(compress(node.outputs, wider))
    return Node(while_op, inputs, {"cond": cond, "body": narrow}, outputs)


@while_op.lowering
def _while_lowering(input: list[Tensor], *, cond: Block, body: Block) -> list[Tensor]:
    lowering: Any = thread.target
    count = len(body.body.outputs)
    test, step = (lowering.function_of(block.body) for block in (cond, body))
    outlines = list(map(outline_of, body.body.inputs[:count]))
    return [*lowering.loop(test, step, input[:count], outlines, input[count:]), *input[count:]]
