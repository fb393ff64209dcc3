"""Compiled code must agree with the NumPy kernels. PROGRAMS=N in the environment tries more."""

import os

import numpy as np
import pytest
from random_programs import Program

import tapeflow as tf

SEEDS = range(int(os.environ.get("PROGRAMS", "40")))


@pytest.fixture(params=["512", "256"], autouse=True)
def vector_bits(request, monkeypatch, jit):
    monkeypatch.setenv("TAPEFLOW_VECTOR_BITS", request.param)
    jit("always")
    return int(request.param)


def assert_compiled_agrees(function, arrays):
    inputs = [tf.constant(array) for array in arrays]
    for got, want in zip(tf.function(function)(*inputs), function(*inputs), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        finite = want.numpy()[np.isfinite(want.numpy())]
        tolerance = 1e-4 if want.dtype == tf.float32 else 1e-10
        scale = max(np.abs(finite).max(initial=0), 1)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_and_empty_shapes_with_nan_and_infinity(seed, vector_bits):
    program = Program(seed * 1000 + vector_bits + seed % 5, special=seed % 2)
    assert_compiled_agrees(program, program.inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_shapes_that_threads_share(seed, vector_bits):
    program = Program(seed * 2000 + vector_bits + seed % 5, large=True)
    assert_compiled_agrees(program, program.inputs)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_repeated_layers_that_share_their_kernels(seed, vector_bits):
    program = Program(seed * 3000 + vector_bits + seed % 5, large=seed % 8)
    count, mirrored = len(program.inputs), [np.flip(array) for array in program.inputs]
    assert_compiled_agrees(
        lambda *x: [*program(*x[:count]), *program(*x[count:])], [*program.inputs, *mirrored]
    )


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_gradients(seed, vector_bits):
    # In float64, rounding does not move the kinks at which gradients jump.
    program = Program(5 * (seed * 1000 + vector_bits), large=seed % 4)

    def gradients(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            results = [tf.sin(y) for y in program(*inputs)]
        found = tape.gradient(results, inputs, unconnected_gradients="zero")
        return [tf.convert_to_tensor(grad) for grad in found]

    assert_compiled_agrees(gradients, program.inputs)
