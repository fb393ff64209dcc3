"""`TF_Session`: making one, loading a SavedModel into one, and running it."""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from tapeflow._capi.graphs import definitions
from tapeflow._capi.graphs.ports import parse, parse_buffer, put, tensors_at, within
from tapeflow._capi.headers import C_API
from tapeflow._capi.objects import Pointer, ffi, find_all, null, own, text
from tapeflow._capi.tensors import HostTensor
from tapeflow._core import context, dtypes, errors
from tapeflow._core.cell import aligned_copy
from tapeflow._core.device import Device
from tapeflow._core.recent import Recent
from tapeflow._core.settings import settings
from tapeflow._core.tensor import EagerTensor, wrap
from tapeflow._formats.graphs import saved_models, watching
from tapeflow._formats.graphs.elements import GraphTensor, Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.session import Session
from tapeflow._formats.loading import files
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

C_API.opaque("TF_SessionOptions", "The settings that a session starts with.")
C_API.opaque("TF_Session", "A graph's variables and compiled code. Threads may run one at once.")


@dataclasses.dataclass
class Options:
    target: str = ""
    config: Message = dataclasses.field(default_factory=messages.config.ConfigProto)


class _Request(NamedTuple):
    """The checked part of a run that does not depend on the values."""

    feeds: list[tuple[str, GraphTensor]]
    fetches: tuple[str, ...]
    targets: tuple[str, ...]


class CSession(Session):
    holds_model = False

    def __init__(self, graph: Graph, options: Options) -> None:
        super().__init__(options.target, graph, options.config)
        threads = options.config.intra_op_parallelism_threads
        settings.intra_op_threads = threads if threads > 0 else settings.intra_op_threads
        self.cpus: int = options.config.device_count.get("CPU", 1)
        self._requests: Recent[Any, _Request] = Recent()
        _sessions[id(self)] = self

    def request(
        self, inputs: Sequence[Pointer], outputs: Sequence[Pointer], targets: Sequence[Operation]
    ) -> _Request:
        if self._resources is None:
            raise errors.CancelledError(None, None, "The session is closed.")
        # The session keeps the graph, so the addresses of its operations are never used again.
        key = len(inputs), *[(port.oper, port.index) for port in (*inputs, *outputs)], *targets
        if (request := self._requests.get(key)) is None:
            request = self._requests[key] = self._checked(inputs, outputs, targets)
        return request

    def _checked(
        self, inputs: Sequence[Pointer], outputs: Sequence[Pointer], targets: Sequence[Operation]
    ) -> _Request:
        if not (outputs or targets):
            raise errors.invalid("A run needs at least one output or target.")
        feeds: dict[str, GraphTensor] = {}
        for tensor in tensors_at(inputs, "inputs", self.graph):
            if tensor.name in feeds:
                raise errors.invalid(f"`inputs` has {tensor.name!r} twice.")
            feeds[tensor.name] = tensor
        fetches = tensors_at(outputs, "outputs", self.graph)
        for tensor in fetches:
            if tensor.dtype in (dtypes.resource, dtypes.variant):
                raise errors.invalid(f"Cannot fetch {tensor.name!r}, a {tensor.dtype.name} handle.")
        names = tuple(within(self.graph, target, "target_opers[i]").name for target in targets)
        return _Request(list(feeds.items()), tuple(tensor.name for tensor in fetches), names)


_sessions: weakref.WeakValueDictionary[int, CSession] = weakref.WeakValueDictionary()


def forget_runs(graph: Graph) -> None:
    """Has a graph's sessions trace it again, since an operation has changed."""
    for reference in _sessions.valuerefs():
        if (session := reference()) is not None and session.graph is graph:
            session._functions.clear()


def _fed(tensor: GraphTensor, value: HostTensor) -> EagerTensor:
    """Returns a copy, since a variable may keep it while the caller fills the tensor again."""
    if value.dtype is not tensor.dtype:
        raise errors.invalid(
            f"Cannot feed {value.dtype.name} for {tensor.name!r}, which is {tensor.dtype.name}."
        )
    wanted, dims = tensor._dims, value.dims
    if wanted is not None and (
        len(wanted) != len(dims) or any(x is not None and x != y for x, y in zip(wanted, dims))
    ):
        raise errors.invalid(
            f"Cannot feed a value of shape {dims} for {tensor.name!r}, "
            f"which has shape {tensor.shape}."
        )
    shared = value.tensor()
    return (
        shared if value.dtype is dtypes.string else wrap(aligned_copy(shared._array), value.dtype)
    )


def _run_options(buffer: Pointer | None) -> Message:
    return buffer and parse_buffer(messages.config.RunOptions, buffer, "run_options")


@C_API.function("TF_SessionOptions* TF_NewSessionOptions(void)")
def _new_options() -> Options:
    """Returns the defaults."""
    return Options()


C_API.deleter(
    "void TF_DeleteSessionOptions(TF_SessionOptions* options)", "Sessions do not need them."
)


@C_API.function("void TF_SetTarget(TF_SessionOptions* options, const char* target)")
def _set_target(options: Options, target: str) -> None:
    """Sessions run in this process, so making one fails for any target but the empty one."""
    options.target = target


@C_API.function(
    """void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len,
    TF_Status* status)""",
    lengths={"proto": "proto_len"},
)
def _set_config(options: Options, proto: bytes) -> None:
    """Takes a serialized ConfigProto.

    It reads operation_timeout_in_ms, device_count["CPU"], and intra_op_parallelism_threads, which
    then holds for the whole process. The other fields are about GPUs and tuning.
    """
    options.config = parse(messages.config.ConfigProto, proto, "proto")


@C_API.function(
    "TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status)"
)
def _new_session(graph: Graph, opts: Options) -> CSession:
    """Returns a session with variables of its own. It sees operations that are added later."""
    return CSession(graph, opts)


def _load(session: CSession, tags: list[str], folder: str) -> Message:
    if not files.contains_saved_model(folder):
        message = f"There is no SavedModel at {folder}: it has no saved_model.pb or .pbtxt."
        raise errors.NotFoundError(None, None, message)
    try:
        meta_graph = saved_models.load(session, tags, folder)
    except RuntimeError as error:  # no graph has the tags
        raise errors.NotFoundError(None, None, str(error)) from None
    except (OSError, LookupError) as error:
        raise errors.DataLossError(None, None, f"Cannot load {folder}. {error}") from None
    for operation in session.graph.get_operations():
        if definition := definitions.definition_of(session.graph, operation.type):
            definitions.add_defaults(operation._proto, definition)
    return meta_graph


@C_API.function(
    """TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options,
    const TF_Buffer* run_options, const char* export_dir, const char* const* tags, int tags_len,
    TF_Graph* graph, TF_Buffer* meta_graph_def, TF_Status* status)""",
    lengths={"tags": "tags_len"},
)
def _load_session(
    session_options: Options,
    run_options: Pointer | None,
    export_dir: str,
    tags: list[Pointer],
    graph: Graph,
    meta_graph_def: Pointer | None,
) -> CSession:
    """Fills an empty graph with the model's one of these tags, and returns a session to serve it.

    `meta_graph_def` gets the MetaGraphDef, whose signatures name the inputs and outputs. It may be
    null, as may `run_options`. If loading fails, the graph is empty again.
    """
    session, labels = CSession(graph, session_options), [text(tag, "tags[i]") for tag in tags]
    timeout = getattr(_run_options(run_options), "timeout_in_ms", 0)
    if graph._operations or graph._functions:
        raise errors.invalid("`graph` must be empty.")
    try:
        meta_graph = watching.within(timeout, lambda: _load(session, labels, export_dir))
    except BaseException:
        Graph.__init__(graph)
        raise
    if meta_graph_def is not None:
        put(meta_graph_def, meta_graph)
    session.holds_model = True
    return session


@C_API.function("void TF_CloseSession(TF_Session* session, TF_Status* status)")
def _close(session: CSession) -> None:
    """Frees its variables and compiled code. Runs that have begun finish, and later ones fail."""
    session.close()
    if session.holds_model:
        session.holds_model = False
        gc.collect()  # traces are cyclic, and the weights should not wait for the collector's turn


@C_API.function("void TF_DeleteSession(TF_Session* session, TF_Status* status)", deletes="session")
def _delete(session: CSession) -> None:
    """Closes it, and lets go of its graph."""
    _close(session)


_VALUES = """const TF_Output* inputs, TF_Tensor* const* input_values, int ninputs,
    const TF_Output* outputs, TF_Tensor** output_values, int noutputs,
    const TF_Operation* const* target_opers, int ntargets"""


@C_API.function(
    f"""void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, {_VALUES},
    TF_Buffer* run_metadata, TF_Status* status)""",
    lengths={"target_opers": "ntargets", "inputs": "ninputs", "outputs": "noutputs"},
)
def _run(
    session: CSession,
    run_options: Pointer | None,
    inputs: list[Pointer],
    input_values: Pointer | None,
    outputs: list[Pointer],
    output_values: Pointer | None,
    target_opers: list[Operation],
    run_metadata: Pointer | None,
) -> None:
    """Computes the outputs and runs the targets, with the inputs' values in place of those tensors.

    The caller deletes the tensors that it puts in `output_values`, which are null after a failure.
    `run_options` holds a RunOptions, and `run_metadata` gets a RunMetadata, which has each node's
    time if the options ask for a trace. Either may be null.
    """
    if outputs and output_values is None:
        raise null("output_values")
    addresses = ffi.cast("uintptr_t*", output_values or 0)
    for index in range(len(outputs)):
        addresses[index] = 0
    feeds, fetches, targets = session.request(inputs, outputs, target_opers)
    values = find_all(input_values or 0, len(inputs), "input_values")
    fed = {name: _fed(tensor, value) for (name, tensor), value in zip(feeds, values)}
    metadata = run_metadata and messages.config.RunMetadata()
    try:
        results = session.run_tensors(fed, fetches, targets, _run_options(run_options), metadata)
    finally:  # a trace shows how far a failed run came
        if run_metadata is not None:
            put(run_metadata, metadata)
    for index, result in enumerate([HostTensor.of(result) for result in results]):
        addresses[index] = own(result)


def _refuse_partial_runs() -> None:
    """Always fails with TF_UNIMPLEMENTED, since a session compiles each run as a whole."""
    message = (
        "tapeflow has no partial runs. Fetch the tensors between, and feed them to the next run."
    )
    raise errors.UnimplementedError(None, None, message)


C_API.function(
    """void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int ninputs,
    const TF_Output* outputs, int noutputs, const TF_Operation* const* target_opers, int ntargets,
    const char** handle, TF_Status* status)"""
)(_refuse_partial_runs)
C_API.function(
    f"void TF_SessionPRun(TF_Session* session, const char* handle, {_VALUES}, TF_Status* status)"
)(_refuse_partial_runs)


@C_API.function("void TF_DeletePRunHandle(const char* handle)")
def _delete_partial_run() -> None:
    """Has nothing to free, since no partial run can be set up."""


@C_API.function("TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status)")
def _list_devices(session: CSession) -> list[Device]:
    """Returns the CPUs that its ConfigProto asked for, in a list that the caller deletes."""
    return list(context.Context(max(session.cpus, 1)).devices)
