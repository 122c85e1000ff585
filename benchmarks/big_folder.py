"""Make a data folder of many simulated verdicts, for timing queries on it.

python -m benchmarks.big_folder FOLDER [--verdicts 50000000]

Verdicts go through the recorder's own log. They are made up: one job of a wall, at 2,000
frames/s and 10 mm/s, with a defect episode every 20 s.
"""

import argparse
from pathlib import Path

import msgspec
import numpy as np

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Alarm, Context, FrameMessage, Pool
from meltwatch_stream.recording.verdict_log import VerdictLog
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import alarms, frames, jobs, log, runs
from meltwatch_stream.store.folder import DataFolder

FPS, STEP = 2000, 40
RUN, JOB, MODEL = "20270101T000000Z-0000", "wall", "00000000"


def second_of(second, zero_us, chance):
    """One second's verdicts, with the context changing every `STEP` frames."""
    scores = chance.beta(1, 40, FPS)
    if second % 20 == 7:
        scores[500:900] = chance.beta(20, 2, 400)
    messages = []
    for index, score in enumerate(scores.round(6).tolist()):
        seq = second * FPS + index
        if index % STEP == 0:
            layer, path_mm = divmod(seq / FPS * 10, 1000)
            track, x_mm = divmod(path_mm, 100)
            where = (round(x_mm, 3), 2.0 * track, 0.8 * layer)
            context = Context(False, JOB, int(layer) + 1, int(track) + 1, *where, True)
            width = round(chance.normal(2.2, 0.05), 3)
            pool = Pool("mm", width, 3.1, 5.4, 3.2, 3.2)
        defect = score >= 0.5
        messages.append(
            FrameMessage(
                1, RUN, seq, zero_us + seq * 500, "defect" if defect else "ok", defect, score,
                "dripping" if defect else None, MODEL, 0, None, pool, context,
            )
        )  # fmt: skip
    return messages


def alarm_for(first, last):
    return Alarm(
        id=f"{RUN}-{first.seq}", revision=2, state="cleared", kind="defect", run=RUN,
        first_seq=first.seq, last_seq=last.seq, first_us=first.t_us, last_us=last.t_us,
        raised_us=first.t_us, cleared_us=last.t_us, peak_score=first.score, model=MODEL,
        defect_class="dripping", context=first.context, hint="made up",
    )  # fmt: skip


def make(path, verdicts):
    folder, seconds = DataFolder(path, create=True), verdicts // FPS
    zero_us, chance = now_us() - seconds * 10**6, np.random.default_rng(0)
    actor, encode = log.Actor("benchmark", "command line"), msgspec.json.Encoder().encode
    picture = frames.Packed.of(SimulatedCell(SimSettings(width=64, height=64)).frame(300))
    with folder.monitoring():
        with folder.writing() as db:
            runs.begin(db, RUN, "sim", zero_us)
            runs.note_settings(db, RUN, 0, zero_us, {"recipe": "default", "model": MODEL}, None)
            jobs.switch(db, actor, JOB, zero_us)
        verdict_log = VerdictLog(folder, RUN)
        for second in range(seconds):
            messages = second_of(second, zero_us, chance)
            verdict_log.add(messages, list(map(encode, messages)))
            verdict_log.write()
            with folder.writing() as db:
                for message in messages[::250]:
                    reason = "flagged" if message.defect else "trace"
                    frames.add(
                        db, message, "random" if message.seq % 4000 == 0 else reason, picture
                    )
                if messages[500].defect and messages[899].defect:
                    alarms.save(db, alarm := alarm_for(messages[500], messages[899]))
                    alarms.mark_delivered(db, alarm)
        with folder.writing() as db:
            jobs.switch(db, actor, None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verdicts", type=int, default=50_000_000)
    arguments = parser.parse_args()
    make(arguments.folder, arguments.verdicts)
