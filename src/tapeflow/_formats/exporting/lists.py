"""Our tensor lists as TensorFlow's, which have a dtype from the start and a strict length."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.dtypes import DType, int32, variant
from tapeflow._core.tensor import Tensor
from tapeflow._formats.exporting.nodes import NodeWriter, Ref
from tapeflow._graph.graph import Node
from tapeflow._ops import lists


class ItemTypes:
    """Works out what each list holds, from all the lists that it becomes or is joined with."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._items: dict[int, Any] = {}  # of a root: a dtype, or one of the lists that it holds

    def of(self, items: Tensor, default: DType) -> DType:
        item = self._items.get(self._root(items))
        return default if item is None else getattr(item, "dtype", item)

    def learn(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            blocks = [value.body for value in node.attrs.values() if hasattr(value, "body")]
            for body in blocks:
                self.learn(body.nodes)
                self._pair(node.inputs[node.op.name == "If" :], body.inputs)
                self._pair(node.outputs, body.outputs)
            if node.op.name in ("While", "Identity", "IdentityN", "StopGradient", "_Alias"):
                self._pair(node.inputs, node.outputs)
            elif not blocks:
                self._learn_op(node)

    def _learn_op(self, node: Node) -> None:
        """An op on lists has only one kind of them, and perhaps an item, which may be a list."""
        schema, held, item = node.op.schema, [], None
        outputs = [[y] for y in node.outputs]
        inputs = [x if isinstance(x, list) else [x] for x in schema.group(node.inputs, node.attrs)]
        for arg, tensors in (*zip(schema.inputs, inputs), *zip(schema.outputs, outputs)):
            if arg.name in ("item", "tensor") and "List" in node.op.name:
                item = tensors[0]
            else:
                held += [tensor for tensor in tensors if tensor.dtype is variant]
        self._pair(held, held[1:])
        if held and item is not None:
            self._hold(self._root(held[0]), item if item.dtype is variant else item.dtype)

    def _root(self, items: Tensor) -> int:
        key = id(items)
        while key in self._parents:
            self._parents[key] = self._parents.get(self._parents[key], self._parents[key])
            key = self._parents[key]
        return key

    def _pair(self, these: Iterable[Tensor], those: Iterable[Tensor]) -> None:
        for a, b in zip(these, those):
            if a.dtype is b.dtype is variant and (root := self._root(a)) != self._root(b):
                self._parents[root] = self._root(b)
                if root in self._items:
                    self._hold(self._root(b), self._items.pop(root))

    def _hold(self, root: int, item: Any) -> None:
        known = self._items.setdefault(root, item)
        if isinstance(known, Tensor) and isinstance(item, Tensor):
            self._pair([known], [item])


def _number(writer: NodeWriter, value: Any) -> Ref:
    return writer.constant(np.array(value, np.int32), int32)


def _plain(writer: NodeWriter, op: str, output: str, *inputs: Ref, **attrs: Any) -> Ref:
    """Appends an op whose result is like its first input."""
    dtype = inputs[0].dtype
    return writer.output(writer.add(op, op, inputs, T=("type", dtype), **attrs), output, dtype)


def _sum(writer: NodeWriter, a: Ref, b: Ref) -> Ref:
    return _plain(writer, "AddN", "sum", a, b, N=("int", 2))


def _length(writer: NodeWriter, items: Ref) -> Ref:
    return writer.apply(lists.length, [items], {})[0]


def _resized(writer: NodeWriter, items: Ref, size: Ref) -> Ref:
    node = writer.add("TensorListResize", "TensorListResize", [items, size])
    return writer.output(node, "output_handle", variant)


def _record(writer: NodeWriter, items: Ref, index: Ref, item: Ref) -> Ref:
    grows = {"resize_if_index_out_of_bounds": True}
    return writer.apply(lists.set_item_op, [items, index, item], grows)[0]


def _item_or_zeros(writer: NodeWriter, items: Ref, index: Ref, shape: Ref, dtype: DType) -> Ref:
    if dtype is dtypes.variant:
        raise ValueError(
            "Cannot export the op _ListItemOrZeros on a list of lists, which TensorFlow cannot "
            "express. It comes from a second derivative through nested loops or branches."
        )
    size = _plain(writer, "AddV2", "z", index, _number(writer, 1))
    reaching = _resized(writer, items, _plain(writer, "Maximum", "z", size, _length(writer, items)))
    return writer.apply(lists.get_item_op, [reaching, index, shape], {"element_dtype": dtype})[0]


def _add_item(writer: NodeWriter, items: Ref, index: Ref, item: Ref) -> Ref:
    shape = writer.output(
        writer.add("Shape", "Shape", [item], T=("type", item.dtype)), "output", int32
    )
    old = _item_or_zeros(writer, items, index, shape, item.dtype)
    return _record(writer, items, index, _sum(writer, old, item))


def _add(writer: NodeWriter, a: Ref, b: Ref) -> Ref:
    size = _plain(writer, "Maximum", "z", _length(writer, a), _length(writer, b))
    return _sum(writer, _resized(writer, a, size), _resized(writer, b, size))


def _as_tensor(writer: NodeWriter, items: Ref, shape: Ref, dtype: DType) -> Ref:
    def part(begin: int, size: int) -> Ref:
        bounds = _number(writer, [begin]), _number(writer, [size])
        return _plain(writer, "Slice", "output", shape, *bounds, Index=("type", int32))

    rows = _resized(writer, items, _plain(writer, "Squeeze", "output", part(0, 1)))
    return writer.apply(lists.stack_op, [rows, part(1, -1)], {"element_dtype": dtype})[0]


# Each takes a writer, the op's inputs and its attributes.
DECOMPOSITIONS: dict[str, Callable[..., Ref]] = {
    "_ListRecord": _record,
    "_ListItemOrZeros": _item_or_zeros,
    "_ListAddItem": _add_item,
    "_ListAdd": _add,
    "_ListAsTensor": _as_tensor,
    "_Alias": NodeWriter.identity,
}
