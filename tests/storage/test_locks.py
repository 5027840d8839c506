import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_barca import BarcaError
from airflow_provider_barca.storage import locks
from airflow_provider_barca.storage.schemes import open_object_store

HOLD = """
import sys
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.storage.locks import lock
with lock(open_object_store(sys.argv[1]), "t/"):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_killed_writer_gives_up_its_lock(tmp_path):
    def take():
        with locks.lock(open_object_store(str(tmp_path)), "t/"):
            return True

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ThreadPoolExecutor(1) as pool, subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        waiting = pool.submit(take)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        holder.kill()
        assert waiting.result(30)


def test_on_s3_a_dead_writers_lease_lapses_and_a_stalled_writer_stops(s3_url, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    objects = open_object_store(s3_url)
    objects.put("t/dead", b"last sign of life")
    with locks.lock(objects, "t/") as guard:
        assert "t/dead" not in list(objects.keys("t/"))
        monkeypatch.setattr(locks, "LEASE_SECONDS", 1e-6)
        with pytest.raises(BarcaError, match="lost touch"):
            guard()
    assert not list(objects.keys("t/"))
