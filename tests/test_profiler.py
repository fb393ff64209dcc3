import collections
import json
import sys
import threading

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._compiler import stepping
from tapeflow._compiler.program import Program
from tapeflow._core import kernels
from tapeflow._core.state import thread
from tapeflow._devices import timeline

profiler = tf.profiler.experimental
X = tf.constant([[0.5, -1.0], [2.0, 0.25]])


@pytest.fixture
def profile(tmp_path):
    """Returns a function that profiles a call, and gives the spans and the table's counts."""

    def run(function, **options):
        with profiler.Profile(str(tmp_path), profiler.ProfilerOptions(**options)):
            function()
        (folder,) = tmp_path.glob("plugins/profile/*")
        events = json.loads((folder / "trace.json").read_text())["traceEvents"]
        lines = (folder / "table.txt").read_text().partition("\n\n")[0].splitlines()
        rows = [line.split(None, 6) for line in lines[1:]]
        counts = collections.Counter({(row[5], row[6]): int(row[3]) for row in rows})
        return [event for event in events if event["ph"] == "X"], counts

    return run


def test_eager_ops_of_all_threads_and_scopes(profile):
    def work():
        other = threading.Thread(target=lambda: tf.exp(X))
        other.start()
        other.join()
        with tf.device("CPU:0"):
            tf.exp(X)
        with tf.GradientTape() as tape:
            tape.watch(X)
            y = tf.sin(X)
        tape.gradient(y, X)

    spans, counts = profile(work)
    assert counts["numpy", "Exp"] == 2
    assert counts["numpy", "Cos"] == 1
    assert len({span["tid"] for span in spans if span["name"] == "Exp"}) == 2


def test_starting_within_a_device_scope(profile):
    with tf.device("CPU:0"):
        assert profile(lambda: -X)[1] == {("numpy", "Neg"): 1}
        assert thread.target is None


def test_a_block_holds_its_ops_and_its_keywords(profile):
    def work():
        with profiler.Trace("step", step_num=3) as trace:
            tf.exp(X)
            trace.set_metadata(loss=0.5)

    (op, block), _ = profile(work)
    assert (block["name"], block["args"]) == ("step", {"step_num": "3", "loss": "0.5"})
    assert block["ts"] <= op["ts"] < op["ts"] + op["dur"] <= block["ts"] + block["dur"]


@pytest.mark.parametrize(
    ("mode", "row"), [("never", ("numpy", "Tanh")), ("always", ("native", "Mul+Tanh float32 x 4"))]
)
def test_a_function_that_was_warm_shows_its_steps(profile, jit, mode, row):
    jit(mode)

    @tf.function
    def squash(x):
        return tf.tanh(x * 3)

    squash(X), squash(X)
    _, counts = profile(lambda: (squash(X), squash(X)))
    assert counts["function", "squash"] == counts[row] == 2


@pytest.mark.parametrize("rounds", [3, 40])
def test_stepping_through_nested_loops_changes_no_result(profile, jit, monkeypatch, rounds):
    jit("always")
    monkeypatch.setattr(stepping, "MOST_STEPS", 400)

    def inner(j, x):
        return j + 1, tf.cond(j % 2 == 0, lambda: tf.sin(x) + 1, lambda: x * 1.5)

    @tf.function(autograph=False)
    def f(x, n):
        def outer(i, x):
            return i + 1, tf.while_loop(lambda j, x: j < i, inner, [0, x])[1] + 0.125

        return tf.exp(tf.while_loop(lambda i, x: i < n, outer, [0, x])[1])

    n, found = tf.constant(rounds), []
    expected = f(X, n)
    spans, counts = profile(lambda: found.append(f(X, n)))
    np.testing.assert_array_equal(found[0], expected)
    assert len(spans) < 450
    assert (("native", stepping.REST_OF_LOOP) in counts) == (rounds == 40)
    assert counts["native", "Exp float32 x 4"] == 1


def test_a_fault_in_native_code_raises_and_ends_the_profile(profile, jit):
    jit("always")
    pick = tf.function(lambda i: tf.gather(X, i))
    with pytest.raises(tf.errors.InvalidArgumentError):
        profile(lambda: pick(tf.constant(7)))
    assert thread.target is None


def test_the_table_counts_on_when_the_trace_is_full(profile, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_EVENTS", 5)
    spans, counts = profile(lambda: [tf.exp(X) for _ in range(20)])
    assert (len(spans), counts["numpy", "Exp"]) == (5, 20)


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({"host_tracer_level": 0}, set()),
        ({"host_tracer_level": 1}, {"block"}),
        ({"python_tracer_level": 1}, {"block", "numpy", "python"}),
        ({"delay_ms": 60_000}, set()),
    ],
)
def test_options(profile, options, kinds):
    def work():
        with profiler.Trace("step"):
            tf.exp(X)

    hook = sys.getprofile()
    assert {span["cat"] for span in profile(work, **options)[0]} == kinds
    assert sys.getprofile() is hook


def test_stopping_leaves_nothing_in_place(tmp_path):
    before = kernels._compute, Program._run
    profiler.start(str(tmp_path))
    profiler.stop(save=False)
    assert (kernels._compute, Program._run) == before
    assert thread.target is None
    assert not list(tmp_path.iterdir())


def test_each_profile_has_its_own_folder(tmp_path):
    for _ in range(3):
        with profiler.Profile(str(tmp_path)):
            pass
    assert len(list(tmp_path.glob("plugins/profile/*/trace.json"))) == 3


def test_refusals(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="logdir"):
        profiler.start(None)
    with pytest.raises(TypeError, match="logdir"):
        profiler.start(3)
    (tmp_path / "file").touch()
    profiler.start(str(tmp_path / "file"))
    with pytest.raises(tf.errors.AlreadyExistsError):
        profiler.start(str(tmp_path))
    with pytest.raises(tf.errors.FailedPreconditionError, match="cannot be written"):
        profiler.stop()
    with pytest.raises(tf.errors.UnavailableError):
        profiler.stop()
