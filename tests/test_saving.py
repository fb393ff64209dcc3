"""tf.saved_model.save. tools/compare_exports.py checks what needs TensorFlow."""

import builtins
import collections
import errno
import itertools
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from exported_models import Recurrence, Tagger

import tapeflow as tf
from tapeflow._formats import filesystems
from tapeflow._formats.importing.program import Program
from tapeflow._protos import messages

FIXTURES = Path(__file__).with_name("fixtures") / "saved"
SCALAR = tf.TensorSpec([])


def module(**attributes):
    root = tf.Module()
    for name, value in attributes.items():
        setattr(root, name, value)
    return root


@pytest.fixture
def reload(tmp_path):
    def save_and_load(root, **options):
        tf.saved_model.save(root, tmp_path / "model", **options)
        return tf.saved_model.load(tmp_path / "model")

    return save_and_load


def meta_graph(folder):
    data = (folder / "saved_model.pb").read_bytes()
    return messages.meta_graph.SavedModel.FromString(data).meta_graphs[0]


def check_recurrence(model):
    with tf.GradientTape() as tape:
        states = model(tf.constant([2.0, -1.0, 1.0]))
    assert states.numpy().tolist() == [2.0, 2.0, 2.0]
    assert (tape.gradient(states, model.decay).numpy(), model.steps.numpy()) == (2.0, 3)


def check_tagger(model):
    found = model.signatures["serving_default"](words=tf.constant(["dog", "emu"]))
    assert {name: x.numpy().tolist() for name, x in found.items()} == {
        "id": [1, 2],
        "sound": [b"woof", b"?"],
        "weight": [30.0, 0.0],
    }


def test_the_files_that_we_wrote_before_still_load():
    check_recurrence(tf.saved_model.load(FIXTURES / "loop"))
    check_tagger(tf.saved_model.load(FIXTURES / "tables"))


def test_loops_and_tables_survive_two_saves_to_one_folder(reload, tmp_path):
    check_recurrence(reload(reload(Recurrence())))
    once = reload(Tagger(tmp_path / "pets.txt"))
    (tmp_path / "pets.txt").unlink()
    check_tagger(reload(once, signatures=once.signatures))


def test_a_session_restores_initialises_and_runs_a_signature(tmp_path):
    tf.saved_model.save(Tagger(tmp_path / "pets.txt"), tmp_path)
    (tmp_path / "pets.txt").unlink()
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        loaded = v1.saved_model.load(session, ["serve"], str(tmp_path))
        signature = loaded.signature_def["serving_default"]
        fetches = [signature.outputs[name].name for name in ("id", "weight")]
        found = session.run(fetches, {signature.inputs["words"].name: ["dog"]})
    assert [x.tolist() for x in found] == [[1], [30.0]]


def test_arguments_of_every_kind(reload):
    Pair = collections.namedtuple("Pair", "first second")

    def mix(x, *rest, z=2, b=None, hook=print, **more):
        return Pair(x * z, {"rest": list(rest), "b": b, "more": more})

    def call(f):
        return f(*map(tf.constant, (1, 2)), **{k: tf.constant(ord(k)) for k in "zbca"})

    root = module(mix=tf.function(mix), bump=tf.function(lambda v, by: v.assign_add(by)))
    expected = call(root.mix)
    root.mix(tf.constant(1.0), b=None, hook=len)  # no file can say which object this was
    root.bump(tf.Variable(0.0), 2.0)
    loaded = reload(root)
    assert tf.nest.map_structure(int, call(loaded.mix)) == tf.nest.map_structure(int, expected)
    assert loaded.bump(tf.Variable(1.0), 2.0).numpy() == 3.0
    with pytest.raises(ValueError, match="matching concrete function"):
        loaded.mix(tf.constant(1.0))


def test_containers_generators_and_slots(reload):
    class Optimizer(tf.Module):
        def get_slot_names(self):
            return ["momentum"]

        def get_slot(self, variable, name):
            return slots[variable.ref()]

    weight = tf.Variable(1.0)
    slots = {weight.ref(): tf.Variable(5.0)}
    root = module(
        layers=[0, {"weight": weight}, (tf.Variable(2, trainable=False),)],
        optimizer=Optimizer(),
        noise=tf.random.Generator.from_seed(1),
    )
    root.step = tf.function(lambda: slots[weight.ref()] + root.noise.normal([]), input_signature=[])
    loaded = reload(root)
    assert [loaded.step().numpy() for _ in range(2)] == [root.step().numpy() for _ in range(2)]
    assert loaded.layers[1]["weight"].numpy() == 1.0
    assert not loaded.layers[2][0].trainable


def test_signatures_name_their_inputs_and_outputs(reload, tmp_path):
    def serve(parts, *more, scale=tf.constant(2.0)):  # noqa: B008
        return parts["b"] - parts["a"], more[0] * scale

    named = tf.TensorSpec([], name="Named")
    concrete = tf.function(serve).get_concrete_function({"b": named, "a": SCALAR}, SCALAR)
    signature = reload(module(), signatures=concrete).signatures["serving_default"]
    names = "parts", "Named", "more_0", "scale"
    found = signature(**{name: tf.constant(n * n, tf.float32) for n, name in enumerate(names)})
    assert {name: y.numpy() for name, y in found.items()} == {"output_0": 1.0, "output_1": 36.0}
    assert list(meta_graph(tmp_path / "model").signature_def["serving_default"].defaults) == [
        "scale"
    ]


def test_the_default_signature_is_the_only_candidate(reload):
    def negate():
        return tf.function(lambda x: -x, input_signature=[SCALAR])

    nested = tf.function(lambda x: [[x]], input_signature=[SCALAR])
    assert list(reload(module(f=negate(), g=nested)).signatures) == ["serving_default"]
    assert not reload(module(f=negate(), g=negate())).signatures


def test_a_function_without_a_trace_is_reported(reload, caplog):
    reload(module(idle=tf.function(abs)))
    assert "'idle' has no trace" in caplog.text


def test_a_large_constant_is_stored_once(reload, tmp_path):
    table = tf.random.stateless_normal([20_000], [1, 2])
    first, second = (tf.function(lambda x: table * x, input_signature=[SCALAR]) for _ in range(2))
    loaded = reload(module(first=first, second=second), signatures=first)
    np.testing.assert_array_equal(loaded.second(1.0), table)
    assert (tmp_path / "model/saved_model.pb").stat().st_size < 100_000


def test_custom_gradients_are_kept_also_in_loops(reload, tmp_path):
    root = module(scale=tf.Variable(3.0))

    @tf.custom_gradient
    def scaled(x):
        y = x * root.scale
        return y, lambda grad, variables: (grad * y, [grad * 100])

    @tf.function(input_signature=[SCALAR])
    def twice(x):
        for _ in tf.range(2):
            x = scaled(x)
        return x

    root.twice, x = twice, tf.constant(1.0)
    loaded = reload(root)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.twice(x)
    assert [grad.numpy() for grad in tape.gradient(y, [x, loaded.scale])] == [27.0, 1000.0]
    reload(root, options=tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    assert not meta_graph(tmp_path / "model").graph_def.library.registered_gradients


def test_assets_of_one_name_stay_apart(reload, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "note").write_text(name)
    root = module(notes=[tf.saved_model.Asset(tmp_path / name / "note") for name in "aba"])
    root.read = tf.function(lambda: list(map(tf.io.read_file, root.notes)), input_signature=[])
    loaded = reload(root)
    shutil.rmtree(tmp_path / "a")
    assert [text.numpy() for text in loaded.read()] == [b"a", b"b", b"a"]
    assert sorted(os.listdir(tmp_path / "model/assets")) == ["note", "note_1"]


def test_a_users_resource_is_made_and_filled_again(reload):
    class Counter(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[])

        def _initialize(self):
            tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=7)

    root = module(counter=Counter())
    root.read = tf.function(
        lambda: tf.raw_ops.ReadVariableOp(resource=root.counter.resource_handle, dtype=tf.int32),
        input_signature=[],
    )
    assert reload(root).read().numpy() == 7


def test_options(tmp_path):
    @tf.function(input_signature=[SCALAR])
    def checked(x):
        tf.debugging.assert_positive(x)
        return tf.debugging.check_numerics(x, "x")

    options = tf.saved_model.SaveOptions(
        function_aliases={"alias": checked},
        experimental_debug_stripper=True,
        experimental_skip_saver=True,
        extra_tags=["gpu"],
    )
    tf.saved_model.save(module(f=checked), tmp_path, options=options)
    saved = meta_graph(tmp_path)
    assert list(saved.meta_info_def.tags) == ["serve", "gpu"]
    assert list(saved.meta_info_def.function_aliases.values()) == ["alias"]
    assert not saved.HasField("saver_def")
    signature = saved.signature_def["serving_default"]
    feeds = {signature.inputs["x"].name: tf.constant(-np.inf)}
    assert Program(saved.graph_def).run(feeds, [signature.outputs["output_0"].name])[0] == -np.inf


def test_mistakes_are_explained_and_write_nothing(tmp_path):
    stray = tf.Variable(1.0, name="stray")
    reads = tf.function(lambda: stray + 1, input_signature=[])
    nested = tf.function(lambda x: {"a": [x]}, input_signature=[SCALAR])
    takes_variable = tf.function(lambda v: v + 1).get_concrete_function(stray)
    for root, signatures, error, message in [
        (module(f=reads), None, AssertionError, "'stray:0'.* untracked"),
        ([stray], None, ValueError, "Trackable"),
        (module(), tf.function(abs), ValueError, "input_signature"),
        (module(), nested, ValueError, "flat list or dictionary"),
        (module(), takes_variable, ValueError, "takes a variable"),
        (module(signatures=[stray]), None, ValueError, "Rename"),
        (module(a=tf.saved_model.Asset(tmp_path / "lost")), None, tf.errors.NotFoundError, "lost"),
    ]:
        with pytest.raises(error, match=message):
            tf.saved_model.save(root, tmp_path / "model", signatures)
    with pytest.raises(AssertionError, match="inside a tf"):
        tf.function(lambda: tf.saved_model.save(module(), tmp_path / "model"))()
    assert not os.listdir(tmp_path)


def test_saving_makes_no_copy_of_the_variables(tmp_path):
    root = module(weights=tf.Variable(np.ones(2**23, np.float32)))
    root.f = tf.function(lambda: root.weights[0], input_signature=[])
    tf.saved_model.save(module(), tmp_path)
    tracemalloc.start()
    try:
        tf.saved_model.save(root, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


class Killed(BaseException):
    pass


class Faults:
    """Makes the change to the disk with a given number fail. After a kill, none gets through."""

    def __init__(self, patch, step, kills):
        self.left, self.kills = step, kills
        for name in ("replace", "symlink", "link", "mkdir", "remove", "unlink", "rmdir"):
            patch.setattr(os, name, self.guarded(getattr(os, name)))
        patch.setattr(filesystems.DISK, "open", self.open)
        patch.setattr(filesystems.DISK, "rm_file", os.remove)

    def guarded(self, change):
        def run(*args, **kwargs):
            self.left -= 1
            if self.kills and self.left < 0:
                raise Killed
            if self.left == -1:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return change(*args, **kwargs)

        return run

    def open(self, path, mode):
        if mode == "rb":
            return builtins.open(path, mode)
        file = self.guarded(builtins.open)(path, mode)
        file.write = self.guarded(file.write)
        return file


def version(number, folder):
    """A model whose graph, variables and asset all say which save it is."""
    (folder / "note").write_text(str(number))
    root = module(note=tf.saved_model.Asset(folder / "note"))
    setattr(root, f"v{number}", variable := tf.Variable(number))
    root.f = tf.function(
        lambda: [number, variable, tf.strings.to_number(tf.io.read_file(root.note), tf.int32)],
        input_signature=[],
    )
    return root


def version_in(folder):
    (number,) = set(map(int, tf.saved_model.load(folder).f()))
    return number


@pytest.mark.parametrize("kills", [False, True])
@pytest.mark.parametrize("replaces", [False, True])
def test_a_fault_at_any_step_leaves_a_whole_model(tmp_path, kills, replaces):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/README").write_text("mine")
    if replaces:
        tf.saved_model.save(version(1, tmp_path), tmp_path / "first")
    new, seen = version(2, tmp_path), []
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "first", tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch:
            faults = Faults(patch, step, kills)
            try:
                tf.saved_model.save(new, folder)
            except (Killed, tf.errors.ResourceExhaustedError):
                assert faults.left < 0
        has_model = replaces or tf.saved_model.contains_saved_model(folder)
        seen.append(version_in(folder) if has_model else 1)
        if faults.left >= 0:
            break
        tf.saved_model.save(new, folder)
        assert sorted(os.listdir(folder)) == ["README", "assets", "saved_model.pb", "variables"]
        assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert (seen[0], seen[-1]) == (1, 2)
    assert len(seen) > 15


def test_a_disk_without_links_can_be_saved_to_twice(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "symlink", refuse)
    for number in 1, 2:
        tf.saved_model.save(version(number, tmp_path), tmp_path / "model")
    assert version_in(tmp_path / "model") == 2


def test_a_url_can_be_saved_to_twice(tmp_path):
    pytest.importorskip("fsspec")
    for number in 1, 2:
        tf.saved_model.save(version(number, tmp_path), "ram://saving/model")
    assert version_in("ram://saving/model") == 2
    tf.io.gfile.rmtree("ram://saving")
