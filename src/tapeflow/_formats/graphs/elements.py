"""What a `tf.Graph` is made of: operations, and the tensors between them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from tapeflow._core import errors
from tapeflow._core.shapes import Dimension, TensorShape
from tapeflow._core.tensor import Operand
from tapeflow._formats.graphs import defaults, inference
from tapeflow._formats.importing.nodes import Port, attr_value, node_of
from tapeflow._graph import graph as traced
from tapeflow._protos.messages import Message

if TYPE_CHECKING:
    from tapeflow._formats.graphs.graph import Graph

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"
_INFERRED = ("_dims", "_value", "_partial", "_held")


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith("tapeflow.")


class _Size(int):
    value = property(int)


class _OldShape(TensorShape):
    """A shape after `disable_v2_behavior`, whose sizes have a `value`, except to our own code."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item if _is_ours(sys._getframe(1)) else _in_old_style(item)

    def __iter__(self) -> Iterator[Any]:
        sizes = super().__iter__()
        return sizes if _is_ours(sys._getframe(1)) else map(_in_old_style, sizes)


def _in_old_style(item: Any) -> Any:
    if isinstance(item, TensorShape):
        return _OldShape(item)
    return Dimension(None) if item is None else _Size(item)


class GraphOperand(Operand):
    """A tensor or variable that can be a dictionary's key, since `==` asks for identity."""

    __slots__ = ()
    graph: Any

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __eq__(self, other: object) -> Any:
        return super().__eq__(other) if self._compares_elements() else self is other

    def __ne__(self, other: object) -> Any:
        return super().__ne__(other) if self._compares_elements() else self is not other

    def _compares_elements(self) -> bool:
        """Our own library is written for TensorFlow 2's `==`, wherever its ops go."""
        return self.graph.building_function or _is_ours(sys._getframe(2))

    @property
    def shape(self) -> TensorShape:
        shape = super().shape  # type: ignore[misc]
        return _OldShape(shape) if defaults.behavior.has_old_shapes else shape

    def get_shape(self) -> TensorShape:
        return self.shape

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Returns the value that `session`, or the default one, computes."""
        return defaults.session_for(self, session).run(self, feed_dict)


def _name_operator(method: str, default: str) -> None:
    def operator(self: Any, other: Any, name: str = default) -> Any:  # `naming` reads `name`
        return getattr(super(GraphOperand, self), method)(other)

    setattr(GraphOperand, method, operator)


for _stem in _OPERATORS.split():
    _name_operator(f"__{_stem}__", _stem)
    _name_operator(f"__r{_stem}__", _stem)
_name_operator("__getitem__", "strided_slice")


class GraphTensor(GraphOperand, traced.SymbolicTensor):
    """An operation's output. If that was imported, its shape is worked out on first use."""

    __slots__ = ()
    _home: Graph
    _operation: Operation
    _index: int

    @classmethod
    def imported(cls, operation: Operation, index: int, dtype: Any) -> GraphTensor:
        """`dtype` is None if it is not known."""
        tensor = object.__new__(cls)
        tensor._home, tensor._operation, tensor._index = operation.graph, operation, index
        tensor._key = tensor._node = tensor._captured = None
        tensor._label = f"{operation.name}:{index}"
        if dtype is not None:
            tensor.dtype = dtype
        return tensor

    def __getattr__(self, name: str) -> Any:
        if name == "dtype":
            message = f"The dtype of {self.name!r} is unknown: tapeflow lacks {self.op.type}."
            raise errors.NotFoundError(None, None, message)
        if name in _INFERRED:
            inference.infer(self.op)
        return object.__getattribute__(self, name)

    @property
    def op(self) -> Operation:
        if "_operation" not in vars(self):
            self._home._settle()
        return self._operation

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self._index}"

    @property
    def value_index(self) -> int:
        return port_of(self).number

    @property
    def device(self) -> str:  # type: ignore[override]
        return self.op.device

    def consumers(self) -> list[Operation]:
        port = port_of(self)
        return [op for op in self._home.get_operations() for x in op._edges.inputs if x == port]


def port_of(tensor: GraphTensor) -> Port:
    return Port(tensor.op.name, tensor._index)


class Operation:
    """A node of a graph. It does not change once it is made."""

    def __init__(self, graph: Any, proto: Message) -> None:
        self.graph: Graph = graph
        self._proto, self._edges = proto, node_of(proto)
        self.name: str = self._edges.name
        self.type: str = self._edges.op
        self._built: dict[int, GraphTensor] = {}  # the outputs that tracing handed out
        self._is_inferred = False

    @functools.cached_property
    def _outputs(self) -> list[GraphTensor]:
        if self._built and self.type != "While" and self.type != "StatelessWhile":
            return list(self._built.values())
        return [
            self._built[index] if index in self._built else GraphTensor.imported(self, index, dtype)
            for index, dtype in enumerate(inference.output_dtypes(self))
        ]

    @property
    def outputs(self) -> list[GraphTensor]:
        with self.graph._lock:
            return list(self._outputs)

    def values(self) -> tuple[GraphTensor, ...]:
        return tuple(self.outputs)

    @property
    def inputs(self) -> tuple[GraphTensor, ...]:
        return tuple(self.graph.get_tensor_by_name(str(port)) for port in self._edges.inputs)

    @property
    def control_inputs(self) -> list[Operation]:
        return list(map(self.graph.get_operation_by_name, self._edges.after))

    @property
    def device(self) -> str:
        return self._proto.device

    @property
    def node_def(self) -> Message:
        return self._proto.__deepcopy__()

    def get_attr(self, name: str) -> Any:
        """Strings are bytes, and shapes, tensors and functions are messages."""
        if name not in self._proto.attr:
            raise ValueError(f"The operation {self.name!r} has no attribute named {name!r}.")
        attr = self._proto.attr[name].__deepcopy__()
        field = attr.WhichOneof("value")
        if field == "list":
            listed = [item for _, items in attr.list.ListFields() for item in items]
            return list(attr_value(attr)) if attr.list.type else listed
        return attr_value(attr) if field in ("type", None) else getattr(attr, field)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs it in `session`, or in the default one."""
        defaults.session_for(self, session).run(self, feed_dict)

    def __str__(self) -> str:
        return str(self._proto)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"
