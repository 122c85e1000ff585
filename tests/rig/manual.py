"""The manual's pages, and their parts."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


def blocks(page, language):
    found = _FENCED.findall(page.read_text("utf-8"))
    return [dedent(code) for kind, code in found if kind == language]


def prose(page):
    return _FENCED.sub("", page.read_text("utf-8"))


def spans(page):
    """What stands between backticks, on one line."""
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose(page))]
