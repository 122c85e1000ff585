"""`meltwatch analyze` against a plain script that decodes and scores the same recordings.

    python -m benchmarks.analyze DATA [--copies N]

DATA holds wire-arc-video and ded-porosity. Each is copied N times, to make a folder of recordings.
Both programs start afresh and use one model. The line "by itself" also learns from each recording.
It ends with how many of the ten strongest findings on the DED wall hold a pore that CT found.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PLAIN_SCRIPT = """
import csv, sys
from itertools import islice
from pathlib import Path
import cv2
from meltwatch_models.model import Model

def frames(path):
    if path.is_dir():
        yield from (cv2.imread(each, cv2.IMREAD_UNCHANGED) for each in sorted(path.iterdir()))
        return
    video = cv2.VideoCapture(path)
    while (image := video.read()[1]) is not None:
        yield cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

model = Model.load(sys.argv[1])
with open(sys.argv[3], "w", newline="") as file:
    for path in sorted(Path(sys.argv[2]).iterdir()):
        waiting = frames(path)
        while batch := list(islice(waiting, 32)):
            scores = model.infer(model.info.preparation.apply(batch)).score
            csv.writer(file).writerows((path.name, score) for score in scores)
"""


def timed(*arguments):
    """Seconds on the clock, and of processor time."""
    before, started_s = psutil.Process().cpu_times(), time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    after = psutil.Process().cpu_times()
    return time.perf_counter() - started_s, sum(after[2:4]) - sum(before[2:4])


def copy_videos(data, folder, copies):
    """Each copy is padded differently, or `analyze` would know it for a copy."""
    for number in range(copies):
        for clip in (data / "wire-arc-video").glob("*.mp4"):
            padding = (8 + number).to_bytes(4) + b"free" + bytes(number)
            (folder / f"{number}-{clip.name}").write_bytes(clip.read_bytes() + padding)
    return data / "wire-arc-video" / "compressed_0mm.mp4"


def copy_pictures(data, folder, copies):
    pictures = sorted((data / "ded-porosity" / "frames").iterdir())
    for number in range(3 * copies):
        (folder / f"wall{number}").mkdir()
        for at, picture in enumerate(pictures[number:] + pictures[:number]):
            shutil.copyfile(picture, folder / f"wall{number}" / f"{at:04d}.png")
    return data / "ded-porosity"


def compare(data, scratch, copy, copies):
    (folder := scratch / "recordings").mkdir(parents=True)
    model, analyze = scratch / "model.onnx", ("-m", "meltwatch", "analyze", folder, "--out")
    timed("-m", "meltwatch", "train", copy(data, folder, copies), "--model", "svm", "--out", model)
    plain = timed("-c", PLAIN_SCRIPT, model, folder, scratch / "scores.csv")
    frames = len((scratch / "scores.csv").read_text().splitlines())
    for name, (wall_s, processor_s) in {
        "plain script": plain,
        "analyze --model": timed(*analyze, scratch / "by-model", "--model", model),
        "analyze, by itself": timed(*analyze, scratch / "by-itself"),
    }.items():
        print(
            f"  {name:<19} {frames / wall_s:6,.0f} frames/s  {wall_s:5.1f} s "
            f"({plain[0] / wall_s:.2f}x)  processor {processor_s:5.1f} s "
            f"({plain[1] / processor_s:.2f}x)",
            flush=True,
        )


def pores_in_top_ten(wall, out):
    timed("-m", "meltwatch", "analyze", wall, "--out", out)
    with (wall / "labels.csv").open() as labels, (out / "findings.csv").open() as findings:
        is_pore = [row["label"] != "good" for row in csv.DictReader(labels)]
        spans = [
            (int(r["first_frame"]), int(r["last_frame"]) + 1) for r in csv.DictReader(findings)
        ]
    held = [sum(is_pore[first:stop]) for first, stop in spans]
    print(
        f"DED wall: {sum(map(bool, held[:10]))} of the top ten findings hold a pore; all "
        f"{len(held)} cover {sum(stop - first for first, stop in spans)} of {len(is_pore)} frames, "
        f"with {sum(held)} of {sum(is_pore)} pore frames"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, copy in (("1280×800 H.264", copy_videos), ("201×200 16-bit PNG", copy_pictures)):
            print(f"{name}, on {os.cpu_count()} cores")
            compare(flags.data, Path(scratch, copy.__name__), copy, flags.copies)
        pores_in_top_ten(flags.data / "ded-porosity", Path(scratch, "wall"))


if __name__ == "__main__":
    main()
