import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.review.export import export_labels
from meltwatch_stream.review.ordering import teaching_order
from meltwatch_stream.review.queue import review_queue
from meltwatch_training import load_dataset
from tests.rig.recorded import record


def test_near_copies_of_what_is_picked_or_labelled_come_last():
    points = np.array([[0, 0], [0, 0.01], [5, 5], [9, 0], [0, 9]], np.float32)
    worth = np.array([1, 0.99, 0.5, 0.9, 0.2], np.float32)
    assert teaching_order(worth, points, points[[3]], 3) == [0, 2, 4]


def test_the_queue_leads_with_mistakes_and_mixes_in_a_blind_sample(tmp_path, weak_model):
    cell = record(tmp_path, weak_model, seconds=60, episodes_per_minute=8)
    queue = review_queue(cell.folder, 20)
    assert [item.reason == "random" for item in queue] == [False, False, False, True] * 5

    def share_of_defects(seqs):
        return np.mean([cell.cell.truth(seq).label != "ok" for seq in seqs])

    taught = [item.seq for item in queue if item.reason != "random"]
    lit = [each.seq for each in cell.messages if each.verdict != "idle"]
    assert share_of_defects(taught) > 3 * share_of_defects(lit)

    for item in queue[:8]:
        cell.control.label(item.run, item.seq, item.seq, cell.cell.truth(item.seq).label)
    cell.control.set_threshold(0.9)
    later = review_queue(cell.folder, 12)
    assert not {item.seq for item in later} & {item.seq for item in queue[:8]}
    assert later[3::4] == queue[11::4]


def test_a_disputed_frame_leads_the_queue(tmp_path, weak_model):
    cell = record(tmp_path, weak_model)
    with cell.folder.writing() as db:
        db.execute("UPDATE frames SET reason = 'disputed' WHERE seq = 5")
    first = review_queue(cell.folder)[0]
    assert (first.seq, first.why) == (5, "the shadow model disagrees")


def test_without_a_model_there_is_a_queue_and_it_keeps_to_its_job_and_recipe(tmp_path, monkeypatch):
    cell = record(tmp_path, seconds=3)
    record(tmp_path, seconds=3, run="r2", job="other")
    record(tmp_path, seconds=3, run="r3", job="third", recipe="steel")
    assert {item.run for item in review_queue(cell.folder, 200)} == {"r1", "r2"}
    assert {item.run for item in review_queue(cell.folder, 9, job="other")} == {"r2"}
    with pytest.raises(InputError, match="no job"):
        review_queue(cell.folder, job="nothing")
    monkeypatch.setattr("meltwatch_stream.review.queue._NEWEST", 5)  # steel has more than that
    assert {item.run for item in review_queue(cell.folder)} == {"r2"}


def test_an_export_is_the_data_set_that_the_folder_itself_is(tmp_path, weak_model):
    cell = record(tmp_path / "data", weak_model, job="=cmd()")
    with pytest.raises(InputError, match="no labelled frames"):
        export_labels(cell.folder, tmp_path / "set")
    cell.label_truth()
    done = export_labels(cell.folder, tmp_path / "set")
    exported, direct = load_dataset(tmp_path / "set"), load_dataset(tmp_path / "data")
    assert sum(done.frames.values()) == len(exported) == len(cell.labels())
    assert exported.capture == direct.capture == cell.cell.capture
    for one, other, seq in zip(
        exported.examples, direct.examples, sorted(cell.labels()), strict=True
    ):
        assert one.label == other.label == cell.cell.truth(seq).label
        assert one.group.endswith(other.group)
        assert (one.read() == cell.cell.frame(seq)).all()
        assert (other.read() == cell.cell.frame(seq)).all()
