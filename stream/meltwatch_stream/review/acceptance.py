"""A job against its recipes' acceptance rules, and signing it off."""

import hashlib
from typing import Literal, NamedTuple, TypeAlias, get_args

from msgspec import json

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Alarm, AlarmKind
from meltwatch_stream.settings.schema import AcceptanceSettings, Outcome
from meltwatch_stream.store import job_totals, log, parts
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.queries import coverage, findings, history

DEFECT_KINDS: tuple[AlarmKind, ...] = ("defect", "novelty")
BAND_KINDS: tuple[AlarmKind, ...] = ("width", "length", "area", "pool", "signal")
MAX_NOTE = 1000

Rule: TypeAlias = Literal[
    "low_coverage", "open_alarm", "defect_alarm", "out_of_band", "confirmed_defect"
]


class RuleCheck(NamedTuple):
    rule: Rule
    breaches: int
    outcome: Outcome


class Assessment(NamedTuple):
    job: job_totals.Job
    part: parts.PartData
    coverage: coverage.Coverage
    min_coverage: float
    findings: list[findings.InspectionFinding]
    checks: list[RuleCheck]
    is_final: bool
    """The job has ended, and all its verdicts are stored."""
    signed: parts.SignOff | None

    @property
    def result(self) -> Outcome:
        """The worst outcome. A job that has not ended cannot pass."""
        outcomes = [each.outcome for each in self.checks]
        return _worst([*outcomes, "pass" if self.is_final else "review"])

    @property
    def basis(self) -> str:
        """A digest that changes with anything that a sign-off rests on."""
        job = self.job
        counts = job.ok, job.defect, job.idle, job.unknown, job.lost, job.alarms
        facts = job.name, counts, self.part, self.checks, self.is_final
        return hashlib.sha256(json.encode(facts)).hexdigest()[:16]

    @property
    def is_outdated(self) -> bool:
        """Whether something has changed since the job was signed off."""
        return self.signed is not None and self.signed.basis != self.basis


def assess(db: Db, job: str, monitored: bool = False) -> Assessment:
    """By the rules that were in force while it ran; of several recipes, by the strictest.

    `monitored` tells whether a monitor runs on the folder now.
    """
    totals, covered = job_totals.job(db, job), coverage.coverage(db, job, monitored)
    alarms = job_totals.list_alarms(db, -1, job)
    stored = history.acceptance_rules(db, job) or [{}]
    rules = [AcceptanceSettings.model_validate(each) for each in stored]
    least = max(each.min_coverage for each in rules)
    found = findings.of_job(db, job, [a for a in alarms if a.kind in DEFECT_KINDS + BAND_KINDS])
    breaches: dict[Rule, int] = {
        "low_coverage": int(covered.share < least or (covered.start_unseen and least > 0)),
        "open_alarm": sum(not (each.cleared_us and each.acknowledged_us) for each in alarms),
        "defect_alarm": sum(a.kind in DEFECT_KINDS and not _is_false(db, a) for a in alarms),
        "out_of_band": sum(each.kind in BAND_KINDS for each in alarms),
        "confirmed_defect": len(found) + findings.count_labelled_defects(db, job),
    }
    checks = [
        RuleCheck(rule, count, _worst([getattr(each, rule) for each in rules]) if count else "pass")
        for rule, count in breaches.items()
    ]
    is_final = totals.ended_us is not None and not (
        monitored and abs(now_us() - totals.ended_us) < coverage.UNWRITTEN_US
    )
    part, signed = parts.of_job(db, job), parts.sign_off_of(db, job)
    return Assessment(totals, part, covered, least, found, checks, is_final, signed)


def sign_off(
    db: Db,
    actor: log.Actor,
    job: str,
    decision: parts.Decision,
    note: str,
    basis: str | None,
    monitored: bool,
) -> str:
    """`basis` is that of the assessment which the person saw."""
    now, note = assess(db, job, monitored), note.strip()
    if decision not in get_args(parts.Decision):
        raise InputError(f"the decision is {decision!r}, but must be accepted or rejected")
    if not now.is_final:
        raise InputError(
            f"job {job} is open or has only just ended, so it cannot be signed off yet"
        )
    if basis not in (None, now.basis):
        raise InputError(f"job {job} has changed, so nothing was signed; look again", "changed")
    if len(note) > MAX_NOTE:
        raise InputError(f"a note may have up to {MAX_NOTE} characters")
    if decision == "accepted" and now.result != "pass" and not note:
        raise InputError(f"the rules give {now.result} for job {job}; to accept it, add a note why")
    signed = parts.SignOff(now_us(), actor.who, decision, note, now.result, now.basis)
    return parts.add_sign_off(db, actor, job, signed)


def _is_false(db: Db, alarm: Alarm) -> bool:
    return history.label_within(db, alarm.run, alarm.first_seq, alarm.last_seq) == GOOD


def _worst(outcomes: list[Outcome]) -> Outcome:
    return max(outcomes, key=get_args(Outcome).index)
