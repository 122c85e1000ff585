"""How a method's answers on test frames are judged."""

from math import sqrt

import numpy as np

from meltwatch_training.arrays import Mask, Reals
from meltwatch_training.figures import Ranking

TITLES = {
    "sensitivity": "Sensitivity",
    "false_alarm_rate": "False alarms",
    "f_score": "F-score",
    "balanced_accuracy": "Balanced accuracy",
    "mcc": "MCC",
    "auc": "AUC",
    "average_precision": "Average precision",
    "sensitivity_at_5": "Sensitivity at 5% false alarms",
}


def judge(score: Reals, flagged: Mask, defect: Mask) -> dict[str, float]:
    """The criteria that these frames can support. `flagged` is the method's own decision."""
    (passed, false), (missed, caught) = (
        np.bincount(2 * defect + flagged, minlength=4).reshape(2, 2).tolist()
    )
    good, defects = passed + false, missed + caught
    found = {"sensitivity": caught / defects} if defects else {}
    if good:
        found["false_alarm_rate"] = false / good
    if good and defects:
        spread = sqrt(good * defects * (caught + false) * (missed + passed))
        found["f_score"] = 2 * caught / (defects + caught + false)
        found["balanced_accuracy"] = (caught / defects + passed / good) / 2
        found["mcc"] = (caught * passed - false * missed) / spread if spread else 0.0
        ranking = Ranking(score, defect)
        found["average_precision"], found["auc"] = ranking.summary()
        hits, false_alarms = ranking.counts()
        found["sensitivity_at_5"] = (
            float(hits[false_alarms <= 0.05 * good].max(initial=0)) / defects
        )
    return found
