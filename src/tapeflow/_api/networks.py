"""Exports: products of matrices, and the ops of neural networks."""

from tapeflow._api.export import Export

EXPORTS: list[Export] = [
    Export("_ops.products", into=("", "linalg"), names="matmul"),
    Export("_ops.products", into=("linalg",), names="matvec"),
    Export("_ops.einsum", into=("", "linalg"), names="einsum tensordot"),
    Export("_ops.band", into=("linalg",), names="adjoint band_part matrix_transpose"),
    Export(
        "_ops.activations",
        into=("nn",),
        names="crelu elu gelu leaky_relu relu relu6 selu silu swish=silu",
    ),
    Export("_ops.activations", into=("math", "nn"), names="softplus softsign"),
    Export("_ops.activations", into=("math",), names="log_sigmoid"),
    Export("_ops.bias", into=("nn",), names="bias_add"),
    Export("_ops.softmax", into=("math", "nn"), names="log_softmax softmax"),
    Export("_ops.softmax", into=("nn",), names="sparse_softmax_cross_entropy_with_logits"),
    Export("_ops.ctc", into=("nn",), names="ctc_loss"),
    Export(
        "_ops.squares",
        into=("nn",),
        names="l2_loss local_response_normalization lrn=local_response_normalization",
    ),
    Export(
        "_library.convolutions",
        into=("nn",),
        names="""
            atrous_conv2d atrous_conv2d_transpose conv1d conv1d_transpose conv2d conv2d_transpose
            conv3d conv3d_transpose conv_transpose convolution depthwise_conv2d
            depthwise_conv2d_backprop_filter depthwise_conv2d_backprop_input separable_conv2d
        """,
    ),
    Export(
        "_library.pools",
        into=("nn",),
        names="""
            avg_pool avg_pool1d avg_pool2d avg_pool3d max_pool max_pool1d max_pool2d max_pool3d
            max_pool_with_argmax pool
        """,
    ),
    Export(
        "_library.losses",
        into=("nn",),
        names="""
            compute_average_loss log_poisson_loss scale_regularization_loss
            sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
            weighted_cross_entropy_with_logits
        """,
    ),
    Export(
        "_library.normalization",
        into=("nn",),
        names="""
            batch_norm_with_global_normalization batch_normalization moments normalize_moments
            sufficient_statistics weighted_moments
        """,
    ),
    Export("_library.normalization", into=("linalg", "math", "nn"), names="l2_normalize"),
    Export("_library.normalization", into=("math", "nn"), names="zero_fraction"),
    Export("_library.normalization", into=("",), names="clip_by_global_norm clip_by_norm"),
    Export("_library.normalization", into=("linalg",), names="global_norm"),
    Export("_library.morphology", into=("nn",), names="dilation2d erosion2d"),
    Export("_library.space_to_batch", into=("nn",), names="with_space_to_batch"),
    Export(
        "_ops.fractional_pooling", into=("nn",), names="fractional_avg_pool fractional_max_pool"
    ),
    Export("_library.sampled_losses", into=("nn",), names="nce_loss sampled_softmax_loss"),
    Export(
        "_ops.candidates",
        into=("nn", "random"),
        names="""
            all_candidate_sampler fixed_unigram_candidate_sampler learned_unigram_candidate_sampler
        """,
    ),
    Export(
        "_ops.candidates",
        into=("random",),
        names="log_uniform_candidate_sampler uniform_candidate_sampler",
    ),
    Export("_ops.candidates", into=("nn",), names="compute_accidental_hits"),
    Export("_ops.isotonic", into=("nn",), names="isotonic_regression"),
    Export("_library.nearest", into=("math", "nn"), names="approx_max_k approx_min_k"),
    Export("_library.label_sequences", into=("nn",), names="collapse_repeated ctc_unique_labels"),
]
