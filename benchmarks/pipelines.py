"""Times three input pipelines on tapeflow and on TensorFlow, at one size and at ten times that.

python benchmarks/pipelines.py [--peers PYTHON_WITH_TENSORFLOW] [--scale FACTOR] [--only NAME]

Each figure comes from a process of its own. It is the best of a few epochs, each read by a Python
loop with a new iterator. Both sides run the same program on the same files.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EPOCHS = 4
SIZES = {"arrays": 20_000, "records": 20_000, "jpegs": 256}
SHARDS = 10  # the small input is the first of these


def arrays(tf, count, folder):
    random = np.random.default_rng(0)
    features, labels = random.random((count, 128), np.float32), random.integers(0, 10, count)
    return tf.data.Dataset.from_tensor_slices((features, labels)).shuffle(10_000).batch(64)


def records(tf, count, folder, shards):
    features = {
        "values": tf.io.FixedLenFeature([16], tf.float32),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
    }
    files = [f"{folder}/{shard}.tfrecord" for shard in range(shards)]
    parsed = tf.data.TFRecordDataset(files).map(
        lambda record: tf.io.parse_single_example(record, features), tf.data.AUTOTUNE
    )
    return parsed.batch(64).prefetch(tf.data.AUTOTUNE)


def jpegs(tf, count, folder):
    def load(path):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(image, (224, 224)) / 255

    paths = tf.data.Dataset.from_tensor_slices([f"{folder}/{i}.jpg" for i in range(count)])
    return paths.map(load, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)


def write_records(tf, count, folder):
    random = np.random.default_rng(0)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(f"{folder}/{shard}.tfrecord") as writer:
            for index in range(count):
                example = tf.train.Example()
                feature = example.features.feature
                feature["values"].float_list.value.extend(random.random(16).tolist())
                feature["label"].int64_list.value.append(index % 1000)
                feature["name"].bytes_list.value.append(b"example %d" % index)
                writer.write(example.SerializeToString())


def write_jpegs(tf, count, folder):
    random, photos = np.random.default_rng(0), []
    for index in range(16):
        size = (320 + 8 * index, 500 - 8 * index)
        smooth = tf.image.resize(random.uniform(20, 235, (12, 16, 3)), size).numpy()
        pixels = (smooth + random.uniform(-20, 20, smooth.shape)).astype(np.uint8)
        photos.append(tf.io.encode_jpeg(pixels, quality=90).numpy())
    for index in range(SHARDS * count):
        Path(folder, f"{index}.jpg").write_bytes(photos[index % len(photos)])


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(module, name, count, shards, folder):
    """Returns an epoch's seconds and CPU seconds, and the megabytes that iterating added."""
    sys.modules["jax"] = None  # TensorFlow imports it where it finds it
    tf = importlib.import_module(module)
    pipelines = {"arrays": arrays, "records": records, "jpegs": jpegs}
    dataset = pipelines[name](tf, count * shards, folder, *[shards] * (name == "records"))
    before = peak = resident_megabytes()
    epochs = []
    for epoch in range(EPOCHS):
        start, rows = (time.perf_counter(), time.process_time()), 0
        for batch in dataset:
            if epoch == 0:  # which warms up, and is not timed
                rows += len(tf.nest.flatten(batch)[0])
                peak = max(peak, resident_megabytes())
        assert epoch or rows == count * shards
        epochs.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return *min(epochs[1:]), peak - before


def in_child(python, *arguments):
    command = [python, __file__, "--child", json.dumps(arguments)]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        sys.exit(child.stderr)
    return json.loads(child.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", help="a Python that has TensorFlow")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' sizes")
    parser.add_argument("--only", choices=SIZES)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return print(json.dumps(measure(*json.loads(options.child))))
    import tapeflow as tf

    pythons = {"tapeflow": sys.executable} | (
        {"tensorflow": options.peers} if options.peers else {}
    )
    print(
        f"{'pipeline':10}{'library':12}{'elements':>9}{'s':>9}{'CPU s':>9}{'per s':>12}{'+MB':>7}"
    )
    speedups = {1: [], SHARDS: []}
    for name in [options.only] if options.only else SIZES:
        count, seconds = math.ceil(SIZES[name] * options.scale), {}
        with tempfile.TemporaryDirectory() as folder:
            if write := {"records": write_records, "jpegs": write_jpegs}.get(name):
                write(tf, count, folder)
            for module, python in pythons.items():
                for shards in speedups:
                    wall, cpu, megabytes = in_child(python, module, name, count, shards, folder)
                    seconds[module, shards], total = wall, count * shards
                    figures = f"{total:9}{wall:9.3f}{cpu:9.3f}{total / wall:12,.0f}{megabytes:7.0f}"
                    print(f"{name:10}{module:12}{figures}", flush=True)
        growth = seconds["tapeflow", SHARDS] / seconds["tapeflow", 1]
        print(f"{name:10}{SHARDS} times the input takes tapeflow {growth:.1f} times as long")
        for shards in speedups if options.peers else ():
            speedups[shards].append(seconds["tensorflow", shards] / seconds["tapeflow", shards])
    for shards, ratios in speedups.items() if options.peers else ():
        listed, mean = ", ".join(f"{x:.2f}" for x in ratios), statistics.geometric_mean(ratios)
        print(f"speed over TensorFlow's at {shards}x: {listed}; geometric mean {mean:.2f}")


if __name__ == "__main__":
    main()
