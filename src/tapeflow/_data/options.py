"""`tf.data.Options`. All but a few are hints to TensorFlow's optimiser, which change no result."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from tapeflow._data.chunks import Plan, Run


class AutoShardPolicy(enum.IntEnum):
    """How a dataset is to be divided among workers."""

    OFF, AUTO, FILE, DATA, HINT = -1, 0, 1, 2, 3


class ExternalStatePolicy(enum.Enum):
    """What to do about state that cannot be saved with an iterator."""

    WARN, IGNORE, FAIL = 0, 1, 2


class AutotuneAlgorithm(enum.Enum):
    """TensorFlow's ways of tuning a pipeline."""

    DEFAULT, HILL_CLIMB, GRADIENT_DESCENT, MAX_PARALLELISM, STAGE_BASED = range(5)


def _each(kind: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), kind)


class _Group:
    """Typed settings, which are None until they are set."""

    _FIELDS: ClassVar[dict[str, type]]
    _DEFAULTS: ClassVar[dict[str, Any]] = {}
    _OTHER_NAMES: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        groups = {name: kind() for name, kind in self._FIELDS.items() if issubclass(kind, _Group)}
        vars(self).update(_values=groups, _is_frozen=False)

    def __getattr__(self, name: str) -> Any:
        name = self._field(name)
        return self._values.get(name, self._DEFAULTS.get(name))

    def __setattr__(self, name: str, value: Any) -> None:
        name = self._field(name)
        if self._is_frozen:
            raise ValueError(
                "The options that `dataset.options()` returns cannot be changed. "
                "Use `dataset.with_options(options)`."
            )
        if not isinstance(value, kind := self._FIELDS[name]):
            raise TypeError(f"The option `{name}` must be a {kind.__name__}, not {value!r}.")
        self._values[name] = value

    @classmethod
    def _field(cls, name: str) -> str:
        name = cls._OTHER_NAMES.get(name, name)
        if name not in cls._FIELDS:
            raise AttributeError(f"{cls.__name__} has no option `{name}`.")
        return name

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._FIELDS]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in self._FIELDS
        )

    @classmethod
    def _merged(cls, groups: Iterable[Self], frozen: bool) -> Self:
        result, groups = cls(), list(groups)
        for name, kind in cls._FIELDS.items():
            given = [group._values[name] for group in groups if name in group._values]
            if issubclass(kind, _Group):
                result._values[name] = kind._merged(given, frozen)
            elif given:
                result._values[name] = given[-1]
        vars(result)["_is_frozen"] = frozen
        return result


class ThreadingOptions(_Group):
    """`private_threadpool_size` limits the threads that work at once in each parallel stage."""

    _FIELDS = _each(int, "max_intra_op_parallelism private_threadpool_size")


class AutotuneOptions(_Group):
    """Hints about tuning."""

    _FIELDS = (
        _each(bool, "enabled")
        | _each(int, "cpu_budget ram_budget initial_parallelism min_parallelism")
        | _each(AutotuneAlgorithm, "autotune_algorithm")
    )


class DistributeOptions(_Group):
    """Says how a dataset is divided among workers."""

    _FIELDS = _each(AutoShardPolicy, "auto_shard_policy") | _each(int, "num_devices")
    _DEFAULTS: ClassVar = {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(_Group):
    """Hints about rewriting a pipeline."""

    _FIELDS = _each(
        bool,
        """
        apply_default_optimizations filter_fusion filter_parallelization inject_prefetch
        map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
        parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion
        """,
    )


class Options(_Group):
    """Settings for a whole pipeline. `deterministic = False` lets parallel stages reorder."""

    _FIELDS: ClassVar = {
        **_each(bool, "deterministic experimental_slack experimental_symbolic_checkpoint"),
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_warm_start": bool,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _OTHER_NAMES: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }

    def merge(self, options: Options) -> Options:
        """Returns these options with the others, which win where both are set."""
        if not isinstance(options, Options):
            raise TypeError(f"Options merge only with tf.data.Options, not {options!r}.")
        return Options._merged([self, options], frozen=False)


def options_of(plan: Plan) -> Options:
    return Options._merged((x.options for x in plan.stages() if x.options), frozen=True)


def run_for(plan: Plan) -> Run:
    if not any(stage.options for stage in plan.stages()):
        return Run()
    options = options_of(plan)
    most_threads = max(0, options.threading.private_threadpool_size or 0)
    return Run(options.deterministic is not False, most_threads)
