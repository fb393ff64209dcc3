"""Exports: the registry's ops, users' ops, assertions, and the ordering of effects."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_api.raw_names", into=("raw_ops",), names="*"),
    Export("_ops.custom", into=("",), names="custom_op"),
    Export("_ops.checks", into=("debugging",), names="assert_all_finite check_numerics"),
    Export(
        "_library.numerics",
        into=("debugging",),
        names="disable_check_numerics enable_check_numerics",
    ),
    Export(
        "_library.assertions",
        into=("", "debugging"),
        names="Assert assert_equal assert_greater assert_less",
    ),
    Export(
        "_library.assertions",
        into=("debugging",),
        names="""
            assert_greater_equal assert_integer assert_less_equal assert_near assert_negative
            assert_non_negative assert_non_positive assert_none_equal assert_positive
            assert_proper_iterable assert_same_float_dtype assert_type is_numeric_tensor
        """,
    ),
    Export("_library.shape_assertions", into=("", "debugging"), names="assert_rank"),
    Export(
        "_library.shape_assertions",
        into=("debugging",),
        names="assert_rank_at_least assert_rank_in assert_scalar assert_shapes",
    ),
    Export(
        "_library.effects", into=("",), names="control_dependencies group no_op tuple=completed"
    ),
    Export(
        "_library.miscellany",
        into=("",),
        names="""
            approx_top_k conv conv2d_backprop_filter_v2 conv2d_backprop_input_v2
            extract_volume_patches fftnd guarantee_const ifftnd irfftnd is_symbolic_tensor
            parallel_stack rfftnd
        """,
    ),
    Export(
        "_library.quantization",
        into=("quantization",),
        names="""
            fake_quant_with_min_max_args fake_quant_with_min_max_args_gradient
            fake_quant_with_min_max_vars fake_quant_with_min_max_vars_gradient
            fake_quant_with_min_max_vars_per_channel
            fake_quant_with_min_max_vars_per_channel_gradient quantize_and_dequantize
            quantize_and_dequantize_v2
        """,
    ),
    Export("_ops.clock", into=("",), names="timestamp"),
    Export("_core.specs", into=("",), names="NoneTensorSpec"),
]
