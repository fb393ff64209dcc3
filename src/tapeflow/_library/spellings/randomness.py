"""Older spellings of the random ops. They draw the same numbers as the newer ones."""

from __future__ import annotations

from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.conversion import as_tensor
from tapeflow._core.dtypes import (
    ANY,
    FLOATS,
    INDICES,
    INDICES_32,
    INDICES_64,
    DType,
    float32,
    int32,
    int64,
    uint64,
)
from tapeflow._core.op import composed_op
from tapeflow._core.tensor import Tensor
from tapeflow._ops import (
    casting,
    random_distributions,
    random_stateful,
    random_stateless,
    random_truncated,
    reductions,
    reshaping,
)
from tapeflow._ops.random_stateless import WIDE_INTEGERS, Algorithm

_SEEDED = "shape: T, seed: Tseed"
_GENERATED = "resource: resource, algorithm: int64, shape: shape_dtype"
_ANY_SHAPE: dict[str, Any] = {"shape_dtype": ANY.defaulting_to(int64), "stateful": True}


@composed_op("StatelessRandomGetAlg() -> alg: int32", stateful=True)
def _algorithm() -> Tensor:
    return as_tensor(Algorithm.PHILOX.value)


@composed_op(
    "StatelessRandomGetKeyCounterAlg(seed: Tseed) -> key: uint64, counter: uint64, alg: int32",
    Tseed=INDICES_64,
)
def _keyed(seed: Tensor) -> list[Tensor]:
    return [*random_stateless.key_counter_op(seed), _algorithm()]


@composed_op("RngSkip(resource: resource, algorithm: int64, delta: int64)", stateful=True)
def _skip(resource: Tensor, algorithm: Tensor, delta: Tensor) -> None:
    _reserved(resource, algorithm, delta)


def _reserved(resource: Tensor, algorithm: Tensor, shape: Tensor) -> list[Tensor]:
    """Moves a generator past a draw of this shape, and returns the key, counter and algorithm."""
    alg, count = casting.cast(algorithm, int32), casting.cast(reductions.reduce_prod(shape), uint64)
    state = casting.bitcast(random_stateless.read_and_skip_op(resource, alg, count), uint64)
    return [state[2:], state[:2], alg]


def _draws(stateless: str, stateful: str, draw: Any, default: DType, **types: Any) -> None:
    @composed_op(f"{stateless}({_SEEDED}) -> output: dtype", T=INDICES_32, **types)
    def seeded(shape: Tensor, seed: Tensor, *, dtype: DType = default) -> Tensor:
        return draw(shape, *_keyed(casting.cast(seed, int64)), dtype=dtype)

    @composed_op(f"{stateful}({_GENERATED}) -> output: dtype", **_ANY_SHAPE)
    def generated(
        resource: Tensor, algorithm: Tensor, shape: Tensor, *, dtype: DType = default
    ) -> Tensor:
        return draw(shape, *_reserved(resource, algorithm, shape), dtype=dtype)


for _stateless, _stateful, _draw in (
    ("StatelessRandomUniform", "StatefulUniform", random_stateless.uniform_op),
    ("StatelessRandomNormal", "StatefulStandardNormalV2", random_stateless.normal_op),
    ("StatelessTruncatedNormal", "StatefulTruncatedNormal", random_stateless.truncated_normal_op),
):
    _draws(_stateless, _stateful, _draw, float32, dtype=FLOATS, Tseed=INDICES_64)

_draws(
    "StatelessRandomUniformFullInt",
    "StatefulUniformFullInt",
    random_stateless.full_int_op,
    uint64,
    dtype=WIDE_INTEGERS,
    Tseed=WIDE_INTEGERS.defaulting_to(int64),
)


@composed_op(
    f"StatelessRandomUniformInt({_SEEDED}, minval: dtype, maxval: dtype) -> output: dtype",
    dtype=INDICES,
    T=INDICES,
    Tseed=INDICES_64,
)
def _seeded_integers(shape: Tensor, seed: Tensor, *bounds: Tensor) -> Tensor:
    return random_stateless.uniform_int_op(shape, *_keyed(seed), *bounds)


@composed_op(
    f"StatefulUniformInt({_GENERATED}, minval: dtype, maxval: dtype) -> output: dtype",
    dtype=ANY.defaulting_to(int64),
    **_ANY_SHAPE,
)
def _generated_integers(resource: Tensor, alg: Tensor, shape: Tensor, *bounds: Tensor) -> Tensor:
    return random_stateless.uniform_int_op(shape, *_reserved(resource, alg, shape), *bounds)


@composed_op("NonDeterministicInts(shape: shape_dtype) -> output: dtype", **_ANY_SHAPE)
def _unrepeatable(shape: Tensor, *, dtype: DType = int64) -> Tensor:
    return random_stateless.full_int_op(shape, *_keyed(_fresh_seed(0, 0)), dtype=dtype)


def _fresh_seed(seed: int, seed2: int) -> Tensor:
    return random_stateful.uniform_int_op(
        [2], as_tensor(0, int64), int64.max, seed=seed, seed2=seed2
    )


@composed_op(
    f"StatelessRandomGammaV2({_SEEDED}, alpha: dtype) -> output: dtype",
    dtype=FLOATS - dtypes.bfloat16,
    T=INDICES,
    Tseed=INDICES_64,
)
def _gamma(shape: Tensor, seed: Tensor, alpha: Tensor) -> Tensor:
    return random_distributions.stateless_gamma_op(shape, *_keyed(seed), alpha)


@composed_op(
    "RandomPoisson(shape: S, rate: dtype) -> output: dtype",
    S=INDICES,
    dtype=FLOATS - dtypes.bfloat16,
    stateful=True,
)
def _poisson(shape: Tensor, rate: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return random_distributions.poisson_op(shape, rate, seed=seed, seed2=seed2, dtype=rate.dtype)


@composed_op(
    "ParameterizedTruncatedNormal(shape: T, means: dtype, stdevs: dtype, minvals: dtype,"
    " maxvals: dtype) -> output: dtype",
    dtype=FLOATS,
    T=INDICES,
    stateful=True,
)
def _truncated(shape: Tensor, *parameters: Tensor, seed: int = 0, seed2: int = 0) -> Tensor:
    """The parameters go along the first axis. This op alone draws other numbers than TensorFlow."""
    flat = [reductions.reduce_prod(shape[1:]), shape[0]]
    draws = random_truncated.truncated_op(flat, _fresh_seed(seed, seed2), *parameters)
    return reshaping.reshape(reshaping.transpose(draws), shape)
