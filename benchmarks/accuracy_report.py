"""The accuracy benchmark's results as Markdown tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

Pooled = dict[str, np.ndarray]
_PER_FRAME = ("score", "novelty", "without_novelty", "defect", "group")


def recall_at(pooled: Pooled, false_alarms: float, key: str = "score") -> float:
    false, caught, _ = roc_curve(pooled["defect"], pooled[key], drop_intermediate=False)
    return caught[false <= false_alarms].max()


def precision_without(pooled: Pooled, group: str = "no group") -> float:
    kept = pooled["group"] != group
    return average_precision_score(pooled["defect"][kept], pooled["score"][kept])


def precision_within_folds(pooled: Pooled) -> float:
    """Each model ranks only its own test frames, so the folds' scores need not agree."""
    folds = (pooled["fold"] == fold for fold in np.unique(pooled["fold"]))
    return np.mean(
        [average_precision_score(pooled["defect"][f], pooled["score"][f]) for f in folds]
    )


_CASTINGS = {
    "AUC": lambda pooled: roc_auc_score(pooled["defect"], pooled["score"]),
    "Sensitivity at 10% false alarms": lambda pooled: recall_at(pooled, 0.1),
}
COLUMNS: dict[str, dict[str, Callable[[Pooled], float]]] = {
    "ded": {
        "Average precision": precision_without,
        "Without layer 1": lambda pooled: precision_without(pooled, "layer 1"),
        "Within folds": precision_within_folds,
    },
    "castings-14": _CASTINGS,
    "castings-35": _CASTINGS,
    "tiles": {
        "Crack recall at 5% false alarms": lambda pooled: recall_at(pooled, 0.05),
        "Without novelty": lambda pooled: recall_at(pooled, 0.05, "without_novelty"),
        "Novelty alone": lambda pooled: recall_at(pooled, 0.05, "novelty"),
    },
}


def report(results: list[dict[str, Any]]) -> str:
    lines = []
    for task in COLUMNS:
        if own := [result for result in results if result["task"] == task]:
            lines += [f"\n## {task}\n", *_accuracy(task, own), *_default_trainings(own)]
    return "\n".join(lines)


def _accuracy(task: str, results: list[dict[str, Any]]) -> Iterator[str]:
    """Mean and range over the seeds whose folds are all done, with a seed's folds pooled."""
    runs = defaultdict(lambda: defaultdict(list))
    for result in results:
        runs[result["method"]][result["seed"]].append(result)
    yield "| Method | Seeds | " + " | ".join(COLUMNS[task]) + " |"
    yield "|---" * (len(COLUMNS[task]) + 2) + "|"
    for method, seeds in runs.items():
        pools = [_pool(each) for each in seeds.values() if len(each) == (5 if task == "ded" else 1)]
        if pools:
            values = [[figure(pooled) for pooled in pools] for figure in COLUMNS[task].values()]
            cells = [f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})" for each in values]
            yield f"| {method} | {len(pools)} | " + " | ".join(cells) + " |"


def _pool(folds: list[dict[str, Any]]) -> Pooled:
    pooled = {key: np.concatenate([fold.get(key, []) for fold in folds]) for key in _PER_FRAME}
    sizes = [len(fold["score"]) for fold in folds]
    return pooled | {"fold": np.repeat(np.arange(len(folds)), sizes)}


def _over_folds(defaults: list[dict[str, Any]]) -> Iterator[str]:
    """Each seed's false alarms over all folds."""
    seeds = [
        [run for run in defaults if run["seed"] == seed]
        for seed in sorted({run["seed"] for run in defaults})
    ]
    seeds = [folds for folds in seeds if len(folds) == 5]
    if not seeds:
        return
    pools = [_pool(folds) for folds in seeds]
    rates = []
    for folds, pooled in zip(seeds, pools, strict=True):
        thresholds = np.array([fold["threshold"] for fold in folds])[pooled["fold"]]
        rates.append(np.mean((pooled["score"] >= thresholds)[~pooled["defect"]]))
    yield f"False alarms over a seed's five folds: {min(rates):.2%} to {max(rates):.2%}."


def _default_trainings(results: list[dict[str, Any]]) -> Iterator[str]:
    """What auto chose, what it cost, and whether the card's promise held."""
    defaults = [result for result in results if result["method"] == "default"]
    if not defaults:
        return

    def flagged(defects: bool, threshold: str) -> np.ndarray:
        return np.array(
            [
                np.mean(np.array(run["score"])[np.equal(run["defect"], defects)] >= run[threshold])
                for run in defaults
            ]
        )

    promised, low, high = np.array([run["promised"] for run in defaults]).T
    observed = flagged(False, "threshold")
    yield (
        f"\nFalse alarms: promised {promised.mean():.2%} ({low.mean():.2%} to {high.mean():.2%}), "
        f"observed {observed.mean():.2%}; above the card's interval in {np.sum(observed > high)} "
        f"of {len(defaults)} trainings. Recall there: {flagged(True, 'threshold').mean():.1%}."
    )
    yield (
        f"Threshold set for 10% in validation: {flagged(False, 'threshold_for_10').mean():.1%} "
        f"false alarms, recall {flagged(True, 'threshold_for_10').mean():.1%}."
    )
    yield from _over_folds(defaults)
    yield f"Longest training: {max(run['processor_s'] for run in defaults):.0f} processor seconds."
    for recipe, count in Counter(run["recipe"] for run in defaults).most_common():
        yield f"- {count}× {recipe}"
