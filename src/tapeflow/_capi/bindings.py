"""Joins the compiled stubs to the Python functions, converting arguments and catching errors.

A stub passes opaque pointers and its status as integers, which cffi converts fastest. Each binding
is generated as straight-line code, since a small op takes half a dozen calls.
"""

from __future__ import annotations

import atexit
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tapeflow._capi import objects, status
from tapeflow._capi.declarations import Function, Parameter, all_functions, is_opaque, pointee
from tapeflow._capi.objects import ffi, lib
from tapeflow._capi.tensors import dtype_of


def attach(module: ModuleType) -> None:
    """Is called once, by the library, with the module that cffi made of it."""
    for stand_in, real in ((ffi, module.ffi), (lib, module.lib)):
        names = [name for name in dir(real) if not name.startswith("_")]
        vars(stand_in).update({name: getattr(real, name) for name in names})
    for function in all_functions():
        if function.body is not None:
            ffi.def_extern(f"py_{function.name}")(_binding(function))
    atexit.register(lib.tapeflow_stop)


def _binding(function: Function) -> Callable[..., Any]:
    by_name = {parameter.name: parameter for parameter in function.parameters}
    arguments = ", ".join(_argument(function, by_name[name]) for name in function.wanted)
    steps = f"return {_result(function, f'body({arguments})')}"
    if name := function.deletes:
        steps = f"c_{name} = objects.disown(c_{name}, {name!r}); {steps}"
    reported = [f"c_{name}" if name else "0" for name in (function.status, function.defers_to)]
    source = (
        f"def {function.name}({', '.join(f'c_{name}' for name in by_name)}):\n"
        f"    try: {steps}\n"
        f"    except BaseException as error: return fail(function, error, {', '.join(reported)})"
    )
    scope: dict[str, Any] = {"body": function.body, "function": function, "fail": _fail}
    scope.update(objects=objects, owned=objects.owned, dtype_of=dtype_of, refuse_null=_refuse_null)
    exec(source, scope)
    return scope[function.name]


def _argument(function: Function, parameter: Parameter) -> str:
    """Returns the expression for what the body is given."""
    name, value, element = parameter.name, f"c_{parameter.name}", pointee(parameter.ctype)
    annotation = function.body.__annotations__.get(name, "")
    kind = annotation.removesuffix(" | None")
    if name == function.deletes:
        return value
    if name in function.lengths:
        read = "data" if element in ("void", "char") else "items"
        read = "find_all" if is_opaque(element) else read
        return f"objects.{read}({value}, c_{function.lengths[name]}, {name!r})"
    if not parameter.is_pointer:
        return f"dtype_of({value})" if kind == "DType" else value
    if is_opaque(parameter.ctype):
        converted = f"(owned[{value}] if {value} in owned else objects.at({value}, {name!r}))"
    elif kind == "str":
        converted = f"objects.text({value}, {name!r})"
    else:
        converted = f"({value} or refuse_null({name!r}))"
    return converted if kind == annotation else f"({converted} if {value} else None)"


def _result(function: Function, call: str) -> str:
    if is_opaque(function.result):
        return f"objects.{'loan' if function.borrowed else 'own'}({call})"
    if function.result == "const char*" and "str" in function.body.__annotations__["return"]:
        return f"objects.lasting_text({call})"
    return f"{call} or objects.ffi.NULL" if pointee(function.result) else call


def _refuse_null(name: str) -> None:
    raise objects.null(name)


def _fail(function: Function, error: BaseException, status_address: int, keeper: int) -> Any:
    failure = status.as_op_error(error, function.name)
    status.drop_frames(error)
    if status_address:
        status.set_error(ffi.cast("TF_Status*", status_address), failure)
    elif keeper in objects.owned:
        objects.owned[keeper].defer(failure)
    else:
        print(f"tapeflow: {failure.message}", file=sys.stderr, flush=True)
    if pointee(function.result) and not is_opaque(function.result):
        return objects.lasting_text(function.fails or None)
    if function.result.endswith("void"):
        return None
    is_struct = ffi.typeof(function.result).kind == "struct"
    return ffi.new(f"{function.result}*")[0] if is_struct else function.fails
