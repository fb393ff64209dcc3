import os
import subprocess
import sys
import textwrap

import pytest

import tapeflow as tf

TAPEFLOW = ["-m", "tapeflow"]


def launch(directory, *arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True, timeout=120
    )
    return result.returncode, result.stdout, result.stderr


SCRIPTS = {
    "surroundings": """
        import sys, neighbour
        print(sys.argv, sys.path, __name__, __file__, __spec__, __doc__, __builtins__)
    """,
    "pickling, even at exit": """
        import atexit, pickle
        class Thing: pass
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Thing())))))
    """,
    "no inherited future": "def f(x: int): pass\nprint(f.__annotations__)",
    "exit status": "raise SystemExit(7)",
    "exit message": "raise SystemExit('no good')",
    "traceback": "def fail(): 1 / 0\nfail()",
    "own hook": "import sys\nsys.excepthook = lambda *error: print(error[2].tb_lineno)\n1 / 0",
    "syntax error": "x = = 1",
    "interrupt": "import signal\nsignal.default_int_handler(signal.SIGINT, None)",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_as_it_does_under_python(tmp_path, name):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "neighbour.py").touch()
    (tmp_path / "app" / "script.py").write_text(textwrap.dedent(SCRIPTS[name]) + "\n")
    arguments = ["app/script.py", "--", "--version", "-h", "two words"]
    assert launch(tmp_path, *TAPEFLOW, "run", *arguments) == launch(tmp_path, *arguments)


def test_tensorflow_is_tapeflow_in_the_script_and_in_its_children(tmp_path):
    script = """
        import multiprocessing
        import tensorflow as tf

        def report():
            print(tf.__name__, tf.__version__, flush=True)

        if __name__ == "__main__":
            report()
            multiprocessing.get_context("spawn").Process(target=report).start()
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert launch(tmp_path, *TAPEFLOW, "run", "script.py") == (0, "tapeflow 2.22.0\n" * 2, "")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["run", "absent.py"], "can't open file"), (["run"], "script"), ([], "COMMAND")],
)
def test_misuse(tmp_path, arguments, complaint):
    status, _, message = launch(tmp_path, *TAPEFLOW, *arguments)
    assert status == 2
    assert complaint in message and "Traceback" not in message


def test_version(tmp_path):
    assert launch(tmp_path, *TAPEFLOW, "--version") == (0, f"tapeflow {tf.__version__}\n", "")


@pytest.mark.parametrize("module", ["app", "app.failing", "absent"])
def test_a_module_runs_as_it_does_under_python(tmp_path, module):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "failing.py").write_text("1 / 0")
    (tmp_path / "app" / "__main__.py").write_text(
        "import sys\nprint(sys.argv, sys.path, __name__, __package__, __spec__.name)"
    )
    arguments = ["-m", module, "--", "-h", "-m"]
    assert launch(tmp_path, *TAPEFLOW, "run", *arguments) == launch(tmp_path, *arguments)


def test_children_keep_the_alias_and_their_own_sitecustomize(tmp_path, monkeypatch):
    installed = tmp_path / "installed"
    (installed / "tensorflow").mkdir(parents=True)
    (installed / "tensorflow" / "__init__.py").touch()
    (installed / "sitecustomize.py").write_text("MARK = 'mine'")
    monkeypatch.setenv("PYTHONPATH", str(installed), prepend=os.pathsep)
    script = """
        import multiprocessing, subprocess, sys

        def report():
            import sitecustomize
            from tensorflow.nn import relu
            print(sys.modules["tensorflow"].__name__, sitecustomize.MARK, flush=True)

        if __name__ == "__main__":
            report()
            for code in "import script; script.report()", "assert 'numpy' not in sys.modules":
                subprocess.run([sys.executable, "-c", f"import sys; {code}"], check=True)
            multiprocessing.get_context("forkserver").Process(target=report).start()
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    assert launch(tmp_path, *TAPEFLOW, "run", "-m", "script") == (0, "tapeflow mine\n" * 3, "")
