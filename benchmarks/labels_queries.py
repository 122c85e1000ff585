"""Wall time and peak memory of the label, job and alarm commands on a large data folder.

python -m benchmarks.labels_queries FOLDER

FOLDER is a copy of one that `benchmarks.big_folder` made; labels are added to it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.big_folder import JOB, RUN

RESULTS = "job,layer,x_mm,y_mm,label\n" + f"{JOB},1-20,,,inspected\n"
RESULTS += "".join(f"{JOB},{1 + n % 20},{n % 97},{n % 10 * 2},pore\n" for n in range(1000))


def measure(folder, line):
    command = [sys.executable, "-m", "meltwatch", *line.split(), "--data-dir", folder]
    started_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"meltwatch {line} failed")
    wall_s, cpu_s = time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime
    print(f"| `{line}` | {wall_s:.1f} | {cpu_s:.1f} | {usage.ru_maxrss / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "results.csv")
        table.write_text(RESULTS, "utf-8")
        print("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for line in (
            "jobs list",
            f"jobs show {JOB}",
            "alarms list --unacknowledged",
            f"label frames {RUN} 25000000 pore",
            f"label frames {RUN} 30000000-30999999 ok",
            f"label import {table}",
            f"label reference {JOB}",
            "label queue",
            "label mistakes",
            f"label history --frame {RUN} 25000000",
            "label undo 4",
            "label queue",
        ):
            measure(sys.argv[1], line)
