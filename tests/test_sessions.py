"""Sessions, and what saves and loads their variables."""

import collections
import subprocess
import sys
import threading

import numpy as np
import pytest
from tapeflow.compat import v1

import tapeflow as tf

Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(params=["never", "always"])
def session(request, monkeypatch):
    monkeypatch.setenv("TAPEFLOW_JIT", request.param)
    with v1.Session(graph=tf.Graph()) as made:
        yield made


def test_nested_fetches_and_feeds_in_the_middle(session):
    x = v1.placeholder(tf.float32, name="x")
    hidden = x + v1.placeholder_with_default(1.0, [], "step")
    y = hidden * 2
    fetches = {"pair": Pair(y, y.op), "names": ["x:0", (hidden,)]}
    assert session.run(fetches, {"x:0": 1}) == {"pair": Pair(4, None), "names": [1, (2,)]}
    assert y.eval({hidden: 5}) == 10 and y.eval({x: 1, "step:0": 2}) == 6
    assert session.make_callable(y, [x])([1, 2]).tolist() == [4, 6]


def test_sparse_and_ragged_values(session):
    sparse = v1.sparse_placeholder(tf.float32, [None, 3])
    doubled = session.run(sparse * 2, {sparse: v1.SparseTensorValue([[0, 1]], [2], [2, 3])})
    assert [part.tolist() for part in doubled] == [[[0, 1]], [4], [2, 3]]
    assert session.run(tf.strings.split(["a b", "c"])).to_list() == [[b"a", b"b"], [b"c"]]


def test_bad_runs_leave_the_session_usable(session):
    x, unset = v1.placeholder(tf.float32, [2], "x"), tf.Variable([1.0, 1.0], name="unset")
    y = x * 2
    for fetch, feeds, error, words in [
        (y, {}, tf.errors.InvalidArgumentError, "placeholder 'x'"),
        (y, {x: [1]}, ValueError, r"shape \(1,\) for 'x:0'"),
        (y, {x: ["a", "b"]}, ValueError, "'x:0' must convert to float32"),
        (y, {"absent:0": 1}, TypeError, "absent"),
        (y, {x: y}, TypeError, "NumPy values"),
        ("absent:0", {}, ValueError, "absent"),
        (y + unset, {x: [1, 2]}, tf.errors.FailedPreconditionError, "unset"),
        (v1.assert_positive(x), {x: [1, -1]}, tf.errors.InvalidArgumentError, "x"),
    ]:
        with pytest.raises(error, match=words):
            session.run(fetch, feeds)
    assert session.run(y, {x: [1, 2]}).tolist() == [2, 4]
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.run(y, {x: [1, 2]})


def test_each_session_has_its_own_state(session):
    fed, variable = np.zeros(2, "float32"), tf.Variable([1.0, 2.0])
    entries = tf.lookup.KeyValueTensorInitializer(["a"], [7])
    found = tf.lookup.StaticHashTable(entries, -1).lookup(tf.constant("a"))
    other = v1.Session()
    other.run(variable.initializer)
    variable.load(fed)
    fed[0] = 9
    assert variable.eval().tolist() == [0, 0] and variable.eval(other).tolist() == [1, 2]
    session.run(v1.tables_initializer())
    assert session.run(found) == 7
    with pytest.raises(tf.errors.FailedPreconditionError):
        other.run(found)


def test_threads_share_a_session(session):
    count = tf.Variable(0)
    step = count.assign_add(1, read_value=False)
    count.initializer.run()
    threads = [
        threading.Thread(target=lambda: [session.run(step) for _ in range(100)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count.eval() == 400


def test_a_timeout_ends_a_loop(session):
    limit = v1.placeholder(tf.int64, [])
    start = [tf.constant(0, tf.int64), 1.0]
    loop = tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, tf.sin(y) + 1), start)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(loop, {limit: 10**15}, v1.RunOptions(timeout_in_ms=50))
    assert session.run(loop, {limit: 3}, v1.RunOptions(timeout_in_ms=600_000))[0] == 3
    before = sys.gettrace()
    sys.settrace(lambda *_: None)  # a debugger would hang if an interruption were left pending
    try:
        assert (lambda: 1)() == 1
    finally:
        sys.settrace(before)


def test_a_full_trace_times_each_node(session):
    x, metadata = v1.placeholder(tf.float32), v1.RunMetadata()
    options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
    assert session.run(tf.exp(-x, name="decay"), {x: 0}, options, metadata) == 1
    (device,) = metadata.step_stats.dev_stats
    assert [node.node_name for node in device.node_stats] == ["Neg", "decay"]
    assert all(node.all_end_rel_nanos > 0 for node in device.node_stats)


def linear_model():
    x, weight = v1.placeholder(tf.float32, [None], "x"), tf.Variable([1.0], name="weight")
    return x, weight, tf.multiply(x, weight, "y")


def test_a_saver_keeps_the_last_checkpoints_with_their_graphs(session, tmp_path):
    _, weight, y = linear_model()
    v1.add_to_collection("outputs", y)
    saver = v1.train.Saver(max_to_keep=2)
    for step in range(3):
        weight.load([step])
        prefix = saver.save(session, tmp_path / "model", step)
    assert sorted(path.stem for path in tmp_path.glob("*.meta")) == ["model-1", "model-2"]
    assert tf.train.latest_checkpoint(tmp_path) == prefix
    with v1.Session(graph=tf.Graph()) as fresh:
        v1.train.import_meta_graph(f"{prefix}.meta", import_scope="copy").restore(fresh, prefix)
        assert fresh.run(v1.get_collection("outputs")[0], {"copy/x:0": [3]}).tolist() == [6]
        assert [(x.name, x.shape) for x in v1.global_variables()] == [("copy/weight:0", [1])]


def test_a_failed_restore_changes_nothing(session, tmp_path):
    first, second, wide = tf.Variable(1), tf.Variable([2]), tf.Variable([3, 4])
    session.run(v1.global_variables_initializer())
    prefix = v1.train.Saver({"a": first, "b": wide}).save(session, tmp_path / "model")
    first.load(5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="'b'"):
        v1.train.Saver({"a": first, "b": second}).restore(session, prefix)
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        v1.train.Saver({"a": first, "absent": second}).restore(session, prefix)
    with pytest.raises(ValueError, match="nowhere"):
        v1.train.Saver([first]).restore(session, tmp_path / "nowhere")
    assert first.eval() == 5


def test_a_saver_of_eager_variables(tmp_path):
    variable = tf.Variable(1.0, name="v")
    saver = v1.train.Saver([variable])
    prefix = saver.save(None, tmp_path / "model")
    variable.assign(2.0)
    saver.restore(None, prefix)
    assert float(variable) == 1 == tf.train.load_variable(prefix, "v")


def test_a_saved_model_takes_its_vocabulary_along(session, tmp_path):
    (vocabulary := tmp_path / "words.txt").write_text("a\nb\n")
    entries = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    words, weights = v1.placeholder(tf.string, [None]), tf.Variable([10, 20])
    y = tf.gather(weights, tf.lookup.StaticHashTable(entries, 0).lookup(words))
    weights.initializer.run()
    folder = tmp_path / "model"
    v1.saved_model.simple_save(session, folder, {"words": words}, {"y": y}, v1.tables_initializer())
    vocabulary.unlink()
    with v1.Session(graph=tf.Graph()) as fresh:
        with pytest.raises(RuntimeError, match="train"):
            v1.saved_model.load(fresh, ["train"], folder)
        signature = v1.saved_model.load(fresh, ["serve"], folder).signature_def["serving_default"]
        assert fresh.run(signature.outputs["y"].name, {signature.inputs["words"].name: ["b"]}) == 20
    with pytest.raises(AssertionError, match="not empty"):
        v1.saved_model.Builder(folder)


def test_a_script_for_tensorflow_1():
    script = """if True:
        import tapeflow
        tapeflow.alias()
        import tensorflow.compat.v1 as tf
        tf.disable_v2_behavior()
        tf.flags.DEFINE_integer("scale", 1, "")

        def main(_):
            tf.constant(0, name="x")
            tf.reset_default_graph()
            x = tf.placeholder(tf.float32, [None, 2], name="x")
            y = tf.reshape(x, [-1, x.shape[1].value]) * tf.flags.FLAGS.scale
            session = tf.InteractiveSession(config=tf.ConfigProto(allow_soft_placement=True))
            print(x.name, x.shape[0].value, y.eval({x: [[1, 2]]}), session.list_devices()[0].name)

        tf.app.run()
    """
    command = [sys.executable, "-c", script, "--scale=3"]
    printed = subprocess.check_output(command, text=True)
    assert printed == "x:0 None [[3. 6.]] /job:localhost/replica:0/task:0/device:CPU:0\n"
