import itertools
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from meltwatch_stream.simulator import SimSettings, SimulatedCell


def cell(**settings):
    return SimulatedCell(SimSettings(**{"width": 64, "height": 64} | settings))


@pytest.mark.parametrize("extras", [{}, {"nozzle": 1, "bump": (0.1, 0), "afterglow_s": 2}])
def test_a_seed_gives_the_same_frames_in_any_order(extras):
    indices = [0, 7, 700, 10**9, 129]
    one, other = cell(seed=3, **extras), cell(seed=3, **extras)
    backwards = {index: other.frame(index) for index in reversed(indices)}
    for index in indices:
        np.testing.assert_array_equal(one.frame(index), backwards[index])
    assert not np.array_equal(cell(seed=4, **extras).frame(7), backwards[7])


@given(sixths=st.integers(0, 6 * 3600), factor=st.sampled_from([32, 128, 1024]))
def test_every_frame_rate_samples_the_same_build(sixths, factor):
    slow, fast = (cell(fps=fps, episodes_per_minute=40) for fps in (6, 6 * factor))
    assert slow.truth(sixths) == fast.truth(sixths * factor)
    assert slow.context(sixths) == fast.context(sixths * factor)
    assert np.abs(slow.frame(sixths).astype(int) - fast.frame(sixths * factor)).mean() < 20


@given(
    seed=st.integers(0, 2**40),
    per_minute=st.floats(0.5, 60),
    lengths=st.tuples(st.floats(0.01, 2.5), st.floats(0.01, 2.5)).map(sorted),
)
def test_episodes_come_at_their_rate_apart_and_with_the_laser_on(seed, per_minute, lengths):
    build = cell(seed=seed, episodes_per_minute=per_minute, episode_s=lengths, fps=1000)
    episodes = build.episodes(120)
    assert len(episodes) == pytest.approx(2 * per_minute, rel=0.03, abs=1.5)
    for one, following in itertools.pairwise(episodes):
        assert following.start_s - one.end_s > 0.29
    for episode in episodes:
        assert 0 < episode.end_s - episode.start_s < lengths[1] + 1e-9
    for episode in episodes[-3:]:
        first, last = int(episode.start_s * 1000) + 1, int(episode.end_s * 1000 - 1e-6)
        assert build.truth(first - 2).label == build.truth(last + 2).label == "ok"
        for truth in build.truth(first), build.truth(last):
            assert (truth.label, truth.episode) == (episode.kind, episode.number)
            assert 0 < truth.severity <= episode.severity


def test_short_episodes_keep_their_length_and_build_up():
    build = cell(fps=2000, episode_s=(0.1, 0.1), severity=(0.8, 0.8))
    for episode in build.episodes(100):
        around = range(int(episode.start_s * 2000) - 10, int(episode.end_s * 2000) + 10)
        severity = [truth.severity for truth in map(build.truth, around) if truth.severity]
        assert len(severity) == 200
        assert severity[0] < severity[20] < severity[100] == pytest.approx(0.8)


def test_the_default_build_shows_a_plain_episode_early_and_few_later():
    episodes = cell().episodes(600)
    assert episodes[0].start_s < 5
    assert episodes[0].severity > 0.8
    assert {episode.kind for episode in episodes} == {"stubbing", "dripping"}
    assert sum(episode.end_s - episode.start_s for episode in episodes) < 0.07 * 600
    assert cell(episodes_per_minute=0).episodes(3600) == []


def test_the_picture_is_lit_exactly_when_the_laser_is():
    build = cell(fps=23, episodes_per_minute=30)
    peaks = {True: [], False: []}
    for index in range(700):
        frame, truth = build.frame(index), build.truth(index)
        assert frame.dtype == np.uint16
        assert truth.laser_on == build.context(index)["laser_on"] == (truth.label != "idle")
        peaks[truth.laser_on].append(frame.max())
    assert max(peaks[False]) < min(peaks[True]) <= max(peaks[True]) <= build.full_scale
    assert np.median(peaks[False]) < 100


@pytest.mark.parametrize("view", [{}, {"wander": 8, "bump": (0.1, -0.06), "bump_at_s": 1}])
@pytest.mark.parametrize(("width", "height"), [(128, 128), (200, 120), (96, 161)])
def test_the_true_pool_is_the_one_in_the_picture(width, height, view):
    build = cell(width=width, height=height, episodes_per_minute=0, **view)
    errors = []
    for index in range(100, 600, 10):
        frame, truth = build.frame(index), build.truth(index)
        assert frame.shape == (height, width)
        pool = frame > 1000
        rows, columns = (np.flatnonzero(pool.sum(axis) > 4) for axis in (1, 0))
        x, y = (columns.mean() - (width - 1) / 2, rows.mean() - (height - 1) / 2)
        measured = np.array([len(rows), len(columns), x, y]) * build.mm_per_px
        errors.append(measured - [truth.width_mm, truth.length_mm, *truth.centre_mm])
    assert np.median(np.abs(errors), axis=0).max() < 0.2


def test_context_walks_through_tracks_layers_and_jobs():
    build = cell(fps=1)
    messages = [build.context(second) for second in range(600)]
    places = list(dict.fromkeys((m["job"], m["layer"], m["track"]) for m in messages))
    assert places[:5] == [*(("sim-0-1", 1, track) for track in (1, 2, 3, 4)), ("sim-0-1", 2, 1)]
    assert places[160] == ("sim-0-2", 1, 1)
    assert [m["x_mm"] for m in messages[:3]] == [0, 10, 20]


def test_mild_defects_overlap_good_frames_and_strong_ones_do_not():
    def nearer_than_some_good(severity):
        build = cell(fps=50, episodes_per_minute=20, severity=(severity, severity))
        truths = {index: build.truth(index) for index in range(3000)}
        good = np.array([build.frame(i) for i, truth in truths.items() if truth.label == "ok"])
        bad = np.array([build.frame(i) for i, t in truths.items() if t.severity == severity])
        good_off, bad_off = (np.abs(x - good.mean(0)).mean((1, 2)) for x in (good, bad))
        return np.mean(bad_off < np.quantile(good_off, 0.97))

    assert nearer_than_some_good(0.2) > 0.5
    assert nearer_than_some_good(1.0) < 0.05


def test_no_two_frames_share_their_noise():
    build = cell(fps=2000)
    dark = np.array([build.frame(index).ravel() for index in range(6200, 6700)])
    assert len(np.unique(dark, axis=0)) == len(dark)
    assert np.abs(np.corrcoef(dark)[np.triu_indices(len(dark), 1)]).mean() < 0.02


def test_fouling_dims_and_blurs_slowly():
    clean, fouled = cell(), cell(fouling_per_minute=0.1)
    early, late = 200, 200 * 569
    assert fouled.frame(early).mean() == pytest.approx(clean.frame(early).mean(), rel=0.01)
    assert fouled.frame(late).mean() < 0.75 * clean.frame(late).mean()
    edges = [np.abs(np.diff(c.frame(late) / c.frame(late).max())).max() for c in (fouled, clean)]
    assert edges[0] < edges[1]
    assert fouled.truth(late) == clean.truth(late)


def test_wander_is_small_and_slow_and_the_truth_tells_it():
    still, build = cell(wander=0, fps=1), cell(fps=1)
    truths = [build.truth(second) for second in range(1000)]
    wander = np.array([[*np.divide(truth.shift_mm, 8), truth.gain - 1] for truth in truths])
    assert wander.std(axis=0) == pytest.approx([0.005, 0.005, 0.015], rel=0.15)
    assert (np.diff(wander, axis=0).std(axis=0) < 0.25 * wander.std(axis=0)).all()
    for index, truth in enumerate(truths[:100]):
        if truth.laser_on:
            seen, plain = (cv2.moments(each.frame(index) - 64.0) for each in (build, still))
            moved = [seen[m] / seen["m00"] - plain[m] / plain["m00"] for m in ("m10", "m01")]
            assert np.multiply(moved, build.mm_per_px) == pytest.approx(truth.shift_mm, abs=0.02)
            assert seen["m00"] / plain["m00"] == pytest.approx(truth.gain, abs=0.005)


def test_a_bump_moves_the_whole_picture_from_its_time_on():
    steady, bumped = cell(nozzle=1), cell(nozzle=1, bump=(4 / 64, -2 / 64), bump_at_s=1)
    np.testing.assert_array_equal(bumped.frame(199), steady.frame(199))
    for index in 200, 650, 10**6:
        moved, before = bumped.frame(index)[:-2, 4:], steady.frame(index)[2:, :-4]
        assert (np.abs(moved.astype(int) - before) < 5 * np.sqrt(before)).all()
    centres = [each.truth(200).centre_mm for each in (bumped, steady)]
    assert np.subtract(*centres) == pytest.approx([0.5, -0.25])


def test_a_nozzle_adds_bright_regions_around_an_unchanged_pool():
    plain, build = (cell(width=218, height=164, nozzle=nozzle) for nozzle in (0, 1))
    errors = []
    for index in range(200, 600, 10):
        frame, truth = build.frame(index), build.truth(index)
        assert truth == plain.truth(index)
        bright = frame > 1000
        assert np.ptp(np.flatnonzero(bright.any(axis=1))) * build.mm_per_px > 2 * truth.width_mm
        count, regions = cv2.connectedComponents(bright.astype(np.uint8))
        assert count > 4
        pool = regions == regions.flat[cv2.blur(frame, (9, 9)).argmax()]
        errors.append(pool.any(axis=1).sum() * build.mm_per_px / truth.width_mm - 1)
    assert np.median(np.abs(errors)) < 0.1
    assert not build.truth(660).laser_on
    assert build.frame(660).max() > 1000 > 10 * plain.frame(660).mean()


def test_a_long_afterglow_is_bright_but_idle_and_fades():
    short, long = cell(), cell(afterglow_s=1)
    pause = range(604, 680, 15)
    assert {long.truth(index).label for index in pause} == {"idle"}
    peaks = [int(long.frame(index).max()) for index in pause]
    assert peaks == sorted(peaks, reverse=True)
    assert peaks[0] > 0.5 * long.frame(599).max() > peaks[-1] > 400
    assert max(short.frame(index).max() for index in pause) < 100
    np.testing.assert_array_equal(long.frame(599), short.frame(599))


def test_memory_stays_bounded():
    build = cell(episodes_per_minute=60)
    held = []
    tracemalloc.start()
    try:
        for start in 0, 10**7:
            for index in range(start, start + 60 * 1000, 1000):
                build.frame(index)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 200_000


@pytest.mark.parametrize(
    "wrong", [{"fps": 0}, {"severity": (0.9, 0.2)}, {"episode_s": (0, 1)}, {"sede": 1}]
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        SimSettings(**wrong)
