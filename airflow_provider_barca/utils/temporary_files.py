"""Private temporary files that lazy readers scan. They last until the task ends."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from uuid import uuid4

# By process, so that a forked child never removes what its parent still reads.
_folders: dict[int, str] = {}


def new_temporary_file() -> Path:
    """A path for a parquet file, in a folder that only this user can enter."""
    if os.getpid() not in _folders:
        _folders[os.getpid()] = tempfile.mkdtemp(prefix="barca-delivered-")
    return Path(_folders[os.getpid()], f"{uuid4().hex}.parquet")


@atexit.register
def discard_temporary_files() -> None:
    """Remove this process's temporary files. Lazy tables that `read_delivered` gave cannot be read afterwards."""
    if folder := _folders.pop(os.getpid(), None):
        shutil.rmtree(folder, ignore_errors=True)
