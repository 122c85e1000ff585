from collections import Counter

import pytest

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.conditions import Conditions
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.source import Batch

FRAME = FrameMessage(1, "r", 0, 0, "unknown", None, None, None, None, 0)


def after(spoilt, fps):
    """The conditions and the alarm revisions after frames that are spoilt or not."""
    announced = []
    conditions = Conditions(Settings(), AlarmBook("r", announced.append), lambda *_: None, 0)
    for seq, bad in enumerate(spoilt):
        problem = ("picture", "saturated") if bad else None
        conditions.observe(Batch(), Verdicts([FRAME], [seq / fps], None, problem, bad))
        conditions.review(seq / fps, seq, None, fps, None)
    return conditions, announced


@pytest.mark.parametrize("fps", [6, 30, 2000])
@pytest.mark.parametrize(("of_ten", "fault"), [(1, False), (5, True), (9, True), (10, True)])
def test_a_lasting_share_of_unjudgeable_frames_is_one_fault(fps, of_ten, fault):
    _, announced = after([seq % 10 < of_ten for seq in range(5 * fps)], fps)
    assert [each.state for each in announced] == ["raised"] * fault


def test_the_fault_ends_with_good_frames_or_with_no_frames():
    assert not after([True] * 30 + [False] * 15, 30)[0].faults
    conditions, _ = after([True] * 30, 30)
    assert conditions.faults
    conditions.review(6, 30, None, 30, None)
    assert not conditions.faults


def test_an_acknowledgement_builds_on_the_latest_revision_not_the_stored_one():
    announced = []
    book = AlarmBook("r", announced.append)
    book.raise_alarm("defect", first_seq=0, last_seq=0, first_us=0, last_us=0, hint="")
    book.clear("defect")
    for _ in range(2):
        book.acknowledge(announced[0], "me", 1)
    assert [(each.revision, each.cleared_us is None) for each in announced] == [
        (1, True),
        (2, False),
        (3, False),
    ]
    assert book.counts(0).unacknowledged_count == 0


def test_a_loss_alarm_tells_an_operator_its_main_cause():
    conditions, announced = after([], 30)
    conditions.observe_losses(100, Counter(overrun=1, dropped=9))
    conditions.review(0, 0, None, 30, None)
    assert announced[0].hint.startswith("10 of 100 frames went unjudged in a second: they never")
