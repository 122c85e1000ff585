"""A finished study, and its three files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from meltwatch_models.errors import InputError
from meltwatch_models.output import whole_file
from meltwatch_stream.files.frame_sets import write_rows
from meltwatch_training.settings import TrainSettings
from meltwatch_training.settings_file import to_toml
from meltwatch_training.studies.charts import Chart
from meltwatch_training.studies.settings import StudySettings

Row: TypeAlias = dict[str, Any]

REPORT, FITS, RECOMMENDATION = "report.html", "fits.csv", "train.toml"


@dataclass(frozen=True)
class ReportSection:
    key: str
    title: str
    note: str
    rows: list[Row]
    charts: Sequence[Chart] = ()
    folded: bool = False
    """The table is long, so the page opens it only on request."""


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    data: str
    settings: StudySettings
    advice: list[str]
    recommendation: TrainSettings
    sections: list[ReportSection]
    """The first holds the evidence for the recommendation."""
    fits: list[Row]

    def summary(self) -> dict[str, Any]:
        """Everything but the charts and the single fits, fit for JSON."""
        return {
            "study": self.name,
            "data": self.data,
            "settings": self.settings.model_dump(mode="json"),
            "advice": self.advice,
            "recommendation": self.recommendation.model_dump(mode="json", exclude_unset=True),
            "tables": {section.key: section.rows for section in self.sections},
        }

    def save(self, out: Path) -> None:
        """Write the report, the table of fits and the recommendation into the folder `out`."""
        from meltwatch_training.card.page import template

        toml = f"# From `meltwatch study {self.name}`, for `meltwatch train --settings`.\n"
        toml += to_toml(self.recommendation)
        page = template("report.html", __package__).render(study=self, toml=toml, shown=shown)
        with (
            whole_file(out / REPORT) as report,
            whole_file(out / RECOMMENDATION) as recommendation,
            whole_file(out / FITS) as fits,
            fits.open("w", encoding="utf-8", newline="") as file,
        ):
            report.write_text(page, encoding="utf-8")
            recommendation.write_text(toml, encoding="utf-8")
            write_rows(file, self.fits)


def output_folder(out: Path | str) -> Path:
    """Refuse a place that cannot be written, before any long work."""
    try:
        (Path(out) / "fits").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write into {out}: {error.strerror}; name a folder") from error
    return Path(out)


def shown(value: object) -> str:
    """A table's cell."""
    if isinstance(value, float):
        return f"{value:.0e}" if 1e-300 < abs(value) < 5e-4 else f"{value:.3f}"
    return "" if value is None else str(value)
