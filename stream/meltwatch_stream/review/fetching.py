"""Fetching the pixels of labelled frames from the recordings that were analysed."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.sources.folders import digest_of, open_recording
from meltwatch_stream.sources.replay import cropped
from meltwatch_stream.store import frames, recordings, verdicts
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling.labels import Label
from meltwatch_stream.store.queries.history import settings_of
from meltwatch_stream.store.recordings import KnownRecording

MOST_PER_LABEL = 1000
MOST_BYTES_PER_LABEL = 200 * 10**6
"""A longer range is sampled evenly."""

log = logging.getLogger("meltwatch")


def fetch_frames(folder: DataFolder, labels: Iterable[Label]) -> None:
    """Keep the frames that are about to be labelled, as far as their files are still there."""
    for run, of_run in groupby(sorted(labels), lambda label: label.run):
        with folder.reading() as db:
            known = recordings.by_run(db, run)
        try:
            if known is not None:
                _fetch(folder, known, of_run)
        except (InputError, OSError) as error:
            log.warning(
                "no more frames of job %s can be fetched: %s. If the recording has moved, run "
                "`meltwatch analyze` on its new place",
                known and known.job,
                error,
            )


def _fetch(folder: DataFolder, known: KnownRecording, labels: Iterable[Label]) -> None:
    with closing(open_recording(Path(known.source))) as reader, closing(folder.connect()) as db:
        if digest_of(reader) != known.digest:
            raise InputError(f"{known.source} has changed since it was analysed")
        camera = CameraSettings.model_validate(settings_of(db, known.run, 0).get("camera", {}))
        kept, size_bytes = set(frames.seqs(db, known.run)), reader.frame(0).nbytes
        most = max(1, min(MOST_PER_LABEL, MOST_BYTES_PER_LABEL // size_bytes))
        for label in labels:
            packed = [
                (message, frames.Packed.of(cropped(reader.frame(message.seq), camera.region)))
                for message in _evenly(db, label, most)
                if message.seq not in kept
            ]
            with folder.writing() as writing:
                for message, pixels in packed:
                    frames.add(writing, message, "asked", pixels)


def _evenly(db: Db, label: Label, most: int) -> Iterator[FrameMessage]:
    step = 1 + (label.last_seq - label.first_seq) // most
    logged = verdicts.read(db, label.run, label.first_seq, label.last_seq)
    return (each for each in logged if each.seq % step == 0 and each.verdict != "idle")
