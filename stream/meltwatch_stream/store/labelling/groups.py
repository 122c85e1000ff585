"""Labelled groups, each assigned once and for good to training or to the promotion check."""

from typing import NamedTuple

from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import insert, select


class AssignedGroup(NamedTuple):
    name: str
    recipe: str
    stratum: str
    """Its rarest class when it was assigned."""
    reserved: bool


def assigned(db: Db) -> dict[str, AssignedGroup]:
    return {each.name: each for each in select(db, AssignedGroup, "groups")}


def assign(db: Db, group: AssignedGroup) -> None:
    insert(db, "groups", **group._asdict())
