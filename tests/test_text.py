"""Strings at their edges, and the algorithms on sequences against plain versions of them."""

import itertools
import pathlib

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._ops import regexes

strings = tf.strings
Invalid = tf.errors.InvalidArgumentError


def listed(x):
    return x.to_list() if isinstance(x, tf.RaggedTensor) else np.array(x.numpy(), object).tolist()


def sparse(rows):
    return tf.ragged.constant(rows, tf.int32, ragged_rank=1).to_sparse()


@pytest.mark.parametrize(
    ("value", "options", "text"),
    [
        (-4, {"width": 5, "fill": "0"}, b"-0004"),
        (-np.inf, {"width": 5, "fill": "0"}, b" -inf"),
        (123456.789, {"scientific": True, "precision": 2}, b"1.23e+05"),
        (1e20, {"shortest": True}, b"1e+20"),
        (1 + 2j, {"precision": 1}, b"(1.0,2.0)"),
        (True, {"width": 9}, b"true"),
        ("ab", {"width": 3, "fill": "-"}, b"ab "),
    ],
)
def test_numbers_are_written_as_by_printf(value, options, text):
    assert tf.as_string(value, **options).numpy() == text


def test_numbers_are_read_as_by_c():
    assert listed(strings.to_number([" 1e3\n", "0x1A", "-Infinity"])) == [1000, 26, -np.inf]
    assert listed(strings.to_number(["010", "+7"], tf.int64)) == [10, 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: strings.to_number(["1", "n/a"]), "n/a"),
        (lambda: strings.to_number("1_0"), "1_0"),
        (lambda: strings.to_number("2147483648", tf.int32), "to int32"),
        (lambda: tf.as_string(1, precision=2), "for floats"),
        (lambda: tf.as_string(1, fill="%"), "`fill`"),
        (lambda: strings.join([["a"], ["b", "c"]]), "one shape"),
        (lambda: strings.substr("abc", 4, 1), "out of range"),
        (lambda: strings.unsorted_segment_join(["a"], [-1], 1), "segment_ids"),
        (lambda: strings.to_hash_bucket_fast("a", 0), "num_buckets"),
        (lambda: strings.to_hash_bucket_strong("a", 2, [1]), "two integers"),
        (lambda: strings.regex_full_match("a", "(?=a)"), "pattern"),
        (lambda: strings.regex_replace("a", "(a)", r"\2"), "from 0 to 1"),
        (lambda: strings.unicode_decode(["a", b"b\xff"], "UTF-8", "strict"), r"b\\xff"),
        (lambda: strings.unicode_decode("a", "base64"), "not an encoding"),
        (lambda: strings.unicode_encode([0xD800], "UTF-8", "strict"), "55296"),
        (
            lambda: tf.raw_ops.UnicodeEncode(
                input_values=[97], input_splits=[0, 2], output_encoding="UTF-8"
            ),
            "row splits",
        ),
        (lambda: tf.sets.union([[1]], [[1], [2]]), "must agree"),
        (lambda: tf.sets.size(tf.SparseTensor([[1, 0], [0, 0]], [1, 2], [2, 1])), "out of order"),
        (lambda: tf.edit_distance(*[tf.SparseTensor([[-1, 0]], [1], [1, 1])] * 2), "outside"),
        (lambda: tf.sparse.cross([[["a"]], [["b"], ["c"]]]), "number of rows"),
        (lambda: tf.nn.ctc_beam_search_decoder(tf.zeros([1, 1, 2]), [1], 5, 3), "only 2"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(Invalid, match=message):
        call()


def test_splitting_adds_a_ragged_axis():
    assert listed(strings.split(" a  b")) == [b"a", b"b"]
    assert listed(strings.split(["a,,b", ""], ",")) == [[b"a", b"", b"b"], [b""]]
    assert listed(strings.split(["a b c", "a"], maxsplit=1)) == [[b"a", b"b c"], [b"a", b""]]
    twice = strings.split(strings.split([["a b,c"], [""]], ","))
    assert twice.shape == [2, 1, None, None]
    assert listed(twice) == [[[[b"a", b"b"], [b"c"]]], [[[]]]]


def test_functions_take_ragged_tensors():
    words = tf.ragged.constant([["a", "Bc"], [], ["d"]])
    assert listed(strings.join([strings.upper(words), "!"])) == [[b"A!", b"BC!"], [], [b"D!"]]
    assert listed(strings.reduce_join(words, 1, separator=" ")) == [b"a Bc", b"", b"d"]
    assert listed(strings.reduce_join(words, 0)) == [b"ad", b"Bc"]
    assert listed(strings.ngrams(words, 2, preserve_short_sequences=True)) == [
        [b"a Bc"],
        [],
        [b"d"],
    ]
    assert listed(
        strings.unicode_encode(strings.unicode_decode(words, "UTF-8"), "UTF-8")
    ) == listed(words)


def test_format_shows_dense_and_ragged_tensors():
    rows = tf.ragged.constant([[1, 2, 3, 4, 5], []])
    text = strings.format("{} and {}", [rows, tf.constant([b"\x01'\xff"])], summarize=2)
    assert text.numpy() == b'[[1, 2, ..., 4, 5], []] and ["\\001\\\'\xff"]'


def test_attributes_may_hold_any_bytes():
    assert strings.join(["a", "b\0"], b"\xff").numpy() == b"a\xffb\0"


def test_empty_matches_follow_re2():
    assert strings.regex_replace("abc", "b*", "-").numpy() == b"-a-c-"
    assert strings.regex_replace("aé", "", "-").numpy() == "-a-é-".encode()


def test_patterns_do_not_backtrack():
    assert not strings.regex_full_match("a" * 5000, "(a+)+b")


@pytest.mark.parametrize(
    "pattern", [rb"[^a-z ]", rb"\s+", rb"[\]\\-]+", rb"(\W+)", b"([,.])", b"a b", b"[\xc3\xa9]"]
)
@pytest.mark.parametrize("rewrite", [b"", b"_", rb"<\0\\>"])
def test_shortcuts_agree_with_re2(pattern, rewrite):
    texts = [bytes(range(128)) + b"a b  ]]", "a bé\v€😀,".encode() + b"\xff\xe2\x82"]
    regex = regexes.compiled("test", pattern)
    template = regexes._template("test", rewrite, 0)
    expected = [regexes._rewritten(regex, template, True, text) for text in texts]
    assert listed(strings.regex_replace(texts, pattern, rewrite)) == expected


@pytest.mark.parametrize(
    ("text", "encoding", "errors", "codes", "starts"),
    [
        (b"a\xe2\x82b\xff", "UTF-8", "replace", [97, 0xFFFD, 98, 0xFFFD], [0, 1, 3, 4]),
        (b"a\xe2\x82b\xff", "UTF-8", "ignore", [97, 98], [0, 3]),
        (b"\xff\xfea\0b\0", "UTF-16", "strict", [97, 98], [0, 4]),
        (b"\0a\0b", "UTF-16", "strict", [97, 98], [0, 2]),
        ("aあb".encode("shift_jis"), "Shift_JIS", "strict", [97, 12354, 98], [0, 1, 3]),
    ],
)
def test_decoding_gives_byte_offsets(text, encoding, errors, codes, starts):
    found = strings.unicode_decode_with_offsets(text, encoding, errors)
    assert list(map(listed, found)) == [codes, starts]


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for x in a:
        above, row = row, [row[0] + 1]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def test_edit_distance_is_levenshteins():
    rng = np.random.default_rng(0)
    a, b = ([rng.integers(0, 3, n).tolist() for n in rng.integers(0, 80, 30)] for _ in "ab")
    assert listed(tf.edit_distance(sparse(a), sparse(b), False)) == list(map(levenshtein, a, b))
    assert listed(tf.edit_distance(sparse([[1], [], []]), sparse([[], [1], []]))) == [np.inf, 1, 0]


def test_a_wide_beam_sums_all_alignments():
    logits = np.random.default_rng(0).normal(size=(5, 1, 3))
    probabilities, totals = tf.nn.softmax(logits).numpy()[:, 0], {}
    for path in itertools.product(range(3), repeat=5):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 2)
        totals[labels] = totals.get(labels, 0) + probabilities[range(5), path].prod()
    best = sorted(totals, key=totals.get, reverse=True)[:4]
    paths, scores = tf.nn.ctc_beam_search_decoder(logits, [5], top_paths=4)
    assert [tuple(listed(path.values)) for path in paths] == best
    np.testing.assert_allclose(np.exp(scores[0]), [totals[labels] for labels in best])


def test_sparse_labels_give_the_dense_loss():
    logits = np.random.default_rng(0).normal(size=(6, 2, 4))
    dense = tf.nn.ctc_loss([[0, 3], [2, 0]], logits, [2, 1], [6, 4], blank_index=1)
    labels = sparse([[0, 3], [2]])
    np.testing.assert_allclose(tf.nn.ctc_loss(labels, logits, None, [6, 4], blank_index=1), dense)
    older = tf.compat.v1.nn.ctc_loss(sparse([[0, 2], [1]]), logits[..., [0, 2, 3, 1]], [6, 4])
    np.testing.assert_allclose(older, dense)
    with pytest.raises(ValueError, match="blank_index"):
        tf.nn.ctc_loss(labels, logits, None, [6, 4])


def test_crosses_take_every_choice_in_order():
    crossed = tf.ragged.cross([tf.ragged.constant([["a", "b"], []]), [[1, 2], [3, 4]]])
    assert listed(crossed) == [[b"a_X_1", b"a_X_2", b"b_X_1", b"b_X_2"], []]
    dense = [tf.constant([["a"]]), tf.constant([["b"]])]
    raw = tf.raw_ops.SparseCrossV2(indices=[], values=[], shapes=[], dense_inputs=dense, sep="+")
    assert listed(raw.output_values) == [b"a+b"]


def test_compat_converts_text():
    assert tf.compat.as_bytes("é") == b"\xc3\xa9"
    assert tf.compat.as_str(b"\xe9", "latin-1") == "é"
    assert tf.compat.as_str_any(3) == tf.compat.path_to_str(pathlib.Path("3")) == "3"
    with pytest.raises(TypeError, match="bytes or a string"):
        tf.compat.as_bytes(3)


def test_print_shows_ragged_and_sparse_tensors(capsys):
    words = tf.ragged.constant([["it's"], []])
    tf.function(lambda x: tf.print({"words": x}, tf.SparseTensor([[1]], [7], [3])))(words)
    assert capsys.readouterr().err == (
        r"{'words': [['it\'s'], []]} 'SparseTensor(indices=[[1]], values=[7], shape=[3])'" "\n"
    )
