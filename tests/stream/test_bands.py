"""Bands on named measures: set, learned, converted and alarmed on; and their summaries."""

import numpy as np
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch_models.errors import InputError
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.bands import Band
from meltwatch_stream.control import Control
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import Context, Pool
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import jobs, layer_measures, recipes, runs
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor
from tests.rig.builds import at, frame_at, log_frames

FPS = 100


@pytest.fixture
def folder(tmp_path):
    return DataFolder(tmp_path / "data", create=True)


def start(folder, signal_bands=None, **pool):
    """The recipe of a monitor that starts with these settings."""
    loader = RecipeLoader(Settings(pool=pool, signal_bands=signal_bands or {}))
    return loader.load(*loader.open(folder))


def bands_in(folder):
    with folder.reading() as db:
        return {name: str(band) for name, band in recipes.choice(db)[1].bands.items()}


def frames_of(seed, peak=0, light=0):
    random = np.random.default_rng(seed)
    return [
        replace(
            frame_at("r", seq, seq / FPS, Context(False, "good", seq // 500, signals={"pd": pd})),
            pool=Pool("px", 40 + noise, 60, 1900, 9, 9, 3000 + 30 * noise + peak, 2000, 0, 0),
        )
        for seq, (noise, pd) in enumerate(random.normal([0, light - 5], 1, (1000, 2)).tolist())
    ]


def record(folder, recipe, frames):
    with folder.writing() as db:
        jobs.switch(db, Actor.local(), "good", at(0))
        runs.begin(db, "r", "sim", at(0))
        runs.note_settings(db, "r", 0, at(0), recipe.describe(), None)
        log_frames(db, frames[:300])
        log_frames(db, frames[300:])


def alarms_of(recipe, frames):
    announced = []
    alarms = ProcessAlarms(Settings().alarms, AlarmBook("r", announced.append), lambda *_: None)
    alarms.tune(recipe, FPS)
    alarms.observe(Verdicts(frames, [each.seq / FPS for each in frames]))
    alarms.review(np.inf)
    assert {each.id for each in announced if each.state == "cleared"} == {a.id for a in announced}
    return {each.measure: each for each in announced}


def test_learned_bands_pass_another_good_job_and_name_each_measure_that_leaves(folder):
    record(folder, start(folder, length=(10, 90)), frames_of(0))
    done = CliRunner().invoke(app, ["bands", "learn", "good", "--data-dir", str(folder.path)])
    assert done.exit_code == 0
    recipe = start(folder, length=(10, 90))
    assert recipe.bands["length"] == Band(10, 90, "px")
    assert 36 < recipe.bands["width"].low < 37 < 43 < recipe.bands["width"].high < 44
    assert alarms_of(recipe, frames_of(1)) == {}

    raised = alarms_of(recipe, frames_of(1, peak=200, light=-6))
    assert {name: each.kind for name, each in raised.items()} == {
        "peak": "pool",
        "signals.pd": "signal",
    }
    assert raised["signals.pd"].hint.startswith("signal pd is -")


def test_a_pool_that_cannot_be_measured_is_not_inside_its_band(folder):
    recipe = start(folder, {"pd": (-50, 50)}, width=(30, 50), peak=(1, 9000))
    cut = [replace(each, pool=None, pool_problem="border") for each in frames_of(0)]
    (alarm,) = alarms_of(recipe, cut).values()
    assert alarm.hint.startswith("the pool's width cannot be measured: the pool touches")


def test_bands_keep_their_meaning_when_the_scale_comes_and_goes(folder):
    settings = {"mm_per_px": 0.05, "width": (1.5, 3.5), "area": (2, 8)}
    start(folder, **settings)
    Control(folder).set_scale(0.1)
    assert bands_in(folder) == {"width": "1.5 to 3.5 mm", "area": "2 to 8 mm²"}
    Control(folder).set_scale(None)
    start(folder, **settings)
    assert bands_in(folder) == {"width": "15 to 35 px", "area": "200 to 800 px²"}
    start(folder, **settings | {"width": (1, 2)})
    assert bands_in(folder)["width"] == "20 to 40 px"


def test_a_learned_band_moves_with_a_corrected_scale(folder):
    record(folder, start(folder), frames_of(0))
    Control(folder).set_scale(0.1)
    Control(folder).learn_bands("good", ["length"])
    assert bands_in(folder) == {"length": "5.88 to 6.12 mm"}
    Control(folder).set_scale(0.2)
    assert bands_in(folder) == {"length": "11.76 to 12.24 mm"}


def test_a_band_is_converted_to_degrees_or_the_change_is_refused(folder):
    start(folder, peak=(1000, 2000))
    start(folder, peak=(1000, 2000), temperature=[[0, 500], [2000, 1500]], mm_per_px=0.1)
    assert bands_in(folder) == {"peak": "1000 to 1500 °C"}
    Control(folder).set_band("cooling_rate", 100, 900)
    with pytest.raises(InputError, match="cooling_rate needs a scale"):
        Control(folder).set_scale(None)
    with pytest.raises(InputError, match=r"needs pool\.temperature"):
        start(folder, mm_per_px=0.1)
    with pytest.raises(InputError, match="did you mean width"):
        Control(folder).set_band("widht", 1, 2)


def test_each_measure_is_summed_up_by_layer(folder):
    record(folder, start(folder), frames := frames_of(0))
    with folder.reading() as db:
        found = layer_measures.of_job(db, "good")
    assert list(found) == [
        "width", "length", "area", "peak", "mean", "saturated", "spatter", "score", "signals.pd",
    ]  # fmt: skip
    peaks, first = np.array([each.pool.peak for each in frames[:500]]), found["peak"][0]
    assert (first.layer, first.unit, first.frames) == (0, "counts", 500)
    assert (first.mean, first.sd, first.lowest, first.highest) == pytest.approx(
        (peaks.mean(), peaks.std(), peaks.min(), peaks.max())
    )
