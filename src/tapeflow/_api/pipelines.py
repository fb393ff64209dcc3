"""Exports: `tf.data`."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_data.dataset", into=("data",), names="Dataset=DatasetV2 DatasetSpec"),
]
