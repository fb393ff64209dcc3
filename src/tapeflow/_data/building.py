"""Making a dataset from the function that makes its plan."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tapeflow._data.chunks import Plan
from tapeflow._data.handles import new_handle
from tapeflow._data.structure import Structure

if TYPE_CHECKING:
    from tapeflow._data.dataset import DatasetV2


def built(structure: Structure, make: Callable[..., Plan], *arguments: Any) -> DatasetV2:
    """Returns the dataset whose plan is `make(*arguments)`; see `handles.call`."""
    from tapeflow._data.dataset import DatasetV2  # which is made of this function's callers

    return DatasetV2(structure, new_handle(make, *arguments))


def rearranged(source: DatasetV2, stage: Callable[..., Plan], *arguments: Any) -> DatasetV2:
    """As `built`, for a stage that chooses and orders elements without looking at them."""
    return built(source._structure, applying(stage), source, *arguments)


def applying(stage: Callable[..., Plan]) -> Callable[..., Plan]:
    def apply(source: Plan, *arguments: Any) -> Plan:
        return source.rearranged(stage, *arguments)

    apply.__name__ = stage.__name__
    return apply


def require_dataset(value: Any, where: str) -> DatasetV2:
    from tapeflow._data.dataset import DatasetV2

    if not isinstance(value, DatasetV2):
        raise TypeError(f"{where} must be a tf.data.Dataset, not {value!r}.")
    return value


def common_structure(datasets: Sequence[DatasetV2], where: str) -> Structure:
    if not datasets:
        raise ValueError(f"{where}: `datasets` must not be empty.")
    structures = (require_dataset(x, f"{where}: each input")._structure for x in datasets)
    problem = f"{where}: the datasets must have elements of one structure and dtype"
    return functools.reduce(lambda a, b: a.widened(b, problem), structures)
