"""The results of several methods on the same cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from meltwatch_training import intervals
from meltwatch_training.arrays import Ints, Mask, Reals
from meltwatch_training.figures import Estimate, Ranking, resample_groups
from meltwatch_training.studies import charts
from meltwatch_training.studies.cases import Case
from meltwatch_training.studies.criteria import TITLES, judge
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.study import ReportSection, Row


@dataclass(frozen=True)
class Answers:
    """What one fit said about its case's test frames."""

    case: Case
    method: str
    score: Reals
    flagged: Mask


class MethodComparison:
    """Defects are too few to judge a fold alone, so each repeat's folds are pooled."""

    def __init__(self, frames: StudyFrames, fits: Sequence[Answers]) -> None:
        self._frames, self._fits, self._defect = frames, fits, frames.labels > 0
        self.levels = list(dict.fromkeys(fit.case.level for fit in fits))
        self.methods = list(dict.fromkeys(fit.method for fit in fits))
        ((main, count),) = Counter(frames.groups[self._defect].tolist()).most_common(1)
        self.main_group: str | None = main if 2 * count > self._defect.sum() else None
        """The group that holds most defects: recognising it can pass for finding them."""
        folds = defaultdict(list)
        for fit in fits:
            key = fit.case.level, fit.method, fit.case.repeat
            folds[key].append((fit.case.test, fit.score, fit.flagged))
        self._pools: dict[tuple[str, str], list[tuple[Ints, Reals]]] = defaultdict(list)
        self._judged: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
        self._draws: dict[tuple[str, str], Reals] = {}
        for (level, method, _), parts in folds.items():
            test, score, flagged = map(np.concatenate, zip(*parts, strict=True))
            self._pools[level, method].append((test, score))
            self._judged[level, method].append(judge(score, flagged, self._defect[test]))

    def results(self, criterion: str, levels: Sequence[str], methods: Sequence[str]) -> Reals:
        """(blocks, methods), with a block for each level and repeat."""
        return np.transpose(
            [
                [each[criterion] for level in levels for each in self._judged[level, method]]
                for method in methods
            ]
        )

    def mean(self, criterion: str, level: str, method: str) -> float:
        return float(self.results(criterion, [level], [method]).mean())

    def precision(self, level: str, method: str) -> Estimate:
        """The mean average precision, with its interval."""
        value = self.mean("average_precision", level, method)
        draws = self._precision_draws(level, method)
        return Estimate.of_ranking(value, draws, self._effective_cases(level, method))

    def _effective_cases(self, level: str, method: str) -> float:
        return min(
            intervals.effective_cases(score, self._defect[test], self._frames.groups[test])
            for test, score in self._pools[level, method]
        )

    def _precision_draws(self, level: str, method: str) -> Reals:
        """The mean average precision in bootstrap draws of groups, the same for every method."""
        if (level, method) not in self._draws:
            pools = self._pools[level, method]
            tested = np.unique(np.concatenate([test for test, _ in pools]))
            rankings = [
                (np.searchsorted(tested, test), Ranking(score, self._defect[test]))
                for test, score in pools
            ]
            draws = [
                [ranking.summary(weights[places])[0] for places, ranking in rankings]
                for weights in resample_groups(self._frames.groups[tested], self._defect[tested])
            ]
            self._draws[level, method] = np.mean(draws, axis=1)
        return self._draws[level, method]

    def gain(self, level: str, method: str, other: str) -> Estimate:
        """The lead of `method` over `other` in average precision."""
        ahead, behind = (self.mean("average_precision", level, each) for each in (method, other))
        draws = self._precision_draws(level, method) - self._precision_draws(level, other)
        cases = min(self._effective_cases(level, each) for each in (method, other))
        return Estimate.of_lead(ahead - behind, draws, cases)

    def rows(self, level: str, criteria: Sequence[str]) -> list[Row]:
        """Each method's means at one level."""
        return [
            {"Level": level, "Method": method}
            | {TITLES[each]: self.mean(each, level, method) for each in criteria}
            | self._without_main_group(level, method)
            for method in self.methods
        ]

    def by_level(self, criteria: Sequence[str], axis: str, note: str) -> ReportSection:
        """Every criterion against the level, as charts and as a table."""
        plots = [
            charts.lines(
                TITLES[criterion],
                axis,
                self.levels,
                {
                    method: [self.mean(criterion, level, method) for level in self.levels]
                    for method in self.methods
                },
            )
            for criterion in criteria
        ]
        rows = [row for level in self.levels for row in self.rows(level, criteria)]
        sizes = "; ".join(f"{level}: {self._sizes(level)}" for level in self.levels)
        note += f" Good and defect frames to learn from, on average, at {sizes}."
        return ReportSection("levels", "Results at each level", note, rows, plots, folded=True)

    def fit_rows(self) -> list[Row]:
        """A row for every fit. A criterion is empty where the fold has only one class."""
        return [
            {"method": fit.method, "level": fit.case.level}
            | {"repeat": fit.case.repeat + 1, "fold": fit.case.fold, "seed": fit.case.seed}
            | self._counts("train", fit.case.train)
            | self._counts("test", fit.case.test)
            | dict.fromkeys(TITLES)
            | judge(fit.score, fit.flagged, self._defect[fit.case.test])
            for fit in self._fits
        ]

    def _counts(self, side: str, which: Ints) -> Row:
        defects = int(self._defect[which].sum())
        return {f"{side}_good": len(which) - defects, f"{side}_defects": defects}

    def _sizes(self, level: str) -> str:
        sets = [self._defect[fit.case.train] for fit in self._fits if fit.case.level == level]
        good, defects = np.mean([(np.sum(~each), np.sum(each)) for each in sets], axis=0)
        return f"{good:.0f} and {defects:.0f}"

    def _precision_without_main(self, level: str, method: str) -> float | None:
        """The mean average precision on the frames outside `main_group`."""
        values = []
        for test, score in self._pools[level, method]:
            rest = self._frames.groups[test] != self.main_group
            if len(set(self._defect[test][rest])) == 2:
                values.append(Ranking(score[rest], self._defect[test][rest]).summary()[0])
        return float(np.mean(values)) if values else None

    def main_group_caution(self, level: str, best: str) -> list[str]:
        """A sentence, if another method leads once `main_group` is left out."""
        if not self.main_group:
            return []
        rest = {each: self._precision_without_main(level, each) or 0 for each in self.methods}
        leader = max(rest, key=rest.__getitem__)
        caution = (
            f"Most defects lie in {self.main_group}. Without it, {leader} leads in average "
            f"precision with {rest[leader]:.3f}, and {best} has {rest[best]:.3f}."
        )
        return [caution] if rest[leader] > rest[best] else []

    def _without_main_group(self, level: str, method: str) -> Row:
        title = f"Average precision without {self.main_group}"
        return {title: self._precision_without_main(level, method)} if self.main_group else {}
