"""What the classifier study found."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from meltwatch_training.fitting.candidates import Candidate
from meltwatch_training.learners.families import FAMILIES
from meltwatch_training.studies.comparison import MethodComparison
from meltwatch_training.studies.criteria import TITLES
from meltwatch_training.studies.ranking import duels_won, pairwise_wins
from meltwatch_training.studies.settings import ClassifierSettings
from meltwatch_training.studies.study import ReportSection, Study

CRITERIA = ("average_precision", "auc", "sensitivity_at_5", "balanced_accuracy", "f_score", "mcc")


def report_classifiers(
    comparison: MethodComparison,
    recipes: Mapping[str, Candidate],
    settings: ClassifierSettings,
    data: str,
) -> Study:
    names, levels = comparison.methods, comparison.levels
    results = {each: comparison.results(each, levels, names) for each in CRITERIA}
    wins = pairwise_wins(np.vstack(list(results.values())))
    duels, shares = duels_won(wins), (wins.sum(axis=1) - 0.5) / (len(names) - 1)
    order = np.lexsort((-shares, -duels)).tolist()
    ranked = [names[index] for index in order]

    ranking = ReportSection(
        "ranking",
        "Ranking by all pairwise comparisons",
        "Each pair meets on every criterion, level and repeat, and the one that wins more often "
        "wins the duel. The criteria are means over all levels. MND and the common classifiers "
        "learn from raw frames as they are; our other learners are fitted as train fits them.",
        [
            {"Classifier": names[n], "Duels won": f"{duels[n]:g}", "Share won": float(shares[n])}
            | {TITLES[each]: float(results[each][:, n].mean()) for each in CRITERIA}
            for n in order
        ],
    )
    pairs = ReportSection(
        "pairs",
        "The duels",
        "The share of the comparisons in which the row beats the column. Ties count half.",
        [
            {"Classifier": names[row]}
            | {names[other]: None if other == row else float(wins[row, other]) for other in order}
            for row in order
        ],
    )
    by_level = comparison.by_level(
        CRITERIA,
        "Good frames to each defect, in training",
        "Balanced accuracy, F-score and MCC are at each classifier's own decision.",
    )
    best = next(name for name in ranked if name in recipes)
    return Study(
        "classifiers",
        "Which classifier?",
        data,
        settings,
        _advice(comparison, ranked, best, settings),
        settings.for_train(**asdict(recipes[best])),
        [ranking, by_level, pairs],
        comparison.fit_rows(),
    )


def _advice(
    comparison: MethodComparison, ranked: list[str], best: str, settings: ClassifierSettings
) -> list[str]:
    advice = [
        f"{best} ranks first of {len(ranked)} classifiers."
        if best == ranked[0]
        else f"{ranked[0]} ranks first, but train does not make it. Of train's learners {best} "
        f"ranks highest, in place {ranked.index(best) + 1} of {len(ranked)}."
    ]
    rival, level = next(name for name in ranked if name != best), comparison.levels[-1]
    gain = comparison.gain(level, best, rival)
    verdict = "which may be chance" if gain.low <= 0 <= gain.high else "more than chance"
    advice.append(f"At {level}, its average precision minus {rival}'s is {gain}, {verdict}.")
    advice += comparison.main_group_caution(level, best)
    missing = {name: family for name, family in FAMILIES.items() if not family.installed}
    if missing and not settings.model:
        remedy = next(iter(missing.values())).remedy
        advice.append(f"{' and '.join(missing)} were left out, as they need torch; {remedy}")
    return advice
