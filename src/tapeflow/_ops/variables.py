"""`tf.Variable`: a named, typed handle on a cell."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from tapeflow._core import dtypes, errors, names
from tapeflow._core.cell import Cell
from tapeflow._core.context import colocated_with
from tapeflow._core.conversion import constant, convert_to_tensor
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Op
from tapeflow._core.shapes import TensorShape, as_shape
from tapeflow._core.state import eager_target, init_scope, inside_function, named_graph, thread
from tapeflow._core.tensor import Array, EagerTensor, Operand, Tensor, new_key, wrap
from tapeflow._core.trackable import VARIABLE_VALUE, Trackable
from tapeflow._ops import resources
from tapeflow._ops.variable_scatter import SparseAccess


class VariableSynchronization(enum.Enum):
    """When the copies of a replicated variable are brought into step."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the replicas' updates of a variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


class Variable(Operand, SparseAccess, Trackable):
    """A tensor-like value that can be assigned, and that tapes watch if it is trainable."""

    _is_replicated = False  # whether it stands for a copy on each replica of a strategy
    _distribute_strategy: Any = None  # the strategy in whose scope it was made

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Variable and thread.creators:
            return _through_creators(args, kwargs)
        if cls is Variable and (graph := named_graph()):
            return super().__new__(graph.variable_class)
        return super().__new__(ResourceVariable if cls is Variable else cls)

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[..., Any] | None = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if hasattr(self, "_name"):  # a creator made it, and Python now initialises it again
            return
        if variable_def is not None or import_scope is not None:
            raise ValueError("tf.Variable: `variable_def` and `import_scope` are for TF1 graphs.")
        if initial_value is None:
            raise ValueError("tf.Variable needs an `initial_value`.")
        self._configure(trainable, constraint, synchronization, aggregation)
        self._name = f"{names.current_scope()}{name or 'Variable'}:0"
        value = initial_tensor(initial_value, dtype)
        self._dtype = value.dtype
        self._shape = value.shape if shape is None else as_shape(shape)
        if not self._shape.is_compatible_with(value.shape):
            raise ValueError(
                f"tf.Variable: the initial value has shape {value.shape}, "
                f"which does not fit `shape` {self._shape}."
            )
        self._handle = _new_handle(value, self._shape, self._name)
        if thread.target is not None:
            thread.target.created(self)

    def _configure(
        self, trainable: bool | None, constraint: Any, synchronization: Any, aggregation: Any
    ) -> None:
        if constraint is not None and not callable(constraint):
            raise ValueError(f"tf.Variable: `constraint` must be callable, not {constraint!r}.")
        self._synchronization = VariableSynchronization(synchronization or 0)
        self._aggregation = VariableAggregation(aggregation or 0)
        on_read = self._synchronization is VariableSynchronization.ON_READ
        self._trainable = not on_read if trainable is None else trainable
        self._constraint = constraint

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> TensorShape:
        return self._shape

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def constraint(self) -> Callable[..., Any] | None:
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        return self._aggregation

    @property
    def handle(self) -> Tensor:
        return self._handle

    @property
    def device(self) -> str:
        return self._handle.device  # type: ignore[attr-defined]

    @functools.cached_property
    def _unique_id(self) -> str:
        """Optimizers, such as Keras's, know a variable by this."""
        return f"{self._shared_name}_{new_key()}"

    @property
    def _shared_name(self) -> str:
        return self._name.removesuffix(":0")

    def get_shape(self) -> TensorShape:
        return self._shape

    def set_shape(self, shape: Any) -> None:
        self._shape = self._shape.merge_with(shape)

    def _handle_to_read(self) -> Tensor:
        """Returns the handle, having given tapes the chance to watch it."""
        if thread.target is not None:
            thread.target.accessed(self)
        for recorder in thread.recorders:
            recorder.accessed(self)
        return self._handle

    def _with_handle(self, handle: Tensor) -> Variable:
        """Returns a variable like this one that points elsewhere."""
        twin = object.__new__(ResourceVariable)
        twin.__dict__.update(self.__dict__, _handle=handle)
        return twin

    def read_value(self) -> Tensor:
        """Returns the current value, which later assignments do not change."""
        handle = self._handle
        if thread.target is None and type(handle) is EagerTensor:
            cell = handle._array.item()
            try:
                with cell.lock:
                    value = wrap(cell.array, cell.spec.dtype)
            except errors.NotFoundError:
                pass  # the op says what is wrong
            else:
                for recorder in thread.recorders:
                    recorder.record_read(self, resources.read_op, value)
                return value
        return resources.read_op(self._handle_to_read(), dtype=self._dtype)

    def value(self) -> Tensor:
        return self.read_value()

    def numpy(self) -> Any:
        if inside_function():
            raise NotImplementedError(f"{self!r} has no NumPy value while a function is traced.")
        return resources.read(self._handle).numpy()  # type: ignore[attr-defined]

    def assign(
        self,
        value: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replaces the value, and returns the variable."""
        value = convert_to_tensor(value, self._dtype)
        if value._dims != self._shape._dims and not self._shape.is_compatible_with(value.shape):
            raise ValueError(
                f"Cannot assign a value of shape {value.shape} to the variable {self._name!r}, "
                f"of shape {self._shape}."
            )
        return self._update(resources.assign_op, value, read_value)

    def assign_add(
        self,
        delta: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Adds `delta` atomically, and returns the variable."""
        return self._update(resources.assign_add_op, delta, read_value)

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Subtracts `delta` atomically, and returns the variable."""
        return self._update(resources.assign_sub_op, delta, read_value)

    def _update(self, op: Op, value: Any, read_value: bool) -> Any:
        resources.update(op, self._handle, convert_to_tensor(value, self._dtype))
        return self if read_value else None

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {VARIABLE_VALUE: self}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> Any:
        return self.assign(restored_tensors[VARIABLE_VALUE])

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return self.read_value()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.read_value())

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __complex__(self) -> complex:
        return complex(self.numpy())

    def _refuse_augmented(self, other: Any) -> NoReturn:
        raise RuntimeError(
            "An operator such as `+=` would replace the variable with a tensor. Use "
            "`assign_add`, `assign_sub` or `assign` to change it, or `x = v + y` for a new tensor."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_augmented

    def __copy__(self) -> Variable:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        options = {
            "trainable": self._trainable,
            "constraint": self._constraint,
            "synchronization": self._synchronization.value,
            "aggregation": self._aggregation.value,
            "shape": self._shape._dims,
        }
        return _rebuild, (self.numpy(), self._dtype.name, self._name, options)

    def __repr__(self) -> str:
        head = f"<tf.Variable {self._name!r} shape={self._shape} dtype={self._dtype.name}"
        if inside_function() or not isinstance(self._handle, EagerTensor):
            return head + ">"
        try:
            value: Any = resources.read(self._handle)
            return f"{head}, {value._labelled_text()}>"
        except errors.OpError:
            return f"{head}, numpy=<unavailable>>"


class ResourceVariable(Variable):
    """The class that `tf.Variable(...)` makes, under the name by which libraries know it."""


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Makes `tf.Variable(...)` return `variable_creator(next_creator, **arguments)` in a block.

    `next_creator(**arguments)` goes on to the scope around this one, or makes the variable.
    """
    outer, thread.creators = thread.creators, (*thread.creators, variable_creator)
    try:
        yield
    finally:
        thread.creators = outer


def _through_creators(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    bound = inspect.signature(functools.partial(Variable.__init__, None)).bind(*args, **kwargs)  # type: ignore[arg-type]
    bound.apply_defaults()
    create: Callable[..., Any] = ResourceVariable
    for creator in thread.creators:
        create = functools.partial(creator, create)
    return create(**bound.arguments)


def initial_tensor(initial_value: Any, dtype: Any) -> Tensor:
    """Works out an initial value now, also in the middle of a trace."""
    value = convert_to_tensor(initial_value() if callable(initial_value) else initial_value, dtype)
    return value if type(value) is EagerTensor else value._home.evaluate(value)


def _new_handle(value: Tensor, shape: TensorShape, name: str) -> Tensor:
    """Makes the variable on the device in scope, or else where ops on its value would go."""
    if type(value) is EagerTensor and eager_target() is None:
        return Cell(value._array, value.dtype, shape, name).new_handle()
    with init_scope(), colocated_with(value):
        handle = resources.handle_op(dtype=value.dtype, shape=shape, debug_name=name)
        resources.assign_op(handle, value)
    handle._key = new_key()
    return handle


def _rebuild(value: Any, dtype: str, name: str, options: dict[str, Any]) -> Variable:
    options = {**options, "shape": TensorShape(options["shape"])}
    variable = Variable(constant(value, dtypes.as_dtype(dtype)), **options)
    variable._name = name
    return variable
