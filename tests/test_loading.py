"""Loading the models that tools/write_tensorflow_models.py wrote with TensorFlow."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import tapeflow as tf
from tapeflow._cli import main
from tapeflow._protos import messages

MODELS = Path(__file__).parent / "fixtures" / "from_tensorflow"


@pytest.fixture
def model():
    return tf.saved_model.load(MODELS / "objects")


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(MODELS / "objects", tmp_path / "copy"))


def edited(folder, change):
    path = folder / "saved_model.pb"
    proto = messages.meta_graph.SavedModel.FromString(path.read_bytes())
    change(proto.meta_graphs[0])
    path.write_bytes(proto.SerializeToString())
    return folder


def listed(structure):
    return tf.nest.map_structure(lambda x: x if x is None else x.numpy().tolist(), structure)


def test_variables_and_containers_come_back(model):
    assert (model.scale.name, model.scale.trainable) == ("scale:0", True)
    assert listed(model.nested) == {"items": [3, None, [4]]}


def test_a_function_runs_the_trace_that_fits_its_arguments(model):
    assert listed([model([1.0, 1.0]), model(tf.ones(2), training=True)]) == [[1, 2], [2, 3]]
    with pytest.raises(ValueError, match=r"shape=\(3,\)(.|\n)*saved only for(.|\n)*Literal\[True"):
        model(tf.ones(3))
    assert model.doubled(tf.ragged.constant([[1], [2, 3]])).to_list() == [[2], [4, 6]]


def test_a_signature_takes_its_inputs_by_name(model, each_jit_mode):
    serve = model.signatures["serving_default"]
    for n in 3, 3, 3, 0:
        assert listed(serve(n=tf.constant(n), x=tf.ones(2))) == {
            "output_0": [2, 8] if n else [1, 1]
        }
    assert listed(serve(n=tf.constant(1), x=tf.ones([1, 2]))) == {"output_0": [[2, 2]]}
    with pytest.raises(TypeError, match="`n`"):
        serve(x=tf.ones(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`x` .* must be float32, not int32"):
        serve(n=tf.constant(1), x=tf.ones(2, tf.int32))


def test_tables_are_filled_and_survive_another_save(model, tmp_path):
    del model.calls_python
    tf.saved_model.save(model, tmp_path, model.signatures)
    for each in model, tf.saved_model.load(tmp_path):
        found = each.signatures["look_up"](tf.constant(["b", "z"]))
        assert listed(found) == {"word": [1, -1], "count": [7, 0]}


def test_gradients_pass_through_loops_and_follow_saved_rules(model):
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(model.repeat(tf.ones(2), 3)) + model.steep(x)
    assert listed(tape.gradient(total, [model.scale, x])) == [[4, 8], 30]


def test_two_loads_share_nothing(model):
    model.scale.assign([5.0, 5.0])
    assert listed(tf.saved_model.load(MODELS / "objects")(tf.ones(2))) == [1, 2]


def test_python_is_never_called(model):
    with pytest.raises(tf.errors.NotFoundError, match="EagerPyFunc"):
        model.calls_python(1.0)


def nested_loops(y, w, n):
    for i in range(n):
        y = (tf.sin(y * w) if i % 2 else y + w) ** (i + 1)
    return tf.math.cumprod(y) if n > 2 else y * y


def test_tensorflow_1_control_flow_and_its_gradient_graph():
    serve = tf.saved_model.load(MODELS / "graph").signatures["serving_default"]
    x, w = tf.Variable([0.5, 1.0, 0.25]), tf.Variable(0.5)
    for n in 2, 3:
        with tf.GradientTape() as tape:
            y = nested_loops(x, w, n)
        found = serve(x=x, n=n)
        for key, wanted in zip(["y", "dx", "dw"], [y, *tape.gradient(y, [x, w])]):
            np.testing.assert_allclose(found[key], wanted, rtol=1e-4)


def test_a_pruned_tensorflow_1_loop_compiles_and_differentiates(each_jit_mode):
    loop = tf.saved_model.load(MODELS / "graph", "serve").prune(
        ["x:0", "n:0"], {"y": "while/Exit_1:0"}
    )
    x = tf.Variable([0.5, 1.0])
    with tf.GradientTape(persistent=True) as tape:
        found, wanted = loop(x, 2)["y"] ** 2, nested_loops(x, 0.5, 2)
    np.testing.assert_allclose(tape.gradient(found, x), tape.gradient(wanted, x), rtol=1e-4)


def test_a_model_may_be_text(folder):
    proto = messages.meta_graph.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pb").unlink()
    assert not tf.saved_model.contains_saved_model(folder)
    (folder / "saved_model.pbtxt").write_text(text_format.MessageToString(proto))
    assert listed(tf.saved_model.load(folder)(tf.ones(2))) == [1, 2]


@pytest.mark.parametrize(
    "name",
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
@pytest.mark.parametrize("kept", [None, 0, 30])
def test_a_missing_or_cut_file_is_named(folder, name, kept):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(data[:kept])
    with pytest.raises((OSError, tf.errors.OpError), match=Path(name).name):
        tf.saved_model.load(folder)


def test_an_asset_must_be_in_the_assets_folder(folder):
    (folder / "assets" / "words.txt").unlink()
    with pytest.raises(tf.errors.NotFoundError, match=r"words\.txt is missing"):
        tf.saved_model.load(folder)
    edited(folder, lambda graph: setattr(graph.asset_file_def[0], "filename", "../saved_model.pb"))
    with pytest.raises(ValueError, match="outside its assets folder"):
        tf.saved_model.load(folder)


def test_a_reference_to_no_object_is_damage(folder):
    edited(folder, lambda graph: graph.object_graph_def.nodes[0].children.add(node_id=-1))
    with pytest.raises(tf.errors.DataLossError, match="an object that it does not have"):
        tf.saved_model.load(folder)


def test_a_variable_that_the_checkpoint_lacks_needs_permission(folder):
    def add_variable(graph):
        nodes = graph.object_graph_def.nodes
        nodes[0].children.add(node_id=len(nodes), local_name="extra")
        nodes.add(variable={"dtype": 1, "name": "extra"})

    with pytest.raises(tf.errors.OpError, match="no value for the variable 'extra'"):
        tf.saved_model.load(edited(folder, add_variable))
    model = tf.saved_model.load(folder, options=tf.saved_model.LoadOptions(True))
    model.extra.assign(4.0)
    assert model.extra == 4


def test_tags_must_match():
    with pytest.raises(ValueError, match=r"only with \[\['serve'\]\]"):
        tf.saved_model.load(MODELS / "objects", ["gpu"])


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", ["tapeflow", name, str(MODELS / "objects"), *arguments])
        main()
        return " ".join(capsys.readouterr().out.split())

    return run


def test_show_lists_signatures_variables_and_what_we_lack(command):
    text = command("show")
    assert "Signature serving_default input n int32 [] input x float32 [2] output" in text
    assert "scale float32 [2] 8 B" in text
    assert "Ops that tapeflow lacks: EagerPyFunc" in text


def test_predict_prints_or_saves_and_checks_its_inputs(command):
    for name, value in {"x": [1.0, 1.0], "n": 3, "keys": ["b"], "objects": [None]}.items():
        np.save(name, value)
    assert (
        command("predict", "--input=x=x.npy", "--input=n=n.npy") == "output_0: float32 [2] [2. 8.]"
    )
    command("predict", "--signature=look_up", "--input=keys=keys.npy", "--output=out.npz")
    with np.load("out.npz") as saved:
        assert dict(saved) == {"count": [7], "word": [1]}
    with pytest.raises(SystemExit, match=r"takes --input n=FILE\.npy --input x=FILE\.npy"):
        command("predict")
    with pytest.raises(SystemExit, match="'n' must be int32"):
        command("predict", "--input=x=x.npy", "--input=n=x.npy")
    with pytest.raises(SystemExit, match=r"objects\.npy does not hold a plain array"):
        command("predict", "--input=x=objects.npy", "--input=n=n.npy")
