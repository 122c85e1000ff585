"""What the data folder knows about one job."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from meltwatch.report import charts
from meltwatch.report.measure_map import MeasureMap, measure_map
from meltwatch.report.trends import LayerTrend, TrendChart, trend_chart, trends_of
from meltwatch_stream.measures import POOL_MEASURES, SIGNAL, title_of
from meltwatch_stream.messages import Alarm
from meltwatch_stream.review.acceptance import BAND_KINDS, DEFECT_KINDS, assess
from meltwatch_stream.store import job_totals, jobs, log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.queries import coverage, history, places

CLIPPED = DEFECT_KINDS + BAND_KINDS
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
    reference_name: str | None = None
    """The job to compare with; by default its recipe's last one that was labelled good."""

    def __post_init__(self) -> None:
        self.assessment = assess(self.db, self.name, self.monitored)
        self.job, self.coverage = self.assessment.job, self.assessment.coverage
        self.layers = coverage.layers(self.db, self.name)
        self.judged, self.lit = self.coverage.judged, self.coverage.lit
        self.lost = self.lit - self.judged - self.job.unknown
        """Frames lost outside the gaps."""
        self._extent = cache(partial(places.extent, self.db, self.name))

    @cached_property
    def alarms(self) -> list[tuple[int, Alarm]]:
        """Numbered from 1, the oldest first."""
        return list(enumerate(reversed(job_totals.list_alarms(self.db, -1, self.name)), 1))

    @cached_property
    def alarm_numbers(self) -> dict[str, int]:
        return {alarm.id: number for number, alarm in self.alarms}

    @cached_property
    def confirmed(self) -> dict[str | None, list[int]]:
        """For an alarm's id, the numbers of the findings that it caught."""
        numbers: dict[str | None, list[int]] = {}
        for number, finding in enumerate(self.assessment.findings, 1):
            numbers.setdefault(finding.alarm, []).append(number)
        return numbers

    @cached_property
    def reference(self) -> str | None:
        if self.reference_name is not None:
            return job_totals.job(self.db, self.reference_name).name
        recipe = self.settings[-1].values.get("recipe") if self.settings else None
        return history.reference_job(self.db, recipe, self.name)

    @cached_property
    def trends(self) -> list[LayerTrend]:
        return trends_of(self.db, self.name, self.reference)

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
        findings = self.assessment.findings
        return charts.map_chart(spots, self.alarms, outages, findings) if spots else None

    @property
    def measures(self) -> dict[str, str]:
        """The titles of the job's pool measures and signals, by name."""
        names = [each.name for each in self.trends]
        return {n: title_of(n) for n in names if n in POOL_MEASURES or n.startswith(SIGNAL)}

    def measure_map(self, chart: charts.MapChart | None, name: str | None) -> MeasureMap | None:
        if chart is None or name is None or name not in self.measures:
            return None
        return measure_map(self.db, chart, name)

    def trend_charts(self) -> list[TrendChart]:
        unseen = {each.layers[0][-1] for each in self.coverage.outages if each.layers[0]}
        return [chart for each in self.trends if (chart := trend_chart(each, unseen))]
