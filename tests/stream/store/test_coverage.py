"""Only frames prove that a job was watched. Times are in seconds, at 10 frames a second."""

import sqlite3
from contextlib import closing

import pytest

from meltwatch.report.build import Build
from meltwatch_stream.messages import Context
from meltwatch_stream.store import alarms, job_totals, jobs, log, migrations, runs, spans, summaries
from meltwatch_stream.store.archive import archive_job
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor
from meltwatch_stream.store.queries import coverage
from tests.rig.builds import ZERO_US, alarm_over, at, frame_at

ADA = Actor("Ada", "console")


class Cell:
    """Writes what a monitor would, a second at a time. A layer takes 10 s."""

    def __init__(self, db):
        self.db, self.run, self.seq, self.logged = db, None, 0, -1

    def start(self, run, at_s, source="sim"):
        self.run, self.seq, self.logged = run, 0, -1
        runs.begin(self.db, run, source, at(at_s))

    def job(self, name, at_s, actor=log.CELL):
        jobs.switch(self.db, actor, name, at(at_s))

    def sees(self, from_s, to_s, verdict="ok", job="j", clock_s=0, step=1):
        seen = [
            frame_at(
                self.run, self.seq + index, tenth / 10 + clock_s,
                Context(False, job, 1 + tenth // 100, 1, tenth % 100 / 10, 0), verdict,
            )
            for index, tenth in enumerate(range(from_s * 10, to_s * 10, step))
        ]  # fmt: skip
        for first in range(0, len(seen), 10):
            summaries.add(self.db, seen[first : first + 10], self.logged)
            self.logged = seen[first : first + 10][-1].seq
        self.seq += len(seen)
        runs.mark_alive(self.db, self.run, at(to_s + clock_s))
        return seen

    def gaps(self, job="j"):
        return [
            (each.cause, *(round((t_us - ZERO_US) / 1e6) for t_us in each[1:3]), *each.layers[0])
            for each in coverage.coverage(self.db, job, False).outages
        ]


@pytest.fixture
def cell(tmp_path):
    with DataFolder(tmp_path / "data", create=True).writing() as db:
        made = Cell(db)
        made.start("a", 0)
        yield made


def test_a_job_seen_throughout_has_no_gap(cell):
    cell.job("j", 0)
    cell.sees(0, 20)
    cell.job(None, 20)
    assert coverage.coverage(cell.db, "j", False) == (20 * 10**6, [], 200, 200)


@pytest.mark.parametrize(("who", "gaps"), [(log.CELL, [("monitor down", 5, 25, 2)]), (ADA, [])])
def test_a_job_that_ends_with_its_monitor_and_returns_went_on_unseen(cell, who, gaps):
    cell.job("j", 0)
    cell.sees(0, 5)
    cell.job(None, 5, who)
    runs.mark_alive(cell.db, "a", at(6))
    cell.start("b", 23)
    cell.job("j", 25, who)
    cell.sees(25, 30)
    cell.job(None, 30)
    assert cell.gaps() == gaps


def test_a_job_that_began_while_the_monitor_was_down_lacks_its_first_layers(cell):
    cell.job("j", 60)
    cell.sees(60, 70)
    cell.job(None, 70)
    assert cell.gaps() == [("start not seen", 60, 60, 1, 2, 3, 4, 5, 6)]
    chart = Build(cell.db, "j").map_chart()
    assert (chart.map.up.low, chart.paths["gap"].count("M")) == (1, 7)


@pytest.mark.parametrize(("heard_s", "gaps"), [(1, [("start not seen", 1, 1)]), (6, [])])
def test_a_camera_that_starts_in_the_first_layer_has_not_seen_the_start(cell, heard_s, gaps):
    cell.start("b", 0, "genicam")
    cell.sees(0, heard_s, job=None)
    cell.job("j", heard_s)
    cell.sees(heard_s, 9)
    cell.job(None, 9)
    assert cell.gaps() == gaps


def test_a_frozen_monitor_leaves_a_gap_where_it_froze(cell):
    cell.job("j", 0)
    cell.sees(0, 8)
    cell.seq += 130
    cell.sees(21, 25)
    cell.job(None, 25)
    assert cell.gaps() == [("frames lost", 8, 21, 2)]
    build = Build(cell.db, "j")
    assert (build.unjudged, [each.lost for each in build.layers]) == ([], [0, 0])
    assert not any(each.unjudged for each in build.map_chart().map.spots)
    assert (build.job.lost, build.coverage.outages[0].lost) == (130, 130)
    assert build.coverage.share == pytest.approx(12 / 25, abs=0.01)


def test_a_blocked_window_counts_from_the_last_pool_seen(cell):
    cell.job("j", 0)
    cell.sees(0, 5)
    dark = cell.sees(5, 140, "idle")
    cell.sees(140, 145)
    cell.job(None, 145)
    assert cell.gaps() == []
    alarms.save(cell.db, alarm_over("a-1", dark[1200], dark[-1], kind="blind"))
    assert cell.gaps() == [("blind", 5, 140, *range(2, 15))]


@pytest.mark.parametrize("step_s", [-3, -3600])
def test_a_clock_that_steps_back_makes_no_gap(cell, step_s, monkeypatch):
    cell.job("j", 0)
    cell.sees(0, 10)
    cell.sees(10, 20, clock_s=step_s)
    monkeypatch.setattr(log, "now_us", lambda: at(20 + step_s))
    cell.job(None, 20 + step_s)
    found = coverage.coverage(cell.db, "j", False)
    assert (found.outages, round(found.open_us / 1e6)) == ([], 20)


def test_a_slow_camera_has_no_gap_between_its_frames(cell):
    cell.job("j", 0)
    cell.sees(0, 20, step=20)
    cell.sees(40, 50, step=20)
    cell.job(None, 50)
    assert cell.gaps() == [("no frames", 18, 40, 3, 4)]


def test_a_triggered_camera_may_pause_while_the_cell_says_that_the_laser_is_off(cell):
    cell.job("j", 0)
    for from_s in (0, 10, 20):
        cell.sees(from_s, from_s + 5)
    cell.job(None, 25)
    spans.add_laser_off(cell.db, "j", (at(5), at(10)))
    spans.add_laser_off(cell.db, "j", (at(15), at(17)))
    assert cell.gaps() == [("no frames", 17, 20)]


def test_an_alarm_that_goes_on_into_the_next_job_is_in_both_and_in_its_archive(cell, tmp_path):
    cell.job("j", 0)
    first = cell.sees(0, 2, "defect")
    cell.job("next", 2)
    second = cell.sees(2, 4, "defect", "next")
    cell.job("last", 4)
    cell.sees(4, 6, job="last")
    cell.job("dark", 7)
    cell.job(None, 9)
    alarms.save(cell.db, alarm_over("own", first[0], first[3]))
    alarms.save(cell.db, alarm_over("both", first[10], second[5]))
    times = {"first_us": at(6), "raised_us": at(6), "last_us": at(9), "cleared_us": at(9)}
    last = frame_at("a", 60, 6, Context(False, "last"))
    alarms.save(cell.db, alarm_over("camera", last, last, kind="camera", **times))
    runs.mark_alive(cell.db, "a", at(9))
    found = {
        job: [each.id for each in job_totals.list_alarms(cell.db, 9, job)]
        for job in ("j", "next", "last", "dark")
    }
    assert found == {"j": ["both", "own"], "next": ["both"], "last": ["camera"], "dark": ["camera"]}
    assert cell.gaps("dark") == [("camera down", 7, 9)]
    assert Build(cell.db, "next").map_chart().markers == []
    cell.db.commit()
    archive_job(DataFolder(tmp_path / "data"), "next", tmp_path / "archive")
    with DataFolder(tmp_path / "archive").reading() as db:
        assert job_totals.job(db, "next").alarms == 1


def test_an_earlier_format_gets_the_spans_that_would_have_been_written(cell):
    cell.job("j", 0)
    cell.sees(0, 8)
    cell.seq += 130
    cell.sees(21, 25)
    cell.sees(25, 27, job=None)
    cell.sees(27, 30, clock_s=-60)
    cell.start("b", 40)
    cell.sees(40, 42)
    (script,) = (each for each in migrations.SCRIPTS if "CREATE TABLE spans" in each)
    cell.db.commit()
    with closing(sqlite3.connect(":memory:")) as old:
        cell.db.backup(old)
        old.executescript("DROP TABLE spans; DROP INDEX alarms_by_seq; DROP INDEX alarms_of_sight")
        old.executescript(script)
        assert spans.of_job(old, "j") == spans.of_job(cell.db, "j")
        assert len(spans.of_job(old, "j")) == 4
