"""Runs the `>>>` examples in TensorFlow's docstrings on tapeflow, and compares their values.

Record with a Python that has TensorFlow, into a file outside the project, then compare:

    python tools/compare_examples.py --record ~/examples.pickle
    python tools/compare_examples.py ~/examples.pickle [NAME_PREFIX ...]

A docstring is recorded if it gives the same values twice and raises only what it says it will. It
counts if tapeflow offers its namespace, and passes if every one of its statements agrees. Each runs
in a process and a scratch folder of its own, with no network but loopback, which needs Linux.
"""

import argparse
import builtins
import collections
import doctest
import enum
import functools
import importlib
import inspect
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

# These repeat the other namespaces, or belong to Keras.
SKIPPED = {"v1", "v2", "raw_ops", "initializers", "keras", "losses", "metrics", "optimizers"}
NETWORKED = re.compile(
    r"://|localhost|Server\b|Resolver|MultiWorker|connect_to|\.service\.|\w:\d{4}"
)
PRELOADED = ("collections", "functools", "math", "os", "sys", "tempfile", "time", "typing")
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
SECONDS = 60


def public_objects(path, namespace):
    """Yields (namespace, name, object), with the members of classes and shorter names first."""
    yield path, path, namespace
    inner = []
    for name in sorted(set(dir(namespace)) - SKIPPED):
        if name.startswith("_"):
            continue
        value = getattr(namespace, name)
        if not inspect.ismodule(value):
            yield path, f"{path}.{name}", value
        elif "._api." in value.__name__ or f"{path}.{name}" == "tf.experimental":
            inner.append((f"{path}.{name}", value))
        for member, item in inspect.getmembers(value) if inspect.isclass(value) else ():
            if not member.startswith("_") or (member.endswith("__") and inspect.isfunction(item)):
                yield path, f"{path}.{name}.{member}", item
    for pair in inner:
        yield from public_objects(*pair)


def docstrings(tf):
    """Yields (namespace, name, examples) once for each distinct text that is safe to run."""
    seen = set()
    for namespace, name, value in public_objects("tf", tf):
        text = value.__doc__
        if not isinstance(text, str) or text in seen:
            continue
        seen.add(text)
        try:
            examples = doctest.DocTestParser().get_examples(re.sub(r"(?m)^\s*```.*$", "", text))
        except ValueError:
            print(f"Left out {name}, whose examples doctest cannot parse.")
            continue
        examples = [x for x in examples if not x.options.get(doctest.SKIP)]
        if examples and not any(NETWORKED.search(x.source) for x in examples):
            yield namespace, name, [*implied_imports(tf, namespace, examples), *examples]


def implied_imports(tf, namespace, examples):
    """Some examples are written for their own module, and use its public names with no prefix."""
    source = "".join(x.source for x in examples)
    home = functools.reduce(getattr, namespace.split(".")[1:], tf)
    used = set(re.findall(r"(?<![\w.])([A-Za-z]\w*)[(.)]", source))
    bound = set(re.findall(r"(?:def|class|for|as) (\w+)", source) + re.findall(r"(\w+) =", source))
    for name in sorted(used & set(dir(home)) - bound - {*dir(builtins), *PRELOADED}):
        yield doctest.Example(f"{name} = {namespace}.{name}", "")


def described(tf, value):
    """Returns plain data that stands for a value, whichever library made it."""

    def parts(label, *items):
        return (label, *(described(tf, item) for item in items))

    if isinstance(value, enum.Enum):
        return "enum", value.name
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
        if array.dtype == object:
            return parts("objects", array.shape, *array.flat)
        standard = array.dtype.isbuiltin != 2
        return "array", array.dtype.name, array if standard else array.astype(np.float64)
    if value is None or isinstance(value, (int, float, complex, bytes, str)):
        return value
    if isinstance(value, Mapping):
        return parts("mapping", *sorted(value.items(), key=lambda item: repr(item[0])))
    if isinstance(value, (list, tuple)):
        return parts("list" if isinstance(value, list) else "tuple", *value)
    if isinstance(value, tf.Variable):
        return parts("variable", value.numpy())
    if isinstance(value, tf.Tensor):
        readable = hasattr(value, "numpy") and value.dtype not in (tf.resource, tf.variant)
        return parts("tensor", value.dtype, value.shape, value.numpy() if readable else None)
    if isinstance(value, tf.RaggedTensor):
        return parts("ragged", value.shape, value.values, value.row_splits)
    if isinstance(value, (tf.SparseTensor, tf.IndexedSlices)):
        return parts(type(value).__name__, value.indices, value.values, value.dense_shape)
    if isinstance(value, tf.data.Dataset):
        return parts("dataset", value.element_spec)
    if isinstance(value, (tf.DType, tf.TensorShape, tf.TypeSpec)) or hasattr(value, "ListFields"):
        return "text", str(value)
    if type(value).__name__ == "RowPartition":
        return parts("partition", value.row_splits(), value.uniform_row_length())
    if type(value).__name__ == "StructuredTensor":
        return parts("records", value.shape, {x: value.field_value(x) for x in value.field_names()})
    if hasattr(value, "_type_spec"):
        return parts("composite", *tf.nest.flatten(value, expand_composites=True))
    return ("object",)


def printed(text):
    """Splits text into numbers and words, without its spacing and addresses."""
    pieces = NUMBER.split(re.sub(r"0x[0-9a-f]+", "", text))
    return tuple(float(x) if i % 2 else "".join(x.split()) for i, x in enumerate(pieces))


def agree(ours, theirs):
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, tuple):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or ours.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    tolerance = 2e-3 if ours.dtype == np.float16 else 1e-5
    return np.allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10, equal_nan=True)


def run_statements(tf, sources, folder, pipe):
    """Sends an outcome for each statement: (values, what it printed, error class, message)."""
    tempfile.tempdir = tempfile.mkdtemp(dir=folder)
    os.chdir(tempfile.tempdir)
    np.random.seed()
    scope = {"__name__": "__main__", "tf": tf, "np": np}
    scope |= {name: importlib.import_module(name) for name in PRELOADED}
    outcomes, values = [], []
    sys.displayhook = lambda value: value is None or values.append(described(tf, value))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for number, source in enumerate(sources):
        path, output = Path(folder, f"example_{number}.py"), Path(folder, "output")
        source = re.sub(r"""(?<=['"])/tmp\b""", ".", source)
        path.write_text(source)  # AutoGraph reads it
        error = message = None
        with output.open("w") as stream:
            os.dup2(stream.fileno(), 1)
            try:
                exec(compile(source, path, "single"), scope)
            except Exception as failure:
                kinds = [x for x in type(failure).__mro__ if not x.__name__.startswith("_")]
                error, message = kinds[0].__name__, str(failure)
            sys.stdout.flush()
        outcomes.append((tuple(values), output.read_text(errors="replace"), error, message))
        values.clear()
    pipe.send(outcomes)
    os._exit(0)


def run(tf, sources):
    """Returns the outcomes of a docstring's statements, or None after a crash or a time-out."""
    forking = multiprocessing.get_context("fork")
    results, pipe = forking.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, results:
        child = forking.Process(target=run_statements, args=(tf, sources, folder, pipe))
        child.start()
        pipe.close()
        try:
            return results.recv() if results.poll(SECONDS) else None
        except EOFError:
            return None
        finally:
            child.kill()
            child.join()


def difference(ours, theirs):
    """Returns (cause, detail) if two outcomes of a statement differ."""
    if ours[2] != theirs[2]:
        if lacking := re.search(r"\S+ is not implemented|no attribute '\w+'", ours[3] or ""):
            return "a missing name", lacking[0]
        return "another error, or none", f"{ours[2]}: {ours[3]}, not {theirs[2]}: {theirs[3]}"
    if not agree(ours[0], theirs[0]):
        return "another value", f"{ours[0]}, not {theirs[0]}"
    if not agree(printed(ours[1]), printed(theirs[1])):
        return "other printed text", f"{ours[1]!r}, not {theirs[1]!r}"
    return None


def record(path):
    import tensorflow as tf

    kept, found = [], list(docstrings(tf))
    for namespace, name, examples in found:
        sources = [x.source for x in examples]
        first = run(tf, sources)
        raised = [o[2:] for o, x in zip(first or (), examples) if o[2] and not x.exc_msg]
        if not first or raised:
            print(
                f"Left out {name}, which fails on TensorFlow: {str(raised[:1])[:100]}", flush=True
            )
        elif (second := run(tf, sources)) and not any(map(difference, first, second)):
            kept.append((namespace, name, sources, first))
        else:
            print(f"Left out {name}, whose values vary.", flush=True)
    path.write_bytes(pickle.dumps(kept))
    print(f"Recorded {len(kept)} of {len(found)} docstrings from TensorFlow {tf.__version__}.")


def compare(path, prefixes):
    import tapeflow as tf
    from tapeflow._api.namespaces import NAMESPACES
    from tapeflow._core import catalog

    tf.alias()
    catalog.load_all()  # once, rather than in every child
    counts, failures = collections.defaultdict(list), collections.defaultdict(list)
    for namespace, name, sources, theirs in pickle.loads(path.read_bytes()):
        if namespace[3:] not in NAMESPACES or not name.startswith(prefixes):
            continue
        ours = run(tf, sources)
        found = list(map(difference, ours, theirs)) if ours else [("a crash or a time-out", "")]
        counts[namespace].append(not any(found))
        for source, (cause, detail) in [x for x in zip(sources, found) if x[1]][:1]:
            failures[cause].append(f"{name}: {source.strip()[:100]!r}: {detail[:400]!r}")
    for cause, lines in failures.items():
        print(f"{len(lines)} with {cause}", *lines, sep="\n  ")
    counts["all"] = [passed for results in counts.values() for passed in results]
    for namespace, results in counts.items():
        print(f"{namespace:36}{sum(results):4} of {len(results):4}{np.mean(results):8.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--record", action="store_true", help="run on TensorFlow, and write FILE")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("file", type=Path)
    parser.add_argument("prefixes", nargs="*", default=["tf"], help="such as tf.nn")
    arguments = parser.parse_args()
    if not arguments.isolated:
        command = ["unshare", "-rn", sys.executable, *sys.argv, "--isolated"]
        sys.exit(subprocess.call(command, env=os.environ | {"PYTHONHASHSEED": "0"}))
    if arguments.record:
        record(arguments.file)
    else:
        compare(arguments.file, tuple(arguments.prefixes))


if __name__ == "__main__":
    main()
