import pytest

import tapeflow as tf


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAPEFLOW_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_global_seed():
    """One that an earlier test set would change the numbers of seeded ops."""
    tf.random.set_seed(None)


@pytest.fixture
def jit(monkeypatch):
    """Returns a function that sets TAPEFLOW_JIT for the functions that this test makes."""
    return lambda mode: monkeypatch.setenv("TAPEFLOW_JIT", mode)


@pytest.fixture(params=["never", "always"])
def each_jit_mode(request, jit):
    jit(request.param)


@pytest.fixture
def four_cpus():
    with tf.experimental.Context(cpus=4) as context:
        yield context
