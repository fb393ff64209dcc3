"""Exports: `tf.experimental.numpy`."""

from tapeflow._api.export import Export

EXPORTS = [
    Export("_library.numpy_api.promotion", into=("experimental.numpy",), names="finfo"),
    Export("_library.numpy_api.selection", into=("experimental.numpy",), names="select"),
]
