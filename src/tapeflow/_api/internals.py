"""Exports: what other libraries take from TensorFlow's private modules."""

from tapeflow._api.export import Export

_CONTEXT, _XLA = "python.eager.context", "compiler.tf2xla.python.xla"
_OPS, _CONFIG = "python.framework.ops", "python.framework.config"

EXPORTS = [
    Export("_compat.absent", into=("experimental.dtensor",), names="Layout Mesh"),
    Export("_compat.absent", into=("raw_ops",), names="CudnnRNNV3"),
    Export("_compat.arrays", into=(_XLA,), names="dynamic_update_slice"),
    Export(
        "_compat.arrays",
        into=("python.ops.linalg.sparse.sparse_csr_matrix_ops",),
        names="""
            csr_sparse_matrix_to_sparse_tensor=from_csr sparse_tensor_to_csr_sparse_matrix=to_csr
            sparse_matrix_sparse_mat_mul=sparse_product
        """,
    ),
    Export(
        "_compat.eager_context",
        into=(_CONTEXT,),
        names="Context context num_gpus _reset_context=reset_context",
    ),
    Export("_compat.eager_context", into=("python.client.device_lib",), names="list_local_devices"),
    Export("_compat.eager_context", into=("sysconfig",), names="get_build_info"),
    Export(
        "_compat.eager_context",
        into=(_CONFIG,),
        names="disable_op_determinism is_op_determinism_enabled",
    ),
    Export(
        "_compat.framework", into=("__internal__", "python.framework.func_graph"), names="FuncGraph"
    ),
    Export("_compat.framework", into=("__internal__.types",), names="Tensor=TensorLike"),
    Export(
        "_compat.framework",
        into=("__internal__.smart_cond", "python.framework.smart_cond"),
        names="smart_cond smart_constant_value",
    ),
    Export(
        "_core.composite",
        into=("__internal__", "python.framework.composite_tensor"),
        names="CompositeTensor",
    ),
    Export("_core.conversion", into=(_OPS,), names="convert_to_tensor"),
    Export("_core.conversion", into=("python.framework.constant_op",), names="constant"),
    Export("_core.names", into=(_OPS,), names="name_scope name_scope_v2=name_scope"),
    Export("_core.settings", into=(_CONFIG,), names="enable_op_determinism"),
    Export("_core.state", into=(_CONTEXT,), names="executing_eagerly eager_mode=init_scope"),
    Export("_core.state", into=("__internal__.eager_context",), names="eager_mode=init_scope"),
    Export("_core.state", into=(_OPS,), names="init_scope inside_function"),
    Export(
        "_core.static",
        into=("python.framework.tensor_util",),
        names="constant_value=get_static_value",
    ),
    Export("_core.tensor", into=("__internal__", _OPS), names="EagerTensor"),
    Export("_core.tensor", into=(_OPS,), names="Tensor"),
    Export(
        "_core.tensor",
        into=("python.framework.tensor_util",),
        names="is_tensor is_tf_type=is_tensor",
    ),
    Export("_devices.executor", into=(_CONTEXT,), names="async_wait"),
    Export("_devices.scopes", into=(_CONTEXT, _OPS), names="device"),
    Export("_function.concrete", into=("types.experimental",), names="ConcreteFunction"),
    Export(
        "_function.function",
        into=("types.experimental",),
        names="GenericFunction=Function PolymorphicFunction=Function",
    ),
]

# Private modules that offer a public namespace's names.
MIRRORS = {
    "python.framework.dtypes": "dtypes",
    "python.framework.errors": "errors",
    "python.framework.errors_impl": "errors",
    "python.ops.math_ops": "math",
    "python.ops.nn_ops": "nn",
    "python.util.nest": "nest",
}
