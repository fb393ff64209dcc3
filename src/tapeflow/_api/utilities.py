"""Exports: extension types, and helpers for training, threads and configuration."""

from tapeflow._api.export import Export

_EXPERIMENTAL = ("experimental",)

EXPORTS = [
    Export(
        "_library.extension.values", into=_EXPERIMENTAL, names="ExtensionType ExtensionTypeSpec"
    ),
    Export("_library.extension.values", into=("experimental.extension_type",), names="as_dict"),
    Export(
        "_library.extension.batches",
        into=_EXPERIMENTAL,
        names="BatchableExtensionType ExtensionTypeBatchEncoder",
    ),
    Export(
        "_library.extension.dispatch",
        into=_EXPERIMENTAL,
        names="""
            dispatch_for_binary_elementwise_apis dispatch_for_binary_elementwise_assert_apis
            dispatch_for_unary_elementwise_apis
        """,
    ),
    Export("_api.overriding", into=_EXPERIMENTAL, names="dispatch_for_api unregister_dispatch_for"),
    Export("_library.ragged.row_partition", into=_EXPERIMENTAL, names="RowPartition"),
    Export("_library.extension.structured", into=_EXPERIMENTAL, names="StructuredTensor"),
    Export("_library.moving_averages", into=("train",), names="ExponentialMovingAverage"),
    Export("_library.coordinator", into=("train",), names="Coordinator"),
    Export(
        "_data.tables",
        into=("data.experimental",),
        names="DatasetInitializer index_table_from_dataset table_from_dataset",
    ),
    Export(
        "_devices.accelerators",
        into=("config.experimental",),
        names="""
            enable_tensor_float_32_execution get_device_details get_memory_growth set_memory_growth
            tensor_float_32_execution_enabled
        """,
    ),
    Export(
        "_core.settings",
        into=("config",),
        names="""
            experimental_functions_run_eagerly=functions_run_eagerly
            experimental_run_functions_eagerly=run_functions_eagerly
        """,
    ),
    Export(
        "_core.settings",
        into=("debugging",),
        names="""
            disable_traceback_filtering enable_traceback_filtering is_traceback_filtering_enabled
        """,
    ),
    Export("_function.gradients", into=("",), names="AggregationMethod"),
    Export("_library.sparse.maths", into=("sparse",), names="sampled_addmm"),
    Export(
        "_library.compatibility",
        into=("compat", "compat.v1"),
        names="dimension_at_index dimension_value",
    ),
]
