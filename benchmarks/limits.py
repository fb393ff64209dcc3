"""Compares large compiled kernels with what the machine can do at most, on all of its CPUs.

The limits come from limits.c, which needs a C compiler with OpenMP. A limit and a kernel take
turns, and the best time of each counts. Each call of a kernel makes a new tensor for its result.
"""

import ctypes
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import tapeflow as tf

ROUNDS = 25
STREAMED = 1 << 26  # numbers in an array, which no cache holds
PRODUCTS = [(1024, 1024, 1024), (2048, 2048, 2048), (3000, 1500, 1000), (8192, 512, 512)]
CONVOLUTIONS = [(32, 56, 64, 64), (32, 28, 128, 128), (32, 14, 256, 256)]
FUSED = {
    "x + 3y": lambda x, y: x + 3 * y,
    "x sigmoid(x) + tanh(y)": lambda x, y: x * tf.sigmoid(x) + tf.tanh(y),
}

rng = np.random.default_rng(0)


def compile_limits():
    os.environ["OMP_WAIT_POLICY"] = "passive"
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/limits.so"
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        limits = ctypes.CDLL(library)
    limits.multiply.argtypes = ctypes.c_long, ctypes.c_float
    limits.multiply.restype = ctypes.c_double
    limits.stream.argtypes = *[np.ctypeslib.ndpointer("float32")] * 3, ctypes.c_long
    return limits


def seconds(function):
    time.sleep(0.005)  # for the other's threads to go to sleep
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare(name, function, shapes, amount, limit, unit):
    """`limit` does the same `amount` of work as fast as it can be done."""
    compiled = tf.function(function, autograph=False, jit_compile=True)
    inputs = [tf.constant(rng.standard_normal(shape, "float32")) for shape in shapes]
    rounds = [(seconds(lambda: compiled(*inputs)), seconds(limit)) for _ in range(ROUNDS)]
    ours, most = (amount / min(times) / 1e9 for times in zip(*rounds))
    print(f"{name:44}{ours:7.1f} of{most:7.1f} {unit:8}{ours / most:6.0%}", flush=True)


def main():
    limits = compile_limits()

    def compare_arithmetic(name, function, shapes, operations):
        steps = round(operations / limits.multiply(1, 0.5))
        compare(name, function, shapes, operations, lambda: limits.multiply(steps, 0.5), "GFLOP/s")

    for sizes in PRODUCTS:
        name = "product, {} by {} by {}".format(*sizes)
        compare_arithmetic(name, tf.matmul, [sizes[:2], sizes[1:]], 2 * math.prod(sizes))
    for batch, side, depth, filters in CONVOLUTIONS:
        compare_arithmetic(
            f"3 by 3 convolution, {batch} by {side} by {side} by {depth}",
            lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME"),
            [(batch, side, side, depth), (3, 3, depth, filters)],
            2 * batch * side * side * 9 * depth * filters,
        )
    arrays = [np.ones(STREAMED, "float32") for _ in range(3)]
    for name, function in FUSED.items():
        shapes, moved = [STREAMED] * 2, sum(array.nbytes for array in arrays)
        compare(name, function, shapes, moved, lambda: limits.stream(*arrays, STREAMED), "GB/s")


if __name__ == "__main__":
    main()
