"""TensorFlow 1's initializers, which have a dtype of their own and draw new numbers in each run."""

from __future__ import annotations

import math
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._library import initializers
from tapeflow._ops import creation, random_stateful

_TRUNCATED_STDDEV = 0.87962566103423978  # of a unit normal that is cut at two deviations


class Initializer:
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: None = None) -> Tensor:
        return self._make(shape, dtype or self.dtype)

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**vars(self), "dtype": self.dtype.name}


class Zeros(Initializer):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return creation.zeros(shape, dtype)


class Ones(Initializer):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return creation.ones(shape, dtype)


class Constant(Initializer):
    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)
        self.value = value

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return initializers.Constant(self.value)(shape, dtype)


class RandomUniform(Initializer):
    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_stateful.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(dtype)
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_stateful.normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return random_stateful.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class VarianceScaling(Initializer):
    """Draws with the variance `scale / n`, where `n` counts a weight's inputs, outputs or both."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(dtype)
        if scale <= 0 or mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Expected a positive scale and a fan's name, not {scale}, {mode!r}.")
        if distribution not in ("uniform", "normal", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"There is no distribution {distribution!r}.")
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        *window, inputs, outputs = list(shape) if len(shape) > 1 else [math.prod(shape)] * 2
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        variance = self.scale / max(1.0, fans[self.mode] * math.prod(window))
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return RandomUniform(-limit, limit, self.seed)(shape, dtype)
        if self.distribution == "untruncated_normal":
            return RandomNormal(0.0, math.sqrt(variance), self.seed)(shape, dtype)
        return TruncatedNormal(0.0, math.sqrt(variance) / _TRUNCATED_STDDEV, self.seed)(
            shape, dtype
        )


class GlorotUniform(VarianceScaling):
    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)
