"""Rows for the optimizers' ops, with the values that TensorFlow gives after one step."""

import numpy as np
from op_table import Row, given

import tapeflow as tf
from tapeflow import raw_ops as raw

SETTINGS = {
    "lr": 0.1,
    "alpha": 0.1,
    "l1": 0.05,
    "l2": 0.2,
    "l2_shrinkage": 0.3,
    "lr_power": -0.5,
    "rho": 0.8,
    "momentum": 0.7,
    "epsilon": 0.01,
    "sign_decay": 0.5,
    "logbase": 0.7,
    "beta": 0.6,
    "beta1": 0.9,
    "beta2": 0.95,
    "beta1_power": 0.81,
    "beta2_power": 0.9,
    "global_step": 3,
    "indices": [0],
}
# The variable, and then its slots.
AFTER = {
    "AdaMax": [0.6601603346, 0.975, 1.5],
    "Adadelta": [1.1525468713, 1.45, 1.6654109589],
    "Adagrad": [1.0801783726, 3.5],
    "AdagradDA": [0.0050087862, -0.25, 3.75],
    "AdagradV2": [1.0797520798, 3.5],
    "Adam": [0.8701759923, 0.975, 1.5375],
    "AdamWithAmsgrad": [0.878252128, 0.975, 1.5375, 1.75],
    "AddSign": [0.94, 0.15],
    "CenteredRMSProp": [-0.1407516066, 0.7, 3.65, 1.1407516066],
    "Ftrl": [0.3913457586, 3.5, -7.5279470464],
    "FtrlV2": [0.3599457696, 3.5, -6.9279470464],
    "GradientDescent": [1.15],
    "KerasMomentum": [2.025, 1.025],
    "Momentum": [1.0625, -0.625],
    "PowerSign": [1.1057032135, 0.15],
    "ProximalAdagrad": [1.06610858, 3.5],
    "ProximalGradientDescent": [1.1225490196],
    "RMSProp": [0.028406256, 3.65, 0.971593744],
}


def steps(kind):
    names = [name for name in AFTER if hasattr(raw, kind + name)]

    def step(op, grad):
        inputs = op.definition.inputs
        slots = [arg.name for arg in inputs if arg.dtype == tf.resource]
        starts = {name: [4 if name == "ms" else 1 + i / 4] for i, name in enumerate(slots)}
        variables = {name: tf.Variable(start, dtype=grad.dtype) for name, start in starts.items()}
        values = SETTINGS | {name: variable.handle for name, variable in variables.items()}
        op(**{arg.name: values.get(arg.name, grad) for arg in inputs})
        return tf.concat(list(variables.values()), 0)

    return Row(
        kind,
        lambda grad: [step(getattr(raw, kind + name), grad) for name in names],
        lambda grad: [np.array(AFTER[name]) for name in names],
        [given([-1.5])],
        derivatives=0,
    )


ROWS = [steps("ResourceApply"), steps("ResourceSparseApply")]
