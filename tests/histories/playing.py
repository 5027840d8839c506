"""Plays the history of a seed, on either driver."""

import os
import tempfile
import uuid
from pathlib import Path

from tests.histories.history import play
from tests.histories.in_process import InProcess
from tests.histories.on_cluster import OnCluster

_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # The store flushes each write to the disk.


def play_in_process(seed, history, store_url=None):
    with tempfile.TemporaryDirectory(prefix="barca-history-", dir=_IN_MEMORY) as folder:
        return play(seed, history, InProcess(f"h{seed}", Path(folder), store_url or f"{folder}/store"))


def play_on_cluster(seed, history, cluster):
    name = f"h{seed}_{uuid.uuid4().hex[:6]}"
    return play(seed, history, OnCluster(name, cluster.home / "histories" / name, cluster))
