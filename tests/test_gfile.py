import pickle
import subprocess
import sys
import uuid

import numpy as np
import pytest

import tapeflow as tf

gfile, errors = tf.io.gfile, tf.errors


@pytest.fixture(params=["path", "file", "memory"])
def root(request, tmp_path):
    if request.param != "memory":
        yield str(tmp_path) if request.param == "path" else f"file://{tmp_path}"
        return
    pytest.importorskip("fsspec")
    url = f"memory://{uuid.uuid4().hex}"
    gfile.makedirs(url)
    yield url
    gfile.rmtree(url)


def write(path, content, mode="w"):
    with gfile.GFile(path, mode) as file:
        file.write(content)


def read(path, mode="r"):
    with gfile.GFile(path, mode) as file:
        return file.read()


def test_text_is_utf8_and_positions_count_bytes(root):
    write(f"{root}/a", "é\r\n")
    write(f"{root}/a", b"last", "ab")
    assert read(f"{root}/a", "rb") == b"\xc3\xa9\r\nlast"
    with gfile.GFile(f"{root}/a") as file:
        assert (file.size(), file.read(2), file.tell()) == (8, "é", 2)
        file.seek(-2, 2)
        assert file.read() == "st"
        file.seek(0)
        assert list(file) == ["é\n", "last"]
        with pytest.raises(errors.OutOfRangeError):
            file.seek(9)
    assert file.closed


def test_other_libraries_take_it_for_a_file(root):
    with gfile.GFile(f"{root}/a", "wb") as file:
        np.save(file, np.arange(3))
        pickle.dump({"b": 1}, file)
    with gfile.GFile(f"{root}/a", "rb") as file:
        assert (np.load(file).tolist(), pickle.load(file)) == ([0, 1, 2], {"b": 1})


def test_folders(root):
    gfile.makedirs(f"{root}/d/e")
    gfile.makedirs(f"{root}/d/e")
    gfile.mkdir(f"{root}/d")
    write(f"{root}/d/a", "one")
    gfile.copy(f"{root}/d/a", f"{root}/d/b")
    gfile.copy(f"{root}/d/a", f"{root}/d/a", overwrite=True)
    gfile.rename(f"{root}/d/b", f"{root}/d/e/c")
    assert list(gfile.walk(f"{root}/d")) == [
        (f"{root}/d", ["e"], ["a"]),
        (f"{root}/d/e", [], ["c"]),
    ]
    found = gfile.stat(f"{root}/d/a")
    assert (found.length, found.is_directory, found.mtime_nsec > 1e18) == (3, False, True)
    gfile.rename(f"{root}/d/e", f"{root}/moved")
    gfile.remove(f"{root}/d/a")
    assert (gfile.listdir(f"{root}/d"), read(f"{root}/moved/c")) == ([], "one")
    gfile.rmtree(f"{root}/moved")
    assert gfile.isdir(f"{root}/d") and not gfile.exists(f"{root}/moved")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*", "*x .h a1 b2 d"),
        ("?[0-9]", "a1 b2"),
        ("[^a]2", "b2"),
        ("\\*x", "*x"),
        ("*/*", "d/a3"),
        ("**/a3", "d/a3"),
        ("a1", "a1"),
        ("no/*", ""),
    ],
)
def test_patterns(root, pattern, names):
    for name in ("*x", ".h", "a1", "b2", "d/a3"):
        tf.io.write_file(f"{root}/{name}", "")
    expected = [f"{root}/{name}" for name in names.split()]
    assert gfile.glob(f"{root}/{pattern}") == expected
    assert tf.io.matching_files(f"{root}/{pattern}").numpy().tolist() == [
        x.encode() for x in expected
    ]


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda root: read(f"{root}/no"), errors.NotFoundError),
        (lambda root: gfile.stat(f"{root}/no"), errors.NotFoundError),
        (lambda root: gfile.listdir(f"{root}/a"), errors.NotFoundError),
        (lambda root: gfile.remove(f"{root}/no"), errors.NotFoundError),
        (lambda root: gfile.rmtree(f"{root}/no"), errors.NotFoundError),
        (lambda root: gfile.rename(f"{root}/no", f"{root}/b"), errors.NotFoundError),
        (lambda root: gfile.copy(f"{root}/a", f"{root}/a"), errors.AlreadyExistsError),
        (lambda root: gfile.makedirs(f"{root}/a"), errors.FailedPreconditionError),
        (lambda root: write(f"{root}/a", "", "r"), errors.PermissionDeniedError),
        (lambda root: tf.io.read_file(f"{root}/no"), errors.NotFoundError),
    ],
)
def test_errors_have_tensorflows_classes_and_name_the_path(root, action, error):
    write(f"{root}/a", "")
    with pytest.raises(error, match=root):
        action(root)


def test_paths_may_be_objects_and_copies_may_cross_file_systems(root, tmp_path):
    tf.io.write_file(tmp_path / "new" / "a", b"\xff")
    gfile.copy(tmp_path / "new" / "a", f"{root}/b")
    assert tf.io.read_file(f"{root}/b").numpy() == b"\xff"


def test_a_file_at_the_top_of_a_url_makes_no_local_folder(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    monkeypatch.chdir(tmp_path)
    tf.io.write_file("ram://top", "a")
    assert (read("memory://top"), gfile.listdir(".")) == ("a", [])
    gfile.remove("ram://top")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(errors.UnimplementedError, match="nosuch://a"):
        gfile.exists("nosuch://a")


def test_a_function_reads_anew_on_each_call_and_after_its_own_writes(tmp_path):
    path = str(tmp_path / "a")

    @tf.function
    def swap(content):
        before = tf.io.read_file(path)
        tf.raw_ops.WriteFile(filename=path, contents=content)
        return tf.stack([before, tf.io.read_file(path)])

    write(path, "a")
    assert [swap(tf.constant(x)).numpy().tolist() for x in "bc"] == [[b"a", b"b"], [b"b", b"c"]]


def test_local_files_need_neither_fsspec_nor_protobuf():
    program = """if True:
        import sys, tapeflow as tf
        tf.io.matching_files("*"), tf.io.parse_example, tf.data.TFRecordDataset
        assert not {"fsspec", "google.protobuf"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
