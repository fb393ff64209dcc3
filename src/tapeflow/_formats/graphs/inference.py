"""The dtypes and shapes of imported operations, from tracing each on stand-ins for its inputs."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from tapeflow._core import dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.outline import list_outline, outline_of
from tapeflow._core.state import executing_on
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.program import Program
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import tensor_of
from tapeflow._graph.graph import Graph
from tapeflow._ops import handles

if TYPE_CHECKING:
    from tapeflow._formats.graphs.elements import Operation

_LISTS_OF_OUTPUT_TYPES = ("output_types", "component_types", "Tout")
_LIKE_FIRST_INPUT = ("Switch", "RefSwitch", "Enter", "RefEnter", "Assign", "AssignAdd", "AssignSub")


def output_dtypes(operation: Operation) -> list[Any]:
    """Of an op that we lack, the graph may show only how many outputs are used. Those are None."""
    node, graph = operation._edges, operation.graph
    if node.op in graph._functions:
        signature = graph._functions[node.op].signature
        return [dtypes.as_dtype(arg.type) for arg in signature.output_arg]
    with contextlib.suppress(errors.NotFoundError):
        return [dtype for types in rules.outputs_of(node).values() for dtype in types]
    for name in _LISTS_OF_OUTPUT_TYPES:
        if name in node.attrs:
            return list(node.attr(name))
    ports = (port for op in graph.get_operations() for port in op._edges.inputs)
    return [None] * (1 + max((x.number for x in ports if x.node == node.name), default=0))


def infer(operation: Operation) -> None:
    """Works out what is known of its outputs, and first of those that they depend on."""
    graph = operation.graph
    with graph._lock:
        pending, program = [operation], None
        while pending:
            top = pending[-1]
            sources = () if top._is_inferred or _stands_alone(top) else top._edges.inputs
            waiting = [graph._operations[port.node] for port in sources]
            if waiting := [x for x in waiting if not x._is_inferred]:
                if len(pending) > 1 and len(pending) > len(graph._operations):
                    raise ValueError(f"The operation {top.name!r} depends on its own result.")
                pending.append(waiting[0])
                continue
            if not pending.pop()._is_inferred:
                program = program or graph._program()
                _infer_one(top, program)


def _stands_alone(operation: Operation) -> bool:
    """Says whether its inputs have nothing to add. Every cycle has such a node."""
    if operation.type in ("Merge", "RefMerge") or operation._built:
        return True
    return operation.type.endswith("PartitionedCall") and "_output_shapes" in operation._edges.attrs


def _infer_one(operation: Operation, program: Program) -> None:
    node, results = operation._edges, []
    # A node that cannot be traced has unknown shapes. It is for a run to say what is wrong.
    with contextlib.suppress(errors.OpError, ValueError, TypeError, LookupError):
        results = [] if _stands_alone(operation) else _traced(operation, program)
    declared = node.attr("_output_shapes", ())
    if node.op.startswith("Placeholder") or node.op in ("Variable", "VariableV2"):
        declared, results = [program.declared_shape(node)], []
    for index, tensor in enumerate(operation._outputs):
        if index in operation._built:
            continue
        tensor._dims = tensor._value = tensor._partial = None
        tensor._held = handles.OUTLINE.held if _dtype(tensor) is dtypes.resource else _ANY_LIST
        if index < len(results):
            _learn(tensor, results[index])
        if index < len(declared) and tensor.shape.is_compatible_with(declared[index]):
            tensor._dims = tensor.shape.merge_with(declared[index])._dims
    operation._is_inferred = True


_ANY_LIST = list_outline(None, None)


def _dtype(tensor: Any) -> Any:
    try:
        return tensor.dtype
    except errors.NotFoundError:
        return None


def _traced(operation: Operation, program: Program) -> list[Any]:
    scratch, inputs = Graph("inference"), []
    for tensor in operation.inputs:
        inputs.append(scratch.placeholder_for(outline_of(tensor).varying()))
        if operation.type not in _LIKE_FIRST_INPUT:
            inputs[-1]._value, inputs[-1]._partial = tensor._value, tensor._partial
    if operation.type in _LIKE_FIRST_INPUT:
        return inputs[:1] * 2
    if program.lacking([operation._edges]):
        return []
    with executing_on(scratch):
        return list(map(tensor_of, Scope(program, "", {})._execute(operation._edges, inputs)))


def _learn(tensor: Any, result: Any) -> None:
    tensor._dims = result._dims
    if result.dtype is dtypes.resource:
        tensor._held = held_spec(result)
    elif result.dtype is dtypes.variant:
        tensor._held = outline_of(result)
    else:
        tensor._value, tensor._partial = result._value, getattr(result, "_partial", None)
