"""Whether the false-alarm rate on a model's card holds, on enough unseen layers to tell.

    python -m benchmarks.accuracy_promise --out promise.jsonl

The real test sets have so few good frames that chance alone can carry their rate past the card's
interval. Here each training has 30 layers of a simulated build, and is tested on 400 others.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from meltwatch_stream.simulator import SimSettings, SimulatedCell, toolpath
from meltwatch_training import Dataset, TrainSettings, evaluate, train

LEARNED_LAYERS, UNSEEN_LAYERS, PER_LAYER = 30, 400, 25


def sample(cell: SimulatedCell, layers: np.ndarray, random: np.random.Generator) -> Dataset:
    """Laser-on frames from all over these layers, with their true labels."""
    in_layer = int(toolpath.LAYER_S * cell.settings.fps)
    found = [
        (cell.frame(index), cell.truth(index).label, f"layer {layer}")
        for layer in layers
        for index in (layer * in_layer + np.sort(random.choice(in_layer, PER_LAYER))).tolist()
        if cell.truth(index).laser_on
    ]
    frames, labels, groups = zip(*found, strict=True)
    return Dataset.from_frames(np.stack(frames), labels, groups)


def draw(number: int, model: str) -> dict[str, float]:
    cell = SimulatedCell(SimSettings(seed=9000 + number, width=100, height=100))
    random = np.random.default_rng(number)
    learned, unseen = np.split(random.permutation(LEARNED_LAYERS + UNSEEN_LAYERS), [LEARNED_LAYERS])
    settings = TrainSettings(model=model, seed=number)
    training, test = train(sample(cell, learned, random), settings), sample(cell, unseen, random)
    point = training.point
    return {
        "promised": point.false_alarm_rate,
        "high": point.rate_interval[1],
        "observed": evaluate(training.model, test).figures.false_alarm_rate.value,
    }


def summary(results: list[dict[str, float]]) -> str:
    promised, high, observed = (
        np.array([each[name] for each in results]) for name in ("promised", "high", "observed")
    )
    return (
        f"Promised {promised.mean():.2%} (at most {high.mean():.2%}); observed "
        f"{observed.mean():.2%} ({observed.min():.2%} to {observed.max():.2%}); above the card's "
        f"interval in {np.sum(observed > high)} of {len(results)} trainings."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="svm")
    parser.add_argument("--draws", nargs=2, type=int, default=(0, 40), metavar=("FIRST", "END"))
    arguments, results = parser.parse_args(), []
    with arguments.out.open("w") as out:
        for number in range(*arguments.draws):
            results.append(draw(number, arguments.model))
            print(json.dumps(results[-1]), file=out, flush=True)
    print(summary(results))


if __name__ == "__main__":
    main()
