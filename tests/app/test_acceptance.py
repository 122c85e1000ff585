"""What quality needs of a report: the part, findings, trends, a result and a sign-off."""

import json
import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch.report.build import Build
from meltwatch.report.document import write_report
from meltwatch_models.errors import InputError
from meltwatch_stream.control import Control
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.messages import ContextMessage
from meltwatch_stream.monitor.cell_job import CellJob
from meltwatch_stream.review.acceptance import assess
from meltwatch_stream.review.inspection import import_inspection
from meltwatch_stream.review.inspection_file import Placement
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import alarms, jobs, log, parts, spans
from meltwatch_stream.store.archive import archive_job
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor
from meltwatch_stream.store.writer import StoreWriter
from tests.app.test_report import columns, words
from tests.rig.builds import alarm_over, write_build
from tests.rig.recorded import record
from tests.rig.waiting import until

ADA = Actor("Ada", "console")


@pytest.fixture
def folder(tmp_path):
    made = DataFolder(tmp_path / "data", create=True)
    write_build(made, "wall")
    return made


def assessed(folder, job="wall"):
    with folder.reading() as db:
        return assess(db, job)


def broken(folder, job="wall"):
    return {each.rule: each[1:] for each in assessed(folder, job).checks if each.breaches}


def inspect(folder, rows):
    table = folder.path.parent / "ct.csv"
    table.write_text(f"label,layer,x\n{rows}")
    return import_inspection(folder, table, Placement("wall", tolerance_mm=0.3), True)


def jobs_command(folder, *arguments, status=0):
    done = CliRunner().invoke(app, ["jobs", *arguments, "--data-dir", str(folder.path)])
    assert done.exit_code == status, done.output
    return done.stdout


def test_each_finding_is_caught_or_missed_in_the_table_on_the_map_and_in_an_archive(
    folder, tmp_path
):
    imported = inspect(
        folder, "inspected,,\nporosity,2,5.6\nporosity,1,12\ncrack,3,15.4\ncrack,9,3\n"
    )
    archive_job(folder, "wall", tmp_path / "archive")
    for each in (folder, DataFolder(tmp_path / "archive")):
        page, _, alarmed, _, _, _, findings, *_ = write_report(each, "wall", tmp_path)
        assert columns(findings, "label", "caught", "alarm", "layer") == [
            ("porosity", "yes", "drip", "2"),
            ("porosity", "no", "", "1"),
            ("crack", "no", "", "3"),
            ("crack", "no", "", "9"),
        ]
        assert columns(alarmed, "label")[0] == ("porosity",)
    text = words(page)
    assert "An alarm was raised for 1 of 4 findings" in text
    assert "Confirmed by finding F1" in text
    assert (text.count("missed : judged good"), text.count("nothing was judged there")) == (1, 2)
    with folder.reading() as db:
        chart = Build(db, "wall").map_chart()
    numbers = [[each.number for each in markers] for markers in (chart.caught, chart.missed)]
    assert (numbers[0], sorted(numbers[1]), chart.unplaced_findings) == ([1], [2, 3], 1)
    assert broken(folder)["confirmed_defect"] == (4, "fail")
    Control(folder).undo_label(imported.number)
    assert assessed(folder).findings == []


def test_each_rule_is_broken_by_its_own_cause_and_mended_with_it(tmp_path, sim_model):
    made = record(tmp_path, sim_model, seconds=3)
    assert (assessed(made.folder).result, broken(made.folder)) == ("pass", {})
    with made.folder.writing() as db:
        alarms.save(db, alarm_over("flags", *made.messages[10:21:10]))
    assert broken(made.folder) == {"open_alarm": (1, "review"), "defect_alarm": (1, "review")}
    made.control.acknowledge("all")
    made.control.label_alarm("flags", "dripping")
    assert broken(made.folder) == {"defect_alarm": (1, "review"), "confirmed_defect": (1, "fail")}
    assert assessed(made.folder).result == "fail"
    made.control.label_alarm("flags", "ok")
    assert broken(made.folder) == {}
    with made.folder.writing() as db:
        alarms.save(db, alarm_over("wide", *made.messages[30:41:10], kind="width"))
    made.control.acknowledge("all")
    assert broken(made.folder) == {"out_of_band": (1, "review")}
    made.control.start_job("unwatched")
    assert broken(made.folder, "unwatched") == {"low_coverage": (1, "review")}


def test_a_sign_off_is_logged_needs_a_reason_and_shows_later_changes(folder, tmp_path):
    ada = Control(folder, ADA)
    seen = assessed(folder).basis
    jobs_command(folder, "describe", "wall", "--serial", "SN 7", "--material", "316L")
    with pytest.raises(InputError, match="has changed"):
        ada.sign_off("wall", "accepted", "CT is clean", seen)
    with pytest.raises(InputError, match="add a note"):
        ada.sign_off("wall", "accepted")
    jobs_command(folder, "accept", "wall", "--note", "CT is clean", "--by", "Bo")
    archive_job(folder, "wall", tmp_path / "archive")
    page, *tables = write_report(DataFolder(tmp_path / "archive"), "wall", tmp_path)
    assert columns(tables[-1], "serial", "result", "decision", "signed_by", "changed_since") == [
        ("SN 7", "review", "accepted", "Bo", "no")
    ]
    assert ("Bo", "sign off") in columns(tables[4], "who", "action")
    assert "Serial SN 7 Material 316L Operator not given" in words(page)
    assert "59.3% of the job was judged; the rule asks for 99%" in words(page)

    inspect(folder, "porosity,1,12\n")
    assert "needs signing again" in words(write_report(folder, "wall", tmp_path)[0])
    (listed,) = json.loads(jobs_command(folder, "list", "--json"))
    assert (listed["result"], listed["gaps"], listed["sign_off"]["changed_since"]) == (
        "fail", 2, True,
    )  # fmt: skip
    assert "39.2 s" in jobs_command(folder, "list")
    ada.start_job("open")
    with pytest.raises(InputError, match="is open"):
        ada.sign_off("open", "rejected")


def test_a_used_name_is_only_taken_for_the_same_part(folder):
    with pytest.raises(InputError, match="already is a job wall"):
        Control(folder).start_job(" wall ")
    assert "started job wall" in jobs_command(folder, "start", "wall", "--resume")
    assert "already open" in Control(folder).start_job("wall")


def test_trends_stand_beside_those_of_the_recipes_reference_job(tmp_path, sim_model):
    for number, (job, recipe) in enumerate([("good", "a"), ("other", "b"), ("wall", "a")]):
        made = record(tmp_path / "data", sim_model, 1, f"r{number}", job, recipe, seed=number)
        label_reference_job(made.folder, job)
    mean = sum(each.score for each in made.messages) / len(made.messages)
    page, *tables = write_report(made.folder, "wall", tmp_path)
    found = columns(tables[6], "measure", "mean", "reference", "reference_mean")
    assert [each[0] for each in found[:3]] == ["score", "flagged", "width"]
    assert float(found[0][1]) == pytest.approx(mean, rel=1e-4)
    assert found[2] == ("width", "2.5", "good", "2.5")
    assert page.read_text("utf-8").count('<g class="theirs">') == len(found)
    assert "reference job other" in words(write_report(made.folder, "wall", page, "other")[0])


def test_the_cell_describes_the_open_job_or_the_next_and_tells_of_its_pauses(tmp_path):
    folder = DataFolder(tmp_path, create=True)
    with closing(StoreWriter(folder)) as writer:
        writer.start()
        track = ContextTrack(
            2, None, lambda job, _: writer.submit(lambda db: jobs.switch(db, log.CELL, job))
        )
        track.applied = CellJob(writer, 2).observe
        for second, fields in enumerate(
            [
                {"serial": 17, "material": "316L\0\0"},
                {"job": "A", "laser_on": False},
                {"serial": 17, "operator": "Ada", "laser_on": False},
                {"laser_on": True},
                {"job": "B", "material": "316L", "laser_on": False},
                *[{}] * 3,
                {"laser_on": True},
            ]
        ):
            track.replay(ContextMessage(**fields), second * 10**6)
        track.advance(10**7)
    with folder.reading() as db:
        assert parts.of_job(db, "A") == (None, "17", "316L", "Ada")
        assert parts.of_job(db, "B") == (None, None, "316L", None)
        assert sum(each.action == "describe part" for each in log.after(db, 0)) == 3
        assert [spans.laser_off(db, job, 0, 10**7) for job in "AB"] == [[(10**6, 3 * 10**6)], []]


def test_a_running_cell_keeps_its_own_jobs_and_its_recipes_rules_judge_them(tmp_path, broker):
    settings = Settings(
        source="sim", broker=broker.url, data_dir=tmp_path, metrics={"port": 0}, recipe="strict",
        sim={"fps": 20, "width": 32, "height": 32}, acceptance={"min_coverage": 0.5},
        recipes={"strict": {"acceptance": {"low_coverage": "fail"}}},
    )  # fmt: skip
    with open_monitor(settings) as monitor:
        (thread := threading.Thread(target=monitor.run)).start()
        folder = DataFolder(tmp_path)
        try:
            with closing(folder.connect()) as db:
                until(lambda: jobs.is_left_to_cell(db))
            for change in (Control(folder).end_job, lambda: Control(folder).start_job("mine")):
                with pytest.raises(InputError, match="keeps naming its own job"):
                    change()
        finally:
            monitor.stop()
            thread.join()
    unjudged = assessed(folder, "sim-0-1")  # there is no model
    assert (unjudged.min_coverage, unjudged.result) == (0.5, "fail")
    assert Control(folder).start_job("mine") == "started job mine"
