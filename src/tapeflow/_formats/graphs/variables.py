"""A graph's variables and tables. They are operations, and each session has values of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tapeflow._core import dtypes, names
from tapeflow._core.cell import held_spec
from tapeflow._core.conversion import convert_to_tensor
from tapeflow._core.op import Op
from tapeflow._core.shapes import as_shape
from tapeflow._core.state import executing_on, named_graph, thread
from tapeflow._core.tensor import Tensor, new_key
from tapeflow._formats.graphs import defaults
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.elements import GraphOperand, GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._library.effects import last_operation
from tapeflow._ops import resources, variables
from tapeflow._ops.variables import VariableAggregation, VariableSynchronization
from tapeflow._protos import messages
from tapeflow._protos.attributes import write_attr
from tapeflow._protos.messages import Message


@contextlib.contextmanager
def _at_top(graph: Graph, name: str) -> Iterator[str]:
    """A new name scope, outside any branch, loop or control dependency. It yields the name."""
    with executing_on(graph), graph._scoped(named=None, after=()), graph.name_scope(name) as scope:
        yield scope[:-1]


class GraphVariable(GraphOperand, variables.ResourceVariable):
    """What `tf.Variable` makes in a graph. An update returns the tensor of the new value."""

    graph: Graph
    initializer: Operation
    initial_value: GraphTensor
    _handle: GraphTensor
    _snapshot: GraphTensor  # what a session fetches for it

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Message = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[..., Any] | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
        collections: Sequence[str] | None = None,
    ) -> None:
        self.graph = graph = defaults.get_default_graph()
        if variable_def is not None:
            self._restore(variable_def, f"{import_scope}/" if import_scope else "")
            return
        if initial_value is None:
            raise ValueError("tf.Variable needs an `initial_value`.")
        self._configure(trainable, constraint, synchronization, aggregation)
        with _at_top(graph, name or "Variable") as name:
            with graph._naming("Initializer/initial_value"):
                value = initial_value() if callable(initial_value) else initial_value
                value = value.initial_value if isinstance(value, GraphVariable) else value
                self.initial_value = value = graph.capture(convert_to_tensor(value, dtype))
            own = value.shape if validate_shape else None
            self._shape, self._dtype = as_shape(own if shape is None else shape), value.dtype
            with graph._naming(f"{name}/"):
                handle = resources.handle_op(dtype=value.dtype, shape=self._shape, shared_name=name)
            self._handle, self._name, handle._key = handle, f"{name}:0", new_key()
            with graph._naming(f"{name}/Assign/"):
                resources.assign_op(handle, value)
            self.initializer = graph.get_operation_by_name(f"{name}/Assign")
            with graph._naming("Read/ReadVariableOp"):
                self._snapshot = resources.read(handle)  # type: ignore[assignment]
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * self._trainable, self)

    def _restore(self, proto: Message, prefix: str) -> None:
        def element(name: str) -> Any:
            return self.graph.as_graph_element(prefix + name) if name else None

        if not proto.is_resource:
            self.__class__ = RefVariable
        self._handle, self._snapshot = element(proto.variable_name), element(proto.snapshot_name)
        self.initializer = element(proto.initializer_name.partition(":")[0])
        self.initial_value = element(proto.initial_value_name)
        spec = held_spec(self._handle) if proto.is_resource else self._handle
        self._name, self._dtype, self._shape = self._handle.name, spec.dtype, spec.shape
        self._handle._key = new_key()
        self._configure(proto.trainable, None, proto.synchronization, proto.aggregation)

    def to_proto(self, export_scope: str | None = None) -> Message:
        def name(element: Any) -> str:
            return "" if element is None else element.name.removeprefix(f"{export_scope or ''}/")

        return messages.variable.VariableDef(
            variable_name=name(self._handle),
            initializer_name=name(self.initializer),
            snapshot_name=name(self._snapshot),
            initial_value_name=name(self.initial_value),
            is_resource=self._handle.dtype is dtypes.resource,
            trainable=self._trainable,
            synchronization=self._synchronization.value,
            aggregation=self._aggregation.value,
        )

    @property
    def op(self) -> Operation:
        return self._handle.op

    def eval(self, session: Any = None) -> Any:  # type: ignore[override]
        return super().eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Gives it a value in a session, and adds nothing to the graph."""
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def initialized_value(self) -> Tensor:
        """Returns its value if it has one, and otherwise the initial one."""
        from tapeflow._function.control_flow import cond

        return cond(self.is_initialized(), self.read_value, lambda: self.initial_value)

    def is_initialized(self, name: str | None = None) -> Tensor:
        return resources.is_initialized_op(self._handle)

    def numpy(self) -> Any:
        raise NotImplementedError(f"{self!r} has a value only in a session. Use `session.run`.")

    def _update(self, op: Op, value: Any, read_value: bool) -> Any:
        op(self._handle, convert_to_tensor(value, self._dtype))
        return self.read_value() if read_value else last_operation()

    def _scatter(self, scatter: Op, indices: Any, updates: Any) -> Any:
        return super()._scatter(scatter, indices, updates).read_value()


class RefVariable(GraphVariable):
    """A variable of the older kind, from an imported graph. It has no handle."""

    @property
    def _source_of_gradients(self) -> Tensor:
        return self._snapshot

    def read_value(self) -> Tensor:
        return self._add("Identity")

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        from tapeflow._ops.gathering import gather

        return gather(self._snapshot, indices)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self._snapshot

    def is_initialized(self, name: str | None = None) -> Tensor:
        return self._add("IsVariableInitialized", type_attr="dtype")

    def _update(self, op: Op, value: Any, read_value: bool) -> Any:
        kind = op.name.removesuffix("VariableOp")
        updated = self._add(kind, convert_to_tensor(value, self._dtype))
        return updated if read_value else updated.op

    def _scatter(self, scatter: Op, indices: Any, updates: Any) -> Any:
        indices, updates = convert_to_tensor(indices), convert_to_tensor(updates, self._dtype)
        kind = scatter.name.removeprefix("Resource")
        return self._add(kind, indices, updates, Tindices=write_attr("type", indices.dtype))

    def _add(self, op: str, *inputs: Tensor, type_attr: str = "T", **attrs: Any) -> GraphTensor:
        if thread.target is not self.graph and thread.target is not None:
            raise ValueError(f"{self!r} is a reference, which a function or loop can only read.")
        attrs[type_attr] = write_attr("type", self._dtype)
        return self.graph.create_op(op, [self._handle, *inputs], attrs=attrs).outputs[0]


class _MakesVariables(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, variables.Variable)


class Variable(metaclass=_MakesVariables):
    """`tf.Variable` with TensorFlow 1's parameters. Every variable that it makes is a resource."""

    def __new__(
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Message = None,
        dtype: Any = None,
        *,
        expected_shape: Any = None,
        use_resource: bool | None = None,
        **options: Any,
    ) -> Any:
        arguments = initial_value, trainable, validate_shape, caching_device, name, variable_def
        if named_graph() is None:
            return variables.Variable(*arguments, dtype, **options)
        return GraphVariable(*arguments, dtype, collections=collections, **options)


def add_table(graph: Graph, table: Any) -> None:
    """Makes a table's handle in the graph, and lists what fills it for `tables_initializer`."""
    with _at_top(graph, table.name) as name:
        with graph._naming(f"{name}/"):
            table._resource_handle = table._create_resource()
        if hasattr(table, "_initializer"):
            if (path := getattr(table._initializer, "_filename", None)) is not None:
                with graph._naming("asset_filepath"):
                    graph.add_to_collection(GraphKeys.ASSET_FILEPATHS, graph.capture(path))
            with graph._naming("table_init"):
                table._initialize()
            table.initializer = graph.get_operations()[-1]
            graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, table.initializer)
        elif getattr(table, "_checkpoint", False):
            graph.add_to_collection(GraphKeys.SAVEABLE_OBJECTS, table)


def _lister(key: str) -> Callable[..., list[Any]]:
    return lambda scope=None: defaults.get_collection(key, scope)


global_variables = _lister(GraphKeys.GLOBAL_VARIABLES)
local_variables = _lister(GraphKeys.LOCAL_VARIABLES)
model_variables = _lister(GraphKeys.MODEL_VARIABLES)
trainable_variables = _lister(GraphKeys.TRAINABLE_VARIABLES)
moving_average_variables = _lister(GraphKeys.MOVING_AVERAGE_VARIABLES)


def _group(operations: Sequence[Any], name: str) -> Operation | None:
    """Eagerly, everything has its value from the start."""
    graph = operations[0].graph if operations else named_graph()
    return None if graph is None else graph.group(operations, name)


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Operation | None:
    """Returns the operation that gives these variables their initial values."""
    return _group([x.initializer for x in var_list if isinstance(x, GraphVariable)], name)


def global_variables_initializer() -> Operation | None:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    """Returns the operation that fills the graph's static tables."""
    return _group(defaults.get_collection(GraphKeys.TABLE_INITIALIZERS), name)


def is_variable_initialized(variable: GraphVariable) -> Tensor:
    return variable.is_initialized()


def report_uninitialized_variables(
    var_list: Sequence[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """Returns a vector of the names of the variables that have no value."""
    from tapeflow._ops import joining, masking

    found = global_variables() + local_variables() if var_list is None else var_list
    labels = convert_to_tensor([variable.op.name for variable in found], dtypes.string)
    if not found:
        return labels
    return masking.boolean_mask(labels, ~joining.stack([x.is_initialized() for x in found]))


def get_global_step(graph: Graph | None = None) -> Any:
    """Returns the graph's counter of training steps, or None."""
    graph = graph or defaults.get_default_graph()
    for step in graph.get_collection(GraphKeys.GLOBAL_STEP):
        return step
    return graph.get_tensor_by_name("global_step:0") if "global_step" in graph._operations else None


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or defaults.get_default_graph()
    if (step := get_global_step(graph)) is not None:
        return step
    keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP
    with graph.as_default(), names.name_scope(""):
        return Variable(0, False, keys, name="global_step", dtype=dtypes.int64)
