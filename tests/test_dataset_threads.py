"""The threads of parallel stages, and an iterator's position."""

import concurrent.futures
import subprocess
import sys
import threading

import numpy as np
import pytest

import tapeflow as tf

Dataset = tf.data.Dataset
PATIENCE = 20  # seconds, which pass only if a test fails


def in_python(function):
    return lambda x: tf.numpy_function(function, [x], tf.int64)


def parallel_map(dataset, function, **options):
    return dataset.map(function, 3, **options)


def parallel_interleave(dataset, function, **options):
    return dataset.interleave(lambda x: Dataset.from_tensors(x).map(function), 3, 1, 3, **options)


def prefetch(dataset, function):
    return dataset.map(function).prefetch(2)


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "tapeflow-data"}


@pytest.mark.parametrize("stage", [parallel_map, parallel_interleave])
def test_calls_overlap_and_keep_their_order(stage):
    barrier = threading.Barrier(3, timeout=PATIENCE)
    meet = in_python(lambda x: (barrier.wait(), x)[1])
    assert list(stage(Dataset.range(3), meet).as_numpy_iterator()) == [0, 1, 2]


@pytest.mark.parametrize("stage", [parallel_map, parallel_interleave])
@pytest.mark.parametrize("by_option", [False, True])
def test_a_slow_element_may_be_overtaken(stage, by_option):
    release, options = threading.Event(), tf.data.Options()
    slow_start = in_python(lambda x: (x or release.wait(PATIENCE), x)[1])
    options.deterministic = not by_option
    dataset = stage(Dataset.range(3), slow_start, deterministic=None if by_option else False)
    iterator = dataset.with_options(options).as_numpy_iterator()
    assert {next(iterator), next(iterator)} == {1, 2}
    release.set()
    assert list(iterator) == [0]


@pytest.mark.parametrize("stage", [parallel_map, parallel_interleave, prefetch])
def test_a_workers_error_comes_at_its_element(stage):
    iterator = stage(Dataset.range(6), in_python(lambda x: np.arange(3)[x])).as_numpy_iterator()
    assert [next(iterator) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(tf.errors.UnknownError, match="index 3"):
        next(iterator)


@pytest.mark.parametrize("stage", [parallel_map, parallel_interleave, prefetch])
@pytest.mark.parametrize("fails", [False, True])
def test_threads_stop_when_their_iterator_is_dropped(stage, fails):
    before, calls = workers(), []
    noted = in_python(lambda x: (calls.append(x), np.arange(2 if fails else 999)[x])[1])
    iterator = iter(stage(Dataset.counter(), noted).prefetch(1))
    try:
        for _ in range(4):
            next(iterator)
    except tf.errors.UnknownError:
        assert fails
    started = workers() - before
    assert started
    del iterator
    for worker in started:
        worker.join(PATIENCE)
        assert not worker.is_alive()
    assert len(calls) < 30


def test_a_dropped_iterator_leaves_no_part_of_an_epoch_in_a_cache():
    before, dataset = workers(), Dataset.range(10**5).filter(lambda x: x >= 0).prefetch(1).cache()
    iterator = iter(dataset.prefetch(10**6))
    next(iterator)
    del iterator
    for worker in workers() - before:
        worker.join(PATIENCE)
    assert sum(map(len, dataset.batch(10**4))) == 10**5


def test_an_interrupted_iterator_does_not_seem_to_end():
    def interrupted():
        yield 1
        raise KeyboardInterrupt

    iterator = iter(Dataset.from_generator(interrupted, tf.int32))
    with pytest.raises(KeyboardInterrupt):
        list(iterator)
    with pytest.raises(tf.errors.AbortedError, match="KeyboardInterrupt"):
        next(iterator)


def test_threads_may_share_an_iterator():
    iterator = Dataset.from_generator(lambda: range(300), tf.int32).prefetch(2).as_numpy_iterator()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(list, [iterator] * 4))
    assert sorted(x for share in shares for x in share) == list(range(300))


def test_a_process_exits_with_live_iterators():
    program = """if True:
        import tapeflow as tf
        noise = tf.data.Dataset.counter().map(lambda _: tf.random.normal([99, 99]), 4).prefetch(-1)
        iterator = iter(noise.enumerate().filter(lambda i, _: i == 0).prefetch(1))
        print(next(iterator)[1].shape)
    """
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert (run.returncode, run.stdout.strip(), run.stderr) == (0, b"(99, 99)", b"")


def test_an_iterator_returns_to_a_position():
    def pipeline():
        return Dataset.range(50).shuffle(20).map(lambda x: x * x, 2).batch(3).repeat(3).prefetch(1)

    iterator, other = iter(pipeline()), iter(pipeline())
    for _ in range(20):
        next(iterator)
    position = iterator._cursor.position()
    rest = [batch.numpy().tolist() for batch in iterator]
    for restored in iterator, other:
        restored._cursor.seek(position)
        assert [batch.numpy().tolist() for batch in restored] == rest
