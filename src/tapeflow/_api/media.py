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
    Export("_ops.csv_fields", into=("io",), names="decode_csv"),
    Export("_data.csv_dataset", into=("data.experimental",), names="CsvDataset"),
    Export("_data.csv_batches", into=("data.experimental",), names="make_csv_dataset"),
    Export("_formats.summaries", into=("summary",), names="audio histogram image scalar text"),
    Export(
        "_formats.summary_writers",
        into=("summary",),
        names="""
            SummaryWriter create_file_writer create_noop_writer flush record_if
            should_record_summaries write
        """,
    ),
    Export(
        "_formats.summary_writers",
        into=("summary.experimental",),
        names="get_step set_step summary_scope write_raw_pb",
    ),
    Export("_formats.events", into=("compat.v1.train",), names="summary_iterator"),
    Export(
        "_formats.events", into=("compat.v1",), names="Event HistogramProto Summary SummaryMetadata"
    ),
    Export(
        "_library.lookup",
        into=("lookup",),
        names="KeyValueTensorInitializer StaticHashTable StaticVocabularyTable",
    ),
    Export(
        "_library.lookup", into=("lookup.experimental",), names="DenseHashTable MutableHashTable"
    ),
    Export("_formats.vocabularies", into=("lookup",), names="TextFileIndex TextFileInitializer"),
]
