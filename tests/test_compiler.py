"""Compiled code: what is fused, where it writes, how it fails, and how exact its functions are."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tapeflow as tf
from tapeflow._compiler.program import Program


@pytest.fixture(autouse=True)
def programs(jit, monkeypatch):
    """The programs that the test loads."""
    jit("always")
    loaded, load = [], Program.load
    monkeypatch.setattr(Program, "load", lambda self: (load(self), loaded.append(self)))
    return loaded


def forbid_numpy_kernels(monkeypatch):
    monkeypatch.setattr("tapeflow._core.kernels._compute", None)


def random(*shape, dtype="float32"):
    return tf.constant(np.random.default_rng(sum(shape)).normal(size=shape), dtype)


def test_a_training_step_is_one_native_call(programs, monkeypatch):
    weights = [tf.Variable(random(3, 3, 2, 4) / 4), tf.Variable(random(36, 5) / 6)]

    @tf.function
    def step(images, labels):
        with tf.GradientTape() as tape:
            x = tf.nn.max_pool2d(
                tf.nn.relu(tf.nn.conv2d(images, weights[0], 1, "SAME")), 2, 2, "VALID"
            )
            logits = tf.reshape(x, [-1, 36]) @ weights[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(0.1 * gradient)
        return loss

    batch = random(4, 6, 6, 2), tf.constant([0, 4, 2, 1])
    first = float(step(*batch))
    forbid_numpy_kernels(monkeypatch)
    assert [float(step(*batch)) for _ in range(20)][-1] < first / 4
    assert len(programs) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.nn.softmax(tf.nn.gelu(x) * 2),
        lambda x: tf.tanh(tf.nn.bias_add(x @ x, x[0])),
        lambda x: (x - tf.reduce_mean(x, -1, True)) / tf.math.reduce_std(x, -1, True),
    ],
    ids=["softmax", "dense", "layer_norm"],
)
def test_fuses_into_one_kernel(function, programs):
    x = random(40, 40)
    assert_allclose(tf.function(function)(x), function(x), atol=1e-5)
    assert [len(program._kernels) for program in programs] == [1]


def test_the_arena_is_reused_along_a_chain(programs):
    def chain(x):
        for _ in range(30):
            x = tf.tanh(x @ x)
        return x

    x = random(64, 64) / 100
    assert_allclose(tf.function(chain)(x), chain(x), atol=1e-6)
    assert programs[0]._arenas.nbytes <= 8 * 64 * 64 * 4


def test_results_and_earlier_reads_survive_later_calls():
    start = tf.ones([100])
    v = tf.Variable(start)
    step = tf.function(lambda: (v.read_value(), v.assign(v * 2) + 0))
    results, view = [step() for _ in range(3)], v[:50]
    step()
    assert_array_equal([[x[0] for x in pair] for pair in results], [[1, 2], [2, 4], [4, 8]])
    assert (start[0], view[0], v[0]) == (1, 8, 16)


def test_variables_that_read_each_other_and_themselves():
    a, b = tf.Variable(random(50, 50)), tf.Variable(random(50, 50) + 1)
    first, second = a.numpy(), b.numpy()

    @tf.function
    def shuffle():
        old = a.read_value()
        a.assign(tf.transpose(b))
        b.assign(b[::-1] + old @ b)

    shuffle()
    assert_array_equal(a, second.T)
    assert_allclose(b, second[::-1] + first @ second, atol=1e-4)


def test_an_embedding_is_updated_where_it_is():
    table = tf.Variable(tf.zeros([1000, 8]))
    update = tf.function(
        lambda ids: table.scatter_add(tf.IndexedSlices(tf.ones([3, 8]), ids))[0, 0]
    )
    update(tf.constant([0, 7, 0]))
    address = table.handle._array.item().array.ctypes.data
    assert update(tf.constant([0, 999, 7])) == 3
    assert table.handle._array.item().array.ctypes.data == address


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda i: tf.gather(tf.range(4.0), i), [3, 0], [1, 4], "GatherV2.* 4"),
        (lambda i: tf.gather(tf.range(4.0), i), [3, 0], [-1, 0], "GatherV2.*-1"),
        (lambda i: tf.range(4.0)[i[0]], [-4, 0], [4, 0], "StridedSlice.* 4"),
        (lambda i: 7 // i, [-1, 2], [1, 0], "FloorDiv.*zero"),
        (
            lambda i: tf.nn.sparse_softmax_cross_entropy_with_logits(i, tf.ones([2, 3])),
            [2, 0],
            [0, 3],
            "SparseSoftmax.* 3",
        ),
    ],
)
def test_a_fault_raises_as_in_eager_mode_with_the_same_effects(function, good, bad, message):
    before, after = tf.Variable(0.0), tf.Variable(0.0)

    @tf.function
    def step(values):
        before.assign_add(1)
        after.assign_add(tf.cast(tf.reduce_sum(function(values)), tf.float32))

    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        step(tf.constant(bad))
    assert (before.numpy(), after.numpy()) == (1, 0)
    step(tf.constant(good))
    assert before.numpy() == 2
    assert_allclose(after, tf.reduce_sum(function(tf.constant(good))), rtol=1e-6)


def test_shapes_that_turn_out_wrong_at_the_call():
    add = tf.function(tf.add, [tf.TensorSpec([None])] * 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"AddV2.*\[2\] and \[3\]"):
        add(tf.ones(2), tf.ones(3))


@pytest.mark.parametrize("size", [10**7, 200_000])
def test_an_impossible_allocation_raises(size):
    outer = tf.function(lambda x: tf.fill([size, size], x))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        outer(tf.ones([]))


def test_the_smallest_integer_divided_by_minus_one_does_not_trap():
    x, y = tf.constant([-(2**31), 7]), tf.constant([-1, -1])
    assert_array_equal(tf.function(lambda x, y: (x // y, x % y))(x, y), [[-(2**31), -7], [0, 0]])


@pytest.mark.parametrize("shape", [(3_000_000,), (2, 1_500_000), (1_500_000, 2), (9000, 5000)])
def test_long_sums_stay_accurate(shape):
    axis = int(np.argmax(shape))
    total = tf.function(lambda x: tf.reduce_sum(tf.broadcast_to(x, shape) + 0, axis))
    assert_allclose(total(tf.fill(shape[-1:], 0.1)), 0.1 * max(shape), rtol=2e-4)


def test_a_large_result_gets_memory_that_nothing_else_can_see():
    double, x = tf.function(lambda x: x * 2), tf.ones([1100, 1000])
    address = double(x)._array.ctypes.data
    part = double(x)[:2, :2]
    assert part._array.ctypes.data == address
    later = [double(x + 1) for _ in range(3)]
    assert len({address, *(y._array.ctypes.data for y in later)}) == 4
    assert_array_equal(part, np.full((2, 2), 2))


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (tf.exp, np.exp),
        (tf.math.expm1, np.expm1),
        (tf.math.log, np.log),
        (tf.math.log1p, np.log1p),
        (tf.tanh, np.tanh),
        (tf.sigmoid, scipy.special.expit),
        (tf.math.erf, scipy.special.erf),
        (tf.math.erfc, scipy.special.erfc),
        (tf.sin, np.sin),
        (tf.cos, np.cos),
    ],
)
def test_float32_functions_over_their_whole_range(function, exact):
    sizes = np.concatenate([np.geomspace(1e-30, 3e38, 20_000), np.linspace(0, 100, 50_000)])
    x = np.concatenate([sizes, -sizes, [math.inf, -math.inf, math.nan]]).astype("float32")
    with np.errstate(all="ignore"):
        expected = exact(x.astype("float64")).astype("float32")
    tolerance = 8e-6 if function is tf.math.erfc else 5e-7  # erfc's argument is squared
    assert_allclose(tf.function(function)(x), expected, rtol=tolerance, atol=3e-38)


def test_like_kernels_are_written_once_and_unlike_ones_apart(programs):
    def layers(x, weights):
        return [(x @ w) * factor for w, factor in zip(weights, (0.0, -0.0, 0.0, 2.0))]

    x, weights = tf.ones([8, 8]), [tf.fill([8, 8], 1.0 + i) for i in range(4)]
    found = np.array(tf.function(layers)(x, weights))[:, 0, 0]
    assert found.tolist() == [0, 0, 0, 64] and np.signbit(found).tolist() == [0, 1, 0, 0]
    assert len({id(kernel.text) for kernel in programs[0]._kernels}) == 3


def test_names_stay_out_of_generated_code(programs):
    v = tf.Variable([1.0, 2.0], name="secret")
    function = tf.function(lambda x: x * v, [tf.TensorSpec([2], name="secret")])
    assert_array_equal(function([3, 4]), [3, 8])
    assert all("secret" not in kernel.text for kernel in programs[0]._kernels)


def test_auto_mode_compiles_only_what_repays_it(programs, jit):
    jit("auto")
    function, x = tf.function(lambda x: tf.tanh(x) * x), random(500, 1000)
    for size in range(1, 200):
        function(tf.ones([size]))
    assert not programs
    for _ in range(40):
        function(x)
    assert len(programs) == 1
    tf.function(tf.tanh, jit_compile=True)(x)
    assert len(programs) == 2


def test_never_means_never(programs, jit):
    jit("never")
    assert tf.function(tf.negative, jit_compile=True)(tf.ones([])) == -1
    assert not programs
    jit("sometimes")
    with pytest.raises(ValueError, match="auto, always or never"):
        tf.function(tf.negative)(tf.ones([]))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (tf.int32, [-1, 300, -(2**31), -(2**31), -(2**31)]),
        (tf.int64, [-1, 300, 3 * 2**30, -(2**63), -(2**63)]),
        (tf.uint8, [255, 44, 0, 0, 0]),
    ],
)
def test_casts_of_floats_out_of_range_are_tensorflows(dtype, expected):
    x = tf.constant([-1.5, 300.7, 3 * 2**30, math.inf, math.nan])
    assert_array_equal(tf.function(tf.cast)(x, dtype), expected)


def test_an_effect_on_numpy_waits_for_a_compiled_assertion():
    half = tf.Variable(tf.zeros([], tf.float16))

    @tf.function
    def count_positive(x):
        tf.debugging.assert_positive(x)
        half.assign_add(1)

    with pytest.raises(tf.errors.InvalidArgumentError):
        count_positive(tf.constant(-1.0))
    assert half.numpy() == 0
