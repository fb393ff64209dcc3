"""Exports: files, records and examples."""

from tapeflow._api.export import Export

EXPORTS = [
    Export(
        "_formats.gfile",
        into=("io.gfile",),
        names="""
            GFile copy exists get_registered_schemes glob isdir join listdir makedirs mkdir remove
            rename rmtree stat walk
        """,
    ),
    Export("_formats.file_ops", into=("io",), names="matching_files read_file write_file"),
    Export(
        "_formats.records",
        into=("io", "compat.v1.io", "compat.v1.python_io"),
        names="TFRecordOptions TFRecordWriter",
    ),
    Export(
        "_formats.records",
        into=("compat.v1.io", "compat.v1.python_io"),
        names="TFRecordCompressionType tf_record_iterator",
    ),
    Export(
        "_formats.example_messages",
        into=("train",),
        names="""
            BytesList Example Feature FeatureList FeatureLists Features FloatList Int64List
            SequenceExample
        """,
    ),
]
