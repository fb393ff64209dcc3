"""TensorArray, and the loops and branches that are made of `while_loop` and `cond`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapeflow as tf

X = np.array([[1.0, 2], [3, 4], [5, 6]], np.float32)
InvalidArgumentError = tf.errors.InvalidArgumentError


@pytest.fixture(params=["eager", "never", "always", "any size"])
def run(request, jit):
    """Returns what calls a function on tensors: eagerly, or as a tf.function."""

    def call(function, *values):
        tensors = list(map(tf.constant, values))
        if request.param == "eager":
            return function(*tensors)
        specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in tensors]
        return tf.function(function, specs if request.param == "any size" else None)(*tensors)

    jit("always" if request.param == "always" else "never")
    return call


def floats(size, **options):
    return tf.TensorArray(tf.float32, size, **options)


def with_gradient(function):
    def both(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return y, tf.convert_to_tensor(tape.gradient(y, x))

    return both


def test_concat_of_no_elements():
    def joined(size):
        return tf.TensorArray(tf.float32, size, infer_shape=False, element_shape=[None, 2]).concat()

    assert joined(0).shape == tf.function(joined)(tf.constant(0)).shape == [0, 2]


def test_the_last_write_counts_and_gaps_are_zeros(run):
    def f(x):
        return floats(3).write(0, x[0]).write(2, x[1]).write(0, 3 * x[2]).stack()

    y, grad = run(with_gradient(f), X)
    assert_array_equal(y, [[15, 18], [0, 0], [3, 4]])
    assert_array_equal(grad, [[0, 0], [1, 1], [3, 3]])


def test_scatter_and_gather(run):
    def f(x):
        return floats(0, dynamic_size=True).scatter([4, 0, 2], x).gather([2, 4, 2])

    y, grad = run(with_gradient(f), X)
    assert_array_equal(y, X[[2, 0, 2]])
    assert_array_equal(grad, [[1, 1], [0, 0], [2, 2]])


def test_split_and_concat_take_uneven_pieces(run):
    def f(x, lengths):
        pieces = floats(2, infer_shape=False).split(x, lengths)
        return pieces.write(0, 2 * pieces.read(0)).concat()

    y, grad = run(with_gradient(f), X, [2, 1])
    assert_array_equal(y, [[2, 4], [6, 8], [5, 6]])
    assert_array_equal(grad, [[2, 2], [2, 2], [1, 1]])


def test_shapes_survive_branches_and_loops():
    @tf.function
    def f(x, flag):
        array = floats(5)
        branched = tf.cond(flag, lambda: array, lambda: array.write(0, x))
        _, looped = tf.while_loop(
            lambda i, _: i < 5, lambda i, array: (i + 1, array.write(i, x)), (0, array)
        )
        assert array.element_shape.rank is None
        return branched.stack(), looped.stack()

    concrete = f.get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([], tf.bool))
    assert concrete.output_shapes == ([5, 2], [5, 2])
    assert_array_equal(concrete(tf.ones(2), tf.constant(True)), [np.zeros((5, 2)), np.ones((5, 2))])


def test_arrays_pass_into_and_out_of_functions(each_jit_mode):
    appended = tf.function(lambda array, x: array.write(array.size() - 1, x))
    for size in 2, 3:
        array = floats(size).write(0, 1.0)
        assert_array_equal(appended(array, tf.constant(7.0)).stack(), [1, *[0] * (size - 2), 7])
        assert_array_equal(array.stack(), [1, *[0] * (size - 1)])


def test_an_eager_write_changes_the_array_itself():
    array = floats(2)
    array.write(0, 1.0)
    assert_array_equal(array.write(1, 2.0).stack(), [1, 2])


def test_specs():
    spec = tf.TensorArraySpec.from_value(floats(2).write(0, [1.0]))
    assert spec == tf.TensorArraySpec([1]) != tf.TensorArraySpec([1], dynamic_size=True)
    assert spec.is_compatible_with(floats(9))
    assert not spec.is_compatible_with(tf.TensorArraySpec([2]))
    assert spec.most_specific_common_supertype([tf.TensorArraySpec()]) == spec
    assert spec.most_specific_common_supertype([tf.TensorArraySpec([2])]) == tf.TensorArraySpec(
        [None]
    )
    assert spec.most_specific_common_supertype([tf.TensorArraySpec([1], tf.int32)]) is None


def read_twice():
    array = floats(1).write(0, 1.0)
    return array.read(0), array.read(0)


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (lambda: tf.TensorArray(tf.float32), ValueError, "size"),
        (read_twice, InvalidArgumentError, "clear_after_read"),
        (lambda: floats(1).write(1, 1.0), tf.errors.OutOfRangeError, "dynamic_size"),
        (lambda: floats(1).write(0, 1.0).read(-1), tf.errors.OutOfRangeError, "-1"),
        (lambda: floats(1).read(0), ValueError, "element_shape"),
        (lambda: floats(1).write(0, tf.constant(1)), InvalidArgumentError, "int32"),
        (lambda: floats(2).write(0, [1.0]).write(1, 1.0), ValueError, "infer_shape"),
        (lambda: floats(2).unstack(X), ValueError, "3 rows"),
        (lambda: floats(2).split(X, [1, 1]), InvalidArgumentError, "2 and 3"),
        (lambda: tf.map_fn(abs, tf.constant(1.0)), ValueError, "rows"),
        (lambda: tf.map_fn(abs, (X, X[:2])), ValueError, "differ in length"),
        (lambda: tf.map_fn(lambda x: (x, x), X), ValueError, "fn_output_signature"),
        (lambda: tf.foldl(tf.add, tf.zeros([0])), tf.errors.OutOfRangeError, "size 0"),
        (lambda: tf.case([(True, list)]), TypeError, "bool tensor"),
        (lambda: tf.switch_case(0, [list]), TypeError, "integer tensor"),
        (lambda: tf.switch_case(tf.constant(0), {0: list, 2: list}), ValueError, "0 to 1"),
    ],
)
def test_refusals(action, kind, words):
    with pytest.raises(kind, match=words):
        action()


def test_map_fn_changes_structure(run):
    def f(x):
        signature = {"sum": tf.float32, "top": tf.TensorSpec([], tf.int64)}
        return tf.map_fn(
            lambda p: {"sum": tf.reduce_sum(p[0] * p[1]), "top": tf.argmax(p[0])},
            (x, x + 1),
            fn_output_signature=signature,
        )

    result = run(f, X)
    assert_array_equal(result["sum"], [8, 32, 72])
    assert_array_equal(result["top"], [1, 1, 1])


def rectified(x, total=0.0):
    return total + x if x > 0 else total


def test_mapped_functions_may_branch_in_python(run):
    def f(x):
        folded = tf.foldl(lambda total, x: rectified(x, total), x, 0.0)
        return tf.map_fn(rectified, x), tf.vectorized_map(rectified, x, warn=False), [folded] * 3

    assert_array_equal(run(f, [1.0, -2.0, 3.0]), [[1, 0, 3], [1, 0, 3], [4, 4, 4]])


def test_map_fn_of_no_rows(each_jit_mode):
    def f(x):
        return tf.map_fn(tf.reduce_sum, x)

    assert f(X[:0]).shape == tf.function(f)(X[:0]).shape == [0]


@pytest.mark.parametrize(
    ("options", "want", "slopes"),
    [
        ({}, [1, 4, 11], [7, 3, 1]),
        ({"reverse": True}, [17, 8, 3], [1, 3, 7]),
        ({"initializer": 1.0}, [3, 8, 19], [7, 3, 1]),
        ({"initializer": 1.0, "reverse": True}, [25, 12, 5], [1, 3, 7]),
    ],
)
def test_scan(run, options, want, slopes):
    y, grad = run(
        with_gradient(lambda x: tf.scan(lambda a, b: 2 * a + b, x, **options)), [1.0, 2, 3]
    )
    assert_array_equal(y, want)
    assert_array_equal(grad, slopes)


def test_folds(run):
    def digits(x):
        return [fold(lambda a, b: 10 * a + b, x, start) for fold, start in folds]

    folds = [(tf.foldl, None), (tf.foldr, None), (tf.foldl, 9), (tf.foldr, 9)]
    assert_array_equal(run(digits, [1, 2, 3]), [123, 321, 9123, 9321])


def test_case_takes_the_first_that_holds(run):
    def f(x):
        return tf.case([(x > 2, lambda: x * x), (x > 1, lambda: 3 * x)], lambda: -x)

    assert_allclose(
        [run(with_gradient(f), x) for x in (4.0, 2.0, 1.0)], [[16, 8], [6, 3], [-1, -1]]
    )


def test_case_checks_its_predicates(run):
    def f(x):
        return tf.case([(x > 2, lambda: x), (x > 1, lambda: -x)], exclusive=True)

    assert run(f, 2) == -2
    for x, words in (3, "several"), (0, "none"):
        with pytest.raises(InvalidArgumentError, match=words):
            run(f, x)


def test_switch_case_runs_one_branch(run):
    calls = tf.Variable(0)

    def f(index):
        branches = {n: lambda n=n: [calls.assign_add(1) * 0 + n] for n in (2, 0, 1, 4, 3)}
        return tf.switch_case(index, branches, lambda: [tf.constant(-1)])

    assert [int(run(f, index)[0]) for index in (-1, 0, 2, 3, 4, 5)] == [-1, 0, 2, 3, 4, -1]
    assert calls == 4
