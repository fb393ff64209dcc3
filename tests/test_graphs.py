"""tf.Graph: names, structure, imports and rewrites."""

import random

import numpy as np
import pytest
from google.protobuf import message, text_format
from tapeflow.compat import v1

import tapeflow as tf


@pytest.fixture
def graph():
    with tf.Graph().as_default() as made:
        yield made


def run(fetches, feeds=None):
    session = v1.Session()
    session.run([v1.global_variables_initializer(), v1.tables_initializer()])
    return session.run(fetches, feeds)


def parsed(text):
    return text_format.Parse(text, v1.GraphDef())


def doubling():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        tf.identity(tf.square(x * 2), "y")
    return graph.as_graph_def()


def test_operations_have_tensorflows_names(graph):
    x = v1.placeholder(tf.float32, [None, 2])
    made = [x, x + 1, tf.add(x, x), 2 * x, x[0], tf.concat([x, x], 0), tf.reduce_mean(x)]
    made += [tf.nn.l2_normalize(x, name="unit"), v1.argmax(x, 1, "best"), tf.identity(x, "best")]
    assert [tensor.op.name for tensor in made] == [
        *("Placeholder", "add", "Add_1", "mul", "strided_slice", "concat", "Mean"),
        *("unit", "best", "best_1"),
    ]
    assert made[1].op.inputs[1].name == "add/y:0"
    with pytest.raises(ValueError, match="not a valid name"):
        tf.identity(x, "a b")


def test_scopes_reach_the_operations(graph):
    with tf.name_scope("layer"):
        x = v1.placeholder(tf.int32, name="x")
        y = -x
    with tf.name_scope("layer"), v1.device("/cpu:0"), tf.control_dependencies([y]):
        z = tf.abs(x)
    assert (x.name, z.name, z.device) == ("layer/x:0", "layer_1/Abs:0", "/device:CPU:0")
    assert z.op.control_inputs == [y.op] and x.consumers() == [y.op, z.op]
    assert z.op.get_attr("T") is tf.int32 and list(z.op.node_def.input) == ["layer/x", "^layer/Neg"]
    assert not tf.inside_function() and not tf.executing_eagerly()
    assert {x: 1}[x] == 1 and (x == y) is False


@pytest.mark.parametrize(
    ("name", "error"), [("x", ValueError), ("x:1", KeyError), ("y:0", KeyError), (3, TypeError)]
)
def test_a_bad_name_for_a_tensor(graph, name, error):
    v1.placeholder(tf.int32, name="x")
    with pytest.raises(error):
        graph.get_tensor_by_name(name)


def test_a_finalized_graph_still_runs(graph):
    y = tf.constant(2) * 3
    graph.finalize()
    with pytest.raises(RuntimeError, match="finalized"):
        y + 1
    assert v1.Session().run(y) == 6


def test_a_tensor_stays_in_its_graph():
    with tf.Graph().as_default():
        x = tf.constant(1)
    with pytest.raises(TypeError, match="as_default"):
        tf.abs(x)
    with tf.Graph().as_default(), pytest.raises(ValueError, match="another graph"):
        tf.abs(x)


def test_control_flow_and_gradients(graph):
    x, weight = v1.placeholder(tf.float32, []), tf.Variable(2.0)
    _, power = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * x), [0, 1.0])
    y = tf.cond(x > 0, lambda: power * weight, lambda: -x)
    fetches = y, tf.gradients(y, [x, weight])
    assert run(fetches, {x: 2}) == (16, [24, 8]) and run(fetches, {x: -3}) == (3, [-1, 0])


def test_each_result_of_a_function_waits_for_its_effects(graph):
    count = tf.Variable(0)

    @tf.function
    def step(x):
        early = x * 2
        count.assign_add(x)
        return early, count + 0

    early, _ = step(tf.constant(3))
    with v1.Session() as session:
        count.initializer.run()
        assert session.run(early) == 6 and count.eval() == 3


def test_an_effect_runs_only_when_it_is_asked_for(graph):
    x, count = v1.placeholder(tf.float32, []), tf.Variable(0)
    count.assign(100)
    checks = [tf.debugging.assert_positive(x), v1.assert_positive(x)]
    with tf.control_dependencies([tf.debugging.assert_near(x, 1.0)]):
        checks.append(tf.identity(x))
    step = tf.cond(x > 0, lambda: tf.group(count.assign_add(1)), tf.no_op)
    with v1.Session() as session:
        count.initializer.run()
        for check in checks:
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(check, {x: -1})
        session.run([checks, step], {x: 1})
        session.run(step, {x: -1})
        assert count.eval() == 1


def test_python_runs_only_in_the_graph_that_was_built(graph):
    y = v1.py_func(lambda x: x * 3, [tf.constant(2.0)], tf.float32, name="y")
    assert run(y) == 6
    with tf.Graph().as_default(), pytest.raises(tf.errors.NotFoundError, match="PyFunc"):
        run(tf.import_graph_def(graph.as_graph_def(), return_elements=["y:0"]))


def test_get_variable_shares_by_name(graph):
    with v1.variable_scope("model", initializer=v1.constant_initializer(2)) as scope:
        first = v1.get_variable("w", [2])
        with pytest.raises(ValueError, match="exists already"):
            v1.get_variable("w", [2])
        for _ in range(2):
            with v1.variable_scope(None, "dense"):
                v1.get_variable("b", initializer=[1], trainable=False)
    with v1.variable_scope(scope, reuse=True):
        assert v1.get_variable("w") is first
        with pytest.raises(ValueError, match="does not exist"):
            v1.get_variable("other", [2])
    names = [variable.op.name for variable in v1.global_variables()]
    assert names == ["model/w", "model/dense/b", "model/dense_1/b"]
    assert v1.trainable_variables() == [first] and run(first).tolist() == [2, 2]


def test_import_with_prefixes_and_an_input_map(graph):
    (y,) = tf.import_graph_def(doubling(), return_elements=["y:0"])
    (z,) = tf.import_graph_def(doubling(), {"x:0": y}, ["y:0"])
    assert (y.name, z.name, z.shape.as_list()) == ("import/y:0", "import_1/y:0", [None, 2])
    x = graph.get_tensor_by_name("import/x:0")
    value, (slope,) = run([z, tf.gradients(z, x)], {x: [[1, 0]]})
    assert value.tolist() == [[64, 0]] and slope.tolist() == [[256, 0]]


@pytest.mark.parametrize(
    "text",
    [
        'node {name: "a" op: "Identity" input: "absent"}',
        'node {name: "a" op: "NoOp"} node {name: "a" op: "NoOp"}',
        'node {name: "a" op: "Identity" input: "b"} node {name: "b" op: "Identity" input: "a"}',
        'node {name: "a:b" op: "NoOp"}',
        "versions {min_consumer: 99999}",
    ],
)
def test_a_bad_graph_def_adds_nothing(graph, text):
    with pytest.raises(ValueError):
        tf.import_graph_def(parsed(text))
    assert graph.get_operations() == []


def test_a_damaged_graph_def_gives_an_error_or_a_result():
    data, choices, refused = doubling().SerializeToString(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[choices.randrange(len(data))] = choices.randrange(128)
        try:
            with tf.Graph().as_default():
                tf.import_graph_def(v1.GraphDef.FromString(bytes(damaged)), name="")
                v1.Session().run("y:0", {"x:0": [[1, 2]]})
        except (message.DecodeError, ValueError, TypeError, tf.errors.OpError):
            refused += 1
    assert refused > 100


def test_an_op_that_we_lack_can_be_fed_around(graph):
    text = """
        node {name: "next" op: "Exotic" attr {key: "Tout" value {list {type: DT_FLOAT}}}}
        node {name: "y" op: "Neg" input: "next" attr {key: "T" value {type: DT_FLOAT}}}
    """
    tf.import_graph_def(parsed(text), name="")
    with pytest.raises(tf.errors.NotFoundError, match="Exotic"):
        run("y:0")
    assert run("y:0", {"next:0": 2}) == -2 and graph.get_tensor_by_name("y:0").shape.rank is None


def test_freezing_reaches_into_loops_and_branches(graph):
    x, table = v1.placeholder(tf.float32, [], "x"), tf.Variable([2.0, 3.0])
    _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * tf.gather(table, i)), [0, x])
    tf.identity(tf.cond(x > 0, lambda: y + table[0], lambda: y), "y")
    session = v1.Session()
    session.run(table.initializer)
    frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
    with tf.Graph().as_default():
        tf.import_graph_def(frozen, name="")
        assert v1.Session().run("y:0", {"x:0": 1}) == 8


def test_cutting_and_tidying():
    part = v1.graph_util.extract_sub_graph(doubling(), ["mul"])
    assert [node.name for node in part.node] == ["x", "mul/y", "mul"]
    assert v1.graph_util.remove_training_nodes(doubling()).node[-1].name == "Square"
    assert v1.graph_util.remove_training_nodes(doubling(), ["y"]).node[-1].name == "y"


def test_wrap_function_keeps_state_and_prunes():
    scale = tf.Variable(3.0)

    def accumulate(x):
        total = tf.Variable(5.0, name="total")
        return tf.identity(total.assign_add(x), "sum") * scale

    wrapped = v1.wrap_function(accumulate, [tf.TensorSpec([], tf.float32)])
    with tf.GradientTape() as tape:
        y = wrapped(tf.constant(1.0))
    assert (float(y), float(tape.gradient(y, scale))) == (18, 6)
    assert float(wrapped.prune("x:0", {"sum": "sum:0"})(tf.constant(1.0))["sum"]) == 7
    assert sorted(map(float, wrapped.variables)) == [3, 7]


def test_a_pruned_function_can_be_saved(tmp_path):
    graph_def = doubling()
    whole = v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    module = tf.Module()
    module.predict = whole.prune("x:0", {"y": "y:0"})
    tf.saved_model.save(module, tmp_path, signatures=module.predict)
    loaded = tf.saved_model.load(tmp_path).signatures["serving_default"]
    assert loaded(x=tf.constant([[1.0, 2.0]]))["y"].numpy().tolist() == [[4, 16]]


def test_older_spellings():
    x = np.array([[1.0, 2.0], [3.0, 4.0]], "float32")
    assert v1.reduce_sum(x, reduction_indices=1, keep_dims=True).numpy().tolist() == [[3], [7]]
    assert v1.where([True, False], x, -x).numpy().tolist() == [[1, 2], [-3, -4]]
    assert v1.nn.dropout(x, 1.0).numpy().tolist() == x.tolist() and int(v1.div(7, 2)) == 3
    wide = v1.image.resize_images(x[..., None], [2, 4])
    assert wide.numpy()[0, :, 0].tolist() == [1, 1.5, 2, 2]
    assert v1.matmul is tf.matmul and v1.log is tf.math.log and v1.compat.v1 is v1
    with pytest.raises(ValueError, match="the same"):
        v1.argmax(x, axis=0, dimension=1)
