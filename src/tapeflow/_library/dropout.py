"""Dropout, with each way of drawing its mask."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from tapeflow._core import seeds
from tapeflow._core.conversion import as_tensor
from tapeflow._core.overloads import overloadable
from tapeflow._core.shapes import TensorShape
from tapeflow._core.state import inside_function
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._ops import comparisons, random_stateful, random_stateless, sizes


def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """Zeroes each element with probability `rate`, and divides the others by `1 - rate`.

    The mask has `noise_shape`, which broadcasts to the shape of `x`; None in it is that of `x`.
    """
    if isinstance(rate, numbers.Real) and rate == 0:
        seeds.seed_attrs(seed)  # later ops get the seeds that they would at any other rate
    return general_dropout(
        x,
        rate,
        lambda shape, dtype: random_stateful.uniform(shape, dtype=dtype, seed=seed),
        noise_shape,
    )


def stateless_dropout(
    x: Any,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """As `dropout`, with a mask decided by a `seed` of two integers."""

    def sample(shape: Any, dtype: Any) -> Tensor:
        return random_stateless.stateless_uniform(shape, seed, dtype=dtype, alg=rng_alg)

    return general_dropout(x, rate, sample, noise_shape)


@overloadable
def general_dropout(
    x: Any,
    rate: Any,
    uniform_sampler: Callable[..., Any],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """As `dropout`, with numbers in [0, 1) from `uniform_sampler(shape=..., dtype=...)`."""
    x = as_tensor(x)
    if not x.dtype.is_floating:
        raise ValueError(f"dropout: `x` is scaled, so it must be a float, not {x.dtype.name}.")
    if isinstance(rate, numbers.Real):
        rate = float(rate)
        if rate < 0 or rate >= 1:
            raise ValueError(f"dropout: `rate` must be in [0, 1), but is {rate}.")
        if rate == 0:
            return x
        scaled = x * (1 / (1 - rate))
    else:
        rate = as_tensor(rate) if isinstance(rate, Operand) else rate
        if not isinstance(rate, Tensor) or rate.dtype is not x.dtype or rate.ndim:
            raise ValueError(
                f"dropout: `rate` must be a number or a {x.dtype.name} scalar, not {rate!r}."
            )
        scaled = x / (1 - rate)
    noise = uniform_sampler(shape=_mask_shape(x, noise_shape), dtype=x.dtype)
    result = comparisons.select(noise >= rate, scaled, 0)
    if inside_function():
        result.set_shape(x.shape)
    return result


def _mask_shape(x: Tensor, noise_shape: Any) -> Any:
    if noise_shape is None:
        return sizes.shape(x)
    if isinstance(noise_shape, (list, tuple, TensorShape)) and len(noise_shape) == x.ndim:
        return [own if size is None else size for own, size in zip(sizes.dims(x), noise_shape)]
    return noise_shape
