"""Times Keras's `fit` on tapeflow and on TensorFlow, with the same script and the same Keras.

python benchmarks/keras_fit.py PYTHON_WITH_TENSORFLOW [MODEL...]

The rate is that of the best of five epochs, after two in which everything is compiled. The whole
run is a two-epoch script from process start to exit, with an empty cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

BATCH = 64


def dense(layers, rng):
    stack = [layers.Dense(256, "relu"), layers.Dropout(0.2), layers.Dense(128, "relu")]
    return rng.random((16384, 784), "float32"), stack


def convolutional(layers, rng):
    stack = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    return rng.random((4096, 28, 28, 1), "float32"), stack


def recurrent(layers, rng):
    return rng.integers(2000, size=(4096, 50)), [layers.Embedding(2000, 64), layers.LSTM(64)]


MODELS = {model.__name__: model for model in (dense, convolutional, recurrent)}


def train(engine, name, epochs):
    """Prints the best rate, in examples a second, of the epochs after the second."""
    sys.modules["jax"] = None  # TensorFlow imports it where it finds it, which is not its own cost
    import numpy as np

    keras, rng, ends = __import__(engine).keras, np.random.default_rng(0), []
    x, stack = MODELS[name](keras.layers, rng)
    model = keras.Sequential([*stack, keras.layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(x, rng.integers(10, size=len(x)), BATCH, int(epochs), verbose=0, callbacks=[clock])
    print(max(len(x) / np.diff(ends[1:]), default=0))


def measure(python, engine, name):
    """Returns the rate, and the seconds of a whole run."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"TAPEFLOW_CACHE_DIR": cache, "KERAS_BACKEND": "tensorflow"}
        options = {"env": env, "stderr": subprocess.DEVNULL}
        command, start = [python, __file__, "--train", engine, name], time.perf_counter()
        subprocess.check_output([*command, "2"], **options)
        seconds = time.perf_counter() - start
        return float(subprocess.check_output([*command, "7"], **options)), seconds


def main(peer, *names):
    print(f"{'':14}{'examples a second':>28}{'ratio':>7}{'whole run, seconds':>24}")
    print(f"{'':14}{'tapeflow':>14}{'TensorFlow':>14}{'':7}{'tapeflow':>12}{'TensorFlow':>12}")
    ratios = []
    for name in names or MODELS:
        ours, theirs = measure(sys.executable, "tapeflow", name), measure(peer, "tensorflow", name)
        ratios.append(ours[0] / theirs[0])
        rates = f"{ours[0]:14.0f}{theirs[0]:14.0f}{ratios[-1]:7.2f}"
        print(f"{name:14}{rates}{ours[1]:12.1f}{theirs[1]:12.1f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    train(*sys.argv[2:]) if sys.argv[1] == "--train" else main(*sys.argv[1:])
