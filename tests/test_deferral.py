"""Eager ops on large tensors are put off and compiled together, which no program should notice."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
from random_programs import Program

import tapeflow as tf
from tapeflow._compiler import batches
from tapeflow._compiler.emit import NATIVE_OPS
from tapeflow._compiler.executable import Prices
from tapeflow._compiler.program import Program as NativeProgram
from tapeflow._core import batch_tree
from tapeflow._core.catalog import find_op
from tapeflow._core.deferrable import DEFERRABLE
from tapeflow._core.deferral import PendingTensor
from tapeflow._core.settings import settings

ARRAY = np.linspace(-2, 2, 256 * 128, dtype=np.float32).reshape(256, 128)
X = tf.constant(ARRAY)


@pytest.fixture(autouse=True)
def fresh_tree(monkeypatch, jit):
    jit("auto")
    monkeypatch.setattr(settings, "shares_memory", False)
    monkeypatch.setattr(settings, "op_determinism", False)
    batch_tree.forget()
    yield
    batch_tree.forget()


@pytest.fixture
def native_calls(monkeypatch):
    """Makes compiling free, and counts the calls of native code."""
    calls, run = [], NativeProgram._run
    monkeypatch.setattr(batches, "_PRICES", Prices(0, 0, 0, 0))
    monkeypatch.setattr(NativeProgram, "_run", lambda *args: calls.append(1) or run(*args))
    return calls


def pending(function=lambda: X * 2.0):
    function()
    result = function()
    assert type(result) is PendingTensor
    return result


def test_each_listed_op_is_pure_and_can_be_compiled():
    for name in DEFERRABLE:
        op = find_op(name)
        assert not op.stateful and (op.lowering_rule or name in NATIVE_OPS), name


def test_small_tensors_new_shapes_and_views_do_not_wait():
    assert type(X * 2.0) is not PendingTensor
    for _ in range(3):
        results = X[0] * 2.0, tf.transpose(X), tf.cast(X, tf.int32)
        assert PendingTensor not in map(type, results)


def test_a_loop_learns_a_chain_of_small_ops_in_one_iteration(monkeypatch):
    lengths, compute = [], batch_tree.Step.compute
    monkeypatch.setattr(
        batch_tree.Step,
        "compute",
        lambda step, *args: lengths.append(step.extent.ops) or compute(step, *args),
    )
    expected = -np.sqrt(np.abs(np.tanh(ARRAY.sum(0))) + 1)
    for _ in range(3):
        lengths.clear()
        y = -tf.sqrt(tf.abs(tf.tanh(tf.reduce_sum(X, 0))) + 1.0)
        np.testing.assert_allclose(y, expected, rtol=1e-5)
    assert lengths == [6]


def test_a_new_small_op_on_a_pending_tensor_fails_where_it_stands():
    y = pending(lambda: tf.reduce_sum(X, 0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        y + tf.ones([3])


def test_shape_and_dtype_are_known_without_computing():
    y = pending(lambda: tf.reduce_sum(tf.tanh(X), 0))
    assert (y.shape, y.dtype, y.ndim, len(y), y.device) == ([128], tf.float32, 1, 128, X.device)
    assert type(y) is PendingTensor and type(y).__name__ == "EagerTensor"


@pytest.mark.parametrize(
    "read",
    [
        np.asarray,
        tf.get_static_value,
        tf.constant,
        tf.Variable,
        copy.deepcopy,
        np.from_dlpack,
        lambda y: y.numpy(),
        lambda y: pickle.loads(pickle.dumps(y)),
        lambda y: tf.stack(list(y)),
        lambda y: tf.function(lambda x: x)(y),
        lambda y: tf.function(lambda: y + 0)(),
        lambda y: next(iter(tf.data.Dataset.from_tensors(y))),
        lambda y: tf.io.parse_tensor(tf.io.serialize_tensor(y), y.dtype),
    ],
)
def test_each_way_of_reading_gets_the_value(read):
    np.testing.assert_array_equal(read(pending()), ARRAY * 2)


def test_another_device_gets_the_value(four_cpus):
    with tf.device("CPU:1"):
        elsewhere = tf.identity(X)
    np.testing.assert_array_equal(elsewhere + X * 2.0, ARRAY + ARRAY * 2)


@pytest.mark.parametrize("seed", range(24))
def test_a_compiled_batch_agrees_with_numpy(seed, native_calls, monkeypatch):
    for name in DEFERRABLE:
        monkeypatch.setattr(find_op(name), "large", 1)
    program = Program(seed * 3000 + seed % 5, special=seed % 2, large=seed % 3)
    inputs = [tf.constant(array) for array in program.inputs]
    expected = [y.numpy() for y in tf.function(program)(*inputs)]
    for _ in range(4):
        for got, want in zip(program(*inputs), expected, strict=True):
            scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), 1)
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * scale)


def train(steps):
    random = np.random.default_rng(0)
    weights = [tf.Variable(random.normal(0, 0.1, s).astype("f")) for s in [(128, 128), (128, 4)]]
    losses = []
    for step in range(steps):
        labels = tf.constant(random.integers(4, size=256))
        with tf.GradientTape() as tape:
            logits = tf.nn.gelu(X @ weights[0]) @ weights[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, grad in zip(weights, tape.gradient(loss, weights)):
            weight.assign(weight - 0.1 / (step + 1) * grad)
        losses.append(float(loss))
    return losses


def test_a_training_step_becomes_one_native_call(native_calls, jit):
    found = train(8)
    native_calls.clear()
    train(8)
    assert len(native_calls) == 8
    jit("never")
    batch_tree.forget()
    native_calls.clear()
    np.testing.assert_allclose(found, train(8), rtol=1e-5)
    assert not native_calls


def test_a_batch_on_numpy_gives_the_same_bits():
    results = [tf.reduce_sum(tf.nn.softmax(X @ tf.transpose(X)), 0).numpy() for _ in range(4)]
    assert len({result.tobytes() for result in results}) == 1


def test_determinism_keeps_ops_on_numpy(native_calls):
    tf.config.experimental.enable_op_determinism()
    assert PendingTensor not in [type(X * 2.0) for _ in range(4)]


def test_axes_and_exponents_are_part_of_the_signature(native_calls):
    for axis, exponent in [(0, 2.0), (1, 3.0), (0, 3.0)] * 4:
        found = tf.reduce_max((X + 3.0) ** exponent, axis)
        np.testing.assert_allclose(found, ((ARRAY + 3) ** exponent).max(axis), rtol=1e-6)


def test_a_batch_may_leave_the_path_that_it_took_last_time(native_calls):
    endings = [lambda a, b: a - b, lambda a, b: b - a, lambda a, b: a - a, lambda a, b: a * b]
    for ending in [*endings, *endings[::-1]] * 3:
        np.testing.assert_array_equal(ending(X + 1.0, X * 2.0), ending(ARRAY + 1, ARRAY * 2))
    assert native_calls


def test_errors_are_raised_by_the_op_that_causes_them():
    def loss(label):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.fill([256], label), X)

    good = pending(lambda: loss(127))
    for bad in (lambda: loss(128), lambda: loss(-1), lambda: good + X, lambda: X @ X):
        for _ in range(3):
            with pytest.raises(tf.errors.InvalidArgumentError):
                bad()
    assert np.isfinite(good).all()


def test_an_op_sees_a_variable_as_it_was():
    variable = tf.Variable(ARRAY)
    variable.scatter_add(tf.IndexedSlices(tf.zeros([1, 128]), [0]))
    doubled = pending(lambda: variable * 2.0)
    variable.scatter_add(tf.IndexedSlices(tf.ones([1, 128]), [0]))
    tf.function(lambda: variable.assign_add(X), jit_compile=True)()
    np.testing.assert_array_equal(doubled, ARRAY * 2)


def test_a_lender_may_reuse_its_memory_after_the_op():
    pending()
    lent = ARRAY.copy()
    doubled = tf.experimental.dlpack.from_dlpack(lent) * 2.0
    lent[:] = 0
    np.testing.assert_array_equal(doubled, ARRAY * 2)


def test_inputs_are_let_go_with_the_last_pending_result():
    for is_read in (False, True):
        x = tf.constant(ARRAY)
        y, link = pending(lambda: x * 2.0), weakref.ref(x)  # noqa: B023, F821
        y = y.numpy() if is_read else None
        del x
        gc.collect()
        assert link() is None


def test_a_long_loop_is_cut_into_batches_that_repeat(native_calls, monkeypatch):
    monkeypatch.setattr(batch_tree, "_USUAL_OPS", 8)
    y, expected = X, ARRAY
    for _ in range(100):
        y, expected = tf.abs(y) * 0.5 + X, np.abs(expected) * np.float32(0.5) + ARRAY
    np.testing.assert_array_equal(y, expected)
    assert len(native_calls) > 25 and batch_tree.tree.size < 60


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(batch_tree, "_MOST_REMEMBERED", 20)
    for rows in range(130, 160):
        np.testing.assert_array_equal(-(-(-X[:rows])), -ARRAY[:rows])  # noqa: B002
        assert batch_tree.tree.size <= 20


def test_threads_read_tensors_while_their_batch_grows(native_calls):
    made, wrong = [X], []

    def check():
        for _ in range(300):
            count = len(made) - 1
            if not np.array_equal(made[count], ARRAY * (-1) ** count):
                wrong.append(count)

    readers = [threading.Thread(target=check) for _ in range(3)]
    for reader in readers:
        reader.start()
    for _ in range(200):
        made.append(-made[-1])
    for reader in readers:
        reader.join()
    assert not wrong
    np.testing.assert_array_equal(made[-1], ARRAY)


def test_waiting_computes_what_is_pending():
    for wait in (tf.experimental.async_wait, tf.test.experimental.sync_devices):
        y = pending()
        wait()
        assert type(y) is type(X)
