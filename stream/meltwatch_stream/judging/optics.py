"""Following the camera's view, to tell a moved camera or a dirty window from a changed process."""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from itertools import chain
from typing import NamedTuple

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_models.info import ModelInfo
from meltwatch_models.view import STRETCH_FRAMES, STRETCH_S, Correction, ViewChange, ViewReference
from meltwatch_stream.messages import Optics, OpticsState

_PARTS = 3
"""A change is lasting when each part of a stretch shows it."""
_PART_FRAMES = STRETCH_FRAMES // _PARTS
_EVERY_S = STRETCH_S / STRETCH_FRAMES
_UNTIMED_CLOSELY, _UNTIMED_STEP = 1000, 64
"""Frames of unknown rate are all looked at to begin with, and then every so many."""
_LEAST_SHIFT, _LEAST_BRIGHTNESS, _LEAST_BLUR = 0.015, 0.04, 0.1
_CORRECTED_SHIFT, _CORRECTED_BRIGHTNESS = 0.1, 0.125
_STAYS = 0.7
_WAIT_S = 10


class View(NamedTuple):
    """How the view stands, and what is done about it."""

    report: Optics | None = None
    correction: Correction | None = None
    """For the model's images."""
    hint: str | None = None
    in_doubt: bool = False
    """A large change has been seen, but not yet in every part."""
    excess: float = 0
    """The change that `hint` tells of, in units of ordinary wander."""

    @property
    def blocks(self) -> bool:
        """Whether frames cannot be judged."""
        return self.report is not None and self.report.state == "uncorrectable"


class OpticsTracker:
    """Adds up a few frames a second, and leaves comparing them with the reference to `worker`."""

    def __init__(self, reference: ViewReference, info: ModelInfo, worker: Executor) -> None:
        self.view = View()
        self._size, baseline = info.preparation.input_size, info.baseline or ViewChange()
        self._reference, self._baseline, self._worker = reference, baseline, worker
        pixel = 1 / min(reference.image.shape)
        self._shift = max(_LEAST_SHIFT, pixel) + 2 * reference.shift_wander
        self._brightness = _LEAST_BRIGHTNESS + 1.5 * reference.brightness_wander
        self._blur = _LEAST_BLUR + 2 * reference.sharpness_wander
        self._parts: deque[Floats] = deque(maxlen=_PARTS)
        self._samples: list[Floats] = []
        self._due_s, self._untimed, self._parts_due = -math.inf, 0, _PARTS
        self._result: Future[tuple[View, int]] | None = None

    def follow(
        self, images: Floats, in_view: Sequence[int], at_s: Sequence[float] | None, waits: bool
    ) -> list[tuple[int, View]]:
        """Each view that holds in this batch, with the place of its first frame.

        With `waits`, as in an unpaced replay, the result does not depend on the machine's speed.
        """
        if self._result is not None and self._result.done():
            self._take(self._result)
        views = [(0, self.view)]
        for index in self._due(in_view, at_s):
            self._samples.append(images[index])
            if len(self._samples) < _PART_FRAMES:
                continue
            self._parts.append(np.array(self._samples))
            self._samples.clear()
            self._parts_due -= 1
            if self._parts_due <= 0 and self._result is None:
                self._result = self._worker.submit(self._assess, list(self._parts), self.view)
                if waits:
                    self._take(self._result)
                    views.append((index, self.view))
        # A row would keep its whole batch in memory.
        self._samples = [each if each.base is None else each.copy() for each in self._samples]
        return views

    def _due(self, in_view: Sequence[int], at_s: Sequence[float] | None) -> Sequence[int]:
        if at_s is None:
            step = 1 if self._untimed < _UNTIMED_CLOSELY else _UNTIMED_STEP
            first, self._untimed = -self._untimed % step, self._untimed + len(in_view)
            return in_view[first::step]
        due = []
        for index in in_view if at_s[-1] >= self._due_s else ():
            if at_s[index] >= self._due_s:
                self._due_s = max(self._due_s, at_s[index] - _EVERY_S / 2) + _EVERY_S
                due.append(index)
        return due

    def _take(self, result: Future[tuple[View, int]]) -> None:
        (self.view, self._parts_due), self._result = result.result(_WAIT_S), None

    def _assess(self, stacks: list[Floats], before: View) -> tuple[View, int]:
        """The view that a stretch shows, and after how many parts to look again."""
        parts = [each.mean(axis=0) for each in stacks]
        change, explained = self._compare(np.mean(parts, axis=0))
        excess = self._excess(change, explained)
        if before.hint is None:
            shown = chain(parts, map(_brighter_half, stacks))
            lasting = excess > 1 and all(self._excess(*self._compare(each)) > 1 for each in shown)
        elif (before.correction or before.blocks) and not explained:
            return before, 1  # a passing defect says nothing about the optics
        else:
            lasting = excess > _STAYS
        if not lasting:
            return View(_report(change, "steady")), 1 if excess > _STAYS else _PARTS
        what = self._describe(change, explained)
        if not explained:
            advice = "and the pool's shape has changed; check the laser's power and the window"
            hint = f"{what}, {advice}"
            return View(_report(change, "uncorrected"), None, hint, excess=excess), 1
        advice = "check the window, laser power and mount, or take a baseline under Set-up"
        correctable = self._is_correctable(change)
        # Frames go unjudged only when no part leaves a doubt.
        if not (correctable or before.blocks):
            correctable = any(self._is_correctable(self._compare(each)[0]) for each in parts)
            if correctable and not (before.hint or before.in_doubt):  # that part may hold the step
                return View(_report(change, "steady"), in_doubt=True), 1
        if correctable:
            correction = self._reference.correction(change, self._size, self._baseline)
            hint = f"{what}; frames are corrected for it, but {advice}"
            return View(_report(change, "corrected"), correction, hint, excess=excess), 1
        hint = f"{what}, which is too much to judge frames; {advice}"
        return View(_report(change, "uncorrectable"), None, hint, excess=excess), 1

    def _compare(self, picture: Floats) -> tuple[ViewChange, bool]:
        change, explained = self._reference.explain(picture)
        return change.since(self._baseline), explained

    def _excess(self, change: ViewChange, explained: bool) -> float:
        """The change in units of ordinary wander. Dimming counts whatever its cause."""
        dimming = (1 - change.brightness) / self._brightness
        others = -dimming, change.shift / self._shift, (1 - change.sharpness) / self._blur
        return max(dimming, *others) if explained else dimming

    def _is_correctable(self, change: ViewChange) -> bool:
        return (
            change.shift <= max(_CORRECTED_SHIFT, 1.25 * self._shift)
            and abs(change.brightness - 1) <= max(_CORRECTED_BRIGHTNESS, 1.25 * self._brightness)
            and 1 - change.sharpness <= self._blur
        )

    def _describe(self, change: ViewChange, explained: bool) -> str:
        beyond = {"brightness": abs(change.brightness - 1) / self._brightness}
        if explained:
            beyond["sharpness"] = (1 - change.sharpness) / self._blur
            beyond["right"] = beyond["down"] = change.shift / self._shift
        shown = ViewChange(**change.model_dump(include={n for n in beyond if beyond[n] > _STAYS}))
        return f"the picture is {shown}"


def _brighter_half(images: Floats) -> Floats:
    """Their mean. A window dims every frame, and an afterglow or a dim defect only some."""
    order = np.argsort(images.max(axis=(1, 2)))
    return np.asarray(images[order[len(order) // 2 :]].mean(axis=0))


def _report(change: ViewChange, state: OpticsState) -> Optics:
    figures = change.right, change.down, change.brightness, change.sharpness
    return Optics(state, *(round(each, 3) for each in figures))
