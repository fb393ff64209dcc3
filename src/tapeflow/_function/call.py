"""Calling a traced graph: inlined in a trace, as one op for a tape or a device, or simply run."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from itertools import compress
from typing import Any

from tapeflow._autodiff.backward import backpropagate
from tapeflow._autodiff.recording import Recording
from tapeflow._compiler.executable import Executable
from tapeflow._core import dispatch, nest
from tapeflow._core.cell import held_spec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.dtypes import ANY, resource, variant
from tapeflow._core.op import op
from tapeflow._core.recent import Recent
from tapeflow._core.schema import DTypes
from tapeflow._core.state import thread, tracing_into
from tapeflow._core.tensor import Array, EagerTensor, Tensor, wrap
from tapeflow._graph.executor import Runner
from tapeflow._graph.graph import Body, Graph, SymbolicTensor
from tapeflow._graph.passes import replay


class GraphFunction:
    """A body that takes and returns flat lists of tensors."""

    def __init__(self, body: Body, captures: Sequence[SymbolicTensor], jit_compile: bool) -> None:
        self.body, self._jit_compile = body, jit_compile
        self._parameters = [*body.inputs, *captures]
        self._captured: list[Any] = [tensor._captured for tensor in captures]
        # Captures in host memory are constants. Those on other devices have to be handed over.
        self._handed_over = [True] * len(body.inputs) + [x._value is None for x in captures]
        self._is_closed = not any(self._handed_over[len(body.inputs) :])
        self._forwards: Recent[Any, Forward] = Recent()

    @functools.cached_property
    def executable(self) -> Executable:
        """Takes the arguments, and then the captures that are handed over."""
        return Executable(self._body_taking(self._handed_over), at_once=self._jit_compile)

    def _body_taking(self, passed: Sequence[bool]) -> Body:
        return self.body._replace(inputs=list(compress(self._parameters, passed)))

    def settled(self, arguments: Sequence[EagerTensor]) -> Runner | None:
        """Returns what will serve plain calls with these shapes from now on, if that is decided."""
        return self.executable.settled(arguments) if self._is_closed else None

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Tensor]:
        target, operands = thread.target, [*arguments, *self._captured]
        if (target is not None and not target.runs_functions) or SymbolicTensor in map(
            type, operands
        ):
            return replay(self.body, arguments)
        if interested := [r for r in thread.recorders if any(map(r.follows, operands))]:
            # An accumulator, or a tape with rules of its own, has to see each op.
            if not all(isinstance(r, Recording) and not r.overrides for r in interested):
                return replay(self.body, arguments)
            followed = tuple(any(r.follows(x) for r in interested) for x in operands)
            return self._call_recorded(operands, followed)
        if target is None and self._is_closed and ON_HOST.issuperset(map(type, arguments)):
            return self.executable(arguments)
        return _call(self, list(compress(operands, self._handed_over)))

    def _call_recorded(self, operands: list[Any], followed: tuple[bool, ...]) -> Sequence[Tensor]:
        # Captures that a tape follows become arguments, so that gradients can reach them.
        passed = list(map(operator.or_, followed, self._handed_over))
        arguments = list(compress(operands, passed))
        key = (followed, *(held_spec(x) if x.dtype is resource else x._dims for x in arguments))
        forward = self._forwards.get(key)
        if forward is None:
            body, watched = self._body_taking(passed), list(compress(followed, passed))
            forward = self._forwards[key] = Forward(body, arguments, watched, self._jit_compile)
        return _call(forward, arguments)[: len(self.body.outputs)]


def _call(function: GraphFunction | Forward, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
    attrs = {"f": function, "Tout": tuple(tensor.dtype for tensor in function.body.outputs)}
    return dispatch.execute(call_op, arguments, attrs)


class Forward:
    """A function that also returns the residuals which its gradient reads.

    Residuals are outputs like any other, so a second tape follows them into the backward function.
    """

    def __init__(
        self, body: Body, examples: Sequence[Tensor], watched: Sequence[bool], jit_compile: bool
    ) -> None:
        self._graph, self._recording, self._jit_compile = Graph("forward"), Recording(), jit_compile
        inputs = [self._graph.placeholder_like(example) for example in examples]
        for tensor, wanted in zip(inputs, watched):
            if wanted:
                self._recording.watch(tensor)
        with tracing_into(self._graph, (self._recording,)):
            results = replay(body, inputs)
        residuals = {id(x): x for x in self._recording.residuals(results) if x._value is None}
        self._targets = [*results, *residuals.values()]
        self.body = self._graph.body(self._targets)
        self.executable = Executable(self.body, at_once=jit_compile)
        self._backwards: Recent[Any, tuple[GraphFunction, list[int], Any]] = Recent()

    def gradients(self, grads: list[Any], outputs: list[Tensor]) -> list[Any]:
        """Returns the arguments' gradients, given those of some of the outputs."""
        given = [as_tensor(grad) for grad in grads if grad is not None]
        key = tuple(grad is not None for grad in grads)
        found = self._backwards.get(key)
        if found is None:
            found = self._backwards[key] = self._trace_backward(key)
        backward, residuals, structure = found
        results = iter(backward([*given, *(outputs[index] for index in residuals)]))
        parts = nest.flatten(structure, expand_composites=True)
        flat = [None if part is None else next(results) for part in parts]
        return nest.pack_sequence_as(structure, flat, expand_composites=True)

    def _trace_backward(self, seeded: tuple[bool, ...]) -> tuple[GraphFunction, list[int], Any]:
        graph = Graph("backward", outer=self._graph)
        targets = [tensor for tensor, wanted in zip(self._targets, seeded) if wanted]
        seeds = [(tensor._key, graph.placeholder_like(tensor)) for tensor in targets]
        sources = [tensor._key for tensor in self._graph.inputs]
        with tracing_into(graph):
            found = backpropagate(self._recording, seeds, sources, keep=True)
            structure = [x if x is None or x.dtype is not variant else as_tensor(x) for x in found]
        parts = nest.flatten(structure, expand_composites=True)
        body = graph.body([part for part in parts if part is not None])
        positions = {id(tensor): index for index, tensor in enumerate(self._targets)}
        residuals, captures = [], []
        for inner in graph.captures.values():
            if isinstance(inner._captured, EagerTensor):
                captures.append(inner)
                continue
            if inner._value is None:
                residuals.append(positions[id(inner._captured)])
                graph.inputs.append(inner)
            inner._captured = None  # it is now an input or a literal
        return GraphFunction(body, captures, self._jit_compile), residuals, structure


@op(
    "StatefulPartitionedCall(args: *Tin) -> output: *Tout",
    Tin=ANY,
    stateful=True,
    hints={"config": "", "config_proto": "", "executor_type": ""},
)
def call_op(args: list[Array], *, Tout: DTypes, f: Forward) -> list[Array]:
    arguments = [wrap(array, x.dtype) for array, x in zip(args, f.executable.inputs)]
    return [tensor._array for tensor in f.executable(arguments)]


@call_op.shape
def _call_shape(args: list[Tensor], *, f: Forward, **_: Any) -> list[Any]:
    return [tensor._dims for tensor in f.body.outputs]


@call_op.gradient("args", sparse=True)
def _call_gradient(grads: list[Any], outputs: list[Tensor], f: Forward) -> list[Any]:
    return f.gradients(grads, outputs)
