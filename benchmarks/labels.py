"""Error on untouched test frames against labels spent: the review queue, and random labelling.

python -m benchmarks.labels DATA --out RESULTS.jsonl [--task ded|castings|sim] [--seeds N]

Each arm starts from the same 20 labels, asks for more from the same pool, and retrains a polar
forest after each batch. Finished runs in RESULTS.jsonl are not repeated. `sim` is for developing
the queue, and supports no claim about accuracy.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy_splits import FOLDERS, cases
from benchmarks.labels_report import report
from meltwatch_stream.review.ordering import mix_in_sample, most_instructive
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_training import Dataset, TrainSettings, load_dataset, train

BUDGETS = {
    "ded": (20, 40, 60, 80, 120, 160, 240, 320),
    "castings": (20, 40, 60, 80, 120, 160),
    "sim": (20, 40, 80, 160),
}
ARMS = {"queue + CADA": "cada", "random + CADA": "cada", "random": "none"}
FIRST_DEFECTS = 2
SAMPLED_SHARE = 0.25
"""Of the pool, this much stands for the recorder's random sample."""


def splits(root: Path, task: str, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """The pool whose labels can be asked for, and the test frames."""
    if task == "ded":
        yield from ((case.train, case.test) for case in cases(root, "ded", seed))
    elif task == "castings":
        # 100 images of each class test; the pool has the other good ones and the paper's 5 to 1.
        dataset, random = load_dataset(root / FOLDERS["castings-14"]), np.random.default_rng(seed)
        good, bad = (random.permutation(np.flatnonzero(dataset.labels == n)) for n in (0, 1))
        pool, test = np.r_[good[100:], bad[100:145]], np.r_[good[:100], bad[:100]]
        yield dataset.subset(np.sort(pool)), dataset.subset(np.sort(test))
    else:
        yield simulated(2 * seed + 100, 700), simulated(2 * seed + 101, 1500)


def simulated(seed: int, count: int) -> Dataset:
    settings = SimSettings(seed=seed, width=64, height=64, severity=(0.15, 0.8))
    cell = SimulatedCell(settings)
    lit = [index for index in range(0, count * 170, 170) if cell.truth(index).laser_on]
    labels = ["ok" if cell.truth(index).label == "ok" else "defect" for index in lit]
    return Dataset.from_frames(list(map(cell.frame, lit)), labels, [n // 2840 for n in lit])


def spend(pool: Dataset, test: Dataset, arm: str, budgets: tuple[int, ...], seed: int) -> list:
    """The test frames' scores and flags after each budget of labels."""
    random, labels = np.random.default_rng(seed), pool.labels
    frames, tested = ([each.read() for each in part.examples] for part in (pool, test))
    order = random.permutation(len(pool)).tolist()
    known = [n for n in order if labels[n]][:FIRST_DEFECTS]
    known += [n for n in order if not labels[n]][: budgets[0] - FIRST_DEFECTS]
    waiting = [n for n in random.permutation(len(pool)).tolist() if n not in known]
    blind = {*known, *(waiting[: int(SAMPLED_SHARE * len(waiting))] if "queue" in arm else waiting)}
    settings = TrainSettings(
        model="polar-forest", rotation_deg=15, folds=2, balance=ARMS[arm], seed=seed
    )
    mistakes, rounds = set(), []
    for budget in (*budgets[1:], None):
        examples = [
            replace(
                pool.examples[n],
                read=frames[n].view,
                mistake=n in mistakes and "queue" in arm,
                representative=n in blind or bool(labels[n]),
            )
            for n in sorted(known)
        ]
        model = train(Dataset.of(examples), settings).model
        prepare, threshold = model.info.preparation.apply, model.info.threshold
        scores = model.infer(prepare(tested)).score
        rounds.append(
            {
                "labels": len(known),
                "defects": int(labels[known].sum()),
                "scores": scores.tolist(),
                "threshold": threshold,
            }
        )
        if budget is None:
            return rounds
        wanted, rest = budget - len(known), [n for n in waiting if n not in blind]
        images = prepare(frames)
        best = most_instructive(model, None, images[rest], images[known], wanted) if rest else []
        asked = mix_in_sample([rest[n] for n in best], [n for n in waiting if n in blind], wanted)
        flagged = model.infer(images[asked]).score >= threshold
        mistakes |= {n for n, flag in zip(asked, flagged, strict=True) if flag != bool(labels[n])}
        known, waiting = known + asked, [n for n in waiting if n not in asked]
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--task", choices=BUDGETS, action="append")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--arm", choices=ARMS, action="append")
    arguments = parser.parse_args()
    arguments.out.touch()
    runs = [json.loads(line) for line in arguments.out.read_text("utf-8").splitlines()]
    for task in arguments.task or ("ded", "castings"):
        for seed in range(arguments.seeds):
            for fold, (pool, test) in enumerate(splits(arguments.data, task, seed)):
                for arm in arguments.arm or ARMS:
                    key = {"task": task, "seed": seed, "fold": fold, "arm": arm}
                    if any(key.items() <= run.items() for run in runs):
                        continue
                    run = key | {
                        "truth": test.labels.tolist(),
                        "groups": [each.group for each in test.examples],
                        "rounds": spend(pool, test, arm, BUDGETS[task], 10 * seed + fold),
                    }
                    runs.append(run)
                    with arguments.out.open("a", encoding="utf-8") as file:
                        file.write(json.dumps(run) + "\n")
    print(report(runs))


if __name__ == "__main__":
    main()
