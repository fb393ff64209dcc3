"""The tensors that a session is given values for."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import named_graph, thread
from tapeflow._core.static import partly_known
from tapeflow._formats.graphs.defaults import graph_being_built
from tapeflow._graph.graph import Graph
from tapeflow._protos.attributes import write_attr


def _declared(op: str, inputs: list[Any], dtype: Any, shape: Any, name: str | None) -> Any:
    graph, shape = graph_being_built("A placeholder"), as_shape(shape)
    attrs = {
        "dtype": write_attr("type", dtypes.as_dtype(dtype)),
        "shape": write_attr("shape", shape),
    }
    operation = graph.create_op(op, inputs, name=name, attrs=attrs)
    (tensor,) = operation.outputs
    if tensor.dtype is not dtypes.resource and tensor.dtype is not dtypes.variant:
        tensor._dims, tensor._value, tensor._partial = shape._dims, None, None
        operation._is_inferred = True
    return tensor


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """Returns a tensor that must be fed whenever a run needs it."""
    if isinstance(graph := thread.target, Graph) and named_graph() is None:
        return graph.placeholder(dtypes.as_dtype(dtype), as_shape(shape)._dims, name or "input")
    return _declared("Placeholder", [], dtype, shape, name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Any:
    """Returns a tensor that is `input` unless it is fed."""
    graph = thread.target
    if graph is None or not graph.names_operations:
        return as_tensor(input)
    with graph.name_scope(name or "PlaceholderWithDefault") as scope, graph._naming("input"):  # type: ignore[attr-defined]
        default = as_tensor(input)
    if not default.shape.is_compatible_with(shape):
        raise ValueError(f"A default of shape {default.shape} does not fit the shape {shape}.")
    return _declared("PlaceholderWithDefault", [default], default.dtype, shape, scope)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """Returns a sparse tensor that is fed a SparseTensorValue, or its three parts."""
    from tapeflow._library.sparse.tensor import SparseTensor

    shape = as_shape(None if shape is None else [None if x == -1 else x for x in shape])
    names = {part: name and f"{name}/{part}" for part in ("shape", "values", "indices")}
    if shape.rank is None:
        dense_shape = placeholder(dtypes.int64, [None], names["shape"])
    else:
        sizes = as_tensor([-1 if size is None else size for size in shape], dtypes.int64)
        dense_shape = placeholder_with_default(sizes, [shape.rank], names["shape"])
        if dense_shape is sizes:  # no session will feed it
            dense_shape = placeholder(dtypes.int64, [shape.rank])
        dense_shape._partial = partly_known(shape)
    values = placeholder(dtype, [None], names["values"])
    indices = placeholder(dtypes.int64, [None, shape.rank], names["indices"])
    return SparseTensor(indices, values, dense_shape)
