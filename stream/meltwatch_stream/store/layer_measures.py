"""Each measure's count, mean, spread and range in each layer of a job."""

import math
from collections.abc import Iterable

from msgspec import Struct

from meltwatch_stream.measures import Series, in_order
from meltwatch_stream.store.folder import Db


class LayerMeasure(Struct, frozen=True):
    layer: int | None
    unit: str
    frames: int
    mean: float
    sd: float
    lowest: float | None
    """None, like `highest`, for frames stored in format 1."""
    highest: float | None


def add(db: Db, job: str | None, layer: int | None, series: Iterable[Series]) -> None:
    db.executemany(
        """INSERT INTO layer_measures
               (job, layer, name, unit, frames, total, square_total, lowest, highest)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               frames = frames + excluded.frames, total = total + excluded.total,
               square_total = square_total + excluded.square_total,
               lowest = min(lowest, excluded.lowest), highest = max(highest, excluded.highest)""",
        [
            (job, layer, name, unit, len(each), each.sum(), each @ each, each.min(), each.max())
            for name, unit, each in series
        ],
    )


def of_job(db: Db, job: str) -> dict[str, list[LayerMeasure]]:
    """For each measure that the job has, its layers in order.

    Where a unit changed during the job, each layer is given in the unit of most of its frames.
    """
    found: dict[str, list[LayerMeasure]] = {}
    query = """SELECT name, layer, unit, max(frames), total, square_total, lowest, highest
               FROM layer_measures WHERE job = ? GROUP BY name, layer ORDER BY layer"""
    for name, layer, unit, frames, total, squares, lowest, highest in db.execute(query, (job,)):
        mean = total / frames
        sd = math.sqrt(max(0, squares / frames - mean**2))
        row = LayerMeasure(layer, unit, frames, mean, sd, lowest, highest)
        found.setdefault(name, []).append(row)
    return {name: found[name] for name in sorted(found, key=in_order)}
