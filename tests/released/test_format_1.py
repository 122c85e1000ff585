"""What release 0.1.0 stored opens whole, and gives the answers that it gave then."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch.report.document import write_report
from meltwatch_models.model import Model
from meltwatch_stream.settings import load_settings
from meltwatch_stream.store import frames, models, recipes, verdicts
from meltwatch_stream.store.archive import restore_job, verify_archive
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.queries import history

pytestmark = pytest.mark.usefixtures("format_1")
FIRST, SECOND = "56fe92a9", "fa3b89d7"
RUN = "20270104T171223Z-13db"


def like(now, then):
    """`now`, without the keys that were added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: like(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(like, now, then))
    return now


def run(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def assert_answers(folder, as_in=None):
    answers = json.loads(Path("answers.json").read_text())
    questions = [each for each in answers if each.endswith(f"={as_in or folder}")]
    assert len(questions) == 4
    for question in questions:
        now = json.loads(run(*question.split()[:-1], f"--data-dir={folder}", "--json"))
        assert like(now, answers[question]) == answers[question]


def test_the_model_keeps_its_id_and_gives_its_scores():
    assert Model.load("model.onnx").id == FIRST
    run("score", "model.onnx", "frames.npy", "--out=now.csv")
    then, now = (
        list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))
        for name in ("scores.csv", "now.csv")
    )
    assert {row["verdict"] for row in then} == {"ok", "defect", "unknown"}
    for old, new in zip(then, now, strict=True):
        for name, value in old.items():
            if value and name in ("score", "novelty"):
                assert float(new[name]) == pytest.approx(float(value), abs=1e-5)
            else:
                assert new[name] == value


def test_the_settings_file_means_the_same():
    then = json.loads(Path("settings.json").read_text())
    assert like(load_settings(Path("cell.toml")).model_dump(mode="json"), then) == then


@pytest.mark.parametrize("name", ["data", "archive", "restored"])
def test_a_folder_gives_its_answers_and_its_pixels_give_their_logged_scores(name):
    assert_answers(name)
    folder = DataFolder(name)
    with folder.reading() as db:
        logged = {each.seq: each for each in verdicts.read(db, RUN, 0, 10**6)}
        kept = [each for each in history.kept(db, RUN, 0, 10**6, 10**6) if each.score is not None]
        pixels = [frames.read(db, RUN, each.seq) for each in kept]
    assert (len(logged), {each.label for each in kept}) == (142, {None, "dripping"})
    scores = folder.registry.load(FIRST).predict(pixels).score
    np.testing.assert_allclose(scores, [logged[each.seq].score for each in kept], atol=1e-5)


@pytest.mark.parametrize("name", ["data", "archive", "restored"])
def test_a_job_is_reported_as_watched_throughout(name):
    page, *tables = write_report(DataFolder(name), "sim-5-1")
    (row,) = csv.DictReader(tables[-1].read_text("utf-8-sig").splitlines())
    assert (row["coverage"], row["low_coverage"], row["confirmed_defect"]) == (
        "1.0",
        "pass",
        "fail",
    )
    assert "Pool width (mm)" in page.read_text("utf-8")


def test_the_data_folder_knows_what_became_of_its_models():
    folder = DataFolder("data")
    second = models.entry(folder, SECOND)
    assert (second.parent, second.rolled_back) == (FIRST, True)
    assert second.gate.verdict == "too little evidence"
    with folder.reading() as db:
        choice = recipes.choice(db)[1]
        assert (choice.model, choice.threshold, choice.mm_per_px) == (FIRST, 0.45, 0.1)
        model, since_us = models.set_aside(db, "thin")
    assert model == FIRST
    assert since_us > second.added_us


def test_the_archive_is_not_spoiled_by_reading_and_restoring():
    assert_answers("archive")
    restore_job(Path("archive"), Path("new"))
    assert_answers("new", as_in="restored")
    assert len(verify_archive(Path("archive"))) == 2
