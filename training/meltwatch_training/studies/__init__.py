"""The three papers' studies, each of which recommends settings for a data set.

`study_balance(load_dataset("frames"), "study")` does what `meltwatch study balance` does.
"""

from typing import TYPE_CHECKING

from meltwatch_stream import lazy
from meltwatch_training.studies.settings import (
    AugmentSettings,
    BalanceSettings,
    ClassifierSettings,
    Machines,
)

if TYPE_CHECKING:
    from meltwatch_training.studies.augment import study_augment
    from meltwatch_training.studies.balance import study_balance
    from meltwatch_training.studies.classifiers import study_classifiers
    from meltwatch_training.studies.study import Study
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "Study": "study",
            "study_augment": "augment",
            "study_balance": "balance",
            "study_classifiers": "classifiers",
        },
    )

__all__ = [
    "AugmentSettings",
    "BalanceSettings",
    "ClassifierSettings",
    "Machines",
    "Study",
    "study_augment",
    "study_balance",
    "study_classifiers",
]
