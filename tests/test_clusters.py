"""Remote devices, on real Dask workers that listen on loopback only."""

import gc
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from c_clients import check_client
from numpy.testing import assert_allclose, assert_array_equal

import tapeflow as tf

distributed = pytest.importorskip("distributed")

ROOT = Path(__file__).parents[1]
JOBS = {"worker": 2}
FIRST, SECOND = (f"/job:worker/replica:0/task:{index}" for index in range(2))


@pytest.fixture(scope="module")
def owner():
    """The client that started the workers. It has a context of its own."""
    with tf.experimental.Context():
        started = tf.distribute.connect(JOBS)
    with started:
        yield started


@pytest.fixture
def cluster(owner):
    with tf.distribute.connect(JOBS, address=owner.address) as joined:
        yield joined


def evaluate(task, function):
    """Returns the integer that a Python function gives in a task's process."""
    with tf.device(task):
        return int(tf.custom_op(lambda x: int(function()))(tf.constant(0, tf.int64)))


def values_held(task):
    """Counts the values of all sessions on a task."""

    def count():
        return sum(len(x.values) for x in gc.get_objects() if type(x).__name__ == "Session")

    return evaluate(task, count)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def device_names():
    return [device.name for device in tf.config.list_logical_devices()]


def test_devices_are_listed_until_the_cluster_is_left(owner):
    with tf.distribute.connect(JOBS, address=owner.address) as cluster:
        assert cluster.tasks == owner.tasks
        assert device_names()[1:] == [f"{FIRST}/device:CPU:0", f"{SECOND}/device:CPU:0"]
        with tf.device("/job:worker/task:1"), tf.device("/cpu:0"):
            x = tf.constant(2.0)
            y = x * x
        assert x.device == y.device == (y + 1).device == f"{SECOND}/device:CPU:0"
        with pytest.raises(tf.errors.InvalidArgumentError, match="no device"):
            tf.device("/job:worker/task:2").__enter__()
        with pytest.raises(tf.errors.AlreadyExistsError, match="task:0"):
            tf.distribute.connect(JOBS, address=owner.address)
    assert device_names() == ["/device:CPU:0"]
    with pytest.raises(tf.errors.FailedPreconditionError, match=f"{SECOND} .* no longer"):
        y.numpy()
    with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
        cluster.replace_task("worker", 0)


def test_each_task_is_another_process_that_listens_on_loopback_only(cluster):
    import psutil

    processes = {evaluate(task, os.getpid) for task in (FIRST, SECOND)}
    assert len(processes - {os.getpid()}) == 2
    children = [child for child in psutil.Process().children() if child.status() != "zombie"]
    hosts = {link.laddr.ip for child in children for link in child.net_connections("inet")}
    assert hosts == {"127.0.0.1"}


def varied_ops():
    x = tf.reshape(tf.range(300.0), [10, 30])
    items = tf.TensorArray(tf.float32, size=2).write(0, x[0]).write(1, x[1])
    return [
        tf.nn.softmax(x @ tf.transpose(x) / 1e6),
        tf.cast(tf.cast(x, tf.bfloat16) * 2, tf.complex64),
        tf.where(x % 70 < 1),
        tf.reshape(x, tf.shape(x)[::-1]),
        tf.strings.length(tf.strings.join([tf.constant(["a", "bc"]), "é"])),
        tf.ragged.constant([[1, 2], [3]]).to_tensor(),
        tf.constant(np.arange(1000)) + 1,
        items.stack(),
        *tf.unique([1, 1, 2]),
        *tf.data.Dataset.range(3).map(lambda n: n * 2).batch(3),
    ]


def test_ops_give_what_they_do_locally(cluster):
    with tf.device(SECOND):
        results = varied_ops()
    for result, expected in zip(results, varied_ops(), strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert_allclose(result, expected, rtol=1e-5)


def test_ops_travel_in_batches_and_a_function_travels_once(cluster, monkeypatch):
    from tapeflow._distribute.remote.network import Connection

    batches, call = [], Connection.call

    def recording(self, method, *arguments):
        if method == "carry_out":
            batches.append([instruction[0] for instruction in arguments[1]])
        return call(self, method, *arguments)

    monkeypatch.setattr(Connection, "call", recording)
    double = tf.function(lambda x: tf.abs(x) * 2)
    with tf.device(FIRST):
        x = tf.constant(0)
        for _ in range(1000):
            x += 1
        assert int(double(double(x))) == 4000
    sent = [name for batch in batches for name in batch]
    assert [sent.count(name) for name in ("run", "define", "call", "read")] == [1000, 1, 2, 1]
    assert len(batches) < 250


def test_dropped_tensors_and_functions_are_freed(cluster):
    before = values_held(FIRST)
    with tf.device(FIRST):
        kept = [tf.ones([100]) * n for n in range(50)]
    assert values_held(FIRST) == before + 50
    with tf.device(FIRST):
        tf.function(lambda x: x + 1)(kept[0])
    del kept
    gc.collect()
    assert values_held(FIRST) == before


def model(x, weights):
    for _ in tf.range(3):
        x = tf.tanh(x @ weights) if tf.reduce_sum(x) > 0 else x * 2
    return tf.reduce_sum(x * x)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("home", [FIRST, SECOND, "/job:localhost"])
def test_a_tape_follows_a_function_to_a_variable_anywhere(cluster, home, jit_compile):
    def derivatives(home, task):
        with tf.device(home):
            weights = tf.Variable([[0.5, 0.1], [0.2, 0.7]])
        function = tf.function(lambda x: model(x, weights), jit_compile=jit_compile)
        with tf.device(task), tf.GradientTape() as outer:
            with tf.GradientTape() as tape:
                loss = function(tf.ones([1, 2]))
            first = tape.gradient(loss, weights)
        return loss, first, outer.gradient(first, weights)

    for result, expected in zip(derivatives(home, FIRST), derivatives(None, None)):
        assert_allclose(result, expected, rtol=1e-4)


def test_a_tape_works_across_tasks(cluster):
    @tf.custom_gradient
    def halved_gradient(x):
        return x + 0, lambda grad: grad / 2

    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        with tf.device(FIRST):
            y = x * x
        with tf.device(SECOND):
            z = halved_gradient(y * x)
    assert float(tape.gradient(z, x)) == 13.5


def test_a_function_updates_variables_where_they_are_and_in_order(cluster):
    with tf.device(FIRST):
        far = tf.Variable(1.0)
    with tf.device(SECOND):
        near = tf.Variable(10.0)
    here, seen = tf.Variable(100.0), []

    @tf.function
    def step(x):
        before = far + here
        near.assign_add(before)
        far.assign_add(near + x)
        tf.numpy_function(lambda value: seen.append(float(value)), [far], [])
        here.assign(far * 2)
        return before, far + 0, x

    with tf.device(SECOND):
        assert list(map(float, step(tf.constant(1.0)))) == [101, 113, 1]
    assert [float(far), float(near), float(here), *seen] == [113, 111, 226, 113]
    with tf.device("/job:localhost"):
        far.assign_add(1)
    assert far.device.startswith(FIRST) and float(far) == 114
    assert "114" in repr(far)


def test_a_function_reads_the_clients_iterator_and_table(cluster):
    iterator = iter(tf.data.Dataset.range(4))
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([0, 1], tf.int64), [5.0, 7.0])
    table = tf.lookup.StaticHashTable(pairs, -1.0)
    step = tf.function(lambda: table.lookup(next(iterator)) * 2)
    with tf.device(FIRST):
        assert [float(step()) for _ in range(3)] == [10, 14, -2]


def test_seeded_numbers_are_those_of_the_client(cluster):
    def draws(task):
        function = tf.function(lambda: tf.random.uniform([2]))
        found = []
        for _ in range(2):
            tf.random.set_seed(1)
            with tf.device(task):
                found += [tf.random.normal([2]), tf.random.normal([2], seed=3)]
                found += [function(), function()]
        return found

    try:
        assert_array_equal(draws(FIRST), draws(None))
    finally:
        tf.random.set_seed(None)


def test_a_parallel_device_spans_tasks(cluster):
    device = tf.experimental.ParallelDevice([FIRST, SECOND])
    total = tf.function(lambda x: device.all_reduce(x * x) + 1)
    parts = device.unpack(total(device.pack([tf.constant(1.0), tf.constant(3.0)])))
    assert list(map(float, parts)) == [11, 11]


def test_a_failure_poisons_only_what_depends_on_it(cluster):
    with tf.device(FIRST):
        with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
            tf.matmul(tf.ones([2, 3]), tf.ones([2, 3]))
        bad = tf.gather(tf.range(3), [7]) + 1
        good = tf.range(3) + 1
    assert_array_equal(good, [1, 2, 3])
    assert isinstance(tf.experimental.tensor_status(bad), tf.errors.InvalidArgumentError)
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{FIRST}.*test_clusters.py"):
            bad.numpy()
    with tf.device(SECOND), pytest.raises(tf.errors.InvalidArgumentError, match=FIRST):
        (bad * 2).numpy()
    cluster.wait()
    with tf.device(FIRST):
        tf.constant(1) // 0  # nothing reads this one
    with pytest.raises(tf.errors.InvalidArgumentError, match="FloorDiv"):
        cluster.wait()


def test_a_stateful_failure_stops_later_effects_and_is_raised_once(owner):
    with pytest.raises(tf.errors.InvalidArgumentError, match="indices"):  # noqa: SIM117
        with tf.distribute.connect(JOBS, address=owner.address), tf.device(FIRST):
            v = tf.Variable(1)
            v.assign(tf.gather(tf.range(3), 7))
            v.assign_add(1)
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.experimental.async_wait()
            assert int(v) == 1
            v.assign(tf.gather(tf.range(3), 7))  # nothing asks about this one
    assert device_names() == ["/device:CPU:0"]


def test_what_cannot_be_sent_is_refused_at_once(cluster):
    lock = threading.Lock()
    with tf.device(FIRST):
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be sent"):
            tf.custom_op(lambda x: x + lock.locked())(1.0)
        with pytest.raises(tf.errors.InvalidArgumentError, match="handle cannot leave"):
            tf.Variable(1.0).handle.cpu()


def test_a_checkpoint_holds_remote_variables(cluster, tmp_path):
    with tf.device(FIRST):
        v = tf.Variable([1.0, 2.0])
    checkpoint = tf.train.Checkpoint(v=v)
    path = checkpoint.save(str(tmp_path / "checkpoint"))
    v.assign([0.0, 0.0])
    checkpoint.restore(path).assert_consumed()
    assert_array_equal(v, [1, 2])


def test_clients_share_named_variables_and_meet_at_a_barrier(owner):
    def client(number):
        with tf.experimental.Context(), tf.distribute.connect(JOBS, address=owner.address) as own:
            total = own.variable("total", 100, device=FIRST)
            add = tf.function(lambda: total.assign_add(number, read_value=False))
            with tf.device(SECOND):
                for _ in range(20):
                    add()
            own.barrier("added", 3)
            return int(total)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(client, [1, 2, 3])) == [220] * 3


def test_a_barrier_times_out_and_can_be_used_again(cluster):
    with pytest.raises(tf.errors.DeadlineExceededError, match="1 of 2 clients"):
        cluster.barrier("lonely", 2, timeout=0.05)
    cluster.barrier("lonely", 1)


def test_a_named_variable_keeps_its_type_and_needs_a_task(cluster):
    cluster.variable("typed", 1.0, device=FIRST)
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds float32"):
        cluster.variable("typed", [1], device=FIRST)
    with pytest.raises(ValueError, match="device must be on"):
        cluster.variable("typed", 1.0)


def test_what_a_vanished_client_held_is_released(owner, cluster):
    script = """if True:
        import sys, tapeflow as tf
        tf.distribute.connect({"worker": 2}, address=sys.argv[1], keep_alive=2)
        with tf.device("/job:worker/task:0"):
            kept = [tf.ones([10]) * n for n in range(30)]
        print(kept[-1].numpy().sum(), flush=True)
        input()
    """
    before = values_held(FIRST)
    command = [sys.executable, "-c", script, owner.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"290.0\n"
            assert values_held(FIRST) == before + 30
        finally:
            client.kill()
    eventually(lambda: values_held(FIRST) == before)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_client_may_fork_and_may_exit_without_closing(owner, cluster):
    script = """if True:
        import os, sys, tapeflow as tf
        cluster = tf.distribute.connect({"worker": 2}, address=sys.argv[1])
        v = cluster.variable("left behind", 1, device="/job:worker/task:0")
        if not os.fork():
            try:
                v.numpy()
            except tf.errors.FailedPreconditionError as error:
                print(error)
            sys.exit()
        os.wait()
        v.assign_add(1)
    """
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script, owner.address]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert "parent of this forked process" in result.stdout
    assert int(cluster.variable("left behind", 0, device=FIRST)) == 2


def test_replacing_a_live_task_is_seen_by_all_clients(owner, cluster):
    with tf.experimental.Context(), tf.distribute.connect(JOBS, address=owner.address) as other:
        theirs = other.variable("step", 5, device=SECOND)
        with tf.device(SECOND):
            old = tf.ones([]) + 1
        cluster.replace_task("worker", 1)
        for lost in (old, theirs):
            with pytest.raises(tf.errors.AbortedError, match=f"{SECOND} .* replaced"):
                lost.numpy()
        other.replace_task("worker", 1)  # which joins the new one
        assert int(other.variable("step", 0, device=SECOND)) == 0
    with tf.device(SECOND):
        assert float(tf.ones([]) + 1) == 2


def test_a_task_that_dies_in_mid_step_is_named_and_runs_nothing_twice(owner, cluster, tmp_path):
    log = tmp_path / "log"

    @tf.custom_op
    def stall(x):
        with log.open("a") as file:
            file.write("ran\n")
        time.sleep(60)

    with tf.device(FIRST):
        survivor = tf.Variable(1.0)
    process = evaluate(SECOND, os.getpid)
    with tf.device(SECOND):
        v = tf.Variable(1.0)
        earlier = v + 1
        loss = tf.function(lambda: v.assign_add(stall(v)) + 0)()
    eventually(log.exists)
    os.kill(process, signal.SIGKILL)
    for use in (loss.numpy, earlier.numpy, v.numpy, lambda: survivor.assign(earlier)):
        with pytest.raises(tf.errors.UnavailableError, match=f"{SECOND} .* has died"):
            use()
    assert float(survivor.assign_add(1)) == 2

    owner.replace_task("worker", 1)
    cluster.replace_task("worker", 1)
    assert evaluate(SECOND, os.getpid) != process
    with tf.device(SECOND):
        assert float(survivor * 2) == 4
        with pytest.raises(tf.errors.UnavailableError, match=SECOND):
            earlier + 1
    assert log.read_text() == "ran\n"


def test_a_task_that_hangs_is_taken_for_dead(owner):
    with tf.distribute.connect(JOBS, address=owner.address, keep_alive=2):
        process = evaluate(FIRST, os.getpid)
        os.kill(process, signal.SIGSTOP)
        try:
            with pytest.raises(tf.errors.UnavailableError, match=f"{FIRST} .* not answered"):
                evaluate(FIRST, os.getpid)
        finally:
            os.kill(process, signal.SIGCONT)


@pytest.fixture
def silent_address():
    """An address of ours at which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_connecting_times_out(owner, silent_address):
    for jobs, address in [(JOBS, silent_address), ({"worker": 3}, owner.address)]:
        with pytest.raises(tf.errors.DeadlineExceededError, match=re.escape(address)):
            tf.distribute.connect(jobs, address=address, timeout=0.2)
    with pytest.raises(tf.errors.FailedPreconditionError, match="must be a Dask scheduler"):
        tf.distribute.connect(JOBS, address=owner.tasks[FIRST])
    assert device_names() == ["/device:CPU:0"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"jobs": {}}, ValueError, "jobs"),
        ({"jobs": {"worker": 0}}, ValueError, "jobs"),
        ({"jobs": {"worker": ["127.0.0.1:1"]}}, ValueError, "jobs"),
        ({"jobs": {"a/b": 1}}, ValueError, "job's name"),
        ({"jobs": {"localhost": 1}}, tf.errors.AlreadyExistsError, "localhost"),
        ({"jobs": JOBS, "address": "127.0.0.1"}, ValueError, "HOST:PORT"),
        ({"jobs": JOBS, "timeout": 0}, ValueError, "timeout"),
        ({"jobs": JOBS, "security": "yes"}, TypeError, "Security"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        tf.distribute.connect(**arguments)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes a certificate")
def test_a_cluster_with_tls_admits_only_clients_that_have_a_certificate(tmp_path):
    def new_security(name):
        key, certificate = str(tmp_path / f"{name}.key"), str(tmp_path / f"{name}.pem")
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
        subprocess.run([*command, "-keyout", key, "-out", certificate], check=True)
        roles = ("client", "scheduler", "worker")
        files = {f"tls_{role}_key": key for role in roles}
        files |= {f"tls_{role}_cert": certificate for role in roles}
        return distributed.Security(tls_ca_file=certificate, **files)

    with tf.distribute.connect({"ps": 1}, security=new_security("ours")) as cluster:
        assert all(text.startswith("tls://") for text in [cluster.address, *cluster.tasks.values()])
        with tf.device("/job:ps"):
            assert float(tf.square(3.0)) == 9
        with tf.experimental.Context():
            with pytest.raises(ValueError, match="needs TLS"):
                tf.distribute.connect({"ps": 1}, address=cluster.address)
            with pytest.raises(tf.errors.UnavailableError):
                tf.distribute.connect(
                    {"ps": 1}, address=cluster.address, security=new_security("x")
                )


def test_the_manuals_examples(owner, monkeypatch):
    connect = tf.distribute.connect
    monkeypatch.setattr(
        tf.distribute, "connect", lambda jobs, **_: connect(jobs, address=owner.address)
    )
    page = (ROOT / "docs/clusters.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})


def test_the_example_learns():
    command = [sys.executable, "-m", "tapeflow", "run", ROOT / "examples/train_remote.py"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert float(re.findall(r"loss ([\d.]+)", result.stdout)[-1]) < 0.05
    assert result.stderr == ""


def test_a_c_client_sets_and_updates_its_server_definition(owner, silent_address):
    addresses = [owner.tasks[task].removeprefix("tcp://") for task in (FIRST, SECOND)]
    assert "Traceback" not in check_client("clusters.c", *addresses, silent_address)
