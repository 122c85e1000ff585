"""Taking the camera's present view as a model's baseline, from the newest kept frames."""

from datetime import datetime

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_models.preparation import Preparation
from meltwatch_models.view import STRETCH_FRAMES, ViewChange
from meltwatch_stream.store import frames
from meltwatch_stream.store.folder import Db

_LEAST_FRAMES = 8
_MOST_FLAGGED = 0.25


def for_present_view(db: Db, model: Model) -> tuple[Model, ViewChange]:
    """A copy of `model` for the view of the last lit frames, and how that view has changed."""
    from meltwatch_models.baseline import with_baseline  # onnx is slow to import

    if model.info.view is None:
        raise InputError(
            f"model {model.id} holds no view to compare with, since it was trained by meltwatch "
            "0.1.0 or on frames of several sizes; train it again"
        )
    newest = frames.newest_spaced(db, STRETCH_FRAMES)
    if len(newest) < _LEAST_FRAMES:
        raise InputError(
            "the data folder has too few frames of a lit pool from the last run; lay a good track "
            "of a few seconds while the monitor records, then take the baseline"
        )
    pixels = [frames.read(db, each["run"], each["seq"]) for each in newest]
    images = model.prepare(pixels)
    small = Preparation.for_sizes([pixels[0].shape], window=model.info.preparation.window).apply(
        pixels
    )
    view = model.info.view.explain(np.median(small, axis=0))[0]
    change, moved = view.since(model.info.baseline or ViewChange()), with_baseline(model, view)
    until = f"{datetime.fromtimestamp(newest[0]['t_us'] / 1e6):%Y-%m-%d %H:%M:%S}"
    not_ok = sum(flagged is not False for flagged in moved.judge(images).verdicts)
    if not_ok > _MOST_FLAGGED * len(images):
        raise InputError(
            f"even with this view ({change}) as its baseline, the model would not pass {not_ok} "
            f"of the last {len(images)} frames, up to {until}; lay a good track and try again, or "
            "if more than position and brightness have changed, retrain on a good job"
        )
    return moved, change
