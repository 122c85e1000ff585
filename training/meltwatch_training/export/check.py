"""The check that a model file computes what was trained."""

import numpy as np

from meltwatch_models.errors import MeltwatchError
from meltwatch_models.model import Model
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.fitting.calibration import Calibration
from meltwatch_training.fitting.scorer import Scorer

SCORE_TOLERANCE = 1e-4
BATCH_TOLERANCE = 1e-5
_ALONE = 16


def check_export(
    model: Model, scorer: Scorer, calibration: Calibration, images: Images, which: Ints
) -> None:
    """Raise unless the graph agrees with the trained model, and with itself frame by frame."""
    expected = scorer.read(images, which)
    sample = images[which].astype(np.float32)
    chunks = [model.infer(sample[start : start + 32]) for start in range(0, len(sample), 32)]
    score = np.concatenate([chunk.score for chunk in chunks])
    embedding = np.concatenate([chunk.embedding for chunk in chunks])
    novelty = np.concatenate([np.asarray(chunk.novelty) for chunk in chunks])
    uncertain = np.argsort(np.abs(score - 0.5))[:_ALONE]
    alone = np.concatenate([model.infer(sample[[index]]).score for index in uncertain])
    spread = float(np.abs(expected.embedding).max()) + 1e-6
    for what, difference, tolerance in (
        ("scores", score - calibration(expected.margin), SCORE_TOLERANCE),
        ("embeddings", (embedding - expected.embedding) / spread, 1e-3),
        ("novelty", (novelty - expected.novelty) / (1 + expected.novelty), 1e-3),
        ("single-frame scores", alone - score[uncertain], BATCH_TOLERANCE),
    ):
        worst = float(np.abs(difference).max())
        if not worst <= tolerance:
            raise MeltwatchError(
                f"the exported model's {what} are off by {worst:.2g}, so it was not written; "
                "try another --model, and report this with your onnxruntime version"
            )
