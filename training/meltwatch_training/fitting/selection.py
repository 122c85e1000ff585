"""Choosing the learner, the input size and the rotation range by grouped validation."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Mask, Names, Progress, Reals
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.figures import Ranking, resample_groups
from meltwatch_training.fitting.candidates import Candidate
from meltwatch_training.fitting.costs import Cost, default_budget_us, probe
from meltwatch_training.fitting.validation import BASE_SIDE, OutOfFold, Validation
from meltwatch_training.learners.families import FAMILIES, family_of
from meltwatch_training.settings import TrainSettings

_CONFIDENCE, _LEAD = 0.9, 0.02
"""A variant displaces a preferred one only if, in this share of the bootstrap draws of groups, it
leads by more than another seed would."""


@dataclass(frozen=True)
class Trial:
    """A recipe that was validated, or why it was not."""

    recipe: Candidate
    latency_us: float | None = None
    average_precision: float | None = None
    auc: float | None = None
    skipped: str = ""


def sides_to_try(dataset: Dataset, settings: TrainSettings) -> set[int]:
    sides = (side for model in _learners(dataset, settings) for side in family_of(model).sides)
    return {BASE_SIDE, *([settings.side] if settings.side else sides)}


def evidence(groups: Names, defect: Mask) -> Reals:
    """Frame weights under which one long episode does not outvote all the other defects.

    Defects of one group are taken to be half alike. The class mix stays as it is.
    """
    weights = np.ones(len(defect))
    if defect.any():
        _, group_of, counts = np.unique(groups[defect], return_inverse=True, return_counts=True)
        shares = 1 / (1 + counts[group_of])
        weights[defect] = shares / shares.mean()
    return weights


def _learners(dataset: Dataset, settings: TrainSettings) -> list[str]:
    if settings.model != "auto":
        return [settings.model]
    if len(dataset.classes) == 1:
        return list(FAMILIES)[:1]  # nothing can be compared without defects
    return [model for model, family in FAMILIES.items() if family.installed]


class Search:
    """Learners compete first. The winner then tries its other rotation range and a smaller size."""

    def __init__(self, validation: Validation, progress: Progress) -> None:
        self._validation, self._progress = validation, progress
        self._settings = validation.settings
        self.trials: list[Trial] = []
        self._costs: dict[tuple[str, int], Cost] = {}
        self._started_s = time.process_time()

    @cached_property
    def budget_us(self) -> float:
        frame_size = self._validation.survey.preparations[BASE_SIDE].frame_size
        return self._settings.budget_us or default_budget_us(frame_size)

    def run(self) -> OutOfFold:
        """The chosen recipe's validation."""
        learners = _learners(self._validation.dataset, self._settings)
        entrants: list[Candidate] = []
        best = None
        for model in learners:
            best = self._enter(model, best, entrants)
        if not entrants:
            fastest = min(self.trials, key=lambda trial: trial.latency_us or np.inf)
            if self._settings.budget_us:
                raise InputError(
                    f"no learner fits {self.budget_us:g} µs a frame; the fastest here is "
                    f"{fastest.recipe.model} at {fastest.latency_us:.1f} µs, so raise --budget-us"
                )
            entrants.append(fastest.recipe)
        if best is None:
            quickest = min(entrants, key=lambda recipe: self._cost(recipe).fit_s)
            self.trials = [trial for trial in self.trials if trial.recipe != quickest]
            return self._validate(quickest)
        if not self._can_lose(best, _CONFIDENCE):
            return best
        if self._settings.rotation_deg is None:
            for angle in family_of(best.recipe.model).rotations_deg[1:]:
                best = self._better(best, self._try(replace(best.recipe, rotation_deg=angle)))
        smaller = [side for side in self._sides(best.recipe.model) if side < best.recipe.side]
        for side in smaller[:1]:
            best = self._better(best, self._try(replace(best.recipe, side=side)))
        return best

    def _enter(
        self, model: str, best: OutOfFold | None, entrants: list[Candidate]
    ) -> OutOfFold | None:
        """Let a learner challenge the best so far, unless even a perfect one could not win."""
        family = family_of(model)
        if best is not None and not self._can_lose(best, family.confidence):
            unused = Candidate(
                model, family.sides[0], family.rotations_deg[0], self._settings.balance
            )
            self.trials.append(Trial(unused, skipped="nothing left to gain"))
        elif entrant := self._entrant(model):
            entrants.append(entrant)
            result = self._try(entrant)
            return result if best is None else self._better(best, result, family.confidence)
        return best

    def try_unbalanced(self, recipe: Candidate) -> None:
        """Under auto, validate `recipe` without balancing: not to choose that, but to report it."""
        balanced = recipe.balance != "none" and self._validation.labels.any()
        if balanced and self._settings.model == "auto":
            self._try(replace(recipe, balance="none"))

    def _sides(self, model: str) -> list[int]:
        """The sides open to a learner, largest first, without those that prepare alike."""
        sides = [self._settings.side] if self._settings.side else family_of(model).sides
        preparations = self._validation.survey.preparations
        return list({preparations[side]: side for side in sides}.values())

    def _entrant(self, model: str) -> Candidate | None:
        """A learner at the largest size within the latency budget. A named learner always runs."""
        settings, sides = self._settings, self._sides(model)
        angle = settings.rotation_deg
        angle = family_of(model).rotations_deg[0] if angle is None else angle
        if settings.model == "auto" and not settings.side and self._too_coarse(min(sides)):
            return None
        for side in sides:
            recipe = Candidate(model, side, angle, settings.balance)
            if settings.model != "auto" and side == sides[-1]:
                return recipe
            latency_us = self._cost(recipe).latency_us
            if latency_us <= self.budget_us:
                return recipe
            self.trials.append(Trial(recipe, latency_us, skipped="over the latency budget"))
        return None

    def _too_coarse(self, side: int) -> bool:
        """Whether the frames lack the fine detail that a learner asks for."""
        preparations = self._validation.survey.preparations
        return side > BASE_SIDE and preparations[side] == preparations[BASE_SIDE]

    def _cost(self, recipe: Candidate) -> Cost:
        key = recipe.model, recipe.side
        if key not in self._costs:
            self._progress("Timing the learners", 0, 0)
            self._costs[key] = probe(self._validation, recipe)
        return self._costs[key]

    def _try(self, recipe: Candidate) -> OutOfFold | None:
        """Validate a recipe, if time allows for that and for a final fit."""
        named = self._settings.model != "auto" and all(trial.skipped for trial in self.trials)
        if not named:
            cost, spent_s = self._cost(recipe), time.process_time() - self._started_s
            fits = len(self._validation.splits) + 1
            if spent_s + cost.fit_s * fits > self._settings.time_budget_s:
                self.trials.append(Trial(recipe, cost.latency_us, skipped="over the time budget"))
                return None
        return self._validate(recipe)

    def _validate(self, recipe: Candidate) -> OutOfFold:
        cost, folds = self._costs.get((recipe.model, recipe.side)), len(self._validation.splits)
        latency_us = cost.latency_us if cost else None
        result = self._validation.try_recipe(
            recipe, lambda fold: self._progress(f"Validating {recipe}", fold, folds)
        )
        defect = self._validation.labels[result.indices] > 0
        if len(set(defect)) < 2:
            self.trials.append(Trial(recipe, latency_us))
        else:
            self.trials.append(Trial(recipe, latency_us, *Ranking(result.margin, defect).summary()))
        return result

    def _better(
        self, holder: OutOfFold, challenger: OutOfFold | None, confidence: float = _CONFIDENCE
    ) -> OutOfFold:
        if challenger is not None and self._lead(holder, challenger.margin) >= confidence:
            return challenger
        return holder

    def _can_lose(self, holder: OutOfFold, confidence: float) -> bool:
        defect = self._validation.labels[holder.indices] > 0
        return len(set(defect)) > 1 and self._lead(holder, defect.astype(float)) >= confidence

    def _lead(self, holder: OutOfFold, margin: Reals) -> float:
        """The share of draws of the groups in which `margin` ranks the frames clearly better."""
        defect = self._validation.labels[holder.indices] > 0
        groups = self._validation.grouping.names[holder.indices]
        old, new = Ranking(holder.margin, defect), Ranking(margin, defect)
        weights = evidence(groups, defect)
        wins = [
            sum(new.summary(weights * drawn)) > sum(old.summary(weights * drawn)) + _LEAD
            for drawn in resample_groups(groups, defect)
        ]
        return float(np.mean(wins))
