"""tf.function: when it traces, what it captures, and tapes in and around it."""

import collections
import copy
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapeflow as tf

pytestmark = pytest.mark.usefixtures("each_jit_mode")


def trace_counts(arguments, **options):
    function = tf.function(lambda x: None, **options)
    counts = []
    for argument in arguments:
        function(argument)
        counts.append(function.experimental_get_tracing_count())
    return counts


def test_tensors_retrace_on_shape_and_dtype():
    arguments = [tf.ones(2), tf.zeros(2), tf.ones(3), tf.ones(2, tf.int32), np.ones(2, "float32")]
    assert trace_counts(arguments) == [1, 1, 2, 3, 3]


def test_python_values_retrace_on_value_and_type():
    nan = float("nan")
    assert trace_counts([1, 1, True, 1.0, nan, float("nan"), 0.0, -0.0]) == [1, 1, 2, 3, 4, 4, 5, 6]


def test_containers_retrace_on_structure():
    x = tf.ones([])
    assert trace_counts([[x], (x,), {"a": x, "b": x}, {"b": x, "a": x}, [[x]]]) == [1, 2, 3, 3, 4]


def test_reduce_retracing_forgets_sizes_that_change():
    assert trace_counts([tf.ones([n, 2]) for n in (1, 2, 3)], reduce_retracing=True) == [1, 2, 2]


def test_dictionaries_feed_tensors_by_key():
    subtract = tf.function(lambda d: d["a"] - d["b"])
    one, five = tf.constant(1), tf.constant(5)
    assert subtract({"a": five, "b": one}) == 4
    assert subtract({"b": five, "a": one}) == -4


def test_keywords_defaults_and_result_structures():
    Result = collections.namedtuple("Result", "value rest")
    two = tf.constant(2.0)

    @tf.function
    def function(x, scale=two, *rest, shift=0):
        return Result(x * scale + shift, {"none": None, "rest": rest, "text": "s"})

    for _ in range(3):
        assert function(two).value == 4
    result = function(two, 3.0, two, shift=1)
    assert result.value == 7
    assert result.rest == {"none": None, "rest": (2,), "text": b"s"}


def test_signature_serves_all_sizes_and_refuses_others():
    function = tf.function(
        lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), [tf.TensorSpec([None, 2, 2])]
    )
    assert [function(tf.ones([n, 2, 2])).shape for n in (1, 5)] == [(1, 4), (5, 4)]
    assert function([[[1, 2], [3, 4]]]).dtype == tf.float32
    assert function.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError, match="`x` must fit"):
        function(tf.ones([2, 2]))


def test_concrete_function_keeps_its_python_arguments():
    power = tf.function(lambda x, n=2: x**n).get_concrete_function(tf.TensorSpec([None]), n=3)
    assert_allclose(power(x=[2.0]), [8])
    with pytest.raises(TypeError, match="unlike the one it was traced for"):
        power([2.0], 4)


def test_effects_keep_their_order():
    v = tf.Variable(1.0)
    double = tf.function(lambda: v.assign(v * 2))

    @tf.function
    def sequence():
        before = v.read_value()
        double()
        between = v + 0
        v.assign_add(3.0)
        return before, between, v

    assert_array_equal([sequence(), sequence()], [[1, 2, 5], [5, 10, 13]])


def test_variable_arguments_may_be_the_same_variable():
    @tf.function
    def pour(source, sink):
        sink.assign_add(source / 2)
        source.assign(source / 2)

    a, b = tf.Variable(8.0), tf.Variable(1.0)
    pour(a, b)
    assert (a.numpy(), b.numpy()) == (4, 5)
    pour(a, a)
    assert a.numpy() == 3
    assert pour.experimental_get_tracing_count() == 1


class Total(tf.Module):
    value = None

    @tf.function
    def add(self, x):
        if self.value is None:
            self.value = tf.Variable(10 * x)
        return self.value.assign_add(x)


def test_each_instance_makes_its_variables_from_its_first_call():
    a, one = Total(), tf.constant(1.0)
    assert [a.add(one), a.add(one), Total().add(2 * one)] == [11, 12, 22]
    twin = copy.deepcopy(a)
    assert [twin.add(one), a.value] == [13, 12]


def test_functions_keep_neither_instances_nor_arguments_alive():
    instance, argument = Total(), Total()
    function = tf.function(lambda _: tf.ones([]))
    instance.add(tf.constant(1.0))
    function(argument)
    references = weakref.ref(instance), weakref.ref(argument)
    del instance, argument
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_variables_made_from_constants_in_one_trace_keep_their_own_values():
    made = []

    @tf.function
    def build():
        if not made:
            made.extend(tf.Variable(float(number)) for number in range(8))

    build()
    assert [float(variable) for variable in made] == list(range(8))


def test_a_new_variable_on_every_call_is_refused():
    with pytest.raises(ValueError, match="only once"):
        tf.function(lambda: tf.Variable(1.0) + 1)()


def test_second_derivative_through_a_call_reaches_captures():
    scale, offset, x = tf.Variable(1.5), tf.constant(0.25), tf.constant([0.5, 2.0])
    function = tf.function(lambda x: {"y": tf.sin(scale * x + offset), "size": tf.size(x)})
    with tf.GradientTape() as outer:
        outer.watch([x, offset])
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = function(x)["y"]
        slope = inner.gradient(y, x)
    angle = 1.5 * x.numpy() + 0.25
    by_x, by_scale, by_offset = outer.gradient(slope, [x, scale, offset])
    assert_allclose(by_x, -2.25 * np.sin(angle), rtol=1e-5)
    assert_allclose(by_scale, np.sum(np.cos(angle) - 1.5 * x.numpy() * np.sin(angle)), rtol=1e-5)
    assert_allclose(by_offset, np.sum(-1.5 * np.sin(angle)), rtol=1e-5)


def test_gradient_of_a_call_uses_the_values_of_that_call():
    v, x = tf.Variable([2.0, 3.0]), tf.constant([1.0, 1.0])

    @tf.function
    def multiply_then_change(x):
        product = x * v
        v.assign(v * 10)
        return product

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = multiply_then_change(x) + multiply_then_change(x)
    assert_array_equal(tape.gradient(y, x), [22, 33])


def test_sparse_gradient_comes_out_of_a_call():
    table = tf.Variable(tf.ones([5, 2]))
    with tf.GradientTape() as tape:
        rows = tf.function(lambda ids: tf.gather(table, ids) * 3)(tf.constant([4, 1]))
    gradient = tape.gradient(rows, table)
    assert_array_equal(gradient.indices, [4, 1])
    assert_array_equal(gradient.values, np.full((2, 2), 3))


def test_shapes_that_depend_on_data():
    @tf.function
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.boolean_mask(x * 2, x > 0) ** 2)
        return total, tape.gradient(total, x)

    for values, total in ([1.0, -1, 2], 20), ([-1.0, -1, 3], 36), ([-1.0, -1, -1], 0):
        result, gradient = function(tf.constant(values))
        assert result == total
        assert_allclose(gradient, 8 * np.maximum(values, 0))


def test_symbolic_tensors_have_no_python_value():
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="Python bool"):
        tf.function(lambda x: 1 if x > 0 else 2, autograph=False)(tf.ones([]))
    with pytest.raises(NotImplementedError, match="NumPy value"):
        tf.function(np.sin)(tf.ones([]))


def test_a_leaked_tensor_is_refused():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.ones(2))
    with pytest.raises(TypeError, match="belongs to a trace"):
        leaked[0] * 2
    with pytest.raises(ValueError, match="belongs to a trace"):
        tf.function(lambda: leaked[0] * 2)()


def test_a_failed_trace_leaves_the_thread_eager():
    with pytest.raises(ValueError, match="MatMul: a has 3 columns but b has 2 rows"):
        tf.function(lambda x: x @ x)(tf.ones([2, 3]))
    assert tf.executing_eagerly()


def test_autograph_options_take_effect(capfd):
    def show(x):
        print(x)

    features = tf.autograph.experimental.Feature
    function = tf.function(show, experimental_autograph_options=features.BUILTIN_FUNCTIONS)
    function(tf.constant(7))
    function(tf.constant(8))
    assert capfd.readouterr().out == "7\n8\n"
    with pytest.raises(NotImplementedError, match="LISTS"):
        tf.function(show, experimental_autograph_options=features.LISTS)(1)
