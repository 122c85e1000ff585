"""The balance study beside a plain scikit-learn and imbalanced-learn loop over the same fits.

    python -m benchmarks.study_balance DATA [--repeats 5]

Each is timed as a whole command, with its imports and the reading of the frames; the study also
writes its report. The loop uses all cores in two ways: by the forest's `n_jobs`, and with joblib
sharing out whole fits.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np


def clocks():
    return np.array([time.perf_counter(), os.times().children_user + os.times().children_system])


def timed(command):
    """The wall and processor seconds that `command(folder)` takes, and the fits that it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        started = clocks()
        subprocess.run([sys.executable, "-m", *command(folder)], check=True, stdout=subprocess.PIPE)
        seconds = clocks() - started
        with Path(folder, "fits.csv").open(encoding="utf-8") as file:
            return seconds, list(csv.DictReader(file))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--repeats", default="5")
    arguments = parser.parse_args()
    data, repeats = arguments.data, arguments.repeats

    study_s, fits = timed(
        lambda out: ["meltwatch", "study", "balance", data, "--out", out, "--repeats", repeats]
    )
    print(f"{len(fits)} fits on {joblib.cpu_count()} cores; pairs are wall and processor time.")
    print(f"study: {study_s.round(1)} s", flush=True)
    for spread in ("trees", "fits"):
        loop_s, rows = timed(
            lambda out, spread=spread: ["benchmarks.study_plain_loop", data, out, repeats, spread]
        )
        assert [row["method"] for row in rows] == [row["method"] for row in fits]
        pairs = [
            (row["method"], float(row["auc"]), float(other["auc"]))
            for row, other in zip(fits, rows, strict=True)
            if row["auc"]
        ]
        # The other balancers draw their copies in an order of their own.
        same = [abs(a - b) for method, a, b in pairs if method in ("none", "smote")]
        ours, theirs = np.mean([pair[1:] for pair in pairs], axis=0)
        print(
            f"loop, cores sharing the {spread}: {loop_s.round(1)} s, "
            f"{(loop_s / study_s).round(1)} times as long.\n"
            f"  Mean AUC {theirs:.3f} against {ours:.3f}; without balancing and with SMOTE, "
            f"{np.sum(np.less(same, 1e-9))} of {len(same)} AUCs are equal, and the rest within "
            f"{max(same):.1g}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
