"""Serialized examples, from Python lists."""

import tapeflow as tf

_KINDS = {bytes: "bytes_list", float: "float_list", int: "int64_list"}


def feature(values):
    """A type stands for an empty list of that type, and None for no list at all."""
    if values is None:
        return tf.train.Feature()
    kind, values = (values, []) if isinstance(values, type) else (type(values[0]), values)
    return tf.train.Feature(**{_KINDS[kind]: {"value": values}})


def features(lists):
    return tf.train.Features(feature={key: feature(values) for key, values in lists.items()})


def example(**lists):
    return tf.train.Example(features=features(lists)).SerializeToString(deterministic=True)


def sequence_example(context, **lists):
    steps = {key: tf.train.FeatureList(feature=map(feature, x)) for key, x in lists.items()}
    made = tf.train.SequenceExample(
        context=features(context), feature_lists={"feature_list": steps}
    )
    return made.SerializeToString()
