from hypothesis import given
from hypothesis import strategies as st

from meltwatch_stream.camera.ledger import Ledger

PERIOD_US = 200
IDS = {
    "none": lambda number: None,
    "constant": lambda number: 0,
    "16 bits": lambda number: number % (2**16 - 1) + 1,
    "64 bits": lambda number: number,
}


@given(
    ids=st.sampled_from(list(IDS)),
    last=st.integers(0, 10**5),
    missed=st.integers(0, 300) | st.integers(2**16 - 5, 2**16 + 5) | st.integers(0, 10**6),
)
def test_a_spell_without_buffers_is_counted_whatever_the_ids(ids, last, missed):
    ledger = Ledger(1e6 / PERIOD_US, 0)
    for number in last, last + missed + 1:
        t_us = number * PERIOD_US
        ledger.arrive(IDS[ids](number), t_us, t_us - 50, t_us)
        ledger.ran_dry = True
    assert ledger.lost == ({"overrun": missed} if missed else {})
