"""Times as people and spreadsheets spell them. A doubtful one is refused."""

import re
import warnings
from datetime import datetime, tzinfo

from dateutil import parser


def moment_us(cell: str, zone: tzinfo | None, during: tuple[int, int]) -> int:
    """A date and time. What the cell leaves open, such as 01/02/2027, `during` decides."""
    if not re.search(r"\d:\d\d:\d\d|\dT\d{6}", cell):
        raise ValueError("give the time to the second, such as 2027-01-31 14:05:30")
    text = re.sub(r"(:\d\d),(\d+)", r"\1.\2", cell)
    year_first = re.match(r"\d{4}", text)
    days = [datetime.fromtimestamp(t_us // 10**6, zone) for t_us in during]
    readings = set()
    for day_first in [False] if year_first else [False, True]:
        for day in days:  # for a time without a date
            midnight = datetime(day.year, day.month, day.day)
            read = _parse(text, midnight, day_first)
            for fold in (0, 1):  # the hour that comes twice when summer time ends
                aware = read if read.tzinfo else read.replace(tzinfo=zone, fold=fold)
                readings.add(round(aware.timestamp() * 10**6))
    nearest = min(readings, key=lambda t_us: max(during[0] - t_us, t_us - during[1]))
    if sum(during[0] <= t_us <= during[1] for t_us in readings) > 1:
        raise ValueError("it can be read in two ways; write it as 2027-01-31 14:05:30+01:00")
    return nearest


def _parse(text: str, default: datetime, day_first: bool) -> datetime:
    try:
        with warnings.catch_warnings(action="error"):  # dateutil only warns of an unknown zone
            return parser.parse(text, default=default, dayfirst=day_first)
    except (ValueError, OverflowError, Warning):
        raise ValueError("write it as 2027-01-31 14:05:30, with +01:00 or --time-zone") from None
