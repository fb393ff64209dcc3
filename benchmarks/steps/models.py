"""The timed work. Each model is a loss, its weights and its inputs."""

import numpy as np

rng = np.random.default_rng(0)


def noise(*shape):
    return rng.standard_normal(shape, "float32")


def layer(*shape):
    """Returns a kernel and a bias."""
    return [noise(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5), np.zeros(shape[-1], "float32")]


def norm(width):
    return [np.ones(width, "float32"), np.zeros(width, "float32")]


def small_ops(ops):
    """120 ops on 24 numbers, and their gradient."""

    def chain(x):
        for _ in range(30):
            x = 0.5 * x + ops.tanh(x) * x
        return x

    return lambda _, x: ops.sum(ops.slope(chain, x) + x), [], [noise(24) / 4]


def elementwise(ops):
    """Layer normalisation, GELU, softmax and a sum over 3 million numbers."""

    def total(_, x, scale, offset):
        return ops.sum(ops.softmax(ops.gelu(ops.normalise(x, scale, offset))) * x)

    return total, [], [noise(4000, 768), *norm(768)]


def mlp(ops):
    """A 600-400-200-20 classifier on 200 rows."""

    def loss(w, x, labels):
        hidden = ops.relu(ops.dense(ops.relu(ops.dense(x, *w[:2])), *w[2:4]))
        return ops.cross_entropy(ops.dense(hidden, *w[4:]), labels)

    weights = layer(600, 400) + layer(400, 200) + layer(200, 20)
    return loss, weights, [noise(200, 600), rng.integers(20, size=200)]


def cnn(ops):
    """Three pooled convolutions and a dense layer, on 48 colour images of 32 by 32."""

    def loss(w, x, labels):
        for start in 0, 2, 4:
            x = ops.pool(ops.relu(ops.convolve(x, *w[start : start + 2])))
        return ops.cross_entropy(ops.dense(ops.reshape(x, (48, -1)), *w[6:]), labels)

    weights = layer(3, 3, 3, 32) + layer(3, 3, 32, 64) + layer(3, 3, 64, 96) + layer(16 * 96, 10)
    return loss, weights, [noise(48, 32, 32, 3), rng.integers(10, size=48)]


def transformer(ops):
    """Two encoder blocks, 192 wide with 4 heads, on 8 sequences of 96 tokens."""
    batch, length, width, words = 8, 96, 192, 500

    def block(x, w):
        y = ops.normalise(x, *w[:2])
        heads = [ops.reshape(y @ kernel, (batch, length, 4, -1)) for kernel in w[2:5]]
        x = x + ops.dense(ops.reshape(ops.attend(*heads), (batch, length, width)), *w[5:7])
        return x + ops.dense(ops.gelu(ops.dense(ops.normalise(x, *w[7:9]), *w[9:11])), *w[11:])

    def loss(w, tokens, labels):
        x = block(block(ops.look_up(w[0], tokens), w[3:16]), w[16:])
        return ops.cross_entropy(ops.reshape(ops.dense(x, *w[1:3]), (-1, words)), labels)

    weights = [noise(words, width), *layer(width, words)]
    for _ in range(2):
        weights += norm(width) + [layer(width, width)[0] for _ in "qkv"] + layer(width, width)
        weights += norm(width) + layer(width, 4 * width) + layer(4 * width, width)
    tokens, labels = rng.integers(words, size=(2, batch, length))
    return loss, weights, [tokens, labels.ravel()]


def recurrent(ops):
    """A gated cell, 96 wide, unrolled over 20 steps of 40 sequences."""

    def loss(w, xs, state, labels):
        for time in range(20):
            x = xs[time]
            gate = ops.sigmoid(ops.dense(x, *w[:2]) + state @ w[2])
            state = state + gate * (ops.tanh(ops.dense(x, *w[3:5]) + state @ w[5]) - state)
        return ops.cross_entropy(ops.dense(state, *w[6:]), labels)

    weights = [*layer(48, 96), layer(96, 96)[0], *layer(48, 96), layer(96, 96)[0], *layer(96, 10)]
    return loss, weights, [noise(20, 40, 48), 0 * noise(40, 96), rng.integers(10, size=40)]


def second_order(ops):
    """A network that learns u'' = -u at 300 points, which takes a third derivative."""

    def loss(w, x):
        def u(x):
            return ops.tanh(ops.dense(ops.tanh(ops.dense(x, *w[:2])), *w[2:4])) @ w[4]

        error = ops.slope(lambda x: ops.slope(u, x), x) + u(x)
        return ops.sum(error * error) / 300

    return loss, [*layer(1, 48), *layer(48, 48), layer(48, 1)[0]], [noise(300, 1)]


MODELS = {
    model.__name__: model
    for model in (small_ops, elementwise, mlp, cnn, transformer, recurrent, second_order)
}
