"""`TF_Graph` as a whole: finding operations, shapes, constants and gradients."""

from __future__ import annotations

import itertools

from tapeflow._capi.attributes import _shape
from tapeflow._capi.graphs.definitions import definition_of
from tapeflow._capi.graphs.ports import debug_string, fill, output_of, put, tensor_at, tensors_at
from tapeflow._capi.headers import C_API, EXPERIMENTAL
from tapeflow._capi.objects import Pointer, give, items, null
from tapeflow._capi.tensors import HostTensor
from tapeflow._core import dtypes, errors
from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor, wrap
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._function.gradients import gradients


@C_API.function("TF_Graph* TF_NewGraph(void)")
def _new_graph() -> Graph:
    """Returns an empty graph."""
    return Graph()


C_API.deleter("void TF_DeleteGraph(TF_Graph* graph)", "Its sessions keep it, and its operations.")


@C_API.function(
    "TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name)", borrowed=True
)
def _by_name(graph: Graph, oper_name: str) -> Operation | None:
    """Returns the operation of this name, or null."""
    return graph._operations.get(oper_name)


@C_API.function("TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos)", borrowed=True)
def _next(graph: Graph, pos: Pointer) -> Operation | None:
    """Returns each operation in turn, and then null. Start with `*pos` at zero."""
    with graph._lock:
        if pos[0] >= len(graph._proto.node):
            return None
        pos[0] += 1
        return graph._operations[graph._proto.node[pos[0] - 1].name]


@C_API.function(
    "void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status)"
)
def _to_graph_def(graph: Graph, output_graph_def: Pointer) -> None:
    """Fills the buffer with a GraphDef."""
    put(output_graph_def, graph.as_graph_def())


@C_API.function(
    "void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status)"
)
def _versions(graph: Graph, output_version_def: Pointer) -> None:
    """Fills the buffer with a VersionDef."""
    put(output_version_def, graph.graph_def_versions)


@EXPERIMENTAL.function("const char* TF_GraphDebugString(TF_Graph* graph, size_t* len)")
def _debug_string(graph: Graph, len: Pointer) -> Pointer:
    """Returns the GraphDef as text, which the caller frees, and sets its length."""
    return debug_string(graph.as_graph_def(), len)


@C_API.function(
    """void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims,
    const int num_dims, TF_Status* status)"""
)
def _set_shape(graph: Graph, output: Pointer, dims: Pointer | None, num_dims: int) -> None:
    """Adds to what is known of a shape. -1 stands for a size or a `num_dims` that is not."""
    tensor, shape = tensor_at(output, "output", graph), _shape(dims, num_dims)
    if not tensor.shape.is_compatible_with(shape):
        raise errors.invalid(f"{tensor.name!r} has shape {tensor.shape}, so it cannot be {shape}.")
    tensor.set_shape(shape)


@C_API.function(
    "int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status)", fails=-1
)
def _rank(graph: Graph, output: Pointer) -> int:
    """Returns the number of axes, or -1 if that is unknown."""
    rank = tensor_at(output, "output", graph).shape.rank
    return -1 if rank is None else rank


@C_API.function(
    """void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
    TF_Status* status)"""
)
def _get_shape(graph: Graph, output: Pointer, dims: Pointer | None, num_dims: int) -> None:
    """Writes the sizes, with -1 for those that are unknown. `num_dims` must be their number."""
    tensor = tensor_at(output, "output", graph)
    if num_dims != _rank(graph, output):
        raise errors.invalid(f"`num_dims` is {num_dims}, but {tensor.name!r} is {tensor.shape}.")
    fill(dims, num_dims, [-1 if size is None else size for size in tensor._dims or ()], "dims")


def _constant_value(graph: Graph, tensor: GraphTensor) -> Tensor | None:
    """Computes a tensor, unless it depends on a feed, on state or on control flow."""
    known: dict[str, Tensor] = {}
    pending, seen = [tensor], set()
    while pending:
        source = pending.pop()
        operation = source.op
        if source.dtype in (dtypes.resource, dtypes.variant):
            return None
        if source._value is not None:
            known[source.name] = wrap(source._value.copy(), source.dtype)
        elif operation not in seen:
            seen.add(operation)
            definition = definition_of(graph, operation.type)
            if definition is None or definition.is_stateful or operation.control_inputs:
                return None
            if operation.type.startswith(("Placeholder", "Merge", "Switch", "Enter")):
                return None
            pending += operation.inputs
    return graph._program().run(known, [tensor.name])[0]


@C_API.function(
    """unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
    TF_Status* status)"""
)
def _try_evaluate(graph: Graph, output: Pointer, result: Pointer) -> bool:
    """Says whether constants and known shapes decide a tensor. If so, the caller gets its value."""
    result[0] = give(None)
    value = _constant_value(graph, tensor_at(output, "output", graph))
    if value is not None:
        result[0] = give(HostTensor.of(value))
    return value is not None


def is_taken(graph: Graph, prefix: str) -> bool:
    """Says whether an operation has this name, or a name under it."""
    return any(f"{name}/".startswith(f"{prefix}/") for name in list(graph._operations))


def free_prefix(graph: Graph, stem: str) -> str:
    numbered = (f"{stem}_{number}" if number else stem for number in itertools.count())
    return next(prefix for prefix in numbered if not is_taken(graph, prefix))


_SIDES = (
    "TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx, TF_Status* status, TF_Output* dy"
)


@C_API.function(
    f"void TF_AddGradientsWithPrefix(TF_Graph* g, const char* prefix, {_SIDES})",
    lengths={"y": "ny", "x": "nx"},
)
def _add_gradients_under(
    g: Graph,
    prefix: str | None,
    y: list[Pointer],
    x: list[Pointer],
    dx: Pointer | None,
    dy: Pointer | None,
) -> None:
    """Does as TF_AddGradients, under a prefix that no name in the graph has. It may be null."""
    if x and dy is None:
        raise null("dy")
    targets, sources = tensors_at(y, "y", g), tensors_at(x, "x", g)
    weights = dx and tensors_at(items(dx, len(y), "dx"), "dx", g)
    with g._lock, g.as_default():
        if prefix is not None and is_taken(g, g._checked(prefix)):
            raise errors.invalid(f"`prefix` is {prefix!r}, which names in the graph have already.")
        with g.name_scope(f"{prefix or free_prefix(g, 'gradients')}/"), g._naming("grad"):
            try:
                found = gradients(targets, sources, weights)
            except LookupError as error:
                raise errors.NotFoundError(None, None, str(error)) from None
            if unreached := [source.name for source, z in zip(sources, found) if z is None]:
                raise errors.invalid(f"`y` has no gradient for {unreached}: it does not use them.")
            dense = [g.capture(as_tensor(grad)) for grad in found]
    fill(dy, len(x), list(map(output_of, dense)), "dy")


@C_API.function(f"void TF_AddGradients(TF_Graph* g, {_SIDES})", lengths={"y": "ny", "x": "nx"})
def _add_gradients(
    g: Graph, y: list[Pointer], x: list[Pointer], dx: Pointer | None, dy: Pointer | None
) -> None:
    """Adds operations for the gradients of the sum of `y`, and writes one in `dy` for each `x`.

    `dx` has a weight for each `y`, or is null for ones.
    """
    _add_gradients_under(g, None, y, x, dx, dy)
