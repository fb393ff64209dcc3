"""GradientTape: its refusals, what it frees, rules of its own, and its explanations."""

import gc
import re
import sys
import weakref

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._autodiff import overrides
from tapeflow._core.op import REGISTRY
from tapeflow._core.settings import settings
from tapeflow._ops.elementwise import elementwise_op


@pytest.fixture
def cube(monkeypatch):
    """An op without a gradient, which is gone from the registry after the test."""
    monkeypatch.setattr(overrides, "registered", {})
    yield elementwise_op("Cube(x: T) -> y: T", lambda x: x**3, T=REGISTRY["Neg"].types["T"])
    del REGISTRY["Cube"]


def recorded(function, x, **options):
    with tf.GradientTape(**options) as tape:
        tape.watch(x)
        y = function(x)
    return tape, y


def gradient(function, x):
    tape, y = recorded(function, x)
    return tape.gradient(y, x)


def test_refusals():
    x = tf.constant([1.0, 2.0])
    with pytest.raises(RuntimeError, match="recorded nothing"):
        tf.GradientTape().gradient(x, x)
    tape, y = recorded(tf.sin, x, persistent=True)
    with pytest.raises(ValueError, match="not recording"), tape.stop_recording():
        pass
    with pytest.raises(ValueError, match="1 targets"):
        tape.gradient(y, x, [x, x])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \(3,\)"):
        tape.gradient(y, x, tf.ones(3))
    with pytest.raises(TypeError, match="A source"):
        tape.gradient(y, [x, None])


def test_a_spent_tape_starts_afresh_when_entered_again():
    x = tf.Variable(2.0)
    tape, square = recorded(tf.square, x)
    assert tape.gradient(square, x) == 4
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(square, x)
    with tape:
        y = square * x
    assert tape.gradient(y, x) == 4


def test_a_tensor_has_a_gradient_of_one_for_itself_even_unwatched():
    x = tf.constant([2.0, 3.0])
    with tf.GradientTape() as tape:
        pass
    assert tape.gradient(x, x).numpy().tolist() == [1, 1]


def test_dropped_results_are_freed_while_the_tape_records(monkeypatch):
    monkeypatch.setattr(settings, "op_determinism", True)  # so that each result takes memory
    x, dropped = tf.ones([2**17]), []
    with tf.GradientTape() as tape:
        tape.watch(x)
        kept = tf.tanh(tf.exp(x - 1))
        for _ in range(60):
            first, _ = tf.split(tf.tanh(kept * x), 2)
            inner = tf.exp(first)
            dropped.append(weakref.ref(inner))
            inner * inner
        total = tf.reduce_sum(kept)
    assert sum(reference() is not None for reference in dropped) < 8
    np.testing.assert_allclose(tape.gradient(total, x), 1 - np.tanh(1) ** 2, rtol=1e-6)


def test_sweeps_keep_what_a_second_derivative_needs():
    x = tf.constant(0.5, tf.float64)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.exp(x) + 1
            for _ in range(2500):
                tf.exp(y)
        slope = inner.gradient(y, x)
    assert float(outer.gradient(slope, x)) == pytest.approx(np.exp(0.5))


def test_a_long_tape_needs_no_recursion_and_is_freed_without_the_collector():
    def chain(x):
        for _ in range(10 * sys.getrecursionlimit()):
            x = x * one
        return x

    one = tf.constant(1.0)
    reference = weakref.ref(one)
    gc.disable()
    try:
        assert gradient(chain, tf.constant(3.0)) == 1
        tape, _ = recorded(chain, tf.constant(3.0))
        one = tape = None  # noqa: F841
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_a_tape_overrides_gradients_for_itself_alone(wrap):
    def guided(op, grad):
        return tf.where((op.inputs[0] > 0) & (grad > 0), grad, 0.0)

    x = tf.constant([1.0, 2.0, -3.0])
    with tf.GradientTape() as plain, tf.GradientTape() as tape:
        tape.override_gradient("Relu", guided)
        tape.override_gradient("Round", lambda op, grad: grad)
        plain.watch(x)
        tape.watch(x)
        y = wrap(lambda x: tf.nn.relu(x) * [5.0, -7.0, 9.0] + tf.round(x))(x)
    assert tape.gradient(y, x).numpy().tolist() == [6, 1, 1]
    assert plain.gradient(y, x).numpy().tolist() == [5, -7, 0]


def test_an_override_sees_attributes_and_may_be_given_by_name(cube):
    @tf.RegisterGradient("Inspecting")
    def inspecting(op, grad):
        assert (op.type, op.get_attr("transpose_b"), op.get_attr("T")) == ("MatMul", True, x.dtype)
        return op.outputs[0], None

    x = 3 * tf.ones([1, 1])
    with tf.GradientTape() as tape:
        tape.override_gradient("MatMul", "Inspecting")
        tape.watch(x)
        y = tf.matmul(x, x, transpose_b=True)
    assert tape.gradient(y, x) == 9
    with pytest.raises(ValueError, match="no op named 'relu'"):
        tape.override_gradient("relu", inspecting)
    with pytest.raises(LookupError, match="Absent"):
        tape.override_gradient("Relu", "Absent")


def test_register_gradient_fills_a_gap_but_replaces_nothing(cube):
    x = tf.constant(2.0)
    with pytest.raises(LookupError, match="Cube has no gradient"):
        gradient(cube, x)
    tf.RegisterGradient("Cube")(lambda op, grad: 3 * grad * op.inputs[0] ** 2)
    assert gradient(cube, x) == 12
    assert gradient(lambda x: gradient(cube, x), x) == 12
    for name in "Cube", "Mul", "Floor":
        with pytest.raises(KeyError, match=name):
            tf.no_gradient(name)
    with pytest.raises(TypeError, match="string"):
        tf.RegisterGradient(3)


def test_no_gradient_turns_the_error_into_none(cube):
    tf.no_gradient("Cube")
    assert gradient(cube, tf.constant(2.0)) is None


@pytest.mark.parametrize(
    ("result", "message"),
    [(lambda g: [g, g], "2 gradients for 1 inputs"), (lambda g: g[:2], r"shape \(2,\).*\(3,\)")],
)
def test_a_faulty_rule_is_named(result, message):
    def faulty(op, grad):
        return result(grad)

    x = tf.ones(3)
    with tf.GradientTape() as tape:
        tape.override_gradient("Sin", faulty)
        tape.watch(x)
        y = tf.sin(x)
    with pytest.raises(ValueError, match=f"faulty` of Sin.*{message}"):
        tape.gradient(y, x)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: tf.stop_gradient(x * 2) * 3, r"test_tape.py:\d+, by tf.stop_gradient"),
        (lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32), r"test_tape.py:\d+, by a cast"),
        (lambda x: tf.floor(x) + 1, "by Floor"),
        (lambda x: tf.cast(x, tf.int32), "target has dtype int32"),
        (lambda x: tf.constant(np.sin(x * 2)), "NumPy"),
        (lambda x: tf.Variable(0.0, trainable=False).assign(x) * 2, "keeps no history"),
        (tf.custom_gradient(lambda x: (x * 2, lambda dy: None)), "custom gradient returned None"),
        (tf.function(tf.stop_gradient), "inside a tf.function"),
    ],
)
def test_explain_after_a_gradient_of_none(function, reason):
    x = tf.constant(1.5)
    tape, y = recorded(function, x)
    assert tape.gradient(y, x) is None
    assert re.search(reason, tape.explain(y, x))


def test_explain_speaks_only_of_the_source_that_was_asked_about(cube):
    frozen, used, stopped, cubed = (tf.Variable(1.0, trainable=index > 0) for index in range(4))
    plain = tf.constant(1.0)
    with tf.GradientTape() as tape:
        y = frozen * used * plain * tf.stop_gradient(stopped) * cube(cubed)
    assert "not trainable" in tape.explain(y, frozen)
    assert "tape.watch" in tape.explain(y, plain)
    assert "no obstacle" in tape.explain(y, used)
    assert "stop_gradient" in tape.explain(y, stopped)
    assert "Cube has no gradient" in tape.explain(y, cubed)
    assert "stop_gradient" not in tape.explain(y, cubed)


@pytest.mark.parametrize("leave", [lambda y: y.numpy(), lambda y: np.sin(y), lambda y: float(y)])
def test_explain_names_the_line_where_a_value_left(leave):
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = tf.constant(leave(x * 2))
    line = f"test_tape.py:{leave.__code__.co_firstlineno}, where the value leaves"
    assert line in tape.explain(y, x)
