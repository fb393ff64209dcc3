"""Compiled products under every way of blocking them. Whole numbers make the sums exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tapeflow as tf
from tapeflow._compiler import blocking, partition, product_kernel
from tapeflow._compiler.host import current_host


def whole_numbers(rng, *shape, dtype="float32"):
    return tf.constant(rng.integers(-4, 5, shape), dtype)


def compare(function, *inputs):
    compiled = tf.function(function, autograph=False, jit_compile=True)
    for found, expected in zip(compiled(*inputs), function(*inputs), strict=True):
        assert_array_equal(found, expected)


@pytest.fixture
def pretend(monkeypatch, jit):
    """Returns a function that picks a machine, whose small cache cuts up even small products."""

    def pick(rng):
        monkeypatch.setenv("TAPEFLOW_VECTOR_BITS", rng.choice(["128", "256", "512"]))
        host = current_host()._replace(
            l2_bytes=int(rng.choice([32, 128, 512])) << 10, cores=int(rng.choice([1, 2, 7]))
        )
        monkeypatch.setattr(blocking, "_WORTH_UNROLLING", rng.choice([0, 1 << 21]))
        monkeypatch.setattr(partition, "current_host", lambda: host)

    jit("auto")
    return pick


def random_product(rng):
    rows, depth, columns = (int(x) for x in np.exp(rng.uniform(2, [6.2, 7, 6])))
    batch, dtype = rng.choice([1, 1, 3]), rng.choice(["float32", "float32", "float64"])
    flip_a, flip_b = map(bool, rng.integers(2, size=2))
    a = whole_numbers(rng, batch, *[rows, depth][:: 1 - 2 * flip_a], dtype=dtype)
    b = whole_numbers(rng, batch, *[depth, columns][:: 1 - 2 * flip_b], dtype=dtype)
    bias = whole_numbers(rng, columns, dtype=dtype)
    compare(lambda a, b, bias: [tf.nn.relu(tf.matmul(a, b, flip_a, flip_b) + bias)], a, b, bias)


def test_random_products_meet_every_blocking(pretend, monkeypatch):
    seen, choose = [], product_kernel.choose_blocking
    monkeypatch.setattr(
        product_kernel, "choose_blocking", lambda *args: seen.append(choose(*args)) or seen[-1]
    )
    for seed in range(80):
        rng = np.random.default_rng(seed)
        pretend(rng)
        random_product(rng)
    kinds = {(unit.slabs > 1, unit.packs_a, unit.packs_b) for unit in seen}
    assert kinds >= {(slabs, False, b) for slabs in (False, True) for b in (False, True)}
    assert kinds >= {(True, True, False), (True, True, True)}
    assert {unit.unrolled for unit in seen} >= {1, 4, 8}


@pytest.mark.parametrize("seed", range(15))
def test_random_convolutions_and_their_gradients(seed, pretend):
    rng = np.random.default_rng(seed)
    pretend(rng)
    batch, height, width, window, stride, depth, filters = map(
        int, rng.integers([1, 5, 5, 1, 1, 3, 3], [4, 14, 14, 4, 3, 150, 150])
    )
    padding = str(rng.choice(["SAME", "VALID"]))

    def function(x, kernel):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            y = tf.nn.conv2d(x, kernel, stride, padding)
        return [y, *tape.gradient(y, [x, kernel], tf.sign(y))]

    images = whole_numbers(rng, batch, height, width, depth)
    compare(function, images, whole_numbers(rng, window, window, depth, filters))


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(301, 700, 523), (37, 5000, 21), (130, 100_000, 3)]
)
def test_large_products(rows, depth, columns, flip_a, flip_b, jit):
    jit("auto")
    rng = np.random.default_rng(0)
    a = whole_numbers(rng, *[rows, depth][:: 1 - 2 * flip_a])
    b = whole_numbers(rng, *[depth, columns][:: 1 - 2 * flip_b])
    compare(lambda a, b: [tf.matmul(a, b, flip_a, flip_b) + 1], a, b)
