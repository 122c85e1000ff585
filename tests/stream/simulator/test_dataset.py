import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_models.frames import read_image
from meltwatch_models.info import Capture
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset


@pytest.mark.parametrize("fps", [6, 5000])
def test_the_set_is_labelled_lossless_and_spread_out(tmp_path, fps):
    settings = SimSettings(fps=fps, width=48, height=32, episodes_per_minute=15)
    write_dataset(tmp_path, settings, good=200, defects=40)
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))
    labels = Counter(row["label"] for row in rows)
    assert (labels["ok"], labels["stubbing"] + labels["dripping"], len(labels)) == (200, 40, 3)
    assert len({row["layer"] for row in rows if row["label"] != "ok"}) > 10
    assert Capture.beside(tmp_path) == Capture(simulated=True, fps=fps)
    cell = SimulatedCell(settings)
    for row in rows[::20]:
        index = int(Path(row["file"]).stem)
        np.testing.assert_array_equal(read_image(tmp_path / row["file"]), cell.frame(index))
        assert int(row["layer"]) == cell.context(index)["layer"]


def test_a_slow_camera_gets_a_longer_build(tmp_path):
    write_dataset(tmp_path, SimSettings(fps=1, width=32, height=32), good=5, defects=100)
    assert len(list((tmp_path / "frames").iterdir())) == 105


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        write_dataset(tmp_path, SimSettings())
    assert (tmp_path / "labels.csv").read_text() == "mine"
