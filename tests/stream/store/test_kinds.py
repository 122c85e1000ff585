import pytest

from meltwatch_stream.store import kinds
from tests.rig.recorded import record

KNOWN = ["ok", "stubbing", "dripping", "porosity", "crack", "lack of fusion"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("porosty", "porosity"), ("Carck", "crack"), ("cracks", "crack"), ("driping", "dripping"),
        ("lack_of_fusion", "lack of fusion"), ("goood", "ok"), ("inspcted", "ok"), ("okk", "ok"),
        ("0", "ok"), ("false alarms", "ok"),
        # Known, however they are typed:
        (" POROSITY.", None), ("good", None), ("O.K.", None), ("\uff43rack", None),
        # New, although some are a letter or two from a word for good:
        ("spatter", None), ("necking", None), ("pore", None), ("defect", None), ("nok", None),
        ("abnormal", None), ("not ok", None), ("finding", None), ("fail", None), ("气孔", None),
    ],
)  # fmt: skip
def test_a_slip_is_told_from_a_new_kind(typed, meant):
    assert kinds.likely_meant(typed, KNOWN) == meant


def test_a_label_that_nobody_can_be_asked_about_is_stored_with_a_hint(tmp_path):
    cell = record(tmp_path, seconds=2)
    first = cell.control.label("r1", 4, 4, "porosity")
    assert (first.new_kind, first.resembles) == (True, None)
    slip = cell.control.label("r1", 8, 8, "porosty")
    assert "If you meant porosity, `meltwatch label undo 2`" in str(slip)
    assert cell.labels() == {4: "porosity", 8: "porosty"}
    assert "new kind" not in str(cell.control.label("r1", 12, 12, "porosity"))
    cell.control.undo_label(slip.number)
    with cell.folder.reading() as db:
        assert kinds.known(db) == ["ok", "stubbing", "dripping", "porosity"]


def test_the_active_models_kinds_are_known_before_any_label(tmp_path, weak_model, monkeypatch):
    monkeypatch.setattr(kinds, "_FIRST", ("ok",))
    with record(tmp_path / "größe #1", weak_model, seconds=1).folder.reading() as db:
        assert kinds.known(db) == ["ok", "dripping"]
