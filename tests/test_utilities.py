"""Moving averages, coordinators, row partitions, tables from datasets and small settings."""

import threading

import numpy as np
import pytest

import tapeflow as tf


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_moving_average(wrap):
    weight, average = tf.Variable([1.0, 2.0], name="w"), tf.train.ExponentialMovingAverage(0.75)

    @wrap
    def step():
        average.apply([weight])
        weight.assign_add([4.0, 8.0])

    assert average.average(weight) is None
    for _ in range(3):
        step()
    shadow = average.average(weight)
    assert shadow.numpy().tolist() == [3.75, 7.5]
    assert (shadow.name, shadow.trainable) == ("w/ExponentialMovingAverage:0", False)


def test_moving_average_decays_faster_at_first():
    weight, steps = tf.Variable(0.0, dtype=tf.float64), tf.Variable(0)
    average = tf.train.ExponentialMovingAverage(0.999, steps)
    average.apply([weight])
    weight.assign(1.0)
    average.apply([weight])
    assert average.average(weight).numpy() == pytest.approx(0.9)
    with pytest.raises(TypeError, match="floating-point variables"):
        average.apply([steps])


def test_coordinator_reports_the_first_failure():
    coordinator = tf.train.Coordinator()

    def fail(error):
        with coordinator.stop_on_exception():
            raise error

    threads = [threading.Thread(target=coordinator.wait_for_stop)]
    threads.append(threading.Thread(target=fail, args=[KeyError("first")]))
    for thread in threads:
        thread.start()
    with pytest.raises(KeyError, match="first"):
        coordinator.join(threads)
    coordinator.clear_stop()
    fail(tf.errors.OutOfRangeError(None, None, "the data ran out"))
    fail(KeyError("too late"))
    coordinator.join()
    assert coordinator.should_stop() and coordinator.joined


def test_coordinator_names_threads_that_go_on():
    coordinator, release = tf.train.Coordinator(), threading.Event()
    thread = threading.Thread(target=release.wait, name="deaf", daemon=True)
    thread.start()
    coordinator.register_thread(thread)
    coordinator.request_stop()
    with pytest.raises(RuntimeError, match="deaf"):
        coordinator.join(stop_grace_period_secs=0)
    release.set()


def test_row_partitions():
    rows = tf.experimental.RowPartition
    for partition in (
        rows.from_row_splits([0, 2, 2, 3]),
        rows.from_row_lengths([2, 0, 1]),
        rows.from_row_starts([0, 2, 2], 3),
        rows.from_row_limits([2, 2, 3]),
        rows.from_value_rowids([0, 0, 2], 3),
    ):
        assert repr(partition) == "tf.RowPartition(row_splits=[0 2 2 3])"
    assert partition.offsets_in_rows().numpy().tolist() == [0, 1, 0]
    assert (partition.static_nrows, partition.static_nvals) == (3, 3)
    uniform = rows.from_uniform_row_length(2, nrows=3, dtype=tf.int32)
    assert uniform.is_uniform() and uniform.nvals() == 6 and uniform.dtype == tf.int32
    with pytest.raises(tf.errors.InvalidArgumentError):
        rows.from_row_splits([0, 2, 1])


def test_tables_from_datasets():
    data, words = tf.data.experimental, tf.data.Dataset.from_tensor_slices(["a", "b", "c"])
    keys = tf.constant(["c", "a", "z"])
    assert data.index_table_from_dataset(words)[keys].numpy().tolist() == [2, 0, -1]
    assert data.index_table_from_dataset(words, 1, 2)[keys].numpy().tolist() == [2, 0, 2]
    table = data.table_from_dataset(words.enumerate(), default_value="?", key_dtype=tf.int64)
    assert table[tf.constant([1, 5], tf.int64)].numpy().tolist() == [b"b", b"?"]
    assert data.index_table_from_dataset(words.take(0)).size() == 0
    with pytest.raises(ValueError, match="pairs of scalars"):
        data.DatasetInitializer(words)


def test_sampled_addmm():
    a, b = np.random.default_rng(0).normal(size=(2, 2, 3, 3)).astype(np.float32)
    places = np.array([[[0, 1], [2, 2]], [[1, 0], [0, 2]]])
    _, values, _ = tf.sparse.sampled_addmm(places, tf.ones([2, 2]), [3, 3], a, b, 0.5, 2.0)
    expected = (a @ b)[[[0], [1]], places[..., 0], places[..., 1]] * 2 + 0.5
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_gpu_settings_on_a_cpu():
    config, (cpu,) = tf.config.experimental, tf.config.list_physical_devices("CPU")
    assert config.get_device_details(cpu) == {}
    with pytest.raises(ValueError, match="setting of GPUs"):
        config.set_memory_growth(cpu, True)
    for allowed in (False, True):
        config.enable_tensor_float_32_execution(allowed)
        assert config.tensor_float_32_execution_enabled() is allowed


def test_dimensions():
    second = tf.compat.dimension_at_index(tf.TensorShape([None, 3]), 1)
    assert tf.compat.dimension_value(second) == tf.compat.dimension_value(3) == 3


def test_cross_entropy_has_its_true_gradient_for_any_labels():
    logits, labels = tf.constant([[1.0, 2.0], [0.5, -1.0]]), tf.constant([[0.0, 0.0], [1.0, 2.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    expected = tf.nn.softmax(logits) * [[0.0], [3.0]] - labels
    np.testing.assert_allclose(tape.gradient(loss, logits), expected, rtol=1e-5)


def test_traceback_filtering_is_remembered():
    tf.debugging.disable_traceback_filtering()
    assert not tf.debugging.is_traceback_filtering_enabled()
    tf.debugging.enable_traceback_filtering()
    assert tf.debugging.is_traceback_filtering_enabled()


def test_a_dense_tensor_is_unequal_to_rows_that_do_not_broadcast():
    dense, rows = tf.constant([[1, 2], [3, 4]]), tf.ragged.constant([[1, 2], [3]])
    assert (dense == rows) is False and (dense != rows) is True
    assert (dense == tf.ragged.constant([[1, 2], [3, 5]])).to_list() == [[1, 1], [1, 0]]


def test_dtype_assertions_take_composites():
    for value in (tf.sparse.eye(2, dtype=tf.int32), tf.ragged.constant([[1], []])):
        tf.debugging.assert_type(value, tf.int32)
        tf.debugging.assert_integer(value)
        with pytest.raises(TypeError, match="must be of type"):
            tf.debugging.assert_type(value, tf.float32)


def test_eager_numpy_function_leaves_python_numbers_to_numpy():
    assert tf.numpy_function(np.negative, [0.1], tf.float64).numpy() == -0.1
    assert tf.numpy_function(np.negative, [tf.Variable(0.5)], tf.float32).dtype == tf.float32


def test_per_replica_values_print_as_their_parts_do():
    from tapeflow._distribute.values import PerReplica

    one = tf.constant(1)
    assert str(PerReplica([one, 2])) == f"PerReplica:{{\n  0: {one!s},\n  1: 2\n}}"
