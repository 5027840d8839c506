"""How long a file has stood still, by its own times. They are ctimes, because a writer can set mtime to anything."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISLNK

from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore

_STAMPED_BY_THIS_HOST = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_COARSEST_TICK = 1.0
_LONGEST_WRITE_BYTES = 2 << 30
_SLOWEST_BYTES_A_SECOND = 1 << 20


def claimed_age(objects: ObjectStore, info: ObjectInfo) -> float:
    """It is wrong by as much as a file server's clock is."""
    if not objects.is_local:
        return time.time() - info.modified
    with suppress(OSError):
        return time.time() - os.stat(objects.locate(info.key)).st_ctime
    return 0


def proven_age(objects: ObjectStore, info: ObjectInfo) -> float:
    """The file has been as it is, and where it is under the root, for at least this long. 0 where nothing is sure."""
    if not objects.is_local:
        return 0
    now = time.time()
    changed = 0.0
    key = info.key
    own_devices = _own_devices(second=int(now))
    while key:  # Its folders too: the files in one that has just been moved here keep their old times.
        try:
            status = os.lstat(objects.locate(key))
        except OSError:
            return 0
        if S_ISLNK(status.st_mode) or status.st_dev not in own_devices:
            return 0
        changed = max(changed, status.st_ctime)
        key = key.rpartition("/")[0]
    # A write is stamped as it begins, and the file grows until it ends.
    last_write = min(info.size, _LONGEST_WRITE_BYTES) / _SLOWEST_BYTES_A_SECOND
    return max(now - changed - _COARSEST_TICK - last_write, 0)


@lru_cache(maxsize=1)
def _own_devices(second: int) -> frozenset[int]:
    """
    List the devices whose times this host stamps. An old file on one is ready at the first look, not 2 s later.

    They are read anew each second, since a later mount may take a device's number. Only Linux has this list.
    """
    with suppress(OSError):
        return devices_in(Path("/proc/self/mountinfo").read_text(errors="replace"))
    return frozenset()


def devices_in(mountinfo: str) -> frozenset[int]:
    """By number, not by mount point: one mount may hide another, and a look at a dead server's would hang."""
    mounts = (line.partition(" - ") for line in mountinfo.split("\n"))
    own = (mount.split(" ")[2] for mount, _, kind in mounts if kind.partition(" ")[0] in _STAMPED_BY_THIS_HOST)
    return frozenset(os.makedev(*map(int, number.split(":"))) for number in own)
