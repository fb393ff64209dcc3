"""`tf.experimental.numpy.random`, which draws from the same streams as `tf.random`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tapeflow._core import dtypes, seeds
from tapeflow._core.tensor import Tensor
from tapeflow._library.numpy_api import layout
from tapeflow._library.numpy_api.promotion import (
    asarray,
    chosen,
)
from tapeflow._ops import random_distributions, random_stateful, sizes


def _shape(size: Any) -> Any:
    return [] if size is None else layout.listed(size)


def seed(s: Any) -> None:
    seeds.set_seed(int(s))


def standard_normal(size: Any = None) -> Tensor:
    return random_stateful.normal(_shape(size), dtype=dtypes.float64)


def randn(*args: Any) -> Tensor:
    return standard_normal(args)


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    low, high = layout.broadcast_arrays(asarray(low, float), asarray(high, float))
    shape = sizes.dims(low) if size is None else _shape(size)
    return random_stateful.uniform(shape, low, high, dtypes.float64)


def random(size: Any = None) -> Tensor:
    return uniform(size=size)


def rand(*size: Any) -> Tensor:
    return uniform(size=size)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64) -> Tensor:
    if high is None:
        low, high = 0, low
    if (dtype := chosen(dtype)) not in dtypes.INDICES:
        raise ValueError(f"randint draws int32 or int64, not {dtype.name}.")
    return random_stateful.uniform(_shape(size), asarray(low, dtype), asarray(high, dtype), dtype)


def poisson(lam: Any = 1.0, size: Any = None) -> Tensor:
    return random_distributions.poisson(_shape(size), lam, dtypes.int64)
