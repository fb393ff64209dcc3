"""A GraphDef with its library, from which any part can be run or traced."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tapeflow._core import errors
from tapeflow._core.dtypes import DType
from tapeflow._core.shapes import TensorShape
from tapeflow._core.specs import TensorSpec
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing import (  # noqa: F401 (they declare rules)
    calls,
    references,
    rules,
    schedule,
    sources,
    tensor_arrays,
)
from tapeflow._formats.importing.custom_gradients import SavedGradient
from tapeflow._formats.importing.functions import Definition
from tapeflow._formats.importing.nodes import Node, base_dtype, by_name, node_of, port_named
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.schedule import MOST_NESTING
from tapeflow._formats.importing.sharing import Resources, Unshared
from tapeflow._formats.importing.values import tensor_of
from tapeflow._function.function import Function
from tapeflow._protos.messages import Message

MOST_NODES = 5_000_000  # in one function, once its calls are inlined
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # before this version of graphs, [] meant an unknown shape
_FUNCTION_ATTRS = ("f", "then_branch", "else_branch", "cond", "body", "branches")


class Program:
    """Tensors are named like "x:0", and nodes like "x". Nothing is decoded until it is needed.

    Programs that are given the same `resources` share their variables and tables by name.
    `op_defs`, a MetaGraphDef's stripped op list, gives the defaults of attributes that we lack.
    """

    def __init__(
        self, graph_def: Message, resources: Resources | None = None, op_defs: Message = None
    ) -> None:
        self._graph_def, self._op_defs = graph_def, op_defs
        self.resources = resources or Resources()
        library = graph_def.library
        self.definitions = {proto.signature.name: proto for proto in library.function}
        self.paired_gradients = {x.function_name: x.gradient_func for x in library.gradient}
        self.gradients: dict[str, SavedGradient] = {}  # by `_gradient_op_type`
        self._decoded: dict[str, Definition] = {}

    @functools.cached_property
    def nodes(self) -> dict[str, Node]:
        return by_name(self._graph_def.node)

    def run(
        self, feeds: Mapping[str, Tensor], fetches: Sequence[str], targets: Sequence[str] = ()
    ) -> list[Tensor]:
        """Executes the ops that the fetches and targets need, eagerly or into the current trace.

        Any tensor may be fed. A reference variable is fetched as its value after the run.
        """
        fed = {port_named(name): tensor for name, tensor in feeds.items()}
        ports = list(map(port_named, fetches))
        self._require_ops("The graph", schedule.needed(self.nodes, fed, ports, targets).values())
        plan = schedule.plan(self.nodes, fed, ports, targets)
        return list(map(tensor_of, Scope(self, "", fed).run(plan)))

    def function(
        self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str] = ()
    ) -> Function:
        """Returns a `tf.function` from the feeds, by position, to a list of the fetches."""

        def pruned(*tensors: Tensor) -> list[Tensor]:
            return self.run(dict(zip(feeds, tensors, strict=True)), fetches, targets)

        return Function(pruned, None, jit_compile=False, reduce_retracing=True, autograph=False)

    def call(self, name: str, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Executes the ops of one of the library's functions, as `run` does the graph's."""
        self.require(name)
        return list(map(tensor_of, self.inline(name, arguments)))

    def require(self, name: str) -> None:
        """Raises NotFoundError, with all of their names, if a function needs ops that we lack."""
        self._require_ops(f"The function {name!r}", self.definition(name).needed.values())

    def without_sharing(self) -> Program:
        """Returns this program, with the ops that make resources treated like any others."""
        twin = copy.copy(self)
        twin.resources = Unshared()
        return twin

    def inline(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        """As `call`, from and to the values of edges, for a function whose ops were checked."""
        function = self.definition(name)
        if len(arguments) != len(function.parameters):
            raise errors.invalid(
                f"The function {name!r} takes {len(function.parameters)} tensors, "
                f"but is given {len(arguments)}."
            )
        return Scope(self, name, dict(zip(function.parameters, arguments))).run(function.plan)

    def definition(self, name: str) -> Definition:
        if name not in self._decoded:
            if name not in self.definitions:
                raise errors.NotFoundError(None, None, f"The graph has no function {name!r}.")
            self._decoded[name] = Definition(self.definitions[name], self.definitions)
        return self._decoded[name]

    def output_dtypes(self, node_def: Message) -> list[DType]:
        """Returns the dtypes of a NodeDef's outputs. A reference's is that of its value."""
        return self._output_dtypes(node_of(node_def))

    def _output_dtypes(self, node: Node) -> list[DType]:
        if node.op in self.definitions:
            return [base_dtype(x.type) for x in self.definitions[node.op].signature.output_arg]
        op_def = None if rules.is_known(node.op) else self._op_def(node.op)
        if op_def is None:
            return [dtype for types in rules.outputs_of(node).values() for dtype in types]
        # The outputs of an op that we lack can still be fed.
        found: list[DType] = []
        for arg in op_def.output_arg:
            dtype: Any = (
                base_dtype(arg.type) if arg.type else node.attr(arg.type_attr or arg.type_list_attr)
            )
            count = node.attr(arg.number_attr) if arg.number_attr else 1
            found += dtype if arg.type_list_attr else [dtype] * count
        return found

    def _op_def(self, op: str) -> Message:
        ops = () if self._op_defs is None else self._op_defs.op
        return next((op_def for op_def in ops if op_def.name == op), None)

    def spec(self, name: str) -> TensorSpec:
        """Returns a tensor's dtype, and its shape if it is a placeholder's. Raises KeyError."""
        port = port_named(name)
        node = self.nodes.get(port.node)
        types = [] if node is None else self._output_dtypes(node)
        if node is None or port.number >= len(types):
            raise KeyError(f"The graph has no tensor named {name!r}.")
        shape = self.declared_shape(node) if node.op.startswith("Placeholder") else None
        return TensorSpec(shape, types[port.number], port.node)

    def declared_shape(self, node: Node) -> TensorShape:
        """Returns the shape of a placeholder or variable."""
        shape = node.attr("shape", TensorShape(None))
        is_old = self._graph_def.versions.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS
        is_vague = node.op == "Variable" or (node.op == "Placeholder" and is_old)
        return TensorShape(None) if is_vague and shape.rank == 0 else shape

    @functools.cached_property
    def reshaped_variables(self) -> Collection[str]:
        """The reference variables to which some node may assign a value of another shape."""
        assignments = (node for node in self.nodes.values() if node.op == "Assign" and node.inputs)
        return {x.inputs[0].node for x in assignments if not x.attr("validate_shape", True)}

    @functools.cached_property
    def differentiates_arrays(self) -> bool:
        return any(node.op == "TensorArrayGradV3" for node in self.nodes.values())

    def default_of(self, op: str, attr: str) -> Message:
        """Returns the AttrValue that the file gives as an attribute's default, or None."""
        found = (x for x in getattr(self._op_def(op), "attr", ()) if x.name == attr)
        return next((x.default_value for x in found if x.HasField("default_value")), None)

    def lacking(self, nodes: Iterable[Node]) -> list[str]:
        """Returns the ops that we cannot run, among the nodes and in all that they call."""
        ops: set[str] = set()
        sizes: dict[str, tuple[int, int]] = {}

        def measure(nodes: Iterable[Node], callers: tuple[str, ...]) -> tuple[int, int]:
            """Returns the number of nodes after inlining, and how deep the calls go."""
            count = depth = 0
            for node in nodes:
                count += 1
                ops.add(node.op)
                for name in self._callees(node):
                    if name in callers:
                        message = f"The function {name!r} calls itself, which tapeflow cannot run."
                        raise errors.UnimplementedError(None, None, message)
                    if name not in sizes and len(callers) < MOST_NESTING:
                        sizes[name] = measure(
                            self.definition(name).needed.values(), (*callers, name)
                        )
                    inner_count, inner_depth = sizes.get(name, (0, MOST_NESTING))
                    count, depth = count + inner_count, max(depth, inner_depth + 1)
            if depth > MOST_NESTING or count > MOST_NODES:
                raise errors.invalid(
                    f"The graph is over a limit: calls may nest {MOST_NESTING} deep, and come to "
                    f"{MOST_NODES} nodes."
                )
            return count, depth

        measure(nodes, ())
        return sorted(op for op in ops if op not in self.definitions and not rules.is_known(op))

    def _callees(self, node: Node) -> list[str]:
        if node.op in self.definitions:
            return [node.op]
        if node.op not in rules.RULES:
            return []
        values = [node.attr(name) for name in _FUNCTION_ATTRS if name in node.attrs]
        return [name for value in values for name in (value if type(value) is tuple else [value])]

    def _require_ops(self, subject: str, nodes: Iterable[Node]) -> None:
        if lacking := self.lacking(nodes):
            message = f"{subject} needs ops that tapeflow does not run: {', '.join(lacking)}."
            if any(op in rules.CALLS_PYTHON for op in lacking):
                message += " A model is never allowed to call Python."
            raise errors.NotFoundError(None, None, message)
