"""Which classifier stands imbalance? The comparison of Rafajlowicz (2018), with our learners.

Each entrant learns at every ratio from the largest such set with up to 200 good frames. Every pair
meets on six criteria at every ratio; the more frequent winner takes the duel, and duels won give
the rank. MND and scikit-learn's classifiers get raw pixels, unbalanced.
"""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Progress, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.fitting.candidates import Candidate, make_balancer
from meltwatch_training.fitting.validation import BASE_SIDE
from meltwatch_training.learners.families import FAMILIES, family_of
from meltwatch_training.settings import TrainSettings
from meltwatch_training.studies.cases import Case, Design
from meltwatch_training.studies.classifiers_report import report_classifiers
from meltwatch_training.studies.common_classifiers import COMMON, answer_on_pixels
from meltwatch_training.studies.comparison import Answers, MethodComparison
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.learning import answer_as_train, fit_balancer
from meltwatch_training.studies.settings import CLASSIFIERS, ClassifierSettings, Machines
from meltwatch_training.studies.study import Study, output_folder
from meltwatch_training.studies.tasks import Arrays
from meltwatch_training.studies.work import Work

RATIOS = Design(
    {f"{ratio} to 1": ratio for ratio in (1, 2, 5, 10, 20)},
    most_good=200,
    least_good=40,
    least_defects=5,
)


def study_classifiers(
    dataset: Dataset,
    out: Path | str,
    settings: ClassifierSettings | None = None,
    machines: Machines | None = None,
    progress: Progress = silent,
) -> Study:
    """Compare classifiers, and write the report, the fits and the advice into `out`."""
    settings = settings or ClassifierSettings()
    installed = [n for n in CLASSIFIERS if n in COMMON or FAMILIES[n].installed]
    names = settings.model or installed
    recipes = {name: _recipe(name) for name in names if name not in COMMON}
    if not recipes:
        raise InputError(f"train has none of these classifiers; add one of {', '.join(FAMILIES)}")
    RATIOS.check(dataset, settings.folds)
    out = output_folder(out)
    frames = StudyFrames.read(dataset, [recipe.side for recipe in recipes.values()], progress)
    cases = RATIOS.cases(frames, settings)

    # A task is one classifier on all levels of a fold, which lets a network reuse its first stage.
    folds = [list(each) for _, each in groupby(cases, lambda case: (case.repeat, case.fold))]
    tasks = {f"{name}-{n}": (name, fold) for name in names for n, fold in enumerate(folds)}
    work = Work(out, frames.fingerprint, settings, machines or Machines(), progress)
    shared = frames, settings.for_train()
    results = work.run(f"Running {len(cases) * len(names)} fits", _fit_fold, shared, tasks)

    progress("Writing the report", 0, 0)
    fits = [
        Answers(case, name, score, flagged)
        for (name, fold), result in zip(tasks.values(), results, strict=True)
        for case, score, flagged in zip(fold, result["score"], result["flagged"], strict=True)
    ]
    study = report_classifiers(
        MethodComparison(frames, fits), recipes, settings, frames.description
    )
    study.save(out)
    return study


def _recipe(name: str) -> Candidate:
    """A learner as `train` first tries it. MND is the paper's, which has no balancing."""
    family, balance = family_of(name), "none" if name == "mnd" else TrainSettings().balance
    return Candidate(name, family.sides[0], family.rotations_deg[0], balance)


def _fit_fold(shared: tuple[StudyFrames, TrainSettings], task: tuple[str, list[Case]]) -> Arrays:
    (frames, settings), (name, cases) = shared, task
    answers, reused, images = [], dict[Any, Any](), frames.images[BASE_SIDE]
    for case in cases:
        if name in COMMON:
            known = images[case.train], frames.labels[case.train]
            answers.append(answer_on_pixels(name, *known, images[case.test], case.seed))
        else:
            recipe = _recipe(name)
            balancer = fit_balancer(
                make_balancer(recipe.balance, settings, case.seed), frames, case
            )
            answers.append(answer_as_train(recipe, settings, balancer, frames, case, reused))
    score, flagged = zip(*answers, strict=True)
    return {"score": np.array(score), "flagged": np.array(flagged)}
