"""What the objects of a loaded model are. None is of its original class."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from tapeflow._core.conversion import constant
from tapeflow._core.static import get_static_value
from tapeflow._core.tensor import Tensor
from tapeflow._core.trackable import AutoTrackable, Trackable
from tapeflow._library.trackable_resource import TrackableResource
from tapeflow._ops.variables import Variable

_ALL_TENSORS = ".TENSORS"  # the name under which one pair of functions saves all of an object


class _UserObject(AutoTrackable):
    """Has its children as attributes."""


class _Callable:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class _WithSlots:
    """An optimizer of TensorFlow 1 or Keras 2, which keeps variables for other variables."""

    _slots: dict[str, dict[int, Variable]]

    def get_slot_names(self) -> list[str]:
        return list(self._slots)

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        return self._slots[slot_name][id(var)]


class Slots(dict[str, Any]):
    """Unlike a plain dict, it is not a child."""


class _WithValues:
    """Has values of its own, which the model's functions read and write."""

    _savers: Mapping[str, tuple[Any, Any]]

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {key: x for name in self._savers for key, x in self._values(name).items()}

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> None:
        for name, (_, restore) in self._savers.items():
            values = {key: restored_tensors[key] for key in self._values(name)}
            restore(*([values] if name == _ALL_TENSORS else values.values()))

    def _values(self, name: str) -> dict[str, Any]:
        save, _ = self._savers[name]
        if name == _ALL_TENSORS:
            return save()
        return {get_static_value(x["name"]).decode(): x["tensor"] for x in save(constant(name))}


class RestoredResource(_UserObject, TrackableResource):
    """A table or the like, which the model's own functions make and fill."""

    _obstacle: Exception | None = None  # to that, which is raised where the resource is used

    def __init__(self) -> None:
        self._resource_handle: Any = None

    def _create_resource(self) -> Any:
        """Hides behind the child of this name, as `_initialize` does."""
        raise self._obstacle or ValueError("The model does not say how to make this resource.")

    @property
    def resource_handle(self) -> Tensor:
        if self._obstacle is not None:
            raise self._obstacle
        return self._resource_handle


class _SignatureMap(Mapping[str, Any], Trackable):
    """A model's signatures by name."""

    _object_identifier = "signature_map"

    def __init__(self, signatures: Mapping[str, Any] | None = None) -> None:
        self._signatures = dict(signatures or {})

    def __getitem__(self, name: str) -> Any:
        if name not in self._signatures:
            raise KeyError(f"The model has no signature {name!r}, only {list(self)}.")
        return self._signatures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return dict(self._signatures) if save_type == "savedmodel" else {}

    def __repr__(self) -> str:
        return f"_SignatureMap({self._signatures})"


@functools.cache
def object_class(is_resource: bool, is_callable: bool, has_slots: bool, savers: Any) -> type:
    """`savers` names the object's own values, if it has any."""
    base = RestoredResource if is_resource else _UserObject
    traits = zip((_Callable, _WithSlots, _WithValues), (is_callable, has_slots, savers))
    # Checkpoints know all of a table's tensors by the one name that starts theirs.
    group = savers[0] if len(savers) == 1 and savers[0] != _ALL_TENSORS else None
    bases = (*(trait for trait, wanted in traits if wanted), base)
    return type(base.__name__, bases, {"_attribute_name": group, "__module__": __name__})
