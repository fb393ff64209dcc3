"""Functions as GraphDefs and FunctionDefs, frozen functions, OpDefs and structures."""

import collections

import numpy as np
import pytest
from tapeflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tapeflow as tf
from tapeflow._formats.exporting.op_defs import op_def
from tapeflow._formats.importing.program import Program
from tapeflow._formats.saving import structures
from tapeflow._ops import joining

VECTOR = tf.TensorSpec([None])


def traced(function, *specs):
    return tf.function(function).get_concrete_function(*specs)


def all_nodes(graph_def):
    return [*graph_def.node, *(node for f in graph_def.library.function for node in f.node_def)]


def run(graph_def, **feeds):
    feeds = {f"{name}:0": tf.constant(value) for name, value in feeds.items()}
    return Program(graph_def).run(feeds, ["Identity:0"])[0].numpy()


def test_a_graph_has_the_names_and_attributes_of_its_operations():
    concrete = traced(lambda x: tf.concat(tf.split(x, 2)[::-1], 0), VECTOR)
    nodes = {node.name: node for node in concrete.graph.as_graph_def().node}
    assert {op.name for op in concrete.graph.get_operations()} | {"Identity"} == set(nodes)
    joined = nodes[nodes["Identity"].input[0]]
    assert (joined.op, joined.attr["N"].i, joined.attr["T"].type) == ("ConcatV2", 2, 1)
    assert joined.input[0] == f"{joined.input[1]}:1"
    assert "_output_shapes" not in joined.attr
    assert "_output_shapes" in concrete.graph.as_graph_def(add_shapes=True).node[-2].attr


def test_control_edges_keep_effects_in_order():
    v = tf.Variable(1.0)

    def update():
        before = v + v
        v.assign(before)
        return v.read_value()

    function = traced(update).function_def
    first, second, write, last = (n for n in function.node_def if "Variable" in n.op)
    assert write.input[2:] == [f"^{first.name}", f"^{second.name}"]
    assert last.input[1:] == [f"^{write.name}"]
    assert list(function.control_ret.values()) == [write.name]
    assert function.signature.is_stateful


def test_loops_with_gradients_hold_only_tensorflows_ops():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.scan(lambda a, b: tf.cond(b > 1, lambda: a * b, lambda: a + b), x)
        return tape.gradient(y, x)

    concrete = traced(slope, VECTOR)
    graph_def = concrete.graph.as_graph_def()
    assert not [node.op for node in all_nodes(graph_def) if node.op.startswith("_")]
    x = [2.0, 0.5, 3.0]
    np.testing.assert_allclose(run(graph_def, x=x), concrete(tf.constant(x)))


def test_the_gradient_of_items_that_differ_in_shape():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2]).concat() ** 2
        return tape.gradient(y, x)

    assert run(traced(slope, VECTOR).graph.as_graph_def(), x=[1.0, 2.0, 3.0]).tolist() == [2, 4, 6]


def test_an_empty_list_gets_the_dtype_that_it_will_hold():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            while y < 10:
                y *= y
        return tape.gradient(y, x)

    nodes = all_nodes(traced(slope, tf.TensorSpec([], tf.float64)).graph.as_graph_def())
    types = {node.attr["element_dtype"].type for node in nodes if node.op == "TensorListReserve"}
    assert types == {tf.float64.as_datatype_enum}


def test_the_matrix_exponential_is_composed_of_ops_that_tensorflow_runs():
    graph_def = traced(
        lambda x: tf.linalg.expm(x), tf.TensorSpec(None, "float64")
    ).graph.as_graph_def()
    assert "MatrixExponential" not in [node.op for node in all_nodes(graph_def)]
    x = np.random.default_rng(0).normal(size=(3, 4, 4)) * [[[0.01]], [[1]], [[20]]]
    np.testing.assert_allclose(run(graph_def, x=x), tf.linalg.expm(x), rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: tf.numpy_function(np.sin, [x], tf.float32), "PyFunc. It calls Python"),
        (tf.custom_op(lambda x: x).__call__, "_Custom .*lambda"),
        (lambda x: tf.data.Dataset.from_tensor_slices(x).reduce(0.0, tf.add), "Datasets cannot"),
    ],
)
def test_what_tensorflow_could_not_run_is_refused_by_name(function, message):
    concrete = traced(lambda x: function(x), VECTOR)
    with pytest.raises(ValueError, match=message):
        concrete.graph.as_graph_def()


def test_a_frozen_function_keeps_the_values_of_its_moment(tmp_path):
    scale, rows = tf.Variable(2.0), tf.Variable([[1.0], [10.0]])

    def model(x):
        for i in tf.range(2):
            x = x * scale if i > 0 else x + tf.gather(rows, i)
        return {"b": tf.identity(x) + 1, "a": x}

    frozen = convert_variables_to_constants_v2(traced(model, VECTOR))
    scale.assign(0.0)
    assert [y.numpy().tolist() for y in frozen(tf.constant([1.0]))] == [[4.0], [5.0]]
    assert [t.name for t in (*frozen.inputs, *frozen.outputs)] == [
        "x:0",
        "Identity:0",
        "Identity_1:0",
    ]
    assert not frozen.variables
    path = tf.io.write_graph(frozen.graph, tmp_path / "new", "frozen.pb", as_text=False)
    graph_def = type(frozen.graph.as_graph_def()).FromString((tmp_path / path).read_bytes())
    assert [node.name for node in graph_def.node if node.op == "Placeholder"] == ["x"]
    assert run(graph_def, x=[2.0]).tolist() == [6.0]
    text = tf.io.write_graph(graph_def, tmp_path, "frozen.pbtxt")
    assert 'op: "Placeholder"' in (tmp_path / text).read_text()


def test_a_function_that_writes_a_variable_cannot_be_frozen():
    count = tf.Variable(0, name="count")
    with pytest.raises(ValueError, match="AssignAddVariableOp to 'count:0'"):
        convert_variables_to_constants_v2(traced(lambda: count.assign_add(1)))


def test_an_op_def_follows_the_schema():
    definition = op_def(joining.concat_op)
    values, axis = definition.input_arg
    assert (values.number_attr, values.type_attr, axis.type_attr) == ("N", "T", "Tidx")
    index = next(attr for attr in definition.attr if attr.name == "Tidx")
    assert (index.default_value.type, list(index.allowed_values.list.type)) == (3, [3, 9])


def test_structures_come_back_as_they_were():
    specs = [
        tf.TensorSpec([None, 2], tf.int64, "x"),
        tf.RaggedTensorSpec([None, None]),
        tf.SparseTensorSpec(None, tf.string),
        tf.IndexedSlicesSpec([None, 3]),
        tf.TensorArraySpec([2]),
    ]
    plain = (None, True, -3, 0.5, "text", tf.TensorShape([None]), tf.bool, [], {}, ())
    value = {"pair": collections.namedtuple("Pair", "specs plain")(specs, plain)}
    decoded = structures.decode(structures.encode(value))
    assert repr(decoded) == repr(value)
    assert not structures.can_encode({1: 2})
