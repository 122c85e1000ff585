"""Every setting, with its bounds, its default and a line of help."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr

from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.inputs.settings import MAX_INPUTS, InputSettings, within_signal_limit
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.simulator.settings import SimSettings

DEFAULT_RECIPE = "default"
CONSOLE_PORT = 8750


def _topic_levels(text: str) -> str:
    if not text.isprintable() or set(text) & set("+#") or text[0] in "$/" or text[-1] == "/":
        raise ValueError("may not hold + or #, start with $ or /, or end with /, as MQTT uses them")
    return text


def _source(text: str) -> str:
    if not text.strip():
        raise ValueError("name genicam, sim, a folder of frames, a video or a recording")
    kind, colon, serial = text.partition(":")
    return f"genicam{colon}{serial}" if kind.lower() == "genicam" else text


def _cell_name(name: str) -> str:
    if set(name) & set('/+#\\:*?"<>|') or name != name.strip(". ") or not name.isprintable():
        raise ValueError(
            'may not hold any of / + # \\ : * ? " < > |, or start or end with a dot or space, '
            "since it becomes a topic level and a folder name"
        )
    return name


def _ascending(band: tuple[float, float]) -> tuple[float, float]:
    if band[0] >= band[1]:
        raise ValueError("must be [lowest, highest]")
    return band


def _rising(points: list[list[float]]) -> list[list[float]]:
    if any(low[0] >= high[0] or low[1] >= high[1] for low, high in pairwise(points)):
        raise ValueError("pixel values and temperatures must both rise from point to point")
    return points


Point: TypeAlias = Annotated[list[float], Field(min_length=2, max_length=2)]
Points: TypeAlias = Annotated[list[Point], Field(min_length=2), AfterValidator(_rising)]
Pixel: TypeAlias = Annotated[
    list[Annotated[float, Field(ge=-1e5, le=1e5)]], Field(min_length=2, max_length=2)
]
Polygon: TypeAlias = Annotated[list[Pixel], Field(min_length=3, max_length=200)]
Band: TypeAlias = Annotated[tuple[float, float], AfterValidator(_ascending)]
BrokerUrl: TypeAlias = Annotated[str, AfterValidator(lambda url: str(BrokerAddress.parse(url)))]
Outcome: TypeAlias = Literal["pass", "review", "fail"]
Threshold: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class MqttSettings(Section):
    """How to talk to the broker."""

    prefix: Annotated[str, AfterValidator(_topic_levels)] = Field(
        "meltwatch", min_length=1, max_length=200, description="Topics are PREFIX/CELL/NAME."
    )
    username: str | None = Field(None, description="The broker account.", examples=["cell1"])
    password: SecretStr | None = Field(
        None, description="Only from the environment: MELTWATCH_MQTT__PASSWORD."
    )
    password_file: Path | None = Field(
        None, description="A file that holds the password.", examples=["mqtt-password.txt"]
    )
    ca_file: Path | None = Field(
        None,
        description="Verifies an mqtts:// broker, in place of the system's authorities.",
        examples=["ca.pem"],
    )
    cert_file: Path | None = Field(
        None, description="A client certificate, in PEM.", examples=["cell1.pem"]
    )
    key_file: Path | None = Field(
        None, description="Its private key, if in a file of its own.", examples=["cell1.key"]
    )
    frame_qos: int = Field(0, ge=0, le=1, description="QoS of `frame` messages; 1 is far slower.")
    commands: bool = Field(False, description="Obey the `command` topic.")


class LaserSettings(Section):
    """How the monitor tells that the laser is on."""

    always_on: bool = Field(False, description="Judge every frame; none is idle.")
    on_level: float | None = Field(
        None,
        gt=0,
        description="The peak pixel value of a lit pool, at least. Default: from the model.",
        examples=[900],
    )
    max_idle_s: float = Field(
        120, gt=0, description="An open job that shows no pool for this long is a fault."
    )
    context_stale_s: float = Field(
        2, gt=0, description="A position, signal or other reading holds for this long."
    )


class PoolSettings(Section):
    """Measuring the pool. A measure outside its band, in mm given a scale, raises an alarm."""

    mm_per_px: float | None = Field(
        None, gt=0, description="The size of a camera pixel on the part.", examples=[0.05]
    )
    level: float | None = Field(
        None,
        description="The pixel value at the pool's edge. Default: half-way up to the peak.",
        examples=[1636],
    )
    mask: Polygon | None = Field(
        None,
        description="Only what lies inside this polygon of pixels, [[x, y], ...], is measured.",
        examples=[[[40, 20], [170, 20], [170, 140], [40, 140]]],
    )
    melting_c: float | None = Field(
        None, description="The melting point in °C, for the molten size.", examples=[1636]
    )
    temperature: Literal["celsius", "kelvin"] | Points | None = Field(
        None,
        description="What pixel values are: celsius, kelvin, or points [[value, °C], ...].",
        examples=[[[0, 600], [4095, 2400]]],
    )
    width: Band | None = Field(None, description="A band.", examples=[[1.8, 2.6]])
    length: Band | None = Field(None, description="A band.", examples=[[2.5, 4]])
    area: Band | None = Field(None, description="A band.", examples=[[3.5, 8]])
    peak: Band | None = Field(None, description="A band.", examples=[[1750, 2100]])
    mean: Band | None = Field(None, description="A band.", examples=[[1600, 1900]])
    melt_width: Band | None = Field(None, description="A band.", examples=[[1.6, 2.4]])
    melt_length: Band | None = Field(None, description="A band.", examples=[[2.2, 3.8]])
    gradient: Band | None = Field(None, description="A band.", examples=[[100, 400]])
    cooling_rate: Band | None = Field(None, description="A band.", examples=[[1000, 5000]])
    saturated: Band | None = Field(None, description="A band.", examples=[[0, 0.05]])
    spatter: Band | None = Field(None, description="A band.", examples=[[0, 4]])
    hold_s: float = Field(0.3, gt=0, le=60, description="The time outside a band before an alarm.")


class AlarmSettings(Section):
    """When flagged frames become an alarm."""

    false_alarms_per_hour: float | None = Field(
        None,
        gt=0,
        description=(
            "A firm budget per laser-on hour. "
            "Default: 1, but a frame like the labelled defects always alarms."
        ),
        examples=[1],
    )
    shortest_defect_s: float = Field(
        0.1, gt=0, le=60, description="The shortest episode that should raise an alarm."
    )
    clear_s: float = Field(1, gt=0, le=3600, description="An alarm clears after this long a calm.")
    drift_window_s: float = Field(
        30, ge=1, le=3600, description="The laser-on time over which drift is measured."
    )


class RecordingSettings(Section):
    """What is kept in the data folder."""

    mode: Literal["chosen", "all", "verdicts"] = Field(
        "chosen", description="Whose pixels are kept: chosen frames', all, or none (verdicts)."
    )
    quota_gb: float = Field(
        100, gt=0, description="Past this size of the database, old pixels are thinned and removed."
    )
    keep_days: float = Field(
        14, gt=0, le=36500, description="How long evidence should last. Less raises an alarm."
    )
    max_mb_per_s: float = Field(
        30, gt=0, description="The most raw pixels written per second, unless the mode is all."
    )
    window_mb: float = Field(
        256,
        ge=1,
        le=10**6,
        description="Memory for recent frames, which a correction can still reach.",
    )
    clip_margin_s: float = Field(0.25, ge=0, le=60, description="Kept before and after an alarm.")
    clip_max_s: float = Field(2, gt=0, description="How much of a long episode its clip covers.")
    trace_mm: float = Field(
        0.5, gt=0, description="A frame is kept for each such step of the path."
    )
    trace_s: float = Field(0.25, gt=0, description="And this often, with or without positions.")
    sample_s: float = Field(2, gt=0, description="The mean laser-on time between random samples.")

    @property
    def quota_bytes(self) -> int:
        return int(self.quota_gb * 1e9)


class MetricsSettings(Section):
    """Where /metrics and /health are served."""

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="Default: 9464, or a free port if that is taken.",
        examples=[9464],
    )


class ConsoleSettings(Section):
    """Where the operator console is served, and who may use it."""

    host: str = Field(
        "127.0.0.1", min_length=1, description="The address. Beyond loopback, set a password."
    )
    port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description=f"Default: {CONSOLE_PORT}, or a free port if that is taken.",
        examples=[CONSOLE_PORT],
    )
    password: SecretStr | None = Field(
        None, description="Only from the environment: MELTWATCH_CONSOLE__PASSWORD."
    )
    password_file: Path | None = Field(
        None, description="A file that holds the password.", examples=["console-password.txt"]
    )
    names: tuple[str, ...] = Field(
        (),
        description="The host names by which browsers reach it, besides this machine's own.",
        examples=[["cell1.plant.example"]],
    )
    cert_file: Path | None = Field(
        None, description="A certificate in PEM, to serve HTTPS.", examples=["console.pem"]
    )
    key_file: Path | None = Field(
        None, description="Its private key, if in a file of its own.", examples=["console.key"]
    )


class OpcUaSettings(Section):
    """The server that `meltwatch opcua` runs."""

    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(4840, ge=1, le=65535, description="Each cell on a machine needs its own.")
    access: Literal["certificates", "open-read", "open-write"] = Field(
        "certificates",
        description=(
            "certificates: only trusted clients, encrypted. open-read and open-write: "
            "anyone who reaches the port, unencrypted."
        ),
    )
    certificates: Path | None = Field(
        None,
        description="The folder of certificates. Default: the data folder's name plus -opcua.",
        examples=["opcua"],
    )
    hold_s: float = Field(
        0.25, gt=0, le=60, description="How long a defect stays shown; over the PLC's polling time."
    )


class AcceptanceSettings(Section):
    """What a job's report makes of each rule that is broken: pass, review or fail."""

    min_coverage: float = Field(
        0.99, ge=0, le=1, description="The least share of a job that must have been judged."
    )
    low_coverage: Outcome = Field("review", description="Less than that was judged.")
    open_alarm: Outcome = Field("review", description="An alarm is active or unacknowledged.")
    defect_alarm: Outcome = Field(
        "review", description="A defect or novelty alarm has not been labelled ok."
    )
    out_of_band: Outcome = Field("review", description="A measure or signal left its band.")
    confirmed_defect: Outcome = Field(
        "fail", description="An inspection found a defect, or a person labelled one."
    )


class RecipeSettings(Section):
    """A named set-up. Its camera and pool settings lie over the cell's own."""

    model: Path | None = Field(None, description="The model file.", examples=["model.onnx"])
    threshold: Threshold | None = Field(
        None, description="Flag scores from here up. Default: the model's own.", examples=[0.5]
    )
    camera: CameraSettings = CameraSettings()
    pool: PoolSettings = PoolSettings()
    acceptance: AcceptanceSettings = AcceptanceSettings()
    signal_bands: dict[str, Band] = Field(
        {}, description="Bands for signals, by name.", examples=[{"photodiode": [0.4, 0.9]}]
    )


class Settings(RecipeSettings):
    """One cell. Its own model, threshold, camera and pool make the recipe `default`."""

    cell: Annotated[str, AfterValidator(_cell_name)] = Field(
        "cell1", min_length=1, max_length=64, description="The cell's name, used in topics."
    )
    source: Annotated[str, AfterValidator(_source)] = Field(
        "genicam", description="genicam[:SERIAL], sim, a folder of frames, a video or a recording."
    )
    broker: BrokerUrl | None = Field(
        None,
        description="mqtt://HOST:PORT, or mqtts:// for TLS. Default: start one on loopback.",
        examples=["mqtt://127.0.0.1:1883"],
    )
    data_dir: Path | None = Field(
        None,
        description="The data folder. Default: meltwatch-data/CELL.",
        examples=["meltwatch-data/cell1"],
    )
    device: Literal["auto", "cpu", "cuda", "tensorrt"] = Field(
        "auto", description="auto, cpu, cuda or tensorrt; auto takes what measures faster."
    )
    recipe: str | None = Field(
        None,
        description="The recipe to start with, until the cell selects another.",
        examples=[DEFAULT_RECIPE],
    )
    fps: Annotated[float, Field(gt=0, le=1e6)] | Literal["max"] | None = Field(
        None,
        description="A replay's rate, or max. Default: real time for sim, else max.",
        examples=[200],
    )
    loop: int = Field(1, ge=1, description="How often a replay is played.")
    job: str | None = Field(
        None,
        pattern=r"\S",
        max_length=200,
        description="A job that starts and ends with the run.",
        examples=["wall-07"],
    )
    inputs: Annotated[tuple[InputSettings, ...], AfterValidator(within_signal_limit)] = Field(
        (), max_length=MAX_INPUTS, description="Equipment that speaks its own format."
    )
    mqtt: MqttSettings = MqttSettings()
    laser: LaserSettings = LaserSettings()
    alarms: AlarmSettings = AlarmSettings()
    recording: RecordingSettings = RecordingSettings()
    metrics: MetricsSettings = MetricsSettings()
    console: ConsoleSettings = ConsoleSettings()
    opcua: OpcUaSettings = OpcUaSettings()
    sim: SimSettings = SimSettings()
    recipes: dict[str, RecipeSettings] = {}

    @property
    def folder(self) -> Path:
        return self.data_dir or Path("meltwatch-data", self.cell)

    @property
    def is_camera(self) -> bool:
        return self.source.partition(":")[0] == "genicam"

    def all_recipes(self) -> dict[str, RecipeSettings]:
        """Every recipe, with the cell's own camera and pool settings filled in."""
        own = RecipeSettings(model=self.model, threshold=self.threshold)
        return {
            name: recipe.model_copy(
                update={
                    "camera": _overlay(self.camera, recipe.camera),
                    "pool": _overlay(self.pool, recipe.pool),
                    "acceptance": _overlay(self.acceptance, recipe.acceptance),
                    "signal_bands": self.signal_bands | recipe.signal_bands,
                }
            )
            for name, recipe in ({DEFAULT_RECIPE: own} | self.recipes).items()
        }


def _overlay(under: BaseModel, over: BaseModel) -> BaseModel:
    changed = {name: getattr(over, name) for name in over.model_fields_set}
    for name, value in changed.items():
        if isinstance(value, dict):
            changed[name] = getattr(under, name) | value
    return under.model_copy(update=changed)
