"""Time and memory of training on a large set of simulated 200×200 frames.

    python -m benchmarks.accuracy_scale FRAMES [MODEL]

Frames are made as they are read, so decoding files is not in the time.
"""

import sys
import time
from functools import partial

import numpy as np
import psutil

from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_training import Dataset, Example, TrainSettings, train


def main() -> None:
    count, model = int(sys.argv[1]), (sys.argv[2:] or ["auto"])[0]
    cell = SimulatedCell(SimSettings(width=200, height=200))
    truths = ((index, cell.truth(index)) for index in range(2 * count))
    examples = [
        Example(str(index), partial(cell.frame, index), truth.label, f"part {index * 20 // count}")
        for index, truth in truths
        if truth.laser_on
    ][:count]
    process, resident = psutil.Process(), [0]

    def watch(step: str, done: int, total: int) -> None:
        if done < 10:
            resident.append(process.memory_info().rss)

    started = time.process_time()
    training = train(Dataset.of(examples), TrainSettings(model=model), watch)
    watch("done", 0, 0)
    print(
        f"{len(examples):,} frames ({len(examples) * 200 * 200 * 2 / 1e9:.1f} GB in full), "
        f"{training.result.recipe}: {time.process_time() - started:.0f} processor seconds, "
        f"at most {np.max(resident) / 1e6:,.0f} MB resident between steps"
    )


if __name__ == "__main__":
    main()
