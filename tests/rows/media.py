"""Rows for image and audio files, CSV records and lookup tables."""

import io

import numpy as np
from op_table import Row, given, integers
from PIL import Image

import tapeflow as tf

PIXELS = integers(0, 256, 4, 5, 3, dtype="uint8")
FLAT = given(np.full((9, 17, 1), 77), "uint8")  # which JPEG keeps exactly


def saved(kind, **options):
    """Returns an input: the file of a grey ramp, in RGB."""

    def draw(rng):
        file = io.BytesIO()
        Image.fromarray(RAMP).save(file, kind, **options)
        return np.array(file.getvalue(), object)

    return draw


RAMP = np.arange(12, dtype=np.uint8).reshape(3, 4, 1).repeat(3, 2)


def through_jpeg(image):
    data = tf.io.encode_jpeg(image, quality=100)
    return (
        tf.io.decode_jpeg(data),
        tf.io.decode_and_crop_jpeg(data, [1, 2, 3, 4]),
        tf.io.extract_jpeg_shape(data),
        tf.image.adjust_jpeg_quality(image, 100),
    )


def changed_table(keys):
    raw, found = tf.raw_ops, []
    types = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    markers = {"empty_key": tf.constant(-1, tf.int64), "deleted_key": tf.constant(-2, tf.int64)}
    for table in (
        raw.MutableHashTableV2(**types),
        raw.MutableHashTableOfTensorsV2(**types),
        raw.MutableDenseHashTableV2(**markers, value_dtype=tf.int64),
    ):
        raw.LookupTableImportV2(table_handle=table, keys=keys[:1], values=keys[:1])
        raw.LookupTableInsertV2(table_handle=table, keys=keys[1:], values=keys[1:] * 10)
        raw.LookupTableRemoveV2(table_handle=table, keys=keys[2:])
        found.append(raw.LookupTableFindV2(table_handle=table, keys=keys, default_value=keys * 0))
    return found


def static_table(keys):
    table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    tf.raw_ops.InitializeTableV2(table_handle=table, keys=keys, values=-keys)
    exported = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=tf.int64, Tvalues=tf.int64)
    return *exported, tf.raw_ops.LookupTableSizeV2(table_handle=table)


KEYS = given([4, 5, 6], "int64")

ROWS = [
    Row(name, function, expected, inputs, derivatives=0)
    for name, function, expected, *inputs in [
        ("png", lambda x: tf.io.decode_png(tf.io.encode_png(x)), lambda x: x, PIXELS),
        ("jpeg", through_jpeg, lambda x: (x, x[:3, :4], np.array(x.shape), x), FLAT),
        ("gif", tf.io.decode_gif, lambda _: RAMP[None], saved("GIF")),
        ("bmp", tf.io.decode_bmp, lambda _: RAMP, saved("BMP")),
        ("webp", tf.io.decode_webp, lambda _: RAMP[None], saved("WEBP", lossless=True)),
        ("any_image", tf.io.decode_image, lambda _: RAMP, saved("PNG")),
        (
            "wav",
            lambda x: tuple(tf.audio.decode_wav(tf.audio.encode_wav(x, 8000), 3, 3)),
            lambda _: (np.array([[0.5, -1, -1], [0, 1 - 2**-15, 1 - 2**-15], [0, 0, 0]]), 8000),
            given([[0.5, -2], [0, 1]], "float32"),
        ),
        (
            "csv",
            lambda x: tf.io.decode_csv(x, [0, "?", [0.5]]),
            lambda _: (np.array([1, 0]), np.array([b'a,"', b"?"], object), np.array([0.5, 2])),
            given([b'1,"a,""",', b",,2"], object),
        ),
        ("changed_table", changed_table, lambda _: [np.array([4, 50, 0])] * 3, KEYS),
        ("static_table", static_table, lambda keys: (keys, -keys, 3), KEYS),
    ]
]
