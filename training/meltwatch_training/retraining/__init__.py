"""Closing the loop: `retrain(DataFolder(path))` does what `meltwatch retrain` does."""

from typing import TYPE_CHECKING

from meltwatch_stream import lazy

if TYPE_CHECKING:
    from meltwatch_training.retraining.challenge import Retrained, retrain
    from meltwatch_training.retraining.original import supply_original
    from meltwatch_training.retraining.promotion_check import compare
    from meltwatch_training.retraining.settings import Margins, RetrainSettings
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "Margins": "settings",
            "RetrainSettings": "settings",
            "Retrained": "challenge",
            "compare": "promotion_check",
            "retrain": "challenge",
            "supply_original": "original",
        },
    )

__all__ = ["Margins", "RetrainSettings", "Retrained", "compare", "retrain", "supply_original"]
