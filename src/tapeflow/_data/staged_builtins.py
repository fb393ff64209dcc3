"""What Python's builtins do with a dataset or an iterator while a function is traced."""

from __future__ import annotations

from typing import Any

from tapeflow._function.control_flow import cond
from tapeflow._ops import checks


def _zipped(*datasets: Any) -> Any:
    if all(hasattr(dataset, "cardinality") for dataset in datasets):
        return datasets[0].zip(datasets)
    return NotImplemented


def _mapped(function: Any, *datasets: Any) -> Any:
    rows = datasets[0] if len(datasets) == 1 else _zipped(*datasets)
    return rows if rows is NotImplemented else rows.map(function)


def _length(dataset: Any) -> Any:
    count = dataset.cardinality()
    checks.assert_op(count >= 0, ["The dataset's length is infinite or unknown."])
    return count


def _next(iterator: Any, *default: Any) -> Any:
    if not default or not hasattr(iterator, "get_next_as_optional"):
        return NotImplemented
    optional = iterator.get_next_as_optional()
    return cond(optional.has_value(), optional.get_value, lambda: default[0])


OF_DATASETS = {
    all: lambda dataset: dataset.reduce(True, lambda found, x: found & x),
    any: lambda dataset: dataset.reduce(False, lambda found, x: found | x),
    enumerate: lambda dataset, start=0: dataset.enumerate(start),
    filter: lambda predicate, dataset: dataset.filter(predicate),
    len: _length,
    map: _mapped,
    zip: _zipped,
}
OF_ITERATORS = {next: _next}
