"""Sessions, which own the variables and tables of a graph, and run parts of it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from tapeflow._core import errors, nest
from tapeflow._core.recent import Recent
from tapeflow._core.state import init_scope, thread
from tapeflow._core.tensor import Tensor
from tapeflow._formats.graphs import defaults, fetching, watching
from tapeflow._formats.graphs.elements import GraphOperand
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing.sharing import Resources
from tapeflow._function.function import Function
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

Names = tuple[str, ...]


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str


def outside_handles(graph: Graph) -> dict[str, Tensor]:
    """Returns the feeds for the eager variables and other resources that a graph has captured."""
    for variable in list(graph.read_variables.values()):
        if not isinstance(variable, GraphOperand):
            variable._handle_to_read()
    return {tensor.name: tensor._captured for tensor in graph._handles}  # type: ignore[misc]


class Session:
    """Runs a graph. Any number of threads may call `run` at once.

    Each set of feeds, fetches and targets becomes a `tf.function`, and is compiled like any other.
    """

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: Message = None
    ) -> None:
        if target:
            message = f"A session runs in this process, and cannot connect to {target!r}."
            raise errors.UnimplementedError(None, None, message)
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"`graph` must be a tf.Graph, not {graph!r}.")
        if config is not None and not isinstance(config, messages.config.ConfigProto):
            raise TypeError(f"`config` must be a ConfigProto, not {config!r}.")
        self._graph: Graph = graph or defaults.get_default_graph()
        self._timeout = 0 if config is None else config.operation_timeout_in_ms
        self._resources: Resources | None = Resources()
        self._functions: Recent[tuple[Names, Names, Names], Function] = Recent()
        self._lock = threading.Lock()
        self._entered: list[contextlib.ExitStack] = []

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Message:
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> str:
        return ""

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Message = None, run_metadata: Any = None
    ) -> Any:
        """Returns `fetches` with a NumPy value for each tensor, and None for each operation.

        A fetch is a tensor, operation or variable, the name of one, or a nest of those. Any tensor
        may be fed, and then nothing runs that only it needs.
        """
        self._require_open()
        tensors: list[str] = []
        targets: list[str] = []
        pack = fetching.flatten_fetches(self._graph, fetches, tensors, targets)
        fed = fetching.flatten_feeds(self._graph, feed_dict or {})
        results = self.run_tensors(fed, tuple(tensors), tuple(targets), options, run_metadata)
        return pack(iter([tensor.numpy() for tensor in results]))

    def run_tensors(
        self,
        feeds: Mapping[str, Tensor],
        fetches: Names,
        targets: Names = (),
        options: Message = None,
        run_metadata: Message = None,
    ) -> Sequence[Any]:
        """As `run`, from eager tensors to eager tensors, by names that are known to exist."""
        if thread.recorders or (thread.target is not None and thread.target.symbolic):
            with init_scope():
                return self.run_tensors(feeds, fetches, targets, options, run_metadata)
        key = tuple(feeds), fetches, targets
        function = self._functions.get(key) or self._function(key)
        if options is None and not self._timeout:
            return function(*feeds.values())
        options = options or messages.config.RunOptions()
        timeout = options.timeout_in_ms or self._timeout
        if run_metadata is not None:
            run_metadata.Clear()
        if not options.trace_level or run_metadata is None:
            return watching.within(timeout, lambda: function(*feeds.values()))
        program = self._graph._program(self._require_open())
        fed = {**outside_handles(self._graph), **feeds}
        stats = run_metadata.step_stats
        return watching.within(timeout, lambda: watching.timed(program, fed, *key[1:], stats))

    def _function(self, key: tuple[Names, Names, Names]) -> Function:
        graph, (feeds, fetches, targets) = self._graph, key
        program = graph._program(self._require_open())

        def session_run(*tensors: Tensor) -> list[Tensor]:
            return program.run(outside_handles(graph) | dict(zip(feeds, tensors)), fetches, targets)

        with self._lock:
            if (function := self._functions.get(key)) is None:
                function = self._functions[key] = Function(session_run, None, False, True, False)
        return function

    def _require_open(self) -> Resources:
        if (resources := self._resources) is None:
            raise RuntimeError("The session is closed.")
        return resources

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """Returns a function from the values of `feed_list` to those of `fetches`."""
        if not isinstance(feed_list, (list, tuple, type(None))):
            raise TypeError(f"`feed_list` must be a list or a tuple, not {feed_list!r}.")
        feeds = list(feed_list or ())
        for feed in nest.flatten(feeds, expand_composites=True):
            self._graph.as_graph_element(feed, allow_operation=False)
        fetching.flatten_fetches(self._graph, fetches, [], [])

        def run(*values: Any, **options: Any) -> Any:
            if len(values) != len(feeds) or (options and not accept_options):
                raise TypeError(f"This callable takes {len(feeds)} values, by position.")
            return self.run(fetches, dict(zip(feeds, values)), **options)

        return run

    def list_devices(self) -> list[DeviceAttributes]:
        from tapeflow._devices.config import list_logical_devices

        found = list_logical_devices()
        prefix = "/job:localhost/replica:0/task:0"
        return [
            DeviceAttributes(prefix + x.name.removeprefix(prefix), x.device_type) for x in found
        ]

    def close(self) -> None:
        """Lets go of the variables, the tables and the compiled code."""
        self._resources, self._functions = None, Recent()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Self]:
        """Makes this the session of `eval` and `run` in a block, and leaves it open afterwards."""
        sessions = defaults.current.sessions
        sessions.append(self)
        try:
            yield self
        finally:
            del sessions[len(sessions) - 1 - sessions[::-1].index(self)]

    def __enter__(self) -> Self:
        self._entered.append(stack := contextlib.ExitStack())
        stack.enter_context(self._graph.as_default())
        return stack.enter_context(self.as_default())

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()
        self.close()


class InteractiveSession(Session):
    """A session that is the default until it is closed, as is any graph that it is given."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: Message = None
    ) -> None:
        super().__init__(target, graph, config)
        self._defaults = contextlib.ExitStack()
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())

    def close(self) -> None:
        super().close()
        self._defaults.close()
