"""The unified API, in which the same client code runs ops or traces them into a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tapeflow._capi import objects
from tapeflow._capi.contexts import Context, Options
from tapeflow._capi.declarations import Header
from tapeflow._capi.functions import Function, add_to, assume_held, is_op
from tapeflow._capi.headers import EAGER
from tapeflow._capi.objects import Pointer
from tapeflow._capi.operations import Operation, find_op, find_schema
from tapeflow._core import dispatch, dtypes, errors
from tapeflow._core.dtypes import DType
from tapeflow._core.op import Op
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Tensor
from tapeflow._graph.graph import Graph, SymbolicTensor

UNIFIED = Header(
    "tensorflow/c/eager/c_api_unified_experimental.h",
    "Ops that run at once or are traced into a function, as their context decides.",
    EAGER,
)
UNIFIED.opaque("TF_ExecutionContext", "An eager context, or a trace, which is for one thread.")
UNIFIED.opaque("TF_AbstractTensor", "A tensor handle, or a value in a trace.")
UNIFIED.opaque("TF_AbstractOp", "A call that is being put together.")
UNIFIED.opaque("TF_AbstractFunction", "A finished trace.")
UNIFIED.opaque("TF_OutputList", "Places for tensors. It owns none of them.")
UNIFIED.define(
    """
    typedef struct TF_Shape {
      int num_dims;        // -1 if it is unknown
      int64_t* dim_sizes;  // with -1 for those that are unknown
    } TF_Shape;
    """
)

Places = list[Tensor | None]


class Trace:
    """A `TF_ExecutionContext` that writes its ops down."""

    def __init__(self, name: str) -> None:
        self.graph = Graph(name)
        self.functions: dict[str, Any] = {}

    def owns(self, tensor: Tensor | None) -> bool:
        return type(tensor) is SymbolicTensor and tensor._home is self.graph

    def execute(self, name: str, inputs: list[Tensor], types: dict[str, DType]) -> Sequence[Tensor]:
        for index, tensor in enumerate(inputs):
            if not self.owns(tensor):
                raise errors.invalid(
                    f"{name}: input {index} is not from the trace of {self.graph.name}. "
                    "Pass it in through TF_AddFunctionParameter."
                )
        with executing_on(self.graph):
            if name in self.functions:
                return self.functions[name](inputs)
            if not is_op(name):
                raise errors.invalid(f"There is no op or function named {name!r}.")
            return _trace_op(find_op(name), inputs, types)


def _trace_op(op: Op, inputs: list[Tensor], types: dict[str, DType]) -> Sequence[Tensor]:
    schema = op.schema
    if len(inputs) < len(schema.inputs):
        raise errors.invalid(f"{op.name} takes {len(schema.inputs)} inputs, not {len(inputs)}.")
    attrs = dispatch.accept_attrs(op, {k: v for k, v in types.items() if k not in schema.inferred})
    inputs = dispatch.accept_inputs(op, schema.group(inputs, attrs), attrs)
    for name, dtype in types.items():
        if name in schema.inferred and (found := op._attr(name, inputs, attrs)) is not dtype:
            raise errors.invalid(f"{op.name}: `{name}` is {dtype!r}, but its inputs are {found!r}.")
    if inputs and inputs[0].dtype is dtypes.resource and "dtype" in schema.attrs:
        assume_held(inputs[0], op._attr("dtype", inputs, attrs))
    return dispatch.execute(op, inputs, attrs)


class AbstractOp:
    """A `TF_AbstractOp`."""

    def __init__(self, context: Context | Trace) -> None:
        self.context = context
        self.name = ""
        self.types: dict[str, DType] = {}

    def check_has_type(self) -> None:
        if not self.name:
            raise errors.FailedPreconditionError(
                None, None, "`op` has no type yet. Call TF_AbstractOpSetOpType first."
            )

    def execute(self, inputs: list[Tensor], room: int) -> Sequence[Tensor]:
        self.check_has_type()
        if isinstance(self.context, Trace):
            return self.context.execute(self.name, inputs, self.types)
        for index, tensor in enumerate(inputs):
            _check_eager(tensor, f"inputs[{index}]")
        operation = Operation(self.context, self.name)
        for name, dtype in self.types.items():
            operation.set_attr(name, "type", dtype)
        operation.inputs += inputs
        return operation.execute(room)


def _check_eager(tensor: Tensor, name: str) -> None:
    if type(tensor) is SymbolicTensor:
        raise errors.invalid(f"`{name}` is from the trace of {tensor._home.name}, so has no value.")


def _as_trace(context: Context | Trace, name: str) -> Trace:
    if not isinstance(context, Trace):
        raise errors.invalid(f"`{name}` is eager, but this needs a trace from TF_CreateFunction.")
    return context


@UNIFIED.function("void TF_SetTracingImplementation(const char* name, TF_Status* status)")
def _set_tracer(name: str) -> None:
    """Accepts "graphdef" and "mlir". There is one tracer here, which stands for both."""
    if name not in ("graphdef", "mlir"):
        raise errors.invalid(f"`name` must be 'graphdef' or 'mlir', not {name!r}.")


@UNIFIED.function("TF_ExecutionContext* TF_CreateFunction(const char* fn_name, TF_Status* status)")
def _new_trace(fn_name: str) -> Trace:
    """Begins a trace, which TF_FinalizeFunction or TF_DeleteExecutionContext ends."""
    if not fn_name:
        raise errors.invalid("`fn_name` must not be empty.")
    return Trace(fn_name)


@UNIFIED.function(
    "TF_ExecutionContext* TF_NewEagerExecutionContext(TFE_ContextOptions* options, TF_Status* s)"
)
def _new_eager_context(options: Options) -> Context:
    """Returns a context whose ops run as TFE_Execute's do."""
    return Context(options)


@UNIFIED.function("void TF_DeleteExecutionContext(TF_ExecutionContext* ctx)", deletes="ctx")
def _delete_context(ctx: Context | Trace) -> None:
    """Drops a trace, or does as TFE_DeleteContext."""
    if isinstance(ctx, Context):
        ctx.close()


@UNIFIED.function(
    "TFE_Context* TF_ExecutionContextGetTFEContext(TF_ExecutionContext* ctx, TF_Status* s)",
    borrowed=True,
)
def _eager_context(ctx: Context | Trace) -> Context:
    """Returns an eager context as its other type. Delete it once, as either."""
    if isinstance(ctx, Trace):
        raise errors.invalid(f"`ctx` is the trace of {ctx.graph.name}, not an eager context.")
    return ctx


@UNIFIED.function(
    """TF_AbstractTensor* TF_AddFunctionParameter(TF_ExecutionContext* func, TF_DataType dtype,
    TF_Shape shape, TF_Status* s)"""
)
def _add_parameter(func: Context | Trace, dtype: DType, shape: Pointer) -> Tensor:
    """Returns the function's next input. A variable is passed as a scalar of TF_RESOURCE."""
    graph, dims = _as_trace(func, "func").graph, None
    if shape.num_dims != -1:
        sizes = objects.items(shape.dim_sizes, shape.num_dims, "shape.dim_sizes")
        dims = TensorShape([None if size == -1 else size for size in sizes])._dims
    return graph.placeholder(dtype, dims, f"input_{len(graph.inputs)}")


@UNIFIED.function("TF_AbstractOp* TF_NewAbstractOp(TF_ExecutionContext* ctx)")
def _new_op(ctx: Context | Trace) -> AbstractOp:
    """Returns a call that needs its type set next."""
    return AbstractOp(ctx)


UNIFIED.deleter("void TF_DeleteAbstractOp(TF_AbstractOp* op)", "Its outputs stay.")


@UNIFIED.function(
    "void TF_AbstractOpSetOpType(TF_AbstractOp* op, const char* op_type, TF_Status* s)"
)
def _set_type(op: AbstractOp, op_type: str) -> None:
    """Starts afresh with an op such as "AddV2", or with a function registered in the context."""
    op.name, op.types = "", {}
    if isinstance(op.context, Context) and op_type not in op.context.functions:
        find_schema(op_type)  # a trace reports an unknown name later, as TensorFlow's does
    op.name = op_type


@UNIFIED.function(
    "void TF_AbstractOpSetOpName(TF_AbstractOp* op, const char* op_name, TF_Status* s)"
)
def _set_name(op: AbstractOp, op_name: str) -> None:
    """Is for a trace only. TensorFlow needs each op there to be named, but here it is optional."""
    _as_trace(op.context, "op")
    op.check_has_type()


@UNIFIED.function(
    """void TF_AbstractOpSetAttrType(TF_AbstractOp* op, const char* attr_name, TF_DataType value,
    TF_Status* s)"""
)
def _set_attr(op: AbstractOp, attr_name: str, value: DType) -> None:
    """Sets an attribute of type `type`. Those that follow from the inputs need not be set."""
    op.check_has_type()
    op.types[attr_name] = value


@UNIFIED.function(
    """void TF_ExecuteOperation(TF_AbstractOp* op, int num_inputs, TF_AbstractTensor* const* inputs,
    TF_OutputList* o, TF_Status* s)""",
    lengths={"inputs": "num_inputs"},
)
def _execute(op: AbstractOp, inputs: list[Tensor], o: Places) -> None:
    """Runs or traces the call, and puts its outputs first in `o`. The caller deletes each."""
    outputs = op.execute(inputs, len(o))
    if len(outputs) > len(o):
        raise errors.invalid(
            f"`o` has {len(o)} places, but {op.name} has {len(outputs)} outputs. "
            "Call TF_OutputListSetNumOutputs first."
        )
    for index, output in enumerate(outputs):
        objects.own(output)
        o[index] = output


@UNIFIED.function("TF_OutputList* TF_NewOutputList(void)")
def _new_list() -> Places:
    """Returns a list with no places."""
    return []


UNIFIED.deleter("void TF_DeleteOutputList(TF_OutputList* o)", "Does not delete the tensors.")


@UNIFIED.function(
    "void TF_OutputListSetNumOutputs(TF_OutputList* o, int num_outputs, TF_Status* s)"
)
def _resize(o: Places, num_outputs: int) -> None:
    """Makes this many places, all empty, for TF_ExecuteOperation to fill."""
    if num_outputs < 0:
        raise errors.invalid(f"`num_outputs` must not be negative, but is {num_outputs}.")
    o[:] = [None] * num_outputs


@UNIFIED.function("int TF_OutputListNumOutputs(TF_OutputList* o)", fails=-1)
def _length(o: Places) -> int:
    """Returns the number of places, whether or not they are filled."""
    return len(o)


@UNIFIED.function("TF_AbstractTensor* TF_OutputListGet(TF_OutputList* o, int i)", borrowed=True)
def _item(o: Places, i: int) -> Tensor | None:
    """Returns the tensor in a place, or null if that is empty. No ownership changes."""
    if not 0 <= i < len(o):
        raise errors.invalid(f"`i` is {i}, but the list has {len(o)} places.")
    return o[i]


@UNIFIED.function(
    "void TF_OutputListPushBack(TF_OutputList* o, TF_AbstractTensor* tensor, TF_Status* s)"
)
def _append(o: Places, tensor: Tensor) -> None:
    """Adds a place with this tensor, which stays the caller's."""
    o.append(tensor)


@UNIFIED.function(
    """TF_AbstractFunction* TF_FinalizeFunction(TF_ExecutionContext* ctx, TF_OutputList* outputs,
    TF_Status* s)"""
)
def _finalize(ctx: Context | Trace, outputs: list[Any]) -> Function:
    """Returns the function that gives these outputs, and deletes the trace even if it fails."""
    trace = _as_trace(ctx, "ctx")
    objects.disown(id(trace), "ctx")
    for index, tensor in enumerate(outputs):
        if not trace.owns(tensor):
            raise errors.UnimplementedError(
                None, None, f"`outputs` has nothing from this trace in place {index}."
            )
    body = trace.graph.body(outputs)
    # An op that outlives the trace could still add to the graph's own list.
    return Function(trace.graph.name, body._replace(nodes=list(body.nodes)))


UNIFIED.deleter(
    "void TF_DeleteAbstractFunction(TF_AbstractFunction* func)", "Contexts that have it keep it."
)


@UNIFIED.function(
    """void TF_ExecutionContextRegisterFunction(TF_ExecutionContext* ctx, TF_AbstractFunction* func,
    TF_Status* s)"""
)
def _register(ctx: Context | Trace, func: Function) -> None:
    """Lets the context's ops call the function by its name. A trace copies in what it calls."""
    add_to(ctx.functions, func)


@UNIFIED.function(
    "TF_AbstractTensor* TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle* t, TF_Status* s)",
    borrowed=True,
)
def _from_handle(t: Tensor) -> Tensor:
    """Returns the handle as its other type. Delete it once, as either."""
    return t


@UNIFIED.function(
    "TFE_TensorHandle* TF_AbstractTensorGetEagerTensor(TF_AbstractTensor* at, TF_Status* s)",
    borrowed=True,
)
def _to_handle(at: Tensor) -> Tensor:
    """Returns an eager tensor as its other type. Delete it once, as either."""
    _check_eager(at, "at")
    return at


UNIFIED.deleter(
    "void TF_DeleteAbstractTensor(TF_AbstractTensor* t)", "Traces keep the values that they need."
)
