"""Fits a small network on two workers, with its weights on a parameter server.

tapeflow run examples/train_remote.py [--address HOST:8786]
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

WORKERS, BATCH, WIDTH = 2, 256, 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="a Dask scheduler's; by default, start a local cluster")
    parser.add_argument("--steps", type=int, default=100, help="for each worker")
    options = parser.parse_args()
    tf.random.set_seed(0)

    with tf.distribute.connect({"worker": WORKERS, "ps": 1}, address=options.address):
        with tf.device("/job:ps/task:0"):
            hidden = tf.Variable(tf.random.normal([2, WIDTH]))
            bias = tf.Variable(tf.random.normal([WIDTH]))
            output = tf.Variable(tf.zeros([WIDTH, 1]))
        weights = [hidden, bias, output]

        def loss_on(x):
            prediction = tf.tanh(x @ hidden + bias) @ output
            return tf.reduce_mean((prediction - x[:, :1] * x[:, 1:]) ** 2)

        @tf.function
        def step(seed):
            x = tf.random.stateless_uniform([BATCH, 2], seed, -1, 1)
            with tf.GradientTape() as tape:
                loss = loss_on(x)
            for weight, gradient in zip(weights, tape.gradient(loss, weights)):
                weight.assign_sub(0.02 * gradient)

        def train(task):
            with tf.device(f"/job:worker/task:{task}"):
                for number in range(options.steps):
                    step(tf.constant([task, number]))

        held_out = tf.random.uniform([BATCH, 2], -1, 1)
        print(f"before: loss {float(loss_on(held_out)):.4f}")
        # A thread drives each worker, so neither waits for the other.
        with ThreadPoolExecutor(WORKERS) as threads:
            list(threads.map(train, range(WORKERS)))
        print(f"after: loss {float(loss_on(held_out)):.4f}")


if __name__ == "__main__":
    main()
