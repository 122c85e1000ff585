"""What the data folder knows about one job."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from meltwatch.report import charts
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store import job_totals, jobs, log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.queries import coverage, history, places

CLIPPED = ("defect", "novelty", "width", "length", "area", "pool", "signal")
"""The kinds of alarm whose frames the recorder keeps."""


class Noted(NamedTuple):
    """An alarm, and what people have made of it."""

    alarm: Alarm
    label: str | None
    has_frames: bool

    @classmethod
    def of(cls, db: Db, alarm: Alarm) -> "Noted":
        has_frames = alarm.kind in CLIPPED
        span = alarm.run, alarm.first_seq, alarm.last_seq
        label = history.label_within(db, *span) if has_frames else None
        return cls(alarm, label, has_frames)


class Share(NamedTuple):
    name: str
    share: float


@dataclass
class Build:
    """Each part is read on first use, so `db` must stay open. `InputError` for an unknown job."""

    db: Db
    name: str
    monitored: bool = False
    """Whether a monitor is running on the folder now."""

    def __post_init__(self) -> None:
        self.job = job_totals.job(self.db, self.name)
        self.layers = coverage.layers(self.db, self.name)
        self.coverage = coverage.coverage(self.db, self.name, self.monitored)
        self.judged, self.lit = self.coverage.judged, self.coverage.lit
        self.lost = self.lit - self.judged - self.job.unknown
        """Frames lost outside the gaps."""
        self._extent = cache(partial(places.extent, self.db, self.name))

    @cached_property
    def alarms(self) -> list[tuple[int, Alarm]]:
        """Numbered from 1, the oldest first."""
        return list(enumerate(reversed(job_totals.list_alarms(self.db, -1, self.name)), 1))

    @cached_property
    def unjudged(self) -> list[coverage.Unjudged]:
        return coverage.unjudged(self.db, self.name)

    @cached_property
    def periods(self) -> list[jobs.OpenPeriod]:
        return jobs.open_periods(self.db, self.name)

    @cached_property
    def settings(self) -> list[history.Used]:
        return history.settings_in(self.db, self.name)

    @cached_property
    def changes(self) -> list[log.LogEntry]:
        return history.changes_to(self.db, self.name, self.settings)

    @property
    def is_simulated(self) -> bool:
        return any(history.is_simulated(self.db, each.run) for each in self.settings)

    @property
    def shares(self) -> list[Share]:
        """How the job's time divides; the monitored part is split by its frames."""
        job, total = self.job, self.lit + self.job.idle
        down = self.coverage.unmonitored_us / max(self.coverage.open_us, 1)
        frames = {"judged": self.judged, "idle": job.idle, "unknown": job.unknown}
        frames["lost"] = self.lost
        shares = [Share(name, (1 - down) * n / max(total, 1)) for name, n in frames.items()]
        return [*shares, Share("unmonitored", down)]

    def noted(self, alarm: Alarm) -> Noted:
        return Noted.of(self.db, alarm)

    def map_chart(
        self, view: places.View | None = None, layer: int | None = None
    ) -> charts.MapChart | None:
        within, outages = self._extent(layer), self.coverage.outages
        if layer is None and (unseen := [each.layers[0] for each in outages if each.layers[0]]):
            lowest, highest = min(each[0] for each in unseen), max(each[-1] for each in unseen)
            within = within | {"level": (lowest, highest)}
        spots = places.defect_map(self.db, self.name, within, view, layer)
        return charts.map_chart(spots, self.alarms, outages) if spots else None

    def width_chart(self) -> charts.WidthChart | None:
        return charts.width_chart(self.layers)
