"""Times a process from its start to its first answer, on tapeflow and on TensorFlow.

    python benchmarks/start.py PYTHON_WITH_TENSORFLOW [SAVED_MODEL]

The answer is that of one op, or of the model's default signature for a batch of one.
"""

import os
import statistics
import subprocess
import sys
import time

RUNS = 9
# TensorFlow imports JAX where it finds it, which is not its own cost.
START = "import sys; sys.modules['jax'] = None; import {} as tf\n"
ONE_OP = "tf.constant(1.0) + 1"
ONE_ANSWER = """
model = tf.saved_model.load(sys.argv[1])
serve = model.signatures["serving_default"]
specs = serve.structured_input_signature[1].items()
inputs = {name: tf.ones([n or 1 for n in spec.shape], spec.dtype) for name, spec in specs}
[output.numpy() for output in serve(**inputs).values()]
"""


def measure(python, module, model):
    """Returns the seconds and the peak megabytes of one run."""
    start = time.perf_counter()
    command = [python, "-c", START.format(module) + (ONE_ANSWER if model else ONE_OP), *model]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{python} gave no answer on {module}.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    pythons = {"tapeflow": sys.executable, "tensorflow": sys.argv[1]}
    runs = [
        [measure(python, module, sys.argv[2:]) for module, python in pythons.items()]
        for _ in range(RUNS)
    ]
    medians = [list(map(statistics.median, zip(*figures))) for figures in zip(*runs)]
    for module, (seconds, megabytes) in zip(pythons, medians):
        print(f"{module:12}{seconds:7.3f} s{megabytes:7.0f} MB")
    time_ratio, memory_ratio = (theirs / ours for ours, theirs in zip(*medians))
    print(f"{'ratio':12}{time_ratio:7.1f}  {memory_ratio:7.1f}")


if __name__ == "__main__":
    main()
