"""Rows for the ops that exported graphs hold, which are other spellings of ours."""

import numpy as np
from op_table import Row, booleans, given, integers, normal, uniform

import tapeflow as tf
from tapeflow import raw_ops as raw

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
POOL = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
ITEMS = {"element_dtype": tf.float64}
MFCC = [4.91474, -1.21914]  # from TensorFlow


def single(*shape):
    return normal(*shape, dtype="float32")


def like(name, function, reference, inputs, derivatives=0):
    """Returns a row for ops that must equal a function which has rows of its own."""

    def expected(*arrays):
        results = reference(*map(tf.constant, arrays))
        return [np.asarray(tf.convert_to_tensor(y)) for y in tf.nest.flatten(results)]

    return Row(name, function, expected, inputs, derivatives, float32=False)


def gradients(function, grad, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    return tape.gradient(result, inputs, grad)


def identities(x):
    x = raw.DeepCopy(x=raw.GuaranteeConst(input=raw.Snapshot(input=x)))
    return raw.PreventGradient(input=raw.CheckNumericsV2(tensor=x, message="x"))


def arithmetic(x, y):
    return [
        raw.Div(x=x, y=y),
        raw.Inv(x=y),
        raw.InvGrad(y=y, dy=x),
        raw.AccumulateNV2(inputs=[x, y], shape=[3]),
        raw.ClipByValue(t=x, clip_value_min=-y[0], clip_value_max=y),
        raw.LinSpace(start=x[0], stop=y[0], num=4),
        raw.ApproximateEqual(x=x, y=y, tolerance=1.0),
        raw.NthElement(input=x, n=1),
        raw.TopK(input=x, k=1).values,
    ]


def arithmetic_in_numpy(x, y):
    rest = np.clip(x, -y[0], y), np.linspace(x[0], y[0], 4), abs(x - y) < 1, np.median(x), [max(x)]
    return x / y, 1 / y, -x * y * y, x + y, *map(np.asarray, rest)


def segments(x):
    ids = {"data": x, "segment_ids": [0, 0, 1], "num_segments": 2}
    return [getattr(raw, f"Segment{how}V2")(**ids) for how in ("Sum", "Prod", "Max", "Min")]


def joins(x, y):
    return [
        raw.Concat(concat_dim=0, values=[x, y]),
        raw.ParallelConcat(values=[x[:1], y[:1]], shape=[2, 3]),
        raw.ParallelDynamicStitch(indices=[[2, 1], [0]], data=[x, y]),
        raw.Gather(params=x, indices=[1]),
        raw.Reverse(tensor=x, dims=[False, True]),
        raw.ConcatOffset(concat_dim=0, shape=raw.ShapeN(input=[x, y])),
        raw.Empty(shape=[2], dtype=x.dtype, init=True),
    ]


def joins_in_numpy(x, y):
    joined = np.vstack([x, y])
    offsets = np.array([0, 0]), np.array([2, 0])
    return joined, joined[::2], joined[::-1], x[1:], x[:, ::-1], offsets, np.zeros(2)


def updates(x, v):
    return [
        raw.InplaceAdd(x=x, i=[1], v=v),
        raw.ScatterNdNonAliasingAdd(input=x, indices=[[1]], updates=v),
        raw.InplaceSub(x=x, i=[1], v=v),
        raw.InplaceUpdate(x=x, i=[1], v=v),
        raw.TensorStridedSliceUpdate(input=x, begin=[1], end=[2], strides=[1], value=v),
    ]


def diagonals(x):
    band = {"k": [-1, 1], "padding_value": 0}
    packed = raw.MatrixDiagPartV2(input=x, **band)
    return [
        packed[0],
        raw.MatrixDiagV2(diagonal=packed, num_rows=-1, num_cols=-1, **band),
        raw.MatrixSetDiagV2(input=x * 0, diagonal=packed, k=[-1, 1]),
        raw.MatrixDiag(diagonal=raw.MatrixDiagPart(input=x)),
        raw.MatrixSetDiag(input=x * 0, diagonal=x[0]),
    ]


def diagonals_in_numpy(x):
    band = np.triu(np.tril(x, 1), -1)
    return np.append(x.diagonal(1), 0), band, band, np.diag(x.diagonal()), np.diag(x[0])


def batch_norms(x, scale, offset):
    given = {"x": x, "scale": scale, "offset": offset, "mean": offset, "variance": scale**2}
    return [
        raw.FusedBatchNorm(**given, exponential_avg_factor=0.25)[:3],
        raw.FusedBatchNormV2(**given, is_training=False).y,
        raw.FusedBatchNormV3(**given | {"x": tf.transpose(x, [0, 3, 1, 2])}, data_format="NCHW").y,
        raw.BatchNormWithGlobalNormalization(
            t=x,
            m=offset,
            v=scale**2,
            beta=offset,
            gamma=scale,
            variance_epsilon=1e-4,
            scale_after_normalization=True,
        ),
    ]


def batch_norms_in_numpy(x, scale, offset):
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    trained = (x - mean) / np.sqrt(variance + 1e-4) * scale + offset
    frozen = (x - offset) / np.sqrt(scale**2 + 1e-4) * scale + offset
    running = 0.75 * offset + mean / 4, 0.75 * scale**2 + x.var((0, 1, 2), ddof=1) / 4
    return trained, *running, frozen, trained.transpose(0, 3, 1, 2), frozen


def batch_norm_gradients(grad, x, scale):
    mean, variance = tf.nn.moments(x, [0, 1, 2])
    given = {"y_backprop": grad, "x": x, "scale": scale}
    given |= {"reserve_space_1": mean, "reserve_space_2": variance}
    third = raw.FusedBatchNormGradV3(**given, reserve_space_3=0.0)
    return raw.FusedBatchNormGrad(**given)[:3], raw.FusedBatchNormGradV2(**given)[:3], third[:3]


def normalized(x, scale, offset):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), offset, scale, 1e-4)


def activations(x, y):
    return [
        raw.BiasAddV1(value=x, bias=raw.BiasAddGrad(out_backprop=y)),
        raw.SoftplusGrad(gradients=y, features=x),
        raw.SoftsignGrad(gradients=y, features=x),
        raw.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.nn.softmax(y)),
    ]


def activations_in_numpy(x, y):
    p, q = (np.exp(v) / np.exp(v).sum(1, keepdims=True) for v in (x, y))
    return x + y.sum(0), y / (1 + np.exp(-x)), y / (1 + abs(x)) ** 2, -(q * np.log(p)).sum(1), p - q


def max_pools(x):
    pooled, argmax = raw.MaxPoolV2(input=x, **POOL), raw.MaxPoolWithArgmax(input=x, **POOL).argmax
    return [
        raw.MaxPoolGradV2(orig_input=x, orig_output=pooled, grad=pooled, **POOL),
        raw.MaxPoolGradWithArgmax(input=x, grad=pooled, argmax=argmax, **POOL),
        raw.MaxPoolGradGradV2(orig_input=x, orig_output=pooled, grad=x, **POOL),
    ]


def max_pools_in_numpy(x):
    best = x.max((1, 2), keepdims=True)
    return x * (x == best), x * (x == best), best


def fractional_gradients(x):
    y, rows, columns = raw.FractionalMaxPool(value=x, pooling_ratio=[1, 2, 2, 1])
    cells = {"out_backprop": y, "row_pooling_sequence": rows, "col_pooling_sequence": columns}
    return [
        raw.FractionalMaxPoolGrad(orig_input=x, orig_output=y, **cells),
        raw.FractionalAvgPoolGrad(orig_input_tensor_shape=tf.shape(x, tf.int64), **cells),
    ]


def dilations(x, w):
    given = {"input": x, "filter": tf.ensure_shape(w, [2, 2, 1]), "rates": [1] * 4, **SAME}
    backward = raw.Dilation2DBackpropInput, raw.Dilation2DBackpropFilter
    return raw.Dilation2D(**given), [op(**given, out_backprop=x) for op in backward]


def dilated(x, w):
    return tf.nn.dilation2d(x, w, [1] * 4, "SAME", "NHWC", [1] * 4)


def convolutions(x, w):
    flat = {"input": x, "filter": w, **SAME}
    deep = {"input": x[None], "filter": w[None], "strides": [1] * 5, "padding": "SAME"}
    mirror = {"paddings": [[0, 0]] * 4, "mode": "REFLECT"}
    return [
        raw.Conv(**flat),
        raw.FusedPadConv2D(**flat, **mirror),
        raw.FusedResizeAndPadConv2D(**flat, **mirror, size=[3, 3]),
        raw.Conv2DBackpropInputV2(**flat, out_backprop=x),
        raw.Conv2DBackpropFilterV2(**flat, out_backprop=x),
        raw.Conv3DBackpropInput(**deep, out_backprop=x[None])[0],
        raw.Conv3DBackpropFilter(**deep, out_backprop=x[None])[0],
    ]


def convolved(x, w):
    return tf.nn.conv2d(x, w, 1, "SAME")


def cells(x, h, w):
    weights = {"w": w, "wci": h[0], "wcf": h[0], "wco": h[0], "b": w[0]}
    given = {"cs_prev": h, "h_prev": h, "cell_clip": 0.0, **weights}
    gru = {"w_ru": w[:, :4], "w_c": w[:, 4:6], "b_ru": w[0, :4], "b_c": w[0, 4:6]}
    return [
        raw.LSTMBlockCell(x=x[0], **given).h,
        raw.BlockLSTM(seq_len_max=2, x=x, **given).h,
        raw.BlockLSTMV2(seq_len_max=1, x=x, **given).h,
        raw.GRUBlockCell(x=x[0], h_prev=h, **gru).h,
    ]


def cells_in_numpy(x, h, w):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def step(x, state, h, order=(0, 1, 2, 3), bias=1):
        i, c, f, o = np.array(np.split(np.hstack([x, h]) @ w + w[0], 4, 1))[list(order)]
        state = sigmoid(i) * np.tanh(c) + sigmoid(f + bias) * state
        return state, sigmoid(o) * np.tanh(state)

    first, newer = step(x[0], h, h), step(x[0], h, h, (0, 2, 1, 3), 0)[1]
    r, u = np.split(sigmoid(np.hstack([x[0], h]) @ w[:, :4] + w[0, :4]), 2, 1)
    gru = u * h + (1 - u) * np.tanh(np.hstack([x[0], r * h]) @ w[:, 4:6] + w[0, 4:6])
    return first[1], np.stack([first[1], step(x[1], *first)[1]]), np.stack([newer, h * 0]), gru


def colours(x):
    return [
        raw.HSVToRGB(images=raw.RGBToHSV(images=x)),
        raw.AdjustHue(images=x, delta=1.25),
        raw.AdjustSaturation(images=x, scale=0.5),
        raw.AdjustContrastv2(images=x, contrast_factor=2.0),
    ]


def colours_by_functions(x):
    image = tf.image
    return (
        x,
        image.adjust_hue(x, 0.25),
        image.adjust_saturation(x, 0.5),
        image.adjust_contrast(x, 2),
    )


def boxes(image, corners):
    crop = {"grads": image, "boxes": corners[:1], "box_ind": [0]}
    return [
        raw.NonMaxSuppression(boxes=corners, scores=corners[:, 0], max_output_size=1),
        raw.DrawBoundingBoxes(images=image, boxes=corners[None]),
        raw.CropAndResizeGradImage(**crop, image_size=tf.shape(image), T=tf.float32),
        raw.CropAndResizeGradBoxes(**crop, image=image),
    ]


def boxes_by_functions(image, corners):
    return [
        tf.image.non_max_suppression(corners, corners[:, 0], 1),
        tf.image.draw_bounding_boxes(image, corners[None], tf.zeros([0, 4])),
        gradients(
            lambda x, at: tf.image.crop_and_resize(x, at, [0], [3, 3]), image, image, corners[:1]
        ),
    ]


def shifts(x):
    given = {"images": x, "transforms": [[1, 0, -1, 0, 1, 0, 0, 0]], "output_shape": [2, 3]}
    warp = raw.ImageProjectiveTransformV3
    return [
        raw.ImageProjectiveTransformV2(**given, interpolation="BILINEAR"),
        warp(**given, interpolation="NEAREST", fill_value=7.0),
        warp(**given, interpolation="NEAREST", fill_value=7.0, fill_mode="WRAP"),
        warp(**given, interpolation="BILINEAR", fill_value=7.0, fill_mode="REFLECT"),
    ]


def shifts_in_numpy(x):
    edges = x[:, :, :1] * 0, x[:, :, :1] * 0 + 7, x[:, :, 2:], x[:, :, :1]
    return [np.concatenate([edge, x[:, :, :2]], 2) for edge in edges]


def fake_quantized(x):
    quantization, ends = tf.quantization, ([-1.0] * 3, [2.0] * 3)
    return [
        quantization.fake_quant_with_min_max_args(x, -1, 2, 4),
        quantization.fake_quant_with_min_max_vars(x, -1, 2, 4),
        quantization.fake_quant_with_min_max_vars_per_channel(x, *ends, 4),
        quantization.fake_quant_with_min_max_args_gradient(x, x, -1, 2, 4),
        quantization.fake_quant_with_min_max_vars_gradient(x, x, -1, 2, 4),
        quantization.fake_quant_with_min_max_vars_per_channel_gradient(x, x, *ends, 4),
    ]


def fake_quantized_in_numpy(x):
    inside, below, above = x * (x >= -1) * (x <= 2), x * (x < -1), x * (x > 2)
    sums = [[inside, below.sum(axis), above.sum(axis)] for axis in (None, 0)]
    return [np.round(x.clip(-1, 2) * 5) / 5] * 3, inside, sums


def quantized(x):
    ends, given = {"input_min": -2.0, "input_max": 1.0}, {"num_bits": 4, "range_given": True}
    versions = [getattr(raw, f"QuantizeAndDequantize{v}") for v in ("", "V2", "V3", "V4")]
    grads = raw.QuantizeAndDequantizeV4Grad(gradients=x, input=x, **ends)
    return [op(input=x, **ends, **given) for op in versions], grads[0]


def seeded(seed):
    given = {"shape": [3], "seed": seed}
    return [
        raw.StatelessRandomUniform(**given),
        raw.StatelessRandomNormal(**given),
        raw.StatelessTruncatedNormal(**given),
        raw.StatelessRandomUniformInt(**given, minval=0, maxval=9),
        raw.StatelessRandomUniformFullInt(**given, dtype=tf.int32),
        raw.StatelessRandomGammaV2(**given, alpha=2.0),
    ]


def seeded_by_functions(seed):
    random = tf.random
    floats = random.stateless_uniform, random.stateless_normal, random.stateless_truncated_normal
    whole = [
        random.stateless_uniform([3], seed, *ends, tf.int32) for ends in ((0, 9), (None, None))
    ]
    return [draw([3], seed) for draw in floats], whole, random.stateless_gamma([3], seed, 2.0)


def generated(state):
    given = {"resource": tf.Variable(state).handle, "algorithm": 1}
    raw.DisableCopyOnRead(resource=given["resource"])
    raw.RngSkip(**given, delta=5)
    floats = raw.StatefulUniform, raw.StatefulStandardNormalV2, raw.StatefulTruncatedNormal
    draws = [draw(**given, shape=[3]) for draw in (*floats, raw.StatefulUniformFullInt)]
    return draws, raw.StatefulUniformInt(**given, shape=[3], minval=0, maxval=9)


def generated_by_methods(state):
    source = tf.random.Generator.from_state(state, "philox")
    source.skip(5)
    methods = source.uniform, source.normal, source.truncated_normal, source.uniform_full_int
    return [draw([3]) for draw in methods], source.uniform([3], 0, 9, tf.int32)


def unrepeatable(low):
    ends = {"minvals": low, "maxvals": low + 1}
    cut = raw.ParameterizedTruncatedNormal(shape=[2, 9], means=0, stdevs=1, **ends, seed=1)
    whole = tf.constant([[[0.0, 0.0, 1.0, 1.0]]])
    box = raw.SampleDistortedBoundingBox(image_size=[8, 8, 1], bounding_boxes=whole, seed=1)
    holds = [
        abs(cut - low[:, None] - 0.5) <= 0.5,
        box.size[2] == -1,
        raw.RandomPoisson(shape=[2], rate=low * 0, seed=1) == 0,
        tf.size(tf.unique(raw.NonDeterministicInts(shape=[3])).y) == 3,
    ]
    return tf.stack([tf.reduce_all(each) for each in holds])


def spectra(x):
    given = {"fft_length": [2, 4], "axes": [0, 1]}
    half, full = raw.RFFTND(input=x, **given), raw.FFTND(input=tf.cast(x, tf.complex64), **given)
    return half, full, raw.IRFFTND(input=half, **given), raw.IFFTND(input=full, **given)


def spectrogram_in_numpy(x):
    return abs(np.fft.rfft(x[:, 0].reshape(2, 4) * [0, 0.5, 1, 0.5]))[None]


def segment_gradients(grad):
    given = {"grad": grad, "indices": [2, 0, 2], "segment_ids": [0, 0, 1]}
    ways = [f"SparseSegment{how}Grad" for how in ("Sum", "Mean", "SqrtN")]
    dense = [getattr(raw, name)(**given, output_dim0=3) for name in ways]
    return dense, [getattr(raw, f"{name}V2")(**given, dense_output_dim0=3) for name in ways]


def segment_gradients_in_numpy(grad):
    dense = [np.array([[share, 0], [0, 0], [share, 1]]) @ grad for share in (1, 0.5, 0.5**0.5)]
    return dense, [(each[::2], np.array([0, 2])) for each in dense]


def stacked(items):
    return raw.TensorListStack(input_handle=items, element_shape=[2], **ITEMS)


def pushed_and_popped(x):
    items = raw.EmptyTensorList(element_shape=[2], max_num_elements=-1, **ITEMS)
    for index in range(3):
        items = raw.TensorListPushBack(input_handle=items, tensor=x[index])
    fewer, last = raw.TensorListPopBack(input_handle=items, element_shape=[2], **ITEMS)
    again = raw.TensorListPushBack(input_handle=fewer, tensor=last * last)
    total = raw.AddN(inputs=[tf.identity(items), again, raw.ZerosLike(x=items)])
    longer = raw.TensorListResize(input_handle=fewer, size=3)
    shape = raw.TensorListElementShape(input_handle=items, shape_type=tf.int32)
    return stacked(total), stacked(longer), tf.size(shape)


def scattered(x):
    items = raw.TensorListScatter(tensor=x, indices=[3, 0, 1], element_shape=[2])
    pieces = raw.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=[1, 0, 2])
    chosen = raw.TensorListGather(input_handle=items, indices=[1, 2], element_shape=[2], **ITEMS)
    return chosen, raw.TensorListConcat(input_handle=pieces, **ITEMS)


def optionals(x):
    some = raw.OptionalFromValue(components=[x])
    (value,) = raw.OptionalGetValue(optional=some, output_types=[x.dtype], output_shapes=[[2]])
    flags = [raw.OptionalHasValue(optional=each) for each in (some, raw.OptionalNone())]
    return value + raw.FakeParam(dtype=x.dtype, shape=[2]), flags


def anonymous_tables(key):
    types = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    tables = [
        raw.AnonymousHashTable(**types),
        raw.AnonymousMutableHashTable(**types),
        raw.AnonymousMutableHashTableOfTensors(**types, value_shape=[2]),
        raw.AnonymousMutableDenseHashTable(
            empty_key=tf.constant(-1, tf.int64), deleted_key=-2, value_dtype=tf.int64
        ),
    ]
    raw.LookupTableInsertV2(table_handle=tables[1], keys=key, values=key)
    return [raw.LookupTableSizeV2(table_handle=table) for table in tables]


ROWS = [
    Row("identities", identities, lambda x: x, [normal(2)], 0),
    Row(
        "select",
        lambda c, x, y: [raw.Select(condition=each, x=x, y=y) for each in (c, c[0], c[0, 0])],
        lambda c, x, y: [np.where(each, x, y) for each in (c, c[0, :, None], c[0, 0])],
        [booleans(3, 3), normal(3, 3), normal(3, 3)],
    ),
    Row("arithmetic", arithmetic, arithmetic_in_numpy, [normal(3), uniform(0.5, 1, 3)], 1),
    Row(
        "integers",
        lambda x: [
            raw.Div(x=x, y=2),
            raw.Mod(x=x, y=2),
            raw.PopulationCount(x=x),
            raw.ToBool(input=x[0]),
            raw.Bincount(arr=abs(x), size=2, weights=x),
            raw.Bucketize(input=x, boundaries=[0, 5]),
            raw.DataFormatDimMap(x=x[:1]),
            raw.DataFormatVecPermute(x=x),
            raw.ListDiff(x=x, y=[5, 0]),
        ],
        lambda x: [
            *map(
                np.array,
                (
                    [0, -3, 2, 0],
                    [0, -1, 1, 1],
                    [0, 30, 2, 1],
                    False,
                    [0, 1],
                    [1, 0, 2, 1],
                    [0],
                    [0, 1, -7, 5],
                    [-7, 1],
                    [1, 3],
                ),
            )
        ],
        [given([0, -7, 5, 1], "int32")],
        0,
    ),
    Row(
        "distinct_rows",
        lambda x: [raw.UniqueWithCountsV2(x=x, axis=[0]), raw.UniqueV2(x=x, axis=[1])],
        lambda x: [x[:2], np.array([0, 1, 0]), np.array([2, 1]), x[:, :1], np.array([0, 0])],
        [given([[3, 3], [1, 1], [3, 3]], "int32")],
        0,
    ),
    Row(
        "products",
        lambda x, y: [
            raw.BatchMatMul(x=x, y=y),
            raw.BatchMatMulV3(x=x, y=y, Tout=tf.float64),
            raw.SparseMatMul(a=x[0], b=y[0], a_is_sparse=True),
            raw.InTopK(predictions=x[0], targets=[0, 0], k=1),
            raw.ApproxTopK(input=x, k=1).values,
        ],
        lambda x, y: [x @ y, x @ y, x[0] @ y[0], x[0].argmax(1) == 0, x.max(2, keepdims=True)],
        [single(2, 2, 3), single(2, 3, 2)],
        1,
    ),
    Row(
        "systems",
        lambda a, b: [
            raw.MatrixSolveLs(matrix=a, rhs=b, l2_regularizer=0.5),
            raw.TridiagonalMatMul(superdiag=a[:1], maindiag=a[1:], subdiag=a[:1], rhs=b),
        ],
        lambda a, b: [
            np.linalg.solve(a.T @ a + np.eye(2) / 2, a.T @ b),
            np.array([[a[1, 0], a[0, 0]], [a[0, 1], a[1, 1]]]) @ b,
        ],
        [normal(2, 2), normal(2, 1)],
        0,
    ),
    Row(
        "segments",
        segments,
        lambda x: [np.array([f(x[:2]), x[2]]) for f in (np.sum, np.prod, np.max, np.min)],
        [normal(3)],
        1,
    ),
    Row("joins", joins, joins_in_numpy, [normal(2, 3), normal(1, 3)], 1),
    Row(
        "updates",
        updates,
        lambda x, v: [np.vstack([x[0], y]) for y in (x[1] + v, x[1] + v, x[1] - v, v, v)],
        [normal(2, 3), normal(1, 3)],
        1,
    ),
    Row("diagonals", diagonals, diagonals_in_numpy, [normal(3, 3)], 1),
    Row(
        "blocks",
        lambda x: [
            raw.BatchToSpace(
                input=raw.SpaceToBatch(input=x, paddings=[[1, 0]] * 2, block_size=2),
                crops=[[0, 1]] * 2,
                block_size=2,
            ),
            raw.ExtractVolumePatches(
                input=x[None], ksizes=[1, 1, 3, 3, 1], strides=[1] * 5, padding="VALID"
            ),
        ],
        lambda x: [
            np.pad(x[:, :2, :2], [(0, 0), (1, 0), (1, 0), (0, 0)]),
            x.reshape(1, 1, 1, 1, 9),
        ],
        [normal(1, 3, 3, 1)],
        1,
    ),
    Row(
        "batch_norms",
        batch_norms,
        batch_norms_in_numpy,
        [single(2, 2, 3, 2), single(2), single(2)],
        1,
    ),
    like(
        "batch_norm_gradients",
        batch_norm_gradients,
        lambda grad, x, scale: gradients(normalized, grad, x, scale, scale * 0) * 3,
        [single(2, 2, 3, 2), single(2, 2, 3, 2), single(2)],
    ),
    Row("activations", activations, activations_in_numpy, [normal(2, 3), normal(2, 3)], 1),
    like(
        "lrn_gradient",
        lambda grad, x: raw.LRNGrad(input_grads=grad, input_image=x, output_image=raw.LRN(input=x)),
        lambda grad, x: gradients(lambda x: raw.LRN(input=x), grad, x),
        [single(1, 1, 2, 3), single(1, 1, 2, 3)],
    ),
    Row("max_pools", max_pools, max_pools_in_numpy, [normal(2, 2, 2, 2)], 1),
    Row(
        "fractional_gradients",
        fractional_gradients,
        lambda x: [x * (x == x.max()), np.full_like(x, x.max() / 4)],
        [normal(1, 2, 2, 1)],
        0,
    ),
    like(
        "dilations",
        dilations,
        lambda x, w: [dilated(x, w), gradients(dilated, x, x, w)],
        [normal(1, 3, 3, 1), normal(2, 2, 1)],
    ),
    like(
        "convolutions",
        convolutions,
        lambda x, w: [[convolved(x, w)] * 3, gradients(convolved, x, x, w) * 2],
        [single(1, 3, 3, 1), single(2, 2, 1, 1)],
    ),
    Row("cells", cells, cells_in_numpy, [single(2, 1, 1), single(1, 2), single(3, 8)], 0),
    like("colours", colours, colours_by_functions, [uniform(0, 1, 1, 2, 3, dtype="float32")]),
    like(
        "boxes",
        boxes,
        boxes_by_functions,
        [single(1, 3, 3, 1), uniform(0, 1, 2, 4, dtype="float32")],
    ),
    Row("shifts", shifts, shifts_in_numpy, [single(2, 2, 3, 1)], 0),
    Row(
        "fake_quantized",
        fake_quantized,
        fake_quantized_in_numpy,
        [uniform(-3, 3, 4, 3, dtype="float32")],
        0,
    ),
    Row(
        "quantized",
        quantized,
        lambda x: [[np.round(x.clip(-2, 1.75) * 4) / 4] * 4, x * (x >= -2) * (x <= 1)],
        [uniform(-3, 3, 9)],
        0,
    ),
    like("seeded", seeded, seeded_by_functions, [integers(-9, 9, 2)]),
    like("generated", generated, generated_by_methods, [integers(0, 9, 3, dtype="int64")]),
    Row("unrepeatable", unrepeatable, lambda low: np.full(4, True), [normal(2)], 0),
    Row("spectra", spectra, lambda x: [np.fft.rfft2(x), np.fft.fft2(x), x, x], [single(2, 4)], 0),
    Row(
        "spectrogram",
        lambda x: raw.AudioSpectrogram(input=x, window_size=4, stride=4),
        spectrogram_in_numpy,
        [single(8, 1)],
        0,
    ),
    Row(
        "mfcc",
        lambda x: raw.Mfcc(
            spectrogram=x, sample_rate=8000, filterbank_channel_count=3, dct_coefficient_count=2
        ),
        lambda x: np.array([[MFCC]]),
        [given([[np.arange(17)]], "float32")],
        0,
    ),
    Row("segment_gradients", segment_gradients, segment_gradients_in_numpy, [normal(2, 2)], 1),
    Row(
        "sparse_gradients",
        lambda x: [
            raw.SparseFillEmptyRowsGrad(reverse_index_map=[1], grad_values=x),
            raw.SparseSliceGrad(
                backprop_val_grad=x[:1],
                input_indices=[[0], [3]],
                input_start=[2],
                output_indices=[[1]],
            ),
        ],
        lambda x: [x[1:2], x[0] + x[2], np.array([0, x[0]])],
        [normal(3)],
        0,
    ),
    Row(
        "pushed_and_popped",
        pushed_and_popped,
        lambda x: [x + np.vstack([x[:2], x[2] ** 2]), x * [[1], [1], [0]], 1],
        [normal(3, 2)],
        float32=False,
    ),
    Row(
        "scattered",
        scattered,
        lambda x: [x[[2, 2]] * [[1], [0]], x, np.array([1, 0, 2])],
        [normal(3, 2)],
        float32=False,
    ),
    Row("optionals", optionals, lambda x: [x, True, False], [normal(2)]),
    Row("anonymous_tables", anonymous_tables, lambda key: [0, 1, 0, 0], [given([4], "int64")], 0),
]
