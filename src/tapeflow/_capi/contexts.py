"""`TFE_Context`, with its devices and each thread's settings."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._capi.context_options import POLICIES, Options, policy_named
from tapeflow._capi.executors import Executor
from tapeflow._capi.headers import C_API, EAGER, EAGER_EXPERIMENTAL
from tapeflow._capi.objects import Pointer, encode
from tapeflow._capi.status import fill_buffer
from tapeflow._core import context as core
from tapeflow._core import errors
from tapeflow._core.device import Device, HostDevice
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.settings import settings
from tapeflow._core.state import executing_on, thread
from tapeflow._core.tensor import HOST_NAME, Tensor
from tapeflow._core.version import TENSORFLOW_VERSION
from tapeflow._ops.resources import _shared_cells

C_API.opaque("TF_Function", "A function, from a trace, a graph or a FunctionDef.")
C_API.opaque("TF_DeviceList", "The CPUs that a context or a session had when it was asked.")
EAGER.opaque("TFE_Context", "Devices, named functions and executors. Threads may share one.")

_TASK = HOST_NAME.partition("/device")[0]
_numbers = itertools.count()


class _Choices(threading.local):
    """A thread's executor and policy, which are the context's until it chooses its own."""

    def __init__(self, executor: Executor, policy: str) -> None:
        self.executor, self.policy = executor, policy


class Context:
    """A `TFE_Context`."""

    def __init__(self, options: Options) -> None:
        self.core = core.Context(options.cpus)
        self.core.soft_placement = options.soft_placement
        self.core.logs_placement = options.logs_placement
        # TFE_NewOp finds these by name. Each takes flat inputs, and returns flat outputs.
        self.functions: dict[str, Callable[[list[Tensor]], Sequence[Tensor]]] = {}
        self.custom_devices: dict[str, Any] = {}  # kept here, since `core` refers to them weakly
        self.tasks: Any = None  # the remote ones, once it has been given a ServerDef
        self.closers: list[Callable[[], None]] = []  # called on deletion, the last one first
        self.executor = Executor(options.is_async)
        self.choices = _Choices(self.executor, options.policy)
        self.devices_by_name: dict[str, Device] = {}
        # While run metadata is on: each call's name, start, nanoseconds and thread.
        self.timings: list[tuple[str, int, int, int]] | None = None
        # The process has one table of variables' shared names, so their containers get a prefix.
        self.container = f"context {next(_numbers)}/"

    @property
    def queue(self) -> core.Queue | None:
        """The asynchronous executor for this thread's ops, if it has one."""
        return self.choices.executor.queue

    def device(self, name: str, softly: bool = False) -> Device:
        """Finds a device by a name that may be partial. `softly` lets the host stand in for it."""
        if name not in self.devices_by_name:
            spec = DeviceSpec.from_string(name)
            try:
                self.devices_by_name[name] = self.core.find_device(spec, softly=False)
            except errors.InvalidArgumentError:
                return self.core.find_device(spec, softly)
        return self.devices_by_name[name]

    def scope(self, device: Device | None = None) -> contextlib.AbstractContextManager[None]:
        """Sends a block's ops to this context, and to a device. Tapes go on seeing them."""
        return executing_on(core.Placement(self.core, device, self.queue), thread.recorders)

    def close(self) -> None:
        self.choices.executor.drain()
        self.executor.drain()
        self.executor.clear_error()
        self.functions.clear()
        for key in list(_shared_cells):
            if key[0].startswith(self.container):
                del _shared_cells[key]
        while self.closers:
            self.closers.pop()()
        self.custom_devices.clear()
        self.devices_by_name.clear()


@C_API.function("const char* TF_Version(void)")
def _version() -> str:
    """Returns the version of TensorFlow whose API this is."""
    return TENSORFLOW_VERSION


@EAGER.function("TFE_Context* TFE_NewContext(const TFE_ContextOptions* opts, TF_Status* status)")
def _new_context(opts: Options) -> Context:
    """Returns a context, whose variables' names are apart from those of any other."""
    settings.intra_op_threads = opts.intra_op_threads or settings.intra_op_threads
    return Context(opts)


@EAGER.function("void TFE_DeleteContext(TFE_Context* ctx)", deletes="ctx")
def _delete_context(ctx: Context) -> None:
    """Waits for its queued ops, and deletes its functions, named variables and custom devices."""
    ctx.close()


@EAGER.function("void TFE_ContextClearCaches(TFE_Context* ctx)")
def _clear_caches(ctx: Context) -> None:
    """Waits for this thread's ops, and forgets which devices partial names were resolved to."""
    ctx.choices.executor.drain()
    ctx.devices_by_name = {}


@EAGER.function(
    """void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* ctx,
    TFE_ContextDevicePlacementPolicy policy)"""
)
def _set_policy(ctx: Context, policy: int) -> None:
    """Sets the policy for this thread's ops."""
    ctx.choices.policy = policy_named(policy)


@EAGER.function(
    "TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* ctx)"
)
def _policy(ctx: Context) -> int:
    """Returns the policy for this thread's ops."""
    return POLICIES.index(ctx.choices.policy)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextSetSoftDevicePlacement(TFE_Context* ctx, unsigned char enable,
    TF_Status* status)"""
)
def _set_soft_placement(ctx: Context, enable: int) -> None:
    """Lets the first CPU stand in for a CPU or GPU that an op asks for and is not there."""
    ctx.core.soft_placement = bool(enable)


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextSetLogDevicePlacement(TFE_Context* ctx, unsigned char enable,
    TF_Status* status)"""
)
def _set_logging(ctx: Context, enable: int) -> None:
    """Has each op's device written to stderr."""
    ctx.core.logs_placement = bool(enable)


@EAGER_EXPERIMENTAL.function(
    """void TFE_SetLogicalCpuDevices(TFE_Context* ctx, int num_cpus, const char* prefix,
    TF_Status* status)"""
)
def _set_cpus(ctx: Context, num_cpus: int, prefix: str | None) -> None:
    """Gives the context that many CPUs. `prefix` is empty, or what TFE_HostAddressSpace gives."""
    if num_cpus < 1:
        raise errors.invalid(f"`num_cpus` must be at least 1, not {num_cpus}.")
    if prefix and prefix != _TASK:
        raise errors.invalid(f"`prefix` must be empty or {_TASK!r}, not {prefix!r}.")
    ctx.core.set_cpus(num_cpus)
    ctx.devices_by_name = {}


@EAGER_EXPERIMENTAL.function("void TFE_HostAddressSpace(TFE_Context* ctx, TF_Buffer* buf)")
def _address_space(ctx: Context, buf: Pointer) -> None:
    """Fills the buffer with the job, replica and task of the context's CPUs."""
    fill_buffer(buf, encode(ctx.core.host.name.partition("/device")[0]))


@EAGER_EXPERIMENTAL.function(
    "void TFE_ContextSetExecutorForThread(TFE_Context* ctx, TFE_Executor* executor)"
)
def _set_executor(ctx: Context, executor: Executor) -> None:
    """Sends this thread's ops in the context to an executor."""
    ctx.choices.executor = executor


@EAGER_EXPERIMENTAL.function("TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* ctx)")
def _executor(ctx: Context) -> Executor:
    """Returns this thread's executor, which the caller deletes. The context goes on using it."""
    return ctx.choices.executor


@EAGER_EXPERIMENTAL.function("void TFE_ContextAsyncWait(TFE_Context* ctx, TF_Status* status)")
def _async_wait(ctx: Context) -> None:
    """Waits for the context's executor and this thread's. A failure is reported, and cleared."""
    failure = None
    for executor in (ctx.executor, ctx.choices.executor):
        failure = executor.drain() or failure
        executor.clear_error()
    if failure:
        raise failure
    for device in ctx.core.devices:
        device.wait()


@EAGER.function("TF_DeviceList* TFE_ContextListDevices(TFE_Context* ctx, TF_Status* status)")
def _list_devices(ctx: Context) -> list[Device]:
    """Returns a list that the caller deletes. Custom devices are not in it."""
    return [x for x in ctx.core.devices if isinstance(x, HostDevice) or x.is_remote]


C_API.deleter("void TF_DeleteDeviceList(TF_DeviceList* list)", "The names stay valid.")


@C_API.function("int TF_DeviceListCount(const TF_DeviceList* devices)", fails=-1)
def _device_count(devices: list[Device]) -> int:
    """Returns the length of the list."""
    return len(devices)


def _listed(devices: list[Device], index: int) -> Device:
    if not 0 <= index < len(devices):
        raise errors.invalid(f"`index` is {index}, but there are {len(devices)} devices.")
    return devices[index]


@C_API.function(
    "const char* TF_DeviceListName(const TF_DeviceList* devices, int index, TF_Status* status)"
)
def _device_name(devices: list[Device], index: int) -> str:
    """Returns a device's full name."""
    return _listed(devices, index).name


@C_API.function(
    "const char* TF_DeviceListType(const TF_DeviceList* devices, int index, TF_Status* status)"
)
def _device_type(devices: list[Device], index: int) -> str | None:
    """Returns a device's type, such as "CPU"."""
    return _listed(devices, index).spec.device_type


@C_API.function(
    "int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* devices, int index, TF_Status* status)",
    fails=-1,
)
def _device_memory(devices: list[Device], index: int) -> int:
    """Returns the size of this machine's memory, or 0 for a device on another task."""
    is_remote = _listed(devices, index).is_remote
    return 0 if is_remote else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@C_API.function(
    "uint64_t TF_DeviceListIncarnation(const TF_DeviceList* devices, int index, TF_Status* status)"
)
def _device_incarnation(devices: list[Device], index: int) -> int:
    """Returns a number that tells a device from the others, and from its namesakes elsewhere."""
    return os.getpid() << 32 | zlib.crc32(encode(_listed(devices, index).name))
