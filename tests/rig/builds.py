"""A small finished job whose every figure is known, written through the recorder's own code.

Three layers of one track, 20 mm long, at 10 frames and one second for each millimetre:

- layer 1 is good, and 2 mm wide;
- layer 2 is 2.5 mm wide, and drips from x = 5 to 7, which raises an alarm;
- the monitor is then down for 30 s;
- layer 3 is 3 mm wide, loses 5 frames at x = 10, cannot judge x = 15, and ends with 10 idle frames;
- the camera is then down for the job's last 9 s.
"""

import msgspec

from meltwatch_stream.messages import Alarm, Context, FrameMessage, Pool
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import alarms, frames, jobs, runs, summaries, verdicts
from meltwatch_stream.store.log import Actor

ZERO_US = 1_700_000_000_000_000
MODEL = "0badcafe"


def at(seconds):
    return ZERO_US + round(seconds * 10**6)


def frame_at(run, seq, seconds, context, verdict="ok", width=2.0):
    score = {"ok": 0.1, "defect": 0.9}.get(verdict)
    pool = None if verdict == "idle" else Pool("mm", width, 3, 5, 4, 4)
    defect = None if score is None else verdict == "defect"
    return FrameMessage(
        1, run, seq, at(seconds), verdict, defect, score, None, MODEL, 0, None, pool, context
    )


def log_frames(db, messages):
    verdicts.append(db, messages[0], messages[-1].seq, list(map(msgspec.json.encode, messages)))
    summaries.add(db, messages, messages[0].seq - 1)


def alarm_over(name, first, last, **facts):
    known = {
        "id": name, "revision": 2, "state": "cleared", "run": first.run, "context": first.context,
        "first_seq": first.seq, "last_seq": last.seq, "first_us": first.t_us, "last_us": last.t_us,
        "raised_us": first.t_us, "cleared_us": last.t_us, "kind": "defect", "hint": "a hint",
    }  # fmt: skip
    return Alarm(**known | facts)


def write_build(folder, job):
    def layer(run, number, first_seq, start_s, verdict_at, count=200):
        return [
            frame_at(
                run, first_seq + index, start_s + index / 10,
                Context(False, job, number, 1, min(index, 199) / 10, 0.0, 0.8 * number),
                verdict_at(index), 1.5 + number / 2,
            )
            for index in range(count)
        ]  # fmt: skip

    first = layer("run-a", 1, 0, 0, lambda _: "ok")
    first += layer("run-a", 2, 200, 20, lambda index: "defect" if 50 <= index < 70 else "ok")
    second = layer(
        "run-b",
        3,
        0,
        70,
        lambda i: "idle" if i >= 200 else "unknown" if i // 10 == 15 else "ok",
        210,
    )
    del second[102:107]
    picture = frames.Packed.of(SimulatedCell(SimSettings(width=64, height=64)).frame(300))
    cell = Actor("context", "monitor")
    with folder.writing() as db:
        jobs.switch(db, cell, job, at(0))
        for messages, start_s, end_s, threshold in ((first, -10, 40, 0.5), (second, 70, 101, 0.4)):
            run = messages[0].run
            runs.begin(db, run, "genicam", at(start_s))
            runs.mark_alive(db, run, at(end_s))
            used = {"recipe": "default", "model": MODEL, "threshold": threshold}
            runs.note_settings(db, run, 0, at(start_s), used, None)
            log_frames(db, messages)
            for message in messages[::5]:
                frames.add(db, message, "trace", picture)
        alarms.save(
            db,
            alarm_over(
                "drip", first[250], first[269], defect_class="dripping", peak_score=0.9, model=MODEL
            ),
        )
        times = {"first_us": at(91), "raised_us": at(92), "last_us": at(101), "cleared_us": at(101)}
        alarms.save(db, alarm_over("dark", second[-1], second[-1], kind="camera", **times))
        jobs.switch(db, cell, None, at(100))
