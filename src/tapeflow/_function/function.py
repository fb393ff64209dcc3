"""`tf.function`: finds or makes the trace that serves a call."""

from __future__ import annotations

import collections
import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes, metrics, nest
from tapeflow._core.composite import TypeSpec
from tapeflow._core.conversion import as_tensor
from tapeflow._core.deferral import ON_HOST
from tapeflow._core.recent import Recent
from tapeflow._core.settings import settings
from tapeflow._core.state import thread
from tapeflow._core.tensor import Dims
from tapeflow._core.trackable import Trackable
from tapeflow._function.concrete import ConcreteFunction
from tapeflow._function.history import Tracing, tracing_of
from tapeflow._function.signature import Arguments, conform, widen

_MOST_TRACES = 256  # beyond that many, a function forgets its oldest


class Function(Trackable):
    """A Python function that runs as a graph, traced once for each kind of arguments."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None,
        jit_compile: bool,
        reduce_retracing: bool,
        autograph: bool,
        features: Any = None,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._jit_compile, self._reduce_retracing = jit_compile, reduce_retracing
        self._autograph, self._features = autograph, features
        self._traces: dict[Hashable, dict[tuple[Dims, ...], ConcreteFunction]] = {}
        # The same traces from oldest to newest, each with what tells of the end of its arguments.
        self._watchers: dict[tuple[Hashable, tuple[Dims, ...]], list[weakref.ref[Any]]] = {}
        self._trace_count = 0
        self._history: collections.deque[Tracing] = collections.deque(maxlen=_MOST_TRACES)
        self._shortcuts: Recent[Any, tuple[Any, Any]] = Recent()
        self._methods: dict[int, Function] = {}
        self._lock = threading.RLock()
        _functions.add(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if settings.run_functions_eagerly:
            return self.python_function(*args, **kwargs)
        if kwargs or thread.target is not None or thread.recorders or thread.role:
            concrete, arguments = self._resolve(args, kwargs)
            return concrete._call_flat(arguments.tensors())
        # The usual call has only eager tensors, and goes straight to the code for their shapes.
        key = _shortcut_key(args)
        if key is None and self.input_signature is None:
            args = tuple(as_tensor(x) if type(x) is np.ndarray else x for x in args)
            key = _shortcut_key(args)
        shortcut = self._shortcuts.get(key)
        if shortcut is not None:
            run, pack = shortcut
            return pack(run(args))
        concrete, arguments = self._resolve(args, kwargs)
        tensors: Any = arguments.tensors()
        result = concrete._call_flat(tensors)
        if key is not None and list(map(id, tensors)) == list(map(id, args)):
            run = concrete._function.settled(tensors)
            if run is not None:
                self._shortcuts[key] = run, concrete._pack
        return result

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Returns the trace for these arguments, in which a spec may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        return self._resolve(args, kwargs, exactly=True)[0]

    @property
    def name(self) -> str:
        return getattr(self, "__name__", type(self.python_function).__name__)

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """Returns the traces, having made the one for the input signature if there is one."""
        if self.input_signature is not None:
            self.get_concrete_function()
        return [c for traces in list(self._traces.values()) for c in list(traces.values())]

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        traces = [] if save_type == "checkpoint" else self._list_all_concrete_functions()
        return {f"trace_{index}": trace for index, trace in enumerate(traces)}

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """Describes each trace, as its own `pretty_printed_signature` does."""
        found = self._list_all_concrete_functions()
        return ("\n\n" if verbose else "\n").join(
            c.pretty_printed_signature(verbose) for c in found
        )

    def explain(self) -> str:
        """Says why each trace was made, how it runs, and which ops split its native code."""
        from tapeflow._function.explain import explain  # it loads LLVM

        return explain(self)

    def experimental_get_tracing_count(self) -> int:
        return self._trace_count

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    def _resolve(
        self, args: Sequence[Any], kwargs: dict[str, Any], exactly: bool = False
    ) -> tuple[ConcreteFunction, Arguments]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        template = bound
        if self.input_signature is not None:
            template = self._signature.bind(*self.input_signature)
            for name, spec in template.arguments.items():
                where = f"The argument `{name}`"
                bound.arguments[name] = conform(bound.arguments[name], spec, where)
        arguments = Arguments(list(bound.arguments.values()))
        if thread.role:
            arguments.key = arguments.key, thread.role
        key, shapes = arguments.key, arguments.shapes
        if template is not bound:
            fixed = Arguments(list(template.arguments.values())).shapes
            shapes = fixed + shapes[len(fixed) :]
        with self._lock:
            traces = self._traces.get(key, {})
            concrete = traces.get(shapes)
            if concrete is None and not exactly:
                concrete = next((c for c in list(traces.values()) if c._accepts(shapes)), None)
                if concrete is None and self._reduce_retracing:
                    shapes = functools.reduce(widen, list(traces), shapes)
            if concrete is None:
                concrete = self._trace(bound, shapes)
                self._remember(arguments, shapes, concrete)
        return concrete, arguments

    def _trace(self, bound: inspect.BoundArguments, shapes: tuple[Dims, ...]) -> ConcreteFunction:
        # Variables get their values as they are made. A second trace then shows what the function
        # does once they exist, and that it does not make more each time.
        may_create = self._trace_count == 0
        function = self._traceable()
        while True:
            concrete = ConcreteFunction(self.name, function, bound, shapes, self._jit_compile)
            self._trace_count += 1
            self._history.append(tracing_of(self._trace_count, concrete, bound.arguments))
            metrics.traces.get_cell().increase_by(1)
            if not concrete.graph.new_variables:
                return concrete
            if not may_create:
                raise ValueError(
                    f"`{concrete.graph.name}` made {concrete.graph.new_variables[0].name!r} after "
                    "its first trace. A tf.function may make variables only once: keep them, or "
                    "make them outside it."
                )
            may_create = False

    def _traceable(self) -> Callable[..., Any]:
        function = self.python_function
        if isinstance(function, _WeaklyBound):
            function = function.method()
        if not self._autograph:
            return function
        from tapeflow._function.autograph import converter

        return converter(self._features)(function)

    @property
    def _options(self) -> tuple[Any, ...]:
        conversion = self._autograph, self._features
        return self.input_signature, self._jit_compile, self._reduce_retracing, *conversion

    def _remember(
        self, arguments: Arguments, shapes: tuple[Dims, ...], concrete: ConcreteFunction
    ) -> None:
        key, owner = arguments.key, weakref.ref(self)

        def forget(_: Any) -> None:
            if (function := owner()) is not None:
                function._forget_trace(key, shapes)

        self._traces.setdefault(key, {})[shapes] = concrete
        self._watchers[key, shapes] = [weakref.ref(held(), forget) for held in arguments.objects]
        for oldest in list(self._watchers)[:-_MOST_TRACES]:
            self._forget_trace(*oldest)

    def _forget_trace(self, key: Hashable, shapes: tuple[Dims, ...]) -> None:
        self._watchers.pop((key, shapes), None)
        traces = self._traces.get(key, {})
        traces.pop(shapes, None)
        if not traces:
            self._traces.pop(key, None)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Gives each instance a function of its own, which does not keep the instance alive."""
        if instance is None or not hasattr(self.python_function, "__get__"):
            return self
        method = self._methods.get(id(instance))
        if method is None:
            fresh = Function(_WeaklyBound(self.python_function, instance), *self._options)
            method = self._methods.setdefault(id(instance), fresh)
            weakref.finalize(instance, _forget_method, weakref.ref(self), id(instance))
        return _Method(method, instance)

    def __reduce__(self) -> Any:
        """Copies and pickles start with no traces."""
        module = inspect.getmodule(self.python_function)
        if getattr(module, getattr(self, "__name__", ""), None) is self:
            return self.__name__
        return Function, (self.python_function, *self._options)


def _shortcut_key(args: tuple[Any, ...]) -> Any:
    key: Any = ()
    for tensor in args:
        if type(tensor) not in ON_HOST or tensor.dtype is dtypes.resource:
            return None
        key += (tensor.dtype._bit, tensor._array.shape)
    return key


class _Method(Trackable):
    """An instance's function, which keeps the instance alive for as long as it is in hand."""

    def __init__(self, function: Function, instance: Any) -> None:
        self._function, self.__self__, self.__wrapped__ = function, instance, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return self._function._trackable_children(save_type)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self.__name__)


class _WeaklyBound:
    """A method that does not keep its instance alive."""

    def __init__(self, function: Any, instance: Any) -> None:
        functools.update_wrapper(self, function)
        self._unbound, self._instance = function, weakref.ref(instance)
        self.__signature__ = inspect.signature(self.method())

    def method(self) -> Callable[..., Any]:
        return self._unbound.__get__(self._instance())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.method()(*args, **kwargs)


def _forget_method(owner: weakref.ref[Function], key: int) -> None:
    if (function := owner()) is not None:
        function._methods.pop(key, None)


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: Any = None,
) -> Any:
    """Makes `func` run as a graph, and as native code once that pays. Also a decorator.

    Args:
        input_signature: a spec for each argument, so that one trace serves all that fit.
        autograph: turn Python's `if`, `while` and `for` on tensors into the graph's own.
        jit_compile: compile on the first call, without waiting for it to pay.
        reduce_retracing: when shapes change, trace for unknown sizes rather than for the new ones.
        experimental_autograph_options: `tf.autograph.experimental.Feature`s to turn on.

    The other `experimental_` arguments are older names for these, or hints to other compilers.
    """
    if input_signature is not None and not (
        isinstance(input_signature, (list, tuple))
        and all(isinstance(spec, TypeSpec) for spec in nest.flatten(input_signature))
    ):
        raise TypeError(f"`input_signature` must be a list of specs, not {input_signature!r}.")

    def decorate(python_function: Callable[..., Any]) -> Function:
        if not callable(python_function):
            raise TypeError(f"tf.function needs a callable, not {python_function!r}.")
        at_once = bool(jit_compile or experimental_compile)
        relaxed = bool(reduce_retracing or experimental_relax_shapes)
        conversion = autograph, experimental_autograph_options
        return Function(python_function, input_signature, at_once, relaxed, *conversion)

    return decorate if func is None else decorate(func)


def _renew_locks() -> None:
    """A thread that was tracing at a fork does not exist in the child."""
    for instance in _functions:
        instance._lock = threading.RLock()


_functions: weakref.WeakSet[Function] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
