"""Times our C library and TensorFlow's: on an op and a function of 100, or else on a SavedModel.

    python benchmarks/c_api.py SITE_PACKAGES/tensorflow [--model FOLDER [--batch N]]

One client, c_api.c or c_session.c, is compiled on TensorFlow's headers and linked with each
library. The two take turns, and each figure is the best of all its batches. A ratio above 1 means
that ours is faster. A model's default signature must take one tensor of floats, and give floats.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tapeflow._capi import build
from tapeflow._formats.importing.nodes import port_named
from tapeflow._formats.loading import files

FOLDER = Path(__file__).parent
CASES = ("one small op", "a function of 100 small ops")
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3"}


def build_clients(source: Path, tensorflow: Path, folder: Path) -> list[Path]:
    """Returns the client on TensorFlow's library, and on ours."""
    compiled = folder / "client.o"
    command = ["c++", "-x", "c++", "-std=c++17", "-O2", "-w", f"-I{tensorflow / 'include'}"]
    subprocess.run([*command, "-c", source, "-o", compiled], check=True)
    theirs = [f"-L{tensorflow}", f"-Wl,-rpath,{tensorflow},--allow-shlib-undefined"]
    theirs += ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    flags = {folder / "tensorflow": theirs, folder / "tapeflow": build.link_flags(build.built())}
    for program, link in flags.items():
        subprocess.run(["c++", compiled, "-o", program, *link], check=True)
    return list(flags)


def session_arguments(model: Path, batch: int, seconds: float) -> list[str]:
    """Returns what c_session.c needs to know of a model."""
    graph = files.with_tags(str(model), files.read_meta_graphs(str(model)), "serve")
    signature = graph.signature_def["serving_default"]
    if len(signature.inputs) != 1:
        sys.exit(f"{model} takes {list(signature.inputs)}, but the client feeds one tensor.")
    (x,), y = signature.inputs.values(), signature.outputs[min(signature.outputs)]
    sizes = [batch if dim.size < 0 else dim.size for dim in x.tensor_shape.dim]
    return list(map(str, [model, port_named(x.name).node, *port_named(y.name), seconds, *sizes]))


def measure(program: Path, arguments: list[str]) -> list[tuple[float, ...]]:
    """Returns each case's microseconds for a call, and the sum of its result."""
    # Small ops run without oneDNN. For a model, it stays as TensorFlow or the environment has it.
    environment = os.environ | QUIET | ({} if arguments else {"TF_ENABLE_ONEDNN_OPTS": "0"})
    output = subprocess.check_output([program, *arguments], env=environment, text=True)
    return [tuple(map(float, line.split())) for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tensorflow", type=Path, help="the folder of TensorFlow's Python package")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", type=Path, help="a SavedModel, to time TF_SessionRun on")
    parser.add_argument("--batch", type=int, default=1, help="each size that its input leaves open")
    parser.add_argument("--seconds", type=float, default=10, help="for each library in a round")
    options = parser.parse_args()
    source, cases, arguments, tolerance = FOLDER / "c_api.c", list(CASES), [], 1e-5
    if model := options.model:
        source, cases, tolerance = FOLDER / "c_session.c", [model.name], 1e-4
        arguments = session_arguments(model, options.batch, options.seconds)
    with tempfile.TemporaryDirectory() as folder:
        programs = build_clients(source, options.tensorflow.absolute(), Path(folder))
        rounds = [[measure(x, arguments) for x in programs] for _ in range(options.rounds)]
    print(f"{'':30}{'TensorFlow':>12}{'tapeflow':>12}{'ratio':>8}")
    for index, case in enumerate(cases):
        (theirs, expected), (ours, found) = (
            min(run[index] for run in runs) for runs in zip(*rounds)
        )
        if not math.isclose(found, expected, rel_tol=tolerance):
            sys.exit(f"{case}: the result sums to {found} here, but to {expected} on TensorFlow.")
        print(f"{case:30}{theirs:9.1f} us{ours:9.1f} us{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
