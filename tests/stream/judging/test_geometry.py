"""The pool's measures, against the simulator's truth and a slow reference at full resolution."""

import csv
from collections import Counter

import cv2
import numpy as np
import pytest

from meltwatch_models.frames import list_images, read_image
from meltwatch_models.model import Model
from meltwatch_stream.judging.pool_check import check_pool
from meltwatch_stream.messages import Context, Pool
from meltwatch_stream.scoring import score_frames, write_scores
from meltwatch_stream.settings.schema import LaserSettings, PoolSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_training import Dataset, TrainSettings, train
from tests.rig.cell import sim_frames_of
from tests.rig.pools import figures, frames_in, measured, reference
from tests.stream.judging.test_judge import judged

Y, X = np.indices((160, 200)) + 0.5


def spot(x=100, y=80, radius=25, height=2000):
    """Half as high at `radius`."""
    return height * 0.5 ** (((X - x) ** 2 + (Y - y) ** 2) / radius**2)


def counts(*parts):
    return (100 + sum(parts)).clip(0, 4095).round().astype(np.uint16)


@pytest.fixture(scope="module")
def nozzle():
    cell = SimulatedCell(SimSettings(nozzle=1, width=218, height=164, episodes_per_minute=0))
    lit = [index for index in range(0, 1800, 12) if cell.truth(index).laser_on]
    truths = [(cell.truth(index).width_mm, cell.truth(index).length_mm) for index in lit]
    return [cell.frame(index) for index in lit], np.array(truths) / cell.mm_per_px


def test_a_hot_ring_reflections_and_powder_are_left_out(nozzle):
    frames, truths = nozzle
    found = figures(measured(frames, level=1000))
    assert np.mean(np.abs(found[:, :2] / truths - 1).max(axis=1) < 0.1) >= 0.95
    assert found == pytest.approx(np.array([reference(f, 1000, 15) for f in frames]), rel=0.005)


@pytest.mark.parametrize("settings", [{}, {"level": 800, "temperature": "kelvin"}])
def test_figures_do_not_depend_on_the_batch(nozzle, settings):
    frames = [
        *nozzle[0][:30],
        *(cv2.resize(counts(spot(radius=r)), (218, 164)) for r in (3, 9, 40)),
    ]
    assert measured(frames, batch=1, **settings) == measured(frames, batch=50, **settings)


def test_a_pool_that_cannot_be_measured_gives_the_reason_and_a_mask_parts_it_from_the_nozzle():
    ring = 1500 * (np.abs(np.hypot(X - 100, Y - 80) - 68) < 5)
    merged = counts(spot(), ring, 1500 * ((np.abs(Y - 80) < 1) & (X > 120) & (X < 168)))
    frames = [counts(spot(x=15)), merged, counts(9000 * (spot() > 1000)), counts(spot(height=500))]
    assert measured(frames, level=1100) == ["border", "merged", "saturated", "none"]

    outshone, square = counts(spot(), 2.5 * ring), np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    assert measured([outshone]) == ["merged"]
    (pool,) = measured([outshone], mask=(40 * square + [100, 80]).tolist())
    assert (pool.width, pool.spatter) == (pytest.approx(50, abs=1), 0)
    assert measured([outshone], mask=(20 * square + [100, 80]).tolist()) == ["border"]


def test_a_masked_nozzle_that_glows_on_is_no_pool_and_gives_no_gradient():
    ring = 1500 * (np.abs(np.hypot(X - 100, Y - 80) - 34) < 4)
    glow = counts(2 * ring, np.random.default_rng(0).normal(0, 3, X.shape))
    inside = [[85, 65], [115, 65], [115, 95], [85, 95]]
    assert judged([glow])[0][0].pool_problem == "merged"
    assert judged([glow], mask=inside)[0][0].verdict == "idle"
    alone, ringed = measured([counts(spot()), counts(spot(), ring / 5)], temperature="celsius")
    assert alone.gradient > 0
    assert (ringed.width, ringed.gradient) == (pytest.approx(alone.width, rel=0.05), None)


def test_the_pool_is_followed_past_a_rival_but_not_for_ever():
    frames = [
        counts(spot(50, radius=15), spot(150, radius=15, height=h)) for h in (1900, 2200, 3500)
    ]
    assert [round(each.x) for each in measured(frames, level=1100)] == [50, 50, 150]


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
@pytest.mark.parametrize("radius", [5, 10])
def test_a_small_pool_is_measured_within_a_pixel_wherever_it_is(kind, radius):
    places = np.random.default_rng(0).uniform(40, 700, (12, 2))
    y, x = np.ogrid[:800, :1280]
    frames = [
        counts(2000 * 0.5 ** np.minimum(((x - a) ** 2 + (y - b) ** 2) / radius**2, 20)).astype(kind)
        for a, b in places
    ]
    pools = measured(frames)
    assert figures(pools)[:, :2] == pytest.approx(2 * radius, abs=1)
    assert np.array([(each.x, each.y) for each in pools]) == pytest.approx(places + 0.5, abs=0.5)


@pytest.mark.parametrize("angle", [0, 2.5])
def test_temperatures_of_a_known_field(angle):
    """It falls from 2,000 °C by 10 °C a pixel behind the pool, by 20 ahead and by 25 aside."""
    along = (X - 100) * np.cos(angle) + (Y - 80) * np.sin(angle)
    aside = (Y - 80) * np.cos(angle) - (X - 100) * np.sin(angle)
    celsius = (2000 - np.hypot(np.where(along < 0, 10, 20) * along, 25 * aside)).clip(600)
    bent = [[0, 500], [3000, 1700], [3600, 2100]]
    frame = np.interp(celsius, *np.transpose(bent)[::-1]).round().astype(np.uint16)
    settings = {"temperature": bent, "melting_c": 1600, "mm_per_px": 0.05, "level": 2500}
    feeds = [Context(False, feed_mm_s=10), Context(True, feed_mm_s=10), None]
    pool, *unfed = measured([frame] * 3, feeds, **settings)
    assert (pool.peak, pool.mean) == pytest.approx((2000, 2000 - 500 * 2 / 3), rel=0.01)
    assert (pool.melt_width, pool.melt_length) == pytest.approx((1.6, 3), rel=0.03)
    assert (pool.gradient, pool.cooling_rate) == pytest.approx((200, 2000), rel=0.03)
    assert [each.cooling_rate for each in unfed] == [None, None]
    (cold,) = measured([frame], **settings | {"melting_c": 2050})
    assert (cold.melt_width, cold.gradient) == (0, None)


def test_spatter_is_counted_and_clipping_is_told():
    sparks = [spot(x, y, 1.5) for x, y in ((20, 20), (171, 33), (40, 131), (160, 140))]
    pools = measured([counts(spot(), *sparks[:number]) for number in range(5)])
    assert [(each.spatter, each.saturated) for each in pools] == [(n, 0) for n in range(5)]

    for clipped in counts(spot(height=5000)), np.minimum(counts(spot()), 1800):
        share = np.sum(clipped == clipped.max()) / np.sum(clipped > 1100)
        assert measured([clipped], level=1100)[0].saturated == pytest.approx(share, rel=0.05)
    outcome, text = check_pool([clipped, counts(spot())], None, PoolSettings(), LaserSettings())
    assert outcome == "note"
    assert "clips in 50%" in text


def test_score_gives_the_monitors_figures(tmp_path, sim_model, small_sim):
    np.save(tmp_path / "frames.npy", frames := sim_frames_of(small_sim, "ok", 40))
    model, settings = Model.load(sim_model), {"mm_per_px": 0.1, "temperature": "celsius"}
    rows = score_frames(model, tmp_path / "frames.npy", pool=PoolSettings(**settings))
    write_scores(rows, tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open() as file:
        written = [(float(row["width"]), float(row["peak"])) for row in csv.DictReader(file)]
    assert written == [(m.pool.width, m.pool.peak) for m in judged(frames, model, **settings)[0]]


def test_a_model_follows_a_small_pool_to_places_that_it_never_saw():
    random = np.random.default_rng(0)

    def seen(x, stretch):
        across, down = (X - x) / stretch, (Y - random.uniform(40, 120)) * stretch
        return counts(2000 * 0.5 ** ((across**2 + down**2) / 25), random.normal(0, 8, X.shape))

    stretches = np.where(np.arange(120) % 4, 1, 1.3) * random.normal(1, 0.02, 120)
    labels = ["ok" if each < 1.15 else "long" for each in stretches]
    left = [seen(random.uniform(30, 80), each) for each in stretches]
    model = train(Dataset.from_frames(left, labels), TrainSettings(model="polar-forest")).model
    assert model.info.preparation.window == 64
    right = [seen(random.uniform(110, 165), each) for each in stretches[:40]]
    messages, _ = judged(right, model)
    assert [each.defect for each in messages] == [each != "ok" for each in labels[:40]]
    assert [each.score for each in messages] == pytest.approx(model.predict(right).score, abs=1e-5)
    assert [each.pool for each in messages] == measured(right)


def test_ded_agrees_with_the_reference(real_data):
    frames = [read_image(path) for path in list_images(real_data / "ded-porosity")[::6]]
    wanted = np.array([reference(frame, 1550) for frame in frames])
    errors = np.abs(figures(measured(frames, level=1550)) / wanted - 1)
    assert (np.quantile(errors, 0.95, axis=0) < [0.02, 0.02, 0.005, 0.005]).all()


def test_the_off_axis_pool_is_measured_in_every_frame_within_a_pixel(real_data):
    frames = frames_in(real_data / "off-axis-thermal" / "frames")
    assert all(each.pool.saturated > 0.1 for each in judged(frames)[0])
    wanted = np.array([reference(frame, 1300)[:2] for frame in frames])
    assert figures(measured(frames, level=1300))[:, :2] == pytest.approx(wanted, abs=1)


def test_the_wire_arc_gives_one_steady_region_or_none(real_data):
    found = measured(frames_in(real_data / "wire-arc-video" / "compressed_0mm.mp4", 40))
    assert Counter(map(type, found))[Pool] > 30
    lengths = [each.length for each in found if isinstance(each, Pool)]
    assert max(lengths) < 1.15 * min(lengths)
