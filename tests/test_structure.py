"""Rules that import-linter lacks: its circles are between whole folders, not between files."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
PACKAGES = [each.parent for each in ROOT.glob("*/meltwatch*/__init__.py")]


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count. `CycleError` names the circle."""
    graph = grimp.build_graph(*(each.name for each in PACKAGES), cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("meltwatch_models.model") < order.index("meltwatch.cli")


def test_no_public_class_name_is_defined_twice():
    files = defaultdict(list)
    for file in (file for package in PACKAGES for file in package.rglob("*.py")):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file.relative_to(ROOT).as_posix())
    assert "Model" in files
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
