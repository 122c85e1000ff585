"""The MQTT payloads. The published JSON Schemas are made from these classes."""

from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from meltwatch_models.errors import ErrorCode

MAX_INBOUND_BYTES = 16_384
MAX_SIGNALS = 32
SILENT_S = 3.0
"""With no `status` for this long, the monitor is down."""
PART_FIELDS = ("part_number", "serial", "material", "operator")
LOSS_CAUSES = ("overrun", "dropped", "incomplete", "unreadable")

Verdict: TypeAlias = Literal["ok", "defect", "idle", "unknown"]
State: TypeAlias = Literal["starting", "monitoring", "idle", "fault", "offline"]
AlarmKind: TypeAlias = Literal[
    "defect", "novelty", "width", "length", "area", "pool", "signal", "drift", "optics",
    "camera", "picture", "model", "blind", "loss", "storage",
    "input", "sensor",
]  # fmt: skip
PoolProblem: TypeAlias = Literal["none", "border", "merged", "saturated"]
POOL_PROBLEMS: dict[PoolProblem, str] = {
    "none": "no pool reaches the level of its edge",
    "border": "the pool touches the picture's border or the mask",
    "merged": "the pool has merged with something else that is bright",
    "saturated": "the pool is saturated up to its edge",
}

Micros: TypeAlias = Annotated[int, Meta(ge=0, lt=2**53, description="Unix microseconds.")]
Seq: TypeAlias = Annotated[int, Meta(ge=0, lt=2**53)]
Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=200)]
Ordinal: TypeAlias = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Reading: TypeAlias = Annotated[float, Meta(ge=-1e9, le=1e9)]
PartText: TypeAlias = Annotated[str, Meta(max_length=200)] | Seq
Signals: TypeAlias = Annotated[dict[Name, Reading], Meta(max_length=MAX_SIGNALS)]


class Context(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the cell last said about the process, as of a frame's time."""

    stale: bool
    job: str | None = None
    layer: int | None = None
    track: int | None = None
    x_mm: float | None = None
    y_mm: float | None = None
    z_mm: float | None = None
    laser_on: bool | None = None
    power_w: float | None = None
    feed_mm_s: float | None = None
    standoff_mm: float | None = None
    signals: dict[str, float] | None = None


class Pool(Struct, frozen=True, omit_defaults=True, gc=False):
    """The pool's equivalent ellipse. The centre counts from the frame's top left corner.

    `peak` and `mean` are in °C if `celsius`, else in counts; where `saturated`, the share of the
    pool's pixels that clip, is above 0, they are lower bounds. The molten size is that at the
    melting point. `gradient` is in °C per `unit`, and `cooling_rate` in °C/s.
    """

    unit: Literal["mm", "px"]
    width: float
    length: float
    area: float
    x: float
    y: float
    peak: float | None = None
    mean: float | None = None
    saturated: float | None = None
    spatter: int | None = None
    celsius: bool = False
    melt_width: float | None = None
    melt_length: float | None = None
    gradient: float | None = None
    cooling_rate: float | None = None


class FrameMessage(Struct, frozen=True, omit_defaults=True, gc=False):
    """One frame's verdict. Only a fresh `ok` means good."""

    v: Literal[1]
    run: str
    seq: int
    t_us: Micros
    verdict: Verdict
    defect: bool | None
    score: float | None
    kind: str | None = msgspec.field(name="class")
    model: str | None
    settings: int
    novelty: float | None = None
    pool: Pool | None = None
    context: Context | None = None
    camera_id: int | None = None
    camera_t_us: int | None = None
    pool_problem: PoolProblem | None = None


class Alarm(Struct, frozen=True, kw_only=True):
    """One revision of an alarm. A revision may arrive twice; keep the highest for each `id`."""

    v: Literal[1] = 1
    id: str
    revision: int
    state: Literal["raised", "cleared", "acknowledged"]
    kind: AlarmKind
    run: str
    first_seq: int
    last_seq: int
    first_us: Micros
    last_us: Micros
    raised_us: Micros
    cleared_us: Micros | None = None
    acknowledged_us: Micros | None = None
    acknowledged_by: str | None = None
    peak_score: float | None = None
    defect_class: str | None = msgspec.field(name="class", default=None)
    model: str | None = None
    context: Context | None = None
    measure: str | None = None
    hint: str


class FrameCounts(Struct, frozen=True):
    """`seen` = `judged` + the sum of `lost`. `unpublished` of those judged missed the broker."""

    seen: int
    judged: int
    lost: dict[str, int]
    verdicts: dict[str, int]
    unpublished: int


class AlarmCounts(Struct, frozen=True):
    """`unacknowledged` lists the newest 20. `undelivered` revisions wait for the broker."""

    active: list[str]
    unacknowledged: list[str]
    unacknowledged_count: int
    undelivered: int
    active_kinds: list[AlarmKind] = []


class AlarmRule(Struct, frozen=True):
    """`flags` frames in a row at `plain_score` or above raise an alarm, within `window_s`.

    Weaker flags need more. High scores of good frames are taken to last for `burst_s`.
    """

    flags: int
    window_s: float
    false_alarms_per_hour: float
    plain_score: float = 0
    burst_s: float = 0


OpticsState: TypeAlias = Literal["steady", "corrected", "uncorrected", "uncorrectable"]


class Optics(Struct, frozen=True):
    """The view against the model's. Shifts are shares of the picture; the others are factors."""

    state: OpticsState
    shift_right: float
    shift_down: float
    brightness: float
    sharpness: float


class Recording(Struct, frozen=True):
    """Frames whose pixels were stored, and recordings given up, by what they were wanted for.

    `evicted` frames made room for them. The trace is unbroken for the last `horizon_days`; that
    is null while it has no gap at all.
    """

    kept: int
    dropped: dict[str, int]
    problem: str | None
    evicted: dict[str, int] = {}
    horizon_days: float | None = None


class InputReport(Struct, frozen=True):
    """One sender: the start of its last message, the `values` so far, and fields still without."""

    name: str
    messages: int
    rejected: int
    age_s: float | None
    sample: str
    values: dict[str, Any]
    unmatched: list[str]
    problem: str | None


class Status(Struct, frozen=True, kw_only=True):
    """The monitor's state, each second. One older than 3 s means that the monitor is down."""

    v: Literal[1] = 1
    t_us: Micros
    state: State
    run: str
    faults: list[str] = []
    model: str | None = None
    upcoming_model: str | None = None
    shadow_model: str | None = None
    device: str | None = None
    recipe: str | None = None
    threshold: float | None = None
    settings: int | None = None
    context: Context | None = None
    fps: float | None = None
    latency_ms: float | None = None
    drift: float | None = None
    optics: Optics | None = None
    frames: FrameCounts | None = None
    alarms: AlarmCounts | None = None
    alarm_rule: AlarmRule | None = None
    recording: Recording | None = None
    rejected: dict[str, int] = {}
    inputs: list[InputReport] = []


class ContextMessage(Struct, frozen=True, kw_only=True):
    """Process data from the cell. Absent fields keep their value; `job: null` ends the job."""

    v: Literal[1] = 1
    t_us: Annotated[float, Meta(description="Unix microseconds.")] | None = None
    repeat: Annotated[bool, Meta(description="Sent before, so its t_us may be old.")] = False
    job: Annotated[str, Meta(max_length=200)] | Ordinal | UnsetType | None = UNSET
    layer: Ordinal | UnsetType | None = UNSET
    track: Ordinal | UnsetType | None = UNSET
    x_mm: Reading | UnsetType | None = UNSET
    y_mm: Reading | UnsetType | None = UNSET
    z_mm: Reading | UnsetType | None = UNSET
    laser_on: bool | UnsetType | None = UNSET
    power_w: Reading | UnsetType | None = UNSET
    feed_mm_s: Reading | UnsetType | None = UNSET
    standoff_mm: Reading | UnsetType | None = UNSET
    signals: Signals | UnsetType | None = UNSET
    part_number: PartText | UnsetType | None = UNSET
    serial: PartText | UnsetType | None = UNSET
    material: PartText | UnsetType | None = UNSET
    operator: PartText | UnsetType | None = UNSET


class LabelMessage(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The truth about frames: `run` and `seq` or `first_seq` and `last_seq`, or an alarm `id`."""

    v: Literal[1] = 1
    label: Annotated[Name, Meta(description="ok, or a kind of defect.")]
    run: Name | None = None
    seq: Seq | None = None
    first_seq: Seq | None = None
    last_seq: Seq | None = None
    id: Name | None = None
    request: Annotated[Name | None, Meta(description="Becomes the reply's `id`.")] = None
    by: Name = "mqtt"


class Expect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the sender saw. If any of it has changed, the request is refused. Null is none."""

    job: Name | UnsetType | None = UNSET
    recipe: Name | UnsetType = UNSET
    model: Name | UnsetType | None = UNSET
    upcoming_model: Name | UnsetType | None = UNSET
    shadow_model: Name | UnsetType | None = UNSET
    earlier_model: Name | UnsetType | None = UNSET
    alarms: Annotated[list[Name], Meta(description="Newest unacknowledged.")] | UnsetType = UNSET


class _Command(Struct, frozen=True, kw_only=True, tag_field="command", forbid_unknown_fields=True):
    v: Literal[1] = 1
    id: Annotated[Name, Meta(description="The request's id. A repeat gets the first reply again.")]
    by: Name = "mqtt"
    expect: Expect | UnsetType = UNSET


class Acknowledge(_Command, frozen=True, kw_only=True, tag="acknowledge"):
    """Acknowledge one alarm by its id, or `all`."""

    alarm: Name


class SetThreshold(_Command, frozen=True, kw_only=True, tag="set_threshold"):
    """Set the selected recipe's threshold; null returns to the model's own."""

    threshold: Annotated[float, Meta(ge=0, le=1)] | None


class SelectRecipe(_Command, frozen=True, kw_only=True, tag="select_recipe"):
    """Switch to another recipe of the settings file."""

    recipe: Name


class Promote(_Command, frozen=True, kw_only=True, tag="promote"):
    """Make a registered model the selected recipe's own: between jobs, unless `now`."""

    model: Name
    now: bool = False


class RollBack(_Command, frozen=True, kw_only=True, tag="rollback"):
    """Return the selected recipe to its previous model."""


Command: TypeAlias = Acknowledge | SetThreshold | SelectRecipe | Promote | RollBack


Request: TypeAlias = Command | LabelMessage


class Reply(Struct, frozen=True, kw_only=True):
    """The answer to a command or a label."""

    v: Literal[1] = 1
    id: str | None
    ok: bool
    message: str
    code: ErrorCode | UnsetType = UNSET


PAYLOADS: dict[str, Any] = {
    "frame": FrameMessage,
    "alarm": Alarm,
    "status": Status,
    "context": ContextMessage,
    "label": LabelMessage,
    "command": Command,
    "reply": Reply,
}


DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    name: msgspec.json.Decoder(PAYLOADS[name]) for name in ("frame", "alarm", "status")
}


def json_schema(name: str) -> dict[str, Any]:
    """The JSON Schema of the topic `name`."""
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": f"meltwatch {name}", **msgspec.json.schema(PAYLOADS[name])}
