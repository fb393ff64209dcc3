"""Exports: graphs, sessions, and the rest of `tf.compat.v1`, which also has the ordinary names."""

from tapeflow._api.export import Export

_V1, _TRAIN, _MODELS = ("compat.v1",), ("compat.v1.train",), "compat.v1.saved_model"

# The namespaces whose functions mean something else in TensorFlow 1.
NOT_INHERITED = ("summary", "profiler", "python", "__internal__", "compat")

_REDUCTION = "input_tensor axis keepdims name reduction_indices=axis keep_dims=keepdims"
_EXTREME = "input axis name dimension=axis output_type"
_POOL = "value=input ksize strides padding data_format name input"
_SOFTMAX = "logits axis name dim=axis"
_BLOCKS = "input block_size name data_format"
_TRANSPOSED = "value=input filter=filters output_shape strides padding data_format name input"
_PARSE = "serialized features name example_names"
_REDUCERS = ["all", "any", "logsumexp", "max", "mean", "min", "prod", "sum"]
_COMPARISONS = ["equal", "greater", "greater_equal", "less", "less_equal", "none_equal"]
_SIGNS = ["negative", "non_negative", "non_positive", "positive"]

# The parameters of functions that have since changed them. `old=new` renames one, and `old=_` is a
# hint. In a graph, each of these functions returns an operation where it would return None.
SIGNATURES = {
    **{f"{at}reduce_{how}": _REDUCTION for how in _REDUCERS for at in ("", "math.")},
    **dict.fromkeys(("argmax", "argmin", "math.argmax", "math.argmin"), _EXTREME),
    **dict.fromkeys(("nn.softmax", "nn.log_softmax", "math.softmax", "math.log_softmax"), _SOFTMAX),
    **dict.fromkeys(("nn.avg_pool", "nn.max_pool"), _POOL),
    **dict.fromkeys(("nn.depth_to_space", "nn.space_to_depth"), _BLOCKS),
    **dict.fromkeys(("io.parse_example", "io.parse_single_example"), _PARSE),
    **dict.fromkeys(("norm", "linalg.norm"), "tensor ord axis keepdims name keep_dims=keepdims"),
    **dict.fromkeys(("nn.in_top_k", "math.in_top_k"), "predictions targets k name"),
    **dict.fromkeys(("ones_like", "zeros_like"), "tensor=input dtype name optimize=_"),
    **dict.fromkeys(("shape", "size"), "input name out_type"),
    **dict.fromkeys(("Assert", "debugging.Assert", "print"), ""),
    **{f"debugging.assert_{x}": "x y data=_ summarize message name" for x in _COMPARISONS},
    **{f"debugging.assert_{x}": "x data=_ summarize message name" for x in _SIGNS},
    **{f"nn.conv{n}d_transpose": f"{_TRANSPOSED} filters dilations" for n in (2, 3)},
    "debugging.assert_rank": "x rank data=_ summarize=_ message name",
    "boolean_mask": "tensor mask name axis",
    "cond": "pred true_fn false_fn strict=_ name fn1=true_fn fn2=false_fn",
    "convert_to_tensor": "value dtype name preferred_dtype=dtype_hint dtype_hint",
    "expand_dims": "input axis name dim=axis",
    "gather": "params indices validate_indices name axis batch_dims",
    "gather_nd": "params indices name batch_dims bad_indices_policy",
    "gradients": """ys xs grad_ys name colocate_gradients_with_ops=_ gate_gradients
        aggregation_method stop_gradients unconnected_gradients""",
    "pad": "tensor paddings mode name constant_values",
    "reverse_sequence": """input seq_lengths seq_axis batch_axis name seq_dim=seq_axis
        batch_dim=batch_axis""",
    "squeeze": "input axis name squeeze_dims=axis",
    "transpose": "a perm name conjugate",
    "tuple": "tensors name control_inputs",
    "while_loop": """cond body loop_vars shape_invariants parallel_iterations back_prop swap_memory
        name maximum_iterations""",
    "image.crop_and_resize": """image boxes box_ind=box_indices crop_size method
        extrapolation_value name box_indices""",
    "io.decode_csv": """records record_defaults field_delim use_quote_delim name na_value
        select_cols""",
    "io.decode_raw": "input_bytes out_type little_endian name bytes=input_bytes",
    "math.bincount": "arr weights minlength maxlength dtype",
    "math.confusion_matrix": "labels predictions num_classes dtype name weights",
    "math.count_nonzero": """input_tensor=input axis keepdims dtype name reduction_indices=axis
        keep_dims=keepdims input""",
    "nn.conv1d": """value=input filters stride padding use_cudnn_on_gpu=_ data_format name input
        dilations""",
    "nn.conv2d": """input filter=filters strides padding use_cudnn_on_gpu=_ data_format dilations
        name filters""",
    "nn.conv3d": "input filter=filters strides padding data_format dilations name filters",
    "nn.convolution": """input filter=filters padding strides dilation_rate=dilations name
        data_format filters dilations""",
    "nn.depthwise_conv2d": "input filter strides padding rate=dilations name data_format dilations",
    "nn.moments": "x axes shift name keep_dims=keepdims keepdims",
    "nn.pool": """input window_shape pooling_type padding dilation_rate=dilations strides name
        data_format dilations""",
    "nn.separable_conv2d": """input depthwise_filter pointwise_filter strides padding
        rate=dilations name data_format dilations""",
    "nn.softmax_cross_entropy_with_logits": "labels logits dim=axis name axis",
    "random.poisson": "lam shape dtype seed name",
    "sparse.concat": """axis sp_inputs name expand_nonconcat_dim=expand_nonconcat_dims
        concat_dim=axis expand_nonconcat_dims""",
    "strings.length": "input name unit",
    "strings.reduce_join": """inputs axis keep_dims=keepdims separator name
        reduction_indices=axis keepdims""",
    "strings.substr": "input pos len name unit",
    "strings.to_number": "string_tensor=input out_type name input",
}

# For a namespace of `compat.v1`, names that stand for those of another. `old=new` renames.
MOVED = {
    ("", "math"): """
        accumulate_n angle arg_max=argmax arg_min=argmin betainc bincount ceil confusion_matrix conj
        count_nonzero cumprod digamma div_no_nan=divide_no_nan erf erfc expm1 floor_div=floordiv
        floordiv floormod igamma igammac imag invert_permutation is_finite is_inf is_nan lbeta
        lgamma log log1p log_sigmoid logical_xor mod polygamma real reciprocal rint rsqrt
        segment_max segment_mean segment_min segment_prod segment_sum squared_difference
        unsorted_segment_max unsorted_segment_mean unsorted_segment_min unsorted_segment_prod
        unsorted_segment_sum zeta
    """,
    ("", "linalg"): """
        cholesky cholesky_solve cross diag=tensor_diag diag_part=tensor_diag_part global_norm
        matrix_band_part=band_part matrix_determinant=det matrix_diag=diag
        matrix_diag_part=diag_part matrix_inverse=inv matrix_set_diag=set_diag matrix_solve=solve
        matrix_solve_ls=lstsq matrix_transpose matrix_triangular_solve=triangular_solve qr
        self_adjoint_eig=eigh svd trace
    """,
    ("", "random"): """
        random_gamma=gamma random_normal=normal random_poisson=poisson random_shuffle=shuffle
        random_uniform=uniform set_random_seed=set_seed truncated_normal
    """,
    ("", "io"): """
        FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature decode_base64 decode_csv
        decode_raw encode_base64 matching_files parse_example parse_single_example
        parse_single_sequence_example parse_tensor read_file serialize_tensor write_file
    """,
    ("", "strings"): """
        reduce_join regex_replace string_join=join string_strip=strip
        string_to_hash_bucket_fast=to_hash_bucket_fast string_to_number=to_number substr
    """,
    ("", "sparse"): """
        sparse_concat=concat sparse_reorder=reorder sparse_reshape=reshape
        sparse_tensor_dense_matmul=sparse_dense_matmul sparse_tensor_to_dense=to_dense
    """,
    ("", "debugging"): " ".join(f"assert_{x}" for x in (*_COMPARISONS, *_SIGNS, "rank")),
    ("", "signal"): "fft fft2d fft3d ifft ifft2d ifft3d",
    ("", "nn"): "depth_to_space space_to_depth",
    ("", "image"): "random_crop",
    ("", "errors"): "OpError",
    ("", ""): "lin_space=linspace reverse_v2=reverse batch_to_space_nd=batch_to_space",
    ("spectral", "signal"): "dct fft fft2d idct ifft ifft2d irfft irfft2d rfft rfft2d",
    ("random", "random"): "set_random_seed=set_seed",
    (
        "image",
        "image",
    ): "resize_images=resize resize_image_with_crop_or_pad=resize_with_crop_or_pad",
    ("nn", "nn"): "softmax_cross_entropy_with_logits_v2=softmax_cross_entropy_with_logits",
    ("train", "io"): "write_graph",
    ("gfile", "io.gfile"): """
        Copy=copy DeleteRecursively=rmtree Exists=exists FastGFile=GFile GFile Glob=glob
        IsDirectory=isdir ListDirectory=listdir MakeDirs=makedirs MkDir=mkdir Open=GFile
        Remove=remove Rename=rename Stat=stat Walk=walk
    """,
    ("saved_model.tag_constants", "saved_model"): "GPU SERVING TPU TRAINING",
    ("saved_model.constants", "saved_model"): """
        ASSETS_DIRECTORY ASSETS_KEY LEGACY_INIT_OP_KEY MAIN_OP_KEY SAVED_MODEL_FILENAME_PB
        SAVED_MODEL_FILENAME_PBTXT SAVED_MODEL_SCHEMA_VERSION VARIABLES_DIRECTORY VARIABLES_FILENAME
    """,
    ("saved_model.signature_constants", "saved_model"): """
        CLASSIFY_INPUTS CLASSIFY_METHOD_NAME CLASSIFY_OUTPUT_CLASSES CLASSIFY_OUTPUT_SCORES
        DEFAULT_SERVING_SIGNATURE_DEF_KEY PREDICT_INPUTS PREDICT_METHOD_NAME PREDICT_OUTPUTS
        REGRESS_INPUTS REGRESS_METHOD_NAME REGRESS_OUTPUTS
    """,
}


def _respelled(path: str) -> Export:
    namespace, _, name = f"compat.v1.{path}".rpartition(".")
    return Export("_api.old_signatures", into=(namespace,), names=f"{name}={path}")


def _for_models(module: str, part: str, names: str) -> Export:
    return Export(module, into=(_MODELS, f"{_MODELS}.{part}"), names=names)


EXPORTS = [
    Export("_formats.graphs.graph", into=("",), names="Graph"),
    Export("_formats.graphs.elements", into=("",), names="Operation"),
    Export("_formats.graphs.imports", into=("", "graph_util"), names="import_graph_def"),
    Export("_formats.graphs.session", into=_V1, names="InteractiveSession Session"),
    Export("_formats.graphs.wrapping", into=_V1, names="wrap_function"),
    Export("_formats.graphs.fetching", into=_V1, names="SparseTensorValue"),
    Export("_formats.graphs.fetching", into=("compat.v1.ragged",), names="RaggedTensorValue"),
    Export(
        "_formats.graphs.defaults",
        into=_V1,
        names="""
            GraphKeys add_to_collection add_to_collections device disable_eager_execution
            disable_v2_behavior enable_eager_execution
            enable_v2_behavior executing_eagerly_outside_functions
            get_collection get_collection_ref get_default_graph get_default_session name_scope
            reset_default_graph
        """,
    ),
    Export(
        "_formats.graphs.placeholders",
        into=_V1,
        names="placeholder placeholder_with_default sparse_placeholder",
    ),
    Export(
        "_formats.graphs.variables",
        into=_V1,
        names="""
            Variable all_variables=global_variables global_variables global_variables_initializer
            initialize_all_tables=tables_initializer
            initialize_all_variables=global_variables_initializer is_variable_initialized
            local_variables local_variables_initializer model_variables moving_average_variables
            report_uninitialized_variables tables_initializer trainable_variables
            variables_initializer
        """,
    ),
    Export(
        "_formats.graphs.variables", into=_TRAIN, names="get_global_step get_or_create_global_step"
    ),
    Export(
        "_formats.graphs.variable_scopes",
        into=_V1,
        names="AUTO_REUSE VariableScope get_variable get_variable_scope variable_scope",
    ),
    Export(
        "_formats.graphs.protos",
        into=_V1,
        names="""
            AttrValue ConfigProto GPUOptions GraphDef GraphOptions MetaGraphDef NameAttrList NodeDef
            OptimizerOptions RunMetadata RunOptions TensorInfo
        """,
    ),
    Export("_formats.graphs.protos", into=_TRAIN, names="SaverDef"),
    Export("_formats.graphs.saver", into=_TRAIN, names="Saver"),
    Export("_formats.graphs.meta_graphs", into=_TRAIN, names="export_meta_graph import_meta_graph"),
    Export(
        "_formats.graphs.graph_util",
        into=("compat.v1.graph_util",),
        names="convert_variables_to_constants extract_sub_graph remove_training_nodes",
    ),
    Export(
        "_formats.graphs.saved_models",
        into=(_MODELS,),
        names="Builder LEGACY_INIT_OP_KEY MAIN_OP_KEY simple_save",
    ),
    Export(
        "_formats.graphs.saved_models",
        into=(f"{_MODELS}.builder",),
        names="SavedModelBuilder=Builder",
    ),
    Export("_formats.graphs.saved_models", into=(f"{_MODELS}.main_op",), names="main_op"),
    _for_models("_formats.graphs.saved_models", "loader", "load"),
    _for_models(
        "_formats.loading.files", "loader", "maybe_saved_model_directory=contains_saved_model"
    ),
    _for_models(
        "_formats.graphs.saved_models", "utils", "build_tensor_info get_tensor_from_tensor_info"
    ),
    _for_models(
        "_formats.graphs.saved_models",
        "signature_def_utils",
        """build_signature_def classification_signature_def predict_signature_def
        regression_signature_def""",
    ),
    Export(
        "_library.tf1.ops",
        into=_V1,
        names="""
            Print assign assign_add assign_sub div py_func scatter_add scatter_sub
            scatter_update sparse_to_dense string_split to_double to_float to_int32 to_int64 where
        """,
    ),
    Export("_core.shapes", into=_V1, names="Dimension"),
    Export("_ops.masking", into=_V1, names="where_v2=where"),
    Export("_library.tf1.ops", into=("compat.v1.strings",), names="split"),
    Export(
        "_library.tf1.ops",
        into=("compat.v1.nn",),
        names="dropout fused_batch_norm relu_layer xw_plus_b",
    ),
    Export(
        "_library.tf1.ops",
        into=("compat.v1.image",),
        names="""
            ResizeMethod resize resize_area resize_bicubic resize_bilinear resize_nearest_neighbor
        """,
    ),
    Export(
        "_library.tf1.initializers",
        into=_V1,
        names="""
            constant_initializer=Constant glorot_normal_initializer=GlorotNormal
            glorot_uniform_initializer=GlorotUniform ones_initializer=Ones
            random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
            truncated_normal_initializer=TruncatedNormal
            variance_scaling_initializer=VarianceScaling zeros_initializer=Zeros
        """,
    ),
    Export("_library.tf1.app", into=("compat.v1.app",), names="flags run"),
    Export("_library.tf1.app", into=_V1, names="flags"),
    *map(_respelled, SIGNATURES),
]
