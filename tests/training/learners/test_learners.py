import numpy as np
import pytest
from scipy.stats import matrix_normal, multivariate_normal

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset, TrainSettings, evaluate, train
from meltwatch_training.heat_map import heat_map
from meltwatch_training.learners.families import FAMILIES
from meltwatch_training.learners.flaws import add_flaws
from meltwatch_training.learners.matrix_normal import MatrixNormal
from meltwatch_training.learners.oddities import make_odd
from tests.training.learners.contract import LearnerContract
from tests.training.pools import pool_dataset, pools


@pytest.fixture(scope="class", params=FAMILIES)
def settings(request):
    if not FAMILIES[request.param].installed:
        pytest.skip("torch is not installed")
    steps = 25 if request.param == "flaw-cnn" else 40
    return TrainSettings(model=request.param, side=32, rotation_deg=0, steps=steps, folds=2)


class TestBuiltInLearners(LearnerContract):
    def test_a_kind_with_one_frame_is_learned_although_a_fold_lacks_it(self, settings):
        model = train(pool_dataset(ok=40, wide=8, tall=1), settings).model
        assert model.info.classes == ("ok", "tall", "wide")
        assert model.predict(pools(["tall"])).score[0] >= model.info.threshold


def covariance(size, seed):
    factor = np.random.default_rng(seed).normal(size=(size, size))
    return factor @ factor.T + np.eye(size)


def test_the_matrix_normal_density_agrees_with_scipy_on_frames_that_are_not_square():
    mean, rows, columns = np.arange(15.0).reshape(3, 5), covariance(3, 0), covariance(5, 1)
    samples = matrix_normal(mean, rows, columns).rvs(4, random_state=0)
    ours = MatrixNormal(mean, rows, columns).log_density(samples)
    np.testing.assert_allclose(ours, matrix_normal(mean, rows, columns).logpdf(samples))
    stacked = multivariate_normal(mean.T.ravel(), np.kron(columns, rows))
    np.testing.assert_allclose(ours, stacked.logpdf(samples.transpose(0, 2, 1).reshape(4, -1)))


def test_the_flip_flop_iteration_recovers_the_covariance():
    rows, columns = covariance(3, 0), covariance(5, 1)
    fitted = MatrixNormal.fit(matrix_normal(None, rows, columns).rvs(5000, random_state=0), 0)
    truth = np.kron(columns, rows)
    assert np.abs(np.kron(fitted.columns, fitted.rows) - truth).max() < 0.05 * truth.max()


def test_made_up_flaws_are_small_and_where_they_are_said_to_be():
    clean = pools(["ok"] * 16, (64, 64)).astype(np.float32)
    flawed = clean.copy()
    changes = add_flaws(flawed, np.random.default_rng(0))
    np.testing.assert_array_equal(changes > 0, flawed != clean)
    assert 0 < np.mean(changes > 0) < 0.05


@pytest.mark.parametrize("size", [(8, 8), (20, 50)])
def test_a_made_up_pool_differs_from_its_original_and_leaves_it_alone(size):
    [good], random = pools(["ok"], size).astype(np.float32), np.random.default_rng(0)
    before = good.copy()
    for odd in (make_odd(good, random) for _ in range(40)):
        assert (odd.shape, odd.dtype) == (size, np.float32)
        assert 0 < np.abs(odd - good).max() <= np.ptp(good)
    np.testing.assert_array_equal(good, before)


def test_cnn_flags_a_kind_that_it_never_saw_even_without_novelty():
    pytest.importorskip("torch")
    settings = TrainSettings(
        model="cnn", side=32, rotation_deg=0, steps=80, folds=2, novelty_weight=0
    )
    model = train(pool_dataset(ok=40, wide=8), settings).model
    good = pools(["ok"] * 20, seed=1)
    for unseen in (good // 2, good + good // 4, pools(["tall"] * 20, seed=2)):
        assert np.median(model.predict(unseen).score) > model.predict(good).score.max()


def test_flaw_cnn_finds_and_locates_a_pit_from_four_examples():
    pytest.importorskip("torch")

    def pitted(good, defects, seed):
        frames = pools(["ok"] * (good + defects), (48, 48), seed)
        places = np.random.default_rng(seed).integers(19, 28, (defects, 2))
        for frame, (row, column) in zip(frames[good:], places, strict=True):
            frame[row : row + 2, column : column + 2] //= 3
        return Dataset.from_frames(frames, ["ok"] * good + ["pit"] * defects), places

    settings = TrainSettings(model="flaw-cnn", rotation_deg=180, steps=50, folds=2)
    model = train(pitted(30, 4, seed=0)[0], settings).model
    new, places = pitted(20, 10, seed=1)
    assert evaluate(model, new).figures.auc.value > 0.95
    heat = heat_map(model, new.examples[-1].read())
    assert np.abs(np.unravel_index(heat.argmax(), heat.shape) - places[-1]).max() <= 5


def test_asking_for_a_gpu_that_is_not_there():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match="torch finds no GPU"):
        train(pool_dataset(ok=20, wide=4), TrainSettings(model="cnn", device="cuda"))
