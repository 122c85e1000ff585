"""What the augmentation study found."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from meltwatch_training.figures import Estimate
from meltwatch_training.settings import AUGMENTATIONS
from meltwatch_training.studies import charts
from meltwatch_training.studies.augment_scores import (
    METRICS,
    SHIFTS,
    PipelineScores,
    difference,
    pearson,
)
from meltwatch_training.studies.settings import AugmentSettings, is_pretrained
from meltwatch_training.studies.study import ReportSection, Row, Study

_WEAK_MCC = 0.4


def report_augment(trials: list[PipelineScores], settings: AugmentSettings, data: str) -> Study:
    tests = ["original", "augmented", *(["held-out"] if settings.hold_out else [])]
    varied = [trial for trial in trials if trial.pipeline.number]
    best = max(trials, key=lambda trial: trial.score("validation", *METRICS))
    fits = [
        {"model": trial.settings.model, "pipeline": trial.pipeline.number}
        | {"augmentations": trial.pipeline.training, "reserved": trial.pipeline.reserved}
        | {"test_set": test, **scores}
        for trial in trials
        for test, scores in trial.scores.items()
    ]
    return Study(
        "augment",
        "Which augmentations?",
        data,
        settings,
        _advice(best, trials, settings),
        best.settings.model_copy(
            update={"augment": best.pipeline.training} if best.pipeline.training else {}
        ),
        [
            _pipelines(trials, tests),
            _effects(varied, tests),
            _test_sets(varied, settings),
            _correlations(varied, tests),
        ],
        fits,
    )


def _advice(
    best: PipelineScores, trials: list[PipelineScores], settings: AugmentSettings
) -> list[str]:
    model, names = best.settings.model, best.pipeline.training.replace(",", ", ")
    advice = [f"{model} with {names or 'no augmentation'} does best on the validation frames."]
    plain = next(trial for trial in trials if trial.settings == best.settings)
    figures = [
        f"{best.score(test, 'f1'):.3f} on the {test} test set"
        + (f" ({plain.score(test, 'f1'):.3f} without augmentation)" if names else "")
        for test in ("original", "held-out")
        if test in best.scores
    ]
    advice.append(
        f"Its F1 is {' and '.join(figures)}. Each pipeline was trained once, so a small "
        "difference may be chance: another --seed shows how much."
    )
    if (mcc := best.score("original", "mcc")) < _WEAK_MCC:
        advice.append(
            f"With an MCC of {mcc:.2f} it has learned little, so the effects say little. Try "
            "another --model (flaw-cnn suits small local defects), or more --steps."
        )
    if not settings.hold_out:
        advice.append("No kind of defect was held out: that takes two kinds with 5 frames or more.")
    if is_pretrained(model):
        advice.append("train fine-tunes on a schedule of its own, so its figures will differ.")
    return advice


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _pipelines(trials: list[PipelineScores], tests: list[str]) -> ReportSection:
    rows = [
        {"Model": trial.settings.model, "Pipeline": trial.pipeline.number}
        | {"Validation": trial.score("validation", *METRICS)}
        | {f"F1 {test}": trial.scores.get(test, {}).get("f1") for test in tests}
        | {"Trained with": trial.pipeline.training or "nothing"}
        for trial in trials
    ]
    note = (
        "Validation is the mean of the six metrics on frames that are in no test set; it chooses "
        "the recommendation. The augmented test set has the two augmentations that its pipeline "
        "reserved. The held-out one has the kind never learned, and the test set's good frames."
    )
    return ReportSection("pipelines", "The pipelines", note, rows)


def _effects(trials: list[PipelineScores], tests: list[str]) -> ReportSection:
    numbered = sorted(trials, key=lambda trial: trial.pipeline.number)
    pipelines = [list(each) for _, each in groupby(numbered, lambda trial: trial.pipeline)]

    def scores(name: str, used: bool, test: str, measures: Sequence[str] = ("f1",)) -> list[float]:
        """A value for each pipeline with or without `name`: the mean over the networks."""
        return [
            float(np.mean([trial.score(test, *measures) for trial in each]))
            for each in pipelines
            if each[0].pipeline.uses(name) == used
        ]

    effects: dict[str, dict[str, Estimate]] = {test: {} for test in tests}
    rows: list[Row] = []
    for name in AUGMENTATIONS:
        for test in tests:
            if effect := difference(scores(name, True, test), scores(name, False, test)):
                effects[test][name] = effect
        last = effects[tests[-1]].get(name)
        rows.append(
            {"Augmentation": name, "Pipelines": len(scores(name, True, tests[0]))}
            | {f"F1 {test}": _mean(scores(name, True, test)) for test in tests}
            | {f"Other five {test}": _mean(scores(name, True, test, METRICS[1:])) for test in tests}
            | {f"Effect on F1 {tests[-1]}": last and str(last)}
        )
    rows.sort(key=lambda row: -(row[f"F1 {tests[-1]}"] or 0))
    note = (
        "The table has the means of the pipelines that use an augmentation, as in the paper. An "
        "effect is that mean less the mean of the other pipelines. Augmentations that happened to "
        "come together share their effects; more --pipelines tell them apart."
    )
    plots = [
        charts.intervals(f"Effect on F1, {test}", each) for test, each in effects.items() if each
    ]
    return ReportSection("effects", "Each augmentation's effect", note, rows, plots)


def _test_sets(trials: list[PipelineScores], settings: AugmentSettings) -> ReportSection:
    titles = ("F1", "Precision", "Recall", "Jaccard", "Kappa", "MCC", "Defects caught", "Shift")
    measures = dict(zip(titles, (*METRICS, "defects_caught", SHIFTS[-1]), strict=True))
    rows = [
        {"Model": model, "Test set": test}
        | {
            title: _mean(each.scores[test][name] for each in trials if each.settings.model == model)
            for title, name in measures.items()
        }
        for model in settings.model
        for test in list(trials[0].scores)[1:]
    ]
    note = (
        "Means over the pipelines. The first four metrics are weighted by class size. The shift is "
        "from the augmented training set, in the last layer, by the code that measures live drift."
    )
    return ReportSection("test_sets", "The six metrics", note, rows)


def _correlations(trials: list[PipelineScores], tests: list[str]) -> ReportSection:
    def points(
        some: list[PipelineScores], sets: list[str], layer: str
    ) -> list[tuple[float, float]]:
        return [(each.score(test, layer), each.score(test, "f1")) for each in some for test in sets]

    rows: list[Row] = []
    plots = []
    layers = dict(zip(("Third last layer", "Second last", "Last"), SHIFTS, strict=True))
    for model, group in groupby(trials, lambda trial: trial.settings.model):
        own = list(group)
        each_row = [
            {"Model": model, "Pipeline": str(trial.pipeline.number)}
            | {title: pearson(points([trial], tests, layer)) for title, layer in layers.items()}
            for trial in own
        ]
        together = {"all points": tests}
        if "held-out" in tests:
            together["all points, with held-out alone"] = [*tests[:-1], "held-out alone"]
        rows += [
            {"Model": model, "Pipeline": name}
            | {title: pearson(points(own, sets, layer)) for title, layer in layers.items()}
            for name, sets in together.items()
        ]
        means = {title: _mean(row[title] for row in each_row) for title in layers}
        rows += [{"Model": model, "Pipeline": "mean"} | means, *each_row]
        series = {test: points(own, [test], SHIFTS[-1]) for test in tests}
        plots.append(charts.scatter(f"F1 of {model}", "Shift in the last layer", series))
    note = (
        "Pearson's correlation of shift with F1. The paper takes it within each pipeline, over its "
        "three test sets; three points say little, so the first row takes all points together."
    )
    return ReportSection("shift", "Shift and F1", note, rows, plots)
