"""Rows for strings, hashes, sets and label sequences. Hashes are the values TensorFlow gives."""

import numpy as np
from op_table import Row, given

import tapeflow as tf

strings = tf.strings
WORDS = given([b"To be", b"", "é,x\0".encode()], object)
GRID = given([[b"a", b"b"], [b"c", b"d"]], object)
SETS = [given([[1, 2, 2], [5, 4, 3]], "int64"), given([[2, 7], [3, 5]], "int64")]
# One example, whose frames choose the classes 0, 0, blank, 0 and 1.
LOGITS = given(np.eye(3)[[0, 0, 2, 0, 1], None] * 50)


def row(name, function, expected, *inputs):
    """`expected` holds a literal for each result."""
    arrays = [np.array(x, object if np.array(x).dtype.kind == "S" else None) for x in expected]
    return Row(name, function, lambda *_: arrays, list(inputs), derivatives=0)


def sparse(x):
    places = tf.where(x > 0)
    return tf.SparseTensor(places, tf.gather_nd(x, places), tf.shape(x, tf.int64))


def parts(x):
    return x.values, x.row_splits


ROWS = [
    row(
        "case_and_length",
        lambda x: (strings.lower(x), strings.upper(x, "utf-8"), strings.length(x, "UTF8_CHAR")),
        [[b"to be", b"", "é,x\0".encode()], [b"TO BE", b"", "É,X\0".encode()], [5, 0, 4]],
        WORDS,
    ),
    row(
        "strip_and_substr",
        lambda x: strings.strip(strings.substr(x, 0, 3)),
        [[b"To", b"", "é,".encode()]],
        WORDS,
    ),
    row(
        "joins",
        lambda x: (
            strings.join([x[0], "-", x[1]], " "),
            strings.reduce_join(x, 0, True, "+"),
            strings.unsorted_segment_join(x, [1, 1], 2, ":"),
        ),
        [[b"a - c", b"b - d"], [[b"a+c", b"b+d"]], [[b"", b""], [b"a:c", b"b:d"]]],
        GRID,
    ),
    row(
        "numerals",
        lambda x: (tf.as_string(x, 1), strings.to_number(tf.as_string(x), tf.float64)),
        [[b"1.5", b"-20.0"], [1.5, -20]],
        given([1.5, -20]),
    ),
    row(
        "hashes",
        lambda x: (
            strings.to_hash_bucket_fast(x, 2**62),
            strings.to_hash_bucket(x, 2**62),
            strings.to_hash_bucket_strong(x, 2**62, [1, -2]),
            tf.fingerprint(x[:1]),
        ),
        [
            [3694432073954588131, 3621402210320469444],
            [2996632905371535868, 2648813785153059629],
            [3067518542778738979, 2303332578589248753],
            [[227, 117, 223, 182, 101, 66, 69, 179]],
        ],
        given([b"a", b"x" * 20], object),
    ),
    row(
        "splits",
        lambda x: (parts(strings.split(x)), parts(strings.bytes_split(x[:2]))),
        [[b"To", b"be", "é,x\0".encode()], [0, 2, 2, 3], [b"T", b"o", b" ", b"b", b"e"], [0, 5, 5]],
        WORDS,
    ),
    row(
        "ngrams",
        lambda x: strings.ngrams(x, 2, pad_values=("<", ">")),
        [[[b"< a", b"a b", b"b >"], [b"< c", b"c d", b"d >"]]],
        GRID,
    ),
    row(
        "regexes",
        lambda x: (
            strings.regex_replace(x, r"(\pL+) (.*)", r"\2 \1"),
            strings.regex_replace(x, x[0], x[1]),
            strings.regex_full_match(x, "T.*"),
            strings.regex_full_match(x, x[1]),
        ),
        [
            [b"be To", b"", "é,x\0".encode()],
            [b"", b"", "é,x\0".encode()],
            [True, False, False],
            [False, True, False],
        ],
        WORDS,
    ),
    row(
        "unicode",
        lambda x: (
            strings.unicode_script(strings.unicode_decode(x, "UTF-8")),
            strings.unicode_split_with_offsets(x, "UTF-8"),
            strings.unicode_transcode(x, "UTF-8", "UTF-16-BE"),
        ),
        [[8, 0, 25], ["я".encode(), "€".encode(), b"a"], [0, 2, 5], "я€a".encode("utf-16-be")],
        given("я€a".encode(), object),
    ),
    row(
        "sets",
        lambda a, b: (
            tf.sets.intersection(a, b).values,
            tf.sets.difference(sparse(a), b).indices,
            tf.sets.size(tf.sets.union(sparse(a), sparse(b))),
        ),
        [[2, 3, 5], [[0, 0], [1, 0]], [3, 3]],
        *SETS,
    ),
    row("edit_distance", lambda a, b: tf.edit_distance(sparse(a), sparse(b)), [[1, 1.5]], *SETS),
    row(
        "ctc_decoders",
        lambda x: [
            (paths[0].values, score)
            for decode in (tf.nn.ctc_greedy_decoder, tf.nn.ctc_beam_search_decoder)
            for paths, score in [decode(x, [5])]
        ],
        [[0, 0, 1], [[-250.0]], [0, 0, 1], [[0.0]]],
        LOGITS,
    ),
    row(
        "crosses",
        lambda a, b: (
            tf.sparse.cross([a, sparse(b)]).values,
            tf.sparse.cross_hashed([a, b]).values,
            tf.ragged.cross([a, sparse(b)]).values,
            tf.ragged.cross_hashed([a, tf.RaggedTensor.from_tensor(b)], hash_key=0).values,
        ),
        [[b"1_X_a"], [2928842892298887678], [b"a_X_1"], [7381190390789795064]],
        given([[b"a"]], object),
        given([[1]]),
    ),
]
