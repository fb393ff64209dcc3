"""The functions that users hand to a pipeline: traced once, and then called on rows of arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tapeflow._compiler.executable import Executable
from tapeflow._core import dtypes, errors
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import inside_function, thread, tracing_into
from tapeflow._core.tensor import Array, EagerTensor, wrap
from tapeflow._data import chunks, handles
from tapeflow._data.chunks import Chunk, Row, Run, Stream
from tapeflow._data.parsing import Parser
from tapeflow._data.structure import Structure, taken_apart
from tapeflow._function.autograph.conversion import Runtime
from tapeflow._graph.executor import Schedule, interpreter
from tapeflow._graph.graph import Body, Graph, Node
from tapeflow._graph.passes import prune

_FEWEST_TOGETHER = 12  # elements that repay a run of the vectorised graph
_MOST_VALUES = 1 << 20  # that such a run may compute
_MOST_PARSED = 256  # records, whose defaults may be much larger than they are
_LONGEST_RUN, _RUN_BYTES = 32, 1 << 17  # of the rows that a thread takes at once

converted = Runtime(recursive=True).callee  # which knows builtins too, such as `len`


class Traced:
    """A user's function of one element. A tuple is spread over its parameters."""

    def __init__(
        self, function: Any, takes: Structure, finish: Callable[[Any], Any] = lambda result: result
    ) -> None:
        """`finish` checks or converts the function's result, inside the trace."""
        if not callable(function):
            raise TypeError(f"A dataset's transformation needs a callable, not {function!r}.")
        outer = thread.target if inside_function() else None
        graph = Graph(getattr(function, "__name__", "function"), outer)
        with tracing_into(graph):
            element = takes.pack([graph.placeholder_for(outline) for outline in takes.outlines])
            result = converted(function)(*(element if type(element) is tuple else [element]))
            self.gives, outputs = taken_apart(
                finish(tuple(result) if type(result) is list else result)
            )
        body = graph.body(outputs)
        if outer is not None:
            for variable in graph.new_variables:
                outer.created(variable)
            for variable in graph.read_variables.values():
                outer.accessed(variable)
        # Variables are handed over too, so that the graph around this one sees who uses them.
        captures = graph.captures.values()
        handed = [x for x in captures if x._value is None or x.dtype is dtypes.resource]
        self._captured: list[Any] = [inner._captured for inner in handed]
        for inner in captures:
            inner._captured = None  # it is now an input or a literal
        self.body = prune(body._replace(inputs=[*body.inputs, *handed]))
        self.dtypes, self.executable = takes.dtypes, Executable(self.body)
        nodes = list(_all_nodes(self.body))
        self.is_stateful = any(node.op.stateful and not node.op.replay_rule for node in nodes)
        self.calls_python = any("PyFunc" in node.op.name for node in nodes)
        # Each seeded random op's stream, with the state that it starts in.
        seeded = (n.attrs["seed2"] for n in nodes if n.attrs.get("seed") or n.attrs.get("seed2"))
        cells = [seed.stream._array.item() for seed in seeded if hasattr(seed, "stream")]
        self.streams = [(cell, cell.array.copy()) for cell in cells]

    @functools.cached_property
    def vectorised(self) -> Schedule | None:
        """The function for stacked elements, if that gives exactly what it gives for each."""
        from tapeflow._data.vectorising import vectorised

        body = vectorised(self.body, len(self.dtypes))
        return None if body is None else interpreter(body)

    @functools.cached_property
    def parser(self) -> Parser | None:
        return Parser.of(self.body, len(self.dtypes))

    def _as_argument(self) -> handles.Argument:
        types = [tensor.dtype for tensor in self._captured]
        return handles.Argument(self._captured, lambda x: Bound(self, list(map(wrap, x, types))))


def _all_nodes(body: Body) -> Iterator[Node]:
    for node in body.nodes:
        yield node
        if node.op.replay_rule is not None:
            for value in node.attrs.values():
                yield from _all_nodes(value.body) if hasattr(value, "body") else ()


def scalar_valued(
    function: Any, takes: Structure, dtype: dtypes.DType, where: str, *finish: Any
) -> Traced:
    traced = Traced(function, takes, *finish)
    if not TensorSpec((), dtype).is_compatible_with(traced.gives.spec):
        raise ValueError(f"{where} must return a {dtype.name} scalar, not {traced.gives.spec}.")
    return traced


class Bound:
    """A traced function with the values of its captures."""

    def __init__(self, traced: Traced, captured: Sequence[EagerTensor]) -> None:
        self.traced, self._captured = traced, captured
        self._run_length = 1

    def start(self, run: Run) -> None:
        """Rewinds seeded random ops for each new iterator, as TensorFlow does."""
        if self.traced.streams and self.traced not in run.functions:
            run.functions.add(self.traced)
            for cell, state in self.traced.streams:
                with cell.lock:
                    cell.array = state.copy()

    def _run(self, runner: Any, arrays: Sequence[Array], types: Any = None) -> Row:
        results = runner([*map(wrap, arrays, types or self.traced.dtypes), *self._captured])
        return tuple([tensor._array for tensor in results])

    def __call__(self, row: Sequence[Array]) -> Row:
        traced = self.traced
        try:
            if len(row) > len(traced.dtypes) and traced.parser:
                return self._run(traced.parser.rest, row, traced.parser.dtypes)
            return self._run(traced.executable, row)
        except errors.OutOfRangeError as error:  # which a consumer would take for the end
            raise errors.invalid(f"A dataset's function ran out of range: {error}") from error

    def pieces(self, upstream: Stream, parses: bool = False, shared: bool = False) -> Stream:
        """Cuts a stream into what `apply` takes: single rows, or stacks of small ones.

        If it `parses`, a row may come with its record parsed, and is then of use only to `apply`.
        If the pieces are `shared` among threads, small rows go several at a time.
        """
        for chunk in upstream:
            if chunk.count <= 1:
                yield chunk
            elif stacks := self._stacks(chunk):
                yield from stacks
            else:
                rows = iter(self._rows(chunk, self.traced.parser if parses else None))
                while run := list(itertools.islice(rows, self._run_length if shared else 1)):
                    yield Chunk(len(run), run)

    @staticmethod
    def _rows(chunk: Chunk, parser: Parser | None) -> Iterable[Row]:
        if parser is None:
            return chunk.rows
        parts = (chunk[i : i + _MOST_PARSED] for i in range(0, chunk.count, _MOST_PARSED))
        return itertools.chain.from_iterable(map(parser.extended, parts))

    def apply_shared(self, piece: Chunk) -> list[Chunk]:
        """As `apply`, and learns how many rows repay a handover between threads."""
        results = self.apply(piece)
        if results[0].count and not self.traced.calls_python:
            size = chunks.row_bytes(piece) + chunks.row_bytes(results[0])
            self._run_length = max(1, min(2 * piece.count, _LONGEST_RUN, _RUN_BYTES // (size + 1)))
        return results

    def _stacks(self, chunk: Chunk) -> list[Chunk]:
        if chunk.count < _FEWEST_TOGETHER or (vectorised := self.traced.vectorised) is None:
            return []
        if chunks.row_bytes(chunk) * _FEWEST_TOGETHER > chunks.CHUNK_BYTES:
            return []
        if not (columns := chunk.stacked()):
            return []
        # One element shows how much all would compute.
        before = vectorised.elements
        try:
            self._run(vectorised, [column[:1] for column in columns])
        except errors.OpError:
            return []
        step = _MOST_VALUES // max(1, vectorised.elements - before)
        if step < _FEWEST_TOGETHER:
            return []
        whole = chunks.of_columns(*columns)
        return [whole[start : start + step] for start in range(0, chunk.count, step)]

    def apply(self, piece: Chunk) -> list[Chunk]:
        """Returns the results for one of `pieces`: one chunk for all, or one for each element."""
        if piece.error:
            return [piece]
        if piece.count > 1 and piece.columns is not None:
            try:
                return [Chunk(piece.count, None, self._run(self.traced.vectorised, piece.columns))]
            except errors.OpError:
                pass  # each element will have its own result or error
        return list(map(self._outcome, piece.rows))

    def _outcome(self, row: Row) -> Chunk:
        try:
            return Chunk(1, (self(row),))
        except errors.OpError as error:
            return chunks.failure(error)
