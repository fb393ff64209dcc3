"""Datasets, iterators and optionals inside tf.function, on NumPy and compiled."""

import numpy as np
import pytest

import tapeflow as tf

Dataset = tf.data.Dataset
NUMBER = tf.TensorSpec([], tf.int64)

pytestmark = pytest.mark.usefixtures("each_jit_mode")


def test_a_dataset_made_of_a_functions_tensors():
    @tf.function
    def total(x, n):
        found = 0.0
        dataset = Dataset.from_tensor_slices(x).map(lambda v: v * tf.cast(n, v.dtype)).batch(n)
        for index, batch in enumerate(dataset):
            if index == n:
                break
            found += tf.reduce_sum(batch)
        return found, len(dataset)

    results = [total(tf.range(9.0), tf.constant(n, tf.int64)) for n in (1, 2, 4)]
    assert [(float(a), int(b)) for a, b in results] == [(0, 9), (12, 5), (144, 3)]
    assert total.experimental_get_tracing_count() == 1


def test_datasets_pass_in_and_out_and_through_branches():
    @tf.function
    def doubled(dataset, twice):
        if twice:
            dataset = dataset.concatenate(dataset)
        return map(lambda x: 2 * x, filter(lambda x: x > 0, dataset))  # noqa: C417

    assert list(doubled(Dataset.range(3), tf.constant(True)).as_numpy_iterator()) == [2, 4, 2, 4]
    assert list(doubled(Dataset.range(2), tf.constant(False)).as_numpy_iterator()) == [2]
    assert doubled.experimental_get_tracing_count() == 1


def test_a_loop_that_breaks_loses_no_element():
    @tf.function(input_signature=[tf.data.IteratorSpec(NUMBER)])
    def until_three(iterator):
        total = np.int64(0)
        for x in iterator:
            total += x
            if x % 3 == 0:
                break
        return total

    iterator = iter(Dataset.range(1, 9))
    assert [int(until_three(iterator)), int(until_three(iterator))] == [6, 15]
    assert int(next(iterator)) == 7


def test_the_end_of_an_iterator():
    iterator = iter(Dataset.range(1))
    fetch = tf.function(lambda: next(iterator, np.int64(-1)))
    assert [int(fetch()), int(fetch())] == [0, -1]
    with pytest.raises(tf.errors.OutOfRangeError, match="End of sequence"):
        tf.function(lambda: next(iterator))()
    with pytest.raises(tf.errors.InvalidArgumentError, match="no value"):
        iterator.get_next_as_optional().get_value()


def test_optionals_are_loop_variables():
    @tf.function
    def last(iterator):
        kept, ahead = tf.experimental.Optional.empty(NUMBER), iterator.get_next_as_optional()
        while ahead.has_value():
            kept = tf.experimental.Optional.from_value(ahead.get_value() * 2)
            ahead = iterator.get_next_as_optional()
        return kept

    assert int(last(iter(Dataset.range(4))).get_value()) == 6
    assert not last(iter(Dataset.range(0))).has_value()


def test_a_map_sees_variables_in_program_order():
    scale = tf.Variable(1, dtype=tf.int64)
    iterator = iter(Dataset.range(1, 9).map(lambda x: x * scale))

    @tf.function
    def step():
        scale.assign_add(1)
        return next(iterator)

    assert [int(step()) for _ in range(3)] == [2, 6, 12]


def test_gradients_pass_through_a_loop_over_a_dataset():
    weight = tf.Variable(2.0)

    @tf.function
    def loss(dataset):
        total = 0.0
        for x in dataset:
            total += weight * weight * x
        return total

    with tf.GradientTape() as tape:
        total = loss(Dataset.from_tensor_slices([1.0, 2.0, 3.0]))
    assert float(tape.gradient(total, weight)) == 24


def test_a_tape_does_not_see_inside_a_pipeline():
    weight = tf.Variable(2.0)
    dataset = Dataset.from_generator(lambda: [weight * 3], tf.float32).map(lambda x: x * weight)
    with tf.GradientTape() as tape:
        element = next(iter(dataset))
    assert (float(element), tape.gradient(element, weight)) == (12, None)
