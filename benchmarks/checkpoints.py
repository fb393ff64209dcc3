"""Measures how much saving and restoring 1 GiB of variables adds to a process's peak memory.

python benchmarks/checkpoints.py [VARIABLES] [tensorflow]
"""

import importlib
import resource
import sys
import tempfile


def peak_mib():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // unit


def main(count="64", library="tapeflow"):
    tf = importlib.import_module(library)
    size = 2**28 // int(count)
    variables = [tf.Variable(tf.fill([size], n + 1.0)) for n in range(int(count))]
    state = tf.train.Checkpoint(variables=variables)
    with tempfile.TemporaryDirectory() as folder:
        before = peak_mib()
        prefix = state.write(f"{folder}/state")
        saved = peak_mib()
        state.read(prefix).assert_consumed()
    print(f"peak MiB: {before} before, {saved} after saving, {peak_mib()} after restoring")


if __name__ == "__main__":
    main(*sys.argv[1:])
