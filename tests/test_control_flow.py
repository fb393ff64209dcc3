"""cond, while_loop and tensor lists: traced and compiled, they agree with eager execution."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapeflow as tf
from tapeflow._compiler import plan
from tapeflow._compiler.program import Program
from tapeflow._function import residuals
from tapeflow._ops import lists

pytestmark = pytest.mark.usefixtures("each_jit_mode")


def double(value):
    return tf.constant(value, tf.float64)


def derivative(function):
    def slope(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(function(x, *rest)))
        return tape.gradient(total, x, unconnected_gradients="zero")

    return slope


def tangent(function):
    def slope(x, *rest):
        with tf.autodiff.ForwardAccumulator(x, tf.cos(x)) as accumulator:
            y = function(x, *rest)
        return accumulator.jvp(y, "zero")

    return slope


def repeat(count, step, *state):
    body = lambda i, *state: (i + 1, *step(i, *state))  # noqa: E731
    return tf.while_loop(lambda i, *_: i < count, body, (0, *state))[1:]


def branching(x, n):
    return tf.cond(x[0] * tf.cast(n - 1, x.dtype) > 0, lambda: tf.exp(x) * x, lambda: x[::-1] * 2)


def looping(x, n):
    return repeat(n, lambda i, y: [tf.sin(y) * x + 1], x)[0]


def nested(x, n):
    def step(i, y, z):
        y = tf.cond(i % 2 == 0, lambda: looping(y, i), lambda: y * z)
        return tf.tanh(y), z + tf.reduce_sum(y) / 4

    return tf.multiply(*repeat(n, step, x, x[0]))


def with_lists(x, n):
    rows, shape = lists.from_tensor(tf.stack([x, x * x, -x, x + 1])), x.shape

    def step(i, items):
        last = lists.get_item(items, i, x.dtype, shape)
        item = tf.tanh(last) * lists.get_item(rows, i, x.dtype, shape)
        return [lists.set_item(items, i + 1, item + last, grows=True)]

    (items,) = repeat(n, step, lists.set_item(lists.reserve(1, x.dtype), 0, x))
    return lists.stack(items, x.dtype, shape)


def growing(x, n):
    body = lambda i, y: (i + 1, tf.concat([y, tf.sin(y[-1:])], 0))  # noqa: E731
    return tf.while_loop(lambda i, _: i < n, body, (0, x), ([], [None]))[1]


@pytest.mark.parametrize("size", [3, None])
@pytest.mark.parametrize("function", [branching, looping, nested, with_lists, growing])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        derivative,
        tangent,
        lambda f: derivative(derivative(f)),
        lambda f: tangent(derivative(f)),
    ],
    ids=["value", "reverse", "forward", "second", "forward_over_reverse"],
)
def test_derivatives_inside_a_trace(function, transform, size):
    signature = [tf.TensorSpec([size], tf.float64), tf.TensorSpec([], tf.int32)]
    traced, x = tf.function(transform(function), signature, autograph=False), double([0.3, -0.6, 1])
    for n in (0, 3):
        assert_allclose(traced(x, n), transform(function)(x, tf.constant(n)), atol=1e-12)


@pytest.mark.parametrize("function", [branching, nested, with_lists])
def test_second_derivative_around_a_call(function):
    arguments = double([0.3, -0.6, 1]), tf.constant(3)
    expected = derivative(derivative(function))(*arguments)
    traced = tf.function(function, autograph=False)
    assert_allclose(derivative(derivative(traced))(*arguments), expected, atol=1e-12)


def test_variables_are_read_written_and_differentiated_in_order():
    def run(wrap):
        weight, total = tf.Variable(double([1, 2])), tf.Variable(double([0.5, 0.5]))

        @wrap
        def function(n):
            def step(i, y):
                tf.cond(i > 0, lambda: total.assign_add(y), lambda: total.assign(-total))
                return [tf.sin(y * weight) * total]

            with tf.GradientTape() as tape:
                (y,) = repeat(n, step, double([1, 1]))
            return y, *tape.gradient(y, [weight, total])

        return [*function(tf.constant(3)), *function(tf.constant(2)), total.numpy()]

    assert_allclose(run(tf.function), run(lambda f: f))


def test_random_ops_draw_anew_and_gradients_use_those_draws():
    @tf.function
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, total = repeat(4, lambda i, y, t: [y * (r := tf.random.uniform([])), t + r], x, 0.0)
        return y, total, tape.gradient(y, x)

    y, total, gradient = function(tf.constant(1.0))
    assert_allclose(gradient, y, rtol=1e-6)
    assert y < (total / 4) ** 4


def test_a_custom_gradient_in_a_loop():
    @tf.custom_gradient
    def square(x):
        return x * x, lambda grad: grad * (x + 100)

    function = lambda x: repeat(2, lambda i, y: [square(y)], x)[0]  # noqa: E731
    expected = derivative(function)(double(1.1))
    assert_allclose(tf.function(derivative(function))(double(1.1)), expected)
    assert_allclose(derivative(tf.function(function))(double(1.1)), expected)


def test_a_fault_in_a_loop_raises_after_the_earlier_iterations():
    total = tf.Variable(0.0)
    function = tf.function(lambda x: repeat(9, lambda i, y: [total.assign_add(x[i])], 0.0))
    with pytest.raises(tf.errors.InvalidArgumentError, match="3"):
        function(tf.constant([1.0, 2, 4]))
    assert total.numpy() == 7


def test_an_op_without_a_lowering_in_a_loop():
    function = lambda x: repeat(3, lambda i, y: [tf.linalg.inv(y) + x], x)[0]  # noqa: E731
    x = double([[2, 1], [0.5, 3]])
    assert_allclose(tf.function(derivative(function))(x), derivative(function)(x))


def test_old_versions_of_a_list_keep_their_items():
    @tf.function
    def function(x):
        first = lists.from_tensor(x)
        second = lists.set_item(first, 0, 7.0)
        (third,) = repeat(2, lambda i, items: [lists.set_item(items, i + 1, 9.0)], second)
        return [lists.stack(items, tf.float32, []) for items in (third, first, second)]

    assert_array_equal(function(tf.range(3.0)), [[7, 9, 9], [0, 1, 2], [7, 1, 2]])


def test_refusals():
    x = tf.constant(1.0)
    with pytest.raises(TypeError, match="one branch gives"):
        tf.function(lambda: tf.cond(x > 0, lambda: x, lambda: 0))()
    with pytest.raises(TypeError, match="its body gives"):
        tf.function(lambda: repeat(2, lambda i, y: [tf.cast(y, tf.int32)], x))()
    with pytest.raises(ValueError, match="shape_invariants"):
        tf.function(lambda: repeat(2, lambda i, y: [tf.stack([y, y])], x))()


def random_block(choices, depth):
    """Returns a function from two tensors to two others."""
    kind = choices.choice(["plain", "cond", "loop", "sequence"] if depth else ["plain"])
    if kind == "plain":
        return choices.choice(
            [
                lambda a, b: (b, a),
                lambda a, b: (tf.tanh(a * b), b),
                lambda a, b: (a[::-1] + 0.5, tf.sin(a + b)),
                lambda a, b: (tf.ones_like(a), a * tf.reduce_mean(b)),
            ]
        )
    first, second = (random_block(choices, depth - 1) for _ in range(2))
    if kind == "cond":
        return lambda a, b: tf.cond(a[0] > b[1], lambda: first(a, b), lambda: second(a, b))
    if kind == "loop":
        count = choices.randrange(4)
        return lambda a, b: second(*repeat(count, lambda i, c, d: first(c, d * tf.cos(b)), a, b))
    return lambda a, b: second(*first(a, b))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    block = random_block(random.Random(seed), 3)
    function = lambda x: tf.stack(block(x, tf.cos(3 * x)))  # noqa: E731
    both = lambda x: (function(x), derivative(function)(x))  # noqa: E731
    traced = tf.function(both, autograph=False)
    for x in map(double, np.random.default_rng(seed).normal(size=(3, 5))):
        for got, want in zip(traced(x), both(x)):
            assert_allclose(got, want, atol=1e-12)


@pytest.mark.parametrize("function", [branching, looping, nested, with_lists])
def test_compiles_whole_with_its_second_derivative(function, jit, monkeypatch):
    jit("always")
    slope = derivative(derivative(lambda x: function(x, 3 + tf.cast(x[0], tf.int32))[-3:]))
    if function is with_lists:  # stacking a list of unknown length ends the native code
        slope = derivative(derivative(lambda x: tf.map_fn(tf.tanh, tf.scan(tf.multiply, x))))
    x, traced = double([0.3, -0.6, 1]), tf.function(slope, [tf.TensorSpec([None], tf.float64)])
    expected = slope(x)
    traced(x)
    monkeypatch.setattr("tapeflow._core.kernels._compute", None)
    assert_allclose(traced(x), expected, atol=1e-12)


def test_no_step_of_a_compiled_loop_or_its_gradient_touches_all_rows(jit, monkeypatch):
    jit("always")
    plans, tabulate = [], Program._tabulate
    monkeypatch.setattr(Program, "_tabulate", lambda *x: (plans.append(x[1]), tabulate(*x))[1])
    copies, make = [], plan.list_kernel

    def list_kernel(node, host, takes_over):
        copies.extend([node] * (node.kind == "set" and not takes_over))
        return make(node, host, takes_over)

    monkeypatch.setattr(plan, "list_kernel", list_kernel)

    def function(x):
        step = lambda i, items: [lists.set_item(items, i, tf.sin(x[i]) * x[i])]  # noqa: E731
        return lists.stack(repeat(len(x), step, lists.reserve(len(x), x.dtype))[0], x.dtype, [8])

    x = double(np.random.default_rng(0).normal(size=(5000, 8)))
    assert_allclose(tf.function(derivative(function))(x), derivative(lambda x: tf.sin(x) * x)(x))
    depth = 0
    for step in plans[0]:
        depth += (step.tests) - (step.target is not None and not step.tests)
        assert not depth or step.kernel is None or step.kernel.work < 1000
    assert copies == []


def test_a_long_loop_changes_to_native_code_in_its_first_call(jit, monkeypatch):
    jit("auto")
    calls, run_block = [], residuals.run_block
    monkeypatch.setattr(residuals, "run_block", lambda *x: (calls.append(0), run_block(*x))[1])
    total, rows = tf.Variable(0, dtype=tf.int64), tf.ones([2, 3], tf.int64)
    axis = tf.constant(1)

    def step(i, items):
        total.assign_add(tf.reduce_sum(rows, axis)[i % 2])
        return [lists.set_item(items, i, i, grows=True)]

    count = tf.function(lambda n: lists.stack(repeat(n, step, lists.empty())[0], tf.int32, []))
    assert_array_equal(count(tf.constant(100_000)), np.arange(100_000))
    assert total.numpy() == 300_000
    assert len(calls) < 10_000
