"""Accuracy of default training beside its peers, on the same splits.

    python -m benchmarks.accuracy DATA --work DIR

DATA holds ded-porosity, casting and magnetic-tile. Each finished training is kept in DIR, so a
run can be resumed, or shared among processes with --tasks, --seeds and --methods. The peers `paper`
and `resnet-50` need the `pretrained` extra.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks import accuracy_methods as methods
from benchmarks.accuracy_report import report
from benchmarks.accuracy_splits import FOLDERS, Case, cases

METHODS = {
    "default": methods.meltwatch,
    "default-unbalanced": methods.meltwatch,
    "cnn": partial(methods.meltwatch, model="cnn", side=64, rotation_deg=15),
    "kernel-svm": methods.plain_svm,
    "polar-forest": partial(methods.meltwatch, model="polar-forest"),
    "polar-forest-unbalanced": partial(
        methods.meltwatch, model="polar-forest", balance="none", rotation_deg=0
    ),
    "paper": partial(methods.paper, balanced=True),
    "paper-unbalanced": partial(methods.paper, balanced=False),
    "resnet-50": methods.resnet,
}


def result_file(work: Path, method: str, case: Case) -> Path:
    return work / f"{case.task}_{method}_{case.seed}_{case.fold}.json"


def run(work: Path, method: str, case: Case) -> None:
    path = result_file(work, method, case)
    if path.exists() or (case.task == "tiles" and method != "default"):
        return
    settings = {}
    if method == "default-unbalanced":
        run(work, "default", case)
        settings = json.loads(result_file(work, "default", case).read_text())["settings"]
        settings["balance"] = "none"
    result = METHODS[method](case, **settings) | {
        "task": case.task,
        "method": method,
        "seed": case.seed,
        "defect": (case.test.labels > 0).tolist(),
        "group": [example.group for example in case.test.examples],
    }
    path.write_text(json.dumps(result))
    print(path.stem, result.get("recipe", ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--tasks", nargs="*", choices=FOLDERS, default=list(FOLDERS))
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="*", type=int, default=range(5))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for seed in arguments.seeds:
        for task in arguments.tasks:
            for case in cases(arguments.data, task, seed):
                for method in arguments.methods:
                    run(arguments.work, method, case)
    print(report([json.loads(path.read_text()) for path in sorted(arguments.work.glob("*.json"))]))


if __name__ == "__main__":
    main()
