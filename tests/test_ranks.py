"""MultiWorkerMirroredStrategy on real MPI ranks, which nothing outside this machine can reach."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tapeflow as tf

PROGRAMS = Path(__file__).with_name("rank_programs.py")
EXAMPLE = Path(__file__).parent.parent / "examples" / "train_distributed.py"
BIN = Path(sys.executable).parent
LOOPBACK_ONLY = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@functools.cache
def has_namespaces():
    probe = [*LOOPBACK_ONLY, "true"]
    return shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode


def launch(*arguments, ranks=2):
    """The usual mpiexec listens on every interface whatever it is told. The other has no port."""
    launcher = [BIN / "mpiexec.gforker"]
    if has_namespaces():
        launcher = [*LOOPBACK_ONLY, BIN / "mpiexec", "-iface", "lo", "-localhost", "127.0.0.1"]
    with subprocess.Popen(
        [*launcher, "-n", str(ranks), sys.executable, *arguments],
        env=os.environ | {"UCX_TLS": "self,sm"},  # the ranks talk through shared memory only
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=50)
        finally:
            job.terminate()  # which mpiexec passes on to the ranks
    return job.returncode, output


@pytest.mark.parametrize("ranks", [2, 3])
def test_several_ranks_train_as_one_does(tmp_path, ranks):
    status, output = launch(PROGRAMS, "train", tmp_path / "rank", ranks=ranks)
    assert status == 0, output
    subprocess.run([sys.executable, PROGRAMS, "train", tmp_path / "one"], check=True, timeout=50)
    alone = json.loads((tmp_path / "one0.json").read_text())
    found = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    assert found == found[:1] * ranks
    np.testing.assert_allclose(found[0], alone, rtol=1e-10)
    assert alone[6] < alone[0] and alone[-1] == 3 * 17


def test_collectives_variables_and_datasets():
    status, output = launch(PROGRAMS, "collectives")
    assert status == 0, output


def test_the_example_learns():
    status, output = launch("-m", "tapeflow", "run", EXAMPLE, "--epochs", "3")
    assert status == 0, output
    assert "2 replicas" in output and float(output.split()[-1]) > 0.8


def test_a_rank_killed_in_mid_step_ends_the_job():
    status, output = launch(PROGRAMS, "die")
    assert status != 0
    if has_namespaces():  # only the usual mpiexec says why
        assert "Killed (signal 9)" in output


@pytest.mark.parametrize(
    ("program", "causes"),
    [
        ("throw", ["Rank 1 ends the job", "KeyError: 'the cause'"]),
        ("leave", ["AbortedError", "rank 0 is at a broadcast", "rank 1 is exiting"]),
        ("never_join", ["A worker ended before it made its MultiWorkerMirroredStrategy"]),
        ("stall", ["DeadlineExceededError: Rank 0 waited 0.6 seconds"]),
        ("differ_in_size", ["rank 0 is at a SUM of float32[2]", "1 is at a SUM of float32[3]"]),
        ("differ_in_dtype", ["rank 0 is at a SUM of float32[2]", "1 is at a SUM of int32[2]"]),
        ("differ_in_kind", ["rank 0 is at a MEAN", "rank 1 is at a gather"]),
    ],
)
def test_a_fault_ends_the_job_with_its_cause(program, causes):
    status, output = launch(PROGRAMS, program)
    assert status != 0
    assert all(cause in output for cause in causes), output


def test_tf_config_is_told_how_to_launch(monkeypatch):
    config = {"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    assert (resolver.task_id, resolver.master()) == (1, "b:1")
    assert resolver.cluster_spec().as_dict() == config["cluster"]
    with pytest.raises(RuntimeError, match=r"mpiexec -n 2 python train\.py"):
        tf.distribute.MultiWorkerMirroredStrategy()
    monkeypatch.setenv("TF_CONFIG", "[1]")
    with pytest.raises(ValueError, match="TF_CONFIG does not describe a cluster"):
        tf.distribute.MultiWorkerMirroredStrategy()
