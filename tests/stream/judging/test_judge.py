import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.frames import list_images, read_image
from meltwatch_models.model import Model
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import TimedBatch
from meltwatch_stream.messages import Context
from meltwatch_stream.settings.schema import LaserSettings, PoolSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.sources.source import Batch
from tests.rig.cell import sim_frames_of

ON, STALE_ON = Context(stale=False, laser_on=True), Context(stale=True, laser_on=True)
WORKER = ThreadPoolExecutor(1)


def judged(frames, model=None, context=None, fps=200, batch=64, **pool):
    """Each frame's message, and the last batch's problem."""
    threshold = model.info.threshold if model else 1
    recipe = Recipe("default", model, threshold, CameraSettings(), PoolSettings(**pool))
    judge, messages = Judge(recipe, 0, LaserSettings(), "run", lambda stage: None, WORKER), []
    for start in range(0, len(frames), batch):
        part = list(frames[start : start + batch])
        seqs = range(start, start + len(part))
        said = [context[seq] if isinstance(context, list) else context for seq in seqs]
        taken = TimedBatch(Batch(part, seqs), None, start, [seq / fps for seq in seqs], said)
        verdicts = judge.judge(taken, judge.measure(taken))
        messages += verdicts.messages
    return messages, verdicts.problem


def verdicts_of(*arguments, **keywords):
    return [message.verdict for message in judged(*arguments, **keywords)[0]]


@pytest.fixture(scope="module")
def model(sim_model):
    return Model.load(sim_model)


@pytest.fixture(scope="module")
def good(small_sim):
    return sim_frames_of(small_sim, "ok", 150)


@pytest.fixture(scope="module")
def dark(small_sim):
    return sim_frames_of(small_sim, "idle", 150)


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize(("fps", "seconds"), [(6, 300), (200, 30), (2000, 4)])
def test_the_picture_alone_gates_the_simulated_cell_rightly(model, with_model, fps, seconds):
    cell = SimulatedCell(SimSettings(seed=5, width=64, height=64, fps=fps, episodes_per_minute=20))
    indices = range(fps * seconds)
    verdicts = verdicts_of(
        [cell.frame(index) for index in indices], model if with_model else None, fps=fps
    )
    assert [verdict != "idle" for verdict in verdicts] == [
        cell.truth(index).laser_on for index in indices
    ]
    good = {verdicts[index] for index in indices if cell.truth(index).label == "ok"}
    assert ("unknown" in good) != with_model


def test_no_ded_frame_is_idle_even_as_the_first_one_seen(real_data):
    frames = [read_image(path) for path in list_images(real_data / "ded-porosity")]
    messages, _ = judged(frames, fps=6.5)
    assert len(messages) == 786
    assert all(message.verdict == "unknown" and message.pool for message in messages)
    assert all(verdicts_of([frame]) == ["unknown"] for frame in frames)


def test_a_bright_background_or_a_hot_pixel_is_no_pool(dark):
    hot = dark.copy()
    hot[:, 20, 30] = 4095
    assert set(verdicts_of(hot)) == set(verdicts_of(dark + 1200)) == {"idle"}


@given(batch=st.integers(1, 128))
def test_messages_do_not_depend_on_the_batch_size(model, good, dark, batch):
    frames = np.concatenate([good[:70], dark[:20], good[70:]])
    ours, whole = (judged(frames, model, batch=size)[0] for size in (batch, 200))
    assert [(each.verdict, each.score, each.pool) for each in ours] == [
        (each.verdict, each.score, each.pool) for each in whole
    ]


@pytest.mark.parametrize("worker_busy", [False, True])
def test_large_frames_shared_with_the_worker_keep_their_order(good, worker_busy):
    frames, free = [cv2.resize(frame, (1280, 800)) for frame in good[:7]], threading.Event()
    WORKER.submit(free.wait, 60 * worker_busy)
    shared, _ = judged(frames)
    free.set()
    assert shared == judged(frames, batch=1)[0]
    assert len({message.pool for message in shared}) == 7


def test_darkness_is_a_fault_only_while_fresh_context_says_that_the_laser_is_on(model, dark):
    messages, problem = judged(dark, model, ON)
    assert {(each.verdict, each.defect, each.score) for each in messages} == {
        ("unknown", None, None)
    }
    assert problem[0] == "picture"
    assert set(verdicts_of(dark, model, STALE_ON)) == {"idle"}


def test_a_long_afterglow_is_idle_once_the_context_says_so_and_a_new_pool_is_not(good):
    fading = (good[20:40] * np.linspace(0.75, 0.6, 20)[:, None, None]).astype(np.uint16)
    said = [ON] * 20 + [Context(stale=False, laser_on=False)] * 30
    verdicts = verdicts_of([*good[:20], *fading, *good[40:50]], None, said)
    assert verdicts == ["unknown"] * 20 + ["idle"] * 20 + ["unknown"] * 10


def test_either_the_picture_or_the_context_gets_a_frame_judged(model, good):
    assert "idle" not in verdicts_of(good, model, Context(stale=False, laser_on=False))
    dimmed = np.concatenate([good[:1], (good[1:20] * 0.4).astype(np.uint16)])
    assert set(verdicts_of(dimmed, model)[1:]) == {"idle"}
    assert set(verdicts_of(dimmed, model, ON)) <= {"ok", "defect"}


@pytest.mark.parametrize(
    ("spoil", "kind", "cause"),
    [
        (lambda good: np.repeat(good[:1], 150, axis=0), "picture", "repeats"),
        (lambda good: good * 0 + 4095, "picture", "saturated"),
        (lambda good: good * np.float32("nan"), "picture", "not numbers"),
        (lambda good: good >> 4, "model", "peaks at"),
        (lambda good: good << 4, "model", "peaks at"),
        (lambda good: good[:, :48], "model", "64×48"),
    ],
)
def test_a_picture_that_cannot_be_judged_is_never_ok_or_idle(model, good, spoil, kind, cause):
    messages, problem = judged(spoil(good), model)
    assert {message.verdict for message in messages[110:]} == {"unknown"}
    assert problem[0] == kind
    assert cause in problem[1]


def test_a_pool_that_turns_dim_for_good_is_a_fault_but_a_fading_glow_is_idle(model, good):
    dim = np.concatenate([good[:5], good[5:] >> 4])
    messages, problem = judged(dim, model, fps=10)
    assert (messages[10].verdict, messages[-1].verdict) == ("idle", "unknown")
    assert "dimmer" in problem[1]
    assert set(verdicts_of(dim, model, Context(stale=False, laser_on=False), fps=10)[5:]) == {
        "idle"
    }
    fading = good * np.r_[[1] * 5, 0.3 * np.exp(-np.arange(145) / 80)][:, None, None]
    assert set(verdicts_of(fading.astype(np.uint16), model, fps=10)[5:]) == {"idle"}


@given(
    size=st.sampled_from([(64, 64), (200, 201), (480, 640)]),
    width=st.floats(0.25, 0.4),
    stretch=st.floats(1, 1.6),
    angle=st.floats(0, 180),
    x=st.floats(0.42, 0.58),
)
def test_an_ellipse_is_measured_in_millimetres_despite_spatter(size, width, stretch, angle, x):
    width, centre = width * size[0], (x * size[1], 0.45 * size[0])
    fine = np.full((4 * size[0], 4 * size[1]), 100, np.uint16)
    cv2.ellipse(
        fine, ((4 * centre[0], 4 * centre[1]), (4 * width * stretch, 4 * width), angle), 3000, -1
    )
    cv2.circle(fine, (fine.shape[1] // 12, fine.shape[0] * 9 // 10), size[0] // 20, 3000, -1)
    frame = cv2.resize(fine, size[::-1], interpolation=cv2.INTER_AREA)
    pool = judged([frame], mm_per_px=0.05)[0][0].pool
    assert pool.unit == "mm"
    assert (pool.width, pool.length) == pytest.approx(
        (0.05 * width, 0.05 * width * stretch), rel=0.06
    )
    assert pool.area == pytest.approx(np.pi / 4 * (0.05 * width) ** 2 * stretch, rel=0.08)
    assert (pool.x, pool.y) == pytest.approx((0.05 * centre[0], 0.05 * centre[1]), rel=0.02)
