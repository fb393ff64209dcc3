import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import tapeflow as tf

Invalid = tf.errors.InvalidArgumentError
RGBA = np.random.default_rng(0).integers(256, size=(40, 48, 4), dtype=np.uint8)
RGB = RGBA[..., :3]


def saved(image, kind, **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, kind, **options)
    return file.getvalue()


FILES = {kind: saved(RGB, kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP")}


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png_keeps_every_bit(channels, dtype):
    image = np.random.default_rng(1).integers(
        np.iinfo(dtype).max, size=(5, 7, channels), dtype=dtype
    )
    data = tf.io.encode_png(image)
    np.testing.assert_array_equal(tf.io.decode_png(data, dtype=dtype), image)
    np.testing.assert_array_equal(tf.io.decode_png(data), image >> 8 * (image.itemsize - 1))


def test_png_channels_and_depths_convert():
    data = saved(np.array([[[255, 0, 0], [10, 20, 30]]], np.uint8), "PNG", transparency=(255, 0, 0))
    assert tf.io.decode_png(data, 1).numpy().tolist() == [[[76], [18]]]
    assert tf.io.decode_png(data, 4).numpy().tolist() == [[[255, 0, 0, 0], [10, 20, 30, 255]]]
    assert tf.io.decode_png(data, dtype=tf.uint16)[0, 0, 0] == 65535
    assert tf.io.decode_image(data, dtype=tf.float32)[0, 0, 0] == 1


def test_palettes_give_colours():
    image = Image.fromarray(RGB).quantize(8)
    for kind in ("PNG", "BMP", "GIF"):
        decoded = tf.io.decode_image(saved(image, kind), expand_animations=False)
        np.testing.assert_array_equal(decoded, image.convert("RGB"))
    decoded = tf.io.decode_png(saved(image, "PNG", transparency=2))
    np.testing.assert_array_equal(decoded[..., 3] == 0, np.asarray(image) == 2)


def test_bmp_keeps_alpha():
    np.testing.assert_array_equal(tf.io.decode_bmp(saved(RGBA, "BMP")), RGBA)


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
def test_animations(kind):
    frames = [Image.new("RGB", (3, 2), (level, 0, 0)) for level in (10, 200)]
    data = saved(frames[0], kind, save_all=True, append_images=frames[1:], lossless=True)
    assert tf.io.decode_image(data)[:, 0, 0, 0].numpy().tolist() == [10, 200]
    assert tf.io.decode_image(data, 3, expand_animations=False).shape == (2, 3, 3)
    with pytest.raises(Invalid, match="2 frames"):
        tf.io.decode_png(data)


def test_jpeg_options():
    data = FILES["JPEG"]
    whole = tf.io.decode_jpeg(data)
    np.testing.assert_array_equal(whole, Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(tf.io.decode_and_crop_jpeg(data, [3, 5, 9, 8]), whole[3:12, 5:13])
    assert tf.io.decode_jpeg(data, 1, ratio=8).shape == (5, 6, 1)
    assert tf.io.is_jpeg([data, FILES["PNG"], b""]).numpy().tolist() == [True, False, False]
    with pytest.raises(Invalid, match="window"):
        tf.io.decode_and_crop_jpeg(data, [35, 0, 6, 1])


def test_cmyk_jpeg_gives_rgb():
    data = saved(Image.new("CMYK", (8, 8), (255, 0, 0, 127)), "JPEG", quality=100)
    assert tf.io.decode_jpeg(data)[0, 0].numpy().tolist() == [0, 128, 128]


def test_cut_jpeg_is_recovered_on_request():
    whole, cut = tf.io.decode_jpeg(FILES["JPEG"]), FILES["JPEG"][:-200]
    for options, rest in ({"try_recover_truncated": True}, 128), ({"acceptable_fraction": 0.3}, 0):
        image = tf.io.decode_jpeg(cut, **options)
        np.testing.assert_array_equal(image[:14], whole[:14])
        assert image[-1, -1, 0] == rest


def test_jpeg_metadata():
    options = {"density_unit": "cm", "x_density": 20, "xmp_metadata": "<x/>", "progressive": True}
    info = Image.open(io.BytesIO(tf.io.encode_jpeg(RGB, **options).numpy())).info
    assert (info["jfif_unit"], info["jfif_density"], info["xmp"]) == (2, (20, 300), b"<x/>")
    assert info["progressive"]


def test_random_quality_lies_in_its_range():
    expected = tf.image.adjust_jpeg_quality(RGB, 30)
    np.testing.assert_array_equal(tf.image.random_jpeg_quality(RGB, 30, 31), expected)
    got = tf.image.stateless_random_jpeg_quality(RGB, 30, 31, [1, 2])
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("kind", FILES)
def test_cut_files_are_refused(kind):
    data = FILES[kind]
    for length in [*range(40), *range(40, len(data) - 16, 97)]:
        with pytest.raises(Invalid, match="DecodeImage"):
            tf.io.decode_image(data[:length])


@pytest.mark.parametrize("kind", FILES)
def test_damaged_files_decode_or_are_refused(kind):
    rng, refused = np.random.default_rng(2), 0
    for _ in range(150):
        data = bytearray(FILES[kind])
        data[rng.integers(60)] ^= 1 << rng.integers(8)
        try:
            assert tf.io.decode_image(bytes(data)).dtype == tf.uint8
        except Invalid:
            refused += 1
    assert refused == 150 if kind == "PNG" else refused


def test_sizes_past_the_limit_are_refused():
    png, jpeg, gif, bmp = (bytearray(FILES[kind]) for kind in ("PNG", "JPEG", "GIF", "BMP"))
    struct.pack_into(">II", png, 16, 16000, 16000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 16000, 16000)
    struct.pack_into("<HH", gif, 6, 16000, 16000)
    struct.pack_into("<II", bmp, 18, 16000, 16000)
    webp = bytearray(saved(RGBA, "WEBP"))
    webp[24:30] = (15999).to_bytes(3, "little") * 2
    for data in (png, jpeg, gif, bmp, webp):
        with pytest.raises(Invalid, match="16000 by 16000 pixels pass the limit"):
            tf.io.decode_image(bytes(data))


def test_traces_know_the_rank_and_channels():
    def shapes(data):
        assert tf.io.decode_jpeg(data, 3).shape.as_list() == [None, None, 3]
        assert tf.io.decode_and_crop_jpeg(data, [0, 0, 4, 5]).shape.as_list() == [4, 5, None]
        assert tf.io.decode_image(data).shape.rank is None
        assert tf.io.decode_image(data, expand_animations=False).shape.rank == 3

    tf.function(shapes).get_concrete_function(tf.TensorSpec([], tf.string))


def test_missing_pillow_is_explained():
    program = "import sys, tapeflow as tf; sys.modules['PIL'] = None; tf.io.decode_bmp(b'BM')"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'tapeflow[images]'" in run.stderr


def test_bad_wav_files_are_refused():
    data = tf.audio.encode_wav(np.zeros((4, 1), np.float32), 8000).numpy()
    for length in range(len(data)):
        with pytest.raises(Invalid, match="DecodeWav"):
            tf.audio.decode_wav(data[:length])
    with pytest.raises(Invalid, match="16 bits"):
        tf.audio.decode_wav(data[:34] + b"\x08" + data[35:])
