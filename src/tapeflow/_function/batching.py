"""`tf.vectorized_map`: traces a function for one element, then runs each op for all at once."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from tapeflow._autodiff.closures import Closure, identity_n_op, spec_of
from tapeflow._core import dispatch, dtypes, errors, nest
from tapeflow._core.composite import CompositeTensor
from tapeflow._core.conversion import as_tensor
from tapeflow._core.op import Attrs
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import Target, executing_on, inside_function, thread
from tapeflow._core.tensor import Tensor, wrap
from tapeflow._function import (  # noqa: F401 (they fill `RULES`)
    batching_moves,
    batching_records,
    batching_rules,
    batching_text,
)
from tapeflow._function.autograph import converted
from tapeflow._function.batch_loops import looped
from tapeflow._function.batches import RULES, Batch, Call, NoRuleError, prefixed
from tapeflow._graph.graph import Graph, Node, SymbolicTensor
from tapeflow._graph.passes import has_effects, reexecute, replay
from tapeflow._ops import arithmetic, reductions, reshaping, sizes
from tapeflow._ops.indexed_slices import IndexedSlices

# Any other stateful op runs for each element, even if all give it the same inputs.
_IDEMPOTENT = frozenset(
    {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "CheckNumerics"}
)


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """Returns fn(elems[0]), fn(elems[1]), ... stacked, having run each op once for them all.

    `elems` may be a nest, in which a tensor of length one is shared by all elements. `fn` is
    traced as in a tf.function, and the elements must not depend on each other's side effects.
    Random ops draw anew for each element.

    An op that cannot take the whole batch runs in a loop, which is logged if `warn` is on. That is
    an error without `fallback_to_while_loop`, except for branches, loops and TensorArrays.
    """
    tensors = [as_tensor(leaf) for leaf in nest.flatten(elems)]
    size = _common_length(tensors)
    arguments = [_argument(tensor, size) for tensor in tensors]
    outer = thread.target if inside_function() else None
    batcher = Batcher(size, fallback_to_while_loop, warn, outer)
    function = converted(fn)
    return batcher.map(lambda inputs: function(nest.pack_sequence_as(elems, inputs)), arguments)


def _common_length(tensors: Sequence[Tensor]) -> sizes.Size:
    if not tensors:
        raise ValueError("vectorized_map: `elems` holds no tensor to map over.")
    if any(x.ndim == 0 for x in tensors):
        raise IndexError("vectorized_map: `elems` holds a scalar, which has no axis to map over.")
    lengths = [sizes.dims(x)[0] for x in tensors]
    known = {length for length in lengths if isinstance(length, int)} - {1}
    if len(known) > 1:
        raise errors.invalid(
            f"vectorized_map: the tensors of `elems` must have one length, or length 1, but have "
            f"the shapes {', '.join(str(x.shape) for x in tensors)}."
        )
    unknown: list[Any] = [length for length in lengths if isinstance(length, Tensor)]
    return known.pop() if known else functools.reduce(arithmetic.maximum, unknown or [1])


def _argument(tensor: Tensor, size: sizes.Size) -> Batch:
    length = tensor.shape[0]
    if length is None:  # it may turn out to be 1
        tensor = reshaping.broadcast_to(tensor, prefixed(size, sizes.dims(tensor)[1:]))
    elif isinstance(size, Tensor) or length != size:
        return Batch(tensor[0], False, size)
    return Batch(tensor, True, size)


def _pass_on_seeds(source: Any, heir: Any) -> None:
    """Random ops inside and outside the map are numbered together, or they would draw alike."""
    heir.seeds_drawn = source.seeds_drawn
    if hasattr(source, "seed"):
        heir.seed = source.seed


def _as_result(value: Any) -> Any:
    keeps_form = isinstance(value, CompositeTensor) and not isinstance(value, IndexedSlices)
    return value if value is None or keeps_form else as_tensor(value)


class Batcher:
    """Traces a function for one element, and runs its ops for a batch where this thread's ops go.

    The function may read the tensors of `outer`: a graph, or the batcher of an earlier function.
    """

    def __init__(
        self, size: sizes.Size, may_loop: bool, warn: bool, outer: Target | Batcher | None
    ) -> None:
        self._size, self._may_loop, self._warn = size, may_loop, warn
        self._parent: Batcher | None = outer if isinstance(outer, Batcher) else None
        around = outer._graph if isinstance(outer, Batcher) else outer
        self._graph: Graph = Graph("vectorized_map", around)
        self._values: dict[int, Batch] = {}  # by the id of a tensor that the graph keeps alive
        self._used: set[int] = set()
        self._looped: set[str] = set()

    def map(self, function: Callable[[Sequence[Tensor]], Any], arguments: Sequence[Batch]) -> Any:
        """Returns the function's results for all elements, stacked."""
        inputs = [self._graph.placeholder(x.tensor.dtype, x.shape._dims) for x in arguments]
        self._values.update(zip(map(id, inputs), arguments))
        results = self._trace(function, inputs)
        parts = nest.flatten(results, expand_composites=True)
        kept = [part for part in parts if part is not None]
        if self._has_list_per_element():
            found = iter(self._loop_over_all(arguments, kept))
        else:
            self._run(kept)
            found = (self._lookup(part).stacked for part in kept)
        flat = [None if part is None else next(found) for part in parts]
        return nest.pack_sequence_as(results, flat, expand_composites=True)

    def _trace(self, function: Callable[[Sequence[Tensor]], Any], inputs: Sequence[Tensor]) -> Any:
        graph, target = self._graph, thread.target
        if isinstance(target, Graph):
            _pass_on_seeds(target, graph)
        with executing_on(graph):
            results = nest.map_structure(_as_result, function(inputs))
        if isinstance(target, Graph):
            _pass_on_seeds(graph, target)
        for variable in graph.read_variables.values():
            variable._handle_to_read()
        if target is not None:
            for variable in graph.new_variables:
                target.created(variable)
        return results

    def _has_list_per_element(self) -> bool:
        """Says whether the elements differ in a tensor list, which has no stacked form."""
        graph = self._graph
        sources = [*graph.inputs, *graph.captures.values()]
        varying = {id(x) for x in sources if self._lookup(x).is_stacked}
        for node in graph.nodes:
            if any(id(x) in varying and x.dtype is dtypes.variant for x in node.inputs):
                return True
            if _differs_each_time(node) or not varying.isdisjoint(map(id, node.inputs)):
                varying.update(map(id, node.outputs))
        return False

    def _loop_over_all(self, arguments: Sequence[Batch], kept: Sequence[Tensor]) -> list[Tensor]:
        self._warn_of_loop("its function", "vectorized_map: each element has a list of its own")
        body = self._graph.body(kept)

        def element(index: Any, inputs: list[Tensor]) -> list[Tensor]:
            return replay(body, inputs, functools.partial(self._one_element, index, self._parent))

        stacks = looped(element, arguments, self._size, kept)
        return [batch.tensor for batch in map(self._as_batch, stacks, kept)]

    @staticmethod
    def _one_element(index: Any, owner: Batcher | None, tensor: Tensor) -> Tensor:
        if owner is None:
            return tensor
        batch = owner._lookup(tensor)
        return batch.tensor[index] if batch.is_stacked else batch.tensor

    def _run(self, kept: Sequence[Tensor]) -> None:
        nodes = self._graph.nodes
        last_uses = {id(x): node for node in nodes for x in (*node.outputs, *node.inputs)}
        for tensor in kept:
            last_uses.pop(id(tensor), None)
        self._used = {id(x) for node in nodes for x in node.inputs} | set(map(id, kept))
        if any(node.op is identity_n_op or node.op.replay_rule for node in nodes):
            last_uses.clear()  # a custom gradient may yet read any value
        for node in nodes:
            call = Call(node.op, node.attrs, self._size, node.inputs, node.outputs)
            inputs = list(map(self._lookup, node.inputs))
            if node.op.replay_rule is None:
                results = self._execute(call, inputs)
            else:
                results = self._execute_control_flow(node, inputs)
            self._values.update(zip(map(id, node.outputs), results))
            for tensor in (*node.inputs, *node.outputs):
                if last_uses.get(id(tensor)) is node:
                    self._values.pop(id(tensor), None)

    def _lookup(self, tensor: Any) -> Batch:
        if id(tensor) in self._values:
            return self._values[id(tensor)]
        if getattr(tensor, "_home", None) is not self._graph:
            parent = self._parent
            return Batch(tensor, False, self._size) if parent is None else parent._lookup(tensor)
        if tensor._captured is not None:
            return self._lookup(tensor._captured)
        literal, target = wrap(tensor._value, tensor.dtype), thread.target
        return Batch(literal if target is None else target.constant(literal), False, self._size)

    def _execute(self, call: Call, inputs: list[Batch]) -> list[Batch]:
        op = call.op
        if op is identity_n_op:
            return self._mark(call.attrs, inputs)
        if not any(x.is_stacked for x in inputs) and (not op.stateful or op.name in _IDEMPOTENT):
            outputs = dispatch.execute(op, [x.tensor for x in inputs], call.attrs)
            return list(map(call.sharing, outputs))
        rule = batching_rules.broadcasting if op.elementwise else RULES.get(op.name)
        results = None
        if rule is not None:
            with contextlib.suppress(NoRuleError):
                results = rule(call, *op.schema.group(inputs))
                results = [results] if op.schema.single else results
        if results is None:
            results = self._loop(call, inputs)
        return list(map(self._as_batch, results, call.traced_outputs))

    def _execute_control_flow(self, node: Node, inputs: list[Batch]) -> list[Any]:
        def element(index: Any, own: list[Tensor]) -> Sequence[Tensor]:
            outside = functools.partial(self._one_element, index, self)
            return reexecute(node.op, own, node.attrs, outside)

        if not any(x.is_stacked for x in inputs) and not _differs_each_time(node):
            return [Batch(y, False, self._size) for y in element(0, [x.tensor for x in inputs])]
        name = node.op.name
        self._warn_of_loop(name, f"vectorized_map: {name} may take another way for each element")
        # A loop passes its captures through, and some of those cannot be stacked.
        used = [id(y) in self._used for y in node.outputs]
        like = list(compress(node.outputs, used))
        stacks = looped(lambda *x: list(compress(element(*x), used)), inputs, self._size, like)
        found = map(self._as_batch, stacks, like)
        return [next(found) if flag else None for flag in used]

    def _as_batch(self, result: Tensor | Batch, traced: Tensor) -> Batch:
        if isinstance(result, Batch):
            return result
        if isinstance(result, SymbolicTensor):
            length = self._size if isinstance(self._size, int) else None
            result.set_shape(TensorShape([length]).concatenate(traced.shape))
        return Batch(result, True, self._size)

    def _mark(self, closures: Attrs, inputs: list[Batch]) -> list[Batch]:
        """Runs IdentityN. Custom derivatives apply to each element alone: they may be nonlinear."""
        count = len(closures["backward"].specs) if closures else 0
        results = [Batch(x.stacked, True, self._size) for x in inputs[:count]]
        arguments = inputs[count:]
        ends = {"backward": (results, arguments), "forward": (arguments, results)}
        attrs = {name: self._batched(closure, *ends[name]) for name, closure in closures.items()}
        marked = [*results, *arguments]
        outputs = dispatch.execute(identity_n_op, [x.tensor for x in marked], attrs)
        return [x._replace(tensor=output) for x, output in zip(marked, outputs)]

    def _batched(self, closure: Closure, given: list[Batch], wanted: list[Batch]) -> Closure:
        """Returns a closure that maps one from the derivatives of `given` to those of `wanted`."""

        def function(derivatives: Sequence[Tensor]) -> list[Any]:
            batcher = Batcher(self._size, self._may_loop, self._warn, self)
            arguments = [x._replace(tensor=tensor) for x, tensor in zip(given, derivatives)]
            return [
                found if found is None or x.is_stacked else reductions.reduce_sum(found, 0)
                for found, x in zip(batcher.map(closure.function, arguments), wanted)
            ]

        return Closure(function, [spec_of(x.tensor) for x in given], closure.origin)

    def _loop(self, call: Call, inputs: list[Batch]) -> list[Tensor]:
        name = call.op.name
        varying = [
            f"`{arg.name}`"
            for arg, value in zip(call.op.schema.inputs, call.op.schema.group(inputs))
            if any(x.is_stacked for x in (value if arg.is_list else [value]))
        ]
        problem = f"vectorized_map: {name} cannot run for a whole batch at once"
        problem += f" (the elements differ in {' and '.join(varying)})" if varying else ""
        if not self._may_loop:
            raise ValueError(f"{problem}, and `fallback_to_while_loop` is off.")
        self._warn_of_loop(name, problem)
        return looped(
            lambda _, own: dispatch.execute(call.op, own, call.attrs),
            inputs,
            self._size,
            call.traced_outputs,
        )

    def _warn_of_loop(self, subject: str, problem: str) -> None:
        if self._warn and subject not in self._looped:
            from tapeflow._core import logs

            self._looped.add(subject)
            logs.warning("%s, so it runs in a loop.", problem)


def _differs_each_time(node: Node) -> bool:
    """Says whether a node has to run for each element, even if all give it the same inputs."""
    if node.op.replay_rule is None:
        return node.op.stateful and node.op.name not in _IDEMPOTENT
    return has_effects(node)
