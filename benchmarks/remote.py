"""Compares a chain of small remote ops with bare calls of a Dask actor on the same worker."""

import statistics
import time

import distributed
import numpy as np

import tapeflow as tf

OPS, CALLS, ROUNDS = 1000, 100, 15
TASK = "/job:worker/task:0"
MEGABYTES = 64


class Counter:
    count = 0

    def increment(self):
        self.count += 1
        return self.count


def chain(length):
    with tf.device(TASK):
        x = tf.constant(0.0)
        for _ in range(length):
            x = x + 1.0
    assert float(x) == length


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    with (
        tf.distribute.connect({"worker": 1}) as cluster,  # on loopback
        distributed.Client(cluster.address, direct_to_workers=True) as client,
    ):
        actor = client.submit(Counter, actor=True).result()
        large = tf.constant(np.zeros(MEGABYTES << 20, np.uint8))

        def there_and_back():
            with tf.device(TASK):
                tf.identity(large).cpu()

        works = {
            f"{OPS} remote ops and one read": lambda: chain(OPS),
            f"{CALLS} actor calls": lambda: [actor.increment().result() for _ in range(CALLS)],
            "one remote op and one read": lambda: chain(1),
            f"{MEGABYTES} MiB there and back": there_and_back,
        }
        rounds = [list(map(seconds, works.values())) for _ in range(ROUNDS)]
    medians = list(map(statistics.median, zip(*rounds)))
    for label, median in zip(works, medians):
        print(f"{label}: {median * 1e3:.1f} ms")
    print(f"the chain costs as much as {medians[0] / medians[1] * CALLS:.0f} actor calls")


if __name__ == "__main__":
    main()
