"""A data folder as a monitor would have left it, made quickly and always alike."""

from dataclasses import dataclass
from itertools import groupby

import msgspec

from meltwatch_models.model import Model
from meltwatch_stream.control import Control
from meltwatch_stream.messages import Context, FrameMessage, Pool
from meltwatch_stream.recording.verdict_log import VerdictLog
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import frames, jobs, models, recipes, runs
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor

ZERO_US = 1_801_476_000 * 10**6  # 2027-02-01 10:00:00 UTC
FPS = 20
ANNA = Actor("anna", "command line")


@dataclass
class Recorded:
    folder: DataFolder
    run: str
    job: str
    cell: SimulatedCell
    messages: list[FrameMessage]

    @property
    def control(self):
        return Control(self.folder, ANNA)

    def labels(self):
        """The label in force for each kept frame of the run that has one, by `seq`."""
        query = "SELECT seq, label FROM frames f JOIN labels l ON l.id = label_id WHERE f.run = ?"
        with self.folder.reading() as db:
            return dict(db.execute(query, (self.run,)).fetchall())

    def label_truth(self, until_s=1e9):
        """Label each stretch of good or defective frames as what it really is."""
        seqs = [each.seq for each in self.messages if each.seq < until_s * FPS]
        for label, alike in groupby(seqs, lambda seq: self.cell.truth(seq).label):
            if label != "idle":
                first, *rest = alike
                self.control.label(self.run, first, (first, *rest)[-1], label)


def record(path, model_file=None, seconds=15, run="r1", job="wall", recipe="default", **sim):
    """One job of the simulated cell. Of every four frames, two are `random` and one is `trace`."""
    settings = {"seed": 5, "width": 64, "height": 64, "episodes_per_minute": 30, "fps": FPS}
    cell, folder = SimulatedCell(SimSettings(**settings | sim)), DataFolder(path, create=True)
    model = model_file and Model.load(model_file)
    pixels = [cell.frame(seq) for seq in range(seconds * FPS)]
    scores = model and model.infer(model.info.preparation.apply(pixels)).score.tolist()
    with folder.writing() as db:
        zero_us = db.execute("SELECT ifnull(max(ended_us), ?) FROM jobs", (ZERO_US,)).fetchone()[0]
        runs.begin(db, run, "sim", zero_us)
        described = {"recipe": recipe, "model": model and model.id}
        runs.note_settings(db, run, 0, zero_us, described, cell.capture)
        jobs.switch(db, ANNA, job, zero_us)
        jobs.switch(db, ANNA, None, zero_us + seconds * 10**6)
        if model:
            recipes.configure(db, {recipe: recipes.Choice(model=model.id)})
    if model:
        models.add(folder, model, model_file)
    messages = []
    for seq in range(len(pixels)):
        lit = cell.truth(seq).laser_on
        score = scores[seq] if lit and model else None
        defect = None if score is None else score >= model.info.threshold
        verdict = {True: "defect", False: "ok", None: "unknown" if lit else "idle"}[defect]
        messages.append(
            FrameMessage(
                1, run, seq, zero_us + seq * 10**6 // FPS, verdict, defect, score, None,
                model and model.id, 0, None, Pool("mm", 2 + seq % 2, 3, 5, 0, 0) if lit else None,
                Context(False, **cell.context(seq) | {"job": job}),
            )
        )  # fmt: skip
    verdict_log = VerdictLog(folder, run)
    for start in range(0, len(messages), 5 * FPS):
        segment = messages[start : start + 5 * FPS]
        verdict_log.add(segment, list(map(msgspec.json.encode, segment)))
        verdict_log.write()
    with folder.writing() as db:
        for message, frame in zip(messages, pixels, strict=True):
            if reason := ("random", "trace", "random", None)[message.seq % 4]:
                frames.add(db, message, reason, frames.Packed.of(frame))
    return Recorded(folder, run, job, cell, messages)
