"""The default graph and session, the switch that turns eager execution off, and collections."""

from __future__ import annotations

import threading
import types
from typing import Any

from tapeflow._core import names
from tapeflow._core.state import executing_on, named_graph, thread


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    REGULARIZATION_LOSSES = "regularization_losses"
    SAVEABLE_OBJECTS = "saveable_objects"
    SUMMARIES = "summaries"
    SAVERS = "savers"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    UPDATE_OPS = "update_ops"
    LOSSES = "losses"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    GLOBAL_STEP = "global_step"
    TRAIN_OP = "train_op"


class _Thread(threading.local):
    def __init__(self) -> None:
        self.sessions: list[Any] = []


current = _Thread()
behavior = types.SimpleNamespace(has_old_shapes=False)
_lock = threading.Lock()
_global_graph: Any = None


def get_default_graph() -> Any:
    """Returns the graph whose `as_default` this thread is in, or else the process's own."""
    global _global_graph
    if (graph := named_graph()) is not None:
        return graph
    from tapeflow._formats.graphs.graph import Graph

    with _lock:
        _global_graph = _global_graph or Graph()
        return _global_graph


def graph_being_built(caller: str) -> Any:
    if (graph := named_graph()) is None:
        raise RuntimeError(
            f"{caller} needs a graph. Call it inside `with tf.Graph().as_default():`, or after "
            "tf.compat.v1.disable_eager_execution()."
        )
    return graph


def reset_default_graph() -> None:
    """Replaces the process's default graph with an empty one."""
    global _global_graph
    if named_graph() is not None and "target" in vars(thread):
        raise AssertionError("reset_default_graph cannot be called inside `graph.as_default()`.")
    was_default = _global_graph is not None and type(thread).target is _global_graph
    _global_graph = None
    if was_default:
        type(thread).target = None
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, the ops of every thread are added to the default graph."""
    with executing_on(None):
        type(thread).target = get_default_graph()


def enable_eager_execution(config: Any = None) -> None:
    """Undoes `disable_eager_execution`. A ConfigProto holds only hints."""
    if type(thread).target is _global_graph:
        type(thread).target = None


def disable_v2_behavior() -> None:
    """As `disable_eager_execution`. Also, each size in a graph's shapes has a `value`."""
    behavior.has_old_shapes = True
    disable_eager_execution()


def enable_v2_behavior() -> None:
    behavior.has_old_shapes = False
    enable_eager_execution()


def executing_eagerly_outside_functions() -> bool:
    graph = named_graph()
    return graph is None or graph.building_function


def get_default_session() -> Any:
    """Returns the innermost session that this thread has entered, or None."""
    return current.sessions[-1] if current.sessions else None


def session_for(element: Any, session: Any) -> Any:
    session = session or get_default_session()
    if session is None:
        raise ValueError(
            f"There is no default session to run {element!r}. Pass `session`, or use "
            "`with session.as_default():`."
        )
    if session.graph is not element.graph:
        raise ValueError(f"{element!r} is not of the session's graph.")
    return session


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Any:
    """As `tf.name_scope`, with a name to fall back on. `values` is a hint at the graph."""
    return names.name_scope((default_name if name is None else name) or "")


def device(device_name_or_function: Any) -> Any:
    """Notes a device in a graph's operations, and elsewhere is `tf.device`."""
    if (graph := named_graph()) is not None:
        return graph.device(device_name_or_function)
    from tapeflow._devices import scopes

    return scopes.device(device_name_or_function)
