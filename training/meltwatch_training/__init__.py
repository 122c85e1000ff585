"""Data sets, balancers, learners and evaluation.

`train(load_dataset("frames")).save("model.onnx")` does what `meltwatch train` does. The names are
loaded on first use, so that the settings can be read without a learning library.
"""

from typing import TYPE_CHECKING

from meltwatch_stream import lazy

if TYPE_CHECKING:
    from meltwatch_training.balancers.cada import Cada, Cluster
    from meltwatch_training.data.dataset import Dataset, load_dataset
    from meltwatch_training.data.example import Example
    from meltwatch_training.evaluation import Evaluation, evaluate
    from meltwatch_training.importing.importing import import_model
    from meltwatch_training.importing.settings import ImportSettings
    from meltwatch_training.settings import TrainSettings
    from meltwatch_training.training import Training, train
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "Cada": "balancers.cada",
            "Cluster": "balancers.cada",
            "Dataset": "data.dataset",
            "Evaluation": "evaluation",
            "Example": "data.example",
            "ImportSettings": "importing.settings",
            "TrainSettings": "settings",
            "Training": "training",
            "evaluate": "evaluation",
            "import_model": "importing.importing",
            "load_dataset": "data.dataset",
            "train": "training",
        },
    )

__all__ = [
    "Cada",
    "Cluster",
    "Dataset",
    "Evaluation",
    "Example",
    "ImportSettings",
    "TrainSettings",
    "Training",
    "evaluate",
    "import_model",
    "load_dataset",
    "train",
]
