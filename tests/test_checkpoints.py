"""Saving and restoring objects, managers, and the files that every release must open."""

import collections
import copy
import gc
import json
import logging
import os
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._core import trackable
from tapeflow._formats.checkpoints import sorted_table

Checkpoint, Variable = tf.train.Checkpoint, tf.Variable
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
FIXTURES = Path(__file__).parent / "fixtures" / "checkpoints"
NUMBERS = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
    complex64 complex128
"""
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Note(tf.train.experimental.PythonState):
    def __init__(self, text):
        self.text = text

    def serialize(self):
        return self.text

    def deserialize(self, string_value):
        self.text = string_value.decode()


class Momentum(tf.Module):
    def __init__(self):
        self.speeds = trackable.NoDependency({})
        self.kept = trackable.NoDependency({})

    def get_slot_names(self):
        return ["speed"]

    def get_slot(self, variable, name):
        return self.speeds[id(variable)]

    def add(self, variable, value):
        self.speeds[id(variable)] = speed = Variable(value)
        if id(variable) in self.kept:
            self.kept.pop(id(variable)).restore(speed)
        return speed

    def _create_or_restore_slot_variable(self, slot_variable_position, slot_name, variable):
        self.kept[id(variable)] = slot_variable_position


def everything(n):
    """Returns one of each kind of state. The fixtures hold `everything(3)`."""
    m = tf.Module()
    m.numbers = {t: Variable(tf.cast(np.arange(6).reshape(2, 3) * n, t)) for t in NUMBERS.split()}
    m.words, m.empty = Variable([["a" * 50 * n, ""], ["\0é" * n, "z"]]), Variable(tf.zeros([0, 3]))
    m.pair = Pair(Variable(n), [{"a.b/c": Variable(np.arange(300.0).reshape(3, 100) * n)}])
    m.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    m.table.insert(["a", str(n)], [n, 5])
    m.random, m.note = tf.random.Generator.from_seed(n), Note(f"v{n}")
    m.rows = iter(tf.data.Dataset.range(9).shuffle(4, seed=1).repeat())
    for _ in range(4 * n):
        next(m.rows)
    m.optimizer = Momentum()
    m.optimizer.add(m.pair.left, n / 2)
    return m


def contents(m):
    values = [(v.dtype, np.asarray(v).tolist()) for v in (*m.variables, m.random.state)]
    rows = [int(next(m.rows)) for _ in range(12)]
    return values, m.table.lookup(["a", "0", "3"]).numpy().tolist(), m.note.text, rows


def sharding(size):
    policy = tf.train.experimental.MaxShardSizePolicy(size)
    return tf.train.CheckpointOptions(experimental_sharding_callback=policy)


@pytest.mark.parametrize("options", [None, sharding(500)])
@pytest.mark.parametrize("folder", ["new/folder", "ram://checkpoints"])
def test_every_kind_of_state_comes_back(options, folder):
    Checkpoint(m=everything(1)).save(f"{folder}/a", options)
    prefix, fresh = Checkpoint(m=everything(3)).save(f"{folder}/a", options), everything(0)
    assert tf.train.latest_checkpoint(folder) == prefix == f"{folder}/a-1"
    Checkpoint(m=fresh).restore(prefix).assert_consumed()
    assert contents(fresh) == contents(everything(3))
    assert (len(tf.io.gfile.listdir(folder)) > 3) == (options is not None)


@pytest.mark.parametrize("name", ["whole", "sharded"])
def test_files_of_the_first_release_still_open(name):
    fresh = everything(0)
    Checkpoint(m=fresh).read(FIXTURES / name).assert_consumed()
    assert contents(fresh) == contents(everything(3))


def test_keys_are_the_shortest_paths():
    shared, m = Variable(1), tf.Module()
    m.deep, m.shared, m.itself = [[shared], {"a/b.c": Variable(2)}], shared, m
    m.deep.append(m.deep)
    m.optimizer = Momentum()
    m.optimizer.add(shared, 0.0)
    assert [name for name, _ in tf.train.list_variables(Checkpoint(m).write("a"))] == [
        "_CHECKPOINTABLE_OBJECT_GRAPH",
        f"deep/1/a.Sb..c{VALUE}",
        f"shared{VALUE}",
        f"shared/.OPTIMIZER_SLOT/optimizer/speed{VALUE}",
    ]


def test_containers_stay_plain_and_shared():
    m, layers = tf.Module(), []
    m.layers = layers
    layers.append(Variable(1))
    Checkpoint(m).read(Checkpoint(m).write("a")).assert_consumed()
    assert m.layers is layers


def test_what_is_tracked():
    class Layer(tf.Module):
        @trackable.no_automatic_dependency_tracking
        def hide(self):
            self.hidden, self.shown_later = [Variable(1)], Variable(2)

        kernel = property(fset=lambda self, value: None)

        @tf.function
        def call(self): ...

    layer = Layer()
    layer.hide()
    layer.shown_later, layer.kernel, layer.gone, layer.sizes = *map(Variable, range(3)), (1, 2)
    del layer.gone
    assert set(tf.train.TrackableView.children(layer)) == {"shown_later", "kernel"}
    assert "call" in tf.train.TrackableView.children(layer, "savedmodel")
    assert len(layer.variables) == 2


class Lazy(tf.Module):
    def __init__(self):
        self.listed, self.mapped, self.pair = [], collections.OrderedDict(), Pair([], {})

    @tf.function
    def __call__(self, start):
        if not self.listed:
            self.listed.append(Variable(start))
            self.mapped["k"], self.plain = Variable(start + 1), Variable(start + 2)
            self.pair.left.extend([Variable(start + 3)])
            self.pair.right.update(z=[])
            self.pair.right["z"] += [Variable(start + 4)]
        return tf.stack(self.variables)


def test_restoring_waits_for_variables_made_in_a_first_call(each_jit_mode):
    trained, fresh = Lazy(), Lazy()
    expected = trained(10).numpy().tolist()
    status = Checkpoint(fresh).read(Checkpoint(trained).write("a"))
    with pytest.raises(AssertionError, match="listed/0"):
        status.assert_existing_objects_matched().assert_consumed()
    assert fresh(0).numpy().tolist() == expected
    status.assert_consumed()


def test_containers_that_wait_act_as_before():
    state = Checkpoint(items=[1, 2], table={"b": 1, "a": 2})
    items, table = state.items, state.table
    saved = Checkpoint(items=[0, 0, 0, 0, Variable(1)], table={"c": Variable(1)}, v=Variable(1))
    state.read(saved.write("a")).expect_partial()
    items.append(3)
    state.table["d"] = 3
    assert isinstance(state.items, list) and isinstance(state.table, dict)
    for use in (len, list, repr, sorted, tf.nest.flatten, copy.copy, lambda x: [*reversed(x)]):
        assert (use(state.items), use(state.table)) == (use(items), use(table))
    for use in (json.dumps, lambda x: [0] + x + x * 2, lambda x: tf.stack(x).numpy().tolist()):
        assert use(state.items) == use(items)
    assert (state.items == items, state.items != items) == (True, False) and {
        **state.table
    } == table
    twin = pickle.loads(pickle.dumps(state))
    twin.v = Variable(0)
    assert (type(twin.items), type(twin.table), int(twin.v)) == (list, dict, 0)


def test_the_latest_restore_wins():
    old, new = (Checkpoint(part=Checkpoint(v=Variable(n))).write(str(n)) for n in (1, 2))
    root, part = Checkpoint(), Checkpoint(v=Variable(0))
    root.read(old)
    Checkpoint(part=part).read(new)
    root.part = part
    assert int(part.v) == 2


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="counts open files")
def test_restoring_in_a_loop_keeps_few_files_open():
    prefix, root = Checkpoint(v=Variable(1)).write("a"), Checkpoint()
    before = len(os.listdir("/dev/fd"))
    for _ in range(30):
        root.read(prefix).expect_partial()
    assert len(os.listdir("/dev/fd")) - before <= 4
    tf.compat.v1.train.remove_checkpoint(prefix)
    root.v = Variable(0)
    assert int(root.v) == 1


def test_slots_are_restored_when_they_are_made():
    saved = Checkpoint(v=Variable(1.0), optimizer=Momentum())
    saved.optimizer.add(saved.v, 7.0)
    fresh = Checkpoint(optimizer=Momentum())
    status = fresh.read(saved.write("a"))
    fresh.v = Variable(0.0)
    assert float(fresh.optimizer.add(fresh.v, 0.0)) == 7
    status.assert_consumed()
    saved.write("b", tf.train.CheckpointOptions(experimental_skip_slot_variables=True))
    assert len(tf.train.list_variables("b")) == len(tf.train.list_variables("a")) - 1


@pytest.mark.parametrize(
    ("names", "passes"),
    [("ab", [1, 1, 1]), ("a", [0, 1, 1]), ("abc", [0, 0, 1]), ("c", [0, 0, 0]), ("", [0, 1, 0])],
)
def test_statuses(names, passes):
    prefix = Checkpoint(a=Variable(1), b=Variable(2)).write("a")
    status = Checkpoint(**{name: Variable(0) for name in names}).read(prefix).expect_partial()
    for check, expected in zip(
        ("consumed", "existing_objects_matched", "nontrivial_match"), passes
    ):
        if expected:
            assert getattr(status, f"assert_{check}")() is status
        else:
            with pytest.raises(AssertionError):
                getattr(status, f"assert_{check}")()
        with pytest.raises(AssertionError):
            getattr(Checkpoint().restore(None), f"assert_{check}")()


def test_values_that_nothing_took_are_reported(caplog):
    prefix = Checkpoint(spare=Variable(1)).write("a")
    gc.collect()
    with caplog.at_level(logging.WARNING, "tensorflow"):
        caplog.clear()
        Checkpoint().read(prefix).expect_partial()
        gc.collect()
        assert not caplog.text
        Checkpoint().read(prefix)
        gc.collect()
    assert f"spare{VALUE}" in caplog.text


def test_a_root_with_further_children():
    def state(n):
        return Checkpoint(Checkpoint(w=Variable(n)), step=Variable(n))

    fresh = state(0)
    fresh.read(state(5).save("a")).assert_existing_objects_matched()
    assert (int(fresh.root.w), int(fresh.step), int(fresh.save_counter)) == (5, 5, 1)
    with pytest.raises(ValueError, match="another child named 'w'"):
        Checkpoint(fresh.root, w=Variable(1))
    with pytest.raises(ValueError, match="`x` must be trackable"):
        Checkpoint(x=tf.constant(1))
    with pytest.raises(ValueError, match="must be a string"):
        Checkpoint(x={1: Variable(1)}).write("b")


def test_writing_and_reading_inside_a_function(each_jit_mode):
    state = Checkpoint(v=Variable(1.0), rows=iter(tf.data.Dataset.range(9)))

    @tf.function
    def step(prefix):
        state.v.assign_add(tf.cast(next(state.rows), tf.float32))
        written = state.write(prefix)
        state.v.assign_add(10.0)
        return written

    assert [step(tf.constant(name)).numpy() for name in "ab"] == [b"a", b"b"]
    assert [tf.train.load_variable(name, f"v{VALUE}") for name in "ab"] == [1, 12]
    back = tf.function(lambda: state.read("a") and None)
    for _ in range(2):
        state.v.assign(0.0)
        back()
        assert (float(state.v), int(next(state.rows))) == (1, 1)
    with pytest.raises(NotImplementedError, match="write"):
        tf.function(lambda: state.save("c"))()


def test_a_manager_goes_on_from_the_last_one():
    state, calls = Checkpoint(step=Variable(0)), []
    options = tf.train.CheckpointOptions(experimental_write_callbacks=[lambda p: calls.append(p)])

    def run(until):
        manager = tf.train.CheckpointManager(
            *(state, "run", 2, None, "s", state.step, 3), init_fn=lambda: calls.append("init")
        )
        manager.restore_or_initialize()
        while state.step < until:
            manager.save(state.step.assign_add(1), options=options)
        return manager

    run(6)
    manager = run(11)
    assert calls == ["init", "run/s-1", "run/s-4", "run/s-7", "run/s-10"]
    assert manager.save(check_interval=False) == "run/s-5"
    assert manager.checkpoints == ["run/s-10", "run/s-5"] and len(os.listdir("run")) == 5
    os.rename("run", "moved")
    assert list(tf.train.checkpoints_iterator("moved", timeout=0)) == ["moved/s-5"]


def test_a_manager_spares_one_save_in_so_many_hours(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e6 + 3600 * hour)
    hour = 0
    manager = tf.train.CheckpointManager(Checkpoint(), "run", 1, keep_checkpoint_every_n_hours=2.5)
    for hour in range(1, 9):
        manager.save(hour)
    assert tf.io.gfile.glob("run/*.index") == [f"run/ckpt-{n}.index" for n in (3, 6, 8)]
    assert manager.checkpoints == ["run/ckpt-8"]


def test_readers_and_views():
    prefix = Checkpoint(a=Variable([1, 2]), b=[Variable("x")]).write("a")
    reader, view = tf.train.load_checkpoint(prefix), tf.train.CheckpointView(prefix)
    assert reader.get_tensor(f"b/0{VALUE}") == b"x" and not reader.has_tensor("b")
    assert reader.get_variable_to_dtype_map()[f"a{VALUE}"] is tf.int32
    assert f"a{VALUE} (DT_INT32) [2]\n".encode() in reader.debug_string()
    other = Checkpoint(a=Variable(0), c=Variable(0))
    matched, only_saved, only_here = view.diff(other)
    assert (view.children(0), only_saved) == ({"a": 1, "b": 2}, [2, 3])
    assert matched[1] is other.a and [*map(id, only_here)] == [id(other.c)]


GRID = np.arange(200 * 70).reshape(200, 70)
PARTS = {"0,130:-": GRID[:130], "130,70:0,65": GRID[130:, :65], "130,70:65,5": GRID[130:, 65:]}


def test_slices_and_shards_are_merged_by_ops(each_jit_mode):
    @tf.function
    def save(base):
        shards = [
            tf.raw_ops.ShardedFilename(basename=base, shard=n, num_shards=3) for n in range(3)
        ]
        for shard, (extents, part) in zip(shards, PARTS.items()):
            where = [f"200 70 {extents}"]
            tf.raw_ops.SaveV2(
                prefix=shard, tensor_names=["x"], shape_and_slices=where, tensors=[part]
            )
        tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=shards, destination_prefix="a")
        return tf.raw_ops.RestoreV2(
            prefix="a",
            tensor_names=["x"],
            shape_and_slices=["200 70 129,2:64,2"],
            dtypes=[tf.int64],
        )

    for _ in range(2):
        assert np.array_equal(save(tf.constant("temporary/part"))[0], GRID[129:131, 64:66])
    assert sorted(os.listdir()) == [*(f"a.data-0000{n}-of-00003" for n in range(3)), "a.index"]
    by_name, stranger = Variable(0 * GRID, name="x"), Variable(0, name="y")
    status = Checkpoint(anything=by_name, other=stranger).restore("a").assert_nontrivial_match()
    assert np.array_equal(by_name, GRID)
    with pytest.raises(AssertionError, match="no values for: y"):
        status.assert_consumed()


def test_the_older_format():
    for shard, (extents, part) in enumerate(PARTS.items()):
        tf.raw_ops.SaveSlices(
            filename=f"a-0000{shard}-of-00003",
            tensor_names=["x"],
            shapes_and_slices=[f"200 70 {extents}"],
            data=[part],
        )
    pattern = tf.raw_ops.ShardedFilespec(basename="a", num_shards=3)
    found = tf.raw_ops.RestoreSlice(
        file_pattern=pattern, tensor_name="x", shape_and_slice="200 70 -:64,2", dt=tf.int64
    )
    assert np.array_equal(found, GRID[:, 64:66])
    tf.raw_ops.Save(filename="b", tensor_names=["w", "s"], data=[[1.5, 2.0], ["a", ""]])
    for path in ("b", str(FIXTURES / "older")):
        assert tf.train.list_variables(path) == [("s", [2]), ("w", [2])]
        assert tf.raw_ops.Restore(file_pattern=path, tensor_name="w", dt=tf.float32)[0] == 1.5


def test_an_index_of_many_blocks_and_a_compressed_block():
    entries = {b"key%06d" % n: bytes([n % 256]) * 300 for n in range(2000)}
    assert sorted_table.decode(sorted_table.encode(entries)) == entries
    literal, near, far = b"\x08abc", bytes([1 | 3 << 2, 3]), bytes([2 | 1 << 2, 9, 0])
    assert sorted_table._decompress(b"\x0c" + literal + near + far, 1) == b"abcabcabcabc"
