"""A sparse tensor's rows as sets or sequences: `tf.sets`, edit distance, CTC decoders."""

from __future__ import annotations

from typing import Any

from tapeflow._core.conversion import as_tensor
from tapeflow._core.tensor import Tensor
from tapeflow._library.sparse import SparseTensor
from tapeflow._ops import ctc_decoding, sets
from tapeflow._ops import edit_distance as distances


def _members(name: str, value: Any) -> Any:
    value = value if isinstance(value, SparseTensor) else as_tensor(value)
    if value.dtype not in sets.MEMBERS:
        allowed = ", ".join(dtype.name for dtype in sets.MEMBERS)
        raise TypeError(f"sets: `{name}` has dtype {value.dtype.name}, not one of {allowed}.")
    return value


def _combine(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    a, b = _members("a", a), _members("b", b)
    if a.dtype is not b.dtype:
        raise TypeError(f"sets: `a` has dtype {a.dtype.name}, but `b` has {b.dtype.name}.")
    options = {"set_operation": operation, "validate_indices": validate_indices}
    if isinstance(a, SparseTensor):
        if not isinstance(b, SparseTensor):
            flipped = {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
            return _combine(b, a, flipped, validate_indices)
        return SparseTensor(*sets.sparse_op(*a._parts, *b._parts, **options))
    if isinstance(b, SparseTensor):
        return SparseTensor(*sets.mixed_op(a, *b._parts, **options))
    return SparseTensor(*sets.dense_op(a, b, **options))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """Returns, sorted along the last axis, the elements that both `a` and `b` have there."""
    return _combine(a, b, "intersection", validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """Returns, sorted along the last axis, the elements that `a` or `b` has there."""
    return _combine(a, b, "union", validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """Returns, sorted along the last axis, the elements of `a` that `b` lacks, or the reverse."""
    return _combine(a, b, "a-b" if aminusb else "b-a", validate_indices)


def size(a: Any, validate_indices: bool = True) -> Tensor:
    """Counts the distinct elements along the last axis of a sparse tensor."""
    if not isinstance(a, SparseTensor):
        raise TypeError(f"sets.size: `a` must be a SparseTensor, not {a!r}.")
    return sets.size_op(*_members("a", a)._parts, validate_indices=validate_indices)


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str = "edit_distance"
) -> Tensor:
    """Counts the insertions, deletions and substitutions between the rows of two sparse tensors.

    With `normalize`, each count is divided by the length of the truth.
    """
    if not (isinstance(hypothesis, SparseTensor) and isinstance(truth, SparseTensor)):
        raise TypeError("edit_distance: `hypothesis` and `truth` must be SparseTensors.")
    return distances.edit_distance_op(*hypothesis._parts, *truth._parts, normalize=normalize)


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """Takes the best class in each frame of `inputs` [frames, batch, classes], and drops blanks.

    Returns a list of one sparse matrix of labels, and minus the sums of their logits. The blank is
    the last class by default.
    """
    *parts, costs = ctc_decoding.greedy_op(
        inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
    return [SparseTensor(*parts)], costs


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """Searches logits [frames, batch, classes], whose last class is the blank, for likely labels.

    Returns `top_paths` sparse matrices of labels, best first, and their log-probabilities.
    """
    return ctc_beam_search_decoder_v1(inputs, sequence_length, beam_width, top_paths, False)


def ctc_beam_search_decoder_v1(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """As `tf.nn.ctc_beam_search_decoder`, but can merge equal neighbours among the labels found."""
    *parts, totals = ctc_decoding.beam_search_op(
        inputs,
        sequence_length,
        beam_width=beam_width,
        top_paths=top_paths,
        merge_repeated=merge_repeated,
    )
    return [SparseTensor(*parts[path::top_paths]) for path in range(top_paths)], totals
