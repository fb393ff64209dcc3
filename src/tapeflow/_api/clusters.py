"""Exports: remote devices."""

from tapeflow._api.export import Export

EXPORTS = [Export("_distribute.remote", into=("distribute",), names="connect")]
