import threading

import pytest

from meltwatch_models.threaded import CHUNK, THREADS, map_ahead

AHEAD = (2 * THREADS + 1) * CHUNK


@pytest.mark.parametrize("count", [0, 1, CHUNK, AHEAD + 1, 1000])
def test_results_come_in_order(count):
    with map_ahead(str, range(count)) as results:
        assert list(results) == [str(number) for number in range(count)]


def test_it_works_only_so_far_ahead_and_stops_with_the_block():
    begun = []
    with map_ahead(begun.append, range(100_000)) as results:
        next(results)
    assert len(begun) <= AHEAD
    assert not any(each.name.startswith("meltwatch-read") for each in threading.enumerate())


@pytest.mark.skipif(THREADS < 2, reason="one core")
def test_the_earliest_error_is_raised_even_if_a_later_one_happens_first():
    later_failed = threading.Event()

    def fail(number):
        if number:
            later_failed.set()
        assert later_failed.wait(60)
        raise ValueError(f"item {number}")

    with pytest.raises(ValueError, match="item 0"), map_ahead(fail, range(2 * CHUNK)) as results:
        list(results)
