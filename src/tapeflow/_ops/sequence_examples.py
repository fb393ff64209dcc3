"""The op that parses `tf.train.SequenceExample`."""

from __future__ import annotations

from typing import Any

from tapeflow._core import errors
from tapeflow._core.dtypes import INDICES
from tapeflow._core.op import op
from tapeflow._core.schema import DTypes, Shapes
from tapeflow._core.tensor import Array, Dims, Tensor
from tapeflow._ops import examples

_NAME = "ParseSequenceExampleV2"


@op(
    f"""{_NAME}(serialized: string, debug_name: string, context_sparse_keys: string,
    context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string,
    feature_list_dense_keys: string, feature_list_ragged_keys: string,
    feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: *Tcontext_dense)
    -> context_sparse_indices: Ncontext_sparse*int64, context_sparse_values: *context_sparse_types,
    context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: *Tcontext_dense,
    context_ragged_values: *context_ragged_value_types,
    context_ragged_row_splits: *context_ragged_split_types,
    feature_list_sparse_indices: Nfeature_list_sparse*int64,
    feature_list_sparse_values: *feature_list_sparse_types,
    feature_list_sparse_shapes: Nfeature_list_sparse*int64,
    feature_list_dense_values: *feature_list_dense_types,
    feature_list_dense_lengths: Nfeature_list_dense*int64,
    feature_list_ragged_values: *feature_list_ragged_value_types,
    feature_list_ragged_outer_splits: *feature_list_ragged_split_types,
    feature_list_ragged_inner_splits: *feature_list_ragged_split_types""",
    Tcontext_dense=examples.FEATURE_TYPES,
    context_sparse_types=examples.FEATURE_TYPES,
    context_ragged_value_types=examples.FEATURE_TYPES,
    context_ragged_split_types=INDICES,
    feature_list_dense_types=examples.FEATURE_TYPES,
    feature_list_sparse_types=examples.FEATURE_TYPES,
    feature_list_ragged_value_types=examples.FEATURE_TYPES,
    feature_list_ragged_split_types=INDICES,
    differentiable=False,
    check_eagerly=True,
)
def parse_sequence_example_op(
    serialized: Array,
    debug_name: Array,
    *inputs: Any,
    Ncontext_sparse: int = 0,
    Tcontext_dense: DTypes = (),
    context_sparse_types: DTypes = (),
    context_ragged_value_types: DTypes = (),
    context_ragged_split_types: DTypes = (),
    context_dense_shapes: Shapes = (),
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    feature_list_dense_types: DTypes = (),
    feature_list_sparse_types: DTypes = (),
    feature_list_ragged_value_types: DTypes = (),
    feature_list_ragged_split_types: DTypes = (),
    feature_list_dense_shapes: Shapes = (),
) -> list[Array]:
    from tapeflow._protos import example_layouts as layouts
    from tapeflow._protos.example_columns import read_sequence_examples

    *context_keys, sparse_keys, dense_keys, ragged_keys, optional = (
        each.ravel().tolist() for each in inputs[:-1]
    )
    described = (context_sparse_types, inputs[-1], context_dense_shapes, context_ragged_value_types)
    request = examples.Request(_NAME, context_keys, *described)
    examples.check_lengths(_NAME, sparse_keys=sparse_keys, types=feature_list_sparse_types)
    examples.check_lengths(_NAME, dense_keys=dense_keys, flags=optional, N=Nfeature_list_dense)
    examples.check_lengths(_NAME, ragged_keys=ragged_keys, types=feature_list_ragged_value_types)
    types = feature_list_sparse_types + feature_list_dense_types + feature_list_ragged_value_types
    examples.check_types(_NAME, types)
    wanted, is_batch = list(zip(sparse_keys + dense_keys + ragged_keys, types)), serialized.ndim > 0

    with examples.naming_examples(_NAME, serialized, debug_name):
        context, lists = read_sequence_examples(serialized.ravel().tolist(), request.wanted, wanted)
        outputs = request.outputs(context, is_batch)
        first, last = Nfeature_list_sparse, Nfeature_list_sparse + Nfeature_list_dense
        layout = (dense_keys, feature_list_dense_types, feature_list_dense_shapes, optional)
        dense = list(map(layouts.dense_steps, lists[first:last], *layout))
    dense += [column.counts for column in lists[first:last]]
    sparse = [layouts.sparse_steps(column, is_batch) for column in lists[:first]]
    ragged: list[Any] = lists[last:]
    return [
        *outputs,
        *(part for parts in zip(*sparse) for part in parts),
        *(dense if is_batch else (rows[0, ...] for rows in dense)),
        *(column.values.values for column in ragged),
        *(layouts.splits(column.counts) for column in ragged),
        *(layouts.splits(column.values.counts) for column in ragged),
    ]


@parse_sequence_example_op.shape
def _parse_sequence_example_shape(serialized: Tensor, *inputs: Any, **attrs: Any) -> list[Dims]:
    for names in (
        "Ncontext_sparse context_sparse_types",
        "context_ragged_value_types context_ragged_split_types",
        "Nfeature_list_sparse feature_list_sparse_types",
        "Nfeature_list_dense feature_list_dense_types feature_list_dense_shapes",
        "feature_list_ragged_value_types feature_list_ragged_split_types",
    ):
        examples.check_lengths(_NAME, **{name: attrs[name] for name in names.split()})
    fixed, steps = attrs["context_dense_shapes"], attrs["feature_list_dense_shapes"]
    if not all(shape.is_fully_defined() for shape in fixed + steps):
        raise errors.invalid(f"{_NAME}: the shapes {fixed + steps} must be fully known.")
    examples.check_dense(_NAME, fixed, inputs[-1])
    batch = examples.batch_dims(_NAME, serialized._dims)
    splits = examples.splits_shape(batch)
    ragged = len(attrs["context_ragged_value_types"])
    ragged_lists = len(attrs["feature_list_ragged_value_types"])
    return [
        *examples.output_shapes(batch, attrs["Ncontext_sparse"], fixed),
        *[(None,)] * ragged,
        *[splits] * ragged,
        *examples.output_shapes(batch, attrs["Nfeature_list_sparse"], steps, steps=1),
        *[batch] * len(steps),
        *[(None,)] * ragged_lists,
        *[splits] * ragged_lists,
        *[(None,)] * ragged_lists,
    ]
