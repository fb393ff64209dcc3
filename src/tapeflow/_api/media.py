"""Exports: image and audio files, CSV, summaries and lookup tables."""

from tapeflow._api.export import Export

EXPORTS = [
    Export(
        "_library.image_files",
        into=("io", "image"),
        names="""
            decode_and_crop_jpeg decode_bmp decode_gif decode_image decode_jpeg decode_png
            decode_webp encode_jpeg encode_png extract_jpeg_shape is_jpeg
        """,
    ),
    Export(
        "_library.image_files",
        into=("image",),
        names="adjust_jpeg_quality random_jpeg_quality stateless_random_jpeg_quality",
    ),
    Export("_ops.audio", into=("audio",), names="decode_wav encode_wav"),
]
