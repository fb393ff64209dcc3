import subprocess
import sys
import threading

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._protos.tensors import read_tensor

summary = tf.summary


def values(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    opening, *events = tf.compat.v1.train.summary_iterator(path)
    assert opening.file_version == "brain.Event:2"
    return [(event.step, value) for event in events for value in event.summary.value]


def logged(folder):
    found = values(folder)
    return [(step, value.tag, read_tensor(value.tensor)._array.tolist()) for step, value in found]


@pytest.fixture
def writer(tmp_path):
    made = summary.create_file_writer(tmp_path)
    yield made
    made.close()


def test_tags_and_steps(writer, tmp_path):
    assert not summary.scalar("nowhere", 1)
    with writer.as_default(step=5), tf.name_scope("train"):
        assert summary.scalar("the loss", 2)
        summary.write("raw", lambda: [1, 2], step=6)
        with summary.record_if(lambda: False):
            assert not summary.should_record_summaries()
            assert not summary.write("skipped", pytest.fail)
        with summary.create_noop_writer().as_default():
            summary.scalar("dropped", 1)
    assert summary.experimental.get_step() is None
    assert logged(tmp_path) == [(5, "train/the loss", 2), (6, "raw", [1, 2])]


@pytest.mark.parametrize("mode", ["never", "always"])
def test_in_a_function(writer, tmp_path, jit, mode):
    jit(mode)
    step = tf.Variable(0, dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def log(x):
        step.assign_add(1)
        with writer.as_default(step), summary.record_if(step % 2 > 0):
            summary.histogram("x", x, buckets=2)
            return summary.scalar("sum", tf.reduce_sum(x))

    assert [bool(log(x)) for x in ([0.0, 1, 4], [9.0], [3.0, 3])] == [True, False, True]
    assert logged(tmp_path) == [
        (1, "x", [[0, 2, 2], [2, 4, 1]]),
        (1, "sum", 5),
        (3, "x", [[3, 3, 0], [3, 3, 2]]),
        (3, "sum", 6),
    ]


@pytest.mark.parametrize("wrapper", [lambda f: f, tf.function])
def test_each_kind_names_its_dashboard(writer, tmp_path, wrapper):
    @wrapper
    def log(x):
        summary.image("image", x[..., None], max_outputs=1)
        summary.audio("audio", x, 8000)
        summary.text("text", "*hello*", description="why")
        summary.histogram("empty", x[:0], buckets=1)

    with writer.as_default(0):
        log(tf.fill([2, 3, 4], 2.0))
    image, audio, text, empty = (value for _, _, value in logged(tmp_path))
    assert image[:2] == [b"4", b"3"] and len(image) == 3
    np.testing.assert_array_equal(tf.io.decode_png(image[2]), np.full((3, 4, 1), 255))
    assert len(audio) == 2 and tf.audio.decode_wav(audio[0][0]).audio.shape == (3, 4)
    assert (text, empty) == (b"*hello*", [[0, 0, 0]])
    metadata = [value.metadata for _, value in values(tmp_path)]
    dashboards = [each.plugin_data.plugin_name for each in metadata]
    assert dashboards == ["images", "audio", "text", "histograms"]
    assert metadata[2].summary_description == "why"


def test_raw_messages(writer, tmp_path):
    message = tf.compat.v1.Summary(value=[{"tag": "old", "simple_value": 1.5}])
    with writer.as_default(3):
        summary.experimental.write_raw_pb(message.SerializeToString())
        with pytest.raises(tf.errors.DataLossError):
            summary.experimental.write_raw_pb(b"zz")
    assert values(tmp_path) == [(3, message.value[0])]


@pytest.mark.parametrize(
    ("options", "counts"), [({"max_queue": 2}, [0, 0, 3, 3]), ({"flush_millis": -1}, [1, 2, 3, 4])]
)
def test_events_wait_only_so_long(tmp_path, options, counts):
    with summary.create_file_writer(tmp_path, **options).as_default(0):
        for count in counts:
            summary.scalar("x", 1)
            assert len(values(tmp_path)) == count
        summary.flush()
        assert len(values(tmp_path)) == 4


def test_nothing_is_lost_at_exit(tmp_path):
    program = """import sys, tapeflow as tf
tf.summary.create_file_writer(sys.argv[1]).set_as_default(7)
tf.summary.scalar("last", 1)
raise SystemExit(3)"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 3
    assert logged(tmp_path) == [(7, "last", 1)]


def test_threads_share_a_writer(writer, tmp_path):
    def log(first):
        with writer.as_default():
            for step in range(first, 200, 4):
                summary.scalar("x", step, step)

    threads = [threading.Thread(target=log, args=[first]) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(logged(tmp_path)) == [(step, "x", step) for step in range(200)]


def test_misuse(writer):
    with writer.as_default():
        with pytest.raises(ValueError, match="No step"):
            summary.scalar("x", 1)
        with pytest.raises(ValueError, match="rank 0"):
            summary.scalar("x", [1], 0)
        writer.close()
        with pytest.raises(tf.errors.NotFoundError, match="closed"):
            summary.scalar("x", 1, 0)
    with pytest.raises(RuntimeError, match="closed"):
        writer.set_as_default()
