"""Trains the network of train_images.py on several replicas, each with its part of every batch.

mpiexec -n 2 tapeflow run train_distributed.py    # a replica in each process
tapeflow run train_distributed.py --cpus 2        # or on each of two logical CPUs
"""

import argparse

import tensorflow as tf
from train_images import BATCH_SIZE, DIGITS, Adam, Network, accuracy, read_data


def choose_strategy(cpus):
    if cpus is None:
        return tf.distribute.MultiWorkerMirroredStrategy()
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * cpus)
    return tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(cpus)])


def training_step(strategy, network, batch_size, total_steps):
    """Returns a function that learns from a distributed batch of `batch_size` examples in all."""
    weights = network.trainable_variables
    with strategy.scope():
        optimizer = Adam(weights, total_steps)

    def replica_step(images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, network(images))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=batch_size)
        # One call sends everything in one message. All replicas then make the same update.
        own = loss, tape.gradient(loss, weights)
        loss, gradients = tf.distribute.get_replica_context().all_reduce("SUM", own)
        optimizer.apply(gradients)
        return loss

    @tf.function
    def step(images, labels):
        loss = strategy.run(replica_step, (images, labels))
        return strategy.experimental_local_results(loss)[0]

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpus", type=int, metavar="N", help="use logical CPUs, not MPI's ranks")
    parser.add_argument("--epochs", type=int, default=20, metavar="N", help="default: 20")
    options = parser.parse_args()
    if options.epochs < 1 or (options.cpus is not None and options.cpus < 1):
        parser.error("--epochs and --cpus must be at least 1")
    strategy = choose_strategy(options.cpus)
    is_chief = strategy.extended.should_save_summary

    (images, labels), testing = read_data(DIGITS)
    tf.random.set_seed(0)
    dataset = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(len(images))
    dataset = dataset.batch(BATCH_SIZE, drop_remainder=True)
    with strategy.scope():
        network = Network(*images.shape[1:3], int(labels.max()) + 1, int(images.max()))
    step = training_step(strategy, network, BATCH_SIZE, options.epochs * len(dataset))

    batches = strategy.experimental_distribute_dataset(dataset)
    for epoch in range(1, options.epochs + 1):
        losses = [float(step(*batch)) for batch in batches]
        if is_chief:
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
    if is_chief:
        replicas = strategy.num_replicas_in_sync
        print(f"{replicas} replicas, test accuracy {accuracy(network, *testing):.3f}")


if __name__ == "__main__":
    main()
