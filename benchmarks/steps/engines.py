"""Each framework's own way to say the same things.

`trainer` returns a function that takes one step of Adam and gives the loss. With no weights, it
only gives the loss.
"""

import importlib

RATE, DECAYS, EPSILON = 1e-3, (0.9, 0.999), 1e-7


def adam(weight, grad, mean, square, count):
    mean = DECAYS[0] * mean + (1 - DECAYS[0]) * grad
    square = DECAYS[1] * square + (1 - DECAYS[1]) * grad * grad
    spread = (square / (1 - DECAYS[1] ** count)) ** 0.5 + EPSILON
    return weight - RATE * mean / (1 - DECAYS[0] ** count) / spread, mean, square


class Flow:
    """tapeflow or TensorFlow."""

    def __init__(self, module, mode):
        self.tf = tf = importlib.import_module(module)
        self.mode = mode
        self.sum, self.reshape, self.look_up = tf.reduce_sum, tf.reshape, tf.gather
        self.relu, self.gelu, self.softmax = tf.nn.relu, tf.nn.gelu, tf.nn.softmax
        self.tanh, self.sigmoid = tf.tanh, tf.sigmoid

    def dense(self, x, kernel, bias):
        return x @ kernel + bias

    def convolve(self, x, kernel, bias):
        return self.tf.nn.bias_add(self.tf.nn.conv2d(x, kernel, 1, "SAME"), bias)

    def pool(self, x):
        return self.tf.nn.max_pool2d(x, 2, 2, "VALID")

    def normalise(self, x, scale, offset):
        mean, variance = self.tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * self.tf.math.rsqrt(variance + 1e-5) * scale + offset

    def attend(self, q, k, v):
        scores = self.tf.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
        return self.tf.einsum("bhqk,bkhd->bqhd", self.softmax(scores), v)

    def cross_entropy(self, logits, labels):
        losses = self.tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        return self.tf.reduce_mean(losses)

    def slope(self, function, x):
        with self.tf.GradientTape() as tape:
            tape.watch(x)
            total = self.sum(function(x))
        return tape.gradient(total, x)

    def trainer(self, loss, arrays, inputs):
        tf = self.tf
        state = [[tf.Variable(x) for x in (array, 0 * array, 0 * array)] for array in arrays]
        weights, count = [slots[0] for slots in state], tf.Variable(0.0)

        def step(*inputs):
            if not weights:
                return loss(weights, *inputs)
            with tf.GradientTape() as tape:
                value = loss(weights, *inputs)
            count.assign_add(1.0)
            for slots, grad in zip(state, tape.gradient(value, weights)):
                moved = adam(slots[0], tf.convert_to_tensor(grad), *slots[1:], count)
                for slot, new in zip(slots, moved):
                    slot.assign(new)
            return value

        if self.mode != "eager":
            step = tf.function(step, autograph=False, jit_compile=self.mode == "compiled")
        inputs = list(map(tf.constant, inputs))
        return lambda: float(step(*inputs))


class Torch:
    def __init__(self, module, mode):
        self.torch = torch = importlib.import_module(module)
        self.nn, self.is_eager = torch.nn.functional, mode == "eager"
        self.sum, self.reshape, self.relu = torch.sum, torch.reshape, torch.relu
        self.gelu, self.cross_entropy = self.nn.gelu, self.nn.cross_entropy
        self.tanh, self.sigmoid = torch.tanh, torch.sigmoid

    def softmax(self, x):
        return self.torch.softmax(x, -1)

    def look_up(self, table, rows):
        return self.nn.embedding(rows, table)

    def dense(self, x, kernel, bias):
        return self.nn.linear(x, kernel.T, bias)

    def convolve(self, x, kernel, bias):
        x, kernel = x.movedim(-1, 1), kernel.permute(3, 2, 0, 1)
        return self.nn.conv2d(x, kernel, bias, padding=1).movedim(1, -1)

    def pool(self, x):
        return self.nn.max_pool2d(x.movedim(-1, 1), 2).movedim(1, -1)

    def normalise(self, x, scale, offset):
        return self.nn.layer_norm(x, x.shape[-1:], scale, offset)

    def attend(self, *heads):
        return self.nn.scaled_dot_product_attention(*(x.movedim(2, 1) for x in heads)).movedim(1, 2)

    def slope(self, function, x):
        if not self.is_eager:
            return self.torch.func.grad(lambda x: function(x).sum())(x)
        x = x if x.requires_grad else x.detach().requires_grad_()
        return self.torch.autograd.grad(function(x).sum(), x, create_graph=True)[0]

    def trainer(self, loss, arrays, inputs):
        torch = self.torch
        loss = loss if self.is_eager else torch.compile(loss)
        weights = [torch.tensor(array, requires_grad=True) for array in arrays]
        inputs = list(map(torch.tensor, inputs))
        optimizer = weights and torch.optim.Adam(weights, RATE, DECAYS, EPSILON, fused=True)

        def step():
            value = loss(weights, *inputs)
            if weights:
                value.backward()
                optimizer.step()
                optimizer.zero_grad()
            return value.item()

        return step


class Jax:
    def __init__(self, module, mode):
        assert mode == "compiled"
        self.jax = jax = importlib.import_module(module)
        self.sum, self.reshape = jax.numpy.sum, jax.numpy.reshape
        self.relu, self.softmax = jax.nn.relu, jax.nn.softmax
        self.tanh, self.sigmoid = jax.numpy.tanh, jax.nn.sigmoid
        self.attend = jax.nn.dot_product_attention

    dense = Flow.dense

    def gelu(self, x):
        return self.jax.nn.gelu(x, False)

    def look_up(self, table, rows):
        return table[rows]

    def convolve(self, x, kernel, bias):
        axes = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}
        return self.jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", **axes) + bias

    def pool(self, x):
        lax, square = self.jax.lax, (1, 2, 2, 1)
        return lax.reduce_window(x, -float("inf"), lax.max, square, square, "VALID")

    def normalise(self, x, scale, offset):
        return self.jax.nn.standardize(x) * scale + offset

    def cross_entropy(self, logits, labels):
        chosen = self.jax.numpy.take_along_axis(self.jax.nn.log_softmax(logits), labels[:, None], 1)
        return -chosen.mean()

    def slope(self, function, x):
        return self.jax.grad(lambda x: function(x).sum())(x)

    def trainer(self, loss, arrays, inputs):
        jax = self.jax

        def update(state, count, *inputs):
            value, grads = jax.value_and_grad(loss)([slots[0] for slots in state], *inputs)
            state = [adam(w, grad, *rest, count + 1) for (w, *rest), grad in zip(state, grads)]
            return state, count + 1, value

        update, inputs = jax.jit(update, donate_argnums=0), jax.device_put(inputs)
        carried = jax.device_put([[(x, 0 * x, 0 * x) for x in arrays], jax.numpy.zeros(())])

        def step():
            *carried[:], value = update(*carried, *inputs)
            return float(value)

        return step


FRAMEWORKS = {"tapeflow": Flow, "tensorflow": Flow, "torch": Torch, "jax": Jax}
