"""Times published architectures that TensorFlow exports, on tapeflow and on TensorFlow.

    python benchmarks/serving.py PYTHON_WITH_TENSORFLOW [KERAS_APPLICATION...]

The weights are random, so nothing is downloaded. Each engine loads the SavedModel in a process of
its own. They take turns at short rounds, the median counts, and their answers must agree.
An engine that takes a minute over one round is stopped and shown as `inf`: without AVX-512, oneDNN
can fall back on its reference convolution, which is hundreds of times slower.
"""

import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

ENGINES = {
    "tapeflow": ("tapeflow", "0"),
    "TensorFlow": ("tensorflow", "0"),
    "with oneDNN": ("tensorflow", "1"),
}
BATCHES, SIDE = (1, 8), 224
ROUNDS, ROUND_SECONDS, WARM_UP_SECONDS, PATIENCE_SECONDS = 7, 0.3, 4, 60


def export(name, folder):
    import keras

    keras.utils.set_random_seed(0)
    network = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    network.export(folder, verbose=False)


def seconds_a_call(function, duration):
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < duration:
        function()
        count += 1
    return (time.perf_counter() - start) / count


def serve(module, folder):
    """For each batch size on its input, it prints the time of a call and part of the answer."""
    tf = __import__(module)
    model, seen = tf.saved_model.load(folder), set()
    for batch in map(int, sys.stdin):
        signal.alarm(PATIENCE_SECONDS)
        images = tf.constant(np.random.default_rng(0).random((batch, SIDE, SIDE, 3), "float32"))

        def answer(images=images):
            return model.serve(images).numpy()

        seconds_a_call(answer, ROUND_SECONDS if batch in seen else WARM_UP_SECONDS)
        seen.add(batch)
        print(json.dumps([seconds_a_call(answer, ROUND_SECONDS), answer()[0].tolist()]), flush=True)
        signal.alarm(0)


def ask(server, batch):
    if server.poll() is None:
        print(batch, file=server.stdin, flush=True)
    if reply := server.stdout.readline():
        return json.loads(reply)
    if server.wait() != -signal.SIGALRM:
        sys.exit(f"{server.args} ended with status {server.returncode}")
    return math.inf, None


def compare(name, python, folder):
    subprocess.run([python, __file__, "--export", name, folder], check=True, capture_output=True)
    pythons = {"tapeflow": sys.executable, "tensorflow": python}
    servers = [
        subprocess.Popen(
            [pythons[module], __file__, "--serve", module, folder],
            env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": one_dnn, "TF_CPP_MIN_LOG_LEVEL": "3"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for module, one_dnn in ENGINES.values()
    ]
    for batch in BATCHES:
        rounds = [[ask(server, batch) for server in servers] for _ in range(ROUNDS)]
        (_, found), (_, expected), _ = rounds[-1]
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
        ours, *peers = times = [statistics.median(t for t, _ in own) for own in zip(*rounds)]
        cells = (f"{seconds * 1e3:20.1f}" for seconds in times)
        print(f"{name:16}{batch:6}", *cells, f"{min(peers) / ours:8.2f}", sep="", flush=True)
    for server in servers:
        server.communicate()


def main(python, *names):
    print(f"{'ms a call':16} batch", *(f"{engine:>20}" for engine in ENGINES), "   ratio", sep="")
    for name in names or ("ResNet50", "MobileNetV2"):
        with tempfile.TemporaryDirectory() as folder:
            compare(name, python, folder)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--export", *arguments]:
            export(*arguments)
        case ["--serve", *arguments]:
            serve(*arguments)
        case []:
            sys.exit(__doc__)
        case arguments:
            main(*arguments)
