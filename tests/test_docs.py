import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel
from typer.main import get_command

from meltwatch.cli import app
from meltwatch_stream.settings import Settings
from tests.rig.cell import sim_frames_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]


def test_every_command_and_setting_is_documented():
    for name, command in get_command(app).commands.items():
        (row,) = re.findall(rf"(?m)^\| `{name}\b.*", text_of("commands.md"))
        assert all(each in row for each in getattr(command, "commands", ()))
    elsewhere = {
        "camera": "cameras.md",
        "sim": "simulator.md",
        "console": "console.md",
        "opcua": "opcua.md",
    }
    for name, field in Settings.model_fields.items():
        names = type(field.default).model_fields if isinstance(field.default, BaseModel) else [name]
        page = text_of(elsewhere.get(name, "settings.md"))
        assert [each for each in names if each not in page] == []


def test_the_python_examples_run(tmp_path, sim_model, small_sim):
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(sim_frames_of(small_sim, "ok", 9)):
        np.save(tmp_path / "frames" / f"{index}.npy", frame)
    (tmp_path / "cell.onnx").write_bytes(sim_model.read_bytes())
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", text_of("python.md")))
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "judged=9" in printed
    assert "started job flange-02" in printed
