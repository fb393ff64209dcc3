"""Writes the small models in tests/fixtures/from_tensorflow. Run it there, with real TensorFlow."""

import os
from pathlib import Path

import tensorflow as tf

v1 = tf.compat.v1


class Objects(tf.Module):
    def __init__(self):
        self.scale = tf.Variable([1.0, 2.0], name="scale")
        self.nested = {"items": [tf.Variable(3), None, (tf.Variable(4),)]}
        words = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        self.words = tf.lookup.StaticHashTable(words, -1)
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.counts.insert(["b"], tf.constant([7], tf.int64))

    @tf.function
    def __call__(self, x, training=False):
        return x * self.scale + (1.0 if training else 0.0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def look_up(self, keys):
        return {"word": self.words.lookup(keys), "count": self.counts.lookup(keys)}

    @tf.function(input_signature=[tf.TensorSpec([2]), tf.TensorSpec([], tf.int32)])
    def repeat(self, x, n):
        for i in tf.range(n):
            x = tf.switch_case(i, [lambda x=x: x + 1, lambda x=x: x * self.scale])
        return x

    @tf.function(input_signature=[tf.TensorSpec([])])
    def steep(self, x):
        square = tf.custom_gradient(lambda x: (x * x, lambda grad: 10 * grad * x))
        return square(x + 1)

    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.int32)])
    def doubled(self, rows):
        return rows * 2

    @tf.function(input_signature=[tf.TensorSpec([])])
    def calls_python(self, x):
        return tf.py_function(abs, [x], tf.float32)


def write_objects():
    Path("words.txt").write_text("a\nb\n")
    model = Objects()
    model(tf.ones([2]))
    model(tf.ones([2]), training=True)
    signatures = {"serving_default": model.repeat, "look_up": model.look_up}
    tf.saved_model.save(model, "objects", signatures)
    os.remove("words.txt")


def write_graph():
    """Nested loops and conditions of Switches and Merges, with their gradient."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x, n = v1.placeholder(tf.float32, [None], "x"), v1.placeholder(tf.int32, [], "n")
        w = v1.get_variable("w", initializer=0.5, use_resource=False)

        def step(i, y):
            y = tf.cond(i % 2 > 0, lambda: tf.sin(y * w), lambda: y + w)
            return i + 1, tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z * y), (0, y))[1]

        y = tf.while_loop(lambda i, _: i < n, step, (0, x))[1]
        y = tf.cond(n > 2, lambda: tf.scan(lambda a, b: a * b, y), lambda: y * y)
        outputs = {"y": y, **dict(zip(["dx", "dw"], tf.gradients(y, [x, w])))}
        session.run(w.initializer)
        v1.saved_model.simple_save(session, "graph", {"x": x, "n": n}, outputs)


if __name__ == "__main__":
    write_objects()
    write_graph()
