"""Recordings that are odd throughout. Each looks usual to itself, but not beside the others."""

import statistics
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from meltwatch.analysis.findings import ODD_FROM
from meltwatch.analysis.results import RecordingFinding, RecordingResult
from meltwatch.analysis.usual import changed_by, listed

_RESTLESS = 2.0
_FEWEST_PEERS, _BEYOND_PEERS = 2, 1.25
_COMPARED = ("area", "width", "length")


def with_peer_findings(results: Sequence[RecordingResult]) -> list[RecordingResult]:
    """Peers are the recordings of one frame size that were each judged by itself."""
    compared = [each for each in results if _is_compared(each)]
    extended = []
    for result in results:
        peers = [each for each in compared if each.size == result.size and each is not result]
        if peers and _is_compared(result) and (oddities := list(_oddities(result, peers))):
            findings = [*result.findings, _throughout(result, peers, oddities)]
            result = replace(result, findings=sorted(findings, key=lambda each: -each.strength))
        extended.append(result)
    return extended


def _is_compared(result: RecordingResult) -> bool:
    return result.judged_by == "itself" and result.unrest > 0


def _oddities(
    result: RecordingResult, peers: Sequence[RecordingResult]
) -> Iterator[tuple[float, str]]:
    """How many times past its limit each is, and its words."""
    ratio = result.unrest / statistics.median(each.unrest for each in peers)
    if ratio >= _RESTLESS:
        yield ratio / _RESTLESS, f"the picture varies {ratio:.1f} times as much"
    changes, excess = [], 1.0
    for name, own in result.usual.items():
        theirs = [each.usual[name] for each in peers if each.usual.get(name, 0) > 0]
        if name in _COMPARED and len(theirs) >= _FEWEST_PEERS and own > 0:
            beyond = max(own / max(theirs), min(theirs) / own)
            # Peers that differ much among themselves have views of their own.
            if beyond >= max(_BEYOND_PEERS, max(theirs) / min(theirs)):
                changes.append(changed_by(name, own, statistics.median(theirs)))
                excess = max(excess, beyond / _BEYOND_PEERS)
    if changes:
        yield excess, f"the pool is {listed(changes)}"


def _throughout(
    result: RecordingResult, peers: Sequence[RecordingResult], oddities: list[tuple[float, str]]
) -> RecordingFinding:
    peer = sorted(peers, key=lambda each: each.unrest)[len(peers) // 2]
    others = peer.job if len(peers) == 1 else "the other recordings"
    return RecordingFinding(
        kind="recording",
        first_frame=0,
        last_frame=result.frames - 1,
        peak_frame=result.oddest_frame or 0,
        start_s=0,
        end_s=result.last_s,
        strength=round(ODD_FROM * max(excess for excess, _ in oddities), 2),
        peak_score=None,
        reason=f"throughout, compared with {others}, {listed([words for _, words in oddities])}",
        context=None,
        peer=peer.run,
    )
