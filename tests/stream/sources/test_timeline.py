import os
import zipfile

import numpy as np
import pytest

from meltwatch_stream.control import Control
from meltwatch_stream.files.frame_sets import write_frame
from meltwatch_stream.files.tables import read_rows
from meltwatch_stream.review.inspection import import_inspection
from meltwatch_stream.review.inspection_file import Placement
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import load_settings
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.sources.timeline import Timeline
from meltwatch_stream.store import job_totals
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.queries.coverage import coverage
from tests.rig.cell import sim_frames_of
from tests.rig.videos import write_video

FRAMES = np.full((5, 8, 8), 1000, np.uint16)
SAVED_S = 1_700_000_000


def read(path, fps=None):
    timeline = Timeline.of(FileReader(path), fps)
    return ((timeline.t_us - timeline.t_us[0]) / 1e6).tolist(), timeline.contexts(0, 5, None)


def test_a_table_of_files_gives_times_places_and_signals_but_no_labels(tmp_path):
    for number in range(5):
        write_frame(tmp_path / "frames", f"f{number}", FRAMES[0])
    rows = [f"frames\\F{n}.png;0;{n // 3};{t};{n},5;7;a" for n, t in enumerate("01289")]
    table = ["file;label;Layer;time_s;X [mm];Photodiode;note", *reversed(rows)]
    (tmp_path / "labels.csv").write_text("\n".join(table))
    for path in (tmp_path, tmp_path / "frames"):
        times_s, contexts = read(path)
        assert times_s == [0, 1, 2, 8, 9]
        assert [(each.layer, each.x_mm) for each in contexts[2:4]] == [(0, 2.5), (1, 3.5)]
        assert contexts[0].signals == {"photodiode": 7}
    assert read(tmp_path, fps=2)[0] == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize(
    ("column", "times"),
    [
        ("time_s", ["0", "0.4"]),
        ("t_ms", ["0", "400"]),
        ("timestamp", ["1700000000.0", "1700000000.4"]),
        ("time", ["2026-05-01T10:00:00.0Z", "2026-05-01T10:00:00.4Z"]),
        ("time", ["10:00:00.0", "10:00:00.4"]),
    ],
)
def test_a_robots_log_is_joined_by_time(tmp_path, column, times):
    for name in ("weld3", "weld31"):
        write_video(tmp_path / f"{name}.mkv", FRAMES, fps=10)
    log = f"{column},x,laser,current\n{times[0]},0,on,5\n{times[1]},8,off,6\n"
    (tmp_path / "weld3_robot.csv").write_text(log)
    contexts = read(tmp_path / "weld3.mkv")[1]
    assert [each.x_mm for each in contexts] == pytest.approx([0, 2, 4, 6, 8], abs=1e-3)
    assert [(each.laser_on, each.signals["current"]) for each in contexts[3:]] == [(1, 5), (0, 6)]
    assert read(tmp_path / "weld31.mkv")[1] == [None] * 5


def test_a_faulty_table_is_named_and_costs_only_its_values(tmp_path, caplog):
    np.save(tmp_path / "a.npy", FRAMES)
    (tmp_path / "signals.csv").write_text("time_s,x\n2,1\n1,2\n")
    assert read(tmp_path / "a.npy", fps=1) == ([0, 1, 2, 3, 4], [None] * 5)
    assert "signals.csv: its times must rise" in caplog.text


def test_a_workbook_reads_like_its_csv(tmp_path):
    texts = "".join(f'<c t="inlineStr"><is><t>{each}</t></is></c>' for each in ("layer", "größe"))
    parts = {
        "_rels/.rels": '<Relationships><Relationship Id="w" Target="xl/workbook.xml" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"'
        "/></Relationships>",
        "xl/workbook.xml": '<workbook xmlns:r="r"><sheets><sheet name="CT" r:id="a"/></sheets>'
        "</workbook>",
        "xl/_rels/workbook.xml.rels": '<Relationships><Relationship Id="a" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" '
        'Target="worksheets/sheet1.xml"/></Relationships>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData><row>{texts}</row>"
        "<row><c><v>3</v></c><c><v>1.25</v></c></row></sheetData></worksheet>",
    }
    with zipfile.ZipFile(tmp_path / "ct.xlsx", "w") as workbook:
        for name, content in parts.items():
            workbook.writestr(name, content)
    rows = read_rows(tmp_path / "ct.xlsx", {"layer"}.issubset, "", "")
    assert list(rows) == [(2, {"layer": "3", "grösse": "1.25"})]


@pytest.fixture(scope="module")
def pools(small_sim):
    return sim_frames_of(small_sim, "ok", 120)


def replay(source, folder, broker, **settings):
    given = {"source": str(source), "data_dir": folder, "broker": broker.url, **settings}
    with open_monitor(load_settings(**given, metrics={"port": 0})) as monitor:
        return monitor.run()


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_replayed_job_has_the_recordings_date_and_its_pause(tmp_path, broker, pools, by_hand):
    video = write_video(tmp_path / "v.mkv", pools, fps=15, stamps=[*range(90), *range(120, 150)])
    os.utime(video, (SAVED_S, SAVED_S))
    folder = DataFolder(tmp_path / "cell", create=True)
    if by_hand:
        Control(folder).start_job("j")
    replay(video, folder.path, broker, job=None if by_hand else "j")
    if by_hand:
        Control(folder).end_job()
    with folder.reading() as db:
        job, (pause,) = job_totals.job(db, "j"), coverage(db, "j", False).outages
    assert (job.ended_us / 1e6, job.unknown) == (pytest.approx(SAVED_S, abs=0.01), 120)
    assert pause.cause == "recording paused"
    since_s = (np.array([pause.first_us, pause.last_us]) - job.started_us) / 1e6
    assert since_s == pytest.approx([6, 8], abs=0.01)
    (tmp_path / "ct.csv").write_text("job,time_s,label\nj,5,pore\n")
    number = import_inspection(folder, tmp_path / "ct.csv", Placement()).number
    with folder.reading() as db:
        (label,) = labels.of_set(db, number)
    assert 65 <= label.first_seq <= 75 <= label.last_seq <= 85


def test_the_pictures_kept_do_not_depend_on_the_speed_of_decoding(tmp_path, broker, pools):
    np.save(tmp_path / "quick.npy", pools)
    (tmp_path / "slow").mkdir()
    for number, frame in enumerate(pools):
        np.savetxt(tmp_path / "slow" / f"{number}.csv", frame, "%d", ",")
    quick, slow = (
        replay(tmp_path / name, tmp_path / f"{name}-cell", broker).recording.kept
        for name in ("quick.npy", "slow")
    )
    assert quick == slow >= 5
