"""The strategies whose replicas are all in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tapeflow._core import errors
from tapeflow._core.context import placed
from tapeflow._core.state import init_scope, thread
from tapeflow._devices.config import list_logical_devices
from tapeflow._devices.scopes import resolve_device
from tapeflow._distribute import roles
from tapeflow._distribute.extended import StrategyExtended
from tapeflow._distribute.options import CrossDeviceOps, InputContext, InputOptions
from tapeflow._distribute.strategy import Strategy
from tapeflow._ops.variables import Variable, initial_tensor


class _DefaultExtended(StrategyExtended):
    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._require_coordinator("scope")
        yield

    def _updating(self, index: int) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def call_for_each_replica(
        self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        self._require_coordinator("run")
        with roles.playing(None):
            return roles.staged(fn)(*args, **kwargs or {})

    def variable_created_in_scope(self, v: Variable) -> bool:
        return v._distribute_strategy is None

    @contextlib.contextmanager
    def colocate_vars_with(self, colocate_with_variable: Variable) -> Iterator[None]:
        self._require_coordinator("colocate_vars_with")
        name = colocate_with_variable.device
        with placed(device=resolve_device(name)) if name else contextlib.nullcontext():
            yield


class DefaultStrategy(Strategy):
    """The strategy outside any scope: one replica, with plain variables and datasets."""

    def __init__(self) -> None:
        super().__init__(_DefaultExtended(self, [None]))

    def _grouped(self, parts: list[Any]) -> Any:
        return parts[0]

    def experimental_distribute_dataset(
        self, dataset: Any, options: InputOptions | None = None
    ) -> Any:
        return dataset

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: InputOptions | None = None
    ) -> Any:
        return dataset_fn(InputContext())

    def __reduce__(self) -> tuple[Any, ...]:
        return roles.default_strategy, ()


class _OneDeviceExtended(StrategyExtended):
    def _create(self, next_creator: Callable[..., Any], **arguments: Any) -> Any:
        if arguments.get("initial_value") is not None:
            value = initial_tensor(arguments["initial_value"], arguments.get("dtype"))
            arguments["initial_value"] = value
        with init_scope(), self._on(0):
            variable = next_creator(**arguments)
        variable._distribute_strategy = self._strategy
        if thread.target is not None:
            thread.target.created(variable)
        return variable


class OneDeviceStrategy(Strategy):
    """One replica, whose variables and work are on `device`."""

    def __init__(self, device: Any) -> None:
        super().__init__(_OneDeviceExtended(self, [resolve_device(device)]))

    def _grouped(self, parts: list[Any]) -> Any:
        return parts[0]


class MirroredStrategy(Strategy):
    """A replica on each of `devices`: by default all GPUs, or if there are none, all CPUs."""

    def __init__(
        self, devices: Sequence[Any] | None = None, cross_device_ops: CrossDeviceOps | None = None
    ) -> None:
        if isinstance(devices, str):
            raise ValueError(f"`devices` must be a list of devices, not {devices!r}.")
        if cross_device_ops is not None and not isinstance(cross_device_ops, CrossDeviceOps):
            raise TypeError(f"`cross_device_ops` must be a CrossDeviceOps: {cross_device_ops!r}.")
        names = devices or list_logical_devices("GPU") or list_logical_devices("CPU")
        if len({str(getattr(name, "name", name)).upper() for name in names}) < len(names):
            raise ValueError(f"`devices` names a device twice: {devices}.")
        super().__init__(StrategyExtended(self, list(map(resolve_device, names))))
        self._extended._add = getattr(cross_device_ops, "accumulation_fn", None)


class TPUStrategy(Strategy):
    """Libraries ask whether a strategy is one of these. None can be made."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise errors.NotFoundError(None, None, "There are no TPUs. Use MirroredStrategy.")
