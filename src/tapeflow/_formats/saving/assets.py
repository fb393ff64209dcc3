"""Files that travel with a SavedModel."""

from __future__ import annotations

import os
from typing import Any

from tapeflow._core import dtypes
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import Trackable
from tapeflow._library.lookup import lasting


class Asset(Trackable):
    """A file that is copied into a SavedModel. It converts to the path of the copy in use."""

    def __init__(self, path: Any) -> None:
        path = os.fspath(path) if isinstance(path, os.PathLike) else path
        self._path = lasting(path, dtypes.string)

    @property
    def asset_path(self) -> Tensor:
        return self._path

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self._path
