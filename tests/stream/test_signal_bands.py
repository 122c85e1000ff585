"""A reference's signals become bands, and a departure names the signal."""

import numpy as np
import pytest

from benchmarks.signal_alarms import by_own_halves
from meltwatch.analysis.pipeline import analyze_recordings
from meltwatch_stream.control import Control
from meltwatch_stream.review.band_learning import signal_band
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import job_totals, recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training.studies.settings import Machines
from tests.rig.cell import sim_frames_of

FRAMES = 200


@pytest.fixture(scope="module")
def pools(small_sim):
    return sim_frames_of(small_sim, "ok", FRAMES)


@pytest.fixture
def weld(tmp_path, pools):
    """Writes 8 s of simulated frames beside a table of signals, of which `part` only rises."""

    def write(name, amperes=200, lost=slice(0)):
        current = np.random.default_rng(len(name)).normal(amperes, 4, FRAMES)
        current[lost] = 20
        rows = [f"{at / 25},{value:.1f},{at + amperes}" for at, value in enumerate(current)]
        (folder := tmp_path / name).mkdir()
        np.save(folder / "frames.npy", np.roll(pools, len(name), axis=0))
        (folder / "signals.csv").write_text("\n".join(["time_s,current,part", *rows]))
        return folder

    return write


def test_a_reference_job_s_signals_raise_alarms_in_later_jobs(tmp_path, broker, weld):
    folder = DataFolder(tmp_path / "data", create=True)

    def alarms_of(recording):
        settings = Settings(
            source=str(recording), job=recording.name, data_dir=folder.path, broker=broker.url,
            metrics={"port": 0},
        )  # fmt: skip
        with open_monitor(settings) as monitor:
            monitor.run()
        with folder.reading() as db:
            found = job_totals.list_alarms(db, 10, recording.name)
        return [(each.first_seq, each.last_seq, each.hint.split(" is")[0]) for each in found]

    def band():
        with folder.reading() as db:
            return recipes.choice(db)[1].bands["signals.current"]

    assert alarms_of(weld("good", lost=slice(3))) == []
    assert label_reference_job(folder, "good").bands == ["signals.current"]
    assert alarms_of(weld("one glitch", lost=slice(90, 91))) == []
    assert alarms_of(weld("arc out", lost=slice(90, 92))) == [(90, 91, "signal current")]
    assert alarms_of(weld("hotter", 225)) != []
    label_reference_job(folder, "hotter")
    assert 180 < band().low < 192 < 233 < band().high < 245
    Control(folder).set_band("signals.current", 0, 300)
    assert (label_reference_job(folder, "arc out").bands, band().high) == ([], 300)


def test_analyze_names_the_signal_that_leaves_the_reference(tmp_path, weld):
    places = [weld("arc out", lost=slice(90, 93))]
    analysis = analyze_recordings(
        places, tmp_path / "out", reference=weld("good"), machines=Machines(jobs=1)
    )
    (found,) = (each for _, each in analysis.findings if each.kind == "signal")
    assert (found.first_frame, found.last_frame) == (90, 92)
    assert "signal current is 20" in found.reason


def test_a_sensor_s_lag_at_each_track_s_start_is_learned_as_usual():
    stretches = np.random.default_rng(0).normal(1, 0.01, (200, 30))
    assert signal_band(list(stretches), 0.3, "job").far[0] > 0.8
    stretches[::20, :4] = 0
    band = signal_band(list(stretches), 0.3, "job")
    assert band.far[0] < 0 < 0.9 < band.low


def test_real_welds_alarm_at_the_arc_s_start_and_end(real_data, tmp_path):
    welds = sorted(real_data.glob("arc-weld-thermal/steady/*"))
    starts, ends, between = zip(*(by_own_halves(each, tmp_path) for each in welds), strict=True)
    assert (sum(map(bool, starts)), sum(map(bool, ends))) == (5, 4)
    # There the current falls from 250 to 153 A, and the pool dims with it.
    assert [{first for first, *_ in each} for each in between] == [
        set(),
        set(),
        {233},
        set(),
        set(),
    ]
