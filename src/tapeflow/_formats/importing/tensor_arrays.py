"""TensorFlow 1's TensorArrays. An array's flow, which orders its ops, carries the list itself."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing.nodes import Node
from tapeflow._formats.importing.rules import rule
from tapeflow._formats.importing.run_state import GradientArray, new_store
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import tensor_of
from tapeflow._ops import lists, sizes


class _Handle(NamedTuple):
    dtype: DType
    element_shape: TensorShape
    grows: bool
    gradients: Tensor | None  # their store, if the graph takes any


def _array(node: Node, handle: Any, flow: Any) -> Any:
    from tapeflow._library.tensor_arrays import TensorArray  # most graphs have no use for it

    if type(handle) is GradientArray:
        return handle
    if type(handle) is not _Handle:
        raise TypeError("Its first input is not a TensorArray's handle.")
    return TensorArray(
        handle.dtype,
        flow=tensor_of(flow),
        dynamic_size=handle.grows,
        clear_after_read=False,
        infer_shape=False,
        element_shape=handle.element_shape.merge_with(node.attr("element_shape", None)),
    )


@rule("TensorArrayV3", "handle: resource, flow: float32")
def _create(scope: Scope, node: Node, size: Any) -> list[Any]:
    dtype, shape = node.attr("dtype"), node.attr("element_shape", TensorShape(None))
    store = new_store(scope) if scope.program.differentiates_arrays else None
    handle = _Handle(dtype, shape, node.attr("dynamic_size", False), store)
    return [handle, lists.reserve(tensor_of(size), dtype)]


@rule("TensorArrayGradV3", "grad_handle: resource, flow_out: float32")
def _gradient(scope: Scope, node: Node, handle: Any, flow: Any) -> list[Any]:
    if type(handle) is not _Handle or handle.gradients is None:
        raise TypeError("Its first input is not the handle of one of the graph's own arrays.")
    array = GradientArray(handle.gradients, node.attr("source"), handle.dtype, handle.element_shape)
    return [array, array.flow]


@rule("TensorArraySizeV3", "size: int32")
def _size(scope: Scope, node: Node, handle: Any, flow: Any) -> list[Tensor]:
    return [_array(node, handle, flow).size()]


@rule("TensorArrayReadV3", "value: dtype")
def _read(scope: Scope, node: Node, handle: Any, index: Any, flow: Any) -> list[Tensor]:
    return [_array(node, handle, flow).read(tensor_of(index))]


@rule("TensorArrayGatherV3", "value: dtype")
def _gather(scope: Scope, node: Node, handle: Any, indices: Any, flow: Any) -> list[Tensor]:
    return [_array(node, handle, flow).gather(tensor_of(indices))]


@rule("TensorArrayConcatV3", "value: dtype, lengths: int64")
def _concat(scope: Scope, node: Node, handle: Any, flow: Any) -> list[Tensor]:
    from tapeflow._library.tensor_arrays import repeated

    array = _array(node, handle, flow)

    def measure(index: Tensor, found: Tensor) -> Tensor:
        return lists.set_item(found, index, sizes.shape(array.read(index), dtypes.int64)[0])

    lengths = repeated(array.size(), measure, lists.reserve(array.size(), dtypes.int64))
    return [array.concat(), lists.stack(lengths, dtypes.int64, ())]


@rule("TensorArrayWriteV3", "flow_out: float32")
def _write(scope: Scope, node: Node, handle: Any, index: Any, value: Any, flow: Any) -> list[Any]:
    return [_array(node, handle, flow).write(tensor_of(index), tensor_of(value)).flow]


@rule("TensorArrayScatterV3", "flow_out: float32")
def _scatter(scope: Scope, node: Node, handle: Any, places: Any, rows: Any, flow: Any) -> list[Any]:
    return [_array(node, handle, flow).scatter(tensor_of(places), tensor_of(rows)).flow]


@rule("TensorArraySplitV3", "flow_out: float32")
def _split(scope: Scope, node: Node, handle: Any, value: Any, lengths: Any, flow: Any) -> list[Any]:
    return [_array(node, handle, flow).split(tensor_of(value), tensor_of(lengths)).flow]


@rule("TensorArrayCloseV3 StackClose StackCloseV2")
def _close(scope: Scope, node: Node, handle: Any) -> list[Any]:
    return []
