"""Which balancer? The comparison of Dasari, Cheddad, Palmquist and Lundberg (2022).

The folds are dealt anew for each repeat. From a fold's training side come up to 70 good frames, and
so few defects that 50 to 80% of the balanced class is synthetic. The whole untouched fold is the
test, where the paper tested on 70 images. The repeats reuse the frames, so Friedman's and Nemenyi's
tests speak of this data set; the intervals, which resample groups, speak of new material.
Sensitivity does not decide the advice, because `train` sets its own threshold.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np

from meltwatch_training.arrays import Images, Progress, Reals, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.fitting.validation import BASE_SIDE
from meltwatch_training.learners.families import family_of
from meltwatch_training.learners.polar import PolarFeatures
from meltwatch_training.settings import Balance
from meltwatch_training.studies.balance_fits import BalanceData, Method, fit_case
from meltwatch_training.studies.balance_report import OWN_MIX, report_balance
from meltwatch_training.studies.cases import Case, Design
from meltwatch_training.studies.comparison import Answers, MethodComparison
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.full_polar import full_polar
from meltwatch_training.studies.settings import BalanceSettings, Machines, is_pretrained
from meltwatch_training.studies.study import Study, output_folder
from meltwatch_training.studies.tasks import Arrays
from meltwatch_training.studies.work import Work

SHARES = Design(
    {f"{share}%": 100 / (100 - share) for share in (50, 60, 70, 80)},
    most_good=70,
    least_good=25,
    least_defects=5,
)
"""The paper's shares of synthetic defects, and its largest and smallest training sets."""

_EMBEDDING_SIDE = 224
_CHUNK = 16


def study_balance(
    dataset: Dataset,
    out: Path | str,
    settings: BalanceSettings | None = None,
    machines: Machines | None = None,
    progress: Progress = silent,
) -> Study:
    """Compare the six balancers, and write the report, the fits and the advice into `out`."""
    settings = settings or BalanceSettings()
    SHARES.check(dataset, settings.folds)
    paper, deep = settings.preset == "paper", is_pretrained(settings.embedding)
    side = max(dataset.examples[0].read().shape) if paper else family_of(settings.model).sides[0]
    if deep:
        family_of(settings.embedding)
    out = output_folder(out)
    frames = StudyFrames.read(dataset, [side, _EMBEDDING_SIDE] if deep else [side], progress)
    cases = design_for(frames, settings).cases(frames, settings)
    work = Work(out, frames.fingerprint, settings, machines or Machines(), progress)

    images = frames.images[side if paper else BASE_SIDE]
    describe = full_polar if paper else PolarFeatures.for_images(images)
    progress("Computing features", 0, 0)
    features = np.vstack(
        [describe(images[at : at + _CHUNK]) for at in range(0, len(images), _CHUNK)]
    )
    embeddings = (
        _deep_embeddings(frames, cases, settings, work)
        if deep
        else thumbnails(frames.images[BASE_SIDE])
    )
    methods = methods_of(settings)
    needed = replace(frames, images={each: frames.images[each] for each in (BASE_SIDE, side)})
    data = BalanceData(settings, methods, needed, side, describe, features, embeddings)
    tasks = {f"balance-{number}": case for number, case in enumerate(cases)}
    results = work.run(f"Running {len(cases) * len(methods)} fits", fit_case, data, tasks)

    progress("Writing the report", 0, 0)
    fits = [
        Answers(case, str(method), score, flagged)
        for case, result in zip(cases, results, strict=True)
        for method, score, flagged in zip(methods, result["score"], result["flagged"], strict=True)
    ]
    study = report_balance(MethodComparison(frames, fits), methods, settings, frames.description)
    study.save(out)
    return study


def design_for(frames: StudyFrames, settings: BalanceSettings) -> Design:
    """The paper's shares and, where defects are the fewer, all the frames as they are."""
    if settings.preset == "paper" or frames.labels.mean() >= 0.5:
        return SHARES
    return replace(SHARES, ratios={**SHARES.ratios, OWN_MIX: None})


def methods_of(settings: BalanceSettings) -> list[Method]:
    network = family_of(settings.model).steps is not None
    return [
        Method(name, angle)
        for name in get_args(Balance)
        for angle in (
            settings.rotation_deg if network or name in ("rda", "cos", "cada") else [None]
        )
    ]


def _deep_embeddings(
    frames: StudyFrames, cases: list[Case], settings: BalanceSettings, work: Work
) -> Reals:
    """A pretrained network's features of the defects that some case learns from."""
    from meltwatch_training.learners.backbone import Backbone
    from meltwatch_training.learners.batches import PixelScale

    used = np.unique(np.concatenate([case.train for case in cases]))
    used, images = used[frames.labels[used] > 0], frames.images[_EMBEDDING_SIDE]
    network = cache(lambda: Backbone(settings.embedding.partition(":")[2], settings.weights))

    def embed(levels: Any, chunk: Images) -> Arrays:
        return {"embedding": network().features(levels.standardise(chunk))}

    starts = range(0, len(used), _CHUNK)
    chunks = {f"embedding-{at}": images[used[at : at + _CHUNK]] for at in starts}
    parts = work.run("Embedding the defects", embed, PixelScale.of(images[used]), chunks, here=True)
    embeddings = np.zeros((len(images), parts[0]["embedding"].shape[1]), np.float32)
    embeddings[used] = np.vstack([part["embedding"] for part in parts])
    return embeddings
