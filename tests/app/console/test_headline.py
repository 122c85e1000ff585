import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch.console.cells import ConsoleCell
from meltwatch.console.feed import Trend
from meltwatch.console.headline import headline
from meltwatch.report import pictures
from meltwatch_stream.clock import now_us
from meltwatch_stream.judging.geometry import Geometry
from meltwatch_stream.messages import AlarmCounts, Status
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.store.folder import DataFolder
from tests.rig.builds import ZERO_US, alarm_over, frame_at, log_frames


def status(age_s=0, **fields):
    known = {"t_us": now_us() - age_s * 10**6, "state": "monitoring", "run": "r", "model": "m"}
    return Status(**known | fields)


@given(
    st.sampled_from(["starting", "monitoring", "idle", "fault", "offline"]),
    st.sampled_from([0, 3600]),
    st.sampled_from([None, "m"]),
    st.sampled_from([None, "No broker"]),
    st.sampled_from([[], ["a-1"]]),
    st.sampled_from([None, "ok", "defect", "idle", "unknown"]),
)
def test_only_a_live_cell_with_nothing_wrong_is_green(
    state, age_s, model, problem, active, verdict
):
    cell = ConsoleCell("c1")
    cell.hear(status(age_s, state=state, model=model, alarms=AlarmCounts(active, [], 0, 0)))
    tone = headline(cell, problem, verdict and frame_at("r", 0, 0, None, verdict)).tone
    assert (tone == "dead") == bool(problem or age_s or state == "offline")
    well = state == "monitoring" and model and not active and verdict in (None, "ok")
    assert (tone == "ok") == bool(well and tone != "dead")


def test_a_cell_with_a_wrong_clock_comes_alive_with_its_second_status():
    cell, retained = ConsoleCell("c1"), status(age_s=3600)
    cell.hear(retained)
    cell.hear(retained)
    assert headline(cell, None).word == "Not monitored"
    cell.hear(status(age_s=3599))
    assert headline(cell, None).word == "OK"


def test_a_dead_cells_retained_status_is_no_sign_of_life_after_an_outage(monkeypatch):
    cell, later_s = ConsoleCell("c1"), time.monotonic() + 60
    cell.hear(status(age_s=60))
    monkeypatch.setattr(time, "monotonic", lambda: later_s)
    cell.hear(status(age_s=30))
    assert headline(cell, None).word == "Not monitored"


def test_an_alarm_that_came_and_went_between_two_pictures_shows():
    cell, good = ConsoleCell("c1"), frame_at("r", 9, 0, None)
    cell.hear(status())
    cell.hear(alarm_over("a-1", good, good, state="raised", cleared_us=None))
    cell.hear(alarm_over("a-1", good, good))
    assert headline(cell, None, good).word == "Defect"


def test_acknowledging_an_old_alarm_does_not_show_a_defect():
    cell, good = ConsoleCell("c1"), frame_at("r", 9, 0, None)
    cell.hear(status())
    cell.hear(alarm_over("a-1", good, good, state="acknowledged"))
    assert headline(cell, None, good).word == "OK"


def test_the_trend_shows_one_flagged_frame_in_thousands(tmp_path):
    folder, start_s = DataFolder(tmp_path, create=True), (now_us() - ZERO_US) / 1e6 - 5
    verdicts = ["ok"] * 1234 + ["defect"] + ["ok"] * 2765
    with folder.writing() as db:
        log_frames(
            db, [frame_at("r", n, start_s + n / 2000, None, v) for n, v in enumerate(verdicts)]
        )
    points = Trend(folder).of("r")["points"]
    assert [point[1:] for point in points if point[2]] == [(0.9, 1, 2.0)]
    assert {point[1] for point in points if not point[2]} == {0.1}


@pytest.mark.parametrize(
    ("kind", "black", "white"), [(np.uint8, 5, 250), (np.uint16, 64, 900), (np.float32, 1200, 2100)]
)
def test_any_depth_fills_the_palette_and_is_outlined_despite_a_hot_pixel(kind, black, white):
    y, x = np.indices((200, 300))
    frame = np.where(np.hypot(x - 180, y - 90) < 40, white, black).astype(kind)
    frame[3, 3] = 255 if kind is np.uint8 else 3 * white
    picture = pictures.false_colour(frame).sum(axis=2)
    assert picture[90, 180] > 600
    assert picture[190, 10] < 30
    assert pictures.false_colour(frame, 3 * white)[90, 180].sum() < 400
    path = pictures.svg_path(Geometry(frame.shape, PoolSettings()).outline(frame))
    points = np.array([pair.split(",") for pair in path.strip("Mz").split()], float)
    assert np.hypot(*(points - [180.5, 90.5]).T) == pytest.approx(39, abs=2.5)
