"""What every learner has to do, checked on the model file that `train` makes with it."""

import numpy as np
import pytest

from meltwatch_training import TrainSettings, evaluate, train
from meltwatch_training.heat_map import heat_map
from tests.training.pools import pool_dataset, pools

SIZE = (32, 40)


class LearnerContract:
    """A subclass gives the class-scoped fixture `settings`."""

    @pytest.fixture(scope="class")
    @classmethod
    def dataset(cls):
        return pool_dataset(size=SIZE, ok=72, wide=12, tall=12)

    @pytest.fixture(scope="class")
    @classmethod
    def training(cls, dataset, settings):
        return train(dataset, settings)

    def test_it_finds_defects_and_their_kind_in_new_frames(self, training):
        new = pool_dataset(seed=1, size=SIZE, ok=30, wide=10, tall=10)
        result = evaluate(training.model, new)
        assert result.figures.auc.value > 0.95
        assert np.mean((result.scored.kind == result.scored.truth)[result.scored.defect]) >= 0.8

    def test_the_outputs_keep_the_model_contract(self, training):
        outputs = training.model.predict(pools(["ok", "wide", "tall"], SIZE))
        np.testing.assert_allclose(outputs.probabilities.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(outputs.score, 1 - outputs.probabilities[:, 0], atol=1e-5)
        assert outputs.embedding.shape[1] <= 64
        assert outputs.novelty[0] < outputs.novelty[1:].min()

    def test_scores_do_not_depend_on_the_batch(self, training):
        frames = pools(["ok", "faint", "wide"] * 7, SIZE, seed=2)
        alone = [training.model.predict([frame]).score[0] for frame in frames]
        np.testing.assert_allclose(training.model.predict(frames).score, alone, atol=1e-5)

    def test_the_cards_settings_give_the_same_file_again(self, training, dataset):
        settings = TrainSettings(**training.model.info.card["settings"])
        assert train(dataset, settings).model.id == training.model.id

    def test_good_frames_alone_give_a_novelty_model(self, settings):
        model = train(pool_dataset(size=SIZE, ok=90), settings).model
        assert model.info.score_kind == "novelty"
        scores = model.predict(pools(["ok"] * 20 + ["tall"], SIZE, seed=3)).score
        assert np.median(scores) < min(scores[-1], model.info.threshold)

    def test_it_has_a_heat_map(self, training):
        heat = heat_map(training.model, pools(["wide"], SIZE)[0])
        assert heat.shape == SIZE
        assert np.abs(heat).max() > 0
