"""What the promotion check found when it compared a challenger with the active model."""

from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from meltwatch_stream.store import recipes
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import insert, value

Finding: TypeAlias = Literal["better", "within margin", "unclear", "worse"]
CheckVerdict: TypeAlias = Literal["pass", "fail", "too little evidence"]
FALSE_ALARMS = "false alarms in the random sample"
"""The name of the one comparison in which less is better."""


class Comparison(Struct, frozen=True):
    """The share of the same `frames` that each model flags."""

    name: str
    frames: int
    groups: int
    active: float
    challenger: float
    low: float
    high: float
    """`low` to `high` is the 95% interval of challenger minus active."""
    finding: Finding

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.active:.1%} to {self.challenger:.1%} "
            f"({100 * self.low:+.1f} to {100 * self.high:+.1f} points; "
            f"n = {self.frames}, groups: {self.groups}), {self.finding}"
        )


class PromotionCheck(Struct, frozen=True):
    verdict: CheckVerdict
    challenger: str
    active: str | None
    reasons: list[str]
    comparisons: list[Comparison]
    t_us: int

    def __str__(self) -> str:
        if self.active is None:
            return " ".join(self.reasons)
        head = f"Gate for {self.challenger} against the active {self.active}: {self.verdict}"
        return "\n  ".join([head, *map(str, self.comparisons), *self.reasons])


def save(db: Db, check: PromotionCheck, recipe: str) -> PromotionCheck:
    """Record a result. A fail withdraws an approval, unless that was given in spite of a fail."""
    choice, before = recipes.choice(db, recipe)[1], latest(db, check.challenger)
    waits = (choice.model, choice.upcoming) == (check.active, check.challenger)
    if waits and check.verdict == "fail" and (before is None or before.verdict != "fail"):
        recipes.withdraw(db, recipe, "it failed the gate after it was approved")
        again = f"`meltwatch models promote {check.challenger}` gives it again"
        check = replace(check, reasons=[*check.reasons, f"Its approval is withdrawn; {again}."])
    insert(db, "gates", challenger=check.challenger, gate=msgspec.json.encode(check).decode())
    return check


def latest(db: Db, challenger: str) -> PromotionCheck | None:
    text = value(db, "SELECT gate FROM gates WHERE challenger = ? ORDER BY n DESC", challenger)
    return msgspec.json.decode(text, type=PromotionCheck) if text else None
