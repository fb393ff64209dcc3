"""Builds the models in fixtures/saved. Run it only to add one: the old files must go on loading."""

import sys
from pathlib import Path

import tapeflow as tf


class Recurrence(tf.Module):
    """A loop with a branch, a TensorArray and a variable that it updates."""

    def __init__(self):
        self.decay, self.steps = tf.Variable(0.5), tf.Variable(0, trainable=False)

    @tf.function(input_signature=[tf.TensorSpec([None], name="values")])
    def __call__(self, values):
        states, state = tf.TensorArray(tf.float32, tf.size(values)), 0.0
        for index in tf.range(tf.size(values)):
            if values[index] > 0:
                state = state * self.decay + values[index]
            states = states.write(index, state)
            self.steps.assign_add(1)
        return states.stack()


class Tagger(tf.Module):
    """A table from a vocabulary file, one from tensors, and one that changes."""

    def __init__(self, vocabulary):
        Path(vocabulary).write_text("cat\ndog\n")
        lookup, index = tf.lookup, tf.lookup.TextFileIndex
        self.ids = lookup.StaticVocabularyTable(
            lookup.TextFileInitializer(
                vocabulary, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
            ),
            1,
        )
        sounds = lookup.KeyValueTensorInitializer(["cat", "dog"], ["meow", "woof"])
        self.sounds = lookup.StaticHashTable(sounds, "?")
        self.weights = lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        self.weights.insert(["dog"], [30.0])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, words):
        return {"id": self.ids[words], "sound": self.sounds[words], "weight": self.weights[words]}


if __name__ == "__main__":
    tf.saved_model.save(Recurrence(), Path(sys.argv[1], "loop"))
    tf.saved_model.save(Tagger(Path(sys.argv[1], "pets.txt")), Path(sys.argv[1], "tables"))
    Path(sys.argv[1], "pets.txt").unlink()
