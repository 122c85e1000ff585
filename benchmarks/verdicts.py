"""Verdicts and alarms on real recordings, through the commands and beside two peers.

python -m benchmarks.verdicts DATA [--only wall|good-wall|welds|wire|start-stop|simulated ...]

All settings are the defaults. These recordings served to develop meltwatch, so the figures are
development figures. The simulated rows test the alarm logic, and support no accuracy claim.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import alarms
from benchmarks.verdict_cases import (
    ARC_FPS,
    DED_FPS,
    WIRE_FPS,
    Commands,
    Wall,
    dimmed,
    recording,
    shifted,
    steady_welds,
)
from benchmarks.verdict_peers import kernel_svm, subspace_novelty
from tests.rig.mosquitto import Mosquitto


def row(case, ours, peer=""):
    print(f"| {case} | {ours} | {peer} |", flush=True)


def _alarms(kinds):
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())) or "no alarm"


def _ranking(wall, score):
    later = wall.layer > 1
    figures = (average_precision_score(wall.porous[at], score[at]) for at in (slice(None), later))
    return "{:.3f}; without layer 1 {:.3f}".format(*figures)


def _flags(wall, flagged):
    false, caught = flagged[~wall.porous].mean(), flagged[wall.porous].sum()
    return f"{false:.1%} false flags, {caught} of {wall.porous.sum()} pores"


def wall_with_defects(commands, root):
    """Five folds of whole layers; each fold's model replays its layers in three ways."""
    wall = Wall(root)
    ways = {
        "as they are": wall.frames,
        "shifted 5% right": shifted(wall.frames, 0.05),
        "shifted 5% left and down": shifted(wall.frames, -0.05, 0.05),
        "scaled by 0.85": dimmed(wall.frames, 0.85),
    }
    score, peer = ({way: np.zeros(len(wall.frames)) for way in ways} for _ in range(2))
    flagged, alarmed = ({way: np.zeros(len(wall.frames), bool) for way in ways} for _ in range(2))
    kinds, learners, false = {way: Counter() for way in ways}, Counter(), 0
    for fold in range(5):
        held = wall.fold == fold
        model, printed = commands.train_on(wall, ~held)
        learners[f"{printed['settings']['model']}"] += 1
        script = kernel_svm(wall.frames[~held], wall.porous[~held])
        for way, frames in ways.items():
            heard = commands.replay(model, frames[held], DED_FPS)
            score[way][held] = [each["score"] or 0 for each in heard.frames]
            flagged[way][held] = heard.verdicts == "defect"
            alarmed[way][held] = heard.alarmed("defect", "novelty")
            peer[way][held] = script(frames[held])
            kinds[way] += heard.kinds
            if way == "as they are":
                spans = (slice(each["first_seq"], each["last_seq"] + 1) for each in heard.alarms)
                false += sum(not wall.porous[held][span].any() for span in spans)
    plain = "as they are"
    case = f"DED, average precision ({_alarms(learners)})"
    row(case, _ranking(wall, score[plain]), _ranking(wall, peer[plain]))
    for way in ways:
        ours = f"{_flags(wall, flagged[way])}; {_alarms(kinds[way])}"
        row(f"DED frames {way}", ours, _flags(wall, peer[way] > 0))
    single = wall.porous & (wall.layer > 1)
    caught = f"{alarmed[plain][single].sum()} of {single.sum()}; {false} alarms hold no pore"
    row("DED, pores after layer 1 that raise an alarm", caught)


def wall_of_good_frames(commands, root):
    wall = Wall(root)
    score, novelty, peer, flagged = np.zeros((4, len(wall.frames)))
    for fold in range(5):
        held = wall.fold == fold
        model, _ = commands.train_on(wall, ~held & ~wall.porous)
        heard = commands.replay(model, wall.frames[held], DED_FPS)
        score[held] = [each["score"] or 0 for each in heard.frames]
        novelty[held] = [each.get("novelty", 0) for each in heard.frames]
        flagged[held] = heard.verdicts == "defect"
        peer[held] = subspace_novelty(wall.frames[~held & ~wall.porous])(wall.frames[held])
    row("DED from good frames only, average precision", _ranking(wall, score), _ranking(wall, peer))
    row("The same, by `novelty`, whose scale the folds share", _ranking(wall, novelty))
    row("The same, at the threshold", _flags(wall, flagged > 0), _flags(wall, peer > 0))


def welds(commands, root):
    verdicts, peer, kinds = [], [], Counter()
    for first, second in steady_welds(root):
        heard = commands.replay(commands.teach(first, ARC_FPS)[0], second, ARC_FPS)
        verdicts += heard.verdicts.tolist()
        kinds += heard.kinds
        peer += (subspace_novelty(first)(second) > 0).tolist()
    flagged, ok = (np.mean(np.array(verdicts) == each) for each in ("defect", "ok"))
    row(
        f"Five steady arc welds, second halves ({len(verdicts) / ARC_FPS / 60:.1f} minutes)",
        f"{flagged:.2%} flagged, {ok:.2%} ok; {_alarms(kinds)}",
        f"{np.mean(peer):.2%} flagged",
    )


def wire(commands, root):
    first, second = np.array_split(recording(root / "wire-arc-video/compressed_0mm.mp4"), 2)
    (model, printed), script = commands.teach(first, WIRE_FPS), subspace_novelty(first)
    ways = {
        f"second half ({printed['false_alarm_rate']:.1%} promised)": lambda: second,
        "10% dimmer": lambda: dimmed(second, 0.9),
        "shifted 2.5% right and down": lambda: shifted(second, 0.025, 0.025),
        "shifted 2.5% left and up": lambda: shifted(second, -0.025, -0.025),
        "with drops": lambda: recording(root / "wire-arc-video/compressed_2mm.mp4"),
    }
    for way, make in ways.items():
        heard = commands.replay(model, frames := make(), WIRE_FPS)
        ours = f"{heard.share('ok'):.1%} ok, {heard.share('defect'):.1%} flagged"
        peer = f"{np.mean(script(frames) > 0):.1%} flagged"
        row(f"Wire-arc clip, {way}", f"{ours}; {_alarms(heard.kinds)}", peer)


def start_stop(commands, root):
    frames = recording(root / "arc-start-stop/weld.avi")
    heard, out = commands.replay(commands.teach(frames, 31)[0], frames, 31), slice(512, 580)
    ours = (
        f"{np.sum(heard.verdicts[out] == 'ok')} of 68 ok ({heard.share('ok', slice(176, 510)):.1%}"
    )
    peer = np.sum(subspace_novelty(frames)(frames[out]) <= 0)
    row(
        "`arc-start-stop` taught on itself, frames 512 to 579",
        f"{ours} while it burns); {_alarms(heard.kinds)}",
        f"{peer} of 68 ok",
    )


def simulated(commands, root):
    with tempfile.TemporaryDirectory() as scratch:
        model = alarms.train_model("auto", Path(scratch))
        for case, fps, minutes, episode_s, seed in (
            ("Simulated, 6 frames/s", 6, 600, None, 1003),
            ("Simulated, 200 frames/s", 200, 60, None, 1000),
            ("Simulated, 0.1 s episodes at 2,000 frames/s", 2000, 25, 0.1, 1001),
        ):
            row(case, alarms.measure(model, fps, minutes, episode_s, seed))


CASES = {
    "wall": wall_with_defects,
    "good-wall": wall_of_good_frames,
    "welds": welds,
    "wire": wire,
    "start-stop": start_stop,
    "simulated": simulated,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print("| Case | meltwatch | Peer |\n|---|---|---|")
    # A subscriber in Python is slower than a replay, so the broker must hold what waits for it.
    lines = "allow_anonymous true", "max_queued_messages 0"
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder), *lines) as broker:
        commands = Commands(folder, broker.url)
        for name in arguments.only:
            CASES[name](commands, arguments.data)
