import threading
from itertools import islice

import pytest

from meltwatch_models import threaded
from meltwatch_models.threaded import CHUNK, THREADS, map_ahead

AHEAD = (2 * THREADS + 2) * CHUNK


@pytest.fixture(autouse=True)
def all_work_is_slow(monkeypatch):
    monkeypatch.setattr(threaded, "_WORTH_A_THREAD_S", 0)


def test_quick_work_stays_on_the_callers_thread(monkeypatch):
    monkeypatch.setattr(threaded, "_WORTH_A_THREAD_S", 60)
    with map_ahead(lambda _: threading.get_ident(), range(AHEAD)) as threads:
        assert list(threads) == [threading.get_ident()] * AHEAD


@pytest.mark.parametrize("count", [0, 1, CHUNK, AHEAD + 1, 1000])
def test_results_come_in_order(count):
    with map_ahead(str, range(count)) as results:
        assert list(results) == [str(number) for number in range(count)]


def test_it_works_only_so_far_ahead_and_stops_with_the_block():
    begun = []
    with map_ahead(begun.append, range(100_000)) as results:
        list(islice(results, CHUNK + 1))
    assert 2 * CHUNK <= len(begun) <= AHEAD
    assert not any(each.name.startswith("meltwatch-read") for each in threading.enumerate())


@pytest.mark.skipif(THREADS < 2, reason="one core")
def test_the_earliest_error_is_raised_even_if_a_later_one_happens_first():
    later_failed = threading.Event()

    def fail(number):
        if number < CHUNK:
            return
        if number > CHUNK:
            later_failed.set()
        assert later_failed.wait(60)
        raise ValueError(f"item {number}")

    with map_ahead(fail, range(3 * CHUNK)) as results, pytest.raises(ValueError, match=f"{CHUNK}"):
        list(results)
