"""A graph as TensorFlow shows it to programs: operations with names, types, inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tapeflow import _graph
from tapeflow._autodiff import overrides
from tapeflow._graph.graph import Graph, SymbolicTensor


class Operation:
    """A node, or what makes a tensor that has none: a Placeholder or a Const."""

    device = ""

    def __init__(self, graph: Graph, source: Any) -> None:
        """`source` is a node or such a tensor."""
        self.graph, self._source = graph, source
        self._node = None if isinstance(source, SymbolicTensor) else source

    @property
    def name(self) -> str:
        if self.outputs:
            return self.outputs[0].name.rpartition(":")[0]
        place = next(i for i, node in enumerate(self.graph.nodes) if node is self._node)
        return f"{self.type}_{place}"

    @property
    def type(self) -> str:
        if self._node is not None:
            return self._node.op.name
        is_literal = self._source._value is not None and self._source._captured is None
        return "Const" if is_literal else "Placeholder"

    @property
    def inputs(self) -> tuple[SymbolicTensor, ...]:
        return () if self._node is None else tuple(self._node.inputs)

    @property
    def outputs(self) -> list[SymbolicTensor]:
        return [self._source] if self._node is None else list(self._node.outputs)

    @property
    def control_inputs(self) -> list[Operation]:
        """There are none, since program order is the order of effects."""
        return []

    def values(self) -> tuple[SymbolicTensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """Returns an attribute in TensorFlow's form, in which strings are bytes."""
        if self._node is not None:
            return overrides.Operation(*self._node).get_attr(name)
        if name == "dtype" or (name == "shape" and self.type == "Placeholder"):
            return getattr(self._source, name)
        raise ValueError(f"The op {self.type} has no attribute named {name!r}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._source is other._source

    def __hash__(self) -> int:
        return id(self._source)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def producer(tensor: SymbolicTensor) -> Operation:
    return Operation(tensor.graph, tensor if tensor._node is None else tensor._node)


def consumers(tensor: SymbolicTensor) -> list[Operation]:
    nodes = (node for node in tensor.graph.nodes for x in node.inputs if x is tensor)
    return [Operation(tensor.graph, node) for node in nodes]


class FunctionGraph(Graph):
    """The graph of a concrete function, which its user may look into."""

    outputs: list[SymbolicTensor]  # once it is traced
    structured_outputs: Any

    def get_operations(self) -> list[Operation]:
        """Returns the operations in program order, each after those that make its inputs."""
        found = [Operation(self, source) for source in self._sources()]
        _name_apart(found)
        return found

    def get_operation_by_name(self, name: str) -> Operation:
        for operation in self.get_operations():
            if operation.name == name:
                return operation
        raise KeyError(f"The graph of `{self.name}` has no operation named {name!r}.")

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        operation, _, index = name.rpartition(":")
        if not operation or not index.isdigit():
            raise ValueError(f'A tensor is named like "x:0", by op and output, and not {name!r}.')
        outputs = self.get_operation_by_name(operation).outputs
        if int(index) >= len(outputs):
            raise KeyError(f"There is no {name!r}, since that op has {len(outputs)} outputs.")
        return outputs[int(index)]

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """Returns a GraphDef, which has what is known of each tensor's shape if `add_shapes`."""
        return _graph.exporter().graph_def(self, add_shapes)

    @property
    def variables(self) -> tuple[Any, ...]:
        return tuple(self.read_variables.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def _sources(self) -> Iterator[Any]:
        seen: set[int] = set()

        def unseen(tensors: Any) -> Iterator[SymbolicTensor]:
            for tensor in tensors:
                if tensor._node is None and id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield tensor

        yield from unseen([*self.inputs, *self.captures.values()])
        for node in self.nodes:
            yield from unseen(node.inputs)
            yield node
        yield from unseen(getattr(self, "outputs", ()))


def _name_apart(operations: list[Operation]) -> None:
    """Numbers the inputs and constants that share a name, which tracing spends no time on."""
    taken = {operation.name for operation in operations if operation._node and operation.outputs}
    counts: dict[str, int] = {}
    for operation in operations:
        if operation._node is None:
            name = stem = operation.name
            while name in taken:
                counts[stem] = counts.get(stem, 0) + 1
                name = f"{stem}_{counts[stem]}"
            taken.add(name)
            operation._source._label = name
