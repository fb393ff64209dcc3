"""`tf.random.Generator`: a stream of random numbers whose position is a variable."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapeflow._core import dtypes, seeds
from tapeflow._core.conversion import as_tensor, constant
from tapeflow._core.state import init_scope
from tapeflow._core.static import known_ints
from tapeflow._core.tensor import Operand, Tensor
from tapeflow._core.trackable import AutoTrackable
from tapeflow._ops import (
    casting,
    creation,
    joining,
    random_distributions,
    random_stateless,
    reductions,
    reshaping,
)
from tapeflow._ops.random_stateless import Algorithm
from tapeflow._ops.variables import Variable

_global_generator: Generator | None = None


def _number_of(alg: Any) -> Any:
    return random_stateless.algorithm_number(Algorithm.PHILOX if alg is None else alg)


def _state_size(alg: Any) -> int:
    return 2 if Algorithm(int(alg)) is Algorithm.THREEFRY else 3


def _as_words(values: Any) -> Tensor:
    """Returns int64 words, taking those of 2**63 and above as unsigned."""
    if isinstance(values, Operand):
        return casting.cast(values, dtypes.int64)
    if isinstance(values, (list, tuple)) and any(isinstance(item, Operand) for item in values):
        return joining.stack([_as_words(item) for item in values])
    integers = np.array(values, object)
    words = np.array([int(item) % 2**64 for item in integers.flat], np.uint64)
    return constant(words.view(np.int64).reshape(integers.shape))


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """Returns a generator's state for a seed.

    A Python integer is spread over the words, lowest first. The elements of anything else are the
    words themselves, with zeros in front if they are too few.
    """
    size = _state_size(random_stateless.algorithm_number(alg))
    if isinstance(seed, int):
        seed = [seed >> 64 * index for index in range(size)]
    words = reshaping.reshape(_as_words(seed), [-1])[:size]
    return joining.concat([creation.zeros([size], dtypes.int64), words], 0)[-size:]


def _state_of(key: Any, counter: Any) -> Tensor:
    key, counter = _as_words(key), _as_words(counter)
    key.shape.assert_is_compatible_with([])
    counter.shape.assert_has_rank(1)
    return joining.concat([counter, joining.stack([key])], 0)


class Generator(AutoTrackable):
    """Draws random numbers, and keeps its position in the variable `state`.

    Make one with `from_seed` or another of the class methods. It can be used from several threads
    and inside a `tf.function`.
    """

    def __init__(self, copy_from: Any = None, state: Any = None, alg: Any = None) -> None:
        if copy_from is not None:
            if state is not None or alg is not None:
                raise ValueError("Generator: give `copy_from`, or `state` and `alg`, but not both.")
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        if state is None or alg is None:
            raise ValueError("Generator needs `state` and `alg`. Use Generator.from_seed.")
        self._alg = random_stateless.algorithm_number(alg)
        if not isinstance(state, Variable):
            state = Variable(_as_words(state), trainable=False, name="StateVar")
        if not isinstance(self._alg, Operand):
            state.shape.assert_is_compatible_with([_state_size(self._alg)])
        self._state_var = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        """Returns a generator that starts at `state`, and shares it if it is a variable."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        """Returns a generator that starts at `create_rng_state(seed, alg)`."""
        alg = _number_of(alg)
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """Returns a generator that starts somewhere else each time."""
        seeds.refuse_if_deterministic("Use Generator.from_seed, or tf.random.set_global_generator.")
        alg = _number_of(alg)
        return cls(state=seeds.entropy(_state_size(alg)), alg=alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        """Returns a generator for a scalar `key`, positioned at the vector `counter`."""
        return cls(state=_state_of(key, counter), alg=alg)

    @property
    def state(self) -> Variable:
        """The words of the counter, lowest first, and then the key."""
        return self._state_var

    @property
    def algorithm(self) -> Any:
        return self._alg

    @property
    def key(self) -> Tensor:
        """What chooses the stream. Generators with different keys are independent."""
        return self._state_var[-1]

    def reset(self, state: Any) -> None:
        self._state_var.assign(_as_words(state))

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset(_state_of(key, counter))

    def skip(self, delta: Any) -> Tensor:
        """Moves on as a draw of `delta` numbers would, and returns the state from before."""
        alg, delta = casting.cast(self._alg, dtypes.int32), casting.cast(delta, dtypes.uint64)
        return random_stateless.read_and_skip_op(self._state_var.handle, alg, delta)

    def _reserve(self, shape: Any) -> list[Any]:
        """Returns the inputs `key`, `counter` and `alg` for a stateless draw of this shape."""
        shape = as_tensor(shape, dtypes.int32)
        sizes = known_ints(shape)
        count = reductions.reduce_prod(shape) if sizes is None else math.prod(sizes)
        state = casting.bitcast(self.skip(count), dtypes.uint64)
        key, variable = state[2:], self._state_var
        replica = variable._replica_id() if variable._is_replicated else None
        if replica is not None:  # the replicas share a state, but each has a stream of its own
            counter = constant([replica, 0], dtypes.uint64)
            key = random_stateless.full_int_op([1], key, counter, self._alg, dtype=dtypes.uint64)
        return [key, state[:2], self._alg]

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Returns normally distributed numbers."""
        dtype = random_stateless.normal_dtype(dtype)
        values = random_stateless.normal_op(shape, *self._reserve(shape), dtype=dtype)
        return random_stateless.shifted(values, mean, stddev)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """As `normal`, but numbers over two `stddev` from the mean are drawn again."""
        dtype = random_stateless.normal_dtype(dtype)
        values = random_stateless.truncated_normal_op(shape, *self._reserve(shape), dtype=dtype)
        return random_stateless.shifted(values, mean, stddev)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Returns numbers spread evenly over [minval, maxval).

        For floats `maxval` defaults to 1. Integers take every value if both bounds are None.
        """
        dtype = dtypes.as_dtype(dtype)
        random_stateless.check_bounds("Generator.uniform", minval, maxval, dtype)
        return random_stateless.keyed_uniform(shape, self._reserve(shape), minval, maxval, dtype)

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        """Returns integers that take every value of their dtype."""
        return random_stateless.full_int_op(shape, *self._reserve(shape), dtype=dtype)

    def binomial(
        self,
        shape: Any,
        counts: Any,
        probs: Any,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        """Returns how many of `counts` trials succeed. `shape` ends with the parameters' shape."""
        inputs = self._state_var.handle, self._alg, shape, as_tensor(counts), as_tensor(probs)
        return random_distributions.stateful_binomial_op(*inputs, dtype=dtype)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Returns seeds for the stateless functions, as the columns of a [2, count] matrix."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return joining.stack([keys, creation.zeros_like(keys)])

    def split(self, count: int = 1) -> list[Generator]:
        """Returns `count` generators that are independent of each other and of this one."""
        keys = joining.unstack(self.uniform_full_int([count], dtypes.int64), count)
        return [Generator.from_key_counter(key, [0, 0], self._alg) for key in keys]


def get_global_generator() -> Generator:
    """Returns the process's generator, which starts unseeded. `set_seed` does not affect it."""
    global _global_generator
    if _global_generator is None:
        with init_scope():
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


def set_global_generator(generator: Generator) -> None:
    """Replaces the process's generator. Functions traced already keep the old one."""
    global _global_generator
    _global_generator = generator
