"""`TF_NewWhile`: two small graphs, which become the functions of one While operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._capi.graphs.describing import Description
from tapeflow._capi.graphs.extracting import function_def
from tapeflow._capi.graphs.functions import add_functions, callees
from tapeflow._capi.graphs.graphs import free_prefix
from tapeflow._capi.graphs.ports import fill, output_of, tensor_at, tensors_at
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, address_of, ffi, lend, text
from tapeflow._core import dtypes, errors
from tapeflow._formats.exporting.functions import function_name
from tapeflow._formats.graphs.elements import GraphTensor, port_of
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing import schedule
from tapeflow._protos.messages import Message

C_API.define(
    """
    // A loop to be. The caller adds to the two graphs, and sets their outputs and the name.
    typedef struct TF_WhileParams {
      const int ninputs;
      TF_Graph* const cond_graph;
      const TF_Output* const cond_inputs;
      TF_Output cond_output;  // a boolean scalar
      TF_Graph* const body_graph;
      const TF_Output* const body_inputs;
      TF_Output* const body_outputs;
      const char* name;
    } TF_WhileParams;
    """
)


class _Part:
    """The condition or the body: a graph with a placeholder for each of the loop's variables."""

    def __init__(self, role: str, starts: Sequence[GraphTensor]) -> None:
        self.role, self.graph, self.inputs = role, Graph(), []
        for index, start in enumerate(starts):
            description = Description(self.graph, "Placeholder", f"{role}_input{index}")
            description.set("dtype", "type", start.dtype)
            self.inputs += description.finish().outputs
        self.array = ffi.new("TF_Output[]", list(map(output_of, self.inputs)))

    def functions(self, stem: str, outputs: Sequence[GraphTensor], outer: Graph) -> list[Message]:
        """Returns the function that computes the outputs, and then those that it calls."""
        graph, fed = self.graph, set(map(port_of, self.inputs))
        needed = schedule.needed(graph._program().nodes, fed, map(port_of, outputs), ())
        proto = function_def([graph._operations[name] for name in needed], self.inputs, outputs)
        taken = {"", *graph._functions, *outer._functions}  # another process may have named them
        while proto.signature.name in taken:
            proto.signature.name = function_name(f"{stem}_{self.role}")
        return [proto, *callees(proto, graph._functions.get)]


class _Loop(NamedTuple):
    graph: Graph
    starts: list[GraphTensor]
    cond: _Part
    body: _Part
    body_outputs: Pointer


_unfinished: dict[int, _Loop] = {}  # by the address of the condition's graph


def _taken(params: Pointer) -> _Loop:
    if (loop := _unfinished.pop(address_of(params.cond_graph), None)) is None:
        raise errors.invalid("`params` is not from TF_NewWhile, or was finished or aborted.")
    return loop


@C_API.function(
    "TF_WhileParams TF_NewWhile(TF_Graph* g, TF_Output* inputs, int ninputs, TF_Status* status)",
    lengths={"inputs": "ninputs"},
)
def _new_while(g: Graph, inputs: list[Pointer]) -> Any:
    """Begins a loop whose variables start as `inputs`. TF_FinishWhile or TF_AbortWhile ends it."""
    if not (starts := tensors_at(inputs, "inputs", g)):
        raise errors.invalid("`inputs` must have at least one tensor.")
    cond, body, results = _Part("cond", starts), _Part("body", starts), len(starts)
    loop = _Loop(g, starts, cond, body, ffi.new("TF_Output[]", results))
    _unfinished[id(cond.graph)] = loop
    test = lend(cond.graph), cond.array, (ffi.NULL, -1)
    return results, *test, lend(body.graph), body.array, loop.body_outputs, ffi.NULL


@C_API.function(
    "void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs)"
)
def _finish_while(params: Pointer, outputs: Pointer) -> None:
    """Adds the loop, and writes its variables' last values. Either way, its graphs are deleted."""
    graph, starts, cond, body, body_outputs = _taken(params)
    test = tensor_at(params.cond_output, "params->cond_output", cond.graph)
    results = tensors_at(body_outputs, "params->body_outputs", body.graph)
    name = text(params.name, "params->name")
    if test.dtype is not dtypes.bool or not test.shape.is_compatible_with(()):
        raise errors.invalid(f"`params->cond_output` must be a boolean scalar, not {test!r}.")
    for index, (start, result) in enumerate(zip(starts, results)):
        if result.dtype is not start.dtype:
            raise errors.invalid(
                f"`params->body_outputs[{index}]` is {result.dtype.name}, not {start.dtype.name}."
            )
    with graph._lock:
        description = Description(graph, "While", free_prefix(graph, graph._checked(name)))
        description.inputs.append(starts)
        for part, values in (cond, [test]), (body, results):
            add_functions(graph, functions := part.functions(name, values, graph))
            description.set(part.role, "func", functions[0].signature.name)
        last = description.finish().outputs
    fill(outputs, len(last), list(map(output_of, last)), "outputs")


@C_API.function("void TF_AbortWhile(const TF_WhileParams* params)")
def _abort_while(params: Pointer) -> None:
    """Deletes a loop's graphs, and adds nothing."""
    _taken(params)
