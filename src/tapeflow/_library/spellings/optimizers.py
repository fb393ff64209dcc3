"""The ops that take one step of an optimizer, on whole variables or on some of their rows.

Each is a rule from the values of a variable and its slots to their new values.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapeflow._core import dtypes
from tapeflow._core.cell import held_spec
from tapeflow._core.dtypes import INDICES, NUMBERS
from tapeflow._core.op import composed_op, op
from tapeflow._core.state import executing_on
from tapeflow._core.tensor import Array, Tensor, wrap
from tapeflow._library.spellings import check_dims
from tapeflow._ops import (
    arithmetic,
    casting,
    division,
    resources,
    rows,
    transcendental,
    variable_scatter,
)

Rule = Callable[..., Sequence[Tensor]]
Slot = Tensor  # the value of an input that is a variable
Step = Tensor  # an int64

_KINDS = {"Slot": "resource", "Step": "int64", "Tensor": "T"}
_OPTIONS: dict[str, Any] = {"T": NUMBERS, "stateful": True, "hints": {"use_locking": False}}


def _optimizer(name: str, *, sparse: bool = True) -> Callable[[Rule], Rule]:
    """Registers a rule, whose parameters are the op's inputs, as ResourceApply + `name`."""

    def register(rule: Rule) -> Rule:
        parameters = inspect.signature(rule).parameters.values()
        inputs = {p.name: _KINDS[p.annotation] for p in parameters if p.kind is not p.KEYWORD_ONLY}
        signature = ", ".join(f"{arg}: {kind}" for arg, kind in inputs.items())
        names, slots = list(inputs), signature.count("resource")
        _dense(f"ResourceApply{name}({signature})", rule, names, slots)
        if sparse:
            signature = signature.replace("delta: T", "grad: T")
            signature = signature.replace("grad: T", "grad: T, indices: Tindices")
            _sparse(f"ResourceSparseApply{name}({signature})", rule, names, slots)
        return rule

    return register


def _checked(rule: Rule, given: dict[str, Any], slots: int, attrs: Any) -> Sequence[Tensor]:
    for index, (name, value) in enumerate(given.items()):
        like_var = index < slots or name in ("grad", "delta")
        check_dims(given["var"]._dims if like_var else (), **{name: value})
    return rule(**given, **attrs)


def _dense(signature: str, rule: Rule, names: list[str], slots: int) -> None:
    @composed_op(signature, **_OPTIONS)
    @functools.wraps(rule)
    def apply(*inputs: Tensor, **attrs: Any) -> None:
        old = [resources.read_op(handle, dtype=inputs[slots].dtype) for handle in inputs[:slots]]
        new = _checked(rule, dict(zip(names, [*old, *inputs[slots:]])), slots, attrs)
        for handle, value in zip(inputs, new):
            resources.assign_op(handle, value)


def _sparse(signature: str, rule: Rule, names: list[str], slots: int) -> None:
    place = names.index("grad" if "grad" in names else "delta")

    # Not composed, because a row that is named twice takes two steps, one after the other.
    @op(signature, Tindices=INDICES, check_eagerly=True, **_OPTIONS)
    @functools.wraps(rule)
    def apply(*inputs: Array, **attrs: Any) -> None:
        handles, grad, indices = inputs[:slots], inputs[place], inputs[place + 1]
        dtype = dtypes.as_dtype(grad.dtype)
        rows.check_range(apply.name, "indices", indices, len(handles[0].item().array))
        pending = np.arange(len(indices))
        while pending.size:
            chosen, first = np.unique(indices[pending], return_index=True)
            old = [variable_scatter.gather_op.kernel(h, chosen, dtype=dtype) for h in handles]
            arrays = [*old, *inputs[slots:place], grad[pending[first]], *inputs[place + 2 :]]
            given = {n: wrap(x, dtypes.as_dtype(x.dtype)) for n, x in zip(names, arrays)}
            with executing_on(None):
                new = _checked(rule, given, slots, attrs)
            for handle, value in zip(handles, new):
                variable_scatter.update_op.kernel(handle, chosen, value._value)
            pending = np.delete(pending, first)

    @apply.shape
    def shape(*inputs: Tensor, **_: Any) -> list[Any]:
        grad, indices = inputs[place : place + 2]
        for handle in inputs[:slots]:
            resources.check_held_dtype(apply.name, handle, grad.dtype)
        check_dims((None,), indices=indices)
        if (held := held_spec(inputs[0]).shape._dims) is not None:
            check_dims((indices._dims and indices._dims[0], *held[1:]), grad=grad)  # type: ignore[arg-type]
        return []


def _averaged(average: Tensor, value: Tensor, decay: Tensor) -> Tensor:
    return average + (value - average) * (1 - decay)


def _shrunk(value: Tensor, threshold: Tensor) -> Tensor:
    """Moves a value towards zero by `threshold`, but not past it."""
    return arithmetic.sign(value) * arithmetic.maximum(abs(value) - threshold, 0)


@_optimizer("GradientDescent", sparse=False)
def _descent(var: Slot, alpha: Tensor, delta: Tensor) -> list[Tensor]:
    return [var - alpha * delta]


@_optimizer("ProximalGradientDescent")
def _proximal(var: Slot, alpha: Tensor, l1: Tensor, l2: Tensor, delta: Tensor) -> list[Tensor]:
    return [_shrunk(var - alpha * delta, alpha * l1) / (1 + alpha * l2)]


@_optimizer("Momentum")
def _momentum(
    var: Slot,
    accum: Slot,
    lr: Tensor,
    grad: Tensor,
    momentum: Tensor,
    *,
    use_nesterov: bool = False,
) -> list[Tensor]:
    accum = accum * momentum + grad
    return [var - lr * (grad + accum * momentum if use_nesterov else accum), accum]


@_optimizer("KerasMomentum")
def _keras_momentum(
    var: Slot,
    accum: Slot,
    lr: Tensor,
    grad: Tensor,
    momentum: Tensor,
    *,
    use_nesterov: bool = False,
) -> list[Tensor]:
    accum = accum * momentum - lr * grad
    return [var + (accum * momentum - lr * grad if use_nesterov else accum), accum]


@_optimizer("Adagrad")
def _adagrad(
    var: Slot, accum: Slot, lr: Tensor, grad: Tensor, *, update_slots: bool = True
) -> list[Tensor]:
    accum = accum + grad * grad if update_slots else accum
    return [var - lr * grad * transcendental.rsqrt(accum), accum]


@_optimizer("AdagradV2")
def _adagrad_v2(
    var: Slot, accum: Slot, lr: Tensor, epsilon: Tensor, grad: Tensor, *, update_slots: bool = True
) -> list[Tensor]:
    accum = accum + grad * grad if update_slots else accum
    return [var - lr * grad / (transcendental.sqrt(accum) + epsilon), accum]


@_optimizer("ProximalAdagrad")
def _proximal_adagrad(
    var: Slot, accum: Slot, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor
) -> list[Tensor]:
    accum = accum + grad * grad
    return [*_proximal(var, lr * transcendental.rsqrt(accum), l1, l2, grad), accum]


@_optimizer("AdagradDA")
def _dual_averaging(
    var: Slot, gradient_accumulator: Slot, gradient_squared_accumulator: Slot, grad: Tensor,
    lr: Tensor, l1: Tensor, l2: Tensor, global_step: Step,
) -> list[Tensor]:  # fmt: skip
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    steps = casting.cast(global_step, var.dtype)
    var = -lr * _shrunk(total, l1 * steps) / (l2 * steps * lr + transcendental.sqrt(squares))
    return [var, total, squares]


@_optimizer("Adadelta")
def _adadelta(
    var: Slot, accum: Slot, accum_update: Slot, lr: Tensor, rho: Tensor, epsilon: Tensor,
    grad: Tensor,
) -> list[Tensor]:  # fmt: skip
    accum = _averaged(accum, grad * grad, rho)
    step = grad * transcendental.sqrt((accum_update + epsilon) / (accum + epsilon))
    return [var - lr * step, accum, _averaged(accum_update, step * step, rho)]


@_optimizer("RMSProp")
def _rms_prop(
    var: Slot, ms: Slot, mom: Slot, lr: Tensor, rho: Tensor, momentum: Tensor, epsilon: Tensor,
    grad: Tensor,
) -> list[Tensor]:  # fmt: skip
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + lr * grad * transcendental.rsqrt(ms + epsilon)
    return [var - mom, ms, mom]


@_optimizer("CenteredRMSProp")
def _centered_rms_prop(
    var: Slot, mg: Slot, ms: Slot, mom: Slot, lr: Tensor, rho: Tensor, momentum: Tensor,
    epsilon: Tensor, grad: Tensor,
) -> list[Tensor]:  # fmt: skip
    mg = _averaged(mg, grad, rho)
    var, ms, mom = _rms_prop(var, ms, mom, lr, rho, momentum, epsilon - mg * mg, grad)
    return [var, mg, ms, mom]


@_optimizer("Adam", sparse=False)
def _adam(
    var: Slot, m: Slot, v: Slot, beta1_power: Tensor, beta2_power: Tensor, lr: Tensor,
    beta1: Tensor, beta2: Tensor, epsilon: Tensor, grad: Tensor, *, use_nesterov: bool = False,
) -> list[Tensor]:  # fmt: skip
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    rate = lr * transcendental.sqrt(1 - beta2_power) / (1 - beta1_power)
    direction = _averaged(m, grad, beta1) if use_nesterov else m
    return [var - rate * direction / (transcendental.sqrt(v) + epsilon), m, v]


@_optimizer("AdamWithAmsgrad", sparse=False)
def _amsgrad(
    var: Slot, m: Slot, v: Slot, vhat: Slot, beta1_power: Tensor, beta2_power: Tensor, lr: Tensor,
    beta1: Tensor, beta2: Tensor, epsilon: Tensor, grad: Tensor,
) -> list[Tensor]:  # fmt: skip
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    vhat = arithmetic.maximum(vhat, v)
    rate = lr * transcendental.sqrt(1 - beta2_power) / (1 - beta1_power)
    return [var - rate * m / (transcendental.sqrt(vhat) + epsilon), m, v, vhat]


@_optimizer("AdaMax", sparse=False)
def _adamax(
    var: Slot, m: Slot, v: Slot, beta1_power: Tensor, lr: Tensor, beta1: Tensor, beta2: Tensor,
    epsilon: Tensor, grad: Tensor,
) -> list[Tensor]:  # fmt: skip
    m, v = _averaged(m, grad, beta1), arithmetic.maximum(beta2 * v, abs(grad))
    return [var - lr / (1 - beta1_power) * m / (v + epsilon), m, v]


@_optimizer("FtrlV2")
def _ftrl_v2(
    var: Slot, accum: Slot, linear: Slot, grad: Tensor, lr: Tensor, l1: Tensor, l2: Tensor,
    l2_shrinkage: Tensor, lr_power: Tensor, *, multiply_linear_by_lr: bool = False,
) -> list[Tensor]:  # fmt: skip
    before, accum = accum**-lr_power, accum + grad * grad
    after = accum**-lr_power
    unit = lr if multiply_linear_by_lr else 1
    change = lr * (grad + 2 * l2_shrinkage * var) - (after - before) * var
    linear = linear + (change if multiply_linear_by_lr else change / lr)
    quadratic = (after if multiply_linear_by_lr else after / lr) + 2 * l2 * unit
    return [division.divide_no_nan(-_shrunk(linear, l1 * unit), quadratic), accum, linear]


@_optimizer("Ftrl")
def _ftrl(
    var: Slot, accum: Slot, linear: Slot, grad: Tensor, lr: Tensor, l1: Tensor, l2: Tensor,
    lr_power: Tensor, *, multiply_linear_by_lr: bool = False,
) -> Sequence[Tensor]:  # fmt: skip
    inputs = var, accum, linear, grad, lr, l1, l2, 0, lr_power
    return _ftrl_v2(*inputs, multiply_linear_by_lr=multiply_linear_by_lr)


@_optimizer("AddSign", sparse=False)
def _add_sign(
    var: Slot, m: Slot, lr: Tensor, alpha: Tensor, sign_decay: Tensor, beta: Tensor, grad: Tensor
) -> list[Tensor]:
    m = _averaged(m, grad, beta)
    agreement = arithmetic.sign(grad) * arithmetic.sign(m)
    return [var - lr * (alpha + sign_decay * agreement) * grad, m]


@_optimizer("PowerSign", sparse=False)
def _power_sign(
    var: Slot, m: Slot, lr: Tensor, logbase: Tensor, sign_decay: Tensor, beta: Tensor, grad: Tensor
) -> list[Tensor]:
    m = _averaged(m, grad, beta)
    agreement = arithmetic.sign(grad) * arithmetic.sign(m)
    return [var - lr * transcendental.exp(logbase * sign_decay * agreement) * grad, m]
