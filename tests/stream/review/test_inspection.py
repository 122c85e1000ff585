import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.csv_text import decimal_mark, number
from meltwatch_models.errors import InputError
from meltwatch_stream.review.inspection import import_inspection, preview_inspection
from meltwatch_stream.review.inspection_file import Placement, read_regions
from meltwatch_stream.review.times import moment_us
from meltwatch_stream.store import label_history
from meltwatch_stream.store.queries.waypoints import Waypoints
from tests.rig.recorded import ZERO_US, record

UTC = Placement(time_zone="UTC")
CLEAN = "job,layer,x_mm,time,label\nwall,2,12.5,2027-02-01 10:00:15.5,pore\n"


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return record(tmp_path_factory.mktemp("cell"), seconds=30)


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "ct.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "ct.csv"

    return write


def regions(path, placement=UTC):
    found, _ = read_regions(path, placement, lambda job: (ZERO_US, ZERO_US + 30 * 10**6))
    return [each[1:] for each in found]


def test_a_pore_lies_somewhere_and_only_what_was_inspected_becomes_good(
    tmp_path, table, weak_model
):
    cell = record(tmp_path / "data", weak_model, seconds=30, episodes_per_minute=0)
    path = table(
        "layer,x_from_mm,x_to_mm,x_mm,y_mm,label\n1,-100,-80,,,inspected\n1,,,-90,-48,Pore\n"
    )
    placement = Placement("wall", (100, 50, 0), tolerance_mm=0.8)
    preview = preview_inspection(cell.folder, path, placement)
    assert not cell.labels()
    done = import_inspection(cell.folder, path, placement)
    assert done.rows == preview.rows

    expected = {}
    for each in cell.messages:
        at = each.context
        if at.layer == 1 and at.laser_on and at.x_mm <= 20 and each.seq % 4 != 3:
            expected[each.seq] = "pore" if abs(at.x_mm - 10) <= 0.8 and at.y_mm == 2 else "ok"
    assert cell.labels() == expected
    assert done.rows[1].with_pixels == list(expected.values()).count("pore") > 1
    with cell.folder.reading() as db:
        missed = [each for each in label_history.misclassifications(db) if each.label == "pore"]
    assert [each.frames for each in missed] == [1]
    assert import_inspection(cell.folder, path, placement).number == done.number
    cell.control.undo_label(done.number)
    assert not cell.labels()


def test_a_later_inspected_region_does_not_wipe_out_an_earlier_finding(tmp_path, table):
    cell = record(tmp_path / "data")
    import_inspection(cell.folder, table("job,time_s,label\nwall,1,pore\n"), UTC)
    pores = cell.labels()
    assert (min(pores), max(pores)) == (10, 30)
    import_inspection(cell.folder, table("job,label\nwall,inspected\n"), UTC)
    assert {seq for seq, label in cell.labels().items() if label != "ok"} == set(pores)


def test_a_finding_that_matches_nothing_stops_the_import_and_says_why(tmp_path, table):
    cell = record(tmp_path / "data")
    path = table("job,layer,x_mm,label\nwall,1,,inspected\nwall,1,112,pore\n")
    with pytest.raises(InputError, match=r"line 3 matches no frame \(job wall has x from 0 to"):
        import_inspection(cell.folder, path, UTC)
    assert not cell.labels()
    assert import_inspection(cell.folder, path, UTC, skip_unmatched=True).rows[1].frames == 0


def test_a_mistyped_label_stops_the_import_and_a_new_kind_does_not(tmp_path, table):
    cell = record(tmp_path / "data", seconds=6)
    rows = "job,time_s,label\nwall,1,porosty\nwall,2.5,Porosity\nwall,4,porosity\n"
    with pytest.raises(InputError, match=r"line 2: 'porosty' .* did you mean 'porosity'"):
        import_inspection(cell.folder, table(rows), UTC)
    assert "did you mean" in preview_inspection(cell.folder, table(rows), UTC).warnings[-1]
    with pytest.raises(InputError, match="did you mean 'ok'"):
        import_inspection(cell.folder, table("job,label\nwall,inspcted\n"), UTC)
    with pytest.raises(InputError, match="names 101 new kinds"):
        import_inspection(
            cell.folder, table("job,label\n" + "".join(f"wall,P{n}\n" for n in range(101))), UTC
        )
    assert not cell.labels()
    done = import_inspection(cell.folder, table(rows.replace("porosty", "crack")), UTC)
    assert "new kinds of defect: porosity, crack" in str(done)
    assert import_inspection(cell.folder, table(rows), UTC, new_kind=True).new_kinds == ("porosty",)


@given(st.floats(-2, 32), st.floats(0, 9), st.integers(1, 3))
def test_exactly_the_kept_frames_inside_a_region_are_found(untouched, low, length, layer):
    with untouched.folder.reading() as db:
        bounds = {"x": (low, low + length), "layer": (layer, layer)}
        ranges, kept = Waypoints(db, "wall").within(bounds)
    found = [seq for _, first, last in ranges for seq in range(first, last + 1) if seq % 4 != 3]
    assert kept == len(found)
    assert found == [
        each.seq
        for each in untouched.messages
        if each.seq % 4 != 3 and (at := each.context).laser_on and at.layer == layer
        if low <= at.x_mm <= low + length
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCT report;;\r\n\r\nJob;Layer;X [mm];Time;Result\r\n"
        "wall;2;12,5;01.02.2027 10:00:15,5;PORE\r\n;;;;\r\n",
        "job\tlayer\tx (mm)\ttime\tfinding\nwall\t2.0\t1.25e1\t2/1/2027 10:00:15.5 AM\tpore",
        'job, layer, x, time, label\nwall, 2, "12,5", 01/02/2027 10:00:15.5, pore\n',
        "job,layer,x_mm,time,label,size_x\nwall,2,12.5 mm,2027-02-01T11:00:15.5+01:00,pore,big\n",
        "job,layer,x_mm,time,label\nwall,2,12.5,1 Feb 2027 10:00:15.5,pore\n",
        "job,layer,x_mm,time,label\nwall,2,12.5,10:00:15.5,pore\n",
        "job,Layer from,Layer to,X min,X max,time_s,label\nwall,2,2,12.5,12.5,15.5,pore\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(table, text):
    assert regions(table(text)) == regions(table(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("12.5", "12,5"), "line 2: there are more cells than columns"),
        (CLEAN.replace("12.5", '"1,250"'), "line 2: x is '1,250': its comma may mark"),
        (CLEAN.replace("12.5", "nan"), "give a plain number"),
        (CLEAN.replace(":15.5", ""), "give the time to the second"),
        (CLEAN.replace("15.5", "15 XYZ"), "--time-zone"),
        (CLEAN.replace("x_mm", "x_um"), "another unit"),
        (CLEAN.replace("x_mm", "x1"), "'x1' may give the x"),
        (CLEAN.replace("layer", "Layer no."), "may give the layer"),
        (CLEAN.replace("x_mm", "x_from"), "only one end of x"),
        (CLEAN.replace("wall,2", "wall,2.5"), "whole number"),
        (CLEAN.replace("wall", ""), "names no job"),
        (CLEAN.replace("pore", ""), "has no label"),
        (CLEAN.replace("label", "what"), "no header with the column 'label'"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        regions(table(text))


def test_a_date_that_fits_the_job_both_ways_is_refused():
    with pytest.raises(ValueError, match="two ways"):
        moment_us("02/03/2027 10:00:00", UTC.zone, (ZERO_US, ZERO_US + 40 * 86_400 * 10**6))


@given(st.lists(st.integers(-(10**7), 10**7), max_size=4), st.sampled_from(".,"), st.booleans())
def test_numbers_keep_their_value_in_either_convention(thousandths, mark, grouped):
    values = [0.5, *(each / 1000 for each in thousandths)]
    swap = str.maketrans(".,", mark + ",."[mark == ","])
    cells = [f"{value:{',' if grouped else ''}.3f}".translate(swap) for value in values]
    assert [number(cell, decimal_mark(cells)) for cell in cells] == values


@pytest.mark.parametrize("last", ["wall,3,crack,\n", "wall,3,crack", 'wall,3,crack,0.1"\n'])
def test_an_unclosed_quote_swallows_no_finding(table, last):
    with pytest.raises(InputError, match="line 3: a quote opens here"):
        regions(table('job,layer,label,remark\nwall,,inspected,\nwall,2,pore,"large\n' + last))


def test_a_remark_may_have_several_lines(table):
    text = 'job,layer,label,remark\nwall,2,pore,"large\nand round, too"\nwall,3,crack,'
    assert [each[1] for each in regions(table(text))] == ["pore", "crack"]
