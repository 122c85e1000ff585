"""All SQL is in the store, and names its columns."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
STORE = ROOT / "stream" / "meltwatch_stream" / "store"
SQL = re.compile(r"\b(SELECT|PRAGMA|(INSERT|REPLACE) INTO|DELETE FROM|UPDATE \w+ SET)\b")
BY_POSITION = re.compile(r"INTO \S+ VALUES")


def holding(pattern, *folders):
    """The files in which a string matches, be it an f-string."""
    return {
        path
        for folder in folders
        for path in folder.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant | ast.JoinedStr) and pattern.search(ast.unparse(node))
    }


def test_only_the_store_holds_sql():
    found = holding(SQL, *(ROOT / name for name in ("app", "training", "stream", "models")))
    assert STORE / "jobs.py" in found
    assert {path for path in found if STORE not in path.parents} == set()


@pytest.mark.parametrize("text", ['"INSERT INTO jobs VALUES (?)"', 'f"REPLACE INTO {t} VALUES ()"'])
def test_no_row_is_inserted_by_position(text, tmp_path):
    (wrong := tmp_path / "wrong.py").write_text(text)
    assert holding(BY_POSITION, STORE, tmp_path) == {wrong}
