"""The base of objects that own a resource, such as a table, which a SavedModel makes again."""

from __future__ import annotations

from typing import Any

from tapeflow._core.state import init_scope
from tapeflow._core.trackable import Trackable


class TrackableResource(Trackable):
    """Subclasses write `_create_resource`, `_initialize` and `_destroy_resource` with ops alone.

    A SavedModel holds their traces, and its loader runs the first two.
    """

    _resource_handle: Any = None

    def __init__(self, device: str = "") -> None:
        self._resource_device = device

    def _create_resource(self) -> Any:
        """Returns the handle of a new resource."""
        raise NotImplementedError(f"{type(self).__name__} must define `_create_resource`.")

    def _initialize(self) -> None:
        """Fills the resource behind `resource_handle`."""

    def _destroy_resource(self) -> None:
        """Frees the resource. Here that happens unasked, once its last handle has gone."""

    @property
    def resource_handle(self) -> Any:
        if self._resource_handle is None:
            with init_scope():
                self._resource_handle = self._create_resource()
        return self._resource_handle
