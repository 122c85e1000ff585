import threading
from urllib.request import urlopen

import numpy as np
import pytest

from meltwatch_models.model import Model
from meltwatch_stream.control import Control
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.store.folder import DataFolder


def test_events_that_the_disk_has_no_room_for_are_published(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("meltwatch_stream.store.writer.MAX_WAITING", 0)
    np.save(tmp_path / "dark.npy", np.zeros((3, 16, 16), np.uint8))
    settings = Settings(
        source=str(tmp_path / "dark.npy"),
        broker=broker.url,
        data_dir=tmp_path / "data",
        metrics={"port": 0},
    )
    with open_monitor(settings) as monitor:
        dropped = monitor.run().recording.dropped
        with urlopen(f"{monitor.metrics_url}/metrics", timeout=10) as page:
            metrics = page.read().decode()
    # The note of the first settings, and that of the frames' size.
    assert dropped == {"verdicts": 0, "alarms": 0, "events": 2}
    assert f'meltwatch_recordings_dropped_total{{cell="{settings.cell}"}} 2.0' in metrics


@pytest.mark.parametrize("runs", [False, True])
def test_a_monitor_leaves_no_thread_behind(tmp_path, runs):
    np.save(tmp_path / "dark.npy", np.zeros((3, 16, 16), np.uint8))
    settings = Settings(
        source=str(tmp_path / "dark.npy"), data_dir=tmp_path / "data", metrics={"port": 0}
    )
    before = set(threading.enumerate())
    with embedded_broker(0) as url, open_monitor(settings.model_copy(update={"broker": url})) as it:
        if runs:
            it.run()
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(5)
    assert [thread.name for thread in started if thread.is_alive()] == []


def test_the_recipe_after_a_job_is_the_one_that_the_data_folder_then_holds(
    tmp_path, sim_model, camera_model
):
    folder, approved = DataFolder(tmp_path, create=True), Model.load(camera_model)
    loader, control = RecipeLoader(Settings(model=sim_model)), Control(folder)
    loader.open(folder)
    folder.registry.add(approved)
    control.start_job("A")
    control.set_threshold(0.123)
    control.shadow(approved.id)
    control.promote(approved.id)
    foreseen = loader.preview(folder).after_job
    control.end_job()
    assert foreseen == loader.preview(folder)
    assert (foreseen.model.id, foreseen.threshold) == (approved.id, approved.info.threshold)
    assert foreseen.shadow is foreseen.after_job is None
