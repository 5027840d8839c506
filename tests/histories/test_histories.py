"""A quick share of the random histories. `python -m tests.histories --help` tells how to play more, or shrink one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.histories.history import IN_PROCESS_MOVES, SCHEDULER_MOVES, draw
from tests.histories.playing import play_in_process, play_on_cluster


def assert_right(outcome):
    assert not outcome.differences, str(outcome)


@pytest.mark.parametrize("seed", range(20))
def test_a_history_ends_as_the_model_says(seed):
    assert_right(play_in_process(seed, draw(seed, IN_PROCESS_MOVES)))


def test_on_each_kind_of_store(store_url):
    assert_right(play_in_process(40, draw(40, SCHEDULER_MOVES), store_url))


def test_under_a_scheduler(cluster):
    with ThreadPoolExecutor() as pool:
        for outcome in pool.map(lambda seed: play_on_cluster(seed, draw(seed, SCHEDULER_MOVES), cluster), [0, 1]):
            assert_right(outcome)


def test_a_seed_gives_the_same_history_each_time():
    first, second = (play_in_process(7, draw(7, IN_PROCESS_MOVES)) for _ in range(2))
    assert first.checked
    assert (first.log, first.checked, first.excused) == (second.log, second.checked, second.excused)
