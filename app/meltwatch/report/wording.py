"""Times, numbers and places as people read them. Times are in this machine's zone."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meltwatch_stream.review.acceptance import Assessment, RuleCheck
    from meltwatch_stream.store.queries.coverage import Coverage


def local(t_us: int) -> datetime:
    return datetime.fromtimestamp(t_us / 1e6, UTC).astimezone()


def moment(t_us: int) -> str:
    return f"{local(t_us):%Y-%m-%d %H:%M:%S}"


def clock(t_us: int) -> str:
    """The time of day, with the date unless that is today's."""
    when = local(t_us)
    return f"{when:%H:%M:%S}" if when.date() == datetime.now().date() else moment(t_us)


def duration(span_us: float) -> str:
    seconds = span_us / 1e6
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def unmonitored(coverage: "Coverage") -> str:
    timed = [duration(coverage.unmonitored_us)] if coverage.unmonitored_us else []
    start = ["its start"] if coverage.start_unseen else []
    return " and ".join(start + timed) or ("unknown" if coverage.outages else "none")


def reason(check: "RuleCheck", assessment: "Assessment") -> str:
    """What an acceptance rule found."""
    count, coverage = check.breaches, assessment.coverage
    match check.rule:
        case "low_coverage":
            share = percent(coverage.share)
            judged = f"its start went unseen, and {share} of the rest"
            judged = judged if coverage.start_unseen else f"{share} of the job"
            return f"{judged} was judged; the rule asks for {assessment.min_coverage * 100:g}%"
        case "open_alarm":
            return f"alarms active or unacknowledged: {count or 'none'}"
        case "defect_alarm":
            return f"defect alarms not labelled ok: {count or 'none'}"
        case "out_of_band":
            return f"alarms for a measure outside its band: {count or 'none'}"
    return f"defects found by inspection or labelled by a person: {count or 'none'}"


def css_text(text: str) -> str:
    """For a quoted string in a style sheet."""
    return "".join(each if each.isalnum() else f"\\{ord(each):06x}" for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never rounds a little to none, or nearly all to all."""
    if 0 < share < 0.0001:
        return "< 0.01%"
    if 0.9999 < share < 1:
        return "> 99.99%"
    decimals = 0 if share in (0, 1) else 1 if 0.01 <= share <= 0.99 else 2
    return f"{share:.{decimals}%}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def place(where: object) -> str:
    """The layer, track and position of anything that has some; a stale position is left out."""
    parts = [
        f"{name} {value}"
        for name in ("layer", "track")
        if (value := getattr(where, name, None)) is not None
    ]
    position = [
        f"{name} {value:.1f}"
        for name in "xy"
        if (value := getattr(where, f"{name}_mm", None)) is not None
    ]
    if position and not getattr(where, "stale", False):
        parts.append(", ".join(position) + " mm")
    return ", ".join(parts) or "place unknown"
