"""Times training steps beside TensorFlow, PyTorch and JAX, compiled and eager.

    python benchmarks/steps/run.py PYTHON_WITH_THE_PEERS [MODEL...] [--chart FILE.svg]

Each engine has a process of its own and an empty cache. After a warm-up they take turns at short
rounds, so that they share the machine's noise, and the median counts. Their third losses must
agree. A ratio is the fastest peer's time over ours. `torch.compile` needs a C++ compiler.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import MODELS

# A framework, its mode, and whether TensorFlow may use oneDNN, which is not always the faster.
ENGINES = {
    "tapeflow": ("tapeflow", "compiled", 0),
    "tf.function": ("tensorflow", "graph", 0),
    "tf.function, oneDNN": ("tensorflow", "graph", 1),
    "XLA": ("tensorflow", "compiled", 0),
    "jax.jit": ("jax", "compiled", 0),
    "torch.compile": ("torch", "compiled", 0),
    "tapeflow eager": ("tapeflow", "eager", 0),
    "TensorFlow eager": ("tensorflow", "eager", 0),
    "TensorFlow eager, oneDNN": ("tensorflow", "eager", 1),
    "PyTorch eager": ("torch", "eager", 0),
}
PEERS = [name for name, (module, _, _) in ENGINES.items() if module != "tapeflow"]
RACES = {
    "compiled": ("tapeflow", PEERS),
    "eager": ("tapeflow eager", [name for name in PEERS if ENGINES[name][1] == "eager"]),
}
PAUSE_SECONDS = 0.15  # for the last engine's spinning threads to go to sleep


class Worker:
    def __init__(self, engine, model, peers_python, cache):
        module, mode, one_dnn = ENGINES[engine]
        python = sys.executable if module == "tapeflow" else peers_python
        settings = {
            "TF_ENABLE_ONEDNN_OPTS": str(one_dnn),
            "TAPEFLOW_CACHE_DIR": f"{cache}/{mode}",
            "TORCHINDUCTOR_CACHE_DIR": f"{cache}/torch",
        }
        with tempfile.TemporaryFile("w+") as log:
            self.process = subprocess.Popen(
                [python, Path(__file__).with_name("worker.py"), module, mode, model],
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
            if not (line := self.process.stdout.readline()):
                log.seek(0)
                sys.exit(f"{log.read()}\n{engine} failed on {model}.")
        self.report, self.rounds = json.loads(line), []

    def take_turn(self):
        time.sleep(PAUSE_SECONDS)
        print(file=self.process.stdin, flush=True)
        self.rounds.append(float(self.process.stdout.readline()))

    def finish(self):
        self.process.communicate()
        return self.report | {"seconds": statistics.median(self.rounds or [math.nan])}


def measure(model, options):
    """Returns each engine's figures, and under `again` ours with the cache that it has filled."""
    with tempfile.TemporaryDirectory() as cache:
        workers = {engine: Worker(engine, model, options.peers, cache) for engine in ENGINES}
        for _ in range(options.rounds):
            for worker in workers.values():
                worker.take_turn()
        figures = {engine: worker.finish() for engine, worker in workers.items()}
        figures["again"] = Worker("tapeflow", model, options.peers, cache).finish()
    losses = {engine: found["loss"] for engine, found in figures.items()}
    if not all(math.isclose(loss, losses["tapeflow"], rel_tol=2e-3) for loss in losses.values()):
        sys.exit(f"The losses on {model} differ: {losses}")
    return figures


def print_race(race, results):
    """Returns the ratio on each model."""
    ours, peers = RACES[race]
    print(f"\n{race:14}{'ms':>9}  {'fastest peer':26}{'ms':>9}{'ratio':>8}")
    ratios = {}
    for model, figures in results.items():
        theirs, peer = min((figures[peer]["seconds"], peer) for peer in peers)
        own = figures[ours]["seconds"]
        ratios[model] = theirs / own
        print(f"{model:14}{own * 1e3:9.3f}  {peer:26}{theirs * 1e3:9.3f}{theirs / own:8.2f}")
    print(f"{'geometric mean':60}{statistics.geometric_mean(ratios.values()):8.2f}")
    return ratios


def print_costs(results):
    print(f"\n{'':14}{'first call, s':>27}{'peak memory, MB':>26}")
    print(f"{'':14}{'cold':>9}{'warm':>9}{'XLA':>9}{'tapeflow':>13}{'tf.function':>13}")
    for model, figures in results.items():
        firsts = (f"{figures[engine]['first']:9.2f}" for engine in ("tapeflow", "again", "XLA"))
        peaks = (f"{figures[engine]['megabytes']:13.0f}" for engine in ("tapeflow", "tf.function"))
        print(f"{model:14}", *firsts, *peaks, sep="")


def draw(ratios, path):
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tapeflow"})
    figure, panels = pyplot.subplots(1, 2, figsize=(8, 2.8), sharey=True, layout="constrained")
    for axes, (race, found) in zip(panels, ratios.items()):
        colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in found.values()]
        axes.bar_label(axes.barh(list(found), found.values(), color=colours), fmt=" %.2f")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=race, xlabel="speed beside the fastest peer")
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", help="a Python that has tensorflow-cpu, torch and jax")
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", help="draws the ratios in this file, with matplotlib")
    options = parser.parse_args()
    results = {model: measure(model, options) for model in options.models}
    ratios = {race: print_race(race, results) for race in RACES}
    print_costs(results)
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
