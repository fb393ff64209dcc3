"""`wrap_function`: code written for a graph, as a function from which others can be cut."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tapeflow._core import errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import init_scope
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._formats.graphs.defaults import GraphKeys
from tapeflow._formats.graphs.elements import Operation
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.graphs.placeholders import placeholder
from tapeflow._formats.graphs.session import outside_handles
from tapeflow._formats.graphs.variables import GraphVariable
from tapeflow._formats.importing.sharing import Resources
from tapeflow._function.concrete import ConcreteFunction
from tapeflow._function.function import Function


class WrappedFunction(Trackable):
    """A part of a graph as a concrete function, which is traced when it is first needed."""

    def __init__(
        self, graph: Graph, resources: Resources, feeds: Sequence[Any], fetches: Any, name: str
    ) -> None:
        self.graph, self._resources, self._name = graph, resources, name
        self.inputs = [graph.as_graph_element(x, allow_operation=False) for x in _flat(feeds)]
        self.structured_outputs = nest.map_structure(self._element, fetches)
        parts = _flat(self.structured_outputs)
        self.outputs: list[Any] = [part for part in parts if isinstance(part, Tensor)]
        self._targets = [part.name for part in parts if isinstance(part, Operation)]

    def _element(self, fetch: Any) -> Any:
        if fetch is None or isinstance(fetch, CompositeTensor):
            return fetch
        return self.graph.as_graph_element(fetch)

    @functools.cached_property
    def _concrete(self) -> ConcreteFunction:
        program, structure = self.graph._program(self._resources), self.structured_outputs
        feeds, fetches = [x.name for x in self.inputs], [y.name for y in self.outputs]

        def pruned(*tensors: Tensor) -> Any:
            fed = outside_handles(self.graph) | dict(zip(feeds, tensors))
            found = iter(program.run(fed, fetches, self._targets))
            flat = [next(found) if isinstance(x, Tensor) else None for x in _flat(structure)]
            return nest.pack_sequence_as(structure, flat, expand_composites=True)

        specs = [TensorSpec(x.shape, x.dtype, x.op.name) for x in self.inputs]
        kind = inspect.Parameter.POSITIONAL_ONLY
        parameters = [inspect.Parameter(f"arg_{index}", kind) for index in range(len(specs))]
        pruned.__signature__, pruned.__name__ = inspect.Signature(parameters), self._name  # type: ignore[attr-defined]
        with init_scope():
            return Function(pruned, specs, False, False, False).get_concrete_function()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Takes a tensor for each input, by position or by the name of its operation."""
        given, names = _flat(args), [x.op.name for x in self.inputs]
        if len(given) > len(names) or sorted(kwargs) != sorted(names[len(given) :]):
            raise TypeError(
                f"`{self._name}` takes the tensors {names}, but was given {len(given)} by "
                f"position, and {sorted(kwargs)}."
            )
        given += [kwargs[name] for name in names[len(given) :]]
        for value, tensor in zip(given, self.inputs):
            if isinstance(value, Tensor) and value.dtype is not tensor.dtype:
                raise errors.invalid(f"`{self._name}` was given {value.dtype.name} for {tensor!r}.")
        return self._concrete(*given)

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> WrappedFunction:
        """Returns the function from some of the graph's tensors to others, with this one's state.

        An operation among the fetches is run, and gives None.
        """
        pruned = WrappedFunction(self.graph, self._resources, feeds, fetches, name or "pruned")
        for tensor, spec in zip(pruned.inputs, _flat(input_signature or ())):
            if isinstance(spec, TensorSpec) and not spec.is_compatible_with(tensor):
                raise ValueError(f"prune: {tensor!r} does not fit its signature, {spec}.")
        pruned._concrete  # noqa: B018 (a missing feed is an error now, and not of the call)
        return pruned

    @property
    def structured_input_signature(self) -> Any:
        return self._concrete.structured_input_signature

    def __getattr__(self, name: str) -> Any:
        """The rest is as for any concrete function, such as `variables`."""
        if name.startswith(("__", "_self_")) or name == "_concrete":
            raise AttributeError(name)
        return getattr(self._concrete, name)


def _flat(structure: Any) -> list[Any]:
    return nest.flatten(structure, expand_composites=True)


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Calls `fn` once in a new graph, with a placeholder for each spec in `signature`.

    The variables that it makes get their initial values at once. As in a session, an op runs only
    if a result depends on it.
    """
    graph, resources = Graph(), Resources()
    graph.building_function = True
    try:
        labels = list(inspect.signature(fn).bind(*signature).arguments)
    except TypeError as error:
        raise TypeError(f"wrap_function: `signature` does not fit the function: {error}.") from None
    with graph.as_default():
        labels += labels[-1:] * len(signature)
        arguments = [_placeholders(spec, label) for spec, label in zip(signature, labels)]
        results = nest.map_structure(_as_result, fn(*arguments))
    feeds = [x for x in _flat(arguments) if isinstance(x, Tensor)]
    _initialize(graph, resources)
    return WrappedFunction(graph, resources, feeds, results, name or "wrapped_function")


def _placeholders(specs: Any, label: str) -> Any:
    def make(spec: Any) -> Any:
        is_spec = isinstance(spec, TensorSpec)
        return placeholder(spec.dtype, spec.shape, spec.name or label) if is_spec else spec

    return nest.map_structure(make, specs, expand_composites=True)


def _as_result(value: Any) -> Any:
    is_kept = value is None or isinstance(value, (Operation, CompositeTensor))
    return value if is_kept else as_tensor(value)


def _initialize(graph: Graph, resources: Resources) -> None:
    """Runs the initializers, and gives each variable an eager twin that tapes can watch."""
    keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES
    found = [x for key in keys for x in graph.get_collection(key) if isinstance(x, GraphVariable)]
    found = [x for x in found if x._handle.op._built]  # the imported ones wait for a restore
    if not found:
        return
    with init_scope():
        feeds, handles = outside_handles(graph), [x.name for x in found]
        made = graph._program(resources).run(feeds, handles, [x.initializer.name for x in found])
    for variable, handle in zip(found, made):
        twin: Any = variable._with_handle(handle)
        del twin.graph
        resources.variables[id(handle)] = twin
