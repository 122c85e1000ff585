"""The manual names only what exists, and names every command and setting."""

import re
import tomllib
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
from pydantic import BaseModel
from typer.main import get_command

from meltwatch.cli import app
from meltwatch_stream.settings import Settings
from tests.rig.manual import PAGES, ROOT, blocks, prose, spans

MELTWATCH = get_command(app)
SECTIONS = {
    name: type(field.default)
    for name, field in Settings.model_fields.items()
    if isinstance(field.default, BaseModel)
}
OWN_PAGES = {"camera": "cameras", "sim": "simulator", "console": "console", "opcua": "opcua"}
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
FOREIGN_FLAGS = {"--build-arg", "--episode-s", "--last-skipped"}
"""Of docker, a benchmark and pytest."""
FILE_ENDINGS = ("toml", "json", "csv", "html", "pem", "key", "sqlite", "yml", "py")
SOURCE_FILES = [
    file
    for top in ("app", "training", "stream", "models", "tests", "benchmarks", "examples")
    for file in (ROOT / top).rglob("*.*")
]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def subcommands(command):
    return getattr(command, "commands", {})


def flags_of(command):
    """Its own flags, and those of the commands below it."""
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return own.union({"--help"}, *map(flags_of, subcommands(command).values()))


def faults_of_call(call):
    """What is wrong with the words after `meltwatch`. `a|b` are alternatives."""
    found = [MELTWATCH]
    for word in call.replace("\\|", "|").split():
        if not (subcommands(found[0]) and re.fullmatch(r"[a-z][a-z|-]*", word)):
            break
        if unknown := set(word.split("|")) - set(subcommands(found[0])):
            return sorted(unknown)
        found = [subcommands(found[0])[name] for name in word.split("|")]
    return sorted(set(FLAG.findall(call)).difference(*map(flags_of, found)))


def faults_of_settings(values, model=Settings):
    """The keys of a settings file's tables that are no settings."""
    for name, value in values.items():
        if name not in model.model_fields:
            yield name
        elif model is Settings and name in SECTIONS:
            yield from faults_of_settings(value, SECTIONS[name])


def first_column(text):
    cells = re.findall(r"(?m)^\| (`.*?) \|", text)
    return [name for cell in cells for name in re.findall("`(.*?)`", cell)]


def exists(name):
    try:
        parent, _, last = name.rpartition(".")
        owner = resolve_name(parent)
        # Found, not imported: a module may need an extra that is not installed.
        return hasattr(owner, last) or bool(find_spec(name))
    except (ImportError, AttributeError):
        return False


def test_the_checks_see_what_is_wrong():
    assert faults_of_call("jobs archive JOB --out DIR") == []
    assert faults_of_call("job list") == ["job"]
    assert faults_of_call("jobs list|shown") == ["shown"]
    assert faults_of_call("watch --fps 3 --broke URL") == ["--broke", "--fps"]
    assert list(faults_of_settings({"cel": 1, "pool": {"width": 1, "hold": 1}})) == ["cel", "hold"]
    assert not exists("meltwatch_models.model.Mode")


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


@each_page
def test_commands_and_their_flags_exist(page):
    lines = "\n".join(blocks(page, "")).replace("\\\n", " ").splitlines()
    calls = [
        found[1]
        for text in (*lines, *spans(page))
        if (found := re.search(r"(?:^|&& |bin/|Scripts\\)meltwatch ((?:(?! #| \| [a-z]).)*)", text))
    ]
    calls += [each for each in spans(page) if re.match(r"[a-z]+ ", each) and FLAG.search(each)
              and each.split()[0] in subcommands(MELTWATCH)]  # fmt: skip
    assert {call: faults for call in calls if (faults := faults_of_call(call))} == {}
    alone = {flag for each in spans(page) if each.startswith("--") for flag in FLAG.findall(each)}
    assert alone - flags_of(MELTWATCH) - FOREIGN_FLAGS == set()


@each_page
def test_settings_exist(page):
    named = [
        name.split(".")[:2]
        for each in spans(page)
        if re.fullmatch(r"[a-z]+\.[a-z_.]+", name := each.partition(" = ")[0])
        and name.partition(".")[0] in SECTIONS
        and not name.endswith(tuple(f".{ending}" for ending in FILE_ENDINGS))
    ]
    variables = re.findall(r"MELTWATCH_([A-Z]+)__([A-Z_]+)", page.read_text("utf-8"))
    named += [map(str.lower, each) for each in variables if each != ("SECTION", "NAME")]
    files = [{section: {name: ""}} for section, name in named]
    files += map(tomllib.loads, blocks(page, "toml"))
    assert [fault for each in files for fault in faults_of_settings(each)] == []


@each_page
def test_modules_and_source_files_exist(page):
    names = [each.partition("(")[0] for each in spans(page)]
    rooms = "|".join(each.parent.name for each in ROOT.glob("stream/*/*/__init__.py"))
    dotted = [each for each in names if re.fullmatch(r"meltwatch\w*(\.\w+)+", each)]
    dotted += [
        f"meltwatch_stream.{each}"
        for each in spans(page)
        if re.fullmatch(rf"({rooms})(\.\w+)+", each) and each.partition(".")[0] not in SECTIONS
    ]
    dotted = [each for each in dotted if each.rpartition(".")[2] not in FILE_ENDINGS]
    assert [each for each in dotted if not exists(each)] == []

    for each in names:
        if re.fullmatch(r"(tests|benchmarks|deploy|examples|docs|\.ci)/[\w./-]+", each):
            assert (ROOT / each).exists(), each
        elif re.fullmatch(r"[\w/-]+\.(py|sql)", each):
            assert any(file.as_posix().endswith(f"/{each}") for file in SOURCE_FILES), each


def test_the_table_of_commands_is_whole():
    rows = [each.split() for each in first_column(prose(ROOT / "docs" / "commands.md"))]
    assert sorted(name for name, *_ in rows) == sorted(subcommands(MELTWATCH))
    for name, *words in rows:
        assert faults_of_call(" ".join([name, *words])) == []
        if below := subcommands(subcommands(MELTWATCH)[name]):
            assert sorted(words[0].split("\\|")) == sorted(below)


@pytest.mark.parametrize("section", ["", *SECTIONS])
def test_every_setting_is_documented(section):
    wanted = set(
        SECTIONS[section].model_fields if section else Settings.model_fields.keys() - SECTIONS
    )
    if section in OWN_PAGES:
        page = ROOT / "docs" / f"{OWN_PAGES[section]}.md"
        keys = re.findall(r"(?m)^(\w+) =", "\n".join(blocks(page, "toml")))
        keys += map(
            str.lower, re.findall(rf"MELTWATCH_{section.upper()}__(\w+)", page.read_text("utf-8"))
        )
        assert (
            wanted - {each.removeprefix(f"{section}.") for each in (*spans(page), *keys)} == set()
        )
    else:
        heading = f"`[{section}]`" if section else "The cell"
        table = prose(ROOT / "docs" / "settings.md").partition(f"## {heading}\n")[2]
        assert set(first_column(table.partition("\n## ")[0])) == wanted - {"recipes"}
