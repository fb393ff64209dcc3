"""What a restore returns: ways to ask how well the checkpoint and the objects matched."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

from tapeflow._core.trackable import VARIABLE_VALUE, Trackable
from tapeflow._formats.checkpoints.assigning import Assignment, assign
from tapeflow._formats.checkpoints.object_graph import ObjectGraph, values_of
from tapeflow._formats.checkpoints.reading import BundleReader
from tapeflow._formats.checkpoints.restoring import Restoration
from tapeflow._protos.messages import Message

_NAMES_SHOWN = 10


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _refuse_any(names: Sequence[str], problem: str) -> None:
    if names:
        raise AssertionError(f"{problem}: {_listed(names)}.")


class LoadStatus:
    """The status when there was no checkpoint to restore. Each method returns the status."""

    def assert_consumed(self) -> Self:
        """Asserts that every saved value has been restored, and every object has been matched."""
        return self.assert_existing_objects_matched()

    def assert_existing_objects_matched(self) -> Self:
        """Asserts that every object that has values, and exists by now, has been matched."""
        return self.assert_nontrivial_match()

    def assert_nontrivial_match(self) -> Self:
        """Asserts that something other than the root has been matched."""
        raise AssertionError("Nothing was restored, since `save_path` was None.")

    def expect_partial(self) -> Self:
        """Silences the warning about saved values that are never restored."""
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Has nothing left to do, as values are restored at once."""

    initialize_or_restore = run_restore_ops


class ObjectStatus(LoadStatus):
    def __init__(self, restoration: Restoration, walk: Callable[[], ObjectGraph]) -> None:
        self._restoration, self._walk = restoration, walk
        progress = restoration.reader.prefix, restoration.nodes, restoration.matched
        self._warning = weakref.finalize(restoration, _warn_if_partial, *progress)

    def assert_consumed(self) -> Self:
        done = self.assert_existing_objects_matched()._restoration
        left = _saved_keys(done.nodes, done.matched - done.unused.keys())
        _refuse_any(left, f"No object has taken these values of {done.reader.prefix}")
        return self

    def assert_existing_objects_matched(self) -> Self:
        graph, done = self._walk(), self._restoration
        matched = {graph.id_of(trackable) for trackable in done.objects.values()}
        left = [n for n, node in enumerate(graph.nodes) if n not in matched and values_of(node)]
        _refuse_any([graph.paths[n] for n in left], f"{done.reader.prefix} has no values for")
        return self

    def assert_nontrivial_match(self) -> Self:
        if len(self._restoration.matched) <= 1:
            raise AssertionError(f"Only the root matched {self._restoration.reader.prefix}.")
        return self

    def expect_partial(self) -> Self:
        self._warning.detach()
        return self


def _saved_keys(nodes: Sequence[Message], besides: set[int]) -> list[str]:
    left = (node for node_id, node in enumerate(nodes) if node_id not in besides)
    return [attribute.checkpoint_key for node in left for attribute in node.attributes]


def _warn_if_partial(prefix: str, nodes: Sequence[Message], matched: set[int]) -> None:
    if left := _saved_keys(nodes, matched):
        from tapeflow._core import logs

        logs.warning(
            "These values of %s were never restored: %s. If that is as intended, call "
            "expect_partial() on the status that restore() returns.",
            *(prefix, _listed(left)),
        )


class NameStatus(LoadStatus):
    """Restores from a checkpoint that has no object graph, by the variables' own names."""

    def __init__(self, reader: BundleReader, walk: Callable[[], ObjectGraph]) -> None:
        self._prefix, self._walk = reader.prefix, walk
        self._restored = [variable for name, variable in self._variables() if name in reader]
        keyed = [(v, {VARIABLE_VALUE: name}) for name, v in self._variables() if name in reader]
        assign(reader, [Assignment(*pair) for pair in keyed])

    def _variables(self) -> list[tuple[str, Trackable]]:
        graph = self._walk()
        return [
            (values[VARIABLE_VALUE].name.removesuffix(":0"), node)
            for node, path in zip(graph.nodes, graph.paths)
            if VARIABLE_VALUE in (values := values_of(node)) and path != "save_counter"
        ]

    def assert_existing_objects_matched(self) -> Self:
        restored = set(map(id, self._restored))
        left = [name for name, variable in self._variables() if id(variable) not in restored]
        _refuse_any(left, f"{self._prefix} has no values for")
        return self

    def assert_nontrivial_match(self) -> Self:
        if not self._restored:
            raise AssertionError(f"No variable has the name of a tensor in {self._prefix}.")
        return self
