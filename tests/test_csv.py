import csv
import gzip
import io

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._data import csv_rows

Invalid = tf.errors.InvalidArgumentError
CLEAN = b'rooms,town,price\n3,"Ash,\nUpper",1.5\n,"The ""Elms""",2\n5,,\n'
ROWS = [(3, b"Ash,\nUpper", 1.5), (0, b'The "Elms"', 2), (5, b"", 0)]
SAVED = {
    "clean": CLEAN,
    "mark": b"\xef\xbb\xbf" + CLEAN.replace(b"rooms", b'"rooms"'),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "blank rows": b"\n" + CLEAN.replace(b"2\n", b'2\n\n,,\n"","",""\n') + b",,\n \n",
    "no last newline": CLEAN[:-1],
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="homes.csv"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


def rows(path, defaults=(0, "", 0.0), **options):
    dataset = tf.data.experimental.CsvDataset(path, defaults, **{"header": True, **options})
    return list(dataset.as_numpy_iterator())


def batches(path, size=100, **options):
    options = {"num_epochs": 1, "shuffle": False, **options}
    return tf.data.experimental.make_csv_dataset(path, size, **options).as_numpy_iterator()


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_result(file, content):
    assert rows(file(content)) == ROWS
    (batch,) = batches(file(content))
    assert list(batch) == ["rooms", "town", "price"] and list(zip(*batch.values())) == ROWS


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_blocks_may_end_anywhere(file, content, monkeypatch):
    monkeypatch.setattr(csv_rows, "read_blocks", lambda *_: (bytes([byte]) for byte in content))
    assert rows("any") == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Homes\n" + CLEAN, "line 1: .*title row"),
        (b"Homes,,\n,,\n" + CLEAN, "line 1: .*title row"),
        (b"rooms;town;price\n3;Ash;1,5\n", "line 1: .*';' is the separator"),
        (b"rooms\ttown\tprice\n3\tAsh\t1\n", r"line 1: .*'\\t' is the separator"),
        (CLEAN.decode().encode("utf-16"), "line 1: .*UTF-16"),
        (CLEAN + b'1,"Oak,2\n', "line 6: .*never closed"),
        (CLEAN + b"1,Oak\n", "line 6: expected 3 fields, but it has 2"),
    ],
)
def test_other_forms_are_explained(file, content, cause):
    for defaults in (0, "", 0.0), ("", "", ""):
        with pytest.raises(Invalid, match=f"homes.csv, {cause}"):
            rows(file(content), defaults)
    with pytest.raises(ValueError, match=f"homes.csv, {cause}"):
        batches(file(content))


def test_a_selection_does_not_hide_a_misread(file):
    for content, header in (b"a;b\nc;d\n", True), (b"Title\na,b\n", False):
        with pytest.raises(Invalid, match="line 1"):
            rows(file(content), [""], select_cols=[0], header=header)


def test_a_title_may_stand_for_the_header(file):
    assert rows(file(b"Homes\n3,Ash,1\n")) == [(3, b"Ash", 1)]


def test_reading_goes_on_after_a_bad_row(file):
    found = iter(tf.data.experimental.CsvDataset(file(b'1\nx\n""\n4\n'), [tf.int64]))
    assert next(found)[0] == 1
    for cause in "line 2: in field 0, b'x' is not a valid int64", "line 3: field 0 is required":
        with pytest.raises(Invalid, match=cause):
            next(found)
    assert next(found)[0] == 4


def test_options(file):
    path = file(gzip.compress(b'1|"|NA\n'))
    options = {"field_delim": "|", "use_quote_delim": False, "na_value": "NA", "header": False}
    assert rows(path, ["", 7], compression_type="GZIP", exclude_cols=[0], **options) == [(b'"', 7)]
    with pytest.raises(Invalid, match="rising order"):
        rows(path, [0, 0], select_cols=[1, 0])


def test_whatever_the_csv_module_writes_is_read_back(file):
    rng = np.random.default_rng(0)
    table = [
        ["".join(rng.choice(list('a ,"\né'), rng.integers(5))) + "." * last for last in (0, 0, 1)]
        for _ in range(300)
    ]
    text = io.StringIO()
    csv.writer(text).writerows(table)
    found = rows(file(text.getvalue().encode()), [""] * 3, header=False)
    assert [[field.decode() for field in row] for row in found] == table


def test_types_are_inferred(file):
    (batch,) = batches(file(b"a,b,c,d,e,f\n1,1,1,1,1,\n2,3000000000,.5,1e50,x,\n"))
    names = [column.dtype.name for column in batch.values()]
    assert names == ["int32", "int64", "float32", "float64", "object", "object"]


@pytest.mark.parametrize("reads", [1, 2])
def test_batches_of_several_files(file, reads):
    paths = [file(b"x,y,z\n%d,0,1\n%d,0,bad\n" % (n, n), f"{n}.csv") for n in (1, 2)]
    options = {"column_defaults": [0, 0], "select_columns": ["z", 0], "ignore_errors": True}
    options |= {"label_name": "x", "num_epochs": 2, "shuffle": True, "num_parallel_reads": reads}
    ((features, labels),) = batches(paths, **options)
    assert (list(features), sorted(labels)) == (["z"], [1, 1, 2, 2])
    with pytest.raises(ValueError, match="the header is"):
        batches([*paths, file(b"x,z,y\n")])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("1;2", "expected 2 fields, but it has 1. If ';'"),
        ('1,2"', "field 1 has a stray quote"),
        ("1,2\r", "it has a line break"),
        ("1,2.5", "in field 1, b'2.5' is not a valid int32"),
    ],
)
def test_decode_csv_names_the_record(record, cause):
    with pytest.raises(Invalid, match=f"record 1, .*: {cause}"):
        tf.io.decode_csv(["1,2", record], [0, 0])
