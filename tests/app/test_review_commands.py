"""`label`, `jobs`, `alarms` and `models`, as a user types them."""

import json
import shlex
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store import alarms
from tests.rig.commands import meltwatch
from tests.rig.recorded import record


@pytest.fixture
def cell(tmp_path, weak_model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = record(tmp_path / "meltwatch-data" / "cell1", weak_model, job="[red]wall")
    first = cell.messages[8]
    times = dict.fromkeys(("first_us", "last_us", "raised_us"), first.t_us)
    alarm = Alarm(
        id="r1-1", revision=1, state="raised", kind="defect", run="r1", first_seq=8, last_seq=10,
        context=first.context, hint="", defect_class="pore", **times,
    )  # fmt: skip
    with cell.folder.writing() as db:
        alarms.save(db, alarm)
    return cell


def typed(line):
    """Run a command in this process, which spares a second of imports each time."""
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


def test_labels_are_given_listed_undone_and_exported(cell, tmp_path, weak_model):
    assert "5 frames labelled crack, 5 of them misclassified" in typed("label frames r1 0-4 Crack")
    assert "pixels are gone" in typed("label frames r1 7 good --by Béa")
    assert typed("label alarm r1-1 ok --json")["frames"] == 3
    assert "r1   0-4     crack  missed" in typed("label mistakes")
    typed("label undo 1")
    assert 1 not in [each["label_set"] for each in typed("label mistakes --json")]
    assert [each["who"] for each in typed("label history --frame r1 7 --json")] == ["Béa"]
    assert len(typed("label history").splitlines()) == 4
    assert "random sample" in typed("label queue --limit 4 --out look")
    assert len(list((tmp_path / "look").glob("*.png"))) == 4
    assert "is the good reference" in typed("label reference [red]wall")
    count = typed("label export --out set --json")["frames"]["ok"]
    for data in ("set", "meltwatch-data/cell1"):
        assert typed(f"evaluate {weak_model} {data} --json")["frames"] == count


def test_a_mistyped_label_is_refused_until_it_is_said_to_be_new(cell, tmp_path):
    assert "porosity is a new kind" in typed("label frames r1 0 porosity")
    (tmp_path / "ct.csv").write_text("job,time_s,label\n[red]wall,1,porosity2\n")
    for line in ("label frames r1 1 porosty", "label alarm r1-1 porosit", "label import ct.csv"):
        before = cell.labels()
        with pytest.raises(InputError, match=r"did you mean 'poros.*--new-kind"):
            typed(line)
        assert cell.labels() == before
        typed(f"{line} --new-kind")
        assert cell.labels() != before


def test_a_first_days_mistakes_are_pointed_out(cell, tmp_path, monkeypatch):
    def said(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stderr

    assert "nothing is recorded until `meltwatch run`" in said("jobs start first")
    with pytest.raises(InputError, match="no pool was seen during job first"):
        typed("label reference first")
    with pytest.raises(InputError, match=r"Nearby: meltwatch-data.cell1"):
        typed("jobs list --cell c1")
    typed("init")
    assert said("jobs list --data-dir meltwatch-data/cell1") == ""
    assert "cell.toml is not read without --config" in said("jobs list")
    (tmp_path / "cell.toml").write_text("camera.producers = ['vendor']")
    monkeypatch.setenv("MELTWATCH_CONFIG", "cell.toml")
    assert said("jobs list") == ""
    with pytest.raises(InputError, match="vendor"):
        typed("cameras")
    assert typed("--version") == f"meltwatch {version('meltwatch')}\n"


def test_a_first_job_and_its_report_make_their_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "started job first" in typed("jobs start first")
    typed("report first --out reports/may")
    assert (tmp_path / "reports" / "may" / "first-report.html").is_file()


def test_an_import_is_previewed_and_stored(cell, tmp_path):
    (tmp_path / "ct.csv").write_text("layer;x_mm;label\n1;-2,5;pore\n")
    line = "label import ct.csv --job [red]wall --offset 10 0 -1 --tolerance 0.5"
    assert "Nothing was stored" in typed(f"{line} --preview")
    assert typed(f"{line} --json")["number"] == 1
    assert {cell.messages[seq].context.x_mm for seq in cell.labels()} == {7, 8}


def test_jobs_and_alarms(cell):
    header, row = typed("alarms list --unacknowledged").splitlines()
    under = {name: row[header.index(name) :].split()[0] for name in ("kind", "class", "job")}
    assert under == {"kind": "defect", "class": "pore", "job": "[red]wall"}
    assert typed("alarms acknowledge ALL --by anna").strip() == "acknowledged 1 alarm"
    assert typed("alarms list --json")[0]["acknowledged_by"] == "anna"
    assert typed("alarms list --unacknowledged --json") == []
    typed("jobs start 'Flansch 7'")
    assert [each["ended_us"] is None for each in typed("jobs list --json")].count(True) == 1
    assert "ended job Flansch 7" in typed("jobs end")
    assert "2.5 ± 0.5 mm" in typed("jobs show [red]wall")
    assert "300 verdicts" in typed("jobs archive [red]wall --out archive --remove")
    assert "match their checksums" in typed("jobs verify archive")
    typed("jobs restore archive --data-dir elsewhere")
    assert typed("jobs show [red]wall --data-dir elsewhere --json")["job"]["alarms"] == 1


def test_models_are_added_shadowed_promoted_and_rolled_back(cell, weak_model, sim_model):
    weak, better = Model.load(weak_model).id, Model.load(sim_model).id

    def roles():
        return {each["id"]: each["roles"].get("default") for each in typed("models list --json")}

    assert better in typed(f"models add {sim_model}")
    assert (cell.folder.path / "originals" / better / "labels.csv").is_file()
    typed(f"models shadow {better}")
    assert roles() == {weak: "active", better: "shadow"}
    assert "too little evidence" in typed(f"models compare {better}")
    typed(f"models promote {better}")
    assert roles() == {weak: None, better: "active"}
    typed("models rollback")
    assert "was rolled back" in typed(f"models show {better}")
    assert typed(f"models show {weak} --json")["info"]["classes"] == ["ok", "dripping"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label frames r1 x ok", "names no frames"),
        ("label frames r1 9-3 ok", "no range"),
        ("label frames r9 1 ok", "no run 'r9'"),
        ("label undo 7", "no label set 7"),
        ("label import none.csv", "cannot read none.csv"),
        ("jobs show wall", "did you mean"),
        ("jobs restore .", "has no SHA256SUMS"),
        ("models promote ../x", "has no model"),
        ("models shadow", "--off"),
        ("retrain --now", "give both"),
        ("retrain --model forest", "did you mean polar-forest"),
        ("retrain --recipe steel", "no recipe 'steel'"),
    ],
)
def test_wrong_input_names_its_cause(cell, line, message):
    with pytest.raises(InputError, match=message):
        typed(line)


def test_a_missing_data_folder_is_not_made(tmp_path):
    done = meltwatch("retrain", "--data-dir", tmp_path / "typo", status=2)
    assert "not a meltwatch data folder" in done.stderr
    assert not (tmp_path / "typo").exists()
