"""What the analysis of a recording leaves in the data folder."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct, json

from meltwatch_stream.messages import Context
from meltwatch_stream.store import recordings
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.frames import Packed

PICTURE_SIDE = 280
JudgedBy: TypeAlias = Literal["itself", "reference", "model"]


class RecordingFinding(Struct, frozen=True, kw_only=True):
    """An odd stretch. Frames count from 0, and both ends belong to it."""

    kind: str
    first_frame: int
    last_frame: int
    peak_frame: int
    start_s: float
    end_s: float
    strength: float
    """How far it lies from the usual frames, in units of their own spread."""
    peak_score: float | None
    reason: str
    context: Context | None
    alarm: str = ""
    """The id by which it can be labelled."""
    peer: str | None = None
    """Instead, for a recording that is odd throughout, the run of one that is not."""

    @property
    def frames(self) -> str:
        first, last = self.first_frame, self.last_frame
        return f"frame {first}" if first == last else f"frames {first} to {last}"


class RecordingResult(Struct, frozen=True, kw_only=True):
    recording: str
    job: str
    run: str
    judged_by: JudgedBy
    model: str | None
    frames: int
    verdicts: dict[str, int]
    """With `lost` for the frames that could not be read."""
    size: str
    fps: float | None
    started_us: int
    last_s: float
    duration_s: float
    pauses_s: list[tuple[float, float]]
    tables: list[str]
    usual: dict[str, float]
    """The pool's usual measures."""
    unrest: float
    """How much the picture usually varies, as a share of its contrast; 0 if that is unknown."""
    usual_frame: int | None
    oddest_frame: int | None
    """Both are kept frames."""
    reference_picture: Packed | None = None
    strengths: list[float | None]
    """The timeline: the highest strength in each equal share of the time; None without a pool."""
    findings: list[RecordingFinding]
    """The strongest first."""
    problem: str | None
    """Why some or all frames could not be read or judged."""


def stored_results(db: Db) -> list[RecordingResult]:
    return [json.decode(text, type=RecordingResult) for text in recordings.results(db)]


def ranked(results: Iterable[RecordingResult]) -> list[tuple[RecordingResult, RecordingFinding]]:
    """The findings of all recordings, the strongest first."""
    pairs = [(result, finding) for result in results for finding in result.findings]
    return sorted(pairs, key=lambda pair: -pair[1].strength)
