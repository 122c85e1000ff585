import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset, load_dataset
from tests.training.pools import pools, write_class_folders, write_image

CLEAN = "file,label,layer\nframes/f1.png,ok,1\nframes/f2.png,pore,1\nframes/f10.png,ok,2\n"
LISTED = [
    ("frames/f1.png", "ok", "layer 1"),
    ("frames/f2.png", "pore", "layer 1"),
    ("frames/f10.png", "ok", "layer 2"),
]


@pytest.fixture
def folder(tmp_path):
    for number, frame in zip((1, 2, 10), pools(["ok"] * 3), strict=True):
        write_image(tmp_path / "frames" / f"f{number}.png", frame)
    return tmp_path


def listed(folder, table=None, **options):
    if table is not None:
        (folder / "labels.csv").write_bytes(table.encode() if isinstance(table, str) else table)
    return [(e.name, e.label, e.group) for e in load_dataset(folder, **options).examples]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("/", "\\"),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Prüfung\n" + CLEAN).encode("cp1252"),
        "Build 7, inspected by CT\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("file,label,layer", "File,LABEL,Layer").replace("ok,2", "OK,2"),
        "\n".join([CLEAN.split()[0], *reversed(CLEAN.split()[1:])]),
        CLEAN + "frames/f1.png,ok,1\n",
        CLEAN.replace("ok,2", "OK.,2").replace("ok,1", "\uff4f\uff4b,1"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(folder, table):
    assert listed(folder, table) == LISTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN.replace("label", "verdict"), "no header with the columns 'file' and 'label'"),
        (CLEAN.replace("f2", "f3"), "line 3: there is no file 'frames/f3.png'"),
        (CLEAN + "frames/f1.png,pore,1\n", "line 5: frames/f1.png is 'pore' here and 'ok'"),
        ("file,label\n", "no labelled frames"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(folder, table, message):
    with pytest.raises(InputError, match=message):
        listed(folder, table)


@pytest.mark.parametrize("word", ["unknown", "N/A", "#N/A", "?", "Not_inspected", "idle"])
def test_a_word_that_says_nothing_is_no_kind_of_defect(folder, word):
    assert listed(folder, CLEAN.replace("pore", word)) == [LISTED[0], LISTED[2]]
    assert load_dataset(folder).unlabelled == 1


def test_paths_may_be_spelled_in_another_letter_case_as_on_windows(folder):
    assert listed(folder, CLEAN.replace("frames/f", "Frames\\F").replace(".png", ".PNG")) == LISTED


def test_rows_without_a_label_are_left_out_and_counted(folder):
    assert len(listed(folder, CLEAN.replace("pore", ""))) == 2
    assert load_dataset(folder).unlabelled == 1


@pytest.mark.parametrize(
    ("columns", "values", "group"),
    [("group,layer", "a,3", "group a"), ("run,layer", "r,3", "run r, layer 3"), ("note", "x", "")],
)
def test_group_columns(folder, columns, values, group):
    assert listed(folder, f"file,label,{columns}\nframes/f1.png,ok,{values}\n")[0][2] == group


def test_class_folders_come_back_in_capture_order(tmp_path):
    dataset = load_dataset(write_class_folders(tmp_path, ok=9, wide=3))
    assert dataset.classes == ("ok", "wide")
    assert [e.name.split("/")[1] for e in dataset.examples] == [f"frame{n}.png" for n in range(12)]


def test_good_has_several_names_and_can_be_given_another(folder):
    assert listed(folder, CLEAN.replace("ok,2", "Normal,2")) == LISTED
    listed(folder, CLEAN.replace("ok", "sound"))
    assert load_dataset(folder, good="Sound").classes == ("sound", "pore")
    with pytest.raises(InputError, match="--good is 'fine', but the classes are pore, sound"):
        load_dataset(folder, good="fine")


@pytest.mark.parametrize("name", ["Pass", "no_defect", "No defects", "false-alarm", "okay", "none"])
def test_whatever_labelling_takes_for_good_is_good_here(folder, name):
    assert listed(folder, CLEAN.replace("ok,2", f"{name},2")) == LISTED
    listed(folder, CLEAN.replace("ok", name))
    assert load_dataset(folder).classes == (name.lower(), "pore")


def test_a_class_folder_may_be_a_link_and_no_frame_counts_twice(tmp_path):
    data = write_class_folders(tmp_path / "data", ok=3)
    (data / "wide").symlink_to(write_class_folders(tmp_path / "elsewhere", wide=2) / "wide")
    (data / "latest").symlink_to(data / "ok")
    (data / "ok" / "back").symlink_to(data)
    dataset = load_dataset(data)
    assert (dataset.classes, np.bincount(dataset.labels).tolist()) == (("ok", "wide"), [3, 2])


def test_layers_of_two_folders_are_different_groups(tmp_path):
    for name in "ab":
        write_image(tmp_path / name / "f.png", pools(["ok"])[0])
        (tmp_path / name / "labels.csv").write_text("file,label,layer\nf.png,ok,1\n")
    assert len({each.group for each in load_dataset(tmp_path / "a", tmp_path / "b").examples}) == 2


def test_folders_from_different_camera_settings_are_refused(tmp_path):
    for name, exposure in (("a", 100), ("b", 200)):
        write_class_folders(tmp_path / name, ok=1)
        (tmp_path / name / "capture.json").write_text(f'{{"camera":{{"ExposureTime":{exposure}}}}}')
    with pytest.raises(InputError, match="ExposureTime is 100 and 200"):
        load_dataset(tmp_path / "a", tmp_path / "b")


def test_labels_that_are_not_class_names_are_refused():
    with pytest.raises(InputError, match="over the limit of 31"):
        Dataset.from_frames(np.zeros((40, 8, 8), np.uint8), [f"0.{n}" for n in range(40)])
