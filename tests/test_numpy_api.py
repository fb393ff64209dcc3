"""tf.experimental.numpy against NumPy: eagerly, traced with unknown sizes, and under a tape."""

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._library.numpy_api.promotion import preferences

tnp = tf.experimental.numpy
X = np.random.RandomState(0).uniform(0.1, 0.9, (2, 3, 4))


def calling(name, *others, **options):
    return pytest.param(lambda m, x: getattr(m, name)(x, *others, **options), id=name)


def of_two(name):
    return pytest.param(lambda m, x: getattr(m, name)(x - 0.5, x[0, ::-1]), id=name)


UNARY = """
    abs angle arccos arcsin arcsinh arctan arctanh argmax argmin argsort atleast_3d average cbrt
    ceil conj copy cos cosh count_nonzero cumprod cumsum deg2rad diagflat diagonal diff exp exp2
    expm1 fabs fix flip fliplr flipud floor imag isfinite isinf isnan isneginf isreal log log10
    log1p log2 logical_not max mean min nanmean nanprod nansum negative ones_like prod ptp rad2deg
    ravel real reciprocal rot90 sign signbit sin sinc sinh sort sqrt square std sum tan tanh trace
    transpose tril triu var zeros_like
"""
BINARY = """
    add allclose append arctan2 array_equal divide equal floor_divide greater greater_equal
    heaviside hypot inner isclose kron less less_equal logaddexp logaddexp2 logical_xor maximum
    minimum mod multiply not_equal outer subtract
"""
PROGRAMS = [
    *map(calling, UNARY.split()),
    *map(of_two, BINARY.split()),
    calling("around", 2),
    calling("average", 1, [1, 2, 3]),
    calling("clip", 0.3, 0.6),
    calling("diagonal", -1, 2, 1),
    calling("full_like", 3),
    calling("linspace", 2, 5, axis=1),
    calling("logspace", 2, 3, endpoint=False),
    calling("geomspace", 2, 3),
    calling("moveaxis", (0, 1), (2, 0)),
    calling("pad", (1, 0), "reflect"),
    calling("repeat", [1, 0, 2], 1),
    calling("reshape", (4, -1), order="F"),
    calling("roll", (1, -1), (0, 2)),
    calling("rot90", 3, (1, 2)),
    calling("take", [-1, 5], 2, mode="wrap"),
    calling("tile", (2, 1)),
    calling("var", (0, 2), ddof=1, keepdims=True),
    lambda m, x: m.dot(x[..., :3], x),
    lambda m, x: m.matmul(x[0, :, 0], x),
    lambda m, x: m.vdot(x, x),
    lambda m, x: m.einsum("ijk,k->ji", x, [1, 2, 3, 4]),
    lambda m, x: m.cross(m.reshape(x, (8, 3)), [1, 2, 4]),
    lambda m, x: m.polyval([1, 2, 3], x),
    lambda m, x: m.take_along_axis(x, m.argsort(x, 1) - 3, 1),
    lambda m, x: m.compress([True, False, True], x, 1),
    lambda m, x: m.select([x > 0.7, x > 0.4], [x, 2 * x], -1),
    lambda m, x: m.where(x > 0.5, x, 0),
    lambda m, x: m.stack(m.nonzero(x > 0.5)),
    lambda m, x: m.dstack(m.split(x, [1, 3], 2)[::-1]),
    lambda m, x: m.vstack([x[0, 0], x[1]]),
    lambda m, x: m.stack(m.meshgrid(x[0, 0], x[1, :, 0])),
    lambda m, x: m.vander(x[0, 0], 3),
    lambda m, x: m.array([x[0, 0, 0], 1, 2.5]),
    lambda m, x: m.lcm(m.asarray(x * 20, int), -6),
    lambda m, x: m.eye(3, 4, 1) * m.tri(3, 4, 2) + m.arange(4.0) + x,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_function_agrees_with_numpy(program):
    expected, x = np.asarray(program(np, X)), tf.constant(X)
    spec = tf.TensorSpec([None] * 3, tf.float64)
    traced = tf.function(lambda x: program(tnp, x), input_signature=[spec], autograph=False)
    with tf.GradientTape() as tape:
        tape.watch(x)
        eager = program(tnp, x)
        loss = tf.sin(tf.cast(eager, tf.float64))
    for result in eager, traced(x):
        np.testing.assert_allclose(result.numpy(), expected, atol=1e-9, strict=True)
    gradient = tape.gradient(loss, x, unconnected_gradients="zero")
    step = 1e-7 * np.cos(np.arange(24)).reshape(X.shape)
    above, below = (np.sin(program(np, y) * 1.0).sum() for y in (X + step, X - step))
    change = 2 * np.sum(tf.convert_to_tensor(gradient).numpy() * step)
    assert change == pytest.approx(above - below, rel=1e-4, abs=1e-11)


def test_dtypes():
    small = tf.constant([200, 100], tf.uint8)
    assert tnp.array([1, 2]).dtype == tf.int64 and tnp.zeros(2).dtype == tf.float64
    assert tnp.array(0.1).numpy() == 0.1
    assert tnp.array([16777217.0], int).numpy() == [16777217]
    assert tnp.sum(small).numpy() == 300
    assert tnp.add(small, 1).dtype == tf.uint8 and tnp.add(small, 0.5).dtype == tf.float64
    assert tnp.var(small, dtype="float32").numpy() == np.float32(2500)
    assert tnp.result_type(tf.int8, np.uint8) is tf.int16
    assert tnp.finfo(tf.bfloat16).eps == 2**-7


def test_random_numbers_follow_the_seed():
    def draw():
        tnp.random.seed(3)
        return tnp.random.randn(2, 3).numpy(), tnp.random.randint(4, size=99).numpy()

    (normal, whole), (again, _) = draw(), draw()
    assert normal.shape == (2, 3) and (normal == again).all() and set(whole) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: tnp.mean(X, out=X), "`out`"),
        (lambda: tnp.pad(X, 1, "wrap"), "'wrap'"),
        (lambda: tnp.moveaxis(X, 3, 0), "axis 3"),
        (lambda: tnp.select([True], []), "0 for 1"),
        (lambda: tnp.arange(1, 2, 0), "`step`"),
        (lambda: tnp.experimental_enable_numpy_behavior(dtype_conversion_mode="new"), "'new'"),
    ],
)
def test_bad_arguments_are_named(call, complaint):
    with pytest.raises(ValueError, match=complaint):
        call()


@pytest.fixture
def enable():
    """NumPy behaviour cannot be turned off, so this puts the classes back by hand."""
    before = {kind: dict(vars(kind)) for kind in (tf.Tensor, tf.Variable)}
    yield tnp.experimental_enable_numpy_behavior
    preferences.float32 = preferences.operators_promote = False
    for kind, members in before.items():
        for name, member in list(vars(kind).items()):
            if name not in members:
                delattr(kind, name)
            elif member is not members[name]:
                setattr(kind, name, members[name])


def test_operators_promote(enable):
    whole, half = tf.constant([1, 2]), tf.ones(2, tf.float16)
    enable()
    assert (0.5 * whole).dtype == (whole + tf.Variable([1.0, 2.0])).dtype == tf.float64
    assert (half * 0.5).dtype == tf.float16 and (np.ones(2) - half).dtype == tf.float64
    assert (whole < 1.5).tolist() == [True, False] and (whole @ half).numpy() == 3
    enable(prefer_float32=True)
    assert (half * 0.5).dtype == tnp.array(0.5).dtype == tf.float32
    assert tf.nn.gelu(half).dtype == tf.float16
    enable(dtype_conversion_mode="off")
    with pytest.raises(TypeError):
        whole * 0.5
    with pytest.raises(NotImplementedError, match="'safe'"):
        enable(dtype_conversion_mode="safe")


def test_operators_promote_in_converted_code(enable):
    @tf.function
    def count(x):
        total = tf.constant(0.0, tf.float64)
        for item in x[[2, 0, 1]]:
            if 0.5 < item < 2.5:
                total += item
        return total

    enable()
    assert count(tf.constant([1, 2, 3])).numpy() == 3


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x[[1, 0, -1]],
        lambda x: x[:, [0, 2], [[1], [-1]]],
        lambda x: x[[1, 0], :, [2, 3]],
        lambda x: x[:, [0, 1, 2], ..., [1, 0, 1]],
        lambda x: x[None, ::-1, 1, [0, 0]],
        lambda x: x[x > 0.5],
        lambda x: x[1:, x[0] > 0.5],
        lambda x: x[True],
        lambda x: x.T.reshape(6, 4).transpose(1, 0).clip(0.2, 0.7).max(0).astype("float32"),
    ],
)
def test_indexing_and_methods(enable, program):
    enable()
    spec = tf.TensorSpec([None] * 3, tf.float64)
    for function in program, tf.function(program, input_signature=[spec], autograph=False):
        np.testing.assert_array_equal(function(tf.constant(X)).numpy(), program(X), strict=True)


def test_bad_indices(enable):
    enable()
    x = tf.constant(X)
    for key in [0.5], [True] * 3, ([0], 0, 0, 0):
        with pytest.raises(IndexError):
            x[key]
    with pytest.raises(tf.errors.InvalidArgumentError):
        x[[-3]]
