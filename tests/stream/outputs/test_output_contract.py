"""What every output keeps to. The outputs come from a real monitor, so a new one is covered."""

import copy
import threading

import msgspec
import numpy as np
import pytest

from meltwatch_stream.clock import now_us
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.outputs.counters import Counters
from meltwatch_stream.outputs.flags import FlagPublisher
from meltwatch_stream.outputs.output import Output, Results
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import verdicts
from meltwatch_stream.store.folder import DataFolder
from tests.rig.listener import Listener
from tests.rig.waiting import until

every_output = pytest.mark.parametrize("kind", Output.__subclasses__())


@pytest.fixture(scope="module")
def broker():
    with embedded_broker(0) as url:
        yield url


@pytest.fixture
def monitor(tmp_path, broker):
    """Open but not running, so it has no connection to the broker yet. Its source cannot wait."""
    np.save(tmp_path / "dark.npy", np.zeros((5, 16, 16), np.uint8))
    settings = Settings(
        cell="c1",
        source=str(tmp_path / "dark.npy"),
        fps=100,
        broker=broker,
        data_dir=tmp_path / "data",
        recording={"mode": "all"},
        metrics={"port": 0},
    )
    with open_monitor(settings) as opened:
        yield opened


@pytest.fixture
def output(monitor, kind):
    [only] = [each for each in monitor._outputs if type(each) is kind]
    return only


def results_of(monitor, seqs):
    messages = [
        FrameMessage(1, monitor.run_id, seq, now_us(), "unknown", None, None, None, None, 0)
        for seq in seqs
    ]
    return Results(
        [np.full((16, 16), seq, np.uint8) for seq in seqs],
        Verdicts(messages, [seq / 100 for seq in seqs]),
        [msgspec.json.encode(message) for message in messages],
        monitor._active.recipe,
    )


def logged(tmp_path, run):
    with DataFolder(tmp_path / "data").reading() as db:
        return [message.seq for message in verdicts.read(db, run, 0, 100)]


@every_output
def test_close_ends_the_threads_that_start_began(monitor, output):
    before = set(threading.enumerate())
    output.start()
    started = set(threading.enumerate()) - before
    output.send(results_of(monitor, range(3)))
    output.close()
    assert not any(thread.is_alive() for thread in started)


@every_output
def test_an_output_leaves_the_results_as_they_were_for_the_next(monitor, output):
    results = results_of(monitor, range(3))
    frames, judged, payloads = copy.deepcopy(results[:3])
    output.start()
    output.send(results)
    output.close()
    assert (results.verdicts, results.payloads) == (judged, payloads)
    assert np.array_equal(results.frames, frames)


@every_output
def test_an_output_is_not_behind_once_a_run_has_ended(monitor, output):
    monitor.run()
    assert not output.is_behind()


@pytest.mark.parametrize("kind", [FlagPublisher, Counters, Recorder])
def test_each_verdict_sent_is_kept_or_counted_by_the_close(tmp_path, monitor, kind, output):
    output.start()
    for seqs in (range(1), range(1, 7)):
        output.send(results_of(monitor, seqs))
    output.close()
    monitor._reporter.report()
    counts = monitor.status.frames
    taken = {
        FlagPublisher: counts.unpublished,
        Counters: counts.judged,
        Recorder: len(logged(tmp_path, monitor.run_id)),
    }
    assert taken == dict.fromkeys(taken, 0) | {kind: 7}


def test_a_run_hands_every_frame_to_every_output_in_order(tmp_path, monitor, broker):
    with Listener(broker) as listener:
        counts = monitor.run().frames
        until(lambda: len(listener["frame"]) == counts.judged)
    assert counts.judged + counts.lost["overrun"] == 5
    heard = [message["seq"] for message in listener["frame"]]
    assert heard == logged(tmp_path, monitor.run_id) == sorted(set(heard)) != []
