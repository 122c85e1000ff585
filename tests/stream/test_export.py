import csv

import msgspec
import numpy as np
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch_models.errors import InputError
from meltwatch_stream import export
from meltwatch_stream.messages import Context
from meltwatch_stream.store import jobs
from meltwatch_stream.store.archive import archive_job
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label
from tests.rig.builds import frame_at, log_frames
from tests.rig.recorded import ANNA, record


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "CHUNK_BYTES", 1)
    record(tmp_path / "data", seconds=1, run="other", job="other")
    return record(tmp_path / "data", seconds=7, width=32, height=32)


def test_each_row_is_its_frame_s_message(cell, tmp_path):
    file = tmp_path / "wall.parquet"
    call = ["jobs", "export", "wall", "--out", str(file), "--data-dir", str(cell.folder.path)]
    assert f"wrote {len(cell.messages)} rows" in CliRunner().invoke(app, call).output
    table = export.job_table(cell.folder.path, "wall")
    assert parquet.read_table(file).equals(table)
    assert parquet.ParquetFile(file).num_row_groups == 2
    for row, message in zip(table.to_pylist(), cell.messages, strict=True):
        sent = msgspec.to_builtins(message)
        sent |= sent.pop("context") | {f"pool_{k}": v for k, v in sent.pop("pool", {}).items()}
        assert round(row.pop("time").timestamp() * 1e6) == message.t_us
        given = {name: value for name, value in sent.items() if value is not None and name != "v"}
        assert {name: value for name, value in row.items() if value is not None} == given


def test_rows_have_the_labels_of_the_kept_frames_whose_pixels_come_too(cell):
    last = cell.messages[-1].seq
    with cell.folder.writing() as db:
        labels.add(db, ANNA, "person", "", [Label("r1", 50, 80, "pore")])
        labels.add(db, ANNA, "inspection", "", [Label("r1", 70, last - 20, "crack", 1)])
        labels.add(db, ANNA, "reference job", "", [Label("r1", 0, last - 8, "ok")])
        labels.add(db, ANNA, "person", "", [Label("r1", 40, 54, "ok")])
        labels.undo(db, ANNA, labels.add(db, ANNA, "person", "", [Label("r1", 0, last, "slip")]))
    rows = export.job_table(cell.folder.path, "wall").to_pylist()
    kept = list(export.job_frames(cell.folder.path, "wall"))
    assert [each.seq for each in kept] == [seq for seq in range(last + 1) if seq % 4 != 3]
    assert [rows[each.seq]["label"] for each in kept] == [each.label for each in kept]
    assert {(row["label"], row["label_origin"], row["label_somewhere"]) for row in rows} == {
        (None, None, None), ("ok", "reference job", False), ("ok", "person", False),
        ("pore", "person", False), ("crack", "inspection", True),
    }  # fmt: skip
    assert np.array_equal(kept[100].pixels, cell.cell.frame(kept[100].seq))


def test_a_signal_that_begins_late_has_its_column_and_text_stays_text(tmp_path):
    folder, job = DataFolder(tmp_path, create=True), '=cmd("a,b")'
    with folder.writing() as db:
        jobs.switch(db, ANNA, job)
        for run, signals in [("a", None), ("b", {"pd.1": -0.5}), ("c", {"job": 2, "pd.1": 1})]:
            log_frames(db, [frame_at(run, 0, 0, Context(False, job, signals=signals), "idle")])
        jobs.switch(db, ANNA, "empty")
    export.export_job(tmp_path, job, tmp_path / "out.CSV")
    with (tmp_path / "out.CSV").open(newline="") as file:
        rows = [(r["job"], r["signal_job"], r["signal_pd.1"]) for r in csv.DictReader(file)]
    assert rows == [(f"'{job}", "", ""), (f"'{job}", "", "-0.5"), (f"'{job}", "2", "1")]
    assert export.job_table(tmp_path, "empty").num_rows == 0


def test_what_cannot_be_exported_leaves_no_file(cell, tmp_path):
    archive_job(cell.folder, "wall", tmp_path / "archive", remove=True)
    for job, name, message in [
        ("wal", "a.csv", "did you mean 'wall'"), ("other", "a.xlsx", "ends in .parquet or .csv"),
        ("wall", "a.csv", "give that as --data-dir"),
    ]:  # fmt: skip
        with pytest.raises(InputError, match=message):
            export.export_job(cell.folder.path, job, tmp_path / "out" / name)
    assert not (tmp_path / "out").exists()
    assert export.job_table(tmp_path / "archive", "wall").num_rows == len(cell.messages)
