"""Asynchronous execution."""

import os
import threading
import warnings

import pytest
from device_kit import LoggingDevice
from numpy.testing import assert_array_equal
from tapeflow.experimental import Executor, async_scope, tensor_status

import tapeflow as tf


class Gate(LoggingDevice):
    """Holds up the executor that runs an op on it, until it is opened."""

    def __init__(self):
        super().__init__()
        self.reached, self.opened = threading.Event(), threading.Event()

    def execute(self, op, inputs):
        self.reached.set()
        assert self.opened.wait(30)
        return super().execute(op, inputs)

    def close(self):
        with self:
            tf.negative(1.0)
        assert self.reached.wait(30)


@pytest.fixture
def gate():
    device = Gate()
    yield device
    device.opened.set()


def test_ops_return_at_once_with_their_shapes(gate):
    v = tf.Variable([1.0, 2.0])
    add = tf.function(lambda x: v.assign_add(x))
    with Executor():
        gate.close()
        with tf.GradientTape() as tape:
            y = tf.reduce_sum(tf.stack([v, v * v]), 1)
        gradient = tape.gradient(y, v)
        add(gradient)
        assert (y.shape, gradient.shape) == ((2,), (2,))
    assert_array_equal(v, [1, 2])
    with Executor():
        threading.Timer(0.05, gate.opened.set).start()
        assert_array_equal(y + 1, [4, 6])


def test_a_failure_poisons_what_follows_and_shows_its_line(gate):
    v = tf.Variable(0)
    with Executor() as executor:
        gate.close()
        good = tf.range(3)
        bad = tf.gather(good, [7])
        later = good + 1
        v.assign(1)
        gate.opened.set()
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"py:\d+: bad = tf.gather"):
            executor.wait()
        with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"):
            tf.range(2)
        executor.clear_error()
        assert (tensor_status(good), int(v)) == (None, 0)
        assert tensor_status(bad).message == tensor_status(later).message
    with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"):
        bad + 1


def test_cancel_drops_what_has_not_begun(gate):
    v = tf.Variable(0)
    with Executor() as executor:
        gate.close()
        v.assign_add(1)
        dropped = tf.ones(2)
        executor.cancel()
        v.assign_add(10)
        gate.opened.set()
        executor.wait()
    assert isinstance(tensor_status(dropped), tf.errors.CancelledError)
    assert int(v) == 10


def test_a_full_queue_holds_the_launcher_back(gate):
    executor, launched = Executor(queue_size=4), []

    def launch():
        with executor:
            gate.close()
            launched.extend(tf.negative(1.0) for _ in range(50))

    thread = threading.Thread(target=launch)
    thread.start()
    thread.join(0.3)
    assert len(launched) <= 3
    gate.opened.set()
    thread.join()
    assert [float(x) for x in launched] == [-1] * 50


def test_async_scope_finishes_its_work_and_raises_at_its_end():
    total = tf.Variable(0)
    with pytest.raises(tf.errors.InvalidArgumentError), async_scope():
        assert not tf.config.experimental.get_synchronous_execution()
        for n in range(100):
            total.assign_add(n)
        tf.ones(2) + tf.ones(3)
    assert tf.config.experimental.get_synchronous_execution()
    assert int(total) == 4950


def test_the_default_context_can_be_asynchronous_for_every_thread():
    seen = []
    thread = threading.Thread(
        target=lambda: seen.append(tf.config.experimental.get_synchronous_execution())
    )
    tf.config.experimental.set_synchronous_execution(False)
    try:
        thread.start()
        thread.join()
        v = tf.Variable(tf.ones(2))
        v.assign_add([1, 2])
    finally:
        tf.config.experimental.set_synchronous_execution(True)
    assert seen == [False]
    assert_array_equal(v, [2, 3])


def test_a_context_with_an_executor():
    context = tf.experimental.Context(executor=Executor())
    with context:
        bad = tf.gather(tf.range(3), 7)
    with pytest.raises(tf.errors.InvalidArgumentError):
        context.executor.wait()
    assert tensor_status(bad) is not None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finds_queued_ops_cancelled(gate):
    with Executor(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        gate.close()
        queued = tf.ones(2)
        if (child := os.fork()) == 0:
            works = isinstance(tensor_status(queued), tf.errors.CancelledError)
            os._exit(int(not (works and float(tf.ones([]) + 1) == 2)))
    assert os.waitpid(child, 0)[1] == 0


def test_an_op_that_makes_a_resource_or_a_list_can_be_queued():
    with tf.experimental.Executor():
        table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
        items = tf.raw_ops.TensorListFromTensor(tensor=[1, 2, 3], element_shape=-1)
        assert int(tf.raw_ops.LookupTableSizeV2(table_handle=table)) == 0
        assert int(tf.raw_ops.TensorListLength(input_handle=items)) == 3
