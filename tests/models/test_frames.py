import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_models.frames import FrameFile, list_images, read_image
from meltwatch_models.matrices import parse_matrix

DEEP = np.random.default_rng(0).integers(1000, 60000, (12, 17)).astype(np.uint16)
SHALLOW = (DEEP >> 8).astype(np.uint8)


def by_opencv(path, image):
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())


def by_numpy(path, image):
    np.save(path, image)


@pytest.mark.parametrize(
    ("name", "write", "stored", "expected"),
    [
        ("a.png", by_opencv, DEEP, DEEP),
        ("Schmelzbäd 溶.PNG", by_opencv, DEEP, DEEP),
        ("a.png", by_opencv, np.dstack([DEEP] * 3), DEEP),
        ("a.png", by_opencv, np.dstack([SHALLOW] * 3 + [SHALLOW * 0 + 255]), SHALLOW),
        ("a.bmp", by_opencv, SHALLOW, SHALLOW),
        ("lzw.tif", by_opencv, DEEP, DEEP),
        ("a.TIFF", tifffile.imwrite, np.dstack([DEEP] * 3), DEEP),
        ("a.tif", tifffile.imwrite, DEEP.astype(">u2"), DEEP),
        ("a.tif", tifffile.imwrite, DEEP.astype(np.float32), DEEP),
        ("a.tif", tifffile.imwrite, DEEP / 8, (DEEP / 8).astype(np.float32)),
        ("a.npy", by_numpy, DEEP.astype(np.int64), DEEP),
        ("a.npy", by_numpy, DEEP.astype(">u2"), DEEP),
        ("a.npy", by_numpy, np.asfortranarray(DEEP), DEEP),
        ("a.npy", by_numpy, DEEP[..., None], DEEP),
    ],
)
def test_a_frame_keeps_its_values_however_it_is_stored(tmp_path, name, write, stored, expected):
    write(tmp_path / name, stored)
    np.testing.assert_array_equal(read_image(tmp_path / name), expected, strict=True)


@pytest.mark.parametrize(("name", "write"), [("s.npy", by_numpy), ("s.tif", tifffile.imwrite)])
def test_a_stack_gives_every_page_and_never_passes_for_one_frame(tmp_path, name, write):
    write(tmp_path / name, np.stack([DEEP + page for page in range(6)]))
    file = FrameFile(tmp_path / name)
    assert [file.read(page)[0, 0] - DEEP[0, 0] for page in range(len(file))] == list(range(6))
    file.close()
    with pytest.raises(InputError, match="holds 6 frames"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.npy", "a.csv", "a.bmp"])
@pytest.mark.parametrize("content", [b"", b"not a picture", None])
def test_an_unreadable_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_image(tmp_path / name)


def test_an_oversized_image_is_refused_by_its_header(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 30000, 30000, 16, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk)
    with pytest.raises(InputError, match="30000×30000, over the limit"):
        read_image(tmp_path / "huge.png")


def test_frames_are_listed_in_natural_order_without_strays(tmp_path):
    for name in ("frame10.png", "Frame2.PNG", "frame1.png", "._frame1.png", "Thumbs.db", "log.csv"):
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == [
        "frame1.png",
        "Frame2.PNG",
        "frame10.png",
    ]


@given(
    separator=st.sampled_from(",;\t"),
    header=st.sampled_from([None, "numbers", "words"]),
    index=st.sampled_from([None, 0, 1]),
    title=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    trailing=st.booleans(),
)
def test_a_csv_matrix_is_read_as_exporters_write_it(
    separator, header, index, title, ending, trailing
):
    values = DEEP / 4
    rows = [
        [f"{value}".replace(".", "," if separator == ";" else ".") for value in row]
        for row in values
    ]
    if index is not None:
        rows = [[str(index + number), *row] for number, row in enumerate(rows)]
    if header:
        names = [f"x{n}" if header == "words" else str(n) for n in range(values.shape[1])]
        rows.insert(0, names if index is None else ["", *names])
    if title:
        rows.insert(0, ["Pyrometer export", "2027"])
    text = ending.join(separator.join(row + [""] * trailing) for row in rows)
    np.testing.assert_array_equal(parse_matrix(text), values)


@pytest.mark.parametrize("line", [1, 3])
def test_a_bad_cell_in_a_matrix_is_named_by_its_line(line):
    rows = [[str(value) for value in row] for row in DEEP]
    rows[line - 1][4] = "#N/A"
    with pytest.raises(ValueError, match=f"line {line} "):
        parse_matrix("\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("row", "values"),
    [
        ("1.475,5;998,25;1.510,0;-3,5", [1475.5, 998.25, 1510, -3.5]),
        ("1,475.5\t998.25\t1,510.0\t-3.5", [1475.5, 998.25, 1510, -3.5]),
        ('"1475,5","998,25","1510,0","-3,5"', [1475.5, 998.25, 1510, -3.5]),
        ("1,475;9,980;1,510;3,500", [1.475, 9.98, 1.51, 3.5]),
        ("1.475\t9.980\t1.510\t3.500", [1.475, 9.98, 1.51, 3.5]),
    ],
)
def test_a_matrix_spells_its_numbers_as_any_other_table(row, values):
    np.testing.assert_array_equal(parse_matrix(f"{row}\n" * 4), [values] * 4)


def test_thousands_points_are_not_taken_for_decimals():
    with pytest.raises(ValueError, match="thousands"):
        parse_matrix("1.475;1.493;998;1.510;1.475\n" * 5)


def test_exported_pyrometer_frames_equal_their_pngs(real_data):
    exported = list_images(real_data / "ded-porosity-as-exported")
    assert len(exported) == 12
    for matrix, png in zip(exported, list_images(real_data / "ded-porosity"), strict=False):
        np.testing.assert_array_equal(read_image(matrix), read_image(png), strict=True)
