"""The errors of `cnn` on development data, where a change may be tried as often as one likes.

    python -m benchmarks.accuracy_development --out before.jsonl
    python -m benchmarks.accuracy_development --out after.jsonl --against before.jsonl

The frames are simulated, so they compare two versions of the learner and support no accuracy claim.
Confirm a change on draws that did not suggest it (--draws), before running benchmarks.accuracy.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import shift
from scipy.stats import ttest_1samp
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from meltwatch_stream.simulator import SimSettings, write_dataset
from meltwatch_training import Dataset, TrainSettings, load_dataset
from meltwatch_training.data.survey import survey
from meltwatch_training.fitting.candidates import Candidate
from meltwatch_training.fitting.validation import BASE_SIDE, Validation

RECIPE = Candidate("cnn", BASE_SIDE, 15, "cada")
KINDS = ("stubbing", "dripping")
BUMP = 0.02
"""How far the camera is knocked, down and across, as a share of the frame's side."""
ERROR_FLOOR = 0.003
"""Keeps a draw with next to no error from ruling the mean of the ratios."""


def build(folder: Path, seed: int, good: int, defects: int) -> Dataset:
    write_dataset(folder, SimSettings(seed=seed, width=100, height=100), good, defects)
    return load_dataset(folder)


def measure(
    train: Dataset, images: np.ndarray, bumped: np.ndarray, defect: np.ndarray, seed: int
) -> dict[str, float]:
    """1 - average precision, and the good frames flagged after a bump where 1% were before."""
    scorer = Validation(train, survey(train, [BASE_SIDE]), TrainSettings(seed=seed)).fit(RECIPE)
    margin = scorer.read(images, np.arange(len(images))).margin
    after = scorer.read(bumped, np.flatnonzero(~defect)).margin
    return {
        "error": 1 - average_precision_score(defect, margin),
        "bumped": np.mean(after > np.quantile(margin[~defect], 0.99)),
    }


def draw(number: int) -> dict[str, dict[str, float]]:
    """Train on one build, with both kinds labelled or only one, and test on another."""
    with tempfile.TemporaryDirectory() as scratch:
        train = build(Path(scratch, "train"), 8000 + number, 600, 28)
        test = build(Path(scratch, "test"), 8200 + number, 2850, 150)
        images = survey(test, [BASE_SIDE]).images[BASE_SIDE].astype(np.float32)
        bumped = shift(images, (0, *np.multiply(BUMP, images.shape[1:])), order=1, mode="reflect")
        seen = np.array(train.classes)[train.labels] != KINDS[number % 2]
        return {
            task: measure(labelled, images, bumped, test.labels > 0, number)
            for task, labelled in (("both kinds", train), ("one kind", train.subset(seen)))
        }


def read(path: Path) -> dict[int, dict[str, dict[str, float]]]:
    return dict(map(json.loads, path.read_text().splitlines()))


def compare(before: Path, after: Path) -> None:
    old, new = read(before), read(after)
    draws = sorted(old.keys() & new.keys())
    for task in new[draws[0]]:
        errors, bumped = (
            np.array([[side[number][task][figure] for number in draws] for side in (old, new)])
            for figure in ("error", "bumped")
        )
        [ratios] = np.diff(np.log(errors + ERROR_FLOOR), axis=0)
        low, high = np.expm1(ttest_1samp(ratios, 0).confidence_interval())
        print(
            f"{task}, {len(draws)} draws: error {np.expm1(ratios.mean()):+.0%} ({low:+.0%} to "
            f"{high:+.0%}); flagged after a bump {bumped[0].mean():.1%}, now {bumped[1].mean():.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--draws", nargs=2, type=int, default=(0, 12), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    with threadpool_limits(1), arguments.out.open("w") as out:
        for number in range(*arguments.draws):
            print(json.dumps([number, draw(number)]), file=out, flush=True)
    if arguments.against:
        compare(arguments.against, arguments.out)


if __name__ == "__main__":
    main()
