"""Exports: `tf.data`."""

from tapeflow._api.export import Export

_BOTH = ("data", "data.experimental")
_EXPERIMENTAL = ("data.experimental",)

EXPORTS = [
    Export("_data.dataset", into=("data",), names="Dataset=DatasetV2 DatasetSpec"),
    Export("_data.iterators", into=("data",), names="Iterator IteratorSpec NumpyIterator"),
    Export("_data.optionals", into=("",), names="OptionalSpec"),
    Export("_data.optionals", into=("experimental", *_EXPERIMENTAL), names="Optional"),
    Export(
        "_data.chunks",
        into=_BOTH,
        names="AUTOTUNE INFINITE_CARDINALITY=INFINITE UNKNOWN_CARDINALITY=UNKNOWN",
    ),
    Export("_data.options", into=("data",), names="Options"),
    Export("_data.options", into=_BOTH, names="ThreadingOptions"),
    Export(
        "_data.options",
        into=_EXPERIMENTAL,
        names="""
            AutoShardPolicy AutotuneAlgorithm AutotuneOptions DistributeOptions ExternalStatePolicy
            OptimizationOptions
        """,
    ),
    Export("_data.grouping", into=_EXPERIMENTAL, names="Reducer group_by_reducer"),
    Export("_data.ordering", into=_EXPERIMENTAL, names="assert_cardinality"),
    Export("_data.sources", into=_EXPERIMENTAL, names="from_list"),
    Export(
        "_data.experimental",
        into=_EXPERIMENTAL,
        names="""
            Counter=counter RandomDataset=random bucket_by_sequence_length cardinality
            choose_from_datasets dense_to_ragged_batch dense_to_sparse_batch enumerate_dataset
            get_next_as_optional get_single_element get_structure group_by_window ignore_errors load
            map_and_batch pad_to_cardinality parallel_interleave prefetch_to_device
            rejection_resample sample_from_datasets save scan shuffle_and_repeat take_while unbatch
            unique
        """,
    ),
]
