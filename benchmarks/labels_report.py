"""The label-efficiency benchmark's results as Markdown tables."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score


def balanced_error(truth, scores, flags):
    return (np.mean(~flags[truth]) + np.mean(flags[~truth])) / 2


def lost_precision(truth, scores, flags):
    return 1 - average_precision_score(truth, scores)


def lost_area(truth, scores, flags):
    return 1 - roc_auc_score(truth, scores)


AT_THRESHOLD = "mean of miss rate and false-alarm rate at the model's threshold"
MEASURES = (
    ("ded", "1 - average precision", lost_precision, None),
    ("ded", "1 - average precision, without layer 1", lost_precision, "layer 1"),
    ("ded", AT_THRESHOLD, balanced_error, None),
    ("castings", "1 - AUC", lost_area, None),
    ("castings", AT_THRESHOLD, balanced_error, None),
    ("sim", "1 - average precision", lost_precision, None),
)


def curves(runs, measure, without):
    """(seeds, budgets) errors, each with the test frames of a seed's folds pooled."""
    errors = []
    for seed in sorted({run["seed"] for run in runs}):
        folds = [run for run in runs if run["seed"] == seed]
        used = np.concatenate([run["groups"] for run in folds]) != without
        truth = np.concatenate([run["truth"] for run in folds])[used] > 0
        errors.append([])
        for rounds in zip(*(run["rounds"] for run in folds), strict=True):
            scores = np.concatenate([each["scores"] for each in rounds])
            flags = np.concatenate(
                [np.array(each["scores"]) >= each["threshold"] for each in rounds]
            )
            errors[-1].append(measure(truth, scores[used], flags[used]))
    return np.array(errors)


def labels_to_stay_below(budgets, errors, target):
    """The budget from which the error stays at or below `target`, interpolated; None if never."""
    above = np.flatnonzero(errors > target)
    if not len(above):
        return budgets[0]
    if (last := above[-1]) == len(errors) - 1:
        return None
    return round(np.interp(target, errors[[last + 1, last]], [budgets[last + 1], budgets[last]]))


def report(runs):
    lines = []
    for task, name, measure, without in MEASURES:
        own = [run for run in runs if run["task"] == task]
        if not own:
            continue
        budgets = [each["labels"] for each in own[0]["rounds"]]
        lines += [f"\n{task}: {name} (mean ± standard error over seeds)\n"]
        lines += [f"| Labels | {' | '.join(map(str, budgets))} |", "|---" * len(budgets) + "|---|"]
        means = {}
        for arm in dict.fromkeys(run["arm"] for run in own):
            errors = curves([run for run in own if run["arm"] == arm], measure, without)
            means[arm] = errors.mean(axis=0)
            spread = errors.std(axis=0) / np.sqrt(max(len(errors) - 1, 1))
            cells = (f"{mean:.3f} ± {sd:.3f}" for mean, sd in zip(means[arm], spread, strict=True))
            lines.append(f"| {arm} | {' | '.join(cells)} |")
        queue = means.pop("queue + CADA", None)
        for arm, errors in means.items() if queue is not None else ():
            needed = labels_to_stay_below(budgets, queue, errors[-1]) or f"over {budgets[-1]}"
            lines.append(f"\nTo match `{arm}` at {budgets[-1]} labels, the queue needs {needed}.")
    return "\n".join(lines)
