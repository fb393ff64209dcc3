"""The graph: a target that writes ops down, and the symbolic tensors that it hands out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapeflow._core import dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.dispatch import execute
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Attrs, Op
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import Target, eager_target, init_scope, on_host, thread
from tapeflow._core.tensor import Array, Dims, EagerTensor, Tensor, wrap
from tapeflow._graph import inference, misuse


class SymbolicTensor(Tensor):
    """A value that a graph will compute: an input, a capture, a literal or a node's output."""

    __slots__ = (
        "_captured",
        "_dims",
        "_held",
        "_home",
        "_label",
        "_node",
        "_partial",
        "_place",
        "_value",
    )

    _dims: Dims
    _value: Array | None
    _home: Graph
    _partial: Array | None  # a small integer tensor's elements, with None for the unknown ones
    _node: Node | None
    _captured: Tensor | None  # the tensor from outside the graph that this one stands for
    _held: Any  # on a resource, the spec of what the variable holds; on a list, its outline

    device = ""

    def __init__(self, graph: Graph, dtype: DType, dims: Dims, label: str) -> None:
        self._home, self.dtype, self._dims, self._label = graph, dtype, dims, label
        self._key = self._value = self._partial = self._node = self._captured = None
        self._place = misuse.user_place()

    @property
    def name(self) -> str:
        return self._label if ":" in self._label else f"{self._label}:0"

    @property
    def graph(self) -> Graph:
        return self._home

    @property
    def op(self) -> Any:
        from tapeflow._graph import operations

        return operations.producer(self)

    @property
    def value_index(self) -> int:
        return 0 if self._node is None else list(map(id, self._node.outputs)).index(id(self))

    def consumers(self) -> list[Any]:
        from tapeflow._graph import operations

        return operations.consumers(self)

    def set_shape(self, shape: Any) -> None:
        self._dims = self.shape.merge_with(shape)._dims

    def __bool__(self) -> NoReturn:
        raise errors.OperatorNotAllowedInGraphError(misuse.no_value(self, "a Python bool"))

    def __int__(self) -> NoReturn:
        raise TypeError(misuse.no_value(self, "a Python number"))

    __float__ = __complex__ = __int__

    def __index__(self) -> NoReturn:
        raise TypeError(misuse.no_value(self, "a Python index"))

    def __iter__(self) -> Iterator[Tensor]:
        if self._dims is None or None in self._dims[:1]:
            raise errors.OperatorNotAllowedInGraphError(misuse.no_value(self, "a Python sequence"))
        return super().__iter__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise NotImplementedError(misuse.no_value(self, "a NumPy value"))

    @property
    def numpy(self) -> NoReturn:
        """Is missing, since libraries tell symbolic tensors by `hasattr(x, "numpy")`."""
        raise AttributeError(misuse.no_value(self, "a NumPy value"))

    def __str__(self) -> str:
        return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype.name})'

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


class PlacedAttrs(dict[str, Any]):
    """A node's attributes, with the user's line. A replay hands them on, and so the line too."""

    __slots__ = ("place",)

    place: misuse.Place


class Node(NamedTuple):
    op: Op
    inputs: Sequence[SymbolicTensor]
    attrs: Attrs
    outputs: Sequence[SymbolicTensor]


class Body(NamedTuple):
    """Nodes of one graph in program order, seen as a function.

    A tensor that is neither an input nor a node's output is a capture or has a known value.
    """

    inputs: Sequence[SymbolicTensor]
    nodes: Sequence[Node]
    outputs: Sequence[SymbolicTensor]


class Graph(Target):
    """Ops in program order, which is also the order of their effects."""

    symbolic = True

    def __init__(self, name: str, outer: Target | None = None) -> None:
        """`outer` is the graph, if any, whose tensors this one may capture."""
        self.name, self.outer, self.outside = name, outer, eager_target()
        self.inputs: list[SymbolicTensor] = []
        self.nodes: list[Node] = []
        self.captures: dict[int, SymbolicTensor] = {}
        self.read_variables: dict[int, Any] = {}
        self.new_variables: list[Any] = []
        self.seeds_drawn = 0
        # The values of the call being traced, and of what was worked out from them, by tensor id.
        self.examples: dict[int, Tensor] = {}

    def placeholder(self, dtype: DType, dims: Dims, name: str = "input") -> SymbolicTensor:
        tensor = SymbolicTensor(self, dtype, dims, name)
        self.inputs.append(tensor)
        return tensor

    def placeholder_for(self, outline: Outline, name: str = "input") -> SymbolicTensor:
        return _described(self.placeholder(outline.dtype, None, name), outline)

    def placeholder_like(self, example: Tensor, name: str = "input") -> SymbolicTensor:
        if example.dtype is dtypes.resource or example.dtype is dtypes.variant:
            return self.placeholder_for(outline_of(example), name)
        return self.placeholder(example.dtype, example._dims, name)

    def constant(self, value: EagerTensor) -> SymbolicTensor:
        tensor = SymbolicTensor(self, value.dtype, value._dims, "Const")
        tensor._value = value._array
        return tensor

    def capture(self, tensor: Tensor) -> SymbolicTensor:
        """Returns this graph's own tensor for one that may come from outside."""
        if type(tensor) is SymbolicTensor and tensor._home is self:
            return tensor
        inner = self.captures.get(id(tensor))
        if inner is None:
            if type(tensor) is SymbolicTensor and not self._sees(tensor._home):
                raise errors.InaccessibleTensorError(misuse.leaked(tensor))
            inner = SymbolicTensor(self, tensor.dtype, tensor._dims, "captured")
            inner._captured, inner._value = tensor, tensor._value
            if tensor.dtype is dtypes.resource:
                inner._held = held_spec(tensor)
            elif tensor.dtype is dtypes.variant:
                inner._held = outline_of(tensor)
            self.captures[id(tensor)] = inner
        return inner

    def _sees(self, graph: Graph) -> bool:
        return self.outer is graph or (isinstance(self.outer, Graph) and self.outer._sees(graph))

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        if thread.target is not self:
            raise TypeError(misuse.leaked(next(x for x in inputs if type(x) is SymbolicTensor)))
        own = [self.capture(tensor) for tensor in inputs]
        try:
            shapes = op.shape_rule(*op.schema.group(own, attrs), **attrs)
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
        label = f"{op.name}_{len(self.nodes)}"
        outputs = [
            _described(SymbolicTensor(self, dtype, None, f"{label}:{index}"), shape)
            for index, (dtype, shape) in enumerate(
                zip(op.output_dtypes(own, attrs), [shapes] if op.schema.single else shapes or ())
            )
        ]
        if type(attrs) is not PlacedAttrs:
            attrs = PlacedAttrs(attrs)
            attrs.place = outputs[0]._place if outputs else misuse.user_place()
        node = Node(op, own, attrs, outputs)
        for tensor in outputs:
            tensor._node = node
        inference.infer_values(op, own, attrs, outputs)
        self.nodes.append(node)
        return list(outputs)

    def body(self, outputs: Sequence[Tensor]) -> Body:
        return Body(self.inputs, self.nodes, [self.capture(tensor) for tensor in outputs])

    def __str__(self) -> str:
        from tapeflow._graph.text import graph_text

        return graph_text(self)

    def accessed(self, variable: Any) -> None:
        if getattr(variable.handle, "_home", None) is not self:
            self.read_variables[id(variable)] = variable

    def created(self, variable: Any) -> None:
        self.new_variables.append(variable)

    def copy_out(self, tensor: Tensor) -> EagerTensor:
        return on_host(self.evaluate(tensor))

    def evaluate(self, tensor: Tensor) -> Tensor:
        """Works out a tensor's value now, from the arguments of the call being traced."""
        if tensor._value is not None:  # no node may keep it alive, so its id can come again
            return wrap(tensor._value, tensor.dtype)
        pending: list[Any] = [tensor]
        while pending:
            top = pending[-1]
            if id(top) in self.examples:
                pending.pop()
            elif top._value is not None:
                self.examples[id(top)] = wrap(top._value, top.dtype)
            elif top._captured is not None:
                self.examples[id(top)] = top._captured
            elif top._node is None:
                raise ValueError(
                    f"An initial value depends on the argument {top.name!r}, which has no value "
                    "yet. Call the function with tensors first, or make the variable outside it."
                )
            elif missing := [x for x in top._node.inputs if id(x) not in self.examples]:
                pending += missing
            else:
                op, inputs, attrs, outputs = top._node
                operands = [evaluated(self.examples[id(x)]) for x in inputs]
                with init_scope():
                    self.examples.update(zip(map(id, outputs), execute(op, operands, attrs)))
        return evaluated(self.examples[id(tensor)])


def evaluated(tensor: Tensor) -> Tensor:
    return tensor if type(tensor) is EagerTensor else tensor._home.evaluate(tensor)


def _described(tensor: SymbolicTensor, shape: Any) -> SymbolicTensor:
    """Gives a new tensor what a shape rule said of it."""
    if type(shape) is not Outline:
        tensor._dims = shape if shape is None or type(shape) is tuple else as_shape(shape)._dims
        return tensor
    tensor._dims, tensor._held = shape.dims, shape.held or shape
    if shape.value is not None:
        tensor._value = np.array(shape.value, tensor.dtype._numpy).reshape(shape.dims)
    return tensor
