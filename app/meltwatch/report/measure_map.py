"""A job's map, coloured by the mean of a measure at each spot."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from meltwatch.report.charts import MapChart, spot_path
from meltwatch_stream.measures import title_of, unit_of
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.queries import history, places

_SHADES, _TAIL = 7, 0.02
_LEAST_SPAN = 0.05
"""Of the mean. A steady build should not look blotchy."""


class MeasureMap(NamedTuple):
    chart: MapChart
    title: str
    shades: list[tuple[str, str]]
    """Each shade's class, and the values that it stands for."""


def measure_map(db: Db, chart: MapChart, name: str) -> MeasureMap | None:
    """In the unit that the job ended with; stretches in another are left blank."""
    units = {}
    for used in history.settings_in(db, chart.map.job):
        pool = used.values.get("pool", {})
        size_unit = "mm" if pool.get("mm_per_px") else "px"
        units[used.run, used.number] = unit_of(name, size_unit, bool(pool.get("temperature")))
    unit = next(reversed(units.values()), "")
    others = [settings for settings, each in units.items() if each != unit]
    if not (means := places.spot_means(db, chart.map, name, others)):
        return None
    values = list(means.values())
    least, most = np.quantile(values, [_TAIL, 1 - _TAIL])
    middle = (least + most) / 2
    span = max(most - least, _LEAST_SPAN * abs(middle)) or 1
    edges = np.linspace(middle - span / 2, middle + span / 2, _SHADES + 1)[1:-1]
    paths: dict[str, list[str]] = defaultdict(list)
    wide, high = chart.plot.width / chart.map.across.bins, chart.plot.height / chart.map.up.bins
    for (column, row), shade in zip(means, edges.searchsorted(values), strict=True):
        paths[f"shade{shade}"].append(spot_path(chart.map, wide, high, column, row))
    drawn = {shade: "".join(each) for shade, each in paths.items()}
    drawn |= {"gap": chart.paths["gap"]} if "gap" in chart.paths else {}
    texts = [f"below {edges[0]:.4g}", *(f"from {edge:.4g}" for edge in edges)]
    return MeasureMap(
        chart._replace(paths=drawn),
        f"{title_of(name)} ({unit})" if unit else title_of(name),
        [(f"shade{number}", text) for number, text in enumerate(texts)],
    )
