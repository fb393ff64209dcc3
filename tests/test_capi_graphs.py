import subprocess
import sys
from pathlib import Path

import pytest
from c_clients import check_client, compile_client, prefix, run

import tapeflow as tf
from tapeflow._capi import build
from tapeflow._capi.functions import Function
from tapeflow._capi.graphs import definitions, functions
from tapeflow._formats.importing.program import Program
from tapeflow._protos import messages

ROOT = Path(__file__).parents[1]
NAMES = "serving_default_x:0", "StatefulPartitionedCall:0"


@pytest.fixture
def model(tmp_path):
    """Returns the folder of a model that computes 2x + 1."""
    module = tf.Module()
    module.gain = tf.Variable(2.0)
    module.serve = tf.function(lambda x: module.gain * x + 1, [tf.TensorSpec([None], name="x")])
    tf.saved_model.save(module, tmp_path, signatures=module.serve)
    return tmp_path


@pytest.fixture(scope="module")
def server():
    return compile_client(ROOT / "examples" / "serve.c")


@pytest.mark.parametrize(
    "name", ["graphs", "graph_attributes", "graph_imports", "graph_functions", "sessions"]
)
def test_a_client_prints_what_it_does_on_tensorflow(name):
    assert check_client(f"{name}.c") == ""


def test_gradients_are_added_to_graphs_loops_calls_and_variables():
    assert check_client("graph_gradients.c") == ""


def test_mistakes_are_named_and_leave_the_session_usable():
    assert check_client("session_refusals.c") == (
        "tapeflow: TF_OperationInput: `oper_in.index` is 0, but 'x' has 0 inputs.\n"
    )


def test_the_serving_example_answers_each_thread(server, model):
    assert run(server, model, *NAMES).stdout.splitlines() == [
        f"thread {n}: 100 answers sum to {100 * (2 * n + 1)}" for n in range(4)
    ]


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.data-00000-of-00001"])
def test_a_damaged_model_is_a_status_that_names_the_file(server, model, name):
    (model / name).write_bytes((model / name).read_bytes()[:3])
    result = subprocess.run([server, model, *NAMES], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("load: ")
    assert name.partition(".")[0] in result.stderr


def test_the_benchmarks_client_computes_the_models_result(model):
    client = compile_client(ROOT / "benchmarks" / "c_session.c")
    output = run(client, model, "serving_default_x", "StatefulPartitionedCall", 0, 0, 2).stdout
    assert float(output.split()[1]) == pytest.approx(1 + 2 * (2 * 37 / 101 + 1))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_stays_flat_over_many_runs(model):
    client = compile_client("session_cycles.c")
    # Compiling at once keeps the compiler's memory out of the measure.
    assert int(run(client, model, 20_000, TAPEFLOW_JIT="always").stdout) < 400


def test_a_traced_function_is_written_as_a_function_def():
    concrete = tf.function(lambda x: x * x).get_concrete_function(tf.TensorSpec([]))
    written = functions._defined(Function("square", concrete._function.body)).proto
    program = Program(messages.graph.GraphDef(library={"function": [written]}))
    assert program.call("square", [tf.constant(3.0)])[0] == 9


def test_an_op_on_references_is_defined_like_its_twin_for_resources():
    definition = definitions.definition_of(tf.Graph(), "ScatterAdd")
    assert [arg.type_attr for arg in definition.input_arg] == ["T", "Tindices", "T"]
    assert {attr.name for attr in definition.attr} == {"T", "Tindices", "use_locking"}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs LeakSanitizer")
def test_a_leak_checker_does_not_take_pythons_memory_for_lost(model):
    prefix()
    probe = [*build.compiler(), "-print-file-name=liblsan.so"]
    if not Path(subprocess.check_output(probe, text=True).strip()).is_absolute():
        pytest.skip("there is no LeakSanitizer")
    checked = compile_client(ROOT / "examples" / "serve.c", "-fsanitize=leak")
    assert run(checked, model, *NAMES).stderr == ""
