"""What each thread is doing: the target that executes its ops, and the recorders told of them."""

from __future__ import annotations

import contextlib
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from tapeflow._core.op import Attrs, Op


class Target(ABC):
    """Executes ops in place of the NumPy kernels: a graph being built, or a device."""

    symbolic = False  # whether its tensors stand for values that do not exist yet
    runs_functions = False  # whether it takes a function as one op, rather than op by op
    names_operations = False  # whether it is a `tf.Graph`, which a session runs
    outside: Target | None = None  # for a symbolic one: where ops went before the trace began

    @abstractmethod
    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """Returns the op's outputs. Inputs are flat and checked, and may come from elsewhere."""

    @abstractmethod
    def copy_out(self, tensor: Tensor) -> EagerTensor:
        """Returns the value of one of this target's tensors, in host memory."""

    def evaluate(self, tensor: Tensor) -> Tensor:
        """Returns a tensor that has a value now, for one of this target's."""
        return tensor

    def constant(self, value: EagerTensor) -> Tensor:
        """Returns the tensor that stands for a value just converted from Python or NumPy."""
        return value

    def accessed(self, variable: Any) -> None:  # noqa: B027
        """Is told of each variable that is about to be read or written."""

    def created(self, variable: Any) -> None:  # noqa: B027
        """Is told of each new variable."""


class Recorder(ABC):
    """Is told of each op after it ran."""

    enters_traces = False  # whether it is told of the ops inside functions, branches and loops too

    @abstractmethod
    def record(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, outputs: Sequence[Tensor]
    ) -> None: ...

    @abstractmethod
    def follows(self, tensor: Tensor) -> bool:
        """Says whether an op with this input would be recorded."""

    @abstractmethod
    def accessed(self, variable: Any) -> None:
        """Is told of each variable that is about to be read."""

    def record_read(self, variable: Any, op: Op, value: EagerTensor) -> None:
        """Does `accessed` and `record` at once, for a variable that was read on the host."""
        self.accessed(variable)
        self.record(op, (variable._handle,), {"dtype": value.dtype}, (value,))

    def escaped(self, tensor: Tensor) -> None:  # noqa: B027
        """Is told when a tensor that some recorder knows becomes a NumPy or Python value."""


class _Thread(threading.local):
    # None runs the NumPy kernels. The class's own value is the default for every thread.
    target: Target | None = None
    recorders: tuple[Recorder, ...] = ()  # not a stack: any of them may leave at any time
    creators: tuple[Any, ...] = ()  # the functions that `tf.Variable(...)` goes through
    role: Any = None  # its part in a distribution strategy. Traces are kept apart by it


thread = _Thread()


@contextlib.contextmanager
def executing_on(target: Target | None, recorders: tuple[Recorder, ...] = ()) -> Iterator[None]:
    """Sends this thread's ops to `target`, hidden from the recorders that were active."""
    own = vars(thread)
    outer = own.copy()
    try:
        own.update(target=target, recorders=recorders)
        yield
    finally:
        own.clear()
        own.update(outer)


def tracing_into(
    graph: Target, recorders: tuple[Recorder, ...] = ()
) -> contextlib.AbstractContextManager[None]:
    """As `executing_on`, for ops that are new to the program, rather than rewritten."""
    return executing_on(graph, (*(r for r in thread.recorders if r.enters_traces), *recorders))


def _report_escape(tensor: EagerTensor) -> None:
    for recorder in thread.recorders:
        recorder.escaped(tensor)


EagerTensor._report_escape = _report_escape


def eager_target() -> Target | None:
    """Returns where this thread's ops go, or would go outside the function being traced."""
    target = thread.target
    return target.outside if target is not None and target.symbolic else target


def on_host(tensor: Tensor) -> EagerTensor:
    """Returns a tensor's value in host memory, wherever it is."""
    return tensor if type(tensor) is EagerTensor else tensor._home.copy_out(tensor)


def inside_function() -> bool:
    """Says whether this thread is tracing a `tf.function`, or building a `tf.Graph`."""
    return thread.target is not None and thread.target.symbolic


def building_function() -> bool:
    """Says whether this thread is tracing a function. A `tf.Graph` alone is not one."""
    return inside_function() and getattr(thread.target, "building_function", True)


def named_graph() -> Any:
    """Returns the `tf.Graph` that this thread is building, perhaps from a trace in it, or None."""
    graph = thread.target
    while graph is not None and not graph.names_operations:
        graph = getattr(graph, "outer", None)
    return graph


def graph_in_hand() -> Any:
    """Returns the `tf.Graph` that this thread's ops go straight into, or None."""
    target = thread.target
    return target if target is not None and target.names_operations else None


def as_operation() -> Any:
    """What a public function with only effects returns: None, or in a `tf.Graph` an operation.

    Our own callers get None, since the call that the user made is not over yet.
    """
    graph = graph_in_hand()
    if graph is None or sys._getframe(2).f_globals.get("__name__", "").startswith("tapeflow."):
        return None
    return graph.finish_call()


def executing_eagerly() -> bool:
    """Says whether this thread's ops run at once."""
    return not inside_function()


def init_scope() -> contextlib.AbstractContextManager[None]:
    """Runs a block eagerly and unrecorded, also in the middle of a trace."""
    return executing_on(eager_target())
