"""How often the 95% intervals hold the truth: `python -m benchmarks.interval_coverage [TRIALS]`.

Scores are drawn from known normal distributions, so every true figure can be worked out.
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from meltwatch_training.figures import ScoredFrames

THRESHOLD = 2.0
GOOD = 300
FIGURES = ("average_precision", "auc", "recall", "false_alarm_rate", "precision")


@dataclass(frozen=True)
class Population:
    """Good frames score N(0, 1), and defects `lead` more, except for a `hidden` share of groups."""

    defects: int
    defect_groups: int
    good_groups: int
    likeness: float
    """The correlation of two scores of one group."""
    lead: float
    hidden: float = 0

    def truth(self) -> dict[str, float]:
        levels = np.r_[THRESHOLD, np.linspace(14, -8, 20_000)]
        false = ndtr(-levels)
        recall = (1 - self.hidden) * ndtr(self.lead - levels) + self.hidden * false
        precision = self.defects * recall / (self.defects * recall + GOOD * false)
        areas = np.trapezoid(precision[1:], recall[1:]), np.trapezoid(recall[1:], false[1:])
        return dict(zip(FIGURES, (*areas, recall[0], false[0], precision[0]), strict=True))

    def draw(self, random: np.random.Generator) -> ScoredFrames:
        groups = np.r_[
            np.arange(self.defects) % self.defect_groups,
            np.arange(GOOD) % self.good_groups + self.defect_groups,
        ]
        count, defect = groups.max() + 1, groups < self.defect_groups
        score = self.likeness**0.5 * random.normal(size=count)[groups]
        score += (1 - self.likeness) ** 0.5 * random.normal(size=len(groups))
        score += self.lead * (defect & (random.random(count) >= self.hidden)[groups])
        truth = np.where(defect, "pore", "ok")
        return ScoredFrames(truth, defect, groups.astype(str), score, np.full(len(score), "pore"))

    def coverage(self, trials: int) -> dict[str, float]:
        """For each figure, the share of its intervals that held the truth."""
        random, truth = np.random.default_rng(0), self.truth()
        held, given = Counter[str](), Counter[str]()
        for _ in range(trials):
            figures = self.draw(random).figures(THRESHOLD, ["ok", "pore"])
            for name, value in truth.items():
                if found := getattr(figures, name):
                    given[name] += 1
                    held[name] += found.low <= value <= found.high
        return {name: held[name] / given[name] for name in FIGURES}


LAYOUTS = [
    *((defects, defects, GOOD, 0.0) for defects in (3, 8, 30, 100)),
    *((defects, groups, 20, 0.3) for defects, groups in ((8, 3), (100, 10))),
    *((defects, groups, 5, 0.95) for defects, groups in ((8, 2), (100, 3), (100, 20))),
]
MODELS = [(1.5, 0.0), (3.5, 0.0), (6.0, 0.15)]

if __name__ == "__main__":
    print("defects, their groups, good groups, likeness | lowest coverage of", *FIGURES)
    for layout in LAYOUTS:
        trials = int(sys.argv[1]) if sys.argv[1:] else 200
        found = [Population(*layout, *model).coverage(trials) for model in MODELS]
        print(*layout, "|", *(f"{min(each[name] for each in found):.0%}" for name in FIGURES))
