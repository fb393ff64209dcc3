"""What each rank of test_ranks.py runs: `python rank_programs.py NAME`."""

import functools
import json
import os
import signal
import sys
import time

import numpy as np

import tapeflow as tf

if sys.argv[1] == "never_join" and os.environ["PMI_RANK"] == "1":
    sys.exit()

options = tf.distribute.experimental.CommunicationOptions(bytes_per_pack=40, timeout_seconds=60)
strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
rank = strategy.cluster_resolver.task_id or 0
context = tf.distribute.get_replica_context


def trainer(interruption=None):
    generator = np.random.default_rng(0)
    tokens, targets = generator.integers(6, size=17), generator.normal(size=(17, 4))
    dataset = tf.data.Dataset.from_tensor_slices((tokens, targets)).batch(8)
    with strategy.scope():  # only the first rank's initial values count
        table = tf.Variable(generator.normal(size=(6, 3)) + rank)
        kernel = tf.Variable(generator.normal(size=(3, 4)) - rank)
        bias = tf.Variable(np.zeros(4))
        seen = tf.Variable(
            0,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
    weights = [table, kernel, bias]

    def replica_step(tokens, targets):
        with tf.GradientTape() as tape:
            errors = tf.tanh(tf.gather(table, tokens)) @ kernel + bias - targets
            loss = tf.nn.compute_average_loss(tf.reduce_sum(errors**2, 1), global_batch_size=8)
        if interruption:
            tf.py_function(interruption, [], [])
        for weight, grad in zip(weights, context().all_reduce("SUM", tape.gradient(loss, weights))):
            weight.assign_sub(0.1 * tf.convert_to_tensor(grad))
        seen.assign_add(tf.size(tokens))
        return loss

    @tf.function(jit_compile=interruption is None, reduce_retracing=True)
    def step(batch):
        return strategy.reduce("SUM", strategy.run(replica_step, batch), None)

    batches = strategy.experimental_distribute_dataset(dataset)
    losses = [float(step(batch)) for _ in range(3) for batch in batches]
    return losses + [x for weight in [*weights, seen] for x in weight.numpy().ravel().tolist()]


def train():
    with open(f"{sys.argv[2]}{rank}.json", "w") as file:
        json.dump(trainer(), file)


def collectives():
    same = np.testing.assert_array_equal
    assert (
        strategy.num_replicas_in_sync
        == strategy.cluster_resolver.cluster_spec().num_tasks("worker")
        == 2
    )
    for dtype in tf.bfloat16, tf.float16, tf.int8, tf.int64, tf.complex64:
        total = strategy.reduce("SUM", tf.cast(tf.range(30) + rank, dtype), None)
        assert total.dtype == dtype
        same(total, np.arange(30) * 2 + 1)
    same(strategy.reduce("MEAN", tf.fill([1 + 2 * rank], 4.0 * rank), 0), 3)
    same(strategy.reduce("MEAN", 4.0 * rank, 0), 2)
    same(strategy.gather(tf.fill([2, 1 + rank], rank), 1), [[0, 1, 1]] * 2)
    same(
        strategy.gather(tf.constant(["", "ab\0"][: 2 * rank], tf.string), 0),
        np.array([b"", b"ab\0"], object),
    )

    mixed = [tf.ones([2, 3]), tf.constant(rank), tf.ones([0]), tf.constant([rank + 0.5])]
    add = functools.partial(strategy.reduce, "SUM", mixed, None)
    totals = tf.function(add)() if rank else add()
    assert [x.numpy().tolist() for x in totals] == [[[2] * 3] * 2, 1, [], [2]]

    with strategy.scope():
        word = tf.Variable(f"from {rank}")
        mean = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)
        first = tf.Variable([0, 0], aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)
    strategy.run(lambda: mean.assign_add(2.0 + 2 * rank))
    strategy.run(lambda: first.assign([5 + rank, 0]).scatter_nd_add([[1 - rank]], [1]))
    assert (word.numpy(), mean.numpy(), first.numpy().tolist()) == (b"from 0", 3, [5, 1])

    @tf.function
    def coupled(x):
        return x * context().all_reduce("SUM", x) + tf.reduce_sum(context().all_gather(x, 0))

    x = tf.constant([1.0 + rank])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = strategy.run(coupled, (x,))
    same(tape.gradient(y, x), [8])

    def everything(dataset):
        return [strategy.gather(batch, 0).numpy().tolist() for batch in dataset]

    shuffled = tf.data.Dataset.range(50).shuffle(50).batch(7)
    found = everything(strategy.experimental_distribute_dataset(shuffled))
    same(np.sort(np.concatenate(found)), np.arange(50))
    unsharded = tf.data.Options()
    unsharded.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    whole = tf.data.Dataset.range(4).batch(4).with_options(unsharded)
    assert everything(strategy.experimental_distribute_dataset(whole)) == [
        [0, 1, 0, 1],
        [2, 3, 2, 3],
    ]
    uneven = strategy.distribute_datasets_from_function(
        lambda own: tf.data.Dataset.range(3 * own.input_pipeline_id).batch(2)
    )
    assert everything(uneven) == [[0, 1], [2]]


def in_mid_step(action):
    steps = iter(range(100))
    trainer(lambda: action() if next(steps) == 2 and rank == 1 else None)


def die():
    in_mid_step(lambda: os.kill(os.getpid(), signal.SIGKILL))


def stall():
    time.sleep(60 * rank)
    hurried = tf.distribute.experimental.CommunicationOptions(timeout_seconds=0.6)
    strategy.run(lambda: context().all_reduce("SUM", 1.0, hurried))


def throw():
    in_mid_step(lambda: {}["the cause"])


def leave():
    if rank == 0:
        trainer()


def never_join():
    trainer()


def differ_in_size():
    strategy.reduce("SUM", tf.ones([2 + rank]), None)


def differ_in_dtype():
    try:
        strategy.reduce("SUM", tf.ones([2], [tf.float32, tf.int32][rank]), None)
    except tf.errors.InvalidArgumentError:
        return  # which does not save the job


def differ_in_kind():
    strategy.gather(tf.ones([2]), 0) if rank else strategy.reduce("MEAN", tf.ones([2]), None)


globals()[sys.argv[1]]()
