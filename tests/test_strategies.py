"""Strategies whose replicas are in this process."""

import copy
import threading

import numpy as np
import pytest

import tapeflow as tf
from tapeflow._formats.checkpoints import assigning

context = tf.distribute.get_replica_context
Aggregation, ON_READ = tf.VariableAggregation, tf.VariableSynchronization.ON_READ
both_ways = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])


@pytest.fixture
def strategy():
    with tf.experimental.Context(cpus=2):
        yield tf.distribute.MirroredStrategy()


def spread(*values):
    return tf.types.experimental.distributed.PerReplica([tf.constant(x) for x in values])


def parts(value):
    return [part.numpy().tolist() for part in value.values]


def variable(strategy, value, aggregation="NONE", **options):
    with strategy.scope():
        return tf.Variable(value, aggregation=Aggregation[aggregation], **options)


@both_ways
def test_run_reduce_and_gather(strategy, wrap):
    def scale(x):
        return x * (context().replica_id_in_sync_group + 1) if tf.size(x) > 0 else x

    y = wrap(lambda x: strategy.run(scale, (x,)))(spread([1], [2, 3]))
    assert parts(y) == [[1], [4, 6]]
    assert float(strategy.reduce("mean", y, 0)) == 11 / 3
    assert strategy.gather(y, 0).numpy().tolist() == [1, 4, 6]
    with pytest.raises(tf.errors.InvalidArgumentError, match="shapes"):
        strategy.reduce("SUM", y, None)
    with pytest.raises(ValueError, match="not distributed"):
        strategy.reduce("SUM", tf.constant(1), None)


@both_ways
def test_collectives_have_gradients(strategy, wrap):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(context().all_gather(x, 0) ** 2)
            y += context().all_reduce("MEAN", tf.reduce_sum(x))
        return tape.gradient(y, x)

    assert parts(strategy.run(wrap(gradient), (spread([1.0], [2.0, 3.0]),))) == [[5], [9, 13]]


@both_ways
@pytest.mark.parametrize(
    ("aggregation", "copies", "read"),
    [("SUM", [7, 7], 8), ("MEAN", [4, 4], 4), ("ONLY_FIRST_REPLICA", [2, 2], 2)],
)
def test_aggregations(strategy, wrap, aggregation, copies, read):
    mirrored, rows = variable(strategy, 1.0, aggregation), variable(strategy, [1.0], aggregation)
    on_read = variable(strategy, 1.0, aggregation, synchronization=ON_READ)

    def update(x):
        mirrored.assign_add(x)
        on_read.assign_add(x)
        rows.scatter_add(tf.IndexedSlices(x[None], tf.constant([0])))

    strategy.run(wrap(update), (spread(1.0, 5.0),))
    assert parts(mirrored) == copies == np.ravel(parts(rows)).tolist()
    assert parts(on_read) == [2, 6] == parts(copy.deepcopy(on_read))
    assert on_read.numpy() == read
    assert on_read.assign(3.0).numpy() == 3


def test_writes_from_outside_reach_every_copy(strategy):
    weights = variable(strategy, [1, 2])
    tf.function(lambda v: v.assign_add([1, 1]))(weights)
    weights[0].assign(9)
    assert parts(weights) == [[9, 3]] * 2
    assert [part.device[-5:] for part in weights.values] == ["CPU:0", "CPU:1"]
    assert variable(strategy, 0, "SUM", synchronization=ON_READ).assign(5).numpy() == 5


def test_a_function_is_traced_for_each_replica(strategy):
    total = variable(strategy, 0, "SUM", synchronization=ON_READ)
    add, read = tf.function(lambda x: total.assign_add(x)), tf.function(lambda: total + 0)
    strategy.run(lambda x: add(x), (spread(1, 2),))
    assert int(read()) == 3
    assert parts(strategy.run(lambda: read())) == [1, 2]


@both_ways
def test_an_optimizer_with_sparse_gradients(strategy, wrap):
    table, extended = variable(strategy, [1.0, 2.0, 3.0]), strategy.extended

    def apply(_, gradient):
        total = extended.reduce_to("SUM", gradient, table)
        extended.update(table, lambda own, rows: own.scatter_sub(rows), (total,))

    def step(index):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(tf.gather(table, index) ** 2)
        interim = tf.__internal__.distribute.interim
        interim.maybe_merge_call(apply, strategy, tape.gradient(loss, table))
        return tf.nn.scale_regularization_loss([loss])

    assert parts(strategy.run(wrap(step), (spread([0], [2]),))) == [0.25, 2.25]
    assert parts(table) == [[0, 2, 0]] * 2


@both_ways
def test_replicas_share_a_variable_that_they_make(strategy, wrap):
    made = []

    def build():
        if len(made) < 2:
            made.append(tf.Variable(tf.random.normal([2])))

    strategy.run(wrap(build))
    assert made[0] is made[1] and strategy.extended.variable_created_in_scope(made[0])
    np.testing.assert_array_equal(*parts(made[0]))


def test_each_replica_has_a_random_stream(strategy):
    with strategy.scope():
        generator = tf.random.Generator.from_seed(1)
    first, second = parts(strategy.run(lambda: generator.normal([2])))
    assert first != second
    np.testing.assert_array_equal(*parts(generator.state))


def test_faults_leave_no_replica_waiting(strategy):
    def failing(x):
        return context().all_reduce("SUM", x) if x == 1 else {}["the cause"]

    with pytest.raises(KeyError, match="the cause"):
        strategy.run(failing, (spread(1, 2),))
    with pytest.raises(RuntimeError, match="same points"):
        strategy.run(lambda x: context().all_reduce("SUM", x) if x == 1 else x, (spread(1, 2),))
    with pytest.raises(RuntimeError, match="cannot meet inside"):
        strategy.run(lambda: tf.function(lambda: context().all_reduce("SUM", 1))())
    with pytest.raises(RuntimeError, match="acts for all replicas"):
        strategy.run(lambda: strategy.reduce("MEAN", 1.0, None))
    with strategy.scope(), pytest.raises(RuntimeError, match="another strategy"):
        tf.distribute.OneDeviceStrategy("CPU:0").run(lambda: None)
    assert not tf.distribute.has_strategy()
    assert not any(getattr(thread, "meeting", None) for thread in threading.enumerate())


def test_batches_are_divided(strategy):
    batches = strategy.experimental_distribute_dataset(tf.data.Dataset.range(7).batch(3))
    assert list(map(parts, batches)) == [[[0, 1], [2]], [[3, 4], [5]], [[6], []]]

    @tf.function(input_signature=[batches.element_spec])
    def total(batch):
        return strategy.reduce("SUM", batch, 0)

    @tf.function
    def epoch(batches):
        found = tf.constant(0, tf.int64)
        for batch in batches:
            found += total(batch)
        return found

    assert [int(total(batch)) for batch in batches] == [3, 12, 6]
    assert total.experimental_get_tracing_count() == 1
    iterator = iter(batches)
    assert int(epoch(batches)) == int(epoch(iterator)) == 21
    assert not iterator.get_next_as_optional().has_value()
    with pytest.raises(ValueError, match=r"dataset\.batch"):
        strategy.experimental_distribute_dataset(tf.data.Dataset.range(7))


def test_composite_batches_are_divided(strategy):
    rows = tf.ragged.constant([[1], [2, 3], [4]])
    dataset = tf.data.Dataset.from_tensor_slices((rows, rows.to_sparse(), None)).batch(2)
    ragged, sparse, nothing = list(strategy.experimental_distribute_dataset(dataset))[-1]
    assert [part.to_list() for part in ragged.values] == [[[4]], []]
    assert [tf.sparse.to_dense(part).numpy().tolist() for part in sparse.values] == [[[4, 0]], []]
    assert nothing is None


def test_batches_are_dealt(strategy):
    batches = strategy.distribute_datasets_from_function(
        lambda own: tf.data.Dataset.range(5).batch(own.get_per_replica_batch_size(4))
    )
    assert list(map(parts, batches)) == [[[0, 1], [2, 3]], [[4], []]]
    mode = tf.distribute.InputReplicationMode.PER_REPLICA
    batches = strategy.distribute_datasets_from_function(
        lambda own: tf.data.Dataset.range(1 + 2 * own.input_pipeline_id).batch(2),
        tf.distribute.InputOptions(experimental_replication_mode=mode),
    )
    assert list(map(parts, batches)) == [[[0], [0, 1]], [[], [2]]]


class Model(tf.Module):
    def __init__(self):
        self.weight = tf.Variable(2.0)
        self.seen = tf.Variable(0.0, synchronization=ON_READ, aggregation=Aggregation.SUM)

    @tf.function
    def __call__(self, x):
        return self.weight.assign_add(x) + self.seen


def test_variables_are_saved_as_plain_ones(strategy, tmp_path, monkeypatch):
    monkeypatch.setattr(assigning, "HELD_BYTES", 0)  # as for very large variables
    with strategy.scope():
        model, restored = Model(), Model()
    strategy.run(model.seen.assign_add, (spread(1.0, 5.0),))
    assert float(model(tf.constant(1.0))) == 9
    path, plain = tf.train.Checkpoint(model).save(tmp_path / "checkpoint"), Model()
    for other in plain, restored:
        tf.train.Checkpoint(other).restore(path).assert_consumed()
        assert (other.weight.numpy(), other.seen.numpy()) == (3, 6)
    assert parts(restored.weight) == [3, 3]
    tf.saved_model.save(model, tmp_path / "model")
    assert float(tf.saved_model.load(tmp_path / "model")(tf.constant(1.0))) == 10


def test_strategies_with_one_replica(strategy):
    default, one = tf.distribute.get_strategy(), tf.distribute.OneDeviceStrategy("CPU:1")
    assert int(default.run(lambda: context().all_reduce("SUM", 3))) == 3
    assert context().merge_call(lambda _: tf.distribute.in_cross_replica_context())
    weight = variable(one, 1.0)
    assert weight.device == one.run(lambda: weight + 1).device == one.extended.worker_devices[0]
    tf.distribute.experimental_set_strategy(one)
    assert tf.distribute.get_strategy() is one
    tf.distribute.experimental_set_strategy(None)
    assert tf.distribute.get_strategy() is default


def test_variable_creators_run_from_the_inside_out():
    def suffixing(suffix):
        return lambda create, **options: create(**options | {"name": options["name"] + suffix})

    with (
        tf.variable_creator_scope(suffixing("_outer")),
        tf.variable_creator_scope(suffixing("_in")),
    ):
        assert tf.Variable(1, name="v").name == "v_in_outer:0"
    assert tf.Variable(1, name="v").name == "v:0"
