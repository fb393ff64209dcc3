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
    Export(
        "_library.example_features",
        into=("io",),
        names="FixedLenFeature FixedLenSequenceFeature RaggedFeature SparseFeature VarLenFeature",
    ),
    Export(
        "_library.example_parsing",
        into=("io",),
        names="""
            parse_example parse_sequence_example parse_single_example parse_single_sequence_example
        """,
    ),
    Export(
        "_ops.encodings",
        into=("io",),
        names="decode_base64 decode_compressed decode_raw encode_base64",
    ),
    Export(
        "_ops.serialization",
        into=("io",),
        names="decode_json_example parse_tensor serialize_tensor",
    ),
    Export(
        "_library.sparse.serializing",
        into=("io",),
        names="deserialize_many_sparse serialize_many_sparse serialize_sparse",
    ),
    Export("_formats.tensor_protos", into=("",), names="make_ndarray make_tensor_proto"),
    Export(
        "_data.file_sources",
        into=("data",),
        names="FixedLengthRecordDataset TFRecordDataset TextLineDataset",
    ),
    Export(
        "_data.example_pipelines",
        into=("data.experimental",),
        names="TFRecordWriter make_batched_features_dataset parse_example_dataset",
    ),
]
