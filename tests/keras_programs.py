"""Uses of Keras, run by test_keras.py in a process where `tensorflow` is tapeflow."""

import numpy as np
import pytest

import tapeflow as tf

layers = tf.keras.layers
X = np.random.default_rng(0).normal(size=(64, 4)).astype("float32")
Y = X @ np.array([[1], [-2], [0], [3]], "float32")
QUIET = {"verbose": 0, "batch_size": 16, "shuffle": False}


def regression(**options):
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential([tf.keras.Input([4]), layers.Dense(1)])
    model.compile(tf.optimizers.SGD(0.2), tf.losses.MeanSquaredError(), **options)
    return model


def test_every_way_to_import_it_gives_keras_itself():
    import keras
    import tensorflow.keras.optimizers.schedules as schedules
    from tensorflow.keras.layers import Dense

    assert Dense is keras.layers.Dense is layers.Dense
    assert schedules.CosineDecay is keras.optimizers.schedules.CosineDecay
    assert tf.metrics.Mean is keras.metrics.Mean
    with pytest.raises(ModuleNotFoundError):
        import tensorflow.keras.absent  # noqa: F401


@pytest.mark.parametrize("options", [{}, {"steps_per_execution": 3}, {"run_eagerly": True}])
def test_fit_takes_the_steps_of_gradient_descent(options):
    model = regression(**options)
    kernel, bias = model.get_weights()
    model.fit(X, Y, epochs=2, **QUIET)
    for x, y in zip(np.tile(X, (2, 1)).reshape(8, 16, 4), np.tile(Y, (2, 1)).reshape(8, 16, 1)):
        error = (x @ kernel + bias - y) / 8
        kernel, bias = kernel - 0.2 * x.T @ error, bias - 0.2 * error.sum(0)
    np.testing.assert_allclose(model.predict(X, verbose=0), X @ kernel + bias, atol=1e-5)


def test_a_tape_takes_its_variables_also_through_a_custom_gradient():
    weight = tf.keras.Variable(3.0, trainable=False)
    doubled = tf.custom_gradient(lambda w: (w * w, lambda grad: grad * 2))
    with tf.GradientTape() as tape:
        tape.watch(weight)
        y = doubled(weight) + weight * 10
    assert float(tape.gradient(y, weight)) == 12


def test_shapes_are_found_in_a_scratch_graph():
    class Densify(layers.Layer):
        def call(self, x):
            return tf.sparse.to_dense(x)[:, :2]

    assert Densify()(tf.keras.Input([5], sparse=True)).shape == (None, 2)


def test_ragged_and_sparse_inputs_are_recognised():
    model = tf.keras.Sequential([layers.Dense(2, kernel_initializer="ones")])
    found = model.predict(tf.sparse.from_dense(X), verbose=0)
    np.testing.assert_allclose(found[:, 0], X.sum(1), atol=1e-5)


@pytest.mark.parametrize("how", ["export", "save"])
def test_a_model_becomes_a_saved_model(how, tmp_path):
    model = regression()
    if how == "export":
        model.export(str(tmp_path), verbose=False)
    else:
        tf.saved_model.save(model, str(tmp_path))
    (found,) = (
        tf.saved_model.load(str(tmp_path)).signatures["serving_default"](tf.constant(X)).values()
    )
    np.testing.assert_allclose(found, model(X), atol=1e-5)


def test_it_trains_on_replicas():
    alone = regression()
    with tf.experimental.Context(cpus=2):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            shared = regression()
        shared.fit(X, Y, **QUIET)
    alone.fit(X, Y, **QUIET)
    np.testing.assert_allclose(shared.get_weights()[0], alone.get_weights()[0], atol=1e-5)
