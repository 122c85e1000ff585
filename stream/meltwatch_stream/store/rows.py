"""Writing and reading rows by their columns' names, so that a new column disturbs no query."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from sqlite3 import Connection
from typing import Any, TypeAlias, TypeVar, cast

Record = TypeVar("Record")
Values: TypeAlias = Sequence[object] | Mapping[str, object]


def insert(db: Connection, table: str, on_conflict: str = "", /, **row: object) -> int:
    """Return the new row's id, or 0 if `on_conflict` is NOTHING and the row was there."""
    done = db.execute(_insertion(table, on_conflict, *row), [*row.values()])
    return (done.rowcount and done.lastrowid) or 0


@lru_cache(256)
def _insertion(table: str, on_conflict: str, *names: str) -> str:
    query = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    return query + (on_conflict and f" ON CONFLICT DO {on_conflict}")


def adding(totals: Iterable[str]) -> str:
    """The `on_conflict` that adds to these columns."""
    return "UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in totals)


def select(db: Connection, kind: type[Record], source: str, values: Values = ()) -> list[Record]:
    """Fill a named tuple or struct from the columns of `source` that are named as its fields."""
    columns = ", ".join(cast(Any, kind).__match_args__)
    return [kind(*row) for row in db.execute(f"SELECT {columns} FROM {source}", values)]


def value(db: Connection, query: str, *values: object) -> Any:
    """The first column of the first row, or None without a row."""
    return (db.execute(query, values).fetchone() or [None])[0]


def column(db: Connection, query: str, *values: object) -> list[Any]:
    return [row[0] for row in db.execute(query, values)]
