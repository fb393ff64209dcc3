"""Functions as FunctionDefs, in graphs and in eager contexts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tapeflow._capi import functions as traced
from tapeflow._capi.contexts import Context
from tapeflow._capi.graphs.ports import debug_string, fill, parse, put
from tapeflow._capi.headers import C_API, EAGER, EAGER_EXPERIMENTAL, EXPERIMENTAL
from tapeflow._capi.objects import Pointer, give
from tapeflow._core import dispatch, errors
from tapeflow._core.op import Attrs, Op
from tapeflow._core.state import init_scope
from tapeflow._core.tensor import Tensor
from tapeflow._formats.exporting.functions import Library
from tapeflow._formats.graphs.graph import Graph
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.program import Program
from tapeflow._formats.importing.sharing import Resources
from tapeflow._function.function import Function
from tapeflow._protos import messages
from tapeflow._protos.attributes import AttrValue
from tapeflow._protos.messages import Message


class Defined:
    """A `TF_Function` that is a FunctionDef. `helpers` are those that it is known to call."""

    def __init__(self, proto: Message, helpers: Sequence[Message] = ()) -> None:
        self.name: str = proto.signature.name
        if not self.name:
            raise errors.invalid("A function must have a name.")
        self.proto, self.helpers = proto, list(helpers)


def _named_in(proto: Message) -> Iterator[str]:
    for node in proto.node_def:
        yield node.op
        for value in node.attr.values():
            yield from (function.name for function in (value.func, *value.list.func))


def callees(proto: Message, find: Callable[[str], Message]) -> list[Message]:
    """Returns all the other functions that one can reach, of those that `find` knows."""
    found, pending = {proto.signature.name: proto}, [proto]
    while pending:
        for name in _named_in(pending.pop()):
            if name not in found and (callee := find(name)) is not None:
                found[name] = callee
                pending.append(callee)
    return list(found.values())[1:]


def _defined(function: Any) -> Defined:
    """Writes down a function that was traced, the first time that it is asked for."""
    if isinstance(function, Defined):
        return function
    if function.written is None:
        library = Library()
        proto = library.add(function.name, function.body)
        function.written = Defined(proto, library.proto.function[:-1])
    return function.written


class _ContextResources(Resources):
    """Gives a function the variables and tables that the context's ops know by the same names."""

    def __init__(self, container: str) -> None:
        super().__init__()
        self._container = container

    def execute(
        self, op: Op, inputs: Sequence[Tensor], attrs: Attrs, place: tuple[str, str]
    ) -> Sequence[Tensor]:
        if inputs or not attrs.get("shared_name") or "container" not in attrs:
            return super().execute(op, inputs, attrs, place)
        with init_scope():
            container = self._container + attrs["container"]
            return dispatch.execute(op, inputs, {**attrs, "container": container})


class _Added(Defined):
    """A function in a context, whose other functions it finds when it is first called."""

    def __init__(self, function: Defined, context: Context) -> None:
        super().__init__(function.proto.__deepcopy__(), function.helpers)
        self._library, self._container = context.functions, context.container

    def outline(self) -> list[Any]:
        return [self.proto]

    def __call__(self, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        wanted, run = self._runner
        if (given := [tensor.dtype for tensor in arguments]) != wanted:
            needed, found = ([dtype.name for dtype in types] for types in (wanted, given))
            raise errors.invalid(f"{self.name} takes inputs of {needed}, but was given {found}.")
        return run(*arguments)

    @functools.cached_property
    def _runner(self) -> tuple[list[Any], Function]:
        known = {helper.signature.name: helper for helper in self.helpers}

        def find(name: str) -> Message:
            entry: Any = self._library.get(name)
            if name in known or entry is None:
                return known.get(name)
            function = _defined(entry.function)
            known.update((helper.signature.name, helper) for helper in function.helpers)
            return function.proto

        library = {"function": [self.proto, *callees(self.proto, find)]}
        program = Program(
            messages.graph.GraphDef(library=library), _ContextResources(self._container)
        )
        name = self.name
        program.require(name)

        def call(*tensors: Tensor) -> list[Tensor]:
            return program.call(name, tensors)

        run = Function(call, None, jit_compile=False, reduce_retracing=True, autograph=False)
        return program.definition(name).dtypes, run


@C_API.function(
    """TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len,
    TF_Status* status)""",
    lengths={"proto": "proto_len"},
)
def _from_function_def(proto: bytes) -> Defined:
    """Returns the function in a serialized FunctionDef."""
    return Defined(parse(messages.graph.FunctionDef, proto, "proto"))


@C_API.function(
    """void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* output_func_def,
    TF_Status* status)"""
)
def _to_function_def(func: Any, output_func_def: Pointer) -> None:
    """Fills the buffer with a FunctionDef. That has only the names of the functions it calls."""
    put(output_func_def, _defined(func).proto)


@EXPERIMENTAL.function("char* TF_FunctionDebugString(TF_Function* func, size_t* len)")
def _debug_string(func: Any, len: Pointer) -> Pointer:
    """Returns the FunctionDef as text, which the caller frees, and sets its length."""
    return debug_string(_defined(func).proto, len)


@C_API.function(
    """void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name,
    const void* proto, size_t proto_len, TF_Status* status)""",
    lengths={"proto": "proto_len"},
)
def _set_attr(func: Any, attr_name: str, proto: bytes) -> None:
    """Sets one of the FunctionDef's attributes from a serialized AttrValue."""
    value = parse(AttrValue, proto, "proto")
    _defined(func).proto.attr[attr_name].CopyFrom(value)


@C_API.function(
    """void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name,
    TF_Buffer* output_attr_value, TF_Status* status)"""
)
def _get_attr(func: Any, attr_name: str, output_attr_value: Pointer) -> None:
    """Fills the buffer with such an AttrValue."""
    attrs = _defined(func).proto.attr
    if attr_name not in attrs:
        raise errors.invalid(f"The function {func.name!r} has no attribute named {attr_name!r}.")
    put(output_attr_value, attrs[attr_name])


def add_functions(graph: Graph, protos: Sequence[Message]) -> None:
    """Adds all of them or none. One that the graph has already must be the same."""
    with graph._lock:
        known = dict(graph._functions)
        for proto in protos:
            name = proto.signature.name
            if rules.is_known(name):
                raise errors.invalid(f"A function cannot be named {name}, since an op is.")
            if known.setdefault(name, proto) != proto:
                raise errors.invalid(f"The graph has another function named {name!r} already.")
        for name in list(known)[len(graph._functions) :]:
            graph._proto.library.function.append(known[name])
            graph._functions[name] = graph._proto.library.function[-1]


@C_API.function(
    """void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func, const TF_Function* grad,
    TF_Status* status)"""
)
def _copy_function(g: Graph, func: Any, grad: Any | None) -> None:
    """Lets the graph's operations call a function by its name.

    `grad`, which may be null, takes the function's inputs and then its outputs' gradients, and
    returns the inputs' gradients.
    """
    given = [_defined(function) for function in (func, grad) if function is not None]
    with g._lock:
        pairs = g._proto.library.gradient
        paired = [pair.gradient_func for pair in pairs if pair.function_name == func.name]
        if grad is not None and paired and paired != [grad.name]:
            raise errors.invalid(f"{func.name!r} has the gradient {paired[0]!r} already.")
        add_functions(g, [proto for x in given for proto in (*x.helpers, x.proto)])
        if grad is not None and not paired:
            pairs.add(function_name=func.name, gradient_func=grad.name)


@C_API.function("int TF_GraphNumFunctions(TF_Graph* g)", fails=-1)
def _function_count(g: Graph) -> int:
    """Returns how many functions the graph has."""
    return len(g._functions)


@C_API.function(
    "int TF_GraphGetFunctions(TF_Graph* g, TF_Function** funcs, int max_func, TF_Status* status)",
    fails=-1,
)
def _functions(g: Graph, funcs: Pointer | None, max_func: int) -> int:
    """Writes copies as far as there is room, which the caller deletes, and returns how many."""
    protos = list(g._functions.values())[: max(max_func, 0)]
    copies = (Defined(x.__deepcopy__(), callees(x, g._functions.get)) for x in protos)
    return fill(funcs, max_func, list(map(give, copies)) if funcs else protos, "funcs")


@EAGER.function(
    "void TFE_ContextAddFunction(TFE_Context* ctx, TF_Function* function, TF_Status* status)"
)
def _add_function(ctx: Context, function: Any) -> None:
    """Lets TFE_NewOp find a copy of the function by its name, until it is removed as often."""
    added: Any = _Added(function, ctx) if isinstance(function, Defined) else function
    traced.add_to(ctx.functions, added)


@EAGER.function(
    """void TFE_ContextAddFunctionDef(TFE_Context* ctx, const char* serialized_function_def,
    size_t size, TF_Status* status)""",
    lengths={"serialized_function_def": "size"},
)
def _add_function_def(ctx: Context, serialized_function_def: bytes) -> None:
    """Does as TFE_ContextAddFunction, for a serialized FunctionDef."""
    proto = parse(messages.graph.FunctionDef, serialized_function_def, "serialized_function_def")
    _add_function(ctx, Defined(proto))


@EAGER_EXPERIMENTAL.function(
    """void TFE_ContextGetFunctionDef(TFE_Context* ctx, const char* function_name, TF_Buffer* buf,
    TF_Status* status)"""
)
def _get_function_def(ctx: Context, function_name: str, buf: Pointer) -> None:
    """Fills the buffer with the FunctionDef of one of the context's functions."""
    put(buf, _defined(traced._get(ctx, function_name)).proto)
