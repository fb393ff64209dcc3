"""Compares training the image model on one MPI rank and on two, with a core and a batch each.

The launcher is the one that opens no port, and the ranks talk through shared memory only.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

SIDES = {8: 200, 28: 20}  # of the example's digits and of MNIST's, with the steps in a round
ROUNDS, LAUNCHES = 15, 3


def rank_main():
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(os.environ["PMI_RANK"])]])
    import tapeflow as tf

    tf.alias()
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    from train_distributed import BATCH_SIZE, Network, training_step

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    batch_size, found = BATCH_SIZE * strategy.num_replicas_in_sync, {}
    for side, steps in SIDES.items():
        with strategy.scope():
            network = Network(side, side, classes=10, brightest=255)
        step = training_step(strategy, network, batch_size, total_steps=10**6)
        images = tf.cast(tf.random.uniform([BATCH_SIZE, side, side, 1], 0, 256), tf.uint8)
        labels = tf.random.uniform([BATCH_SIZE], 0, 10, tf.int32)
        rates = []
        for _ in range(1 + ROUNDS):
            start = time.perf_counter()
            for _ in range(steps):
                step(images, labels)
            rates.append(steps * batch_size / (time.perf_counter() - start))
        found[side] = statistics.median(rates[1:])
    if not strategy.cluster_resolver.task_id:
        print(json.dumps(found))


def launch(ranks):
    launcher = Path(sys.executable).with_name("mpiexec.gforker")
    output = subprocess.check_output(
        [launcher, "-n", str(ranks), sys.executable, __file__],
        env=os.environ | {"UCX_TLS": "self,sm", "TAPEFLOW_JIT": "always"},
        stdin=subprocess.DEVNULL,
    )
    return json.loads(output)


def main():
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")
    pairs = [(launch(1), launch(2)) for _ in range(LAUNCHES)]
    for side in map(str, SIDES):
        one, two = (statistics.median(rates[side] for rates in runs) for runs in zip(*pairs))
        print(
            f"{side}x{side} images a second: {one:,.0f} on one rank, {two:,.0f} on two, "
            f"{two / one:.2f} times as many"
        )


if __name__ == "__main__":
    rank_main() if "PMI_RANK" in os.environ else main()
