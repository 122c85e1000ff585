from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.store import alarms, label_history
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labelled import labelled_frames, one_per_finding
from meltwatch_stream.store.labelling.labels import Label
from tests.rig.recorded import ANNA, record

spans = st.tuples(st.integers(0, 299), st.integers(0, 299)).map(sorted)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory, weak_model):
    return record(tmp_path_factory.mktemp("cell"), weak_model)


@pytest.fixture
def cell(tmp_path, weak_model):
    return record(tmp_path, weak_model)


@given(spans)
def test_a_range_is_counted_as_its_decoded_verdicts_are(untouched, span):
    with untouched.folder.reading() as db:
        counts = label_history.verdict_counts(db, "r1", *span)
    assert +counts == Counter(each.verdict for each in untouched.messages[span[0] : span[1] + 1])


@given(st.lists(st.tuples(spans, st.sampled_from(["ok", "pore"]), st.booleans()), max_size=6))
def test_the_latest_label_that_stands_is_in_force_and_its_disagreements_are_logged(untouched, acts):
    with untouched.folder.writing() as db:
        numbers = [labels.add(db, ANNA, "person", "", [Label("r1", *s, n)]) for s, n, _ in acts]
        expected = {}
        for number, ((first, last), name, undone) in zip(numbers, acts, strict=True):
            if undone:
                labels.undo(db, ANNA, number)
            else:
                expected |= dict.fromkeys(range(first, last + 1), name)
        in_force = db.execute("SELECT seq, label FROM frames JOIN labels l ON l.id = label_id")
        in_force = dict(in_force.fetchall())
        logged = sum(each.frames for each in label_history.misclassifications(db))
        kept_in_history = len(label_history.history(db))
        db.rollback()
    assert in_force == {seq: name for seq, name in expected.items() if seq % 4 != 3}
    wrong = {"ok": "defect", "pore": "ok"}
    assert logged == sum(untouched.messages[s].verdict == wrong[n] for s, n in expected.items())
    assert kept_in_history == len(acts)


def test_a_reference_job_overrides_no_other_label_and_can_be_undone(cell):
    cell.control.label("r1", 8, 10, "Stubbing")
    reference = label_reference_job(cell.folder, "wall")
    cell.control.label("r1", 20, 20, "dripping")
    found = cell.labels()
    assert [found[seq] for seq in (6, 8, 10, 12, 20)] == ["ok", *["stubbing"] * 2, "ok", "dripping"]
    lit = [each for each in cell.messages if each.verdict != "idle" and each.seq % 4 != 3]
    assert reference.with_pixels == len(lit) - 3
    cell.control.undo_label(reference.number)
    assert sorted(cell.labels()) == [8, 9, 10, 20]
    with pytest.raises(InputError, match="did you mean 'wall'"):
        label_reference_job(cell.folder, "wal")


def test_a_reference_job_leaves_the_other_jobs_alone(cell):
    other = record(cell.folder.path, seconds=3, run="r2", job="other")
    label_reference_job(cell.folder, "other")
    assert (len(cell.labels()), len(other.labels())) == (0, 45)


def test_one_frame_stands_for_a_finding_and_a_pinpointed_defect_outlasts_it(cell):
    cell.control.label("r1", 12, 12, "crack")
    with cell.folder.writing() as db:
        finding = [Label("r1", 8, 14, "pore", 1), Label("r1", 76, 82, "pore", 1)]
        labels.add(db, ANNA, "inspection", "", finding)
        chosen = one_per_finding(list(labelled_frames(db, "default")))
    members = [m for m in cell.messages if cell.labels().get(m.seq) == "pore"]
    likeliest = max(members, key=lambda each: each.score)
    assert {each.label: each.seq for each in chosen} == {"crack": 12, "pore": likeliest.seq}
    assert len(chosen) == 2


def test_only_frames_kept_and_labelled_regardless_of_their_score_are_representative(cell):
    flagged = next(
        m.seq
        for m in cell.messages
        if m.seq > 26
        and m.seq % 4 == 0
        and all(each.defect for each in cell.messages[m.seq : m.seq + 3])
    )
    cell.control.label("r1", 0, 6, "ok")
    cell.control.label("r1", 24, 26, "crack")  # all three are kept, and 25 falls on the beat
    cell.control.label("r1", flagged, flagged + 2, "ok")  # a false alarm, picked for its flags
    with cell.folder.reading() as db:
        found = {f.seq: (f.representative, f.mistake) for f in labelled_frames(db, "default")}
        assert not list(labelled_frames(db, "another recipe"))
    assert [found[seq][0] for seq in (0, 1, 2, 5, 25)] == [True, False, True, False, True]
    assert [found[flagged + step] for step in range(3)] == [(False, True)] * 3


def test_an_alarms_frames_are_no_sample_unless_their_whole_job_is_labelled(cell):
    def sampled():
        with cell.folder.reading() as db:
            found = labelled_frames(db, "default")
            return [each.seq for each in found if each.representative and 4 <= each.seq <= 6]

    alarm = Alarm(
        id="r1-1", revision=1, state="raised", kind="novelty", run="r1", first_seq=4, last_seq=6,
        first_us=0, last_us=0, raised_us=0, hint="",
    )  # fmt: skip
    with cell.folder.writing() as db:
        alarms.save(db, alarm)
    assert cell.control.label("r1", 4, 6, "False-alarm").label == "ok"
    assert sampled() == []
    label_reference_job(cell.folder, "wall")
    assert sampled() == [4, 6]


@pytest.mark.parametrize("text", [" ", "-", "N/A", "not_inspected", "unknown"])
def test_a_word_that_says_nothing_is_no_kind_of_defect(text):
    with pytest.raises(InputError, match="is no label"):
        labels.class_name(text)


def test_a_label_on_idle_frames_promises_no_training(cell):
    seq = next(each.seq for each in cell.messages if each.verdict == "idle" and each.seq % 4 != 3)
    assert "the laser was off" in str(cell.control.label("r1", seq, seq, "dripping"))
