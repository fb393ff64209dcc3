"""What tapeflow lacks, but libraries import, subclass or test for. Using any of it raises."""

from __future__ import annotations

from typing import Any, NoReturn

from tapeflow._core import errors


def _absent_class(name: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"tf.{name} is not implemented in tapeflow")

    members = {"__new__": refuse, "__doc__": "Can be subclassed, but has no instances."}
    return type(name.rpartition(".")[2], (), members)


def _absent_kernel(name: str) -> Any:
    """Libraries fall back on ordinary ops when an op has no kernel."""

    def refuse(**kwargs: Any) -> NoReturn:
        raise errors.NotFoundError(None, None, f"The op {name} is not implemented in tapeflow")

    return refuse


Layout = _absent_class("experimental.dtensor.Layout")
Mesh = _absent_class("experimental.dtensor.Mesh")
CudnnRNNV3 = _absent_kernel("CudnnRNNV3")
