"""Damaged checkpoints, saves that are cut short, and the memory that both directions take."""

import errno
import io
import itertools
import os
import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._formats.checkpoints import assigning, sorted_table
from tapeflow._formats.filesystems import DISK
from tapeflow._protos import messages

Checkpoint, Variable = tf.train.Checkpoint, tf.Variable
DATA, INDEX = Path("a.data-00000-of-00001"), Path("a.index")
KEY = b"w/.ATTRIBUTES/VARIABLE_VALUE"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def state(n):
    return Checkpoint(s=Variable(["x" * n]), w=Variable([n, n]))


def values(checkpoint):
    return len(checkpoint.s.numpy()[0]), *checkpoint.w.numpy().tolist()


@pytest.mark.parametrize("held_bytes", [0, assigning.HELD_BYTES])
@pytest.mark.parametrize("file", [DATA, INDEX])
def test_damage_at_any_byte_is_refused_and_changes_nothing(file, held_bytes, monkeypatch):
    monkeypatch.setattr(assigning, "HELD_BYTES", held_bytes)
    state(1).write("a")
    good, target, harmless = file.read_bytes(), state(2), 0
    for at in range(len(good)):
        for bad in (good[:at], good[:at] + bytes([good[at] ^ 0x81]) + good[at + 1 :]):
            file.write_bytes(bad)
            try:
                target.read("a").assert_consumed()
            except tf.errors.DataLossError as error:
                assert str(file) in error.message and values(target) == (2, 2, 2)
            else:
                assert values(target) == (1, 1, 1)
                target, harmless = state(2), harmless + 1
    assert harmless <= (55 if file is INDEX else 0)  # the footer's padding, and an empty block
    file.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=re.escape(str(file))):
        target.read("a")


@pytest.mark.parametrize(
    "lie",
    [
        {"shape": {"dim": [{"size": 2**40}]}, "size": 2**42},
        {"shape": {"dim": [{"size": 2**40}]}},
        {"shape": {"dim": [{"size": 2**62}, {"size": 0}]}, "size": 0},
        {"shape": {"dim": [{"size": 1}] * 65}, "size": 4},
        {"shape": {"dim": [{"size": -2}]}},
        {"offset": -1},
        {"shard_id": 1},
        {"dtype": int(tf.string)},
        {"slices": [{"extent": [{"start": 0, "length": 2}]}]},
        {"slices": [{"extent": [{"start": 1, "length": 9}]}]},
    ],
)
def test_an_index_with_right_checksums_and_wrong_facts(lie):
    state(1).write("a")
    table, kind = sorted_table.decode(INDEX.read_bytes()), messages.checkpoint.BundleEntryProto
    fields = {field.name: value for field, value in kind.FromString(table[KEY]).ListFields()}
    table[KEY] = kind(**fields | lie).SerializeToString()
    INDEX.write_bytes(sorted_table.encode(table))
    with pytest.raises(tf.errors.DataLossError, match=r"a\.(index|data)"):
        tf.train.load_variable("a", KEY.decode())


@pytest.mark.parametrize("extents", [["0,2"], ["0,2", "1,2"]])
def test_slices_that_leave_a_gap(extents):
    count = len(extents)
    where, parts = [f"4 {text}" for text in extents], [tf.zeros(2)] * count
    tf.raw_ops.SaveV2(prefix="a", tensor_names=["x"] * count, shape_and_slices=where, tensors=parts)
    with pytest.raises(tf.errors.DataLossError, match="gap"):
        tf.train.load_variable("a", "x")


@pytest.mark.parametrize("graph", [b"", b"\xff", b"\n\x04\n\x02\x08\x07", 3])
def test_a_damaged_object_graph(graph):
    names = ["_CHECKPOINTABLE_OBJECT_GRAPH"]
    tf.raw_ops.SaveV2(prefix="a", tensor_names=names, shape_and_slices=[""], tensors=[graph])
    with pytest.raises(tf.errors.DataLossError, match="object graph in a"):
        state(0).read("a")


def test_a_damaged_list_of_saves():
    Path("checkpoint").write_text('model_checkpoint_path: "a')
    with pytest.raises(tf.errors.DataLossError, match="checkpoint"):
        tf.train.latest_checkpoint(".")


class Fussy(tf.train.experimental.PythonState):
    def __init__(self, text):
        self.text = text

    def serialize(self):
        return self.text

    def deserialize(self, string_value):
        self.text = str(int(string_value))


@pytest.mark.parametrize(
    ("saved", "here", "error"),
    [
        (lambda: Variable([1, 2]), lambda: Variable([1]), ValueError),
        (lambda: Variable(1.0), lambda: Variable(1), tf.errors.InvalidArgumentError),
        (lambda: Fussy("many"), lambda: Fussy("1"), ValueError),
    ],
)
def test_one_misfit_leaves_the_rest_as_they_were(saved, here, error):
    source, target = state(1), state(2)
    source.z, source.later, target.z = saved(), Variable(1), here()
    with pytest.raises(error):
        target.restore(source.save("a"))
    target.later = Variable(2)
    assert (values(target), int(target.later), int(target.save_counter)) == ((2, 2, 2), 2, 0)


class Killed(BaseException):
    pass


class Faults:
    """Fails the step with this number. After a kill no step works, and on a full disk no write."""

    def __init__(self, patch, fatal_step, kind):
        self.left, self.kind = fatal_step, kind
        faults = self

        class File(io.FileIO):
            def write(self, data):
                half = len(data) // 2
                super().write(data[:half])
                faults.step(takes_room=True)
                return half + super().write(data[half:])

        create = self.guarded(File, True)
        patch.setattr(DISK, "open", lambda p, mode: (open if mode == "rb" else create)(p, mode))
        patch.setattr(os, "link", self.guarded(os.link, True))
        patch.setattr(DISK, "mv", self.guarded(DISK.mv, False))
        patch.setattr(DISK, "rm_file", self.guarded(DISK.rm_file, False))

    def guarded(self, action, takes_room):
        return lambda *args, **kwargs: self.step(takes_room) or action(*args, **kwargs)

    def step(self, takes_room):
        self.left -= 1
        if self.left < 0 and self.kind == "kill":
            raise Killed
        if self.left == -1 or (self.left < 0 and takes_room):
            raise OSError(errno.ENOSPC, "No space left on device")


SHARDED = tf.train.CheckpointOptions(
    experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(100)
)
SAVES = {
    "same prefix": lambda c: c.write("run/ckpt-1"),
    "same prefix, other shards": lambda c: c.write("run/ckpt-1", SHARDED),
    "next number": lambda c: c.save("run/next"),
    "manager": lambda c: tf.train.CheckpointManager(c, "run", 1).save(2),
    "manager, same number": lambda c: tf.train.CheckpointManager(c, "run", 1).save(1),
}


@pytest.mark.parametrize("kind", ["kill", "full disk"])
@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_fault_at_any_step_of_a_save_leaves_a_good_one(save, kind):
    def latest():
        target = state(0)
        target.read(tf.train.latest_checkpoint("run")).expect_partial()
        return values(target)

    outcomes = []
    for step in itertools.count():
        shutil.rmtree("run", ignore_errors=True)
        tf.train.CheckpointManager(state(1), "run", 1).save()
        with pytest.MonkeyPatch.context() as patch:
            faults = Faults(patch, step, kind)
            try:
                save(state(2))
            except (Killed, tf.errors.ResourceExhaustedError):
                assert faults.left < 0
        outcomes.append(latest())
        if faults.left >= 0:
            break
        assert kind == "kill" or not [name for name in os.listdir("run") if ".tmp" in name]
        save(state(3))
        assert latest() == (3, 3, 3)
        assert not [name for name in os.listdir("run") if ".tmp" in name]
    assert step > 8 and outcomes == sorted(outcomes) and {*outcomes} == {(1, 1, 1), (2, 2, 2)}


def test_saving_over_a_prefix_without_hard_links(monkeypatch):
    def refuse(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    target = state(0)
    target.read(state(1).write("a") and state(2).write("a"))
    assert values(target) == (2, 2, 2) and sorted(os.listdir()) == [str(DATA), str(INDEX)]


@pytest.mark.parametrize("count", [1, 16])
def test_neither_direction_holds_a_second_copy(count, monkeypatch):
    monkeypatch.setattr(assigning, "HELD_BYTES", 1 << 20)
    state(0).read(state(1).write("a"))  # loads the modules
    size = 1 << 24
    tracemalloc.start()
    try:
        big = Checkpoint(v=[Variable(np.full(size // count, n, np.uint8)) for n in range(count)])
        tracemalloc.reset_peak()
        big.read(big.write("a"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size < peak < 1.3 * size and int(big.v[-1][-1]) == count - 1
