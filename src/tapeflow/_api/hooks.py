"""Fills the hooks whose higher layer should load only when it is first used."""

from typing import Any

from tapeflow import _graph
from tapeflow._autodiff import jacobians
from tapeflow._core import batch_tree


def _vectorized_map(*args: Any, **kwargs: Any) -> Any:
    from tapeflow._function.batching import vectorized_map

    return vectorized_map(*args, **kwargs)


def _exporter() -> Any:
    from tapeflow._formats.exporting import graphs

    return graphs


def _batch_runner(*args: Any) -> Any:
    from tapeflow._compiler.batches import runner_for

    return runner_for(*args)


def install() -> None:
    batch_tree.runner_for = _batch_runner
    _graph.exporter = _exporter
    jacobians.vectorized_map = _vectorized_map
