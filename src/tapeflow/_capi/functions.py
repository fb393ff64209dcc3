"""Functions that C traced, and the contexts' libraries in which they are found by name."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from tapeflow._capi.contexts import Context
from tapeflow._capi.headers import C_API, EAGER
from tapeflow._capi.operations import find_schema
from tapeflow._core import dtypes, errors
from tapeflow._core.cell import held_spec
from tapeflow._core.dtypes import DType
from tapeflow._core.specs import TensorSpec
from tapeflow._core.state import thread
from tapeflow._core.tensor import EagerTensor, Tensor
from tapeflow._function.call import GraphFunction
from tapeflow._graph.graph import Body, SymbolicTensor
from tapeflow._graph.passes import replay

_PLAIN = {EagerTensor}
_lock = threading.Lock()


class Function:
    """A `TF_Function`, which is also a `TF_AbstractFunction`."""

    written: Any = None  # the same as a FunctionDef, once that has been asked for

    def __init__(self, name: str, body: Body) -> None:
        self.name, self.body = name, body
        self._call = GraphFunction(body, captures=[], jit_compile=False)
        self._shortcut: tuple[Any, Any] = None, None  # what a plain call was given, and its runner

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Tensor]:
        if thread.target or thread.recorders or not _PLAIN.issuperset(map(type, arguments)):
            return self._call(arguments) if self._fits(arguments) else replay(self.body, arguments)
        given, (usual, runner) = [(x.dtype, x._array.shape) for x in arguments], self._shortcut
        if given == usual:
            return runner(arguments)
        if not self._fits(arguments):
            return replay(self.body, arguments)
        takes_variables = any(x.dtype is dtypes.resource for x in arguments)
        if not takes_variables and (runner := self._call.settled(arguments)):
            self._shortcut = given, runner
        return self._call(arguments)

    def _fits(self, arguments: Sequence[Tensor]) -> bool:
        """Checks the arguments, and says whether they have the shapes that the graph relies on.

        TensorFlow lets a caller pass others, so those calls go op by op.
        """
        parameters = self.body.inputs
        if len(arguments) != len(parameters):
            raise errors.invalid(
                f"{self.name} takes {len(parameters)} inputs, but was given {len(arguments)}."
            )
        fits = True
        for index, (parameter, argument) in enumerate(zip(parameters, arguments)):
            if argument.dtype is not parameter.dtype:
                raise self._mismatch(index, "has dtype", argument.dtype, parameter.dtype)
            if argument.dtype is dtypes.resource:
                self._check_variable(index, argument)
            elif parameter._dims is not None and argument._dims != parameter._dims:
                fits = fits and argument.shape.is_subtype_of(parameter.shape)
        return fits

    def _check_variable(self, index: int, handle: Tensor) -> None:
        if wanted := getattr(self.body.inputs[index], "_held", None):
            assume_held(handle, wanted.dtype)
            if (found := held_spec(handle).dtype) is not wanted.dtype:
                raise self._mismatch(index, "is a variable of", found, wanted.dtype)

    def _mismatch(self, index: int, verb: str, found: DType, wanted: DType) -> errors.OpError:
        return errors.invalid(f"{self.name}: input {index} {verb} {found.name}, not {wanted.name}.")

    def outline(self) -> list[Any]:
        """Returns a value that is equal for two functions if they compute alike."""
        inputs, nodes, outputs = self.body
        lines = [(node.op, node.attrs, [x.name for x in node.inputs]) for node in nodes]
        return [[x.dtype for x in inputs], lines, [y.name for y in outputs]]


def assume_held(handle: Tensor, dtype: DType) -> None:
    """C does not declare what a parameter's variable holds, so its first use settles that."""
    if type(handle) is SymbolicTensor and handle._node is None and not hasattr(handle, "_held"):
        handle._held = TensorSpec(None, dtype)


class _Entry:
    """A function in a library, which stays until it is removed as often as it was added."""

    def __init__(self, function: Function) -> None:
        self.function, self.count = function, 0

    def __call__(self, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.function(arguments)


def add_to(library: dict[str, Any], function: Function) -> None:
    name = function.name
    if is_op(name):
        raise errors.invalid(f"A function cannot be named {name}, since an op is.")
    with _lock:
        entry = library.setdefault(name, _Entry(function))
        if entry.function is not function and entry.function.outline() != function.outline():
            raise errors.invalid(f"Another function is named {name} already. Remove it first.")
        entry.count += 1


def is_op(name: str) -> bool:
    try:
        return find_schema(name) is not None
    except errors.NotFoundError:
        return False


@EAGER.function("unsigned char TFE_ContextHasFunction(TFE_Context* ctx, const char* name)")
def _has(ctx: Context, name: str) -> bool:
    """Says whether the context has a function of this name."""
    return name in ctx.functions


@EAGER.function(
    "TF_Function* TFE_ContextGetFunction(TFE_Context* ctx, const char* name, TF_Status* status)"
)
def _get(ctx: Context, name: str) -> Function:
    """Returns one of the context's functions, which the caller deletes."""
    entry: Any = ctx.functions.get(name)
    if entry is None:
        raise errors.NotFoundError(None, None, f"There is no function named {name!r}.")
    return entry.function


@EAGER.function(
    "void TFE_ContextRemoveFunction(TFE_Context* ctx, const char* name, TF_Status* status)"
)
def _remove(ctx: Context, name: str) -> None:
    """Undoes one addition of a function. Calls that were executed or queued still finish."""
    with _lock:
        entry: Any = ctx.functions.get(name)
        if entry is None:
            raise errors.invalid(f"`name` is {name!r}, but there is no such function to remove.")
        entry.count -= 1
        if not entry.count:
            del ctx.functions[name]


@C_API.function("const char* TF_FunctionName(TF_Function* func)")
def _name(func: Function) -> str:
    """Returns its name."""
    return func.name


C_API.deleter("void TF_DeleteFunction(TF_Function* func)", "Contexts that have it keep it.")
