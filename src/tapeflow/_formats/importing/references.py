"""TensorFlow 1's reference variables and tables, which become resources."""

from __future__ import annotations

import functools
from typing import Any

from tapeflow._core import dispatch, dtypes
from tapeflow._core.shapes import TensorShape
from tapeflow._core.tensor import Tensor
from tapeflow._formats.importing import rules
from tapeflow._formats.importing.nodes import Node
from tapeflow._formats.importing.rules import rule
from tapeflow._formats.importing.running import Scope
from tapeflow._formats.importing.values import Reference, tensor_of
from tapeflow._ops import resources

_OPTIMIZERS = (
    "AdaMax Adadelta Adagrad AdagradDA AdagradV2 Adam AddSign CenteredRMSProp Ftrl FtrlV2 "
    "GradientDescent Momentum PowerSign ProximalAdagrad ProximalGradientDescent RMSProp"
)
_SCATTERS = "Add Div Max Min Mul Sub Update NdAdd NdMax NdMin NdSub NdUpdate"
_TABLE_OPS = {
    "HashTable MutableHashTable MutableHashTableOfTensors MutableDenseHashTable": (
        "table_handle: string"
    ),
    "InitializeTable InitializeTableFromTextFile LookupTableImport LookupTableInsert": "",
    "LookupTableFind": "values: Tout",
    "LookupTableSize": "size: int64",
    "LookupTableExport": "keys: Tkeys, values: Tvalues",
}


@rule("Variable VariableV2 TemporaryVariable", "ref: dtype")
def _variable(scope: Scope, node: Node) -> list[Reference]:
    is_reshaped = node.name in scope.program.reshaped_variables
    attrs = {
        "dtype": node.attr("dtype"),
        "shape": TensorShape(None) if is_reshaped else scope.program.declared_shape(node),
        "container": node.attr("container", ""),
        "shared_name": node.attr("shared_name", "") or node.name,
    }
    op, place = resources.handle_op, (scope.function, node.name)
    return [
        Reference(*scope.program.resources.execute(op, [], dispatch.accept_attrs(op, attrs), place))
    ]


@rule("DestroyTemporaryVariable", "value: T")
def _last_value(scope: Scope, node: Node, variable: Any) -> list[Tensor]:
    return [tensor_of(variable)]


def _handle(value: Any) -> Tensor:
    if type(value) is not Reference:
        raise TypeError("It needs a reference variable, and was given a tensor.")
    return value.handle


@rule("IsVariableInitialized", "is_initialized: bool")
def _is_initialized(scope: Scope, node: Node, variable: Any) -> list[Tensor]:
    return [resources.is_initialized_op(_handle(variable))]


def _as_resource_op(name: str, scope: Scope, node: Node, *inputs: Any) -> Any:
    """Runs the op's twin for resources, and returns its result or else the variable."""
    op: Any = rules.registered(name)
    takes_handle = [arg.dtype is dtypes.resource for arg in op.schema.inputs]
    operands = [_handle(x) if wanted else x for x, wanted in zip(inputs, takes_handle, strict=True)]
    return scope.apply(op, node, operands, ("T", "use_locking")) or [Reference(operands[0])]


def _as_table_op(name: str, scope: Scope, node: Node, *inputs: Any) -> Any:
    return scope.apply(rules.registered(name), node, inputs)  # type: ignore[arg-type]


def _declare_twins() -> None:
    twins = {name: f"{name}VariableOp" for name in ("Assign", "AssignAdd", "AssignSub")}
    updates = ["CountUpTo", "StridedSliceAssign"]
    updates += [f"Scatter{how}" for how in _SCATTERS.split()]
    updates += [f"{kind}Apply{how}" for kind in ("", "Sparse") for how in _OPTIMIZERS.split()]
    for name, twin in (twins | {name: f"Resource{name}" for name in updates}).items():
        rules.declare(name, "output_ref: T", functools.partial(_as_resource_op, twin), twin)
    for names, outputs in _TABLE_OPS.items():
        for name in names.split():
            rules.declare(name, outputs, functools.partial(_as_table_op, f"{name}V2"), f"{name}V2")


_declare_twins()
