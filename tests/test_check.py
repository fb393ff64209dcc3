import json
import textwrap

import pytest
from test_cli import TAPEFLOW, launch

from tapeflow._cli.check.sources import read
from tapeflow._cli.check.uses import uses_in


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "tf.prose"}, *code]})


def mentions(file, content):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    problems = []
    uses = uses_in(read(file, problems.append))
    return [f"{place} {'.'.join(path)}" for place, path in uses], problems


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("tf.a.b(tf.c).d", "a.b c"),
        ("import tensorflow.a.b\ntensorflow.c", "a.b c"),
        ("import tensorflow.compat.v1 as tf1\ntf1.a", "compat.v1 compat.v1.a"),
        ("from tensorflow.a import b as c, d\nc.e", "a.b a.d a.b.e"),
        ("nn, x = tf.nn, 1\nnn.a, x.b", "nn nn.a"),
        ("nn = tf.nn\nnn = []\nnn.append", "nn"),
        ("def f(tf, a=tf.a): tf.b\nlambda tf: tf.c\n[tf.d for tf in tf.e]\ntf.f", "a e f"),
        ("def f(): late.a\nimport tensorflow as late", "a"),
        ("class A:\n  tf = 1\n  def f(self): tf.a", "a"),
        ("def f():\n  global t\n  import tensorflow as t\ndef g(): t.a", "a"),
        ("try: from tensorflow import a\nexcept ImportError: import b as a\na.c", "a a.c"),
        ("tf.gfile = tf.io.gfile\ntf.gfile.Open", "io.gfile"),
        ("getattr(tf, 'a').b, getattr(tf, 'c', None), 'tf.d'  # tf.e", "a.b"),
        ("from . import tensorflow\nimport tensorflow_hub as hub\ntensorflow.a, hub.b", ""),
    ],
)
def test_aliases_are_followed(tmp_path, source, expected):
    found, problems = mentions(tmp_path / "a.py", f"import tensorflow as tf\n{source}")
    assert ([use.split()[1] for use in found], problems) == (expected.split(), [])


def test_magics_are_skipped_and_a_broken_cell_hides_no_other(tmp_path):
    cells = [
        "!pip install \\\n  it's\n%matplotlib inline\nimport tensorflow as tf\npip install x",
        "%%bash\ntf.shell | (",
        "%%time\nif 1:\n    files = !ls\n    %timeit -n 3 tf.a()\nx = (1\n  % tf.b)\ntf.help?",
        "x = = 1",
        "  await tf.c",
    ]
    found, (problem,) = mentions(tmp_path / "a.ipynb", notebook(*cells))
    assert found == ["cell 4:4 a", "cell 4:6 b", "cell 6:1 c"]
    assert "a.ipynb:cell 5:1: not checked" in problem


@pytest.mark.parametrize(("name", "encoding"), [("latin-1", "latin-1"), ("utf-8", "utf-8-sig")])
def test_a_script_is_decoded_as_python_does(tmp_path, name, encoding):
    source = f"# coding: {name}\r\nimport tensorflow as tf\r\ntf.a('é')".encode(encoding)
    assert mentions(tmp_path / "a.py", source) == (["3 a"], [])


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.py", "x = 1".encode("utf-16"), "UTF-8"),
        ("a.py", "x = 'é'".encode("latin-1"), "UTF-8"),
        ("a.py", "\nprint 1", "a.py:2"),
        ("a.ipynb", "", "JSON"),
        ("a.ipynb", '{"worksheets": []}', "format 4"),
        ("a.ipynb", '{"cells": [1]}', "format 4"),
    ],
)
def test_what_cannot_be_read_is_reported(tmp_path, name, content, complaint):
    found, (problem,) = mentions(tmp_path / name, content)
    assert not found and complaint in problem


def test_the_command(tmp_path):
    script = """\
        import tensorflow as tf
        open("ran", "w")
        tf.data.Dataset.range(3), tf.float32.max, tf.raw_ops.AddV2, tf.data.Dataset.nothing
        tf.lite.Interpreter, tf.placeholder
        class Mine(tf.experimental.dtensor.Mesh): pass
    """
    (tmp_path / "a.py").write_text(textwrap.dedent(script))
    (tmp_path / "fine.py").write_text("from tensorflow.nn import relu")
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "pyvenv.cfg").touch()
    (tmp_path / "env" / "b.py").write_text("import tensorflow.nothing")
    status, report, _ = launch(tmp_path, *TAPEFLOW, "check", ".")
    assert status == 1 and not (tmp_path / "ran").exists()
    assert report.splitlines() == [
        "a.py:3: tf.data.Dataset.nothing",
        "a.py:4: tf.lite.Interpreter",
        "a.py:4: tf.placeholder (tf.compat.v1 has it)",
        "a.py:5: tf.experimental.dtensor.Mesh (can be imported, but raises when used)",
        "4 names lacking in 2 files",
    ]
    assert launch(tmp_path, *TAPEFLOW, "check", "fine.py")[0] == 0
    status, _, message = launch(tmp_path, *TAPEFLOW, "check", "a.py", "absent.py")
    assert status == 2 and "absent.py: No such file" in message
