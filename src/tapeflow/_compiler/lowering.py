"""The target that turns ops into the compiler's graph, through their lowerings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tapeflow._compiler import control, ir, list_lowering, products
from tapeflow._compiler.builder import Builder
from tapeflow._compiler.emit import NATIVE_OPS
from tapeflow._compiler.host import Host
from tapeflow._compiler.ir import Ref
from tapeflow._compiler.layout import layout_of
from tapeflow._compiler.values import COMPILED_DTYPES, Lowered, is_compilable, lowered_like
from tapeflow._core import dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.dtypes import DType
from tapeflow._core.kernels import run_kernel
from tapeflow._core.op import Attrs, NoLoweringError, Op
from tapeflow._core.outline import Outline, outline_of
from tapeflow._core.state import Target, executing_on, thread
from tapeflow._core.static import broadcast_dims, fixed_shape
from tapeflow._core.tensor import Array, EagerTensor, Tensor, wrap
from tapeflow._graph.graph import Body
from tapeflow._graph.inference import SMALL
from tapeflow._ops import checks, lists, primitives, resources

# Fused code would spend hours on a tensor that could never be allocated. NumPy refuses it at once.
_MOST_ELEMENTS = 1 << 36


class Lowering(Target):
    """Lowers a run of ops. A variable is a value on entry and, if assigned, another on exit."""

    symbolic = True

    def __init__(self, host: Host) -> None:
        self.host, self.builder = host, Builder()
        self.constants: dict[ir.Node, Array] = {}
        self.variables: dict[Any, ir.Source] = {}  # by cell, or by the id of a handle argument
        self.assigned: dict[Any, Ref] = {}
        self.checks: list[Ref] = []  # computed for their faults, though nothing reads them
        self._constant_refs: dict[Any, Ref] = {}

    def nested(self) -> Lowering:
        """Returns the lowering of a block within this one."""
        inner = Lowering(self.host)
        inner.constants, inner._constant_refs = self.constants, self._constant_refs
        return inner

    def routine(self) -> ir.Routine:
        updates: dict[ir.Node, Ref] = {self.variables[key]: x for key, x in self.assigned.items()}
        return ir.Routine(self.builder, updates, self.checks, {})

    loop, branch = control.loop, control.branch

    @staticmethod
    def function_of(body: Body) -> control.Function:
        """Returns a function that lowers a specialised block, for `loop` or `branch`."""

        def function(*arguments: Any) -> list[Tensor]:
            lowering: Any = thread.target
            values = dict(zip(map(id, body.inputs), arguments, strict=True))

            def lookup(x: Any) -> Any:
                is_known = x._value is not None and x.dtype is not dtypes.variant
                return lowering.argument(x) if is_known else values[id(x)]

            for op, inputs, attrs, outputs in body.nodes:
                if not is_lowerable(outputs):
                    raise NoLoweringError
                results = lowering.execute(op, list(map(lookup, inputs)), attrs)
                values.update(zip(map(id, outputs), adopted(results, outputs)))
            return list(map(lookup, body.outputs))

        return function

    @staticmethod
    def relabelled(items: Lowered, outline: Outline) -> Lowered:
        if items.elements is None:
            raise NoLoweringError
        return lowered_like(outline, items.elements)

    def argument(self, like: Tensor) -> Lowered:
        """Returns the stand-in for a tensor that is given to the compiled code."""
        ref = None
        if like._value is None and like.dtype in COMPILED_DTYPES:
            size = math.prod(fixed_shape(like))
            source = self.builder.add(ir.Source(like.dtype, size))
            ref = source.whole if size else self.builder.literal(0, like.dtype, 0)
        tensor = Lowered(like.dtype, like._dims, ref, like._value)
        tensor._partial = getattr(like, "_partial", None)
        if like.dtype is dtypes.resource:
            tensor._held = held_spec(like)
        elif like.dtype is dtypes.variant:
            tensor._held = outline_of(like)
            if like._value is None and is_compilable(tensor._held):
                tensor.elements = self.builder.add(ir.Source(dtypes.int64, 1)).whole
        return tensor

    def try_execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor] | None:
        """Lowers an op, or returns None and leaves no mark if it must run on NumPy."""
        assigned, checked = self.assigned.copy() if op.stateful else self.assigned, len(self.checks)
        try:
            with executing_on(self):
                return self.execute(op, inputs, attrs)
        except NoLoweringError:
            self.assigned = assigned
            del self.checks[checked:]
            return None

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        own = [x if type(x) is Lowered else self.argument(x) for x in inputs]
        arguments, types = op.schema.group(own), op.output_dtypes(own, attrs)
        if op is resources.read_op or op is resources.assign_op:
            return self._access(*own)
        if op is checks.assert_op:
            return self._assert(own[0])
        if op in list_lowering.KERNELS:
            return [list_lowering.lower(self, op, own, attrs)]
        if op.lowering_rule is not None and (
            op.replay_rule or op in (lists.add_op, lists.add_item_op)
        ):
            results = op.lowering_rule(*arguments, **attrs)
            return [results] if op.schema.single else results
        if not op.stateful and (known := self._known_results(op, own, attrs, types)):
            return known
        if any(dtype not in COMPILED_DTYPES for dtype in types) or any(
            x.dtype not in COMPILED_DTYPES and x.dtype is not dtypes.resource for x in own
        ):
            raise NoLoweringError
        if op.lowering_rule is not None:
            results = op.lowering_rule(*arguments, **attrs)
            if results is not NotImplemented:
                return [results] if op.schema.single else list(results or ())
        if op.name in NATIVE_OPS:
            return [self._map(op, own, types[0])]
        if op in _PRIMITIVES:
            dims = op.shape_rule(*arguments, **attrs)
            return [Lowered(types[0], dims, _PRIMITIVES[op](self, *arguments, **attrs))]
        raise NoLoweringError

    def _known_results(
        self, op: Op, inputs: list[Lowered], attrs: Attrs, types: list[DType]
    ) -> list[Any] | None:
        """Returns the results if no code is needed: they are empty, or follow from constants."""
        arguments = op.schema.group(inputs)
        if op.value_rule is not None:
            value = op.value_rule(*arguments, **attrs)
            if value is not None and all(item is not None for item in value.flat):
                return [self.constant(wrap(value.astype(types[0]._numpy), types[0]))]
        constant = all(x._value is not None and x._value.size <= SMALL for x in inputs)
        if not constant and not any(0 in x._dims for x in inputs) and op is not primitives.view:
            return None
        shapes = op.shape_rule(*arguments, **attrs)
        shapes = [shapes] if op.schema.single else shapes
        if any(shape is None or None in tuple(shape) for shape in shapes):
            raise NoLoweringError
        largest = max(map(math.prod, shapes))
        if largest == 0:
            empty = [np.empty(tuple(shape), t._numpy) for shape, t in zip(shapes, types)]
            return list(map(self.constant, map(wrap, empty, types)))
        if not constant or largest > SMALL or op is primitives.iota:
            return None
        try:
            results = run_kernel(op, [wrap(x._value, x.dtype) for x in inputs], attrs)  # type: ignore[arg-type]
        except errors.OpError:
            raise NoLoweringError from None
        return list(map(self.constant, results))

    def constant(self, value: EagerTensor) -> Lowered:
        return self.argument(value)

    def copy_out(self, tensor: Tensor) -> NoReturn:
        raise NoLoweringError

    def ref(self, tensor: Lowered) -> Ref:
        if tensor.elements is None:
            value = tensor._value
            assert value is not None
            # Equal small constants are one. A large one is known by its array, which is kept.
            key = (tensor.dtype, value.tobytes()) if value.size <= SMALL else id(value)
            if key not in self._constant_refs:
                self._constant_refs[key] = self._constant_ref(value, tensor.dtype)
            tensor.elements = self._constant_refs[key]
        return tensor.elements

    def _constant_ref(self, value: Array, dtype: DType) -> Ref:
        if value.size <= SMALL:
            first = value.ravel()[:1]
            if first.tobytes() * value.size == value.tobytes():
                return self.builder.literal(first[0] if value.size else 0, dtype, value.size)
        source = self.builder.add(ir.Source(dtype, value.size))
        self.constants[source] = value
        return source.whole

    def current(self, key: Any, dtype: DType, size: int) -> Ref:
        """Returns a variable's value at this point."""
        if key not in self.variables:
            self.variables[key] = self.builder.add(ir.Source(dtype, size))
        return self.assigned.get(key, self.variables[key].whole)

    def _access(self, handle: Lowered, value: Lowered | None = None) -> list[Tensor]:
        """Reads a variable, or assigns `value` to it."""
        dtype, shape = handle._held.dtype, handle._held.shape
        if dtype not in COMPILED_DTYPES or not (size := shape.num_elements()):
            raise NoLoweringError
        key = id(handle) if handle._value is None else handle._value.item()
        current = self.current(key, dtype, size)
        if value is None:
            return [Lowered(dtype, shape, current)]
        if value.shape != shape or value.dtype is not dtype:
            raise NoLoweringError
        self.assigned[key] = self.ref(value)
        return []

    def _assert(self, condition: Lowered) -> list[Tensor]:
        """The data to be shown is never computed here: after a fault, the NumPy kernels do that."""
        if condition._value is None or not condition._value:
            checked = self._map(primitives.checked, [condition, condition], dtypes.bool)
            self.checks.append(self.ref(checked))
        return []

    def _map(self, op: Op, inputs: list[Lowered], dtype: DType) -> Lowered:
        if op.name == "Bitcast" and inputs[0].dtype.size != dtype.size:
            raise NoLoweringError
        if op.name == "Pow" and not dtype.is_floating:
            raise NoLoweringError
        dims: Any = broadcast_dims(op.name, *(x._dims for x in inputs))
        refs = [self.ref(x if x._dims == dims else self._broadcast(x, dims)) for x in inputs]
        if op.name == "Cast" and inputs[0].dtype is dtype:
            return Lowered(dtype, dims, refs[0])
        return Lowered(dtype, dims, self.builder.map(op.name, dtype, refs))

    def _broadcast(self, x: Lowered, dims: tuple[int, ...]) -> Lowered:
        own = (1,) * (len(dims) - len(x._dims)) + x._dims
        strides = [stride * (size > 1) for size, stride in zip(own, primitives.strides_of(own))]
        return Lowered(x.dtype, dims, self._view(x, shape=dims, strides=strides, offset=0))

    def _view(self, x: Lowered, *, shape: Any, strides: Any, offset: int) -> Ref:
        primitives.check_reach(math.prod(x._dims), shape, strides, offset)
        return self.builder.view(self.ref(x), layout_of(zip(shape, strides), offset))

    def _iota(self, *, size: int, dtype: DType) -> Ref:
        return self.builder.iota(size, dtype)

    def _reduce(self, x: Lowered, *, combiner: str, axes: Any) -> Ref:
        return self.builder.reduce(self.ref(x), combiner, x._dims, axes)

    def _contract(self, a: Lowered, b: Lowered, *, summed: int) -> Ref:
        return products.contract(self.builder, self.host, self.ref(a), self.ref(b), a._dims, summed)

    def _scan(self, x: Lowered, *, combiner: str, axis: int) -> Ref:
        return self.builder.scan(
            self.ref(x), combiner, x._dims[axis], math.prod(x._dims[axis + 1 :])
        )

    def _concat(self, values: list[Lowered], *, axis: int) -> Ref:
        return self.builder.concat(list(map(self.ref, values)), math.prod(values[0]._dims[:axis]))

    def _embed(self, x: Lowered, fill: Lowered, *, shape: Any, begin: Any, steps: Any) -> Ref:
        spans = [
            range(start, start + size * step, step) if size > 1 else range(start, start + size)
            for start, size, step in zip(begin, x._dims, steps)
        ]
        assert 0 in x._dims or all(span[-1] < size for span, size in zip(spans, shape))
        return self.builder.embed(self.ref(x), self.ref(fill), shape, spans)

    def _take(self, table: Lowered, rows: Lowered) -> Ref:
        return self.builder.take(self.ref(table), self.ref(rows), *table._dims)

    def _scatter(self, table: Lowered, rows: Lowered, updates: Lowered, *, combiner: str) -> Ref:
        refs = self.ref(table), self.ref(rows), self.ref(updates)
        return self.builder.scatter(*refs, combiner, table._dims[1])


def has_lowering(op: Op) -> bool:
    """Says whether `Lowering.execute` takes this op, at least for some inputs."""
    built_in = (resources.read_op, resources.assign_op, checks.assert_op, *list_lowering.KERNELS)
    return op.lowering_rule is not None or op.name in NATIVE_OPS or op in built_in


def is_lowerable(outputs: Sequence[Tensor]) -> bool:
    counts = [tensor.shape.num_elements() for tensor in outputs]
    return all(count is not None and count <= _MOST_ELEMENTS for count in counts)


def adopted(results: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Lowered]:
    """Returns a node's lowered results, having told them what the graph knows of their values."""
    for result, tensor in zip(results, outputs, strict=True):
        assert (result.dtype, result._dims) == (tensor.dtype, tensor._dims), tensor
        result._partial = tensor._partial
    return results


_PRIMITIVES: dict[Op, Any] = {
    primitives.view: Lowering._view,
    primitives.iota: Lowering._iota,
    primitives.reduce: Lowering._reduce,
    primitives.scan: Lowering._scan,
    primitives.contract: Lowering._contract,
    primitives.concat: Lowering._concat,
    primitives.embed: Lowering._embed,
    primitives.take: Lowering._take,
    primitives.scatter: Lowering._scatter,
}
