"""`tf.train.CheckpointManager`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from tapeflow._formats import gfile
from tapeflow._formats.checkpoints import folders
from tapeflow._formats.checkpoints.checkpoint import Checkpoint, CheckpointOptions
from tapeflow._formats.checkpoints.writing import remove_bundle
from tapeflow._formats.filesystems import Path


class CheckpointManager:
    """Keeps the last `max_to_keep` saves in a folder, or all of them for None.

    It goes on from the last manager of that folder. An older save is spared for good once in each
    `keep_checkpoint_every_n_hours`. With `checkpoint_interval`, `save` does nothing until
    `step_counter` has advanced by so much.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Path,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"`max_to_keep` must be positive or None, but is {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`checkpoint_interval` needs a `step_counter`.")
        self._checkpoint, self._directory = checkpoint, directory
        self._max_to_keep, self._spare_every_hours = max_to_keep, keep_checkpoint_every_n_hours
        self._prefix = gfile.join(os.fsdecode(directory), checkpoint_name)
        self._step_counter, self._interval = step_counter, checkpoint_interval
        self._init_fn, self._last_step = init_fn, last_checkpoint_step
        self._latest: str | None = None
        self._saved_at: dict[str, float] = {}  # for the saves that may be deleted, oldest first
        now = time.time()
        self._last_spared = now - 1
        if (state := folders.get_checkpoint_state(directory)) is not None:
            self._latest = state.model_checkpoint_path
            self._last_spared = min(state.last_preserved_timestamp, now)
            stamped = zip(state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps)
            self._saved_at = {p: min(t, now) for p, t in stamped if min(t, now) > self._last_spared}

    @property
    def checkpoint(self) -> Checkpoint:
        return self._checkpoint

    @property
    def directory(self) -> Path:
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the saves, oldest first, without those that were spared for good."""
        return list(self._saved_at)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Saves, deletes what is too old, and returns the prefix, or None if no save was due."""
        step = None if self._interval is None else int(self._step_counter)
        if step is not None and self._last_step is not None:
            is_early = check_interval and step < self._last_step + (self._interval or 0)
            if is_early or step == self._last_step:
                return None
        options = options or CheckpointOptions()
        with self._checkpoint._counting() as count:
            number = count if checkpoint_number is None else int(checkpoint_number)
            prefix = self._checkpoint._write(f"{self._prefix}-{number}", options)
        self._saved_at.pop(prefix, None)
        self._saved_at[prefix] = time.time()
        self._latest, self._last_step = prefix, step
        # The folder must name the new save before an old one goes, and list that until it is gone.
        self._record(prefix)
        if self._sweep():
            self._record(prefix)
        self._checkpoint._announce(prefix, options)
        return prefix

    def _record(self, latest: str) -> None:
        times = list(self._saved_at.values())
        state = folders.generate_checkpoint_state_proto(
            self._directory, latest, self._saved_at, times, self._last_spared
        )
        folders.write_state(self._directory, state)

    def _sweep(self) -> bool:
        """Says whether any save was too old."""
        surplus = list(self._saved_at.items())[: -self._max_to_keep] if self._max_to_keep else []
        hours = self._spare_every_hours
        for prefix, saved_at in surplus:
            if hours and saved_at - hours * 3600 >= self._last_spared:
                self._last_spared = saved_at
            elif not any(_same(prefix, kept) for kept in self.checkpoints[len(surplus) :]):
                remove_bundle(prefix)
        for prefix, _ in surplus:
            del self._saved_at[prefix]
        return bool(surplus)

    def restore_or_initialize(self) -> str | None:
        """Restores the latest save and returns its prefix. If there is none, calls `init_fn`."""
        if self._latest is not None:
            self._checkpoint.restore(self._latest)
            if self._interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        """Returns at once, since every save has ended by the time it returns."""


def _same(prefix: str, other: str) -> bool:
    """An earlier manager may have spelt the folder differently."""
    return os.path.abspath(prefix) == os.path.abspath(other)
