"""Maps every row of the op table over a batch, with its gradients, and compares with a loop."""

import numpy as np
import pytest
from test_ops import assert_agree, every_row, makes_variables, tensors, watching, with_gradients

import tapeflow as tf
from tapeflow._core.op import REGISTRY

SIZE = 3


def draw_batch(row):
    """Returns each of the row's inputs for a batch."""
    rng = np.random.default_rng(0)
    return [np.stack([np.asarray(draw(rng)) for _ in range(SIZE)]) for draw in row.inputs]


def choices(batch):
    """Returns which inputs vary: all, those that are not integers, the first, and the last."""
    every = tuple(range(len(batch)))
    values = tuple(index for index in every if batch[index].dtype.kind not in "iu")
    return sorted({every, values, every[:1], every[-1:]} - {()})


def skip_if_stateful(row):
    if makes_variables(row):
        pytest.skip("the elements would share variables that they assign")
    with watching() as target:
        row.function(*tensors(row.arrays()))
    if "WriteFile" in target.seen:
        pytest.skip("the elements would share a file that they write")
    if any("seed2" in REGISTRY[name].schema.explicit for name in target.seen):
        pytest.skip("each element draws anew, but a loop would start from the row's seed each time")


def partly_applied(function, batch, varying):
    def of_element(element):
        inputs = tensors([array[0, ...] for array in batch])
        for index, tensor in zip(varying, element):
            inputs[index] = tensor
        return function(*inputs)

    return of_element


def looped(function, elems):
    """Returns the stacked results, or None if their shapes depend on the element."""
    results = [tf.nest.flatten(function([x[index] for x in elems])) for index in range(SIZE)]
    columns = [[np.asarray(tf.convert_to_tensor(y)) for y in column] for column in zip(*results)]
    if any(len({y.shape for y in column}) > 1 for column in columns):
        return None
    return [np.stack(column) for column in columns]


@every_row
def test_mapping_matches_a_loop(row):
    skip_if_stateful(row)
    batch = draw_batch(row)
    for varying in choices(batch):
        function = partly_applied(with_gradients(row), batch, varying)
        elems = tensors([batch[index] for index in varying])
        expected = looped(function, elems)
        if expected is None:
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.vectorized_map(function, elems, warn=False)
        else:
            assert_agree(tf.vectorized_map(function, elems, warn=False), expected, batch)


@every_row
def test_rules_need_no_known_batch_size(row, jit):
    jit("never")
    skip_if_stateful(row)
    batch = draw_batch(row)
    if not batch:
        pytest.skip("nothing to map over")
    varying = choices(batch)[0]
    function = partly_applied(with_gradients(row), batch, varying)
    elems = tensors([batch[index] for index in varying])
    try:
        expected = tf.vectorized_map(function, elems, fallback_to_while_loop=False)
    except ValueError as error:
        if "fallback_to_while_loop" not in str(error):
            raise
        pytest.skip(str(error))
    signature = [[tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in elems]]
    mapped = tf.function(lambda elems: tf.vectorized_map(function, elems), signature)
    assert_agree(mapped(elems), expected, batch)
