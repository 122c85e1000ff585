import csv
import json
import re
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from meltwatch.report.build import Build
from meltwatch.report.document import file_stem, write_report
from meltwatch.report.wording import duration, percent
from meltwatch_models.errors import InputError
from meltwatch_stream.control import Control
from meltwatch_stream.messages import Context
from meltwatch_stream.store import jobs, log, recipes, runs
from meltwatch_stream.store.archive import archive_job, restore_job
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor
from meltwatch_stream.store.queries import history, places
from tests.rig.builds import MODEL, at, frame_at, log_frames, write_build
from tests.rig.cell import sim_frames_of
from tests.rig.commands import meltwatch


@pytest.fixture
def folder(tmp_path):
    made = DataFolder(tmp_path / "data", create=True)
    write_build(made, "wall")
    return made


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def columns(path, *names):
    return [tuple(row[name] for name in names) for row in rows(path)]


def words(path):
    return " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", path.read_text("utf-8")).split())


def test_the_report_tells_all_that_happened(folder, tmp_path):
    ada = Control(folder, Actor("Ada", "console"))
    ada.acknowledge("drip")
    ada.label_alarm("drip", "Dripping")
    done = meltwatch("report", "wall", "--data-dir", folder.path, "--json", cwd=tmp_path)
    written = json.loads(done.stdout)
    page = tmp_path / written["report"]
    layers, alarmed, gaps, settings, changes, *_ = (tmp_path / each for each in written["tables"])

    assert columns(layers, "layer", "ok", "defect", "idle", "unknown", "lost", "width_mean") == [
        ("1", "200", "0", "0", "0", "0", "2.0"),
        ("2", "180", "20", "0", "0", "0", "2.5"),
        ("3", "185", "0", "10", "10", "5", "3.0"),
    ]
    assert columns(alarmed, "id", "layer", "x_mm", "label", "acknowledged_by") == [
        ("drip", "2", "5.0", "dripping", "Ada"),
        ("dark", "3", "19.9", "", ""),
    ]
    assert columns(gaps, "cause", "lost", "from_layer", "from_x_mm", "to_layer", "to_x_mm") == [
        ("monitor down", "", "2", "19.0", "3", "0.0"),
        ("camera down", "", "3", "19.0", "", ""),
        ("frames not judged", "5", "3", "10.0", "3", "15.0"),
    ]
    assert columns(settings, "run", "model", "threshold") == [
        ("run-a", MODEL, "0.5"),
        ("run-b", MODEL, "0.4"),
    ]
    assert columns(changes, "who", "action") == [
        ("context", "start job"), ("context", "end job"), ("Ada", "acknowledge"), ("Ada", "label"),
    ]  # fmt: skip

    text, html = words(page), page.read_text("utf-8")
    for fact in (
        "Unmonitored 39.2 s of 1 min 40 s open",
        "Judged while monitored 97.5% 5 lost, 10 without verdict",
        "Dripping: layer 2, track 1, x 5.0, y 0.0 mm",
        "Acknowledged by Ada",
        "Not acknowledged",
        "2.50 ± 0.00 mm",
        f"run-b / 0 default {MODEL} 0.4",
    ):
        assert fact in text
    assert re.findall(r'(?:src|href)="(.{10})', html) == ["data:image"] * 3
    assert "<script" not in html


def test_a_job_that_nobody_watched_is_not_reported_as_good(folder, tmp_path):
    with folder.writing() as db:
        jobs.switch(db, Actor("Ada", "console"), "blind", at(200))
        jobs.switch(db, Actor("Ada", "console"), None, at(260))
    text = words(write_report(folder, "blind", tmp_path)[0])
    assert "Unmonitored 1 min 0 s of 1 min 0 s open" in text
    assert "nothing is known about its quality" in text
    assert "wall" not in text


def test_a_label_on_some_frames_is_not_given_as_the_whole_alarms(folder):
    def after_labelling(*span):
        Control(folder).label("run-a", *span)
        with folder.reading() as db:
            build = Build(db, "wall")
            return build.noted(build.alarms[0][1]).label

    assert after_labelling(255, 255, "ok") == "partly ok"
    assert after_labelling(240, 280, "dripping") == "dripping"
    assert after_labelling(265, 265, "ok") == "partly dripping, partly ok"


def test_an_archiving_is_listed_under_its_own_job(folder):
    with folder.writing() as db:
        jobs.switch(db, Actor("Ada", "console"), "next", at(200))
        log.append(db, Actor("Ada", "console"), "archive", "wall", "archived job wall")
        assert Build(db, "wall").changes[-1].action == "archive"
        assert [each.action for each in Build(db, "next").changes] == ["start job"]


def test_a_restored_job_keeps_who_did_what_and_nothing_is_done_again(folder, tmp_path):
    def changes(of):
        with of.reading() as db:
            found = Build(db, "wall").changes
        moves = "archive", "restore"
        return [(*each[1:4], each.detail) for each in found if not each.action.startswith(moves)]

    during = """INSERT INTO log (t_us, who, via, action, subject, detail)
                VALUES (?, ?, 'console', 'roll back', ?, 'rolled back')"""
    ada, other = Control(folder, Actor("Ada", "console")), DataFolder(tmp_path / "b", create=True)
    for each, who, model in ((folder, "Ada", MODEL), (other, "a stranger", "another")):
        with each.writing() as db:
            db.execute(during, (at(50), who, model))
    ada.acknowledge("drip")
    ada.label_alarm("drip", "dripping")
    before = changes(folder)
    assert len(before) == 5

    archive_job(folder, "wall", tmp_path / "first")
    for _ in range(2):
        restore_job(tmp_path / "first", other.path)
    archive_job(other, "wall", tmp_path / "second")
    for target in (tmp_path / "c", folder.path):
        restore_job(tmp_path / "second", target)
    assert changes(other) == changes(DataFolder(tmp_path / "c")) == changes(folder) == before
    text = words(write_report(other, "wall", tmp_path)[0])
    assert "Acknowledged by Ada" in text
    assert "rolled back (in another data folder)" in text
    with other.reading() as db:
        assert not recipes.was_rolled_back(db, MODEL)
        own = {each.action for each in log.after(db, 0) if not each.restored}
        assert not {"acknowledge", "start job"} & own


def test_simulated_frames_are_called_so_whatever_played_them(folder, tmp_path, small_sim):
    assert "Simulated" not in words(write_report(folder, "wall", tmp_path)[0])
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames" / "capture.json").write_text('{"simulated": true}')
    for index, frame in enumerate(sim_frames_of(small_sim, "ok", 3)):
        np.save(tmp_path / "frames" / f"{index}.npy", frame)
    Control(trial := DataFolder(tmp_path / "trial", create=True)).start_job("again")
    meltwatch("run", "--source", tmp_path / "frames", "--data-dir", trial.path)
    assert "Simulated." in words(write_report(trial, "again", tmp_path)[0])


@given(st.lists(st.tuples(st.none() | st.integers(1, 3), st.booleans()), min_size=1, max_size=12))
def test_every_settings_number_of_a_job_is_found_with_its_frames(tmp_path_factory, path):
    numbers = list(accumulate(int(changes) for _, changes in path))
    with DataFolder(tmp_path_factory.getbasetemp() / "used", create=True).writing() as db:
        for seq, (layer, _) in enumerate(path):
            message = frame_at("run", seq, seq, Context(False, "job", layer))
            log_frames(db, [replace(message, settings=numbers[seq])])
        found = [(u.number, u.first_seq, u.last_seq) for u in history.settings_in(db, "job")]
        db.rollback()
    assert found == [
        (n, numbers.index(n), numbers.index(n) + numbers.count(n) - 1) for n in sorted(set(numbers))
    ]


def test_the_latest_frames_outlast_a_long_pause(folder):
    with folder.writing() as db:
        for seq in range(210, 220):
            log_frames(db, [frame_at("run-b", seq, seq, None, "idle")])
        assert [each[:3] for each in places.latest_passes(db, 3)] == [("run-b", 170, 209)]


def test_names_stay_text_in_the_page_and_in_a_spreadsheet(tmp_path):
    job, folder = '=1+1,"<b>Größe</b>"/../x', DataFolder(tmp_path / "data", create=True)
    write_build(folder, job)
    control = Control(folder, Actor("@ada", "console"))
    control.label_alarm("drip", "-<i>pore</i>")
    control.acknowledge("all")
    page, *tables = write_report(folder, job, tmp_path)
    assert page.parent == tmp_path
    html = page.read_text("utf-8")
    assert "&lt;b&gt;Größe" in html
    assert "<b>Größe" not in html
    assert "<i>" not in html
    assert columns(tables[1], "job", "label", "acknowledged_by")[0] == (
        f"'{job}", "'-<i>pore</i>", "'@ada",
    )  # fmt: skip
    cells = [cell for table in tables for row in rows(table) for cell in row.values()]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_bad_input_says_why_and_writes_nothing(folder, tmp_path):
    done = meltwatch("report", "wal", "--data-dir", folder.path, cwd=tmp_path, status=2)
    assert "did you mean 'wall'" in done.stderr
    with pytest.raises(InputError, match=r"ends in \.html"):
        write_report(folder, "wall", tmp_path / "report.pdf")
    (tmp_path / "wall-report-gaps.csv").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        write_report(folder, "wall", tmp_path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data", "wall-report-gaps.csv"]


def test_the_map_puts_flags_losses_and_alarms_where_they_were(folder):
    with folder.reading() as db:
        build = Build(db, "wall")
        found = build.map_chart().map
        assert (found.view, found.across.bins, found.up.bins) == ("x", 20, 3)
        assert [spot[:3] for spot in found.spots if spot.flagged] == [(5, 1, 10), (6, 1, 10)]
        assert [(s.column, s.unjudged) for s in found.spots if s.unjudged] == [(10, 5), (15, 10)]
        assert found.spot_of(build.alarms[0][1]) == (5, 1)
        assert not any(spot.flagged for spot in build.map_chart("top", layer=1).map.spots)
        (passed,) = places.passes(db, "wall", "x", None, places.Area((5, 7), (2, 3)))
    assert (passed.run, passed.first_seq, passed.last_seq, passed.flagged) == (
        "run-a",
        250,
        269,
        20,
    )


_MM = st.none() | st.floats(-2000, 2000, width=32)


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-3, 500), _MM, _MM, st.sampled_from(["ok", "defect", "idle"])
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([None, "x", "y", "top", "time"]),
)
def test_every_flag_is_on_the_map_or_counted_and_its_spot_opens_it(tmp_path_factory, path, view):
    folder = DataFolder(tmp_path_factory.getbasetemp() / "maps", create=True)
    messages = [
        frame_at("run", seq, seq * 1.7, Context(False, "job", layer, None, x, y), verdict)
        for seq, (layer, x, y, verdict) in enumerate(path)
    ]
    with folder.writing() as db:
        jobs.switch(db, Actor("Ada", "console"), "job", at(0))
        runs.begin(db, "run", "sim", at(0))
        log_frames(db, messages)
        build = Build(db, "job")
        if chart := build.map_chart(view):
            found = chart.map
            assert sum(spot.flagged for spot in found.spots) + found.unplaced == build.job.defect
            assert found.unplaced == 0 or found.view != "time"
            for spot in found.spots:
                assert 0 <= spot.column < found.across.bins <= places.MAX_COLUMNS
                assert 0 <= spot.row < found.up.bins <= places.MAX_ROWS
                spans = (
                    (axis.low + number * axis.step, axis.low + (number + 1) * axis.step)
                    for axis, number in ((found.across, spot.column), (found.up, spot.row))
                )
                passes = places.passes(db, "job", found.view, None, places.Area(*spans))
                assert passes
                assert sum(each.flagged for each in passes) == spot.flagged
        else:
            assert not build.lit or view not in (None, "time")
        db.rollback()


@given(st.text(min_size=1, max_size=200))
def test_any_job_gives_a_plain_file_name(job):
    assert re.fullmatch(r"\w[\w-]*", file_stem(job))
    assert len(file_stem(job).encode()) < 215


def test_each_job_gets_its_own_files():
    names = "order" * 12 + "-1", "order" * 12 + "-2", "PN 100/A", "PN 100 A", "PN_100_A", "/", "?"
    assert len(set(map(file_stem, names))) == len(names)
    assert file_stem("PN_100-A") == "PN_100-A-report"


def test_figures_are_not_rounded_to_perfection():
    shares = 0, 1e-7, 0.005, 0.975, 1 - 1e-7, 1
    assert list(map(percent, shares)) == ["0%", "< 0.01%", "0.50%", "97.5%", "> 99.99%", "100%"]
    spans_us = 5e3, 59.99e6, 3.7e9
    assert list(map(duration, spans_us)) == ["5 ms", "1 min 0 s", "1 h 1 min"]


def test_the_map_can_show_a_measure(folder):
    with folder.reading() as db:
        build = Build(db, "wall", False)
        chart = build.map_chart()
        means = places.spot_means(db, chart.map, "width", [("run-b", 0)])
        assert means == {(x, row): 2 + row / 2 for x in range(20) for row in (0, 1)}
        drawn = build.measure_map(chart, "width").chart.paths
        assert [drawn[f"shade{n}"].count("M") for n in (0, 3, 6)] == [20, 20, 20]
        assert build.measure_map(chart, "peak") is None
