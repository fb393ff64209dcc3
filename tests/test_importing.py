"""GraphDefs written by hand, for what the importer does with structure and with bad graphs."""

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._formats.importing.program import Program
from tapeflow._protos import messages, tensors

FLOAT = {"type": 1}


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": inputs, "attr": attrs}


def const(name, value, *inputs):
    tensor = tensors.write_tensor(tf.constant(value))
    return node(name, "Const", *inputs, value={"tensor": tensor}, dtype={"type": tensor.dtype})


def variable(name):
    return node(name, "VariableV2", dtype=FLOAT, shape={"shape": {}})


def function(name, nodes, result):
    arguments = {"input_arg": [{"name": "x", "type": 1}], "output_arg": [{"name": "y", "type": 1}]}
    return {"signature": {"name": name, **arguments}, "node_def": nodes, "ret": {"y": result}}


def call(name, callee, argument):
    return node(name, "PartitionedCall", argument, f={"func": {"name": callee}})


def graph(*nodes, **library):
    x = node("x", "Placeholder", dtype=FLOAT)
    return messages.graph.GraphDef(node=[x, *nodes], library=library)


def run(graph_def, fetch, x=2.0, **options):
    return Program(graph_def, **options).function(["x"], [fetch])(tf.constant(x))[0].numpy()


def test_only_what_is_needed_runs_and_any_tensor_can_be_fed():
    program = Program(graph(node("z", "Neg", "y"), node("y", "Unheard", "x")))
    assert program.run({"y:0": tf.constant(3.0)}, ["z:0"])[0] == -3


def test_all_missing_ops_are_named_at_once_even_inside_functions():
    inner = function("f", [node("a", "Second", "x"), node("b", "PyFunc", "a:y:0")], "b:output:0")
    graph_def = graph(node("y", "First", "x"), call("z", "f", "y"), function=[inner])
    with pytest.raises(tf.errors.NotFoundError, match=r"First, PyFunc, Second\. .*call Python"):
        run(graph_def, "z")


def test_our_own_ops_are_closed_to_files():
    with pytest.raises(tf.errors.NotFoundError, match="_NewStore"):
        run(graph(node("y", "_NewStore")), "y")


def test_an_unknown_attribute_is_refused_unless_it_has_its_default():
    later = {"name": "Neg", "attr": [{"name": "twice", "default_value": {"b": False}}]}
    op_defs = messages.op_def.OpList(op=[later])
    assert run(graph(node("y", "Neg", "x", twice={"b": False})), "y", op_defs=op_defs) == -2
    with pytest.raises(tf.errors.UnimplementedError, match="`twice` = True"):
        run(graph(node("y", "Neg", "x", twice={"b": True})), "y", op_defs=op_defs)


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], "depends on its own result"),
        ([node("y", "Neg", "absent")], "no node named 'absent'"),
        ([node("y", "Neg", "x:1")], "feed a value for the placeholder 'x'"),
        ([node("y", "Neg", "z:1"), node("z", "Neg", "x")], "z:1 has no value"),
        ([node("y", "Neg", "x", "x")], "'y' .Neg. cannot run"),
        ([node("y", "Cast", "x")], "needs the attribute `DstT`"),
        ([node("y", "Assign", "x", "x")], "needs a reference variable"),
        ([node("y", "Exit", "x")], "not part of a loop"),
        ([call("y", "absent", "x")], "no function 'absent'"),
        ([variable("y")], "Could not find variable 'y'"),
        (
            [
                node(
                    "y",
                    "Const",
                    value={"tensor": {"dtype": 1, "tensor_shape": {"dim": [{"size": 2**40}]}}},
                )
            ],
            "over the limit",
        ),
    ],
)
def test_a_bad_graph_is_explained(nodes, complaint):
    with pytest.raises(tf.errors.OpError, match=complaint):
        run(graph(*nodes), "y")


def chain(length, calls_each):
    functions = [function("f0", [node("a", "Neg", "x")], "a:y:0")]
    for level in range(1, length):
        calls = [call("a", f"f{level - 1}", "x"), call("b", f"f{level - 1}", "a:output:0")]
        functions.append(
            function(f"f{level}", calls[:calls_each], f"{'ab'[calls_each - 1]}:output:0")
        )
    return graph(call("y", f"f{length - 1}", "x"), function=functions)


def test_calls_have_limits_on_depth_and_size_and_may_not_recur():
    assert run(chain(50, 1), "y") == -2
    for graph_def in chain(51, 1), chain(40, 2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="over a limit"):
            run(graph_def, "y")
    looped = function("f", [call("a", "f", "x")], "a:output:0")
    with pytest.raises(tf.errors.UnimplementedError, match="calls itself"):
        run(graph(call("y", "f", "x"), function=[looped]), "y")


def test_a_long_graph_needs_no_recursion():
    nodes = [node(f"n{i}", "Identity", f"n{i - 1}" if i else "x") for i in range(3000)]
    assert run(graph(*nodes[::-1]), "n2999") == 2


@pytest.mark.parametrize(("x", "expected"), [(2.0, [-2, 1]), (-3.0, [9, 0])])
def test_a_merge_gives_the_live_side_and_says_which(each_jit_mode, x, expected):
    graph_def = graph(
        const("zero", 0.0),
        node("test", "Greater", "x", "zero"),
        node("switch", "Switch", "x", "test"),
        node("no", "Square", "switch"),
        node("yes", "Neg", "switch:1"),
        node("merge", "Merge", "no", "yes"),
    )
    assert Program(graph_def).function(["x"], ["merge", "merge:1"])(tf.constant(x)) == expected
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(graph_def, "no" if x > 0 else "yes", x)


def test_reference_variables_belong_to_one_program_and_obey_control_edges(each_jit_mode):
    graph_def = graph(
        variable("v"),
        node("read", "Identity", "v"),
        node("set", "Assign", "v", "x"),
        node("before", "Neg", "read"),
        node("add", "AssignAdd", "v", "x"),
        node("after", "Neg", "read", "^add"),
        node("ready", "IsVariableInitialized", "v"),
    )
    first, second = Program(graph_def), Program(graph_def)
    first.run({"x": tf.constant(1.0)}, [], ["set"])
    assert first.function(["x"], ["before", "after", "v"])(tf.constant(2.0)) == [-1, -3, 3]
    assert [bool(program.run({}, ["ready"])[0]) for program in (first, second)] == [True, False]


def test_a_seeded_op_restarts_in_each_program_and_goes_on_within_one():
    seeds = {"seed": {"i": 1}, "seed2": {"i": 2}}
    graph_def = graph(const("n", [2]), node("y", "RandomUniform", "n", dtype=FLOAT, **seeds))
    programs = Program(graph_def), Program(graph_def)
    draws = np.array([[p.run({}, ["y"])[0] for _ in range(2)] for p in programs])
    assert (draws[0] == draws[1]).all() and (draws[0, 0] != draws[0, 1]).all()


def test_an_overridden_gradient_is_followed_or_refused():
    def gradient(kind):
        program = Program(graph(node("y", "Floor", "x", _gradient_op_type={"s": kind})))
        x = tf.Variable(2.5)
        with tf.GradientTape() as tape:
            (y,) = program.run({"x": x.read_value()}, ["y"])
        return tape.gradient(y, x)

    assert gradient(b"Identity") == 1
    with pytest.raises(LookupError, match="'Mine', which was not saved"):
        gradient(b"Mine")


def test_a_loop_can_map_over_packed_ragged_rows(each_jit_mode):
    """TensorFlow's `map_fn` puts a ragged tensor's rows into a list as variants."""
    raw = tf.raw_ops

    @tf.function(autograph=False)
    def reversed_rows(splits, values):
        packed = raw.RaggedTensorToVariant(
            rt_nested_splits=[splits], rt_dense_values=values, batched_input=True
        )
        rows = raw.TensorListFromTensor(tensor=packed, element_shape=-1)

        def step(i, done):
            row = raw.TensorListGetItem(
                input_handle=rows, index=1 - i, element_shape=-1, element_dtype=tf.variant
            )
            return i + 1, raw.TensorListSetItem(input_handle=done, index=i, item=row)

        start = raw.TensorListReserve(element_shape=-1, num_elements=2, element_dtype=tf.variant)
        _, done = tf.while_loop(lambda i, _: i < 2, step, (0, start))
        stacked = raw.TensorListStack(input_handle=done, element_shape=-1, element_dtype=tf.variant)
        return raw.RaggedTensorFromVariant(
            encoded_ragged=stacked, input_ragged_rank=0, output_ragged_rank=1, Tvalues=tf.int32
        )

    (splits,), values = reversed_rows(tf.constant([0, 1, 3], tf.int64), tf.constant([1, 2, 3]))
    assert (splits.numpy().tolist(), values.numpy().tolist()) == ([0, 2, 3], [2, 3, 1])
