"""`tf.device`, and contexts that users make."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from tapeflow._core import context as core
from tapeflow._core import errors
from tapeflow._core.context import current_placement, placed
from tapeflow._core.device import Device
from tapeflow._core.device_names import DeviceSpec
from tapeflow._core.settings import settings
from tapeflow._devices.executor import Executor


def resolve_device(name: Any, softly: bool = True) -> Device:
    """Returns the device for a name, a spec, or something that has a name, in the current scope."""
    placement = current_placement()
    context = placement.context
    settings.has_started = True
    if callable(name):
        raise RuntimeError("tf.device takes a device's name. Functions are for TF1 graphs.")
    name = name.to_string() if isinstance(name, DeviceSpec) else getattr(name, "name", name)
    if not isinstance(name, str):
        raise ValueError(f"A device is named by a string, not by {name!r}. {context.listing()}")
    try:
        spec = DeviceSpec.from_string(name)
    except ValueError as error:
        raise ValueError(f"{error} {context.listing()}") from None
    outer = placement.device
    stays_on_task = outer is not None and outer.is_remote and spec.device_type == "CPU"
    if outer is not None and (spec.device_type is None or (stays_on_task and spec.job is None)):
        spec = outer.spec.make_merged_spec(spec)
    return context.find_device(spec, softly)


@contextlib.contextmanager
def device(device_name: Any) -> Iterator[None]:
    """Runs a block's ops on a device. None undoes the scopes around it."""
    is_open = device_name is None or (device_name == "" and current_placement().device is None)
    with placed(device=None if is_open else resolve_device(device_name)):
        yield


class Context:
    """Devices, named functions and an executor of their own. `with context:` makes it current.

    `tf.device`, `tf.config` and new custom devices refer to the current context. Tensors are in the
    process's memory, and may be used in any.
    """

    def __init__(self, cpus: int = 1, executor: Executor | None = None) -> None:
        """It has `cpus` logical CPUs. With an executor, all its threads' ops queue there."""
        if operator.index(cpus) < 1:
            raise ValueError(f"A context needs at least one CPU, not {cpus}.")
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(f"`executor` must be an Executor or None, not {executor!r}.")
        self._context, self._executor = core.Context(cpus), executor
        self._functions: dict[str, Any] = {}
        self._scope = placed(context=self._context, device=None, executor=executor)

    @property
    def executor(self) -> Executor | None:
        return self._executor

    def add_function(self, name: str, function: Any) -> None:
        """Keeps a `tf.function`, or a concrete one, under a name that is not in use."""
        if not callable(function):
            raise TypeError(f"The function {name!r} must be callable, not {function!r}.")
        if self._functions.setdefault(name, function) is not function:
            raise errors.AlreadyExistsError(None, None, f"There is a function {name!r} already.")

    def has_function(self, name: str) -> bool:
        return name in self._functions

    def remove_function(self, name: str) -> None:
        self._function(name)
        del self._functions[name]

    def call_function(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function in this context, and on the current device if that is one of its own."""
        is_current = current_placement().context is self._context
        with contextlib.nullcontext() if is_current else self:
            return self._function(name)(*args, **kwargs)

    def _function(self, name: str) -> Any:
        if name not in self._functions:
            message = f"There is no function {name!r}. The context has {sorted(self._functions)}."
            raise errors.NotFoundError(None, None, message)
        return self._functions[name]

    def __enter__(self) -> Context:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._scope.__exit__()
