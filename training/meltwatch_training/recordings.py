"""Models from recordings without labels: of a good reference, or of what is usual in one."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnx

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_models.packing import pack
from meltwatch_models.preparation import Preparation, window_for
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_training.arrays import Images, Mask
from meltwatch_training.data.darkness import unlit
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.example import Example
from meltwatch_training.learners.svm import Svm
from meltwatch_training.settings import TrainSettings
from meltwatch_training.training import train

FEWEST_FRAMES = 30
_SIDE, _WHOLE_FRAMES = 64, 16
_CORE_SHARE, _CORE_ROUNDS = 0.6, 3
_USUAL_SPREADS, _LEAST_SPREAD = 3, 0.1


def learn_usual(read: Callable[[int], Frame], times_s: dict[int, float], capture: Capture) -> Model:
    """A novelty model of a recording's usual frames, of which `times_s` names a sample.

    Odd stretches are left out, as long as they make up less than two fifths of the lit frames.
    """
    preparation, stack, taken_s, some = _shrink(read, times_s, None)
    if window := window_for(some):
        preparation, stack, taken_s, _ = _shrink(read, times_s, window)
    usual = _usual(stack) if len(stack) >= FEWEST_FRAMES else np.zeros(0, bool)
    if np.sum(usual) < FEWEST_FRAMES * _CORE_SHARE:
        raise InputError(
            f"fewer than {FEWEST_FRAMES} of its frames show a pool, too few to learn from; "
            "give --reference or --model"
        )
    examples: Sequence[Example] = [
        Example(f"frame {at}", partial(np.asarray, stack[at]), GOOD, t_s=taken_s[at])
        for at in np.flatnonzero(usual)
    ]
    settings = TrainSettings(model="svm", side=_SIDE, folds=2)
    small = train(Dataset.of(examples, capture=capture), settings).model
    # Without a view, a brighter or shifted stretch is a finding, and is not corrected away.
    info = small.info.model_copy(update={"preparation": preparation, "view": None})
    return Model(pack(onnx.load_from_string(small.content), info))


def _shrink(
    read: Callable[[int], Frame], times_s: dict[int, float], window: int | None
) -> tuple[Preparation | None, Images, list[float], list[Frame]]:
    """The readable frames prepared, with their times, and a few of them whole."""
    preparation, images, taken_s, some = None, list[Frame](), [], []
    for index, t_s in times_s.items():
        try:
            frame = read(index)
            preparation = preparation or Preparation.for_sizes([frame.shape], _SIDE, window)
            image = preparation.apply([frame])[0]
        except InputError:  # it is reported when it is judged
            continue
        if np.isfinite(image).all():
            some += [frame] if len(images) % (1 + len(times_s) // _WHOLE_FRAMES) == 0 else []
            images.append(image.astype(frame.dtype))
            taken_s.append(t_s)
    return preparation, np.array(images), taken_s, some


def _usual(images: Images) -> Mask:
    """The lit frames that lie near the tightest majority, found by fitting and trimming."""
    usual = lit = ~unlit(images, np.ones(len(images), bool))
    if lit.sum() < FEWEST_FRAMES:
        return lit & False
    for _ in range(_CORE_ROUNDS):
        fitted = Svm().fit(images[usual], np.zeros(usual.sum(), np.int64), 1, 0)
        novelty = np.log(np.linalg.norm(fitted.predict(images).embedding, axis=1) + 1e-3)
        usual = lit & (novelty <= np.quantile(novelty[lit], _CORE_SHARE))
    middle = np.median(novelty[lit])
    # The nearer half of the frames tells the spread, since no odd one lies there.
    spread = max(1.4826 * np.median(middle - novelty[lit & (novelty <= middle)]), _LEAST_SPREAD)
    return np.asarray(lit & (novelty <= middle + _USUAL_SPREADS * spread))
