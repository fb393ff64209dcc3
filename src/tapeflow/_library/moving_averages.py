"""`tf.train.ExponentialMovingAverage`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.state import init_scope
from tapeflow._core.tensor import Reference
from tapeflow._library import effects
from tapeflow._ops import arithmetic, casting
from tapeflow._ops.variables import Variable


class ExponentialMovingAverage:
    """Keeps for each variable a copy, which every `apply` moves `1 - decay` of the way to it.

    With `num_updates`, n, the decay is at most (1 + n) / (10 + n). An average starts at its
    variable's value, so it has no bias for `zero_debias` to remove.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._name = decay, num_updates, name
        self._averages: dict[Reference, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Iterable[Variable]) -> Any:
        """Updates the averages of these variables, and first makes those that do not exist."""
        variables = list(var_list)
        for variable in variables:
            if not isinstance(variable, Variable) or not variable.dtype.is_floating:
                raise TypeError(f"Only floating-point variables are averaged, not {variable!r}.")
        decay = casting.cast(self._decay, dtypes.float32)
        if self._num_updates is not None:
            count = casting.cast(self._num_updates, dtypes.float32)
            decay = arithmetic.minimum(decay, (1 + count) / (10 + count))
        updates = []
        for variable in variables:
            if (average := self.average(variable)) is None:
                with init_scope():
                    average = Variable(variable, False, name=self.average_name(variable))
                self._averages[Reference(variable)] = average
            step = (average - variable) * casting.cast(1 - decay, variable.dtype)
            updates.append(average.assign_sub(step))
        return effects.group(updates)

    def average(self, var: Variable) -> Variable | None:
        """Returns the variable that holds the average, or None before the first `apply`."""
        return self._averages.get(Reference(var))

    def average_name(self, var: Variable) -> str:
        return f"{var.name.removesuffix(':0')}/{self._name}"
