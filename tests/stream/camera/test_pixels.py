import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.frames import Size
from meltwatch_stream.camera.library import pfnc
from meltwatch_stream.camera.pixels import Layout, pixel_format
from tests.producer.packing import CODES, depth, pack

MONO = [name for name in CODES if name.startswith("Mono") and name != "Mono8s"]
BAYER = [name for name in CODES if name.startswith("Bayer")]
COLOUR = [name for name in CODES if name.startswith(("RGB", "BGR"))]
LUMA = {"R": 0.299, "G": 0.587, "B": 0.114, "a": 0}

places = {"offset": st.integers(0, 9), "padding": st.integers(0, 5), "seed": st.integers(0, 999)}


def decoded(values, name, offset=0, padding=0):
    runs = [pack(run, name) for run in (values if padding else [values])]
    raw = b"\xff" * offset + (b"\xff" * padding).join(runs)
    layout = Layout(pixel_format(CODES[name]), Size(*values.shape[:2]), offset, padding)
    assert (layout.end, layout.full_scale) == (len(raw), 2 ** depth(name) - 1)
    frame = layout.decode(raw)
    assert frame.dtype == (np.uint8 if depth(name) <= 8 else np.uint16)
    assert frame.flags.c_contiguous
    assert frame.flags.aligned
    return frame


@pytest.mark.parametrize("name", MONO)
@given(height=st.integers(1, 7), width=st.integers(1, 19), **places)
def test_mono_values_are_exact(name, height, width, offset, padding, seed):
    values = np.random.default_rng(seed).integers(2 ** depth(name), size=(height, width))
    np.testing.assert_array_equal(decoded(values, name, offset, padding), values)


@pytest.mark.parametrize("name", COLOUR)
@given(height=st.integers(1, 5), width=st.integers(1, 9), **places)
def test_colour_becomes_luma(name, height, width, offset, padding, seed):
    weights = [LUMA[letter] for letter in name if letter in LUMA]
    shape = height, width, len(weights)
    values = np.random.default_rng(seed).integers(2 ** depth(name), size=shape)
    grey = decoded(values, name, offset, padding)
    np.testing.assert_allclose(grey, values @ weights, atol=1 + 2 ** depth(name) / 2**14)


@pytest.mark.parametrize("name", BAYER)
@given(**places)
def test_bayer_of_one_colour_becomes_its_luma(name, offset, padding, seed):
    colour = dict(
        zip("RGB", np.random.default_rng(seed).integers(2 ** depth(name), size=3), strict=True)
    )
    tile = {"RG": "RGGB", "GR": "GRBG", "GB": "GBRG", "BG": "BGGR"}[name[5:7]]
    mosaic = np.tile(np.reshape([colour[letter] for letter in tile], (2, 2)), (4, 9))
    luma = sum(LUMA[letter] * value for letter, value in colour.items())
    grey = decoded(mosaic, name, offset, padding)
    np.testing.assert_allclose(grey, luma, atol=2 + 2 ** depth(name) / 2**14)


@pytest.mark.parametrize(
    ("name", "raw", "values"),
    [
        ("Mono12p", "bc 3a 12", [0xABC, 0x123]),
        ("Mono12Packed", "ab 3c 12", [0xABC, 0x123]),
        ("Mono10Packed", "80 21 01", [0x201, 0x006]),
        ("Mono10p", "01 0a 30 00 ff", [0x201, 0x002, 0x003, 0x3FC]),
        ("Mono14p", "01 a0 00 30 00 fc ff", [0x2001, 0x0002, 0x0003, 0x3FFF]),
        ("YUV422_8", "10 80 20 90", [0x10, 0x20]),
        ("YUV422_8_UYVY", "80 10 90 20", [0x10, 0x20]),
    ],
)
def test_worked_examples(name, raw, values):
    code = CODES.get(name) or pfnc.dict_by_names[name]
    layout = Layout(pixel_format(code), Size(1, len(values)))
    assert layout.decode(bytes.fromhex(raw)).tolist() == [values]


@pytest.mark.parametrize("name", ["Mono10p", "Mono12p", "Mono10Packed", "Mono12Packed"])
def test_bit_order_agrees_with_harvesters_where_that_is_right(name):
    raw = np.random.default_rng(0).integers(256, size=60, dtype=np.uint8)
    theirs = pfnc.Dictionary.get_proxy(name).expand(raw)
    ours = Layout(pixel_format(CODES[name]), Size(1, len(theirs))).decode(raw.tobytes())
    np.testing.assert_array_equal(ours[0], theirs)


def test_big_endian_pixels():
    layout = Layout(pixel_format(CODES["Mono16"]), Size(1, 2), big_endian=True)
    assert layout.decode(bytes.fromhex("12 34 ab cd")).tolist() == [[0x1234, 0xABCD]]


def test_other_formats_are_not_guessed():
    others = "Mono8s", "RGB10p32", "RGB12V1Packed", "RGB565p", "RGB8_Planar", "Coord3D_C16"
    assert not any(pixel_format(pfnc.dict_by_names[name]) for name in others)
    assert pixel_format(0x80100001) is None
