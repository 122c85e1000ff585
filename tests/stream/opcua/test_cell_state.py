import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from meltwatch_stream.messages import (
    Alarm,
    AlarmCounts,
    FrameCounts,
    FrameMessage,
    State,
    Status,
    Verdict,
)
from meltwatch_stream.opcua.cell_state import FRESH_S, SILENT_S, CellState
from meltwatch_stream.opcua.variables import CELL, INPUTS, LOSS_CAUSES, OUTPUTS, STATES, VERDICTS
from meltwatch_stream.outputs.counters import Counters

HOLD_S = 0.25
ALARM = Alarm(
    id="r-1", revision=1, state="raised", kind="camera", run="r", first_seq=0, last_seq=0,
    first_us=0, last_us=0, raised_us=0, hint="plug it in",
)  # fmt: skip


def frame(verdict, seq=0):
    return FrameMessage(1, "r", seq, 0, verdict, None, None, None, None, 0)


def status(state="monitoring", fps=2000, active=()):
    frames = FrameCounts(10, 7, {"overrun": 1, "dropped": 2}, {}, 0)
    alarms = AlarmCounts(list(active), [], 0, 0)
    return Status(t_us=0, state=state, run="r", model="m", fps=fps, frames=frames, alarms=alarms)


def hearing(*timed, stored=None):
    cell_state = CellState(HOLD_S, lambda _: stored)
    for at_s, message in timed:
        cell_state.hear(message, at_s, at_s)
    return cell_state


def verdict(cell_state, at_s):
    return VERDICTS[cell_state.values(at_s, None)["Result.Verdict"]]


def test_the_tables_cover_the_messages():
    assert set(STATES) == set(get_args(State))
    assert set(VERDICTS) == set(get_args(Verdict))
    assert set(LOSS_CAUSES) == set(Counters().lost)
    values = hearing((0, status()), (0, frame("ok"))).values(0, None)
    assert values.keys() == CELL.keys()
    assert [values[f"Frames.{name}"] for name in ("Lost", "Dropped", "Incomplete")] == [3, 2, 0]


def test_the_manual_lists_every_variable():
    page = (Path(__file__).parents[3] / "docs" / "opcua.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| (`[A-Z].*) \| (\w+) \| (.*) \|$", page)
    listed = {}
    for names, type_, meaning in rows:
        for name in re.findall("`(.*?)`", names):  # variables that are alike share a row
            word = name.partition(".")[2].lower()
            own = meaning.replace("that kind", f"kind {word}")
            listed[name] = type_, own.replace("for that cause", f"as {word}")
    assert listed == {
        name: (each.type, each.meaning.rstrip(".")) for name, each in (OUTPUTS | INPUTS).items()
    }


def test_one_defect_among_good_frames_is_held_for_the_plc():
    cell_state = hearing((0, status()), (1, frame("defect", 7)), (1.001, frame("ok", 8)))
    assert (verdict(cell_state, 1.2), cell_state.values(1.2, None)["Result.Seq"]) == ("defect", 7)
    assert verdict(cell_state, 1.3) == "ok"


@pytest.mark.parametrize(("fps", "good_s", "stale_s"), [(2000, 0.4, 0.6), (2, 1.2, 1.3)])
def test_ok_lasts_until_the_next_frame_is_overdue(fps, good_s, stale_s):
    cell_state = hearing((0, status(fps=fps)), (0, frame("ok")))
    assert (verdict(cell_state, good_s), verdict(cell_state, stale_s)) == ("ok", "unknown")


def test_the_falling_rate_of_a_stopped_camera_does_not_revive_its_last_ok():
    cell_state = hearing((0, status()), (0, frame("ok")), (1, status(fps=1)))
    assert verdict(cell_state, 1) == "unknown"


def test_a_backlog_of_old_frames_is_not_good_but_its_defects_show():
    cell_state = hearing((10, status()))
    cell_state.hear(frame("ok"), made_s=5, now_s=10)
    assert verdict(cell_state, 10) == "unknown"
    cell_state.hear(frame("defect"), made_s=5, now_s=10)
    assert verdict(cell_state, 10) == "defect"


def test_alarms_follow_their_highest_revision():
    cell_state = hearing((0, status()), (0, frame("ok")), (0, ALARM))
    values = cell_state.values(0, None)
    assert [values[name] for name in ("Alarm.Camera", "Result.Good")] == [True, False]
    for message in (replace(ALARM, revision=2, state="cleared", cleared_us=1), ALARM):
        cell_state.hear(message, 0, 0)
        assert cell_state.values(0, None)["Result.Good"]


@pytest.mark.parametrize(("stored", "hint"), [(ALARM, "plug it in"), (None, "")])
def test_an_alarm_from_before_the_start_is_shown(stored, hint):
    values = hearing((0, status(active=["r-1"])), stored=stored).values(0, None)
    assert [values[f"Alarm.{name}"] for name in ("Active", "Id", "Hint")] == [True, "r-1", hint]


MESSAGES = st.sampled_from([*map(frame, VERDICTS), frame("ok"), *map(status, STATES)])


@given(st.lists(st.tuples(st.floats(0, 1), MESSAGES), max_size=8), st.floats(0, 1), st.booleans())
def test_only_a_fresh_ok_from_a_live_monitor_is_good(steps, wait_s, broker_up):
    now_s, timed = 0.0, [(0.0, status()), (0.0, frame("ok"))]
    for step_s, message in steps:
        timed.append((now_s := now_s + step_s, message))
    now_s += wait_s
    frames = [(at_s, each.verdict) for at_s, each in timed if type(each) is FrameMessage]
    states = [(now_s - at_s, each.state) for at_s, each in timed if type(each) is Status]
    expected = (
        broker_up
        and states[-1][0] <= SILENT_S
        and states[-1][1] == "monitoring"
        and now_s <= frames[-1][0] + FRESH_S
        and frames[-1][1] == "ok"
        and all(now_s - at_s > HOLD_S or each in ("ok", "idle") for at_s, each in frames)
    )
    assert hearing(*timed).values(now_s, None if broker_up else "gone")["Result.Good"] == expected
