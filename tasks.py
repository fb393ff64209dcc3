"""Sets up a virtual environment in .venv, and runs the example or the tests in it.

python3 tasks.py example [--data DIR] [--epochs N]
python3 tasks.py test [pytest's arguments]
python3 tasks.py setup
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
BIN = HOME / ("Scripts" if os.name == "nt" else "bin")


def install(extras):
    """Installs the project, unless that was done for this very pyproject.toml."""
    stamp, wanted = HOME / f"installed-{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing tapeflow into {HOME}", flush=True)
    venv.create(HOME, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]")
    stamp.write_bytes(wanted)


def run(program, *arguments, cwd=None):
    if status := subprocess.call([BIN / program, *arguments], cwd=cwd):
        sys.exit(status)


def example(*arguments):
    install("all")
    run("tapeflow", "run", ROOT / "examples" / "train_images.py", *arguments)


def setup():
    install("all,dev")


def test(*arguments):
    setup()
    for check in ["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]:
        run(*check, cwd=ROOT)
    run("pytest", "-q", "-n", "auto", "--dist", "worksteal", *arguments, cwd=ROOT)


if __name__ == "__main__":
    task = {"example": example, "setup": setup, "test": test}.get("".join(sys.argv[1:2]))
    if task is None:
        sys.exit(__doc__)
    task(*sys.argv[2:])
