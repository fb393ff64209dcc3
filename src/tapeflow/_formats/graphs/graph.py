"""`tf.Graph`: a store of operations that is also a target, so that the whole API can add to it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tapeflow._autodiff.closures import identity_n_op
from tapeflow._core import dispatch, dtypes, names, nest
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.op import Attrs, Op
from tapeflow._core.outline import outline_of
from tapeflow._core.state import executing_on, thread
from tapeflow._core.tensor import EagerTensor, Tensor, wrap
from tapeflow._formats.graphs import naming
from tapeflow._formats.graphs.elements import GraphOperand, GraphTensor, Operation
from tapeflow._formats.graphs.store import VALID_NAME, Store
from tapeflow._formats.graphs.writing import Call, GraphWriter
from tapeflow._graph import graph as traced
from tapeflow._graph import misuse
from tapeflow._ops.variables import Variable
from tapeflow._protos.messages import Message


class _Scopes(threading.local):
    after: tuple[str, ...] = ()
    devices: tuple[Any, ...] = ()  # from the outside in
    named: Call | None = None


class Graph(Store, traced.Graph):
    """Operations with names, which run when a session asks for their results."""

    names_operations = True
    building_function = False

    def __init__(self) -> None:
        Store.__init__(self)
        traced.Graph.__init__(self, "tf.Graph")
        self._scopes, self._writer = _Scopes(), GraphWriter(self)
        self._call: Call | None = None
        self._assertions: list[str] = []  # the Assert operations that nothing waits for yet
        self._handles: list[GraphTensor] = []  # placeholders for resources from outside

    __str__ = object.__str__

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Adds the ops of a block to this graph, in place of running them."""
        if thread.target is self:
            with executing_on(self, thread.recorders):
                yield self
        else:
            with executing_on(self), names.name_scope(""):
                yield self

    @contextlib.contextmanager
    def _scoped(self, **changes: Any) -> Iterator[None]:
        outer = {key: getattr(self._scopes, key) for key in changes}
        vars(self._scopes).update(changes)
        try:
            yield
        finally:
            vars(self._scopes).update(outer)

    def name_scope(self, name: str | None) -> contextlib.AbstractContextManager[str]:
        """Prefixes a block's names with one not yet in use. None returns to the top."""
        name = name or ""
        return names.name_scope(self.scope_for(name) if name and name[-1] != "/" else name)

    def scope_for(self, name: str) -> str:
        return f"{self.unique_name(self._checked(name))}/"

    def get_name_scope(self) -> str:
        return names.get_current_name_scope()

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """Notes a device in a block's operations. None undoes the scopes around it."""
        choice = device_name_or_function
        if isinstance(choice, str):
            choice = DeviceSpec.from_string(choice)
        return self._scoped(devices=() if choice is None else (*self._scopes.devices, choice))

    def _place(self, operation: Operation, choices: Sequence[Any]) -> None:
        for choice in reversed(choices):
            if callable(choice):
                chosen = choice(operation) or ""
                spec = DeviceSpec.from_string(chosen) if isinstance(chosen, str) else chosen
            else:
                spec = choice.make_merged_spec(DeviceSpec.from_string(operation.device))
            operation._proto.device = spec.to_string()

    def control_dependencies(self, control_inputs: Any) -> contextlib.AbstractContextManager[None]:
        """Makes a block's operations wait for these. None undoes the scopes around it."""
        if control_inputs is None:
            return self._scoped(after=())
        return self._scoped(after=(*self._scopes.after, *self._names_of(control_inputs)))

    def group(self, inputs: Any, name: str) -> Operation:
        """Returns an operation that only waits for a nest of others."""
        with self.control_dependencies(nest.flatten(inputs)):
            return self.create_op("NoOp", [], name=name)

    def _names_of(self, items: Iterable[Any]) -> list[str]:
        """None, which some assertions return, stands for all those that nothing waits for yet."""
        self._settle()
        found: list[str] = []
        for item in nest.flatten(list(items), expand_composites=True):
            if item is None:
                found += self._assertions
            elif isinstance(item, Variable) and not isinstance(item, GraphOperand):
                found += self._writer.last_writes([self.capture(item.handle)])
            else:
                found.append(self.as_graph_element(item).name.partition(":")[0])
        self._assertions = [name for name in self._assertions if name not in found]
        return found

    def finish_call(self) -> Operation:
        """Returns the last operation of the API's current call, which waits for its effects."""
        with self._lock:
            if not any(type(item) is traced.Node for item in self._current_call().items):
                return self.create_op("NoOp", [])
            operation = self.get_operations()[-1]
            self._assertions = [name for name in self._assertions if name != operation.name]
        return operation

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Any],
        dtypes: Any = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Mapping[str, Message] | None = None,
    ) -> Operation:
        """Adds a node as it is given, with AttrValues. Its dtypes follow from its attributes."""
        name = self._checked(name or op_type)
        with self._lock:
            self._require_open()
            sources = [self.capture(tensor) for tensor in inputs]
            edges = [tensor.name.removesuffix(":0") for tensor in sources]
            edges += [f"^{earlier}" for earlier in dict.fromkeys(self._scopes.after)]
            name = name[:-1] if name.endswith("/") else self.unique_name(name)
            if name in self._operations:
                raise ValueError(f"The graph has an operation named {name!r} already.")
            operation = self._adopt(
                self._proto.node.add(name=name, op=op_type, input=edges, attr=attrs)
            )
            self._place(operation, self._scopes.devices)
        return operation

    def _checked(self, name: Any) -> str:
        if not isinstance(name, str):
            raise TypeError(f"A name must be a string, not {name!r}.")
        if not VALID_NAME.fullmatch(names.current_scope() + name):
            raise ValueError(f"{name!r} is not a valid name for an operation or a scope.")
        return name

    @contextlib.contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        """Treats a block as one call of the API, with this name."""
        self._settle()
        with self._scoped(named=self._new_call(None, "", name)):
            try:
                yield
            finally:
                self._settle()

    def _new_call(self, frame: Any, function: str, name: Any) -> Call:
        scopes, name = self._scopes, self._checked(name) if name else None
        return Call(frame, function, name, names.current_scope(), scopes.devices, scopes.after)

    def _current_call(self) -> Call:
        """Returns the call that the next op belongs to, having written down the one before."""
        self._require_open()
        call, frames = self._scopes.named, naming.api_frames()
        last = self._call
        if not call and last and last.frame is frames[0] and last.after == self._scopes.after:
            return last
        if call is None or call is not self._call:
            self._settle()
        self._call = call or self._new_call(frames[0], *naming.given_name(frames))
        return self._call

    def _settle(self) -> None:
        with self._lock:
            call, self._call = self._call, None
            if call is not None and call.items:
                self._writer.write_call(call)
                call.items = []
                for function in self._proto.library.function[len(self._functions) :]:
                    self._functions[function.signature.name] = function

    def constant(self, value: EagerTensor) -> GraphTensor:
        tensor = GraphTensor(self, value.dtype, value._dims, "Const")
        with self._lock:
            if value.dtype is dtypes.resource or value.dtype is dtypes.variant:
                tensor._captured = value
                self._handles.append(traced._described(tensor, outline_of(value)))  # type: ignore[arg-type]
            else:
                tensor._value = value._array
            self._current_call().items.append(tensor)
        return tensor

    def capture(self, tensor: Any) -> Any:
        """An eager tensor becomes a constant, and a handle a placeholder that sessions feed."""
        if isinstance(tensor, GraphTensor):
            if tensor._home is not self:
                raise ValueError(f"{tensor!r} is from another graph than the op that reads it.")
            return tensor
        if type(tensor) is traced.SymbolicTensor and tensor._value is None:
            return super().capture(tensor)  # which says where it leaked from
        if id(tensor) not in self.captures:
            value = tensor if type(tensor) is EagerTensor else _on_host(tensor)
            self.examples[id(tensor)] = tensor  # keeps the id in use
            self.captures[id(tensor)] = self.constant(value)
        return self.captures[id(tensor)]

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        other = next((x._home for x in inputs if _is_foreign(x, self)), None)
        if other is not None and "target" not in vars(thread):
            # Outside every `as_default`, an op goes to the graph of its inputs.
            inputs = [
                x if _is_foreign(x, self) or x._value is None else _on_host(x) for x in inputs
            ]
            with executing_on(other):
                return other.execute(op, inputs, attrs)  # type: ignore[return-value]
        if thread.target is not self:
            raise TypeError(misuse.leaked(next(x for x in inputs if isinstance(x, GraphTensor))))
        with self._lock:
            self._require_open()
            outputs = super().execute(op, inputs, attrs)
            for tensor in outputs:
                tensor.__class__ = GraphTensor
            self._current_call().items.append(self.nodes[-1])
        return outputs

    def called(self, run: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """Inlines a function, whose results all wait for all of its effects."""
        with self._naming("PartitionedCall"):
            return dispatch.execute(identity_n_op, run(), {})

    @property
    def variable_class(self) -> type:
        from tapeflow._formats.graphs.variables import GraphVariable

        return GraphVariable

    def add_table(self, table: Any) -> None:
        from tapeflow._formats.graphs.variables import add_table

        add_table(self, table)

    def retraced(self, *groups: Sequence[Any]) -> list[list[Any]]:
        from tapeflow._formats.graphs.gradients import retraced

        return retraced(self, *groups)


def _is_foreign(tensor: Tensor, graph: Graph) -> bool:
    return isinstance(tensor, GraphTensor) and tensor._home is not graph


def _on_host(tensor: Any) -> EagerTensor:
    if tensor._value is None:
        return tensor._home.copy_out(tensor)
    return wrap(tensor._value, tensor.dtype)
