"""Puts a model's files in its folder, so that the folder holds a whole model at every moment.

A model is several files, and no call replaces them all at once. So for a while each is a symbolic
link through one more link, `current`, which is switched from the old files to the new in one step.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator

from tapeflow._core import errors
from tapeflow._formats import gfile
from tapeflow._formats.filesystems import DISK, locate, reporting

MODEL_FILE = "saved_model.pb"

_NO_LINKS = (errno.EPERM, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV)
_STAGING = re.compile(r"\.saving-[0-9a-f]{16}")
# What describes the model before, and would mislead beside a new one.
_OF_ONE_SAVE = re.compile(
    r"fingerprint\.pb|saved_model\.pbtxt|variables/variables\.(index|data-.*)"
)


@contextlib.contextmanager
def publishing(folder: str) -> Iterator[str]:
    """Gives an empty folder to write a model in, and then moves its files to `folder`."""
    staging = gfile.join(folder, f".saving-{os.urandom(8).hex()}")
    new = gfile.join(staging, "new")
    try:
        gfile.makedirs(new)
        yield new
        names = sorted(_files(new), key=lambda name: name == MODEL_FILE)
        stale = [name for name in _files(folder) if _OF_ONE_SAVE.fullmatch(name)]
        stale = [name for name in stale if name not in names]
        for name in ("assets", "variables"):
            gfile.makedirs(gfile.join(folder, name))
    except BaseException:
        with contextlib.suppress(errors.OpError):
            gfile.rmtree(staging)
        raise
    if gfile.exists(gfile.join(folder, MODEL_FILE)):
        with reporting(folder):
            if not _switch(folder, staging, [*names, *stale]):
                gfile.remove(gfile.join(folder, MODEL_FILE))  # better none than a mixture
    for name in stale:
        gfile.remove(gfile.join(folder, name))
    for name in names:  # each file takes the place of the link that leads to it
        gfile.rename(gfile.join(new, name), gfile.join(folder, name), overwrite=True)
    _clear_staging(folder)


def _files(folder: str) -> list[str]:
    """Lists what a model may have in a folder, and leaves the user's other folders alone."""
    inner = [name for name in ("assets", "variables") if gfile.isdir(gfile.join(folder, name))]
    names = [name for name in gfile.listdir(folder) if name not in inner]
    return names + [
        f"{sub}/{name}" for sub in inner for name in gfile.listdir(gfile.join(folder, sub))
    ]


def _switch(folder: str, staging: str, names: list[str]) -> bool:
    """Makes the names in `folder` lead to the new files. Returns False if there are no links."""
    (system, folder), staging = locate(folder), locate(staging)[1]
    if system is not DISK:
        return False
    current, spare = os.path.join(staging, "current"), os.path.join(staging, "link")
    try:
        os.symlink("old", current, target_is_directory=True)
        for name in names:
            if os.path.exists(path := os.path.join(folder, name)):
                os.makedirs(os.path.dirname(os.path.join(staging, "old", name)), exist_ok=True)
                os.link(os.path.realpath(path), os.path.join(staging, "old", name))
    except OSError as error:
        if error.errno in _NO_LINKS:
            return False
        raise
    for name in names:
        path = os.path.join(folder, name)
        start = os.path.realpath(os.path.dirname(path))
        os.symlink(
            os.path.join(os.path.relpath(os.path.realpath(staging), start), "current", name), spare
        )
        os.replace(spare, path)
    os.symlink("new", spare, target_is_directory=True)
    os.replace(spare, current)
    return True


def _clear_staging(folder: str) -> None:
    """Removes this save's staging folder, and what saves that were cut short left behind."""
    system, local = locate(folder)
    with reporting(folder):
        for name in _files(folder) if system is DISK else ():
            path = os.path.join(local, name)
            if os.path.islink(path) and _STAGING.search(os.readlink(path)):
                if os.path.exists(path):
                    os.replace(os.path.realpath(path), path)
                else:
                    os.remove(path)
    for name in filter(_STAGING.fullmatch, gfile.listdir(folder)):
        gfile.rmtree(gfile.join(folder, name))
