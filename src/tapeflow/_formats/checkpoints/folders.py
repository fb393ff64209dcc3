"""The file named "checkpoint", which lists a folder's saves and says which is the latest."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from google.protobuf import text_format

from tapeflow._core import errors
from tapeflow._formats import gfile
from tapeflow._formats.checkpoints.writing import remove_bundle, replace_file
from tapeflow._formats.filesystems import SCHEME, Path
from tapeflow._protos import messages
from tapeflow._protos.messages import Message

_POLL_SECONDS = 1


def _is_absolute(path: str) -> bool:
    return os.path.isabs(path) or SCHEME.match(path) is not None


def _state_path(folder: Path, name: str | None) -> str:
    return gfile.join(os.fsdecode(folder), name or "checkpoint")


def _change_paths(state: Message, change: Callable[[str], str]) -> Message:
    state.model_checkpoint_path = change(state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = list(map(change, state.all_model_checkpoint_paths))
    return state


def get_checkpoint_state(checkpoint_dir: Path, latest_filename: str | None = None) -> Message:
    """Returns the folder's CheckpointState, or None if it has none."""
    folder, path = os.fsdecode(checkpoint_dir), _state_path(checkpoint_dir, latest_filename)
    if not gfile.exists(path):
        return None
    try:
        with gfile.GFile(path) as file:
            state = text_format.Merge(file.read(), messages.checkpoint.CheckpointState())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise errors.DataLossError(None, None, f"{path} is damaged: {error}") from None
    if not state.model_checkpoint_path:
        raise ValueError(f"{path} names no checkpoint.")
    return _change_paths(state, lambda own: own if _is_absolute(own) else gfile.join(folder, own))


def generate_checkpoint_state_proto(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Message:
    """Returns a CheckpointState whose list ends with the latest, `model_checkpoint_path`."""
    folder, latest = os.fsdecode(save_dir), os.fsdecode(model_checkpoint_path)
    paths = [os.fsdecode(path) for path in all_model_checkpoint_paths or ()]
    if paths[-1:] != [latest]:
        paths.append(latest)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(f"{paths} need a timestamp each, not {all_model_checkpoint_timestamps}.")
    state = messages.checkpoint.CheckpointState(
        model_checkpoint_path=latest,
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    return _change_paths(state, lambda own: own if _is_absolute(own) else _relative(own, folder))


def _relative(path: str, folder: str) -> str:
    """A reader puts the folder in front of each path that is not absolute."""
    return os.path.relpath(path, folder or ".")


def write_state(
    folder: Path, state: Message, latest_filename: str | None = None, relative: bool = True
) -> None:
    """With `relative`, no path is left absolute, so that the folder can be moved."""
    path = _state_path(folder, latest_filename)
    if relative:
        base = os.fsdecode(folder)
        _change_paths(state, lambda own: _relative(own, base) if _is_absolute(own) else own)
    replace_file(path, text_format.MessageToString(state).encode())


def update_checkpoint_state(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces the folder's CheckpointState."""
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    write_state(save_dir, state, latest_filename, relative=False)


def _marks(prefix: Path) -> list[str]:
    """Returns a checkpoint's index, or its files if it is of the older format."""
    index = f"{os.fsdecode(prefix)}.index"
    return [index] if gfile.exists(index) else gfile.glob(prefix)


def checkpoint_exists(checkpoint_prefix: Path) -> bool:
    return bool(_marks(checkpoint_prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Path]) -> list[float]:
    """Returns when each of the checkpoints that exist was saved, in seconds."""
    present = filter(None, map(_marks, checkpoint_prefixes))
    return [gfile.stat(paths[0]).mtime_nsec / 1e9 for paths in present]


def remove_checkpoint(
    checkpoint_prefix: Path, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Removes a checkpoint's files, and the meta graph beside them."""
    prefix = os.fsdecode(checkpoint_prefix)
    if checkpoint_format_version == 2:
        remove_bundle(prefix)
    else:
        for path in gfile.glob(prefix):
            gfile.remove(path)
    if gfile.exists(meta_graph := f"{prefix}.{meta_graph_suffix}"):
        gfile.remove(meta_graph)


def latest_checkpoint(checkpoint_dir: Path, latest_filename: str | None = None) -> str | None:
    """Returns the prefix of the folder's latest save, or None if there is none."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if checkpoint_exists(state.model_checkpoint_path):
        return state.model_checkpoint_path
    from tapeflow._core import logs

    logs.error("The latest checkpoint, %s, is missing.", state.model_checkpoint_path)
    return None


def checkpoints_iterator(
    checkpoint_dir: Path,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yields the latest checkpoint whenever there is a new one.

    After `timeout` seconds without one it ends, unless `timeout_fn` is given and returns False.
    """
    last = None
    while True:
        since = time.time()
        while (latest := latest_checkpoint(checkpoint_dir)) in (None, last):
            if timeout is None or time.time() + _POLL_SECONDS <= since + timeout:
                time.sleep(_POLL_SECONDS)
            elif timeout_fn is None or timeout_fn():
                return
            else:
                since = time.time()
        assert latest is not None
        last, since = latest, time.time()
        yield latest
        time.sleep(max(0, since + min_interval_secs - time.time()))
