"""Exports: tensors, variables, tapes, functions, devices and configuration."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_core.tensor", into=("",), names="Tensor is_tensor"),
    Export(
        "_core.conversion",
        into=("",),
        names="constant convert_to_tensor register_tensor_conversion_function",
    ),
    Export("_core.static", into=("",), names="get_static_value"),
    Export("_core.state", into=("",), names="executing_eagerly init_scope"),
    Export("_core.state", into=("",), names="inside_function=building_function"),
    Export("_core.settings", into=("config",), names="functions_run_eagerly run_functions_eagerly"),
    Export("_core.settings", into=("config.experimental",), names="enable_op_determinism"),
    Export(
        "_core.settings",
        into=("config.threading",),
        names="""get_inter_op_parallelism_threads get_intra_op_parallelism_threads
        set_inter_op_parallelism_threads set_intra_op_parallelism_threads""",
    ),
    Export(
        "_ops.variables", into=("",), names="Variable VariableAggregation VariableSynchronization"
    ),
    Export("_autodiff.tape", into=("", "autodiff"), names="GradientTape"),
    Export("_autodiff.tape", into=("",), names="UnconnectedGradients"),
    Export("_function.function", into=("",), names="function"),
]
