"""A pytest plug-in: one line about what to install, and a way to run only what was skipped."""

import re

_KEY = "meltwatch/skipped"


def pytest_addoption(parser):
    parser.addoption(
        "--last-skipped", action="store_true", help="run only the tests that the last run skipped"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("last_skipped"):
        skipped = set(config.cache.get(_KEY, []))
        config.hook.pytest_deselected(items=[each for each in items if each.nodeid not in skipped])
        items[:] = [each for each in items if each.nodeid in skipped]


def pytest_terminal_summary(terminalreporter, config):
    skipped = terminalreporter.stats.get("skipped", [])
    if hasattr(config, "cache") and not hasattr(config, "workerinput"):
        config.cache.set(_KEY, [each.nodeid for each in skipped])
    found = [re.fullmatch("Skipped: install (.*)", each.longrepr[2]) for each in skipped]
    if wanted := [each[1] for each in found if each]:
        packages = " ".join(sorted(set(" ".join(wanted).split())))
        terminalreporter.write_line(
            f"To run {len(wanted)} of the skipped tests, install: {packages}",
            yellow=True,
        )
