"""Structured tensors."""

import pytest

import tapeflow as tf

Structured = tf.experimental.StructuredTensor
SHELVES = [
    {"room": 1, "books": [{"pages": [3, 4], "year": 1990}, {"pages": [5], "year": 2001}]},
    {"room": 2, "books": []},
    {"room": 7, "books": [{"pages": [], "year": 1850}]},
]


@pytest.mark.parametrize("value", [SHELVES, SHELVES[0], [SHELVES[:1], [], SHELVES], [{}, {}]])
def test_python_values_come_back(value):
    assert Structured.from_pyval(value).to_pyval() == value


def test_indexing():
    shelves = Structured.from_pyval(SHELVES)
    assert shelves.shape == [3] and shelves.field_value("books").shape.as_list() == [3, None]
    assert shelves[2].to_pyval() == SHELVES[2] and shelves[:2].to_pyval() == SHELVES[:2]
    assert shelves[0, "books", 1, "year"] == 2001
    assert shelves[:, "books", :, "year"].to_list() == [[1990, 2001], [], [1850]]
    with pytest.raises(KeyError):
        shelves.field_value(("room", "floor"))


def test_rearranging():
    books = Structured.from_pyval(SHELVES).field_value("books")
    (rows,), flat = books.row_partitions, books.merge_dims(0, 1)
    assert flat.field_value("year").numpy().tolist() == [1990, 2001, 1850]
    assert flat.partition_outer_dimension(rows).to_pyval() == books.to_pyval()


def test_updates():
    shelves = Structured.from_pyval(SHELVES).promote(("books", "pages"), "pages")
    assert shelves.field_value("pages").to_list() == [[3, 4, 5], [], []]
    changes = {"room": None, "pages": None, ("books", "year"): lambda year: year + 1}
    assert shelves.with_updates(changes)[2].to_pyval() == {"books": [{"pages": [], "year": 1851}]}
    with pytest.raises(ValueError):
        shelves.with_updates({"room": [1, 2]})


def test_fields_must_agree():
    grid = Structured.from_fields({"a": [[1, 2], [3, 4]]}, [2, 2])
    assert grid[1].to_pyval() == [{"a": 3}, {"a": 4}]
    fields = {"a": tf.ragged.constant([[1], [2, 3]]), "b": tf.ragged.constant([[1, 2], [3]])}
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        Structured.from_fields(fields, [2, None], validate=True)
    with pytest.raises(ValueError):
        Structured.from_pyval([{"a": 1}, {"b": 1}])


def test_functions_and_datasets():
    shelves = Structured.from_pyval(SHELVES)
    moved = tf.function(lambda x: x.with_updates({"room": lambda room: -room})[1:])(shelves)
    assert moved.field_value("room").numpy().tolist() == [-2, -7]
    rows = tf.data.Dataset.from_tensor_slices(shelves)
    assert [row.to_pyval() for row in rows] == SHELVES
    assert [batch.to_pyval() for batch in rows.batch(2)] == [SHELVES[:2], SHELVES[2:]]
