"""One engine on one model. It warms up, and then times a round for each line of its input."""

import json
import resource
import sys
import time

from engines import FRAMEWORKS
from models import MODELS

WARM_UP_SECONDS, ROUND_SECONDS = 2.0, 0.2


def seconds_a_step(step, duration):
    start, count = time.perf_counter(), 0
    while not count or time.perf_counter() - start < duration:
        step()
        count += 1
    return (time.perf_counter() - start) / count


def main(module, mode, model):
    if module == "tensorflow":
        sys.modules["jax"] = None  # it would import JAX, which is not its own cost
    ops = FRAMEWORKS[module](module, mode)
    step = ops.trainer(*MODELS[model](ops))
    first = seconds_a_step(step, 0)
    loss = [step(), step()][-1]
    seconds_a_step(step, WARM_UP_SECONDS)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"first": first, "loss": loss, "megabytes": megabytes}), flush=True)
    for _ in sys.stdin:
        step()
        print(seconds_a_step(step, ROUND_SECONDS), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
