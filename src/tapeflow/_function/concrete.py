"""One trace of a Python function."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow import _graph
from tapeflow._core import dtypes, names, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.outline import Outline
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import graph_in_hand, inside_function, thread, tracing_into
from tapeflow._core.tensor import Dims, Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._function import descriptions
from tapeflow._function.call import GraphFunction
from tapeflow._function.signature import Arguments, conform, fits, replace_leaves
from tapeflow._graph.operations import FunctionGraph
from tapeflow._ops.variables import Variable

_PLAIN = (TensorSpec, bool, int, float, complex, str, bytes, dtypes.DType, TensorShape)
_numbers = itertools.count()


class ConcreteFunction(Trackable):
    """A graph, with the structure of the arguments that it takes and the results that it gives."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        bound: inspect.BoundArguments,
        shapes: tuple[Dims, ...],
        jit_compile: bool,
    ) -> None:
        """Traces `function` on arguments like `bound`, whose tensors are given these shapes."""
        self.graph = graph = FunctionGraph(name, thread.target if inside_function() else None)
        self._signature, self._shapes, self._number = bound.signature, shapes, next(_numbers)
        self._is_general = any(dims is None or None in dims for dims in shapes)
        parameters = {name: Arguments(value) for name, value in bound.arguments.items()}
        self._keys = {name: arguments.key for name, arguments in parameters.items()}
        self._optional = {name for name, arguments in parameters.items() if not arguments.leaves}
        symbolic = inspect.BoundArguments(bound.signature, {})
        for name, value in bound.arguments.items():
            symbolic.arguments[name] = self._placeholders(name, value, parameters[name])
        self._specs = nest.map_structure(_spec_of, symbolic.arguments)
        with tracing_into(graph), names.name_scope(""):
            _drop_trailing_defaults(symbolic)
            results = function(*symbolic.args, **symbolic.kwargs)
            self.structured_outputs = nest.map_structure(self._as_output, results)
        self._parts = nest.flatten(self.structured_outputs, expand_composites=True)
        self._is_flat = type(self.structured_outputs) in (tuple, list) and all(
            isinstance(item, Tensor) for item in self.structured_outputs
        )
        body = graph.body([part for part in self._parts if part is not None])
        graph.outputs, graph.structured_outputs = list(body.outputs), self.structured_outputs
        graph.examples.clear()
        self._function = GraphFunction(body, list(graph.captures.values()), jit_compile)

    def _placeholders(self, name: str, value: Any, arguments: Arguments) -> Any:
        graph, leaves = self.graph, iter(arguments.leaves)

        def placeholder(_: Any) -> Any:
            leaf = next(leaves)
            example = leaf.handle if isinstance(leaf, Variable) else leaf
            label = (isinstance(leaf, TensorSpec) and leaf.name) or name
            dims = self._shapes[len(graph.inputs)]
            if isinstance(leaf, TensorSpec):
                return graph.placeholder_for(Outline(leaf.dtype, dims), label)
            tensor = graph.placeholder_like(example, label)
            tensor._dims, graph.examples[id(tensor)] = dims, example
            return leaf._with_handle(tensor) if isinstance(leaf, Variable) else tensor

        return replace_leaves(value, placeholder) if arguments.leaves else value

    def _as_output(self, value: Any) -> Any:
        if value is None or isinstance(value, CompositeTensor):
            return value
        try:
            return self.graph.capture(as_tensor(value))
        except ValueError:
            if isinstance(value, (Tensor, np.ndarray)):
                raise
            raise TypeError(
                f"`{self.graph.name}` returned a {type(value).__name__}, but a tf.function can "
                "return only tensors, values that convert to tensors, None, and nests of those."
            ) from None

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with a spec in place of each tensor."""
        bound = inspect.BoundArguments(self._signature, self._specs)
        return bound.args, bound.kwargs

    @property
    def name(self) -> bytes:
        return f"__inference_{self.graph.name}_{self._number}".encode()

    @property
    def function_def(self) -> Any:
        """The FunctionDef, which takes `inputs`."""
        return _graph.exporter().function_def(self)

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's tensors for the arguments, and then for `captured_inputs`."""
        return [*self.graph.inputs, *self.graph.captures.values()]

    @property
    def captured_inputs(self) -> list[Any]:
        """The tensors from outside that the graph reads, with variables' handles among them."""
        return [inner._captured for inner in self.graph.captures.values()]

    @property
    def outputs(self) -> list[Tensor]:
        return list(self.graph.outputs)

    @property
    def output_shapes(self) -> Any:
        unknown = TensorShape(None)
        return nest.map_structure(lambda y: getattr(y, "shape", unknown), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda y: getattr(y, "dtype", None), self.structured_outputs)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.graph.variables

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return self.graph.trainable_variables

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """Describes the parameters and results, and if `verbose`, the captures too."""

        def unless_implied(name: str, spec: Any) -> Any:
            is_implied = isinstance(spec, TensorSpec) and spec.name == name
            return TensorSpec(spec.shape, spec.dtype) if is_implied else spec

        specs = {
            name: nest.map_structure(functools.partial(unless_implied, name), spec)
            for name, spec in self._specs.items()
        }
        parts = self._signature, specs, self.structured_outputs
        if verbose:
            return descriptions.long(*parts, self.captured_inputs)
        return descriptions.short(*parts)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the graph. Arguments that held no tensors when it was traced may be left out.

        It also takes a tensor for each of the graph's inputs, in their order or by their names.
        """
        try:
            tensors = self._structured_arguments(args, kwargs)
        except TypeError:
            flat = self._flat_arguments(args, kwargs)
            if flat is None:
                raise
            tensors = flat
        return self._call_flat(tensors)

    def _flat_arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor] | None:
        specs = list(map(_spec_of, self.graph.inputs))
        names = [spec.name for spec in specs[len(args) :]]
        if len(args) > len(specs) or sorted(names) != sorted(kwargs):
            return None
        if any(spec.dtype is dtypes.resource for spec in specs):
            return None
        tensors = [*args, *(kwargs[name] for name in names)]
        fit = (isinstance(x, Tensor) and s.is_compatible_with(x) for x, s in zip(tensors, specs))
        return tensors if all(fit) else None

    def _structured_arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
        given = self._signature.bind_partial(*args, **kwargs).arguments
        tensors: list[Tensor] = []
        for name, key in self._keys.items():
            where = f"The argument `{name}` of `{self.graph.name}`"
            if name in given:
                arguments = Arguments(conform(given[name], self._specs[name], where))
                if arguments.key != key:
                    raise TypeError(
                        f"{where} is {given[name]!r}, unlike the one it was traced for."
                    )
                tensors += arguments.tensors()
            elif name not in self._optional:
                raise TypeError(f"{where} is missing.")
        return tensors

    def _accepts(self, shapes: tuple[Dims, ...]) -> bool:
        return self._is_general and fits(shapes, self._shapes)

    def _call_flat(self, tensors: Sequence[Tensor]) -> Any:
        if thread.recorders or thread.target is not None:
            for variable in self.graph.read_variables.values():
                variable._handle_to_read()
            if (graph := graph_in_hand()) and self.graph.outputs:
                return self._pack(graph.called(lambda: self._function(tensors)))
        return self._pack(self._function(tensors))

    def _pack(self, outputs: Sequence[Tensor]) -> Any:
        structure = self.structured_outputs
        if structure is None or isinstance(structure, Tensor):
            return outputs[0] if outputs else None
        if self._is_flat:
            return type(structure)(outputs)
        results = iter(outputs)
        flat = [None if part is None else next(results) for part in self._parts]
        return nest.pack_sequence_as(structure, flat, expand_composites=True)

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(False)} at 0x{id(self):X}>"


def _drop_trailing_defaults(bound: inspect.BoundArguments) -> None:
    """A wrapper or builtin may show defaults in its signature that it cannot be given."""
    for name, value in reversed(list(bound.arguments.items())):
        parameter = bound.signature.parameters[name]
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if value if is_variadic else value is not parameter.default:
            break
        del bound.arguments[name]


class UnknownArgument:
    """Stands in a signature for an object, or for a variable, of which it keeps the spec."""

    def __init__(self, value: Any) -> None:
        self._kind, is_variable = type(value).__name__, isinstance(value, Variable)
        self.held = TensorSpec(value.shape, value.dtype) if is_variable else None
        self.trainable = is_variable and value.trainable

    def __repr__(self) -> str:
        return f"<{self._kind}>"


def _spec_of(value: Any) -> Any:
    """Describes an argument without keeping the caller's objects alive."""
    if isinstance(value, Tensor):
        return TensorSpec(value.shape, value.dtype, value.name.removesuffix(":0"))  # type: ignore[attr-defined]
    if isinstance(value, CompositeTensor):
        return value._type_spec
    return value if value is None or isinstance(value, _PLAIN) else UnknownArgument(value)
