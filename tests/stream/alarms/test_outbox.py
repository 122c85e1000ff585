import json
from contextlib import closing

import pytest

from meltwatch_stream.alarms.outbox import Outbox
from meltwatch_stream.store import alarms
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.writer import StoreWriter
from tests.rig.builds import alarm_over, frame_at
from tests.rig.waiting import until


class HeldLink:
    def __init__(self):
        self.up, self.connections = False, 1
        self.ids, self.unanswered = [], []

    def send(self, name, payload, delivered):
        self.ids.append(int(json.loads(payload)["id"]))
        self.unanswered.append(delivered)

    def carry(self, outbox):
        self.up = True
        outbox.flush()
        while self.unanswered:
            self.unanswered.pop(0)()


def numbered(number):
    frame = frame_at("r", 0, 0, None, "defect")
    return alarm_over(str(number), frame, frame)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("meltwatch_stream.alarms.outbox.MAX_UNDELIVERED", 5)
    return DataFolder(tmp_path, create=True)


@pytest.mark.parametrize("left_over", [0, 12])
def test_after_an_overflow_every_revision_is_sent_once_and_in_order(folder, left_over):
    earlier, link = [numbered(number) for number in range(left_over)], HeldLink()
    with folder.writing() as db:
        for alarm in earlier:
            alarms.save(db, alarm)
    with closing(StoreWriter(folder)) as writer:
        writer.start()
        outbox = Outbox(link, writer, earlier)
        for number in range(left_over, 40):
            outbox.add(numbered(number))
            if number > 22:
                link.carry(outbox)
            assert len(outbox) == number + 1 - len(link.ids)
        until(lambda: link.carry(outbox) or not outbox.waiting, 10)
        outbox.add(numbered(40))
        link.carry(outbox)
    assert link.ids == list(range(41))
    with folder.reading() as db:
        assert alarms.undelivered(db) == []


def test_a_failing_disk_holds_back_no_new_alarm_after_an_overflow(folder):
    class FailingWriter:
        problem = "the disk is full"

        def submit(self, *_):
            pass

    link = HeldLink()
    outbox = Outbox(link, FailingWriter(), [])
    for number in range(8):
        outbox.add(numbered(number))
    link.carry(outbox)
    outbox.add(numbered(8))
    link.carry(outbox)
    assert (link.ids, len(outbox)) == ([0, 1, 2, 3, 4, 8], 3)
