"""The `tapeflow` command."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from tapeflow._cli.scripts import run_module, run_script
from tapeflow._core.version import VERSION


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tapeflow", description="TensorFlow's eager runtime, rebuilt in Python."
    )
    parser.add_argument("--version", action="version", version=f"tapeflow {VERSION}")
    summary = "run a script as python would, with `import tensorflow` giving tapeflow"
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    run = commands.add_parser(
        "run", prog="tapeflow run", usage="%(prog)s (script | -m module) [args ...]", help=summary
    )
    program = run.add_mutually_exclusive_group(required=True)
    program.add_argument("script", nargs="?", help="a Python file; all that follows goes to it")
    program.add_argument("-m", dest="module", help="a module, to run as `python -m` would")
    check = commands.add_parser("check", help="list the TensorFlow names that tapeflow lacks")
    check.add_argument("paths", nargs="+", metavar="PATH", help="scripts, notebooks or folders")
    capi = commands.add_parser("capi", help="build the C library, and say how to use it")
    capi.add_argument("--cflags", action="store_true", help="print the flags for compiling")
    capi.add_argument("--libs", action="store_true", help="print the flags for linking")
    capi.add_argument("--prefix", metavar="DIR", help="install it under DIR as libtensorflow")
    _add_model_commands(commands)
    if sys.argv[1:2] == ["capi"]:
        _build_c_library(capi, parser.parse_args())
    elif sys.argv[1:2] in (["show"], ["predict"]):
        from tapeflow._cli import models

        models.main(sys.argv[1], parser.parse_args())
    elif sys.argv[1:2] == ["check"]:
        from tapeflow._cli.check import check_paths

        sys.exit(check_paths(parser.parse_args().paths))
    else:
        # argparse must not see the script's own arguments, or it would drop a "--" among them.
        end = 4 if sys.argv[2:3] == ["-m"] else 3
        options = parser.parse_args(sys.argv[1:end])
        if options.module is None:
            run_script(run, options.script)
        else:
            run_module(options.module, sys.argv[end:])


def _add_model_commands(commands: Any) -> None:
    show = commands.add_parser("show", help="print a model's signatures, variables and sizes")
    show.add_argument("model", help="a SavedModel's folder, or a file that holds a GraphDef")
    predict = commands.add_parser("predict", help="run one of a SavedModel's signatures")
    predict.add_argument("model", help="a SavedModel's folder")
    predict.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="the array for one of the signature's inputs",
    )
    predict.add_argument("--signature", help="by default the only one, or serving_default")
    predict.add_argument("--output", metavar="FILE.npz", help="save the outputs, not print them")
    predict.add_argument("--tags", help="for a model with several graphs: such as serve,gpu")


def _build_c_library(capi: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    import shlex
    from pathlib import Path

    from tapeflow._capi import build

    if not (options.cflags or options.libs or options.prefix):
        capi.error("give --cflags, --libs or --prefix")
    try:
        prefix = build.built()
        if options.prefix:
            prefix = Path(options.prefix).absolute()
            build.install(prefix)
    except (build.BuildError, OSError) as error:
        capi.exit(1, f"tapeflow: {error}\n")
    flags = build.compile_flags(prefix) if options.cflags else []
    flags += build.link_flags(prefix) if options.libs else []
    if flags:
        print(shlex.join(flags))
