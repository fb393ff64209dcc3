"""Extension types, their specs and batches, and users' versions of public functions."""

import copy
import pickle
import typing

import numpy as np
import pytest

import tapeflow as tf

experimental = tf.experimental


class Masked(experimental.BatchableExtensionType):
    __name__ = "tests.Masked"

    values: tf.Tensor
    mask: tf.Tensor

    def __validate__(self):
        self.values.shape.assert_is_compatible_with(self.mask.shape)

    class Spec:
        def __init__(self, shape, dtype=tf.float32):
            self.values, self.mask = tf.TensorSpec(shape, dtype), tf.TensorSpec(shape, tf.bool)

        shape = property(lambda self: self.values.shape)


class Parcel(experimental.ExtensionType):
    label: str
    contents: typing.Mapping[str, tf.Tensor | tf.RaggedTensor]
    inner: "tuple[Parcel, ...]" = ()
    weight: float = 1.0


def masked(*values):
    return Masked(values, [x > 0 for x in values])


def test_fields_are_converted_checked_and_frozen():
    rows = tf.ragged.constant([[1], []])
    parcel = Parcel("a", {"x": [1, 2], "rows": rows}, [Parcel("b", {})])
    assert parcel.contents["x"].dtype == tf.int32 and parcel.contents["rows"] is rows
    assert repr(parcel.inner) == (
        "(Parcel(label='b', contents=ImmutableDict({}), inner=(), weight=1.0),)"
    )
    assert list(experimental.extension_type.as_dict(masked(1))) == ["values", "mask"]
    with pytest.raises(TypeError, match=r"Parcel\.label must be a str"):
        Parcel(3, {})
    with pytest.raises(ValueError, match="compatible"):
        Masked([1, 2], [True])
    with pytest.raises(AttributeError, match="only its constructor"):
        parcel.label = "c"
    with pytest.raises(TypeError, match="cannot be a"):
        type("Bad", (experimental.ExtensionType,), {"__annotations__": {"items": list[int]}})


def test_subclasses_add_fields_and_constructors():
    class Scaled(Masked):
        scale: float

        def __init__(self, value):
            super().__init__([value], [True])
            self.scale = 2.0

    class Forgetful(Scaled):
        def __init__(self):
            pass

    assert (Scaled(3).scale, Scaled(3).values.numpy()) == (2.0, [3])
    with pytest.raises(ValueError, match="did not set the field `values`"):
        Forgetful()


def test_equality_and_copies():
    x = masked(1.0, -2.0)
    assert x == copy.deepcopy(x) == pickle.loads(pickle.dumps(x))
    assert x != masked(1.0, 2.0) and x != masked(1.0) and x != 3
    assert pickle.loads(pickle.dumps(Masked.Spec([2]))) == tf.type_spec_from_value(x)
    same = tf.function(lambda a, b: a == b, input_signature=[Masked.Spec([None])] * 2)
    assert same(x, x) and not same(masked(1.0), masked(1.0, 1.0))


def test_functions_and_control_flow():
    @tf.function(input_signature=[Masked.Spec([None])])
    def grow(x):
        for _ in tf.range(3):
            if tf.reduce_sum(x.values) > 0:
                x = Masked(x.values * 2, x.mask)
        return tf.while_loop(
            lambda x: tf.size(x.mask) < 3,
            lambda x: [Masked(tf.tile(x.values, [2]), tf.tile(x.mask, [2]))],
            [x],
            shape_invariants=[Masked.Spec([None])],
        )[0]

    assert grow(masked(1.0)) == masked(*[8.0] * 4)
    assert grow(masked(-1.0, -2.0, 1.0)) == masked(-1.0, -2.0, 1.0)
    assert grow.experimental_get_tracing_count() == 1
    parcel = Parcel("a", {"rows": tf.ragged.constant([[1], []])}, [Parcel("b", {"x": 1})])
    assert tf.function(lambda x: x)(parcel) == parcel


def test_gradients_belong_to_fields():
    x = masked(3.0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.function(lambda x: Masked(x.values**2, x.mask))(x)
    assert tape.gradient(y.values, x.values).numpy() == [6]
    with pytest.raises(ValueError, match="cannot be the source"):
        tape.gradient(y.values, x)


def test_batches():
    x = Masked([[1.0, -2.0], [3.0, 4.0]], [[True, False], [True, True]])
    rows = tf.data.Dataset.from_tensor_slices(x)
    assert rows.element_spec == Masked.Spec([2])
    assert next(iter(rows)) == masked(1.0, -2.0)
    assert next(iter(rows.map(lambda row: row).batch(2))) == x
    for wrap in (lambda f: f, tf.function):
        sums = wrap(lambda x: tf.map_fn(lambda r: tf.reduce_sum(r.values), x, tf.float32))(x)
        assert sums.numpy().tolist() == [-1, 7]
        assert wrap(lambda x: tf.map_fn(lambda row: row, x))(x) == x
    with pytest.raises(TypeError, match="no batched form"):
        tf.data.Dataset.from_tensors(Parcel("a", {"x": 1})).batch(2)


def test_saved_models(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: Masked(-x.values, x.mask), [Masked.Spec([None])])
    tf.saved_model.save(module, tmp_path)
    assert tf.saved_model.load(tmp_path).f(masked(1.0, 2.0)) == Masked([-1.0, -2.0], [True, True])


def test_dispatch_for_api():
    @experimental.dispatch_for_api(tf.concat)
    def concat(values: list[Masked], axis):
        return Masked(*(tf.concat(x, axis) for x in zip(*((v.values, v.mask) for v in values))))

    assert tf.concat([masked(1), masked(-2)], 0, name="both") == masked(1, -2)
    assert tf.concat([[1], [2]], 0).numpy().tolist() == [1, 2]
    experimental.unregister_dispatch_for(concat)
    with pytest.raises(ValueError):
        tf.concat([masked(1), masked(2)], 0)
    with pytest.raises(ValueError, match="not registered"):
        experimental.unregister_dispatch_for(concat)
    with pytest.raises(ValueError, match="not one of TensorFlow's"):
        experimental.dispatch_for_api(copy.copy)


def test_elementwise_dispatch(request):
    @experimental.dispatch_for_unary_elementwise_apis(Masked)
    def unary(function, x):
        return Masked(function(x.values), x.mask)

    @experimental.dispatch_for_binary_elementwise_apis(Masked, Masked)
    def binary(function, x, y):
        return Masked(function(x.values, y.values), x.mask & y.mask)

    @experimental.dispatch_for_binary_elementwise_assert_apis(Masked, Masked)
    def assertion(function, x, y):
        function(x.values[x.mask], y.values[x.mask])

    for handler in (unary, binary, assertion):
        request.addfinalizer(lambda f=handler: experimental.unregister_dispatch_for(f))
    x = masked(1, -2)
    assert tf.abs(x) == Masked([1, 2], x.mask)
    assert tf.ones_like(x, tf.float32) == Masked(np.ones(2, np.float32), x.mask)
    assert tf.cast(x, tf.float32) == masked(1.0, -2.0)
    assert tf.multiply(x, x) == Masked([1, 4], x.mask)
    tf.debugging.assert_equal(x, masked(1, -5))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.debugging.assert_less(x, x)
