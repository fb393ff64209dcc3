"""A run of lowered ops as one native call."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapeflow._compiler import list_lowering, machine_code, memory
from tapeflow._compiler.frame import ENTRY
from tapeflow._compiler.fusion import SCRATCH_BYTES
from tapeflow._compiler.heap import Heap, copied_out
from tapeflow._compiler.ir import Node
from tapeflow._compiler.kernels import freeing_kernel
from tapeflow._compiler.list_kernels import HEAP
from tapeflow._compiler.lowering import Lowering
from tapeflow._compiler.plan import Plan, Step
from tapeflow._compiler.runtime import runtime
from tapeflow._compiler.runtime_text import FIRST_STEP, MOST_BUFFERS, STEP_WORDS
from tapeflow._compiler.spares import allocators, spares_for
from tapeflow._compiler.values import Lowered
from tapeflow._core import errors
from tapeflow._core.cell import Cell, aligned_copy, aligned_empty
from tapeflow._core.dtypes import variant
from tapeflow._core.tensor import Array, EagerTensor, wrap
from tapeflow._graph.executor import Runner

_BYTE = np.dtype(np.uint8)
_WORK_PER_STEP = 30
_acquire, _release = (getattr(type(threading.RLock()), name) for name in ("acquire", "release"))


class Program:
    """Planned when it is made, and callable after `load`.

    A call's arrays are, in order: the arena, constants, arguments, results, lists and variables.
    """

    def __init__(
        self,
        lowering: Lowering,
        inputs: Sequence[Lowered],
        outputs: Sequence[Lowered],
        fallback: Runner,
    ) -> None:
        """`fallback` computes the same on NumPy. After a fault, it raises the right error."""
        self._host, self._fallback = lowering.host, fallback
        computed = {id(y): y for y in outputs if y._value is None and 0 not in y._dims}
        refs = [
            list_lowering.handed_over(lowering, y) if y.dtype is variant else lowering.ref(y)
            for y in computed.values()
        ]
        plan = Plan(lowering.routine(), refs, self._host)
        self._steps = plan.steps
        self._kernels = [step.kernel for step in plan.steps if step.kernel is not None]
        used = {node for step in plan.steps for node in step.nodes}

        constants = {node: array for node, array in lowering.constants.items() if node in used}
        self._constants = [_aligned(array) for array in constants.values()]
        sources = {x.elements.node: i for i, x in enumerate(inputs) if x.elements is not None}
        given = {node: index for node, index in sources.items() if node in used}
        lists = {node: index for node, index in given.items() if inputs[index].dtype is variant}
        arguments = {node: index for node, index in given.items() if node not in lists}
        self._arguments = [(index, inputs[index]._dims) for index in arguments.values()]
        self._lists_in = [(index, inputs[index]._held) for index in lists.values()]

        self._allocators = allocators(
            [(y._dims, ref.node.dtype._numpy) for y, ref in zip(computed.values(), refs)]
        )
        self._lists_out = [
            (i, y._held) for i, y in enumerate(computed.values()) if y.dtype is variant
        ]
        self._has_lists = HEAP in used or bool(lists)
        slots = {key: slot for slot, key in enumerate(computed)}
        self._outputs = [(slots.get(id(y)), _known_array(y), y.dtype) for y in outputs]

        # A variable is a cell, or the index of the argument that points to one.
        variables = {node: key for key, node in lowering.variables.items() if node in used}
        handles = {id(x): index for index, x in enumerate(inputs)}
        self._variables: list[Any] = [handles.get(key, key) for key in variables.values()]
        self._written = [node in plan.updated for node in variables]
        self._all_variables = [handles.get(key, key) for key in lowering.variables]
        self._takes_handles = any(type(key) is int for key in self._all_variables)
        self._lock_order = [] if self._takes_handles else sorted(self._variables, key=id)

        heap = [HEAP, *lists] if self._has_lists else []
        self._nodes = [*constants, *arguments, *plan.results, *heap, *variables]

    def kernels_to_compile(self, trust_cache: bool) -> int:
        texts = {kernel.text for kernel in self._kernels}
        return sum(not (trust_cache and machine_code.is_compiled(t, self._host)) for t in texts)

    def load(self) -> None:
        """Compiles what the cache lacks, and writes the table of steps."""
        self._runtime = runtime()
        self._libraries: dict[str, machine_code.Library] = {}
        scratch = max((kernel.scratch_bytes for kernel in self._kernels), default=0)
        assert scratch <= SCRATCH_BYTES
        places = {node: (index, 0) for index, node in enumerate(self._nodes, 1)}
        uses = [[node for node in step.nodes if node not in places] for step in self._steps]
        offsets, size = memory.plan_arena(uses)
        places.update({node: (0, scratch + offset) for node, offset in offsets.items()})
        shared = any(kernel.tasks > 1 for kernel in self._kernels)
        self._threads = self._runtime.threads_wanted() if shared else 1
        self._table = self._tabulate(self._steps, places)
        self._table_address = self._table.ctypes.data
        if self._has_lists:
            self._freeing = self._tabulate(
                [Step([HEAP], freeing_kernel(self._host))], {HEAP: (0, 0)}
            )
        self._arenas = spares_for("arenas", scratch + size)

    def _tabulate(self, steps: Sequence[Step], places: Mapping[Node, tuple[int, int]]) -> Array:
        table: list[Any] = [self._threads, 0]
        labels, jumps = {}, []
        for nodes, kernel, label, target, tests in steps:
            if kernel is not None:
                if kernel.text not in self._libraries:
                    self._libraries[kernel.text] = machine_code.load(
                        kernel.text, self._host, [ENTRY]
                    )
                address = self._libraries[kernel.text].addresses[ENTRY]
                table += [address, kernel.tasks, kernel.work + _WORK_PER_STEP, len(nodes)]
            elif target is not None:
                nodes = nodes[: int(tests)]
                table += [0, target, _WORK_PER_STEP, len(nodes)]
                jumps.append(len(table) - STEP_WORDS + 1)
            else:
                labels[label] = len(table)
                continue
            assert len(nodes) <= MOST_BUFFERS
            table += [number for node in nodes for number in places[node]]
        for word in jumps:
            table[word] = labels[table[word]]
        table[1] = len(table)
        return np.array(table, np.int64)

    def __call__(self, arguments: Sequence[EagerTensor]) -> list[EagerTensor]:
        if self._runtime.threads < self._threads:
            self._runtime.start_workers(self._threads)
        inputs = []
        for index, shape in self._arguments:
            array = arguments[index]._array
            if array.shape != shape:  # a kernel did not do as its shape rule said
                return self._fallback(arguments)
            inputs.append(array if array.flags.c_contiguous else array.copy())
        try:
            results = [allocate() for allocate in self._allocators]
            try:
                arena = self._arenas.pop()
            except IndexError:
                arena = aligned_empty([self._arenas.nbytes], _BYTE)
        except (MemoryError, ValueError):
            return self._fallback(arguments)
        arrays = (arena, *self._constants, *inputs, *results)
        if self._has_lists:
            failed = self._run_with_lists(arrays, arguments, results)
        elif self._all_variables:
            failed = self._run_with_variables(arrays, arguments)
        else:
            failed = self._run(arrays)
        self._arenas.append(arena)
        if failed:
            return self._fallback(arguments)
        return [
            wrap(known if slot is None else results[slot], dtype)
            for slot, known, dtype in self._outputs
        ]

    def _run(self, arrays: tuple[Array, ...]) -> int:
        """A long loop comes back here now and then, which is when Python notices Ctrl-C."""
        native, position = self._runtime, FIRST_STEP
        while position > 0:
            position = native.run(self._table_address, arrays, native.pool, position)
        return position

    def _run_with_lists(
        self, arrays: tuple[Array, ...], arguments: Sequence[Any], results: list[Array]
    ) -> int:
        heap, native = Heap(), self._runtime
        lent = [np.array(heap.lend(arguments[i]._array.item(), like)) for i, like in self._lists_in]
        try:
            failed = self._run_with_variables((*arrays, heap.header, *lent), arguments)
            for slot, like in () if failed else self._lists_out:
                results[slot] = copied_out(int(results[slot]), like)
            return failed
        finally:
            native.run(self._freeing.ctypes.data, (heap.header,), native.pool, FIRST_STEP)

    def _run_with_variables(self, arrays: tuple[Array, ...], arguments: Sequence[Any]) -> int:
        cells, order = self._variables, self._lock_order
        if self._takes_handles:
            everyone = _cells(self._all_variables, arguments)
            if len(set(everyone)) < len(everyone):
                return 1  # two handles share a cell, which the code was not compiled for
            cells = _cells(cells, arguments)
            order = sorted(cells, key=id)
        locks = [cell.lock for cell in order]
        held: list[bool] = []
        try:
            held.extend(map(_acquire, locks))  # one call, which Ctrl-C cannot split
            values = [
                cell.writable() if written else cell.contiguous()
                for cell, written in zip(cells, self._written)
            ]
            if any(self._written):
                return self._run((*arrays, *values))
        except errors.NotFoundError:
            return 1  # a variable has no value, which is an error only if it is read first
        finally:
            list(map(_release, locks[: len(held)]))
        # Nobody writes to an array that we hold, so readers need no locks and can run side by side.
        return self._run((*arrays, *values))


def _cells(variables: Sequence[Any], arguments: Sequence[Any]) -> list[Cell]:
    return [arguments[key]._array.item() if type(key) is int else key for key in variables]


def _known_array(tensor: Lowered) -> Any:
    if tensor._value is None and 0 in tensor._dims:
        return np.empty(tensor._dims, tensor.dtype._numpy)
    return tensor._value


def _aligned(array: Array) -> Array:
    """Unless a constant is large, a second copy is worth loads that split no cache line."""
    return aligned_copy(array) if array.nbytes < 1 << 24 else np.ascontiguousarray(array)
