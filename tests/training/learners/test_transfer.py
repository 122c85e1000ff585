"""These tests need the `pretrained` extra, and download weights from the Hugging Face hub."""

import shutil

import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import TrainSettings, train
from tests.training.learners.contract import LearnerContract
from tests.training.pools import FOREST, pool_dataset, pools

pytest.importorskip("timm")
SMALL = "resnet18.a1_in1k"


@pytest.fixture(scope="class")
def settings():
    return TrainSettings(model=f"timm:{SMALL}", steps=8, folds=2)


class TestTransfer(LearnerContract):
    pass


@pytest.mark.parametrize("name", ["resnet50.a1_in1k", "inception_v3.tv_in1k"])
def test_the_networks_of_the_augmentation_paper_train_and_export(name):
    settings = TrainSettings(model=f"timm:{name}", steps=2, folds=2)
    model = train(pool_dataset(ok=24, tall=8), settings).model
    good, defect = model.predict(pools(["ok", "tall"], seed=1)).score
    assert defect > good


def test_weights_come_from_a_local_folder(tmp_path):
    from huggingface_hub import hf_hub_download

    from meltwatch_training.learners.backbone import PretrainedEmbedding

    images = pools(["ok", "wide"])
    with pytest.raises(InputError, match=r"there is no model\.safetensors"):
        PretrainedEmbedding(SMALL, tmp_path)(images)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot load the weights"):
        PretrainedEmbedding(SMALL, tmp_path)(images)
    (tmp_path / SMALL).mkdir()
    shutil.copy(hf_hub_download(f"timm/{SMALL}", "model.safetensors"), tmp_path / SMALL)
    local, hub = (PretrainedEmbedding(SMALL, source)(images) for source in (tmp_path, None))
    np.testing.assert_array_equal(local, hub)


def test_cada_clusters_deep_features():
    settings = FOREST.model_copy(update={"embedding": f"timm:{SMALL}"})
    training = train(pool_dataset(ok=30, wide=8), settings)
    assert sum(each.copies for each in training.validation.balancer("cada").clusters_) == 22


@pytest.mark.parametrize("name", ["resnet5", "resnet50.no_such_tag"])
def test_an_unknown_network_is_refused(name):
    with pytest.raises(InputError, match="timm has no pretrained model"):
        train(pool_dataset(ok=20, wide=4), TrainSettings(model=f"timm:{name}"))
