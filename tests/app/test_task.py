import shutil

from meltwatch.task import Task
from tests.rig.recorded import record
from tests.rig.waiting import until


def test_a_failed_task_gives_its_errors_code_and_text(tmp_path, weak_model):
    cell = record(tmp_path, weak_model, seconds=3)
    cell.control.label("r1", 0, 59, "ok")
    shutil.rmtree(tmp_path / "originals", ignore_errors=True)
    task = Task("Retraining", "retrain", f"--data-dir={tmp_path}")
    until(lambda: not task.is_running, 120)
    assert (task.result, task.error_code) == (None, "no_original_set")
    assert task.error.startswith("the data folder lacks the original training set")
