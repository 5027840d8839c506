import asyncio
import threading
from contextlib import ExitStack

import pytest

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.listing import shared
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.shared import following
from airflow_provider_barca.listing.waits import FileWait
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import error


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def file_wait(path, settle=0):
    return FileWait(path, 1, None, settle)


async def until_done(verdicts):
    while (await anext(verdicts)).missing:
        pass


@pytest.fixture
def refreshes(monkeypatch):
    """The thread of each refresh."""
    threads, refresh = [], Listing.refresh
    monkeypatch.setattr(Listing, "refresh", lambda *args: threads.append(threading.current_thread()) or refresh(*args))
    return threads


def test_waits_with_their_own_patterns_and_start_times_share_each_listing(proxied_s3, refreshes):
    url, proxy = proxied_s3

    async def scenario():
        with ExitStack() as stack:
            started, streams = asyncio.get_running_loop().time(), []
            for number in range(200):
                streams.append(stack.enter_context(following(file_wait(f"{url}/{number}-*.csv"), 0.1)))
                await asyncio.sleep(0.001)
            assert {(await anext(stream)).missing for stream in streams} == {"no file matches"}
            await asyncio.to_thread(open_object_store(url).put, "7-a.csv", b"x")
            await until_done(streams[7])
            return (asyncio.get_running_loop().time() - started) / 0.1

    intervals = run(scenario())
    listings = [request for request in proxy.requests if request.method == "GET"]
    assert len(listings) <= len(refreshes) + 1 <= intervals + 2  # One more, at first, to see if the prefix is large.
    assert threading.main_thread() not in refreshes


def test_a_wait_costs_nothing_while_nothing_changes(tmp_path, refreshes):
    (tmp_path / "other").touch()
    turns = []

    class Counting(FileWait):
        def report(self, listing, changed):
            turns.append(list(changed))
            return super().report(listing, changed)

    async def scenario():
        with following(Counting(f"{tmp_path}/*.csv", 1, None, 0), 0.02):
            for _ in range(1000):
                await asyncio.sleep(0.02)
                if len(refreshes) > 5:
                    break

    run(scenario())
    assert turns == [["other"]]


def test_a_file_settles_without_waiting_for_the_next_listing(tmp_path, refreshes):
    (tmp_path / "a").touch()

    async def scenario():
        with following(file_wait(f"{tmp_path}/*", settle=0.1), 3600) as verdicts:
            await until_done(verdicts)

    run(scenario())
    assert len(refreshes) == 1


def test_a_newcomer_sets_a_quicker_pace_and_the_last_to_leave_ends_the_feed(tmp_path):
    async def scenario():
        with following(file_wait(f"{tmp_path}/a"), 3600) as slow:
            await anext(slow)
            (tmp_path / "a").touch()
            with following(file_wait(f"{tmp_path}/./a"), 0.02) as quick:
                await until_done(quick)
                await until_done(slow)
        await asyncio.gather(*(feed._task for feed in shared._feeds.values()))
        return dict(shared._feeds)

    assert run(scenario()) == {}


def test_a_transient_error_is_reported_and_outlived(proxied_s3):
    url, proxy = proxied_s3
    open_object_store(url).put("a.csv", b"x")
    proxy.fail(error(503, "SlowDown"), times=1000)

    async def scenario():
        with following(file_wait(f"{url}/*.csv"), 0.02) as verdicts:
            assert "SlowDown" in (await anext(verdicts)).missing
            proxy.heal()
            await until_done(verdicts)

    run(scenario())


def test_a_permanent_fault_is_raised(proxied_s3):
    url, proxy = proxied_s3
    proxy.fail(error(403, "AccessDenied"), times=1000)

    async def scenario():
        with following(file_wait(f"{url}/*.csv"), 0.02) as verdicts:
            await until_done(verdicts)

    with pytest.raises(StoreRefusedError, match="AccessDenied"):
        run(scenario())
