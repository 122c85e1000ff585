from meltwatch_training import Dataset, train
from tests.rig.cell import sim_frames_of


def test_good_frames_alone_train_with_no_setting_given(small_sim):
    good, bad = sim_frames_of(small_sim, "ok", 200), sim_frames_of(small_sim, "dripping", 20)
    model = train(Dataset.from_frames(good, ["ok"] * len(good))).model
    assert model.info.score_kind == "novelty"
    assert (model.predict(bad).score >= model.info.threshold).all()
